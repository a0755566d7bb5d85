"""scikit-learn's partial dependence, on our models."""

import numpy as np
import pandas as pd
import pytest
from export_tables import mixed
from learners import outputs, recent_peer
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.inspection import PartialDependenceDisplay, partial_dependence
from tables import table_for

LEVELS = ["town", "grade", "member"]


def frame_for(learner):
    """Text, an ordered category and booleans. Gaps are only in a column that is not swept."""
    X, y = mixed(120, towns="abcd")
    X = X.fillna({"size": 0, "town": "a", "grade": "low", "member": False})
    return X, y if is_classifier(learner) else np.unique(y, return_inverse=True)[1] * 1.0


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
    result = partial_dependence(learner.fit(X, y), X, [name], categorical_features=LEVELS, grid_resolution=3)
    (grid,) = result.grid_values
    assert name == "size" or set(grid) == set(X[name])
    assert_allclose(result.average.T, [mean_output(learner, X, **{name: value}) for value in grid])


@recent_peer
def test_a_category_with_gaps_is_swept_over_the_levels_given(learner):
    X, y = frame_for(learner)
    X["town"] = pd.Categorical(X["town"].mask(X.index % 9 == 0))
    levels = {"town": X["town"].cat.categories}
    result = partial_dependence(
        learner.fit(X, y), X, ["town"], categorical_features=LEVELS, custom_values=levels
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
        ax=Figure().subplots(),
    )
    heights = [bar.get_height() for bar in display.axes_[0, 1].patches]
    assert_allclose(heights, [mean_output(learner, X, town=level)[-1] for level in "abcd"])
    assert len(display.lines_[0, 0].get_xdata()) == 3
    assert display.heatmaps_[0, 2].get_array().shape == (3, 2)
