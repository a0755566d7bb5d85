"""Whatever was passed as X, opened far enough to know its shape and its column labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe, is_polars_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._engine.python_threads import map_in_threads
from fastforest._input import cells
from fastforest._input.containers import arrays
from fastforest._input.limits import check_shape
from fastforest._input.messages import listing
from fastforest._input.series import Series

# An array, a list of rows, a sparse matrix, or a pandas, Polars or Arrow frame.
TableLike: TypeAlias = Any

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
        self._reader: Any = arrays
        self._columns: Any = None
        self.labels: list[Any] | None = None
        self.source = X = _opened(X)
        self._is_pandas = _is_pandas(X)
        shape: tuple[int, ...] = () if self._is_pandas else X.shape
        if self._is_pandas:
            self._reader = _reader("pandas_frames")
            self.labels = self._reader.labels(X)
            shape = len(X), len(self.labels)
        elif isinstance(X, np.ndarray):
            if X.dtype.names and X.ndim == 1:
                self.labels, shape = list(X.dtype.names), (len(X), len(X.dtype.names))
        elif isinstance(X, SeriesFrame):
            self._reader, self.labels = X, X.names
        elif is_polars_dataframe(X):
            self._reader, self.labels = _reader("polars_frames"), X.columns
        elif not issparse(X):
            self._reader, self.labels = _reader("arrow_tables"), X.schema.names
        check_shape(shape)
        self.n_rows, self.n_columns = shape
        if self.labels is not None and len(set(self.labels)) < len(self.labels):
            repeated = [label for label, count in Counter(self.labels).items() if count > 1]
            raise ValueError(f"X has duplicate column names: {listing(repeated)}. Give each its own name.")

    @property
    def is_sparse(self) -> bool:
        """Whether it is a SciPy sparse matrix, which has a block but no columns to read."""
        return issparse(self.source)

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
        return [self._reader.peek(self._column(position)) for position in positions]

    def read(self, position: int, where: str) -> Series:
        """Return one column. `where` names it in errors."""
        return self._reader.read(self._column(position), where)

    def read_many(self, positions: Sequence[int], wheres: Sequence[str], n_threads: int) -> list[Series]:
        """Return several columns. Arrow and Polars release the GIL while they hash text."""
        if n_threads < 2 or self._reader is arrays or self.n_rows * len(positions) < THREADED_CELLS:
            return list(map(self.read, positions, wheres))
        columns = list(zip(map(self._column, positions), wheres, strict=True))
        return map_in_threads(lambda column: self._reader.read(*column), columns, n_threads)

    def _column(self, position: int) -> Any:
        if self._reader is arrays:
            return self.source[:, position] if self.labels is None else self.source[self.labels[position]]
        if self._columns is None:
            X = self.source
            if self._is_pandas:
                self._columns = self._reader.columns(X)
            else:  # In Polars, `columns` are the names.
                self._columns = X.get_columns() if hasattr(X, "get_columns") else X.columns
        return self._columns[position]


@cache
def _reader(name: str) -> Any:
    return import_module(f"fastforest._input.containers.{name}")


def _is_pandas(X: object) -> bool:
    # Narwhals also knows of libraries that stand in for pandas, but takes as long as predicting a row.
    if (pandas := get_pandas()) is not None and isinstance(X, pandas.DataFrame):
        return True
    return not isinstance(X, np.ndarray) and is_pandas_dataframe(X)


def _opened(X: TableLike) -> Any:
    """Return `X` as an array, a sparse matrix, or a frame for which there is a reader."""
    if _is_pandas(X) or (isinstance(X, np.ma.MaskedArray) and (X.dtype.names or np.ma.is_masked(X))):
        return X
    if not isinstance(X, np.ndarray | list | tuple):
        if is_polars_dataframe(X) or issparse(X) or isinstance(X, SeriesFrame):
            return X
        if (pa := get_pyarrow()) is not None and isinstance(X, pa.Table | pa.RecordBatch):
            return X
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(
                f"X is a lazy frame ({type(X).__name__}), whose rows are not in memory. "
                "Load it first, with its collect() or compute() method or the like."
            )
        if isinstance(frame, nw.DataFrame):
            return frame.to_pandas() if frame.implementation.is_pandas_like() else frame.to_native()
    array = cells.as_array(X, "X")
    if array.ndim == 0:
        raise ValueError(f"X must be a 2-D array, a list of rows or a frame, not a {type(X).__name__}.")
    if array.dtype.kind in "mM" and isinstance(X, list | tuple) and isinstance(X[0], list | tuple):
        # NumPy makes durations of the integers that stand beside them.
        return np.array(X, dtype=object)
    return array
