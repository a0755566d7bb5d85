"""The warning that a column's values are mostly unknown to the model, which takes them for missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from math import isclose
from typing import Any

import numpy as np

from fastforest._input.column import Column
from fastforest._input.messages import warn
from fastforest._input.series import Key, Series
from fastforest._input.spelling import folded

# Fewer new values than this are ordinary, however short the table.
FEWEST_UNSEEN = 10
# A column with more levels than these, and fewer training rows than these to a level, is expected to bring
# new ones: it holds names or identifiers.
FEWEST_NAMES, ROWS_A_NAME = 8, 4
# The search for a near miss compares the start of a value with this many levels.
MOST_COMPARED, MOST_CHARACTERS = 1000, 60
# Numbers this near, for their size, may be one that was rounded.
ROUNDING = 1e-6

_gathered: ContextVar[dict[str, "Tally"] | None] = ContextVar("gathered", default=None)


@dataclass
class Tally:
    """Counts of one column's cells, in one table or in its batches.

    Attributes
    ----------
    n_present, n_known : int
        The cells that are not missing, and those that hold a level of the model's.
    n_unseen : int
        The cells that training surely never saw. The others may hold levels that were dropped.
    n_respelled : int
        Those of them that are a level but for case, spaces or quotes.
    """

    column: Column
    where: str
    expects_new: bool
    n_present: int = 0
    n_known: int = 0
    n_unseen: int = 0
    n_respelled: int = 0
    example: Key | None = None

    def add(self, counts: dict[Key, int]) -> None:
        """Count more cells, given the number that hold each value."""
        column = self.column
        unknown = [key for key in counts if key not in column.code_of]
        n_present, n_unknown = sum(counts.values()), sum(map(counts.__getitem__, unknown))
        self.n_present += n_present
        self.n_known += n_present - n_unknown
        unknown.sort(key=counts.__getitem__, reverse=True)
        respelled: list[Key] = []
        others: list[Key] = []
        for key in unknown:
            (respelled if folded(key) in column.key_of_folded else others).append(key)
        # Even if the commonest are the dropped levels, the rest are new.
        unseen = respelled + others[column.n_dropped :]
        if unseen and (self.example is None or (respelled and not self.n_respelled)):
            self.example = unseen[0]
        self.n_unseen += sum(map(counts.__getitem__, unseen))
        self.n_respelled += sum(map(counts.__getitem__, respelled))

    @property
    def is_mostly_unseen(self) -> bool:
        """Whether the cells look to be spelled or coded in another way than in training."""
        is_many = self.n_unseen >= FEWEST_UNSEEN and 2 * self.n_unseen > self.n_present
        return self.n_respelled > self.n_known or (is_many and not self.expects_new)

    def warn(self) -> None:
        """Name the column, the count, and an unseen value with the level that is nearest to it."""
        column, example = self.column, self.example
        assert example is not None
        nearest = _nearest(column, example)
        hint = (
            f"Its levels are like {_shown(column, next(iter(column.code_of)))}."
            if nearest is None
            else f"Did you mean {_shown(column, nearest)}?"
        )
        warn(
            f"{self.where} has levels that training never saw in {'at least ' * bool(column.n_dropped)}"
            f"{self.n_unseen:,} of {self.n_present:,} values, such as {_shown(column, example)}. {hint} "
            "The model takes unseen levels for missing, so write them as in training, or fit again."
        )


def is_gathering() -> bool:
    """Return whether this thread is inside `one_table`."""
    return _gathered.get() is not None


def check_unseen(column: Column, where: str, data: Series | list[Any], n_training_rows: int) -> None:
    """Warn if a column of a later table, or a short one's cells, are mostly unseen."""
    tally = Tally(column, where, len(column.keys) > max(FEWEST_NAMES, n_training_rows / ROWS_A_NAME))
    if (gathered := _gathered.get()) is not None:
        gathered.setdefault(where, tally).add(_count_values(data))
        return
    tally.add(_count_values(data))
    if tally.is_mostly_unseen:
        tally.warn()


@contextmanager
def one_table() -> Iterator[None]:
    """Take what this thread predicts for batches of one file, and warn at the end, once for each column.

    Whoever reads a file cannot look at its cells, so is told of a few unseen ones too.
    """
    gathered: dict[str, Tally] = {}
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
    for tally in gathered.values():
        if tally.is_mostly_unseen or (tally.n_unseen and not tally.expects_new):
            tally.warn()


def _count_values(data: Series | list[Any]) -> dict[Key, int]:
    if isinstance(data, list):
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in data]
        return {cell: cells.count(cell) for cell in cells if cell is not None and cell == cell}
    series = data.factorized()
    assert series.codes is not None
    sizes = np.bincount(series.codes.astype(np.intp) + 1, minlength=len(series.values) + 1)[1:]
    held = series.present() & (sizes > 0)
    counts: dict[Key, int] = {}
    for key, size in zip(series.keys(held), sizes[held].tolist(), strict=True):
        counts[key] = counts.get(key, 0) + size
    return counts


def _nearest(column: Column, key: Key) -> Key | None:
    if (plain := folded(key)) in column.key_of_folded:
        return column.key_of_folded[plain]
    if not isinstance(plain, str):
        levels = column.key_of_folded.values() if column.holds == "number" else ()
        return next((level for level in levels if isclose(float(level), plain, rel_tol=ROUNDING)), None)
    compared = islice(column.key_of_folded.items(), MOST_COMPARED)
    starts = {str(own)[:MOST_CHARACTERS]: level for own, level in compared}
    return next(map(starts.get, get_close_matches(plain[:MOST_CHARACTERS], starts, n=1)), None)


def _shown(column: Column, key: Key) -> str:
    if isinstance(key, str):
        return repr(key if len(key) <= MOST_CHARACTERS else key[:MOST_CHARACTERS] + "...")
    return Column(column.holds, "nominal", (key,), column.zone).text_at(0)
