import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_squared_error
from support.export_tables import HOSTILE, SHOWN, mixed
from support.learners import variant
from support.tables import table_for

import fastforest as ff
from fastforest.inspection import (
    oob_permutation_importance,
    plot_contributions,
    plot_importances,
    plot_oob_error,
    shap_values,
)

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed()
    return ff.RandomForestClassifier(10, random_state=0).fit(X, y), X, y


def labels(ax):
    assert ax.yaxis_inverted()
    return [label.get_text() for label in ax.get_yticklabels()]


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


def spreads(ax):
    return [np.ptp(line[:, 0]) / 2 for line in ax.collections[0].get_segments()]


def ends(ax):
    return ax.lines[0].get_xdata()


def test_importances_are_sorted_bars_with_their_deviations(fitted):
    result = oob_permutation_importance(*fitted)
    ax, order = plot_importances(result, max_features=3), np.argsort(-result.importances_mean)[:3]
    assert labels(ax) == list(fitted[1].columns[order])
    assert_allclose(widths(ax), result.importances_mean[order])
    assert_allclose(spreads(ax), result.importances_std[order])


def test_a_model_stands_for_its_impurity_importances(learner):
    X, y = table_for(learner)
    ax, order = plot_importances(learner.fit(X, y)), np.argsort(-learner.feature_importances_, kind="stable")
    assert labels(ax) == [f"feature_{column}" for column in order]
    assert_allclose(widths(ax), learner.feature_importances_[order])
    if hasattr(learner, "estimators_samples_"):
        assert_allclose(spreads(ax), np.std([tree.feature_importances_ for tree in learner], axis=0)[order])
    else:
        assert not ax.collections


def test_scikit_learns_result_is_drawn_with_given_names_on_given_axes(fitted):
    result, ax = permutation_importance(*fitted, n_repeats=2, random_state=0), Figure().subplots()
    assert plot_importances(result, feature_names=fitted[1].columns, ax=ax) is ax
    assert set(labels(ax)[:2]) == {"size", "town"}
    assert not pyplot.get_fignums()


def test_contributions_lead_from_the_base_value_to_the_predicted_class(fitted):
    model, X, _ = fitted
    shares, explained = model.predict_proba(X)[-2], shap_values(model, X[-2:-1])
    ax, best = plot_contributions(model, X, -2, max_features=3), shares.argmax()
    steps = sorted(explained.values[0, :, best], key=abs, reverse=True)
    assert_allclose(widths(ax), [*steps[:3], sum(steps[3:])])
    assert_allclose(ends(ax), [explained.base_values[0, best], shares[best]])
    assert_allclose([bar.get_x() for bar in ax.patches], ends(ax)[0] + np.cumsum([0, *steps[:3]]))
    assert ax.get_xlabel() == f"Probability of {model.classes_[best]}"
    assert labels(ax)[-2:] == ["2 other columns", f"prediction: {shares[best]:.3g}"]
    for at, label in enumerate(model.classes_):
        assert ends(plot_contributions(model, X, -2, output=label))[1] == pytest.approx(shares[at], abs=1e-12)


def test_a_rows_cells_are_shown_as_the_table_has_them(fitted):
    model, X, _ = fitted
    row = X[:1].assign(
        size=np.nan, town="nowhere", grade="top", member=True, since=pd.Timestamp("2024-01-05")
    )
    assert sorted(labels(plot_contributions(model, row))[1:-1]) == [
        "grade = top",
        "member = True",
        "since = 2024-01-05",
        "size = missing",
        "town = nowhere",
    ]


def test_boosting_of_two_classes_can_be_drawn_for_either():
    X, y = table_for(ff.DecisionTreeRegressor())
    model = ff.GradientBoostingClassifier(n_estimators=3).fit(X, np.where(y > 1, "b", "a"))
    for label, sign in ("a", -1), ("b", 1):
        ax = plot_contributions(model, sparse.csr_array(X), 4, output=label)
        assert ends(ax)[1] == pytest.approx(sign * model.decision_function(X)[4])
        assert ax.get_xlabel() == f"Log odds of {label}"


def test_one_of_several_outputs_is_chosen_by_position_and_a_constant_one_is_drawn():
    model = ff.DecisionTreeRegressor().fit([[0], [1]], [[0, 1e6], [0, 1e6 + 0.5]])
    assert labels(plot_contributions(model, [[1]])) == ["base value: 0", "feature_0 = 1", "prediction: 0"]
    ax = plot_contributions(model, [[1]], output=1)
    assert labels(ax)[::2] == ["base value: 1000000.25", "prediction: 1000000.5"]


def test_each_point_of_the_curve_is_the_score_of_a_forest_of_that_size(forest):
    (X, y), weights = table_for(forest), np.arange(200) % 4
    groups, metric = np.arange(200) // 3, True if is_classifier(forest) else mean_squared_error
    line = plot_oob_error(forest.fit(X, y, weights, groups), X, y).lines[-1]
    assert line.get_xdata().tolist() == [1, 2, 3, 4, 5]
    for n_trees, error in enumerate(line.get_ydata(), 1):
        with warnings.catch_warnings(action="ignore"):
            score = (
                variant(forest, n_estimators=n_trees, oob_score=metric).fit(X, y, weights, groups).oob_score_
            )
        assert error == pytest.approx(1 - score if is_classifier(forest) else score)


def test_names_are_text_and_fit_in_the_figure():
    X = pd.DataFrame(np.eye(9), columns=[*HOSTILE, "long " * 60])
    model = ff.DecisionTreeClassifier().fit(X, ["$\\frac$", "b", "c"] * 3)
    bars, steps = plot_importances(model), plot_contributions(model, X)
    assert set(SHOWN) < set(labels(bars))
    for ax in bars, steps:
        ax.figure.canvas.draw()
        for text in *ax.get_yticklabels(), *ax.texts, ax.xaxis.label:
            assert all(ax.figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda model, X, y: plot_importances(model, max_features=0), "'max_features' is 0"),
        (lambda model, X, y: plot_importances(model, feature_names=["a"]), "1 names for 5 columns"),
        (lambda model, X, y: plot_importances({"r2": {}}), "pass one score's"),
        (lambda model, X, y: plot_contributions(model, X, 300), "'row' is 300.*0 to 299"),
        (lambda model, X, y: plot_contributions(model, X, output=1), "'output' is 1.*'perhaps'"),
        (lambda model, X, y: plot_oob_error(model, X[::-1], y), "not the training table"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_figure(fitted, draw, words):
    with pytest.raises(ValueError, match=words):
        draw(*fitted)
    assert not pyplot.get_fignums()


def test_without_matplotlib_the_error_says_what_to_install(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for plot, n_arguments in (plot_importances, 1), (plot_contributions, 2), (plot_oob_error, 3):
        with pytest.raises(ImportError, match=rf"{plot.__name__} needs Matplotlib.*\.\[plot\]"):
            plot(*fitted[:n_arguments])
