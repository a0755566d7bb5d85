"""What `TreeExplainer` explains, as a function of a model's scores."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastforest._estimator.state import FittedState
from fastforest._input.labels import find_labels, label_list
from fastforest._input.messages import listing
from fastforest._input.targets import read_labels, read_numbers
from fastforest._model.links import ClassLink, Floats, Link, Logistic, compute_numpy

# Takes scores of any shape, and targets that broadcast against them. Only a loss reads those.
Transform: TypeAlias = Callable[[Floats, Any], Floats]

MODEL_OUTPUTS = ("raw", "probability", "predict_proba", "predict", "log_loss")
# Between scores that are closer than this, a difference of outputs is mostly rounding.
SHORTEST_STEP = 1e-6


def transform_for(state: FittedState, model_output: str) -> Transform | None:
    """Return the way from a model's one score to this output, or None if the scores are the output."""
    link, width = state.aggregation.link, state.aggregation.width
    if model_output == "raw":
        return None
    if model_output == "log_loss":
        if isinstance(link, Logistic):
            return lambda scores, y: np.logaddexp(0, (1 - 2 * y) * _log_odds(link, scores))
        if state.classes or width > 1:
            raise ValueError(
                "model_output='log_loss' takes a boosted classifier of two classes, or a regressor of one "
                "output. Use model_output='raw'."
            )
        return lambda scores, y: (_predictions(link, scores) - y) ** 2
    if bool(state.classes) == (model_output == "predict"):
        kind, instead = ("a classifier", "probability") if state.classes else ("not a classifier", "predict")
        raise ValueError(f"model_output is {model_output!r}, but the model is {kind}. Use {instead!r}.")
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
    steps = scores - background_scores
    is_short = np.abs(steps) <= (least := SHORTEST_STEP * np.maximum(np.abs(scores), 1))
    steps[is_short] = 1
    found = (transform(scores, targets) - transform(background_scores, targets)) / steps
    tangents = (transform(scores + least, targets) - transform(scores - least, targets)) / (2 * least)
    return np.ascontiguousarray(np.where(is_short, tangents, found))


def _log_odds(link: ClassLink, scores: Floats) -> Floats:
    return link.inverse(compute_numpy, scores) / link.temperature


def _predictions(link: Link, scores: Floats) -> Floats:
    """Return a prediction for each score. Of two classes, it is the second's probability."""
    return link.to_predictions(scores.reshape(-1, 1)).reshape(scores.size, -1)[:, -1].reshape(scores.shape)
