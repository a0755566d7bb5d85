"""The oracle judges the engine, so arithmetic and scikit-learn judge the oracle."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.oracle import CRITERIA, REGRESSION_CRITERIA, Oracle, subsets
from support.tables import column, table_for, target_for, tie_breaking_weights
from support.trees import assert_splits_are_best, assert_statistics_match


@pytest.mark.parametrize(
    ("criterion", "impurity"),
    [("gini", 3 / 8), ("entropy", 2 - 0.75 * np.log2(3)), ("squared_error", 3 / 16)],
)
def test_a_perfect_split_gains_the_whole_impurity(criterion, impurity):
    root = Oracle(column(1, 2, 4), [0, 0, 1], [2, 1, 1], criterion).node()
    assert root.impurity == pytest.approx(impurity)
    assert root.best_splits().tolist() == [(0, 3.0, False, pytest.approx(4 * impurity))]


def test_splits_are_listed_by_column_then_missing_side_then_threshold():
    X = [[1, 7], [3, 7], [5, 9], [np.nan, 9]]
    splits = Oracle(X, [0, 1, 0, 1]).node().splits[["feature", "missing_left", "threshold"]]
    missing_right = [(0, False, 2), (0, False, 4), (0, False, np.inf)]
    assert splits.tolist() == [*missing_right, (0, True, 2), (0, True, 4), (1, False, 8)]


@pytest.mark.parametrize(
    ("limit", "thresholds"),
    [({"min_samples_leaf": 2}, [1.5, 2.5]), ({"min_weight_fraction_leaf": 0.25}, [0.5, 1.5, 2.5])],
)
def test_leaf_limits_rule_out_small_children(limit, thresholds):
    oracle = Oracle(column(0, 1, 2, 3, 4), [0, 1, 0, 1, 0], [4, 1, 1, 1, 1], **limit)
    assert oracle.node().splits["threshold"].tolist() == thresholds


def test_subsets_are_listed_once_each_with_missing_as_a_level():
    masks = subsets(np.array([4, 7, np.nan, np.nan])).astype(int).tolist()
    assert masks == [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0]]


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("criterion", sorted({*CRITERIA, *REGRESSION_CRITERIA}))
def test_the_oracle_agrees_with_scikit_learn_on_every_node(criterion, n_outputs):
    kind = DecisionTreeRegressor if criterion in REGRESSION_CRITERIA else DecisionTreeClassifier
    peer = kind(criterion=criterion, min_samples_leaf=2, random_state=0)
    X, _ = table_for(peer, 100)
    y = target_for(np.random.default_rng(0), X, criterion, n_outputs)
    tree = peer.fit(X, y).tree_
    oracle = Oracle(X, y, None, criterion, min_samples_leaf=2)
    assert_statistics_match(tree, oracle)
    assert_splits_are_best(tree, oracle)


def test_the_oracle_rejects_a_tree_grown_for_other_weights():
    peer = DecisionTreeClassifier(random_state=0)
    X, y = table_for(peer)
    tree = peer.fit(X, y).tree_
    oracle = Oracle(X, y, tie_breaking_weights(len(y)))
    with pytest.raises(AssertionError):
        assert_statistics_match(tree, oracle)
    with pytest.raises(AssertionError):
        assert_splits_are_best(tree, oracle)
