"""A tree's orders of a column's levels, and which levels a model's trees use."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import (
    BLENDS_MISSING,
    FLAG_BITS,
    LEVEL_SET,
    MISSING_GOES_RIGHT,
    ORDER_MASK,
    ORDER_SHIFT,
    STOPS_MISSING,
    UNSEEN,
    Tree,
)
from fastforest._model.nodes import cuts_order, split_features

Masks: TypeAlias = dict[int, NDArray[np.bool_]]

# In a column of up to this many levels, both sides of a test are named, so that a rule can say "sex = M".
FEW_LEVELS = 32


class Order(NamedTuple):
    """One of a tree's orders of a feature's levels: the nodes that cut it, and each level's place."""

    feature: int
    nodes: NDArray[np.intp]
    places: NDArray[np.uint32]

    @property
    def key(self) -> tuple[int, bytes]:
        """What the same order has in any tree."""
        return self.feature, self.places.tobytes()

    def padded(self, n_levels: int) -> NDArray[np.float64]:
        """Return the place of each of a column's levels, or NaN if the tree never saw it."""
        places = np.full(max(n_levels, len(self.places)), np.nan)
        places[: len(self.places)] = np.where(self.places == UNSEEN, np.nan, self.places)
        return places


def level_orders(tree: Tree) -> Iterator[Order]:
    """Yield the orders that a tree's nodes cut."""
    cutting, tests = np.flatnonzero(cuts_order(tree)), tree.tests()
    numbers = (tree.nodes()["threshold"].view(np.int64)[cutting] >> 32 & ORDER_MASK) >> ORDER_SHIFT
    kinds = split_features(tree)[cutting] * ORDER_MASK + numbers
    for kind in np.unique(kinds).tolist():
        feature, number = divmod(kind, ORDER_MASK)
        yield Order(feature, cutting[kinds == kind], _order_in(tests, feature, number))


def _order_in(tests: NDArray[Any], feature: int, number: int) -> NDArray[Any]:
    n_levels = int(tests[tests[feature]])
    start = int(tests[feature]) + number * (n_levels + 1) + 1
    return tests[start : start + n_levels]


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
    tests = tree.tests().astype(np.intp) if tested else np.empty(0, np.intp)
    for column in tested:
        own, used = inner[columns == column], undecided[column]
        if np.isnan(own["threshold"]).all():
            kinds, words = np.divmod(own["threshold"].view(np.int64), 2**32)
            names_all = len(used) <= FEW_LEVELS or (own["test"] & (STOPS_MISSING | BLENDS_MISSING)).any()
            # The child whose levels go unnamed, or 2 for neither.
            unnamed = np.where(names_all, 2, own["test"] & MISSING_GOES_RIGHT != 0)
            is_set = kinds == LEVEL_SET
            used[_named_in_sets(tests, words[is_set], unnamed[is_set])] = True
            for kind in np.unique(kinds[~is_set]).tolist():
                order, cuts = _order_in(tests, column, (kind & ORDER_MASK) >> ORDER_SHIFT), kinds == kind
                used[_named_in_order(order, words[cuts], unnamed[cuts])] = True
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
