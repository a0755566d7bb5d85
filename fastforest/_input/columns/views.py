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

ViewKind = Literal["weekday", "day_of_year", "time_of_day", "level", "word"]

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# How the views that are computed from an instant are split and printed.
CALENDAR: dict[ViewKind, Column] = {
    "weekday": Column("text", "nominal", WEEKDAYS),
    "day_of_year": NUMBER,
    "time_of_day": Column("time"),
}
# A zone's commonest offset is that of this many quantiles of the hours that have an instant.
SAMPLED_INSTANTS = 255
HOUR = 3600


@dataclass(frozen=True)
class View:
    """A feature that is derived from a column.

    Attributes
    ----------
    column : int
        That column's position.
    kind : str
        Of a date or timestamp: "weekday" (Monday is 0), "day_of_year" (from 1) or "time_of_day" (in whole
        seconds). Of whole numbers that came as text: "level", each as a category. Of numbers or dates with
        strays among them: "word", each stray as a category, and missing for the other rows.
    offset : int
        The seconds ahead of UTC at which the calendar is read.
    """

    column: int
    kind: ViewKind
    offset: int = 0

    def of_seconds(self, seconds: Any, origin: int) -> Any:
        """Return a calendar view of a column as the engine has it: of an array of floats, or of one."""
        if type(seconds) is float and seconds != seconds:
            return seconds
        local = (math.floor(seconds) if type(seconds) is float else np.floor(seconds)) + origin + self.offset
        days = _floor(local / DAY)
        if self.kind == "time_of_day":
            return local - days * DAY
        if self.kind == "weekday":
            return _remainder(days + 3, 7)
        # Days since 1601, which began 400 years. Each longer cycle ends on the one day that the shorter lack.
        day = _remainder(days + 134_774, 146_097)
        day -= 36_524 * (_floor(day / 36_524) - _floor(day / 146_096))
        day = _remainder(day, 1461)
        return day - 365 * (_floor(day / 365) - _floor(day / 1460)) + 1


def calendar_views(position: int, column: Column, series: Series) -> list[View]:
    """Return the views of a training column of dates or timestamps. Any other has none."""
    if column.kind not in ("date", "datetime"):
        return []
    seconds = series.values[series.used()]
    offset = 0 if column.zone is None else _commonest_offset(seconds, column.zone)
    has_time = column.kind == "datetime" and bool(((seconds + offset) % DAY).any())
    return [View(position, kind, offset) for kind in CALENDAR if has_time or kind != "time_of_day"]


def deciding_instants(seconds: NDArray[Any]) -> NDArray[Any]:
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


def _floor(value: Any) -> Any:
    return math.floor(value) if type(value) is float else np.floor(value)


def _remainder(value: Any, divisor: int) -> Any:
    return value - divisor * _floor(value / divisor)  # NumPy's own is many times slower on floats.
