"""The losses, with their derivatives and links. Scores have a row for each tree of a round."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from fastforest._engine.criteria import resolve_criterion
from fastforest._engine.data.specs import Target
from fastforest._learners.gradient_boosting.logistic import logistic_gradients
from fastforest._model.links import EPSILON, IDENTITY, MAX_EXPONENT, Link, Log, Logistic, Softmax

Floats: TypeAlias = NDArray[np.float64]

# Sums of weights that are this close, relatively, are tied, so that scaling the weights moves no quantile.
TIE = 1e-12
# Newton's step for a row of probability p is 1 / p, where log(1 / p) would already give it even odds.
MAX_LEAF_VALUE = 20.0


class WeightedTarget(NamedTuple):
    """Some rows' targets or class codes, and their shares of the weight: None if those are equal."""

    y: Floats
    shares: Floats | None = None

    def take(self, rows: NDArray[Any]) -> "WeightedTarget":
        """Return that of some of the rows."""
        return weighted(self.y[rows], None if self.shares is None else self.shares[rows])

    def mean(self, amounts: Floats) -> float:
        """Return the weighted mean of an amount for each row."""
        # A dot product would go to BLAS, whose sums depend on its threads.
        return float(amounts.mean() if self.shares is None else (amounts * self.shares).sum())

    def quantile(self, amounts: Floats, level: float) -> float:
        """Return the least amount that has at least this share of the weight at or below it."""
        level *= 1 - TIE
        if self.shares is None:
            place = max(math.ceil(level * len(amounts)) - 1, 0)
            return float(np.partition(amounts, place)[place])
        order = amounts.argsort(kind="stable")
        below = self.shares[order].cumsum()
        return float(amounts[order[below.searchsorted(level * below[-1])]])


def weighted(y: Floats, weights: Floats | None) -> WeightedTarget:
    """Return the truth of rows with positive weights on any scale."""
    if weights is None or weights.min() == weights.max():
        return WeightedTarget(y)
    relative = weights / weights.max()
    return WeightedTarget(y, relative / relative.sum())


class Loss(ABC):
    """What boosting minimises.

    Attributes
    ----------
    name : str
        The value of `loss` that asks for it, once it is in `LOSSES`.
    task : {"regression", "binary", "multiclass"}
        The target that it is for. Losses for different tasks may share a name.
    link : Link
        From scores to predictions.
    width : int
        The number of scores that a row has.
    factor : float
        `mean` is this multiple of the function that is differentiated, as in scikit-learn's `train_score_`.
    is_curved : bool
        Whether `differentiate` writes Hessians. Otherwise they count as ones.
    alpha : float
        The loss's own parameter, if it has one: a quantile, or Tweedie's power.
    """

    name: ClassVar[str]
    task: ClassVar[Literal["regression", "binary", "multiclass"]]
    link: ClassVar[Link]
    factor: ClassVar[float] = 1.0
    is_curved: ClassVar[bool] = False

    def __init__(self, n_classes: int, alpha: float, n_threads: int) -> None:
        self.width = n_classes if self.task == "multiclass" else 1
        self.alpha, self.n_threads = alpha, n_threads

    @abstractmethod
    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        """Write each row's unweighted negative gradient and Hessian, and return the mean loss."""

    def mean(self, truth: WeightedTarget, scores: Floats) -> float:
        """Return the weighted mean loss."""
        scores = np.ascontiguousarray(scores)
        return self.differentiate(truth, scores, np.empty_like(scores), np.empty_like(scores))

    def check_target(self, target: Target) -> None:  # noqa: B027  Most losses take any.
        """Refuse a target for which the loss is not defined."""

    def hessian_unit(self, target: Target) -> float:
        """Return the size of a usual Hessian, if the target's scale can make it less than 1."""
        return 1.0

    def offset(self, truth: WeightedTarget) -> float:
        """Return the part of ``mean / factor`` that does not depend on the scores."""
        return 0.0

    def best_constant(self, truth: WeightedTarget) -> Floats:
        """Return the best prediction that ignores the table, as `predict` would give it for one row."""
        mean = truth.mean(truth.y)
        return np.array([[1 - mean, mean] if self.task == "binary" else mean])

    def baseline(self, truth: WeightedTarget) -> Floats:
        """Return the scores of the best constant."""
        return np.asarray(self.link.to_scores(self.best_constant(truth))[0])

    def leaf_step(self, steps: Floats) -> Floats:
        """Turn Newton steps into leaf values, keeping their order."""
        return steps if np.abs(steps).max() <= MAX_LEAF_VALUE else steps.clip(-MAX_LEAF_VALUE, MAX_LEAF_VALUE)


class SquaredError(Loss):
    """Half the squared error."""

    name, task, link = "squared_error", "regression", IDENTITY
    factor = 2.0

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        errors = np.subtract(truth.y, scores[0], out=residuals[0])
        return truth.mean(np.square(errors, out=hessians[0]))


class Poisson(Loss):
    """Half the Poisson deviance."""

    name, task, link = "poisson", "regression", Log("Logarithm of the prediction")
    factor = 2.0
    is_curved = True

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        logs = np.minimum(scores[0], MAX_EXPONENT)
        np.subtract(truth.y, np.exp(logs, out=hessians[0]), out=residuals[0])
        return 2 * truth.mean(xlogy(truth.y, truth.y) - truth.y * logs - residuals[0])

    def leaf_step(self, steps: Floats) -> Floats:
        # Newton's step is observed / expected - 1. Upwards it overshoots the best one, the ratio's logarithm,
        # without limit; downwards it is the logarithm that has none.
        return np.minimum(steps, np.log1p(np.maximum(steps, 0)))

    def check_target(self, target: Target) -> None:
        resolve_criterion("poisson", target, "loss")

    def hessian_unit(self, target: Target) -> float:
        return min(float(target.values.mean()), 1.0)

    def offset(self, truth: WeightedTarget) -> float:
        return truth.mean(xlogy(truth.y, truth.y) - truth.y)


class Gamma(Loss):
    """Half the gamma deviance."""

    name, task, link = "gamma", "regression", Poisson.link
    factor = 2.0
    is_curved = True

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        logs = np.minimum(np.log(truth.y) - scores[0], MAX_EXPONENT)
        np.subtract(np.exp(logs, out=hessians[0]), 1, out=residuals[0])
        return 2 * truth.mean(residuals[0] - logs)

    def leaf_step(self, steps: Floats) -> Floats:
        # Newton's step is 1 - expected / observed: the mirror image of Poisson's.
        return np.maximum(steps, -np.log1p(np.maximum(-steps, 0)))

    def check_target(self, target: Target) -> None:
        _refuse_targets(target, target.values <= 0, "loss='gamma' requires strictly positive y", "'tweedie'")

    def offset(self, truth: WeightedTarget) -> float:
        return -1 - truth.mean(np.log(truth.y))


class Tweedie(Loss):
    """Half the deviance of a compound Poisson-gamma target, whose power `alpha` is between 1 and 2."""

    name, task, link = "tweedie", "regression", Poisson.link
    factor = 2.0
    is_curved = True

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        falling, rising = self.alpha - 1, 2 - self.alpha
        logs = scores[0].clip(-MAX_EXPONENT, MAX_EXPONENT)
        observed, expected = truth.y * np.exp(-falling * logs), np.exp(rising * logs)
        np.minimum(observed, math.exp(MAX_EXPONENT), out=observed)
        np.subtract(observed, expected, out=residuals[0])
        np.add(falling * observed, rising * expected, out=hessians[0])
        return 2 * (truth.mean(observed) / falling + truth.mean(expected) / rising + self.offset(truth))

    def leaf_step(self, steps: Floats) -> Floats:
        # The best step is log(observed / expected), and Newton's tells that ratio. Take the shorter one.
        sizes = np.abs(steps)
        growth = np.where(steps > 0, 2 - self.alpha, self.alpha - 1)
        best = np.log1p(growth * sizes) - np.log(np.maximum(1 - (1 - growth) * sizes, EPSILON))
        return np.asarray(np.copysign(np.minimum(sizes, best), steps))

    def check_target(self, target: Target) -> None:
        _refuse_targets(
            target, target.values < 0, "loss='tweedie' requires non-negative y", "'squared_error'"
        )
        if not target.values[slice(None) if target.weights is None else target.weights > 0].any():
            raise ValueError("loss='tweedie' requires some positive y, but all are 0. Use another loss.")

    def hessian_unit(self, target: Target) -> float:
        return float(min(abs(target.values.mean()), 1.0) ** (2 - self.alpha))

    def offset(self, truth: WeightedTarget) -> float:
        return truth.mean(truth.y ** (2 - self.alpha)) / ((1 - self.alpha) * (2 - self.alpha))


def _refuse_targets(target: Target, is_wrong: NDArray[np.bool_], rule: str, other_loss: str) -> None:
    is_wrong = is_wrong[:, 0] if target.weights is None else is_wrong[:, 0] & (target.weights > 0)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"{rule}, but row {row} has {target.values[row, 0]:g}. Drop such rows, or use loss={other_loss}."
        )


class SearchedLoss(Loss):
    """A loss with no useful Hessian, whose leaf values are found from the leaves' errors."""

    @property
    def level(self) -> float:
        """The quantile of the errors that is the best constant."""
        return 0.5

    def best_constant(self, truth: WeightedTarget) -> Floats:
        # scikit-learn interpolates here, and only without weights.
        if truth.shares is None:
            return np.quantile(truth.y, [self.level])
        return np.array([truth.quantile(truth.y, self.level)])

    def search(self, truth: WeightedTarget, errors: Floats) -> float:
        """Return the value of a leaf whose rows have these errors."""
        return truth.quantile(errors, self.level)


class Quantile(SearchedLoss):
    """The pinball loss at `alpha`, times `scale`."""

    name, task, link = "quantile", "regression", IDENTITY
    scale = 1.0

    @property
    def level(self) -> float:
        return self.alpha

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        errors = np.subtract(truth.y, scores[0], out=hessians[0])
        np.subtract(self.level, errors < 0, out=residuals[0])
        residuals *= self.scale
        errors *= residuals[0]
        return truth.mean(errors)


class AbsoluteError(Quantile):
    """Twice the pinball loss of the median."""

    name, task, link = "absolute_error", "regression", IDENTITY
    level, scale = 0.5, 2.0


class Huber(SearchedLoss):
    """Squared for errors up to `delta`, and absolute beyond. Each round sets it to their `alpha` quantile."""

    name, task, link = "huber", "regression", IDENTITY
    delta = 0.0
    # Where most targets are tied the quantile is 0, which would leave no loss and no gradient.
    least_delta = 0.0

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        """Set `delta` for the next round. The loss that is returned is still under the last round's."""
        loss, errors = self.mean(truth, scores), truth.y - scores[0]
        self.delta = max(truth.quantile(np.abs(errors), self.alpha), self.least_delta)
        np.clip(errors, -self.delta, self.delta, out=residuals[0])
        return loss

    def mean(self, truth: WeightedTarget, scores: Floats) -> float:
        sizes = np.abs(truth.y - scores[0])
        inner = np.minimum(sizes, self.delta)
        return truth.mean(inner * (sizes - inner / 2))

    def search(self, truth: WeightedTarget, errors: Floats) -> float:
        # One step from the median, as in Friedman (2001), section 4.4.
        median = truth.quantile(errors, 0.5)
        return median + truth.mean(np.clip(errors - median, -self.delta, self.delta))


class Binomial(Loss):
    """The log loss of two classes."""

    name, task, link = "log_loss", "binary", Logistic("Log odds")
    is_curved = True
    factor = 2.0

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        total = logistic_gradients(scores[0], *truth, residuals[0], hessians[0], self.n_threads)
        return 2 * total / (len(truth.y) if truth.shares is None else 1)


class Exponential(Loss):
    """AdaBoost's loss. The score is half the log odds."""

    name, task, link = "exponential", "binary", Logistic(temperature=0.5)
    is_curved = True

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        signs = np.subtract(2 * truth.y, 1, out=residuals[0])
        losses = np.multiply(signs, -scores[0], out=hessians[0])
        np.exp(np.minimum(losses, MAX_EXPONENT, out=losses), out=losses)
        signs *= losses
        return truth.mean(losses)


class Multinomial(Loss):
    """The log loss of three or more classes, with the diagonal of its Hessian."""

    name, task, link = "log_loss", "multiclass", Softmax()
    is_curved = True

    def differentiate(
        self, truth: WeightedTarget, scores: Floats, residuals: Floats, hessians: Floats
    ) -> float:
        own = truth.y.astype(np.intp), np.arange(len(truth.y))
        shifted = np.subtract(scores, scores.max(axis=0), out=residuals)
        own_scores = shifted[own]
        totals = np.exp(shifted, out=residuals).sum(axis=0)
        residuals /= -totals
        np.subtract(-1, residuals, out=hessians)
        hessians *= residuals
        residuals[own] += 1
        return truth.mean(np.log(totals) - own_scores)

    def best_constant(self, truth: WeightedTarget) -> Floats:
        totals = np.bincount(truth.y.astype(np.intp), truth.shares, self.width)
        return (totals / totals.sum())[np.newaxis]

    def leaf_step(self, steps: Floats) -> Floats:
        # Friedman (2001), equation 32: the scores have one degree of freedom fewer than their number.
        return super().leaf_step(steps * ((self.width - 1) / self.width))


class UnscaledMultinomial(Multinomial):
    """The same loss with whole Newton steps, as scikit-learn's histogram boosting takes them."""

    def leaf_step(self, steps: Floats) -> Floats:
        return Loss.leaf_step(self, steps)


# The parameter check, the model file's check and `make_loss` read this.
LOSSES: list[type[Loss]] = [
    SquaredError,
    AbsoluteError,
    Huber,
    Quantile,
    Poisson,
    Gamma,
    Tweedie,
    Binomial,
    Multinomial,
    Exponential,
]


def loss_names(*tasks: str) -> tuple[str, ...]:
    """Return the names of the losses for any of these tasks."""
    return tuple(dict.fromkeys(loss.name for loss in LOSSES if loss.task in tasks))


def task_of(n_classes: int) -> str:
    """Return the task of a target. `n_classes` is 0 in regression."""
    return "multiclass" if n_classes > 2 else "binary" if n_classes else "regression"


def make_loss(name: str, n_classes: int, alpha: float = 0.9, n_threads: int = 1) -> Loss:
    """Return the loss of this name for the target's task."""
    task = task_of(n_classes)
    for loss in LOSSES:
        if (loss.name, loss.task) == (name, task):
            return loss(n_classes, alpha, n_threads)
    is_binary = n_classes > 2 and name in loss_names("binary")
    fault = f"is for two classes, but y has {n_classes}" if is_binary else f"is not a {task} loss"
    raise ValueError(f"loss={name!r} {fault}. Use loss={' or '.join(map(repr, loss_names(task)))}.")
