"""What a column of text holds: decided in training, and read in the same way later.

A decision depends on the column's distinct texts alone, so every container and partitioning gives the same.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastforest._input.series import TEMPORAL, Holds, Series
from fastforest._input.text.numbers import parse_numbers
from fastforest._input.text.parsed import Ambiguity, Parsed
from fastforest._input.text.shapes import Shapes
from fastforest._input.text.times import parse_times

# Words in no more than this share of a column's distinct texts, or no more than so many of them, are strays
# among numbers or dates. A column with more is one of codes, some of which happen to be numbers.
STRAY_SHARE = 0.1
FEW_STRAYS = 2
# Beside a word, so few whole numbers are grades, as in 2, 3, 4 and 5more.
FEW_GRADES = 10
# If none of so many texts, spread over a long column, is a value, the rest are not looked at.
SAMPLED_TEXTS = 200
_BOOLEANS = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0, "yes": 1.0, "no": 0.0}


def parse_columns(
    columns: Sequence[Series], decimal: str | None = None, date_formats: Sequence[str] = ()
) -> list[Parsed | None]:
    """Return what each of a training table's columns of text holds, or None if it holds words."""
    found = [_parse_column(series, decimal, date_formats) for series in columns]
    if any(parsed and parsed.decimal == "," for parsed in found):
        # Beside decimal commas, 1.234 is no longer plainly a fraction.
        for at, parsed in enumerate(found):
            if parsed and parsed.may_mark_thousands:
                example = min(text for text in columns[at].values.tolist() if "." in text and text.strip("."))
                ambiguity = Ambiguity(example, "decimal", (",", "."))
                found[at] = replace(parse_as(columns[at], "number", ","), ambiguity=ambiguity)
    return found


def parse_as(
    series: Series, holds: Holds, decimal: str | None = None, date_format: str | None = None
) -> Parsed:
    """Return a column of text as values of a known type, whatever the number of its strays."""
    texts = _used_texts(series)
    if holds in TEMPORAL:
        return _by_row(parse_times(texts, date_format, holds), series)
    parsed = parse_numbers(texts, decimal)
    if holds == "boolean" and parsed.n_strays:
        words = np.array([_BOOLEANS.get(shape.strip().lower(), np.nan) for shape in texts.shapes])[
            texts.codes
        ]
        values = np.where(parsed.is_stray, words, parsed.series.values.astype(np.float64))
        parsed = Parsed(Series("number", values), parsed.is_stray & np.isnan(words))
    return _by_row(parsed, series)


def holds_codes(parsed: Parsed) -> bool:
    """Return whether whole numbers are only codes: grades, too long for a float, or such as 7 beside 007."""
    if not parsed.digit_shapes:
        return False
    if parsed.series.values.dtype.kind == "O" or (parsed.n_strays and parsed.n_values <= FEW_GRADES):
        return True
    values = parsed.series.values[parsed.series.present()]
    return parsed.has_leading_zeros and len(np.unique(values)) < len(values)


def strays_of(series: Series, parsed: Parsed) -> Series:
    """Return the column of text in which all but the strays are missing."""
    return replace(series, missing=~parsed.is_stray, declared=None)


def _parse_column(series: Series, decimal: str | None, date_formats: Sequence[str]) -> Parsed | None:
    if len(series.values) > 10 * SAMPLED_TEXTS:
        sample = Shapes(series.values[:: len(series.values) // SAMPLED_TEXTS].tolist())
        if not any(parsed.n_values for parsed in _readings(sample, decimal, date_formats)):
            return None
    elif not re.search("[0-9]", "".join(series.values.tolist())):
        return None
    best = max(_readings(_used_texts(series), decimal, date_formats), key=lambda parsed: parsed.n_values)
    n_values, n_strays = best.n_values, best.n_strays
    is_mostly_values = n_strays <= max(STRAY_SHARE * (n_values + n_strays), min(FEW_STRAYS, n_values - 1))
    return _by_row(best, series) if n_values and is_mostly_values else None


def _readings(texts: Shapes, decimal: str | None, date_formats: Sequence[str]) -> list[Parsed]:
    """Return the ways to read some texts, in order of preference, up to the first that leaves no stray."""
    readings = [parse_numbers(texts, decimal)]
    for date_format in [*date_formats, None]:
        if readings[-1].n_strays:
            readings.append(parse_times(texts, date_format))
    return readings


def _used_texts(series: Series) -> Shapes:
    used = series.used()
    return Shapes((series.values if used.all() else np.where(used, series.values, "")).tolist())


def _by_row(parsed: Parsed, series: Series) -> Parsed:
    return parsed if series.codes is None else replace(parsed, series=parsed.series.indexed(series.codes))
