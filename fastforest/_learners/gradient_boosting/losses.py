"""The losses, with their derivatives and links. Scores have a row for each tree of a round."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from fastforest._engine.criteria import resolve_criterion
from fastforest._engine.data.specs import Target
from fastforest._learners.gradient_boosting.logistic import log_loss_gradients
from fastforest._model.links import EPSILON, IDENTITY, MAX_EXPONENT, Ascending, Link, Log, Logistic, Softmax

Floats: TypeAlias = NDArray[np.float64]

# Sums of weights that are this close, relatively, are tied, so that scaling the weights moves no quantile.
TIE = 1e-12
# Newton's step for a row of probability p is 1 / p, where log(1 / p) would already give it even odds.
MAX_LEAF_VALUE = 20.0
# The starting scores of several classes with offsets take so many steps. The trees fit the rest.
SCALING_STEPS = 20
# Those of a function, and of several quantiles, in a model's state.
CUSTOM, QUANTILES = "custom", "quantiles"


class WeightedTarget(NamedTuple):
    """Some rows' targets or class codes, and their shares of the weight: None if those are equal.

    With several outputs, `y` has a row for each.
    """

    y: Floats
    shares: Floats | None = None

    def take(self, rows: NDArray[Any]) -> "WeightedTarget":
        """Return that of some of the rows."""
        return weighted(self.y[..., rows], None if self.shares is None else self.shares[rows])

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
    """Return the weighted target of rows with positive weights on any scale."""
    if weights is None or weights.min() == weights.max():
        return WeightedTarget(y)
    relative = weights / weights.max()
    return WeightedTarget(y, relative / relative.sum())


class Loss(ABC):
    """What boosting minimises."""

    # The value of `loss` that asks for it, once it is in `LOSSES`.
    name: str
    # The target that it is for. Losses for different tasks may share a name.
    task: Literal["regression", "binary", "multiclass"]
    # From scores to predictions.
    link: Link
    # `mean` is this multiple of the function that is differentiated, as in scikit-learn's `train_score_`.
    factor = 1.0
    # Whether `differentiate` writes Hessians. Otherwise they count as ones.
    is_curved = False
    # Whether the score is a logarithm, of odds or of a mean, so that a long Newton step overshoots.
    is_logarithmic = False
    # Those of a list, each with a score.
    quantiles: tuple[float, ...] = ()
    # absent, idle: the classes that have no weight, and the scores whose gradients are therefore set to zero.
    absent: Sequence[int] = ()
    idle: Sequence[int] = ()

    def __init__(self, n_classes: int, alpha: float, n_threads: int) -> None:
        """`alpha` is the loss's own parameter, if it has one: a quantile, or Tweedie's power."""
        self.width = n_classes if self.task == "multiclass" else 1  # The number of scores that a row has.
        self.alpha, self.n_threads = alpha, n_threads

    @property
    def n_fitted(self) -> int:
        """The number of scores that are not idle."""
        return self.width - len(self.idle)

    def keep_classes(self, is_present: NDArray[np.bool_]) -> None:
        """Fit only the scores that a target of just these classes would have. Two classes have one."""
        if self.task == "multiclass":
            self.absent, present = np.flatnonzero(~is_present).tolist(), np.flatnonzero(is_present).tolist()
            self.idle = [*self.absent, present[0]] if len(present) == 2 else self.absent

    def place_of(self, score: int) -> int:
        """Return the number of fitted scores before this one. Seeds follow it, so idle scores use up none."""
        return score - sum(other < score for other in self.idle)

    def without_absent(self, baseline: Floats) -> Floats:
        """Return starting scores at which the absent classes have next to no probability."""
        return np.where(np.isin(range(self.width), self.absent), baseline.min() + math.log(EPSILON), baseline)

    @abstractmethod
    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        """Write into `out`, for each score and row, the unweighted negative gradient and the Hessian.

        Return the mean loss, or NaN if it is not needed.
        """

    def derivatives(self, truth: WeightedTarget, scores: Floats) -> Floats:
        """Return what `differentiate` writes."""
        self.differentiate(truth, scores, out := np.empty((*scores.shape, 2)), False)
        return out

    def mean(self, truth: WeightedTarget, scores: Floats) -> float:
        """Return the weighted mean loss."""
        scores = np.ascontiguousarray(scores)
        return self.differentiate(truth, scores, np.empty((*scores.shape, 2)), True)

    def held_out_mean(self, truth: WeightedTarget, scores: Floats) -> float:
        """Return a mean loss that can be compared from round to round."""
        return self.mean(truth, scores)

    def of_score(self, score: int, truth: WeightedTarget) -> tuple["Loss", WeightedTarget]:
        """Return the loss and the target that set the leaves of one score's trees."""
        return self, truth

    def check_target(self, target: Target) -> None:  # noqa: B027  Most losses take any.
        """Refuse a target for which the loss is not defined."""

    def check_rows(self, target: Target) -> None:
        """Refuse only what is wrong in a single row. Rows of a larger table may be all zeros."""
        weights = None if target.weights is None else np.append(target.weights, 1)
        values: NDArray[Any] = np.vstack([target.values, np.ones_like(target.values[:1])])
        self.check_target(Target(values, target.n_classes, weights))

    def constant_term(self, truth: WeightedTarget) -> float:
        """Return the part of ``mean / factor`` that does not depend on the scores."""
        return 0.0

    def best_constant(self, truth: WeightedTarget) -> Floats:
        """Return the best prediction that ignores the table, as `predict` would give it for one row."""
        mean = truth.mean(truth.y)
        return np.array([[1 - mean, mean] if self.task == "binary" else mean])

    def baseline(self, truth: WeightedTarget, offsets: Floats | None = None) -> Floats:
        """Return the best constant scores, to which each row's `offsets` are added."""
        if offsets is not None and not self.is_curved:
            return self.baseline(truth._replace(y=truth.y - offsets[0]))
        plain = np.asarray(self.link.to_scores(self.best_constant(truth))[0])
        if offsets is None:
            return plain
        guess = plain - offsets.max()
        return guess + self._zero_of_gradient(truth, offsets + guess)

    def _zero_of_gradient(self, truth: WeightedTarget, start: Floats) -> Floats:
        """Return the shift of each score that makes its mean gradient zero, or 0 if none does."""
        from scipy.optimize import brentq  # Slow to import, and seldom needed.

        scores = np.empty((self.width, truth.y.shape[-1]))

        def slope(shift: float, score: int) -> float:
            return truth.mean(self.derivatives(truth, np.add(start, shift, out=scores))[score, :, 0])

        shifts = np.zeros(self.width)
        farthest = 64 * (1 + np.abs(truth.y).max() + np.abs(start).max())
        for score in range(self.width):
            direction = np.sign(slope(0, score))
            for end in direction * 2.0 ** np.arange(np.log2(farthest) if direction else 0):
                if direction * slope(end, score) < 0:
                    shifts[score] = brentq(slope, 0, end, (score,), xtol=1e-300, disp=False)
                    break
        return shifts

    def leaf_step(self, steps: Floats) -> Floats:
        """Turn Newton steps into leaf values, keeping their order."""
        return steps if np.abs(steps).max() <= MAX_LEAF_VALUE else steps.clip(-MAX_LEAF_VALUE, MAX_LEAF_VALUE)


class SquaredError(Loss):
    """Half the squared error."""

    name, task, link = "squared_error", "regression", IDENTITY
    factor = 2.0

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        errors = np.subtract(truth.y, scores[0], out=out[0, :, 0])
        return truth.mean(np.square(errors)) if needs_loss else math.nan


class Deviance(Loss):
    """Half the deviance of a target whose score is the logarithm of its mean."""

    task, link = "regression", Log("Logarithm of the prediction")
    factor = 2.0
    is_curved = is_logarithmic = True


class Poisson(Deviance):
    """Half the Poisson deviance."""

    name = "poisson"

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        residuals, hessians = out[0].T
        logs = np.minimum(scores[0], MAX_EXPONENT)
        hessians[:] = expected = np.exp(logs)
        np.subtract(truth.y, expected, out=residuals)
        if not needs_loss:
            return math.nan
        return 2 * truth.mean(xlogy(truth.y, truth.y) - truth.y * logs - residuals)

    def leaf_step(self, steps: Floats) -> Floats:
        # Newton's step is observed / expected - 1. Upwards it overshoots the best one, the ratio's logarithm,
        # without limit; downwards it is the logarithm that has none.
        return np.minimum(steps, np.log1p(np.maximum(steps, 0)))

    def check_target(self, target: Target) -> None:
        resolve_criterion("poisson", target, "loss")

    def constant_term(self, truth: WeightedTarget) -> float:
        return truth.mean(xlogy(truth.y, truth.y) - truth.y)


class Gamma(Deviance):
    """Half the gamma deviance."""

    name = "gamma"

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        residuals, hessians = out[0].T
        logs = np.minimum(np.log(truth.y) - scores[0], MAX_EXPONENT)
        hessians[:] = ratios = np.exp(logs)
        np.subtract(ratios, 1, out=residuals)
        return 2 * truth.mean(residuals - logs)

    def leaf_step(self, steps: Floats) -> Floats:
        # Newton's step is 1 - expected / observed: the mirror image of Poisson's.
        return np.maximum(steps, -np.log1p(np.maximum(-steps, 0)))

    def check_target(self, target: Target) -> None:
        _refuse_targets(target, target.values <= 0, "loss='gamma' requires strictly positive y", "'tweedie'")

    def constant_term(self, truth: WeightedTarget) -> float:
        return -1 - truth.mean(np.log(truth.y))


class Tweedie(Deviance):
    """Half the deviance of a compound Poisson-gamma target, whose power `alpha` is between 1 and 2."""

    name = "tweedie"

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        residuals, hessians = out[0].T
        falling, rising = self.alpha - 1, 2 - self.alpha
        logs = scores[0].clip(-MAX_EXPONENT, MAX_EXPONENT)
        observed, expected = truth.y * np.exp(-falling * logs), np.exp(rising * logs)
        np.minimum(observed, math.exp(MAX_EXPONENT), out=observed)
        np.subtract(observed, expected, out=residuals)
        np.add(falling * observed, rising * expected, out=hessians)
        if not needs_loss:
            return math.nan
        varying = truth.mean(observed) / falling + truth.mean(expected) / rising
        return 2 * (varying + self.constant_term(truth))

    def totals(self, truth: WeightedTarget, scores: Floats) -> Floats:
        """Return the mean target and the mean prediction."""
        return np.array([truth.mean(truth.y), truth.mean(np.exp(scores.clip(-MAX_EXPONENT, MAX_EXPONENT)))])

    def balancing_shift(self, observed: float, expected: float) -> float:
        """Return what to add to all scores, so that the predictions add up to the targets.

        Trees lower the rows that have no claim faster than they raise the others, which biases the total.
        """
        return math.log(observed) - math.log(expected) if observed else 0.0

    def leaf_step(self, steps: Floats) -> Floats:
        # The best step is log(observed / expected), and Newton's gives that ratio. Take the shorter one.
        sizes = np.abs(steps)
        growth = np.where(steps > 0, 2 - self.alpha, self.alpha - 1)
        best = np.log1p(growth * sizes) - np.log(np.maximum(1 - (1 - growth) * sizes, EPSILON))
        # A leaf with no claim has no best step. It falls no faster than under Poisson's loss.
        return np.maximum(np.copysign(np.minimum(sizes, best), steps), -1)

    def check_target(self, target: Target) -> None:
        _refuse_targets(
            target, target.values < 0, "loss='tweedie' requires non-negative y", "'squared_error'"
        )
        columns = target.values[slice(None) if target.weights is None else target.weights > 0].T
        for output, y in enumerate(columns):
            if not y.any():
                where = f" in column {output}" if len(columns) > 1 else ""
                raise ValueError(
                    f"loss='tweedie' requires some positive y, but all{where} are 0. Use another loss."
                )

    def constant_term(self, truth: WeightedTarget) -> float:
        return truth.mean(truth.y ** (2 - self.alpha)) / ((1 - self.alpha) * (2 - self.alpha))


def _refuse_targets(target: Target, is_wrong: NDArray[np.bool_], rule: str, other_loss: str) -> None:
    rows, _ = np.nonzero(
        is_wrong if target.weights is None else is_wrong & (target.weights > 0)[:, np.newaxis]
    )
    if len(rows):
        fault = f"row {rows[0]} has {target.values[rows[0]].min():g}"
        raise ValueError(f"{rule}, but {fault}. Drop such rows, or use loss={other_loss}.")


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

    def search(self, errors: WeightedTarget) -> float:
        """Return the value of a leaf whose rows have these errors."""
        return errors.quantile(errors.y, self.level)


class Quantile(SearchedLoss):
    """The pinball loss at `alpha`, times `scale`."""

    name, task, link = "quantile", "regression", IDENTITY
    scale = 1.0

    @property
    def level(self) -> float:
        return self.alpha

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        errors = truth.y - scores[0]
        out[0, :, 0] = residuals = self.scale * (self.level - (errors < 0))
        return truth.mean(errors * residuals) if needs_loss else math.nan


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

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        """Set `delta` for the next round. The loss that is returned is still under the last round's."""
        residuals, _ = out[0].T
        loss, errors = self.mean(truth, scores) if needs_loss else math.nan, truth.y - scores[0]
        self.delta = self._delta_for(truth, np.abs(errors))
        np.clip(errors, -self.delta, self.delta, out=residuals)
        return loss

    def mean(self, truth: WeightedTarget, scores: Floats) -> float:
        return self._mean_under(self.delta, truth, np.abs(truth.y - scores[0]))

    def held_out_mean(self, truth: WeightedTarget, scores: Floats) -> float:
        # The training rows' `delta` shrinks as they are overfitted, which would pass for a gain.
        sizes = np.abs(truth.y - scores[0])
        return self._mean_under(self._delta_for(truth, sizes), truth, sizes)

    def _delta_for(self, truth: WeightedTarget, sizes: Floats) -> float:
        return max(truth.quantile(sizes, self.alpha), self.least_delta)

    def _mean_under(self, delta: float, truth: WeightedTarget, sizes: Floats) -> float:
        inner = np.minimum(sizes, delta)
        return truth.mean(inner * (sizes - inner / 2))

    def search(self, errors: WeightedTarget) -> float:
        # One step from the median, as in Friedman (2001), section 4.4.
        median = errors.quantile(errors.y, 0.5)
        return median + errors.mean(np.clip(errors.y - median, -self.delta, self.delta))


class LogLoss(Loss):
    """The log loss, of two classes or more."""

    is_curved = is_logarithmic = True

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        total = log_loss_gradients(scores, *truth, out, self.n_threads, needs_loss)
        for score in self.idle:
            out[score, :, 0] = 0
        return self.factor * total / (len(truth.y) if truth.shares is None else 1)


class Binomial(LogLoss):
    """The log loss of two classes."""

    name, task, link = "log_loss", "binary", Logistic("Log odds")
    factor = 2.0


class Exponential(Loss):
    """AdaBoost's loss. The score is half the log odds."""

    name, task, link = "exponential", "binary", Logistic(temperature=0.5)
    is_curved = is_logarithmic = True

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        residuals, hessians = out[0].T
        signs = 2 * truth.y - 1
        hessians[:] = losses = np.exp(np.minimum(-signs * scores[0], MAX_EXPONENT))
        np.multiply(signs, losses, out=residuals)
        return truth.mean(losses)


class Multinomial(LogLoss):
    """The log loss of three or more classes, with the diagonal of its Hessian."""

    name, task, link = "log_loss", "multiclass", Softmax()
    # As in scikit-learn, exact boosting does so, and histogram boosting takes whole Newton steps.
    shortens_steps = False

    def best_constant(self, truth: WeightedTarget) -> Floats:
        totals = np.bincount(truth.y.astype(np.intp), truth.shares, self.width)
        return (totals / totals.sum())[np.newaxis]

    def baseline(self, truth: WeightedTarget, offsets: Floats | None = None) -> Floats:
        # Iterative scaling: each step multiplies a class's odds by its observed share over its predicted one.
        shifts = observed = super().baseline(truth)
        if offsets is None:
            return observed
        for _ in range(SCALING_STEPS):
            predicted = np.average(self.link.to_predictions(offsets.T + shifts), 0, truth.shares)
            shifts = shifts + (observed - self.link.to_scores(predicted[np.newaxis])[0])
        return shifts

    def leaf_step(self, steps: Floats) -> Floats:
        # Friedman (2001), equation 32: the scores have one degree of freedom fewer than their number.
        factor = max(self.n_fitted - 1, 1) / self.n_fitted if self.shortens_steps else 1.0
        return super().leaf_step(steps * factor)


class Stack(Loss):
    """The mean of several losses with a score each: one for each output, or for each quantile of one."""

    task = "regression"

    def __init__(self, members: list[Loss], shares_target: bool) -> None:
        first, self.members, self.width = members[0], members, len(members)
        self.name = QUANTILES if shares_target else first.name
        self.link = link_of(self.name, 0)
        self.quantiles = tuple(member.alpha for member in members if shares_target)
        self.factor, self.is_curved = first.factor, first.is_curved

    def of_score(self, score: int, truth: WeightedTarget) -> tuple[Loss, WeightedTarget]:
        return self.members[score], truth if truth.y.ndim == 1 else truth._replace(y=truth.y[score])

    def _each(self, truth: WeightedTarget) -> Iterator[tuple[Loss, WeightedTarget, slice]]:
        return ((*self.of_score(score, truth), slice(score, score + 1)) for score in range(self.width))

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        return fmean(
            loss.differentiate(own, scores[at], out[at], needs_loss) for loss, own, at in self._each(truth)
        )

    def mean(self, truth: WeightedTarget, scores: Floats) -> float:
        return fmean(loss.mean(own, scores[at]) for loss, own, at in self._each(truth))

    def held_out_mean(self, truth: WeightedTarget, scores: Floats) -> float:
        return fmean(loss.held_out_mean(own, scores[at]) for loss, own, at in self._each(truth))

    def constant_term(self, truth: WeightedTarget) -> float:
        return fmean(loss.constant_term(own) for loss, own, _ in self._each(truth))

    def baseline(self, truth: WeightedTarget, offsets: Floats | None = None) -> Floats:
        found = [
            loss.baseline(own, None if offsets is None else offsets[at])
            for loss, own, at in self._each(truth)
        ]
        return np.concatenate(found)

    def check_target(self, target: Target) -> None:
        self.members[0].check_target(target)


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


def link_of(name: str, n_classes: int) -> Link:
    """Return the link of a fitted model's loss. A user's function has that of the task's usual loss."""
    if name == QUANTILES:
        return Ascending("Quantile")
    return make_loss(usual_loss(n_classes) if name == CUSTOM else name, n_classes).link


def usual_loss(n_classes: int) -> str:
    """Return the name of the default loss."""
    return "log_loss" if n_classes else "squared_error"


def make_loss(name: str, n_classes: int, alpha: float = 0.9, n_threads: int = 1) -> Loss:
    """Return the loss of this name for the target's task."""
    task = task_of(n_classes)
    for loss in LOSSES:
        if (loss.name, loss.task) == (name, task):
            return loss(n_classes, alpha, n_threads)
    is_binary = n_classes > 2 and name in loss_names("binary")
    fault = f"is for two classes, but y has {n_classes}" if is_binary else f"is not a {task} loss"
    raise ValueError(f"loss={name!r} {fault}. Use loss={' or '.join(map(repr, loss_names(task)))}.")
