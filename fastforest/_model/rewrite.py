"""Copies of a tree with other leaf values, or with its tests restated for another table."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import FLAG_BITS, LEVEL_ORDER, Tree
from fastforest._model import nodes


def with_leaf_values(tree: Tree, values: NDArray[np.float64]) -> Tree:
    """Return a tree of width 1 with these values at its leaves. An inner node's is their weighted mean."""
    arrays = tree.arrays()
    np.copyto(arrays["nodes"]["threshold"], values, where=arrays["nodes"]["child"] == 0)
    del arrays["inner_values"]
    return Tree(tree.n_features, 1, arrays)


def voting_tree(tree: Tree, weight: float) -> Tree:
    """Return a copy of a CART classification tree in which a leaf holds just `weight`, for its class."""
    if tree.width == 1:
        return tree.with_values(np.full(tree.n_nodes, weight))
    arrays = tree.arrays()
    is_leaf = arrays["nodes"]["child"] == 0
    slots, places = np.unique(nodes.leaf_classes(tree)[is_leaf], return_inverse=True)
    nodes.leaf_entries(arrays["nodes"])[is_leaf] = np.column_stack([places, np.ones_like(places)])
    votes = {"slots": slots, "values": np.full(len(slots), weight), "inner_values": np.empty(0)}
    return Tree(tree.n_features, tree.width, arrays | votes)


def narrow_tree(tree: Tree, kept: Sequence[int]) -> Tree:
    """Return a tree grown on some features, as a tree of those alone. Of repeats it takes the first."""
    distinct, places = np.unique(kept, return_index=True)
    features = places[np.searchsorted(distinct, nodes.split_features(tree))]
    return _restated(tree, tree.nodes(), features, len(kept), {})


def with_level_tests(tree: Tree, orders: Mapping[int, NDArray[np.uint32]]) -> Tree:
    """Return a tree that was grown on the places of some columns' levels, as a tree of the levels."""
    features, records = nodes.split_features(tree), tree.nodes()
    if not (tested := {feature: order for feature, order in orders.items() if feature in features}):
        return tree
    for feature, order in tested.items():
        chosen = features == feature
        last_left = np.minimum(records["threshold"][chosen], len(order) - 1).astype(np.uint64)
        records["threshold"].view(np.uint64)[chosen] = last_left | np.uint64(LEVEL_ORDER << 32)
    return _restated(tree, records, features, tree.n_features, tested)


def with_order_as_column(tree: Tree, feature: int, column: int) -> Tree:
    """Return the tree with its cuts of a feature's `level_order` as thresholds on a new last column."""
    records, chosen = tree.nodes(), nodes.cuts_order(tree) & (nodes.split_features(tree) == feature)
    records["threshold"][chosen] = nodes.last_left_places(tree)[chosen]
    records["test"][chosen] += (column - feature) << FLAG_BITS
    return Tree(column + 1, tree.width, tree.arrays() | {"nodes": records})


def _restated(
    tree: Tree,
    records: NDArray[np.void],
    features: NDArray[np.intp],
    n_features: int,
    new_orders: Mapping[int, NDArray[np.uint32]],
) -> Tree:
    """Return a tree of these node records, which test `features`, and rebuild its directory of orders."""
    arrays, before = tree.arrays(), nodes.split_features(tree)
    is_inner = before != nodes.NO_FEATURE
    records["test"][is_inner] += ((features - before)[is_inner] << FLAG_BITS).astype(np.uint32)
    has_order = nodes.cuts_order(tree) | nodes.is_multiway(tree)
    has_set = np.isnan(nodes.thresholds(tree)) & ~has_order
    if new_orders or (has_order | has_set).any():
        # A set's threshold says where its levels are listed. An order is found in a directory, by feature,
        # at the start of `tests`. A new directory goes in front, and so moves everything else along.
        directory = np.zeros(n_features, np.uint32)
        directory[features[has_order]] = arrays["tests"][before[has_order]] + n_features
        records["threshold"].view(np.uint64)[has_set] += n_features
        parts = [directory, arrays["tests"]]
        for feature, order in new_orders.items():
            directory[feature] = sum(map(len, parts))
            parts += [np.array([len(order)], np.uint32), order]
        arrays["tests"] = np.concatenate(parts)
    return Tree(n_features, tree.width, arrays | {"nodes": records})
