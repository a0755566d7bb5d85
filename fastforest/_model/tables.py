"""An encoded table, in the form or the pieces that a pass over it needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

# Rows are taken in blocks, so that a rows x classes or rows x members table has about this many cells.
CELLS_AT_ONCE = 2**19


def by_rows(values: Any) -> Any:
    """Return the table in the form that the predictor walks, so that it is not converted at each call."""
    return values.tocsr() if issparse(values) else values


def by_columns(values: Any) -> Any:
    """Return the table in a form whose columns are quick to read."""
    return values.tocsc() if issparse(values) else values


def dense(values: Any) -> Any:
    """Return a sparse matrix as an array, and any other table as it is."""
    return values.toarray() if issparse(values) else values


def read_column(values: Any, position: int, rows: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Return a column, or some of its rows, as contiguous float64."""
    column = values[:, [position]].toarray()[:, 0] if issparse(values) else values[:, position]
    return np.ascontiguousarray(column if rows is None else column[rows], dtype=np.float64)


def row_blocks(values: Any, width: int, n_cells: int | None = None) -> Iterator[Any]:
    """Yield the table in pieces, for work that takes `width` numbers a row."""
    n_rows, step = values.shape[0], max((n_cells or CELLS_AT_ONCE) // width, 1)
    if n_rows <= step:
        yield values
    else:
        yield from (values[row : row + step] for row in range(0, n_rows, step))
