"""How each learner finds a column's best test, and picks among the columns."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastforest._engine.data.specs import Rules
from fastforest._engine.grow.classic.builder import EPSILON
from fastforest._engine.grow.grower import VIEW_TEST
from fastforest._input.columns.views import OF_TEXT, View
from fastforest._measures.columns import best_threshold, grow_stump
from fastforest._measures.impurity import Floats, impurity, weights_of
from fastforest.export._decoded_tree import Branch, DecodedTree
from fastforest.export._split_rows import NodeRows
from fastforest.export._split_table import Candidate

# Gains this close, as a share of the node's impurity (for classes, of 1), are tied.
TIE = 1e-11


class Cart:
    """The two-way test of highest gain."""

    name = "CART"
    rule = "CART takes the two-way test of highest gain."
    why_not_best = (
        "Random columns or thresholds, an ensemble's order of levels, or the bounds that monotonic_cst "
        "hands down can keep a tree from the best test."
    )
    why_leaf = "A limit on growth, or pruning, made it one."

    def __init__(self, rows: NodeRows, rules: Rules) -> None:
        self.rows, self.rules = rows, rules
        self.average_gain: float | None = None

    @cached_property
    def tolerance(self) -> float:
        """How close two gains must be to tie."""
        return TIE * (1 if self.rows.target.n_classes else self._impurity)

    @cached_property
    def _impurity(self) -> float:
        return impurity(self.rows.target, self.rules.criterion)

    def best_test(self, feature: int) -> Candidate:
        """Return a column's best test, which is not valid if it has none."""
        column = self.rows.column(feature)
        branches = self._search(feature, column)
        found = self.judge(feature, branches)
        return found if found.valid else replace(found, remark=self._why_none(column) or found.remark)

    def judge(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the figures of a given test."""
        found = self.rows.measure(feature, branches)
        return found if found.valid else replace(found, remark="no split is allowed")

    def screen_view(self, found: Candidate, view: View) -> Candidate:
        """Return a test of a view, which is not valid if it does not stand out from noise at this node."""
        if self.rules.monotonic_cst and self.rules.monotonic_cst[view.column]:
            return replace(found, valid=False, remark="monotonic_cst binds its column")
        if view.kind in OF_TEXT or not found.valid:
            return found
        (f_ratio, min_rows, n_parts), n_rows = VIEW_TEST, len(self.rows.target.values)
        if n_rows < min(min_rows, int(self.rows.decoded.rows[0]) // n_parts):
            return replace(found, valid=False, remark="too few rows for the F test")
        needed = self._impurity * f_ratio / (n_rows - 2 + f_ratio)
        if found.gain <= needed + self.tolerance:
            return replace(found, valid=False, remark=f"fails the F test: needs a gain over {needed:.4g}")
        return found

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test, and add remarks to the others."""
        best = None
        for at, found in enumerate(candidates):
            if found.valid and (best is None or found.gain > candidates[best].gain + self.tolerance):
                best = at
        return best

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        rows, rules, schema = self.rows, self.rules, self.rows.decoded.schema
        share = rules.min_weight_fraction_leaf * float(weights_of(rows.table).sum()) / rows.weight
        stump_rules = Rules(
            rules.criterion,
            max_features=1,
            shuffle_features=False,
            max_depth=1,
            min_samples_leaf=rules.min_samples_leaf,
            min_weight_fraction_leaf=min(share, 1.0),
            monotonic_cst=rules.monotonic_cst and rules.monotonic_cst[feature : feature + 1],
        )
        n_levels = 0 if schema.n_levels is None else int(schema.n_levels[feature])
        stump = DecodedTree(grow_stump(column, rows.target, stump_rules, n_levels), schema)
        return [replace(branch, feature=feature) for branch in stump.branches(0)]

    def _why_none(self, column: Floats) -> str:
        known = column[~np.isnan(column)]
        if not len(known):
            return "all missing"
        return "one value" if known.min() == known.max() else "" if self._impurity else "nothing to gain"


class Id3(Cart):
    """The test of highest information gain, with a branch for each level."""

    name = "ID3"
    rule = "ID3 takes the test of highest gain."
    why_not_best = "A tree of an ensemble may not have been offered every column."
    why_leaf = "max_depth made it one."

    def _has_levels(self, feature: int) -> bool:
        return self.rows.decoded.schema.column(feature).kind in ("nominal", "boolean")

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        if self._has_levels(feature):
            codes = np.unique(column[~np.isnan(column)]).astype(np.intp).tolist()
            return [Branch(feature, False, codes=frozenset([code])) for code in codes]
        threshold = self._threshold(feature, column)
        if threshold is None:
            return []
        return [Branch(feature, False, upper=threshold), Branch(feature, False, lower=threshold)]

    def _threshold(self, feature: int, column: Floats) -> float | None:
        return best_threshold(column, self.rows.target, "entropy")


class C45(Id3):
    """The valid test of highest gain ratio, among those of at least average gain."""

    name = "C4.5"
    rule = "C4.5 takes the highest gain ratio among the valid tests of at least average net gain."
    why_not_best = "Pruning can raise a subtree, whose tests were chosen on fewer rows than now reach them."
    why_leaf = "max_depth, collapsing or pruning made it one."

    @cached_property
    def _comparison(self) -> tuple[list[dict[str, Any]], int | None]:
        return self.rows.c45_tests(self.rules)

    def judge(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the figures of a given test, and what makes it invalid if anything does."""
        test = self._comparison[0][feature]
        found = self.rows.measure(feature, branches, math.log2(test["n_cuts"] or 1) / self.rows.weight)
        needed, remark = test["min_weight"], ""
        if sum(child.weight > needed - EPSILON for child in found.children) < 2 or not found.valid:
            remark = f"invalid: needs two branches of weight {needed:.4g}"
            if self.rules.min_value_gap and not self._has_levels(feature):
                remark += f", over {self.rules.min_value_gap:g} apart"
        elif not self._has_levels(feature) and found.net_gain < EPSILON:
            remark = "invalid: no gain after the charge"
        return replace(found, valid=not remark, remark=remark)

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test, and add remarks to the others."""
        tests, best = self._comparison
        if gains := [candidates[at].net_gain for at, test in enumerate(tests) if test["is_averaged"]]:
            self.average_gain = sum(gains) / len(gains)
        for at, test in enumerate(tests):
            if candidates[at].valid:
                remarks = ["many levels: not averaged"] * (not test["is_averaged"])
                remarks += ["below average"] * test["is_below_average"]
                candidates[at] = replace(candidates[at], remark="; ".join(remarks))
        return best

    def _threshold(self, feature: int, column: Floats) -> float | None:
        threshold: float | None = self._comparison[0][feature]["threshold"]
        return threshold


LEARNERS: dict[str, type[Cart]] = {"cart": Cart, "id3": Id3, "c45": C45}
