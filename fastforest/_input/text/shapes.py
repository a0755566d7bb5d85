"""Texts grouped by shape, so that a pattern is matched once for a shape and its digits are read as arrays."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.cell_loops import factorize

# No amount or date is longer.
MAX_LENGTH = 80
# What programs and people write for a missing number or date, in lower case.
MISSING_MARKS = frozenset({
    "", "?", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "na", "n/a", "n.a.", "<na>", "nan",
    "-nan", "nat", "null", "(null)", "none", "nil", "missing", "\\n", "#n/a", "#na", "#null!", "#div/0!",
    "#value!", "#num!", "#ref!", ":",
})  # fmt: skip
_ZERO, _NINE = b"09"
_MASKED = re.compile("[1-9]|(?<=[0-9.,])0")


def shape_of(text: str) -> str:
    """Return the text with a 9 for every digit but a 0 that starts a number."""
    return _MASKED.sub("9", text)


class Shapes:
    """Some texts, each with its `shape_of`, which is found for all at once.

    Attributes
    ----------
    shapes : list of str
        The distinct shapes.
    codes : ndarray of int
        Each text's place among them.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        joined = "\0".join(texts)
        if joined.count("\0") >= len(texts):
            joined = "\0".join(text.replace("\0", "\1") for text in texts)
        self._bytes = np.frombuffer(f"\0{joined}".encode("utf-8", "surrogatepass"), np.uint8)
        is_digit = (self._bytes >= _ZERO) & (self._bytes <= _NINE)
        in_number = is_digit | (self._bytes == ord(".")) | (self._bytes == ord(","))
        is_digit[1:] &= in_number[:-1] | (self._bytes[1:] != _ZERO)
        masked = np.where(is_digit, np.uint8(_NINE), self._bytes)[1:]
        shapes, self.codes = factorize(masked.tobytes().split(b"\0"))
        self.shapes = [shape.decode("utf-8", "surrogatepass") for shape in shapes]

    @cached_property
    def is_missing(self) -> NDArray[np.bool_]:
        """Which texts mark a missing value."""
        return np.array([shape.strip().lower() in MISSING_MARKS for shape in self.shapes])[self.codes]

    def members(self, shape: int) -> NDArray[np.intp]:
        """Return the places of the texts that have this shape."""
        order, ends = self._by_shape
        return order[ends[shape] : ends[shape + 1]]

    def characters(self, shape: int, places: Sequence[int], members: NDArray[np.intp]) -> NDArray[np.uint8]:
        """Return the ASCII characters at these places, with a row for each of some texts of this shape."""
        text = self.shapes[shape]
        if not text.isascii():
            places = [len(text[:at].encode(errors="surrogatepass")) for at in places]
        return self._bytes[self._starts[members, np.newaxis] + np.asarray(places, np.intp)]

    def integers(self, shape: int, start: int, stop: int) -> NDArray[np.int64]:
        """Return the number that each text of this shape has between two places."""
        digits = self.characters(shape, range(start, stop), self.members(shape)) - np.uint8(_ZERO)
        return digits @ 10 ** np.arange(stop - start - 1, -1, -1, dtype=np.int64)

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._bytes == 0) + 1

    @cached_property
    def _by_shape(self) -> tuple[NDArray[np.intp], Any]:
        keys = self.codes.astype(np.min_scalar_type(len(self.shapes)))  # Narrow keys get a radix sort.
        return keys.argsort(kind="stable"), [0, *np.bincount(self.codes).cumsum().tolist()]
