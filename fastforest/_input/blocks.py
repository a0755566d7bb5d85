"""Tables that are stored as one block of numbers, which need no work column by column."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastforest._input import cells, sparse
from fastforest._input.column import BOOLEAN, EMPTY, Column

ENGINE_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
# So many rows rule out nearly every column that is not wholly missing.
FIRST_ROWS = 64


def read(block: Any, *, training: bool, where: Callable[[int], str]) -> Any:
    """Return a numeric array or a sparse matrix as the engine reads it, with no copy if it will do."""
    if issparse(block):
        return sparse.read(block, training=training)
    if block.dtype in ENGINE_TYPES and block.flags.aligned:
        return block
    values = block.astype(cells.float_type(block.dtype))
    if training and cells.may_round(block):
        for position in range(block.shape[1]):
            cells.warn_if_merged(block[:, position], values[:, position], where(position))
    return values


def describe(block: Any) -> dict[int, Column]:
    """Return the description of each column that is not simply one of numbers."""
    if block.dtype.kind == "b":
        return dict.fromkeys(range(block.shape[1]), BOOLEAN)
    if block.dtype.kind != "f" or issparse(block):
        return {}
    suspects = np.flatnonzero(np.isnan(block[:FIRST_ROWS]).all(axis=0)).tolist()
    return {position: EMPTY for position in suspects if np.isnan(block[:, position]).all()}
