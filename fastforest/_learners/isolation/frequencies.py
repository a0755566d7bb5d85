"""A category as a number for isolation trees: the logarithm of each level's share of the whole table."""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.table import Effect, LevelEffects
from fastforest._engine.data.specs import LevelEffect
from fastforest._engine.grow.isolating_split import PLACES_PER_LOG
from fastforest._engine.tree import UNSEEN
from fastforest._input.columns.column import Column
from fastforest._input.schema import Schema, Values
from fastforest._input.series import Key
from fastforest._model.levels import FEW_LEVELS

# Among many levels, one with fewer rows than this, or a smaller share, counts as unseen. So names and
# identifiers are neither stored nor odd.
FEWEST_ROWS, LEAST_SHARE = 8, 2**-12
# The share whose place is zero, which is an unseen level's.
NO_SHARE = 2**-32


def level_frequencies(
    schema: Schema, values: Values, weights: NDArray[np.float64] | None, earlier: Schema | None
) -> LevelEffects:
    """Return the categories' frequencies as level effects, and recode `values` in place for their schema."""
    if schema.n_levels is None:
        return LevelEffects(schema)
    shares = np.ones(len(values)) if weights is None else weights / weights.max()
    shares /= shares.sum()
    least_share = max((FEWEST_ROWS - 0.5) / np.count_nonzero(shares), LEAST_SHARE)
    described, by_feature = dict(schema.described), {}
    for feature in np.flatnonzero(schema.n_levels).tolist():
        column, codes = schema.column(feature), values[:, feature]
        if np.isnan(codes).any() and column.can_have_missing_level and not schema.view(feature):
            column = column.with_missing_level()
            codes[np.isnan(codes)] = column.missing_code
        totals = _totals(codes, shares, column)
        if np.count_nonzero(totals) > FEW_LEVELS:
            fixed = earlier.column(feature).keys if earlier else ()
            column = _keeping_first(column, totals > least_share, fixed, codes)
            totals = _totals(codes, shares, column)
        described[feature] = column
        by_feature[feature] = [Effect(0, [LevelEffect(feature, _places(totals), 0, np.empty(0, np.uint16))])]
    return LevelEffects(replace(schema, described=described), by_feature)


def _totals(codes: Values, shares: NDArray[np.float64], column: Column) -> NDArray[np.float64]:
    n_levels = len(column.keys)
    return np.bincount(np.fmin(codes, n_levels).astype(np.intp), shares, n_levels)[:n_levels].astype(float)


def _keeping_first(
    column: Column, kept: NDArray[np.bool_], fixed: tuple[Key | None, ...], codes: Values
) -> Column:
    """Drop the other levels. These take the first codes that are not `fixed`, to keep trees' lists short."""
    found = [key for key in compress(column.keys, kept) if key is not None]
    short = replace(column, keys=fixed).with_levels(found)
    short = short.with_missing_level() if column.missing_is_level else short
    new_codes = np.array(
        [*(np.nan if key is None else short.code_of.get(key, np.nan) for key in column.keys), np.nan]
    )
    codes[:] = new_codes[np.fmin(codes, len(column.keys)).astype(np.intp)]
    dropped = [None] * (len(column.keys) - len(short.keys))
    return replace(short, keys=(*short.keys, *dropped), had_wide_keys=column.has_wide_keys and bool(dropped))


def _places(totals: NDArray[np.float64]) -> NDArray[np.uint32]:
    present = np.flatnonzero(totals)
    steps = np.rint(PLACES_PER_LOG * np.log(np.maximum(totals[present] / NO_SHARE, 1)))
    order, places = steps.argsort(kind="stable"), np.full(present.max(initial=-1) + 1, UNSEEN, np.uint32)
    # Equally common levels get neighbouring places, so that a cut can still separate them.
    places[present[order]] = steps[order] + np.arange(1, len(present) + 1)
    return places
