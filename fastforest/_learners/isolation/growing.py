"""From a table to isolation trees, touching only the rows that they draw.

A category is split as a number: the logarithm of each level's frequency in the whole table.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.shrinkage import Floats
from fastforest._effects.table import Effect, LevelEffects
from fastforest._engine.data.bags import draw_samples
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, LevelEffect, Rules
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.grow.isolating_split import PLACES_PER_LOG
from fastforest._engine.tree import UNSEEN, Tree
from fastforest._input.columns.column import Column
from fastforest._input.schema import Schema, Values
from fastforest._input.series import Key
from fastforest._learners.bagged.sampling import Batch, Sampling
from fastforest._model.levels import FEW_LEVELS

# About this many draws are held at once.
DRAWS_AT_ONCE = 2**23
# Picking out the drawn rows pays once the table has this many rows for each draw.
ROWS_PER_DRAW = 2

# Among many levels, one with fewer rows than this, or a smaller share, counts as unseen. So names and
# identifiers are neither stored nor odd.
FEWEST_ROWS, LEAST_SHARE = 8, 2**-12
# The share whose place is zero, which is an unseen level's.
NO_SHARE = 2**-32


def depth_limit(n_draws: int) -> int:
    """Return the depth of a balanced tree of so many rows. What lies deeper is no anomaly."""
    return (max(n_draws, 2) - 1).bit_length()


def sample_rows(seed: int, batch: Batch) -> NDArray[np.uint32]:
    """Return, for each tree of a batch, the rows that it draws, in ascending order."""
    bags, n_eligible = batch.bags, batch.n_rows if batch.eligible is None else len(batch.eligible)
    drawn = draw_samples(batch.seeds(seed), n_eligible, bags.n_draws or 0, bags.replace, bags.weights)
    return drawn if batch.eligible is None else batch.eligible[drawn]


def drawn_rows(seed: int, batch: Batch) -> NDArray[np.uint32] | None:
    """Return the distinct rows that any tree draws, or None if they are too many to be worth picking out."""
    if not 0 < ROWS_PER_DRAW * (batch.stop - batch.start) * (batch.bags.n_draws or 0) <= batch.n_rows:
        return None
    rows = np.sort(sample_rows(seed, batch), axis=None)
    return rows[np.append(True, rows[1:] != rows[:-1])]


def grow_batch(
    frequencies: LevelEffects,
    values: Values,
    rows: NDArray[np.uint32] | None,
    sampling: Sampling,
    n_threads: int,
    progress: Callable[[int], object] | None,
) -> Iterator[Tree]:
    """Yield the trees of the last batch. `values` has only the table's `rows`, or all if that is None."""
    schema, batch = frequencies.schema, sampling.batches[-1]
    n_draws = batch.bags.n_draws or 0
    rules = Rules(
        criterion="squared_error",  # Never computed, as there is no target.
        max_features=1,
        random_thresholds=True,
        max_depth=depth_limit(n_draws),
        viewed_columns=schema.viewed_columns,
    )
    table = frequencies.ranked(RankedTable(values, n_threads, has_ranks=False), n_threads)
    step = max(DRAWS_AT_ONCE // n_draws, n_threads)
    for start in range(batch.start, batch.stop, step):
        own = replace(batch, start=start, stop=min(start + step, batch.stop))
        samples, pools = sample_rows(sampling.seed, own), None
        if rows is not None:
            samples = rows.searchsorted(samples).astype(np.uint32)
        if own.columns.n_draws:
            pools = np.array(list(Sampling(sampling.seed, (own,)).columns(schema.n_columns)), np.int32)
        report = progress and _counting_from(start - batch.start, progress)
        yield from grow_trees(
            table, None, rules, Bags(), own.seeds(sampling.seed), n_threads, report, pools, samples
        )


def _counting_from(n_done: int, progress: Callable[[int], object]) -> Callable[[int], object]:
    return lambda n_finished: progress(n_done + n_finished)


def level_totals(schema: Schema, values: Values, weights: Floats | None) -> dict[int, Floats]:
    """Return, for each unordered category, the weight of each level and then of the missing values."""
    features = [] if schema.n_levels is None else np.flatnonzero(schema.n_levels).tolist()
    return {at: _totals(values[:, at], weights, schema.column(at)) for at in features}


def level_frequencies(
    schema: Schema, values: Values, by_level: dict[int, Floats], n_rows: int, earlier: Schema | None
) -> LevelEffects:
    """Return the categories' frequencies as level effects, and recode `values` in place for their schema.

    `by_level` are the `level_totals` of the whole table, which has `n_rows` of positive weight.
    """
    least_share = max((FEWEST_ROWS - 0.5) / n_rows, LEAST_SHARE)
    described, by_feature = dict(schema.described), {}
    for feature, weights in by_level.items():
        column, shares = schema.column(feature), weights / weights.sum()
        codes = np.append(np.arange(len(column.keys)), np.nan)
        if shares[-1] and column.can_have_missing_level and not schema.view(feature):
            column = column.with_missing_level()
            codes[-1] = column.missing_code
        totals = _totals(codes, shares, column)[:-1]
        if np.count_nonzero(totals) > FEW_LEVELS:
            fixed = earlier.column(feature).keys if earlier else ()
            column = _keeping_first(column, totals > least_share, fixed, codes)
            totals = _totals(codes, shares, column)[:-1]
        values[:, feature] = codes[np.fmin(values[:, feature], len(codes) - 1).astype(np.intp)]
        described[feature] = column
        by_feature[feature] = [Effect(0, [LevelEffect(feature, _places(totals), 0, np.empty(0, np.uint16))])]
    return LevelEffects(replace(schema, described=described), by_feature)


def _totals(codes: Values, weights: Floats | None, column: Column) -> Floats:
    n_levels = len(column.keys)
    return np.bincount(np.fmin(codes, n_levels).astype(np.intp), weights, n_levels + 1).astype(float)


def _keeping_first(
    column: Column, kept: NDArray[np.bool_], fixed: tuple[Key | None, ...], codes: Values
) -> Column:
    """Drop the other levels. These take the first codes that are not `fixed`, to keep trees' lists short."""
    found = [key for key in compress(column.keys, kept) if key is not None]
    short = replace(column, keys=fixed).with_levels(found)
    short = short.with_missing_level() if column.missing_is_level else short
    new_codes = [np.nan if key is None else short.code_of.get(key, np.nan) for key in column.keys]
    codes[:] = np.append(new_codes, np.nan)[np.fmin(codes, len(column.keys)).astype(np.intp)]
    dropped = [None] * (len(column.keys) - len(short.keys))
    return replace(short, keys=(*short.keys, *dropped), had_wide_keys=column.has_wide_keys and bool(dropped))


def _places(totals: Floats) -> NDArray[np.uint32]:
    present = np.flatnonzero(totals)
    steps = np.rint(PLACES_PER_LOG * np.log(np.maximum(totals[present] / NO_SHARE, 1)))
    order, places = steps.argsort(kind="stable"), np.full(present.max(initial=-1) + 1, UNSEEN, np.uint32)
    # Equally common levels get neighbouring places, so that a cut can still separate them.
    places[present[order]] = steps[order] + np.arange(1, len(present) + 1)
    return places
