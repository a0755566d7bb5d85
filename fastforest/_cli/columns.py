"""The columns of a file, as Arrow holds them. Only the command line imports this, since it needs PyArrow.

In a file every cell is text, so plain whole numbers are numbers there, and true and false are booleans.
"""

import re
import unicodedata
from ast import literal_eval
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest._input.cells import EXACT_DIGITS
from fastforest._input.columns.column import Column, normalized
from fastforest._input.series import NANOS, TEMPORAL, Holds, Series
from fastforest._input.temporal import DAY
from fastforest._input.text.parsed import Ambiguity, Parsed
from fastforest._input.text.parsing import holds_codes, parse_as, parse_columns
from fastforest._input.text.shapes import MISSING_MARKS

# A cast fails slowly, so it is first tried on so many cells.
TRIED_CELLS = 100
# The commonest of `MISSING_MARKS`, as they are written. A column with another takes the slower way.
_COMMON_MARKS = ("NA", "?", "NaN", "nan", "N/A", "NULL", "null", "None", "\\N", "#N/A")
_ESCAPE = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})")
_QUOTED = "^'(.*)'$"


class Typed(NamedTuple):
    """A training column's values, with how its text was read, and whatever casts doubt on that."""

    values: Any
    holds: Holds = "text"
    decimal: str | None = None
    date_format: str | None = None
    ambiguity: Ambiguity | None = None
    strays: Sequence[str] = ()


def tidy_cell(cell: str) -> str:
    """Return a cell without spaces or single quotes around it, and with its accents composed."""
    cell = cell.strip()
    return unicodedata.normalize("NFC", re.sub(_QUOTED, r"\1", cell) if cell[:1] == "'" else cell)


def cells_of(column: Any, markers: Sequence[str], is_written: bool, tidy: bool = True) -> Any:
    """Return a column in which the markers are missing. If it `is_written` in a text file, so are blanks."""
    # A message spells out a character that cannot be printed, and its marker is copied from there.
    marks = [*markers, *(_ESCAPE.sub(lambda found: literal_eval(f"'{found[0]}'"), text) for text in markers)]
    marks = [mark.strip() for mark in marks]
    if not is_written:
        return (
            pa.chunked_array([_without(chunk, marks) for chunk in column.chunks], column.type)
            if marks
            else column
        )
    column = pc.utf8_trim_whitespace(column)
    if tidy and (
        pc.any(pc.starts_with(column, "'")).as_py() or not pc.all(pc.string_is_ascii(column)).as_py()
    ):
        distinct = pc.unique(column)
        column = pa.array(map(tidy_cell, distinct.to_pylist()), column.type).take(
            pc.index_in(column, distinct)
        )
    return _masked(column, ["", *marks, *map(tidy_cell, marks)])


def type_columns(
    columns: Sequence[Any],
    listed: Collection[int],
    decimal: str | None,
    formats: Sequence[str],
    is_written: bool,
) -> list[Typed]:
    """Return what each training column holds. Words, codes and `listed` columns stay text, for the model."""
    typed = [Typed(column) for column in columns]
    texts = [at for at, column in enumerate(columns) if _is_text(column) and at not in listed]
    plain = {at: found for at in texts if is_written and (found := _plain_column(columns[at], decimal))}
    series = {at: _series_of(columns[at]) for at in texts if at not in plain}
    parsed = parse_columns(list(series.values()), decimal, formats)
    has_commas = any(found and found.decimal == "," for found in parsed)
    if has_commas and not decimal and (dotted := [at for at in plain if plain[at].decimal]):
        # Beside decimal commas, the parser must judge what a point is.
        series |= {at: _series_of(columns[at]) for at in dotted}
        parsed = parse_columns(list(series.values()), decimal, formats)
    for at, own in plain.items():
        typed[at] = own
    for (at, text), reading in zip(series.items(), parsed, strict=True):
        typed[at] = _typed(columns[at], text, reading, is_written)
    # A later 1.234 in a column of whole numbers is read as the rest of this file was.
    usual = decimal or ("," if has_commas else None)
    return [own._replace(decimal=own.decimal or usual) if own.holds == "number" else own for own in typed]


def later_values(
    cells: Any, column: Column, markers: Sequence[str], formats: Sequence[str], is_written: bool
) -> Any:
    """Return a later file's column as a model takes it. Date `formats` are tried before the column's own."""
    if column.holds == "text" and is_written:
        return _as_levels(cells_of(cells, markers, True, tidy=False), column, markers)
    cells = cells_of(cells, markers, is_written)
    if not _is_text(cells):
        is_typed = pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type)
        return cells.cast(pa.string()) if column.holds == "text" and is_typed else cells
    if column.holds == "number" and (numbers := plain_numbers(cells, column.decimal)) is not None:
        return numbers
    for date_format in formats if column.holds in TEMPORAL else ():
        parsed = parse_as(_series_of(cells), column.holds, None, date_format)
        if not parsed.n_strays and not parsed.ambiguity:
            return _arrow_of(parsed.series)
    return cells


def plain_numbers(cells: Any, decimal: str | None) -> Any:
    """Return the floats that the parser would find, by one cast. None unless all cells are plain numerals."""
    if decimal == ",":
        if _has(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    cells = _masked(cells, _COMMON_MARKS)
    with suppress(pa.ArrowInvalid):
        cells[:TRIED_CELLS].cast(pa.float64())
        numbers = cells.cast(pa.float64())
        # This is false of NaN too.
        if pc.all(pc.less(pc.abs(numbers), 10.0**EXACT_DIGITS)).as_py():
            return numbers
    return None


def _plain_column(cells: Any, decimal: str | None) -> Typed | None:
    if (numbers := plain_numbers(cells, decimal)) is None:
        return None
    if _has(cells[:TRIED_CELLS], mark := decimal or ".") or _has(cells, mark):
        return Typed(numbers, "number", mark)
    has_zeros = pc.any(pc.match_substring_regex(cells, r"^[-+]?0\d")).as_py()
    return None if has_zeros else Typed(numbers, "number")


def _typed(cells: Any, text: Series, parsed: Parsed | None, is_written: bool) -> Typed:
    if parsed is None:
        words = {word.lower() for word in text.values.tolist()} if len(text.values) < 20 else set()
        if is_written and (words := words - MISSING_MARKS) and words <= {"true", "false"}:
            truth = pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"], cells.type))
            return Typed(truth.cast(pa.bool_()), "boolean")
        return Typed(cells)
    values = parsed.series
    if values.values.dtype.kind == "O" and is_written and not parsed.has_leading_zeros:
        with suppress(pa.ArrowInvalid):
            whole = _masked(cells, _COMMON_MARKS).cast(pa.int64())
            return Typed(whole, "number")
    if holds_codes(parsed) or (not is_written and (parsed.digit_shapes or parsed.n_strays)):
        return Typed(cells)
    found = _arrow_of(values) if not parsed.has_leading_zeros else cells
    strays = sorted(text.values[parsed.is_stray].tolist())
    return Typed(found, values.holds, parsed.decimal, parsed.date_format, parsed.ambiguity, strays)


def _as_levels(cells: Any, column: Column, markers: Sequence[str]) -> Any:
    """Spell each cell as the model does. One that was fitted elsewhere may have levels that are not tidy."""
    distinct = pc.unique(cells).drop_null()
    texts, known = distinct.to_pylist(), column.code_of
    if all(text in known for text in texts):
        return cells
    marks, level_of = set(map(tidy_cell, ["", *markers])), column.key_of_normalized
    spelled = []
    for text in texts:
        if text not in known and (text := tidy_cell(text)) not in known:
            near = str(level_of.get(normalized(text), text))
            text = None if text in marks else near if tidy_cell(near) == text else text
        spelled.append(text)
    return pa.array(spelled, cells.type).take(pc.index_in(cells, distinct))


def _series_of(cells: Any) -> Series:
    distinct = pc.unique(cells).drop_null()
    codes = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
    return Series("text", distinct.to_numpy(zero_copy_only=False), codes=codes)


def _arrow_of(series: Series) -> Any:
    values, missing = series.values, ~series.present()
    if series.holds == "date":
        distinct = pa.array((values // DAY).astype(np.int32), pa.date32(), mask=missing)
    elif series.holds in TEMPORAL:
        nanos = 0 if series.nanos is None else series.nanos
        unit, scale = ("ns", NANOS) if np.any(nanos % 1000) else ("us", 10**6)
        kinds = {"datetime": pa.timestamp(unit, series.zone), "time": pa.time64(unit)}
        ticks = values * scale + nanos // (NANOS // scale)
        distinct = pa.array(ticks, mask=missing).cast(kinds.get(series.holds, pa.duration(unit)))
    else:
        distinct = pa.array(values.astype(np.float64), mask=missing)
    codes: Any = series.codes
    return pa.chunked_array([distinct.take(pa.array(codes, mask=codes < 0))])


def _without(chunk: Any, marks: list[str]) -> Any:
    """Return a chunk of any type without the values that print as one of the marks."""
    plain = chunk.dictionary_decode() if pa.types.is_dictionary(chunk.type) else chunk
    if pa.types.is_binary(plain.type) or pa.types.is_large_binary(plain.type):
        found = pc.is_in(plain, pa.array([mark.encode() for mark in marks], plain.type))
    else:
        whole = [mark.removesuffix(".0") for mark in marks if pa.types.is_floating(plain.type)]
        found = pc.is_in(pc.utf8_trim_whitespace(plain.cast(pa.string())), pa.array(marks + whole))
    return chunk.take(pa.array(np.arange(len(chunk)), mask=found.to_numpy(zero_copy_only=False)))


def _masked(cells: Any, marks: Sequence[str]) -> Any:
    found = pc.is_in(cells, pa.array(sorted(set(marks)), cells.type))
    return pc.if_else(found, None, cells) if pc.any(found).as_py() else cells


def _has(cells: Any, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _is_text(cells: Any) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
