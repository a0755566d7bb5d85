"""A later table's column, read as the fit chose."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np

from fastforest._input.columns.column import Column
from fastforest._input.columns.deciding import as_words, by_row, units_of, words_of
from fastforest._input.columns.unseen import check_strays, count_values
from fastforest._input.columns.views import ViewKind
from fastforest._input.containers.objects import read_text
from fastforest._input.series import Series
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import AmbiguousTextError, Reading


def read_later(
    column: Column, views: Mapping[ViewKind, Column], series: Series, where: str, training: bool
) -> tuple[Series, dict[ViewKind, Series]]:
    """Return the data of a column, and of those of its views that are not computed from that."""
    blank = Series.blank(series.n_rows if views else 0)
    found: dict[ViewKind, Series] = dict.fromkeys(("word", "unit", "number"), blank)
    if column.holds == "text":
        if series.holds == "boolean" and not training and {"true", "false"} & column.level_of_folded.keys():
            series = _as_true_and_false(series)
        if series.holds == "text" and "number" in views:
            found["number"] = by_row(parse(series, "number", views["number"].reading).series, series)
        if series.holds == "text" and not training and series.typed is None:
            series = replace(series, values=np.array(list(map(column.respelled, series.values)), object))
        return series, found
    if series.holds != "text" or column.holds == "nothing":
        count_values(column, where, series)
        return series, found
    parsed = parse(series, column.holds, column.reading)
    if parsed.ambiguity:
        raise AmbiguousTextError(where, parsed.ambiguity)
    if not (training and "word" in views):
        check_strays(column, where, series, parsed, views.get("word"))
    if "word" in views:
        # The training table must give back the words that were dropped, and no others.
        is_restored = training and views["word"].n_dropped
        is_word = words_of(series, parsed, series.counts()) if is_restored else parsed.is_stray
        known = views["word"].code_of
        found["word"] = as_words(series, is_word | np.array([text in known for text in series.values]))
    if "unit" in views:
        found["unit"] = by_row(units_of(parsed), series)
    return by_row(parsed.series, series), found


@lru_cache(maxsize=4096)
def number_in(cell: Any, reading: Reading) -> float:
    """Return the number in one level such as week 12."""
    return (
        float(parse(read_text([cell]), "number", reading).series.values[0]) if isinstance(cell, str) else nan
    )


def _as_true_and_false(series: Series) -> Series:
    codes = series.spread(np.where(series.present(), series.values, -1), -1).astype(np.int8)
    return read_text(["false", "true"]).indexed(codes)
