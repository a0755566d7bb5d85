"""Per-node quantities that hold for any number of children."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from fastforest._engine.tree import FEATURE_SHIFT, MISSING_STOPS, SAW_MISSING, Tree

NO_FEATURE = -2
# The high halves of the thresholds that test a category, as in level_tests.pxd.
LEVEL_ORDER = 0x7FF80001
LEVEL_SET = 0x7FF80002
MULTIWAY = 0x7FF80003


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
    # Rows that ID3 stops at a node are in none of its children, and the split does nothing for them.
    stops = tree.nodes()["test"] & (MISSING_STOPS | SAW_MISSING) == MISSING_STOPS | SAW_MISSING
    if stops.any():
        risk[stops] = _entropy_risks_of_children(tree)[stops]
    # Rounding can leave a split that gains nothing just under zero.
    return np.where(tree.nodes()["child"] > 0, np.maximum(risk - below, 0.0), 0.0)


def _entropy_risks_of_children(tree: Tree) -> NDArray[np.float64]:
    """Return the risk of the rows that each node passes on, taken together."""
    weights = tree.node_weights()
    totals = np.zeros((tree.n_nodes, tree.width))
    np.add.at(totals, tree.parents()[1:], tree.node_values()[1:] * (weights[1:, np.newaxis] / weights[0]))
    return (entr(totals).sum(axis=1) - entr(totals.sum(axis=1))) / np.log(2)
