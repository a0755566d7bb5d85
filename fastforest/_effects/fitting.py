"""The effects of a training table's high-cardinality categories, cross-fitted for its own rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.shrinkage import (
    Floats,
    MixedModel,
    Units,
    fit_means,
    fit_pilot,
    fit_slopes,
    missing_effect,
    predict_pilot,
    sums,
    target_scores,
)
from fastforest._effects.table import Effect, LevelEffects
from fastforest._engine.data.specs import LevelEffect, Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import UNSEEN
from fastforest._input.columns.column import MISSING_KEYS, Column
from fastforest._input.schema import Schema, Values
from fastforest._model.levels import FEW_LEVELS

N_FOLDS = 5
# One training row in this many gets an effect of zero. From those the trees learn what to do with an unseen
# level, even where known levels almost determine the target.
ROWS_PER_UNSEEN = 5
# Places are 16-bit.
MOST_STEPS = 2**14

# Half as many levels as `FEW_LEVELS` are many too, if they have fewer rows than this each.
ROWS_PER_FEW_LEVEL = 20


class Folds(NamedTuple):
    """Each unit's cell, which is its level and its fold, and the rows that are treated as unseen."""

    cells: NDArray[np.intp]
    as_unseen: NDArray[np.intp]


def assign_folds(units: Units, random: np.random.Generator) -> Folds:
    """Assign a category's rows to folds at random, with each group in one fold."""
    draws = random.integers(N_FOLDS * ROWS_PER_UNSEEN, size=len(units.codes), dtype=np.uint16)
    if units.groups is None:
        folds = draws // ROWS_PER_UNSEEN
    else:
        folds = (random.permutation(units.groups.max() + 1) % N_FOLDS)[units.groups]
    return Folds(units.levels * N_FOLDS + folds, np.flatnonzero(draws % ROWS_PER_UNSEEN == 0))


class Grid:
    """The places of one model's effects, which are rounded to whole steps and counted from the least.

    A step is `step_share` of the noise's standard deviation. Finer ones would only let a tree memorise rows.
    `of_levels` has each level's place. `missing` is that of the effect of a missing value, and `unseen` that
    of zero.
    """

    def __init__(self, model: MixedModel, missing: float, step_share: float) -> None:
        effects = np.append(model.effects(), [missing, 0.0])
        noise = math.sqrt(model.noise / model.h.mean())
        self._model, self._step = model, max(step_share * noise, np.abs(effects).max() / MOST_STEPS, 1e-100)
        steps = np.rint(effects / self._step).astype(np.intp)
        places = (steps - steps.min()).astype(np.uint16)
        self.of_levels, (self.missing, self.unseen) = places[:-2], places[-2:].tolist()
        # A row takes the nearest place that is in use, so that no cut leaves a side that nothing can reach.
        used = np.flatnonzero(np.bincount(places))
        nearest = np.searchsorted(used[:-1] + used[1:], 2 * np.arange(used[-1] + 1))
        self._nearest, self.is_constant = used[nearest].astype(np.uint16), len(used) == 1

    def of_rows(self, units: Units, cells: NDArray[np.intp]) -> NDArray[np.uint16]:
        """Return each row's place, from its level's units in the other folds."""
        model, n_cells = self._model, units.n_levels * N_FOLDS
        own_g, own_h = (sums(cells, own, n_cells).reshape(-1, N_FOLDS).T for own in (model.g, model.h))
        steps = np.rint(model.effects(own_g, own_h).T / self._step + self.unseen)
        steps = steps.clip(0, len(self._nearest) - 1)
        places = self._nearest[steps.astype(np.intp).ravel()][cells]
        return places if units.of_rows is None else places[units.of_rows]


class Recipe(NamedTuple):
    """What a kind of learner needs of the effects."""

    # Effects are rounded to this share of the noise. The less a learner averages, the coarser they are.
    step_share: float
    # The number of random assignments to folds. Bagged trees rotate among them.
    n_repeats: int = 1
    # A tree searches the effects of all classes or outputs, mixed down to so many. With None, only its own.
    most_scores: int | None = 8
    # Whether some rows count as unseen. That is for growing trees, and not for scoring them.
    masks_levels: bool = True


SINGLE_TREE = Recipe(step_share=0.5)
ADABOOST = Recipe(step_share=0.2)
BOOSTING = Recipe(step_share=0.2, most_scores=None)
BAGGED = Recipe(step_share=0.025, n_repeats=5)
OUT_OF_BAG = BAGGED._replace(masks_levels=False)


def many_level_features(schema: Schema, values: Values, rows: NDArray[Any] | slice) -> list[int]:
    """Return the unordered categories that have many levels among these rows."""
    if schema.n_levels is None:
        return []
    found = []
    for feature in np.flatnonzero(schema.n_levels > FEW_LEVELS // 2).tolist():
        codes = values[rows, feature]
        known = codes[~is_missing_code(schema.column(feature), codes)].astype(np.intp)
        most = min(max(len(codes) // ROWS_PER_FEW_LEVEL, FEW_LEVELS // 2), FEW_LEVELS)
        if np.count_nonzero(np.bincount(known)) > most:
            found.append(feature)
    return found


def fit_effects(
    schema: Schema,
    values: Values,
    target: Target,
    recipe: Recipe | None,
    seed: int = 0,
    groups: NDArray[np.uint32] | None = None,
    many: Sequence[int] = (),
) -> LevelEffects:
    """Return a table's effects; with no recipe, as for ID3 and C4.5, none. The seed only sets the folds.

    `many` lists features that count as having many levels, however few these rows hold.
    """
    if recipe is None or schema.n_levels is None:
        return LevelEffects(schema)
    rows = slice(None) if target.weights is None or target.weights.all() else np.flatnonzero(target.weights)
    if not (many := sorted({*many, *many_level_features(schema, values, rows)})):
        return LevelEffects(schema)
    groups = None if groups is None else groups[rows]
    places = np.arange(len(values))[rows]
    # Boosting looks up each class's effects by its code.
    target = target.take(rows) if recipe.most_scores is None else without_absent_classes(target.take(rows))
    sample, _ = fit_residuals(schema, values[rows], target, many, recipe.most_scores)
    sample = sample._replace(rows=places, groups=groups)
    random, described, effects = np.random.default_rng(seed), dict(schema.described), {}
    for feature in many:
        category = Category(schema, feature, values[:, feature], sample)
        effects[feature], described[feature] = category.effects(recipe, random)
    n_variants = len(sample.residuals) if recipe.most_scores is None else recipe.n_repeats
    return LevelEffects(replace(schema, described=described), effects, n_variants, recipe.most_scores is None)


def without_absent_classes(target: Target) -> Target:
    """Return the target with only the classes that its rows have, numbered anew."""
    if not target.n_classes:
        return target
    numbers = [(np.bincount(codes) > 0).cumsum(dtype=np.int32) for codes in target.values.T]
    values = np.column_stack([own[codes] - 1 for own, codes in zip(numbers, target.values.T, strict=True)])
    return Target(values, tuple(int(own[-1]) for own in numbers), target.weights)


class Residuals(NamedTuple):
    """The rows of positive weight: their places in the table, and all that its categories share of them."""

    rows: NDArray[np.intp]
    weights: Floats
    residuals: list[Floats]
    other_columns: list[Floats]
    groups: NDArray[np.uint32] | None

    def take(self, kept: NDArray[np.intp]) -> "Residuals":
        residuals, columns = ([own[kept] for own in each] for each in (self.residuals, self.other_columns))
        groups = None if self.groups is None else self.groups[kept]
        return Residuals(self.rows[kept], self.weights[kept], residuals, columns, groups)


def fit_residuals(
    schema: Schema, values: Values, target: Target, many: list[int], most_scores: int | None
) -> tuple[Residuals, list[Ensemble]]:
    """Return what a pilot model leaves of some rows of positive weight, and that pilot."""
    weights = np.ones(len(values)) if target.weights is None else target.weights / target.weights.max()
    weights = np.maximum(weights, 1e-12)
    scores = [score - np.average(score, weights=weights) for score in target_scores(target, most_scores)]
    pilot = fit_pilot(values, schema.n_levels, many, scores, weights)
    residuals = list(scores - predict_pilot(pilot, values))
    others = [values[:, other] for other in range(schema.n_features) if other not in many]
    return Residuals(np.arange(len(values)), weights / weights.mean(), residuals, others, None), pilot


class Category:
    """One category of many levels. Its missing values are no level: they have at most one effect."""

    def __init__(self, schema: Schema, feature: int, codes: Floats, sample: Residuals) -> None:
        self.feature, self.column, self.sample = feature, schema.column(feature), sample
        # A view's missing values are its column's, which has the effect for them.
        self.fits_missing_effect = not schema.view(feature) and self.column.can_have_missing_level
        is_missing = is_missing_code(self.column, codes)
        self.codes, self.is_missing = np.where(is_missing, -1, codes).astype(np.intp), is_missing[sample.rows]
        self.known = sample.take(np.flatnonzero(~self.is_missing)) if self.is_missing.any() else sample
        self.units = Units(self.codes[self.known.rows], len(self.column.keys), self.known.groups)
        self.n_units = np.bincount(self.units.levels, minlength=self.units.n_levels)

    def effects(self, recipe: Recipe, random: np.random.Generator) -> tuple[list[Effect], Column]:
        """Return the effects, and the column, with a level for missing values if they have one."""
        grids = [(score, grid) for score, grid in self._grids(recipe.step_share) if not grid.is_constant]
        if not grids:
            return [], self.column
        differs = any(grid.missing != grid.unseen for _, grid in grids)
        column = self.column.with_missing_level() if differs else self.column
        repeats = [assign_folds(self.units, random) for _ in range(recipe.n_repeats)]
        if not recipe.masks_levels:
            repeats = [Folds(cells, as_unseen[:0]) for cells, as_unseen in repeats]
        return [Effect(score, list(self._placed(grid, column, repeats))) for score, grid in grids], column

    def mean_models(self) -> Iterator[tuple[float, MixedModel, Floats]]:
        """Yield each score's centre, the model of its levels' means, and the gradients that this leaves."""
        if self.n_units.max() <= 1:  # An identifier, or rows that are all missing.
            return
        weights, codes = self.known.weights, self.units.codes
        centres = [np.average(residuals, weights=weights) for residuals in self.known.residuals]
        centred = [
            residuals - centre for residuals, centre in zip(self.known.residuals, centres, strict=True)
        ]
        for centre, own, means in zip(centres, centred, fit_means(self.units, centred, weights), strict=True):
            yield centre, means, weights * (own - means.effects()[codes])

    def _grids(self, step_share: float) -> Iterator[tuple[int, Grid]]:
        """Yield, for each score, the grid of the levels' means and perhaps that of their slopes."""
        for score, (centre, means, left) in enumerate(self.mean_models()):
            missing = missing_effect(
                self.sample.residuals[score] - centre, self.sample.weights, self.is_missing
            )
            yield score, Grid(means, missing * self.fits_missing_effect, step_share)
            if slopes := fit_slopes(self.units, left, self.known.weights, self.known.other_columns):
                yield score, Grid(slopes, 0.0, step_share)

    def _placed(self, grid: Grid, column: Column, repeats: list[Folds]) -> Iterator[LevelEffect]:
        level_places = np.full(len(column.keys), UNSEEN, np.uint32)
        level_places[np.flatnonzero(self.n_units)] = grid.of_levels[self.n_units > 0]
        if not np.isnan(column.missing_code):
            level_places[int(column.missing_code)] = grid.missing
        # Rows that are missing or have no weight keep these places.
        plain = np.append(grid.of_levels, np.uint16(grid.missing))[self.codes]
        for cells, as_unseen in repeats:
            row_places = plain.copy()
            row_places[self.known.rows] = grid.of_rows(self.units, cells)
            row_places[self.known.rows[as_unseen]] = grid.unseen
            yield LevelEffect(self.feature, level_places, grid.unseen, row_places)


def is_missing_code(column: Column, codes: Floats) -> NDArray[np.bool_]:
    """Mark the missing cells, and those that hold the level that would stand for them, such as empty text."""
    return np.isnan(codes) | (codes == column.code_of.get(MISSING_KEYS.get(column.holds, np.nan), np.nan))
