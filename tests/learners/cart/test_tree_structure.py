"""`tree_`, `estimators_` and what is read off them."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from support.learners import can, outputs, variant
from support.tables import column, table_for
from support.trees import LEAF, trees_of, walk

from fastforest import DecisionTreeClassifier

each_way_of_growing = pytest.mark.parametrize(
    "params", [{}, {"max_leaf_nodes": 12}, {"ccp_alpha": 0.01}], ids=str
)


@pytest.mark.parametrize(("criterion", "impurity"), [("gini", 0.5), ("entropy", 1.0)])
def test_a_stump_reads_as_scikit_learns_does(criterion, impurity):
    model = DecisionTreeClassifier(criterion=criterion).fit(
        column(1, 2, 4), [0, 0, 1], sample_weight=[1, 1, 2]
    )
    tree = model.tree_
    assert (tree.node_count, tree.n_leaves, tree.max_depth, tree.n_features, tree.n_outputs) == (
        3,
        2,
        1,
        1,
        1,
    )
    assert (tree.n_classes.tolist(), tree.max_n_classes) == ([2], 2)
    assert tree.children_left.tolist() == [1, -1, -1]
    assert tree.children_right.tolist() == [2, -1, -1]
    assert tree.feature.tolist() == [0, -2, -2]
    assert tree.threshold.tolist() == [3, -2, -2]
    assert tree.n_node_samples.tolist() == [3, 2, 1]
    assert tree.weighted_n_node_samples.tolist() == [4, 2, 2]
    assert tree.value.tolist() == [[[0.5, 0.5]], [[1, 0]], [[0, 1]]]
    assert_allclose(tree.impurity, [impurity, 0, 0], atol=1e-15)


@each_way_of_growing
def test_children_are_consecutive_and_come_after_their_parent(learner, params):
    has_shares = is_classifier(learner) and not can(learner, "max_bins")
    for tree in trees_of(variant(learner, **params).fit(*table_for(learner))):
        parents = np.flatnonzero(tree.children_left != LEAF)
        left, right = tree.children_left[parents], tree.children_right[parents]
        assert (left > parents).all()
        assert_array_equal(right, left + 1)
        assert sorted([*left, *right]) == list(range(1, tree.node_count))
        assert tree.value.shape == (tree.node_count, 1, 3 if has_shares else 1)


@each_way_of_growing
def test_depth_and_leaf_count_are_those_of_the_nodes(single_tree, params):
    X, y = table_for(single_tree)
    model = variant(single_tree, **params).fit(X, y)
    assert model.get_depth() == max(depth for _, depth, _ in walk(model.tree_, X))
    assert model.get_n_leaves() == (model.tree_.children_left == LEAF).sum()


def test_a_tree_of_one_node_has_depth_zero(single_tree):
    single_tree.fit(column(0, 1), [1, 1])
    assert (single_tree.get_depth(), single_tree.get_n_leaves()) == (0, 1)


@pytest.mark.parametrize("name", ["threshold", "feature", "value", "missing_go_to_left"])
def test_writing_to_a_trees_arrays_cannot_change_the_model(learner, name):
    X, y = table_for(learner, missing=0.1)
    expected = outputs(learner.fit(X, y), X)
    with suppress(ValueError, AttributeError):
        getattr(trees_of(learner)[0], name)[:] = 0
    assert_array_equal(outputs(learner, X), expected)


def test_a_tree_taken_from_a_model_outlives_a_refit(learner):
    tree = trees_of(learner.fit(*table_for(learner)))[0]
    thresholds = tree.threshold.copy()
    learner.fit(*table_for(learner, seed=1))
    assert_array_equal(tree.threshold, thresholds)


def test_a_forests_members_are_single_trees_of_its_kind(forest):
    members = variant(forest, n_estimators=7, max_depth=2).fit(*table_for(forest)).estimators_
    kind = "DecisionTreeClassifier" if is_classifier(forest) else "DecisionTreeRegressor"
    assert [(type(member).__name__, member.max_depth, member.get_depth()) for member in members] == [
        (kind, 2, 2)
    ] * 7
    assert len(members) == 7
    assert_array_equal(members[-1].tree_.threshold, members[6].tree_.threshold)
