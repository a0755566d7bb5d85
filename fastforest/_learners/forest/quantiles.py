"""A quantile regression forest: keeping the targets, and reading quantiles from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.leaf_samples import list_by_leaf
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.forest.leaf_targets import LeafTargets
from fastforest._model.tables import by_rows

# Rows are taken in blocks that reach about this many leaves, of 8 bytes each.
LEAVES_AT_ONCE = 2**21
# The training rows go down this many trees at a time, so that a row's leaves fill one cache line.
TREES_AT_ONCE = 8


@dataclass(frozen=True)
class Pools:
    """Among which training rows a tree shares its vote for a quantile. By default, among its leaf's.

    Attributes
    ----------
    least_rows : int
        A leaf with fewer rows borrows its neighbours'.
    tail_rows, tail_share : int, float
        That share as many votes again go to wider pools, of this many rows.
    most_rows : int
        Of a leaf with more rows, only so many are read.
    """

    least_rows: int = 1
    tail_rows: int = 1
    tail_share: float = 0.0
    most_rows: int = 2**32 - 1


@dataclass(frozen=True)
class Calibration:
    """How quantiles are read from the kept targets, so that they hold for new rows.

    Attributes
    ----------
    pools : Pools
        The rows among which each tree shares its vote.
    quantiles, shares : ndarray
        Both ascend from 0 to 1. A quantile is read at that share of the votes, with straight lines between.
    """

    pools: Pools
    quantiles: NDArray[np.float64]
    shares: NDArray[np.float64]


# Meinshausen's quantile regression forest.
UNCALIBRATED = Calibration(Pools(), np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@dataclass(frozen=True)
class KeptTargets:
    """All that a forest keeps for its quantiles."""

    by_leaf: LeafTargets
    calibration: Calibration


def keep_targets(
    earlier: LeafTargets | None,
    ensemble: Ensemble,
    X: Any,
    target: Target,
    n_threads: int,
    random: np.random.Generator | None = None,
) -> LeafTargets:
    """List the rows of positive weight, drawn or not, in the leaves of the trees that `earlier` lacks.

    With `random`, a leaf's rows are shuffled, so that any stretch of them is a fair sample.
    """
    weights = np.ones(X.shape[0]) if target.weights is None else target.weights
    rows = np.flatnonzero(weights).astype(np.uint32)
    if random:
        random.shuffle(rows)
    # As complex numbers, pairs sort by target and then by weight. A warm start on the same table adds none.
    pairs = target.values[rows, 0] + 1j * weights[rows]
    if earlier:
        pairs = np.concatenate([pairs, earlier.values + 1j * earlier.weights])
    distinct, inverse = np.unique(pairs, return_inverse=True)
    ids, moved = np.split(inverse.astype(np.uint32), [len(rows)])

    lists = list(earlier.lists) if earlier else []
    if len(moved) < len(distinct):
        lists = [(spans, moved[entries]) for spans, entries in lists]
    lists += _leaf_samples(ensemble.trees[len(lists) :], X, rows, ids, n_threads)
    return LeafTargets(distinct.real.copy(), distinct.imag.copy(), lists)


def _leaf_samples(
    trees: Sequence[Tree], X: Any, rows: NDArray[np.uint32], ids: NDArray[np.uint32], n_threads: int
) -> list[tuple[NDArray[np.uint32], NDArray[np.uint32]]]:
    """Return `(spans, entries)` for each binary tree, given some rows of X and an id for each.

    An id is the row's index in the distinct targets. A node's span is `(start, stop, parent)`, and its rows'
    ids are `entries[start:stop]`. A leaf's are in the order of `rows`.
    """
    X, samples = by_rows(X), []
    for first in range(0, len(trees), TREES_AT_ONCE):
        some = Ensemble(trees[first : first + TREES_AT_ONCE])
        samples += list_by_leaf(some.trees, some.apply(X, n_threads), rows, ids, n_threads)
    return samples


def leaf_quantiles(
    kept: KeptTargets, ensemble: Ensemble, X: Any, quantiles: NDArray[np.float64], n_threads: int
) -> NDArray[np.float64]:
    """Return a row for each row of X and a column for each quantile, in the order given."""
    calibration = kept.calibration
    shares = np.interp(quantiles, calibration.quantiles, calibration.shares)
    X, order = by_rows(X), shares.argsort()
    answers = np.empty((X.shape[0], len(quantiles)))
    step = max(LEAVES_AT_ONCE // max(len(ensemble.trees), len(quantiles)), 1)
    for start in range(0, len(answers), step):
        block = slice(start, start + step)
        answers[block, order] = kept.by_leaf.quantiles(
            ensemble, X[block], shares[order], calibration.pools, n_threads
        )
    return answers
