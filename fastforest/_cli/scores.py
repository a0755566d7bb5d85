"""How well a model that `fit` has made does on rows that it did not learn from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.metrics import root_mean_squared_error

from fastforest import RandomSurvivalForest
from fastforest._cli.output import counted, log, section
from fastforest._estimator.base import r_squared
from fastforest._input.columns.unseen import deferred_warnings
from fastforest._input.messages import caught_warnings

FOLDS = 5
# A fold of this many rows gives an accuracy to within about 0.03, so the other folds are not fitted.
ENOUGH_ROWS = 1000


def score_lines(model: Any, X: Any, y: NDArray[Any], sample_weight: Any) -> list[str]:
    """Return the model's score beside that of a constant guess. Rows count by their weights."""
    if isinstance(model, RandomSurvivalForest):
        if np.isnan(concordance := getattr(model, "oob_score_", np.nan)):
            return ["", "Score: none. No rows that can be compared were out of bag."]
        table = [("model", f"concordance {concordance:.3f}"), ("baseline", "concordance 0.500 (by chance)")]
        return section("Score, out of bag", table)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    try:
        if hasattr(model, "oob_score_"):
            rows, predicted, how = _out_of_bag(model, weights)
        else:
            rows, predicted, how = _cross_validated(model, X, y, sample_weight)
    except ValueError as error:  # The model is fitted, though a fold of a small table may be refused.
        return ["", f"Score: none. {error}"]
    if is_classifier(model):
        classes, codes = np.unique(y, return_inverse=True)
        guess = classes[np.bincount(codes, weights).argmax()]
        always = repr(str(guess))
    else:
        guess = np.average(y, weights=weights)
        always = f"the mean, {guess:.6g}"
    score = _metrics(model, y[rows], predicted, weights[rows])
    baseline = _metrics(model, y[rows], np.full(len(rows), guess), weights[rows])
    title = f"{'Score' if sample_weight is None else 'Weighted score'} on {counted(len(rows), 'row')}, {how}"
    return section(title, [("model", score), ("baseline", f"{baseline} (always {always})")])


def _out_of_bag(model: Any, weights: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any], str]:
    values = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_[:, np.newaxis]
    if not len(rows := np.flatnonzero(~np.isnan(values[:, 0]) & (weights > 0))):
        raise ValueError("No row was out of bag.")
    predicted = model.classes_[values[rows].argmax(axis=1)] if is_classifier(model) else values[rows, 0]
    return rows, predicted, "out of bag" if hasattr(model, "oob_score") else "out of fold"


def _cross_validated(model: Any, X: Any, y: Any, weights: Any) -> tuple[NDArray[np.intp], NDArray[Any], str]:
    rows = np.random.default_rng(0).permutation(len(y) if weights is None else np.flatnonzero(weights))
    if len(rows) < FOLDS:
        raise ValueError("There are too few rows to hold any out.")
    # Dealing the rows out in the order of their targets stratifies the folds.
    rows = rows[np.argsort(y[rows], kind="stable")]
    folds = [rows[first::FOLDS] for first in range(1 if len(rows) >= FOLDS * ENOUGH_ROWS else FOLDS)]
    how = f"by {FOLDS}-fold cross-validation" if folds[1:] else "held out"
    log(f"Scoring it on {counted(sum(map(len, folds)), 'row')}, {how}")
    predicted = []
    with caught_warnings(), deferred_warnings():  # The fit on every row gave those that are about the file.
        for held in folds:
            kept = np.setdiff1d(rows, held)
            fitted = clone(model).fit(X.take(kept), y[kept], None if weights is None else weights[kept])
            outputs = fitted.predict(X.take(held)).reshape(len(held), -1)
            predicted.append(outputs[:, (outputs.shape[1] - 1) // 2])  # Of several quantiles, the middle one.
    return np.concatenate(folds), np.concatenate(predicted), how


def _metrics(model: Any, truth: NDArray[Any], predicted: Any, weights: NDArray[Any]) -> str:
    if not is_classifier(model):
        error = f"RMSE {root_mean_squared_error(truth, predicted, sample_weight=weights):.6g}"
        r2 = round(r_squared(truth, predicted, weights), 3) + 0
        return f"{error}, R2 {r2:.3f}" if np.ptp(truth) else error
    right = weights * (truth == predicted)
    accuracy = f"accuracy {right.sum() / weights.sum():.3f}"
    if not hasattr(model, "sampling_strategy"):
        return accuracy
    # A balanced forest gives up accuracy on purpose, and by that alone would seem worse than the baseline.
    codes = np.unique(truth, return_inverse=True)[1]
    recalls = np.bincount(codes, right) / np.bincount(codes, weights)
    return f"{accuracy}, balanced accuracy {recalls.mean():.3f}"
