"""Dates, times and durations as seconds, whatever their unit, and the way back.

Timestamps count from 1970-01-01 (in UTC if they have a zone), and times of day from midnight.
"""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from fastforest._input.series import NANOS, Holds, Series

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": NANOS}
DAY = 86_400
EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = EPOCH.toordinal()
_INT64 = 2**63


def from_ticks(
    holds: Holds, ticks: NDArray[Any], unit: str, missing: NDArray[np.bool_] | None, zone: str | None = None
) -> Series:
    """Return the column of these counts of days ("D"), or of a unit in `TICKS_PER_SECOND`."""
    ticks = ticks.astype(np.int64, copy=False)
    if missing is not None:
        ticks = np.where(missing, 0, ticks)
    if unit == "D":
        return Series(holds, ticks * DAY, missing, zone=zone)
    rate = TICKS_PER_SECOND[unit]
    seconds = ticks // rate
    rest = ticks - seconds * rate
    return Series(holds, seconds, missing, rest * (NANOS // rate) if rest.any() else None, zone)


def from_numpy(array: NDArray[Any], where: str, zone: str | None = None) -> Series:
    """Return the column of an array of datetime64 or timedelta64."""
    kind, missing = array.dtype.kind, np.isnat(array)
    unit = np.datetime_data(array.dtype)[0]
    if kind == "m" and unit in ("Y", "M", "generic") and not missing.all():
        raise TypeError(f"{where} holds durations of no fixed length ({array.dtype}). Convert them to days.")
    holds: Holds = "duration" if kind == "m" else "date" if unit in ("Y", "M", "W", "D") else "datetime"
    if unit not in TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = array.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
    return from_ticks(holds, ticks, unit, missing if missing.any() else None, zone)


def split_cell(cell: Any, where: str) -> tuple[int, int]:
    """Return the whole seconds and the nanoseconds of one date, timestamp, time or duration."""
    if isinstance(cell, datetime | time):
        seconds = cell.hour * 3600 + cell.minute * 60 + cell.second
        if offset := cell.utcoffset():
            seconds -= int(offset.total_seconds())
        seconds = seconds % DAY if isinstance(cell, time) else seconds + split_cell(cell.date(), where)[0]
        # Only pandas' subclasses have nanoseconds.
        return seconds, cell.microsecond * 1000 + getattr(cell, "nanosecond", 0)
    if isinstance(cell, date):
        return (cell.toordinal() - _EPOCH_DAY) * DAY, 0
    if isinstance(cell, timedelta):
        return cell.days * DAY + cell.seconds, cell.microseconds * 1000 + getattr(cell, "nanoseconds", 0)
    if not isinstance(cell, np.generic):
        return split_cell(cell.start_time, where)  # A pandas Period.
    series = from_numpy(np.array([cell]), where)
    return int(series.values[0]), 0 if series.nanos is None else int(series.nanos[0])


def seconds_after(origin: int, series: Series) -> NDArray[np.float64]:
    """Return the values as floats. An instant gives the same float whichever unit it came in."""
    seconds = (series.values - origin).astype(np.float64)
    return seconds if series.nanos is None else seconds + series.nanos / NANOS


def nanoseconds_at(threshold: float, origin: int) -> int:
    """Return the roundest time that `seconds_after` takes to `threshold`, or else the last one before it."""
    exact = Fraction(threshold) * NANOS
    for step in (NANOS, 10**6, 10**3, 1):
        seconds, nanos = divmod(round(exact / step) * step, NANOS)
        if seconds + nanos / NANOS == threshold:
            return (origin + seconds) * NANOS + nanos
    return origin * NANOS + math.floor(exact)


def as_value(holds: Holds, nanoseconds: int) -> Any:
    """Return a datetime64 or timedelta64, in the coarsest unit that loses nothing."""
    if holds == "date":
        return np.datetime64(_clipped(nanoseconds // (DAY * NANOS)), "D")
    fitting = [unit for unit, rate in TICKS_PER_SECOND.items() if abs(nanoseconds * rate // NANOS) < _INT64]
    exact = [unit for unit in fitting if nanoseconds * TICKS_PER_SECOND[unit] % NANOS == 0]
    unit: Any = exact[0] if exact else fitting[-1] if fitting else "s"
    ticks = _clipped(nanoseconds * TICKS_PER_SECOND[unit] // NANOS)
    return np.datetime64(ticks, unit) if holds == "datetime" else np.timedelta64(ticks, unit)


def as_text(holds: Holds, nanoseconds: int, zone: str | None) -> str:
    """Return a date, timestamp, time or duration as people write it."""
    if holds == "date":
        return str(as_value(holds, nanoseconds))
    if holds == "datetime":
        offset = timedelta() if zone is None else offset_at(nanoseconds // NANOS, zone)
        local = as_value(holds, nanoseconds + int(offset.total_seconds()) * NANOS)
        return str(local).replace("T", " ") + ("" if zone is None else _offset_text(offset))
    seconds, nanos = divmod(abs(nanoseconds), NANOS)
    days, seconds = divmod(seconds, DAY)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" + f".{nanos:09}".rstrip(".0")
    if days:
        text = f"{days} {'day' if days == 1 else 'days'} {text}"
    return f"-{text}" if nanoseconds < 0 else text


def zone_name(zone: tzinfo) -> str:
    """Return a zone's IANA name or its fixed offset, as Arrow writes them; or "UTC" if it has neither."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None)
    return _offset_text(offset) if offset else "UTC"


def zone_named(name: str) -> tzinfo | None:
    """Return the zone that `zone_name` named, or None if this machine does not know it."""
    try:
        if name.startswith(("+", "-")):
            return time.fromisoformat(f"00:00{name}").tzinfo
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, OSError, ValueError, ImportError, TypeError):
        return None


def offset_at(seconds: int, zone: str) -> timedelta:
    """Return how far ahead of UTC a zone is at an instant."""
    try:
        instant = EPOCH.replace(tzinfo=UTC) + timedelta(seconds=seconds)
        return instant.astimezone(zone_named(zone) or UTC).utcoffset() or timedelta()
    except OverflowError:
        return timedelta()


def _offset_text(offset: timedelta) -> str:
    return time(tzinfo=timezone(offset)).isoformat().removeprefix("00:00:00")


def _clipped(ticks: int) -> int:
    return max(1 - _INT64, min(ticks, _INT64 - 1))
