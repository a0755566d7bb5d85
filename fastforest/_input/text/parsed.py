"""What was made of a column of text."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastforest._input.series import Series
from fastforest._input.text.reading import Ambiguity

# Whole numbers may be more than amounts: "digits" (10115, 36 months) may be levels too, "labels" (week 12)
# are levels first, and "codes" (too long for a float) are nothing else.
Form = Literal["amounts", "digits", "labels", "codes"]


@dataclass(frozen=True)
class Parsed:
    """The numbers, dates or times in a column's distinct texts. Each array has an entry for each of those.

    Attributes
    ----------
    series : Series
        Their values, and the reading that gave them. Marks of a missing value, and strays, are missing.
    is_stray : ndarray of bool
        Which are neither values nor such marks.
    ambiguity : Ambiguity or None
        Set if another reading would do as well, and give other values.
    units : ndarray of str or None
        The unit of each number, if the reading has several.
    form : str
        What the numbers of a training column look like.
    shows_mark : bool
        Whether more than a few of those have a point or a comma.
    """

    series: Series
    is_stray: NDArray[np.bool_]
    ambiguity: Ambiguity | None = None
    units: NDArray[Any] | None = None
    form: Form = "amounts"
    shows_mark: bool = False
