"""Leaf values, which hold all outputs end to end, in the shapes that users see, and the best class."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray


def split_by_output(values: NDArray[np.float64], widths: Sequence[int]) -> list[NDArray[np.float64]]:
    """Return each output's columns, as contiguous arrays."""
    bounds = pairwise(accumulate(widths, initial=0))
    return [np.ascontiguousarray(values[:, start:stop]) for start, stop in bounds]


def stack_by_output(values: NDArray[np.float64], widths: Sequence[int]) -> NDArray[np.float64]:
    """Return an array of shape (n_rows, n_outputs, max(widths)), in which zeros pad the narrower outputs."""
    shape = (len(values), len(widths), max(widths))
    if min(widths) == max(widths):
        return values.reshape(shape)
    stacked = np.zeros(shape)
    stacked[:, np.arange(max(widths)) < np.array(widths)[:, np.newaxis]] = values
    return stacked


def first_best(shares: NDArray[np.float64], margin: float = 0.0) -> NDArray[np.intp]:
    """Return the index of each row's first share that is within `margin` of its largest."""
    if not margin:
        return shares.argmax(axis=1)
    return (shares >= shares.max(axis=1, keepdims=True) - margin).argmax(axis=1)


def best_classes(shares: Sequence[NDArray[np.float64]], margin: float = 0.0) -> NDArray[np.intp]:
    """Return `first_best` with a column for each output."""
    return np.column_stack([first_best(output, margin) for output in shares])
