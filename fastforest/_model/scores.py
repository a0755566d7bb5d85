"""A regressor's score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score


def r_squared(truth: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any] | None = None) -> float:
    """Return scikit-learn's R², in units in which weighted squares neither vanish nor overflow."""
    both = np.stack([truth.reshape(len(truth), -1), predicted.reshape(len(truth), -1)])
    # Scaling by a power of two is exact.
    truth, predicted = np.ldexp(both, -np.frexp(np.abs(both).max(axis=(0, 1)))[1])
    if weights is not None:
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])
    return float(r2_score(truth, predicted, sample_weight=weights))
