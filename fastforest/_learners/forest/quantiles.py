"""A quantile regression forest: keeping the targets, reading quantiles from them, and calibrating those.

Cross-validation chooses how many rows to pool, and where to read each quantile. Out-of-bag rows would not do.
Extra trees have none, and leaving out only a row's own target is optimistic, since the splits chose
that row's neighbours for being like it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.leaf_samples import list_by_leaf
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.forest.leaf_targets import LeafTargets
from fastforest._model.links import Floats
from fastforest._model.tables import by_rows

# Rows are taken in blocks that reach about this many leaves, of 8 bytes each.
LEAVES_AT_ONCE = 2**21
# The training rows go down this many trees at a time, so that a row's leaves fill one cache line.
TREES_AT_ONCE = 8

N_FOLDS = 5
# So many held-out rows measure a 90% interval's coverage to about half a point.
ENOUGH_ROWS = 3000
# Fewer rows than this say nothing about coverage, and are all pooled.
FEWEST_ROWS = 10
# Equal rows that come this often are a common case, which new rows will repeat, and not copies of one row.
MANY_COPIES = 32
# A prediction's time grows with the pool, and beyond the last there is little to gain.
POOL_ROWS = (1, 3, 6, 12, 24, 48, 96, 192)
# A few votes go to wider pools, so that extreme quantiles have targets to reach for even if pools are small.
TAIL_SHARE, TAIL_FACTOR, LEAST_TAIL_ROWS = 1 / 32, 4, 128
# A held-out row reads only so many rows of a leaf. Shallow trees on a long table would take hours.
MOST_ROWS_TRIED = 256
# The shares of the votes at which held-out rows are tried, closest together in the tails.
SHARES = np.concatenate([[0], expit(np.linspace(-9, 9, 145)), [1]])
# The quantiles whose pinball loss chooses the pool.
SCORED_QUANTILES = np.array([0.025, 0.05, 0.1, 0.25, 0.75, 0.9, 0.95, 0.975])
# The search ends after two pools whose loss is this many times the best.
CLEARLY_WORSE = 1.02


@dataclass(frozen=True)
class Pools:
    """Among which training rows a tree shares its vote for a quantile. By default, among its leaf's."""

    # A leaf with fewer rows borrows its neighbours'.
    least_rows: int = 1
    # tail_rows, tail_share: that share as many votes again go to wider pools, of this many rows.
    tail_rows: int = 1
    tail_share: float = 0.0
    # Of a leaf with more rows, only so many are read.
    most_rows: int = 2**32 - 1


@dataclass(frozen=True)
class Calibration:
    """How quantiles are read from the kept targets, so that they hold for new rows."""

    # The rows among which each tree shares its vote.
    pools: Pools
    # quantiles, shares: both ascend from 0 to 1. A quantile is read at that share of the votes, with straight
    # lines between.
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


def calibrate(
    grow: Callable[[Target, int], Ensemble],
    X: Any,
    target: Target,
    groups: NDArray[np.uint32] | None,
    seed: int,
    n_threads: int,
) -> Calibration:
    """Return the calibration that is best on held-out rows, given a way to grow a forest from a seed."""
    X, y, random = by_rows(X), np.asarray(target.values[:, 0], np.float64), np.random.default_rng(seed)
    weights = np.ones(len(y)) if target.weights is None else target.weights
    rows = np.flatnonzero(weights)
    if len(rows) < FEWEST_ROWS:
        return replace(UNCALIBRATED, pools=Pools(FEWEST_ROWS))
    folds, tried = [], []
    for held, some in _folds(rows, _units(X, y, rows, groups), random):
        others = weights.copy()
        others[held] = 0
        rest = replace(target, weights=others)
        forest = grow(rest, int(random.integers(2**32)))
        folds.append((keep_targets(None, forest, X, rest, n_threads, random), forest, X[some]))
        tried.append(some)
    rows = np.concatenate(tried)
    y, weights = y[rows], weights[rows] / weights[rows].max()

    found, losses = [], []
    for n_rows in POOL_ROWS:
        pools = Pools(n_rows, max(TAIL_FACTOR * n_rows, LEAST_TAIL_ROWS), TAIL_SHARE)
        trial = replace(UNCALIBRATED, pools=replace(pools, most_rows=MOST_ROWS_TRIED))
        by_fold = [(KeptTargets(by_leaf, trial), forest, table) for by_leaf, forest, table in folds]
        answers = np.concatenate([leaf_quantiles(*fold, SHARES, n_threads) for fold in by_fold])
        found.append(Calibration(pools, _quantiles_reached(answers, y, weights), SHARES))
        losses.append(_pinball_loss(found[-1], answers, y, weights))
        if len(losses) > 2 and min(losses[-2:]) > CLEARLY_WORSE * min(losses):
            break
    return found[int(np.argmin(losses))]


def _units(X: Any, y: Floats, rows: NDArray[np.intp], groups: NDArray[np.uint32] | None) -> NDArray[np.intp]:
    """Return numbers from 0 for the rows, which share one if they must be held out together."""
    labels = _copies(X, y, rows) if groups is None else groups[rows]
    distinct, units = np.unique(labels, return_inverse=True)
    return units if len(distinct) > 1 else np.arange(len(rows))


def _copies(X: Any, y: Floats, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return a label for each row, which its copies share.

    Rows that are alike in X are no copies if their targets ever differ: new rows will be like them too.
    """
    keys = _row_keys(X)[rows]
    _, first, alike = np.unique(keys, return_index=True, return_inverse=True)
    differ = np.bincount(alike, y[rows] != y[rows[first]][alike]) > 0
    are_copies = ~differ & (np.bincount(alike) < MANY_COPIES)
    return np.where(are_copies[alike], first[alike], np.arange(len(rows)))


def _row_keys(X: Any) -> NDArray[np.uint64]:
    """Return a hash of each row."""
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1)
    keys = np.zeros(X.shape[0], np.uint64)
    if isinstance(X, np.ndarray):
        for column, factor in enumerate(factors):
            keys += _bits(X[:, column]) * factor
    else:
        cells = X.tocoo()
        np.add.at(keys, cells.row, _bits(cells.data) * factors[cells.col])
    return keys


def _bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    bits = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float64).view(np.uint64)
    # Round numbers differ only in their high bits, most of which a product would lose.
    return bits ^ (bits >> np.uint64(32))


def _folds(
    rows: NDArray[np.intp], units: NDArray[np.intp], random: np.random.Generator
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Yield each fold's rows and those of them to try, until enough units are tried."""
    n_units = int(units.max()) + 1
    places, size = random.permutation(n_units)[units], min(-(-n_units // N_FOLDS), ENOUGH_ROWS)
    for first in range(0, min(n_units, ENOUGH_ROWS), size):
        held = rows[(first <= places) & (places < first + size)]
        yield held, random.permutation(held)[:ENOUGH_ROWS]


def _quantiles_reached(answers: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the fraction of the held-out targets that lies below the answer at each of `SHARES`."""
    # A target lies at a span of the shares. Where it ties with the answers, it is spread evenly over that.
    middles = np.concatenate([[0], (SHARES[:-1] + SHARES[1:]) / 2, [1]])
    low = middles[(answers < y[:, None]).sum(axis=1), None]
    high = middles[(answers <= y[:, None]).sum(axis=1), None]
    below = np.clip((SHARES - low) / np.maximum(high - low, 1e-12), 0, 1)
    # As in conformal prediction, a new row may lie beyond all these, on either side.
    spare = (weights**2).sum() / weights.sum()
    reached = np.minimum(((below * weights[:, None]).sum(axis=0) + spare) / (weights.sum() + 2 * spare), 1)
    reached[0], reached[-1] = 0, 1
    return np.asarray(reached)


def _pinball_loss(fitted: Calibration, answers: Floats, y: Floats, weights: Floats) -> float:
    places = np.interp(SCORED_QUANTILES, fitted.quantiles, np.arange(len(SHARES))).round().astype(np.intp)
    errors = y[:, None] - answers[:, places]
    losses = np.maximum(SCORED_QUANTILES * errors, (SCORED_QUANTILES - 1) * errors) / np.sqrt(
        SCORED_QUANTILES * (1 - SCORED_QUANTILES)
    )
    return float((losses.sum(axis=1) * weights).sum())
