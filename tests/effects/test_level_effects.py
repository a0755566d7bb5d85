"""Level effects against their formula, and in every part of a model that reads them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from support import level_tables as cases
from support.export_tables import many_levels
from support.learners import adjust, needs, outputs, suited, variant
from support.strategies import fits_on_every_path
from support.trees import trees_of

from fastforest import (
    BaggingClassifier,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._effects.fitting import N_FOLDS, Grid, assign_folds
from fastforest._effects.shrinkage import Units, fit_model
from fastforest.export import explain_split, export_rules, export_text
from fastforest.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def table_for(learner, name="crowded"):
    X, y, later = many_levels("six_classes" if is_classifier(learner) else name)
    return X[:1500], y[:1500], later


def test_the_mixed_model_finds_the_variances_that_made_the_rows():
    rng = np.random.default_rng(0)
    codes = rng.integers(4000, size=20_000)
    model = fit_model(
        Units(codes, 4000, None), rng.normal(rng.normal(0, 0.5, 4000)[codes], 2), np.ones(20_000)
    )
    assert (model.variance, model.noise) == pytest.approx((0.25, 4), rel=0.15)


def test_the_statistic_of_levels_that_do_not_differ_is_standard_normal_whatever_the_noise():
    rng = np.random.default_rng(0)
    units, spreads = Units(rng.zipf(1.3, 2000) % 500, 500, None), rng.lognormal(0, 0.7, 2000)
    found = [fit_model(units, rng.normal(0, spreads), np.ones(2000)).z for _ in range(400)]
    assert (np.mean(found), np.std(found)) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("n_groups", [None, 150])
def test_a_row_is_placed_by_the_shrunken_mean_of_its_levels_other_folds(n_groups):
    rng = np.random.default_rng(0)
    codes, weights, groups = (
        rng.integers(60, size=600),
        rng.uniform(1, 2, 600),
        n_groups and rng.integers(150, size=600),
    )
    residuals, units = rng.normal(rng.normal(size=60)[codes]), Units(codes, 60, groups)
    model = fit_model(units, weights * residuals, weights)
    grid, cells = Grid(model, 0.0, 0.001), assign_folds(units, rng).cells
    folds = (cells if groups is None else cells[units.of_rows]) % N_FOLDS
    assert groups is None or pd.Series(folds).groupby(groups).nunique().max() == 1

    def effect(rows):
        return (weights * residuals)[rows].sum() / (weights[rows].sum() + model.noise / model.variance)

    effects = np.array([*(effect(codes == code) for code in range(60)), 0])
    own = np.array(
        [effect((codes == code) & (folds != fold)) for code, fold in zip(codes, folds, strict=True)]
    )
    places = np.array([*grid.of_levels.tolist(), grid.unseen])
    assert np.corrcoef(places, effects)[0, 1] > 0.99999
    assert (
        np.mean(grid.of_rows(units, cells) == places[np.abs(own[:, np.newaxis] - effects).argmin(axis=1)])
        > 0.95
    )


@pytest.mark.parametrize("missing", [0, 0.3])
@needs("binary_splits")
def test_a_column_in_which_nothing_repeats_is_never_tested(learner, missing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": cases.names(np.arange(300)), "x": rng.random(300)})
    y = (X["x"] + rng.normal(0, 0.2, 300) > 0.5).astype(int)
    X.loc[y.astype(bool) & (rng.random(300) < missing), "id"] = None
    assert learner.fit(X, y).score(X, y) > 0.5
    assert not any((tree.is_categorical).any() for tree in trees_of(learner))


@pytest.mark.parametrize("gap", [None, ""])
@needs("binary_splits")
def test_a_missing_level_has_its_own_effect_and_an_unseen_one_has_none(learner, gap):
    rng = np.random.default_rng(0)
    y = (rng.random(1000) < 0.3).astype(int)
    X = pd.DataFrame({"shop": [gap if label else f"shop {rng.integers(200)}" for label in y]})
    loaded = pickle.loads(pickle.dumps(learner.fit(X, y)))
    assert_allclose(loaded.predict(pd.DataFrame({"shop": [gap, "shop 1", "new"]})), [1, 0, 0], atol=0.05)
    assert loaded._fitted.schema.column(0).levels == [""]


@pytest.mark.parametrize("unit", [2.0**300, 2.0**-300, 1e-4])
def test_the_units_of_the_target_and_the_weights_change_no_order(unit):
    X, X_test, y, _ = cases.effect(np.random.default_rng(0)).split()
    tree, weights = DecisionTreeRegressor(max_depth=4), np.arange(len(y)) % 3 + 1
    scaled = variant(tree).fit(X, y * unit, weights / unit)
    assert_allclose(scaled.predict(X_test) / unit, tree.fit(X, y, weights).predict(X_test))


@needs("binary_splits")
def test_rows_of_weight_zero_change_no_effect(learner):
    X, y, later = table_for(learner)
    kept = np.arange(len(y)) % 3 > 0
    model = suited(learner, max_depth=3)
    weighted = variant(model).fit(X, np.where(kept, y, y[::-1]), kept.astype(float))
    assert_allclose(outputs(weighted, later), outputs(model.fit(X[kept], y[kept]), later))


def test_light_rows_have_little_say_in_an_effect():
    X, X_test, y, y_test = cases.effect(np.random.default_rng(0)).split()
    X, y, weights = pd.concat([X, X]), np.r_[y, -y], np.repeat([1, 1e-4], len(y))
    assert RandomForestRegressor(20, random_state=0).fit(X, y, weights).score(X_test, y_test) > 0.75


def test_a_subjects_own_rows_are_no_evidence_about_its_level():
    rng = np.random.default_rng(0)
    subjects = np.arange(300).repeat(6)
    X = pd.DataFrame({"subject": cases.names(subjects), "x": rng.random(1800)})
    y = rng.normal(size=300)[subjects]
    forest = RandomForestRegressor(5, random_state=0)
    assert forest.fit(X, y).feature_importances_[0] > 0.7
    assert forest.fit(X, y, groups=subjects).feature_importances_[0] == 0


@needs("binary_splits")
def test_threads_and_saving_change_nothing_and_a_row_alone_is_as_in_its_batch(learner):
    X, y, later = table_for(learner)
    model, later = suited(learner, max_depth=6, n_jobs=1).fit(X, y), pd.concat([later] * 4)
    assert any(tree.is_categorical.any() for tree in trees_of(model))
    expected = outputs(model, later)
    assert_array_equal(
        outputs(pickle.loads(pickle.dumps(variant(model, n_jobs=2).fit(X, y))), later), expected
    )
    assert_array_equal(
        np.concatenate([outputs(model, later[row : row + 1]) for row in range(30)]), expected[:30]
    )


@pytest.mark.parametrize("digits", [False, True])
@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(2, random_state=0), RandomForestRegressor(2, max_features=0.5, random_state=0)],
)
def test_every_strategy_searches_the_same_effects(model, digits):
    X, y, _ = table_for(model)
    X = X.assign(level=X["level"].str.removeprefix("L")) if digits else X
    (only,) = fits_on_every_path(model, X, y, None).values()
    assert only.feature_importances_[-1] > 0.2


@pytest.mark.parametrize("params", [{}, {"subsample": 0.7}, {"oob_score": True}], ids=str)
@needs("warm_start")
@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_a_warm_start_from_a_pickle_gives_the_model_of_one_fit(learner, params):
    X, y, later = table_for(learner)
    whole = variant(learner, n_estimators=7, **params).fit(X, y)
    halves = pickle.loads(pickle.dumps(variant(whole, n_estimators=3, warm_start=True).fit(X, y)))
    assert_array_equal(outputs(adjust(halves, n_estimators=7).fit(X, y), later), outputs(whole, later))
    assert getattr(halves, "oob_score_", None) == getattr(whole, "oob_score_", None)


def test_the_out_of_bag_score_stays_honest_when_a_warm_start_changes_the_weights():
    X, X_test, y, y_test = cases.effect(np.random.default_rng(0), noise=1.5).split()
    forest = RandomForestRegressor(50, oob_score=True, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=55).fit(X, y, np.arange(len(y)) % 2 + 1)
    assert forest.oob_score_ < forest.score(X_test, y_test) + 0.03


def test_a_validation_set_tells_missing_levels_from_unseen_ones():
    X, y, later = many_levels("effect")
    y, y_later = y + 5 * X["level"].isna(), 5.0 * later["level"].isna()
    model = HistGradientBoostingRegressor(max_iter=20, early_stopping=True).fit(
        X, y, X_val=later, y_val=y_later
    )
    assert -2 * model.validation_score_[-1] == pytest.approx(np.mean((model.predict(later) - y_later) ** 2))


def test_a_tree_uses_no_effect_of_a_column_that_it_did_not_draw_or_may_not_combine():
    X, y, _ = many_levels("six_classes")
    bagging = BaggingClassifier(max_features=1, random_state=0).fit(X, y)
    for tree, (column,) in zip(bagging._fitted.trees, bagging.estimators_features_, strict=True):
        assert set(tree.nodes()["test"][tree.nodes()["child"] > 0] >> 5) == {column}
    X, y, _ = many_levels("crowded")
    for tree in trees_of(
        HistGradientBoostingRegressor(max_iter=9, interaction_cst="no_interactions").fit(X, y)
    ):
        assert len(set(tree.feature[tree.feature >= 0])) == 1


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(), RandomForestRegressor(3), GradientBoostingRegressor(n_estimators=9)],
    ids=repr,
)
def test_shap_values_add_up_to_the_prediction(model):
    X, y, later = table_for(model)
    model = variant(model, max_depth=6, random_state=0).fit(X, y)
    found = shap_values(model, later)
    assert found.feature_names == ["x", "level"]
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(later), atol=1e-9)


def test_a_tree_prints_and_explains_a_cut_of_effects_as_the_users_own_levels():
    X, _, y, _ = cases.effect(np.random.default_rng(0), size=2).split()
    tree = DecisionTreeRegressor(max_depth=3).fit(X, y)
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        table = explain_split(tree, X, y, int(node))
        assert table.chosen.feature == X.columns[tree.tree_.feature[node]]
        assert table.parent.weight == tree.decision_path(X)[:, [node]].sum()
        assert "Pass the training table" not in str(table)
    root = explain_split(tree, X, y)
    assert root.best is root.chosen
    assert "many levels" in root.chosen.remark
    assert "level in {L" in export_text(tree)
    assert len(export_rules(tree)) == tree.get_n_leaves()
