"""The rows of a table that reach one node, and the figures of a test on them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Rules, Target
from fastforest._engine.grow.classic.builder import compare_tests
from fastforest._input.schema import Values
from fastforest._input.targets.labels import Labels, label_list
from fastforest._measures.columns import read_column
from fastforest._measures.impurity import (
    NO_BRANCH,
    Branches,
    Figures,
    Floats,
    centres,
    measure_groups,
    ratio,
    sums,
    weights_of,
)
from fastforest.export._conditions import ConditionFormatter
from fastforest.export._decoded_tree import Branch, DecodedTree
from fastforest.export._split_table import Candidate, Group

# The most levels that a condition spells out.
LISTED_LEVELS = 4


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

    Attributes
    ----------
    table, target : Target
        The targets of all rows of positive weight, and of those in the node.
    path : dict
        The merged condition on each column that the node's ancestors test.
    """

    def __init__(
        self,
        decoded: DecodedTree,
        node: int,
        values: Values,
        target: Target,
        classes: Sequence[Labels],
        criterion: str,
    ) -> None:
        self.decoded, self.criterion = decoded, criterion
        self._values, self._formatter = values, ConditionFormatter(decoded, max_levels=LISTED_LEVELS)
        self._whole_target, self._rows = target, np.flatnonzero(weights_of(target))
        self.table = target.take(self._rows)
        self.path: dict[int, Branch] = {}
        weights = self._descend(node, weights_of(self.table))
        self.target = Target(target.values[self._rows], target.n_classes, weights)
        self.weight = float(weights.sum())
        self._labels = []
        for labels, column in zip(classes, self.target.values.T, strict=False):
            present, codes = np.unique(column, return_inverse=True)
            self._labels.append((label_list(labels[present]), codes))

    def _descend(self, node: int, weights: Floats) -> Floats:
        decoded, steps = self.decoded, []
        while node:
            steps.append(node)
            node = int(decoded.parents[node])
        for child in reversed(steps):
            parent = int(decoded.parents[child])
            branches, place = decoded.branches(parent), decoded.children(parent).index(child)
            branch = branches[place]
            taken = route(branches, self.column(branch.feature))
            shares = (taken == place).astype(np.float64)
            if decoded.missing_rule == "fractional":
                shares[taken == NO_BRANCH] = decoded.weights[child] / decoded.weights[parent]
            weights = weights * shares
            self._rows, weights = self._rows[weights > 0], weights[weights > 0]
            self.path[branch.feature] = self.path.get(branch.feature, branch) & branch
        return weights

    def column(self, feature: int) -> Floats:
        """Return a column's values in the node."""
        return read_column(self._values, feature, self._rows)

    def c45_tests(self, rules: Rules) -> tuple[list[dict[str, Any]], int | None]:
        """Return the engine's account of C4.5's best test of each column, and the column that wins."""
        table = RankedTable(self._values, 1, True, self.decoded.schema.n_levels_with_booleans)
        return compare_tests(table, self._whole_target, rules, self._rows, weights_of(self.target))

    def whole(self) -> Group:
        """Describe the node."""
        condition = " and ".join(map(self._formatter.condition, self.path.values()))
        if not self.weight:
            return Group(condition, 0.0, 0.0, {} if self._labels else None)
        return self._groups([condition], np.zeros(len(self._rows), np.intp))[0]

    def measure(self, feature: int, branches: Sequence[Branch], charge: float = 0.0) -> Candidate:
        """Describe the test that has these branches. Having none, it is not valid."""
        schema, criterion = self.decoded.schema, self.criterion
        taken = route(branches, self.column(feature)) if branches else np.zeros(len(self._rows), np.intp)
        split = Figures.of(self.target, taken, max(len(branches), 1), criterion)
        information = (
            Figures.of(self.target, taken, max(len(branches), 1), "entropy") if criterion == "gini" else split
        )
        upper = branches[0].upper if branches else None
        is_two_way = upper is not None or (bool(branches) and self.decoded.missing_rule == "branch")
        has_threshold = upper is not None and upper < math.inf and schema.column(feature).kind != "boolean"
        is_named = schema.names or schema.view(feature)
        return Candidate(
            feature=self._formatter.raw_name(feature) if is_named else feature,
            test=self._formatter.condition(branches[0]) if is_two_way else self._formatter.name(feature),
            threshold=schema.column(feature).value_at(upper) if upper is not None and has_threshold else None,
            children=self._groups(list(map(self._formatter.test, branches)), taken) if branches else (),
            missing_weight=split.missing_weight,
            impurity=split.after,
            gain=split.gain,
            charge=charge,
            split_information=split.split_information,
            gain_ratio=ratio(information.gain - charge, split.split_information) if self._labels else None,
            valid=bool(np.count_nonzero(split.groups.weights) > 1),
        )

    def _groups(self, conditions: list[str], taken: Branches) -> tuple[Group, ...]:
        known, n_groups = taken != NO_BRANCH, len(conditions)
        target, taken = self.target.take(known), taken[known]
        sizes, impurities = measure_groups(target, taken, n_groups, self.criterion)
        outputs: list[list[Any]] = []
        for labels, codes in self._labels:
            table = sums(taken * len(labels) + codes[known], target.weights, n_groups * len(labels))
            outputs.append(
                [dict(zip(labels, row, strict=True)) for row in table.reshape(n_groups, -1).tolist()]
            )
        for column in () if self._labels else target.values.T:
            outputs.append(centres(column, weights_of(target), taken, n_groups, self.criterion).tolist())
        contents = outputs[0] if len(outputs) == 1 else list(zip(*outputs, strict=True))
        field = "counts" if self._labels else "value"
        return tuple(
            Group(condition, size, impurity, **{field: content})
            for condition, size, impurity, content in zip(
                conditions, sizes.tolist(), impurities.tolist(), contents, strict=True
            )
        )
