"""`plot_partial_dependence` draws the means that pandas and the model's own `predict` give."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression
from support.export_tables import HOSTILE, SHOWN, mixed
from support.learners import AUTO_FORESTS, DETECTORS, LEARNERS, SURVIVAL_FOREST, outputs

import fastforest as ff
from fastforest.inspection import plot_partial_dependence

X, LABELS = mixed(80, towns="abc")
X = X.assign(count=np.arange(80) % 3, price=np.where(np.arange(80) % 5, np.arange(80) % 19, "ask"))
NUMBERS = np.unique(LABELS, return_inverse=True)[1] + X["count"].to_numpy() + 2.0 * (X["price"] == "ask")


@pytest.fixture(scope="module")
def tree():
    return ff.DecisionTreeRegressor(random_state=0).fit(X, NUMBERS)


def drawn(ax):
    """Each point's value or label, with its height on every line."""
    found = {}
    for own in ax, *ax.child_axes:
        is_dots = own.lines[0].get_marker() == "o"
        places = (
            [label.get_text() for label in own.get_xticklabels()] if is_dots else own.lines[0].get_xdata()
        )
        found |= zip(places, np.transpose([line.get_ydata() for line in own.lines]).tolist(), strict=True)
    return found


def plotted(model, table, feature, **options):
    return drawn(plot_partial_dependence(model, table, feature, ax=Figure().subplots(), **options))


def brute_force(model, name, place, weights=None):
    cell = {"missing": None, "True": True, "False": False}.get(place, place)
    cell = f"{cell:g}" if name == "price" and not isinstance(cell, str) else cell
    table = X.assign(**{name: pd.Series([cell] * len(X), dtype=X[name].dtype)})
    predicted = model.predict(table) if isinstance(model, ff.RandomSurvivalForest) else outputs(model, table)
    return np.average(predicted, axis=0, weights=weights)


@pytest.mark.filterwarnings("ignore:column 'price' held numbers")  # Of the oracle's column, all one word.
@pytest.mark.parametrize(
    "model", [*LEARNERS, *AUTO_FORESTS, *DETECTORS, SURVIVAL_FOREST], ids=lambda model: type(model).__name__
)
def test_every_point_is_the_mean_prediction_with_that_cell(model):
    y = LABELS if is_classifier(model) else NUMBERS
    model = clone(model).fit(X, np.rec.fromarrays([LABELS != "no", 1 + y]) if model is SURVIVAL_FOREST else y)
    for name in "town", "since", "count", "price":
        for place, heights in plotted(model, X, name, grid_resolution=2).items():
            assert_allclose(heights, brute_force(model, name, place))


def test_the_grid_of_each_type_and_the_weights(tree):
    weights = np.arange(80) % 4
    found = {name: plotted(tree, X, name, sample_weight=weights) for name in X}
    assert list(found["grade"]) == ["low", "mid", "top", "missing"]
    assert list(found["member"]) == ["False", "True", "missing"]
    assert list(found["count"]) == [0, 1, 2]
    assert list(found["price"]) == [*range(19), "ask"]
    assert list(found["since"]) == [*np.unique(X["since"].dropna()), "missing"]
    assert set(found["town"]) == {*"abc", "missing"}
    assert list(found["town"].values()) == sorted(found["town"].values())
    for name, points in found.items():
        assert_allclose(
            np.ravel(list(points.values())), [brute_force(tree, name, at, weights) for at in points]
        )


def test_a_long_column_is_cut_to_quantiles_or_frequent_levels():
    rows = np.arange(100)
    table = pd.DataFrame({"x": rows**2, "shop": [f"shop {chr(65 + at)}" for at in rows % 40 % 26]})
    model = ff.DecisionTreeRegressor().fit(table, rows)
    assert list(plotted(model, table, "x", grid_resolution=5)) == [100, 900, 2500, 4900, 8100]
    assert set(plotted(model, table, "shop")) == set(table["shop"].value_counts().index[:20])


def test_numbered_levels_keep_their_order():
    weeks = [f"week {at}" for at in range(1, 13)]
    table = pd.DataFrame({"x": weeks * 3})
    assert list(plotted(ff.DecisionTreeRegressor().fit(table, np.arange(36) % 4), table, "x")) == weeks


def test_times_are_drawn_in_a_unit_that_suits_them():
    table = pd.DataFrame({"wait": pd.to_timedelta([1, 2, 5], "h"), "age": pd.to_timedelta([1, 2, 5], "D")})
    axes = plot_partial_dependence(ff.DecisionTreeRegressor().fit(table, [1, 2, 3]), table, table.columns)
    assert [ax.get_xlabel() for ax in axes] == ["wait (hours)", "age (days)"]
    assert list(drawn(axes[0])) == list(drawn(axes[1])) == [1, 2, 5]


def test_every_container_gives_the_same_and_is_left_as_it_was(tree):
    kept, arrow = X.copy(), pa.table(X)
    others = X[X.columns[::-1]].assign(extra=1), pl.from_arrow(arrow), arrow, arrow.to_batches()[0]
    for name in "town", "since", "price":
        expected = plotted(tree, X, name, grid_resolution=2)
        assert all(plotted(tree, table, name, grid_resolution=2) == expected for table in others)
    pd.testing.assert_frame_equal(X, kept)
    records = X[["count", "price"]].to_records(index=False)
    model = clone(tree).fit(records, NUMBERS)
    assert plotted(model, records, "price") == plotted(model, X, "price")


@pytest.mark.parametrize(
    "model",
    [
        ff.RandomForestRegressor(3),
        ff.BaggingRegressor(LinearRegression(), 2),
        ff.GradientBoostingRegressor(n_estimators=2, init=DummyRegressor()),
    ],
    ids=["forest", "foreign members", "init"],
)
def test_arrays_agree_with_scikit_learn(model):
    table = np.random.default_rng(0).integers(4, size=(40, 3)).astype(float)
    model.fit(table, table @ [1, 2, 3])
    for at, form in enumerate([table, table.tolist(), sparse.coo_array(table)]):
        expected, found = partial_dependence(model, table, [at], method="brute"), plotted(model, form, at)
        assert_array_equal(list(found), expected.grid_values[0])
        assert_allclose(list(found.values()), expected.average.T)


def test_a_sparse_frame_gives_what_a_dense_one_does(tree):
    table = X[["count"]].assign(other=1)
    model = clone(tree).fit(table, NUMBERS)
    assert plotted(model, table.astype(pd.SparseDtype(int, 0)), "count") == plotted(model, table, "count")


def test_classes_and_outputs_are_named_and_chosen():
    model = ff.DecisionTreeClassifier().fit(X, LABELS)
    every = plot_partial_dependence(model, X, "count")
    assert [text.get_text() for text in every.get_legend().get_texts()] == ["no", "perhaps", "yes"]
    one = plot_partial_dependence(model, X, "count", output="perhaps")
    assert one.get_ylabel() == "Average probability of perhaps"
    assert_array_equal(one.lines[0].get_ydata(), every.lines[1].get_ydata())
    second = plot_partial_dependence(model.fit(X, LABELS == "no"), X, "count")
    assert (second.get_ylabel(), len(second.lines)) == ("Average probability of True", 1)
    assert_allclose(drawn(second)[2], brute_force(model, "count", 2)[1])
    model.fit(X, np.c_[LABELS == "no", LABELS == "yes"])
    assert plot_partial_dependence(model, X, 0, output=3).get_ylabel().endswith("of output_1 = True")


def test_names_are_text_and_a_level_called_missing_is_not_a_missing_value():
    table = pd.DataFrame({"$\\frac$": [*HOSTILE, "missing", None]})
    model = ff.DecisionTreeClassifier().fit(table, ["$\\frac$", "_b", "c", "d", "e"] * 2)
    ax = plot_partial_dependence(model, table, 0)
    ax.figure.canvas.draw()
    assert set(drawn(ax)) == {*SHOWN, "'missing'", "missing"}
    assert len(ax.get_legend().get_texts()) == 5


@pytest.mark.parametrize(
    ("features", "options", "words"),
    [
        ("twon", {}, "'twon', which is not one of the columns: 'size', 'town'"),
        ([("size", "town")], {}, "'size', 'town'.*not one of the columns"),
        (7, {}, "'features' is 7.*0 to 6"),
        ([], {}, "at least one column"),
        ([0, 1], {"ax": Figure().subplots()}, "one Axes for each"),
        (0, {"grid_resolution": 1}, "'grid_resolution' is 1"),
        (0, {"output": 1}, "'output' is 1"),
        (0, {"sample_weight": [1, 2]}, "sample_weight"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_figure(tree, features, options, words):
    with pytest.raises(ValueError, match=words):
        plot_partial_dependence(tree, X, features, **options)
    assert not pyplot.get_fignums()
