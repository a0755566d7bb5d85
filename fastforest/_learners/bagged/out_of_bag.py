"""Predictions for the training rows, each from the trees that did not draw it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._learners.bagged.sampling import Sampling


@dataclass(frozen=True)
class OutOfBag:
    """An ensemble's out-of-bag estimate.

    Attributes
    ----------
    values : ndarray of shape (n_rows, width)
        Each training row's mean leaf, with all outputs end to end. NaN for a row that every tree drew.
    score : float
        The score of the other rows.
    """

    values: NDArray[np.float64]
    score: float


def out_of_bag_values(ensemble: Ensemble, sampling: Sampling, X: Any, n_threads: int) -> NDArray[np.float64]:
    """Return each training row's mean leaf over the trees that did not draw it, or NaN if all did."""
    skip = np.empty((sampling.n_trees, (X.shape[0] + 7) // 8), dtype=np.uint8)
    n_votes = np.full(X.shape[0], sampling.n_trees, dtype=np.int32)
    for tree, drawn in enumerate(sampling.seen()):
        skip[tree] = np.packbits(drawn, bitorder="little")
        n_votes -= drawn
    sums = ensemble.sum_leaves(X, n_threads, skip)
    sums /= np.where(n_votes > 0, n_votes, np.nan)[:, np.newaxis]
    return sums
