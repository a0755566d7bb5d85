"""A table's cells as plots show them: as text, and as positions on an axis."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input import temporal
from fastforest._input.columns.column import Column
from fastforest._input.containers.table import Table
from fastforest._input.schema import Schema, TableLike, Values
from fastforest._input.series import TEMPORAL, Series
from fastforest._model.links import Floats
from fastforest.export._conditions import number_text

MISSING = "missing"
# The value of second 0 on an axis, and the seconds in its unit: years for a date, and hours for a time.
_YEAR = 365.2425 * temporal.DAY
_SCALES = {"date": (1970, _YEAR), "datetime": (1970, _YEAR), "time": (0, 3600), "duration": (0, 1)}


def dense(X: TableLike) -> TableLike:
    """Return a sparse matrix as an array, and any other table as it is."""
    return X.toarray() if issparse(X) else X


def display_names(parameter: str, given: Iterable[Any] | None, own: list[str], noun: str) -> list[str]:
    """Return the names that the user gave to some columns or rows, or else their own."""
    names = own if given is None else [given] if isinstance(given, str) else list(map(str, given))
    if len(names) != len(own):
        raise ValueError(f"{parameter} has {len(names)} names for {len(own)} {noun}. Give one for each.")
    return names


def cell_texts(series: Series) -> NDArray[Any]:
    """Return each row's cell as text. It is the table's own, since an unseen level has no code."""
    series = series.factorized()
    present, texts = series.present(), np.full(len(series.values), MISSING, object)
    if series.holds in TEMPORAL:
        written = (temporal.as_text(series.holds, key, series.zone) for key in series.keys(present))
        texts[present] = [text.removesuffix(" 00:00:00") for text in written]
    else:
        values = series.values[present]
        texts[present] = list(map(_text, values.astype(bool) if series.holds == "boolean" else values))
    return series.spread(texts, MISSING)


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        # Converting through text keeps a float32 from gaining spurious digits.
        return number_text(float(str(value)), 3)
    return repr(MISSING) if value == MISSING else str(value)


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


def shap_cells(schema: Schema, X: TableLike, encoded: Values) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Return an Explanation's `data`, to place and colour by, and its `display_data`, to print.

    shap's plots fail on a date, and on text that has a missing value among it. They give an axis a tick for
    each distinct cell if the printed form is text, and leave a column grey if it cannot be read as numbers.
    A table of numbers needs no `display_data`.
    """
    numbers, table = np.array(dense(encoded)[:, : schema.n_columns]), Table(X)
    described = [at for at, own in schema.described.items() if at < schema.n_columns and own.kind != "empty"]
    if table.is_sparse or not described:
        return numbers, None
    data, shown, positions = numbers.astype(object), numbers.astype(object), schema.match(table)
    for at in described:
        series = table.read(positions[at], schema._where(at))
        data[:, at], shown[:, at] = _shap_column(schema.column(at), series, numbers[:, at].astype(np.float64))
    has_text = any(isinstance(cell, str) for cell in data[0])
    return data if has_text else data.astype(np.float64), shown


def _shap_column(column: Column, series: Series, numbers: Floats) -> tuple[Any, Any]:
    labels = cell_texts(series)
    if column.category and series.holds == "number":
        return series.filled(np.nan).astype(np.float64), labels
    if column.kind == "nominal":
        return labels, labels
    if column.kind in ("ordered", "boolean"):
        return numbers, labels
    if column.kind in _SCALES:
        zero, unit = _SCALES[column.kind]
        numbers = zero + (numbers + column.origin) / unit
    pairs = zip(numbers.tolist(), labels.tolist(), strict=True)
    is_plain = column.kind == "number"
    return numbers, [at if is_plain and not math.isnan(at) else Labelled.of(at, label) for at, label in pairs]
