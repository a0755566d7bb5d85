"""AutoForest's accuracy, its out-of-fold estimate, and its behaviour on tables with little to learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.metrics import accuracy_score, log_loss, r2_score
from support import level_tables
from support.learners import AUTO_FORESTS, each_of, outputs, variant
from support.tables import table_for

from fastforest import (
    AutoForestClassifier,
    AutoForestRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from fastforest._engine.data.specs import Target
from fastforest._learners.auto.folds import stratified_folds
from fastforest._learners.auto.members import make_plan

pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|unique classes)")

auto = each_of(AUTO_FORESTS)
# One thread, since the other core has a test of its own.
SEEDED = {"random_state": 0, "n_jobs": 1}


def test_it_beats_the_default_forest_and_booster_and_knows_its_score():
    X, y = make_friedman1(3000, 6, noise=1.0, random_state=0)
    model, *others = (
        learner(**SEEDED).fit(X[:500], y[:500])
        for learner in (AutoForestRegressor, RandomForestRegressor, HistGradientBoostingRegressor)
    )
    score = model.score(X[500:], y[500:])
    assert 1 - score < 0.8 * min(1 - other.score(X[500:], y[500:]) for other in others)
    assert model.oob_score_ == pytest.approx(r2_score(y[:500], model.oob_prediction_))
    assert score - 0.04 < model.oob_score_ < score


@pytest.mark.parametrize("intercept", [0, -3])
def test_probabilities_are_close_to_the_true_ones(intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    truth = expit(intercept + X[:, 0] + np.abs(X[:, 1]) - 0.8)
    y = rng.random(6000) < truth
    model = AutoForestClassifier(**SEEDED).fit(X[:2000], y[:2000])
    predicted, truth = model.predict_proba(X[2000:])[:, 1], truth[2000:]
    for rows in np.array_split(predicted.argsort(), 4):
        assert predicted[rows].mean() == pytest.approx(truth[rows].mean(), rel=0.3, abs=0.01)
    assert log_loss(y[:2000], model.oob_decision_function_) == pytest.approx(
        log_loss(y[2000:], predicted), rel=0.15
    )
    assert model.oob_score_ == accuracy_score(y[:2000], model.oob_decision_function_[:, 1] > 0.5)


def test_groups_keep_the_score_honest_for_new_subjects():
    rng = np.random.default_rng(0)
    subjects = np.arange(100).repeat(5)
    X, y = rng.normal(size=(100, 3))[subjects], rng.normal(rng.normal(size=100)[subjects], 0.1)
    model = AutoForestRegressor(effort=0.4, **SEEDED)
    assert model.fit(X, y).oob_score_ > 0.9
    assert model.fit(X, y, groups=[f"subject {at}" for at in subjects]).oob_score_ < 0.1


def test_noise_that_is_shared_by_a_groups_rows_is_still_noise():
    subjects, spreads = np.arange(20).repeat(30), []
    for seed in range(7):
        rng = np.random.default_rng(seed)
        X = rng.normal(rng.normal(size=(20, 3))[subjects], 0.1)
        model = AutoForestClassifier(effort=0.35, **SEEDED).fit(X, subjects % 2, groups=subjects)
        spreads.append(model.predict_proba(X)[:, 1].std())
    assert np.sort(spreads)[-2] < 0.1


def test_two_groups_are_enough_for_a_signal_within_them():
    X = np.random.default_rng(0).normal(size=(300, 2))
    assert (
        AutoForestRegressor(effort=0.1, **SEEDED).fit(X, X[:, 0], groups=np.arange(300) % 2).oob_score_ > 0.9
    )


@pytest.mark.parametrize(("target", "weight"), [(300, 1), (1, 1e5)])
def test_one_extreme_target_or_weight_does_not_hide_the_signal_in_the_other_rows(target, weight):
    X = np.random.default_rng(0).normal(size=(2, 1000, 3))
    y, weights = np.append(target, X[0, 1:, 0]), np.append(weight, np.ones(999))
    model = AutoForestRegressor(effort=0.35, **SEEDED).fit(X[0], y, weights)
    assert np.median(np.abs(model.predict(X[1]) - X[1, :, 0])) < 0.3  # A constant gives 0.67.


def test_a_column_that_names_the_groups_does_no_harm_though_a_fold_has_few_of_them():
    rng, towns = np.random.default_rng(0), np.arange(36).repeat(40)
    size = rng.normal(size=36)[towns]
    X, y = pd.DataFrame({"size": rng.normal(size, 0.3), "town": towns.astype(str)}), rng.normal(size, 0.1)
    model = AutoForestRegressor(effort=0.1, categorical_features=["town"], **SEEDED).fit(X, y, groups=towns)
    without = AutoForestRegressor(effort=0.1, **SEEDED).fit(X[["size"]], y, groups=towns)
    assert model.oob_score_ > without.oob_score_ - 0.02


@pytest.mark.parametrize("level", [None, "town 1"])
def test_a_fold_may_have_one_level_or_none_of_a_column_of_many(level):
    x, groups = np.random.default_rng(0).normal(size=400), np.arange(400) // 200
    X = pd.DataFrame({"x": x, "town": [f"town {row % 50}" for row in range(200)] + [level] * 200})
    assert AutoForestRegressor(effort=0.35, **SEEDED).fit(X, x, groups=groups).oob_score_ > 0.9


def test_one_group_is_refused(auto):
    X, y = table_for(auto)
    with pytest.raises(ValueError, match="one group"):
        auto.fit(X, y, groups=np.zeros(len(X)))


@pytest.mark.parametrize("generate", [level_tables.effect, level_tables.no_effect, level_tables.patients])
def test_many_levels_do_no_harm_and_leak_nothing_into_the_score(generate):
    X, X_test, y, y_test = generate(np.random.default_rng(0)).split()
    groups = X["level"] if generate is level_tables.patients else None
    model, without = (
        AutoForestRegressor(effort=0.4, **SEEDED).fit(table, y, groups=groups)
        for table in (X, X.drop(columns="level"))
    )
    gain = model.score(X_test, y_test) - without.score(X_test.drop(columns="level"), y_test)
    assert gain > (0.15 if generate is level_tables.effect else -0.02)
    assert gain - 0.1 < model.oob_score_ - without.oob_score_ < gain + 0.02


@pytest.mark.parametrize("n_rows", [12, 100, 1000])
def test_noise_gives_about_the_base_rate(n_rows):
    rng, errors = np.random.default_rng(n_rows), []
    for seed in range(5):
        X, y = rng.normal(size=(2, n_rows, 4)), np.arange(n_rows) % 3 == 0
        predicted = AutoForestClassifier(random_state=seed, n_jobs=1).fit(X[0], y).predict_proba(X[1])
        errors.append(np.abs(predicted[:, 1] - y.mean()).mean())
    assert np.median(errors) < 1e-12
    assert max(errors) < 1 / np.sqrt(n_rows)


@pytest.mark.parametrize("y", [[1], [1] * 12, [0] * 11 + [1], range(12)])
def test_a_table_with_nothing_to_learn_gives_one_round_of_leaves_and_the_shares_of_y(y):
    X, shares = np.random.default_rng(0).random((len(y), 2)), np.unique(y, return_counts=True)[1] / len(y)
    model = AutoForestClassifier(**SEEDED).fit(X, y)
    assert_allclose(model.predict_proba(X), np.tile(shares, (len(y), 1)))
    assert [tree.get_n_leaves() for tree in model.estimators_.flat] == [1] * model.estimators_.shape[1]
    assert not model.feature_importances_.any()
    assert_allclose(AutoForestRegressor(**SEEDED).fit(X, y).predict(X), np.mean(y))


def test_a_dozen_rows_are_enough_for_a_plain_rule():
    X = np.arange(12)[:, np.newaxis]
    assert AutoForestClassifier(**SEEDED).fit(X, X[:, 0] > 5).predict_proba([[11]])[0, 1] > 0.8


def test_a_class_of_one_row_is_kept_and_does_not_spoil_the_others():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.append(2, X[1:, 0] > 0)
    shares = AutoForestClassifier(effort=0.4, **SEEDED).fit(X, y).predict_proba([[-2, 0], [2, 0]])
    assert_allclose(shares, [[1, 0, 0], [0, 1, 0]], atol=0.05)


def with_shops(learner, seed):
    X, y = table_for(learner, 300, 0.05, seed)
    shop = np.random.default_rng(seed).integers(40, size=len(X))
    frame = pd.DataFrame(X).rename(columns=str).assign(shop=[f"shop {at}" for at in shop])
    return frame, (y + (shop % 4 == 0)) % 3 if y.dtype.kind == "i" else y + np.sin(shop)


@pytest.mark.parametrize("seed", range(2))
def test_the_scale_of_the_weights_and_the_unit_of_the_target_do_not_matter(auto, seed):
    (X, y), rng = with_shops(auto, seed), np.random.default_rng(seed)
    weight, scale = rng.uniform(0.2, 5, len(X)), 10 ** rng.uniform(-9, 9)
    unit = 1 if y.dtype.kind == "i" else 10 ** rng.uniform(-9, 9)
    plain, scaled = variant(auto, effort=0.35).fit(X, y, weight), variant(auto, effort=0.35)
    assert len(plain) > 1
    assert_allclose(outputs(scaled.fit(X, unit * y, scale * weight), X) / unit, outputs(plain, X), atol=1e-9)


def test_rows_of_weight_zero_change_nothing_and_get_an_estimate(auto):
    X, y = table_for(auto)
    is_kept = np.arange(len(X)) % 4 > 0
    weighed, dropped = variant(auto).fit(X, y, is_kept), variant(auto).fit(X[is_kept], y[is_kept])
    assert_allclose(outputs(weighed, X), outputs(dropped, X), atol=1e-9)
    assert weighed.oob_score_ == pytest.approx(dropped.oob_score_)
    assert np.isfinite(weighed._fitted.out_of_bag.values).all()


def test_weights_set_the_mean_that_is_predicted():
    x, y = np.arange(400) % 2, np.arange(400) // 2 % 2 * 1.0
    model = AutoForestRegressor(effort=0.4, **SEEDED).fit(x[:, np.newaxis], y + 5 * x, 1 + 3 * y)
    assert_allclose(model.predict([[0], [1]]), [0.8, 5.8], atol=0.02)


def test_threads_a_progress_bar_and_sparse_input_change_nothing(auto, capfd):
    X, y = table_for(auto, 100)
    expected = outputs(auto.set_params(effort=0.7).fit(X, y), X)
    assert tuple(capfd.readouterr()) == ("", "")
    assert_array_equal(outputs(variant(auto, n_jobs=3, verbose=1).fit(X, y), X), expected)
    assert "100%" in capfd.readouterr().err
    assert_allclose(outputs(auto, sparse.csr_array(X)), expected)


def test_a_monotonic_constraint_holds_against_the_data(auto):
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    y = (X[:, 0] + np.sin(9 * X[:, 0]) / 2 + X[:, 1] > 1).astype(int)
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 50), np.linspace(0, 1, 9)), axis=-1).reshape(-1, 2)
    for directions, holds in (None, False), ([1, 0], True):
        model = variant(auto, effort=0.35, monotonic_cst=directions).fit(X, y)
        curves = outputs(model, grid).reshape(9, 50, -1)[..., -1]
        assert (np.diff(curves).min() >= 0) == holds
        assert np.ptp(curves, axis=1).max() > 0.5


def test_marked_codes_are_split_as_categories():
    X = np.arange(200)[:, np.newaxis] % 8
    model = AutoForestRegressor(effort=0.1, categorical_features=[0], **SEEDED).fit(X, X[:, 0] % 2)
    assert model.estimators_[0, 0].get_n_leaves() == 2


@pytest.mark.parametrize("effort", [0, -1, 11, "high", np.nan])
def test_an_effort_out_of_range_is_refused(effort):
    with pytest.raises(ValueError, match=r"'effort'.*above 0 and at most 10"):
        AutoForestRegressor(effort=effort).fit([[0], [1]], [0, 1])


def test_effort_adds_members_and_a_large_table_takes_them_away():
    def size(n_rows, n_features=20, effort=1.0):
        n_folds, members = make_plan(n_rows, n_features, 1, effort)
        return n_folds, len(members)

    assert [size(1000, effort=effort) for effort in (0.1, 1, 2)] == [(2, 1), (3, 4), (3, 5)]
    assert size(1_000_000) == size(1000, 50_000) == (2, 1)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_share_out_each_class(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 200, p=[0.8, 0.17, 0.03]).astype(np.int32)
    target, groups = Target(y[:, np.newaxis], (3,)), np.sort(rng.integers(30, size=200))
    counts = pd.crosstab(y, stratified_folds(target, None, 3, seed)).to_numpy()
    assert np.ptp(counts, axis=1).max() <= 1
    folds = stratified_folds(target, pd.factorize(groups)[0].astype(np.uint32), 3, seed)
    assert ((pd.crosstab(groups, folds) > 0).sum(axis=1) == 1).all()
    assert np.ptp(np.bincount(folds)) <= np.bincount(groups).max()
