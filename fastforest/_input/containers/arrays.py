"""Columns of NumPy arrays (plain, masked or structured), and SciPy sparse matrices."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastforest._input import cells, temporal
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
    """Return a short column's cells, or None if Python objects would misrepresent them."""
    # As Python objects, nanosecond timestamps become integers.
    return column.tolist() if column.dtype.kind in "biufOUT" else None


def read_sparse(X: Any, *, training: bool) -> Any:
    """Return a CSR or CSC array of floats, with sorted indices and no duplicates. It may share X's arrays."""
    if X.dtype.kind == "c":
        raise cells.complex_error("X")
    if X.dtype.kind not in cells.NUMERIC_KINDS:
        raise TypeError(f"X is sparse and holds {X.dtype}. A sparse matrix must hold numbers or booleans.")
    matrix = _checked(X if X.format in ("csr", "csc") else _compressed(X))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if training and matrix.nnz and cells.may_round(matrix.data):
        _warn_if_merged(matrix.tocsc())
    matrix.data = matrix.data.astype(cells.float_type(matrix.dtype), copy=False)
    return matrix


def _compressed(X: Any) -> Any:
    try:
        entries = X.tocoo()
        # The constructor checks the coordinates, which the conversion would trust.
        return sparse.coo_array((_plain(entries.data), (entries.row, entries.col)), shape=X.shape).tocsr()
    except ValueError as error:
        raise _damaged(str(error)) from error


def _checked(X: Any) -> Any:
    # SciPy's `check_format` would double the time to predict one row.
    n_lines, length = X.shape if X.format == "csr" else X.shape[::-1]
    starts, indices = X.indptr, X.indices
    if not (starts.dtype.kind == indices.dtype.kind == "i" and indices.ndim == X.data.ndim == 1):
        raise _damaged("its indices are not a flat array of integers")
    if starts.shape != (n_lines + 1,) or starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        raise _damaged("indptr does not rise from 0, or has the wrong length")
    n_stored = int(starts[-1])
    if n_stored > min(len(indices), len(X.data)):
        raise _damaged("indptr points past the end of its data")
    indices = indices[:n_stored]
    if n_stored and not (indices.min() >= 0 and indices.max() < length):
        raise _damaged("an index lies outside its shape")
    # A new object works out afresh whether it is sorted. The user's may remember a stale answer.
    build = sparse.csr_array if X.format == "csr" else sparse.csc_array
    return build((_plain(X.data[:n_stored]), _plain(indices), _plain(starts)), shape=X.shape)


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def _damaged(reason: str) -> ValueError:
    return ValueError(f"X is not a valid sparse matrix: {reason}. Build it again from its entries.")


def _warn_if_merged(by_column: Any) -> None:
    floats = by_column.data.astype(np.float64)
    is_integer = by_column.dtype.kind in "iu"
    rounded = np.abs(floats) >= cells.EXACT_INTEGERS if is_integer else floats != by_column.data
    for position in np.unique(np.searchsorted(by_column.indptr, np.flatnonzero(rounded), side="right") - 1):
        stored = slice(*by_column.indptr[position : position + 2])
        cells.warn_if_merged(by_column.data[stored], floats[stored], f"column {position}")
