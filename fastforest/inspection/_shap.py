"""Each column's contribution to each prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._engine.explain.shapley import shapley_values
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import Schema, TableLike, Values
from fastforest._model.aggregation import Mean, Sum
from fastforest._model.links import Floats
from fastforest.inspection._models import state_of


@dataclass(frozen=True, eq=False)
class Contributions:
    """What `shap_values` returns. The fields are keywords of ``shap.Explanation``.

    Attributes
    ----------
    values : ndarray
        Each column's part in each row's prediction.
    base_values : ndarray
        What each row's parts are added to.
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
        The trees' mean answer, by the weight of their training rows. It is the same for every row.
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
    state, n_threads = explainable_state(model, "shap_values"), resolve_threads(model.n_jobs)
    values, means = contributions(state, state.encode(X, n_threads), n_threads)
    bases = np.tile(means, (len(values), 1))
    # Probabilities have an axis of classes even if there is only one.
    if len(means) == 1 and (isinstance(state.aggregation, Sum) or not state.classes):
        values, bases = values[:, :, 0], bases[:, 0]
    return Contributions(values, bases, state.schema.column_names())


def explainable_state(model: Any, caller: str) -> FittedState:
    """Return the state of a model whose answer is a weighted sum of its trees' answers."""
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


def contributions(state: FittedState, table: Values, n_threads: int) -> tuple[Floats, Floats]:
    """Return an encoded table's values, of shape (n_rows, n_columns, n_scores), and each score's base."""
    if isinstance(aggregation := state.aggregation, Sum):
        return _summed(aggregation, state.schema, table, n_threads)
    viewed = state.schema.viewed_columns
    if state.n_classes != (2,):
        return shapley_values(state.ensemble, aggregation.weights, table, n_threads, 0, viewed)
    # What one of two classes gains, the other loses.
    second, means = shapley_values(state.ensemble, aggregation.weights, table, n_threads, 1, viewed)
    return np.concatenate([0 - second, second], axis=2), means


def _summed(aggregation: Sum, schema: Schema, table: Values, n_threads: int) -> tuple[Floats, Floats]:
    width = aggregation.width
    values, bases = np.empty((table.shape[0], schema.n_columns, width)), aggregation.baseline.copy()
    for score in range(width):
        trees, weights = aggregation.ensemble.trees[score::width], aggregation.weights[score::width].copy()
        own, (mean,) = shapley_values(Ensemble(trees), weights, table, n_threads, 0, schema.viewed_columns)
        values[:, :, score] = own[:, :, 0]
        bases[score] += mean
    return values, bases
