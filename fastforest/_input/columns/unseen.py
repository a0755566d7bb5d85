"""Columns of new data: reading them as in fit, and the warnings of unseen levels and of strays."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from math import isclose
from typing import Any

import numpy as np

from fastforest._input.columns.column import Column, ViewKind, normalized
from fastforest._input.columns.learning import as_words, by_row, unit_series, word_mask
from fastforest._input.containers.objects import read_text
from fastforest._input.messages import quoted, warn
from fastforest._input.series import PLURALS, Key, Parsed, Series
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import AmbiguousTextError

# Fewer new values than this are ordinary, however short the table.
MIN_UNSEEN = 10
# A column with more levels than these, and fewer training rows than these to a level, is expected to bring
# new ones: it holds names or identifiers.
MIN_ID_LEVELS, ROWS_PER_ID = 8, 4
# The search for a near miss compares the start of a value with this many levels.
MAX_COMPARED, MAX_CHARACTERS = 1000, 60
# Numbers this near, for their size, may be one that was rounded.
ROUNDING = 1e-6
# A column of so many cells, most of them strays, is written in another way than in training.
MIN_REFUSED = 20

_batch_counts: ContextVar[dict[Any, Any] | None] = ContextVar("batch_counts", default=None)


def read_as_fitted(
    column: Column, views: Mapping[ViewKind, Column], series: Series, where: str, training: bool
) -> tuple[Series, dict[ViewKind, Series]]:
    """Return the data of a column, and of those of its views that are not computed from that."""
    blank = Series.blank(series.n_rows if views else 0)
    found: dict[ViewKind, Series] = dict.fromkeys(("word", "unit", "number"), blank)
    if column.holds == "text":
        if series.holds == "boolean" and not training and {"true", "false"} & column.level_of_folded.keys():
            series = read_text(["false", "true"], series.filled(-1).astype(np.int8))
        if series.holds == "text" and "number" in views:
            found["number"] = by_row(parse(series, "number", views["number"].reading).series, series)
        if series.holds == "text" and not training and series.typed is None:
            series = replace(series, values=np.array(list(map(column.respelled, series.values)), object))
        return series, found
    if series.holds != "text" or column.holds == "nothing":
        if is_batched():  # Other batches of this column may have strays.
            counts = _so_far(StrayCounts(column, where))
            counts.n_present += series.counts().sum()
            counts.n_rows += series.n_rows
        return series, found
    parsed = parse(series, column.holds, column.reading)
    if parsed.ambiguity:
        raise AmbiguousTextError(where, parsed.ambiguity)
    if not (training and "word" in views) and (is_batched() or parsed.is_stray.any()):
        _so_far(StrayCounts(column, where)).add(series, parsed, views.get("word"))
    if "word" in views:
        # The training table must give back the words that were dropped, and no others.
        is_restored = training and views["word"].n_dropped
        is_word = word_mask(series, parsed, series.counts()) if is_restored else parsed.is_stray
        known = views["word"].code_of
        found["word"] = as_words(series, is_word | np.array([text in known for text in series.values]))
    if "unit" in views:
        found["unit"] = by_row(unit_series(parsed), series)
    return by_row(parsed.series, series), found


@dataclass
class UnseenCounts:
    """Counts of one column's cells, in one table or in its batches."""

    column: Column
    where: str
    expects_new: bool
    # The cells that are not missing.
    n_present: int = 0
    # Those of them that hold a level of the model's.
    n_known: int = 0
    # The cells that training surely never saw. The others may hold levels that were dropped.
    n_unseen: int = 0
    # Those of them that are a level but for quotes, or that several levels match.
    n_respelled: int = 0
    example: Key | None = None

    def add(self, counts: dict[Key, int]) -> None:
        """Count more cells, given the number that hold each value. A whole table is reported at once."""
        column = self.column
        unknown = [key for key in counts if key not in column.code_of]
        n_present, n_unknown = sum(counts.values()), sum(map(counts.__getitem__, unknown))
        self.n_present += n_present
        self.n_known += n_present - n_unknown
        unknown.sort(key=counts.__getitem__, reverse=True)
        respelled: list[Key] = []
        others: list[Key] = []
        for key in unknown:
            (respelled if normalized(key) in column.key_of_normalized else others).append(key)
        # Even if the commonest are the dropped levels, the rest are new.
        unseen = respelled + others[column.n_dropped :]
        if unseen and (self.example is None or (respelled and not self.n_respelled)):
            self.example = unseen[0]
        self.n_unseen += sum(map(counts.__getitem__, unseen))
        self.n_respelled += sum(map(counts.__getitem__, respelled))
        if not is_batched():
            self.report()

    def report(self) -> None:
        """Warn if the cells look to be spelled or coded in another way than in training."""
        column, example = self.column, self.example
        # A command-line user cannot inspect the cells, so even a few unseen ones are reported.
        is_many = is_batched() or (self.n_unseen >= MIN_UNSEEN and 2 * self.n_unseen > self.n_present)
        if example is None or not (self.n_respelled > self.n_known or (is_many and not self.expects_new)):
            return
        nearest = _nearest(column, example)
        hint = (
            f"Its levels are like {_level_text(column, next(iter(column.code_of)))}."
            if nearest is None
            else f"Did you mean {_level_text(column, nearest)}?"
        )
        warn(
            f"{self.where} has levels that training never saw in {'at least ' * bool(column.n_dropped)}"
            f"{self.n_unseen:,} of {self.n_present:,} values, such as {_level_text(column, example)}. {hint} "
            "The model takes unseen levels for missing, or an isolation forest for anomalies, so write them "
            "as in training, or fit again."
        )


@dataclass
class StrayCounts:
    """Counts of one column's strays, in one table or in its batches."""

    column: Column
    where: str
    n_rows: int = 0
    n_present: int = 0
    n_strays: int = 0
    n_dropped: int = 0  # The most that can be words of training which the model has dropped.
    example: str = ""

    def add(self, text: Series, parsed: Parsed, words: Column | None) -> None:
        """Count more cells. The `words` that training had are no strays. A whole table is reported."""
        counts, places = text.counts(), np.flatnonzero(parsed.is_stray)
        self.n_present += counts[parsed.is_stray | parsed.series.present()].sum()
        if words:
            places = places[[text.values[at] not in words.code_of for at in places.tolist()]]
            self.n_dropped += np.sort(counts[places])[::-1][: words.n_dropped].sum()
        self.n_strays += counts[places].sum()
        if len(places) and not self.example:
            holders = text.spread(np.arange(len(counts)), -1)
            row = int(np.isin(holders, places).argmax())
            number = self.n_rows + row + 1 if is_batched() else row  # A file's rows are numbered from 1.
            self.example = f"{quoted(str(text.values[holders[row]]))} (row {number:,})"
        self.n_rows += text.n_rows
        if not is_batched():
            self.report()

    def report(self) -> None:
        """Warn of any strays, and refuse a column that has little else."""
        if not self.n_strays:
            return
        reading, kind = self.column.reading, PLURALS[self.column.holds]
        held = kind + (f" written as {reading.date_format}" if reading.date_format else "")
        held += f" in {' or '.join(map(quoted, reading.units))}" if any(reading.units) else ""
        held += f" with {reading.decimal!r} for decimals" if reading.decimal else ""
        fault = (
            f"{self.where} held {held} in fit, but {self.n_strays:,} of its {self.n_present:,} values cannot "
            f"be read so, such as {self.example}."
        )
        if self.n_present >= MIN_REFUSED and 2 * (self.n_strays - self.n_dropped) > self.n_present:
            advice = " Or give the --decimal, --date-format or --missing of this file." * is_batched()
            raise ValueError(f"{fault} Write it as in training, or convert it to {kind}.{advice}")
        warn(f"{fault} The model takes them for missing.")


def _so_far(counts: Any) -> Any:
    """Return the column's counts from a file's earlier batches, or else these new ones."""
    batch_counts = _batch_counts.get()
    return counts if batch_counts is None else batch_counts.setdefault((type(counts), counts.where), counts)


def is_batched() -> bool:
    """Return whether this thread is inside `batched_warnings`."""
    return _batch_counts.get() is not None


def check_unseen(column: Column, where: str, data: Series | list[Any], n_training_rows: int) -> None:
    """Warn if a column of a later table, or a short one's cells, are mostly unseen."""
    expects_new = len(column.keys) > max(MIN_ID_LEVELS, n_training_rows / ROWS_PER_ID)
    if isinstance(data, list):
        cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in data)
        found = Counter(cell for cell in cells if cell is not None and cell == cell)
    else:
        if expects_new and data.holds == "text" and not is_batched():
            # New identifiers are normal. Only other spellings of many known ones matter, which a few show.
            spread = data.values[:: len(data.values) // MAX_COMPARED + 1].tolist()
            if column.key_of_normalized.keys().isdisjoint(map(normalized, spread)):
                return
        found = data.factorized().value_counts()
    _so_far(UnseenCounts(column, where, expects_new)).add(found)


@contextmanager
def batched_warnings() -> Iterator[None]:
    """Treat this thread's predictions as batches of one file, and warn at the end, once for each column."""
    with deferred_warnings() as batch_counts:
        yield
        for counts in batch_counts.values():
            counts.report()


@contextmanager
def deferred_warnings() -> Iterator[dict[Any, Any]]:
    """Count this thread's unseen levels and strays in a new dict, without reporting them."""
    token = _batch_counts.set(batch_counts := dict[Any, Any]())
    try:
        yield batch_counts
    finally:
        _batch_counts.reset(token)


def _nearest(column: Column, key: Key) -> Key | None:
    if (plain := normalized(key)) in column.key_of_normalized:
        return column.key_of_normalized[plain]
    if not isinstance(plain, str):
        levels = column.key_of_normalized.values() if column.holds == "number" else ()
        return next((level for level in levels if isclose(float(level), plain, rel_tol=ROUNDING)), None)
    compared = islice(column.key_of_normalized.items(), MAX_COMPARED)
    starts = {str(own)[:MAX_CHARACTERS]: level for own, level in compared}
    return next(map(starts.get, get_close_matches(plain[:MAX_CHARACTERS], starts, n=1)), None)


def _level_text(column: Column, key: Key) -> str:
    if isinstance(key, str):
        return quoted(key)
    return Column(column.holds, "nominal", (key,), column.zone).text_at(0)
