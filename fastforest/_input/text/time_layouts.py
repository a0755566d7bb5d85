"""The ways in which people write dates, times and durations, as patterns that a shape may match."""

import re
from functools import lru_cache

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
_CLOCK = (
    rf"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?|(?= ?[ap]\.?m))"
    rf"(?:{_SPACE}?(?P<half>[ap])\.?m\.?)?{_ZONE}"
)
# Beside a date, points may stand for the colons.
_DATED_CLOCK = _CLOCK.replace("(?::(?P<minute", "(?:[:.](?P<minute").replace(
    "(?::(?P<second", "(?:[:.](?P<second"
)
# A capital M or D is more often a month, a million or a dimension.
_SPELLED = {"hours": "h|hrs?|hours?", "minutes": "(?-i:m)|mins?|minutes?", "seconds": "s|secs?|seconds?"}
# Numbers that all have one of these are amounts, and metres more often than minutes.
TIME_UNIT = re.compile("|".join(_SPELLED.values()), re.IGNORECASE)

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
    *(rf"{_WEEKDAY}{date}(?:(?:[T:_]|,? +|,? at ){_DATED_CLOCK})?" for date in _DATES),
    rf"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK} {_YEAR}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?{_FRACTION}{_ZONE}",
    rf"{_YEAR}[-/M](?P<month>\d\d)",
    rf"{_MONTH}/{_YEAR}",
    rf"{_NAME},?[- ]?{_YEAR}",
    rf"{_YEAR}[- ]?Q(?P<quarter>\d)",
    rf"Q(?P<quarter>\d)[- ]{_YEAR}",
    _CLOCK,
    r"(?P<minus>-)?(?:(?P<days>\d{1,9}) days?,? ?\+?)?"
    rf"(?:(?P<hours>\d{{1,9}}):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?|(?(days)|(?!)))",
    rf"(?P<minutes>\d{{1,9}}):(?P<second>\d\d)(?=[.,]){_FRACTION}",
    r"(?:(?P<days>\d{1,9}) ?(?:(?-i:d)|days?),? ?)?"
    + "".join(rf"(?:(?P<{part}>\d{{1,9}}) ?(?:{words})\.?,? ?)?" for part, words in _SPELLED.items()),
    *(rf"{_CLOCK},? +{_WEEKDAY}{date}" for date in _DATES),
)


@lru_cache(maxsize=4096)
def match_time(shape: str) -> re.Match[str] | None:
    """Return where a shape has the parts of a date, a time or a duration, if it is one."""
    if "9" not in shape and "0" not in shape:
        return None
    # Compiling them all takes longer than importing the package, so `re` does it on first use.
    matches = (
        re.fullmatch(f"{_PADDING}{own}{_PADDING}", shape, re.IGNORECASE | re.ASCII) for own in _LAYOUTS
    )
    return next(filter(None, matches), None)
