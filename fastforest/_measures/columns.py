"""One column of an encoded table, and the engine's best two-way split of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.tree import Tree
from fastforest._input.schema import Values
from fastforest._measures.impurity import NO_BRANCH, Branches, Floats
from fastforest._model.nodes import thresholds


def read_column(values: Values, position: int, rows: NDArray[Any] | None = None) -> Floats:
    """Return a column, or some of its rows, as contiguous float64."""
    column = values[:, [position]].toarray()[:, 0] if issparse(values) else values[:, position]
    return np.ascontiguousarray(column if rows is None else column[rows], dtype=np.float64)


def level_branches(codes: Floats) -> Branches:
    """Return the branches of the test that has one for each level."""
    return np.where(np.isnan(codes), NO_BRANCH, codes).astype(np.intp)


def threshold_branches(column: Floats, threshold: float) -> Branches:
    """Return the branches of the test ``column <= threshold``."""
    return np.where(np.isnan(column), NO_BRANCH, column > threshold).astype(np.intp, copy=False)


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
        return midpoint(float(lowest), float(column[column > lowest].min()))
    return float(thresholds(stump)[0])


def midpoint(lower: float, upper: float) -> float:
    """Return the threshold between two neighbouring values, as the engine places it."""
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower
