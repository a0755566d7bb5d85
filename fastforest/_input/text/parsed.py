"""What was made of a column of text."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._input.messages import quoted
from fastforest._input.series import Series


class Ambiguity(NamedTuple):
    """A column can be read in several ways: with any of the `choices` for a `setting`. It got the first."""

    example: str
    setting: Literal["decimal", "date_format"]
    choices: tuple[str, ...]

    def cause(self) -> str:
        """Return the fault, as words that follow the column's name."""
        if self.setting == "date_format":
            return (
                f"holds dates such as {quoted(self.example)}, which can be read in more than one way "
                f"({' or '.join(self.choices)})"
            )
        mark = "comma" if "," in self.example else "point"
        return f"holds numbers such as {quoted(self.example)}, whose {mark} may mark thousands or decimals"

    def remedy(self) -> str:
        """Return how to settle it in Python."""
        if self.setting == "date_format":
            return f"pandas.to_datetime(column, format={self.choices[-1]!r}) or the like"
        return f"the decimal and thousands options of read_csv, such as decimal={self.choices[-1]!r}"


@dataclass(frozen=True)
class Parsed:
    """The numbers, dates or times in some texts.

    Attributes
    ----------
    series : Series
        Their values. Marks of a missing value, and strays, are missing.
    is_stray : ndarray of bool
        Which of the distinct texts are neither values nor such marks.
    decimal, date_format : str or None
        The decimal mark, and the format of dates that do not say which part is the day, if any text has one.
    ambiguity : Ambiguity or None
        Set if another choice of those would do as well, and give other values.
    digit_shapes : tuple of str
        If every value is written as a plain whole number, and so may be a code, their shapes.
    may_mark_thousands : bool
        Whether the decimal points could be marks of thousands, as in 1.234.
    unit : str
        The numbers' currency or percent sign, if they have one.
    """

    series: Series
    is_stray: NDArray[np.bool_]
    decimal: str | None = None
    date_format: str | None = None
    ambiguity: Ambiguity | None = None
    digit_shapes: tuple[str, ...] = ()
    may_mark_thousands: bool = False
    unit: str = ""

    @property
    def n_strays(self) -> int:
        """The number of distinct strays."""
        return int(np.count_nonzero(self.is_stray))

    @property
    def n_values(self) -> int:
        """The number of distinct texts that are values."""
        return int(np.count_nonzero(self.series.present()))

    @property
    def has_leading_zeros(self) -> bool:
        """Whether it holds whole numbers of which some are written as 007 is."""
        return any(shape.startswith("09") for shape in self.digit_shapes)
