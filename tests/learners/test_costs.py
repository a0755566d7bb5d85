"""Work and output that must grow no faster than the job. They are counted, and never timed."""

import operator
import sys
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support.runtimes import assert_same, started

import fastforest as ff
from fastforest._model import aggregation
from fastforest.export import export_graphviz, export_rules, export_sql, export_text
from fastforest.export._decoded_tree import LevelOrder

ENSEMBLES = [
    getattr(ff, learner + task)
    for learner in ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost", "GradientBoosting")
    for task in ("Classifier", "Regressor")
]


def lines_run(function, *arguments):
    count, earlier = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize("export", [export_graphviz, export_text, export_rules])
@pytest.mark.parametrize("ordered", [False, True])
def test_reading_a_tree_takes_room_by_its_nodes_and_not_their_levels(export, ordered):
    rng, codes = np.random.default_rng(0), np.arange(40_000) % 5000
    X = pd.DataFrame({"c": pd.Categorical(codes, ordered=ordered), "x": rng.random(len(codes))})
    y = (codes / 5000 if ordered else rng.random(5000)[codes]) + X["x"]
    tree = ff.RandomForestRegressor(1, max_depth=7, random_state=0).fit(X, y).estimators_[0]
    assert (tree.tree_.feature == 0).sum() > 30
    tracemalloc.start()
    try:
        text = str(export(tree))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(text) < 300 * tree.tree_.node_count
    assert peak < 200 * 5000 + 2000 * tree.tree_.node_count


def test_runs_of_levels_combine_as_sets_do():
    order = LevelOrder(np.array([2, np.nan, 0, 3, 1, 1, 4, np.nan, np.nan]))
    assert [set(side) for side in order.cut(1)] == [{2, 4, 5}, {0, 3, 6}]
    runs = [side for last in range(5) for side in order.cut(last)]
    runs += [~side for side in runs]
    for one, other in product(runs, [*runs, frozenset({0, 1, 8})]):
        assert set(~one) == set(range(9)) - set(one)
        for combine in operator.and_, operator.or_, operator.sub:
            assert set(combine(one, other)) == combine(set(one), set(other))
            assert set(combine(other, one)) == combine(set(other), set(one))


def many_classes(n_classes):
    y = np.arange(n_classes).repeat(4)
    return pd.DataFrame({"level": y.astype(str)}), y


@pytest.mark.parametrize(
    "model",
    [ff.C45Classifier(), ff.AdaBoostClassifier(ff.C45Classifier(), n_estimators=1)],
    ids=["alone", "boosted"],
)
def test_sql_for_c45_grows_in_step_with_the_classes(model):
    few, many = (clone(model).fit(*many_classes(n_classes)) for n_classes in (30, 120))
    assert len(export_sql(many)) < 6 * len(export_sql(few))
    assert lines_run(export_sql, many) < 6 * lines_run(export_sql, few)


def test_sql_for_branches_that_got_no_rows():
    y = np.arange(16).repeat(4)
    X = pd.DataFrame({"shop": y // 2, "item": (y // 2 + y % 2) % 5}).astype(str)
    tree = ff.C45Classifier().fit(X, y)
    assert not tree.tree_.weighted_n_node_samples.all()
    later = pd.DataFrame(product([*map(str, range(9)), None], repeat=2), columns=X.columns)
    with started("sqlite") as runtime:
        assert_same(runtime, tree, later)


@pytest.mark.parametrize(
    "weights", [np.ones(33), np.full(16, 0.1), np.random.default_rng(0).random(64), np.ones(1)]
)
def test_staged_medians_are_those_of_the_first_members(weights):
    answers = np.random.default_rng(1).normal(size=(50, len(weights))).round(1)
    expected = [aggregation.weighted_medians(answers[:, :n], weights[:n]) for n in range(1, len(weights) + 1)]
    assert_array_equal(aggregation.staged_medians(answers, weights).T, expected)


def test_staged_predictions_do_not_sort_the_earlier_members_again(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((200, 3))
    model = ff.AdaBoostRegressor(n_estimators=100, learning_rate=0.05, random_state=0)
    expected, sizes, sort = model.fit(X, rng.normal(X[:, 0])).predict(X), [], aggregation.weighted_medians
    monkeypatch.setattr(
        aggregation, "weighted_medians", lambda some, weights: sizes.append(some.size) or sort(some, weights)
    )
    stages = list(model.staged_predict(X))
    assert len(stages) == 100
    assert_array_equal(stages[-1], expected)
    assert sum(sizes) <= 100 * len(X)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
@pytest.mark.parametrize("count", [10**7 + 1, 10**30])
def test_too_many_estimators_are_refused_before_the_table_is_read(ensemble, count):
    with pytest.raises(ValueError, match=f"'n_estimators' is {count}, but must be .* to 10,000,000"):
        ensemble(n_estimators=count).fit("no table", [0, 1])


def test_a_model_that_asked_for_more_than_the_limit_still_saves_and_opens(tmp_path):
    model = ff.GradientBoostingRegressor(n_estimators=2).fit([[0], [1]], [0, 1])
    model.set_params(n_estimators=10**9).save(tmp_path / "model")
    assert_array_equal(ff.load(tmp_path / "model").predict([[1]]), model.predict([[1]]))
