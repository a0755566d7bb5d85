"""A schema as plain values and arrays. This is part of the model file: see docs/file-format.md."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from fastforest._input.column import Column
from fastforest._input.label_state import labels_from_state, labels_to_state
from fastforest._input.limits import MAX_COLUMNS, MAX_LEVELS
from fastforest._input.series import TEMPORAL, Holds, Key

Names = tuple[str, ...] | None

_COLUMN_FIELDS = {"position", "holds", "category", "levels", "kept", "wide", "zone", "origin", "date_format"}


def write(n_columns: int, names: Names, labels: Names, described: Mapping[int, Column]) -> dict[str, Any]:
    """Return the state of a schema with these fields."""
    return {
        "n_columns": int(n_columns),
        "names": None if names is None else list(names),
        "labels": None if labels is None else list(labels),
        "columns": [_write_column(position, described[position]) for position in sorted(described)],
    }


def read(state: Any) -> tuple[int, Names, Names, dict[int, Column]]:
    """Return the fields of the schema whose state this is, trusting nothing in it."""
    _require(type(state) is dict and set(state) == {"n_columns", "names", "labels", "columns"}, "its fields")
    n_columns = state["n_columns"]
    _require(type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "the number of columns")
    names, labels = _read_names(state["names"], n_columns), _read_names(state["labels"], n_columns)
    _require(names is None or labels is None, "the column names")
    _require(type(state["columns"]) is list, "the list of columns")
    described, previous = {}, -1
    for entry in state["columns"]:
        _require(type(entry) is dict and set(entry) <= _COLUMN_FIELDS, "a column's fields")
        position = entry.get("position")
        _require(type(position) is int and previous < position < n_columns, "a column's position")
        described[position], previous = _read_column(entry, f"column {position}'s"), position
    return n_columns, names, labels, described


def _write_column(position: int, column: Column) -> dict[str, Any]:
    state: dict[str, Any] = {"position": position, "holds": column.holds}
    if column.category is not None:
        keys = tuple(key for key in column.keys if key is not None)
        state |= {"category": column.category, "levels": labels_to_state(_as_array(keys))}
    if column.n_dropped:
        state["kept"] = np.array([key is not None for key in column.keys])
    if column.had_wide_keys:
        state["wide"] = True
    if column.zone is not None:
        state["zone"] = column.zone
    if column.origin:
        state["origin"] = column.origin
    if column.date_format is not None:
        state["date_format"] = column.date_format
    return state


def _as_array(keys: tuple[Key, ...]) -> Any:
    if all(type(key) is int and abs(key) < 2**63 for key in keys):
        return np.array(keys, dtype=np.int64)
    if all(type(key) is float or (type(key) is int and abs(key) <= 2**53) for key in keys):
        return np.array(keys, dtype=np.float64)
    return np.array(keys, dtype=object)


def _read_names(names: Any, n_columns: int) -> Names:
    if names is None:
        return None
    _require(type(names) is list and set(map(type, names)) == {str}, "the column names")
    _require(len(names) == len(set(names)) == n_columns, "the column names")
    return tuple(names)


def _read_column(state: dict[str, Any], whose: str) -> Column:
    holds, category = state.get("holds"), state.get("category")
    zone, origin = state.get("zone"), state.get("origin", 0)
    _require(type(holds) is str and holds in get_args(Holds), f"{whose} type")
    _require(zone is None or (type(zone) is str and holds == "datetime"), f"{whose} time zone")
    _require(type(origin) is int and abs(origin) < 2**63, f"{whose} origin")
    _require(origin == 0 or (holds in TEMPORAL and category is None), f"{whose} origin")
    form = state.get("date_format")
    is_dated = holds in ("date", "datetime") and category is None
    _require(form is None or (type(form) is str and is_dated), f"{whose} date format")
    known: Any = holds
    if category is None:
        _require(holds != "text" and not state.keys() & {"levels", "kept", "wide"}, f"{whose} levels")
        return Column(known, zone=zone, origin=origin, date_format=form)
    _require(type(category) is str and category in ("nominal", "ordered"), f"{whose} category")
    _require(holds != "nothing" or category == "nominal", f"{whose} category")
    what, wide = f"{whose} levels", state.get("wide", False)
    keys: tuple[Key | None, ...] = _read_keys(state.get("levels"), known, what)
    if "kept" in state:
        keys = _spread_keys(keys, state["kept"], what)
    _require((len(keys) == 0) == (holds == "nothing") and type(wide) is bool, what)
    return Column(known, category, keys, zone, had_wide_keys=wide)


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
