"""A tree that was grown on the places of a column's levels, as a tree of the levels themselves."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._model.nodes import LEVEL_ORDER, split_features


def with_level_tests(tree: Tree, level_places: Mapping[int, NDArray[np.uint32]]) -> Tree:
    """Return the tree with its thresholds on these columns as tests of their levels."""
    features, arrays = split_features(tree), tree.arrays()
    if not (tested := [feature for feature in level_places if feature in features]):
        return tree
    nodes, tests = arrays["nodes"].copy(), arrays["tests"]
    bits = nodes["threshold"].view(np.uint64)
    # A new directory of orders goes in front, and so moves everything else along.
    directory = np.zeros(tree.n_features, np.uint32)
    has_levels = (nodes["child"] != 0) & np.isnan(nodes["threshold"])
    is_order = has_levels & (bits >> 32 == LEVEL_ORDER)
    directory[features[is_order]] = tests[features[is_order]] + tree.n_features
    bits[has_levels & ~is_order] += tree.n_features
    parts = [directory, tests]
    for feature in tested:
        places, chosen = level_places[feature], features == feature
        last_left = np.minimum(nodes["threshold"][chosen], len(places) - 1).astype(np.uint64)
        bits[chosen] = last_left | np.uint64(LEVEL_ORDER << 32)
        directory[feature] = sum(map(len, parts))
        parts += [np.array([len(places)], np.uint32), places]
    return Tree(tree.n_features, tree.width, arrays | {"nodes": nodes, "tests": np.concatenate(parts)})
