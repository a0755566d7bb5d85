"""A fitted tree as nodes, with the condition on each branch. Every export starts here."""

import math
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from typing import Any, Literal, Self, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._input.schema import Schema
from fastforest._model import nodes
from fastforest._model.levels import level_orders


class LevelOrder:
    """A column's codes in one tree's order. Those that the tree never encountered come last."""

    def __init__(self, places: NDArray[np.float64]) -> None:
        codes = places.argsort(kind="stable")
        self.codes: list[int] = codes.tolist()
        self.positions: list[int] = codes.argsort().tolist()
        self._places = places[codes]

    def cut(self, last_place: int) -> list["LevelRuns"]:
        """Return the levels that a node sends left, and those that it sends right."""
        middle, end = self._places.searchsorted([last_place + 1, np.nan]).tolist()
        return [LevelRuns(self, [range(middle)]), LevelRuns(self, [range(middle, end)])]


class LevelRuns(AbstractSet[int]):
    """The codes at some ascending ranges of positions in an order. They are iterated in that order.

    As runs, a node's levels cost the same however many there are.
    """

    def __init__(self, order: LevelOrder, runs: Iterable[range]) -> None:
        self._order, self._runs = order, tuple(filter(None, runs))

    @classmethod
    def _from_iterable(cls, codes: Iterable[Any]) -> frozenset[Any]:
        return frozenset(codes)

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def __iter__(self) -> Iterator[int]:
        return map(self._order.codes.__getitem__, chain.from_iterable(self._runs))

    def __contains__(self, code: Any) -> bool:
        positions = self._order.positions
        return code in range(len(positions)) and any(positions[code] in run for run in self._runs)

    def __hash__(self) -> int:
        return hash(self._runs)

    def __eq__(self, other: object) -> bool:
        return (self._shares_order(other) and self._runs == other._runs) or super().__eq__(other)

    def __invert__(self) -> Self:
        starts = [0, *(run.stop for run in self._runs)]
        stops = [*(run.start for run in self._runs), len(self._order.codes)]
        return type(self)(self._order, map(range, starts, stops))

    def __and__(self, other: AbstractSet[Any]) -> AbstractSet[int]:
        return self._overlap(other) if self._shares_order(other) else super().__and__(other)

    def __or__(self, other: AbstractSet[Any]) -> AbstractSet[Any]:
        return ~(~self)._overlap(~other) if self._shares_order(other) else super().__or__(other)

    def __sub__(self, other: AbstractSet[Any]) -> AbstractSet[int]:
        return self._overlap(~other) if self._shares_order(other) else super().__sub__(other)

    def _overlap(self, other: "LevelRuns") -> "LevelRuns":
        pairs = product(self._runs, other._runs)
        return LevelRuns(self._order, (range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs))

    def _shares_order(self, other: object) -> TypeGuard["LevelRuns"]:
        return isinstance(other, LevelRuns) and other._order is self._order


@dataclass(frozen=True)
class Branch:
    """The values of one column that reach a node, in the engine's numbers.

    Attributes
    ----------
    feature : int
        The column's position.
    missing : bool
        Whether a missing value passes. A level that the schema lacks is a missing value.
    lower, upper : float or None
        A number passes if ``lower < x <= upper``. None is no bound.
    codes : set of int or None
        In a test of levels: the only codes that pass or, if `missing` is true, the only ones that do not.
    """

    feature: int
    missing: bool
    lower: float | None = None
    upper: float | None = None
    codes: AbstractSet[int] | None = None

    def __and__(self, other: Self) -> Self:
        missing = self.missing and other.missing
        if self.codes is None or other.codes is None:
            lower = max((bound for bound in (self.lower, other.lower) if bound is not None), default=None)
            upper = min((bound for bound in (self.upper, other.upper) if bound is not None), default=None)
            return replace(self, missing=missing, lower=lower, upper=upper)
        if self.missing == other.missing:
            codes = self.codes | other.codes if missing else self.codes & other.codes
        else:
            codes = other.codes - self.codes if self.missing else self.codes - other.codes
        return replace(self, missing=missing, codes=codes)

    def passes(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return which of a column's encoded values satisfy the condition."""
        values = np.asarray(values, np.float64)
        if self.codes is not None:
            return np.isin(values, list(self.codes), invert=self.missing)
        inside = values <= (math.inf if self.upper is None else self.upper)
        if self.lower is not None:
            inside &= values > self.lower
        return inside | (np.isnan(values) & self.missing)


# What a row must satisfy to reach a node: one condition for each column that is tested on the way.
Path: TypeAlias = Mapping[int, Branch]


def extended(path: Path, branch: Branch | None) -> Path:
    """Return a path that goes on through a branch."""
    return path if branch is None else {**path, branch.feature: path.get(branch.feature, branch) & branch}


class DecodedTree:
    """One tree's nodes. Its arrays, such as `features`, `weights` and `values`, are indexed by node id."""

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self.tree, self.schema = tree, schema
        self.features, self.thresholds = nodes.split_features(tree), nodes.thresholds(tree)
        self._first_children, self._goes_right = nodes.first_children(tree), nodes.missing_goes_right(tree)
        self._last_left = nodes.last_left_places(tree)
        self.parents = tree.parents()
        self.rows, self.weights, self.impurities = tree.node_rows(), tree.node_weights(), tree.impurities()
        self._n_children = np.bincount(self.parents[1:], minlength=tree.n_nodes)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """Each node's class shares, all outputs end to end, or its value for each output."""
        return self.tree.node_values()

    @cached_property
    def missing_rule(self) -> Literal["branch", "stops", "fractional"]:
        """Whether a missing value takes one branch, stops at the node (ID3), or takes them all (C4.5)."""
        if nodes.stops_missing(self.tree).any():
            return "stops"
        return "fractional" if nodes.is_fractional(self.tree).any() else "branch"

    def children(self, node: int) -> range:
        """Return a node's children: none for a leaf."""
        first = int(self._first_children[node])
        return range(first, first + int(self._n_children[node]))

    def branches(self, node: int) -> list[Branch]:
        """Return the condition that leads to each of `children`."""
        if not self.children(node):
            return []
        feature, threshold = int(self.features[node]), float(self.thresholds[node])
        missing_side = int(self._goes_right[node]) if self.missing_rule == "branch" else None
        if not math.isnan(threshold):  # A threshold of infinity tests only for missing values.
            left = Branch(feature, missing_side == 0, upper=threshold)
            return [left, Branch(feature, missing_side == 1, lower=threshold)]
        if node in self._orders:
            sides = self._orders[node].cut(int(self._last_left[node]))
            return [
                Branch(feature, side == missing_side, codes=sides[1 - side if side == missing_side else side])
                for side in (0, 1)
            ]
        sets = [frozenset(codes.tolist()) for codes in self.tree.levels(node)]
        return [
            Branch(feature, True, codes=frozenset().union(*sets) - codes)
            if place == missing_side
            else Branch(feature, False, codes=codes)
            for place, codes in enumerate(sets)
        ]

    @cached_property
    def _orders(self) -> dict[int, LevelOrder]:
        """The order of levels that each node cuts, for the nodes that cut one."""
        by_node: dict[int, LevelOrder] = {}
        for order in level_orders(self.tree):
            n_levels = len(self.schema.column(order.feature).keys)
            by_node |= dict.fromkeys(order.nodes.tolist(), LevelOrder(order.padded(n_levels)))
        return by_node

    def routes(self, node: int) -> list[tuple[Branch, int]]:
        """Return each condition of an inner node, and the child that it leads to.

        In ID3 and C4.5 a missing or unseen value takes no branch, so a last route leads to the node itself.
        The conditions cover every value, and do not overlap.
        """
        branches = self.branches(node)
        routes = list(zip(branches, self.children(node), strict=True))
        if self.missing_rule == "branch":
            return routes
        if branches[0].codes is None:
            return [*routes, (Branch(branches[0].feature, True, math.inf, -math.inf), node)]
        known = frozenset[int]().union(*(branch.codes or () for branch in branches))
        return [*routes, (Branch(branches[0].feature, True, codes=known), node)]

    def walk(
        self, max_depth: int | None = None, max_children: int | None = None
    ) -> Iterator[tuple[int, int, Branch | None, Path]]:
        """Yield each node in reading order, with its depth, the branch to it, and the path to its parent."""
        pending: list[tuple[int, int, Branch | None, Path]] = [(0, 0, None, {})]
        while pending:
            yield (visit := pending.pop())
            node, depth, branch, above = visit
            if depth != max_depth and (children := self.children(node)[:max_children]):
                path, below = extended(above, branch), zip(children, self.branches(node), strict=False)
                pending += reversed([(child, depth + 1, test, path) for child, test in below])
