"""Whatever was passed as X: its shape and column labels, and its columns or rows when they are asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe, is_polars_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from fastforest._engine.python_threads import map_in_threads
from fastforest._input import cells
from fastforest._input.containers import arrays
from fastforest._input.messages import listing
from fastforest._input.series import Series

# An array, a list of rows, a sparse matrix, or a pandas, Polars or Arrow frame.
TableLike: TypeAlias = Any
Positions: TypeAlias = Sequence[int] | NDArray[np.integer[Any]] | None

# The largest table that the engine can index.
MAX_ROWS, MAX_COLUMNS = 2**30, 2**24
# With fewer cells, starting threads costs more than sharing out the columns saves.
THREADED_CELLS = 1_000_000
# Taking all of a short pandas frame's columns at once is about this much quicker than one by one.
PEEKED_PER_WANTED = 4


@dataclass(frozen=True)
class SeriesFrame:
    """A table whose columns are already `Series`, as the command line reads a file's."""

    names: list[str]
    columns: list[Series]

    def __len__(self) -> int:
        return self.columns[0].n_rows

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self), len(self.columns)

    def take(self, rows: NDArray[Any]) -> Self:
        """Return some rows."""
        return replace(self, columns=[series.take(rows) for series in self.columns])

    def read(self, column: Series, where: str) -> Series:
        """Return the column as it is. This frame is its own reader."""
        return column

    def peek(self, column: Series) -> None:
        """Return None, since the column is to be read."""


class Table:
    """A table of any library, whose columns are read on demand.

    Attributes
    ----------
    n_rows, n_columns : int
        Its shape, which is within the limits.
    source : array, sparse matrix or frame
        The table in its own library's form.
    labels : list or None
        Its distinct column labels, or None if it has none.
    """

    def __init__(self, X: TableLike) -> None:
        X, self._reader, self.labels = _opened(X)
        self.source, self._is_pandas = X, self._reader is not arrays and _is_pandas(X)
        shape: tuple[int, ...] = X.shape if self.labels is None else (len(X), len(self.labels))
        check_shape(shape)
        self.n_rows, self.n_columns = shape
        if self.labels is not None and len(set(self.labels)) < len(self.labels):
            repeated = [label for label, count in Counter(self.labels).items() if count > 1]
            raise ValueError(f"X has duplicate column names: {listing(repeated)}. Give each its own name.")

    @property
    def is_sparse(self) -> bool:
        """Whether it is a SciPy sparse matrix, which has a block but no columns to read."""
        return issparse(self.source)

    @property
    def indexable(self) -> Any:
        """The table in a form that `take` can index, for estimators that read the cells themselves."""
        return self.source.tocsr() if self.is_sparse and self.source.format != "csc" else self.source

    def block(self, *, may_join: bool = True) -> Any:
        """Return the table as one numeric array or sparse matrix, if it is stored so; otherwise None.

        Unless it `may_join` them, a frame whose dense columns lie apart gives None too.
        """
        X = self.source
        if self._reader is not arrays:
            return self._reader.block(X, may_join) if self._is_pandas else None
        if isinstance(X, np.ma.MaskedArray):
            return np.asarray(X.filled(np.nan)) if X.dtype.kind == "f" else None
        return X if X.dtype.kind in cells.NUMERIC_KINDS or issparse(X) else None

    def peek(self, positions: Sequence[int]) -> list[list[Any] | None]:
        """Return each of these short columns as Python objects, or None if it must be read."""
        if self._is_pandas and self.n_columns <= PEEKED_PER_WANTED * len(positions):
            return list(map(self._reader.peek_all(self.source).__getitem__, positions))
        return [self._reader.peek(self._columns[position]) for position in positions]

    def read(self, position: int, where: str) -> Series:
        """Return one column. `where` names it in errors."""
        return self._reader.read(self._columns[position], where)

    def read_many(self, positions: Sequence[int], wheres: Sequence[str], n_threads: int) -> list[Series]:
        """Return several columns. Arrow and Polars release the GIL while they hash text."""
        if n_threads < 2 or self._reader is arrays or self.n_rows * len(positions) < THREADED_CELLS:
            return list(map(self.read, positions, wheres))
        columns = [(self._columns[at], where) for at, where in zip(positions, wheres, strict=True)]
        return map_in_threads(lambda column: self._reader.read(*column), columns, n_threads)

    @cached_property
    def _columns(self) -> Any:
        X = self.source
        if self._reader is arrays:
            return X.T if self.labels is None else [X[label] for label in self.labels]
        if self._is_pandas:
            return self._reader.columns(X)
        return X.get_columns() if hasattr(X, "get_columns") else X.columns  # Polars' `columns` are names.


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a table that is not 2-D, is empty or is too large, before any of it is read."""
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, rows by columns, but has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one column, and X.reshape(1, -1) makes one row."
        )
    n_rows, n_columns = shape
    if not (n_rows and n_columns):
        noun = "feature(s)" if n_rows else "sample(s)"
        raise ValueError(f"X is empty: it has 0 {noun} (shape={shape}) while a minimum of 1 is required.")
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows, past the limit of {MAX_ROWS:,}. Fit on a sample, and predict in batches."
        )
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, past the limit of {MAX_COLUMNS:,}. Select fewer.")


@cache
def _reader(name: str) -> Any:
    return import_module(f"fastforest._input.containers.{name}")


def _is_pandas(X: object) -> bool:
    # Narwhals also knows of libraries that stand in for pandas, but takes as long as predicting a row.
    if (pandas := get_pandas()) is not None and isinstance(X, pandas.DataFrame):
        return True
    return is_pandas_dataframe(X)


def _opened(X: TableLike) -> tuple[Any, Any, list[Any] | None]:
    """Return `X` as an array, a sparse matrix or a frame, the reader of its columns, and their labels."""
    if not isinstance(X, np.ndarray | list | tuple):
        if _is_pandas(X):
            return X, (reader := _reader("pandas_frames")), reader.labels(X)
        if is_polars_dataframe(X):
            return X, _reader("polars_frames"), X.columns
        if (pa := get_pyarrow()) is not None and isinstance(X, pa.Table | pa.RecordBatch):
            return X, _reader("arrow_tables"), X.schema.names
        if isinstance(X, SeriesFrame):
            return X, X, X.names
        if issparse(X):
            return X, arrays, None
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(
                f"X is a lazy frame ({type(X).__name__}), whose rows are not in memory. "
                "Load it first, with its collect() or compute() method or the like."
            )
        if isinstance(frame, nw.DataFrame):  # One of those above in a wrapper, or another library's.
            return _opened(frame.to_pandas() if frame.to_native() is X else frame.to_native())
    is_masked = isinstance(X, np.ma.MaskedArray) and (X.dtype.names or np.ma.is_masked(X))
    array = X if is_masked else cells.as_array(X, "X")
    if array.ndim == 0:
        raise ValueError(f"X must be a 2-D array, a list of rows or a frame, not a {type(X).__name__}.")
    if array.dtype.kind in "mM" and isinstance(X, list | tuple) and isinstance(X[0], list | tuple):
        # NumPy makes durations of the integers that stand beside them.
        array = np.array(X, dtype=object)
    return array, arrays, list(array.dtype.names) if array.dtype.names and array.ndim == 1 else None


def take(X: Any, rows: Positions = None, columns: Positions = None) -> Any:
    """Return some rows and columns of an opened table, as a table of its own library. None takes all."""
    if _is_pandas(X):
        X = X if columns is None else X.iloc[:, np.asarray(columns)]
        return X if rows is None else X.iloc[np.asarray(rows)]
    if isinstance(X, np.ndarray) or issparse(X):
        X = X if rows is None else X[rows]
        if columns is None:
            return X
        return X[[X.dtype.names[at] for at in columns]] if X.dtype.names else X[:, columns]
    if rows is None and columns is None:
        return X
    if hasattr(X, "num_rows"):  # An Arrow table or record batch.
        X = X if columns is None else X.select(np.asarray(columns).tolist())
        return X if rows is None else take_cells(X, np.asarray(rows))
    frame = nw.from_native(X, eager_only=True)
    frame = frame if columns is None else frame[:, np.asarray(columns).tolist()]
    return (frame if rows is None else frame[np.asarray(rows)]).to_native()


def take_cells(values: Any, rows: NDArray[np.intp]) -> Any:
    """Return some rows of a column or a table, such as y or a fit parameter."""
    if type(values).__module__.startswith("pyarrow"):
        return _reader("arrow_tables").take_rows(values, rows)
    return _safe_indexing(values, rows)
