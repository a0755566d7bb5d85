"""Which rows boosting trains on, and which it holds out to know when to stop."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.fitting import BOOSTING, fit_effects
from fastforest._effects.table import LevelEffects
from fastforest._engine.data.specs import Target
from fastforest._input.schema import Schema
from fastforest._learners.gradient_boosting.losses import Floats, WeightedTarget, weighted
from fastforest._model.tables import by_rows


class RowSubset(NamedTuple):
    """A part of the training table, all of positive weight. `indices` is None if it is the whole."""

    indices: NDArray[np.intp] | None
    values: Any
    target: Target
    truth: WeightedTarget

    def weights(self) -> Floats:
        """Return the rows' weights, which are ones if none were given."""
        return np.ones(len(self.truth.y)) if self.target.weights is None else self.target.weights

    def of(self, scores: Floats) -> Floats:
        """Return a copy of these rows' scores, given the whole table's, or one column for all rows."""
        own = scores if self.indices is None or scores.shape[1] == 1 else scores[:, self.indices]
        return np.array(np.broadcast_to(own, (len(own), len(self.truth.y))), order="C")


def divide_rows(
    values: Any, target: Target, held_share: float | None, seed: int, turning_off: str
) -> tuple[RowSubset, RowSubset | None]:
    """Return the rows to train on and any held out. Those of weight zero are in neither.

    An integer `held_share` is a number of rows. `turning_off` is the setting that an error advises.
    """
    weights = target.weights
    kept = None if weights is None or weights.all() else np.flatnonzero(weights)
    if held_share is None:
        return _take(values, target, kept), None
    from sklearn.model_selection import train_test_split  # Slow to import, and seldom needed.

    kept = np.arange(len(target.values)) if kept is None else kept
    codes = target.values[kept, 0] if target.n_classes else None
    advice = f"Change validation_fraction, add rows, or set {turning_off}."
    try:
        training, held = train_test_split(kept, test_size=held_share, random_state=seed, stratify=codes)
    except ValueError as error:
        raise ValueError(f"Early stopping cannot hold out rows: {str(error).rstrip('.')}. {advice}") from None
    if codes is not None and len(np.unique(target.values[training])) < len(np.unique(codes)):
        raise ValueError(f"Early stopping would hold out every row of a class. {advice}")
    return _take(values, target, np.sort(training)), _take(values, target, np.sort(held))


def with_effects(
    schema: Schema, training: RowSubset, held: RowSubset | None, seed: int
) -> tuple[LevelEffects, RowSubset, RowSubset | None]:
    """Return the level effects of the training rows, and both parts of the table as their schema has them."""
    effects = fit_effects(schema, training.values, training.target, BOOSTING, seed)
    training = training._replace(values=effects.recoded(training.values))
    return effects, training, held and held._replace(values=effects.recoded(held.values))


def _take(values: Any, target: Target, indices: NDArray[np.intp] | None) -> RowSubset:
    if indices is not None:
        values, target = by_rows(values)[indices], target.take(indices)
    y = np.ascontiguousarray(target.values[:, 0], np.float64)
    return RowSubset(indices, values, target, weighted(y, target.weights))
