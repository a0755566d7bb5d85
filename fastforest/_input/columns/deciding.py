"""What each column of a training table is, and which views it gives."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._input.columns.column import Column
from fastforest._input.columns.learning import as_levels, learn_column
from fastforest._input.columns.views import CALENDAR, View, ViewKind, calendar_views
from fastforest._input.messages import warn
from fastforest._input.series import Series, factorize
from fastforest._input.text.parsed import Parsed
from fastforest._input.text.parsing import choose_amounts, choose_readings
from fastforest._input.text.reading import Counts, few


class Feature(NamedTuple):
    """A column or a view of one: its description, and its data. A calendar view's is its column's."""

    column: Column
    series: Series
    view: View | None = None


def decide(
    data: dict[int, Series],
    listed: Collection[int],
    where: Callable[[int], str],
    *,
    takes_views: bool,
    counts: Mapping[int, Counts] | None = None,
) -> dict[int, list[Feature]]:
    """Return the features of some columns, by position: each column itself, and then its views.

    Those that are `listed` are unordered categories. Without views, text stays levels wherever its values
    alone would lose something. `counts` are the rows that hold each text, if `data` has it only once.
    """
    texts = [at for at, series in data.items() if is_plain_text(series) and at not in listed]
    counts = counts or {at: data[at].counts() for at in texts}
    unread = [at for at in texts if data[at].parsed is None]
    parsed = {at: data[at].parsed for at in texts}
    parsed |= zip(
        unread, choose_readings([data[at] for at in unread], [counts[at] for at in unread]), strict=True
    )
    decided = {}
    for at, series in data.items():
        features = []
        if found := parsed.get(at):
            features = _of_parsed(at, series, found, counts[at], where(at), takes_views)
        if not features:
            own = as_levels(_as_one_type(series), where(at)) if at in listed else series
            features = [Feature(learn_column(own, where(at), nominal=at in listed), own)]
        column, own, _ = features[0]
        calendar = calendar_views(at, column, own) if takes_views else []
        features[1:1] = [Feature(CALENDAR[view.kind], own, view) for view in calendar]
        decided[at] = features
    return decided


def is_plain_text(series: Series) -> bool:
    """Return whether a column holds text, and is not of a category's type."""
    return series.holds == "text" and series.declared is None


def warn_of_ambiguity(parsed: Parsed, where: str, keeps_levels: str = "") -> None:
    """Warn if a training column was read in one of several ways."""
    if ambiguity := parsed.ambiguity:
        taken = ambiguity.choices[0]
        how = f"as {taken}" if ambiguity.setting == "date_format" else f"with {taken!r} as the decimal mark"
        warn(
            f"{where} {ambiguity.cause()}. It was read {how}. To choose, convert it first, with "
            f"{ambiguity.remedy()}.{keeps_levels}"
        )


def by_row(values: Series, text: Series) -> Series:
    """Return what was made of a column's distinct texts, for each of its rows."""
    return values if text.codes is None else values.indexed(text.codes)


def words_of(text: Series, parsed: Parsed, counts: Counts) -> NDArray[np.bool_]:
    """Return which texts no value tells apart: strays, and the rarer of two such as 3.1 and 3.10."""
    is_word, values = parsed.is_stray.copy(), parsed.series
    if values.holds != "number":
        return is_word
    places = np.flatnonzero(values.present() & (counts > 0))
    places = places[np.argsort(values.values[places].astype(np.float64))]
    is_repeat = np.diff(values.values[places].astype(np.float64)) == 0
    shared = places[np.append(is_repeat, False) | np.append(False, is_repeat)] if len(places) else places
    usual: dict[Any, str] = {}
    texts = (at for at in shared.tolist() if isinstance(text.values[at], str))
    for at in sorted(texts, key=lambda at: (-counts[at], len(text.values[at]), text.values[at])):
        # Spaces, a currency and marks of thousands do not make another spelling.
        digits = re.sub("[^0-9]", "", text.values[at])
        amount = float(values.values[at]), None if parsed.units is None else parsed.units[at]
        is_word[at] = usual.setdefault(amount, digits) != digits
    return is_word


def units_of(parsed: Parsed) -> Series:
    """Return the unit of each distinct text's number."""
    assert parsed.units is not None
    units, codes = factorize(parsed.units.tolist())
    missing = np.array([unit is None for unit in units])
    return Series("text", np.array([unit or "" for unit in units], object), missing, codes=codes)


def _as_one_type(series: Series) -> Series:
    """Return a column of numbers, some of them in text, as numbers."""
    if series.typed is None or (parsed := choose_amounts(series)).is_stray.any():
        return series
    return by_row(parsed.series, series)


def _of_parsed(
    position: int, text: Series, parsed: Parsed, counts: Counts, where: str, takes_views: bool
) -> list[Feature]:
    """Return the features of text that holds values, or none if it is to be a plain category."""
    if parsed.form == "codes" or (parsed.form != "amounts" and not takes_views):
        return []
    values = parsed.series
    if values.values.dtype.kind == "O":  # The words tell apart what floats merge.
        values = replace(values, values=values.values.astype(np.float64))
    series = by_row(values, text)
    if parsed.form == "labels":
        number = Feature(learn_column(series, where, nominal=False), series, View(position, "number"))
        levels = Feature(learn_column(text, where, nominal=True), text)
        return [levels, number] if series.used().any() else [levels]
    views: dict[ViewKind, Series] = {"level": series} if parsed.form == "digits" else {}
    if parsed.units is not None:
        views["unit"] = by_row(units_of(parsed), text)
    is_word = words_of(text, parsed, counts)
    enough = few(counts.sum())
    if parsed.form == "digits" and counts[is_word & ~parsed.is_stray].sum() > enough:
        return []  # 7 beside 007 are codes.
    if not takes_views and (views or counts[is_word].sum() > enough):
        return []
    views["word"] = as_words(text, is_word)
    warn_of_ambiguity(parsed, where, " To keep it as text, list it in categorical_features.")
    features = [Feature(learn_column(series, where, nominal=False), series)]
    for kind, own in views.items() if takes_views and series.used().any() else ():
        if own.used().any():
            features.append(Feature(learn_column(own, where, nominal=True), own, View(position, kind)))
    return features


def as_words(text: Series, is_word: NDArray[np.bool_]) -> Series:
    """Return the column of text in which all but some texts are missing."""
    is_text = text.present() if text.typed is None else ~text.typed.present()
    return Series("text", text.values, ~(is_word & is_text), codes=text.codes)
