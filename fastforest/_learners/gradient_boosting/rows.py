"""Which rows boosting trains on, and which it holds out to know when to stop."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._effects.fitting import BOOSTING, fit_effects
from fastforest._effects.table import LevelEffects
from fastforest._engine.data.specs import Target
from fastforest._estimator.checks import is_integer
from fastforest._input import cells
from fastforest._input.schema import Schema
from fastforest._input.targets.values import MAX_TARGET
from fastforest._learners.gradient_boosting.losses import Floats, WeightedTarget, weighted
from fastforest._model.tables import by_rows


class RowSubset(NamedTuple):
    """A part of the training table, all of positive weight. `indices` is None if it is the whole.

    `offsets` has a row for each score.
    """

    indices: NDArray[np.intp] | None
    values: Any
    target: Target
    truth: WeightedTarget
    offsets: Floats | None

    def weights(self) -> Floats:
        """Return the rows' weights, which are ones if none were given."""
        return np.ones(len(self.target.values)) if self.target.weights is None else self.target.weights

    def start(self, scores: Floats) -> Floats:
        """Return these rows' first scores, given the whole table's without offsets, or one column for all."""
        own = scores if self.indices is None or scores.shape[1] == 1 else scores[:, self.indices]
        own = own if self.offsets is None else own + self.offsets
        return np.array(np.broadcast_to(own, (len(own), len(self.target.values))), order="C")


def divide_rows(
    values: Any, target: Target, offsets: Floats | None, held_share: float | None = None, seed: int = 0
) -> tuple[RowSubset, RowSubset | None]:
    """Return the rows to train on and any held out. Those of weight zero are in neither.

    An integer `held_share` is a number of rows.
    """

    def take(indices: NDArray[np.intp] | None) -> RowSubset:
        rows = slice(None) if indices is None else indices
        own = target.take(rows)
        y = np.ascontiguousarray(own.values[:, 0] if own.values.shape[1] == 1 else own.values.T, np.float64)
        table = values if indices is None else by_rows(values)[indices]
        return RowSubset(
            indices, table, own, weighted(y, own.weights), None if offsets is None else offsets[:, rows]
        )

    weights = target.weights
    kept = None if weights is None or weights.all() else np.flatnonzero(weights)
    if held_share is None:
        return take(kept), None
    kept = np.arange(len(target.values)) if kept is None else kept
    is_held = _hold_out(len(kept), target.values[kept, 0] if target.n_classes else None, held_share, seed)
    return take(kept[~is_held]), take(kept[is_held])


def _hold_out(n_rows: int, codes: NDArray[Any] | None, share: float, seed: int) -> NDArray[np.bool_]:
    """Return which rows to hold out: class by class if each is large enough, and never all of a class."""
    from sklearn.model_selection import train_test_split  # Slow to import, and seldom needed.

    is_held, n_held = np.zeros(n_rows, bool), share if is_integer(share) else math.ceil(share * n_rows)
    codes = np.zeros(n_rows, np.intp) if codes is None else codes
    sizes = np.bincount(codes)
    sizes = sizes[sizes > 0]
    if n_held < n_rows:
        is_stratified = sizes.min() > 1 and 1 < len(sizes) <= min(n_held, n_rows - n_held)
        classes = codes if is_stratified else None
        is_held[
            train_test_split(np.arange(n_rows), test_size=share, random_state=seed, stratify=classes)[1]
        ] = True
    for code in np.setdiff1d(codes[is_held], np.flatnonzero(np.bincount(codes, ~is_held))):
        is_held[(codes == code).argmax()] = False
    if not is_held.any():
        raise ValueError(
            f"Early stopping cannot hold out rows: validation_fraction={share} of {n_rows} would leave none "
            "to train on, or a class with none. Change it, add rows, or turn early stopping off."
        )
    return is_held


def read_offsets(given: ArrayLike | None, n_rows: int, width: int, n_classes: int) -> Floats | None:
    """Return each row's offset, with a row for each score. In regression, one column may serve all scores."""
    if given is None:
        return None
    values = cells.as_floats(cells.as_array(given, "offset"), "offset").astype(np.float64)
    shapes = [(n_rows, width)] + ([(n_rows,)] if width == 1 or not n_classes else [])
    if values.shape not in shapes:
        wanted = " or ".join(map(str, shapes[::-1]))
        raise ValueError(f"offset has shape {values.shape}, but must have {wanted}: a score for each row.")
    values = values.reshape(n_rows, -1)
    if (is_wrong := ~(np.abs(values) <= MAX_TARGET)).any():
        raise ValueError(
            f"offset must be finite, but holds {values[is_wrong][0]} (row {is_wrong.any(axis=1).argmax()}). "
            "Drop such rows, as one does those with no exposure."
        )
    return np.broadcast_to(values.T, (width, n_rows))


def with_effects(
    schema: Schema, training: RowSubset, held: RowSubset | None, target: Target, seed: int
) -> tuple[LevelEffects, RowSubset, RowSubset | None]:
    """Return the training rows' level effects on `target`, and both parts as their schema has them."""
    effects = fit_effects(schema, training.values, target, BOOSTING, seed)
    training = training._replace(values=effects.recoded(training.values))
    return effects, training, held and held._replace(values=effects.recoded(held.values))
