"""The arithmetic of splits, which `measures` and `export.explain_split` share."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import entr, xlogy

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.tree import Tree
from fastforest._input.schema import Values
from fastforest._model.links import Floats
from fastforest._model.nodes import thresholds

Branches = NDArray[np.intp]

# The branch of a row that takes none, because its value is missing.
NO_BRANCH = -1

MEASURED_CRITERIA = ("gini", "entropy", "squared_error", "absolute_error", "poisson")


class FeatureScore(NamedTuple):
    """One column's place in a ranking.

    Attributes
    ----------
    feature : str or int
        Its name, or its position if the table has no names.
    score : float
        The measure of its best test.
    threshold : object
        The t of the test ``feature <= t``: a number, a time or an ordered level. None if the test has a
        branch for each level, or if the column has only one value.
    """

    feature: str | int
    score: float
    threshold: Any


@dataclass(frozen=True)
class SplitStats:
    """Each branch's weight, and the impurity before and after a split. Missing values are as in C4.5."""

    weights: Floats
    missing_weight: float
    before: float
    after: float

    @classmethod
    def of(cls, target: Target, branches: Branches, n_branches: int, criterion: str) -> Self:
        """Measure the split that sends each row to one of `branches`, or to `NO_BRANCH`."""
        known, missing_weight = branches != NO_BRANCH, 0.0
        if not known.all():
            missing_weight = float(weights_of(target)[~known].sum())
            if not known.any():
                whole = impurity(target, criterion)
                return cls(np.zeros(n_branches), missing_weight, whole, whole)
            target, branches = target.take(known), branches[known]
        weights, impurities = measure_groups(target, branches, n_branches, criterion)
        after = float(weights / weights.sum() @ impurities)
        return cls(weights, missing_weight, impurity(target, criterion), after)

    @property
    def gain(self) -> float:
        """The fall in impurity among the known rows, times their share of the weight."""
        known = float(self.weights.sum())
        return max(self.before - self.after, 0.0) * (known / (known + self.missing_weight))

    @property
    def split_information(self) -> float:
        """The entropy of the branches' weights, with the missing rows as one more branch."""
        return entropy_of(np.append(self.weights, self.missing_weight))

    def gain_ratio(self, charge: float = 0.0) -> float:
        """Return the gain, less a charge, for each bit of split information. It is zero for one branch."""
        information = self.split_information
        return (self.gain - charge) / information if information > 0 else 0.0


def entropy_of(weights: Floats) -> float:
    """Return the entropy of the shares of some weights."""
    return float(entr(weights / weights.sum()).sum()) / math.log(2) + 0.0


def weights_of(target: Target) -> Floats:
    """Return each row's weight."""
    return np.ones(len(target.values)) if target.weights is None else target.weights


def impurity(target: Target, criterion: str) -> float:
    """Return the impurity of all the rows as one group."""
    _, impurities = measure_groups(target, np.zeros(len(target.values), np.intp), 1, criterion)
    return float(impurities[0])


def measure_groups(target: Target, groups: Branches, n_groups: int, criterion: str) -> tuple[Floats, Floats]:
    """Return each group's weight and impurity, averaged over the outputs. No row may have zero weight."""
    if criterion not in MEASURED_CRITERIA:
        raise ValueError(f"Splits can be measured under {', '.join(MEASURED_CRITERIA)}, not {criterion!r}.")
    sizes = group_sums(groups, target.weights, n_groups)
    total = np.zeros(n_groups)
    for output, column in enumerate(target.values.T):
        if target.n_classes:
            owners, amounts = _contingency_cells(
                groups, n_groups, column, target.n_classes[output], target.weights
            )
            shares = amounts / sizes[owners]
            terms = shares * (1 - shares) if criterion == "gini" else entr(shares) / math.log(2)
            total += group_sums(owners, terms, n_groups)
        else:
            shares = weights_of(target) / sizes[groups]
            centre = centres(column, weights_of(target), groups, n_groups, criterion)[groups]
            total += group_sums(groups, shares * _losses(column, centre, criterion), n_groups)
    return sizes, np.maximum(total / target.values.shape[1], 0.0)


def centres(values: Floats, weights: Floats, groups: Branches, n_groups: int, criterion: str) -> Floats:
    """Return each group's mean, or its median under absolute error. That of an empty group is NaN."""
    sizes = group_sums(groups, weights, n_groups)
    if criterion == "absolute_error":
        masks = (groups == group for group in range(n_groups))
        return np.array([_weighted_median(values[rows], weights[rows]) for rows in masks])
    # Subtracting one of the values removes a large offset. Poisson means must stay exact near zero.
    origin = 0.0 if criterion == "poisson" else values[0]
    means = origin + group_sums(groups, weights / sizes[groups] * (values - origin), n_groups)
    return np.where(sizes > 0, means, np.nan)


def group_sums(groups: NDArray[Any], amounts: Floats | None, n_groups: int) -> Floats:
    """Return each group's total amount, or its number of rows."""
    return np.bincount(groups, amounts, minlength=n_groups).astype(np.float64, copy=False)


def _contingency_cells(
    groups: Branches, n_groups: int, labels: NDArray[Any], n_classes: int, weights: Floats | None
) -> tuple[Branches, Floats]:
    """Return the group and the weight of each occupied cell in the table of groups by classes."""
    keys = groups.astype(np.int64, copy=False) * n_classes + labels
    if n_groups * n_classes <= 4 * len(keys):
        table = group_sums(keys, weights, 0)
        occupied = np.flatnonzero(table)
        return occupied // n_classes, table[occupied]
    occupied, cells = np.unique(keys, return_inverse=True)
    return occupied // n_classes, group_sums(cells, weights, 0)


def _losses(values: Floats, centre: Floats, criterion: str) -> Floats:
    if criterion == "poisson":
        return xlogy(values, values) - xlogy(values, centre)
    return np.abs(values - centre) if criterion == "absolute_error" else (values - centre) ** 2


def _weighted_median(values: Floats, weights: Floats) -> float:
    if not len(values):
        return math.nan
    order = values.argsort()
    cumulative = weights[order].cumsum()
    low, high = cumulative.searchsorted(cumulative[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[low]] + values[order[high]]) / 2


def read_column(values: Values, position: int, rows: NDArray[Any] | None = None) -> Floats:
    """Return a column, or some of its rows, as contiguous float64."""
    column = values[:, [position]].toarray()[:, 0] if issparse(values) else values[:, position]
    return np.ascontiguousarray(column if rows is None else column[rows], dtype=np.float64)


def grow_stump(column: Floats, target: Target, rules: Rules, n_levels: int = 0) -> Tree:
    """Return the tree of one split on this column, or of none if the rules allow none."""
    levels = np.array([n_levels], np.int32) if n_levels else None
    table = RankedTable(column.reshape(-1, 1), 1, False, levels)
    return grow_trees(table, target, rules, Bags(), np.zeros(1, np.uint64), 1)[0]


def best_threshold(column: Floats, target: Target, criterion: str) -> float | None:
    """Return the lowest of the best midpoints among the known values, or None if they are all equal."""
    known = ~np.isnan(column)
    if not known.all():
        column, target = column[known], target.take(known)
    if not len(column) or (lowest := column.min()) == column.max():
        return None
    stump = grow_stump(column, target, Rules(criterion, 1, shuffle_features=False, max_depth=1))
    if stump.n_nodes == 1:  # The rows are of one class, so all cuts tie.
        following = column[column > lowest].min()
        middle = float(lowest) / 2 + float(following) / 2
        # As in the engine, a midpoint that rounds up to the upper value gives way to the lower.
        return middle if lowest <= middle < following else float(lowest)
    return float(thresholds(stump)[0])
