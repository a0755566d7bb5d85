"""Which rows of a partitioned table a sample takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._distributed.arguments import Argument, Place, Selection
from fastforest._distributed.cluster import Cluster, gather, task
from fastforest._distributed.partitions import count_rows
from fastforest._engine.data.ranks import rows_for_bins
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.values import read_labels
from fastforest._input.targets.weights import read_weights

# Rows are shuffled within blocks of this many. A partition pays for a whole block at each of its ends.
BLOCK = 2**14


@dataclass(frozen=True)
class Samples:
    """Samples of `size` rows, in each of which every row is equally likely to be.

    The rows are shuffled within blocks, and a sample takes evenly spaced ones from a random start. So it has
    its due share of every stretch of a sorted table. Each sample is the one before moved on by a row, so
    `n_covering` of them use every row, with the least overlap. Partitions play no part, so each finds its own
    rows of a sample without communication.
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


def rows_between(listed: Sequence[NDArray[Any]], start: int, stop: int) -> list[NDArray[np.intp]]:
    """Return each ascending list's rows from `start` up to `stop`, counted from `start`."""
    return [rows[slice(*rows.searchsorted([start, stop]))].astype(np.intp) - start for rows in listed]


class ClassSamples:
    """Samples that have enough rows of every class, for a model that aims at a `ratio` of rare to common.

    Up to half of a sample goes to the classes of which an even one would have too few. The rest is even.
    """

    def __init__(
        self, y: Argument, classes: tuple[Labels, ...], size: int, ratio: float, seed: tuple[int, ...]
    ) -> None:
        self.y, self.classes = y, classes
        # By class code: the samples of that class's rows, and the number of its rows before each partition.
        self.rare: dict[int, tuple[Samples, NDArray[np.intp]]] = {}
        if ratio and len(classes) == 1:
            counts = np.array(y.gather(_count_classes, classes))
            quota, starts = max(int(ratio * size / (2 * counts.shape[1])), 1), counts.cumsum(axis=0) - counts
            for code, total in enumerate(counts.sum(axis=0).tolist()):
                if 0 < total * size < quota * y.summary.n_rows and (len(self.rare) + 1) * quota < size:
                    self.rare[code] = Samples(total, min(quota, total), (*seed, code)), starts[:, code]
        self.even = Samples(y.summary.n_rows, size - sum(own.size for own, _ in self.rare.values()), seed)
        self.n_covering = self.even.n_covering

    def selection(self, numbers: range) -> Selection:
        """Return the rows of some of the samples."""
        if not self.rare:
            return partial(self.even.rows, numbers)
        found = self.y.gather(_find_rare_rows, (self.classes, self.rare, numbers))
        added = [np.sort(np.concatenate(own)) for own in zip(*found, strict=True)]
        return partial(_with_rows, self.even, numbers, added)


def _count_classes(classes: tuple[Labels, ...], place: Place, y: Any) -> NDArray[np.intp]:
    return np.bincount(read_labels(y, count_rows(y), classes)[1][:, 0], minlength=len(classes[0]))


def _find_rare_rows(shared: tuple[Any, ...], place: Place, y: Any) -> list[NDArray[np.intp]]:
    classes, rare, numbers = shared
    codes, found = read_labels(y, count_rows(y), classes)[1][:, 0], []
    for code, (samples, starts) in rare.items():
        rows, first = np.flatnonzero(codes == code) + place.start, int(starts[place.number])
        found.append([rows[own] for own in samples.rows(numbers, first, first + len(rows))])
    return list(map(np.concatenate, zip(*found, strict=True)))


def _with_rows(
    samples: Samples, numbers: range, added: list[NDArray[np.intp]], start: int, stop: int
) -> list[NDArray[np.intp]]:
    return list(map(np.union1d, samples.rows(numbers, start, stop), rows_between(added, start, stop)))


def sample_for_bins(weights: Argument, n_rows: int, most: int) -> NDArray[np.intp]:
    """Return the rows on which one machine would choose the bins. They all have positive weight."""
    if not weights.has_rows:
        return rows_for_bins(n_rows, most)
    with Cluster(client := weights.client) as cluster:
        positive = cluster.compute(weights.map(_positive_rows, None))
        ends = np.cumsum([0, *gather(client, [task(len, own) for own in positive])])
        read_weights(ends[-1], 1)
        places = rows_for_bins(int(ends[-1]), most)
        by_part = zip(positive, np.split(places, places.searchsorted(ends[1:-1])), ends, strict=False)
        return np.concatenate(gather(client, [task(np.take, own, at - first) for own, at, first in by_part]))


def _positive_rows(shared: None, place: Place, part: Any) -> NDArray[np.intp]:
    weights: Any = read_weights(part, count_rows(part), is_partition=True)
    return np.flatnonzero(weights) + place.start
