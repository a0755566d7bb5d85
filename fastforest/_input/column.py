"""What a model knows about one column, and the way from the engine's numbers back to the user's values."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from fastforest._input import clock
from fastforest._input.series import TEMPORAL, Holds, Key

Kind = Literal["empty", "number", "boolean", "ordered", "nominal", "date", "datetime", "time", "duration"]


@dataclass(frozen=True)
class Column:
    """The description of one column of a training table.

    Attributes
    ----------
    holds : str
        The type of its values, or "nothing" if they were all missing.
    category : {"nominal", "ordered"} or None
        Whether the engine sees its values as codes.
    keys : tuple
        A category's levels in the order of their codes, as they are matched: text, numbers or nanoseconds.
    zone : str or None
        The time zone of its timestamps, if they had one.
    origin : int
        The second from which a temporal column is counted. It is 0 unless that would merge values.
    date_format : str or None
        How the file that the command line read wrote its dates, unless that was ISO 8601.
    """

    holds: Holds
    category: Literal["nominal", "ordered"] | None = None
    keys: tuple[Key, ...] = ()
    zone: str | None = None
    origin: int = 0
    date_format: str | None = None

    @property
    def kind(self) -> Kind:
        """How it is split and printed. An "empty" column was wholly missing, and no tree uses it."""
        if self.category is not None:
            return self.category
        return "empty" if self.holds in ("nothing", "text") else self.holds

    @property
    def levels(self) -> list[Any]:
        """A category's levels in the order of their codes, as `value_at` gives them."""
        return list(map(self._value_of, self.keys))

    @cached_property
    def code_of(self) -> dict[Key, int]:
        """The code of each of `keys`."""
        return dict(zip(self.keys, range(len(self.keys)), strict=True))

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
            return clock.as_text(self.holds, int(key), self.zone)
        return str(self.value_at(number))

    def _key_at(self, number: float) -> Key | None:
        if self.keys:
            return self.keys[int(max(0, min(number, len(self.keys) - 1)))]
        if not math.isfinite(number):
            return None
        if self.holds in TEMPORAL:
            return clock.nanoseconds_at(float(number), self.origin)
        return int(number >= 1) if self.holds == "boolean" else float(number)

    def _value_of(self, key: Key) -> Any:
        if self.holds in TEMPORAL:
            return clock.as_value(self.holds, int(key))
        return bool(key) if self.holds == "boolean" else key


NUMBER = Column("number")
BOOLEAN = Column("boolean")
EMPTY = Column("nothing")
