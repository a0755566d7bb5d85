"""The strategies for random thresholds give the trees of the sort, and take the best of the cuts drawn."""

from itertools import product

import numpy as np
import pytest
from support.oracle import Oracle, goes_left
from support.strategies import RANDOM_STRATEGIES, tree_for
from support.tables import WEIGHTS, columns, noisy_target
from support.trees import assert_statistics_match, bits, trees_of, walk

from fastforest import ExtraTreesClassifier, ExtraTreesRegressor
from fastforest._engine.grow import eligibility
from fastforest._engine.simd.kernels import INSTRUCTION_SETS

KINDS = ["distinct", "few", "hundreds", "mostly_zero", "skewed"]

CASES = {
    "plain": {},
    "all_features": {"max_features": None},
    "one_feature": {"max_features": 1},
    "bootstrap": {"bootstrap": True},
    "weights": {"weights": "float"},
    "min_samples_leaf": {"min_samples_leaf": 3},
    "min_samples_split": {"min_samples_split": 7, "max_depth": 9},
    "min_weight": {"min_weight_fraction_leaf": 0.01},
    "best_first": {"max_leaf_nodes": 60},
    "pruned": {"ccp_alpha": 0.002},
    "category": {"categorical_features": [1]},
    "entropy": {"criterion": "entropy"},
}


def table(n_classes, missing, n_rows=400):
    rng = np.random.default_rng(0)
    X = np.hstack([columns(rng, n_rows, KINDS, missing), columns(rng, n_rows, KINDS, 0)])
    X[::7] = X[0]  # no cut parts these
    return X, noisy_target(rng, X, n_classes)


def fit_forced(model, X, y, weight, strategy, instructions=None):
    """Return the bits of the trees, and whether the strategy ran."""
    eligibility.force(strategy, instructions)
    try:
        return list(map(bits, trees_of(model.fit(X, y, weight)))), strategy in eligibility.strategies_run()
    finally:
        eligibility.force()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("n_classes", [2, 7, None])
def test_every_strategy_gives_the_trees_of_the_sort(n_classes, missing, case):
    X, y = table(n_classes, missing)
    params = dict(CASES[case])
    if case == "entropy" and not n_classes:
        X, params = np.asfortranarray(X, np.float32), {}
    weight = WEIGHTS[params.pop("weights", "unit")](np.random.default_rng(1), len(y))
    model = (ExtraTreesClassifier if n_classes else ExtraTreesRegressor)(
        2, random_state=0, n_jobs=1, **params
    )
    expected, _ = fit_forced(model, X, y, weight, "sort")
    for strategy, instructions in product([None, *RANDOM_STRATEGIES], INSTRUCTION_SETS):
        trees, ran = fit_forced(model, X, y, weight, strategy, instructions)
        assert trees == expected, (strategy, instructions)
        assert ran or strategy is None or case != "plain"


@pytest.mark.parametrize("strategy", RANDOM_STRATEGIES)
@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("gini", 5), ("squared_error", None)])
def test_on_columns_of_two_values_the_random_split_is_the_oracles_best(criterion, n_classes, strategy):
    rng = np.random.default_rng(0)
    X = (rng.random((200, 11)) < 0.4) * rng.normal(size=11)
    y = noisy_target(rng, X, n_classes)
    model = tree_for(criterion, splitter="random", random_state=0)
    fit_forced(model, X, y, None, strategy)
    tree, oracle = model.tree_, Oracle(X, y, criterion=criterion)
    assert_statistics_match(tree, oracle)
    for node, _, rows in walk(tree, X):
        expected = oracle.node(rows)
        assert (tree.children_left[node] < 0) == (expected.is_pure or len(expected.splits) == 0)
        if tree.children_left[node] >= 0:
            assert tree.feature[node] in expected.best_splits(tolerance=1e-10)["feature"]
            assert 0 < goes_left(X[rows, tree.feature[node]], tree.threshold[node], False).sum() < len(rows)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize(("n_classes", "dtype"), [(2, np.float32), (70, np.float64)])
def test_random_subtrees_below_large_nodes_and_caches_are_those_of_the_sort(n_classes, dtype, layout):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(36_000, 8)) * rng.choice([-1.0, 1.0], 8)  # with negative zeros
    X[:, 0] = rng.choice([-np.inf, -1e30, 0, 1e30, np.inf, np.nan], len(X))
    y = (np.abs(X[:, 1:4]) @ [16, 4, 1] + (rng.random(len(X)) < 0.02)).astype(int) % n_classes
    X[:, 7] *= rng.random(len(X))
    X = layout(X, dtype)
    model = ExtraTreesClassifier(1, max_features=6, max_depth=14, bootstrap=True, random_state=0, n_jobs=1)
    expected, _ = fit_forced(model, X, y, None, "sort")
    for instructions in INSTRUCTION_SETS:
        assert fit_forced(model, X, y, None, "random_subtree", instructions) == (expected, True)
