"""The counts and impurities that a tree keeps in a short form are those of its nodes' rows."""

import pickle

import numpy as np
import pytest
from scipy.stats import entropy

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor

IMPURITIES = {
    "gini": lambda y, weights: 1 - ((np.bincount(y, weights) / weights.sum()) ** 2).sum(),
    "entropy": lambda y, weights: entropy(np.bincount(y, weights), base=2),
    "squared_error": lambda y, weights: np.cov(y - y[0], aweights=weights, ddof=0),
}


def check(tree, X, y, draws):
    in_node = tree.decision_path(X).toarray().astype(bool).T & (draws > 0)
    impurities = [IMPURITIES[tree.criterion](y[rows], draws[rows]) for rows in in_node]
    for nodes in tree.tree_, pickle.loads(pickle.dumps(tree)).tree_:
        np.testing.assert_array_equal(nodes.n_node_samples, in_node.sum(axis=1))
        np.testing.assert_array_equal(nodes.weighted_n_node_samples, in_node @ draws)
        np.testing.assert_allclose(nodes.impurity, impurities, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 5, 40])
@pytest.mark.parametrize("max_depth", [2, None])
def test_classes(criterion, n_classes, max_depth):
    random = np.random.default_rng(0)
    X, y = random.geometric(0.5, (900, 2)), random.integers(0, n_classes, 900)
    check(DecisionTreeClassifier(criterion=criterion, max_depth=max_depth).fit(X, y), X, y, np.ones(900))


@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
@pytest.mark.parametrize("max_depth", [2, None])
def test_numbers(offset, max_depth):
    random = np.random.default_rng(0)
    X, y = random.random((600, 2)), offset + random.normal(size=600)
    check(DecisionTreeRegressor(max_depth=max_depth).fit(X, y), X, y, np.ones(600))
    forest = RandomForestRegressor(1, max_depth=max_depth, random_state=0).fit(X, y)
    check(forest.estimators_[0], X, y, np.bincount(forest.estimators_samples_[0], minlength=600))
