"""shap's own plots, on the Explanation of a messy frame."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.model_files import messy_frame, messy_target
from support.viewed_table import orders

import fastforest as ff
from fastforest.inspection import TreeExplainer

shap = pytest.importorskip("shap")
pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "ignore:invalid value:RuntimeWarning")

X = messy_frame(100).rename(columns={'a"b <é>': "town"})


@pytest.fixture(scope="module")
def explained():
    forest = ff.RandomForestClassifier(3, random_state=0)
    return TreeExplainer(forest.fit(X, messy_target(forest, 100)))(X)[:, :, 1]


def ticks(labels):
    return {label.get_text() for label in labels}


def test_the_summaries_name_every_column(explained):
    for plot in shap.plots.beeswarm, shap.plots.bar:
        plt.figure()
        assert ticks(plot(explained, show=False).get_yticklabels()) == set(X)


def test_a_waterfall_prints_cells_as_they_are(explained):
    shap.plots.waterfall(explained[7], show=False)
    found = ticks(plt.gcf().axes[0].get_yticklabels())
    assert {"Łódź = town", "large = size", "False = flag", "0 = kind", "9 = count"} <= found
    assert any(label.startswith("2022-01-21") for label in found)


def test_one_rows_bars_print_cells_as_they_are(explained):
    pytest.importorskip("shap", "0.51", reason="an older one fails on a cell whose text is '0'")
    assert "Łódź = town" in ticks(shap.plots.bar(explained[7], show=False).get_yticklabels())


@pytest.mark.parametrize(("name", "color"), list(zip(X, np.roll(X.columns, 1), strict=True)))
def test_each_column_can_be_scattered_and_can_colour_another(explained, name, color):
    ax = shap.plots.scatter(explained[:, name], color=explained[:, str(color)], show=False)
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == len(X)
    if name == "town":
        assert ticks(ax.get_xticklabels()) == {*X[name].dropna(), "missing"}
    if name == "size":
        placed = sorted(
            (label.get_position()[0], label.get_text()) for label in ax.get_xticklabels() if label.get_text()
        )
        assert [text for _, text in placed] == ["small", "medium", "large"]
    if name == "day":
        assert 2021.9 < ax.get_xlim()[0] < ax.get_xlim()[1] < 2022.3


def test_shap_can_choose_the_colour(explained):
    assert shap.plots.scatter(explained[:, "town"], color=explained, show=False).get_xlabel() == "town"


def test_cells_follow_the_models_columns_and_keep_an_unseen_level():
    train = pd.DataFrame({"town": list("abab"), "price": ["$1", "$2", "$3", "$4"]})
    explainer = TreeExplainer(ff.DecisionTreeRegressor().fit(train, [0, 1, 2, 3]), feature_names=["T", "P"])
    later = {"extra": [0, 0], "price": ["$2.50", None], "town": ["a", "z"]}
    for frame in pd.DataFrame(later), pl.DataFrame(later):
        found = pickle.loads(pickle.dumps(explainer(frame)))
        assert found.feature_names == ["T", "P"]
        assert found.data[0].tolist() == ["a", 2.5]
        assert list(map(str, found.display_data[1])) == ["z", "missing"]


def test_one_row_of_a_frame_is_explained_as_in_the_table():
    table, _, y = orders()
    explainer = TreeExplainer(ff.DecisionTreeRegressor(max_depth=5).fit(table, y))
    one, whole = explainer(table.iloc[3]), explainer(table)
    assert_array_equal(one.values, whole.values[3])
    assert_allclose(one.base_values, explainer.expected_value)
    assert list(map(str, one.display_data)) == list(map(str, whole.display_data[3]))
