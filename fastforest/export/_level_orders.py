"""Tests on columns of many levels, as thresholds on a derived column.

Many nodes, often of many trees, cut one order of a column's levels. Listing the levels at every node would
take thousands of times the room of writing the order once.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._model.levels import level_orders
from fastforest._model.rewrite import with_orders_as_columns
from fastforest.export._portable import PortableModel

# Fewer levels are a bit mask to most runtimes, and an order takes as much room as a few lists.
FEWEST_LEVELS, FEWEST_NODES = 64, 4
# Every row gets a value for each derived column, and databases allow few more columns than this.
MOST_COLUMNS = 1000


class Order(NamedTuple):
    """A derived column: the place of each of a column's levels in an order, or NaN for missing."""

    feature: int
    places: NDArray[np.float64]


def derive_orders(portable: PortableModel) -> tuple[PortableModel, list[Order]]:
    """Return the model with trees that test derived columns, and those, which follow the schema's own."""
    if (n_levels := portable.schema.n_levels) is None:
        return portable, []
    savings, orders = Counter[tuple[int, bytes]](), {}
    for order in (order for tree in portable.trees for order in level_orders(tree)):
        if (count := int(n_levels[order.feature])) >= FEWEST_LEVELS:
            savings[order.key] += (len(order.nodes) - (order.key not in orders) * (FEWEST_NODES - 1)) * count
            orders[order.key] = order
    room = max(MOST_COLUMNS - len(portable.used_features()), 0)
    if not (chosen := [orders[key] for key, saving in savings.most_common(room) if saving > 0]):
        return portable, []
    columns = {order.key: column for column, order in enumerate(chosen, portable.schema.n_features)}
    n_features = portable.schema.n_features + len(chosen)
    trees = tuple(with_orders_as_columns(tree, columns, n_features) for tree in portable.trees)
    derived = [Order(order.feature, order.padded(int(n_levels[order.feature]))) for order in chosen]
    return replace(portable, trees=trees), derived
