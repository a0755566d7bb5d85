"""Weighted votes: for a class, by trees whose leaves hold them, and for a number, by the median.

Large operands are repeated, not broadcast: NumPy crashes if it cannot allocate the buffer for that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._model.nodes import leaf_classes, missing_goes_right, split_features, thresholds
from fastforest._model.shares import first_best
from fastforest._model.tables import row_blocks

# C4.5 takes probabilities this close to a row's highest to be tied with it.
C45_TIE_MARGIN = 1e-6
# Where the weight is this close to a half, the order of adding decides, and it must be that of `predict`.
HALF_MARGIN = 1e-12


def tree_classes(tree: Tree, algorithm: str, values: Any, n_threads: int) -> NDArray[Any]:
    """Return the code of the class that a single tree predicts for each row."""
    alone = Ensemble([tree])
    if algorithm == "cart":
        if tree.n_nodes == 3 and isinstance(values, np.ndarray) and not np.isnan(cut := thresholds(tree)[0]):
            # A stump on numbers, the usual member: one comparison costs a fraction of a traversal.
            column = values[:, split_features(tree)[0]].astype(np.float64)
            goes_right = ~(column <= cut) if missing_goes_right(tree)[0] else column > cut
            _, left, right = leaf_classes(tree)
            return goes_right.astype(np.int32) * (right - left) + left
        return leaf_classes(tree).take(alone.apply(values, n_threads)[:, 0])
    # In ID3 and C4.5, a row with a missing value need not end in one leaf.
    margin = C45_TIE_MARGIN if algorithm == "c45" else 0.0
    blocks = (alone.sum_leaves(block, n_threads) for block in row_blocks(values, tree.width))
    return np.concatenate([first_best(shares, margin) for shares in blocks])


def weighted_medians(answers: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each row's least answer that has half of the weight at or below it. A member has a column."""
    order = answers.argsort(axis=1)
    below = weights.take(order).cumsum(axis=1)
    halves = (below[:, -1] / 2).repeat(len(weights)).reshape(below.shape)
    starts = np.arange(0, answers.size, len(weights))
    return answers.take(starts + order.take(starts + (below >= halves).argmax(axis=1)))


def staged_medians(answers: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `weighted_medians` of the first member, the first two, and so on, with a column for each.

    Each row has a Fenwick tree of the weight so far by the answer's rank, so a stage takes logarithmic time.
    """
    n_rows, n_members = answers.shape
    order = answers.argsort(axis=1)
    ascending, ranks = np.take_along_axis(answers, order, axis=1), order.argsort(axis=1) + 1
    # Rank r is at sums[r, row]. The last of them, which no search reads, takes what falls off the end.
    size = 1 << n_members.bit_length()
    sums, rows = np.zeros((size + 1) * n_rows), np.arange(n_rows)
    medians = np.empty_like(answers)
    for stage, half in enumerate(weights.cumsum() / 2):
        at = ranks[:, stage]
        for _ in range(n_members.bit_length()):
            sums[at * n_rows + rows] += weights[stage]
            at = np.minimum(at + (at & -at), size)
        low, high = (
            ascending[rows, np.minimum(_count_below(sums, rows, size, half * factor), n_members - 1)]
            for factor in (1 - HALF_MARGIN, 1 + HALF_MARGIN)
        )
        if (unsure := low != high).any():
            low[unsure] = weighted_medians(answers[unsure, : stage + 1], weights[: stage + 1])
        medians[:, stage] = low
    return medians


def _count_below(
    sums: NDArray[np.float64], rows: NDArray[np.intp], size: int, wanted: float
) -> NDArray[np.intp]:
    """Return how many of each row's lowest ranks have less than `wanted` in all."""
    at, remaining = rows.copy(), np.full(len(rows), wanted)
    while size := size // 2:
        block = sums.take(at + size * len(rows))
        passed = block < remaining
        remaining -= np.where(passed, block, 0.0)
        at += np.where(passed, size * len(rows), 0)
    return at // len(rows)
