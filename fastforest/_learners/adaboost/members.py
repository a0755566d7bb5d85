"""One round of AdaBoost: fit a member, by the engine or by any estimator's `fit`, and reweight the rows.

Sums avoid BLAS, whose result depends on its threads and whose idle threads slow the grower's. No
ufunc casts an operand: NumPy crashes if it cannot allocate the buffer for that.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.fitting import ADABOOST, fit_effects
from fastforest._effects.table import CrossFittedTable
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target, check_heaviest
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._input.containers.table import take
from fastforest._input.schema import Schema, Values
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.values import read_labels
from fastforest._input.targets.weights import weigh_classes
from fastforest._learners.ensemble.base import seeded_clone
from fastforest._model.aggregation import tree_classes
from fastforest._model.tables import by_rows

# No row falls below this share of the total weight, from which it could never come back.
LEAST_SHARE = float(np.finfo(np.float64).eps)
# Reweighting puts the last member exactly at chance, and rounding must not let a copy of it pass.
CHANCE_MARGIN = 1e-12
# Whatever the learning rate, the members' weights add up to a finite number above zero.
LEAST_ESTIMATOR_WEIGHT, MOST_ESTIMATOR_WEIGHT = 1e-290, 1e290


class MemberScore(NamedTuple):
    """A member's error, and its weight, which is None if it is too weak to have one."""

    error: float
    estimator_weight: float | None


class RowWeights:
    """The rows' weights from round to round. They add up to `total`, and one that starts at zero stays so."""

    def __init__(self, given: NDArray[np.float64] | None, n_rows: int, *, keep_total: bool) -> None:
        check_heaviest(given)
        # Scaling by a power of two is exact, and lets even the tiniest sum be divided by.
        exponent = 0 if given is None else math.frexp(given.max())[1]
        self.values = np.ones(n_rows) if given is None else np.ldexp(given, -exponent)
        self.total = float(np.ldexp(self.values.sum(), exponent)) if keep_total else 1.0
        self._counted = None if given is None or given.all() else given > 0
        self._n_counted = n_rows if given is None else int(np.count_nonzero(given))
        least = LEAST_SHARE * self.total
        self._floor = least if self._counted is None else np.where(self._counted, least, 0.0)
        self._normalise()

    def samme_step(self, wrong: NDArray[np.bool_], n_classes: int, learning_rate: float) -> MemberScore:
        """Take a step of SAMME (Zhu, Zou, Rosset and Hastie, 2009)."""
        on_wrong = wrong.astype(np.float64)
        on_wrong *= self.values
        error = float(on_wrong.sum() / self.values.sum())
        if error == 0:
            return MemberScore(0.0, 1.0)
        if error >= 1 - 1 / n_classes - CHANCE_MARGIN:
            return MemberScore(error, None)
        estimator_weight = _bounded(learning_rate * (math.log((1 - error) / error) + math.log(n_classes - 1)))
        # Shrinking the right rows cannot overflow, as growing the wrong ones would.
        self.values *= math.exp(-estimator_weight)
        np.maximum(self.values, on_wrong, out=self.values)
        self._normalise()
        return MemberScore(error, estimator_weight)

    def r2_step(self, residuals: NDArray[np.float64], loss: str, learning_rate: float) -> MemberScore:
        """Take a step of AdaBoost.R2 (Drucker, 1997). `residuals` is overwritten."""
        losses = np.abs(residuals, out=residuals)
        if self._counted is not None:
            losses[~self._counted] = 0
        if (largest := losses.max()) == 0:
            return MemberScore(0.0, 1.0)
        if not largest < math.inf:
            raise ValueError(f"The estimator predicted {largest} for a training row. Boost another one.")
        losses /= largest
        if loss == "square":
            losses *= losses
        elif loss == "exponential":
            losses = -np.expm1(-losses)
        error = float((self.values * losses).sum() / self.total)
        if error >= 0.5 - CHANCE_MARGIN:
            return MemberScore(error, None)
        estimator_weight = _bounded(learning_rate * math.log((1 - error) / error))
        # The worst row keeps its weight, so the weights cannot all vanish.
        losses -= losses.max()
        losses *= estimator_weight
        self.values *= np.exp(losses, out=losses)
        self._normalise()
        return MemberScore(error, estimator_weight)

    def draw(self, seed: int) -> NDArray[Any]:
        """Return a bootstrap in ascending order, with each row drawn in proportion to its weight."""
        ends = np.cumsum(self.values)
        points = np.random.default_rng(seed).random(self._n_counted)
        points.sort()  # The search is several times faster in order.
        points *= ends[-1]
        return ends.searchsorted(points, side="right")

    def _normalise(self) -> None:
        self.values *= self.total / self.values.sum()
        np.maximum(self.values, self._floor, out=self.values)


# Takes the rows' weights and a seed, and returns a fitted member and its answers for the training rows.
FitMember: TypeAlias = Callable[[RowWeights, int], tuple[Any, NDArray[Any]]]


def _bounded(estimator_weight: float) -> float:
    return min(max(estimator_weight, LEAST_ESTIMATOR_WEIGHT), MOST_ESTIMATOR_WEIGHT)


def member_answers(member: Any, X: Any, classes: tuple[Labels, ...]) -> NDArray[Any]:
    """Return the predictions of another library's estimator, as class codes or numbers."""
    predicted = np.asarray(member.predict(X)).reshape(X.shape[0])
    if classes:
        return read_labels(predicted, len(predicted), classes)[1][:, 0]
    return predicted.astype(np.float64)


def tree_fitter(
    template: Any, schema: Schema, values: Values, target: Target, classes: tuple[Labels, ...], n_threads: int
) -> tuple[FitMember, Schema, Rules]:
    """Return a function that grows the trees that `template.fit` would, on a table that is ranked once."""

    def weighted(weights: NDArray[np.float64] | None) -> Target:
        if classes and template.class_weight is not None:
            codes = np.asarray(target.values, np.int32)
            weights = weigh_classes(template.class_weight, classes, codes, weights)
        return replace(target, weights=weights)

    # Ties go as in a single tree, but levels are ordered as in any ensemble.
    first_target = weighted(target.weights)
    rules = template._tree_rules(schema, first_target, in_ensemble=False)
    rules = replace(rules, order_levels_once=rules.algorithm == "cart")
    effects = fit_effects(schema, values, first_target, ADABOOST if rules.algorithm == "cart" else None)
    table = RankedTable(values, n_threads, rules.needs_values, template._n_levels(schema))
    table, cross_fitted = effects.ranked(table, n_threads), CrossFittedTable(by_rows(values), [effects])

    def grow(weights: RowWeights, seed: int) -> tuple[Tree, NDArray[Any]]:
        own = weights.values
        if not classes:
            own = np.bincount(weights.draw(seed), minlength=len(own)).astype(np.float64)
        (tree,) = grow_trees(table, weighted(own), rules, Bags(), tree_seeds(seed, 0, 1), n_threads)
        restated = cross_fitted.tree(tree)
        if classes:
            return tree, tree_classes(restated, rules.algorithm, cross_fitted.values, n_threads)
        return tree, Ensemble([restated]).sum_leaves(cross_fitted.values, n_threads)[:, 0]

    return grow, effects.schema, rules


def fit_clone(
    template: Any, X: Any, target: Target, classes: tuple[Labels, ...], weights: RowWeights, seed: int
) -> tuple[Any, NDArray[Any]]:
    """Return a copy of any estimator, fitted on the user's own table and labels, and its answers for them."""
    member = seeded_clone(template, seed)
    y: NDArray[Any] = target.values[:, 0]
    if classes:
        # It may keep the array, or scale it in place.
        member.fit(X, classes[0].take(y), sample_weight=weights.values.copy())
    else:
        # An estimator that learns row by row, or holds out its last rows, must not get them sorted.
        rows = np.random.default_rng([seed, 1]).permutation(weights.draw(seed))
        member.fit(take(X, rows), y[rows])
    return member, member_answers(member, X, classes)
