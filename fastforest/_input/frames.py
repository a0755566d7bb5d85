"""Names and columns of pandas, Polars and Arrow frames."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_pyarrow_table
from numpy.typing import NDArray

from fastforest._input.cells import NUMERIC_KINDS
from fastforest._input.messages import listing


def column_labels(X: Any) -> list[Any] | None:
    """Return a frame's column labels, which must be distinct, or None if `X` is not a frame."""
    if isinstance(X, np.ndarray | list) or not (is_pandas_dataframe(X) or is_into_dataframe(X)):
        return None
    frame: Any = X
    labels = list(frame.column_names if is_pyarrow_table(X) else frame.columns)
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(f"X has duplicate column names: {listing(repeated)}. Give each column its own name.")
    return labels


def uniform_block(frame: Any) -> NDArray[Any] | None:
    """Return a pandas frame of one plain numeric type as an array, usually with no copy; otherwise None."""
    if is_pandas_dataframe(frame):
        dtypes = set(frame.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in NUMERIC_KINDS:
            return frame.to_numpy()
    return None


def columns(frame: Any, labels: Sequence[Any]) -> list[NDArray[Any]]:
    """Return the columns with these labels, each in its own type."""
    wrapped = nw.from_native(frame, eager_only=True)
    return [_values(wrapped.get_column(label)) for label in labels]


def _values(series: nw.Series[Any]) -> NDArray[Any]:
    # To make room for NaN, to_numpy would round wide integers before anything could notice.
    if series.dtype in (nw.Int64, nw.UInt64) and series.null_count():
        return np.array(series.to_list(), dtype=object)
    return series.to_numpy()
