"""The pilot: a small booster on the other columns, whose residuals are all that a level may explain."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, SurvivalTarget, Target
from fastforest._engine.data.survival import rank_outcomes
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


def sample_rows(n_rows: int) -> NDArray[np.intp]:
    """Return evenly spread rows, at steps that no period in the table can match."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort((np.arange(SAMPLE_ROWS) * GOLDEN_RATIO % 1 * n_rows).astype(np.intp))


def target_scores(target: Target, most: int | None) -> list[Floats]:
    """Return the target as numbers: one for each output, or for each class of three or more.

    If those would be more than `most`, return that many random mixtures of them.
    """
    if isinstance(target, SurvivalTarget):
        return [rank_outcomes(target).scores[:, 0]]
    outputs: list[NDArray[Any]] = [y if target.n_classes else _with_log_tails(y) for y in target.values.T]
    widths = [count if count > 2 else 1 for count in target.n_classes] or [1] * len(outputs)
    pairs = list(zip(outputs, widths, strict=True))
    if most is None or sum(widths) <= most:
        return [1.0 * (y if width == 1 else y == label) for y, width in pairs for label in range(width)]
    random, mixtures = np.random.RandomState(0), np.zeros((most, len(target.values)))
    for y, width in pairs:
        factors = random.standard_normal((most, width))
        mixtures += factors * y if width == 1 else factors[:, y]
    return list(mixtures)


def _with_log_tails(y: NDArray[Any]) -> Floats:
    """Return the target in units of its usual spread, and its logarithm far out, so that no outlier rules."""
    distances = y - np.median(y)
    sizes = np.abs(distances[distances != 0])
    if not len(sizes):
        return distances
    return np.arcsinh(distances / max(2 * np.median(sizes), 1e-100 * sizes.max()))


def pilot_residuals(
    values: Any, n_levels: NDArray[np.int32], many: list[int], scores: list[Floats], weights: Floats
) -> list[Floats]:
    """Return what the features other than `many` leave of each score."""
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
    booster = HistogramBooster(
        RankedTable(sample, 1, False, n_levels, N_BINS), weights[rows], rules, Bags(), 1
    )
    found = []
    for score in scores:
        centred = score - np.average(score, weights=weights)
        residuals, trees = centred[rows], []
        for _ in range(N_ROUNDS):
            trees.append(booster.grow(np.column_stack([residuals, residuals]), False, 0))
            booster.add_to(residuals, leaf_values(trees[-1]), -LEARNING_RATE)
        found.append(centred - LEARNING_RATE * Ensemble(trees).sum_leaves(values, 1)[:, 0])
    return found
