"""What each column of a training table is, and which views it gives."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from fastforest._input.columns.column import Column
from fastforest._input.columns.learning import as_levels, learn_column
from fastforest._input.columns.views import CALENDAR, View, calendar_views
from fastforest._input.messages import warn
from fastforest._input.series import Series
from fastforest._input.text.parsed import Parsed
from fastforest._input.text.parsing import holds_codes, parse_columns, strays_of


class Feature(NamedTuple):
    """A column or a view of one: its description, and its data. A calendar view's is its column's."""

    column: Column
    series: Series
    view: View | None = None


def decide(
    data: dict[int, Series], listed: Collection[int], where: Callable[[int], str], *, takes_views: bool
) -> dict[int, list[Feature]]:
    """Return the features of some columns, by position: each column itself, and then its views.

    Those that are `listed` are unordered categories. Without views, text stays levels wherever its values
    alone would lose something.
    """
    texts = [at for at, series in data.items() if is_plain_text(series) and at not in listed]
    parsed = dict(zip(texts, parse_columns([data[at] for at in texts]), strict=True))
    decided = {}
    for at, series in data.items():
        found = parsed.get(at)
        if found and not holds_codes(found) and (takes_views or not (found.digit_shapes or found.n_strays)):
            features = _of_parsed(at, series, found, where(at))
        else:
            own = as_levels(series, where(at)) if at in listed else series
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


def _of_parsed(position: int, text: Series, parsed: Parsed, where: str) -> list[Feature]:
    warn_of_ambiguity(parsed, where, " To keep it as text, list it in categorical_features.")
    series = parsed.series
    column = learn_column(series, where, nominal=False)
    column = replace(column, from_text=True, unit=parsed.unit)
    features = [Feature(replace(column, decimal=parsed.decimal, date_format=parsed.date_format), series)]
    if parsed.digit_shapes:
        features.append(Feature(learn_column(series, where, nominal=True), series, View(position, "level")))
    if parsed.n_strays:
        strays = strays_of(text, parsed)
        features.append(Feature(learn_column(strays, where, nominal=True), strays, View(position, "word")))
    return features
