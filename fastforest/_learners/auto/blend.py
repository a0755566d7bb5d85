"""The members' weights, fitted to their out-of-fold scores. That also calibrates the probabilities."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fastforest._learners.auto.folds import Problem
from fastforest._learners.gradient_boosting.losses import Floats

# Penalties, in units of log likelihood, on unequal weights and on a sum other than 1. Without the second,
# a small table whose classes are separable would get ever larger weights.
EQUALITY_PENALTY, SUM_PENALTY = 3.0, 30.0
# A member of less weight is not worth the time to grow it and to predict with it.
LEAST_WEIGHT = 0.08
# The gain in log likelihood that a blend can make on pure noise, by the choice of its rounds and weights.
CHANCE_GAIN = 1.0
# Of the standardised target. It keeps the logarithm of a perfect fit finite.
LEAST_VARIANCE = 1e-20


class Blend(NamedTuple):
    """A weight for each member, and a shift of each score's starting value."""

    weights: Floats
    shifts: Floats

    def combine(self, scores: Floats) -> Floats:
        """Return what the blend adds to the starting scores, given what each member adds."""
        # Unlike a matrix product, einsum does not go to BLAS, whose sums depend on its threads.
        return self.shifts[:, np.newaxis] + np.einsum("m,msr->sr", self.weights, scores)


def fit_blend(problem: Problem, scores: Floats) -> Blend:
    """Return the best blend, shrunk by what chance could gain. `scores` is (n_members, width, n_rows)."""
    is_kept = np.array([own.any() for own in scores], bool)
    weights, zeros = np.zeros(len(scores)), np.zeros(scores.shape[1:])
    while is_kept.any():
        blend = _most_likely(problem, scores[is_kept])
        if blend.weights.min() >= LEAST_WEIGHT:
            gain = _misfit(problem, zeros)[0] - _misfit(problem, blend.combine(scores[is_kept]))[0]
            shrinkage = 1 - CHANCE_GAIN / max(gain, CHANCE_GAIN)
            weights[is_kept] = blend.weights
            return Blend(shrinkage * weights, shrinkage * blend.shifts)
        is_kept[np.flatnonzero(is_kept)[blend.weights.argmin()]] = False
    return Blend(weights, np.zeros(problem.loss.width))


def _most_likely(problem: Problem, scores: Floats) -> Blend:
    n_members, width = scores.shape[:2]

    def objective(variables: Floats) -> tuple[float, Floats]:
        weights, shifts = blend = Blend(variables[:n_members], variables[n_members:])
        misfit, slopes = _misfit(problem, blend.combine(scores))
        spread, excess = weights - weights.mean(), weights.sum() - 1
        penalty = EQUALITY_PENALTY * (spread**2).sum() + SUM_PENALTY * excess**2 + (shifts**2).sum() / 2
        by_weight = np.einsum("sr,msr->m", slopes, scores) + 2 * (
            EQUALITY_PENALTY * spread + SUM_PENALTY * excess
        )
        return misfit + penalty, np.concatenate([by_weight, slopes.sum(axis=1) + shifts])

    first = np.concatenate([np.full(n_members, 1 / n_members), np.zeros(width)])
    bounds = [(0, None)] * n_members + [(None, None)] * width
    best = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Blend(best[:n_members], best[n_members:])


def _misfit(problem: Problem, added: Floats) -> tuple[float, Floats]:
    """Return the negative log likelihood, and its slope in each score. Regression's errors are Gaussian."""
    loss, truth, n_rows = problem.loss, problem.truth, problem.effective_rows
    derivatives = np.empty((*added.shape, 2))
    mean = loss.differentiate(truth, problem.start + added, derivatives, True)
    slopes = -n_rows * derivatives[..., 0] * (1 / problem.n_rows if truth.shares is None else truth.shares)
    if problem.target.n_classes:
        return n_rows * mean / loss.factor, slopes
    variance = mean + LEAST_VARIANCE
    return n_rows / 2 * math.log(variance), slopes / variance
