"""Meinshausen's quantile regression forest: keeping the targets, and reading quantiles from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predictor import Ensemble
from fastforest._engine.quantiles import LeafTargets, list_by_leaf
from fastforest._engine.specs import Target
from fastforest._model.tables import by_rows

# The training rows go down this many trees at a time, so that a row's leaves fill one cache line.
TREES_AT_ONCE = 8
# Later rows are taken in blocks that reach about this many leaves, of 8 bytes each.
LEAVES_AT_ONCE = 2**21


def keep_targets(
    earlier: LeafTargets | None, ensemble: Ensemble, X: Any, target: Target, n_threads: int
) -> LeafTargets:
    """List the rows of positive weight, drawn or not, in the leaves of the trees that `earlier` lacks."""
    if earlier and len(earlier.lists) == len(ensemble.trees):
        return earlier
    weights = np.ones(X.shape[0]) if target.weights is None else target.weights
    rows = np.flatnonzero(weights).astype(np.uint32)
    # As complex numbers, pairs sort by target and then by weight. A warm start on the same table adds none.
    pairs = target.values[rows, 0] + 1j * weights[rows]
    if earlier:
        pairs = np.concatenate([pairs, earlier.values + 1j * earlier.weights])
    distinct, inverse = np.unique(pairs, return_inverse=True)
    places, moved = np.split(inverse.astype(np.uint32), [len(rows)])

    lists = list(earlier.lists) if earlier else []
    if len(moved) < len(distinct):
        lists = [(starts, moved[entries]) for starts, entries in lists]
    X = by_rows(X)
    for first in range(len(lists), len(ensemble.trees), TREES_AT_ONCE):
        some = Ensemble(ensemble.trees[first : first + TREES_AT_ONCE])
        lists += list_by_leaf(some, X, rows, places, n_threads)
    return LeafTargets(distinct.real.copy(), distinct.imag.copy(), lists)


def leaf_quantiles(
    kept: LeafTargets, ensemble: Ensemble, X: Any, quantiles: NDArray[np.float64], n_threads: int
) -> NDArray[np.float64]:
    """Return a row for each row of X and a column for each quantile, in the order given."""
    X, order = by_rows(X), quantiles.argsort()
    answers = np.empty((X.shape[0], len(quantiles)))
    step = max(LEAVES_AT_ONCE // max(len(ensemble.trees), len(quantiles)), 1)
    for start in range(0, len(answers), step):
        block = slice(start, start + step)
        answers[block, order] = kept.quantiles(ensemble, X[block], quantiles[order], n_threads)
    return answers
