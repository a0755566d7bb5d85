"""Finding the splits that would be lost if a table were rounded to float32."""

from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._input.columns.encoding import FLOAT32_INTEGERS
from fastforest._model.nodes import split_features, thresholds
from fastforest.export._portable import PortableModel

LARGEST = float(np.finfo(np.float32).max)
SMALLEST = float(np.finfo(np.float32).smallest_subnormal)
# Thresholds that differ by less than this share of their size suggest a count from a distant origin.
CROWDED = 0.01


def check_float32(portable: PortableModel) -> None:
    """Refuse a model whose thresholds show that float32 is too coarse for a column.

    A model does not keep its training values, so this goes by the thresholds alone.
    """
    n_columns = portable.schema.n_columns
    lowest, highest = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    merging = np.full(n_columns, np.nan)
    for tree in portable.trees:
        features, all_cuts = split_features(tree), thresholds(tree)
        # The largest float64 stands between a finite value and an infinity, which float32 has too.
        nodes = np.flatnonzero((features >= 0) & (np.abs(all_cuts) < np.finfo(np.float64).max))
        columns, cuts = features[nodes], all_cuts[nodes]
        sizes = np.abs(cuts)
        for at in np.flatnonzero((sizes > LARGEST) | ((sizes < SMALLEST) & (sizes > 0))):
            _refuse(portable, columns[at], cuts[at], "is outside float32's range")
        if (node := _node_with_an_empty_side(tree, nodes)) is not None:
            _refuse(portable, features[node], all_cuts[node], "has no float32 between it and an earlier one")
        np.minimum.at(lowest, columns, cuts)
        np.maximum.at(highest, columns, cuts)
        whole = np.floor(cuts)
        merges = (sizes > FLOAT32_INTEGERS) & ((_rounded(whole) > cuts) | (_rounded(whole + 1) <= cuts))
        merging[columns[merges]] = cuts[merges]
    for column in np.flatnonzero(highest - lowest < CROWDED * np.abs(merging)):
        _refuse(portable, column, merging[column], "lies between whole numbers that float32 merges")


def _node_with_an_empty_side(tree: Tree, nodes: NDArray[np.intp]) -> int | None:
    """Return a node that parts the float32 values just as one of its ancestors did, if there is one."""
    features, parents = split_features(tree), tree.parents()
    cuts = thresholds(tree)[nodes]
    nearest = _rounded(cuts)
    floors = np.full(tree.n_nodes, np.nan, np.float32)
    floors[nodes] = np.where(nearest > cuts, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    above = parents[nodes]
    while len(nodes := nodes[above >= 0]):
        above = above[above >= 0]
        same = (floors[nodes] == floors[above]) & (features[nodes] == features[above])
        if same.any():
            return int(nodes[same.argmax()])
        above = parents[above]
    return None


def _rounded(numbers: NDArray[np.float64]) -> NDArray[np.float32]:
    return numbers.astype(np.float32)


def _refuse(portable: PortableModel, column: int | np.integer, threshold: float, fault: str) -> NoReturn:
    raise ValueError(
        f"scikit-learn compares float32, and the split of {portable.schema._where(int(column))} at "
        f"{float(threshold)!r} {fault}. Shift or scale the column and fit again, or use to_onnx or "
        "export_sql, which compare float64."
    )
