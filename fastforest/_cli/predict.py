"""`fastforest predict`."""

import csv
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fastforest import load
from fastforest._cli import predictions
from fastforest._cli.columns import later_series, text_of
from fastforest._cli.destination import check_output, whole_output
from fastforest._cli.matching import expectation, match_columns
from fastforest._cli.messages import settling_options
from fastforest._cli.source import JSON_LINES, NOT_TABLES, PARQUET, WORKBOOKS, Source, opened
from fastforest._input.columns.column import Column
from fastforest._input.columns.unseen import batched_warnings
from fastforest._input.containers.series_frames import SeriesFrame
from fastforest._input.series import Series
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import AmbiguousTextError, vote

# About this many cells, read and written, are in memory at once. Fewer would leave threads idle.
BATCH_CELLS = 1_000_000


def run(options: Namespace) -> None:
    """Write a saved model's prediction for each row of a file."""
    if options.output is not None:
        check_output(options.output, options.file, options.model)
        if Path(options.output).suffix.lower() in (*PARQUET, *WORKBOOKS, *JSON_LINES, *NOT_TABLES, ".gz"):
            raise ValueError(f"predict writes plain CSV, so --output {options.output!r} should end in .csv.")
    model = load(options.model)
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


def _batches(model: Any, source: Source, n_rows: int) -> Iterator[Iterable[Sequence[Any]]]:
    schema, options = model._fitted.schema, source.options
    markers, width = options.missing or schema.file_options.get("missing", []), schema.n_columns
    columns = dict(enumerate(map(schema.column, range(width))))
    if options.decimal:
        numbers = {at: own for at, own in columns.items() if own.holds == "number"}
        columns |= {
            at: replace(own, reading=replace(own.reading, decimal=options.decimal))
            for at, own in numbers.items()
        }
        _overrule(model, columns)
    dated = {at for at, own in columns.items() if options.date_format and own.holds in ("date", "datetime")}
    worded = {view.column for view in schema.views if view.kind == "word"}
    for batch in source.batches(n_rows, [*match_columns(source, schema), *map(source.find, options.keep)]):
        data = []
        for at, cells in enumerate(batch[:width]):
            column, where = columns[at], schema._where(at)
            data.append(later_series(cells, column, at in worded, markers, source.is_text, where))
            source.refuse_hidden_percents(data[at], column.reading, where)
            if at in dated and data[at].holds == "text":
                dated.remove(at)
                _overrule(model, {at: _dated(column, data[at], options.date_format)})
        X = SeriesFrame(list(schema.names or map(str, range(width))), data)
        try:
            rows = predictions.rows(model, X, options.probabilities, options.times)
        except AmbiguousTextError as error:
            advice = f"Give {settling_options(error.ambiguity)}."
            raise ValueError(
                f"In {options.file!r}, {error.where} {error.ambiguity.cause()}. {advice}"
            ) from None
        kept = (map(text_of, own) if isinstance(own, list) else own.to_pylist() for own in batch[width:])
        keys = zip(*kept, strict=True)
        yield ((*key, *row) for key, row in zip(keys, rows, strict=True)) if options.keep else rows


def _dated(column: Column, text: Series, given: list[str]) -> Column:
    """Return the column with whichever of the given formats and its own suits its first rows."""
    own = column.reading.date_format
    formats = [*sorted(given, key=lambda form: form != own), own]
    readings, counts = [replace(column.reading, date_format=form) for form in formats], text.counts()
    n_read = {own: counts[parse(text, column.holds, own).series.present()].sum() for own in readings}
    return replace(column, reading=vote(n_read)[0])


def _overrule(model: Any, columns: dict[int, Column]) -> None:
    schema = model._fitted.schema
    model._adopt(replace(model._fitted, schema=replace(schema, described={**schema.described, **columns})))


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    # The writer quotes a carriage return only if its own lines end in one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)
    return "".join([f"{line[:-2]}\n" for line in lines]).encode()
