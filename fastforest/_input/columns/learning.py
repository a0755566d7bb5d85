"""From a training column's data to its description."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input import cells, limits, temporal
from fastforest._input.columns.column import BOOLEAN, EMPTY, Column
from fastforest._input.columns.encoding import check_type, refuse_mixture
from fastforest._input.messages import listing, warn
from fastforest._input.series import TEMPORAL, Key, Series, common_type

# So many rows rule out nearly every column that is not wholly missing.
FIRST_ROWS = 64


def as_levels(series: Series, where: str) -> Series:
    """Return a column that is to be a category with codes, so that it is factorized only once."""
    if series.codes is None and len(series.values) > limits.MAX_LEVELS and series.values.dtype.kind != "O":
        # Counting the levels is many times quicker than numbering them.
        ordered = np.sort(series.values[series.present()])
        limits.check_levels(1 + int(np.count_nonzero(ordered[1:] != ordered[:-1])), where)
    return series.factorized()


def learn_block(block: Any) -> dict[int, Column]:
    """Describe each column of a numeric array or a sparse matrix that is not simply one of numbers."""
    if block.dtype.kind == "b":
        return dict.fromkeys(range(block.shape[1]), BOOLEAN)
    if block.dtype.kind != "f" or issparse(block):
        return {}
    suspects = np.flatnonzero(np.isnan(block[:FIRST_ROWS]).all(axis=0)).tolist()
    return {position: EMPTY for position in suspects if np.isnan(block[:, position]).all()}


def learn_column(series: Series, where: str, *, nominal: bool) -> Column:
    """Return the description of a column. With `nominal`, it is an unordered category, whatever its type."""
    refuse_mixture(series, where)
    used = series.used()
    if not used.any():
        return Column("nothing", "nominal") if nominal else EMPTY
    if nominal or series.declared == "nominal" or (series.declared is None and series.holds == "text"):
        # Sorted, and without unused levels, the codes depend on the values alone and not on their library.
        keys = sorted(_distinct(series, used, where))
        return Column(series.holds, "nominal", tuple(keys), series.zone)
    if series.declared == "conflicting":
        raise ValueError(
            f"{where} is an ordered category, but its chunks do not agree on one order of the levels. "
            "Give every chunk the same dictionary."
        )
    if series.declared == "ordered":
        # An unused level is kept, since its place in the order says how to treat it.
        keys = _distinct(series, series.present(), where)
        return Column(series.holds, "ordered", tuple(keys), series.zone)
    column = Column(series.holds, zone=series.zone, reading=series.reading)
    if series.holds in TEMPORAL and _merges_times(column, series):
        # Floats are densest near zero: from the middle of a span of 6 months they tell nanoseconds apart.
        seconds = series.values[used]
        column = replace(column, origin=(int(seconds.min()) + int(seconds.max())) // 2)
    _warn_if_merged(column, series, where)
    return column


def extend_column(column: Column, series: Series, where: str) -> Column:
    """Return the description that also covers further training data, and encodes the old data as before."""
    if column.holds == "nothing":
        return learn_column(series, where, nominal=column.category == "nominal")
    if column.category == "ordered" and column.n_dropped:
        if series.declared != "ordered" and series.used().any():
            raise ValueError(
                f"{where} was an ordered category that no tree tested, so its levels were not saved. "
                "Pass it as an ordered category again."
            )
        return learn_column(series, where, nominal=False)
    used = series.used()
    if not used.any():
        return column
    check_type(column, series, where)
    column = replace(column, holds=common_type(column.holds, series.holds) or column.holds)
    if column.category is None:
        _warn_if_merged(column, series, where)
        return column
    extended = column.with_levels(series.keys(used))
    if column.category == "ordered" and (new := extended.keys[len(column.keys) :]):
        levels = listing(replace(column, keys=new).levels)
        raise ValueError(
            f"{where} is an ordered category with new levels ({levels}), which the earlier trees cannot "
            "place. Declare every level before the first fit."
        )
    limits.check_levels(len(extended.keys), where)
    return extended


def _distinct(series: Series, chosen: NDArray[np.bool_], where: str) -> list[Key]:
    distinct = list(dict.fromkeys(series.keys(chosen)))
    limits.check_levels(len(distinct), where)
    return distinct


def _merges_times(column: Column, series: Series) -> bool:
    if series.nanos is None:
        return False
    used = series.used()
    floats, nanos = temporal.seconds_after(column.origin, series)[used], series.nanos[used]
    # This near the origin, floats are less than a microsecond apart.
    if np.abs(floats).max() < 2**32 and not (nanos % 1000).any():
        return False
    order = floats.argsort()
    return bool(((np.diff(floats[order]) == 0) & (np.diff(nanos[order]) != 0)).any())


def _warn_if_merged(column: Column, series: Series, where: str) -> None:
    if series.holds in TEMPORAL:
        if _merges_times(column, series):
            warn(
                f"{where} has times too close, for so long a span, for float64 to tell apart, and no split "
                "can part those that merged. Round it to microseconds, or add its fraction of a second as "
                "a column."
            )
    elif cells.may_round(series.values):
        values = series.values[series.used()]
        cells.warn_if_merged(values, values.astype(np.float64), where)
