"""Frames and arrays as runs of whole rows: opening them, taking their rows, and joining several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import scipy.sparse
from dask import is_dask_collection
from dask.dataframe.dispatch import concat
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from fastforest._input.containers.table import take

# A digest looks at about this many rows, which is enough to notice a partition that comes out shuffled.
DIGEST_ROWS = 32


class PartitionDigest(NamedTuple):
    """A fingerprint, to check that a partition is the same when it is computed again."""

    n_rows: int
    checksum: int


def is_partitioned(data: Any, name: str) -> bool:
    """Return whether `data` is a Dask frame, series or array, after refusing Dask's other objects."""
    if isinstance(data, dd.DataFrame | dd.Series | da.Array):
        return True
    if is_dask_collection(data) or type(data).__name__ == "Future":
        raise TypeError(
            f"{name} is a {type(data).__name__}, but must be a Dask frame or array, or be in memory. "
            "Wrap it with dask.dataframe.from_delayed or dask.array.from_delayed."
        )
    return False


def in_whole_rows(array: Any, name: str) -> Any:
    """Return a Dask array whose chunks each hold whole rows."""
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} has shape {array.shape}, but must have one or two axes, the first for rows."
        )
    return array.rechunk({1: -1}) if array.numblocks[1:] > (1,) else array


def partitions(data: Any, name: str) -> list[Any]:
    """Return a Dask frame's, series's or array's runs of rows, as delayed objects."""
    # Optimised apart, X and y would each run a shuffle or a random step that they share, to different ends.
    if isinstance(data, da.Array):
        return list(in_whole_rows(data, name).to_delayed(optimize_graph=False).ravel())
    return data.to_delayed(optimize_graph=False)


def count_rows(data: Any) -> int:
    """Return the length of anything in memory that has rows."""
    return data.shape[0] if scipy.sparse.issparse(data) else len(data)


def take_rows(data: Any, rows: NDArray[np.intp]) -> Any:
    """Return a copy of some rows of a table, a target or weights, in their own library's type."""
    if scipy.sparse.issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, np.ndarray | pd.api.extensions.ExtensionArray | pd.Index):
        return data[rows]
    return take(data, rows) if hasattr(data, "columns") else _safe_indexing(data, rows)


def join(parts: Sequence[Any]) -> Any:
    """Return runs of rows end to end."""
    # An empty partition's types are often a mere guess, and would spoil the others'.
    parts = [part for part in parts if count_rows(part)] or parts[:1] if len(parts) > 1 else parts
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], pd.DataFrame | pd.Series | pd.Index):
        return concat(list(parts), uniform=True)  # It keeps categories whose partitions differ in levels.
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)


def digest(part: Any) -> PartitionDigest:
    """Return a partition's length, and a checksum of a few rows that are spread through it."""
    n_rows = count_rows(part)
    few = take_rows(part, np.arange(0, n_rows, n_rows // DIGEST_ROWS + 1))
    if scipy.sparse.issparse(few):
        few = few.data
    if isinstance(few, np.ndarray) and few.dtype.names:
        few = pd.DataFrame(few)
    if isinstance(few, np.ndarray):
        cells = np.ma.filled(few).ravel()
        hashes = pd.util.hash_array(cells if cells.dtype.kind in "biuf" else cells.astype(str).astype(object))
    else:
        hashes = pd.util.hash_pandas_object(few, index=False, categorize=False).to_numpy()
    return PartitionDigest(n_rows, hash(tuple(hashes.tolist())))
