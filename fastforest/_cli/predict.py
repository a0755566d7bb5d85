"""`fastforest predict`."""

import csv
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from fastforest import load
from fastforest._cli import predictions
from fastforest._cli.columns import later_values
from fastforest._cli.destination import check_output, whole_output
from fastforest._cli.matching import expectation, match_columns
from fastforest._cli.messages import missing_options, settling_options
from fastforest._cli.source import JSON_LINES, NOT_TABLES, PARQUET, WORKBOOKS, Source, opened
from fastforest._input.columns.unseen import batched_warnings
from fastforest._input.messages import quoted
from fastforest._input.series import PLURALS
from fastforest._input.text.errors import AmbiguousTextError, StrayTextError

# About this many cells, read and written, are in memory at once. Fewer would leave threads idle.
BATCH_CELLS = 1_000_000


def run(options: Namespace) -> None:
    """Write a saved model's prediction for each row of a file."""
    if options.output is not None:
        check_output(options.output, options.file, options.model)
        if Path(options.output).suffix.lower() in (*PARQUET, *WORKBOOKS, *JSON_LINES, *NOT_TABLES, ".gz"):
            raise ValueError(f"predict writes plain CSV, so --output {options.output!r} should end in .csv.")
    model = load(options.model)
    if options.decimal or options.date_format:
        _overrule(model, options)
    state = model._fitted
    if options.probabilities and not state.classes:
        raise ValueError(f"--probabilities needs a classifier, not {type(model).__name__}.")
    if options.times and not hasattr(model, "predict_survival_function"):
        raise ValueError(f"--times needs a survival forest, not {type(model).__name__}.")
    header = predictions.header(model, options.probabilities, options.times)
    n_rows = max(1, BATCH_CELLS // (state.schema.n_columns + len(header)))
    expected = expectation(state.schema)
    with opened(options, expected) as source, whole_output(options.output) as output, batched_warnings():
        output.write(_as_csv([[*options.keep, *header]]))
        for rows in _batches(model, source, n_rows):
            output.write(_as_csv(rows))


def _overrule(model: Any, options: Namespace) -> None:
    """Have the model parse text with the given decimal mark, and date format if it has none."""
    schema = model._fitted.schema
    described = dict(schema.described)
    for at, column in enumerate(map(schema.column, range(schema.n_columns))):
        if column.holds == "number" and options.decimal:
            described[at] = replace(column, decimal=options.decimal)
        elif column.holds in ("date", "datetime") and options.date_format:
            described[at] = replace(column, date_format=column.date_format or options.date_format[0])
    model._adopt(replace(model._fitted, schema=replace(schema, described=described)))


def _batches(model: Any, source: Source, n_rows: int) -> Iterator[Iterable[Sequence[Any]]]:
    schema, options, n_done = model._fitted.schema, source.options, 0
    markers = options.missing or schema.file_options.get("missing", [])
    positions = [*match_columns(source, schema), *map(source.find, options.keep)]
    for table in source.tables(n_rows, positions):
        values = [
            later_values(cells, schema.column(at), markers, options.date_format, source.is_text)
            for at, cells in enumerate(table.columns[: schema.n_columns])
        ]
        X = pa.table(values, schema.names or list(map(str, range(len(values)))))
        try:
            rows = predictions.rows(model, X, options.probabilities, options.times)
        except AmbiguousTextError as error:
            advice = f"Give {settling_options(error.ambiguity)}."
            raise ValueError(
                f"In {options.file!r}, {error.where} {error.ambiguity.cause()}. {advice}"
            ) from None
        except StrayTextError as error:
            raise _reworded(error, n_done + error.row + 1, markers, source) from None
        keys = zip(*(cells.to_pylist() for cells in table.columns[schema.n_columns :]), strict=True)
        yield ((*key, *row) for key, row in zip(keys, rows, strict=True)) if options.keep else rows
        n_done += len(table)


def _reworded(error: StrayTextError, row: int, markers: list[str], source: Source) -> ValueError:
    column = error.column
    advice = f"give {missing_options([error.cell, *markers])} if it marks a missing value"
    if column.holds in ("date", "datetime") and re.search(r"\d", error.cell):
        advice += f", or its --date-format (the model's is {column.date_format or 'ISO 8601'})"
    elif row == 1 and not source.has_header:
        advice += ", or --header if the first row names the columns"
    return ValueError(
        f"The {error.where} held {PLURALS[column.holds]} in training, but row {row:,} of "
        f"{source.options.file!r} has {quoted(error.cell)}. Correct that, or {advice}."
    )


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    # The writer quotes a carriage return only if its own lines end in one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)
    return "".join([f"{line[:-2]}\n" for line in lines]).encode()
