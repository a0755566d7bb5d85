"""The columns that a model was fitted on, and the reading of tables against them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._input.cell_loops import CellReader, encode_cells
from fastforest._input.columns.column import CALENDAR, NUMBER, Column, View
from fastforest._input.columns.encoding import (
    ENGINE_TYPES,
    Rows,
    encode_block,
    encode_series,
    fits_float32,
)
from fastforest._input.columns.learning import (
    Feature,
    extend_column,
    infer_features,
    learn_block,
    listed_positions,
)
from fastforest._input.columns.unseen import is_batched, read_as_fitted
from fastforest._input.containers.table import MAX_ROWS, Table, TableLike, take
from fastforest._input.messages import caught_warnings, listing, warn
from fastforest._input.series import Series
from fastforest._input.text.numbers import number_in

__all__ = ["Schema", "TableLike", "UnseenCandidates", "Values"]

# What the engine reads: a 2-D array of float32 or float64, or a CSR or CSC array of them.
Values: TypeAlias = Any
# The categories of a later table that may be mostly unseen (of a short one, their cells), by position.
UnseenCandidates: TypeAlias = dict[int, Series | list[Any]]

# Up to here, a Python loop over a column's cells beats the fixed cost of array operations.
FEW_ROWS = 16


@dataclass(frozen=True)
class Schema:
    """The columns of a training table."""

    # How many columns there are.
    n_columns: int
    # Their names, if the table was a frame with names of text.
    names: tuple[str, ...] | None = None
    # Their labels as text, if the table was a frame with labels of another type.
    labels: tuple[str, ...] | None = None
    # The features that are not simply numbers, by position. `column` gives any feature.
    described: Mapping[int, Column] = field(default_factory=dict)
    # The features that follow the columns themselves in the engine's table, in the order of their columns.
    views: tuple[View, ...] = ()
    # The options with which the command line read the training file, as plain values.
    file_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_header(cls, table: Table) -> Self:
        """Return the schema that has only a table's width and names. No cell is read."""
        if (labels := table.labels) is None:
            return cls(table.n_columns)
        others = [label for label in labels if not isinstance(label, str)]
        if not others:
            return cls(table.n_columns, names=tuple(map(str.__str__, labels)))
        if len(others) < len(labels):
            raise TypeError(
                f"Some of X's column names are text and some are not ({listing(others)}). "
                "Make them all text: X.columns = X.columns.astype(str)."
            )
        texts = tuple(map(str, labels))
        return cls(table.n_columns, labels=texts if len(set(texts)) == len(texts) else None)

    @classmethod
    def learn(
        cls,
        X: TableLike,
        categorical_features: Any = "from_dtype",
        n_threads: int = 1,
        *,
        takes_views: bool = True,
        without: Collection[str] = (),
        rows: Rows = None,
    ) -> tuple[Self, Values]:
        """Return the schema of a training table, and the table as the engine reads it.

        Views whose kind is in `without` are left out. If `rows` are given and the table has no unordered
        category, only those rows are encoded.
        """
        table = Table(X)
        schema = cls.of_header(table)
        listed = listed_positions(categorical_features, table.n_columns, schema.names)
        if not listed and (block := table.block(may_join=rows is None)) is not None:
            values = encode_block(block, training=True, where=schema._where, rows=rows)
            return replace(schema, described=learn_block(block)), values
        if table.is_sparse:
            raise ValueError(
                "X is sparse, so categorical_features cannot mark its columns. "
                "Pass X.toarray() or a frame, or one-hot encode those columns."
            )
        positions = range(table.n_columns)
        data = table.read_many(positions, list(map(schema._where, positions)), n_threads)
        decided = infer_features(dict(enumerate(data)), listed, schema._where, takes_views=takes_views)
        features = in_engine_order(decided.values(), without)
        schema, data = schema.with_features(features), [feature.series for feature in features]
        return schema, schema._encode_all(data, table.n_rows, rows)

    def extend(self, X: TableLike, n_threads: int = 1, *, rows: Rows = None) -> tuple[Self, Values]:
        """Return the schema that also covers a further training table, and that table as the engine reads it.

        New levels of unordered columns take codes that are free, so the trees grown before stay right.
        """
        table = Table(X)
        positions = self.match(table)
        if (block := self._block(table, positions)) is not None:
            values = encode_block(block, training=True, where=self._where, rows=rows)
            found = learn_block(block)
            # A boolean or empty column that now holds other numbers is one of numbers from here on.
            described = {
                position: found[position] if column.holds == "nothing" else column
                for position, column in self.described.items()
                if position in found or column.holds == "number"
            }
            return replace(self, described=described), values
        data = self._read(table, positions, n_threads, training=True)
        columns = list(map(self.column, range(self.n_features)))
        # The earlier trees have fixed the features, so a column that was empty gets no views.
        empty = {at: data[at] for at, column in enumerate(columns) if column.holds == "nothing"}
        listed = [at for at in empty if columns[at].category]
        learned = infer_features(empty, listed, self._where, takes_views=False)
        for at, column in enumerate(columns):
            if at in learned:
                columns[at], data[at], _ = learned[at][0]
            elif not self.is_calendar(at):
                data[at] = data[at].factorized() if column.category else data[at]
                columns[at] = extend_column(column, data[at], self._where(at))
        schema = self._with_columns(columns)
        return schema, schema._encode_all(data, table.n_rows, rows)

    def with_features(self, features: Sequence[Feature]) -> Self:
        """Return the schema of these columns, and of the views that follow them."""
        views = tuple(feature.view for feature in features if feature.view)
        return replace(self, views=views)._with_columns([feature.column for feature in features])

    def features_of(self, columns: Sequence[int]) -> list[int]:
        """Return these columns and then their views: the features of the schema that `select` gives."""
        return [*columns, *(feature for at in columns for feature in self._views_of.get(at, ()))]

    def select(self, columns: Sequence[int]) -> Self:
        """Return the schema of a table of just these columns."""
        names, labels = (all_ and tuple(all_[at] for at in columns) for all_ in (self.names, self.labels))
        views = tuple(
            replace(view, column=place)
            for place, at in enumerate(columns)
            for view in self._views_of.get(at, {}).values()
        )
        selected = replace(self, n_columns=len(columns), names=names, labels=labels, views=views)
        return selected._with_columns(list(map(self.column, self.features_of(columns))))

    def add_views(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the engine's table, given only the floats of the columns themselves."""
        features = list(values.T)
        for at, view in enumerate(self.views, self.n_columns):
            own = features[view.column]
            if view.kind in CALENDAR:
                features.append(view.of_seconds(own, self.column(view.column).origin))
            elif view.kind == "number":
                keys = (None if code != code else self.column(view.column).keys[int(code)] for code in own)
                features.append(np.array([number_in(key, self.column(at).reading) for key in keys]))
            else:  # No number is among the words or the units.
                features.append(np.array([self.column(at).code_of.get(cell, nan) for cell in own.tolist()]))
        return np.column_stack(features) if self.views else values

    def keeping(self, used: Mapping[int, NDArray[np.bool_]]) -> Self:
        """Return the schema in which each of these categories has only the levels that its mask selects."""
        trimmed = {
            at: self.described[at].keeping(mask) for at, mask in used.items() if not self.is_calendar(at)
        }
        return replace(self, described={**self.described, **trimmed})

    def restore_levels(self, X: TableLike) -> Self:
        """Return the schema in which the columns that dropped levels have those of `X` again."""
        lacking = {position: column for position, column in self.described.items() if column.n_dropped}
        if not lacking or (table := Table(X)).is_sparse:
            return self
        with caught_warnings():  # Encoding X repeats these warnings.
            positions = self.match(table)
            for at, column in lacking.items():
                position, where = int(self.column_of[at]), self._where(at)
                features = self._features_of(position, table.read(positions[position], where), training=True)
                series = features[at].factorized()
                if column.category == "nominal" or series.declared == "ordered":
                    lacking[at] = extend_column(column, series, where)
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
            and not self._encoded_columns
        ):
            return X
        table = Table(X)
        positions = self.match(table)
        if (block := self._block(table, positions)) is not None:
            return encode_block(block, training=False, where=self._where)
        if table.n_rows <= FEW_ROWS and not is_batched():
            return self._encode_few(table, positions, {} if candidates is None else candidates)
        data = self._read(table, positions, n_threads, training=False)
        values = self._encode_all(data, table.n_rows)
        if candidates is not None:
            for position in (at for at in self.level_counts if at < self.n_columns):
                if is_batched() or 2 * np.count_nonzero(np.isnan(values[:, position])) > table.n_rows:
                    candidates[position] = data[position]
        return values

    def column(self, position: int) -> Column:
        """Return the description of one feature: a column or, from `n_columns` on, a view."""
        return self.described.get(position, NUMBER)

    @property
    def n_features(self) -> int:
        """The width of the engine's table: the columns, and then their views."""
        return self.n_columns + len(self.views)

    @property
    def viewed_columns(self) -> tuple[int, ...]:
        """The position of the column that each view comes from."""
        return tuple(view.column for view in self.views)

    def view(self, feature: int) -> View | None:
        """Return the view that a feature is, or None if it is a column itself."""
        return self.views[feature - self.n_columns] if feature >= self.n_columns else None

    def is_calendar(self, feature: int) -> bool:
        """Return whether a feature is a view of an instant."""
        return feature >= self.n_columns and self.views[feature - self.n_columns].kind in CALENDAR

    @cached_property
    def column_of(self) -> NDArray[np.intp]:
        """The position of the column that each feature comes from."""
        return np.concatenate([np.arange(self.n_columns), np.array(self.viewed_columns, np.intp)])

    def by_column(self, amounts: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return an amount for each column, given one for each feature."""
        return np.bincount(self.column_of, amounts).astype(np.float64) if self.views else amounts

    def feature_names(self, column_names: Sequence[str] | None = None) -> list[str]:
        """Return the columns' names, or those given, and then the views', such as weekday(placed)."""
        names = list(column_names or self.column_names())
        return names + [f"{view.kind}({names[view.column]})" for view in self.views]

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
        nominal = {at: column for at, column in self.described.items() if column.kind == "nominal"}
        if not nominal:
            return None
        counts = np.zeros(self.n_features, dtype=np.int32)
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
    def _encoded_columns(self) -> list[int]:
        """The categories and temporal columns. With none, a table of numbers is its own encoding."""
        return [at for at, own in self.described.items() if own.kind not in ("number", "boolean", "empty")]

    @cached_property
    def _cell_readers(self) -> list[CellReader]:
        return [CellReader(self.column(at)) for at in range(self.n_columns)]

    @cached_property
    def _views_of(self) -> dict[int, dict[int, View]]:
        """The views by feature, of each column that has any."""
        found: dict[int, dict[int, View]] = {}
        for feature, view in enumerate(self.views, self.n_columns):
            found.setdefault(view.column, {})[feature] = view
        return found

    def _where(self, position: int) -> str:
        if view := self.view(position):
            position = view.column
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
        if not self._encoded_columns:
            if isinstance(positions, range):
                return table.block()
            # Picking columns from a block copies them, which only a sparse frame gains by.
            block = table.block() if table.n_rows > FEW_ROWS else None
            return None if block is None or isinstance(block, np.ndarray) else block.tocsc()[:, positions]
        if table.is_sparse:
            position = self._encoded_columns[0]
            raise ValueError(
                f"X is sparse, but {self._where(position)} was of kind {self.column(position).kind!r} in "
                "fit. Pass the table in the form that it had then."
            )
        return None

    def _read(
        self, table: Table, positions: Sequence[int], n_threads: int, *, training: bool
    ) -> list[Series]:
        """Return the data of each feature."""
        wanted = [at for at in range(self.n_columns) if training or self.column(at).holds != "nothing"]
        data = table.read_many([positions[at] for at in wanted], list(map(self._where, wanted)), n_threads)
        found: dict[int, Series] = {}
        for position, series in zip(wanted, data, strict=True):
            found |= self._features_of(position, series, training=training)
        return [found.get(at) or Series.blank(table.n_rows) for at in range(self.n_features)]

    def _features_of(self, position: int, series: Series, *, training: bool) -> dict[int, Series]:
        """Return the data of a later table's column and of its views, with its text read as in fit."""
        views = {at: (view.kind, self.column(at)) for at, view in self._views_of.get(position, {}).items()}
        column, where = self.column(position), self._where(position)
        own, by_kind = read_as_fitted(column, dict(views.values()), series, where, training)
        return {position: own} | {at: by_kind.get(kind, own) for at, (kind, _) in views.items()}

    def _encode_all(self, data: list[Series], n_rows: int, rows: Rows = None) -> Values:
        if rows is not None and self.n_levels is None:
            data, n_rows = [series.take(rows) for series in data], len(rows)
        narrow = all(fits_float32(self.column(position), series) for position, series in enumerate(data))
        values = np.empty((n_rows, self.n_features), dtype=np.float32 if narrow else np.float64, order="F")
        for at, series in enumerate(data):
            if self.is_calendar(at):
                view = self.views[at - self.n_columns]
                values[:, at] = view.of_seconds(values[:, view.column], self.column(view.column).origin)
            else:
                encode_series(self.column(at), series, values[:, at], self._where(at))
        return values

    def _encode_few(self, table: Table, positions: Sequence[int], candidates: UnseenCandidates) -> Values:
        values = np.empty((table.n_rows, self.n_features))
        columns = table.peek(positions)
        unread, with_unseen = encode_cells(columns, self._cell_readers, values)
        for position in with_unseen:
            candidates[position] = [self.column(position).respelled(cell) for cell in columns[position] or ()]
        for position in unread:
            if self.column(position).holds == "nothing":
                given = Series.blank(len(values))
            else:
                given = table.read(positions[position], self._where(position))
            for at, series in self._features_of(position, given, training=False).items():
                if not self.is_calendar(at):
                    encode_series(self.column(at), series, values[:, at], self._where(at))
                if at == position and self.column(at).keys and np.isnan(values[:, at]).any():
                    candidates[at] = series
        for at, view in enumerate(self.views, self.n_columns):
            own = values[:, view.column].tolist()
            if view.kind in CALENDAR:
                values[:, at] = [view.of_seconds(seconds, self.column(view.column).origin) for seconds in own]
            elif view.column in unread:
                continue
            elif view.kind == "number":
                reading = self.column(at).reading
                values[:, at] = [number_in(cell, reading) for cell in columns[view.column] or ()]
            else:  # No number is among the words or the units.
                values[:, at] = [self.column(at).code_of.get(number, nan) for number in own]
        return values


def open_table(X: TableLike) -> tuple[Schema, Any]:
    """Return a training table's names and width, and the table in a form that `take` can index.

    The cells are not read, since each member estimator validates them.
    """
    table = Table(X)
    return Schema.of_header(table), table.indexable


def match_table(schema: Schema, X: TableLike) -> Any:
    """Return a later table with the training table's columns, in their order."""
    table = Table(X)
    positions = schema.match(table)
    return take(table.indexable, columns=None if isinstance(positions, range) else positions)


def in_engine_order(by_column: Iterable[Sequence[Feature]], without: Collection[str]) -> list[Feature]:
    """Return the columns themselves, and then their views, except the kinds in `without`."""
    columns, views = zip(*((own[0], own[1:]) for own in by_column), strict=True)
    return [*columns, *(view for own in views for view in own if view.view and view.view.kind not in without)]


def _positions_of(names: Sequence[str], labels: Sequence[Any]) -> list[int]:
    positions = {label: position for position, label in enumerate(labels)}
    if absent := [name for name in names if name not in positions]:
        raise ValueError(
            f"X lacks columns that the model was fitted on: {listing(absent)}. "
            "Add them, filled with missing values if they are unknown."
        )
    return [positions[name] for name in names]
