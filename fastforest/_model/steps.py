"""The steps of a survival tree's leaves: each is an event time, and the hazard at it."""

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree


def with_risks(tree: Tree, event_times: NDArray[np.float64]) -> Tree:
    """Return the tree with each leaf's cumulative hazard, summed over these times, as its value."""
    arrays = tree.arrays()
    if not len(arrays["step_ends"]):
        return tree
    owners = arrays["step_ends"].searchsorted(np.arange(len(arrays["step_times"])), "right")
    n_later = len(event_times) - event_times.searchsorted(arrays["step_times"])
    risks = np.bincount(owners, arrays["step_hazards"] * n_later, tree.n_nodes)
    np.copyto(arrays["nodes"]["threshold"], risks, where=arrays["nodes"]["child"] == 0)
    return Tree(tree.n_features, 1, arrays)
