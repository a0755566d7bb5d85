"""The columns that a model was fitted on, and the reading of tables against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._input import cells, frames
from fastforest._input.cells import Floats
from fastforest._input.messages import listing, warn

# An array, a list of rows, or a pandas, Polars or Arrow frame.
TableLike: TypeAlias = Any

ENGINE_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    n_columns : int
        How many there are.
    names : tuple of str or None
        Their names, if the table was a frame with names of text.
    """

    n_columns: int
    names: tuple[str, ...] | None = None

    @property
    def n_levels(self) -> NDArray[np.int32] | None:
        """The number of levels of each unordered column and 0 for the others, or None if there is none."""
        return None

    def extend(self, X: TableLike) -> tuple[Self, Floats]:
        """Return the schema with the new levels of a further training table appended, and that table."""
        return self, self.encode(X)

    def to_state(self) -> dict[str, Any]:
        """Return the schema as plain values and arrays."""
        return {"n_columns": self.n_columns, "names": None if self.names is None else list(self.names)}

    @classmethod
    def from_state(cls, state: Any) -> Self:
        """Return the schema that `to_state` described."""
        return cls(state["n_columns"], None if state["names"] is None else tuple(state["names"]))

    @classmethod
    def learn(
        cls, X: TableLike, categorical_features: Any = "from_dtype", n_threads: int = 1
    ) -> tuple[Self, Floats]:
        """Return the schema of a training table, and the table as the engine reads it."""
        labels = frames.column_labels(X)
        names = _text_names(labels)
        if labels is None:
            values = _read_array(_as_table(X), None, training=True)
        else:
            values = _read_frame(X, labels, labels, training=True)
        return cls(values.shape[1], names), values

    def encode(self, X: TableLike) -> Floats:
        """Return a later table as the engine reads it, with a frame's columns matched by name."""
        if (
            type(X) is np.ndarray
            and self.names is None
            and X.ndim == 2
            and X.shape[1] == self.n_columns
            and X.dtype in ENGINE_TYPES
            and X.flags.aligned
            and len(X)
        ):
            return X
        labels = frames.column_labels(X)
        if labels is None:
            table = _as_table(X)
            self._check_positions(table.shape[1])
            return _read_array(table, self.names, training=False)
        if self.names is None or not any(isinstance(label, str) for label in labels):
            self._check_positions(len(labels))
            return _read_frame(X, labels, labels, training=False)
        present = set(labels)
        if absent := [name for name in self.names if name not in present]:
            raise ValueError(
                f"X lacks columns that the model was fitted on: {listing(absent)}. "
                "Add them, filled with missing values if they are unknown."
            )
        return _read_frame(X, labels, list(self.names), training=False)

    def _check_positions(self, n_columns: int) -> None:
        # scikit-learn's checks and its users' warning filters look for the opening words of both messages.
        if n_columns != self.n_columns:
            raise ValueError(
                f"X has {n_columns} features, but fastforest is expecting {self.n_columns} features as "
                "input. Pass the columns that the model was fitted on, in the same order."
            )
        if self.names is not None:
            warn(
                "X does not have valid feature names, so its columns are taken to be in the order of "
                "feature_names_in_. Pass a frame to have them matched by name."
            )


def _text_names(labels: list[Any] | None) -> tuple[str, ...] | None:
    if labels is None:
        return None
    others = [label for label in labels if not isinstance(label, str)]
    if not others:
        return tuple(map(str, labels))
    if len(others) < len(labels):
        raise TypeError(
            f"Some of X's column names are text and some are not ({listing(others)}). "
            "Make them all text: X.columns = X.columns.astype(str)."
        )
    return None


def _as_table(X: TableLike) -> NDArray[Any]:
    table = cells.as_array(X, "X")
    if table.ndim == 0:
        raise ValueError(f"X must be a 2-D array, a list of rows or a frame, not a {type(X).__name__}.")
    if table.ndim != 2:
        raise ValueError(
            f"X must be 2-D, rows by columns, but has shape {table.shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one column, and X.reshape(1, -1) makes one row."
        )
    _check_not_empty(table.shape)
    return table


def _check_not_empty(shape: tuple[int, ...]) -> None:
    for size, noun in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(f"X is empty: it has 0 {noun} (shape={shape}) while a minimum of 1 is required.")


def _read_frame(frame: Any, labels: list[Any], wanted: list[Any], *, training: bool) -> Floats:
    _check_not_empty((len(frame), len(wanted)))
    if wanted == labels and (block := frames.uniform_block(frame)) is not None:
        return _read_array(block, wanted, training=training)
    return _read_columns(frames.columns(frame, wanted), wanted, training=training)


def _read_array(table: NDArray[Any], labels: Sequence[Any] | None, *, training: bool) -> Floats:
    if table.dtype in ENGINE_TYPES and table.flags.aligned:
        return table
    if table.dtype.kind in cells.NUMERIC_KINDS and not (training and cells.may_round(table)):
        return table.astype(cells.float_type(table.dtype))
    return _read_columns(list(table.T), labels or range(table.shape[1]), training=training)


def _read_columns(columns: list[NDArray[Any]], labels: Sequence[Any], *, training: bool) -> Floats:
    dtype = np.result_type(*{cells.float_type(column.dtype) for column in columns})
    values = np.empty((len(columns[0]), len(columns)), dtype=dtype, order="F")
    for position, (label, column) in enumerate(zip(labels, columns, strict=True)):
        where = f"column {label!r}"
        if column.ndim != 1:
            raise TypeError(f"{where} holds several values a row. Give each a column of its own.")
        values[:, position] = cells.as_floats(column, where)
        if training:
            cells.warn_if_merged(column, values[:, position], where)
    return values
