"""Which members a fit tries, and how large they are. Only the table's size and the effort decide this."""

from fastforest._learners.auto.members import Booster, Forest, Member

# A table of up to this many rows and features gets a budget of 1, at which the members are as listed.
SMALL_TABLE_ROWS, SMALL_TABLE_FEATURES = 10_000, 250
# A larger one's falls with this power of its size, down to a floor.
BUDGET_DECAY, LEAST_BUDGET = 0.4, 0.15
# Below this budget there are two folds, and otherwise three. More were no more accurate.
THREE_FOLD_BUDGET = 0.25

# The members, each after the least budget that includes it. They differ so that their errors do.
MEMBERS: tuple[tuple[float, Member], ...] = (
    (0.0, Booster(rate=0.15, n_leaves=32, min_samples_leaf=3, max_features=0.3, random_thresholds=False)),
    (0.25, Booster(rate=0.2, n_leaves=12, min_samples_leaf=2, max_features=0.3, subsample=0.7)),
    (0.35, Forest(max_features=0.4)),
    (0.7, Booster(rate=0.3, n_leaves=4, min_samples_leaf=2, max_features=0.5)),
    (2.0, Booster(rate=0.2, n_leaves=128, min_samples_leaf=1, max_features=0.5)),
)


def make_plan(n_rows: int, n_features: int, width: int, effort: float) -> tuple[int, list[Member]]:
    """Return the number of folds and the members, for rows of positive weight with `width` scores each."""
    size = max(n_rows / SMALL_TABLE_ROWS, 1)
    budget = effort * max(max(size, n_features / SMALL_TABLE_FEATURES) ** -BUDGET_DECAY, LEAST_BUDGET)
    members = [member.scaled(size, budget, width) for least, member in MEMBERS if budget >= least]
    return (3 if budget >= THREE_FOLD_BUDGET else 2), members
