"""Copies of a tree with other leaf values, or with its tests restated for another table."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import FLAG_BITS, Tree
from fastforest._model import nodes
from fastforest._model.levels import level_orders


def with_leaf_values(tree: Tree, values: NDArray[np.float64]) -> Tree:
    """Return a tree of width 1 with these values at its leaves. An inner node's is their weighted mean."""
    arrays = tree.arrays()
    np.copyto(arrays["nodes"]["threshold"], values, where=arrays["nodes"]["child"] == 0)
    del arrays["inner_values"]
    return Tree(tree.n_features, 1, arrays)


def with_risks(tree: Tree, event_times: NDArray[np.float64]) -> Tree:
    """Return the tree with each leaf's cumulative hazard, summed over these times, as its value.

    A survival tree's leaves have steps, each of which is an event time and the hazard at it.
    """
    arrays = tree.arrays()
    if not len(arrays["step_ends"]):
        return tree
    owners = arrays["step_ends"].searchsorted(np.arange(len(arrays["step_times"])), "right")
    n_later = len(event_times) - event_times.searchsorted(arrays["step_times"])
    risks = np.bincount(owners, arrays["step_hazards"] * n_later, tree.n_nodes)
    np.copyto(arrays["nodes"]["threshold"], risks, where=arrays["nodes"]["child"] == 0)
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
    arrays, before = tree.arrays(), nodes.split_features(tree)
    distinct, places = np.unique(kept, return_index=True)
    features, is_inner = places[np.searchsorted(distinct, before)], before != nodes.NO_FEATURE
    arrays["nodes"]["test"][is_inner] += ((features - before)[is_inner] << FLAG_BITS).astype(np.uint32)
    has_order = nodes.cuts_order(tree) | nodes.is_multiway(tree)
    has_set = np.isnan(nodes.thresholds(tree)) & ~has_order
    if (has_order | has_set).any():
        # A set's threshold says where its levels are listed. An order is found in a directory, by feature,
        # at the start of `tests`. A new directory goes in front, and so moves everything else along.
        directory = np.zeros(len(kept), np.uint32)
        directory[features[has_order]] = arrays["tests"][before[has_order]] + len(kept)
        arrays["nodes"]["threshold"].view(np.uint64)[has_set] += len(kept)
        arrays["tests"] = np.concatenate([directory, arrays["tests"]])
    return Tree(len(kept), tree.width, arrays)


def with_orders_as_columns(tree: Tree, columns: Mapping[tuple[int, bytes], int], n_features: int) -> Tree:
    """Return the tree for a wider table, whose `columns` hold the places in some orders, by their keys."""
    arrays, last_left = tree.arrays(), nodes.last_left_places(tree)
    for order in level_orders(tree):
        if (column := columns.get(order.key)) is not None:
            arrays["nodes"]["threshold"][order.nodes] = last_left[order.nodes]
            arrays["nodes"]["test"][order.nodes] += (column - order.feature) << FLAG_BITS
    return Tree(n_features, tree.width, arrays)
