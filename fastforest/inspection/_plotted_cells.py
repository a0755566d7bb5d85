"""A table's cells in the forms that shap's plots take: one to place and colour by, and one to print.

Those plots fail on a date, and on text that has a missing value among it. They give an axis a tick for each
distinct cell if the printed form is text, and leave a column grey if it cannot be read as numbers.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input.columns.column import Column
from fastforest._input.containers.table import Table
from fastforest._input.schema import Schema, TableLike, Values
from fastforest._input.series import TEMPORAL, Series
from fastforest._model.links import Floats

MISSING = "missing"
SECONDS_A_YEAR = 365.2425 * 86_400


class Labelled(float):
    """A number on an axis, which is printed as the cell that it stands for."""

    label: str

    @classmethod
    def of(cls, number: float, label: str) -> Self:
        """Return the number with this label."""
        labelled = cls(number)
        labelled.label = label
        return labelled

    def __repr__(self) -> str:
        return self.label


def plotted_cells(schema: Schema, X: TableLike, encoded: Values) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Return an Explanation's `data` and `display_data`. A table of numbers needs only the first."""
    numbers = np.array((encoded.toarray() if issparse(encoded) else encoded)[:, : schema.n_columns])
    columns = {
        at: own for at, own in schema.described.items() if at < schema.n_columns and own.kind != "empty"
    }
    table = Table(X)
    if table.is_sparse or not columns:
        return numbers, None
    data, shown, positions = numbers.astype(object), numbers.astype(object), schema.match(table)
    for at, column in columns.items():
        series = table.read(positions[at], schema._where(at))
        data[:, at], shown[:, at] = _cells(column, series, numbers[:, at].astype(np.float64))
    has_text = any(isinstance(cell, str) for cell in data[0])
    return data if has_text else data.astype(np.float64), shown


def _cells(column: Column, series: Series, numbers: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
    labels = _labels(column, series, numbers)
    if column.category and series.holds == "number":
        return series.spread(np.where(series.present(), series.values.astype(float), np.nan), np.nan), labels
    if column.kind == "nominal":
        return labels, labels
    if column.kind in ("ordered", "boolean"):
        return numbers, labels
    if column.kind in ("date", "datetime"):
        numbers = 1970 + (numbers + column.origin) / SECONDS_A_YEAR
    elif column.kind in TEMPORAL:
        numbers = (numbers + column.origin) / (3600 if column.kind == "time" else 1)
    pairs = zip(numbers.tolist(), labels.tolist(), strict=True)
    is_plain = column.kind == "number"
    shown = [at if is_plain and not math.isnan(at) else Labelled.of(at, label) for at, label in pairs]
    return numbers, np.array(shown, object)


def _labels(column: Column, series: Series, numbers: Floats) -> NDArray[Any]:
    """Return each cell's text. It is the table's own where it can be, since an unseen level has no code."""
    if series.holds == "text" or (column.category and series.holds == "number"):
        texts = np.array([str(value) for value in series.values.tolist()], object)
        if series.holds == "number":
            texts[:] = [text.removesuffix(".0") for text in texts]
        return series.spread(np.where(series.present(), texts, MISSING), MISSING)
    distinct, rows = np.unique(numbers, return_inverse=True)
    written = [MISSING if math.isnan(at) else column.text_at(at).removesuffix(" 00:00:00") for at in distinct]
    return np.array(written, object)[rows]
