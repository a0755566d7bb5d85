"""A slow splitter that is plainly right: it lists every split of a node and scores each from scratch.

It shares no method with the engine: no ranks, no running sums, no bounds.
"""

from typing import NamedTuple

import numpy as np

CRITERIA = ("gini", "entropy", "squared_error")

# Splits whose gains differ by less than this share of the node's scale are tied.
TIE = 1e-12

# `gain` is the fall in weight × impurity from the node to its children.
SPLIT = np.dtype([("feature", int), ("threshold", float), ("missing_left", bool), ("gain", float)])


class Node(NamedTuple):
    weight: float
    value: np.ndarray  # class shares, or the mean
    impurity: float
    is_pure: bool
    scale: float  # what gains are measured against
    splits: np.ndarray  # every allowed split, in the order that breaks ties

    def best_splits(self, feature=None, tolerance=TIE):
        """The splits tied for first place, among all or within one column."""
        splits = self.splits if feature is None else self.splits[self.splits["feature"] == feature]
        return splits[splits["gain"] >= splits["gain"].max(initial=-np.inf) - tolerance * self.scale]


def goes_left(x, threshold, missing_left):
    return np.where(np.isnan(x), missing_left, x <= threshold)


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


def impurities(means, criterion):
    """The impurity of each group of rows, from its class shares or its first two moments."""
    if criterion == "gini":
        return 1 - (means**2).sum(axis=-1)
    if criterion == "entropy":
        return -(means * np.log2(np.where(means > 0, means, 1))).sum(axis=-1)
    return means[..., 1] - means[..., 0] ** 2


class Oracle:
    """Answers questions about any subset of one table's rows."""

    def __init__(self, X, y, weight=None, criterion="gini", min_samples_leaf=1, min_weight_fraction_leaf=0.0):
        self.X, self.y = np.asarray(X, dtype=float), np.asarray(y)
        self.weight = np.ones(len(self.y)) if weight is None else np.asarray(weight, dtype=float)
        self.criterion = criterion
        self.min_rows = min_samples_leaf
        self.min_weight = min_weight_fraction_leaf * self.weight.sum()
        self.rows = np.flatnonzero(self.weight > 0)
        self._classes = np.unique(self.y)
        self._nodes = {}

    def node(self, rows=None):
        """The node that holds these rows; by default the root."""
        rows = self.rows if rows is None else rows
        key = rows.tobytes()
        if key not in self._nodes:
            self._nodes[key] = self._examine(self.X[rows], self.y[rows], self.weight[rows])
        return self._nodes[key]

    def _examine(self, X, y, weight):
        total = weight.sum()
        if self.criterion == "squared_error":
            value = np.array([weight @ y / total])
            terms = np.column_stack([y - value, (y - value) ** 2])
        else:
            terms = y[:, None] == self._classes
            value = weight @ terms / total
        impurity = impurities(weight @ terms / total, self.criterion)
        scale = total * impurity if self.criterion == "squared_error" else total
        splits = [self._score_column(X[:, j], j, terms, weight, total * impurity) for j in range(X.shape[1])]
        return Node(total, value, impurity, bool((y == y[0]).all()), scale, np.concatenate(splits))

    def _score_column(self, x, feature, terms, weight, parent_cost):
        thresholds, missing_left = candidates(x)
        splits = np.empty(len(thresholds), dtype=SPLIT)
        splits["feature"], splits["threshold"], splits["missing_left"] = feature, thresholds, missing_left
        splits["gain"] = parent_cost

        left = goes_left(x, thresholds[:, None], missing_left[:, None])
        per_row = np.column_stack([np.ones(len(x)), weight, weight[:, None] * terms])
        allowed = np.ones(len(splits), dtype=bool)
        for side in (left, ~left):
            sums = side @ per_row
            side_rows, side_weight = sums[:, 0], sums[:, 1]
            allowed &= (side_rows >= self.min_rows) & (side_weight >= self.min_weight)
            means = sums[:, 2:] / np.where(side_rows > 0, side_weight, 1)[:, None]
            splits["gain"] -= side_weight * impurities(means, self.criterion)
        return splits[allowed]
