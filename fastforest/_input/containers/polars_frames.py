"""Columns of Polars frames, read without pyarrow."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastforest._input import temporal
from fastforest._input.cell_loops import factorize_utf8
from fastforest._input.cells import EXACT_DIGITS
from fastforest._input.containers import arrays, objects
from fastforest._input.series import Declared, Series

# Text is joined this many rows at a time, since a string of Polars holds no more than 4 GB.
JOINED_ROWS = 2**14
_NUMPY_TYPES = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def read(column: pl.Series, where: str) -> Series:
    """Return the column of a Polars series. `where` names it in errors."""
    dtype = column.dtype
    if dtype.is_nested():
        raise objects.nested(where, dtype)
    if column.null_count() == len(column):
        return Series.blank(len(column))
    if dtype.is_float():
        return arrays.read(column.to_numpy(), where)
    if isinstance(dtype, _NUMPY_TYPES):
        return arrays.with_missing(*_filled(column), where)
    if isinstance(dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return objects.read_text(dtype.categories.to_list()).indexed(codes, "ordered")
    if isinstance(dtype, pl.String | pl.Categorical):
        # A Categorical's own codes belong to a pool of levels that other columns share.
        return _read_text(column.cast(pl.String), None if dtype == pl.String else "nominal")
    if dtype.is_temporal():
        return _read_temporal(column)
    if dtype.is_numeric():
        # Parsing the digits rounds as Python does. A direct cast may land on the next float.
        digits = column.cast(pl.String)
        if (digits.str.len_bytes() <= EXACT_DIGITS).all():
            return arrays.read(digits.cast(pl.Float64).to_numpy(), where)
    return objects.read(column.to_list(), where)


def peek(column: pl.Series) -> list[Any] | None:
    """Return a short column's cells, or None if Python objects would misrepresent them."""
    # Python's own types would drop nanoseconds.
    return None if column.dtype.is_temporal() else column.to_list()


def _filled(column: pl.Series) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    if not column.null_count():
        return column.to_numpy(), None
    return column.fill_null(strategy="zero").to_numpy(), column.is_null().to_numpy()


def _read_text(text: pl.Series, declared: Declared | None) -> Series:
    parts = (text.slice(start, JOINED_ROWS) for start in range(0, len(text), JOINED_ROWS))
    data = b"".join(part.str.join("").cast(pl.Binary).item() for part in parts)
    lengths, is_null = _filled(text.str.len_bytes())
    levels, codes = factorize_utf8(data, np.concatenate([[0], lengths], dtype=np.int64).cumsum(), is_null)
    return objects.read_text(levels).indexed(codes, declared)


def _read_temporal(column: pl.Series) -> Series:
    dtype = column.dtype
    ticks, missing = _filled(column.to_physical())
    if isinstance(dtype, pl.Datetime):
        return temporal.from_ticks("datetime", ticks, dtype.time_unit, missing, dtype.time_zone)
    if isinstance(dtype, pl.Duration):
        return temporal.from_ticks("duration", ticks, dtype.time_unit, missing)
    if isinstance(dtype, pl.Date):
        return temporal.from_ticks("date", ticks, "D", missing)
    return temporal.from_ticks("time", ticks, "ns", missing)
