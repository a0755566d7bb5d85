"""The members' weights, fitted to their out-of-fold scores. That also calibrates the probabilities."""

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
# On pure noise, choosing the rounds and the weights gains this much log likelihood about one time in ten.
CHANCE_GAIN = 3.0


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
            gain = problem.misfit(zeros) - problem.misfit(blend.combine(scores[is_kept]))
            shrinkage = 1 - (CHANCE_GAIN / max(gain, CHANCE_GAIN)) ** 2
            weights[is_kept] = blend.weights
            return Blend(shrinkage * weights, shrinkage * blend.shifts)
        is_kept[np.flatnonzero(is_kept)[blend.weights.argmin()]] = False
    return Blend(weights, np.zeros(problem.loss.width))


def _most_likely(problem: Problem, scores: Floats) -> Blend:
    n_members, width = scores.shape[:2]

    def objective(variables: Floats) -> tuple[float, Floats]:
        weights, shifts = blend = Blend(variables[:n_members], variables[n_members:])
        misfit, slopes = problem.misfit_and_slopes(blend.combine(scores))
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
