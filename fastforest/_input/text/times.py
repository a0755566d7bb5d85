"""Dates, timestamps, times of day and durations in text."""

import re
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._input.series import Holds, Series
from fastforest._input.temporal import DAY, zone_name
from fastforest._input.text.parsed import Ambiguity, Parsed
from fastforest._input.text.shapes import MAX_LENGTH, Shapes
from fastforest._input.text.time_layouts import MONTHS, ZONES, match_time

# Each part of a time, as an array with an entry for each text, and 0 where it has no such part.
Parts: TypeAlias = defaultdict[str, NDArray[Any]]

# A year of two digits is in the 1900s from here on, as `strptime` has it.
PIVOT_YEAR = 69
# Without a day, 1234-05 is more likely a code than a month.
MONTH_YEARS = range(1800, 2200)
_DATE, _CLOCK, _DURATION = 1, 2, 3
_ORDER = re.compile(r"%([dmy])[-/.] ?%([dm])[-/.] ?%([dyY])")
_FIELDS = {"d": "day", "m": "month", "y": "year"}


def parse_times(texts: Shapes, date_format: str | None = None, holds: Holds | None = None) -> Parsed:
    """Return the dates, or else the times or durations: whichever are commoner, unless `holds` says.

    `date_format` is for `strptime`. If it begins as %d/%m/%Y does, its order holds for every such date.
    """
    parts, mark = _find_parts(texts)
    order = order_of(date_format)
    is_formatted = date_format is not None and _apply_format(texts, parts, date_format, order is not None)
    is_date = parts["kind"] == _DATE
    n_dates = np.count_nonzero(is_date)
    if holds in ("time", "duration") or (holds is None and 2 * n_dates < np.count_nonzero(parts["kind"])):
        series = _durations(parts, holds)
        return Parsed(series, ~series.present() & ~texts.is_missing)

    ambiguity, kept_format = None, date_format if is_formatted else None
    if (is_unordered := parts["is_unordered"] != 0).any():
        orders = [order] if order else _likely_orders(parts, is_unordered, mark)
        is_short = (parts["last"][is_unordered] < 100).all()
        formats = tuple(mark.join(f"%{letter}" for letter in own) for own in orders)
        formats = formats if is_short else tuple(own.replace("y", "Y") for own in formats)
        kept_format = kept_format or formats[0]
        if len(orders) > 1:
            days = [_days(_ordered(parts, own))[0] for own in orders[:2]]
            if differing := [texts.texts[at] for at in np.flatnonzero(days[0] != days[1]).tolist()]:
                ambiguity = Ambiguity(min(differing), "date_format", formats)
        parts = _ordered(parts, orders[0])
    series = _instants(parts)
    return Parsed(series, ~series.present() & ~texts.is_missing, None, kept_format, ambiguity)


def order_of(date_format: str | None) -> str | None:
    """Return the order of day, month and year, such as "dmy", if a format begins with all three."""
    found = _ORDER.match((date_format or "").replace("%-", "%"))
    order = "".join(found.groups()).lower() if found else None
    return order if order in ("dmy", "mdy", "ymd") else None


def _find_parts(texts: Shapes) -> tuple[Parts, str]:
    """Return the parts, and the mark between those of the dates that do not say which is the day."""
    n_texts, marks = len(texts.codes), set()
    parts: Parts = defaultdict(lambda: np.zeros(n_texts, np.int32))
    for at, shape in enumerate(texts.shapes):
        if len(shape) > MAX_LENGTH or (found := match_time(shape)) is None:
            continue
        rows = texts.members(at)
        own: dict[str, Any] = {name: text for name, text in found.groupdict().items() if text}
        numbers: dict[str, Any] = {
            name: texts.integers(at, *found.span(name)) for name, text in own.items() if text.isdigit()
        }
        for name, values in _completed(own, numbers).items():
            parts[name][rows] = values
        if "first" in own:
            marks.add(own["mark"])
    return parts, max(marks, default="/")


def _completed(texts: dict[str, str], parts: dict[str, Any]) -> dict[str, Any]:
    """Return the numbers of one shape's parts, with what its words and signs say."""
    is_date = "year" in parts or "last" in parts
    parts["kind"] = _DATE if is_date else _CLOCK if "hour" in parts else _DURATION
    if "name" in texts:
        parts["month"] = MONTHS.index(texts["name"][:3].lower()) + 1
    if "quarter" in parts:
        parts["month"] = 3 * parts.pop("quarter") - 2
    if len(texts.get("year", "")) == 2:
        parts["year"] = _full_years(parts["year"])
    if "year" in parts and "day" not in parts:
        parts["day"] = (parts["year"] >= MONTH_YEARS.start) & (parts["year"] < MONTH_YEARS.stop)
    if "first" in parts:
        parts["is_unordered"] = 1
    if "fraction" in parts:
        parts["nanos"] = parts.pop("fraction") * 10 ** (9 - len(texts["fraction"]))
    if "half" in texts:
        hour = parts["hour"]
        parts["hour"] = np.where(hour <= 12, hour % 12 + 12 * (texts["half"] in "pP"), hour)
    if "zone" in texts or "sign" in texts:
        ahead = 3600 * parts.pop("zone_hour", 0) + 60 * parts.pop("zone_minute", 0)
        parts["offset"] = 3600 * ZONES[texts.get("zone", "z").lower()] + ahead * int(
            f"{texts.get('sign', '')}1"
        )
        parts["is_zoned"] = 1
    if "minus" in texts:
        # Python and pandas write an hour ago as "-1 days +23:00:00".
        parts["days" if "days" in parts else "is_negative"] = -parts.get("days", 1)
    return parts


def _apply_format(texts: Shapes, parts: Parts, date_format: str, only_unread: bool) -> bool:
    """Replace the parts of the texts that `strptime` reads. Return whether it read any."""
    date_format, is_used = date_format.replace("%-", "%"), False
    chosen = ~texts.is_missing & (parts["kind"] == 0 if only_unread else True)
    for at in np.flatnonzero(chosen).tolist():
        try:
            time = datetime.strptime(texts.texts[at].strip(), date_format)
        except (ValueError, re.error):
            continue
        offset, is_used = time.utcoffset(), True
        own = {name: getattr(time, name) for name in ("year", "month", "day", "hour", "minute", "second")}
        own |= {"kind": _DATE, "is_unordered": 0, "nanos": 1000 * time.microsecond}
        own |= {"is_zoned": offset is not None, "offset": offset.total_seconds() if offset else 0}
        for name, value in own.items():
            parts[name][at] = value
    return is_used


def _likely_orders(parts: Parts, is_unordered: NDArray[np.bool_], mark: str) -> list[str]:
    """Return the orders of day, month and year that give the most real dates, the commonest first."""
    orders = ["dmy", "mdy"] if mark == "." else ["mdy", "dmy"]
    if (parts["last"][is_unordered] < 100).all():
        # Most dates of short years read both ways round, but a table has far fewer years than days.
        n_first, n_last = (len(np.unique(parts[name][is_unordered])) for name in ("first", "last"))
        orders.insert(0 if 2 * n_first <= n_last else 2, "ymd")
    n_valid = {order: np.count_nonzero(_days(_ordered(parts, order))[1]) for order in orders}
    best = [order for order in orders if n_valid[order] == max(n_valid.values())]
    if "ymd" in best and len(best) > 1:
        n_middle = len(np.unique(parts["middle"][is_unordered]))
        n_days = n_middle if best == ["mdy", "ymd"] or best == ["ymd", "mdy"] else n_first
        if 2 * n_last <= n_days:
            best.remove("ymd")
        elif 2 * n_first <= n_last and "mdy" not in best:
            return ["ymd"]
    return best


def _ordered(parts: Parts, order: str) -> Parts:
    ordered = parts.copy()
    for letter, source in zip(order, ("first", "middle", "last"), strict=True):
        values = _full_years(parts[source]) if letter == "y" else parts[source]
        ordered[_FIELDS[letter]] = np.where(parts["is_unordered"], values, parts[_FIELDS[letter]])
    return ordered


def _full_years(years: NDArray[Any]) -> NDArray[Any]:
    return years + np.where(years >= 100, 0, np.where(years < PIVOT_YEAR, 2000, 1900))


def _days(parts: Parts) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return the days since 1970, and which are real dates."""
    year, month, day = parts["year"], parts["month"], parts["day"]
    months = 12 * (year - 1970) + month - 1
    first, following = (at.astype("M8[M]").astype("M8[D]").view(np.int64) for at in (months, months + 1))
    is_real = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return first + day - 1, is_real & (parts["kind"] == _DATE)


def _clock_seconds(parts: Parts) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    hours = parts["hour"].astype(np.int64) + parts["hours"]
    is_real = (parts["minute"] < 60) & (parts["second"] <= 60) & (np.abs(parts["offset"]) < DAY)
    return 3600 * hours + 60 * parts["minute"] + parts["second"], is_real


def _instants(parts: Parts) -> Series:
    (days, is_date), (seconds, is_time) = _days(parts), _clock_seconds(parts)
    is_real, zone = is_date & is_time & (seconds <= DAY), None
    has_time = (seconds[is_real] | parts["nanos"][is_real]).any()
    if (is_zoned := is_real & (parts["is_zoned"] != 0)).any():
        offsets, counts = np.unique(parts["offset"][is_zoned], return_counts=True)
        commonest = int(offsets[counts.argmax()])
        seconds -= np.where(is_zoned, parts["offset"], commonest)
        zone = zone_name(timezone(timedelta(seconds=commonest)))
    holds: Holds = "datetime" if has_time or zone else "date"
    return _series(holds, days * DAY + seconds, parts["nanos"], is_real, zone)


def _durations(parts: Parts, holds: Holds | None) -> Series:
    seconds, is_real = _clock_seconds(parts)
    is_real &= parts["kind"] > _DATE
    is_clock = (parts["kind"] == _CLOCK) & (seconds <= DAY)
    holds = holds or ("time" if is_clock[is_real].all() else "duration")
    seconds = np.where(parts["is_zoned"], (seconds - parts["offset"]) % DAY, seconds)
    seconds, nanos = seconds + parts["days"].astype(np.int64) * DAY, parts["nanos"]
    if (is_negative := parts["is_negative"] != 0).any():
        seconds = np.where(is_negative, -seconds - (nanos > 0), seconds)
        nanos = np.where(is_negative, -nanos % 10**9, nanos)
    return _series(holds, seconds, nanos, is_real & is_clock if holds == "time" else is_real)


def _series(
    holds: Holds, seconds: NDArray[Any], nanos: NDArray[Any], is_real: NDArray[Any], zone: str | None = None
) -> Series:
    return Series(holds, seconds * is_real, ~is_real, nanos.astype(np.int64) if nanos.any() else None, zone)
