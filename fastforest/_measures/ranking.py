"""Each column's score, taken alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastforest._engine.data.specs import Target
from fastforest._input.columns.column import Column
from fastforest._measures.columns import best_threshold, level_branches, threshold_branches
from fastforest._measures.impurity import Figures, Floats

# With shorter columns, threads would mostly wait for the GIL.
THREADED_ROWS = 20_000


class Measure(NamedTuple):
    """The impurity that a measure rests on, how it is read from a split, and which way is better."""

    criterion: str
    read: Callable[[Figures], float]
    higher_is_better: bool = True


MEASURES = {
    "information_gain": Measure("entropy", lambda split: split.gain),
    "gain_ratio": Measure("entropy", lambda split: split.gain_ratio),
    "gini_reduction": Measure("gini", lambda split: split.gain),
    "conditional_entropy": Measure("entropy", lambda split: split.after, higher_is_better=False),
    "weighted_gini": Measure("gini", lambda split: split.after, higher_is_better=False),
}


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


def score_column(values: Floats, column: Column, target: Target, measure: Measure) -> tuple[float, Any]:
    """Return the score of a column's best test, and its threshold in the user's terms."""
    if column.kind in ("nominal", "boolean"):
        split = Figures.of(target, level_branches(values), max(len(column.keys), 2), measure.criterion)
        return measure.read(split), None
    threshold = best_threshold(values, target, measure.criterion)
    branches = threshold_branches(values, np.inf if threshold is None else threshold)
    score = measure.read(Figures.of(target, branches, 2, measure.criterion))
    return score, None if threshold is None else column.value_at(threshold)
