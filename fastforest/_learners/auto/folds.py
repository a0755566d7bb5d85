"""The training table as every member sees it, and its folds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.fitting import Recipe, fit_effects, many_level_features, without_absent_classes
from fastforest._effects.table import LevelEffects
from fastforest._engine.data.specs import Rules, Target
from fastforest._input.schema import Schema, Values
from fastforest._input.targets.weights import Groups, count_units, eligible_rows, number_groups
from fastforest._learners.ensemble.base import member_seed
from fastforest._learners.gradient_boosting.losses import (
    Floats,
    Loss,
    WeightedTarget,
    make_loss,
    usual_loss,
    weighted,
)
from fastforest._learners.gradient_boosting.rows import RowSubset, divide_rows
from fastforest._model.tables import by_rows

# Errors of a thousandth of the target's spread count as a perfect fit, which more trees need not improve.
LEAST_VARIANCE = 1e-6


class Training(NamedTuple):
    """Rows to train on, and the level effects of just those rows."""

    rows: RowSubset
    effects: LevelEffects


class Fold(NamedTuple):
    """What a fold trains on, the positions and values of its held-out rows, and its trees' seed."""

    training: Training
    held: NDArray[np.intp]
    held_values: Values
    seed: int


@dataclass(frozen=True)
class Problem:
    """What the members learn from."""

    schema: Schema
    values: Values
    # Before the members see it, it is standardised in regression, and the usual weight is made 1.
    target: Target
    groups: Groups | None
    # Those that follow from the table and the constraints. Each member adds its own.
    rules: Rules
    # At most the number of groups, or rows, of positive weight.
    n_folds: int
    n_threads: int

    @property
    def n_rows(self) -> int:
        """The number of rows, including any of weight zero."""
        return len(self.target.values)

    @cached_property
    def loss(self) -> Loss:
        """The squared error, or the log loss."""
        n_classes = sum(self.target.n_classes)
        loss = make_loss(usual_loss(n_classes), n_classes, n_threads=self.n_threads)
        if n_classes:
            loss.keep_classes(np.bincount(self.target.values[:, 0], self.target.weights, n_classes) > 0)
        return loss

    @cached_property
    def effective_rows(self) -> float:
        """The number of equally weighted rows that would hold as much evidence (Kish, 1965)."""
        return self.n_rows if self.truth.shares is None else float(1 / np.square(self.truth.shares).sum())

    @cached_property
    def truth(self) -> WeightedTarget:
        """The target, as the loss reads it."""
        return weighted(self.target.values[:, 0].astype(np.float64), self.target.weights)

    @cached_property
    def start(self) -> Floats:
        """The best constant scores, of shape (width, 1). Every member adds to these, in every fold."""
        return self.loss.baseline(self.truth)[:, np.newaxis]

    @cached_property
    def _many_level_features(self) -> list[int]:
        """Those of the whole table. A fold has fewer levels, but must treat them as the final fit will."""
        weights = self.target.weights
        return many_level_features(self.schema, self.values, slice(None) if weights is None else weights > 0)

    def residuals(self, truth: WeightedTarget) -> Floats:
        """Return what the starting scores leave of some rows' targets, or of each class's indicator."""
        return self.loss.derivatives(truth, self.start.repeat(len(truth.y), axis=1))[..., 0]

    def misfit(self, added: Floats) -> float:
        """Return the negative log likelihood of the starting scores plus these."""
        return self._log_likelihood_units(self.loss.mean(self.truth, self.start + added))

    def misfit_and_slopes(self, added: Floats) -> tuple[float, Floats]:
        """Return `misfit`, and its slope in each score of each row."""
        derivatives, shares = np.empty((*added.shape, 2)), self.truth.shares
        mean_loss = self.loss.differentiate(self.truth, self.start + added, derivatives, True)
        factors = self.effective_rows * (1 / self.n_rows if shares is None else shares)
        variance = 1.0 if self.target.n_classes else mean_loss + LEAST_VARIANCE
        return self._log_likelihood_units(mean_loss), derivatives[..., 0] * (-factors / variance)

    def _log_likelihood_units(self, mean_loss: float) -> float:
        if self.target.n_classes:
            return self.effective_rows * mean_loss / self.loss.factor
        # Errors are taken to be Gaussian, with the variance that is observed.
        return self.effective_rows * math.log(mean_loss + LEAST_VARIANCE) / 2

    def training(self, recipe: Recipe, seed: int, kept: NDArray[np.bool_] | None = None) -> Training:
        """Return the rows of positive weight, or just those of them that are `kept`."""
        target = self.target
        if kept is not None:
            target = replace(
                target, weights=np.where(kept, 1.0 if target.weights is None else target.weights, 0)
            )
        rows, _ = divide_rows(self.values, target, None)
        if self.target.weights is None:  # Unweighted rows take faster paths.
            rows = rows._replace(target=replace(rows.target, weights=None))
        groups = self.groups if self.groups is None or rows.indices is None else self.groups[rows.indices]
        effects = fit_effects(
            self.schema, rows.values, rows.target, recipe, seed, groups, self._many_level_features
        )
        return Training(rows._replace(values=effects.recoded(rows.values)), effects)

    def folds(self, recipe: Recipe, seed: int) -> Iterator[Fold]:
        """Yield folds that hold each row out once."""
        assigned = stratified_folds(self.target, self.groups, self.n_folds, seed)
        for fold in range(self.n_folds):
            training, held = self.training(recipe, seed, assigned != fold), np.flatnonzero(assigned == fold)
            held_values = training.effects.recoded(by_rows(self.values)[held])
            yield Fold(training, held, held_values, member_seed(seed, fold))


def stratified_folds(target: Target, groups: Groups | None, n_folds: int, seed: int) -> NDArray[np.intp]:
    """Return each row's fold. A group stays whole, and rows of weight zero move no other row.

    Groups, or single rows, are sorted by size and target and then dealt out in turn, so the folds are alike.
    """
    n_rows, eligible = len(target.values), eligible_rows(target.weights)
    units = number_groups(np.arange(n_rows), eligible) if groups is None else groups
    n_units, rows = count_units(units, n_rows, eligible)[1], slice(None) if eligible is None else eligible
    y = without_absent_classes(target.take(rows)).values[:, 0]
    sizes, totals = np.bincount(units[rows]), np.bincount(units[rows], y)
    order = np.lexsort((np.random.default_rng(seed).permutation(n_units), totals, sizes))
    folds = np.arange(units.max() + 1) % n_folds
    folds[order] = np.arange(n_units) % n_folds  # Units of weight zero are numbered last, and keep theirs.
    return folds[units]
