"""Node accessors, each with an entry for every node, and the paths of rows through the nodes.

Only this module, `levels`, `rewrite` and the codec of `_storage` know a node's bits.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from fastforest._engine.tree import (
    BLENDS_MISSING,
    FLAG_BITS,
    LEVEL_ORDER,
    MET_MISSING,
    MISSING_GOES_RIGHT,
    MULTIWAY,
    ORDER_MASK,
    STOPS_MISSING,
    Tree,
)
from fastforest._model.tables import CELLS_AT_ONCE

NO_FEATURE = -2
NO_THRESHOLD = -2.0

Indicator: TypeAlias = csr_matrix | csr_array


def split_features(tree: Tree) -> NDArray[np.intp]:
    """Return the column that each node tests, or `NO_FEATURE` at a leaf."""
    nodes = tree.nodes()
    return np.where(nodes["child"] > 0, (nodes["test"] >> FLAG_BITS).astype(np.intp), NO_FEATURE)


def is_leaf(tree: Tree) -> NDArray[np.bool_]:
    """Mark the leaves."""
    return tree.nodes()["child"] == 0


def first_children(tree: Tree) -> NDArray[np.intp]:
    """Return each node's first child, which its siblings follow, or its own id at a leaf."""
    return np.arange(tree.n_nodes) + tree.nodes()["child"].astype(np.intp)


def thresholds(tree: Tree) -> NDArray[np.float64]:
    """Return the greatest value that goes left: NaN where levels are tested, and `NO_THRESHOLD` at a leaf."""
    nodes = tree.nodes()
    return np.where(nodes["child"], nodes["threshold"], NO_THRESHOLD)


def leaf_values(tree: Tree) -> NDArray[np.float64]:
    """Return the value of each leaf in a tree of width 1, and 0 for the other nodes."""
    nodes = tree.nodes()
    return np.where(nodes["child"], 0.0, nodes["threshold"])


def leaf_classes(tree: Tree) -> NDArray[np.int32]:
    """Return each leaf's first heaviest class, by node id. The entries of other nodes mean nothing."""
    if tree.width == 1 or tree.n_nodes * tree.width <= CELLS_AT_ONCE:
        return tree.node_values().argmax(axis=1).astype(np.int32)
    # A leaf stores only the classes that it has, which are far fewer.
    classes = np.zeros(tree.n_nodes, np.int32)
    arrays = tree.arrays()
    leaves = np.flatnonzero(arrays["nodes"]["child"] == 0)
    first, count = leaf_entries(arrays["nodes"])[leaves].astype(np.intp).T
    starts = count.cumsum() - count
    entries = np.arange(count.sum()) + (first - starts).repeat(count)
    slots = arrays["slots"][entries]
    order = np.lexsort((slots, -arrays["values"][entries], leaves.repeat(count)))
    classes[leaves[count > 0]] = slots[order[starts[count > 0]]]
    return classes


def leaf_entries(nodes: NDArray[np.void]) -> NDArray[np.uint32]:
    """View each node's payload as a leaf's: the place of its first value, and their number."""
    return nodes.view(np.uint32).reshape(-1, 4)[:, :2]


def missing_goes_right(tree: Tree) -> NDArray[np.bool_]:
    """Mark the nodes that send a missing value to their second child."""
    return _has_flag(tree, MISSING_GOES_RIGHT)


def met_missing(tree: Tree) -> NDArray[np.bool_]:
    """Mark the nodes where some training row lacked the tested value."""
    return _has_flag(tree, MET_MISSING)


def stops_missing(tree: Tree) -> NDArray[np.bool_]:
    """Mark the nodes that give their own answer for a missing value, as in ID3."""
    return _has_flag(tree, STOPS_MISSING)


def is_fractional(tree: Tree) -> NDArray[np.bool_]:
    """Mark the nodes that send a fraction of a row with a missing value down every branch, as in C4.5."""
    return _has_flag(tree, BLENDS_MISSING)


def is_multiway(tree: Tree) -> NDArray[np.bool_]:
    """Mark the nodes that have a branch for each level."""
    return _has_tag(tree, MULTIWAY)


def cuts_order(tree: Tree) -> NDArray[np.bool_]:
    """Mark the nodes that cut one of the tree's orders of a column's levels in two."""
    return _has_tag(tree, LEVEL_ORDER)


def last_left_places(tree: Tree) -> NDArray[np.int64]:
    """Return the last place in the order that goes left, at the nodes that `cuts_order` marks."""
    return tree.nodes()["threshold"].view(np.int64) & 0xFFFFFFFF


def _has_flag(tree: Tree, flag: int) -> NDArray[np.bool_]:
    return tree.nodes()["test"] & flag != 0


def _has_tag(tree: Tree, tag: int) -> NDArray[np.bool_]:
    nodes = tree.nodes()
    return (nodes["child"] != 0) & (nodes["threshold"].view(np.int64) >> 32 & ~ORDER_MASK == tag)


def decision_paths(trees: Sequence[Tree], leaves: NDArray[np.intp]) -> tuple[Indicator, NDArray[np.intp]]:
    """Mark every node between the roots and `leaves`, which has a column for each tree.

    The trees' nodes are the indicator's columns, end to end. The offsets bound each tree's.
    """
    offsets = np.cumsum([0, *(tree.n_nodes for tree in trees)], dtype=np.intp)
    lengths = np.column_stack([tree.depths()[leaves[:, i]] + 1 for i, tree in enumerate(trees)])
    ends = lengths.cumsum().reshape(lengths.shape)
    columns = np.empty(ends[-1, -1], dtype=np.intp)
    for i, tree in enumerate(trees):
        # Paths are filled from the leaf backwards. Parents have lower ids, so each row ends up sorted.
        parents, nodes, slots = tree.parents(), leaves[:, i], ends[:, i] - 1
        while len(nodes):
            columns[slots] = nodes + offsets[i]
            climbing = nodes > 0
            nodes, slots = parents[nodes[climbing]], slots[climbing] - 1
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    row_starts = np.concatenate([[0], ends[:, -1]])
    return container((np.ones_like(columns), columns, row_starts), shape=(len(leaves), offsets[-1])), offsets
