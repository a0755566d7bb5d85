"""A loss of the user's own, known only by its gradients and Hessians."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastforest._input.targets.values import MAX_TARGET
from fastforest._learners.gradient_boosting.losses import CUSTOM, Floats, Loss, WeightedTarget


class CustomLoss(Loss):
    """The loss of ``function(y, score)``. `standard` is the task's usual one, whose link and width it has."""

    name = CUSTOM
    is_curved = True

    def __init__(self, function: Callable[..., Any], standard: Loss) -> None:
        self.function, self.standard = function, standard
        self.task, self.link, self.width = standard.task, standard.link, standard.width
        # For each set of rows: its last scores, its residuals there, and its loss.
        self._paths: dict[int, tuple[Floats, Floats, float]] = {}

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        """Return as the loss its change since the first call: the gradients' integral, by trapezoids."""
        score = scores[0].copy() if self.width == 1 else scores.T.copy()
        returned = self.function(truth.y.T.copy(), score)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise ValueError("loss(y, score) must return two arrays: the gradients and the Hessians.")
        residuals = np.negative(_checked(returned[0], "gradients", score.shape).T, out=out[..., 0])
        out[..., 1] = _checked(returned[1], "Hessians", score.shape).T
        if not needs_loss:
            return math.nan
        earlier, slopes, loss = self._paths.get(id(truth), (scores, residuals, 0.0))
        loss += truth.mean(((earlier - scores) * (slopes + residuals)).sum(axis=0)) / 2
        self._paths[id(truth)] = scores.copy(), residuals.copy(), loss
        return loss

    def baseline(self, truth: WeightedTarget, offsets: Floats | None = None) -> Floats:
        if self.task == "multiclass":
            return self.standard.baseline(truth, offsets)
        return self._zero_of_gradient(truth, np.zeros((self.width, 1)) if offsets is None else offsets)


def _checked(given: Any, name: str, shape: tuple[int, ...]) -> Floats:
    values = np.asarray(given, np.float64)
    if values.shape != shape and (values.ndim or name == "gradients"):
        raise ValueError(f"loss(y, score) returned {name} of shape {values.shape}, but score has {shape}.")
    if not np.abs(values).max() <= MAX_TARGET:
        wrong = values.flat[np.abs(values).argmax()]
        raise ValueError(
            f"loss(y, score) returned {name} that hold {wrong}. They must be finite, and under 1e100."
        )
    return values
