"""From a column's data to the engine's floats, given its description."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from itertools import repeat
from math import nan
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input import cells, temporal
from fastforest._input.columns.column import Column
from fastforest._input.containers import sparse
from fastforest._input.messages import warn
from fastforest._input.series import NANOS, PLURALS, TEMPORAL, Series, common_type
from fastforest._input.text.errors import AmbiguousTextError, StrayTextError
from fastforest._input.text.parsing import parse_as, strays_of

# The only rows of a table to encode, or None for all.
Rows: TypeAlias = NDArray[np.uint32] | None

# float32 holds every integer up to this size.
FLOAT32_INTEGERS = 2**24

_NUMBER_CELLS = (float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_)
_TIME_CELLS = {"date": date, "datetime": datetime, "time": time, "duration": timedelta}
ENGINE_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


def encode_block(block: Any, *, training: bool, where: Callable[[int], str], rows: Rows = None) -> Any:
    """Return a numeric array or a sparse matrix as the engine reads it, with no copy if it will do."""
    if issparse(block):
        matrix = sparse.read(block, training=training)
        return matrix if rows is None else matrix[rows]
    block = block if rows is None else block[rows]
    if block.dtype in ENGINE_TYPES and block.flags.aligned:
        return block
    values = block.astype(cells.float_type(block.dtype))
    if training and cells.may_round(block):
        for position in range(block.shape[1]):
            cells.warn_if_merged(block[:, position], values[:, position], where(position))
    return values


def fits_float32(column: Column, series: Series) -> bool:
    """Return whether float32 is sure to hold this column's encoding exactly."""
    if column.category is not None or column.holds == "nothing" or series.holds in ("boolean", "nothing"):
        return True
    values = series.values
    if series.holds != "number" or not len(values):
        return False
    if cells.float_type(values.dtype) is np.float32:
        return True
    return values.dtype.kind in "iu" and max(-int(values.min()), int(values.max())) <= FLOAT32_INTEGERS


def parse_later(column: Column, series: Series, where: str, *, takes_strays: bool) -> tuple[Series, Series]:
    """Return a later table's text as the numbers or times that the column held in fit, and its strays."""
    parsed = parse_as(series, column.holds, column.decimal, column.date_format)
    if parsed.ambiguity:
        raise AmbiguousTextError(where, parsed.ambiguity)
    strays = strays_of(series, parsed)
    if parsed.n_strays and not takes_strays:
        row = strays.first_row() or 0
        raise StrayTextError(
            where, column, series.values[row if series.codes is None else series.codes[row]], row
        )
    return parsed.series, strays


def encode_series(column: Column, series: Series, out: NDArray[Any], where: str) -> None:
    """Write a column's floats into `out`, with NaN for a missing value or an unseen level."""
    if column.holds == "nothing" or not check_type(column, series, where):
        out[:] = column.missing_code
        return
    if series.holds == "datetime" or column.holds == "datetime":
        _warn_if_one_has_a_zone(column, series, where)
    if column.category is not None and not column.code_of:
        out[:] = nan
        return
    if column.category is not None:
        series = series.factorized()
        present = series.present()
        floats = np.full(len(present), column.missing_code, dtype=out.dtype)
        floats[present] = list(map(column.code_of.get, series.keys(present), repeat(nan)))
    else:
        floats = temporal.seconds_after(column.origin, series) if series.holds in TEMPORAL else series.values
        if series.missing is not None:
            floats = np.where(series.missing, np.float64(nan), floats)
        elif series.codes is not None:
            floats = floats.astype(out.dtype)
    out[:] = series.spread(floats, column.missing_code)


def plain_reading(column: Column) -> Any:
    """Return how `encode_plain` reads a column's cells."""
    if column.holds == "text" and not column.missing_is_level:
        return column.code_of
    return float if column.kind in ("number", "boolean") else None


def encode_cells(column: Column, given: list[Any]) -> list[Any] | None:
    """Return the floats of a few cells at little fixed cost, or None if they need `encode_series`."""
    holds, has_levels = column.holds, column.category is not None
    floats = []
    for cell in given:
        cell_type = type(cell)
        if cell_type is str and holds == "text":
            floats.append(column.code_of.get(cell, nan))
        elif cell is None or (cell_type is float and cell != cell):
            floats.append(column.missing_code)
        elif cell_type in _NUMBER_CELLS and holds in ("number", "boolean") and -(2**53) < cell < 2**53:
            floats.append(column.code_of.get(float(cell), nan) if has_levels else cell)
        elif not has_levels and _is_plain_time(column, cell):
            seconds, nanos = temporal.split_cell(cell, "")
            floats.append(seconds - column.origin + nanos / NANOS)
        else:
            return None
    return floats


def check_type(column: Column, series: Series, where: str) -> bool:
    """Refuse values of another type than the column held in fit. Return False if there are none to read."""
    if series.holds != "nothing" and common_type(column.holds, series.holds) is not None:
        return True
    # A column that is wholly missing may have been given any type.
    if (row := series.first_row()) is None:
        return False
    key = series.keys(np.array([row if series.codes is None else series.codes[row]]))[0]
    example = Column(series.holds, "nominal", (key,), series.zone).text_at(0)
    held, holds = PLURALS[column.holds], PLURALS[series.holds]
    raise ValueError(
        f"{where} held {held} in fit but now holds {holds} "
        f"({repr(example) if series.holds == 'text' else example}, row {row}). "
        f"Convert it to {held}, with a missing value wherever that cannot be done."
    )


def _is_plain_time(column: Column, cell: Any) -> bool:
    return (
        isinstance(cell, _TIME_CELLS.get(column.holds, ()))
        and cell == cell
        and (getattr(cell, "tzinfo", None) is None) == (column.zone is None)
        # pandas' timestamps can lie outside the years that Python's methods handle.
        and 1 <= getattr(cell, "year", 1) <= 9999
    )


def _warn_if_one_has_a_zone(column: Column, series: Series, where: str) -> None:
    if (column.zone is None) != (series.zone is None) and series.first_row() is not None:
        warn(
            f"{where} had {column.zone or 'no time zone'} in fit but now has {series.zone or 'no time zone'}"
            ", so the times without one are taken to be in UTC. Give both a zone, or neither."
        )
