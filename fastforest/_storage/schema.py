"""The stored form of a schema: see docs/file-format.md."""

from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from fastforest._input import temporal
from fastforest._input.columns.column import (
    CALENDAR,
    MAX_LEVELS,
    MISSING_KEYS,
    NUMBER,
    Column,
    View,
    ViewKind,
)
from fastforest._input.containers.table import MAX_COLUMNS
from fastforest._input.schema import Schema
from fastforest._input.series import TEMPORAL, Holds, Key
from fastforest._input.text.numbers import read_affix
from fastforest._input.text.reading import TYPED, Reading
from fastforest._storage.labels import labels_from_state, labels_to_state

_SCHEMA_FIELDS = {"n_columns", "names", "labels", "columns"}
# A column's stored fields that are plain values, in the file's order, each with the attribute that it holds.
# One that has its default is left out.
_PLAIN_FIELDS = {
    "wide": "had_wide_keys",
    "zone": "zone",
    "origin": "origin",
    "missing_is_level": "missing_is_level",
}
_COLUMN_FIELDS = {"position", "holds", "category", "levels", "kept", "unit", *_PLAIN_FIELDS, *asdict(TYPED)}


def schema_to_state(schema: Schema) -> dict[str, Any]:
    """Return a schema as plain values and arrays."""
    added = {
        "views": [[view.column, view.kind, view.offset] for view in schema.views],
        "file_options": dict(schema.file_options),
    }
    return {key: value for key, value in added.items() if value} | {
        "n_columns": int(schema.n_columns),
        "names": None if schema.names is None else list(schema.names),
        "labels": None if schema.labels is None else list(schema.labels),
        "columns": [_write_column(at, schema.described[at]) for at in sorted(schema.described)],
    }


def schema_from_state(state: Any) -> Schema:
    """Return the schema that `schema_to_state` described. Anything else is a `ValueError`."""
    _require(type(state) is dict and state.keys() - {"views", "file_options"} == _SCHEMA_FIELDS, "its fields")
    n_columns = state["n_columns"]
    _require(type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "the number of columns")
    names, labels = _read_names(state["names"], n_columns), _read_names(state["labels"], n_columns)
    _require(names is None or labels is None, "the column names")
    _require(type(state["columns"]) is list, "the list of columns")
    views, file_options = _read_views(state.get("views", []), n_columns), state.get("file_options", {})
    _require(type(file_options) is dict, "the file options")
    described, previous = {}, -1
    for entry in state["columns"]:
        _require(type(entry) is dict and set(entry) <= _COLUMN_FIELDS, "a column's fields")
        position = entry.get("position")
        _require(
            type(position) is int and previous < position < n_columns + len(views), "a column's position"
        )
        described[position], previous = _read_column(entry, f"column {position}'s"), position
    schema = Schema(n_columns, names, labels, described, views, file_options)
    for at, view in enumerate(views, n_columns):
        _require(
            _is_view_of(view, schema.column(at), schema.column(view.column)), f"column {view.column}'s views"
        )
    return schema


def _read_views(entries: Any, n_columns: int) -> tuple[View, ...]:
    _require(type(entries) is list, "the views")
    for entry in entries:
        _require(type(entry) is list and list(map(type, entry)) == [int, str, int], "the views")
        _require(0 <= entry[0] < n_columns and entry[1] in get_args(ViewKind), "the views")
        _require(abs(entry[2]) < temporal.DAY, "the views")
    _require(all(one[0] <= other[0] for one, other in pairwise(entries)), "the views")
    return tuple(View(*entry) for entry in entries)


def _is_view_of(view: View, own: Column, column: Column) -> bool:
    if view.kind in CALENDAR:
        return column.kind in ("date", "datetime") and own == CALENDAR[view.kind]
    if view.kind == "level":
        return (column.kind, own.kind, own.holds) == ("number", "nominal", "number")
    if view.kind == "number":
        return (column.kind, column.holds, own.kind) == ("nominal", "text", "number")
    if view.kind == "unit" and not (column.kind == "number" and column.reading.units[1:]):
        return False
    return column.kind in ("number", *TEMPORAL) and (own.kind, own.holds) == ("nominal", "text")


def _write_column(position: int, column: Column) -> dict[str, Any]:
    state: dict[str, Any] = {"position": position, "holds": column.holds}
    if column.category is not None:
        keys = tuple(key for key in column.keys if key is not None)
        state |= {"category": column.category, "levels": labels_to_state(_as_array(keys))}
    if column.n_dropped:
        state["kept"] = np.array([key is not None for key in column.keys])
    for key, attribute in _PLAIN_FIELDS.items():
        if (value := getattr(column, attribute)) != getattr(NUMBER, attribute):
            state[key] = value
    for key, value in asdict(column.reading).items():
        if value != getattr(TYPED, key):
            state[key] = list(value) if key == "units" else value
    return state


def _as_array(keys: tuple[Key, ...]) -> Any:
    if all(type(key) is int and abs(key) < 2**63 for key in keys):
        return np.array(keys, dtype=np.int64)
    if all(type(key) is float or (type(key) is int and abs(key) <= 2**53) for key in keys):
        return np.array(keys, dtype=np.float64)
    return np.array(keys, dtype=object)


def _read_names(names: Any, n_columns: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    _require(type(names) is list and set(map(type, names)) == {str}, "the column names")
    _require(len(names) == len(set(names)) == n_columns, "the column names")
    return tuple(names)


def _read_column(state: Any, whose: str) -> Column:
    holds, category = state.get("holds"), state.get("category")
    _require(type(holds) is str and holds in get_args(Holds), f"{whose} type")
    column = Column(holds, **{name: state[key] for key, name in _PLAIN_FIELDS.items() if key in state})
    column = replace(column, reading=_read_reading(state, column, whose))
    zone, origin = column.zone, column.origin
    _require(zone is None or (type(zone) is str and holds == "datetime"), f"{whose} time zone")
    _require(type(origin) is int and abs(origin) < 2**63, f"{whose} origin")
    _require(origin == 0 or (holds in TEMPORAL and category is None), f"{whose} origin")
    what = f"{whose} levels"
    may_have_one = category == "nominal" and holds in MISSING_KEYS
    _require(column.missing_is_level is False or (column.missing_is_level is True and may_have_one), what)
    if category is None:
        _require(holds != "text" and not state.keys() & {"levels", "kept", "wide"}, what)
        return column
    _require(type(category) is str and category in ("nominal", "ordered"), f"{whose} category")
    _require(holds != "nothing" or category == "nominal", f"{whose} category")
    keys: tuple[Key | None, ...] = _read_keys(state.get("levels"), holds, what)
    if "kept" in state:
        keys = _spread_keys(keys, state["kept"], what)
    _require((len(keys) == 0) == (holds == "nothing") and type(column.had_wide_keys) is bool, what)
    return replace(column, category=category, keys=keys)


def _read_reading(state: dict[str, Any], column: Column, whose: str) -> Reading:
    reading = Reading(**{key: state[key] for key in asdict(TYPED) if key in state})
    units, is_dated = state.get("units", []), column.holds in ("date", "datetime") and "category" not in state
    if "unit" in state:  # Before version 3 there was one unit, kept as it was written, and one zone.
        _require(type(state["unit"]) is str, f"{whose} text")
        units = [affix.unit for affix in [read_affix(state["unit"], "")] if affix]
    if reading.from_text and reading.offset is None and type(column.zone) is str and "offset" not in state:
        reading = replace(reading, offset=int(temporal.offset_at(0, column.zone).total_seconds()))
    form, offset = reading.date_format, reading.offset
    _require(form is None or (type(form) is str and is_dated), f"{whose} date format")
    _require(type(reading.century) is int and 0 < reading.century < 9900, f"{whose} date format")
    _require(offset is None or (type(offset) is int and abs(offset) < temporal.DAY), f"{whose} time zone")
    is_decimal = reading.decimal in (".", ",") and column.holds == "number"
    _require(reading.decimal is None or is_decimal, f"{whose} decimal mark")
    _require(type(units) is list and all(type(unit) is str for unit in units), f"{whose} text")
    _require(type(reading.from_text) is bool and type(reading.in_minutes) is bool, f"{whose} text")
    return replace(reading, units=tuple(units))


def _spread_keys(keys: tuple[Key | None, ...], kept: Any, what: str) -> tuple[Key | None, ...]:
    _require(type(kept) is np.ndarray and kept.dtype == bool and kept.ndim == 1, what)
    _require(len(kept) <= MAX_LEVELS and np.count_nonzero(kept) == len(keys), what)
    remaining = iter(keys)
    return tuple(next(remaining) if is_kept else None for is_kept in kept.tolist())


def _read_keys(state: Any, holds: Holds, what: str) -> tuple[Key, ...]:
    levels = labels_from_state(state)
    _require(levels.dtype.kind in "ifO" and len(levels) <= MAX_LEVELS, what)
    keys = [int(key) if type(key) is float and key.is_integer() else key for key in levels.tolist()]
    allowed = {str} if holds == "text" else {int, float} if holds == "number" else {int}
    _require(set(map(type, keys)) <= allowed, what)
    _require(len(set(keys)) == len(keys) and all(key == key for key in keys), what)
    _require(holds != "boolean" or set(keys) <= {0, 1}, what)
    return tuple(keys)


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"The stored schema is damaged, in {what}.")
