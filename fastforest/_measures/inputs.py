"""The arguments of the measures, read through the one input path."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_polars_series
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import Target
from fastforest._input import cells
from fastforest._input.columns.encoding import encode_series
from fastforest._input.columns.learning import as_levels, learn_column
from fastforest._input.containers.table import Table
from fastforest._input.targets.labels import encode_labels
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.weights import eligible_rows, read_weights
from fastforest._measures.columns import level_branches
from fastforest._measures.impurity import Branches, Floats

Rows = NDArray[np.uint32] | None


def read_nominal(x: ArrayLike) -> tuple[Branches, int]:
    """Return the level of each value of one column, whatever its type, and the number of levels."""
    table = Table(_as_table(x))
    if table.n_columns != 1:
        raise ValueError(f"x must be one column, but has {table.n_columns}. Use rank_features for a table.")
    series = as_levels(table.read(0, "x"), "x")
    column, codes = learn_column(series, "x", nominal=True), np.full(table.n_rows, np.nan)
    if column.keys:
        encode_series(column, series, codes, "x")
    return level_branches(codes), max(len(column.keys), 1)


def read_classes(
    y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, *, allow_fractions: bool = True
) -> tuple[Target, Rows]:
    """Return the labels of the rows of positive weight, and those rows unless they are all."""
    outputs = split_outputs(y, n_rows)
    if len(outputs) != 1:
        raise ValueError(f"y must be one column of labels, but has {len(outputs)}. Measure each in turn.")
    classes, codes = encode_labels(outputs[0], allow_fractions)
    weights = read_relative_weights(sample_weight, n_rows)
    target, rows = Target(codes.reshape(-1, 1), (len(classes),), weights), eligible_rows(weights)
    return target if rows is None else target.take(rows), rows


def read_relative_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """Return weights scaled by a power of two to at most 1, so that no sum of them overflows."""
    weights = read_weights(sample_weight, n_rows)
    return None if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])


def count_rows(values: Any, name: str) -> int:
    """Return the length of a column, which must have one."""
    unordered = isinstance(values, str | bytes | set | frozenset | dict)
    if unordered or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise ValueError(
            f"{name} must hold a value for each row, but is of type {type(values).__name__}. "
            "Pass a list, an array or a series."
        )
    length = values.shape[0] if hasattr(values, "shape") else len(values)
    if not length:
        raise ValueError(f"{name} is empty. Give at least one row.")
    return int(length)


def read_probabilities(values: ArrayLike, name: str) -> Floats:
    """Return numbers from 0 to 1, in an array of any shape."""
    given = cells.as_array(values, name)
    numbers = cells.as_floats(given.reshape(-1), name).astype(np.float64)
    if not (inside := (numbers >= 0) & (numbers <= 1)).all():
        raise ValueError(f"{name} must be a probability, from 0 to 1, but holds {numbers[~inside][0]}.")
    return numbers.reshape(given.shape)


def _as_table(x: Any) -> Any:
    count_rows(x, "x")
    pd, pa = get_pandas(), get_pyarrow()
    if pd is not None and isinstance(x, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(x, copy=False).to_frame("x")
    if pa is not None and isinstance(x, pa.Array | pa.ChunkedArray):
        return pa.table({"x": x})
    if is_polars_series(x):
        return x.to_frame()
    if hasattr(x, "columns"):
        return x
    array = cells.as_array(x, "x")
    return array.reshape(-1, 1) if array.ndim == 1 else array
