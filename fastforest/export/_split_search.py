"""The search of one node, redone for `explain_split`: the rows that reach it, and each learner's rules."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Rules, Target
from fastforest._engine.grow.classic.builder import EPSILON, compare_tests
from fastforest._engine.grow.grower import VIEW_TEST
from fastforest._input.columns.column import OF_TEXT, View
from fastforest._input.schema import Values
from fastforest._input.targets.labels import Labels, label_list
from fastforest._measures import (
    NO_BRANCH,
    Branches,
    SplitStats,
    best_threshold,
    group_sums,
    grow_leaf,
    grow_stump,
    read_column,
    weights_of,
)
from fastforest._model.links import Floats
from fastforest.export._conditions import ConditionFormatter, one_or_tuple
from fastforest.export._decoded_tree import Branch, DecodedTree, Path, extended
from fastforest.export._split_table import Candidate, Group

# The most levels that a condition spells out.
LISTED_LEVELS = 4
# Gains this close, as a share of the node's impurity (for classes, of 1), are tied.
TIE = 1e-11


def route(branches: Sequence[Branch], column: Floats) -> Branches:
    """Return the branch that each value takes, or `NO_BRANCH`."""
    taken = np.full(len(column), NO_BRANCH, np.intp)
    if len(branches) <= 2:
        for place, branch in enumerate(branches):
            taken[branch.passes(column)] = place
        return taken
    places = {code: place for place, branch in enumerate(branches) for code in branch.codes or ()}
    codes, inverse = np.unique(column, return_inverse=True)
    return np.array([places.get(code, NO_BRANCH) for code in codes.tolist()], np.intp)[inverse]


class NodeRows:
    """The rows that reach a node, with the weight that each has there.

    `values` and `table` are all the rows and their targets. `positions` and `target` are those in the node.
    """

    def __init__(
        self, decoded: DecodedTree, node: int, values: Values, table: Target, classes: Sequence[Labels]
    ) -> None:
        self.decoded, self.node, self.values, self.table, self._classes = (
            decoded,
            node,
            values,
            table,
            classes,
        )
        self.positions, lineage = np.flatnonzero(weights_of(table)), [node]
        self._formatter = ConditionFormatter(decoded, max_levels=LISTED_LEVELS)
        features = range(decoded.schema.n_features)
        self._formatter.with_gaps = {at for at in features if np.isnan(self.column(at)).any()}
        while lineage[-1]:
            lineage.append(int(decoded.parents[lineage[-1]]))
        self.path: Path = {}
        weights = weights_of(table)[self.positions]
        for parent, child in pairwise(reversed(lineage)):
            branches, place = decoded.branches(parent), decoded.children(parent).index(child)
            taken = route(branches, self.column(branches[0].feature))
            shares = (taken == place).astype(np.float64)
            if decoded.missing_rule == "fractional":
                shares[taken == NO_BRANCH] = decoded.weights[child] / decoded.weights[parent]
            weights, self.path = weights * shares, extended(self.path, branches[place])
            self.positions, weights = self.positions[weights > 0], weights[weights > 0]
        self.target = Target(table.values[self.positions], table.n_classes, weights)
        self.weight = float(weights.sum())

    def column(self, feature: int) -> Floats:
        """Return a column's values in the node."""
        return read_column(self.values, feature, self.positions)

    def whole(self, criterion: str) -> Group:
        """Describe the node."""
        condition = " and ".join(self._formatter.condition(branch, {}) for branch in self.path.values())
        if not self.weight:
            return Group(condition, 0.0, 0.0, {} if self._classes else None)
        return self._split([condition], np.zeros(len(self.positions), np.intp), criterion)[1][0]

    def measure(
        self, feature: int, branches: Sequence[Branch], criterion: str, charge: float = 0.0
    ) -> Candidate:
        """Score the test that has these branches. A test with none is not valid."""
        schema, words = self.decoded.schema, self._formatter
        taken = route(branches, self.column(feature)) if branches else np.zeros(len(self.positions), np.intp)
        conditions = [words.test(branch, self.path) for branch in branches] or [""]
        split, children = self._split(conditions, taken, criterion)
        # The gain ratio always rests on the information gain.
        information = (
            SplitStats(self.target, taken, len(children), "entropy") if criterion == "gini" else split
        )
        upper = branches[0].upper if branches else None
        is_two_way = upper is not None or (bool(branches) and self.decoded.missing_rule == "branch")
        has_threshold = upper is not None and upper < math.inf and schema.column(feature).kind != "boolean"
        return Candidate(
            feature=words.feature_names[feature] if schema.names or schema.view(feature) else feature,
            test=words.condition(branches[0], self.path) if is_two_way else words.name(feature),
            threshold=schema.column(feature).value_at(upper) if upper is not None and has_threshold else None,
            children=children if branches else (),
            missing_weight=split.missing_weight,
            impurity=split.after,
            gain=split.gain,
            charge=charge,
            split_information=split.split_information,
            gain_ratio=information.gain_ratio(charge) if self._classes else None,
            valid=bool(np.count_nonzero(split.weights) > 1),
        )

    def _split(
        self, conditions: list[str], taken: Branches, criterion: str
    ) -> tuple[SplitStats, tuple[Group, ...]]:
        """Return the measures of a split, and the rows of each branch."""
        target, known, n_groups = self.target, taken != NO_BRANCH, len(conditions)
        split = SplitStats(target, taken, n_groups, criterion)
        contents: list[list[Any]] = [[] for _ in conditions]  # For each group, an item for each output.
        for classes, column in zip(self._classes, target.values.T, strict=False):
            present, codes = np.unique(column, return_inverse=True)
            labels, cells = label_list(classes[present]), (taken * len(present) + codes)[known]
            table = group_sums(cells, weights_of(target)[known], n_groups * len(labels))
            for own, counts in zip(contents, table.reshape(n_groups, -1).tolist(), strict=True):
                own.append(dict(zip(labels, counts, strict=True)))
        for group, own in enumerate(() if self._classes else contents):
            leaf = grow_leaf(target.take(taken == group), criterion) if split.weights[group] else None
            own += leaf.node_values()[0].tolist() if leaf else [math.nan] * target.width
        field = "counts" if self._classes else "value"
        groups = zip(conditions, split.weights.tolist(), split.impurities.tolist(), contents, strict=True)
        return split, tuple(
            Group(text, size, loss, **{field: one_or_tuple(own)}) for text, size, loss, own in groups
        )


class CartSearch:
    """The two-way test of highest gain."""

    name = "CART"
    rule = "CART takes the two-way test of highest gain."
    why_not_best = (
        "Random columns or thresholds, an ensemble's order of levels, or the bounds that monotonic_cst "
        "hands down can keep a tree from the best test."
    )
    why_leaf = "A limit on growth, or pruning, made it one."

    def __init__(self, rows: NodeRows, rules: Rules) -> None:
        self.rows, self.rules, self.parent = rows, rules, rows.whole(rules.criterion)
        self.tolerance = TIE * (1 if rows.target.n_classes else self.parent.impurity)
        self.average_gain: float | None = None

    def best_test(self, feature: int) -> Candidate:
        """Return a column's best test, which is not valid if it has none."""
        column = self.rows.column(feature)
        found = self.evaluate(feature, self._search(feature, column))
        return found if found.valid else replace(found, remark=self._why_no_test(column) or found.remark)

    def evaluate(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the scores of a given test."""
        found = self.rows.measure(feature, branches, self.rules.criterion)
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
        needed = self.parent.impurity * f_ratio / (n_rows - 2 + f_ratio)
        if found.gain <= needed + self.tolerance:
            return replace(found, valid=False, remark=f"fails the F test: needs a gain over {needed:.4g}")
        return found

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test."""
        best = None
        for at, found in enumerate(candidates):
            if found.valid and (best is None or found.gain > candidates[best].gain + self.tolerance):
                best = at
        return best

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        rows, rules, schema = self.rows, self.rules, self.rows.decoded.schema
        share = rules.min_weight_fraction_leaf * weights_of(rows.table).sum() / rows.weight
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

    def _why_no_test(self, column: Floats) -> str:
        known = column[~np.isnan(column)]
        if not len(known):
            return "all missing"
        return (
            "one value" if known.min() == known.max() else "" if self.parent.impurity else "nothing to gain"
        )


class Id3Search(CartSearch):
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


class C45Search(Id3Search):
    """The valid test of highest gain ratio, among those of at least average gain."""

    name = "C4.5"
    rule = "C4.5 takes the highest gain ratio among the valid tests of at least average net gain."
    why_not_best = "Pruning can raise a subtree, whose tests were chosen on fewer rows than now reach them."
    why_leaf = "max_depth, collapsing or pruning made it one."

    @cached_property
    def _comparison(self) -> tuple[list[dict[str, Any]], int | None]:
        """Each column's best test, as the engine finds it, and the column that wins."""
        rows = self.rows
        table = RankedTable(rows.values, 1, True, rows.decoded.schema.n_levels_with_booleans)
        return compare_tests(table, rows.table, self.rules, rows.positions, weights_of(rows.target))

    def evaluate(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the scores of a given test, and what makes it invalid if anything does."""
        test = self._comparison[0][feature]
        found = self.rows.measure(
            feature, branches, "entropy", math.log2(test["n_cuts"] or 1) / self.rows.weight
        )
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
        return self._comparison[0][feature]["threshold"]


SEARCHES: dict[str, type[CartSearch]] = {"cart": CartSearch, "id3": Id3Search, "c45": C45Search}
