"""Targets that many rows share, such as the zeros among insurance claims, under the robust losses."""

import math

import numpy as np
from numpy.typing import NDArray

from fastforest._learners.gradient_boosting.losses import Floats, Quantile, WeightedTarget

# A target is common if its rows have this part of the weight that lies beyond the loss's quantile.
COMMON_SHARE = 0.2
# A score has reached a common target within this part of the way to the targets around it. Scores only
# approach a target, by the learning rate's share of the rest in each round.
MARGIN = 0.03
# Those targets are this part of the distinct ones away, since the very next may be arbitrarily close.
NEIGHBOURHOOD = 0.1


def tie_margins(truth: WeightedTarget, offsets: Floats | None, level: float) -> Floats | None:
    """Return the error within which each row is tied: 0 unless its target is common, and None if none is."""
    y = truth.y
    if offsets is not None:  # Differences that only rounding tells apart are tied.
        grain = 64 * np.spacing(max(np.abs(y).max(), np.abs(offsets).max()))
        y = np.rint((y - offsets) / grain) * grain
    values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = counts / len(codes) if truth.shares is None else np.bincount(codes, truth.shares)
    is_common = (counts > 1) & (shares >= COMMON_SHARE * min(level, 1 - level))
    if len(values) == 1 or not is_common.any():
        return None
    step = math.ceil(NEIGHBOURHOOD * len(values))
    spans, edge = values[step:] - values[:-step], np.full(step, np.inf)
    gaps = np.minimum(np.concatenate([edge, spans]), np.concatenate([spans, edge]))
    return np.where(is_common, MARGIN * gaps, 0.0)[codes]


class Subgradients:
    """The pinball loss's negative gradients, where many rows lie at its corner.

    There, any slope from `level - 1` to `level` is a gradient. A fixed choice either hides the other rows or
    asks for the same tree for ever, one that moves no leaf's quantile. So after each tree, a leaf's tied rows
    take the slopes that cancel its other rows' as far as they can, and the next tree looks elsewhere.
    """

    def __init__(self, truth: WeightedTarget, loss: Quantile, margins: Floats, scores: Floats) -> None:
        self.truth, self.level, self.scale, self.margins = truth, loss.level, loss.scale, margins
        self.weights = 1.0 if truth.shares is None else truth.shares
        self.slopes = np.zeros(len(scores))
        self.balance(scores, np.zeros(len(scores), np.intp))

    def balance(self, scores: Floats, leaves: NDArray[np.intp]) -> None:
        """Take in the scores after a tree, and the leaf of that tree that each row is in."""
        errors = self.truth.y - scores
        is_tied = np.abs(errors) < self.margins
        slopes = np.where(is_tied, self.slopes, self.level - (errors < 0))
        excess, tied_weights = (np.bincount(leaves, self.weights * one) for one in (slopes, is_tied))
        # No slope can move by over 1, and the limit keeps the ratio finite.
        shifts = excess / np.maximum(np.maximum(tied_weights, np.abs(excess)), np.finfo(np.float64).tiny)
        slopes -= is_tied * shifts[leaves]
        self.slopes = slopes.clip(self.level - 1, self.level, out=slopes)
        # What is left of a tied row's error still counts, so that its score goes all the way.
        rest = np.divide(errors, self.margins, out=np.zeros(len(errors)), where=is_tied)
        self.residuals = self.scale * np.clip(slopes + rest, self.level - 1, self.level)
