"""A tree's order of a column's levels, and which levels a model's trees use."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import (
    BLENDS_MISSING,
    FLAG_BITS,
    LEVEL_SET,
    MISSING_GOES_RIGHT,
    STOPS_MISSING,
    UNSEEN,
    Tree,
)
from fastforest._model.nodes import split_features

Masks: TypeAlias = dict[int, NDArray[np.bool_]]

# In a column of up to this many levels, both sides of a test are named, so that a rule can say "sex = M".
FEW_LEVELS = 32


def level_order(tree: Tree, feature: int, n_levels: int) -> NDArray[np.float64]:
    """Return each level's place in the order that a feature's nodes cut, or NaN if the tree never met it."""
    listed = _order_in(tree.arrays()["tests"], feature)
    places = np.full(max(n_levels, len(listed)), np.nan)
    places[: len(listed)] = np.where(listed == UNSEEN, np.nan, listed)
    return places


def _order_in(tests: NDArray[Any], feature: int) -> NDArray[Any]:
    start = int(tests[feature]) + 1
    return tests[start : start + int(tests[start - 1])]


def tested_columns(trees: Sequence[Tree], columns: Collection[int]) -> set[int]:
    """Return those of `columns` that some node tests."""
    untested = set(columns)
    for tree in trees:
        if not untested:
            break
        untested.difference_update(np.unique(split_features(tree)).tolist())
    return set(columns) - untested


def used_levels(trees: Sequence[Tree], n_levels: Mapping[int, int]) -> Masks:
    """Mark the levels that some test names, given the number of levels of each category.

    A test names the levels that it does not send the way of an unseen one; among few levels, all that it
    lists. A threshold names all, since it rests on their order.
    """
    used = {column: np.zeros(count, bool) for column, count in n_levels.items()}
    undecided = dict(used)
    for tree in trees:
        if not undecided:
            break
        _mark_tree(tree, undecided)
    return used


def _mark_tree(tree: Tree, undecided: Masks) -> None:
    nodes = tree.nodes()
    inner = nodes[nodes["child"] != 0]
    columns = inner["test"] >> FLAG_BITS
    tested = undecided.keys() & np.unique(columns).tolist()
    tests = tree.arrays()["tests"].astype(np.intp) if tested else np.empty(0, np.intp)
    for column in tested:
        own, used = inner[columns == column], undecided[column]
        if np.isnan(own["threshold"]).all():
            kinds, words = np.divmod(own["threshold"].view(np.int64), 2**32)
            names_all = len(used) <= FEW_LEVELS or (own["test"] & (STOPS_MISSING | BLENDS_MISSING)).any()
            # The child whose levels go unnamed, or 2 for neither.
            unnamed = np.where(names_all, 2, own["test"] & MISSING_GOES_RIGHT != 0)
            is_set = kinds == LEVEL_SET
            used[_named_in_sets(tests, words[is_set], unnamed[is_set])] = True
            if not is_set.all():
                used[_named_in_order(_order_in(tests, column), words[~is_set], unnamed[~is_set])] = True
        else:
            used[:] = True
        if used.all():
            del undecided[column]


def _named_in_sets(
    tests: NDArray[np.intp], starts: NDArray[np.intp], unnamed: NDArray[np.intp]
) -> NDArray[np.intp]:
    lengths = tests[starts]
    items = tests[np.arange(lengths.sum()) + np.repeat(starts + 1 - (lengths.cumsum() - lengths), lengths)]
    return items[items % 2 != np.repeat(unnamed, lengths)] // 2


def _named_in_order(
    places: NDArray[np.intp], lasts: NDArray[np.intp], unnamed: NDArray[np.intp]
) -> NDArray[np.intp]:
    on_a_left = places <= lasts[unnamed != 0].max(initial=-1)
    on_a_right = places > lasts[unnamed != 1].min(initial=UNSEEN)
    return np.flatnonzero((on_a_left | on_a_right) & (places != UNSEEN))
