"""Rows and columns of a table in its own library's form, for estimators that read the cells themselves."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from fastforest._input.containers.table import Table
from fastforest._input.schema import Schema, TableLike

Positions: TypeAlias = Sequence[int] | NDArray[np.integer[Any]] | None


def open_table(X: TableLike) -> tuple[Schema, Any]:
    """Return a training table's names and width, and the table in a form that `take` can index.

    The cells are not read, since each member estimator validates them.
    """
    table = Table(X)
    return Schema.of_header(table), _indexable(table)


def match_table(schema: Schema, X: TableLike) -> Any:
    """Return a later table with the training table's columns, in their order."""
    table = Table(X)
    positions = schema.match(table)
    return take(_indexable(table), columns=None if isinstance(positions, range) else positions)


def _indexable(table: Table) -> Any:
    X = table.source
    return X.tocsr() if issparse(X) and X.format not in ("csr", "csc") else X


def take(X: Any, rows: Positions = None, columns: Positions = None) -> Any:
    """Return some rows and columns of an opened table, as a table of its own library. None takes all."""
    if is_pandas_dataframe(X):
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
        # Imported late, since pyarrow is optional.
        from fastforest._input.containers.arrow_tables import take_rows

        return take_rows(values, rows)
    return _safe_indexing(values, rows)
