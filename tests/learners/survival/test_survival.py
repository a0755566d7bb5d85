"""A survival forest's splits, curves and score, beside the textbook's, and what it takes as a target."""

from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from support import log_rank
from support.log_rank import cohort, outcomes
from support.processes import in_child, interrupt
from support.trees import bits, trees_of

from fastforest import RandomSurvivalForest


def forest(n_estimators=5, **params):
    return RandomSurvivalForest(n_estimators, random_state=0, **params)


def whole_tree(**params):
    return forest(1, bootstrap=False, max_features=None, **params)


@pytest.mark.parametrize("n_times", [None, 4], ids=["distinct times", "tied times"])
@pytest.mark.parametrize("drawing", ["once", "weights", "bootstrap"])
@pytest.mark.parametrize("min_rows", [1, 3])
def test_every_split_has_the_best_log_rank_statistic(n_times, drawing, min_rows):
    X, y = cohort(60, 3, seed=min_rows, n_times=n_times)
    X[:, 1], X[::7, 2] = X[:, 1].round(), np.nan
    weights = 1 + np.arange(60) % 3 * (drawing == "weights")
    model = whole_tree(min_samples_leaf=min_rows, min_samples_split=2)
    model.set_params(bootstrap=drawing == "bootstrap").fit(X, y, weights)
    weights = weights * np.bincount(model.estimators_samples_[0], minlength=60)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    tree, reached = model[0].tree_, model.decision_path(X)[0].toarray().T > 0
    assert tree.node_count > 8
    for rows, left in zip(reached, tree.children_left, strict=True):
        best = log_rank.best_log_rank(X[rows], y[rows], weights[rows], min_rows)
        found = log_rank.log_rank(y[rows], weights[rows], reached[left][rows]) if left > 0 else -np.inf
        assert found == pytest.approx(best, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("n_times", [None, 3, 200])
@pytest.mark.parametrize("seed", range(4))
def test_bounds_hide_no_cut_of_a_large_node(n_times, seed):
    X, y = cohort(1100, 6, seed, n_times)
    X[:, 2], X[:, 3] = X[:, 2].round(1), -np.abs(X[:, 0])
    weights, min_rows = 1 + np.arange(1100) % 3 * (seed % 2), [1, 3, 100, 400][seed]
    best = np.array([log_rank.best_log_rank_at_once(column, y, weights, min_rows) for column in X.T])
    for columns in [0], [1], [2], [3], [4], [5], [2, 4, 5], [1, 3, 0]:
        stump = whole_tree(max_depth=1, min_samples_leaf=min_rows).fit(X[:, columns], y, weights)
        assert stump[0].tree_.impurity[0] * weights.sum() == pytest.approx(best[columns].max())


def test_a_statistic_above_the_number_of_rows_does_not_end_the_search():
    times = np.arange(1.0, 41)
    X = np.column_stack([times > 2, times > 5, times > 3, times > 1]).astype(float)
    y = outcomes(np.ones(40), times)
    assert log_rank.log_rank(y, np.ones(40), X[:, 0] == 0) > 40
    for seed in range(5):
        model = whole_tree(max_depth=1, min_samples_leaf=1).set_params(random_state=seed).fit(X, y)
        assert model[0].tree_.feature[0] == 1


def test_a_tree_with_no_split_gives_kaplan_meier_and_nelson_aalen():
    y = outcomes([1, 1, 0, 1, 0, 1], [1, 2, 2, 3, 4, 5])
    model, row = whole_tree().fit(np.zeros((6, 1)), y), [[0]]
    assert_array_equal(model.unique_times_, [1, 2, 3, 4, 5])
    assert_array_equal(model.is_event_time_, [True, True, True, False, True])
    hazard = np.cumsum([1 / 6, 1 / 5, 1 / 3, 0, 1])
    assert_allclose(model.predict_cumulative_hazard_function(row, True), [hazard])
    assert_allclose(model.predict_survival_function(row, True), [[5 / 6, 2 / 3, 4 / 9, 4 / 9, 0]], atol=1e-15)
    assert_allclose(model.predict(row), hazard[[0, 1, 2, 4]].sum())


@pytest.mark.parametrize("params", [{}, {"max_depth": 1}, {"max_leaf_nodes": 6}])
def test_a_curve_is_the_mean_of_those_of_the_leaves_draws(params):
    (X, y), later = cohort(200, n_times=40), cohort(6, seed=1)[0]
    model, times = forest(3, **params).fit(X, y), [17.5, 0, 3, 99, 3]
    expected = np.zeros((2, 6, 5))
    for drawn, leaves, reached in zip(
        model.estimators_samples_, model.apply(X).T, model.apply(later).T, strict=True
    ):
        for row, leaf in enumerate(reached):
            own = drawn[leaves[drawn] == leaf]
            expected[:, row] += log_rank.curves(y[own], np.ones(len(own)), times) / 3
    assert_allclose(model.predict_survival_function(later, times=times), expected[0], atol=1e-14)
    assert_allclose(model.predict_cumulative_hazard_function(later, times=times), expected[1], atol=1e-14)
    assert_risk_sums_the_hazard(model, later)


def assert_risk_sums_the_hazard(model, X):
    hazards = model.predict_cumulative_hazard_function(X, return_array=True)
    assert_allclose(model.predict(X), hazards[:, model.is_event_time_].sum(axis=1))


def test_a_curve_can_be_called_from_time_zero_to_the_last():
    X, y = cohort(80)
    model = forest().fit(X, y)
    times = [0, y.time.min() / 2, *np.quantile(y.time, [0, 0.3, 1])]
    for method in model.predict_survival_function, model.predict_cumulative_hazard_function:
        curves = method(X[:3])
        assert_allclose([curve(times) for curve in curves], method(X[:3], times=times), atol=1e-14)
        assert_array_equal(curves[0].x, model.unique_times_)
        assert curves[0](times[-1]) == curves[0].y[-1]
        with pytest.raises(ValueError, match="The curve ends at"):
            curves[0](y.time.max() + 1)


@pytest.mark.parametrize("n_times", [None, 5])
def test_the_score_is_harrells_concordance(n_times):
    X, y = cohort(300, n_times=n_times)
    model, weights = forest(2, max_depth=2).fit(X, y), np.arange(300) % 4
    assert model.score(X, y) == pytest.approx(log_rank.concordance(y, model.predict(X), np.ones(300)))
    assert model.score(X, y, weights) == pytest.approx(log_rank.concordance(y, model.predict(X), weights))
    with pytest.raises(ValueError, match="no comparable pairs"):
        model.score(X[:2], outcomes([0, 1], [1, 2]))


def test_the_out_of_bag_score_is_that_of_new_rows():
    X, y = cohort(1000)
    model = forest(40, oob_score=True).fit(X, y)
    assert model.oob_score_ == pytest.approx(log_rank.concordance(y, model.oob_prediction_, np.ones(1000)))
    assert model.oob_score_ == pytest.approx(model.score(*cohort(3000, seed=1)), abs=0.03)
    assert model.oob_score_ > 0.68


def test_groups_keep_a_subjects_copies_from_flattering_the_score():
    X, y = cohort(150)
    X, y, subjects = X[:, 2:].repeat(4, axis=0), y.repeat(4), np.arange(150).repeat(4)
    assert forest(40, oob_score=True).fit(X, y).oob_score_ > 0.8
    assert forest(40, oob_score=True).fit(X, y, groups=subjects).oob_score_ < 0.6


def test_whole_weights_are_repeated_rows_and_only_their_ratios_matter():
    (X, y), weights = cohort(90, n_times=12), np.arange(90) % 4
    model = whole_tree(min_samples_leaf=1, max_depth=3, min_samples_split=2)
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X)
    for scale in 1, 1e-200, 1e200:
        assert_allclose(model.fit(X, y, weights * scale).predict(X), repeated)


@pytest.mark.parametrize("min_rows", [1, 4])
def test_a_sparse_columns_stored_rows_give_the_best_log_rank_statistic(min_rows):
    (X, y), weights = cohort(120, 6, n_times=30), 1 + np.arange(120) % 3
    X[np.random.default_rng(0).random(X.shape) < 0.9], X[::31, 2] = 0, np.nan
    model = whole_tree(min_samples_leaf=min_rows, max_depth=5).fit(sparse.csr_array(X), y, weights)
    reached = model.decision_path(X)[0].toarray().T > 0
    assert len(reached) > 8
    for rows, left in zip(reached, model[0].tree_.children_left, strict=True):
        if left > 0:
            found = log_rank.log_rank(y[rows], weights[rows], reached[left][rows])
            assert found == pytest.approx(log_rank.best_log_rank(X[rows], y[rows], weights[rows], min_rows))


@pytest.mark.parametrize("method", ["predict_survival_function", "predict_cumulative_hazard_function"])
def test_a_few_times_of_large_leaves_lie_on_the_whole_curves(method):
    X, y = cohort(600, 3)
    model, places = forest(max_depth=2).fit(X, y), [5, 200, 400]
    whole = getattr(model, method)(X, return_array=True)
    assert_allclose(
        getattr(model, method)(X, return_array=True, times=model.unique_times_[places]), whole[:, places]
    )


def test_threads_sparse_input_and_low_memory_change_no_risk():
    X, y = cohort(5000, 8)
    X[np.abs(X) < 1] = 0
    for n_trees in 1, 3:
        model = forest(n_trees, n_jobs=1).fit(X, y)
        expected = list(map(bits, trees_of(model)))
        assert list(map(bits, trees_of(forest(n_trees, n_jobs=2).fit(X, y)))) == expected
        assert_array_equal(forest(n_trees).fit(sparse.csr_array(X), y).predict(X), model.predict(X))
    lean = forest(3, low_memory=True).fit(X, y)
    assert_array_equal(lean.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="low_memory=False"):
        lean.predict_survival_function(X[:1])


def test_a_warm_start_gives_the_same_forest_or_adds_another_tables_times():
    (X, y), (more, later) = cohort(100), cohort(60, seed=1)
    model = forest(2, warm_start=True).fit(X, y).set_params(n_estimators=5).fit(X, y)
    assert_array_equal(model.predict(X), forest(5).fit(X, y).predict(X))
    model.set_params(n_estimators=7).fit(more, later)
    assert_array_equal(model.unique_times_, np.union1d(y.time, later.time))
    assert_risk_sums_the_hazard(model, X)


@pytest.mark.parametrize("n_levels", [6, 150])
def test_the_levels_of_a_category_are_split_by_their_hazard(n_levels):
    rng = np.random.default_rng(0)
    wards = rng.integers(n_levels, size=3000)
    X = pd.DataFrame({"ward": [f"w{ward}" for ward in wards], "id": [f"p{at}" for at in range(3000)]})
    X["noise"], risks = rng.random(3000), wards % 2 * 2.0
    y = outcomes(rng.random(3000) < 0.8, rng.exponential(np.exp(-risks)))
    found = forest(20, min_samples_leaf=15).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
    assert found > log_rank.concordance(y[2000:], risks[2000:], np.ones(1000)) - 0.025


def interrupt_a_fit():
    X, y = cohort(100_000, 2)
    model = forest(2).fit(X[:100], y[:100])
    expected = model.predict(X[:100])
    interrupt(partial(model.set_params(n_estimators=100).fit, X, y), "grower.pyx")
    assert_array_equal(model.predict(X[:100]), expected)


def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_model():
    in_child(interrupt_a_fit)


def test_a_search_chooses_by_concordance():
    search = GridSearchCV(forest(), {"min_samples_leaf": [200, 10]}, cv=2).fit(*cohort(300))
    assert search.best_params_ == {"min_samples_leaf": 10}


def test_scikit_survival_grows_the_same_stump_and_scores_our_curves():
    peer, metrics = (pytest.importorskip(f"sksurv.{name}") for name in ("tree", "metrics"))
    X, y = cohort(200, n_times=30)
    ours, theirs = whole_tree(max_depth=2).fit(X, y), peer.SurvivalTree(max_depth=2).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(*(model.predict_survival_function(X, return_array=True) for model in (ours, theirs)))
    assert -0.25 < metrics.as_integrated_brier_score_scorer(forest(), [5, 10, 20]).fit(X, y).score(X, y) < 0


FORMS = {
    "frame": lambda y: pd.DataFrame({"dead": y.event, "days": y.time}),
    "numbers": lambda y: np.column_stack([y.event, y.time]),
    "words": lambda y: pd.DataFrame({"dead": np.where(y.event, "Yes", " no"), "days": y.time.astype(str)}),
    "durations": lambda y: pd.DataFrame({"dead": y.event, "days": pd.to_timedelta(y.time, "D")}),
    "nullable": lambda y: pd.DataFrame({"dead": y.event, "days": y.time}).convert_dtypes(),
    "polars": lambda y: pytest.importorskip("polars").DataFrame({"dead": y.event * 1, "days": y.time}),
    "pairs": lambda y: y.tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_any_form_of_the_target_gives_the_same_forest(form):
    X, y = cohort(60, n_times=20)
    model, expected = forest().fit(X, form(y)), forest().fit(X, y)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_array_equal(model.unique_times_, expected.unique_times_)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"dead": [1, 0, 1], "days": [4, -2, 1]}, r"'days' has a negative time \(-2.0, row 1\)"),
        ({"dead": [1, 0, 1], "days": [4, 2, None]}, "'days' has 1 missing value.*row 2"),
        ({"dead": [1, 0, 1], "days": [4, 2, np.inf]}, "'days' must be finite"),
        ({"dead": [1, 0, 1], "days": ["4", "2", "soon"]}, "'soon', row 2.*a time must be a number"),
        ({"dead": [1, 0, 1], "days": pd.to_datetime(["2020-01-01"] * 3)}, "'days' holds dates"),
        ({"dead": [1, None, 1], "days": [4, 2, 1]}, "'dead' has 1 missing value"),
        ({"dead": [0, 0, 0], "days": [4, 2, 1]}, "no events"),
        ({"dead": [1, 2, 2], "days": [4, 2, 1]}, "'dead' must say whether the event happened.*holds 2"),
        ({"dead": ["alive", "dead", "dead"], "days": [4, 2, 1]}, "'dead' must say.*'alive'"),
        ({"days": [4.5, 2, 1], "dead": [1, 0, 1]}, "swapped"),
        ({"days": [1, 0, 1], "dead": [True, False, True]}, "swapped"),
        ({"days": [4, 2, 1]}, "two columns or fields"),
        ({"dead": [1, 0], "days": [4, 2]}, "X has 3 rows but y has 2"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(columns, cause):
    with pytest.raises(ValueError, match=cause):
        forest().fit(np.eye(3), pd.DataFrame(columns))


@pytest.mark.parametrize("times", [[], [[1, 2]], -1, [1, np.nan], "soon"])
def test_bad_times_are_refused(times):
    X, y = cohort(20)
    with pytest.raises(ValueError, match="times"):
        forest().fit(X, y).predict_survival_function(X, times=times)


def test_curves_too_large_for_memory_are_refused_with_the_remedy():
    X, y = cohort(50_000, 2)
    with pytest.raises(ValueError, match="as times="):
        forest(1, max_depth=1).fit(X, y).predict_survival_function(X)


@pytest.mark.parametrize("duration", [timedelta, pd.Timedelta])
def test_times_may_be_durations_in_a_list_or_alone(duration):
    X, y = cohort(60, n_times=10)
    curves = partial(forest().fit(X, y).predict_survival_function, X)
    assert_array_equal(curves(times=[duration(days=2), duration(hours=108)]), curves(times=[2, 4.5]))
    assert_array_equal(curves(times=duration(days=2)), curves(times=2))
