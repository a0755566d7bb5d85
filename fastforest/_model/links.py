"""Links, which lead from a model's scores to its predictions. Both have a row for each row of a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

Floats: TypeAlias = NDArray[np.float64]
# What NumPy, SQL and ONNX can all compute, under NumPy's names.
Operation: TypeAlias = Literal[
    "add", "subtract", "multiply", "divide", "minimum", "maximum", "abs", "sqrt", "exp", "log"
]
# Takes an `Operation` and its operands: floats, and at least one array, SQL expression or ONNX value.
Compute: TypeAlias = Callable[..., Any]

EPSILON = float(np.finfo(np.float64).eps)
# exp(230) is just under 1e100, the largest residual that the engine takes.
MAX_EXPONENT = 230.0


def compute_numpy(operation: Operation, *operands: Any) -> Any:
    """Compute an operation on arrays."""
    return getattr(np, operation)(*operands)


@dataclass(frozen=True)
class Link:
    """The identity link. Another overrides `inverse` and `forward`, and then every export can compute it.

    `score_name` labels the axis of a plot of scores.
    """

    score_name: str = "Score"

    def inverse(self, compute: Compute, score: Any) -> Any:
        """Return the prediction for a score, using only `compute`. A `ClassLink` returns log odds."""
        return score

    def forward(self, prediction: Floats) -> Floats:
        """Undo `inverse`. Only fitting needs this, so it is plain NumPy."""
        return prediction

    def outputs(self, compute: Compute, scores: list[Any]) -> list[Any]:
        """Return a regressor's prediction for each of its scores."""
        return [self.inverse(compute, score) for score in scores]

    def to_predictions(self, scores: Floats) -> Floats:
        """Return a regressor's predictions, or a classifier's probabilities."""
        return np.ascontiguousarray(
            self.inverse(compute_numpy, scores[:, 0] if scores.shape[1] == 1 else scores)
        )

    def to_scores(self, predictions: Floats) -> Floats:
        """Undo `to_predictions`."""
        return self.forward(predictions)[:, np.newaxis]


IDENTITY = Link("Prediction")


class Log(Link):
    """The score is the logarithm of the prediction."""

    def inverse(self, compute: Compute, score: Any) -> Any:
        return compute("exp", compute("minimum", score, MAX_EXPONENT))

    def forward(self, prediction: Floats) -> Floats:
        return np.log(np.maximum(prediction, np.finfo(np.float64).tiny))


class Ascending(Link):
    """Quantiles that never cross. The middle one has the most data, so the others are clipped to it."""

    def outputs(self, compute: Compute, scores: list[Any]) -> list[Any]:
        middle = (len(scores) - 1) // 2
        lower = list(accumulate(scores[middle::-1], partial(compute, "minimum")))
        return lower[:0:-1] + list(accumulate(scores[middle:], partial(compute, "maximum")))

    def to_predictions(self, scores: Floats) -> Floats:
        return super().to_predictions(np.column_stack(self.outputs(compute_numpy, list(scores.T))))


@dataclass(frozen=True)
class AnomalyScore(Link):
    """From a mean path length to ``-2 ** (-length / usual_length)``: exactly -0.5 at the usual one."""

    score_name: str = "Path length"
    usual_length: float = 1.0

    def inverse(self, compute: Compute, score: Any) -> Any:
        # Samples of one row have no paths, and carry no information.
        rate = -math.log(2) / self.usual_length if self.usual_length else 0.0
        exponent = compute("multiply", compute("subtract", score, self.usual_length), rate)
        return compute("multiply", compute("exp", compute("maximum", exponent, -MAX_EXPONENT)), -0.5)


@dataclass(frozen=True)
class ClassLink(Link):
    """A link whose `inverse`, divided by `temperature`, gives log odds."""

    temperature: float = 1.0

    def to_codes(self, scores: Floats) -> NDArray[np.intp]:
        """Return the code of each row's first most probable class."""
        return np.asarray(self.inverse(compute_numpy, scores).argmax(axis=1))


class Logistic(ClassLink):
    """Two classes, with one score, which is the second's."""

    def to_codes(self, scores: Floats) -> NDArray[np.intp]:
        return np.asarray(self.inverse(compute_numpy, scores[:, 0]) > 0, np.intp)

    def to_predictions(self, scores: Floats) -> Floats:
        # Taking one column from 1 would round its small probabilities to zero.
        scale = 1 / self.temperature
        odds = np.multiply.outer(self.inverse(compute_numpy, scores[:, 0]), (-scale, scale))
        return expit(odds, out=odds)

    def to_scores(self, predictions: Floats) -> Floats:
        return super().to_scores(logit(np.clip(predictions[:, 1], EPSILON, 1 - EPSILON)) * self.temperature)


class Softmax(ClassLink):
    """A score for each class."""

    def to_predictions(self, scores: Floats) -> Floats:
        logs = self.inverse(compute_numpy, scores)
        odds = np.subtract(logs, logs.max(axis=1, keepdims=True), order="C")
        if self.temperature != 1:
            odds /= self.temperature
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def to_scores(self, predictions: Floats) -> Floats:
        logs = np.log(np.clip(predictions, EPSILON, 1 - EPSILON))
        return self.forward((logs - logs.mean(axis=1, keepdims=True)) * self.temperature)


class BoundedSoftmax(Softmax):
    """The softmax of scores up to 1, which cannot overflow."""

    def to_predictions(self, scores: Floats) -> Floats:
        odds = np.exp(scores / self.temperature)
        odds /= odds.sum(axis=1, keepdims=True).repeat(odds.shape[1], axis=1)
        return odds
