"""What a model knows about one column, and the way from the engine's numbers back to the user's values."""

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
from fastforest._input.series import TEMPORAL, Holds, Key
from fastforest._input.text.parsing import BOOLEANS
from fastforest._input.text.reading import TYPED, Reading

Kind = Literal["empty", "number", "boolean", "ordered", "nominal", "date", "datetime", "time", "duration"]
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
