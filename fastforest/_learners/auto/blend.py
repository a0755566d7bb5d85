"""The members' weights, fitted to their out-of-fold scores. That also calibrates the probabilities."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import rankdata

from fastforest._input.targets.weights import Groups
from fastforest._learners.auto.folds import Problem
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._model.links import EPSILON

# Penalties, in units of log likelihood, on unequal weights and on a sum other than 1. Without the second,
# a small table whose classes are separable would get ever larger weights.
EQUALITY_PENALTY, SUM_PENALTY = 3.0, 30.0
# A member of less weight is not worth the time to grow it and to predict with it.
LEAST_WEIGHT = 0.08
# On pure noise, the chosen rounds and weights seem to gain this much log likelihood about one time in ten.
CHANCE_GAIN = 4.0
# A larger gain leaves nothing to shrink, so no other test is needed.
DECISIVE_GAIN = 100.0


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
    weights = np.zeros(len(scores))
    while is_kept.any():
        blend = _most_likely(problem, scores[is_kept])
        if blend.weights.min() >= LEAST_WEIGHT:
            gain = _evidence(problem, blend.combine(scores[is_kept]))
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


def _evidence(problem: Problem, scores: Floats) -> float:
    """Return the gain in log likelihood by which out-of-fold scores show that they predict the target.

    Weights are left out, and ranks are tried too, so that a few heavy or extreme rows cannot hide a signal.
    """
    rows = slice(None) if problem.target.weights is None else problem.target.weights > 0
    fitted = np.delete(np.arange(len(scores)), list(problem.loss.idle))
    both = scores[fitted][:, rows], problem.residuals(problem.truth)[fitted][:, rows]
    groups = None if problem.groups is None else problem.groups[rows]
    gain = _grouped_gain(*both, groups)
    if gain > DECISIVE_GAIN:
        return gain
    return max(gain, _grouped_gain(rankdata(both[0], axis=1), rankdata(both[1], axis=1), groups))


def _grouped_gain(scores: Floats, targets: Floats, groups: Groups | None) -> float:
    """Add the gains between and within groups. Between them, a group is one observation however large."""
    if groups is None:
        return _correlation_gain(scores, targets, scores.shape[1])
    sizes = np.bincount(groups)
    means = [np.array([np.bincount(groups, own) / sizes for own in table]) for table in (scores, targets)]
    within = scores - means[0][:, groups], targets - means[1][:, groups]
    n_within = len(groups) - len(sizes) + 1
    return _correlation_gain(means[0], means[1], len(sizes)) + _correlation_gain(*within, n_within)


def _correlation_gain(scores: Floats, targets: Floats, n_rows: int) -> float:
    """Return what a straight line with a positive slope gains over a constant. The scores are pooled."""
    scores, targets = (own - own.mean(axis=1, keepdims=True) for own in (scores, targets))
    if (covariance := (scores * targets).sum()) <= EPSILON:
        return 0.0
    unexplained = 1 - covariance**2 / ((scores**2).sum() * (targets**2).sum())
    return -len(scores) * max(n_rows - 2, 0) / 2 * math.log(max(unexplained, EPSILON))
