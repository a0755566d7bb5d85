"""Fitting and predicting on a Dask cluster. It needs the `dask` extra."""

import inspect
from typing import Any, TypeVar

from fastforest._distributed import prediction
from fastforest._distributed.fitting import Fit, find_client
from fastforest._estimator.base import Estimator, check_model
from fastforest._estimator.checks import is_integer
from fastforest._learners.bagged.base import Bagged

__all__ = ["fit", "predict", "predict_proba", "score_samples"]

_Ensemble = TypeVar("_Ensemble", bound=Bagged)


def fit(
    model: _Ensemble,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    client: Any = None,
    max_rows_per_worker: int | None = None,
    **fit_params: Any,
) -> _Ensemble:
    """Fit a forest, extra trees or bagging, with its members shared out among a cluster's workers.

    The model does not depend on the partitions, on the number of workers or on whether some die. If the fit
    fails or is interrupted, a model fitted earlier stays as it was.

    Parameters
    ----------
    model : random forest, extra trees or bagging
        It is fitted in place. Its `n_jobs` counts among each worker's threads, and None uses them all.
    X : Dask frame or 2-D Dask array, or any table that ``model.fit`` takes
        The training table.
    y : Dask series, frame or array, or any target that ``model.fit`` takes
        Matched with the rows of `X` by position. Its partitions need not line up with those of `X`.
    sample_weight : Dask series or array, or array-like, optional
        A weight for each row, also by position.
    client : distributed.Client, optional
        The cluster. By default, the current client.
    max_rows_per_worker : int, optional
        If `X` has no more rows than this, or it is None, every worker gets the whole table, and the model
        is the one that ``model.fit`` gives, bit for bit. Otherwise each member learns from one of several
        uniform samples of this many rows, and no worker gets the whole table.
    **fit_params
        The other arguments of ``model.fit``, such as `groups`. They need the whole table.

    Returns
    -------
    model
        The same object, now an ordinary fitted model that has no more need of the cluster.

    Raises
    ------
    ValueError
        If the table must be sampled, but `oob_score` or anything else needs all its rows in one place.
    """
    check_model(model)
    if not isinstance(model, Bagged):
        raise TypeError(
            f"Only the members of a forest, extra trees or bagging can be grown apart, and a "
            f"{type(model).__name__} is none of them. Fit it on one machine; distributed.predict takes it."
        )
    if not type(model).fit.__module__.startswith("fastforest."):
        raise TypeError(
            f"{type(model).__name__} has a fit of its own, which distributed.fit would not run. "
            "Pass the fastforest class that it derives from."
        )
    if not (max_rows_per_worker is None or (is_integer(max_rows_per_worker) and max_rows_per_worker >= 1)):
        raise ValueError(
            f"max_rows_per_worker is {max_rows_per_worker!r}, but must be an integer of at least 1 or None."
        )
    given = {"X": X, "y": y, "sample_weight": sample_weight, **fit_params}
    inspect.signature(model.fit).bind(**given)
    model._check_fit()
    given = {name: data for name, data in given.items() if name not in fit_params or data is not None}
    max_rows = None if max_rows_per_worker is None else int(max_rows_per_worker)
    return model._adopt_members(Fit(model, given, find_client(client)).run(max_rows))


def predict(model: Estimator, X: Any) -> Any:
    """Predict lazily, partition by partition. Nothing is computed until the result is.

    Parameters
    ----------
    model : any fitted fastforest model
        It is copied, so fitting it again does not change the result.
    X : Dask frame or 2-D Dask array, or any table that ``model.predict`` takes
        The rows to predict.

    Returns
    -------
    Dask series, frame or array
        For a Dask frame, a series called "prediction" with its index and partitions; with several outputs,
        a frame whose columns are numbered. For any other table, an array shaped like ``model.predict``'s.
    """
    return prediction.predict_lazily(check_model(model), X, "predict")


def predict_proba(model: Estimator, X: Any) -> Any:
    """Predict class probabilities lazily, partition by partition.

    Parameters
    ----------
    model : any fitted fastforest classifier
        It is copied, so fitting it again does not change the result.
    X : Dask frame or 2-D Dask array, or any table that ``model.predict_proba`` takes
        The rows to predict.

    Returns
    -------
    Dask frame or array, or a list with one for each output
        For a Dask frame, a frame with its index and partitions, whose columns are `classes_`. For any other
        table, an array of shape (n_rows, n_classes).
    """
    model = check_model(model)
    if not (classes := model._fitted.classes):
        raise TypeError(f"This {type(model).__name__} has no classes to give probabilities of. Use predict.")
    shares = prediction.predict_lazily(model, X, "predict_proba")
    return prediction.name_classes(shares, classes)


def score_samples(model: Estimator, X: Any) -> Any:
    """Score how ordinary each row is, lazily, partition by partition. The lower, the odder.

    Parameters
    ----------
    model : fitted IsolationForest
        It is copied, so fitting it again does not change the result.
    X : Dask frame or 2-D Dask array, or any table that ``model.score_samples`` takes
        The rows to score.

    Returns
    -------
    Dask series or array
        For a Dask frame, a series called "score" with its index and partitions. For any other table, an
        array of shape (n_rows,).
    """
    model = check_model(model)
    if not hasattr(model, "score_samples"):
        raise TypeError(
            f"This {type(model).__name__} has no anomaly scores. Use predict, or an IsolationForest."
        )
    return prediction.predict_lazily(model, X, "score_samples")
