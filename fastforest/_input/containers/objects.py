"""Columns of Python objects, whose type is found by looking at the cells."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input import temporal
from fastforest._input.cell_loops import cell_types, factorize
from fastforest._input.cells import EXACT_INTEGERS, as_float64, complex_error, is_missing, is_number_type
from fastforest._input.series import PLURALS, Holds, Series, common_type
from fastforest._input.text.shapes import MISSING_MARKS

# pandas' types are matched by name, since it may not be installed.
_BY_NAME: dict[str, Holds] = {
    "NoneType": "nothing",
    "NAType": "nothing",
    "NaTType": "nothing",
    "MaskedConstant": "nothing",
    "Interval": "text",
    "Period": "datetime",
}
_BY_CLASS: dict[Any, Holds] = {
    bool | np.bool_: "boolean",
    str | bytes | UUID: "text",
    datetime | np.datetime64: "datetime",
    date: "date",
    time: "time",
    timedelta | np.timedelta64: "duration",
}


def read(cells: list[Any], where: str) -> Series:
    """Return the column of these cells. `where` names it in errors."""
    types = cell_types(cells)
    found = set(map(_holds, types))
    if None in found:
        raise _unreadable(cells, where)
    if found <= {"nothing", "number", "boolean"}:
        return _read_numbers(cells, types, where)
    # Two timestamps in the hour that the clocks repeat compare equal, so they must not be merged.
    distinct, codes = (cells, np.arange(len(cells))) if "datetime" in found else factorize(cells)
    if types == {str}:
        return read_text(distinct, codes)
    present = np.array([type(cell) is str or not _is_blank(cell) for cell in distinct])
    values = [cell for cell, keep in zip(distinct, present.tolist(), strict=True) if keep]
    codes = np.where(present, present.cumsum() - 1, -1)[codes]
    kinds = {_holds(cell_type) or "nothing" for cell_type in cell_types(values)}
    if kinds == {"text"}:
        return read_text([cell if type(cell) is str else _as_text(cell) for cell in values], codes)
    holds: Holds = "nothing"
    for kind in kinds - {"text"}:
        if (common := common_type(holds, kind)) is None:
            raise mixture(cells, where)
        holds = common
    if "text" in kinds:
        return _read_among_text(values, where).indexed(codes)
    if holds in ("nothing", "number", "boolean"):
        return _read_numbers(values, cell_types(values), where).indexed(codes)
    return _read_temporal(holds, values, where).indexed(codes)


def read_text(cells: ArrayLike, codes: NDArray[Any] | None = None) -> Series:
    """Return the column of cells that are all known to be `str`, or whose row i is ``cells[codes[i]]``."""
    return Series("text", np.array(cells, dtype=object), codes=codes)


def nested(where: str, dtype: object) -> TypeError:
    """Return the error for a column of lists or records."""
    return TypeError(f"{where} holds several values a row ({dtype}). Give each a column of its own.")


def _classify(cell_type: type) -> Holds | None:
    if cell_type.__name__ in _BY_NAME:
        return _BY_NAME[cell_type.__name__]
    for classes, holds in _BY_CLASS.items():
        if issubclass(cell_type, classes):
            return holds
    return "number" if is_number_type(cell_type) else None


_holds: Callable[[type], Holds | None] = lru_cache(maxsize=256)(_classify)


def _is_blank(cell: Any) -> bool:
    return _holds(type(cell)) == "nothing" or is_missing(cell)


def _read_among_text(values: list[Any], where: str) -> Series:
    """Return numbers or times that have text among them, as a spreadsheet's do. They are never made text."""
    is_text = np.array([_holds(type(cell)) == "text" for cell in values])
    cells = np.array(values, dtype=object)
    cells[is_text] = list(map(_as_text, cells[is_text]))
    found = read(cells[~is_text].tolist(), where)
    places = (~is_text).cumsum() - 1
    typed = replace(found, codes=None).take(places if found.codes is None else found.codes[places])
    typed = replace(typed, missing=is_text)
    if all(text.strip().lower() in MISSING_MARKS for text in cells[is_text]):
        return typed
    return Series("text", cells, typed=typed)


def _read_numbers(cells: list[Any], types: set[type], where: str) -> Series:
    if blanks := {cell_type for cell_type in types - {type(None)} if _holds(cell_type) == "nothing"}:
        cells = [None if type(cell) in blanks else cell for cell in cells]
    floats = as_float64(cells, where)
    missing = np.isnan(floats)
    if types & {bool, np.bool_}:
        n_booleans = sum(map({bool, np.bool_}.__contains__, map(type, cells)))
        if n_booleans + missing.sum() == len(cells):
            return Series("boolean", floats)
    if types - blanks <= {float, int, bool, type(None)} and not (np.abs(floats) >= EXACT_INTEGERS).any():
        return Series("number", floats)
    # The cells are kept, since the floats may have lost digits.
    return Series("number", np.array(cells, dtype=object), missing)


def _read_temporal(holds: Holds, cells: list[Any], where: str) -> Series:
    zone = None
    if holds == "datetime":
        zones = [getattr(cell, "tzinfo", None) for cell in cells]
        if 0 < zones.count(None) < len(zones):
            raise ValueError(
                f"{where} mixes timestamps that have a time zone with some that have none "
                f"({cells[zones.index(None)]}). Give them all one."
            )
        zone = None if zones[0] is None else temporal.zone_name(zones[0])
    seconds, nanos = np.array([temporal.split_cell(cell, where) for cell in cells], dtype=np.int64).T
    return Series(holds, seconds, None, nanos if nanos.any() else None, zone)


def _as_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "surrogateescape")
    if isinstance(cell, str):
        # An enum member's str() is its name, though it equals its value.
        return str.__str__(cell)
    if isinstance(cell, UUID):
        return str(cell)
    # pandas turns an interval's whole ends into floats when a column has missing values.
    left, right = (str(end).removesuffix(".0") for end in (cell.left, cell.right))
    return f"{'[' if cell.closed_left else '('}{left}, {right}{']' if cell.closed_right else ')'}"


def _unreadable(cells: list[Any], where: str) -> Exception:
    row, cell = next((row, cell) for row, cell in enumerate(cells) if _holds(type(cell)) is None)
    if isinstance(cell, complex | np.complexfloating):
        return complex_error(where)
    # scikit-learn's checks look for "argument must be", "string" and "number", in that order.
    return TypeError(
        f"{where} holds a {type(cell).__name__} (row {row}). Each cell of this argument must be a single "
        "string, number, boolean, date, time or duration, or be missing. Convert the column, or drop it."
    )


def mixture(cells: list[Any], where: str) -> ValueError:
    """Return the error for cells of types that cannot share a column."""
    rows = ((row, _holds(type(cell)) or "nothing") for row, cell in enumerate(cells) if not _is_blank(cell))
    first = next(rows)
    other = next(found for found in rows if common_type(first[1], found[1]) is None)
    both = " and ".join(f"{PLURALS[holds]} ({cells[row]!r}, row {row})" for row, holds in (first, other))
    return ValueError(f"{where} mixes {both}. Make the stray cells missing values, or make them all text.")
