"""Conditions in words, with the user's own column names, levels and dates, and with numbers rounded."""

import math
from collections.abc import Collection, Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.columns.column import Column
from fastforest._input.messages import printable
from fastforest.export._decoded_tree import Branch, DecodedTree, LevelRuns

MORE_DIGITS = "..."
# The fewest significant digits that a threshold keeps.
SIGNIFICANT = 3
# A midpoint within this many ULPs of a decimal of up to SHORT_DIGITS digits is taken to be it.
NOISE, SHORT_DIGITS = 2, 13
OR_MISSING = " or missing"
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
        return "missing"
    text = column.text_at(code)
    if column.holds == "number":
        return text.removesuffix(".0")
    is_unclear = not text or text != text.strip() or "missing" in text.split() or set(text) & set(",{}")
    return repr(text) if is_unclear else printable(text)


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
        self._decoded, self._decimals, self._max_levels = decoded, decimals, max_levels
        self._thresholds: dict[int, NDArray[np.float64]] = {}
        # A sentence on missing values, or nothing if the branches themselves say where they go.
        self.missing_note = MISSING_NOTES[decoded.missing_rule]
        schema = decoded.schema
        self._names = schema.names
        if feature_names is not None:
            self._names = (feature_names,) if isinstance(feature_names, str) else tuple(feature_names)
            if len(self._names) != schema.n_columns:
                raise ValueError(
                    f"feature_names has {len(self._names)} names, but the tree was fitted on "
                    f"{schema.n_columns} columns. Give one name for each."
                )

    def raw_name(self, feature: int) -> str:
        """Return a column's name as it was given, or a view's, such as weekday(placed)."""
        if view := self._decoded.schema.view(feature):
            return f"{view.kind}({self.raw_name(view.column)})"
        if self._names is not None:
            return str(self._names[feature])
        labels = self._decoded.schema.labels
        return f"feature_{feature if labels is None else labels[feature]}"

    def name(self, feature: int) -> str:
        """Return a column's name on one line."""
        return printable(self.raw_name(feature))

    def condition(self, branch: Branch) -> str:
        """Return a whole condition, such as "30 < age <= 41.5 or missing"."""
        before, after = self._around_name(branch)
        return f"{before}{self.name(branch.feature)} {after}"

    def test(self, branch: Branch) -> str:
        """Return one split's condition without the column's name, such as "<= 41.5 or missing"."""
        return self._around_name(branch)[1]

    def _around_name(self, branch: Branch) -> tuple[str, str]:
        column = self._decoded.schema.column(branch.feature)
        suffix = OR_MISSING if branch.missing else ""
        if branch.codes is not None or column.kind == "boolean":
            return "", self._levels(branch, column)
        if passes_no_number(branch):
            return "", "is missing" if branch.missing else "in {}"
        lower, upper = branch.lower, None if branch.upper == math.inf else branch.upper
        if column.kind == "ordered" and len(codes := passing_codes(branch, column) or []) == 1:
            return "", f"= {level_text(column, min(codes))}{suffix}"
        if lower is None and upper is None:
            return "", "is anything" if branch.missing else "is not missing"
        before = ""
        if lower is not None:
            text, is_below = self._bound(branch.feature, lower)
            if upper is None:
                return "", f"{'>' if is_below else '>='} {text}{suffix}"
            before = f"{text} {'<' if is_below else '<='} "
        text, is_below = self._bound(branch.feature, math.inf if upper is None else upper)
        return before, f"{'<=' if is_below else '<'} {text}{suffix}"

    def _bound(self, feature: int, threshold: float) -> tuple[str, bool]:
        column = self._decoded.schema.column(feature)
        if column.kind == "ordered":
            return level_text(column, math.floor(threshold)), True
        if column.kind != "number":
            return column.text_at(threshold), True
        if feature not in self._thresholds:
            self._thresholds[feature] = self._decoded.thresholds(feature)
        known = self._thresholds[feature]
        place = int(np.searchsorted(known, threshold))
        others = [other for other in known[max(place - 1, 0) : place + 2].tolist() if other != threshold]
        return threshold_text(threshold, self._decimals, others)

    def _levels(self, branch: Branch, column: Column) -> str:
        unlisted = "unseen" if column.missing_is_level else "missing"
        suffix, n_levels = f" or {unlisted}" if branch.missing else "", _count_levels(column)
        if branch.missing and branch.codes and self._lists_exclusions(branch.feature, branch.codes):
            excluded = passing_codes(replace(branch, missing=False), column) or []
            return self._listed(column, excluded, "!=", "not in") + suffix
        codes = passing_codes(branch, column) or []
        if branch.missing and not codes:
            return f"is {unlisted}"
        if len(codes) == n_levels and self._decoded.missing_rule == "branch":
            return "is anything" if branch.missing else f"is not {unlisted}"
        return self._listed(column, codes, "=", "in") + suffix

    def _lists_exclusions(self, feature: int, excluded: AbstractSet[int]) -> bool:
        """Return whether to list the excluded levels: they are fewer, or a model file may drop the rest."""
        if 2 * len(excluded) < _count_levels(self._decoded.schema.column(feature)):
            return True
        return not self._decoded.unused_levels.get(feature, frozenset()) <= excluded

    def _listed(self, column: Column, codes: Collection[int], one: str, many: str) -> str:
        if len(codes) == 1:
            return f"{one} {level_text(column, min(codes))}"
        texts = [level_text(column, code) for code in sorted(islice(codes, self._max_levels))]
        if len(texts) < len(codes):
            texts.append(f"... {len(codes) - len(texts)} more")
        return f"{many} {{{', '.join(texts)}}}"


def _count_levels(column: Column) -> int:
    return len(column.keys) or (2 if column.kind == "boolean" else 0)
