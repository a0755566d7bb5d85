"""Per-node quantities that hold for any number of children."""

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import FEATURE_SHIFT, Tree

NO_FEATURE = -2


def split_features(tree: Tree) -> NDArray[np.intp]:
    """Return the column that each node tests, or `NO_FEATURE` at a leaf."""
    nodes = tree.nodes()
    return np.where(nodes["child"] > 0, (nodes["test"] >> FEATURE_SHIFT).astype(np.intp), NO_FEATURE)


def risks(tree: Tree) -> NDArray[np.float64]:
    """Return each node's impurity times its share of the root's weight."""
    weights = tree.node_weights()
    return weights / weights[0] * tree.impurities()


def gains(tree: Tree) -> NDArray[np.float64]:
    """Return how much each node's split lowers the risk: zero at a leaf."""
    risk = risks(tree)
    below = np.bincount(tree.parents()[1:], risk[1:], minlength=tree.n_nodes)
    # Rounding can leave a split that gains nothing just under zero.
    return np.where(tree.nodes()["child"] > 0, np.maximum(risk - below, 0.0), 0.0)
