"""A training file as a table and a target."""

import re
import shlex
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fastforest._cli.arguments import REMEMBERED
from fastforest._cli.columns import Cells, cells_of, take_cells, texts_of, training_series
from fastforest._cli.layout import Expectation
from fastforest._cli.messages import settling_options
from fastforest._cli.models import CLASSIFICATION
from fastforest._cli.source import Source, opened
from fastforest._cli.task import Target
from fastforest._input.columns.categorical import listed_positions
from fastforest._input.containers.series_frames import SeriesFrame
from fastforest._input.messages import listing, warn
from fastforest._input.series import Series
from fastforest._input.text.reading import Reading

# The file is read in batches of up to so many rows and cells. Arrow holds no more than 2 GB in one.
BATCH_ROWS, BATCH_CELLS = 65_536, 2**23


@dataclass(frozen=True)
class Training:
    """The rows of a file that have a target.

    Attributes
    ----------
    X : SeriesFrame
        The columns to learn from.
    target : Target or None
        The target, if there is one.
    events : pyarrow.ChunkedArray or None
        The column of `--event`, as it is written.
    weights : ndarray or None
        The rows' weights, if the file declares any.
    n_left_out : int
        How many rows had no target.
    file_options : dict
        What the model is to remember.
    """

    X: SeriesFrame
    target: Any
    events: Any
    weights: Any
    n_left_out: int
    file_options: dict[str, Any]


def read_training(options: Namespace, categorical_features: Any, task: str | None) -> Training:
    """Read `options.file`, for a task that may be still to choose."""
    given = tuple(name for name in (options.target, options.event) if name is not None)
    is_by_place = re.fullmatch(r"column\d+", options.target or "")
    with opened(options, Expectation(given, not is_by_place)) as source:
        targets = list(map(source.find, given))
        if len(set(targets)) < len(targets):
            raise ValueError(f"--target and --event are both {options.event!r}. Give the time as --target.")
        features = _features(source, targets)
        positions = [*features, *targets]
        batches = list(source.batches(min(BATCH_ROWS, 1 + BATCH_CELLS // len(source.names)), positions))
    if not batches:
        raise ValueError(f"{options.file!r} has a header, but no rows.")
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        joined = map(_joined, zip(*batches, strict=True))
        columns = list(pool.map(lambda cells: cells_of(cells, options.missing, source.is_text), joined))
    del batches
    names, width, n_rows = [source.names[at] for at in positions], len(features), len(columns[0])
    written = [texts_of(cells) if isinstance(cells, list) else cells for cells in columns[width:]]
    rows = np.flatnonzero(np.all([np.ones(n_rows, bool), *(own.is_valid() for own in written)], axis=0))
    if len(rows) < n_rows:
        columns = [take_cells(cells, rows) for cells in columns]
    no_target = ValueError(f"{options.file!r} has no row with a value in {options.target!r}.")
    if not len(rows):
        raise no_target

    listed = sorted(listed_positions(categorical_features, width, names[:width]))
    nominal = [at for at, position in enumerate(positions) if position in source.nominal]
    data = training_series(columns[: width + 1], names, {*listed, *nominal}, options, source.is_text)
    for at, series in enumerate(data):
        data[at] = _as_declared(series, at in nominal, at in listed, source, f"column {names[at]!r}")
    _refuse_ambiguous(data[: width if task == CLASSIFICATION else None], names, width, listed)
    X, target = SeriesFrame(names[:width], data[:width]), None
    if targets:
        target = Target.of(options.target, take_cells(written[0], rows), data[width], task)
        if target.numbers is not None and not target.strays and np.isnan(target.numbers).any():
            kept = np.flatnonzero(~np.isnan(target.numbers))
            X, target, rows = X.take(kept), target.take(kept), rows[kept]
        if not len(rows):
            raise no_target
    events = take_cells(written[1], rows) if written[1:] else None
    weights = None if source.weights is None else np.array(source.weights)[rows]
    return Training(X, target, events, weights, n_rows - len(rows), _file_options(options, source, targets))


def _joined(parts: tuple[Cells, ...]) -> Cells:
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _as_declared(series: Series, is_nominal: bool, is_listed: bool, source: Source, where: str) -> Series:
    """Return a column with what its file says of it."""
    if series.typed is not None and series.parsed is None:  # Words with a few numbers among them are words.
        return replace(series, values=np.array(texts_of(series.values.tolist()), object), typed=None)
    if series.parsed:
        source.refuse_hidden_percents(series, series.parsed.series.reading, where)
    elif source.may_hide_percents and series.holds == "number" and not is_listed:
        return replace(series, reading=Reading(units=("",)))  # A later 25% is not to meet a 0.25.
    return replace(series, declared="nominal") if is_nominal else series


def _refuse_ambiguous(data: list[Series], names: list[str], width: int, listed: list[int]) -> None:
    doubts = {at: series.parsed and series.parsed.ambiguity for at, series in enumerate(data)}
    doubts = {at: doubt for at, doubt in doubts.items() if doubt and not doubt.is_settled}
    if not doubts:
        return
    faults = [
        f"Column {names[at]!r} {own.cause()}. Give {settling_options(own)}." for at, own in doubts.items()
    ]
    texts = [names[at] for at in [*listed, *doubts] if at < width]
    value = repr(texts) if re.search(r"[,\[]", "".join(texts)) else ",".join(texts)
    ways = [f"--set {shlex.quote(f'categorical_features={value}')}"] if min(doubts) < width else []
    ways += ["--task classification"] if width in doubts else []
    raise ValueError(f"{' '.join(faults)} To keep such a column as text, give {' and '.join(ways)}.")


def _file_options(options: Namespace, source: Source, targets: list[int]) -> dict[str, Any]:
    given = vars(options) | {"target": None, "event": None}
    if not source.has_header:
        given |= {"width": len(source.names), **dict(zip(("target", "event"), targets, strict=False))}
    return {name: own for name, own in given.items() if name in REMEMBERED and own not in (None, [])}


def _features(source: Source, targets: list[int]) -> list[int]:
    features = [position for position in source.kept() if position not in targets]
    # Row numbers, as pandas and R write them, would give away a sorted target.
    unnamed = [at for at in features if re.fullmatch(r"(Unnamed: \d+(\.\d+)*|\.\.\.1)?", source.written[at])]
    if source.has_header and unnamed:
        warn(f"Left out what has no name in the header: {listing([source.names[at] for at in unnamed])}.")
        features = [position for position in features if position not in unnamed]
    if not features:
        beside = " beside the target" if targets else ""
        raise ValueError(f"{source.options.file!r} has no column to learn from{beside}.")
    return [source.find(source.names[position]) for position in features]
