"""A survival forest's state: a bagged one, with the times of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._estimator.state import FittedState
from fastforest._input.targets.values import MAX_TARGET
from fastforest._learners.bagged.state import BAGGED_PARTS, BaggedState
from fastforest._learners.ensemble.state import TREE_PARAMETERS
from fastforest._model.rewrite import with_risks
from fastforest._storage.container import require
from fastforest._storage.records import array, field_table, integer


class Timeline(NamedTuple):
    """The distinct times of the rows of positive weight, ascending, and whether each had an event."""

    times: NDArray[np.float64]
    is_event: NDArray[np.bool_]

    @classmethod
    def of(cls, times: NDArray[Any], is_event: NDArray[Any]) -> Self:
        """Return that of some rows, in any order."""
        distinct, inverse = np.unique(times, return_inverse=True)
        return cls(distinct, np.bincount(inverse, is_event) > 0)


TIMELINE = field_table(
    "timeline",
    lambda count, times, is_event: Timeline(times, is_event),
    integer("count", 1).of("times.size"),
    array("times", np.float64, itemgetter("count")).must(
        lambda times: 0 <= times[0] <= times[-1] <= MAX_TARGET and (times[:-1] < times[1:]).all(),
        "its times do not ascend from 0",
    ),
    array("is_event", bool, itemgetter("count")),
)


@dataclass(frozen=True, kw_only=True)
class SurvivalState(BaggedState):
    """The state of a survival forest. A leaf's value is its risk, and its steps are in its tree."""

    # That of all the tables that trees were grown on.
    timeline: Timeline

    parts = (*FittedState.parts, *BAGGED_PARTS, TIMELINE, TREE_PARAMETERS)

    def check(self) -> None:
        """Refuse all but CART trees of one risk."""
        super().check()
        require(self.width == 1, "a leaf has several risks")
        self.check_splits()

    def pooled(self, states: Sequence[BaggedState]) -> Self:
        """Return the state with the others' times too, over whose events every tree's risks are summed."""
        timelines = [state.timeline for state in (self, *states) if isinstance(state, SurvivalState)]
        timeline = Timeline.of(*map(np.concatenate, zip(*timelines, strict=True)))
        pooled, event_times = replace(self, timeline=timeline), timeline.times[timeline.is_event]
        if all(own.is_event.sum() == len(event_times) for own in timelines):
            return pooled
        return pooled.with_members(tuple(with_risks(tree, event_times) for tree in self.trees))
