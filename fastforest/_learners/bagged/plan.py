"""A bagged ensemble's fit between its steps: the input is read, and the new members are yet to be grown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from fastforest._engine.data.specs import Rules, Target
from fastforest._learners.bagged.sampling import Sampling
from fastforest._learners.bagged.state import BaggedState

# Takes members' positions in the ensemble and a callback for progress, and returns those members.
Grower: TypeAlias = Callable[[range, Callable[[int], object] | None], tuple[Any, ...]]


@dataclass(frozen=True)
class Plan:
    """All that decides the new members, so that any of them can be grown anywhere, in any order.

    Attributes
    ----------
    state : BaggedState
        The state that the fit will have, but with no members and nothing that is measured on them.
    table : array, sparse matrix or frame
        As the engine reads it or, for members that it cannot grow, as the user gave it.
    target : Target
        What the members learn.
    added : range
        The new members' positions. Unless there are none, the sampling's last batch is theirs.
    rules : Rules or None
        How trees grow. None for other members.
    params : mapping
        Keywords for the `fit` of other members.
    """

    state: BaggedState
    table: Any
    target: Target
    added: range
    rules: Rules | None = None
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sampling(self) -> Sampling:
        """How all the members draw, earlier ones included."""
        return self.state.sampling

    def sampling_of(self, positions: range) -> Sampling:
        """Return how some of the new members draw."""
        batch = replace(self.sampling.batches[-1], start=positions.start, stop=positions.stop)
        return Sampling(self.sampling.seed, (batch,))
