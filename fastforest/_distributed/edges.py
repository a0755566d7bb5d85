"""The bins of a partitioned table: chosen on a sample, and completed with the rare values that it missed."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._distributed.arguments import Argument, Place
from fastforest._distributed.cluster import Cluster, combined, constant, task
from fastforest._distributed.effects import Cells
from fastforest._distributed.partitions import count_rows
from fastforest._engine.data.ranks import RankedTable, rows_for_bins
from fastforest._engine.histograms.remote import greatest_values
from fastforest._input.schema import Schema
from fastforest._input.targets.weights import read_weights
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._learners.gradient_boosting.rows import RowSubset
from fastforest._model.tables import by_columns


def sample_rows(client: Any, weights: Argument, n_rows: int, most: int) -> NDArray[np.intp]:
    """Return the rows on which one machine would choose the bins. They all have positive weight."""
    if not weights.has_rows:
        return rows_for_bins(n_rows, most)
    with Cluster(client) as cluster:
        positive = cluster.compute(weights.map(_positive_rows, None))
        ends = np.cumsum([0, *cluster.gather([task(len, own) for own in positive])])
        read_weights(ends[-1], 1)
        places = rows_for_bins(int(ends[-1]), most)
        by_part = zip(positive, np.split(places, places.searchsorted(ends[1:-1])), ends, strict=False)
        return np.concatenate(cluster.gather([task(np.take, own, at - first) for own, at, first in by_part]))


def _positive_rows(shared: None, place: Place, part: Any) -> NDArray[np.intp]:
    weights: Any = read_weights(part, count_rows(part), is_partition=True)
    return np.flatnonzero(weights) + place.start


def choose_edges(client: Any, X: Argument, cells: Cells, sample: RowSubset, max_bins: int) -> list[Floats]:
    """Return each feature's thresholds between its bins."""
    table = RankedTable(sample.values, 1, True, cells.n_levels, max_bins, weights=sample.target.weights)
    schema, bins = cells.schema, greatest_values(table)
    n_levels = np.zeros(len(bins)) if schema.n_levels is None else schema.n_levels
    seen = {at: values for at, (values, is_merged) in enumerate(bins) if not (is_merged or n_levels[at])}
    room, missed = {at: max_bins - len(values) for at, values in seen.items()}, {}
    if seen:
        with Cluster(client) as cluster:
            found = X.map(_missed_values, constant((schema, seen, room)))
            (missed,) = cluster.gather([combined(partial(_some_of, room), found)])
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
