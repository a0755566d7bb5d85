"""One label that is a Python object, as a list of its type's name and some text."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any
from uuid import UUID

import numpy as np

from fastforest._input import clock


def cell_to_state(cell: Any) -> list[str]:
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


def cell_from_state(state: Any) -> Any:
    """Return the label that `cell_to_state` described. Anything else is a `ValueError`."""
    if not (type(state) is list and set(map(type, state)) == {str} and state[0] in _BUILDERS):
        raise ValueError("The stored labels are damaged: one has no known type.")
    try:
        cell = _BUILDERS[state[0]](*state[1:])
        hash(cell)
    except ImportError as error:
        raise ValueError("The stored labels are pandas objects. Install pandas to load them.") from error
    except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(f"The stored labels are damaged: one is not a valid {state[0]}.") from error
    return cell


def _pandas_state(cell: Any) -> list[str] | None:
    match type(cell).__name__:
        case "Timestamp":
            return ["pandas.Timestamp", *cell_to_state(cell.to_datetime64())[1:], _zone_of(cell)]
        case "Timedelta":
            return ["pandas.Timedelta", *cell_to_state(cell.to_timedelta64())[1:]]
        case "Period":
            return ["pandas.Period", str(cell.ordinal), cell.freqstr]
        case "Interval":
            return ["pandas.Interval", cell.closed, *cell_to_state(cell.left), *cell_to_state(cell.right)]
    return None


def _zone_of(cell: datetime) -> str:
    return "" if cell.tzinfo is None else clock.zone_name(cell.tzinfo)


def _in_zone(cell: Any, zone: str) -> Any:
    # Where the zone is unknown, the instant is still right.
    known = clock.zone_named(zone) if zone and cell.tzinfo is not None else None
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
    return import_module("pandas").Interval(cell_from_state(left), cell_from_state(right), closed)


_BUILDERS: dict[str, Callable[..., Any]] = {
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
