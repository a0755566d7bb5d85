"""Which members a fit tries, and how large they are: this depends only on the table's size and the effort."""

import math
from typing import NamedTuple

from fastforest._learners.auto.members import Booster, Forest, Member

# A table of up to this many rows gets the whole budget. A larger one gets less for each row, down to a floor.
SMALL_TABLE_ROWS, BUDGET_DECAY, LEAST_BUDGET = 10_000, 0.4, 0.15
# A booster's limits at a budget of 1. Many classes share the trees, since those set the time to predict.
MAX_ROUNDS, MAX_TREES = 1800, 2400
# No limit on the rounds is lower, however many classes there are.
LEAST_MAX_ROUNDS = 60
# Smaller steps are more accurate, but find about the same stopping point. So only the final fit takes them.
SLOWDOWN = 3
# A forest's limits at a budget of 1. A node takes about 10 bytes in a file.
FOREST_TREES, FOREST_TRIAL_TREES, FOREST_NODES = 100, 24, 500_000


class Plan(NamedTuple):
    """The number of folds, and the members to try on them."""

    n_folds: int
    members: list[Member]


def make_plan(n_rows: int, width: int, effort: float) -> Plan:
    """Return the plan for a table with this many rows of positive weight, and scores for each."""
    size = max(n_rows / SMALL_TABLE_ROWS, 1)
    budget = effort * max(size**-BUDGET_DECAY, LEAST_BUDGET)
    max_rounds = math.ceil(max(budget * min(MAX_ROUNDS, MAX_TREES / width), LEAST_MAX_ROUNDS))

    def booster(rate: float, n_leaves: int, leaf_rows: int, max_features: float, is_random: bool) -> Booster:
        # More rows support larger trees, which make up for the fewer rounds.
        n_leaves = round(n_leaves * size**0.25)
        return Booster(
            rate, n_leaves, leaf_rows, max_features, is_random, max_rounds, max(SLOWDOWN * budget, 1)
        )

    share = budget / math.sqrt(width)
    n_trial_rounds, n_rounds = math.ceil(FOREST_TRIAL_TREES * share), math.ceil(FOREST_TREES * share)
    # Each member, after the least budget that includes it. They differ so that their errors do.
    candidates: list[tuple[float, Member]] = [
        (0.0, booster(0.15, 32, 4, 0.3, False)),
        (0.25, booster(0.2, 8, 2, 0.3, True)),
        (0.35, Forest(0.4, math.ceil(size), n_trial_rounds, n_rounds, FOREST_NODES * effort)),
        (0.7, booster(0.3, 4, 2, 0.5, True)),
        (2.0, booster(0.2, 128, 1, 0.5, True)),
    ]
    return Plan(3 if budget >= 0.25 else 2, [member for least, member in candidates if budget >= least])
