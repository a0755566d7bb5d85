"""A category of many levels never harms a CART learner, and helps where it can."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import mean_squared_error
from support.learners import needs, outputs, suited, variant
from support.trees import trees_of

import fastforest
from bench import level_tables as cases
from bench.accuracy import NEWTON, as_it_is, dropped, mean_score, target_encoded
from fastforest.export import explain_split, export_rules
from fastforest.inspection import shap_values

MODELS = {
    "tree": ("DecisionTree", {}),
    "forest": ("RandomForest", {}),
    "extra trees": ("ExtraTrees", {"n_estimators": 25}),
    "bagging": ("Bagging", {}),
    "AdaBoost": ("AdaBoost", {"n_estimators": 25}),
    "boosting": ("GradientBoosting", {}),
    "Newton": ("GradientBoosting", NEWTON | {"split_gain": "newton", "n_estimators": 50}),
}


def model_for(name, is_regression, **more):
    kind, params = MODELS[name]
    kind += "Regressor" if is_regression else "Classifier"
    return getattr(fastforest, kind)(**params | {"n_jobs": 1, "random_state": 0} | more)


def scores(name, generate, *treatments, n_tables=2):
    tables = [generate(np.random.default_rng(seed)) for seed in range(n_tables)]
    splits = [(case.many, *case.split()) for case in tables]
    return [mean_score(partial(model_for, name), treat, splits) for treat in (as_it_is, *treatments)]


@pytest.mark.parametrize("generate", [cases.echo, cases.no_effect, cases.faint_effect])
@pytest.mark.parametrize("name", MODELS)
def test_levels_that_add_little_or_nothing_do_no_harm(name, generate):
    found, without = scores(name, generate, dropped, n_tables=4 if generate is cases.echo else 2)
    assert found > without - 0.01


@pytest.mark.parametrize("name", MODELS)
def test_small_levels_are_learned_as_well_as_by_target_encoding(name):
    found, encoded = scores(name, cases.effect, target_encoded)
    assert found > encoded - 0.01


def test_levels_tell_many_classes_apart():
    found, encoded = scores("forest", cases.six_classes, target_encoded)
    assert found > encoded - 0.01


def test_a_forest_finds_a_few_bad_merchants_among_thousands():
    found, without, encoded = scores("forest", cases.merchants, dropped, target_encoded)
    assert found > max(3 * without, encoded - 0.01)


@pytest.mark.parametrize(("generate", "best"), [(cases.shops, 0.99), (cases.parity, 0.95)])
@pytest.mark.parametrize("name", ["forest", "Newton"])
def test_levels_that_matter_only_with_another_column_are_learned(name, generate, best):
    assert scores(name, generate, n_tables=1)[0] > best - 0.03


@pytest.mark.parametrize("generate", [cases.echo, cases.effect, cases.six_classes])
def test_the_out_of_bag_score_is_that_of_new_rows(generate):
    gaps = []
    for seed in range(4):
        X, X_test, y, y_test = generate(np.random.default_rng(seed)).split()
        forest = model_for("forest", y.dtype == float, oob_score=True).fit(X, y)
        gaps.append(forest.oob_score_ - forest.score(X_test, y_test))
    assert abs(np.mean(gaps)) < 0.02


@pytest.mark.parametrize("missing", [0, 0.3])
@needs("binary_splits")
def test_a_column_in_which_nothing_repeats_is_never_tested(learner, missing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": cases.names(np.arange(300)), "x": rng.random(300)})
    y = (X["x"] + rng.normal(0, 0.2, 300) > 0.5).astype(int)
    X.loc[y.astype(bool) & (rng.random(300) < missing), "id"] = None
    assert learner.fit(X, y).score(X, y) > 0.5
    assert not any((tree.is_categorical).any() for tree in trees_of(learner))


@pytest.mark.parametrize("unit", [2.0**300, 2.0**-300])
def test_the_targets_unit_changes_no_order(unit):
    X, X_test, y, _ = cases.effect(np.random.default_rng(0)).split()
    tree = model_for("tree", True, max_depth=4)
    assert_array_equal(variant(tree).fit(X, y * unit).predict(X_test) / unit, tree.fit(X, y).predict(X_test))


def test_a_subjects_own_rows_are_no_evidence_about_its_level():
    rng = np.random.default_rng(0)
    subjects = np.arange(300).repeat(6)
    X = pd.DataFrame({"subject": cases.names(subjects), "x": rng.random(1800)})
    y = rng.normal(size=300)[subjects]
    forest = model_for("forest", True, n_estimators=5)
    assert forest.fit(X, y).feature_importances_[0] > 0.9
    assert forest.fit(X, y, groups=subjects).feature_importances_[0] == 0


@pytest.fixture
def fitted(learner):
    X, X_test, y, _ = cases.effect(np.random.default_rng(0)).split()
    model = suited(learner, max_depth=5).fit(X, y > 0 if is_classifier(learner) else y)
    assert any(tree.is_categorical.any() for tree in trees_of(model))
    return model, X, X_test[:200], y


@needs("binary_splits")
def test_a_saved_model_places_levels_as_the_fitted_one_does(fitted):
    model, _, X_test, _ = fitted
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X_test), outputs(model, X_test))


@pytest.mark.parametrize("name", ["tree", "forest", "Newton"])
@pytest.mark.parametrize("generate", [cases.effect, cases.shops])
def test_shap_values_add_up_to_the_prediction(name, generate):
    X, X_test, y, _ = generate(np.random.default_rng(0)).split()
    model = model_for(name, True, max_depth=6).fit(X[:3000], y[:3000])
    found = shap_values(model, X_test[:50])
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X_test[:50]), atol=1e-9)


def test_explain_split_marks_the_trees_own_test_as_the_best_and_says_why():
    X, _, y, _ = cases.effect(np.random.default_rng(0), size=2).split()
    tree = model_for("tree", True, max_depth=3).fit(X, y)
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        table = explain_split(tree, X, y, int(node))
        assert table.chosen.feature == X.columns[tree.tree_.feature[node]]
        assert table.parent.weight == tree.decision_path(X)[:, [node]].sum()
        assert "Pass the training table" not in str(table)
    root = explain_split(tree, X, y)
    assert root.best is root.chosen
    assert "many levels" in root.chosen.remark
    assert len(export_rules(tree)) == tree.get_n_leaves()


def test_boosting_reports_the_models_own_loss_and_warm_starts_to_the_same_bits():
    X, _, y, _ = cases.effect(np.random.default_rng(0)).split()
    whole = model_for("boosting", True, n_estimators=30).fit(X, y)
    assert_allclose(whole.train_score_, [mean_squared_error(y, stage) for stage in whole.staged_predict(X)])
    halves = variant(whole, n_estimators=15, warm_start=True).fit(X, y).set_params(n_estimators=30).fit(X, y)
    assert_array_equal(halves.predict(X), whole.predict(X))
