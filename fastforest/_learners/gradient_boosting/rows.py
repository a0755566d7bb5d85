"""The rows that boosting trains on and holds out, and the scores that they start from."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from fastforest._effects.fitting import BOOSTING, fit_effects
from fastforest._effects.table import LevelEffects
from fastforest._engine.data.specs import Target
from fastforest._estimator.checks import is_integer
from fastforest._input import cells
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.values import MAX_TARGET
from fastforest._learners.gradient_boosting.losses import (
    CUSTOM,
    Floats,
    Loss,
    Poisson,
    SearchedLoss,
    WeightedTarget,
    make_loss,
    weighted,
)
from fastforest._learners.gradient_boosting.state import Boosting
from fastforest._model.tables import by_rows


class RowSubset(NamedTuple):
    """Some rows of the training table, all of positive weight. `indices` is None if it is the whole.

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
        own_offsets = None if offsets is None else offsets[:, rows]
        return RowSubset(indices, table, own, weighted(y, own.weights), own_offsets)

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
        _, held = train_test_split(np.arange(n_rows), test_size=share, random_state=seed, stratify=classes)
        is_held[held] = True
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
    schema: Schema, training: RowSubset, held: RowSubset | None, start: Floats, loss: Loss, seed: int
) -> tuple[LevelEffects, RowSubset, RowSubset | None]:
    """Return the training rows' level effects, and both sets of rows, encoded by the effects' schema."""
    effects = fit_effects(schema, training.values, effects_target(training, start, loss), BOOSTING, seed)
    training = training._replace(values=effects.recoded(training.values))
    return effects, training, held and held._replace(values=effects.recoded(held.values))


def effects_target(training: RowSubset, start: Floats, loss: Loss) -> Target:
    """Return what the levels' effects are fitted to: the target, or else its residuals at the start."""
    target, offsets = training.target, training.offsets
    if offsets is None and loss.name != CUSTOM:
        return target
    if offsets is not None and not loss.is_curved:
        return replace(target, values=target.values - offsets[: target.values.shape[1]].T)
    residuals = loss.derivatives(training.truth, training.start(start))[..., 0]
    return Target(np.ascontiguousarray(residuals.T), weights=target.weights)


def fit_initial(init: Any, X: TableLike, training: RowSubset) -> Any:
    """Return a copy of `init`, fitted on the training rows of X as it was passed, with classes as codes."""
    model, weights = clone(init, safe=False), training.target.weights
    if training.indices is not None:
        X = X.tocsr()[training.indices] if issparse(X) else _safe_indexing(X, training.indices)
    try:
        model.fit(X, training.target.values[:, 0], **({} if weights is None else {"sample_weight": weights}))
    except (TypeError, ValueError) as error:
        # A pipeline takes any keyword, so its signature would not show this.
        if weights is None or "sample_weight" not in str(error):
            raise
        raise ValueError(
            f"The initial estimator {type(init).__name__} does not support sample weights. "
            "Pass another init, or fit without sample_weight and class_weight."
        ) from error
    return model


def starting_scores(boosting: Boosting, X: TableLike, n_rows: int, n_classes: int) -> Floats:
    """Return the scores before any tree: a column for each row, or one for all."""
    if not boosting.has_estimator:
        return boosting.baseline[:, np.newaxis]
    model, loss = boosting.init, make_loss(boosting.loss, n_classes)
    given = np.asarray(model.predict_proba(X) if n_classes else model.predict(X), np.float64)
    codes = np.asarray(getattr(model, "classes_", range(n_classes)))
    is_valid = given.size == n_rows * max(len(codes), 1) and np.abs(given).max() <= MAX_TARGET
    has_known_classes = n_classes == 0 or len(codes) == n_classes or np.isin(codes, range(n_classes)).all()
    if not (is_valid and has_known_classes):
        wanted = "probability for each row and class" if n_classes else "number for each row"
        raise ValueError(f"init must predict one finite {wanted}, and {type(model).__name__} did not.")
    if isinstance(loss, Poisson) and given.min() <= 0:
        raise ValueError(
            f"init predicted {given.min()}, but loss='poisson' needs positive means. Pass another init."
        )
    if not n_classes:
        return loss.link.to_scores(given.reshape(n_rows)).T
    # A class whose rows all have weight zero is one that the estimator never saw.
    shares = np.zeros((n_rows, max(n_classes, 2)))
    shares[:, slice(n_classes) if len(codes) == n_classes else codes] = given.reshape(n_rows, -1)
    return loss.link.to_scores(shares).T


def constant_estimator(baseline: Floats, loss: Loss, n_columns: int, n_classes: int) -> Any:
    """Return one of scikit-learn's dummies, fitted to predict what the baseline does."""
    from sklearn.dummy import DummyClassifier, DummyRegressor  # Only `init_` needs them.

    prediction = loss.link.to_predictions(baseline[np.newaxis])
    if n_classes:
        X, codes = np.zeros((n_classes, n_columns)), np.arange(n_classes)
        return DummyClassifier(strategy="prior").fit(X, codes, prediction[0, :n_classes])
    settings = {"strategy": "quantile", "quantile": loss.level} if isinstance(loss, SearchedLoss) else {}
    return DummyRegressor(**settings).fit(np.zeros((1, n_columns)), prediction)
