"""Columns of pandas frames."""

from typing import Any

import numpy as np
import pandas as pd

from fastforest._input import temporal
from fastforest._input.cells import NUMERIC_KINDS
from fastforest._input.containers import arrays
from fastforest._input.series import Series

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_ARROW_TEXT = pd.arrays.ArrowStringArray


def labels(frame: Any) -> list[Any]:
    """Return a frame's column labels."""
    index = frame.columns
    # pandas would take Arrow's strings one by one.
    if isinstance(names := index.values, _ARROW_TEXT) and None not in (texts := _peek_text(names)):
        return texts
    return index.tolist()


def columns(frame: Any) -> list[Any]:
    """Return the arrays behind a frame's columns."""
    # The public way builds a pandas Series for each column, which costs more than predicting a row.
    if hasattr(frame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [column.array for _, column in frame.items()]


def block(frame: Any, may_join: bool) -> Any:
    """Return a frame of one plain numeric type as an array, or a sparse frame as a matrix; otherwise None."""
    dtypes = {own.dtype for own in _blocks(frame)} or set(frame.dtypes.to_numpy())
    if not all(dtype.kind in NUMERIC_KINDS for dtype in dtypes):
        return None
    if all(isinstance(dtype, pd.SparseDtype) and _is_zero(dtype.fill_value) for dtype in dtypes):
        return frame.sparse.to_coo()
    if not may_join and len(_blocks(frame)) > 1:
        return None
    return frame.to_numpy() if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype) else None


def read(column: Any, where: str) -> Series:
    """Return the column of a NumPy or pandas array. `where` names it in errors."""
    if isinstance(column, pd.Categorical):
        levels = read(column.categories.array, f"the list of categories of {where}")
        return levels.indexed(column.codes, "ordered" if column.ordered else "nominal")
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        from fastforest._input.containers import arrow_tables

        return arrow_tables.read(column.__arrow_array__(), where)
    if isinstance(column, _NULLABLE):
        filled = column.to_numpy(column.dtype.numpy_dtype, na_value=0)
        return arrays.with_missing(filled, column.isna(), where)
    if isinstance(column, pd.arrays.PeriodArray):
        column = column.to_timestamp()
    if isinstance(column, pd.arrays.DatetimeArray) and column.tz is not None:
        return temporal.from_numpy(np.asarray(column.tz_convert(None)), where, temporal.zone_name(column.tz))
    return arrays.read(np.asarray(column), where)


def peek(column: Any) -> list[Any] | None:
    """Return a short column's cells, or None if Python objects would misrepresent them."""
    if isinstance(column, np.ndarray):
        return arrays.peek(column)
    if isinstance(column, _ARROW_TEXT):
        return _peek_text(column)
    return [None if (cell := column[row]) is pd.NA else cell for row in range(len(column))]


def peek_all(frame: Any) -> list[list[Any] | None]:
    """Return `peek` of each of a short frame's columns."""
    if not (blocks := _blocks(frame)):
        return list(map(peek, columns(frame)))
    found: list[Any] = [None] * len(frame.columns)
    for own in blocks:
        values, positions = own.values, own.mgr_locs.indexer
        if type(values) is _ARROW_TEXT:
            cells: Any = [_peek_text(values)]
        elif type(values) is not np.ndarray or (cells := arrays.peek(values)) is None:
            cells = [peek(own.iget(index)) for index in range(len(own.mgr_locs))]
        if type(positions) is slice:
            found[positions] = cells
        else:
            for position, column in zip(positions.tolist(), cells, strict=True):
                found[position] = column
    return found


def _blocks(frame: Any) -> Any:
    """Return the groups of columns in which pandas keeps a frame, or none if they cannot be had."""
    return getattr(getattr(frame, "_mgr", None), "blocks", ())


def _peek_text(column: Any) -> list[Any]:
    chunked = column.__arrow_array__()
    return (chunked.chunk(0) if chunked.num_chunks == 1 else chunked).to_pylist()


def _is_zero(fill_value: Any) -> bool:
    return fill_value is not pd.NA and fill_value == 0
