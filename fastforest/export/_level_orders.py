"""Tests on columns of many levels, as thresholds on a derived column.

An ensemble's tree orders a column's levels once, and each node cuts that order. Listing the levels at every
node would take thousands of times the room of writing the order once.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._model.levels import level_order
from fastforest._model.nodes import cuts_order, split_features
from fastforest._model.rewrite import with_order_as_column
from fastforest.export._portable import PortableModel

# Fewer levels are a bit mask to most runtimes, and an order takes as much room as a few lists.
FEWEST_LEVELS, FEWEST_NODES = 64, 4
# Every row gets a value for each derived column, and databases allow few more columns than this.
MOST_COLUMNS = 1000


class Order(NamedTuple):
    """A derived column: the place of each of a column's levels in one tree's order, or NaN for missing."""

    feature: int
    places: NDArray[np.float64]


def derive_orders(portable: PortableModel) -> tuple[PortableModel, list[Order]]:
    """Return the model with trees that test derived columns, and those, which follow the schema's own."""
    if (n_levels := portable.schema.n_levels) is None:
        return portable, []
    savings = []
    for index, tree in enumerate(portable.trees):
        features, counts = np.unique(split_features(tree)[cuts_order(tree)], return_counts=True)
        for feature, count in zip(features.tolist(), counts.tolist(), strict=True):
            if count >= FEWEST_NODES and n_levels[feature] >= FEWEST_LEVELS:
                savings.append((count * int(n_levels[feature]), index, feature))
    room = max(MOST_COLUMNS - len(portable.used_features()), 0)
    trees, orders = list(portable.trees), list[Order]()
    for _, index, feature in sorted(savings, reverse=True)[:room]:
        places = level_order(trees[index], feature, int(n_levels[feature]))
        trees[index] = with_order_as_column(trees[index], feature, portable.schema.n_features + len(orders))
        orders.append(Order(feature, places))
    return replace(portable, trees=tuple(trees)), orders
