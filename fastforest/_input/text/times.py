"""Dates, timestamps, times of day and durations in text."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._input.series import Holds, Parsed, Series
from fastforest._input.temporal import DAY, zone_name
from fastforest._input.text.reading import FEW_SHARE, Ambiguity, Counts, Reading, few, quantiles, vote
from fastforest._input.text.shapes import MAX_LENGTH, Shapes

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Hours ahead of UTC: the names in e-mail dates, and those of central Europe.
ZONES = {
    "z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8,
    "pdt": -7, "cet": 1, "cest": 2,
}  # fmt: skip

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_NAME = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_YEAR, _ANY_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)"
_MONTH, _DAY = r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_ORDINAL = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_SPACE = "[ \xa0\u202f]"
_PADDING = r"(?u:\s*)"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,9})\d*)?"
_ZONE = (
    rf"(?: ?(?P<zone>{'|'.join(ZONES)}))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hour>\d\d|(?<=[a-z].)\d)(?::?(?P<zone_minute>\d\d))?(?: \([a-z ]+\))?)?"
)
_TIME = (
    rf"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?|(?= ?[ap]\.?m))"
    rf"(?:{_SPACE}?(?P<half>[ap])\.?m\.?)?{_ZONE}"
)
# Beside a date, points may stand for the colons.
_DATED_TIME = _TIME.replace("(?::(?P<", "(?:[:.](?P<")
# A capital M or D is more often a month, a million or a dimension.
_SPELLED = {"hours": "h|hrs?|hours?", "minutes": "(?-i:m)|mins?|minutes?", "seconds": "s|secs?|seconds?"}
# Numbers that all have one of these are amounts, and metres more often than minutes.
TIME_UNIT = re.compile("|".join(_SPELLED.values()), re.IGNORECASE)

# The layouts in which people write them, as patterns that a shape may match.
_DATES = (
    rf"{_YEAR}(?P<mark>[-/.]){_MONTH}(?P=mark){_DAY}",
    rf"{_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}",
    rf"{_YEAR}[年년] ?{_MONTH}[月월] ?{_DAY}[日일]",
    # These do not say which part is the day. With points and a short year, 1.2.10 would be a date.
    r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<middle>\d\d?)(?P=mark) ?(?P<last>\d{4})",
    r"(?P<first>\d\d?)(?P<mark>[-/])(?P<middle>\d\d?)(?P=mark)(?P<last>\d\d)",
    r"(?P<first>\d\d)(?P<mark>\.)(?P<middle>\d\d)\.(?P<last>\d\d)",
    rf"{_ORDINAL}(?:[-/ ]| of )?{_NAME},?[-/ ]?{_ANY_YEAR}",
    rf"{_NAME}[-/ ]+{_ORDINAL}(?:, ?|[-/ ]){_ANY_YEAR}",
)
_LAYOUTS = (
    *(rf"{_WEEKDAY}{date}(?:(?:[T:_]|,? +|,? at ){_DATED_TIME})?" for date in _DATES),
    rf"{_WEEKDAY}{_NAME} +{_DAY} {_TIME} {_YEAR}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?{_FRACTION}{_ZONE}",
    rf"{_YEAR}[-/M](?P<month>\d\d)",
    rf"{_MONTH}/{_YEAR}",
    rf"{_NAME},?[- ]?{_YEAR}",
    rf"{_YEAR}[- ]?Q(?P<quarter>\d)",
    rf"Q(?P<quarter>\d)[- ]{_YEAR}",
    _TIME,
    r"(?P<minus>-)?(?:(?P<days>\d{1,9}) days?,? ?\+?)?"
    rf"(?:(?P<hours>\d{{1,9}}):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?|(?(days)|(?!)))",
    rf"(?P<minutes>\d{{1,9}}):(?P<second>\d\d)(?=[.,]){_FRACTION}",
    r"(?:(?P<days>\d{1,9}) ?(?:(?-i:d)|days?),? ?)?"
    + "".join(rf"(?:(?P<{part}>\d{{1,9}}) ?(?:{words})\.?,? ?)?" for part, words in _SPELLED.items()),
    *(rf"{_TIME},? +{_WEEKDAY}{date}" for date in _DATES),
)

# Each part of a time, as an array with an entry for each text, and 0 where it has no such part.
Parts: TypeAlias = defaultdict[str, NDArray[Any]]
Mask: TypeAlias = NDArray[np.bool_]

# Without a day, 1234-05 is more likely a code than a month.
MONTH_YEARS = range(1800, 2200)
# Where a column's middle year lies, if its years have two digits.
MIDDLE_YEARS = range(1940, 2040)
_DATE, _CLOCK, _DURATION = 1, 2, 3
_ORDER = re.compile(r"%([dmy])[-/.] ?%([dm])[-/.] ?%([dyY])")
_FIELDS = {"d": "day", "m": "month", "y": "year"}
_ORDERS = ("mdy", "dmy", "ymd")


@lru_cache(maxsize=4096)
def _match_layout(shape: str) -> re.Match[str] | None:
    """Return where a shape has the parts of a date, a time or a duration, if it is one."""
    if "9" not in shape and "0" not in shape:
        return None
    # Compiling them all takes longer than importing the package, so `re` does it on first use.
    flags = re.IGNORECASE | re.ASCII
    matches = (re.fullmatch(f"{_PADDING}{own}{_PADDING}", shape, flags) for own in _LAYOUTS)
    return next(filter(None, matches), None)


def parse_times(texts: Shapes, reading: Reading, holds: Holds) -> Parsed:
    """Return the date, time or duration in each text."""
    parts, _ = _find_parts(texts, reading.date_format)
    if holds in ("time", "duration"):
        return _parsed(texts, _durations(parts, reading, holds))
    if order := order_of(reading.date_format):
        return _parsed(texts, _instants(_ordered(parts, order), reading))
    found, ambiguity = _in_own_orders(texts, parts, reading) if parts["is_unordered"].any() else (parts, None)
    return _parsed(texts, _instants(found, reading), ambiguity)


def choose_times(texts: Shapes, counts: Counts, date_format: str | None = None) -> Parsed:
    """Return the dates, or else the times or durations, by the reading that suits the most rows.

    `date_format` is for `strptime`. If it begins as %d/%m/%Y does, its order holds for every such date.
    """
    parts, mark = _find_parts(texts, date_format)
    reading = Reading(True, date_format=date_format if parts["is_formatted"].any() else None)
    if 2 * counts[parts["kind"] == _DATE].sum() < counts[parts["kind"] > 0].sum():
        return _parsed(texts, _durations(parts, replace(reading, in_minutes=_in_minutes(parts, counts))))

    ambiguity = None
    if (is_unordered := parts["is_unordered"] != 0).any():
        given = order_of(date_format)
        orders = [given] if given else _likely_orders(parts, counts * is_unordered, mark)
        is_short = 2 * counts[is_unordered & (parts["last"] < 100)].sum() > counts[is_unordered].sum()
        formats = tuple(_format(order, mark, is_short) for order in orders)
        reading = replace(reading, date_format=reading.date_format or formats[0])
        if orders[1:]:
            one, other = (_days(_ordered(parts, order), reading.century)[0] for order in orders[:2])
            if differing := [texts.texts[at] for at in np.flatnonzero(one != other).tolist()]:
                ambiguity = Ambiguity(min(differing), "date_format", formats)
        parts = _ordered(parts, orders[0])
    reading = replace(reading, century=_century(parts, counts))
    zoned = counts * (parts["is_zoned"] != 0) * (parts["kind"] == _DATE)
    if zoned.sum() > few(counts[parts["kind"] == _DATE].sum()):
        offsets, places = np.unique(parts["offset"] * (abs(parts["offset"]) < DAY), return_inverse=True)
        reading = replace(reading, offset=int(offsets[np.bincount(places, zoned).argmax()]))
    series = _instants(parts, reading)
    return _parsed(texts, series if reading.offset is not None else replace(series, zone=None), ambiguity)


def order_of(date_format: str | None) -> str | None:
    """Return the order of day, month and year, such as "dmy", if a format begins with all three."""
    found = _ORDER.match((date_format or "").replace("%-", "%"))
    order = "".join(found.groups()).lower() if found else None
    return order if order in _ORDERS else None


def _parsed(texts: Shapes, series: Series, ambiguity: Ambiguity | None = None) -> Parsed:
    return Parsed(series, ~series.present() & ~texts.is_missing, ambiguity)


def _format(order: str, mark: str, is_short: Any) -> str:
    return mark.join(f"%{letter}" for letter in (order if is_short else order.replace("y", "Y")))


def _find_parts(texts: Shapes, date_format: str | None) -> tuple[Parts, str]:
    """Return the parts, and the commonest mark in the dates that do not say which part is the day."""
    n_texts, marks = len(texts.codes), defaultdict[str, int](int)
    parts: Parts = defaultdict(lambda: np.zeros(n_texts, np.int32))
    for at, shape in enumerate(texts.shapes):
        if len(shape) > MAX_LENGTH or (found := _match_layout(shape)) is None:
            continue
        rows = texts.members(at)
        own: dict[str, Any] = {name: text for name, text in found.groupdict().items() if text}
        numbers: dict[str, Any] = {
            name: texts.integers(at, *found.span(name)) for name, text in own.items() if text.isdigit()
        }
        for name, values in _completed(own, numbers).items():
            parts[name][rows] = values
        if "first" in own:
            marks[own["mark"]] += len(rows)
    if date_format is not None:
        _apply_format(texts, parts, date_format)
    return parts, max(sorted(marks), key=marks.__getitem__, default="/")


def _completed(texts: dict[str, str], parts: dict[str, Any]) -> dict[str, Any]:
    """Return the numbers of one shape's parts, with what its words and signs say."""
    is_date = "year" in parts or "last" in parts
    parts["kind"] = _DATE if is_date else _CLOCK if "hour" in parts else _DURATION
    if texts.keys() - {"minus"} in ({"hour", "minute"}, {"hours", "minute"}):
        parts["is_pair"] = 1  # Of hours and minutes, or of minutes and seconds.
    elif not is_date and "second" in parts:
        parts["has_minutes_first" if "minutes" in parts else "is_triple"] = 1
    if "name" in texts:
        parts["month"] = MONTHS.index(texts["name"][:3].lower()) + 1
    if "quarter" in parts:
        parts["month"] = 3 * parts.pop("quarter") - 2
    if len(texts.get("year", "")) == 2:
        parts["is_short"] = 1
    if "year" in parts and "day" not in parts:
        parts["day"] = (parts["year"] >= MONTH_YEARS.start) & (parts["year"] < MONTH_YEARS.stop)
    if "first" in parts:
        parts |= {"is_unordered": 1, "has_points": texts["mark"] == "."}
    if "fraction" in parts:
        parts["nanos"] = parts.pop("fraction") * 10 ** (9 - len(texts["fraction"]))
    if "half" in texts:
        hour = parts["hour"]
        parts["hour"] = np.where(hour <= 12, hour % 12 + 12 * (texts["half"] in "pP"), hour)
    if "sign" in texts:  # An offset says more than a zone's name beside it.
        ahead = 3600 * parts.pop("zone_hour") + 60 * parts.pop("zone_minute", 0)
        parts |= {"is_zoned": 1, "offset": ahead if texts["sign"] == "+" else -ahead}
    elif "zone" in texts:
        parts |= {"is_zoned": 1, "offset": 3600 * ZONES[texts["zone"].lower()]}
    if "minus" in texts:
        # Python and pandas write an hour ago as "-1 days +23:00:00".
        parts["days" if "days" in parts else "is_negative"] = -parts.get("days", 1)
    return parts


def _apply_format(texts: Shapes, parts: Parts, date_format: str) -> None:
    """Replace the parts of the texts that `strptime` reads. An order alone needs it only for those unread."""
    chosen = ~texts.is_missing & (parts["kind"] == 0 if order_of(date_format) else True)
    for at in np.flatnonzero(chosen).tolist():
        try:
            time = datetime.strptime(texts.texts[at].strip(), date_format.replace("%-", "%"))
        except (ValueError, re.error):
            continue
        offset = time.utcoffset()
        own = {name: getattr(time, name) for name in ("year", "month", "day", "hour", "minute", "second")}
        own |= {"kind": _DATE, "is_unordered": 0, "is_formatted": 1, "is_short": "%y" in date_format}
        own |= {"is_zoned": offset is not None, "offset": offset.total_seconds() if offset else 0}
        own |= {"nanos": 1000 * time.microsecond, "hours": 0, "minutes": 0, "seconds": 0}
        for name, value in own.items():
            parts[name][at] = value


def _in_own_orders(texts: Shapes, parts: Parts, reading: Reading) -> tuple[Parts, Ambiguity | None]:
    """Give each date the one order that makes it real. With points, the day comes first wherever it can."""
    ordered = [_ordered(parts, order) for order in _ORDERS]
    days, is_real = map(np.array, zip(*(_days(own, reading.century) for own in ordered), strict=True))
    is_real[[0, 2]] &= ~(is_real[1] & (parts["has_points"] != 0))
    chosen, ambiguity = is_real.argmax(axis=0), None
    if (differs := (is_real & (days != chosen.choose(days))).any(axis=0)).any():
        text, at = texts.texts[differs.argmax()], differs.argmax()
        mark, is_short = re.findall("[-/.]", text)[0], parts["last"][at] < 100
        formats = [_format(order, mark, is_short) for order in compress(_ORDERS, is_real[:, at])]
        ambiguity = Ambiguity(text, "date_format", tuple(formats))
    names = (*_FIELDS.values(), "is_short")
    return parts | {name: chosen.choose([own[name] for own in ordered]) for name in names}, ambiguity


def _likely_orders(parts: Parts, counts: Counts, mark: str) -> list[str]:
    """Return the orders that make real dates of the most rows and, of those, the most regular column."""
    ordered = {order: _ordered(parts, order) for order in (("dmy", "mdy", "ymd") if mark == "." else _ORDERS)}
    dates = {order: _days(own, _century(own, counts)) for order, own in ordered.items()}
    orders = vote({order: int(counts[is_real].sum()) for order, (_, is_real) in dates.items()})
    if len(orders) == 1 or not counts[dates[orders[0]][1]].any():
        return orders[:1]
    spans = {order: _n_steps(dates[order][0], counts * dates[order][1]) for order in orders}
    # Twelve dates are as regular in one month as in one year, and fewer may be regular by chance.
    if len(np.unique(dates[orders[0]][0][counts > 0])) <= 12 and {"dmy", "mdy"} <= spans.keys():
        spans["dmy"] = spans["mdy"] = min(spans["dmy"], spans["mdy"])
    return [order for order in orders if spans[order] < 2 * min(spans.values())]


def _n_steps(days: NDArray[np.int64], counts: Counts) -> int:
    """Return the days that nearly all rows span; or the months, if they begin or end months."""
    first, last = quantiles(days, counts, [FEW_SHARE, 1 - FEW_SHARE])
    starts = (own.astype("M8[D]") for own in (days, days + 1))
    n_on_grid = max(counts[own == own.astype("M8[M]")].sum() for own in starts)
    return 1 + int(last - first) // (30 if n_on_grid >= counts.sum() - few(counts.sum()) else 1)


def _century(parts: Parts, counts: Counts) -> int:
    """Return the year from which two digits count: as far as can be from those that the rows have."""
    n_rows = np.bincount(parts["year"] % 100, counts * parts["is_short"], 100).astype(np.int64)
    if not n_rows[MIDDLE_YEARS.stop % 100 : Reading.century % 100].any():  # strptime's puts none far ahead.
        return Reading.century
    years = np.arange(100)

    def crowding(start: int) -> float:
        after = (years - start) % 100
        is_likely = start + quantiles(after, n_rows, 0.5) in MIDDLE_YEARS
        return float(n_rows @ 0.5 ** np.minimum(after, 99 - after)) if is_likely else np.inf

    return min(range(Reading.century, 1899, -1), key=crowding)


def _in_minutes(parts: Parts, counts: Counts) -> bool:
    """Return whether pairs such as 59:30 are minutes and seconds, as those beside 1:07:18 or 5:18.8 are."""
    pairs, first = counts * parts["is_pair"], parts["hour"] + parts["hours"]
    triples = counts * parts["is_triple"] * (parts["second"] > 0)  # 6:15:00 may be another spelling of 6:15.
    enough = few(counts[parts["kind"] > 0].sum())
    if counts @ parts["has_minutes_first"] > enough:
        return True
    if not pairs.any() or pairs[first >= 60].sum() > enough:
        return False
    if triples.sum() > enough:
        least, most = quantiles(first, triples, [FEW_SHARE, 1 - FEW_SHARE])
        return bool(least > 0 and quantiles(first, pairs, 1 - FEW_SHARE) > 2 * most)
    return bool(pairs[first > 24].sum() > enough)


def _ordered(parts: Parts, order: str) -> Parts:
    ordered = parts.copy()
    for letter, source in zip(order, ("first", "middle", "last"), strict=True):
        ordered[_FIELDS[letter]] = np.where(parts["is_unordered"], parts[source], parts[_FIELDS[letter]])
    ordered["is_short"] = np.where(parts["is_unordered"], ordered["year"] < 100, parts["is_short"])
    return ordered


def _days(parts: Parts, century: int) -> tuple[NDArray[np.int64], Mask]:
    """Return the days since 1970, and which are real dates."""
    year, month, day = parts["year"], parts["month"], parts["day"]
    if parts["is_short"].any():
        year = np.where(parts["is_short"], century + (year - century) % 100, year)
    months = 12 * (year - 1970) + month - 1
    first, following = (at.astype("M8[M]").astype("M8[D]").view(np.int64) for at in (months, months + 1))
    is_real = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return first + day - 1, is_real & (parts["kind"] == _DATE)


def _clock_seconds(parts: Parts) -> tuple[NDArray[np.int64], Mask]:
    minutes = 60 * (parts["hour"].astype(np.int64) + parts["hours"]) + parts["minute"] + parts["minutes"]
    is_real = (parts["minute"] < 60) & (parts["second"] <= 60) & (np.abs(parts["offset"]) < DAY)
    return 60 * minutes + parts["second"] + parts["seconds"], is_real


def _instants(parts: Parts, reading: Reading) -> Series:
    (days, is_date), (seconds, is_time) = _days(parts, reading.century), _clock_seconds(parts)
    is_real = is_date & is_time & (seconds <= DAY)
    is_zoned = is_real & (parts["is_zoned"] != 0)
    has_zone = is_zoned.any()
    has_time = has_zone or reading.offset is not None or (seconds[is_real] | parts["nanos"][is_real]).any()
    seconds = days * DAY + seconds - np.where(is_zoned, parts["offset"], reading.offset or 0)
    series = _series("datetime" if has_time else "date", seconds, parts["nanos"], is_real, reading)
    zone = zone_name(timezone(timedelta(seconds=reading.offset or 0))) if has_zone else None
    return replace(series, zone=zone)


def _durations(parts: Parts, reading: Reading, holds: Holds | None = None) -> Series:
    seconds, is_real = _clock_seconds(parts)
    is_real &= parts["kind"] > _DATE
    is_clock = (parts["kind"] == _CLOCK) & (seconds <= DAY)
    if reading.in_minutes:
        seconds = np.where(parts["is_pair"], seconds // 60, seconds)
    holds = holds or ("time" if is_clock[is_real].all() and not reading.in_minutes else "duration")
    seconds = np.where(parts["is_zoned"], (seconds - parts["offset"]) % DAY, seconds)
    seconds, nanos = seconds + parts["days"].astype(np.int64) * DAY, parts["nanos"]
    if (is_negative := parts["is_negative"] != 0).any():
        seconds = np.where(is_negative, -seconds - (nanos > 0), seconds)
        nanos = np.where(is_negative, -nanos % 10**9, nanos)
    return _series(holds, seconds, nanos, is_real & is_clock if holds == "time" else is_real, reading)


def _series(
    holds: Holds, seconds: NDArray[Any], nanos: NDArray[Any], is_real: Mask, reading: Reading
) -> Series:
    fractions = nanos.astype(np.int64) if nanos.any() else None
    return Series(holds, seconds * is_real, ~is_real, fractions, reading=reading)
