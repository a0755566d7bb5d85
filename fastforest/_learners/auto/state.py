"""The state of an AutoForest: that of gradient boosting, and its out-of-fold estimate."""

from dataclasses import dataclass

import numpy as np

from fastforest._input.containers.table import MAX_ROWS
from fastforest._learners.bagged.out_of_bag import OutOfBag
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._storage.records import any_value, array, field_table, integer

OUT_OF_FOLD = field_table(
    "out_of_bag",
    lambda n_rows, values, score: OutOfBag(values, score),
    integer("n_rows", 1, MAX_ROWS).of(lambda estimate: len(estimate.values)),
    array(
        "values",
        np.float64,
        lambda known: known["n_rows"],
        lambda known: sum(map(len, known["classes"])) or 1,
    ),
    any_value("score").must(lambda score: type(score) is float, "its out-of-fold score is not a number"),
)


@dataclass(frozen=True, kw_only=True)
class AutoState(BoostingState):
    """The members' rounds end to end. A round's rate includes its member's weight."""

    out_of_bag: OutOfBag

    parts = (*BoostingState.parts, OUT_OF_FOLD)
