"""What `Tree` leaves unchecked: numbers that are not indices, and levels, of which only the schema knows.

Each check takes the joined arrays of a block of trees that `Tree` has accepted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import FLAG_BITS, LEVEL_ORDER, LEVEL_SET, MULTIWAY
from fastforest._input.schema import Schema
from fastforest._storage.errors import require

Arrays = Mapping[str, NDArray[Any]]


def check_numbers(arrays: Arrays) -> None:
    """Check the weights and the values."""
    require((arrays["weights"] >= 0).all(), "a weight is negative or NaN")
    nodes = arrays["nodes"]
    # A payload that is the place of a node's values also reads as a finite float.
    finite = (np.isfinite(nodes["threshold"]) | (nodes["child"] != 0)).all()
    for name in "values", "inner_values":
        require(finite and np.isfinite(arrays[name]).all(), "a node's value is not finite")


def check_levels(arrays: Arrays, bounds: Arrays, schema: Schema) -> None:
    """Check that categories' nodes list only levels that their columns have.

    `bounds` holds where each tree's entries start in each array that has any.
    """
    nodes, tests = arrays["nodes"], arrays["tests"].astype(np.int64)
    places = np.flatnonzero(np.isnan(nodes["threshold"]) & (nodes["child"] != 0))
    if not len(places):
        return
    columns = nodes["test"][places] >> FLAG_BITS
    kinds, words = np.divmod(nodes["threshold"].view(np.int64)[places], 2**32)
    counts = schema.n_levels_with_booleans if (kinds == MULTIWAY).all() else schema.n_levels
    n_levels = np.zeros(len(places)) if counts is None else counts[columns]
    require(n_levels.all(), "a node tests the levels of a column that has none")
    require((words <= n_levels)[kinds == MULTIWAY].all(), "a node has more branches than levels")
    offsets = bounds["tests"][np.searchsorted(bounds["nodes"], places, "right") - 1]

    is_order = (kinds == LEVEL_ORDER) | (kinds == MULTIWAY)
    starts = offsets[is_order] + tests[(offsets + columns)[is_order]]
    require((tests[starts] <= n_levels[is_order]).all(), "a node tests an unknown level")

    is_set = kinds == LEVEL_SET
    starts = (offsets + words)[is_set]
    lasts = starts + tests[starts]
    require((tests[lasts] // 2 < n_levels[is_set]).all(), "a node tests an unknown level")
    # The last level is the greatest only if no step of the list goes down.
    falls = np.cumsum(np.diff(tests, prepend=0) < 0)
    require((falls[lasts] == falls[np.minimum(starts + 1, lasts)]).all(), "a node's levels are out of order")
