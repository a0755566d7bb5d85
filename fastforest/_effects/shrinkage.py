"""Whether a category's levels differ, and by how much: a mixed model of a pilot model's residuals.

The pilot is a small booster on the other columns, so a level explains only what they leave unexplained.
A row has a gradient g, its weight times its residual, and a Hessian h, its weight. With G and H a level's
sums, its effect is G / (H + ridge). The ridge is the variance of the noise over that of the true effects.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, SurvivalTarget, Target, rank_outcomes
from fastforest._engine.histograms.booster import HistogramBooster
from fastforest._engine.predict.predictor import Ensemble
from fastforest._model.nodes import leaf_values

Floats: TypeAlias = NDArray[np.float64]

# A weaker pilot leaves the other columns' work to the levels. A stronger one starts to fit single levels,
# through the columns that are constant within them.
N_ROUNDS, LEARNING_RATE, N_LEAVES, LEAF_ROWS, N_BINS = 20, 0.3, 8, 10, 16
# So small a model gains nothing from more rows.
SAMPLE_ROWS = 2**13
GOLDEN_RATIO = (5**0.5 - 1) / 2

# Levels differ if they do by this many standard errors. At two, one noise column in thirty would pass.
SIGNIFICANCE = 3
# A slope is the best of many columns', so it needs more, and must explain this share of the residuals.
SLOPE_SIGNIFICANCE, SLOPE_SHARE = 8, 0.1
# The columns are screened for slopes on a sample of at least this many levels.
SCREENED_LEVELS = 32


def sample_rows(n_rows: int) -> NDArray[np.intp]:
    """Return evenly spread rows, at steps that no period in the table can match."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort((np.arange(SAMPLE_ROWS) * GOLDEN_RATIO % 1 * n_rows).astype(np.intp))


def target_scores(target: Target, most: int | None, sample: Target | None = None) -> list[Floats]:
    """Return the target as numbers: one for each output, or for each class of three or more.

    If those would be more than `most`, return that many random mixtures of them. If the target is part of a
    table, a `sample` of the whole sets the unit.
    """
    if isinstance(target, SurvivalTarget):
        return [rank_outcomes(target).scores[:, 0]]
    outputs = list(target.values.T)
    if not target.n_classes:
        outputs = list(map(_with_log_tails, outputs, (sample or target).values.T))
    widths = [count if count > 2 else 1 for count in target.n_classes] or [1] * len(outputs)
    pairs = list(zip(outputs, widths, strict=True))
    if most is None or sum(widths) <= most:
        return [1.0 * (y if width == 1 else y == label) for y, width in pairs for label in range(width)]
    random, mixtures = np.random.RandomState(0), np.zeros((most, len(target.values)))
    for y, width in pairs:
        factors = random.standard_normal((most, width))
        mixtures += factors * y if width == 1 else factors[:, y]
    return list(mixtures)


def _with_log_tails(y: NDArray[Any], sample: NDArray[Any]) -> Floats:
    """Return the target in units of the sample's usual spread, with logarithmic tails to limit outliers."""
    middle = np.median(sample)
    sizes = np.abs(sample[sample != middle] - middle)
    if not len(sizes):
        return np.asarray(y - middle)
    return np.arcsinh((y - middle) / max(2 * np.median(sizes), 1e-100 * sizes.max()))


def fit_pilot(
    values: Any, n_levels: Any, many: list[int], scores: list[Floats], weights: Floats
) -> list[Ensemble]:
    """Return, for each centred score, a model of the features other than `many`."""
    rows, n_levels = sample_rows(len(values)), n_levels.copy()
    sample = values[rows]
    sample[:, many] = n_levels[many] = 0
    rules = Rules(
        "gradients",
        max_features=values.shape[1],
        shuffle_features=False,
        max_leaf_nodes=N_LEAVES,
        min_samples_leaf=LEAF_ROWS,
        order_levels_once=True,
    )
    table = RankedTable(sample, 1, False, n_levels, N_BINS)
    booster = HistogramBooster(table, weights[rows], rules, Bags(), 1)
    found = []
    for score in scores:
        residuals, trees = score[rows], []
        for _ in range(N_ROUNDS):
            trees.append(booster.grow(np.column_stack([residuals, residuals]), False, 0))
            booster.add_to(residuals, leaf_values(trees[-1]), -LEARNING_RATE)
        found.append(Ensemble(trees))
    return found


def predict_pilot(pilot: list[Ensemble], values: Any) -> Floats:
    """Return the pilot's predictions, with a row for each score."""
    return LEARNING_RATE * np.array([model.sum_leaves(values, 1)[:, 0] for model in pilot])


class Units:
    """A category's rows, in units that are independent evidence: rows, or a group's rows of one level.

    `codes` has each row's level, and `levels` each unit's. If there are groups, `of_rows` has each row's
    unit, and `groups` each unit's group.
    """

    def __init__(self, codes: NDArray[np.intp], n_levels: int, groups: NDArray[np.uint32] | None) -> None:
        self.codes, self.n_levels, self.levels = codes, n_levels, codes
        self.of_rows = self.groups = None
        if groups is not None:
            pairs, self.of_rows = np.unique(groups.astype(np.intp) * n_levels + codes, return_inverse=True)
            self.groups, self.levels = np.divmod(pairs, n_levels)

    def totals(self, by_row: Floats) -> Floats:
        """Add up the rows' amounts for each unit."""
        return by_row if self.of_rows is None else sums(self.of_rows, by_row)

    def by_level(self, by_unit: Floats) -> Floats:
        """Add up the units' amounts for each level."""
        return sums(self.levels, by_unit, self.n_levels)


def sums(bins: NDArray[np.intp], amounts: Floats, n_bins: int = 0) -> Floats:
    """Add up the amounts in each bin."""
    return np.asarray(np.bincount(bins, amounts, n_bins), np.float64)


class MixedModel(NamedTuple):
    """The mixed model of one score."""

    # g, h, G, H: the sums of each unit, and of each level.
    g: Floats
    h: Floats
    G: Floats
    H: Floats
    # variance, noise: the variance of the true effects, and that of a residual around its level's effect.
    variance: float = 0.0
    noise: float = 0.0
    # The first of those in standard errors.
    z: float = 0.0

    def effects(self, less_g: Floats | float = 0.0, less_h: Floats | float = 0.0) -> Floats:
        """Return the levels' effects, perhaps with some of their sums left out."""
        ridge = max(self.noise / self.variance, 1e-9) if self.variance > 0 else math.inf
        return (self.G - less_g) / (self.H - less_h + ridge)


def fit_model(units: Units, g: Floats, h: Floats) -> MixedModel:
    """Fit by the method of moments: two units of one level covary by the variance of the effects."""
    g, h = units.totals(g), units.totals(h)
    G, H, squares = units.by_level(g), units.by_level(h), units.by_level(g * g)
    # Dividing by H keeps one large level from outweighing all the others.
    per_weight = 1 / np.maximum(H, 1e-100)
    products = ((G * G - squares) * per_weight).sum()
    pairs = ((H * H - units.by_level(h * h)) * per_weight).sum()
    # The variance of `products` if levels do not differ. It holds even if some rows are noisier than others.
    error = 2 * ((squares * squares - units.by_level(np.square(g * g))) * per_weight * per_weight).sum()
    if not (pairs > 0 and error > 0):
        return MixedModel(g, h, G, H)
    within = np.square(g - h * (G * per_weight)[units.levels]).sum()
    return MixedModel(g, h, G, H, products / pairs, within / pairs, products / math.sqrt(error))


def fit_means(units: Units, residuals: list[Floats], weights: Floats) -> list[MixedModel]:
    """Return each score's model. They are tested together, since one of many would pass by chance."""
    models = [fit_model(units, weights * residual, weights) for residual in residuals]
    rows = sample_rows(len(weights))
    sample = np.array([residual[rows] for residual in residuals])
    sample /= np.maximum(np.sqrt(np.square(sample).sum(axis=1, keepdims=True)), 1e-100)
    # Two scores' statistics correlate as the square of their residuals' correlation.
    error = math.sqrt(np.square(np.einsum("ik,jk->ij", sample, sample)).sum())
    differ = sum(model.z for model in models) > SIGNIFICANCE * max(error, 1)
    return models if differ else [model._replace(variance=0.0) for model in models]


def slope_column(units: Units, g: Floats, weights: Floats, columns: list[Floats]) -> int | None:
    """Return the place of the column on which the levels' slopes differ most, if they explain much.

    This finds a target that rises with x in some levels and falls in others. `g` is net of the mean effects.
    """
    stride = min(len(g) // SAMPLE_ROWS, units.n_levels // SCREENED_LEVELS) + 1
    rows = np.flatnonzero((np.arange(units.n_levels) % stride == 0)[units.codes])
    rows = rows[sample_rows(len(rows))]
    codes, sampled = units.codes[rows], g[rows]
    per_weight = 1 / np.maximum(sums(codes, weights[rows]), 1e-100)
    best, most = None, SLOPE_SHARE * (sampled * sampled / weights[rows]).sum()
    for place, column in enumerate(columns if most else ()):
        if (sides := _sides(column[rows])).any():
            own = sampled * sides
            products = np.square(sums(codes, own)) - sums(codes, own * own)
            if (gain := (products * per_weight).sum() / np.square(sides).mean()) > most:
                best, most = place, gain
    return best


def fit_slopes(units: Units, g: Floats, weights: Floats, columns: list[Floats]) -> MixedModel | None:
    """Return the model of the levels' slopes on their `slope_column`, if they plainly differ."""
    if (best := slope_column(units, g, weights, columns)) is None:
        return None
    sides = _sides(columns[best])
    model = fit_model(units, g * sides, weights * sides * sides)
    return model if model.z > SLOPE_SIGNIFICANCE else None


def _sides(column: Floats) -> Floats:
    """Return 1 above the median, -1 below it and 0 for the other rows, less the mean of that."""
    middle = np.count_nonzero(column == column) // 2
    median = np.partition(column, middle)[middle]
    sides = (column > median).view(np.int8) - (column < median).view(np.int8)
    return sides - sides.mean()


def missing_effect(residuals: Floats, weights: Floats, is_missing: NDArray[np.bool_]) -> float:
    """Return the mean residual of the missing rows, where the others' is zero; or 0 if it may be chance."""
    if not is_missing.any():
        return 0.0
    g = weights * residuals
    missing, others = (g[rows] / weights[rows].sum() for rows in (is_missing, ~is_missing))
    error = math.sqrt(np.square(missing).sum() + np.square(others).sum())
    return float(missing.sum()) if abs(missing.sum()) > SIGNIFICANCE * error else 0.0
