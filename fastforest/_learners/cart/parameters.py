"""Parameters that most learners have: their types, and what they come to."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fastforest._estimator.checks import is_integer

RandomStateLike: TypeAlias = int | np.random.RandomState | None
CategoricalFeatures: TypeAlias = ArrayLike | str | None


def draw_seed(random_state: RandomStateLike) -> int:
    """Return an integer `random_state` as it is, and otherwise draw one from it, or from NumPy's own."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint32))


def count_features(amount: float | str | None, n_columns: int) -> int:
    """Return the number of columns that `max_features` comes to."""
    if amount is None:
        return n_columns
    if isinstance(amount, str):
        count = math.sqrt(n_columns) if amount == "sqrt" else math.log2(n_columns)
    else:
        count = amount if is_integer(amount) else amount * n_columns
    return min(max(int(count), 1), n_columns)
