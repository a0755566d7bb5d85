"""Columns of NumPy arrays: plain, masked or structured."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input import temporal
from fastforest._input.containers import objects
from fastforest._input.series import Series


def read(column: NDArray[Any], where: str) -> Series:
    """Return the column of a 1-D array. `where` names it in errors."""
    kind = column.dtype.kind
    if column.ndim != 1 or column.dtype.names:
        raise objects.nested(where, column.dtype)
    if isinstance(column, np.ma.MaskedArray):
        if kind in "biuf":
            return with_missing(np.asarray(column.data), np.ma.getmaskarray(column), where)
        # What lies under the mask may be anything, so it is never looked at.
        shown = ~np.ma.getmaskarray(column)
        return read(np.asarray(column.data)[shown], where).indexed(np.where(shown, shown.cumsum() - 1, -1))
    if kind in "biuf":
        return Series("boolean" if kind == "b" else "number", column)
    if kind in "mM":
        return temporal.from_numpy(column, where)
    return objects.read(column.tolist(), where)


def with_missing(column: NDArray[Any], missing: NDArray[np.bool_] | None, where: str) -> Series:
    """Return the column of numbers or booleans of which some are padding."""
    return replace(read(column, where), missing=missing)


def peek(column: NDArray[Any]) -> list[Any] | None:
    """Return a short column's cells, or None if they would not stand for its values."""
    # As Python objects, nanosecond timestamps become integers.
    return column.tolist() if column.dtype.kind in "biufOUT" else None
