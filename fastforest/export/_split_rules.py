"""How each learner finds a column's best test, and picks among the columns."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastforest._engine.data.specs import Rules
from fastforest._measures import c45
from fastforest._measures.columns import best_threshold, grow_stump
from fastforest._measures.impurity import Floats, impurity, weights_of
from fastforest.export._outline import Branch, Outline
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

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test, and add remarks to the others."""
        best = None
        for at, found in enumerate(candidates):
            if found.valid and (best is None or found.gain > candidates[best].gain + self.tolerance):
                best = at
        return best

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        rows, rules, schema = self.rows, self.rules, self.rows.outline.schema
        share = rules.min_weight_fraction_leaf * float(weights_of(rows.table).sum()) / rows.weight
        stump_rules = Rules(
            rules.criterion,
            max_features=1,
            shuffle_features=False,
            max_depth=1,
            min_samples_leaf=rules.min_samples_leaf,
            min_weight_fraction_leaf=min(share, 1.0),
            monotonic=rules.monotonic and rules.monotonic[feature : feature + 1],
        )
        n_levels = 0 if schema.n_levels is None else int(schema.n_levels[feature])
        stump = Outline(grow_stump(column, rows.target, stump_rules, n_levels), schema)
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
        return self.rows.outline.schema.column(feature).kind in ("nominal", "boolean")

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        if self._has_levels(feature):
            return [Branch(feature, False, codes=frozenset([code])) for code in _levels(column)]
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

    def __init__(self, rows: NodeRows, rules: Rules) -> None:
        super().__init__(rows, rules)
        self._n_classes = len(np.unique(rows.table.values))
        self._charges: dict[int, float] = {}

    def judge(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the figures of a given test, once its column has been searched."""
        found = self.rows.measure(feature, branches, self._charges.get(feature, 0.0))
        needed, remark = self._needed(feature), ""
        if sum(child.weight > needed - c45.SLACK for child in found.children) < 2 or not found.valid:
            remark = f"invalid: needs two branches of weight {needed:.4g}"
            if self.rules.min_value_gap and not self._has_levels(feature):
                remark += f", over {self.rules.min_value_gap:g} apart"
        elif not self._has_levels(feature) and found.net_gain < c45.SLACK:
            remark = "invalid: no gain after the charge"
        return replace(found, valid=not remark, remark=remark)

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test, and add remarks to the others."""
        valid = [at for at, found in enumerate(candidates) if found.valid]
        many_valued = list(map(self._is_many_valued, range(len(candidates))))
        averaged = [at for at in valid if all(many_valued) or not many_valued[at]]
        if averaged:
            self.average_gain = sum(candidates[at].net_gain for at in averaged) / len(averaged)
        best, best_ratio = None, 0.0
        for at in valid:
            found, remarks = candidates[at], []
            if many_valued[at] and not all(many_valued):
                remarks.append("many levels: not averaged")
            if self.average_gain is not None:
                if found.net_gain < self.average_gain - c45.AVERAGE_SLACK:
                    remarks.append("below average")
                elif (ratio := found.gain_ratio or 0.0) > best_ratio + c45.SLACK:
                    best, best_ratio = at, ratio
            candidates[at] = replace(found, remark="; ".join(remarks))
        return best

    def _threshold(self, feature: int, column: Floats) -> float | None:
        cut = c45.best_cut(column, self.rows.target, self._needed(feature), self.rules.min_value_gap)
        if cut is None:
            return None
        self._charges[feature] = math.log2(cut.n_allowed) / self.rows.weight
        return cut.threshold(self.rows.table_column(feature))

    def _needed(self, feature: int) -> float:
        if self._has_levels(feature):
            return self.rules.min_branch_weight
        known_weight = float(weights_of(self.rows.target)[~np.isnan(self.rows.column(feature))].sum())
        return c45.side_needed(known_weight, self._n_classes, self.rules.min_branch_weight)

    def _is_many_valued(self, feature: int) -> bool:
        limit = c45.MANY_LEVELS * weights_of(self.rows.table).sum() - c45.SLACK
        return self._has_levels(feature) and len(_levels(self.rows.table_column(feature))) > limit


LEARNERS: dict[str, type[Cart]] = {"cart": Cart, "id3": Id3, "c45": C45}


def _levels(codes: Floats) -> list[int]:
    return np.unique(codes[~np.isnan(codes)]).astype(np.intp).tolist()
