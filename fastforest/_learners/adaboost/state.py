"""AdaBoost's state, and how it is stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastforest._estimator.state import FittedState
from fastforest._learners.adaboost.members import LEAST_ESTIMATOR_WEIGHT, MOST_ESTIMATOR_WEIGHT
from fastforest._learners.cart.estimators import BaseTree
from fastforest._learners.ensemble.state import (
    FOREIGN,
    TREE_PARAMETERS,
    EnsembleState,
    ForeignMembers,
    count_members,
    tree_classes,
)
from fastforest._model.aggregation import Median, Vote
from fastforest._storage.container import require
from fastforest._storage.records import array, choice, field_table, integer


@dataclass(frozen=True)
class AdaBoostRounds:
    """The weight and the error of each member."""

    # The source of each member's seed.
    seed: int
    # estimator_weights, errors: each member's weight in the vote, and its weighted training error. Of shape
    # (n_members,).
    estimator_weights: NDArray[np.float64]
    errors: NDArray[np.float64]
    # The number of members that were asked for.
    n_planned: int
    # That of the trees: "cart", "id3" or "c45". None if the members are other estimators.
    algorithm: str | None


ROUNDS = field_table(
    "rounds",
    AdaBoostRounds,
    integer("seed", 0, 2**32 - 1),
    array("says", np.float64, count_members)
    .of("estimator_weights")
    .must(
        lambda weights: LEAST_ESTIMATOR_WEIGHT <= weights.min() <= weights.max() <= MOST_ESTIMATOR_WEIGHT,
        "a member's weight is out of range",
    ),
    array("errors", np.float64, count_members).must(
        lambda errors: 0 <= errors.min() <= errors.max() <= 1.001,  # The margin is for rounding.
        "a member's error is out of range",
    ),
    integer("n_planned", count_members, 2**63 - 1, claims="rounds"),
    choice(
        "algorithm",
        lambda known: [None] if "foreign" in known else tree_classes(known["classes"]),
        "its members are of an unknown kind",
    ),
)
ABSENT = field_table(
    "absent",
    np.asarray,
    array("classes", bool, lambda known: sum(map(len, known["classes"])))
    .of(np.asarray)
    .must(lambda mask: not mask.all(), "no class had any weight"),
    optional=True,
)


@dataclass(frozen=True, kw_only=True)
class AdaBoostState(EnsembleState):
    """The state of AdaBoost."""

    rounds: AdaBoostRounds
    # Marks the classes that had no weight, if there were any.
    absent: NDArray[np.bool_] | None = None
    foreign: ForeignMembers | None = None

    parts = (*FittedState.parts, FOREIGN, ROUNDS, ABSENT, TREE_PARAMETERS)
    member_parts = (ROUNDS, ABSENT)

    @cached_property
    def aggregation(self) -> Vote | Median:
        """How the members combine."""
        weights = self.rounds.estimator_weights
        if self.classes:
            is_absent = np.zeros(self.n_classes, bool) if self.absent is None else self.absent
            return Vote(self.ensemble, weights, is_absent, self.rounds.algorithm)
        return Median(self.ensemble, weights)

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return tree_classes(self.classes)[str(self.rounds.algorithm)]

    def check(self) -> None:
        """Refuse several outputs, and a tree that is not of its class."""
        require(self.n_outputs == 1, "an AdaBoost model has several outputs")
        super().check()
        self.check_splits()
