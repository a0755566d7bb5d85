"""The rows and columns that each tree drew, replayed from its seed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.fitting import Recipe, fit_effects
from fastforest._effects.table import LevelEffects
from fastforest._engine.data.bags import replay_bags, tree_seeds
from fastforest._engine.data.matrix import fingerprint
from fastforest._engine.data.specs import Bags, Target
from fastforest._engine.data.weighted_draws import weights_of_draws, with_turns
from fastforest._input.schema import Schema

# A member draws its columns from this substream of its seed. It is part of the model file's format.
COLUMN_STREAM = 2**30
EACH_ONCE = Bags()
ROWS_UNKNOWN = "This model was fitted on samples (max_rows_per_worker), so its members' rows are unknown."


class Fingerprints(NamedTuple):
    """Hashes of a training table and its target, since bags are valid only for that table."""

    table: int
    target: int

    @classmethod
    def of(cls, table: Any, target: Target, n_threads: int) -> Self:
        """Return those of an encoded table and its target."""
        values = target.values.astype(np.float64, copy=False)
        return cls(fingerprint(table, n_threads), fingerprint(values, n_threads))


@dataclass(frozen=True)
class Batch:
    """The trees that one call to `fit` added, and how they drew their rows."""

    # start, stop: the range of their positions in the ensemble.
    start: int
    stop: int
    # The way of drawing.
    bags: Bags
    # The length of the table.
    n_rows: int
    # The rows of positive weight, or None for all.
    eligible: NDArray[np.uint32] | None
    # The way in which each draws the columns that it may use.
    columns: Bags = EACH_ONCE
    # Those of the table, if the members are our trees and can leave rows out of their bags.
    fingerprints: Fingerprints | None = None
    # Whether the table was a sample that a distributed fit took of the user's. Its rows are not kept.
    of_sample: bool = False
    # Whether weights, if any, were the probabilities of the draw. Otherwise they multiplied its counts, as
    # they do where every row is taken, and in all bags of format version 1.
    steered: bool = False

    def seeds(self, seed: int) -> NDArray[np.uint64]:
        """Return the seeds from which the trees draw their rows and grow, given the ensemble's."""
        seeds = tree_seeds(seed, self.start, self.stop)
        return seeds if self.bags.weights is None else with_turns(seeds, seed, self.start)

    def tree_target(self, target: Target) -> Target:
        """Return the target with the weights that multiply a tree's counts of draws."""
        if not self.steered:
            return target
        return replace(target, weights=weights_of_draws(self.bags, self.n_rows, self.eligible))

    def level_effects(
        self, schema: Schema, table: Any, target: Target, recipe: Recipe, seed: int
    ) -> LevelEffects:
        """Fit the trees' level effects. If any row can be out of bag, this record alone weighs the rows.

        So a loaded model can fit them again from its training table.
        """
        if self.bags.n_draws is not None:
            weights = np.zeros(self.n_rows)
            drawable = slice(None) if self.eligible is None else self.eligible
            weights[drawable] = 1 if self.bags.weights is None else self.bags.weights
            target = replace(target, weights=weights)
        return fit_effects(schema, table, target, recipe, seed, self.bags.groups)

    def weighs_rows_as(self, other: "Batch") -> bool:
        """Return whether both have the same level effects on one table. Batches share their equal arrays."""
        same_arrays = self.bags.weights is other.bags.weights and self.bags.groups is other.bags.groups
        return same_arrays and np.array_equal(np.asarray(self.eligible), np.asarray(other.eligible))

    def counted_target(self, target: Target) -> Target:
        """Return a target with as many rows as a fraction, such as `min_samples_leaf`, is taken of."""
        strata = self.bags.strata
        return Target(target.values[: strata.size], target.n_classes) if strata else target


@dataclass(frozen=True)
class Sampling:
    """All that it takes to replay an ensemble's bags."""

    # The seed from which each tree's own is derived.
    seed: int
    # One, and another for each warm start.
    batches: tuple[Batch, ...] = ()

    @property
    def n_trees(self) -> int:
        """The number of trees in all batches."""
        return self.batches[-1].stop if self.batches else 0

    @property
    def of_samples(self) -> bool:
        """Whether some of the bags cannot be traced to rows of the user's table."""
        return any(batch.of_sample for batch in self.batches)

    def batch_of(self, position: int) -> Batch:
        """Return the batch that holds a tree."""
        return next(batch for batch in self.batches if position < batch.stop)

    def with_fingerprints(self, table: Any, target: Target, n_threads: int) -> Self:
        """Return the sampling with a record of the last batch's table, if any row can be out of bag."""
        *earlier, last = self.batches
        if last.bags.n_draws is not None:
            last = replace(last, fingerprints=Fingerprints.of(table, target, n_threads))
        return replace(self, batches=(*earlier, last))

    def counts(self) -> Iterator[NDArray[np.uint32]]:
        """Yield, tree by tree, how often each row was drawn."""
        for batch in self.batches:
            yield from replay_bags(batch.bags, batch.n_rows, batch.eligible, batch.seeds(self.seed))

    def seen(self) -> Iterator[NDArray[np.bool_]]:
        """Yield, tree by tree, the rows not out of bag: those drawn, and the rest of their groups."""
        for batch in self.batches:
            groups = batch.bags.groups
            are_whole = batch.eligible is None and batch.bags.weights is None and not batch.bags.strata
            for counts in Sampling(self.seed, (batch,)).counts():
                if groups is None or are_whole:
                    yield counts > 0
                else:
                    yield (np.bincount(groups, counts) > 0)[groups]

    def columns(self, n_columns: int) -> Iterator[NDArray[np.intp]]:
        """Yield, tree by tree, the columns that were drawn, in ascending order and with their repeats."""
        for batch in self.batches:
            seeds = tree_seeds(self.seed, batch.start, batch.stop).tolist()
            own = (tree_seeds(seed, COLUMN_STREAM, COLUMN_STREAM + 1)[0] for seed in seeds)
            yield from map(np.arange(n_columns).repeat, replay_bags(batch.columns, n_columns, None, own))
