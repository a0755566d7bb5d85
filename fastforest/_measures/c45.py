"""C4.5's choice of a test, with the working that the engine does not keep."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from fastforest._engine.data.specs import Target
from fastforest._measures.columns import midpoint
from fastforest._measures.impurity import Floats, weights_of

# What comparisons of weights and gains allow.
SLACK = 1e-6
# A gain this far under the average still competes.
AVERAGE_SLACK = 1e-3
# A category with this many levels for each row of the table is left out of the average.
MANY_LEVELS = 0.3
# A side of a cut needs this share of the weight that a class has on average, but never more than MOST_NEEDED.
SHARE_NEEDED, MOST_NEEDED = 0.1, 25.0


class Cut(NamedTuple):
    """The values on either side of the best cut, and the number of cuts that were allowed."""

    lower: float
    upper: float
    n_allowed: int

    def threshold(self, table_values: Floats) -> float:
        """Return the largest of the table's values that is not past the middle of the cut."""
        allowance = SLACK * self.upper - SLACK * self.lower
        limit = midpoint(self.lower, self.upper) + (allowance if math.isfinite(allowance) else 0)
        return float(table_values[(table_values <= limit) & (table_values < self.upper)].max())


def side_needed(known_weight: float, n_classes: int, least: float) -> float:
    """Return the weight that each side of a numeric cut needs."""
    share = SHARE_NEEDED * known_weight / n_classes
    return least if share < least + SLACK else min(share, MOST_NEEDED)


def best_cut(column: Floats, target: Target, needed: float, min_gap: float) -> Cut | None:
    """Return the first cut of the highest gain among those that are allowed, if any is."""
    order = column.argsort()[: np.count_nonzero(~np.isnan(column))]
    if len(order) < 2:
        return None
    values, labels, weights = column[order], target.values[order, 0], weights_of(target)[order]
    left, right = weights.cumsum()[:-1], weights[::-1].cumsum()[-2::-1]
    allowed = np.flatnonzero(
        (values[:-1] + min_gap < values[1:]) & (np.minimum(left, right) >= needed - SLACK)
    )
    if not len(allowed):
        return None
    left_bits, right_bits = _running_bits(labels, weights), _running_bits(labels[::-1], weights[::-1])
    scores = -(left_bits[:-1] + right_bits[-2::-1])[allowed] / weights_of(target).sum()
    best = 0
    for record in np.flatnonzero(scores == np.maximum.accumulate(scores)).tolist():
        if scores[record] > scores[best] + SLACK:
            best = record
    return Cut(float(values[allowed[best]]), float(values[allowed[best] + 1]), len(allowed))


def _running_bits(labels: NDArray[np.generic], weights: Floats) -> Floats:
    """Return the entropy times the weight of the first 1, 2, ... rows, in one pass."""
    by_class = labels.argsort(kind="stable")
    steps = np.empty(len(labels))
    for rows in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        totals = weights[rows].cumsum()
        steps[rows] = np.diff(xlogy(totals, totals), prepend=0.0)
    totals = weights.cumsum()
    return (xlogy(totals, totals) - steps.cumsum()) / math.log(2)
