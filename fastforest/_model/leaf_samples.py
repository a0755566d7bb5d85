"""The training rows in each leaf, from which a learner reads an estimate other than the leaf's value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.leaf_samples import list_by_leaf
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._model.tables import by_rows

# The training rows go down this many trees at a time, so that a row's leaves fill one cache line.
TREES_AT_ONCE = 8


def leaf_samples(
    trees: Sequence[Tree], X: Any, rows: NDArray[np.uint32], ids: NDArray[np.uint32], n_threads: int
) -> list[tuple[NDArray[np.uint32], NDArray[np.uint32]]]:
    """Return `(spans, entries)` for each binary tree, given some rows of X and an id for each.

    An id is the row's index in whatever the learner keeps, such as its distinct targets. A node's span is
    `(start, stop, parent)`, and its rows' ids are `entries[start:stop]`. A leaf's are in the order of `rows`.
    """
    X, samples = by_rows(X), []
    for first in range(0, len(trees), TREES_AT_ONCE):
        some = Ensemble(trees[first : first + TREES_AT_ONCE])
        samples += list_by_leaf(some.trees, some.apply(X, n_threads), rows, ids, n_threads)
    return samples
