"""Unequal weights, turned once into the tables from which every bag of a fit is drawn.

A unit is what a draw takes: a row of positive weight, or a group of them. Bags are replayed from saved
weights, so this arithmetic is part of the model file's format, and uses no sum whose order could vary.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Bags

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.uint32]

# A heavy unit would be in every bootstrap and have no out-of-bag prediction, so each tree holds out
# a rotating subset of the units. The first tree holds out none, the next nine a ninth each, so that ten trees
# cover every unit, and all later ones a twentieth, which costs a rare class less recall.
EARLY_PARTS, LATER_PARTS = 9, 20
N_TURNS = 1 + EARLY_PARTS + LATER_PARTS
# Nothing is barred unless some unit expects more draws than this. At this many, 22% of bags miss it anyway.
OFTEN_DRAWN = 1.5
# A unit with more than this share of the weight is never barred: a tree without it would fit other data.
INDISPENSABLE = 0.3
# Without replacement, no unit under this share of the mean weight is certain to be drawn. A bag is left short
# rather than filled with such units, each of which would get a leaf of its own.
LIGHT = 0.5
# The golden ratio in 32 bits. Its multiples spread any run of ranks evenly around a circle.
GOLDEN_STEP, CIRCLE = 0x9E3779B9, 2**32


class Bootstrap(NamedTuple):
    """The units end to end on a line, each as long as its weight."""

    order: Indices  # the units from left to right
    ends: Floats  # where each ends
    guide: Indices  # the place of the unit at each of the `n_units + 1` equally spaced points of the line
    barred: Floats  # the start and stop of the stretch that is barred in each of the `N_TURNS`


def relative_weights(weights: Floats | None) -> NDArray[np.float32] | None:
    """Return the positive weights as shares of the greatest, or None if they are equal.

    Rounding removes the last bits, which are all that scaling the weights would change.
    """
    if weights is None:
        return None
    shares = np.maximum(weights[weights > 0] / weights.max(), np.finfo(np.float32).tiny).astype(np.float32)
    return None if shares.min() == 1 else shares


def unit_weights(bags: Bags, eligible: Indices | None) -> tuple[Floats, Floats | None]:
    """Return each unit's weight and, with groups, each eligible row's over its group's, which is the mean."""
    weights = np.asarray(bags.weights, np.float64)
    if bags.groups is None:
        return weights, None
    groups = _eligible_groups(bags.groups, eligible)
    means = np.bincount(groups, weights) / np.bincount(groups)
    return means, weights / means[groups]


def lay_out_bootstrap(weights: Floats, n_draws: int) -> Bootstrap:
    """Return the line on which a draw with replacement is a uniform point outside the barred stretch."""
    n_units, total = len(weights), np.cumsum(weights)[-1]
    # Dealt by rank, every stretch has its share of the heavy units and of the light ones.
    by_weight = _stable_order(~weights.astype(np.float32).view(np.uint32))
    angles = np.arange(n_units, dtype=np.int64) * GOLDEN_STEP % CIRCLE
    angles[weights[by_weight] > INDISPENSABLE * total] = CIRCLE
    by_angle = _stable_order(angles)
    order = by_weight[by_angle]
    edges = np.concatenate([[0], np.cumsum(weights[order])])

    barred = np.zeros((N_TURNS, 2))
    if n_draws * weights.max() > OFTEN_DRAWN * total:
        parts = [(part, n_parts) for n_parts in (EARLY_PARTS, LATER_PARTS) for part in range(n_parts)]
        arcs = [(CIRCLE * part // n_parts, CIRCLE * (part + 1) // n_parts) for part, n_parts in parts]
        barred[1:] = edges[angles[by_angle].searchsorted(arcs)]
    guide = edges[1:-1].searchsorted(np.arange(n_units + 1) * (edges[-1] / n_units), side="right")
    return Bootstrap(order.astype(np.uint32), edges[1:], guide.astype(np.uint32), barred)


def with_turns(seeds: NDArray[np.uint64], seed: int, start: int) -> NDArray[np.uint64]:
    """Return the seeds of the trees from `start` on, changed so that each, modulo `N_TURNS`, is its turn."""
    positions = np.arange(start, start + len(seeds))
    early = 1 + (positions + seed % EARLY_PARTS) % EARLY_PARTS
    later = 1 + EARLY_PARTS + (positions + seed % LATER_PARTS) % LATER_PARTS
    turns = np.select([positions == 0, positions <= EARLY_PARTS], [0, early], later)
    return seeds // np.uint64(2 * N_TURNS) * np.uint64(N_TURNS) + turns.astype(np.uint64)


def certain_weight(weights: Floats, n_draws: int) -> float:
    """Return the weight from which a unit is in every bag drawn without replacement.

    A lighter unit's chance is its share of that weight, and the chances add up to `n_draws` at most.
    """
    ascending, n_units = np.sort(weights), len(weights)
    # With the heaviest k units certain, the others share the remaining draws.
    n_certain = np.arange(n_draws)
    candidates = np.cumsum(ascending)[n_units - 1 - n_certain] / (n_draws - n_certain)
    # The top hundredth is clipped, or a single vast weight would make all the others light.
    usual = np.cumsum(np.minimum(ascending, ascending[(n_units - 1) * 99 // 100]))[-1] / n_units
    return float(max(candidates.min(), LIGHT * usual))


def weights_of_draws(bags: Bags, n_rows: int, eligible: Indices | None) -> Floats | None:
    """Return what one draw of each row weighs in its tree, or None if that is 1 for every row.

    With replacement it is 1. Without, a row that cannot be drawn as often as its weight asks weighs more.
    """
    factors: Any = 1.0
    if bags.weights is not None and bags.n_draws is not None and not bags.replace:
        units, in_group = unit_weights(bags, eligible)
        factors = np.maximum(units / certain_weight(units, bags.n_draws), 1)
        if bags.groups is not None and in_group is not None:
            factors = factors[_eligible_groups(bags.groups, eligible)] * np.maximum(in_group, 1)
    elif eligible is None:
        return None
    weights = np.zeros(n_rows)
    weights[slice(None) if eligible is None else eligible] = factors
    return weights


def count_drawn_rows(bags: Bags, n_eligible: int, n_units: int, eligible: Indices | None) -> int:
    """Return about how many rows, repeats included, the draws of one bag take."""
    if bags.strata:
        return bags.strata.size
    if bags.weights is None or bags.groups is None:
        return (bags.n_draws or 0) * n_eligible // n_units
    mean_size = bags.weights.sum(dtype=np.float64) / unit_weights(bags, eligible)[0].sum()
    return round((bags.n_draws or 0) * mean_size)


def _stable_order(keys: NDArray[Any]) -> NDArray[np.intp]:
    """Return the stable argsort of keys of up to 33 bits. Sorting them with their indices is far faster."""
    packed = keys.astype(np.uint64) << np.uint64(31) | np.arange(len(keys), dtype=np.uint64)
    return (np.sort(packed) & np.uint64(2**31 - 1)).astype(np.intp)


def _eligible_groups(groups: Indices, eligible: Indices | None) -> Indices:
    return groups if eligible is None else groups[eligible]
