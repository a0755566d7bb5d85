"""How a column's text is read, and the vote by which a fit chooses that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastforest._input.messages import quoted

Choice = TypeVar("Choice")
Counts = NDArray[np.int64]

# This share of a column's rows may be typos, so it cannot decide the reading. In a short column
# it is up to three rows, or an eighth.
FEW_SHARE = 0.04


@dataclass(frozen=True)
class Reading:
    """All that a cell's value depends on, besides its own text. The default accepts only unambiguous text."""

    # Whether the training column came as text, as it then may in a database.
    from_text: bool = False
    # The decimal mark, if training showed one.
    decimal: str | None = None
    # What may stand around a number, without spaces: "$", "km", "$M", "()", or "" for nothing. A column
    # that has no unit takes any currency. One that has no entry at all also takes a percent sign.
    units: tuple[str, ...] = ()
    # A format for `strptime`, if the dates do not say which part is the day.
    date_format: str | None = None
    # The first of the hundred years that two digits stand for.
    century: int = 1969
    # The seconds ahead of UTC of a timestamp that has no zone, if the others had one.
    offset: int | None = None
    # Whether 59:30 is minutes and seconds, and not hours and minutes.
    in_minutes: bool = False


TYPED = Reading()


class Ambiguity(NamedTuple):
    """A column can be read with any of the `choices` for a `setting`. It got the first.

    It `is_settled` if the table's other columns say which is meant.
    """

    example: str
    setting: Literal["decimal", "date_format"]
    choices: tuple[str, ...]
    is_settled: bool = False

    def cause(self) -> str:
        """Return the problem, as words that follow the column's name."""
        if self.setting == "date_format":
            return (
                f"holds dates such as {quoted(self.example)}, which can be read in more than one way "
                f"({' or '.join(self.choices)})"
            )
        mark = "comma" if "," in self.example else "point"
        return f"holds numbers such as {quoted(self.example)}, whose {mark} may mark thousands or decimals"

    def remedy(self) -> str:
        """Return how to resolve it in Python."""
        if self.setting == "date_format":
            return f"pandas.to_datetime(column, format={self.choices[-1]!r}) or the like"
        return f"the decimal and thousands options of read_csv, such as decimal={self.choices[-1]!r}"


class AmbiguousTextError(ValueError):
    """A later cell reads in several ways, and training does not say which. The command line rewords it."""

    def __init__(self, where: str, ambiguity: Ambiguity) -> None:
        super().__init__(f"{where} {ambiguity.cause()}. Convert it first, with {ambiguity.remedy()}.")
        self.where, self.ambiguity = where, ambiguity

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


def few(n_rows: int) -> int:
    """Return how many of `n_rows` rows may be ignored as typos."""
    return max(int(FEW_SHARE * n_rows), min(3, n_rows // 8))


def vote(n_suited: Mapping[Choice, int]) -> list[Choice]:
    """Return the choices that suit the most rows, give or take a few, in the order given."""
    most = max(n_suited.values())
    return [choice for choice, n_rows in n_suited.items() if n_rows >= most - few(most)]


def quantiles(values: NDArray[Any], counts: Counts, shares: Any) -> NDArray[Any]:
    """Return quantiles of `values`, weighted by their `counts`."""
    order = values.argsort()
    ends = counts[order].cumsum()
    return values[order[ends.searchsorted(np.round(np.multiply(shares, ends[-1] - 1)), side="right")]]
