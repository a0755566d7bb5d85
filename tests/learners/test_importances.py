import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.learners import exhaustive, needs, variant
from support.tables import table_for
from support.trees import LEAF, trees_of


def shares_of_gain(tree):
    cost = tree.impurity * tree.weighted_n_node_samples
    splits = tree.children_left != LEAF
    gains = cost[splits] - cost[tree.children_left[splits]] - cost[tree.children_right[splits]]
    return np.bincount(tree.feature[splits], gains, minlength=tree.n_features) / gains.sum()


def test_importances_are_each_columns_share_of_the_variance_explained(regressor):
    X = np.array([[0, 0, 9], [0, 1, 9], [1, 0, 9], [1, 1, 9]])
    assert_allclose(exhaustive(regressor).fit(X, X @ [1, 3, 0]).feature_importances_, [0.1, 0.9, 0])


@pytest.mark.parametrize("params", [{}, {"ccp_alpha": 0.02}, {"max_leaf_nodes": 6}], ids=str)
@needs("binary_splits", "directed_missing", "mean_leaves")
def test_importances_are_the_mean_over_trees_of_the_shares_of_gain(learner, params):
    X, y = table_for(learner, missing=0.1)
    model = variant(learner, **params).fit(X, y, sample_weight=np.arange(len(y)) % 4)
    expected = np.mean([shares_of_gain(tree) for tree in trees_of(model) if tree.node_count > 1], axis=0)
    assert_allclose(model.feature_importances_, expected, atol=1e-12)


@needs("best_splits", "plain_bags")
def test_importances_sum_to_one_even_if_some_trees_never_split(forest):
    model = variant(forest, n_estimators=30).fit(np.arange(10)[:, None], [0] * 9 + [1])
    assert {tree.node_count for tree in trees_of(model)} == {1, 3}
    assert_allclose(model.feature_importances_, [1])


def test_importances_are_zero_when_no_tree_splits(learner):
    assert learner.fit(np.eye(3), [1, 1, 1]).feature_importances_.tolist() == [0, 0, 0]


@pytest.mark.parametrize("max_features", [1, None])
def test_identical_columns_share_their_importance_in_a_forest(forest, max_features):
    X, y = table_for(forest)
    model = variant(forest, n_estimators=100, max_features=max_features).fit(X[:, [0, 0]], y)
    assert_allclose(model.feature_importances_, [0.5, 0.5], atol=0.08)
