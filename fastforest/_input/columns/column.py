"""What a model knows about one column, and about its views: the further features that it gives the engine."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._input import temporal
from fastforest._input.cells import EXACT_INTEGERS
from fastforest._input.series import TEMPORAL, Holds, Key, Series
from fastforest._input.temporal import DAY
from fastforest._input.text.parsing import BOOLEANS
from fastforest._input.text.reading import TYPED, Reading

Kind = Literal["empty", "number", "boolean", "ordered", "nominal", "date", "datetime", "time", "duration"]
# float32 represents every code up to here.
MAX_LEVELS = 2**24
FLOAT32_MAX = float(np.finfo(np.float32).max)
# Levels that can stand for a missing value in Python, SQL and ONNX alike.
MISSING_KEYS: dict[Holds, Key] = {"text": "", "number": -math.inf}
SPACES = " \t\r\n\xa0"
_ASCII_SPACES = SPACES.encode("ascii", "ignore")


@dataclass(frozen=True)
class Column:
    """The description of one column of a training table."""

    # The type of its values, or "nothing" if they were all missing.
    holds: Holds
    # Whether the engine sees its values as codes.
    category: Literal["nominal", "ordered"] | None = None
    # A category's levels in the order of their codes, as they are matched: text, numbers or nanoseconds.
    # None stands for a level that was dropped, since the trees treat it as an unseen one.
    keys: tuple[Key | None, ...] = ()
    # The time zone of its timestamps, if they had one.
    zone: str | None = None
    # The second from which a temporal column is counted. It is 0 unless that would merge values.
    origin: int = 0
    # Whether it `has_wide_keys`, as that was before any level was dropped.
    had_wide_keys: bool = False
    # How its numbers or times are read from text.
    reading: Reading = TYPED
    # Whether a missing value is read as the level `missing_key`, and so differs from an unseen one.
    missing_is_level: bool = False

    @property
    def kind(self) -> Kind:
        """How it is split and printed. An "empty" column was wholly missing, and no tree uses it."""
        if self.category is not None:
            return self.category
        return "empty" if self.holds in ("nothing", "text") else self.holds

    @property
    def levels(self) -> list[Any]:
        """A category's levels in the order of their codes, as `value_at` gives them."""
        return [self._value_of(key) for key in self.keys if key is not None]

    @cached_property
    def code_of(self) -> dict[Key, int]:
        """The code of each value that is read as a level."""
        codes = {key: code for code, key in enumerate(self.keys) if key is not None}
        return codes | _float_aliases(codes) if self.holds == "number" else codes

    @property
    def missing_key(self) -> Key | None:
        """The level that stands for a missing value, if one does."""
        return MISSING_KEYS[self.holds] if self.missing_is_level else None

    @cached_property
    def missing_code(self) -> float:
        """What the engine gets for a missing value."""
        return math.nan if self.missing_key is None else self.code_of.get(self.missing_key, math.nan)

    @cached_property
    def key_of_normalized(self) -> dict[Key, Key]:
        """A level for each `normalized` one."""
        return {normalized(key): key for key in self.keys if key is not None}

    @cached_property
    def level_of_folded(self) -> dict[str, str]:
        """The level for each `folded` text that just one level matches, in any case or Unicode form."""
        levels = [key for key in self.keys if isinstance(key, str) and key != self.missing_key]
        pairs = {(folded(text), level) for level in levels for text in _spellings(level)}
        # A database or a workbook makes booleans of yes and no.
        if self._is_yes_or_no:
            truths = ("false", "0"), ("true", "1")
            pairs |= {(text, level) for level in levels for text in truths[BOOLEANS[folded(level)]]}
        n_levels = Counter(text for text, _ in pairs)
        return {text: level for text, level in sorted(pairs) if n_levels[text] == 1 and text}

    @property
    def _is_yes_or_no(self) -> bool:
        levels = (key for key in self.keys if key != self.missing_key or key is None)
        is_boolean = (isinstance(key, str) and folded(key) in BOOLEANS for key in levels)
        return self.holds == "text" and all(is_boolean)

    def respelled(self, cell: Any) -> Any:
        """Return the level that a later cell stands for, or the cell itself if it is no other level."""
        if cell in self.code_of or not isinstance(cell, str):
            return cell
        return self.level_of_folded.get(folded(cell), cell)

    @cached_property
    def n_dropped(self) -> int:
        """The number of levels that were dropped."""
        return self.keys.count(None)

    @property
    def has_wide_keys(self) -> bool:
        """Whether some levels are integers that float64 might round."""
        wide = (isinstance(key, int) and abs(key) > EXACT_INTEGERS for key in self.keys)
        return self.holds == "number" and (self.had_wide_keys or any(wide))

    def has_level(self, code: int) -> bool:
        """Return whether the level of this code is known, and was not dropped."""
        return not self.keys or self.keys[code] is not None

    def keeping(self, used: NDArray[np.bool_]) -> Self:
        """Return the column without the levels that are not `used`. The others keep their codes."""
        if used.all() or (used.any() and self._is_yes_or_no):
            return self
        # Another spelling of a used level stays, or it would later be taken for that level, or for a mistake.
        pairs = [
            (key, is_used or key == self.missing_key)
            for key, is_used in zip(self.keys, used.tolist(), strict=True)
        ]
        plain = {normalized(key) for key, is_used in pairs if is_used and key is not None}
        keys = tuple(
            key if is_used or (plain and key is not None and normalized(key) in plain) else None
            for key, is_used in pairs
        )
        return replace(self, keys=keys, had_wide_keys=self.has_wide_keys and None in keys)

    def with_levels(self, found: Iterable[Key]) -> Self:
        """Return the column that also has these levels. Sorted, they take the dropped ones' codes first.

        So the training table gives each dropped level the code that it had.
        """
        new = iter(sorted(set(found).difference(self.code_of)))
        filled = [next(new, None) if key is None else key for key in self.keys]
        keys = (*filled, *new)
        return replace(self, keys=keys, had_wide_keys=self.had_wide_keys and None in keys)

    @property
    def can_have_missing_level(self) -> bool:
        """Whether it is an unordered category of a type in which some value can stand for a missing one."""
        return self.kind == "nominal" and self.holds in MISSING_KEYS and not self.has_wide_keys

    def with_missing_level(self) -> Self:
        """Return the column in which a missing value is a level, and so differs from an unseen one."""
        return replace(self.with_levels([MISSING_KEYS[self.holds]]), missing_is_level=True)

    def seconds_of(self, cell: Any) -> float:
        """Return what the engine gets for one date, timestamp, time or duration."""
        seconds, nanos = temporal.split_cell(cell, "")
        return seconds - self.origin + nanos / 1e9

    def value_at(self, number: float) -> Any:
        """Return the user's value for a level's code, or the one that a threshold sends left last.

        So ``x <= threshold`` reads as ``x <= value_at(threshold)``. Dates and timestamps come as datetime64
        (in UTC if there is a zone), and times of day and durations as timedelta64. An infinite threshold of
        a column that has no levels is returned as it is.
        """
        key = self._key_at(number)
        return number if key is None else self._value_of(key)

    def text_at(self, number: float) -> str:
        """Return `value_at` as people write it, with a timestamp in the column's own zone."""
        key = self._key_at(number)
        if key is not None and self.holds in TEMPORAL:
            return temporal.as_text(self.holds, int(key), self.zone)
        return str(self.value_at(number))

    def _key_at(self, number: float) -> Key | None:
        if self.keys:
            return self.keys[int(max(0, min(number, len(self.keys) - 1)))]
        if not math.isfinite(number):
            return None
        if self.holds in TEMPORAL:
            return temporal.nanoseconds_at(float(number), self.origin)
        return int(number >= 1) if self.holds == "boolean" else float(number)

    def _value_of(self, key: Key) -> Any:
        if self.holds in TEMPORAL:
            return temporal.as_value(self.holds, int(key))
        return bool(key) if self.holds == "boolean" else key


NUMBER = Column("number")
BOOLEAN = Column("boolean")
EMPTY = Column("nothing")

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


def folded(text: str) -> str:
    """Return text without spaces, and with ASCII in lower case. Every database can do as much."""
    # Bytes are several times as quick as `str.translate`, and their `lower` changes only ASCII.
    encoded = text.replace("\xa0", "").encode("utf-8", "surrogatepass")
    return encoded.translate(None, _ASCII_SPACES).lower().decode("utf-8", "surrogatepass")


def _spellings(level: str) -> set[str]:
    if level.isascii():
        return {level}
    cases = (level, level.lower(), level.upper(), level.title(), level.capitalize())
    return {level, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD") for text in cases)}


def normalized(key: Key) -> Key:
    """Return what a level's spellings share: text without case, spaces or quotes; a fraction as float32."""
    if isinstance(key, str):
        return "".join(unicodedata.normalize("NFKC", key).casefold().split()).strip("'\"")
    return float(np.float32(key)) if isinstance(key, float) and abs(key) < FLOAT32_MAX else key


def _float_aliases(code_of: Mapping[Key, int]) -> dict[Key, int]:
    """Return the code of each fractional level as it reads in the other of float32 and float64.

    Levels that float32 merges get none. Nor is a whole number an alias: it may be another identifier.
    """
    narrowed = {key: float(normalized(key)) for key in code_of if isinstance(key, float)}
    n_sharing = Counter(narrowed.values())
    return {
        float(str(np.float32(key))) if key == narrow else narrow: code_of[key]
        for key, narrow in narrowed.items()
        if n_sharing[narrow] == 1 and abs(narrow) < FLOAT32_MAX and not narrow.is_integer()
    }


def check_levels(n_levels: int, where: str) -> None:
    """Refuse a column of too many levels."""
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"{where} has {n_levels:,} levels, past the limit of {MAX_LEVELS:,}. "
            "Drop it if it is an identifier, or group its rare levels."
        )
