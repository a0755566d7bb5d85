"""AdaBoost's state, and how it is stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._estimator.state import FittedState, Part
from fastforest._learners.adaboost.members import LEAST_ESTIMATOR_WEIGHT, MOST_ESTIMATOR_WEIGHT
from fastforest._learners.cart.estimators import BaseTree
from fastforest._learners.ensemble.state import (
    CLASSIFICATION_TREES,
    FOREIGN,
    REGRESSION_TREES,
    TREE_PARAMETERS,
    MetaEstimatorState,
)
from fastforest._model.aggregation import Median, Vote
from fastforest._storage.container import Writer, require
from fastforest._storage.records import Record
from fastforest._storage.values import encode


@dataclass(frozen=True)
class AdaBoostRounds:
    """What boosting made of its members.

    Attributes
    ----------
    seed : int
        The source of each member's seed.
    estimator_weights, errors : ndarray of shape (n_members,)
        Each member's weight in the vote, and its weighted training error.
    n_planned : int
        The number of members that were asked for.
    algorithm : str or None
        That of the trees: "cart", "id3" or "c45". None if the members are other estimators.
    """

    seed: int
    estimator_weights: NDArray[np.float64]
    errors: NDArray[np.float64]
    n_planned: int
    algorithm: str | None


def _write_rounds(rounds: AdaBoostRounds, writer: Writer) -> dict[str, Any]:
    writer.claim(rounds.n_planned)
    fields = {"seed": rounds.seed, "says": rounds.estimator_weights, "errors": rounds.errors}
    return encode(fields | {"n_planned": rounds.n_planned, "algorithm": rounds.algorithm}, writer)


def _read_rounds(record: Record, earlier: dict[str, Any]) -> AdaBoostRounds:
    """Return the record, if it is for these members."""
    algorithms: list[str | None]
    if earlier.get("foreign"):
        n_members, algorithms = len(earlier["foreign"].estimators), [None]
    else:
        n_members = len(earlier["ensemble"].trees)
        algorithms = [*CLASSIFICATION_TREES] if earlier["classes"] else [*REGRESSION_TREES]
    estimator_weights, errors = (record.array(name, np.float64, n_members) for name in ("says", "errors"))
    require(
        ((estimator_weights >= LEAST_ESTIMATOR_WEIGHT) & (estimator_weights <= MOST_ESTIMATOR_WEIGHT)).all(),
        "a member's weight is out of range",
    )
    # The margin is for rounding.
    require(((errors >= 0) & (errors <= 1.001)).all(), "a member's error is out of range")
    n_planned = record.integer("n_planned", n_members, 2**63 - 1)
    record.reader.claim(n_planned, "rounds")
    algorithm = record.raw("algorithm")
    require(algorithm in algorithms, "its members are of an unknown kind")
    return AdaBoostRounds(
        record.integer("seed", 0, 2**32 - 1), estimator_weights, errors, n_planned, algorithm
    )


ROUNDS = Part("rounds", _write_rounds, _read_rounds)


@dataclass(frozen=True, kw_only=True)
class AdaBoostState(MetaEstimatorState):
    """The state of AdaBoost."""

    rounds: AdaBoostRounds

    parts = (*FittedState.parts, FOREIGN, ROUNDS, TREE_PARAMETERS)
    member_parts = (ROUNDS,)

    @cached_property
    def aggregation(self) -> Vote | Median:
        """How the members combine."""
        if self.classes:
            return Vote(
                self.ensemble, self.rounds.estimator_weights, sum(self.n_classes), self.rounds.algorithm
            )
        return Median(self.ensemble, self.rounds.estimator_weights)

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return (CLASSIFICATION_TREES if self.classes else REGRESSION_TREES)[str(self.rounds.algorithm)]

    def check(self) -> None:
        """Refuse several outputs, and a tree that is not of its class."""
        require(self.n_outputs == 1, "an AdaBoost model has several outputs")
        super().check()
        self.check_splits()
