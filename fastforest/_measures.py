"""The arithmetic of splits, which `measures` and `export.explain_split` share."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.tree import Tree
from fastforest._model.links import Floats
from fastforest._model.nodes import thresholds

Branches = NDArray[np.intp]

# The branch of a row that takes none, because its value is missing.
NO_BRANCH = -1

# Each class's term in an impurity, given the classes' shares.
TERMS = {"gini": lambda shares: shares * (1 - shares), "entropy": lambda shares: entr(shares) / math.log(2)}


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


class SplitStats:
    """The measures of a split that sends each row to one of `branches`, or to `NO_BRANCH`.

    Missing values are treated as in C4.5. No row may have zero weight.
    """

    def __init__(self, target: Target, branches: Branches, n_branches: int, criterion: str) -> None:
        known, self.missing_weight = branches != NO_BRANCH, 0.0
        if not known.all():
            self.missing_weight = float(weights_of(target)[~known].sum())
            if not known.any():
                self.weights = self.impurities = np.zeros(n_branches)
                self.after, self.gain = impurity(target, criterion), 0.0
                return
            target, branches = target.take(known), branches[known]
        self.weights = group_sums(branches, target.weights, n_branches)
        self.impurities = _impurities(target, branches, self.weights, criterion)
        weight = float(self.weights.sum())
        # The branches' mean impurity, and its fall among the known rows times their share of the weight.
        self.after = float(self.weights / weight @ self.impurities)
        known_share = weight / (weight + self.missing_weight)
        self.gain = max(impurity(target, criterion) - self.after, 0.0) * known_share

    @property
    def split_information(self) -> float:
        """The entropy of the branches' weights, with the missing rows as one more branch."""
        return impurity_of_counts(np.append(self.weights, self.missing_weight), "entropy")

    def gain_ratio(self, charge: float = 0.0) -> float:
        """Return the gain, less a charge, for each bit of split information. It is zero for one branch."""
        information = self.split_information
        return (self.gain - charge) / information if information > 0 else 0.0


def impurity_of_counts(counts: Floats, criterion: str) -> float:
    """Return the impurity of classes that have these weights."""
    return float(TERMS[criterion](counts / counts.sum()).sum()) + 0.0


def impurity(target: Target, criterion: str) -> float:
    """Return the impurity of all the rows as one group."""
    groups = np.zeros(len(target.values), np.intp)
    return float(_impurities(target, groups, group_sums(groups, target.weights, 1), criterion)[0])


def _impurities(target: Target, groups: Branches, sizes: Floats, criterion: str) -> Floats:
    """Return each group's impurity, averaged over the outputs."""
    impurities = np.zeros(len(sizes))
    if not target.n_classes:  # A regression tree has two branches at most, so the engine can measure each.
        for group in np.flatnonzero(sizes):
            impurities[group] = grow_leaf(target.take(groups == group), criterion).impurities()[0]
        return impurities
    for labels, n_classes in zip(target.values.T, target.n_classes, strict=True):
        # Only the occupied cells of the table of groups by classes are listed, since it may be huge.
        keys = groups.astype(np.int64, copy=False) * n_classes + labels
        cells = np.arange(min(len(sizes) * n_classes, len(keys)))
        if len(sizes) * n_classes > len(keys):
            cells, keys = np.unique(keys, return_inverse=True)
        amounts = group_sums(keys, target.weights, len(cells))
        owners, amounts = cells[amounts > 0] // n_classes, amounts[amounts > 0]
        impurities += group_sums(owners, TERMS[criterion](amounts / sizes[owners]), len(sizes))
    return np.maximum(impurities / len(target.n_classes), 0.0)


def weights_of(target: Target) -> Floats:
    """Return each row's weight."""
    return np.ones(len(target.values)) if target.weights is None else target.weights


def group_sums(groups: NDArray[Any], amounts: Floats | None, n_groups: int) -> Floats:
    """Return each group's total amount, or its number of rows."""
    return np.bincount(groups, amounts, minlength=n_groups).astype(np.float64, copy=False)


def grow_stump(column: Floats, target: Target, rules: Rules, n_levels: int = 0) -> Tree:
    """Return the tree of one split on this column, or of none if the rules allow none."""
    levels = np.array([n_levels], np.int32) if n_levels else None
    table = RankedTable(column.reshape(-1, 1), 1, False, levels)
    return grow_trees(table, target, rules, Bags(), np.zeros(1, np.uint64), 1)[0]


def grow_leaf(target: Target, criterion: str) -> Tree:
    """Return the tree of one node, which has these rows' impurity and prediction."""
    return grow_stump(np.zeros(len(target.values)), target, Rules(criterion, 1))


def best_threshold(column: Floats, target: Target, criterion: str) -> float | None:
    """Return the lowest of the best midpoints among the known values, or None if they are all equal."""
    known = ~np.isnan(column)
    if not known.all():
        column, target = column[known], target.take(known)
    if not len(column) or (lowest := column.min()) == column.max():
        return None
    if (target.values == target.values[0]).all():  # All cuts tie, so ask the engine for the lowest.
        target = Target((column > lowest).astype(np.int32).reshape(-1, 1), (2,))
    stump = grow_stump(column, target, Rules(criterion, 1, shuffle_features=False, max_depth=1))
    return float(thresholds(stump)[0])
