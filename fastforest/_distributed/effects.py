"""Level effects for boosting, from the totals of cells: a level's rows in one fold, on one side of a slope.

A cell then counts as one heavy row, whose residual is the mean of its rows'.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastforest._effects.fitting import (
    BOOSTING,
    N_FOLDS,
    ROWS_PER_UNSEEN,
    Category,
    Residuals,
    fit_residuals,
    is_missing_code,
    many_level_features,
)
from fastforest._effects.shrinkage import predict_pilot, slope_column, target_scores
from fastforest._effects.table import Effect, LevelEffects
from fastforest._engine.data.specs import LevelEffect, Target
from fastforest._engine.tree import UNSEEN
from fastforest._input.schema import Schema, Values
from fastforest._model.levels import FEW_LEVELS

# Below the median of the slope's column, at it or missing, and above it.
N_SIDES = 3
# Missing values are spread over so many levels' cells, enough to test whether they have an effect.
MISSING_LEVELS = 64


class Cells:
    """What a sample settles: the categories of many levels, the pilot model, and the columns for slopes."""

    def __init__(self, schema: Schema, values: Values, target: Target) -> None:
        self.schema, self.sample = schema, target
        # The sample may lack most of the levels.
        by_keys = [] if schema.n_levels is None else np.flatnonzero(schema.n_levels > FEW_LEVELS).tolist()
        self.features = sorted({*by_keys, *many_level_features(schema, values, slice(None))})
        self.slopes: dict[int, tuple[int, float]] = {}
        # Those of the categories that are searched by level.
        self.n_levels = None if schema.n_levels is None else schema.n_levels.copy()
        if self.n_levels is None or not self.features:
            return
        self.n_levels[self.features] = 0
        residuals, self.pilot = fit_residuals(schema, values, target, self.features, None)
        others = [at for at in range(schema.n_features) if at not in self.features]
        for feature in self.features:
            category = Category(schema, feature, values[:, feature], residuals)
            for *_, left in category.mean_models():
                place = slope_column(
                    category.units, left, category.known.weights, category.known.other_columns
                )
                if place is not None:
                    self.slopes[feature] = others[place], np.nanmedian(values[:, others[place]])
                    break

    def describe(self, values: Values) -> dict[str, NDArray[Any]]:
        """Return all that the effects need of some rows."""
        if not self.features:
            return {}
        sides = np.ones((len(values), len(self.features)), np.int8)
        for own, feature in zip(sides.T, self.features, strict=True):
            if feature in self.slopes:
                column, median = self.slopes[feature]
                own += (values[:, column] > median).view(np.int8) - (values[:, column] < median).view(np.int8)
        pilot = predict_pilot(self.pilot, values).T.astype(np.float32)
        return {"codes": values[:, self.features].astype(np.float32), "sides": sides, "pilot": pilot}

    def deal(self, rows: Mapping[str, Any], seed: int) -> list[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
        """Return, for each category, the training rows' cells and which of the rows count as unseen."""
        random, dealt = np.random.default_rng(seed), []
        for at, feature in enumerate(self.features):
            column, codes = self.schema.column(feature), rows["codes"][:, at]
            sizes = [[N_FOLDS], [MISSING_LEVELS], [ROWS_PER_UNSEEN]]
            folds, spread, unseen = random.integers(sizes, size=(3, len(codes)))
            is_missing = is_missing_code(column, codes)
            levels = np.where(is_missing, len(column.keys) + spread, codes).astype(np.intp)
            dealt.append(
                ((levels * N_FOLDS + folds) * N_SIDES + rows["sides"][:, at], (unseen == 0) & ~is_missing)
            )
        return dealt

    def add_up(self, rows: Mapping[str, Any], target: Target, seed: int) -> list[pd.DataFrame]:
        """Return, for each category, its cells' rows, weights, and weighted residuals of each score."""
        ones = np.ones(len(target.values))
        weights = ones if target.weights is None else np.maximum(target.weights, 1e-12)
        residuals = target_scores(target, None, self.sample) - rows["pilot"].T
        amounts = pd.DataFrame(np.column_stack([ones, weights, *(weights * residuals)]))
        return [amounts.groupby(cells).sum() for cells, _ in self.deal(rows, seed)]

    def fit(self, totals: Sequence[pd.DataFrame]) -> "CellEffects":
        """Return the effects, given what `add_up` gives for all the training rows."""
        described, by_feature, random = dict(self.schema.described), {}, np.random.default_rng(0)
        for feature, own in zip(self.features, totals, strict=True):
            levels, folds, sides = np.unravel_index(own.index, (2**32, N_FOLDS, N_SIDES))
            counts, weights, *sums = own.to_numpy().T
            columns = [sides.astype(np.float64)] if feature in self.slopes else []
            means = [total / weights for total in sums]
            residuals = Residuals(np.arange(len(own)), weights / weights.mean(), means, columns, folds)
            codes = np.where(levels < len(self.schema.column(feature).keys), levels, np.nan)
            category = Category(self.schema, feature, codes, residuals)
            # Steps are a share of one row's noise, which is larger than that of a fold's mean.
            rows_per_unit = counts[~np.isnan(codes)].sum() / max(len(category.units.levels), 1)
            recipe = BOOSTING._replace(
                step_share=BOOSTING.step_share * rows_per_unit**0.5, masks_levels=False
            )
            by_feature[feature], described[feature] = category.effects(recipe, random)
        n_scores = totals[0].shape[1] - 2 if totals else 1
        effects = LevelEffects(replace(self.schema, described=described), by_feature, n_scores, True)
        return CellEffects(self, effects, [own.index.to_numpy() for own in totals])


def merge_totals(parts: Sequence[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    """Add up what `Cells.add_up` gave for several blocks."""
    return [pd.concat(own).groupby(level=0).sum() for own in zip(*filter(None, parts), strict=True)]


class CellEffects:
    """Effects that have a place for each cell, where a learner needs one for each row."""

    def __init__(self, cells: Cells, effects: LevelEffects, numbers: list[NDArray[np.intp]]) -> None:
        self.cells, self.effects, self.numbers = cells, effects, numbers

    def of_training(self, rows: Mapping[str, Any], seed: int) -> LevelEffects:
        """Return the effects of training rows, each from the other folds."""
        dealt = self.cells.deal(rows, seed)
        places = [
            numbers.searchsorted(cells) for numbers, (cells, _) in zip(self.numbers, dealt, strict=True)
        ]
        return self._with_rows(
            lambda at, own: np.where(dealt[at][1], own.unseen_place, own.row_places[places[at]])
        )

    def of_others(self, rows: Mapping[str, Any], is_recoded: bool = False) -> LevelEffects:
        """Return the effects that other rows get at prediction. If `is_recoded`, the new schema read them."""

        def find_places(at: int, own: LevelEffect) -> NDArray[Any]:
            codes = rows["codes"][:, at]
            if not is_recoded:
                codes = np.where(np.isnan(codes), self.effects.schema.column(own.feature).missing_code, codes)
            of_levels = np.append(own.level_places, np.uint32(UNSEEN))
            places = of_levels[np.fmin(codes, len(own.level_places)).astype(np.intp)]
            return np.where(places == UNSEEN, own.unseen_place, places)

        return self._with_rows(find_places)

    def _with_rows(self, find_places: Callable[[int, LevelEffect], NDArray[Any]]) -> LevelEffects:
        by_feature = {
            feature: [
                Effect(score, [own._replace(row_places=find_places(at, own))]) for score, (own,) in effects
            ]
            for at, (feature, effects) in enumerate(self.effects.by_feature.items())
        }
        return replace(self.effects, by_feature=by_feature)
