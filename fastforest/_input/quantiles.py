"""The quantiles that a prediction asks for."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input import cells


def read_quantiles(quantiles: ArrayLike) -> NDArray[np.float64]:
    """Return one or more numbers from 0 to 1, as a 1-D array."""
    given = np.atleast_1d(cells.as_array(quantiles, "quantiles"))
    if given.ndim > 1 or not len(given):
        raise ValueError(f"quantiles has shape {given.shape}. Pass a number, or a list such as [0.05, 0.95].")
    values = cells.as_floats(given, "quantiles").astype(np.float64)
    if (outside := ~((values >= 0) & (values <= 1))).any():
        raise ValueError(
            f"quantiles must be from 0 to 1, but holds {given[outside.argmax()]}. "
            "For the 95th percentile, pass 0.95."
        )
    return values
