"""The user's column behind each feature of the engine's table."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def columns_of_features(n_features: int, viewed_columns: Sequence[int]) -> NDArray[np.intp]:
    """Return each feature's column, in a table whose last features are views of the `viewed_columns`."""
    n_columns = n_features - len(viewed_columns)
    if not all(0 <= column < n_columns for column in viewed_columns):
        raise ValueError("The views do not suit this table.")
    return np.concatenate([np.arange(n_columns), np.array(viewed_columns, np.intp)])
