"""A training file as a table and a target."""

import shlex
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from fastforest._cli.column_types import Reading, read_columns
from fastforest._cli.layout import Expectation
from fastforest._cli.parquet import is_ordered, with_order, with_unit_and_zone
from fastforest._cli.source import Source, opened
from fastforest._input.categorical import listed_positions
from fastforest._input.messages import listing, warn


@dataclass(frozen=True)
class Training:
    """The rows of a file that have a target.

    Attributes
    ----------
    X : pyarrow.Table
        The columns to learn from.
    labels : pyarrow.ChunkedArray
        The target, as it is written.
    values : pyarrow.ChunkedArray
        The target, as it is typed.
    n_left_out : int
        How many rows had no target.
    date_formats : dict from int to str
        The format of each column of `X` that held dates in another than ISO 8601.
    """

    X: Any
    labels: Any
    values: Any
    n_left_out: int
    date_formats: dict[int, str]


def read_training(options: Namespace, categorical_features: Any, classify: bool) -> Training:
    """Read `options.file`. If the task is sure to be classification, the target is not typed."""
    with opened(options, Expectation(needs_types=True)) as source:
        layout, target = source.layout, source.find(options.target)
        features = _features(source, target)
        names = [layout.names[position] for position in features]
        marked = {features[at] for at in listed_positions(categorical_features, len(features), names)}
        label = _as_stored(source, target)
        rows = f"(FROM {layout.rows} WHERE {_is_present(source, target)})"

        ways_out = {
            position: f"--set {shlex.quote(f'categorical_features={layout.names[position]}')}"
            for position in features
            if position not in marked
        }
        if not classify:
            ways_out[target] = "--task classification"
        typed = read_columns(source, rows, ways_out) if layout.is_text else {}
        readings = [typed.get(at) or Reading(_as_stored(source, at)) for at in (*features, target)]

        selected = ", ".join(f"{reading.sql} AS v{at}" for at, reading in enumerate(readings))
        table = source.connection.sql(f"SELECT {selected}, {label} AS label FROM {rows}").to_arrow_table()
        n_rows = source.connection.sql(f"SELECT count(*) FROM {layout.rows}").fetchall()[0][0]
        X = table.select(range(len(names))).rename_columns(names)
        if not layout.is_text:
            X = _with_stored_types(X, source, features, target)
    if not len(table):
        lack = f"no row with a value in {options.target!r}" if n_rows else "a header, but no rows"
        raise ValueError(f"{options.file!r} has {lack}.")
    formats = {at: reading.date_format for at, reading in enumerate(readings[:-1]) if reading.date_format}
    return Training(X, table["label"], table.column(len(names)), n_rows - len(table), formats)


def _with_stored_types(X: Any, source: Source, features: list[int], target: int) -> Any:
    layout, kept = source.layout, None
    for at, (name, position) in enumerate(zip(X.column_names, features, strict=True)):
        if is_ordered(layout.stored[position]):
            if kept is None:
                query = f"SELECT {_is_present(source, target)} FROM {layout.rows}"
                kept = source.connection.sql(query).to_arrow_table().column(0)
            values = with_order(X.column(at), source.path, name, kept)
        else:
            values = with_unit_and_zone(X.column(at), layout.stored[position])
        X = X.set_column(at, name, values)
    return X


def _features(source: Source, target: int) -> list[int]:
    layout = source.layout
    features = [position for position in source.kept() if position != target]
    if layout.has_header and (unnamed := [at for at in features if not layout.written[at]]):
        # Row numbers, as pandas and R write them, would give away a sorted target.
        warn(f"Left out what has no name in the header: {listing([layout.names[at] for at in unnamed])}.")
        features = [position for position in features if layout.written[position]]
    if not features:
        raise ValueError(f"{source.options.file!r} has no column to learn from beside the target.")
    return [source.find(layout.names[position]) for position in features]


def _as_stored(source: Source, position: int) -> str:
    return source.cell(position) if source.layout.is_text else source.typed_cell(position)


def _is_present(source: Source, target: int) -> str:
    present = f"{source.cell(target)} IS NOT NULL"
    if source.layout.types[target] in ("FLOAT", "DOUBLE") or source.options.task == "regression":
        present += f" AND lower({source.cell(target)}) NOT IN ('nan', '-nan')"
    return present
