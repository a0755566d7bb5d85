"""From a column's data to the engine's floats, given its description."""

from collections.abc import Callable
from itertools import repeat
from math import nan
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input import cells, temporal
from fastforest._input.columns.column import Column
from fastforest._input.containers import arrays, objects
from fastforest._input.messages import warn
from fastforest._input.series import PLURALS, TEMPORAL, Series, common_type

# The only rows of a table to encode, or None for all.
Rows: TypeAlias = NDArray[np.uint32] | None

# float32 represents every integer up to this size.
FLOAT32_INTEGERS = 2**24

ENGINE_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


def encode_block(block: Any, *, training: bool, where: Callable[[int], str], rows: Rows = None) -> Any:
    """Return a numeric array or a sparse matrix as the engine reads it, with no copy if it will do."""
    if issparse(block):
        matrix = arrays.read_sparse(block, training=training)
        return matrix if rows is None else matrix[rows]
    block = block if rows is None else block[rows]
    if block.dtype in ENGINE_TYPES and block.flags.aligned:
        return block
    values = block.astype(cells.float_type(block.dtype))
    if training and cells.may_round(block):
        for position in range(block.shape[1]):
            cells.warn_if_merged(block[:, position], values[:, position], where(position))
    return values


def fits_float32(column: Column, series: Series) -> bool:
    """Return whether float32 is sure to represent this column's encoding exactly."""
    if column.category is not None or column.holds == "nothing" or series.holds in ("boolean", "nothing"):
        return True
    values = series.values
    if series.holds != "number" or not len(values):
        return False
    if cells.float_type(values.dtype) is np.float32:
        return True
    return values.dtype.kind in "iu" and max(-int(values.min()), int(values.max())) <= FLOAT32_INTEGERS


def encode_series(column: Column, series: Series, out: NDArray[Any], where: str) -> None:
    """Write a column's floats into `out`, with NaN for a missing value or an unseen level."""
    if column.holds == "nothing" or not check_type(column, series, where):
        out[:] = column.missing_code
        return
    if series.holds == "datetime" or column.holds == "datetime":
        _warn_if_one_has_a_zone(column, series, where)
    if column.category is not None and not column.code_of:
        out[:] = nan
        return
    if column.category is not None:
        series = series.factorized()
        present = series.present()
        floats = np.full(len(present), column.missing_code, dtype=out.dtype)
        floats[present] = list(map(column.code_of.get, series.keys(present), repeat(nan)))
    else:
        floats = temporal.seconds_after(column.origin, series) if series.holds in TEMPORAL else series.values
        if series.missing is not None:
            floats = np.where(series.missing, np.float64(nan), floats)
        elif series.codes is not None:
            floats = floats.astype(out.dtype)
    out[:] = series.spread(floats, column.missing_code)


def refuse_mixture(series: Series, where: str) -> None:
    """Refuse a column of text with other types in it, which is not read as numbers or times."""
    if series.typed is not None:
        raise objects.mixture(series.spread(series.values, None).tolist(), where)


def check_type(column: Column, series: Series, where: str) -> bool:
    """Refuse values of another type than the column held in fit. Return False if there are none to read."""
    refuse_mixture(series, where)
    if series.holds != "nothing" and common_type(column.holds, series.holds) is not None:
        return True
    # A column that is wholly missing may have been given any type.
    if (row := series.first_row()) is None:
        return False
    key = series.keys(np.array([row if series.codes is None else series.codes[row]]))[0]
    example = Column(series.holds, "nominal", (key,), series.zone).text_at(0)
    held, holds = PLURALS[column.holds], PLURALS[series.holds]
    raise ValueError(
        f"{where} held {held} in fit but now holds {holds} "
        f"({repr(example) if series.holds == 'text' else example}, row {row}). "
        f"Convert it to {held}, with a missing value wherever that cannot be done."
    )


def _warn_if_one_has_a_zone(column: Column, series: Series, where: str) -> None:
    if (column.zone is None) != (series.zone is None) and series.first_row() is not None:
        taken = "UTC" if series.reading.offset is None else column.zone
        warn(
            f"{where} had {column.zone or 'no time zone'} in fit but now has {series.zone or 'no time zone'}"
            f", so the times without one are taken to be in {taken}. Give both a zone, or neither."
        )
