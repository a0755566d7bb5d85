"""One column's data, in a form that does not depend on its library, and the values parsed from its text."""

from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._input.cell_loops import factorize
from fastforest._input.text.reading import TYPED, Ambiguity, Reading

Holds = Literal["nothing", "number", "boolean", "text", "date", "datetime", "time", "duration"]
# "conflicting" is an ordered type whose chunks disagree about the order.
Declared = Literal["nominal", "ordered", "conflicting"]
# A level, as it is matched: text, a number, or a time in nanoseconds.
Key = str | int | float

TEMPORAL = ("date", "datetime", "time", "duration")
NANOS = 10**9
PLURALS: dict[Holds, str] = {
    "number": "numbers",
    "boolean": "booleans",
    "text": "text",
    "date": "dates",
    "datetime": "timestamps",
    "time": "times of day",
    "duration": "durations",
}
_WIDER: dict[Holds, Holds] = {"boolean": "number", "date": "datetime"}

# Whole numbers may be more than amounts: "digits" (10115, 36 months) may be levels too, "labels" (week 12)
# are levels first, and "codes" (too long for a float) are nothing else.
Form = Literal["amounts", "digits", "labels", "codes"]


def common_type(first: Holds, second: Holds) -> Holds | None:
    """Return the type that covers both, or None if they cannot share a column."""
    if first == second or second == "nothing":
        return first
    if first == "nothing":
        return second
    wider = _WIDER.get(first, first)
    return wider if wider == _WIDER.get(second, second) else None


@dataclass(slots=True)
class Series:
    """The values of one column. Its arrays may be the user's own, so nothing writes to them."""

    # The type of the values.
    holds: Holds
    # Numbers of any type, `str` objects, or the whole seconds of a temporal type.
    values: NDArray[Any]
    # Which of `values` are placeholders. NaN among floats needs no mark.
    missing: NDArray[np.bool_] | None = None
    # What a temporal type has beyond its whole seconds.
    nanos: NDArray[np.int64] | None = None
    # The time zone of timestamps that have one. Their seconds then count in UTC.
    zone: str | None = None
    # If given, row i holds ``values[codes[i]]``, and −1 is missing. Values may repeat or go unused.
    codes: NDArray[np.signedinteger[Any]] | None = None
    # What the column's own type says about categories.
    declared: Declared | None = None
    # Where numbers or times stand among text, as in a spreadsheet, those of `values`. The text is missing.
    typed: "Series | None" = None
    # How numbers or times were read from text.
    reading: Reading = TYPED
    # What the text holds, if the command line has already found that.
    parsed: "Parsed | None" = None

    @classmethod
    def blank(cls, n_rows: int) -> Self:
        """Return a column in which every value is missing."""
        return cls("nothing", np.full(n_rows, np.nan, dtype=np.float32))

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.values if self.codes is None else self.codes)

    def indexed(self, codes: NDArray[Any], declared: Declared | None = None) -> Self:
        """Return the column whose row i is this one's row ``codes[i]``."""
        if self.codes is not None:
            codes = np.concatenate([self.codes, [-1]])[codes]
        return replace(self, codes=codes, declared=declared)

    def take(self, rows: NDArray[Any]) -> Self:
        """Return a copy of some rows."""
        if self.codes is not None:
            return replace(self, codes=self.codes[rows])
        missing, nanos = (None if array is None else array[rows] for array in (self.missing, self.nanos))
        return replace(self, values=self.values[rows], missing=missing, nanos=nanos)

    def present(self) -> NDArray[np.bool_]:
        """Return which of `values` are not missing."""
        present = ~np.isnan(self.values) if self.values.dtype.kind == "f" else np.ones(len(self.values), bool)
        return present if self.missing is None else present & ~self.missing

    def used(self) -> NDArray[np.bool_]:
        """Return which of `values` are not missing and occur in some row."""
        if self.codes is None:
            return self.present()
        held = np.zeros(len(self.values) + 1, dtype=bool)
        held[self.codes] = True
        return held[:-1] & self.present()

    def counts(self) -> NDArray[np.int64]:
        """Return how many rows contain each of `values`, and 0 for those that are missing."""
        if self.codes is None:
            return self.present().astype(np.int64)
        counts = np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.values) + 1)
        return counts[1:] * self.present()

    def value_counts(self) -> Counter[Any]:
        """Return the number of rows that have each distinct value, by its key."""
        counts, found = self.counts(), Counter[Any]()
        for key, n_rows in zip(self.keys(counts > 0), counts[counts > 0].tolist(), strict=True):
            found[key] = found.get(key, 0) + n_rows
        return found

    def spread(self, per_value: NDArray[Any], blank: Any) -> NDArray[Any]:
        """Return an array with an entry for each row, given one with an entry for each of `values`."""
        if self.codes is None:
            return per_value
        padded = np.empty(len(per_value) + 1, dtype=per_value.dtype)
        padded[:-1], padded[-1] = per_value, blank
        return padded.take(self.codes)

    def filled(self, blank: float) -> NDArray[Any]:
        """Return each row's value, or `blank` where it is missing."""
        return self.spread(np.where(self.present(), self.values, blank), blank)

    def first_row(self) -> int | None:
        """Return the first row that is not missing, if there is one."""
        present = self.spread(self.present(), False)
        row = int(present.argmax())
        return row if present[row] else None

    def keys(self, chosen: NDArray[Any]) -> list[Any]:
        """Return the chosen `values`, none of them missing, as Python objects that compare exactly."""
        values = self.values[chosen]
        if self.holds in TEMPORAL:
            nanos = 0 if self.nanos is None else self.nanos[chosen]
            return (values.astype(object) * NANOS + nanos).tolist()
        if self.holds == "text" or values.dtype.kind in "iu":
            return values.tolist()
        return list(map(_number_key, values.tolist()))

    def factorized(self) -> Self:
        """Return the same column with codes, so that work on levels is done once for each."""
        if self.codes is not None:
            return self
        rows = np.flatnonzero(self.present())
        if self.nanos is not None or self.values.dtype.kind == "O":
            distinct, inverse = factorize(self.keys(rows))
            n_distinct = len(distinct)
        else:
            unique, inverse = np.unique(self.values[rows], return_inverse=True)
            n_distinct = len(unique)
        codes = np.full(len(self.values), -1, dtype=np.int32)
        codes[rows] = inverse
        examples = np.empty(n_distinct, dtype=np.intp)
        examples[inverse] = rows
        nanos = None if self.nanos is None else self.nanos[examples]
        return replace(self, values=self.values[examples], missing=None, nanos=nanos, codes=codes)


def _number_key(number: Any) -> int | float:
    # Libraries differ on whether 3 arrives as 3, 3.0 or Decimal("3.00"), and wide integers must stay exact.
    finite = number.is_finite() if isinstance(number, Decimal) else abs(number) != float("inf")
    return int(number) if finite and number == int(number) else float(number)


@dataclass(frozen=True)
class Parsed:
    """The numbers, dates or times in a column's distinct texts. Each array has an entry for each of those."""

    # Their values, and the reading that gave them. Marks of a missing value, and strays, are missing.
    series: Series
    # Which are neither values nor such marks.
    is_stray: NDArray[np.bool_]
    # Set if another reading would do as well, and give other values.
    ambiguity: Ambiguity | None = None
    # The unit of each number, as text, if the reading has several.
    units: NDArray[Any] | None = None
    # What the numbers of a training column look like.
    form: Form = "amounts"
    # Whether more than a few of those have a point or a comma.
    shows_mark: bool = False
