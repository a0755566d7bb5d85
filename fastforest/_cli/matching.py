"""A later file's columns, matched to a model's and read as it takes them."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from fastforest._cli.columns import Cells, prediction_series
from fastforest._cli.layout import LayoutHints
from fastforest._cli.output import counted
from fastforest._cli.source import Source, opened
from fastforest._input.columns.column import Column
from fastforest._input.containers.table import SeriesFrame
from fastforest._input.messages import listing, warn
from fastforest._input.schema import Schema
from fastforest._input.series import Series
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading, vote

# What a model keeps from `fit`, by type. Its columns keep their own decimal marks and date formats.
REMEMBERED = {"missing": list, "ignore": list, "encoding": str, "separator": str, "sheet": str, "skip": int}
# Of a file with no header, it also keeps the number of columns, and the positions of the targets.
REMEMBERED |= {"header": bool, "width": int, "target": int, "event": int}


def opened_for(schema: Schema, options: Namespace) -> AbstractContextManager[Source]:
    """Open `options.file`, with what the model remembers of its training file."""
    remembered = dict(schema.file_options)
    for name, value in remembered.items():
        is_texts = type(value) is not list or all(type(item) is str for item in value)
        if type(value) is not REMEMBERED.get(name) or not is_texts:
            raise ValueError(f"The model is damaged: its option {name!r} cannot be {value!r}.")
    options.missing = options.missing or remembered.get("missing", [])
    names = schema.names or schema.labels or ()
    return opened(options, LayoutHints(names, not _had_no_header(schema), schema.n_columns, remembered))


def model_batches(model: Any, source: Source, n_rows: int) -> Iterator[tuple[SeriesFrame, list[Cells]]]:
    """Yield each batch as a table for the model, and as the file's cells, which those of `--keep` follow."""
    schema, options = model._fitted.schema, source.options
    columns = dict(enumerate(map(schema.column, range(schema.n_columns))))
    if options.decimal:
        numbers = {at: own.reading for at, own in columns.items() if own.holds == "number"}
        _set_readings(model, {at: replace(own, decimal=options.decimal) for at, own in numbers.items()})
    dated = {at for at, own in columns.items() if options.date_format and own.holds in ("date", "datetime")}
    for batch in source.batches(n_rows, [*match_columns(source, schema), *map(source.find, options.keep)]):
        schema, data = model._fitted.schema, []
        for at, column in columns.items():
            data.append(prediction_series(batch[at], schema, at, options.missing, source.is_text))
            source.refuse_hidden_percents(data[at], column.reading, schema._where(at))
            if at in dated and data[at].holds == "text":
                dated.remove(at)
                _set_readings(model, {at: _best_date_reading(column, data[at], options.date_format)})
        yield as_frame(schema, data), batch


def as_frame(schema: Schema, columns: list[Series]) -> SeriesFrame:
    """Return a table of these columns, under the model's names for them."""
    return SeriesFrame(list(schema.names or map(str, range(schema.n_columns))), columns)


def match_columns(source: Source, schema: Schema) -> list[int]:
    """Return the position in the file of each of the model's columns."""
    kept, file, names = source.kept(), repr(source.options.file), schema.names or schema.labels or ()
    is_named = schema.names and not _had_no_header(schema)
    if source.has_header and (is_named or (names and all(map(source.positions, names)))):
        if len(set(found := list(map(source.find, names)))) < len(names):
            raise ValueError(f"{file} lacks one of two columns whose names differ only in case or spaces.")
        return found
    fitted: Any = schema.file_options
    if len(kept) > schema.n_columns and not source.options.ignore and source.has_header:
        kept = [at for at in kept if source.written[at] not in ("", *fitted.get("ignore", ()))]
    if len(kept) == schema.n_columns:
        if source.has_header and source.options.header is None:
            warn(f"The model has no column names, so the file's are taken in order: {listing(source.names)}.")
        elif is_named:
            warn(f"{file} has no header, so its columns are taken to be {listing(names)}, in that order.")
        return kept
    if _had_no_header(schema):
        # The file is laid out as in training, with or without the target.
        places = [int(name.removeprefix("column")) - 1 for name in names]
        targets = [fitted[name] for name in ("target", "event") if name in fitted]
        if len(source.names) + len(targets) == fitted.get("width"):
            places = [at - sum(at > target for target in targets) for at in places]
        if set(places) <= set(kept):
            return places
    raise ValueError(
        f"{file} has {counted(len(kept), 'column')} and the model has {schema.n_columns:,}, with no names to "
        "match them by. Leave out any others with --ignore, or give --header if the first row names them."
    )


def _had_no_header(schema: Schema) -> bool:
    return schema.names is not None and all(re.fullmatch(r"column[1-9][0-9]*", name) for name in schema.names)


def _best_date_reading(column: Column, text: Series, given: list[str]) -> Reading:
    """Return the reading by whichever of the given formats and the column's own suits its first rows."""
    own = column.reading.date_format
    formats = [*sorted(given, key=lambda form: form != own), own]
    readings, counts = [replace(column.reading, date_format=form) for form in formats], text.counts()
    n_read = {own: counts[parse(text, column.holds, own).series.present()].sum() for own in readings}
    return vote(n_read)[0]


def _set_readings(model: Any, readings: dict[int, Reading]) -> None:
    schema = model._fitted.schema
    columns = {at: replace(schema.column(at), reading=own) for at, own in readings.items()}
    model._adopt(replace(model._fitted, schema=replace(schema, described={**schema.described, **columns})))
