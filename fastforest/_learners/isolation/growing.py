"""From a table to isolation trees, touching only the rows that they draw."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.table import LevelEffects
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.tree import Tree
from fastforest._input.schema import Values
from fastforest._learners.bagged.sampling import Batch, Sampling
from fastforest._learners.isolation.samples import draw_samples

# About this many draws are held at once.
DRAWS_AT_ONCE = 2**23
# Picking out the drawn rows pays once the table has this many rows for each draw.
ROWS_PER_DRAW = 2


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
    if ROWS_PER_DRAW * (batch.stop - batch.start) * (batch.bags.n_draws or 0) > batch.n_rows:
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
