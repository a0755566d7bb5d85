"""Feature importances by decrease in impurity."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._model.nodes import NO_FEATURE, gains, split_features

# Below this impurity at the root, the small nodes' squared errors lose digits or become zero.
FAINT_IMPURITY = 1e-280


def column_gains(tree: Tree) -> NDArray[np.float64]:
    """Return the total gain of the splits on each column."""
    return _by_column(tree, gains(tree))


def _by_column(tree: Tree, node_gains: NDArray[np.float64]) -> NDArray[np.float64]:
    features = split_features(tree)
    splits = features != NO_FEATURE
    return np.bincount(features[splits], node_gains[splits], minlength=tree.n_features).astype(np.float64)


def importances(trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return each column's share of a tree's gain, averaged over the trees that gain anything."""
    total = np.zeros(trees[0].n_features)
    for tree in trees:
        total += pooled_importances([tree])
    return _shares(total)


def pooled_importances(trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return each column's share of all the trees' gain, so that a tree which gains little counts little."""
    unit = _unit_of_vanished_squares(trees)
    each = (_by_column(tree, _gains_from_means(tree, unit) if unit else gains(tree)) for tree in trees)
    return _shares(sum(each, np.zeros(trees[0].n_features)))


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
