"""The path of minimal cost-complexity pruning."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._model.importances import gains, risks

# Alphas this close, relatively, are tied, so that rounding does not add steps to the path.
TIE_TOLERANCE = 1e-12


class _Cut(NamedTuple):
    """The collapse of one subtree. Its alpha is negated so that a heap yields the latest cut first."""

    minus_alpha: float
    risk_added: float
    leaves_removed: int


def pruning_path(tree: Tree) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the alphas at which subtrees collapse, in order, and the leaves' total risk after each.

    Both start with the whole tree, at alpha zero. Each node hands its parent a heap of the cuts in its
    subtree. Merging the smaller heap into the larger makes this O(n log² n) at any depth.
    """
    parents = tree.parents()
    n_children = np.bincount(parents[1:], minlength=tree.n_nodes)
    splits = np.flatnonzero(n_children)[::-1]
    heaps: dict[int, list[_Cut]] = {}
    for node, parent, gain, branches in zip(
        *(array.tolist() for array in (splits, parents[splits], gains(tree)[splits], n_children[splits])),
        strict=True,
    ):
        cuts = heaps.pop(node, [])
        _add_root_cut(cuts, gain, branches - 1)
        heaps[parent] = _merged(heaps.get(parent, []), cuts)
    path = sorted(heaps.get(-1, []), reverse=True)
    alphas = np.array([0.0, *(-cut.minus_alpha for cut in path)])
    return alphas, np.cumsum([risks(tree)[n_children == 0].sum(), *(cut.risk_added for cut in path)])


def _add_root_cut(cuts: list[_Cut], risk_added: float, leaves_removed: int) -> None:
    # A cut below that would come no earlier than the root's never happens apart: it joins the root's.
    while cuts and -cuts[0].minus_alpha >= risk_added / leaves_removed * (1 - TIE_TOLERANCE):
        later = heappop(cuts)
        risk_added += later.risk_added
        leaves_removed += later.leaves_removed
    heappush(cuts, _Cut(-(risk_added / leaves_removed), risk_added, leaves_removed))


def _merged(first: list[_Cut], second: list[_Cut]) -> list[_Cut]:
    smaller, larger = sorted((first, second), key=len)
    for cut in smaller:
        heappush(larger, cut)
    return larger
