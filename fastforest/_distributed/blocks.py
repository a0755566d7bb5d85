"""A table as blocks of bins, which the rows' positions alone decide.

The bins are chosen on a sample, and completed with the rare values that it missed.
Random draws and sums of floats are made block by block, so partitions and workers cannot change them.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._distributed.arguments import Argument, Place
from fastforest._distributed.cluster import Cluster, Job, combined, error_context, gather
from fastforest._distributed.effects import Cells
from fastforest._distributed.partitions import count_rows, join
from fastforest._distributed.survey import read_amounts
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Target
from fastforest._engine.histograms.remote import find_bins, greatest_values
from fastforest._input.messages import Caught, caught_warnings
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import read_weights
from fastforest._learners.gradient_boosting.losses import Floats, Loss
from fastforest._learners.gradient_boosting.rows import RowSubset, divide_rows, effects_target, read_offsets
from fastforest._learners.gradient_boosting.stopping import read_later_target
from fastforest._model.tables import by_columns, by_rows

# Arrays with an entry for each row of a block, by name.
Rows: TypeAlias = dict[str, Any]

# A table is cut into so many blocks, to share among workers, unless those would be too long or too short.
N_BLOCKS, MOST_ROWS, LEAST_ROWS = 32, 2**18, 2**10


def choose_edges(X: Argument, cells: Cells, sample: RowSubset, max_bins: int) -> list[Floats]:
    """Return each feature's thresholds between its bins."""
    table = RankedTable(sample.values, 1, True, cells.n_levels, max_bins, weights=sample.target.weights)
    schema, bins = cells.schema, greatest_values(table)
    n_levels = np.zeros(len(bins)) if schema.n_levels is None else schema.n_levels
    seen = {at: values for at, (values, is_merged) in enumerate(bins) if not (is_merged or n_levels[at])}
    room, missed = {at: max_bins - len(values) for at, values in seen.items()}, {}
    if seen:
        missed = gather(
            X.client, combined(partial(_some_of, room), X.map(_missed_values, (schema, seen, room)))
        )
    edges = []
    for at, (values, is_merged) in enumerate(bins):
        if n_levels[at]:  # A code is its own bin, unless effects take the codes' place.
            edges.append(np.arange(0.0 if at in cells.features else n_levels[at] - 1.0))
        elif is_merged:  # The rows then have the bins that they have on one machine.
            edges.append(values[:-1])
        else:
            values = np.union1d(values, missed.get(at, ()))
            with np.errstate(invalid="ignore"):
                middles = values[:-1] / 2 + values[1:] / 2
            edges.append(np.where((values[:-1] <= middles) & (middles < values[1:]), middles, values[:-1]))
    return edges


def _missed_values(
    shared: tuple[Schema, dict[int, Floats], dict[int, int]], place: Place, part: Any
) -> dict[int, Floats]:
    schema, seen, room = shared
    table, missed = by_columns(schema.extend(part)[1]), {}
    for at, known in seen.items():
        cells = table.data[table.indptr[at] : table.indptr[at + 1]] if issparse(table) else table[:, at]
        distinct = pd.unique(cells).astype(np.float64) + 0.0  # which makes 0 of -0
        if len(others := np.setdiff1d(distinct[~np.isnan(distinct)], known)):
            missed[at] = others
    return _some_of(room, [missed])


def _some_of(room: Mapping[int, int], parts: Sequence[Mapping[int, Floats]]) -> dict[int, Floats]:
    """Keep the values whose hashes are least: a random choice that does not depend on the partitions."""
    kept = {}
    for at in {at for part in parts for at in part}:
        values = np.unique(np.concatenate([part[at] for part in parts if at in part]))
        kept[at] = values[pd.util.hash_array(values).argsort()[: room[at]]]
    return kept


@dataclass(frozen=True)
class Binning:
    """How partitions are read: all that the first pass and a sample settle."""

    job: Job
    schema: Schema
    classes: tuple[Labels, ...]
    n_outputs: int
    loss: Loss
    edges: list[Floats]
    cells: Cells

    @property
    def n_classes(self) -> tuple[int, ...]:
        """Those of a `Target`."""
        return tuple(map(len, self.classes))

    def read(self, name: str, part: Any) -> Rows:
        """Return what a fit keeps of a partition of one of its arguments."""
        n_rows, kind = count_rows(part), name.removesuffix("_val")
        if kind == "X":
            values = self.schema.extend(part)[1] if name == "X" else self.schema.encode(part)
            rows = {"bins": find_bins(values, self.edges), **self.cells.describe(values)}
            if earlier := self.job.earlier:
                rows["scores"] = earlier.aggregation.scores(by_rows(values), 1)
            return rows
        if kind == "sample_weight":
            return {kind: read_weights(part, n_rows, is_partition=True)}
        if kind == "offset":
            offsets: Any = read_offsets(part, n_rows, self.loss.width, sum(self.n_classes))
            return {kind: offsets.T}
        y = read_amounts(part, self.job.readings)
        return {kind: read_later_target(y, name, self.classes, self.n_outputs, n_rows)}


def deal_blocks(
    cluster: Cluster, binning: Binning, arguments: Sequence[Argument]
) -> tuple[list[Any], list[Caught]]:
    """Return the futures of a table's blocks, which the workers take in turn, and what reading warned of."""
    n_rows = arguments[0].summary.n_rows
    n_blocks = max(min(N_BLOCKS, n_rows // LEAST_ROWS), -(-n_rows // MOST_ROWS))
    bounds = np.arange(n_blocks + 1) * n_rows // n_blocks
    pieces: list[list[Any]] = [[] for _ in range(n_blocks)]
    caught = []
    for argument in arguments:
        cuts = argument.map(partial(_cut_partition, argument.name), (binning, bounds))
        caught += [cut[1] for cut in cuts]
        for place, cut in zip(argument.places(), cuts, strict=True):
            for number in _blocks_in(bounds, place):
                pieces[number].append(cut[0][number])
    with Cluster(cluster.client) as cutting:
        pieces, caught = cutting.compute([pieces, caught])
        places = zip(pieces, cluster.in_turn(), strict=False)
        blocks = [cluster.submit(_join_pieces, own, worker=address) for own, address in places]
        return blocks, list(chain.from_iterable(cluster.client.gather(caught)))


def _blocks_in(bounds: NDArray[np.intp], place: Place) -> range:
    return range(int(bounds.searchsorted(place.start, "right")) - 1, int(bounds.searchsorted(place.stop)))


def _cut_partition(
    name: str, shared: tuple[Binning, NDArray[np.intp]], place: Place, part: Any
) -> tuple[dict[int, Rows], list[Caught]]:
    binning, bounds = shared
    with caught_warnings() as caught:
        rows, starts = binning.read(name, part), np.maximum(bounds - place.start, 0)
    return {
        number: {key: own[starts[number] : starts[number + 1]] for key, own in rows.items()}
        for number in _blocks_in(bounds, place)
    }, caught


def _join_pieces(pieces: Sequence[Rows]) -> Rows:
    keys = dict.fromkeys(key for piece in pieces for key in piece)
    return {key: join([piece[key] for piece in pieces if key in piece]) for key in keys}


def count_classes(binning: Binning, place: str, rows: Rows) -> tuple[NDArray[Any], ...]:
    """Check a block's targets. Return, by class, its rows of positive weight, their total and their heaviest.

    A regression target counts as one class. Last comes each output's greatest value among those rows, or 0.
    """
    y, weights = rows["y"], rows.get("sample_weight")
    with error_context(place):
        binning.loss.check_rows(Target(y, binning.n_classes, weights))
    weights = np.ones(len(y)) if weights is None else weights
    codes, width = (y[:, 0], binning.n_classes[0]) if binning.classes else (np.zeros(len(y), np.intp), 1)
    np.maximum.at(heaviest := np.zeros(width), codes, weights)
    greatest = y[weights > 0].max(axis=0, initial=0)
    return np.bincount(codes, weights > 0, width), np.bincount(codes, weights, width), heaviest, greatest


@dataclass(frozen=True)
class Division:
    """How the rows of a table's blocks are weighted, and which are held out."""

    binning: Binning
    # By class, the factor that turns a sample weight into a share of the heaviest weight. None if all are 1.
    factors: Floats | None
    # The number of rows that each block holds out. None if the table is a validation set.
    n_held: list[int] | None

    def seed_of(self, number: int) -> int:
        """Return the seed of a block's own draws."""
        return int(np.random.SeedSequence([self.binning.job.seed, number]).generate_state(1)[0])

    def divide(self, number: int, rows: Rows) -> tuple[RowSubset | None, RowSubset | None]:
        """Return a block's training rows and those that it holds out. Their `values` are bins."""
        y, weights, offsets = rows["y"], rows.get("sample_weight"), rows.get("offset")
        if self.factors is not None:
            factors = self.factors[y[:, 0]] if self.binning.classes else np.full(len(y), self.factors[0])
            weights = factors if weights is None else factors * weights
            if not weights.any():
                return None, None
        whole = (
            rows["bins"],
            Target(y, self.binning.n_classes, weights),
            None if offsets is None else offsets.T,
        )
        if self.n_held is None:
            return None, divide_rows(*whole)[0]
        if self.n_held[number]:
            with suppress(ValueError):  # A few rows may have none to spare.
                return divide_rows(*whole, self.n_held[number], self.seed_of(number))
        return divide_rows(*whole)

    def add_up_cells(self, baseline: Floats, number: int, rows: Rows) -> list[Any]:
        """Return a block's totals for the level effects."""
        training, _ = self.divide(number, rows)
        if training is None:
            return []
        target = effects_target(training, baseline[:, np.newaxis], self.binning.loss)
        return self.binning.cells.add_up(take(rows, training), target, self.seed_of(number))


def take(rows: Mapping[str, Any], subset: RowSubset) -> Rows:
    """Return what a block has for some of its rows, besides what the subset holds."""
    own = slice(None) if subset.indices is None else subset.indices
    return {key: rows[key][own] for key in ("codes", "sides", "pilot", "scores") if key in rows}
