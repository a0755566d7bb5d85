"""A training file as a table and a target."""

import re
import shlex
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._cli.arguments import REMEMBERED
from fastforest._cli.columns import Typed, cells_of, type_columns
from fastforest._cli.layout import Expectation
from fastforest._cli.messages import missing_options, settling_options
from fastforest._cli.source import Source, opened
from fastforest._input.columns.categorical import listed_positions
from fastforest._input.messages import listing, quoted, warn
from fastforest._input.series import PLURALS

BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Training:
    """The rows of a file that have a target.

    Attributes
    ----------
    X : pyarrow.Table
        The columns to learn from.
    labels, values : pyarrow.ChunkedArray or None
        The target, if there is one, as it is written and as it is typed.
    n_left_out : int
        How many rows had no target.
    typed : list of Typed
        How each column of `X` was read.
    file_options : dict
        What the model is to remember.
    events : pyarrow.ChunkedArray or None
        The column of `--event`, as it is written.
    """

    X: Any
    labels: Any
    values: Any
    n_left_out: int
    typed: list[Typed]
    file_options: dict[str, Any]
    events: Any = None


def read_training(options: Namespace, categorical_features: Any, classify: bool) -> Training:
    """Read `options.file`. If the task is sure to be classification, any text in the target is a label."""
    targets = tuple(name for name in (options.target, options.event) if name is not None)
    is_by_place = re.fullmatch(r"column\d+", options.target or "")
    with opened(options, Expectation(targets, not is_by_place)) as source:
        target = source.find(options.target) if targets else None
        event = [source.find(name) for name in targets[1:]]
        if target in event:
            raise ValueError(f"--target and --event are both {options.event!r}. Give the time as --target.")
        features = _features(source, [target, *event])
        positions = features if target is None else [*features, target]
        tables = list(source.tables(BATCH_ROWS, [*event, *positions]))
    if not tables:
        raise ValueError(f"{options.file!r} has a header, but no rows.")
    names, table = [source.names[at] for at in features], pa.concat_tables(tables)
    columns = [cells_of(column, options.missing, source.is_text) for column in table.columns]
    for at in (-1, 0)[: len(targets)]:
        if columns[at].null_count:
            columns = [column.filter(columns[at].is_valid()) for column in columns]
    events = columns.pop(0) if event else None
    listed = sorted(listed_positions(categorical_features, len(names), names))
    for at, position in enumerate(positions):
        if position in source.nominal:
            columns[at] = columns[at].dictionary_encode()
    typed = type_columns(columns, listed, options.decimal, options.date_format, source.is_text)

    for name, column in zip(names, typed, strict=False):
        texts = [*(names[at] for at in listed), name]
        value = repr(texts) if re.search(r"[,\[]", "".join(texts)) else ",".join(texts)
        _check(name, column, f"--set {shlex.quote(f'categorical_features={value}')}")
    if target is None:
        X = pa.table([column.values for column in typed], names)
        return Training(X, None, None, 0, typed, _file_options(options, source, []))
    labels, values = columns[-1], typed[-1].values
    if not classify:
        _check(options.target, typed[-1], "--task classification")
    if typed[-1].strays or typed[-1].ambiguity or pa.types.is_temporal(values.type):
        values = labels
    X = pa.table([column.values for column in typed[:-1]], names)
    if pc.any(absent := values.is_null(nan_is_null=True)).as_py():
        X, labels, values = (own.filter(pc.invert(absent)) for own in (X, labels, values))
        events = events.filter(pc.invert(absent)) if events is not None else None
    if not len(X):
        raise ValueError(f"{options.file!r} has no row with a value in {options.target!r}.")
    remembered = _file_options(options, source, [target, *event])
    return Training(X, labels, values, len(table) - len(X), typed[:-1], remembered, events)


def _file_options(options: Namespace, source: Source, targets: list[int]) -> dict[str, Any]:
    given = vars(options) | {"target": None, "event": None}
    if not source.has_header:
        given |= {"width": len(source.names), **dict(zip(("target", "event"), targets, strict=False))}
    return {name: own for name, own in given.items() if name in REMEMBERED and own not in (None, [])}


def _check(name: str, column: Typed, as_text: str) -> None:
    if column.strays:
        fault = (
            f"holds {PLURALS[column.holds]}, but also text such as {quoted(column.strays[0])}. Correct that, "
            f"or give {missing_options(column.strays)} if it marks a missing value"
        )
    elif column.ambiguity:
        fault = f"{column.ambiguity.cause()}. Give {settling_options(column.ambiguity)}"
    else:
        return
    raise ValueError(f"Column {name!r} {fault}. To keep the column as text, give {as_text}.")


def _features(source: Source, targets: list[int | None]) -> list[int]:
    features = [position for position in source.kept() if position not in targets]
    # Row numbers, as pandas and R write them, would give away a sorted target.
    unnamed = [at for at in features if re.fullmatch(r"(Unnamed: \d+(\.\d+)*|\.\.\.1)?", source.written[at])]
    if source.has_header and unnamed:
        warn(f"Left out what has no name in the header: {listing([source.names[at] for at in unnamed])}.")
        features = [position for position in features if position not in unnamed]
    if not features:
        beside = "" if targets[0] is None else " beside the target"
        raise ValueError(f"{source.options.file!r} has no column to learn from{beside}.")
    return [source.find(source.names[position]) for position in features]
