"""What a column of text holds: chosen once in training, and then read cell by cell.

The choice depends only on the row count of each text, so every container and partitioning gives the same.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastforest._input.series import TEMPORAL, Holds, Parsed, Series, common_type
from fastforest._input.text.numbers import choose_numbers, parse_numbers
from fastforest._input.text.reading import Counts, Reading, few, vote
from fastforest._input.text.shapes import Shapes
from fastforest._input.text.times import TIME_UNIT, choose_times, parse_times

# Beside words, up to this many distinct whole numbers are categories, as in 2, 3, 4 and 5more.
FEW_GRADES = 10
# A long column is taken for words if few values parse in a sample of this many texts, and as many rows.
SAMPLED_TEXTS = 200
BOOLEANS = {"true": 1, "false": 0, "t": 1, "f": 0, "yes": 1, "no": 0, "y": 1, "n": 0}


def parse(series: Series, holds: Holds, reading: Reading) -> Parsed:
    """Return the values of a column's texts. Each depends on its own text and the reading alone."""
    texts = _texts(series, series.used())
    parsed = parse_times(texts, reading, holds) if holds in TEMPORAL else parse_numbers(texts, reading)
    if holds == "boolean" and parsed.is_stray.any():
        words = np.array([BOOLEANS.get(shape.strip().lower(), np.nan) for shape in texts.shapes])[texts.codes]
        values = np.where(parsed.is_stray, words, parsed.series.values.astype(np.float64))
        parsed = Parsed(Series("number", values), parsed.is_stray & np.isnan(words))
    return _with_typed(parsed, series)


def choose_amounts(series: Series, decimal: str | None = None) -> Parsed:
    """Return a column that must hold numbers, by the reading that suits the most rows."""
    counts = series.counts()
    return _with_typed(choose_numbers(_texts(series, counts > 0), counts, decimal), series)


def choose_readings(
    columns: Sequence[Series],
    counts: Sequence[Counts] = (),
    decimal: str | None = None,
    date_formats: Sequence[str] = (),
) -> list[Parsed | None]:
    """Return what each of a training table's columns of text holds, or None if it holds words.

    `counts` are the rows that contain each text, if the columns have only their distinct texts.
    """
    counts = counts or [series.counts() for series in columns]
    found = [_choose(*pair, decimal, date_formats) for pair in zip(columns, counts, strict=True)]
    # A column of numbers such as 1.234 takes the decimal mark of most of the unambiguous columns.
    shown = [own.series.reading.decimal for own in found if own and own.shows_mark and not own.ambiguity]
    mark = max(".,", key=shown.count)
    for at, parsed in enumerate(found):
        if not parsed or parsed.series.holds != "number":
            continue
        ambiguity, is_shown = parsed.ambiguity, 2 * shown.count(mark) > len(shown)
        if ambiguity and ambiguity.is_settled and (mark == ambiguity.choices[0] or not is_shown):
            found[at] = replace(parsed, ambiguity=None)
        elif ambiguity and is_shown:
            ambiguity = ambiguity._replace(choices=(mark, ",.".replace(mark, "")), is_settled=True)
            again = choose_numbers(_texts(columns[at], counts[at] > 0), counts[at], mark)
            found[at] = replace(_with_typed(again, columns[at]), ambiguity=ambiguity)
        elif mark == "," and not (reading := parsed.series.reading).decimal:
            found[at] = replace(parsed, series=replace(parsed.series, reading=replace(reading, decimal=mark)))
    return found


def _choose(series: Series, counts: Counts, decimal: str | None, formats: Sequence[str]) -> Parsed | None:
    if series.typed is None and _is_surely_words(series.values, counts, formats):
        return None
    best = _best(_texts(series, counts > 0), counts, decimal, formats, series.typed)
    best = _with_typed(best, series)
    is_value = best.series.present() & (counts > 0)
    n_values, n_strays = np.count_nonzero(is_value), np.count_nonzero(best.is_stray)
    value_rows, stray_rows = counts[is_value].sum(), counts[best.is_stray].sum()
    enough = few(value_rows + stray_rows)
    if n_values <= FEW_GRADES and (value_rows <= enough or (stray_rows > enough and best.form != "amounts")):
        return None
    return best if value_rows > stray_rows or n_values > n_strays else None


def _best(
    texts: Shapes, counts: Counts, decimal: str | None, formats: Sequence[str], typed: Series | None = None
) -> Parsed:
    """Return the values of whichever type suits the most rows, unless some typed cells say which it is."""
    if typed is not None and typed.holds not in TEMPORAL:
        return replace(choose_numbers(texts, counts, decimal), form="amounts")
    numbers = [choose_numbers(texts, counts, decimal)] if typed is None else []
    units = numbers[0].series.reading.units if numbers else ()
    # 3 days and 08/2024 are numbers with a unit too, but are times first.
    comes_first = len(units) == 1 and (not units[0] or TIME_UNIT.fullmatch(units[0]))
    if comes_first and not numbers[0].is_stray.any():
        return numbers[0]
    times = [choose_times(texts, counts, date_format) for date_format in [*formats, None]]
    found = numbers + times if comes_first else times + numbers
    return found[vote({at: counts[parsed.series.present()].sum() for at, parsed in enumerate(found)})[0]]


def _is_surely_words(texts: Any, counts: Counts, formats: Sequence[str]) -> bool:
    if len(texts) <= 10 * SAMPLED_TEXTS:
        return not re.search("[0-9]", "".join(texts.tolist()))
    ends = (counts > 0).cumsum(), counts.cumsum()
    places = [own.searchsorted(np.linspace(1, own[-1], SAMPLED_TEXTS)) for own in ends]
    sample, sample_counts = np.unique(places, return_counts=True)
    parsed = _best(Shapes(texts[sample].tolist()), sample_counts, None, formats)
    return bool(10 * sample_counts[parsed.series.present()].sum() < sample_counts[parsed.is_stray].sum())


def _texts(series: Series, is_used: Any) -> Shapes:
    if series.typed is not None:
        is_used = is_used & ~series.typed.present()
    return Shapes((series.values if is_used.all() else np.where(is_used, series.values, "")).tolist())


def _with_typed(parsed: Parsed, series: Series) -> Parsed:
    """Put in the cells that have a type of their own. They are strays if that is not the column's."""
    if (typed := series.typed) is None:
        return parsed
    own, is_typed = parsed.series, typed.present()
    has_type = own.present().any() or own.holds == "number"
    holds = common_type(own.holds, typed.holds) if has_type else typed.holds
    if holds is None:
        return replace(parsed, is_stray=parsed.is_stray | (is_typed & series.used()))
    nanos = [0 if one.nanos is None else one.nanos for one in (typed, own)]
    merged = replace(
        own,
        holds=holds,
        values=np.where(is_typed, typed.values, own.values),
        missing=~(is_typed | own.present()),
        nanos=np.where(is_typed, *nanos) if any(map(np.any, nanos)) else None,
        zone=typed.zone or own.zone,
    )
    return replace(parsed, series=merged)
