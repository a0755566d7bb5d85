"""Partial dependence by brute force: copy one row's cell down its column, predict, and average."""

from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector

from fastforest._input.columns.column import Column
from fastforest._input.columns.unseen import deferred_warnings
from fastforest._input.containers.table import Table, take
from fastforest._input.messages import caught_warnings
from fastforest._input.schema import Schema, TableLike
from fastforest._model.links import Floats
from fastforest._model.tables import dense
from fastforest.export._conditions import cell_texts

# The most frequent levels that are drawn for a category, and beside a curve.
MOST_LEVELS, MOST_WORDS = 20, 4


class Dependence(NamedTuple):
    """A column's grid, and the mean predictions there, with a row for each point."""

    column: Column
    # The points on an axis of numbers or times, as the engine has them. A category has none.
    points: Floats
    at_points: Floats
    # The cells that have no place on an axis: levels, words among numbers, and a missing value.
    levels: NDArray[Any]
    at_levels: Floats


def predictions(model: Any, X: TableLike) -> Floats:
    """Return a column for each class or output."""
    if is_classifier(model):
        predicted = model.predict_proba(X)
    else:
        predicted = model.score_samples(X) if is_outlier_detector(model) else model.predict(X)
    return np.column_stack(predicted if isinstance(predicted, list) else [predicted])


def dependence(model: Any, X: Any, at: int, scores: list[int], n_points: int, weights: Any) -> Dependence:
    """Sweep a column through its own cells, for some classes or outputs. `X` has the model's columns."""
    state, cells = model._fitted, dense(take(X, columns=[at]))
    # A column full of one rare cell would look misread. The caller reports on X itself.
    with caught_warnings(), deferred_warnings():
        # A bagged or boosted estimator of another library reads the cells itself.
        schema = state.schema.select([at]) if state.trees else Schema.learn(cells)[0]
        column, encoded = schema.column(0), dense(schema.encode(cells))
        numbers = encoded[:, 0]
        is_point = np.isfinite(numbers) & (column.kind not in ("nominal", "ordered", "boolean"))
        points = np.flatnonzero(is_point)[_quantile_rows(numbers[is_point], n_points)]
        texts, others = cell_texts(Table(cells).read(0, "X")), np.flatnonzero(~is_point)
        levels = others[_frequent_rows(texts[others], MOST_WORDS if len(points) else MOST_LEVELS)]
        swept = (predictions(model, _filled(X, at, row))[:, scores] for row in [*points, *levels])
        at_points, at_levels = np.split([np.average(own, 0, weights) for own in swept], [len(points)])
    # Levels with no order are sorted by effect. Those such as "week 12" have their number as a view.
    is_unordered = column.kind == "nominal" and not schema.views
    order = np.argsort((at_levels if is_unordered else encoded[levels])[:, -1], kind="stable")
    return Dependence(column, numbers[points], at_points, texts[levels[order]], at_levels[order])


def _quantile_rows(numbers: Floats, count: int) -> NDArray[np.intp]:
    """Return a row for each distinct number or, if there are more, for the middles of `count` equal parts."""
    rows = np.unique(numbers, return_index=True)[1]
    return rows if len(rows) <= count else rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def _frequent_rows(texts: NDArray[Any], count: int) -> NDArray[np.intp]:
    _, rows, counts = np.unique(texts, return_index=True, return_counts=True)
    return rows[np.argsort(-counts, kind="stable")[:count]]


def _filled(X: TableLike, position: int, row: int) -> TableLike:
    """Return a copy of the table in which all of a column has one row's cell, in the column's own type."""
    cells = take(take(X, columns=[position]), np.full(X.shape[0], row))
    if sparse.issparse(X):
        return sparse.hstack([X[:, :position], cells, X[:, position + 1 :]])
    if is_polars_dataframe(X):
        return X.with_columns(cells)
    if hasattr(X, "set_column"):  # Arrow.
        return X.set_column(position, cells.field(0), cells[0])
    X = X.copy()
    if is_pandas_dataframe(X):
        X.isetitem(position, cells.iloc[:, 0].array)
    else:
        X[list(cells.dtype.names) if cells.dtype.names else np.s_[:, [position]]] = cells
    return X
