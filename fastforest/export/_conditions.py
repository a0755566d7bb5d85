"""Conditions and cells in words, with the user's own names, levels and dates, and with numbers rounded."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input import temporal
from fastforest._input.columns.column import Column
from fastforest._input.messages import printable
from fastforest._input.series import TEMPORAL, Series
from fastforest._model.levels import used_levels
from fastforest._model.nodes import met_missing
from fastforest.export._decoded_tree import Branch, DecodedTree, LevelRuns, Path, extended

MORE_DIGITS = "..."
# The fewest significant digits that a threshold keeps.
SIGNIFICANT = 3
# A midpoint within this many ULPs of a decimal of up to SHORT_DIGITS digits is taken to be it.
NOISE, SHORT_DIGITS = 2, 13
# With more classes than this, only the heaviest few are listed.
FEW_CLASSES, HEAVIEST = 8, 3
MISSING, OR_MISSING = "missing", " or missing"
MISSING_NOTES = {
    "branch": "",
    "stops": "A missing or unseen value stops at the node that tests it, and gets that node's answer.",
    "fractional": "A missing or unseen value goes down every branch, in proportion to their training weight.",
}


def number_text(number: float, decimals: int | None) -> str:
    """Return a rounded number. It keeps at least two significant digits, so none looks like zero."""
    if decimals is None or not math.isfinite(number):
        return _exact_text(number)
    rounded = round(float(number), decimals)
    if abs(rounded) < 10.0**-decimals * 9.5 and number and (decimals or not rounded):
        rounded = float(f"{number:.2g}")
    return _exact_text(rounded)


def bracketed(texts: Iterable[str]) -> str:
    """Return texts as a list."""
    return f"[{', '.join(texts)}]"


def one_or_list(texts: list[str]) -> str:
    """Return a single output's text bare, and those of several as a list."""
    return texts[0] if len(texts) == 1 else bracketed(texts)


def one_or_tuple(items: list[Any]) -> Any:
    """Return a single output's item bare, and those of several as a tuple."""
    return items[0] if len(items) == 1 else tuple(items)


def weights_text(labels: Sequence[Any], weights: ArrayLike, decimals: int | None, *, named: bool) -> str:
    """Return the weights of a few classes as [5, 9] or, for those present, as [no: 5, yes: 9]."""
    weights = np.asarray(weights)
    if not named and len(weights) <= FEW_CLASSES:
        return bracketed(number_text(weight, decimals) for weight in weights)
    present = np.flatnonzero(weights)
    shown = present if len(present) <= FEW_CLASSES else np.argsort(-weights, kind="stable")[:HEAVIEST]
    texts = [f"{printable(labels[at])}: {number_text(weights[at], decimals)}" for at in shown]
    return bracketed(texts + [f"... {len(present) - HEAVIEST} more"] * (len(shown) < len(present)))


def share_text(share: float, decimals: int | None) -> str:
    """Return a rounded share, with enough decimals that one below 1 does not look like 1."""
    while decimals is not None and decimals < SHORT_DIGITS - 1 and round(share, decimals) == 1:
        decimals += 1
    return number_text(share, decimals)


def threshold_text(threshold: float, decimals: int | None, others: Sequence[float] = ()) -> tuple[str, bool]:
    """Return a threshold's digits, and whether the number that they spell is itself at or below it.

    Digits are cut and never rounded, with a mark that more follow. Enough stay to distinguish the threshold
    from a round number and from `others`.
    """
    if decimals is None or not math.isfinite(threshold):
        return _exact_text(threshold), True
    short = float(f"{threshold:.{SHORT_DIGITS}g}")
    noise = NOISE * math.ulp(threshold)
    if abs(short - threshold) > noise or any(abs(short - other) <= 2 * noise for other in others):
        short = threshold
    text = _exact_text(short)
    digits, mark, exponent = text.partition("e")
    if "." in digits:
        first = len(digits) - len(digits.lstrip("-0."))
        end = max(digits.index(".") + 1 + max(decimals, 1), first + SIGNIFICANT + ("." in digits[first:]))
        neighbours = [
            neighbour for neighbour in map(_exact_text, others) if neighbour.partition("e")[2] == exponent
        ]
        while end < len(digits) and (
            digits[:end].replace(".", "").endswith(("00", "99"))
            or any(neighbour.startswith(digits[:end]) for neighbour in neighbours)
        ):
            end += 1
        if len(digits) - end > len(MORE_DIGITS):
            return digits[:end] + MORE_DIGITS + mark + exponent, True
    return text, short <= threshold


def _exact_text(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def level_text(column: Column, code: int) -> str:
    """Return a level, in quotes if it could be taken for a list, for nothing, or for a missing value."""
    if code == column.missing_code:
        return MISSING
    text = column.text_at(code)
    if column.holds == "number":
        return text.removesuffix(".0")
    is_unclear = not text or text != text.strip() or MISSING in text.split() or set(text) & set(",{}")
    return repr(text) if is_unclear else printable(text)


def cell_texts(series: Series) -> NDArray[Any]:
    """Return each row's cell as text. It is the table's own, since an unseen level has no code."""
    series = series.factorized()
    present, texts = series.present(), np.full(len(series.values), MISSING, object)
    if series.holds in TEMPORAL:
        written = (temporal.as_text(series.holds, key, series.zone) for key in series.keys(present))
        texts[present] = [text.removesuffix(" 00:00:00") for text in written]
    else:
        values = series.values[present]
        texts[present] = list(map(_cell_text, values.astype(bool) if series.holds == "boolean" else values))
    return series.spread(texts, MISSING)


def _cell_text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        # Converting through text keeps a float32 from gaining spurious digits.
        return number_text(float(str(value)), 3)
    return repr(MISSING) if value == MISSING else str(value)


def display_names(parameter: str, given: Iterable[Any] | None, own: list[str], noun: str) -> list[str]:
    """Return the names that the user gave to some columns or rows, or else their own."""
    names = own if given is None else [given] if isinstance(given, str) else list(map(str, given))
    if len(names) != len(own):
        raise ValueError(f"{parameter} has {len(names)} names for {len(own)} {noun}. Give one for each.")
    return names


def passing_codes(branch: Branch, column: Column) -> Collection[int] | None:
    """Return the codes of the levels that pass, or None if the column has no levels."""
    codes, n_levels = branch.codes, _count_levels(column)
    passing: Collection[int]
    if codes is not None and not branch.missing:
        return codes if isinstance(codes, LevelRuns) else sorted(codes)
    if isinstance(codes, LevelRuns):
        passing = ~codes
    elif codes is not None:
        passing = [code for code in range(n_levels) if code not in codes]
    elif n_levels:
        lower = -1 if branch.lower is None else branch.lower
        upper = n_levels if branch.upper is None else branch.upper
        passing = range(*(math.floor(min(max(bound, -1), n_levels - 1)) + 1 for bound in (lower, upper)))
    else:
        return None
    return list(filter(column.has_level, passing)) if column.n_dropped else passing


def passes_no_number(branch: Branch) -> bool:
    """Return whether a test of numbers lets nothing pass but, perhaps, a missing value."""
    return branch.lower is not None and branch.lower >= (math.inf if branch.upper is None else branch.upper)


class ConditionFormatter:
    """Words for the conditions of one tree.

    A long threshold keeps at least `decimals`, and a list spells out at most `max_levels`. None keeps all.
    """

    def __init__(
        self,
        decoded: DecodedTree,
        feature_names: Iterable[Any] | None = None,
        decimals: int | None = 3,
        max_levels: int | None = None,
    ) -> None:
        self.decoded, self.decimals, self._max_levels = decoded, decimals, max_levels
        self._thresholds = cache(lambda feature: np.unique(decoded.thresholds[decoded.features == feature]))
        # Only the conditions on these features say where a missing value goes.
        self.with_gaps = set(decoded.features[met_missing(decoded.tree)].tolist())
        # A sentence that says it instead, for a tree in which a missing value takes no one branch.
        self.missing_note = MISSING_NOTES[decoded.missing_rule] if self.with_gaps else ""
        names = display_names("feature_names", feature_names, decoded.schema.column_names(), "columns")
        self.feature_names = decoded.schema.feature_names(names)

    def name(self, feature: int) -> str:
        """Return the name of a column or a view, on one line."""
        return printable(self.feature_names[feature])

    def condition(self, branch: Branch, above: Path) -> str:
        """Return a whole condition, such as "30 < age <= 41.5 or missing".

        It leaves out the levels, and the missing values, that the path `above` has ruled out.
        """
        before, after = self._around_name(branch, above)
        return f"{before}{self.name(branch.feature)} {after}"

    def test(self, branch: Branch, above: Path) -> str:
        """Return one split's condition without the column's name, such as "<= 41.5 or missing"."""
        return self._around_name(branch, above)[1]

    def _around_name(self, branch: Branch, above: Path) -> tuple[str, str]:
        column, reached = self.decoded.schema.column(branch.feature), extended(above, branch)[branch.feature]
        # Where missing values are a level of their own, they are listed as one.
        says_missing = reached.missing and branch.feature in self.with_gaps and not column.missing_is_level
        suffix = OR_MISSING if says_missing else ""
        if branch.codes is not None or column.kind == "boolean":
            return "", self._levels(branch, above, reached, suffix)
        if passes_no_number(reached):
            return "", "is missing" if reached.missing else "in {}"
        if len(codes := passing_codes(reached, column) or ()) == 1:  # It is an ordered category.
            return "", f"= {level_text(column, min(codes))}{suffix}"
        before, upper = "", math.inf if branch.upper is None else branch.upper
        if branch.lower is not None:
            text, is_below = self._bound(branch.feature, branch.lower)
            if upper == math.inf:
                return "", f"{'>' if is_below else '>='} {text}{suffix}"
            before = f"{text} {'<' if is_below else '<='} "
        elif upper == math.inf:
            return "", "is anything" if reached.missing else "is not missing"
        text, is_below = self._bound(branch.feature, upper)
        return before, f"{'<=' if is_below else '<'} {text}{suffix}"

    def _bound(self, feature: int, threshold: float) -> tuple[str, bool]:
        column = self.decoded.schema.column(feature)
        if column.kind == "ordered":
            return level_text(column, math.floor(threshold)), True
        if column.kind != "number":
            return column.text_at(threshold), True
        known = self._thresholds(feature)
        place = int(np.searchsorted(known, threshold))
        others = [other for other in known[max(place - 1, 0) : place + 2].tolist() if other != threshold]
        return threshold_text(threshold, self.decimals, others)

    def _levels(self, branch: Branch, above: Path, reached: Branch, suffix: str) -> str:
        column = self.decoded.schema.column(branch.feature)
        n_levels, unlisted = _count_levels(column), "unseen" if column.missing_is_level else "missing"
        if reached.missing and reached.codes:
            # The excluded levels are listed if they are fewer, or if a model file may drop some of the rest.
            excluded = passing_codes(extended(above, replace(branch, missing=False))[branch.feature], column)
            are_kept = self._unused_levels.get(branch.feature, frozenset()) <= reached.codes
            if excluded and (len(excluded) < n_levels - len(reached.codes) or not are_kept):
                return self._listed(column, excluded, "!=", "not in") + suffix
        codes = passing_codes(reached, column) or ()
        if reached.missing and not codes:
            return f"is {unlisted}"
        if len(codes) == n_levels and self.decoded.missing_rule == "branch":
            return "is anything" if reached.missing else f"is not {unlisted}"
        return self._listed(column, codes, "=", "in") + suffix

    @cached_property
    def _unused_levels(self) -> dict[int, frozenset[int]]:
        used = used_levels([self.decoded.tree], self.decoded.schema.level_counts)
        return {at: frozenset(np.flatnonzero(~mask).tolist()) for at, mask in used.items() if mask.any()}

    def _listed(self, column: Column, codes: Collection[int], one: str, many: str) -> str:
        if len(codes) == 1:
            return f"{one} {level_text(column, min(codes))}"
        texts = [level_text(column, code) for code in sorted(islice(codes, self._max_levels))]
        if len(texts) < len(codes):
            texts.append(f"... {len(codes) - len(texts)} more")
        return f"{many} {{{', '.join(texts)}}}"


def _count_levels(column: Column) -> int:
    return len(column.keys) or (2 if column.kind == "boolean" else 0)
