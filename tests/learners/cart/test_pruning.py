import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.learners import needs, variant
from support.oracle import Oracle
from support.tables import column, table_for
from support.trees import LEAF, assert_statistics_match, trees_of

from fastforest import DecisionTreeRegressor

pytestmark = needs("ccp_alpha")


def leaf_costs(tree):
    return tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]


def least_penalised_cost(tree, alpha):
    """The least impurity + alpha × leaves of any pruning of the tree, by dynamic programming."""
    cost, left, right = leaf_costs(tree) + alpha, tree.children_left, tree.children_right
    for node in np.flatnonzero(left != LEAF)[::-1]:
        cost[node] = min(cost[node], cost[left[node]] + cost[right[node]])
    return cost[0]


def test_the_pruning_path_lists_each_weakest_link_in_turn():
    path = DecisionTreeRegressor().cost_complexity_pruning_path(column(0, 1, 2, 3), [0, 2, 10, 14])
    assert_allclose(path.ccp_alphas, [0, 2 / 4, 8 / 4, 121 / 4])
    assert_allclose(path.impurities, [0, 2 / 4, 10 / 4, 131 / 4])


def test_the_pruning_path_of_one_leaf_has_one_step(single_tree):
    path = single_tree.cost_complexity_pruning_path(column(0, 1), [1, 1])
    assert (path.ccp_alphas.tolist(), path.impurities.tolist()) == ([0], [0])


def test_the_pruning_path_ignores_ccp_alpha_and_leaves_the_learner_unfitted(single_tree):
    X, y = table_for(single_tree)
    pruning = variant(single_tree, ccp_alpha=0.05)
    expected = single_tree.cost_complexity_pruning_path(X, y).ccp_alphas
    assert_allclose(pruning.cost_complexity_pruning_path(X, y).ccp_alphas, expected)
    assert not hasattr(pruning, "tree_")


def test_each_alpha_of_the_path_gives_the_tree_that_the_path_describes(single_tree):
    single_tree.set_params(max_depth=3)
    X, y = table_for(single_tree)
    path = single_tree.cost_complexity_pruning_path(X, y)
    for alpha in path.ccp_alphas[1:]:
        tree = variant(single_tree, ccp_alpha=alpha).fit(X, y).tree_
        expected = path.impurities[path.ccp_alphas <= alpha][-1]
        assert leaf_costs(tree)[tree.children_left == LEAF].sum() == pytest.approx(expected)
    assert tree.node_count == 1


@pytest.mark.parametrize("alpha", [0.003, 0.02, 10])
@needs("mean_leaves")
def test_ccp_alpha_keeps_the_subtree_of_least_penalised_cost(learner, alpha):
    X, y = table_for(learner, missing=0.1)
    pruned = variant(learner, ccp_alpha=alpha).fit(X, y)
    for tree, full in zip(trees_of(pruned), trees_of(learner.fit(X, y)), strict=True):
        cost = (leaf_costs(tree) + alpha)[tree.children_left == LEAF].sum()
        assert cost == pytest.approx(least_penalised_cost(full, alpha))


def test_a_pruned_tree_keeps_no_trace_of_its_lost_branches(single_tree):
    X, y = table_for(single_tree, missing=0.1)
    model = variant(single_tree, ccp_alpha=0.02).fit(X, y)
    assert 1 < model.get_n_leaves() == len(set(model.apply(X))) < single_tree.fit(X, y).get_n_leaves()
    assert_statistics_match(model.tree_, Oracle(X, y, None, model.criterion))
