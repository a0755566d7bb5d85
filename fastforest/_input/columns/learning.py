"""From a training table's columns to their descriptions: each one's type, its levels and its views."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input import cells, temporal
from fastforest._input.cell_loops import factorize
from fastforest._input.columns.column import (
    BOOLEAN,
    CALENDAR,
    EMPTY,
    Column,
    View,
    ViewKind,
    calendar_views,
    check_levels,
)
from fastforest._input.columns.encoding import check_type, refuse_mixture
from fastforest._input.messages import listing, warn
from fastforest._input.series import TEMPORAL, Key, Parsed, Series, common_type
from fastforest._input.text.parsing import choose_amounts, choose_readings
from fastforest._input.text.reading import Counts, few

# Checking this many rows first rules out nearly every column that is not wholly missing.
FIRST_ROWS = 64


class Feature(NamedTuple):
    """A column or a view of one: its description, and its data. A calendar view's is its column's."""

    column: Column
    series: Series
    view: View | None = None


def infer_features(
    data: dict[int, Series],
    listed: Collection[int],
    where: Callable[[int], str],
    *,
    takes_views: bool,
    counts: Mapping[int, Counts] | None = None,
) -> dict[int, list[Feature]]:
    """Return the features of some columns, by position: each column itself, and then its views.

    Those that are `listed` are unordered categories. Without views, text stays levels wherever its values
    alone would lose something. `counts` are the rows with each text, if `data` has it only once.
    """
    texts = [at for at, series in data.items() if is_plain_text(series) and at not in listed]
    counts = counts or {at: data[at].counts() for at in texts}
    unread = [at for at in texts if data[at].parsed is None]
    parsed = {at: data[at].parsed for at in texts}
    readings = choose_readings([data[at] for at in unread], [counts[at] for at in unread])
    parsed |= zip(unread, readings, strict=True)
    decided = {}
    for at, series in data.items():
        features = []
        if found := parsed.get(at):
            features = _parsed_features(at, series, found, counts[at], where(at), takes_views)
        if not features:
            own = _as_one_type(series).factorized() if at in listed else series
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
    """Expand the values parsed from a column's distinct texts to one for each row."""
    return values if text.codes is None else values.indexed(text.codes)


def word_mask(text: Series, parsed: Parsed, counts: Counts) -> NDArray[np.bool_]:
    """Return the texts that need a level of their own: strays, and the rarer of two such as 3.1 and 3.10."""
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


def unit_series(parsed: Parsed) -> Series:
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


def _parsed_features(
    position: int, text: Series, parsed: Parsed, counts: Counts, where: str, takes_views: bool
) -> list[Feature]:
    """Return the features of text that holds values, or none if it is to be a plain category."""
    if parsed.form == "codes" or (parsed.form != "amounts" and not takes_views):
        return []
    values = parsed.series
    if values.values.dtype.kind == "O":  # The "word" view distinguishes what floats merge.
        values = replace(values, values=values.values.astype(np.float64))
    series = by_row(values, text)
    if parsed.form == "labels":
        number = Feature(learn_column(series, where, nominal=False), series, View(position, "number"))
        levels = Feature(learn_column(text, where, nominal=True), text)
        return [levels, number] if series.used().any() else [levels]
    views: dict[ViewKind, Series] = {"level": series} if parsed.form == "digits" else {}
    if parsed.units is not None:
        views["unit"] = by_row(unit_series(parsed), text)
    is_word = word_mask(text, parsed, counts)
    enough = few(counts.sum())
    if parsed.form == "digits" and counts[is_word & ~parsed.is_stray].sum() > enough:
        return []  # 7 beside 007 are codes.
    if not takes_views and (views or counts[is_word].sum() > enough):
        return []
    views["word"] = as_words(text, is_word)
    warn_of_ambiguity(parsed, where, " To keep it as text, list it in categorical_features.")
    features = [Feature(learn_column(series, where, nominal=False), series)]
    if takes_views and series.used().any():
        for kind, own in views.items():
            if own.used().any():
                features.append(Feature(learn_column(own, where, nominal=True), own, View(position, kind)))
    return features


def as_words(text: Series, is_word: NDArray[np.bool_]) -> Series:
    """Return the column of text in which all but some texts are missing."""
    is_text = text.present() if text.typed is None else ~text.typed.present()
    return Series("text", text.values, ~(is_word & is_text), codes=text.codes)


def learn_block(block: Any) -> dict[int, Column]:
    """Describe each column of a numeric array or a sparse matrix that is not simply one of numbers."""
    if block.dtype.kind == "b":
        return dict.fromkeys(range(block.shape[1]), BOOLEAN)
    if block.dtype.kind != "f" or issparse(block):
        return {}
    suspects = np.flatnonzero(np.isnan(block[:FIRST_ROWS]).all(axis=0)).tolist()
    return {position: EMPTY for position in suspects if np.isnan(block[:, position]).all()}


def learn_column(series: Series, where: str, *, nominal: bool) -> Column:
    """Return the description of a column. With `nominal`, it is an unordered category, whatever its type."""
    refuse_mixture(series, where)
    used = series.used()
    if not used.any():
        return Column("nothing", "nominal") if nominal else EMPTY
    if nominal or series.declared == "nominal" or (series.declared is None and series.holds == "text"):
        # Sorted, and without unused levels, the codes depend on the values alone and not on their library.
        keys = sorted(_distinct(series, used, where))
        return Column(series.holds, "nominal", tuple(keys), series.zone)
    if series.declared == "conflicting":
        raise ValueError(
            f"{where} is an ordered category, but its chunks do not agree on one order of the levels. "
            "Give every chunk the same dictionary."
        )
    if series.declared == "ordered":
        # An unused level is kept, since its place in the order says how to treat it.
        keys = _distinct(series, series.present(), where)
        return Column(series.holds, "ordered", tuple(keys), series.zone)
    column = Column(series.holds, zone=series.zone, reading=series.reading)
    if series.holds in TEMPORAL and _merges_times(column, series):
        # Floats are densest near zero: from the middle of a span of 6 months they resolve nanoseconds.
        seconds = series.values[used]
        column = replace(column, origin=(int(seconds.min()) + int(seconds.max())) // 2)
    _warn_if_merged(column, series, where)
    return column


def extend_column(column: Column, series: Series, where: str) -> Column:
    """Return the description that also covers further training data, and encodes the old data as before."""
    if column.category == "ordered" and column.n_dropped:
        if series.declared != "ordered" and series.used().any():
            raise ValueError(
                f"{where} was an ordered category that no tree tested, so its levels were not saved. "
                "Pass it as an ordered category again."
            )
        return learn_column(series, where, nominal=False)
    used = series.used()
    if not used.any():
        return column
    check_type(column, series, where)
    column = replace(column, holds=common_type(column.holds, series.holds) or column.holds)
    if column.category is None:
        _warn_if_merged(column, series, where)
        return column
    extended = column.with_levels(series.keys(used))
    if column.category == "ordered" and (new := extended.keys[len(column.keys) :]):
        levels = listing(replace(column, keys=new).levels)
        raise ValueError(
            f"{where} is an ordered category with new levels ({levels}), which the earlier trees cannot "
            "place. Declare every level before the first fit."
        )
    check_levels(len(extended.keys), where)
    return extended


def _distinct(series: Series, chosen: NDArray[np.bool_], where: str) -> list[Key]:
    distinct = list(dict.fromkeys(series.keys(chosen)))
    check_levels(len(distinct), where)
    return distinct


def _merges_times(column: Column, series: Series) -> bool:
    if series.nanos is None:
        return False
    used = series.used()
    floats, nanos = temporal.seconds_after(column.origin, series)[used], series.nanos[used]
    # This near the origin, floats are less than a microsecond apart.
    if np.abs(floats).max() < 2**32 and not (nanos % 1000).any():
        return False
    order = floats.argsort()
    return bool(((np.diff(floats[order]) == 0) & (np.diff(nanos[order]) != 0)).any())


def _warn_if_merged(column: Column, series: Series, where: str) -> None:
    if series.holds in TEMPORAL:
        if _merges_times(column, series):
            warn(
                f"{where} has times too close, for so long a span, for float64 to tell apart, and no split "
                "can part those that merged. Round it to microseconds, or add its fraction of a second as "
                "a column."
            )
    elif cells.may_round(series.values):
        values = series.values[series.used()]
        cells.warn_if_merged(values, values.astype(np.float64), where)


def lists_columns(categorical_features: Any) -> bool:
    """Return whether the parameter says more than that the columns' types decide."""
    given = categorical_features
    return not (given is None or (isinstance(given, str) and given == "from_dtype"))


def listed_positions(categorical_features: Any, n_columns: int, names: Sequence[str] | None) -> set[int]:
    """Return the columns that are to be unordered categories, whatever their type."""
    given = categorical_features
    if not lists_columns(given):
        return set()
    flat = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if flat and not isinstance(given, str | bytes | Mapping):
        entries = list(given)
        if not entries:
            return set()
        if all(isinstance(entry, bool | np.bool_) for entry in entries):
            if len(entries) != n_columns:
                raise ValueError(
                    f"categorical_features is a mask of {len(entries)} booleans, but X has {n_columns} "
                    "columns. Give one for each column."
                )
            return set(np.flatnonzero(entries).tolist())
        if all(isinstance(entry, str) for entry in entries):
            return _from_names(list(map(str, entries)), names)
        if all(isinstance(entry, Integral) and not isinstance(entry, bool) for entry in entries):
            if outside := [int(entry) for entry in entries if not 0 <= int(entry) < n_columns]:
                raise ValueError(
                    f"categorical_features holds {listing(outside)}, but X has {n_columns} columns. "
                    f"Give indices from 0 to {n_columns - 1}."
                )
            return set(map(int, entries))
    raise ValueError(
        "categorical_features must be 'from_dtype', or a list of column names, of column indices or of "
        f"one boolean for each column, but is {given!r}."
    )


def _from_names(entries: list[str], names: Sequence[str] | None) -> set[int]:
    if names is None:
        raise ValueError(
            f"categorical_features names {listing(entries)}, but X has no column names. "
            "Give indices, or pass a frame."
        )
    positions = {name: position for position, name in enumerate(names)}
    if unknown := [entry for entry in entries if entry not in positions]:
        raise ValueError(
            f"categorical_features names {listing(unknown)}, not found in X. Choose among {listing(names)}."
        )
    return {positions[entry] for entry in entries}
