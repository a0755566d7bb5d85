"""From an estimator's parameters to the engine's rules and seed."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fastforest._engine.data.specs import Rules, Target
from fastforest._estimator.checks import is_integer
from fastforest._input.schema import Schema
from fastforest._input.targets import check_counts
from fastforest._learners.cart.monotonic import Constraints, read_constraints

RandomStateLike: TypeAlias = int | np.random.RandomState | None
CategoricalFeatures: TypeAlias = ArrayLike | str | None

CRITERION_ALIASES = {"log_loss": "entropy"}


class GrowthParameters:
    """The parameters of every estimator that grows CART trees."""

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Constraints
    categorical_features: CategoricalFeatures

    def _rules(
        self, schema: Schema, target: Target, *, in_ensemble: bool, random_thresholds: bool = False
    ) -> Rules:
        """Return the rules for this table and target, after checking that the parameters suit them."""
        if self.criterion == "poisson":
            check_counts(target.values, target.weights)
        n_rows = len(target.values) if target.weights is None else int(np.count_nonzero(target.weights))
        n_columns = schema.n_columns
        max_features = count_features(self.max_features, n_columns)
        # No limit means more past the number of rows, and clipping there keeps it within a C integer.
        ceiling = n_rows + 1
        return Rules(
            criterion=CRITERION_ALIASES.get(self.criterion, str(self.criterion)),
            max_features=max_features,
            shuffle_features=in_ensemble or random_thresholds or max_features < n_columns,
            random_thresholds=random_thresholds,
            max_depth=_clip(self.max_depth, ceiling),
            max_leaf_nodes=_clip(self.max_leaf_nodes, ceiling),
            min_samples_split=max(min(_count_rows(self.min_samples_split, n_rows), ceiling), 2),
            min_samples_leaf=min(_count_rows(self.min_samples_leaf, n_rows), ceiling),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            ccp_alpha=float(self.ccp_alpha),
            order_levels_once=in_ensemble,
            monotonic=read_constraints(self.monotonic_cst, schema, target),
        )


GROWTH_PARAMETERS = tuple(GrowthParameters.__annotations__)


def draw_seed(random_state: RandomStateLike) -> int:
    """Return an integer `random_state` as it is, and otherwise draw one from it, or from NumPy's own."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint32))


def _clip(limit: int | None, ceiling: int) -> int | None:
    return None if limit is None else min(int(limit), ceiling)


def _count_rows(amount: float, n_rows: int) -> int:
    return int(amount) if is_integer(amount) else math.ceil(amount * n_rows)


def count_features(amount: float | str | None, n_columns: int) -> int:
    """Return the number of columns that `max_features` comes to."""
    if amount is None:
        return n_columns
    if isinstance(amount, str):
        count = math.sqrt(n_columns) if amount == "sqrt" else math.log2(n_columns)
    else:
        count = amount if is_integer(amount) else amount * n_columns
    return min(max(int(count), 1), n_columns)
