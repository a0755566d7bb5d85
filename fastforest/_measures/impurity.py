"""The impurity of groups of rows, and what a split into such groups gains."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, xlogy

from fastforest._engine.data.specs import Target

Floats = NDArray[np.float64]
Branches = NDArray[np.intp]

# The branch of a row that takes none, because its value is missing.
NO_BRANCH = -1

MEASURED_CRITERIA = ("gini", "entropy", "squared_error", "absolute_error", "poisson")


class Groups(NamedTuple):
    """Each group's weight and impurity. Both are zero for an empty group."""

    weights: Floats
    impurities: Floats

    @property
    def mean_impurity(self) -> float:
        """The impurities, averaged by weight."""
        return float(self.weights / self.weights.sum() @ self.impurities)


@dataclass(frozen=True)
class Figures:
    """What a split does to a node, with rows that take no branch treated as C4.5 treats them."""

    groups: Groups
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
                return cls(Groups(np.zeros(n_branches), np.zeros(n_branches)), missing_weight, whole, whole)
            target, branches = target.take(known), branches[known]
        groups = measure_groups(target, branches, n_branches, criterion)
        return cls(groups, missing_weight, impurity(target, criterion), groups.mean_impurity)

    @property
    def gain(self) -> float:
        """The fall in impurity among the known rows, times their share of the weight."""
        known = float(self.groups.weights.sum())
        return max(self.before - self.after, 0.0) * (known / (known + self.missing_weight))

    @property
    def split_information(self) -> float:
        """The entropy of the branches' weights, with the missing rows as one more branch."""
        return bits(np.append(self.groups.weights, self.missing_weight))

    @property
    def gain_ratio(self) -> float:
        """The gain for each bit of split information, or zero if there is just one branch."""
        return ratio(self.gain, self.split_information)


def ratio(gain: float, split_information: float) -> float:
    """Return the gain ratio, which is zero for a test that parts nothing."""
    return gain / split_information if split_information > 0 else 0.0


def bits(weights: Floats) -> float:
    """Return the entropy of the shares of some weights."""
    return float(entr(weights / weights.sum()).sum()) / math.log(2) + 0.0


def weights_of(target: Target) -> Floats:
    """Return each row's weight."""
    return np.ones(len(target.values)) if target.weights is None else target.weights


def impurity(target: Target, criterion: str) -> float:
    """Return the impurity of all the rows as one group."""
    return float(measure_groups(target, np.zeros(len(target.values), np.intp), 1, criterion).impurities[0])


def measure_groups(target: Target, groups: Branches, n_groups: int, criterion: str) -> Groups:
    """Measure groups of rows of positive weight. An impurity is the mean of those of the outputs."""
    if criterion not in MEASURED_CRITERIA:
        raise ValueError(f"Splits can be measured under {', '.join(MEASURED_CRITERIA)}, not {criterion!r}.")
    sizes = sums(groups, target.weights, n_groups)
    total = np.zeros(n_groups)
    for output, column in enumerate(target.values.T):
        if target.n_classes:
            owners, amounts = _cells(groups, n_groups, column, target.n_classes[output], target.weights)
            shares = amounts / sizes[owners]
            terms = shares * (1 - shares) if criterion == "gini" else entr(shares) / math.log(2)
            total += sums(owners, terms, n_groups)
        else:
            shares = weights_of(target) / sizes[groups]
            centre = centres(column, weights_of(target), groups, n_groups, criterion)[groups]
            total += sums(groups, shares * _losses(column, centre, criterion), n_groups)
    return Groups(sizes, np.maximum(total / target.values.shape[1], 0.0))


def centres(values: Floats, weights: Floats, groups: Branches, n_groups: int, criterion: str) -> Floats:
    """Return each group's mean, or its median under absolute error. That of an empty group is NaN."""
    sizes = sums(groups, weights, n_groups)
    if criterion == "absolute_error":
        parts = (groups == group for group in range(n_groups))
        return np.array([_median(values[part], weights[part]) for part in parts])
    # Measuring from one of the values sheds a large offset. Poisson means must stay exact near zero.
    origin = 0.0 if criterion == "poisson" else values[0]
    means = origin + sums(groups, weights / sizes[groups] * (values - origin), n_groups)
    return np.where(sizes > 0, means, np.nan)


def sums(groups: NDArray[Any], amounts: Floats | None, n_groups: int) -> Floats:
    """Return each group's total amount, or its number of rows."""
    return np.bincount(groups, amounts, minlength=n_groups).astype(np.float64, copy=False)


def _cells(
    groups: Branches, n_groups: int, labels: NDArray[Any], n_classes: int, weights: Floats | None
) -> tuple[Branches, Floats]:
    """Return the group and the weight of each occupied cell in the table of groups by classes."""
    keys = groups.astype(np.int64, copy=False) * n_classes + labels
    if n_groups * n_classes <= 4 * len(keys):
        table = sums(keys, weights, 0)
        occupied = np.flatnonzero(table)
        return occupied // n_classes, table[occupied]
    occupied, cells = np.unique(keys, return_inverse=True)
    return occupied // n_classes, sums(cells, weights, 0)


def _losses(values: Floats, centre: Floats, criterion: str) -> Floats:
    if criterion == "poisson":
        return xlogy(values, values) - xlogy(values, centre)
    return np.abs(values - centre) if criterion == "absolute_error" else (values - centre) ** 2


def _median(values: Floats, weights: Floats) -> float:
    if not len(values):
        return math.nan
    order = values.argsort()
    passed = weights[order].cumsum()
    low, high = passed.searchsorted(passed[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[low]] + values[order[high]]) / 2
