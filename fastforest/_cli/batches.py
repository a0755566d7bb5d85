"""A file's rows, a batch at a time, typed as a model's schema says."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from fastforest._cli.source import Source
from fastforest._cli.sql import ISO, as_instant, as_number, as_time
from fastforest._input.column import Column
from fastforest._input.messages import quoted
from fastforest._input.series import PLURALS

_NUMBERS = r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*"
_INSTANTS = r"DATE|TIMESTAMP.*"
# The types in a Parquet file that need no conversion. Any other is read as if it were text.
_FITTING = {
    "number": _NUMBERS,
    "boolean": _NUMBERS,
    "date": _INSTANTS,
    "datetime": _INSTANTS,
    "time": "TIME.*",
}
_FAULT = "unreadable cell in column"


def read_batches(source: Source, columns: list[Column], positions: list[int], n_rows: int) -> Iterator[Any]:
    """Yield Arrow batches of up to `n_rows` rows, with the given columns of the file in the given types."""
    values = [_value(source, column, at) for column, at in zip(columns, positions, strict=True)]
    selected = ", ".join(f"{value} AS v{index}" for index, value in enumerate(values))
    # One thread reads ahead of the model by no more than a buffer, and meets faults in the file's order.
    source.connection.execute("SET threads = 1")
    try:
        yield from source.connection.sql(f"SELECT {selected} FROM {source.layout.rows}").to_arrow_reader(
            n_rows
        )
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        if fault := re.search(rf"{_FAULT} (\d+)", str(error)):
            position = int(fault[1])
            raise _unreadable(source, columns[positions.index(position)], position) from None
        # Past the first batch, Arrow hands on DuckDB's errors as its own.
        raise duckdb.Error(str(error)) from error


def _value(source: Source, column: Column, position: int) -> str:
    layout, cell = source.layout, source.cell(position)
    if column.holds == "nothing":
        return "NULL::DOUBLE"
    if column.holds == "text":
        if layout.is_text:
            return cell
        # The model decodes bytes itself. A cast would write escapes.
        return source.typed_cell(position) + ("" if layout.types[position] == "BLOB" else "::VARCHAR")
    if column.holds == "duration" and layout.holds_durations(position):
        return source.typed_cell(position)
    if not layout.is_text and re.fullmatch(_FITTING.get(column.holds, ""), layout.types[position]):
        return source.typed_cell(position)
    if column.holds == "duration" and not layout.is_text and layout.types[position] == "BIGINT":
        raise ValueError(
            f"Column {layout.names[position]!r} held durations in training, but has integers with no unit in "
            f"{source.options.file!r}. Store it as durations."
        )
    refusal = f"CASE WHEN {cell} IS NOT NULL THEN error('{_FAULT} {position}') END"
    return f"coalesce({_cast(source, column, cell)}, {refusal})"


def _cast(source: Source, column: Column, cell: str) -> str:
    number = as_number(cell, source.options.decimal)
    if column.holds == "boolean":
        return f"coalesce(try_cast({cell} AS BOOLEAN)::DOUBLE, {number})"
    if column.holds == "number":
        return f"try_cast({cell} AS DECIMAL(38, 0))" if column.has_wide_keys else number
    if column.holds == "time":
        return as_time(cell)
    if column.holds == "duration":
        return f"epoch_us(try_cast({cell} AS INTERVAL))"
    formats = [*source.options.date_format, *filter(None, [column.date_format]), ISO]
    return as_instant(cell, formats, "zoned" if column.zone else "datetime")


def _unreadable(source: Source, column: Column, position: int) -> ValueError:
    row, cell = source.connection.sql(
        f"FROM (SELECT row_number() OVER (), {source.cell(position)} AS cell FROM {source.layout.rows}) "
        f"WHERE cell IS NOT NULL AND {_cast(source, column, 'cell')} IS NULL LIMIT 1"
    ).fetchall()[0]
    advice = f"give --missing={shlex.quote(cell[:60])} if it marks a missing value"
    if column.holds in ("date", "datetime") and re.search(r"\d", cell):
        advice = f"give its --date-format (the model's is {column.date_format or 'ISO 8601'})"
    elif re.fullmatch(r"[-+]?\d*[.,]\d+", cell):
        advice = f"give --decimal '{',' if ',' in cell else '.'}' if that is a decimal mark"
    elif row == 1 and not source.layout.has_header:
        advice += ", or --header if the first row names the columns"
    return ValueError(
        f"Column {source.layout.names[position]!r} held {PLURALS[column.holds]} in training, but row {row:,} "
        f"of {source.options.file!r} has {quoted(cell)}. Correct that, or {advice}."
    )
