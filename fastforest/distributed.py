"""Fitting and predicting on a Dask cluster. It needs the `dask` extra."""

import inspect
from typing import Any, TypeVar

from fastforest._distributed import prediction
from fastforest._distributed.arguments import Argument
from fastforest._distributed.bagged import BaggedFit
from fastforest._distributed.boosting import BoostingFit, check_boosting
from fastforest._distributed.cluster import find_client
from fastforest._distributed.isolation import fit_isolation
from fastforest._estimator.base import Estimator, check_model
from fastforest._estimator.checks import is_integer
from fastforest._estimator.docs import shorten_signatures
from fastforest._learners.bagged.base import Bagged
from fastforest._learners.gradient_boosting.hist import BaseHistBoosting
from fastforest._learners.isolation.estimators import IsolationForest

__all__ = ["fit", "predict", "predict_proba", "score_samples"]

_Ensemble = TypeVar("_Ensemble", bound=Bagged | BaseHistBoosting | IsolationForest)


def fit(
    model: _Ensemble,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    client: Any = None,
    max_rows_per_worker: int | None = None,
    **fit_params: Any,
) -> _Ensemble:
    """Fit histogram boosting, a forest, extra trees, bagging or an isolation forest on a Dask cluster.

    The model does not depend on the partitions, on the number of workers or on whether some die. If the fit
    fails or is interrupted, a model fitted earlier stays as it was.

    Parameters
    ----------
    model : histogram boosting, random forest, extra trees, bagging or IsolationForest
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
        The most rows that are gathered in one process: by default 65,536 for boosting, and otherwise all.
        If `X` has no more, the model is the one that ``model.fit`` gives, bit for bit. If it has, boosting
        chooses its bins on a sample and learns from every row, and each member of a forest learns from one
        of several samples of this size. An isolation forest gathers only the rows that its trees draw.
    **fit_params
        The other arguments of ``model.fit``. Boosting's `offset` and validation set may be Dask's too.
        A forest's, such as `groups`, need the whole table.

    Returns
    -------
    model
        The same object, now an ordinary fitted model that has no more need of the cluster.

    Raises
    ------
    ValueError
        If something needs all the rows in one place: a quantile loss, say, or `oob_score` on samples.
    """
    check_model(model)
    if not isinstance(model, Bagged | BaseHistBoosting | IsolationForest):
        raise TypeError(
            "distributed.fit takes histogram boosting, forests, extra trees, bagging and isolation forests. "
            f"A {type(model).__name__} is none of them. Fit it on one machine; distributed.predict takes it."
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
    given = {name: data for name, data in given.items() if name not in fit_params or data is not None}
    max_rows = None if max_rows_per_worker is None else int(max_rows_per_worker)
    if isinstance(model, BaseHistBoosting):
        monitor = given.pop("monitor", None)
        check_boosting(model, given, monitor)
    else:
        model._check_fit()
    client = find_client(client)
    arguments = {name: Argument(name, data, client) for name, data in given.items()}
    if isinstance(model, BaseHistBoosting):
        BoostingFit(model, arguments, client).run(max_rows, monitor)
    elif isinstance(model, IsolationForest):
        fit_isolation(model, arguments, client, max_rows)
    else:
        model._adopt_members(BaggedFit(model, arguments, client).run(max_rows))
    return model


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


shorten_signatures()
