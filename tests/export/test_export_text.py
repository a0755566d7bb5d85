"""Printed trees say what the tree does, in the user's own terms."""

import inspect
import pickle
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support.export_tables import HOSTILE, SHOWN, chain, hostile_tree, mixed

from fastforest import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    ID3Classifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
)
from fastforest.export import export_graphviz, export_rules, export_text, plot_tree

EXPORTS = [export_text, export_graphviz, plot_tree, export_rules]


def branches(values, y=(0, 1), **options):
    text = export_text(DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), y), **options)
    return [line.split("--- x ")[1] for line in text.splitlines() if "--- x " in line]


@pytest.mark.parametrize("export", EXPORTS[:3])
def test_scikit_learns_keywords_have_its_defaults(export):
    ours, theirs = (inspect.signature(f).parameters for f in (export, getattr(sklearn.tree, export.__name__)))
    assert {name: ours[name].default for name in theirs} == {name: p.default for name, p in theirs.items()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 0},
        {"max_depth": 1, "spacing": 1},
        {"feature_names": ["a"], "class_names": ["p", "q"]},
    ],
)
def test_text_is_scikit_learns(options):
    X, y = np.arange(12)[:, np.newaxis], [0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 0]
    ours = export_text(DecisionTreeClassifier().fit(X, y), decimals=1, **options)
    theirs = sklearn.tree.export_text(sklearn.tree.DecisionTreeClassifier().fit(X, y), decimals=1, **options)
    assert ours == theirs.replace(">  ", "> ")


@pytest.mark.parametrize(
    ("values", "printed"),
    [
        ([1, 1 + 1e-10], "<= 1.00000000005"),
        ([1 - 1e-10, 1], "<= 0.99999999995"),
        ([20250103, 20250104], "<= 20250103.5"),
        ([1e-300, 2e-300], "<= 1.5e-300"),
        ([0, 2.46913578e-12], "<= 1.23...e-12"),
        ([0, 0.246913578], "<= 0.123..."),
        ([-0.246913578, 0], "<= -0.123..."),
        ([0.1, 0.2], "<= 0.15"),
        ([42.3, 42.4], "< 42.35"),
        ([1.7e308, 1.79e308], "<= 1.745e+308"),
        ([False, True], "= False"),
        ([date(2024, 1, 1), date(2024, 1, 4)], "<= 2024-01-02"),
        (pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"), "<= 2024-01-01 12:00:00+09:00"),
        (pd.Categorical(["mid", "top"], ["low", "mid", "top"], ordered=True), "<= mid"),
    ],
)
def test_a_threshold_is_printed_truthfully(values, printed):
    assert branches(values)[0] == printed


def test_close_thresholds_are_told_apart():
    assert len({text.split()[1] for text in branches(5.123456 + np.arange(8) * 1e-10, [0, 1] * 4)}) == 7


def test_no_decimals_writes_the_very_threshold():
    assert float(branches([0.1, 0.2], decimals=None)[0].split()[1]) == (0.1 + 0.2) / 2


@pytest.mark.parametrize("value", [5, "a", True, date(2024, 1, 1)])
def test_a_split_on_missingness_says_so(value):
    assert sorted(branches([value, value, None, None], [0, 0, 1, 1])) == ["is missing", "is not missing"]


@pytest.mark.parametrize("side", [0, 1])
def test_the_branch_that_takes_missing_values_says_so(side):
    assert [text.endswith("or missing") for text in branches([1, 2, None], [0, 1, side])] == [not side, side]


@pytest.mark.parametrize(("tree", "words"), [(ID3Classifier(), "stops"), (C45Classifier(), "every branch")])
def test_classic_trees_have_a_branch_for_each_level_and_say_what_missing_values_do(tree, words):
    X, y = [["a"], ["b"], ["c"]] * 3, [0, 1, 2] * 3
    lines = export_text(tree.fit(X, y)).splitlines()
    assert lines[::2] == [f"|--- feature_0 = {level}" for level in "abc"]
    assert words in export_text(tree.fit([*X, [None]], [*y, 0])).splitlines()[-1]


@pytest.mark.parametrize("export", [export_text, export_rules, export_graphviz])
@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), RandomForestClassifier(1), HistGradientBoostingClassifier(max_iter=1)],
    ids=lambda model: type(model).__name__,
)
def test_a_table_with_no_gaps_has_no_word_of_missing_values(model, export):
    X, y = mixed()
    for rows, has_gaps in (X.notna().all(axis=1), False), (slice(None), True):
        tree = np.ravel(getattr(model.fit(X[rows], y[rows]), "estimators_", model))[0]
        assert ("missing" in str(export(tree))) == has_gaps


def test_an_isolation_tree_of_a_table_with_no_gaps_has_no_word_of_them():
    tree = IsolationForest(n_estimators=1, random_state=0).fit(np.arange(20).reshape(10, 2))[0]
    assert "<=" in export_text(tree)
    assert "missing" not in export_text(tree)


def test_only_the_column_that_had_gaps_mentions_them():
    X, y = mixed()
    X = X[X["size"].notna()][["size", "town"]]
    lines = export_text(DecisionTreeClassifier().fit(X, y[X.index])).splitlines()
    assert {line.split("--- ")[1].split()[0] for line in lines if "missing" in line} == {"town"}


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_branch_names_only_levels_that_can_reach_it_and_sends_them_as_the_tree_does(splitter):
    X, y = mixed(400, towns="abcdefghijkl")
    tree = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X[["town"]], y)
    reaching, seen = [{*"abcdefghijkl", "missing"}], []
    for line in export_text(tree, max_depth=None, max_levels=None).splitlines():
        depth, text = line.count("|   "), line.split("--- ")[1]
        if text.startswith("class"):
            towns = pd.DataFrame({"town": [None if town == "missing" else town for town in reaching[depth]]})
            (leaf,) = set(tree.apply(towns))
            seen.append(leaf)
            continue
        named = set(re.findall(r"\b(?:[a-l]|missing)\b", text))
        assert named <= reaching[depth], line
        is_negative = "not" in text or "!=" in text
        passing = reaching[depth] - (named - {"missing"} if "or missing" in text else named)
        reaching[depth + 1 :] = [passing if is_negative else named]
    assert len(set(seen)) == tree.get_n_leaves() > 10


@pytest.mark.parametrize("export", [export_rules, export_graphviz])
def test_an_impurity_is_shown_only_if_it_measures_the_rows(export):
    X = np.random.default_rng(0).random((100, 2))
    y, outcomes = X[:, 0], np.c_[X[:, 1] > 0.2, X[:, 0]]
    for tree in (
        HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=1).fit(X, y**9).estimators_[0, 0],
        RandomSurvivalForest(1, min_samples_leaf=1, min_samples_split=2).fit(X, outcomes)[0],
    ):
        assert tree.criterion not in str(export(tree)) + str(export(pickle.loads(pickle.dumps(tree))))
    for tree in RandomForestRegressor(1).fit(X, y)[0], DecisionTreeRegressor(random_state=0).fit(X, y > 0.5):
        assert "squared_error" in str(export(tree))


def test_a_long_list_of_levels_is_cut_and_counted():
    levels, y = [f"t{number:02}" for number in range(30)] * 20, ([0] * 10 + [1] * 20) * 20
    assert sorted(branches(levels, y, max_levels=2)) == [
        "in {t00, t01, ... 8 more}",
        "not in {t00, t01, ... 8 more}",
    ]
    assert all(level in branches(levels, y, max_levels=None)[0] for level in levels[:10])


def test_levels_that_could_be_misread_are_quoted():
    assert "in {'', 'a, b', 'missing'}" in branches(["", "a, b", "missing", *"wxyz"], [0] * 3 + [1] * 4)


@pytest.mark.parametrize(("name", "shown"), list(zip(HOSTILE, SHOWN, strict=True)))
def test_any_name_stays_on_its_line(name, shown):
    lines = export_text(hostile_tree(name)).splitlines()
    assert len(lines) == 4
    assert {f"|--- {shown} = {shown}", f"|   |--- class: {shown}"} <= set(lines)


def test_several_outputs_weights_and_tiny_values():
    tree = DecisionTreeClassifier().fit([[0], [0]], [[0, 5], [1, 5]], [1, 2.5])
    text = export_text(tree, show_weights=True, class_names=[["a", "b"], ["c"]])
    assert text == "|--- weights: [[1, 2.5], [3.5]] class: [b, c]\n"
    assert export_text(DecisionTreeRegressor().fit([[0]], [[1.2345, 3e-9]])) == "|--- value: [1.23, 3e-09]\n"


def test_a_tree_thousands_deep_is_written_whole():
    tree = chain(2000)
    assert export_text(tree, max_depth=None, spacing=1).count("class:") == 2001
    assert "truncated branch of depth 1990" in export_text(tree)
    assert export_graphviz(tree).count("->") == 4000


@pytest.mark.parametrize("export", EXPORTS)
def test_what_cannot_be_shown_is_refused_with_advice(export):
    X, y = mixed(30)
    tree = DecisionTreeClassifier().fit(X, y)
    for model, options, error, words in [
        (RandomForestClassifier(1).fit(X, y), {}, TypeError, r"whole ensemble.*estimators_\[0\]"),
        (make_pipeline(tree), {}, TypeError, "last step"),
        (sklearn.tree.DecisionTreeClassifier(), {}, TypeError, "fastforest tree"),
        (DecisionTreeClassifier(), {}, NotFittedError, "not fitted"),
        (tree, {"feature_names": ["a"]}, ValueError, "5 columns"),
        (tree, {"class_names": "abc"}, ValueError, "3 names"),
        (tree, {"max_depth": -1}, ValueError, "max_depth"),
    ]:
        with pytest.raises(error, match=words):
            export(model, **options)
