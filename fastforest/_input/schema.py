"""The columns that a model was fitted on, and the reading of tables against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._input.categorical import listed_positions
from fastforest._input.column import NUMBER, Column
from fastforest._input.encoding import ENGINE_TYPES, encode_block, encode_cells, encode_series, fits_float32
from fastforest._input.learning import as_levels, extend_column, learn_block, learn_column
from fastforest._input.limits import MAX_ROWS
from fastforest._input.messages import caught_warnings, listing, warn
from fastforest._input.series import Series
from fastforest._input.table import Table, TableLike
from fastforest._input.unseen import is_batched

__all__ = ["Schema", "TableLike", "UnseenCandidates", "Values"]

# What the engine reads: a 2-D array of float32 or float64, or a CSR or CSC array of them.
Values: TypeAlias = Any
# The categories of a later table that may be mostly unseen (of a short one, their cells), by position.
UnseenCandidates: TypeAlias = dict[int, Series | list[Any]]

# Up to here, a Python loop over a column's cells beats the fixed cost of array operations.
FEW_ROWS = 16


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    n_columns : int
        How many there are.
    names : tuple of str or None
        Their names, if the table was a frame with names of text.
    labels : tuple of str or None
        Their labels as text, if the table was a frame with labels of another type.
    described : mapping from int to Column
        The columns that are not simply numbers, by position. `column` gives any column.
    """

    n_columns: int
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    described: Mapping[int, Column] = field(default_factory=dict)

    @classmethod
    def of_header(cls, table: Table) -> Self:
        """Return the schema that has only a table's width and names. No cell is read."""
        return cls(table.n_columns, *_names_and_labels(table.labels))

    @classmethod
    def learn(
        cls, X: TableLike, categorical_features: Any = "from_dtype", n_threads: int = 1
    ) -> tuple[Self, Values]:
        """Return the schema of a training table, and the table as the engine reads it."""
        table = Table(X)
        schema = cls.of_header(table)
        listed = listed_positions(categorical_features, table.n_columns, schema.names)
        if not listed and (block := table.block()) is not None:
            values = encode_block(block, training=True, where=schema._where)
            return replace(schema, described=learn_block(block)), values
        if table.is_sparse:
            raise ValueError(
                "X is sparse, so categorical_features cannot mark its columns. "
                "Pass X.toarray() or a frame, or one-hot encode those columns."
            )
        data = schema._read(table, range(table.n_columns), n_threads)
        columns = []
        for position in range(table.n_columns):
            if position in listed:
                data[position] = as_levels(data[position], schema._where(position))
            columns.append(learn_column(data[position], schema._where(position), nominal=position in listed))
        schema = schema._with_columns(columns)
        return schema, schema._encode_all(data, table.n_rows)

    def extend(self, X: TableLike, n_threads: int = 1) -> tuple[Self, Values]:
        """Return the schema that also covers a further training table, and that table as the engine reads it.

        New levels of unordered columns take codes that are free, so the trees grown before stay right.
        """
        table = Table(X)
        positions = self.match(table)
        if (block := self._block(table, positions)) is not None:
            values, found = encode_block(block, training=True, where=self._where), learn_block(block)
            # A boolean or empty column that now holds other numbers is one of numbers from here on.
            described = {
                position: column if column.holds == "boolean" else found[position]
                for position, column in self.described.items()
                if position in found
            }
            return replace(self, described=described), values
        data = self._read(table, positions, n_threads)
        columns = []
        for position in range(self.n_columns):
            if self.column(position).category is not None:
                data[position] = as_levels(data[position], self._where(position))
            columns.append(extend_column(self.column(position), data[position], self._where(position)))
        schema = self._with_columns(columns)
        return schema, schema._encode_all(data, table.n_rows)

    def keeping(self, used: Mapping[int, NDArray[np.bool_]]) -> Self:
        """Return the schema in which each of these categories has only the levels that its mask selects."""
        trimmed = {position: self.described[position].keeping(mask) for position, mask in used.items()}
        return replace(self, described={**self.described, **trimmed})

    def restore_levels(self, X: TableLike) -> Self:
        """Return the schema in which the columns that dropped levels have those of `X` again."""
        lacking = {position: column for position, column in self.described.items() if column.n_dropped}
        if not lacking or (table := Table(X)).is_sparse:
            return self
        with caught_warnings():  # Encoding X will give them.
            positions = self.match(table)
            for position, column in lacking.items():
                where = self._where(position)
                series = as_levels(table.read(positions[position], where), where)
                if column.category == "nominal" or series.declared == "ordered":
                    lacking[position] = extend_column(column, series, where)
        return replace(self, described={**self.described, **lacking})

    def encode(self, X: TableLike, n_threads: int = 1, candidates: UnseenCandidates | None = None) -> Values:
        """Return a later table as the engine reads it, with columns matched by name and levels by value.

        `candidates` gets the data of each category that may be mostly unseen, for `check_unseen`.
        """
        if (
            type(X) is np.ndarray
            and self.names is None
            and X.ndim == 2
            and X.shape[1] == self.n_columns
            and X.dtype in ENGINE_TYPES
            and X.flags.aligned
            and 0 < len(X) <= MAX_ROWS
            and self._takes_numbers
        ):
            return X
        table = Table(X)
        positions = self.match(table)
        if (block := self._block(table, positions)) is not None:
            return encode_block(block, training=False, where=self._where)
        if table.n_rows <= FEW_ROWS:
            return self._encode_few(table, positions, {} if candidates is None else candidates)
        data = self._read(table, positions, n_threads, skip_empty=True)
        values = self._encode_all(data, table.n_rows)
        if candidates is not None:
            for position in self.level_counts:
                if is_batched() or 2 * np.count_nonzero(np.isnan(values[:, position])) > table.n_rows:
                    candidates[position] = data[position]
        return values

    def column(self, position: int) -> Column:
        """Return the description of one column."""
        return self.described.get(position, NUMBER)

    def column_names(self) -> list[str]:
        """Return the names that are shown to the user: the table's own, or feature_0, feature_1 and so on."""
        return list(self.names or (f"feature_{label}" for label in self.labels or range(self.n_columns)))

    @cached_property
    def level_counts(self) -> dict[int, int]:
        """The number of levels of each category that has any, ordered or not, by its position."""
        return {position: len(column.keys) for position, column in self.described.items() if column.keys}

    @cached_property
    def n_levels(self) -> NDArray[np.int32] | None:
        """The number of levels of each unordered column and 0 for the others, or None if there is none."""
        nominal = {
            position: column for position, column in self.described.items() if column.kind == "nominal"
        }
        if not nominal:
            return None
        counts = np.zeros(self.n_columns, dtype=np.int32)
        counts[list(nominal)] = [max(1, len(column.keys)) for column in nominal.values()]
        return counts

    @cached_property
    def n_levels_with_booleans(self) -> NDArray[np.int32] | None:
        """As `n_levels`, for ID3 and C4.5, to which a boolean column has two levels."""
        booleans = [position for position, column in self.described.items() if column.kind == "boolean"]
        if not booleans:
            return self.n_levels
        counts = np.zeros(self.n_columns, dtype=np.int32) if self.n_levels is None else self.n_levels.copy()
        counts[booleans] = 2
        return counts

    @cached_property
    def _takes_numbers(self) -> bool:
        """Whether a table of numbers is its own encoding."""
        return all(column.kind in ("boolean", "empty") for column in self.described.values())

    def _where(self, position: int) -> str:
        if self.names is not None:
            return f"column {self.names[position]!r}"
        return f"column {position if self.labels is None else self.labels[position]}"

    def _with_columns(self, columns: list[Column]) -> Self:
        described = {position: column for position, column in enumerate(columns) if column != NUMBER}
        return replace(self, described=described)

    def match(self, table: Table) -> Sequence[int]:
        """Return the position in `table` of each of the schema's columns."""
        in_order = range(self.n_columns)
        if self.names is not None and table.labels is not None:
            if tuple(table.labels) == self.names:
                return in_order
            if any(isinstance(label, str) for label in table.labels):
                return _positions_of(self.names, table.labels)
        # scikit-learn's checks and its users' warning filters look for the opening words of both messages.
        if table.n_columns != self.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but fastforest is expecting {self.n_columns} features as "
                "input. Pass the columns that the model was fitted on, in the same order."
            )
        if self.names is not None:
            warn(
                "X does not have valid feature names, so its columns are taken to be in the order of "
                "feature_names_in_. Pass a frame to have them matched by name."
            )
        elif self.labels is not None and table.labels is not None:
            # Labels such as 0, 1, 2 are often no more than a default, so they count only when shuffled.
            labels = tuple(map(str, table.labels))
            if labels != self.labels and set(labels) == set(self.labels):
                return _positions_of(self.labels, labels)
        return in_order

    def _block(self, table: Table, positions: Sequence[int]) -> Any:
        """Return the table as one block of numbers, if that is all the encoding that it needs."""
        if self._takes_numbers:
            if isinstance(positions, range):
                return table.block()
            # Picking columns from a block copies them, which only a sparse frame gains by.
            block = table.block() if table.n_rows > FEW_ROWS else None
            return None if block is None or isinstance(block, np.ndarray) else block.tocsc()[:, positions]
        if table.is_sparse:
            position = next(
                at for at, column in self.described.items() if column.kind not in ("boolean", "empty")
            )
            raise ValueError(
                f"X is sparse, but {self._where(position)} was of kind {self.column(position).kind!r} in "
                "fit. Pass the table in the form that it had then."
            )
        return None

    def _read(
        self, table: Table, positions: Sequence[int], n_threads: int, *, skip_empty: bool = False
    ) -> list[Series]:
        wanted = [
            at for at in range(self.n_columns) if not (skip_empty and self.column(at).holds == "nothing")
        ]
        data = table.read_many([positions[at] for at in wanted], list(map(self._where, wanted)), n_threads)
        found = dict(zip(wanted, data, strict=True))
        return [found.get(at) or Series.blank(table.n_rows) for at in range(self.n_columns)]

    def _encode_all(self, data: list[Series], n_rows: int) -> Values:
        narrow = all(fits_float32(self.column(position), series) for position, series in enumerate(data))
        values = np.empty((n_rows, self.n_columns), dtype=np.float32 if narrow else np.float64, order="F")
        for position, series in enumerate(data):
            encode_series(self.column(position), series, values[:, position], self._where(position))
        return values

    def _encode_few(self, table: Table, positions: Sequence[int], candidates: UnseenCandidates) -> Values:
        floats: list[Any] = []
        counts_all = is_batched()
        for position, source in enumerate(positions):
            column, cells = self.column(position), table.peek(source)
            encoded: Any = None if cells is None else encode_cells(column, cells)
            if encoded is None:
                encoded, where = np.full(table.n_rows, np.nan), self._where(position)
                if column.holds != "nothing":
                    encode_series(column, series := table.read(source, where), encoded, where)
                    if column.keys and (counts_all or np.isnan(encoded).any()):
                        candidates[position] = series
            elif cells and column.keys and (counts_all or nan in encoded):  # The very object, so it is found.
                candidates[position] = cells
            floats.extend(encoded)
        return np.array(floats, dtype=np.float64).reshape(self.n_columns, table.n_rows).T


def _names_and_labels(labels: list[Any] | None) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    if labels is None:
        return None, None
    others = [label for label in labels if not isinstance(label, str)]
    if not others:
        return tuple(map(str.__str__, labels)), None
    if len(others) < len(labels):
        raise TypeError(
            f"Some of X's column names are text and some are not ({listing(others)}). "
            "Make them all text: X.columns = X.columns.astype(str)."
        )
    texts = tuple(map(str, labels))
    return None, texts if len(set(texts)) == len(texts) else None


def _positions_of(names: Sequence[str], labels: Sequence[Any]) -> list[int]:
    positions = {label: position for position, label in enumerate(labels)}
    if absent := [name for name in names if name not in positions]:
        raise ValueError(
            f"X lacks columns that the model was fitted on: {listing(absent)}. "
            "Add them, filled with missing values if they are unknown."
        )
    return [positions[name] for name in names]
