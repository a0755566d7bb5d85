"""Feature importances by decrease in impurity."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._model.nodes import NO_FEATURE, gains, split_features


def column_gains(tree: Tree) -> NDArray[np.float64]:
    """Return the total gain of the splits on each column."""
    features = split_features(tree)
    splits = features != NO_FEATURE
    return np.bincount(features[splits], gains(tree)[splits], minlength=tree.n_features).astype(np.float64)


def importances(trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return each column's share of a tree's gain, averaged over the trees that gain anything."""
    total = np.zeros(trees[0].n_features)
    for tree in trees:
        total += _shares(column_gains(tree))
    return _shares(total)


def pooled_importances(trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return each column's share of all the trees' gain, so that a tree which gains little counts little."""
    return _shares(sum(map(column_gains, trees), np.zeros(trees[0].n_features)))


def _shares(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    total = amounts.sum()
    return amounts / total if total > 0 else amounts
