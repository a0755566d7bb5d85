"""Reading fitted trees through `tree_`, whatever the numbering of their nodes. Nothing here recurses."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from support.oracle import goes_left

LEAF = -1
# A default for getattr. To ask hasattr first would compute a property twice.
ABSENT = object()

# Generous beside the rounding of a sum over a few thousand rows, and far below any real difference.
ROUNDING = 1e-10


def trees_of(model):
    """The `tree_` of a single tree, or of each member of an ensemble."""
    members = getattr(model, "estimators_", [model])
    return [member.tree_ for member in (members.flat if isinstance(members, np.ndarray) else members)]


def bag_counts(forest, n_rows):
    """How often each tree drew each row."""
    return np.array([np.bincount(drawn, minlength=n_rows) for drawn in forest.estimators_samples_])


def walk(tree, X, rows=None):
    """Yield each node with its depth and the rows that reach it, parents first and left before right."""
    X = np.asarray(X, dtype=float)
    left, right = tree.children_left, tree.children_right
    feature, threshold, missing_left = tree.feature, tree.threshold, getattr(tree, "missing_go_to_left", None)
    stack = [(0, 0, np.arange(len(X)) if rows is None else rows)]
    while stack:
        node, depth, rows = stack.pop()
        yield node, depth, rows
        if left[node] != LEAF:
            if missing_left is None:  # ID3 and C4.5 take such a row down no single branch
                rows = rows[~np.isnan(X[rows, feature[node]])]
            otherwise = missing_left is not None and bool(missing_left[node])
            mask = goes_left(X[rows, feature[node]], threshold[node], otherwise)
            stack += [(right[node], depth + 1, rows[~mask]), (left[node], depth + 1, rows[mask])]


def children_of(tree, node):
    if hasattr(tree, "children"):
        return tree.children(node)
    # scikit-learn's trees are binary, and have only the two arrays.
    return [child for child in (tree.children_left[node], tree.children_right[node]) if child != LEAF]


def preorder(tree):
    order, stack = [], [0]
    while stack:
        order.append(node := stack.pop())
        stack += reversed(children_of(tree, node))
    return np.array(order)


def leaf_groups(leaves):
    """The sets of rows that share a leaf, given the leaf of each row."""
    return {frozenset(np.flatnonzero(leaves == leaf).tolist()) for leaf in np.unique(leaves)}


def assert_same_trees(model, other, threshold_scale=1.0):
    for tree, twin in zip(trees_of(model), trees_of(other), strict=True):
        ours, theirs = preorder(tree), preorder(twin)
        assert_array_equal(tree.feature[ours], twin.feature[theirs])
        assert_allclose(tree.value[ours], twin.value[theirs], rtol=ROUNDING, atol=ROUNDING)
        is_split = tree.n_children[ours] > 0
        ours, theirs = ours[is_split], theirs[is_split]
        assert_array_equal(tree.threshold[ours], twin.threshold[theirs] * threshold_scale)
        if is_split.any() and hasattr(tree, "missing_go_to_left"):
            assert_array_equal(tree.missing_go_to_left[ours], twin.missing_go_to_left[theirs])


def bits(tree):
    """Everything that a tree stores, as bytes."""
    names = ["n_children", "children_left", "children_right", "feature", "threshold", "missing_go_to_left"]
    names += ["value", "impurity", "n_node_samples", "weighted_n_node_samples"]
    arrays = (getattr(tree, name, ABSENT) for name in names)
    return tuple(array.tobytes() for array in arrays if array is not ABSENT)


def assert_statistics_match(tree, oracle):
    """Each node stores the counts, value and impurity of the rows that reach it."""
    nodes, _, row_sets = zip(*walk(tree, oracle.X, oracle.rows), strict=True)
    nodes = list(nodes)
    assert sorted(nodes) == list(range(tree.node_count))
    assert_array_equal(tree.n_node_samples[nodes], [len(rows) for rows in row_sets])
    expected = [oracle.node(rows) for rows in row_sets]
    assert_allclose(tree.weighted_n_node_samples[nodes], [node.weight for node in expected], rtol=1e-9)
    assert_allclose(tree.value[nodes], [node.value for node in expected], rtol=1e-9, atol=1e-9)
    assert_allclose(tree.impurity[nodes], [node.impurity for node in expected], rtol=1e-9, atol=1e-9)


def assert_splits_are_best(tree, oracle, *, max_depth=None, in_tie_order=False, all_features=True):
    """Each split is one of the oracle's best, and each leaf has a reason to be one.

    With `in_tie_order` it must be the first of them. Without `all_features` it need only be the best
    of its own column.
    """
    is_leaf = tree.children_left == LEAF
    feature, threshold, missing_left = tree.feature, tree.threshold, tree.missing_go_to_left
    for node, depth, rows in walk(tree, oracle.X, oracle.rows):
        expected = oracle.node(rows)
        where = f"node {node}, of {len(rows)} rows at depth {depth}"
        must_stop = expected.is_pure or depth == max_depth or len(expected.splits) == 0
        assert is_leaf[node] == must_stop, where
        if must_stop:
            continue

        if in_tie_order:
            best = expected.best_splits()[:1]
        else:
            best = expected.best_splits(None if all_features else feature[node], tolerance=ROUNDING)
        x = oracle.X[rows, feature[node]]
        saw_missing = np.isnan(x).any()
        assert any(
            split["feature"] == feature[node]
            and math.isclose(split["threshold"], threshold[node], rel_tol=1e-14)
            and (not saw_missing or split["missing_left"] == missing_left[node])
            for split in best
        ), f"{where} took {feature[node], threshold[node], missing_left[node]}, not one of {best}"

        if not saw_missing:
            left_excess = oracle.weight[rows] @ np.where(x <= threshold[node], 1, -1)
            assert missing_left[node] == (left_excess > ROUNDING * expected.weight), where
