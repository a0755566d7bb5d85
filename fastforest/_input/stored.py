"""The stored form of a schema, and of class labels and levels: see docs/file-format.md."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from itertools import pairwise
from typing import Any, get_args
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from fastforest._input import temporal
from fastforest._input.column import MISSING_KEYS, NUMBER, Column
from fastforest._input.limits import MAX_COLUMNS, MAX_LEVELS
from fastforest._input.schema import Schema
from fastforest._input.series import TEMPORAL, Holds, Key
from fastforest._input.views import CALENDAR, View, ViewKind

_SCHEMA_FIELDS = {"n_columns", "names", "labels", "columns"}
# A column's stored fields that are plain values, in the file's order, each with the attribute that it holds.
# One that has its default is left out.
_PLAIN_FIELDS = {
    "wide": "had_wide_keys",
    "zone": "zone",
    "origin": "origin",
    "date_format": "date_format",
    "decimal": "decimal",
    "from_text": "from_text",
    "unit": "unit",
    "missing_is_level": "missing_is_level",
}
_COLUMN_FIELDS = {"position", "holds", "category", "levels", "kept", *_PLAIN_FIELDS}
# A few long labels among many short ones must not make a small file ask for a vast fixed-width array.
MAX_FIXED_BYTES = 2**30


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
    zone, origin, form = column.zone, column.origin, column.date_format
    _require(zone is None or (type(zone) is str and holds == "datetime"), f"{whose} time zone")
    _require(type(origin) is int and abs(origin) < 2**63, f"{whose} origin")
    _require(origin == 0 or (holds in TEMPORAL and category is None), f"{whose} origin")
    is_dated = holds in ("date", "datetime") and category is None
    _require(form is None or (type(form) is str and is_dated), f"{whose} date format")
    _require(
        column.decimal is None or (column.decimal in (".", ",") and holds == "number"),
        f"{whose} decimal mark",
    )
    _require(type(column.from_text) is bool and type(column.unit) is str, f"{whose} text")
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


def labels_to_state(labels: NDArray[Any]) -> dict[str, Any]:
    """Return a 1-D array of labels as plain values and arrays of fixed-size types.

    A label of a type that cannot be stored without running code to load it is a `TypeError`.
    """
    kind = labels.dtype.kind
    if kind == "f" and labels.itemsize > 8:
        # Long doubles differ from one machine to the next.
        if (labels.astype(np.float64) != labels).any():
            raise TypeError("Labels of extended precision cannot be saved. Fit with integers or text.")
        labels = labels.astype(np.float64)
    if kind in "biufmM":
        return {"type": "array", "values": labels.astype(labels.dtype.newbyteorder("="))}
    cells = labels.tolist()
    if kind == "S":
        return _packed("bytes", cells)
    if all(isinstance(cell, str) for cell in cells):
        encoded = [cell.encode("utf-8", "surrogatepass") for cell in cells]
        return _packed({"U": "fixed_text", "T": "variable_text"}.get(kind, "text"), encoded)
    return {"type": "objects", "values": list(map(_write_object, cells))}


def labels_from_state(state: Any) -> NDArray[Any]:
    """Return the labels that `labels_to_state` described. Anything else is a `ValueError`."""
    _require_labels(type(state) is dict and type(state.get("type")) is str, "they have no type")
    form, values = state["type"], state.get("values")
    if form in ("text", "fixed_text", "variable_text", "bytes"):
        _require_labels(set(state) == {"type", "values", "ends"}, "their fields are wrong")
        return _unpacked(form, values, state["ends"])
    _require_labels(set(state) == {"type", "values"}, "their fields are wrong")
    if form == "objects":
        _require_labels(type(values) is list, "they are not a list")
        return np.fromiter(map(_read_object, values), dtype=object, count=len(values))
    _require_labels(
        form == "array" and _is_flat(values, "biufmM") and values.itemsize <= 8, "their type is unknown"
    )
    if values.dtype.kind in "mM":
        unit, step = np.datetime_data(values.dtype)
        _require_labels(unit != "generic" and step > 0, "their times have no unit")
    return values != 0 if values.dtype.kind == "b" else values.astype(values.dtype.newbyteorder("="))


def _packed(form: str, pieces: list[bytes]) -> dict[str, Any]:
    ends = np.cumsum(list(map(len, pieces)), dtype=np.int64)
    return {"type": form, "values": np.frombuffer(b"".join(pieces), dtype=np.uint8), "ends": ends}


def _unpacked(form: str, values: Any, ends: Any) -> NDArray[Any]:
    _require_labels(
        _is_flat(values, "u") and values.itemsize == 1 and _is_flat(ends, "i"), "their text is not bytes"
    )
    bounds, joined = [0, *ends.tolist()], values.tobytes()
    _require_labels(
        bounds == sorted(bounds) and bounds[-1] == len(joined), "their text is cut in the wrong places"
    )
    pieces = [joined[start:end] for start, end in pairwise(bounds)]
    if form != "bytes":
        # A UnicodeError is a ValueError.
        pieces = [piece.decode("utf-8", "surrogatepass") for piece in pieces]
    if form in ("bytes", "fixed_text"):
        n_bytes = len(pieces) * max(map(len, pieces), default=0) * (1 if form == "bytes" else 4)
        _require_labels(n_bytes <= MAX_FIXED_BYTES, f"they would take over {MAX_FIXED_BYTES:,} bytes")
        return np.array(pieces, dtype="S" if form == "bytes" else "U")
    if form == "variable_text" and hasattr(np.dtypes, "StringDType"):
        joined.decode()  # NumPy would refuse a lone surrogate with an error of another type.
        return np.array(pieces, dtype="T")
    return np.array(pieces, dtype=object)


def _is_flat(array: Any, kinds: str) -> bool:
    return isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.kind in kinds


def _require_labels(condition: bool, reason: str) -> None:
    if not condition:
        raise ValueError(f"The stored labels are damaged: {reason}.")


def _write_object(cell: Any) -> list[str]:
    """Return a label's type and value. A type that is not in the format is a `TypeError`."""
    if type(cell).__module__.partition(".")[0] == "pandas" and (state := _pandas_state(cell)):
        return state
    if isinstance(cell, np.datetime64 | np.timedelta64):
        unit, step = np.datetime_data(cell.dtype)
        return [type(cell).__name__, str(int(cell.astype(np.int64)) * step), unit]
    match cell.item() if isinstance(cell, np.generic) else cell:
        case bool(value):
            return ["bool", str(int(value))]
        case int(value):
            return ["int", str(int(value))]
        case float(value):
            return ["float", repr(float(value))]
        case str(value):
            return ["str", str.__str__(value)]
        case bytes(value):
            return ["bytes", value.hex()]
        case Decimal():
            return ["decimal", str(cell)]
        case Fraction():
            return ["fraction", str(cell.numerator), str(cell.denominator)]
        case UUID():
            return ["uuid", str(cell)]
        case datetime():
            return ["datetime", cell.isoformat(), _zone_of(cell)]
        case date():
            return ["date", cell.isoformat()]
        case time():
            return ["time", cell.isoformat()]
        case timedelta():
            return ["timedelta", str(cell // timedelta(microseconds=1))]
    raise TypeError(
        f"A label of type {type(cell).__name__} ({cell!r}) cannot be saved. "
        "Fit with labels that are text, numbers, booleans, dates, times or durations."
    )


def _read_object(state: Any) -> Any:
    is_text = type(state) is list and set(map(type, state)) == {str}
    _require_labels(is_text and state[0] in _OBJECT_READERS, "one has no known type")
    try:
        cell = _OBJECT_READERS[state[0]](*state[1:])
        hash(cell)
    except ImportError as error:
        raise ValueError("The stored labels are pandas objects. Install pandas to load them.") from error
    except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(f"The stored labels are damaged: one is not a valid {state[0]}.") from error
    return cell


def _pandas_state(cell: Any) -> list[str] | None:
    match type(cell).__name__:
        case "Timestamp":
            return ["pandas.Timestamp", *_write_object(cell.to_datetime64())[1:], _zone_of(cell)]
        case "Timedelta":
            return ["pandas.Timedelta", *_write_object(cell.to_timedelta64())[1:]]
        case "Period":
            return ["pandas.Period", str(cell.ordinal), cell.freqstr]
        case "Interval":
            return ["pandas.Interval", cell.closed, *_write_object(cell.left), *_write_object(cell.right)]
    return None


def _zone_of(cell: datetime) -> str:
    return "" if cell.tzinfo is None else temporal.zone_name(cell.tzinfo)


def _in_zone(cell: Any, zone: str) -> Any:
    # Where the zone is unknown, the instant is still right.
    known = temporal.zone_named(zone) if zone and cell.tzinfo is not None else None
    return cell if known is None else cell.astimezone(known)


def _numpy_time(build: Any, ticks: str, unit: str) -> Any:
    if unit not in ("Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"):
        raise ValueError(unit)
    return build(int(ticks), unit)


def _timestamp(ticks: str, unit: str, zone: str) -> Any:
    stamp = import_module("pandas").Timestamp(_numpy_time(np.datetime64, ticks, unit))
    return _in_zone(stamp.tz_localize("UTC"), zone) if zone else stamp


def _interval(closed: str, *ends: str) -> Any:
    if "pandas.Interval" in ends:
        raise ValueError("an interval of intervals")
    left, right = list(ends[: len(ends) // 2]), list(ends[len(ends) // 2 :])
    return import_module("pandas").Interval(_read_object(left), _read_object(right), closed)


_OBJECT_READERS: dict[str, Callable[..., Any]] = {
    "bool": lambda text: {"0": False, "1": True}[text],
    "int": lambda text: int(text),
    "float": lambda text: float(text),
    "str": lambda text: text,
    "bytes": lambda text: bytes.fromhex(text),
    "decimal": lambda text: Decimal(text),
    "fraction": lambda above, below: Fraction(int(above), int(below)),
    "uuid": lambda text: UUID(text),
    "datetime": lambda text, zone: _in_zone(datetime.fromisoformat(text), zone),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda text: timedelta(microseconds=int(text)),
    "datetime64": lambda ticks, unit: _numpy_time(np.datetime64, ticks, unit),
    "timedelta64": lambda ticks, unit: _numpy_time(np.timedelta64, ticks, unit),
    "pandas.Timestamp": _timestamp,
    "pandas.Timedelta": lambda *parts: import_module("pandas").Timedelta(_numpy_time(np.timedelta64, *parts)),
    "pandas.Period": lambda ordinal, step: import_module("pandas").Period(ordinal=int(ordinal), freq=step),
    "pandas.Interval": _interval,
}
