"""A tree that was grown on a pool of the table's columns, as a tree of those columns alone."""

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import FEATURE_SHIFT, Tree
from fastforest._model.nodes import LEVEL_SET


def narrow_tree(tree: Tree, pool: NDArray[np.intp]) -> Tree:
    """Return the tree with its columns numbered by their first place in `pool`, which is sorted."""
    arrays = tree.arrays()
    nodes, tests = arrays["nodes"].copy(), arrays["tests"]
    is_inner = nodes["child"] != 0
    columns = nodes["test"] >> FEATURE_SHIFT
    places = np.searchsorted(pool, columns).astype(np.uint32)
    nodes["test"][is_inner] = (nodes["test"] - (columns << FEATURE_SHIFT) + (places << FEATURE_SHIFT))[
        is_inner
    ]
    if (has_levels := is_inner & np.isnan(nodes["threshold"])).any():
        bits = nodes["threshold"].view(np.uint64)
        # A set's threshold holds the place of its levels. Other tests of a category find theirs in a
        # directory, by column, at the start of `tests`.
        is_set = has_levels & (bits >> 32 == LEVEL_SET)
        by_column = has_levels & ~is_set
        # A new directory goes in front, and so moves everything else along.
        directory = np.zeros(len(pool), np.uint32)
        directory[places[by_column]] = tests[columns[by_column]] + len(pool)
        bits[is_set] += len(pool)
        tests = np.concatenate([directory, tests])
    return Tree(len(pool), tree.width, arrays | {"nodes": nodes, "tests": tests})
