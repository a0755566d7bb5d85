"""An encoded table, in the form or the pieces that a pass over it needs."""

from collections.abc import Iterator
from typing import Any

from scipy.sparse import issparse

# Rows are taken in blocks, so that a rows x classes or rows x members table has about this many cells.
CELLS_AT_ONCE = 2**19


def by_rows(values: Any) -> Any:
    """Return the table in the form that the predictor walks, so that it is not converted at each call."""
    return values.tocsr() if issparse(values) else values


def by_columns(values: Any) -> Any:
    """Return the table in a form whose columns are quick to read."""
    return values.tocsc() if issparse(values) else values


def row_blocks(values: Any, width: int, n_cells: int | None = None) -> Iterator[Any]:
    """Yield the table in pieces, for work that takes `width` numbers a row."""
    n_rows, step = values.shape[0], max((n_cells or CELLS_AT_ONCE) // width, 1)
    if n_rows <= step:
        yield values
    else:
        yield from (values[row : row + step] for row in range(0, n_rows, step))
