"""The stored form of class labels and levels: see docs/file-format.md."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from fastforest._input import temporal

# A few long labels among many short ones must not make a small file ask for a vast fixed-width array.
MAX_FIXED_BYTES = 2**30


def labels_to_state(labels: NDArray[Any]) -> dict[str, Any]:
    """Return a 1-D array of labels as plain values and arrays of fixed-size types.

    A label of a type that cannot be stored without running code to load it is a `TypeError`.
    """
    kind = labels.dtype.kind
    # Long doubles differ from one machine to the next.
    if kind == "f" and labels.itemsize > 8 and (labels.astype(np.float64) == labels).all():
        labels = labels.astype(np.float64)
    if _is_flat(labels, "biufmM"):
        return {"type": "array", "values": labels}
    cells = labels.tolist()
    if kind == "S":
        return _packed("bytes", cells)
    if all(isinstance(cell, str) for cell in cells):
        encoded = [cell.encode("utf-8", "surrogatepass") for cell in cells]
        return _packed({"U": "fixed_text", "T": "variable_text"}.get(kind, "text"), encoded)
    return {"type": "objects", "values": list(map(_write_object, cells))}


def labels_from_state(state: Any) -> NDArray[Any]:
    """Return the labels that `labels_to_state` described. Anything else is a `ValueError`."""
    match state:
        case {"type": "array", "values": values} if len(state) == 2 and _is_flat(values, "biufmM"):
            unit, step = np.datetime_data(values.dtype) if values.dtype.kind in "mM" else ("", 1)
            _require(unit != "generic" and step > 0, "their times have no unit")
            return values
        case {"type": "objects", "values": list(values)} if len(state) == 2:
            return np.fromiter(map(_read_object, values), object)
        case {"type": str(form), "values": values, "ends": ends} if len(state) == 3:
            return _unpacked(form, values, ends)
    raise ValueError("The stored labels are damaged: their type or their fields are unknown.")


def _packed(form: str, pieces: list[bytes]) -> dict[str, Any]:
    ends = np.cumsum(list(map(len, pieces)), dtype=np.int64)
    return {"type": form, "values": np.frombuffer(b"".join(pieces), dtype=np.uint8), "ends": ends}


def _unpacked(form: str, values: Any, ends: Any) -> NDArray[Any]:
    _require(form in ("text", "fixed_text", "variable_text", "bytes"), "their type is unknown")
    _require(_is_flat(values, "u") and values.itemsize == 1 and _is_flat(ends, "i"), "they are not bytes")
    bounds, joined = [0, *ends.tolist()], values.tobytes()
    _require(bounds == sorted(bounds) and bounds[-1] == len(joined), "their text is cut in the wrong places")
    pieces = [joined[start:end] for start, end in pairwise(bounds)]
    if form != "bytes":
        # A UnicodeError is a ValueError.
        pieces = [piece.decode("utf-8", "surrogatepass") for piece in pieces]
    if form in ("bytes", "fixed_text"):
        n_bytes = len(pieces) * max(map(len, pieces), default=0) * (1 if form == "bytes" else 4)
        _require(n_bytes <= MAX_FIXED_BYTES, f"they would take over {MAX_FIXED_BYTES:,} bytes")
        return np.array(pieces, dtype="S" if form == "bytes" else "U")
    if form == "variable_text" and hasattr(np.dtypes, "StringDType"):
        joined.decode()  # NumPy would refuse a lone surrogate with an error of another type.
        return np.array(pieces, dtype="T")
    return np.array(pieces, dtype=object)


def _is_flat(own: Any, kinds: str) -> bool:
    return isinstance(own, np.ndarray) and own.ndim == 1 and own.dtype.kind in kinds and own.itemsize <= 8


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise ValueError(f"The stored labels are damaged: {reason}.")


def _write_object(cell: Any) -> list[str]:
    """Return a label's type and value. A type that is not in the format is a `TypeError`."""
    match type(cell).__module__.partition(".")[0], type(cell).__name__:
        case "pandas", "Timestamp":
            return ["pandas.Timestamp", *_write_object(cell.to_datetime64())[1:], _zone_of(cell)]
        case "pandas", "Timedelta":
            return ["pandas.Timedelta", *_write_object(cell.to_timedelta64())[1:]]
        case "pandas", "Period":
            return ["pandas.Period", str(cell.ordinal), cell.freqstr]
        case "pandas", "Interval":
            return ["pandas.Interval", cell.closed, *_write_object(cell.left), *_write_object(cell.right)]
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
    raise TypeError(f"A label of type {type(cell).__name__} ({cell!r}) cannot be saved.")


def _read_object(state: Any) -> Any:
    is_text = type(state) is list and set(map(type, state)) == {str}
    _require(is_text and state[0] in _OBJECT_READERS, "one has no known type")
    try:
        cell = _OBJECT_READERS[state[0]](*state[1:])
        hash(cell)
    except ImportError as error:
        raise ValueError("The stored labels are pandas objects. Install pandas to load them.") from error
    except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(f"The stored labels are damaged: one is not a valid {state[0]}.") from error
    return cell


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
