"""What `TreeExplainer` explains, as a function of a model's scores."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor

from fastforest._estimator.state import FittedState
from fastforest._input.messages import listing
from fastforest._input.targets.labels import find_labels, label_list
from fastforest._input.targets.values import read_labels, read_numbers
from fastforest._model.links import ClassLink, Floats, Link, Logistic, compute_numpy

# Takes scores of any shape, and targets that broadcast against them. Only a loss reads those.
Transform: TypeAlias = Callable[[Floats, Any], Floats]

MODEL_OUTPUTS = ("raw", "probability", "predict_proba", "predict", "score_samples", "log_loss")
# Between scores that are closer than this, a difference of outputs is mostly rounding, so it is taken wider.
SHORTEST_STEP = 1e-6


def transform_for(model: Any, model_output: str) -> Transform | None:
    """Return the way from a model's one score to this output, or None if the scores are the output."""
    link, width = model._fitted.aggregation.link, model._fitted.aggregation.width
    if model_output == "raw":
        return None
    if model_output == "log_loss":
        if isinstance(link, Logistic):
            return lambda scores, y: np.logaddexp(0, (1 - 2 * y) * _log_odds(link, scores))
        if not is_regressor(model) or width > 1:
            raise ValueError(
                "model_output='log_loss' takes a boosted classifier of two classes, or a regressor of one "
                "output. Use model_output='raw'."
            )
        return lambda scores, y: (_predictions(link, scores) - y) ** 2
    linked = {  # The names of what the link gives.
        "probability": is_classifier(model),
        "predict_proba": is_classifier(model),
        "predict": is_regressor(model),
        "score_samples": hasattr(model, "score_samples"),
    }
    if not linked[model_output]:
        offered = listing(["raw", *filter(linked.get, linked)])
        raise ValueError(f"model_output is {model_output!r}, but this {type(model).__name__} has {offered}.")
    if type(link) is Link:
        return None
    if width > 1:
        raise ValueError(
            f"model_output={model_output!r} cannot be shared out for this model, since each of its "
            f"{width} outputs depends on all of its scores. Use model_output='raw'."
        )
    return lambda scores, y: _predictions(link, scores)


def read_targets(state: FittedState, y: Any, n_rows: int) -> Floats:
    """Return a column of the numbers, or of the classes' codes, that a loss compares the scores with."""
    if y is None:
        raise ValueError("model_output='log_loss' needs each row's target. Pass y beside X.")
    if state.classes:
        (labels, *_), codes = read_labels(y, n_rows)
        known = find_labels(labels, state.classes[0])
        if unknown := label_list(labels[known < 0]):
            raise ValueError(f"y has classes that the model never saw: {listing(unknown)}.")
    targets = codes if state.classes else read_numbers(y, n_rows)
    if targets.shape[1] != 1:
        raise ValueError(f"y has {targets.shape[1]} columns, but the model has one output.")
    return np.asarray(known[codes] if state.classes else targets, np.float64)


def slopes(transform: Transform, scores: Floats, background_scores: Floats, targets: Any) -> Floats:
    """Return the output's change for a unit of score, from each background row to each row."""
    low, high = np.minimum(scores, background_scores), np.maximum(scores, background_scores)
    widening = np.where(high - low < SHORTEST_STEP, SHORTEST_STEP + np.spacing(np.abs(low)), 0)
    low, high = low - widening, high + widening
    return np.ascontiguousarray((transform(high, targets) - transform(low, targets)) / (high - low))


def _log_odds(link: ClassLink, scores: Floats) -> Floats:
    return link.inverse(compute_numpy, scores) / link.temperature


def _predictions(link: Link, scores: Floats) -> Floats:
    """Return a prediction for each score. Of two classes, it is the second's probability."""
    return link.to_predictions(scores.reshape(-1, 1)).reshape(scores.size, -1)[:, -1].reshape(scores.shape)
