"""A file's columns as `Series`, which the library then reads as it does a frame's.

A text file has no types, so its plain numerals are numbers, and true and false are booleans.
"""

import re
import unicodedata
from argparse import Namespace
from ast import literal_eval
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest._cli.output import as_text
from fastforest._engine.python_threads import map_in_threads
from fastforest._input.cells import EXACT_DIGITS
from fastforest._input.columns.learning import is_plain_text, word_mask
from fastforest._input.containers import arrow_tables, objects
from fastforest._input.containers.table import take_cells
from fastforest._input.schema import Schema
from fastforest._input.series import Parsed, Series
from fastforest._input.text.parsing import choose_amounts, choose_readings
from fastforest._input.text.reading import Reading, few
from fastforest._input.text.shapes import MISSING_MARKS

# An Arrow column, or a list of cells that each have their own type.
Cells: TypeAlias = Any

# A cast fails slowly, so it is first tried on this many cells.
TRIED_CELLS = 100
# The reading of a column of plain numerals is chosen from this many cells.
SAMPLED_CELLS = 2000
# The commonest of `MISSING_MARKS`, as they are written. A column with another takes the slow path.
_COMMON_MARKS = ("NA", "?", "NaN", "nan", "N/A", "NULL", "null", "None", "\\N", "#N/A")
_ESCAPE = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})")
_QUOTED = "^'(.*)'$"
_LEADING_ZERO = r"^[-+]?0\d"


def tidy_cell(cell: str) -> str:
    """Return a cell without spaces or single quotes around it, and with its accents composed."""
    cell = cell.strip()
    return unicodedata.normalize("NFC", re.sub(_QUOTED, r"\1", cell) if cell[:1] == "'" else cell)


def cell_text(cell: Any) -> str:
    """Return a cell of any type as a text file would have it."""
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell)


def written_cells(cells: Cells) -> list[str]:
    """Return a column's cells as the file has them, to copy to the output."""
    if isinstance(cells, list):  # A subclass of float prints its own spelling.
        return [cell_text(cell) if type(cell) is float else as_text(cell) for cell in cells]
    # As a Python float, a float32's 0.1 would be 0.10000000149011612.
    return list(map(as_text, (cells.cast(pa.string()) if cells.type == pa.float32() else cells).to_pylist()))


def to_text_column(cells: list[Any]) -> Any:
    """Return a list of cells as an Arrow column of text."""
    return pa.chunked_array([[None if cell is None else cell_text(cell) for cell in cells]], pa.string())


def clean_cells(cells: Cells, markers: Sequence[str], is_text: bool, kept: Collection[Any] = ()) -> Cells:
    """Return a column in which the markers are missing. What people wrote is tidied, but for `kept` texts."""
    # A message spells out a character that cannot be printed, and its marker is copied from there.
    marks = [*markers, *(_ESCAPE.sub(lambda found: literal_eval(f"'{found[0]}'"), text) for text in markers)]
    marks = [mark.strip() for mark in marks]
    blanks = {"", *marks, *map(tidy_cell, marks)}

    def tidied(text: str) -> str | None:
        tidy = tidy_cell(text)
        return None if tidy in blanks else text if text in kept else tidy

    if isinstance(cells, list):
        cells = [None if cell_text(cell) in blanks else cell for cell in cells] if marks else cells
        spelling = {text: tidied(text) for text in {cell for cell in cells if type(cell) is str}}
        return [spelling[cell] if type(cell) is str else cell for cell in cells] if spelling else cells
    if not is_text:
        if not marks:
            return cells
        return pa.chunked_array([_null_markers(own, marks) for own in cells.chunks], cells.type)
    if not kept:
        cells = pc.utf8_trim_whitespace(cells)
        if not pc.any(pc.starts_with(cells, "'")).as_py() and pc.all(pc.string_is_ascii(cells)).as_py():
            return _masked(cells, blanks)
    distinct = pc.unique(cells)
    return pa.array(map(tidied, distinct.to_pylist()), cells.type).take(pc.index_in(cells, distinct))


def to_series(cells: Cells, where: str) -> Series:
    """Return a column's data. A cell of another type than most, such as a date among numbers, is text."""
    if not isinstance(cells, list):
        return arrow_tables.read(cells, where)
    with suppress(ValueError):
        return objects.read(cells, where)
    types = [type(cell) for cell in cells if cell is not None and type(cell) is not str]
    usual = max(dict.fromkeys(types), key=types.count)
    cells = [cell if type(cell) is usual or cell is None else cell_text(cell) for cell in cells]
    return objects.read(cells, where)


def training_series(
    columns: Sequence[Cells], names: list[str], listed: Collection[int], options: Namespace, is_text: bool
) -> list[Series]:
    """Return a training file's columns, with the reading of their text. Those `listed` are categories."""
    mark = options.decimal or "."

    def read(at: int) -> tuple[Any, Series]:
        cells = columns[at]
        plain = _distinct_numerals(cells, options.decimal) if is_text and at not in listed else None
        if plain is not None:
            step = 1 + len(cells) // SAMPLED_CELLS
            cells = pa.chunked_array([chunk[::step] for chunk in cells.chunks])
        return plain, to_series(cells, f"column {names[at]!r}")

    plain, data = map(list, zip(*map_in_threads(read, range(len(columns)), pa.cpu_count()), strict=True))
    texts = [at for at, series in enumerate(data) if is_plain_text(series) and at not in listed]
    found = choose_readings([data[at] for at in texts], (), options.decimal, options.date_format)
    for at, parsed in zip(texts, found, strict=True):
        chosen = parsed.series.reading.decimal if parsed else None
        if plain[at] is not None and parsed and chosen not in (None, mark) and _contains(columns[at], mark):
            # The marks that the cast took for decimals are of thousands.
            data[at], plain[at] = to_series(columns[at], ""), None
            parsed = replace(choose_amounts(data[at], chosen), ambiguity=parsed.ambiguity)
        data[at] = _infer_written_type(data[at], parsed) if is_text else replace(data[at], parsed=parsed)
        if plain[at] is not None:
            data[at] = replace(data[at], reading=Reading(chosen == ",", chosen))
    return [
        own if cast is None else Series("number", cast, reading=own.reading)
        for own, cast in zip(data, plain, strict=True)
    ]


def prediction_series(cells: Cells, schema: Schema, at: int, markers: Sequence[str], is_text: bool) -> Series:
    """Return a later file's cells as a model takes its column at this position."""
    column, where = schema.column(at), schema._where(at)
    if column.holds != "text":
        cells = clean_cells(cells, markers, is_text)
        # A column with words needs the text of its numbers too, since 3.10 may be one.
        has_words = any(view.kind == "word" for view in schema._views_of.get(at, {}).values())
        may_cast = is_text and column.holds == "number" and not has_words
        numbers = _plain_numbers(cells, column.reading.decimal) if may_cast else None
        return to_series(cells if numbers is None else numbers, where)
    # A model that was fitted in Python may have levels that are not tidy.
    cells = clean_cells(cells, markers, is_text, column.code_of)
    if isinstance(cells, list):
        cells = to_text_column(cells)
    elif pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    return to_series(cells, where)


def _plain_numbers(cells: Any, decimal: str | None) -> Any:
    """Return the floats that the parser would find, by one cast. None unless all cells are plain numerals."""
    if decimal == ",":
        if _contains(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        _masked(cells[:TRIED_CELLS], _COMMON_MARKS).cast(pa.float64())
        numbers = _masked(cells, _COMMON_MARKS).cast(pa.float64())
        # This is false of NaN too.
        if pc.all(pc.less(pc.abs(numbers), 10.0**EXACT_DIGITS)).as_py():
            return numbers
    return None


def _distinct_numerals(cells: Any, decimal: str | None) -> Any:
    """Return `_plain_numbers` as an array, unless they lose something: a leading zero, or 3.10 beside 3.1."""
    if (numbers := _plain_numbers(cells, decimal)) is None:
        return None
    values = numbers.to_numpy(zero_copy_only=False)
    ordered = np.sort(values)[: len(values) - numbers.null_count]
    n_values = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if n_values < len(ordered):
        cells = _masked(pc.unique(cells), _COMMON_MARKS).drop_null()
        if n_values < len(cells):
            return None
    may_be_codes = not _contains(cells[:TRIED_CELLS], decimal or ".")
    return None if may_be_codes and pc.any(pc.match_substring_regex(cells, _LEADING_ZERO)).as_py() else values


def _infer_written_type(text: Series, parsed: Parsed | None) -> Series:
    """Return a text file's column, in which digits alone are amounts, as `read_csv` would have typed them."""
    if parsed is None:
        words = [word.lower() for word in text.values.tolist()] if len(text.values) < 20 else []
        if (found := set(words) - MISSING_MARKS) and found <= {"true", "false"}:
            truths = np.array([{"true": 1, "false": 0}.get(word, np.nan) for word in words], np.float32)
            return Series("boolean", truths, codes=text.codes)
    elif parsed.form in ("digits", "codes") and not any(parsed.series.reading.units):
        counts = text.counts()
        has_zeros = pc.match_substring_regex(pa.array(text.values, pa.string()), _LEADING_ZERO)
        n_lossy = counts[has_zeros.to_numpy(False) | word_mask(text, parsed, counts)].sum()
        if n_lossy <= (few(counts.sum()) if parsed.form == "codes" else 0):
            parsed = replace(parsed, form="amounts")
    return replace(text, parsed=parsed)


def _null_markers(chunk: Any, marks: list[str]) -> Any:
    """Return a chunk of any type without the values that print as one of the marks."""
    plain = chunk.dictionary_decode() if pa.types.is_dictionary(chunk.type) else chunk
    if pa.types.is_binary(plain.type) or pa.types.is_large_binary(plain.type):
        found = pc.is_in(plain, pa.array([mark.encode() for mark in marks], plain.type))
    else:
        whole = [mark.removesuffix(".0") for mark in marks if pa.types.is_floating(plain.type)]
        found = pc.is_in(pc.utf8_trim_whitespace(plain.cast(pa.string())), pa.array(marks + whole))
    return take_cells(chunk, pa.array(np.arange(len(chunk)), mask=found.to_numpy(zero_copy_only=False)))


def _masked(cells: Any, marks: Collection[str]) -> Any:
    found = pc.is_in(cells, pa.array(sorted(set(marks)), cells.type))
    return pc.if_else(found, None, cells) if pc.any(found).as_py() else cells


def _contains(cells: Any, mark: str) -> bool:
    return any(pc.any(pc.match_substring(own, mark)).as_py() for own in (cells[:TRIED_CELLS], cells))
