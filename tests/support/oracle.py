"""A slow splitter that is plainly right: it lists every split of a node and scores each from scratch.

It shares no method with the engine: no ranks, no running sums, no bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

CRITERIA = ("gini", "entropy", "squared_error")
REGRESSION_CRITERIA = ("squared_error", "absolute_error", "poisson")

# Splits whose gains differ by less than this share of the node's scale are tied.
TIE = 1e-12

# `gain` is the fall in weight × impurity from the node to its children.
SPLIT = np.dtype([("feature", int), ("threshold", float), ("missing_left", bool), ("gain", float)])


@dataclass
class Node:
    weight: float
    value: np.ndarray  # a row for each output: class shares padded with zeros, or the mean or median
    cost: float  # weight × impurity
    is_pure: bool
    scale: float  # what gains are measured against
    list_splits: Callable[[], np.ndarray]

    @property
    def impurity(self):
        return self.cost / self.weight

    @cached_property
    def splits(self):
        """Every allowed split, in the order that breaks ties. Most leaves are never asked."""
        return self.list_splits()

    def best_splits(self, feature=None, tolerance=TIE):
        """The splits tied for first place, among all or within one column."""
        splits = self.splits if feature is None else self.splits[self.splits["feature"] == feature]
        return splits[splits["gain"] >= splits["gain"].max(initial=-np.inf) - tolerance * self.scale]


def goes_left(x, threshold, missing_left):
    return (x <= threshold) | (np.isnan(x) & np.asarray(missing_left, bool))


def midpoints(x):
    """A threshold between each two neighbouring values: the lower one where no midpoint parts them."""
    values = np.unique(x[~np.isnan(x)])
    low, high = values[:-1], values[1:]
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


def candidates(x):
    """The thresholds and missing directions to try on a column, in the order that breaks ties."""
    thresholds = midpoints(x)
    if not np.isnan(x).any():
        return thresholds, np.zeros(len(thresholds), dtype=bool)
    with_missing_right = np.append(thresholds, np.inf)
    missing_left = np.repeat([False, True], [len(with_missing_right), len(thresholds)])
    return np.concatenate([with_missing_right, thresholds]), missing_left


def subsets(x):
    """Every way to part a column's levels in two, as masks of rows. Missing counts as a level."""
    levels, codes = np.unique(x, return_inverse=True)
    return (np.arange(1, 2 ** (len(levels) - 1))[:, None] >> codes) % 2 == 1


def terms(y, criterion):
    """The numbers of each row whose weighted sums over a group of rows give that group's cost."""
    if criterion == "absolute_error":
        return abs(y[:, None] - np.unique(y))
    if criterion == "poisson":
        return np.array([y, xlogy(y, y)]).T
    if criterion == "squared_error":
        centred = y - y.mean()
        return np.array([centred, centred**2]).T
    return y[:, None] == np.unique(y)


def costs(total, sums, criterion):
    """Weight × impurity of one output for each group, from the group's weight and its sums of `terms`."""
    if criterion == "absolute_error":
        # The least total distance is always reached at one of the values.
        return sums.min(axis=1)
    divisor = np.where(total > 0, total, 1)
    if criterion == "poisson":
        amounts, logs = sums.T
        return np.where(amounts > 0, logs - xlogy(amounts, amounts / divisor), np.inf)
    if criterion == "squared_error":
        return sums[:, 1] - sums[:, 0] ** 2 / divisor
    shares = sums / divisor[:, None]
    if criterion == "gini":
        return total * (1 - (shares**2).sum(axis=1))
    return -total * xlogy(shares, shares).sum(axis=1) / np.log(2)


def group_sums(groups, values):
    """`groups @ values` for masks of rows. A few masks at a time fit the cache once they are floats."""
    step = 2**16 // len(values) + 1
    if len(groups) <= step:
        return groups.astype(float) @ values
    return np.concatenate(
        [groups[at : at + step].astype(float) @ values for at in range(0, len(groups), step)]
    )


def median(y, weight):
    """The middle of the values whose total weighted distance from `y` is least."""
    distances = weight @ abs(y[:, None] - y)
    best = y[distances <= distances.min() * (1 + TIE)]
    return (best.min() + best.max()) / 2


class Oracle:
    """Answers questions about any subset of one table's rows."""

    def __init__(self, X, y, weight=None, criterion="gini", min_samples_leaf=1, min_weight_fraction_leaf=0.0):
        self.X, self.y = np.asarray(X, dtype=float), np.asarray(y).reshape(len(y), -1)
        self.weight = np.ones(len(self.y)) if weight is None else np.asarray(weight, dtype=float)
        self.criterion = criterion
        self.min_rows = min_samples_leaf
        self.min_weight = min_weight_fraction_leaf * self.weight.sum()
        self.rows = np.flatnonzero(self.weight > 0)
        self._classes = [np.unique(output) for output in self.y.T]
        self._nodes = {}

    def node(self, rows=None):
        """The node that holds these rows; by default the root."""
        rows = self.rows if rows is None else rows
        key = rows.tobytes()
        if key not in self._nodes:
            self._nodes[key] = self._examine(rows)
        return self._nodes[key]

    def gains(self, rows, left):
        """The gain of each mask in `left` as a split of these rows: minus infinity if it is not allowed."""
        sizes, totals, cost = self._measure(rows, np.concatenate([left, ~left]))
        allowed = (sizes >= self.min_rows) & (totals >= self.min_weight)
        of_left, of_right = np.where(allowed, cost, np.inf).reshape(2, -1)
        return self.node(rows).cost - of_left - of_right

    def _measure(self, rows, groups):
        """The size, weight and cost of each mask in `groups`. A cost is the mean over the outputs."""
        weight = self.weight[rows, None]
        outputs = [weight * terms(output, self.criterion) for output in self.y[rows].T]
        sums = group_sums(groups, np.concatenate([np.ones((len(rows), 1)), weight, *outputs], axis=1))
        sizes, totals, start, cost = sums[:, 0], sums[:, 1], 2, 0
        for output in outputs:
            cost += costs(totals, sums[:, start : start + output.shape[1]], self.criterion)
            start += output.shape[1]
        return sizes, totals, cost / len(outputs)

    def _value(self, y, weight):
        if self.criterion == "absolute_error":
            return np.array([[median(output, weight)] for output in y.T])
        if self.criterion in REGRESSION_CRITERIA:
            return (weight @ y / weight.sum())[:, None]
        shares = np.zeros((y.shape[1], max(map(len, self._classes))))
        for row, output, classes in zip(shares, y.T, self._classes, strict=True):
            row[: len(classes)] = weight @ (output[:, None] == classes) / weight.sum()
        return shares

    def _examine(self, rows):
        y, weight = self.y[rows], self.weight[rows]
        _, (total,), (cost,) = self._measure(rows, np.ones((1, len(rows)), bool))
        scale = cost if self.criterion in REGRESSION_CRITERIA else total
        if self.criterion == "poisson":
            scale += weight @ y.mean(axis=1)

        def splits():
            found = self._allowed_splits(rows)
            if self.criterion == "absolute_error" and len(found) and found["gain"].max() <= TIE * scale:
                return found[np.argsort(-self._evenness(rows, found), kind="stable")]
            return found

        return Node(total, self._value(y, weight), cost, bool((y == y[0]).all()), scale, splits)

    def _evenness(self, rows, splits):
        """What breaks ties under absolute error where no split gains: even sides whose means differ."""
        y, weight = self.y[rows], self.weight[rows]
        x = self.X[rows].T[splits["feature"]]
        left = weight * goes_left(x, splits["threshold"][:, None], splits["missing_left"][:, None])
        share, error = left.sum(axis=1) / weight.sum(), self.node(rows).cost
        contrast = abs(left @ (y - weight @ y / weight.sum())).mean(axis=1) / error
        return (np.sqrt(share * (1 - share)) * (contrast + 1e-6)).round(11)

    def _allowed_splits(self, rows):
        columns = self.X[rows].T
        thresholds, missing_left = zip(*map(candidates, columns), strict=True)
        lefts = [
            goes_left(x, cuts[:, None], sides[:, None])
            for x, cuts, sides in zip(columns, thresholds, missing_left, strict=True)
        ]
        features = np.arange(len(columns)).repeat(list(map(len, thresholds)))
        splits = np.empty(len(features), dtype=SPLIT)
        splits["feature"], splits["gain"] = features, self.gains(rows, np.concatenate(lefts))
        splits["threshold"], splits["missing_left"] = np.concatenate(thresholds), np.concatenate(missing_left)
        return splits[splits["gain"] > -np.inf]
