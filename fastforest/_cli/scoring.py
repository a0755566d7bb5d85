"""Fitting a model, and scoring it on rows that it did not learn from."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from fastforest._cli.messages import counted, log
from fastforest._input.columns.unseen import uncounted
from fastforest._input.messages import caught_warnings

# One row in so many is held out when there is no out-of-bag estimate.
HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Evaluation:
    """Predictions for rows that were not learned from, beside the constant that knows only the target."""

    how: str
    truth: NDArray[Any]
    predicted: NDArray[Any]
    baseline: Any


def fit_and_evaluate(model: Any, X: Any, y: NDArray[Any], weights: Any) -> Evaluation | None:
    """Fit `model` on every row, and return an evaluation of it. None if there are too few rows for one."""
    out_of_bag = getattr(model, "oob_score", False)
    evaluation = None if out_of_bag else _held_out(model, X, y, weights)
    log(f"Fitting {type(model).__name__} on {counted(len(y), 'row')}")
    model.fit(X, y, weights)
    return _out_of_bag(model, y) if out_of_bag else evaluation


def _held_out(model: Any, X: Any, y: NDArray[Any], weights: Any) -> Evaluation | None:
    n_held = len(y) // HELD_OUT_ONE_IN
    if not n_held:
        return None
    order = np.random.default_rng(0).permutation(len(y))
    held, kept = np.sort(order[:n_held]), np.sort(order[n_held:])
    baseline = _baseline(model, y[kept])
    if is_classifier(model) and (y[kept] == baseline).all():
        return None
    log(f"Fitting {type(model).__name__} on {counted(len(kept), 'row')}, to score it on the other {n_held:,}")
    with caught_warnings():  # The fit on every row gives those that are about the file.
        first = clone(model).fit(X.take(kept), y[kept], None if weights is None else weights[kept])
        with uncounted():
            predicted = first.predict(X.take(held))
    if predicted.ndim > 1:  # Of several quantiles, the middle one is scored.
        predicted = predicted[:, (predicted.shape[1] - 1) // 2]
    return Evaluation("held out", y[held], predicted, baseline)


def _out_of_bag(model: Any, y: NDArray[Any]) -> Evaluation | None:
    values = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_[:, np.newaxis]
    scored = ~np.isnan(values[:, 0])
    if not scored.any():
        return None
    predicted = model.classes_[values.argmax(axis=1)] if is_classifier(model) else values[:, 0]
    return Evaluation("out of bag", y[scored], predicted[scored], _baseline(model, y))


def _baseline(model: Any, y: NDArray[Any]) -> Any:
    return Counter(y.tolist()).most_common(1)[0][0] if is_classifier(model) else y.mean()
