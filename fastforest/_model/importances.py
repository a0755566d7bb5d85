"""The decrease in impurity at each node, and the feature importances that it adds up to."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from fastforest._engine.tree import Tree
from fastforest._model.nodes import NO_FEATURE, is_leaf, met_missing, split_features, stops_missing

# Below this impurity at the root, the small nodes' squared errors lose digits or become zero.
FAINT_IMPURITY = 1e-280


def risks(tree: Tree) -> NDArray[np.float64]:
    """Return each node's impurity times its share of the root's weight."""
    weights = tree.node_weights()
    return weights / weights[0] * tree.impurities()


def gains(tree: Tree) -> NDArray[np.float64]:
    """Return how much each node's split lowers the risk: zero at a leaf."""
    risk = risks(tree)
    below = np.bincount(tree.parents()[1:], risk[1:], minlength=tree.n_nodes)
    # Rows that ID3 stops at a node are in none of its children, and the split does nothing for them.
    stops = stops_missing(tree) & met_missing(tree)
    if stops.any():
        risk[stops] = _entropy_risks_of_children(tree)[stops]
    # Rounding can leave a split that gains nothing just under zero.
    return np.where(is_leaf(tree), 0.0, np.maximum(risk - below, 0.0))


def _entropy_risks_of_children(tree: Tree) -> NDArray[np.float64]:
    """Return the risk of the rows that each node passes on, taken together."""
    weights = tree.node_weights()
    totals = np.zeros((tree.n_nodes, tree.width))
    np.add.at(totals, tree.parents()[1:], tree.node_values()[1:] * (weights[1:, np.newaxis] / weights[0]))
    return (entr(totals).sum(axis=1) - entr(totals.sum(axis=1))) / np.log(2)


def column_gains(tree: Tree, unit: float = 0.0) -> NDArray[np.float64]:
    """Return the total gain of the splits on each column. With a `unit`, it is found from the means."""
    node_gains = _gains_from_means(tree, unit) if unit else gains(tree)
    features = split_features(tree)
    splits = features != NO_FEATURE
    return np.bincount(features[splits], node_gains[splits], minlength=tree.n_features).astype(np.float64)


def importances(trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return each column's share of a tree's gain, averaged over the trees that gain anything."""
    total = np.zeros(trees[0].n_features)
    for tree in trees:
        total += pooled_importances([tree])
    return _shares(total)


def pooled_importances(trees: Sequence[Tree], weights: Sequence[float] = ()) -> NDArray[np.float64]:
    """Return each column's share of all the trees' gain, so that a tree which gains little counts little."""
    unit, total = _unit_of_vanished_squares(trees), np.zeros(trees[0].n_features)
    for tree, weight in zip(trees, weights or [1.0] * len(trees), strict=True):
        total += weight * column_gains(tree, unit)
    return _shares(total)


def _unit_of_vanished_squares(trees: Sequence[Tree]) -> float:
    """Return the spread of the nodes' values if its square is too small for the impurities, or else 0."""
    if any(tree.impurities()[0] >= FAINT_IMPURITY for tree in trees):
        return 0.0
    spread = max(float(np.ptp(tree.node_values(), axis=0).max()) for tree in trees)
    # Absolute errors and deviances are of the size of the spread itself, and so still there.
    return spread if all(tree.impurities()[0] * 1e100 < spread for tree in trees) else 0.0


def _gains_from_means(tree: Tree, unit: float) -> NDArray[np.float64]:
    """Return each node's fall in squared error, which is the variance between its children's means."""
    means, weights, parents = tree.node_values(), tree.node_weights(), tree.parents()[1:]
    squares = (((means[1:] - means[parents]) / unit) ** 2).mean(axis=1)
    return np.bincount(parents, weights[1:] / weights[0] * squares, tree.n_nodes).astype(np.float64)


def _shares(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    total = amounts.sum()
    return amounts / total if total > 0 else amounts
