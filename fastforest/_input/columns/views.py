"""Views: the further features that one of the user's columns gives the engine."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastforest._input import temporal
from fastforest._input.columns.column import NUMBER, Column
from fastforest._input.series import Series
from fastforest._input.temporal import DAY

ViewKind = Literal["weekday", "day_of_month", "day_of_year", "time_of_day", "level", "word", "unit", "number"]

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# How the views that are computed from an instant are split and printed.
CALENDAR: dict[ViewKind, Column] = {
    "weekday": Column("text", "nominal", WEEKDAYS),
    "day_of_month": NUMBER,
    "day_of_year": NUMBER,
    "time_of_day": Column("time"),
}
# These give back what the column's own text says, so a split on them needs no test against noise.
OF_TEXT = ("level", "word", "unit")
# From seconds since 1970, NumPy, SQL and ONNX take steps (a, b, m, d) from x to (a * x + b) % m // d, as in
# Neri and Schneider: the calendar repeats in 146,097 days, and the steps leave the day of the century, of
# the year and of the month. Years start in 1601, or in March of the year 0, so that a leap day ends a cycle.
_DAYS, _OF_YEAR, _FROM_ONE = (1, 0, 146_097 * DAY, DAY), (4, 3, 1461, 4), (1, 1, 367, 1)
STEPS: dict[ViewKind, tuple[tuple[int, int, int, int], ...]] = {
    "weekday": ((1, 3 * DAY, 7 * DAY, DAY),),
    "day_of_month": (_DAYS, (4, 4 * 719_468 + 3, 146_097, 4), _OF_YEAR, (5, 2, 153, 5), _FROM_ONE),
    "day_of_year": (_DAYS, (4, 4 * 134_774 + 3, 146_097, 4), _OF_YEAR, _FROM_ONE),
    "time_of_day": ((1, 0, DAY, 1),),
}
# A zone's commonest offset is that of this many quantiles of the hours that have an instant.
SAMPLED_INSTANTS = 255
HOUR = 3600


@dataclass(frozen=True)
class View:
    """A feature that is derived from a column."""

    # That column's position.
    column: int
    # Of a date or timestamp: "weekday" (Monday is 0), "day_of_month" and "day_of_year" (from 1), or
    # "time_of_day" (in whole seconds). Of values that came as text: "level", each whole number as a
    # category; "word", each text that its value does not identify; or "unit". Of levels such as
    # week 12: "number".
    kind: ViewKind
    # The seconds ahead of UTC at which the calendar is read.
    offset: int = 0

    def of_seconds(self, seconds: Any, origin: int) -> Any:
        """Return a calendar view of a column as the engine has it: of an array of floats, or of one."""
        if type(seconds) is float:
            return self._of_whole(math.floor(seconds) + origin) if seconds == seconds else seconds
        is_missing = np.isnan(seconds)
        whole = np.floor(np.where(is_missing, 0, seconds)).astype(np.int64) + origin
        days = (whole + self.offset) // DAY
        # A column has far fewer days than rows.
        if self.kind != "time_of_day" and np.ptp(days) < len(days):
            each_day = np.arange(days.min(), days.max() + 1) * DAY - self.offset
            return np.where(is_missing, np.nan, self._of_whole(each_day)[days - days.min()])
        return np.where(is_missing, np.nan, self._of_whole(whole))

    def _of_whole(self, seconds: Any) -> Any:
        value = seconds + self.offset
        for factor, shift, period, divisor in STEPS[self.kind]:
            value = (factor * value + shift) % period // divisor
        return value


def calendar_views(position: int, column: Column, series: Series) -> list[View]:
    """Return the views of a training column of dates or timestamps. Any other has none."""
    if column.kind not in ("date", "datetime"):
        return []
    seconds = series.values[series.used()]
    offset = 0 if column.zone is None else _commonest_offset(seconds, column.zone)
    has_time = column.kind == "datetime" and bool(((seconds + offset) % DAY).any())
    return [View(position, kind, offset) for kind in CALENDAR if has_time or kind != "time_of_day"]


def representative_instants(seconds: NDArray[Any]) -> NDArray[Any]:
    """Return a few of some instants that give the same views as all do, also when others are added."""
    times = seconds % DAY
    return np.append(_first_of_each_hour(seconds), seconds[[times.argmin(), times.argmax()]])


def _first_of_each_hour(seconds: NDArray[Any]) -> NDArray[Any]:
    ordered = np.sort(seconds)
    return ordered[np.append(True, np.diff(ordered // HOUR) != 0)]


def _commonest_offset(seconds: NDArray[Any], zone: str) -> int:
    distinct = _first_of_each_hour(seconds)
    sample = distinct[np.linspace(0, len(distinct) - 1, SAMPLED_INSTANTS).round().astype(np.intp)]
    counts = Counter(int(temporal.offset_at(second, zone).total_seconds()) for second in sample.tolist())
    return max(sorted(counts), key=counts.__getitem__)
