"""Sets of levels that are runs of one order, so that a node costs the same however many levels there are."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from itertools import chain, product
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray


class LevelOrder:
    """A column's codes in one tree's order. Those that the tree never met come last."""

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
    """The codes at some ascending ranges of positions in an order. They are iterated in that order."""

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
        return (self._is_like(other) and self._runs == other._runs) or super().__eq__(other)

    def __invert__(self) -> Self:
        starts = [0, *(run.stop for run in self._runs)]
        stops = [*(run.start for run in self._runs), len(self._order.codes)]
        return type(self)(self._order, map(range, starts, stops))

    def __and__(self, other: AbstractSet[Any]) -> AbstractSet[int]:
        return self._overlap(other) if self._is_like(other) else super().__and__(other)

    def __or__(self, other: AbstractSet[Any]) -> AbstractSet[Any]:
        return ~(~self)._overlap(~other) if self._is_like(other) else super().__or__(other)

    def __sub__(self, other: AbstractSet[Any]) -> AbstractSet[int]:
        return self._overlap(~other) if self._is_like(other) else super().__sub__(other)

    def _overlap(self, other: "LevelRuns") -> "LevelRuns":
        pairs = product(self._runs, other._runs)
        return LevelRuns(self._order, (range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs))

    def _is_like(self, other: object) -> TypeGuard["LevelRuns"]:
        return isinstance(other, LevelRuns) and other._order is self._order
