"""Each column's contribution to each prediction, and the model outputs that contributions can add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from fastforest._engine.explain.interventional import interventional_values
from fastforest._engine.explain.shapley import shapley_values
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import state_of
from fastforest._estimator.state import FittedState
from fastforest._input.messages import listing
from fastforest._input.schema import TableLike, Values
from fastforest._input.targets.labels import find_labels, label_list
from fastforest._input.targets.values import read_labels, read_numbers
from fastforest._model.aggregation import Aggregation, Mean, Sum
from fastforest._model.links import Floats, Link, Logistic, compute_numpy

MODEL_OUTPUTS = ("raw", "probability", "predict_proba", "predict", "score_samples", "log_loss")
# A finite difference over a shorter step than this is mostly rounding, so the step is widened.
SHORTEST_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Contributions:
    """What `shap_values` returns. The fields are keywords of ``shap.Explanation``.

    Attributes
    ----------
    values : ndarray
        Each column's contribution to each row's prediction.
    base_values : ndarray
        What each row's contributions are added to.
    feature_names : list of str
        The training table's columns.
    """

    values: Floats
    base_values: Floats
    feature_names: list[str]


def shap_values(model: Any, X: TableLike) -> Contributions:
    """Share each row's prediction among the columns, by exact path-dependent TreeSHAP.

    A row's values and its base value add up to `predict_proba`, or to `predict` in regression. In gradient
    boosting they add up to the raw score: `decision_function`, `predict`, or under the Poisson loss the
    logarithm of `predict`. In an isolation forest they add up to the mean path length, so a column that makes
    a row odd has a negative value. The work uses the model's `n_jobs`, on which the result does not depend.

    A column and its views, such as a date and its weekday, are one player, and get one value.

    Parameters
    ----------
    model : fitted model
        A single tree, a random forest, extra trees, bagging of fastforest's trees, gradient boosting, or an
        isolation forest.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The rows to explain, as `predict` takes them.

    Returns
    -------
    An object with these attributes:

    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_scores)
        The last axis is there if a prediction is several numbers, and follows `classes_` or the outputs. A
        classifier of several outputs has their classes end to end.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_scores)
        The trees' mean prediction, weighted by their training rows. It is the same for every row.
    feature_names : list of str
        The training table's columns, in the order of `values`.

    Raises
    ------
    ValueError
        For AdaBoost, for bagging of other estimators, and for boosting from an `init` estimator.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> explained = shap_values(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), [[1, 0]])
    >>> explained.base_values.round(9).tolist(), explained.values.round(9).tolist()
    ([6.0], [[5.0, -1.0]])
    """
    state, n_threads = explainable_state(model, "shap_values"), model._n_threads
    values, means = SummedTrees(state).path_dependent(state.encode(X, n_threads), n_threads)
    bases = np.tile(means, (len(values), 1))
    if not has_score_axis(state):
        values, bases = values[:, :, 0], bases[:, 0]
    return Contributions(values, bases, state.schema.column_names())


def explainable_state(model: Any, caller: str) -> FittedState:
    """Return the state of a model whose score is a weighted sum of its trees' outputs."""
    state = state_of(model, caller)
    if not isinstance(state.aggregation, Mean | Sum):
        raise ValueError(
            f"{caller} cannot explain an {type(model).__name__}, which takes a vote or a median of trees "
            "grown on reweighted rows. Use gradient boosting, or sklearn.inspection.permutation_importance."
        )
    if state.aggregation.init is not None:
        raise ValueError(
            f"{caller} cannot explain the part of the score that comes from this model's init, a "
            f"{type(state.aggregation.init).__name__}. Fit it with init=None."
        )
    return state


def has_score_axis(state: FittedState) -> bool:
    """Return whether a row has several scores. Probabilities have an axis even if there is one class."""
    return state.aggregation.width > 1 or (bool(state.classes) and not isinstance(state.aggregation, Sum))


class SummedTrees:
    """An aggregation as the weighted sums that the kernels explain: one, or one for each boosted score."""

    def __init__(self, state: FittedState, aggregation: Aggregation | None = None) -> None:
        aggregation = aggregation or state.aggregation
        self._column_of = state.schema.column_of
        trees, weights, width = aggregation.ensemble.trees, aggregation.weights, aggregation.width
        if isinstance(aggregation, Sum):
            self._sums = [(Ensemble(trees[at::width]), weights[at::width].copy()) for at in range(width)]
            self._baseline, self._first_slot = aggregation.baseline, 0
        else:
            self._sums, self._baseline = [(aggregation.ensemble, weights)], np.zeros(width)
            # What one of two classes gains, the other loses.
            self._first_slot = int(state.n_classes == (2,))

    def path_dependent(
        self, table: Values, n_threads: int, *, interactions: bool = False
    ) -> tuple[Floats, Floats]:
        """Return an encoded table's values, whose last axis is the scores', and each score's base."""
        shared = (table, self._column_of, self._first_slot, n_threads, interactions)
        explained = [shapley_values(trees, weights, *shared) for trees, weights in self._sums]
        values, means = zip(*explained, strict=True)
        return self._joined(values), self._baseline + np.concatenate(means)

    def interventional(
        self, table: Values, background: Values, n_threads: int, pair_weights: Floats | None = None
    ) -> Floats:
        """Return the mean of the values against each background row, each times its pair's weight."""
        shared = (table, self._column_of, self._first_slot, n_threads, background, pair_weights)
        return self._joined([interventional_values(trees, weights, *shared) for trees, weights in self._sums])

    def _joined(self, values: Sequence[Floats]) -> Floats:
        if self._first_slot:
            values = 0 - values[0], values[0]
        return values[0] if len(values) == 1 else np.concatenate(values, axis=-1)


def needs_transform(model: Any, model_output: str) -> bool:
    """Return whether an output is the `transform` of the model's one score, and not the scores themselves."""
    link, width = model._fitted.aggregation.link, model._fitted.aggregation.width
    if model_output == "log_loss":
        if not isinstance(link, Logistic) and (not is_regressor(model) or width > 1):
            raise ValueError(
                "model_output='log_loss' takes a boosted classifier of two classes, or a regressor of one "
                "output. Use model_output='raw'."
            )
        return True
    has_output = {
        "raw": True,
        "probability": is_classifier(model),
        "predict_proba": is_classifier(model),
        "predict": is_regressor(model),
        "score_samples": hasattr(model, "score_samples"),
    }
    if not has_output[model_output]:
        offered = listing([name for name, has in has_output.items() if has])
        raise ValueError(f"model_output is {model_output!r}, but this {type(model).__name__} has {offered}.")
    if (is_linked := model_output != "raw" and type(link) is not Link) and width > 1:
        raise ValueError(
            f"model_output={model_output!r} cannot be shared out for this model, since each of its "
            f"{width} outputs depends on all of its scores. Use model_output='raw'."
        )
    return is_linked


def transform(link: Link, scores: Floats, targets: Floats | None) -> Floats:
    """Return each score's prediction or, given targets, its loss. Of two classes, the second is predicted."""
    if targets is not None and isinstance(link, Logistic):
        return np.logaddexp(0, (1 - 2 * targets) * link.inverse(compute_numpy, scores) / link.temperature)
    predicted = link.to_predictions(scores.reshape(-1, 1)).reshape(*scores.shape, -1)[..., -1]
    return predicted if targets is None else (predicted - targets) ** 2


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


def slopes(link: Link, scores: Floats, background_scores: Floats, targets: Any) -> Floats:
    """Return the output's change for a unit of score, from each background row to each row."""
    low, high = np.minimum(scores, background_scores), np.maximum(scores, background_scores)
    widening = np.where(high - low < SHORTEST_STEP, SHORTEST_STEP + np.spacing(np.abs(low)), 0)
    low, high = low - widening, high + widening
    rise = transform(link, high, targets) - transform(link, low, targets)
    return np.ascontiguousarray(rise / (high - low))
