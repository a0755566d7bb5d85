"""Which rows of a table are in which sample, worked out for one partition with no word from the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Rows are shuffled within blocks of this many. A partition pays for a whole block at each of its ends.
BLOCK = 2**14


@dataclass(frozen=True)
class Samples:
    """Samples of `size` rows, in each of which every row is equally likely to be.

    The rows are shuffled within blocks, and a sample takes evenly spaced ones from a random start. So it has
    its due share of every stretch of a sorted table. Each sample is the one before moved on by a row, so
    `n_covering` of them use every row, with the least overlap. Partitions play no part.
    """

    n_rows: int
    size: int
    seed: tuple[int, ...]

    @property
    def n_covering(self) -> int:
        """The number of samples that it takes to use every row."""
        return -(-self.n_rows // self.size)

    def rows(self, samples: Sequence[int], start: int, stop: int) -> list[NDArray[np.intp]]:
        """Return each sample's rows from `start` up to `stop`, ascending and counted from `start`."""
        found: list[list[NDArray[np.intp]]] = [[np.empty(0, np.intp)] for _ in samples]
        origin = int(np.random.default_rng([0, *self.seed]).integers(self.n_rows))
        for first in range(start - start % BLOCK, stop, BLOCK):
            order = np.random.default_rng([1, *self.seed, first]).permutation(min(BLOCK, self.n_rows - first))
            steps = order[max(start - first, 0) : stop - first] * self.size
            for rows, sample in zip(found, samples, strict=True):
                # Python's integers take the one product that could overflow.
                phase = (first - origin - sample) * self.size % self.n_rows
                rows.append(np.flatnonzero((phase + steps) % self.n_rows < self.size) + max(first - start, 0))
        return list(map(np.concatenate, found))
