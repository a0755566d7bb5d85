"""A tree's partial dependence, by the weighted walk of Friedman (2001)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The points of a grid go down the tree in blocks, each with about this many pairs of a branch and a point.
PAIRS_AT_ONCE = 2**22


def tree_dependence(view: Any, grid: NDArray[np.float64], features: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return a row for each output of a `TreeView`, and a column for each point of a grid.

    The grid is over the engine's `features`, among which are the views of each column that is swept.
    """
    left, right, weight = view.children_left, view.children_right, view.weighted_n_node_samples
    is_swept = np.isin(view._features, features)
    # Only swept splits depend on the point. So each leaf is added, by its share of the weight at the other
    # splits, to the last branch of a swept split on its path. Branch 0 is the root.
    share, branch = np.ones(view.node_count), np.zeros(view.node_count, np.intp)
    swept_by_depth, nodes, n_branches = [], np.zeros(1, np.intp), 1
    while len(nodes := nodes[left[nodes] >= 0]):
        swept = is_swept[nodes]
        swept_by_depth.append(nodes[swept])
        for children in left[nodes], right[nodes]:
            share[children] = share[nodes] * np.where(swept, 1, weight[children] / weight[nodes])
            branch[children] = branch[nodes]
            branch[children[swept]] = n_branches + np.arange(swept.sum())
            n_branches += swept.sum()
        nodes = np.concatenate([left[nodes], right[nodes]])
    leaves = left < 0
    totals = [
        np.bincount(branch[leaves], share[leaves] * own, n_branches) for own in view.value[leaves, :, 0].T
    ]

    blocks, step = [], max(1, PAIRS_AT_ONCE // n_branches)
    for points in np.split(grid, range(step, len(grid), step)):
        reached = np.ones((n_branches, len(points)), dtype=bool)
        for nodes in filter(len, swept_by_depth):
            goes_left, above = _goes_left(view, nodes, points, features), reached[branch[nodes]]
            reached[branch[left[nodes]]], reached[branch[right[nodes]]] = (
                above & goes_left,
                above & ~goes_left,
            )
        blocks.append(np.einsum("ob,bp->op", totals, reached))
    return np.hstack(blocks)


def _goes_left(
    view: Any, nodes: NDArray[np.intp], points: NDArray[np.float64], features: NDArray[np.intp]
) -> NDArray[np.bool_]:
    values = points.T[(view._features[nodes, None] == features).argmax(axis=1)]
    thresholds = view._thresholds[nodes, None]
    left, right = values <= thresholds, values > thresholds
    for at in np.flatnonzero(np.isnan(view._thresholds)[nodes]):
        left[at], right[at] = (np.isin(values[at], codes) for codes in view._tree.levels(nodes[at]))
    return np.where(view.missing_go_to_left[nodes, None], ~right, left)
