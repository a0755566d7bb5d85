"""Arrays of any element type, and their conversion to floats with NaN for a missing value."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input.messages import warn

Floats = NDArray[np.floating[Any]]

NUMERIC_KINDS = "biuf"
# float64 represents every integer up to this size.
EXACT_INTEGERS = 2**53
# It distinguishes all decimals of up to this many digits.
EXACT_DIGITS = 15


def as_array(values: Any, name: str) -> NDArray[Any]:
    """Return the argument called `name` as a plain array, with no cell changed on the way."""
    if type(values) is np.ndarray:
        return values
    if issparse(values):
        raise TypeError(f"{name} is sparse, and only X may be. Pass {name}.toarray().")
    if isinstance(values, np.ma.MaskedArray) and np.ma.getmaskarray(values).any():
        blank: Any = np.nan if values.dtype.kind == "f" else None
        return np.where(np.ma.getmaskarray(values), blank, values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular. Give every row the same length.") from error
    if isinstance(values, list | tuple) and _may_have_changed_cells(array):
        return np.array(values, dtype=object)
    return array


def _may_have_changed_cells(array: NDArray[Any]) -> bool:
    # In a mixed list, NumPy makes text of numbers and of NaN, and rounds integers that stand beside floats.
    if array.dtype.kind == "f" and array.itemsize >= 8:
        return bool((np.abs(array) >= EXACT_INTEGERS).any())
    return array.dtype.kind in "US"


def is_missing(cell: Any) -> bool:
    """Return whether a cell is None, NaN, NaT or pandas' NA."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def is_number_type(cell_type: type) -> bool:
    """Return whether cells of this type are real numbers or booleans."""
    return issubclass(cell_type, Real | Decimal | np.bool_) and not issubclass(cell_type, np.timedelta64)


def float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Return float32 if it represents every value of `dtype`, and float64 otherwise."""
    narrow = dtype.kind in NUMERIC_KINDS and dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.float32 if narrow else np.float64


def as_floats(column: NDArray[Any], where: str) -> Floats:
    """Return one column as floats. `where` names it in errors."""
    kind = column.dtype.kind
    if kind in NUMERIC_KINDS:
        return column.astype(float_type(column.dtype), copy=False)
    if kind == "c":
        raise complex_error(where)
    if kind in "mM":
        raise TypeError(f"{where} holds dates or durations ({column.dtype}). Convert them to numbers.")
    cells = column.tolist()
    if not all(map(is_number_type, set(map(type, cells)))):
        cells = [_as_number(cell, where, row) for row, cell in enumerate(cells)]
    return as_float64(cells, where)


def complex_error(where: str) -> ValueError:
    """Return the error for complex numbers, which opens with scikit-learn's words."""
    return ValueError(f"Complex data not supported: {where} is complex. Pass its real part or its size.")


def as_float64(cells: list[Any], where: str) -> NDArray[np.float64]:
    """Return a list of numbers as an array, with NaN for None."""
    try:
        return np.array(cells, dtype=np.float64)
    except OverflowError as error:
        raise ValueError(f"{where} holds a number too large for float64. Scale it down.") from error


def _as_number(cell: Any, where: str, row: int) -> Any:
    if is_number_type(type(cell)):
        return cell
    if isinstance(cell, str | bytes):
        raise ValueError(f"{where} holds text ({cell!r}, row {row}). Encode it as numbers.")
    if np.ndim(cell) == 0 and is_missing(cell):
        return np.nan
    raise TypeError(
        f"{where} holds a {type(cell).__name__} (row {row}). Each cell of this argument must be neither a "
        "string nor another object, but a number or a missing value."
    )


def may_round(values: NDArray[Any]) -> bool:
    """Return whether float64 might be unable to distinguish some of these values."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return int(values.max()) > EXACT_INTEGERS or int(values.min()) < -EXACT_INTEGERS
    return values.dtype.kind == "O" or values.itemsize > 8


def warn_if_merged(column: NDArray[Any], floats: Floats, where: str) -> None:
    """Warn if distinct values of `column` became one value in `floats`."""
    if not may_round(column):
        return
    present = ~np.isnan(floats)
    # NumPy's integers compare with floats as floats. Python's compare exactly.
    distinct = {cell.item() if isinstance(cell, np.integer) else cell for cell in column[present].tolist()}
    n_lost = len(distinct) - len(np.unique(floats[present]))
    if n_lost > 0:
        warn(
            f"{where} has values too close for float64 to tell apart: {len(distinct)} distinct values became "
            f"{len(distinct) - n_lost}, and no split can part those that merged. Subtract an offset from it."
        )
