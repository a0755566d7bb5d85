"""scikit-learn's partial dependence, on our models."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.inspection import PartialDependenceDisplay, partial_dependence
from support.export_tables import mixed
from support.learners import outputs, peer_of, recent_peer, variant
from support.tables import table_for

import fastforest as ff
from fastforest.export import to_sklearn

LEVELS = ["town", "grade", "member"]


def frame_for(learner):
    """Text, an ordered category and booleans. Gaps are only in a column that is not swept."""
    X, y = mixed(120, towns="abcd")
    X = X.fillna({"size": 0, "town": "a", "grade": "low", "member": False})
    return X, y if is_classifier(learner) else np.unique(y, return_inverse=True)[1] * 1.0


def test_the_recursion_does_not_guess_at_columns_without_the_callers_table():
    model = ff.DecisionTreeRegressor().fit([[0, 1], [1, 0]], [0, 1])
    with pytest.raises(ValueError, match=r'cannot tell which columns.*method="brute"'):
        model._compute_partial_dependence_recursion(np.zeros((1, 1)), np.array([0]))


def mean_output(model, X, **cells):
    return np.atleast_1d(outputs(model, X.assign(**cells)).mean(axis=0))


def test_an_arrays_curves_are_the_predictions_with_one_column_fixed(learner):
    X, y = table_for(learner, missing=0.1)
    result = partial_dependence(learner.fit(X, y), X, [3], grid_resolution=4, kind="both")
    for at, value in enumerate(result.grid_values[0]):
        expected = outputs(learner, np.where(np.arange(5) == 3, value, X)).reshape(len(X), -1).T
        assert_allclose(result.individual[:, :, at], expected)
        assert_allclose(result.average[:, at], expected.mean(axis=1))


@pytest.mark.parametrize("name", ["size", *LEVELS])
def test_a_frames_column_of_any_kind_can_be_swept(learner, name):
    X, y = frame_for(learner)
    result = partial_dependence(
        learner.fit(X, y), X, [name], categorical_features=LEVELS, grid_resolution=3, method="brute"
    )
    (grid,) = result.grid_values
    assert name == "size" or set(grid) == set(X[name])
    assert_allclose(result.average.T, [mean_output(learner, X, **{name: value}) for value in grid])


@recent_peer
def test_a_category_with_gaps_is_swept_over_the_levels_given(learner):
    X, y = frame_for(learner)
    X["town"] = pd.Categorical(X["town"].mask(X.index % 9 == 0))
    levels = {"town": X["town"].cat.categories}
    result = partial_dependence(
        learner.fit(X, y), X, ["town"], categorical_features=LEVELS, custom_values=levels, method="brute"
    )
    assert_allclose(result.average.T, [mean_output(learner, X, town=level) for level in "abcd"])


def test_the_display_draws_a_curve_bars_and_a_grid(learner):
    X, y = frame_for(learner)
    display = PartialDependenceDisplay.from_estimator(
        learner.fit(X, y),
        X,
        ["size", "town", ("grade", "member")],
        categorical_features=LEVELS,
        target="yes" if is_classifier(learner) else None,
        grid_resolution=3,
        method="brute",
        ax=Figure().subplots(),
    )
    heights = [bar.get_height() for bar in display.axes_[0, 1].patches]
    assert_allclose(heights, [mean_output(learner, X, town=level)[-1] for level in "abcd"])
    assert len(display.lines_[0, 0].get_xdata()) == 3
    assert display.heatmaps_[0, 2].get_array().shape == (3, 2)


RECURSIVE = pytest.mark.parametrize(
    "model",
    [
        ff.DecisionTreeRegressor(),
        ff.RandomForestRegressor(3, random_state=0),
        ff.GradientBoostingRegressor(n_estimators=3),
        ff.GradientBoostingClassifier(n_estimators=3),
    ],
    ids=lambda model: type(model).__name__,
)


def float32_frame(model):
    X, y = table_for(model)
    X = np.random.default_rng(0).normal(X, 0.1)
    return pd.DataFrame(X, columns=list("abcde"), dtype=np.float32), y


@RECURSIVE
@pytest.mark.parametrize("method", ["auto", "recursion"])
@pytest.mark.parametrize("features", [["b"], ["c", "a"]], ids=str)
def test_a_float32_frame_gets_scikit_learns_recursion(model, method, features):
    X, y = float32_frame(model)
    model = variant(model).fit(X, y)
    ours = partial_dependence(model, X, features, method=method, grid_resolution=7)
    theirs = partial_dependence(to_sklearn(model), X, features, method=method, grid_resolution=7)
    assert_allclose(ours.average, theirs.average, atol=1e-12)
    assert not isinstance(model, type(peer_of(model)))


@RECURSIVE
def test_the_recursion_matches_columns_by_name(model):
    X, y = float32_frame(model)
    model, other = variant(model).fit(X, y), X.assign(extra=X["a"]).iloc[:, ::-1]
    assert_allclose(
        partial_dependence(model, other, ["a"]).average, partial_dependence(model, X, ["a"]).average
    )
    assert not np.ptp(partial_dependence(model, other, ["extra"]).average, axis=1).any()


def test_the_recursion_has_a_curve_for_each_output():
    X, y = np.c_[[0.0, 0, 1, 1], [0.0, 1, 0, 1]], [[0, 10], [2, 30], [4, 50], [8, 90]]
    result = partial_dependence(ff.DecisionTreeRegressor().fit(X, y), X, [0], method="recursion")
    assert_allclose(result.average, [[1, 6], [20, 70]])


@pytest.mark.parametrize("features", [["town"], ["grade"], ["member"], ["town", "member"]], ids=str)
def test_levels_are_swept_by_default(features):
    # Every combination occurs once, so both methods give the mean target.
    levels = {"town": list("cab"), "grade": ["low", "high"], "member": [False, True]}
    X = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    X["grade"] = pd.Categorical(X["grade"], levels["grade"], ordered=True)
    y = pd.Series(np.random.default_rng(0).random(len(X)))
    result = partial_dependence(
        ff.DecisionTreeRegressor().fit(X, y), X, features, categorical_features=LEVELS
    )
    assert_allclose(result.average.ravel(), y.groupby([X[name].astype(object) for name in features]).mean())


def test_boosting_from_an_init_gets_the_brute_method():
    model = ff.GradientBoostingRegressor(n_estimators=3, init=ff.DecisionTreeRegressor(max_depth=2))
    X, y = table_for(model)
    auto, brute = (partial_dependence(model.fit(X, y), X, [0], method=way) for way in ("auto", "brute"))
    assert_allclose(auto.average, brute.average)
