"""Bagging through joblib, for members that the engine cannot grow.

A member is fitted on class codes, as in scikit-learn, since it need not take labels of every type.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set, Sized
from itertools import islice, starmap
from typing import Any, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed

from fastforest._engine.data.specs import Target
from fastforest._input.containers.table import take, take_cells
from fastforest._learners.ensemble.base import seeded_clone, takes_weights

Floats: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.uint32]
Positions: TypeAlias = NDArray[np.intp]
Params: TypeAlias = Mapping[str, Any]
# What one member says of a table, with a row for each of its rows.
Answer: TypeAlias = Callable[[Any, Any], Floats]

# A progress bar moves after this many fits for each worker. More would keep the workers busier.
FITS_PER_STEP = 2


def fit_member(
    estimator: Any, table: Any, target: Target, params: Params, seed: int, counts: Counts, columns: Positions
) -> Any:
    """Return a copy of the estimator, fitted on one bag of rows and some columns."""
    member, weights = seeded_clone(estimator, seed), target.weights
    y = target.values[:, 0] if target.values.shape[1] == 1 else target.values
    if takes_weights(member) and not _declines_weights(member):
        # With every row at hand, if only at weight zero, a member knows of every class.
        weighed = counts.astype(np.float64) if weights is None else counts * weights
        member.fit(_part(table, None, columns), y, sample_weight=weighed, **params)
        return member
    rows = np.repeat(np.arange(len(y)), counts if weights is None else _reweigh(counts, weights, seed))
    drawn = {name: take_cells(value, rows) for name, value in params.items() if _has_rows(value, len(y))}
    member.fit(_part(table, rows, columns), y[rows], **{**params, **drawn})
    return member


def _declines_weights(estimator: Any) -> bool:
    """Return whether metadata routing is on, and the estimator asks for no weights or for other ones."""
    if not get_config()["enable_metadata_routing"]:
        return False
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):
        return False
    return routing.fit.requests.get("sample_weight") not in (True, None, "sample_weight")


def _has_rows(value: Any, n_rows: int) -> bool:
    shape = getattr(value, "shape", (len(value),) if isinstance(value, Sized) else ())
    return tuple(shape[:1]) == (n_rows,) and not isinstance(value, str | bytes | Mapping | Set)


def _reweigh(counts: Counts, weights: Floats, seed: int) -> NDArray[np.intp]:
    """Share a bag's draws among its rows by count times weight, rounding up or down at random."""
    drawn = np.flatnonzero(counts)
    if np.ptp(weights[drawn]) == 0:
        return counts.astype(np.intp)
    marks = np.cumsum(counts[drawn] * (weights[drawn] / weights[drawn].max()))
    marks *= counts.sum() / marks[-1]
    marks[-1] = counts.sum()
    offset = np.random.default_rng(seed).random()
    repeats = np.zeros(len(counts), np.intp)
    repeats[drawn] = np.diff(np.floor(marks + offset), prepend=0)
    return repeats


def _part(table: Any, rows: Positions | None, columns: Positions) -> Any:
    is_whole = np.array_equal(columns, np.arange(table.shape[-1]))
    return take(table, rows, None if is_whole else columns)


def fit_all(
    calls: Iterator[Any], n_jobs: int | None, progress: Callable[[int], Any] | None
) -> tuple[Any, ...]:
    """Return the members of delayed calls to `fit_member`. joblib maps a large table into memory."""
    with Parallel(n_jobs) as parallel:
        if progress is None:
            return tuple(parallel(calls))
        members: list[Any] = []
        while step := list(islice(calls, FITS_PER_STEP * effective_n_jobs(n_jobs))):
            members += parallel(step)
            progress(len(members))
        return tuple(members)


def prediction(member: Any, X: Any, n_classes: int, params: Params, log: bool = False) -> Floats:
    """Return what bagging averages: a number for each output, or the probability of every class.

    A member that has no probabilities votes. With `log`, its `predict_log_proba` is asked.
    """
    if not n_classes:
        return np.asarray(member.predict(X, **params), np.float64).reshape(X.shape[0], -1)
    shares = np.full((X.shape[0], n_classes), -np.inf if log else 0.0)
    if method := getattr(member, "predict_log_proba" if log else "predict_proba", None):
        # Its bag may have lacked a class.
        known = np.asarray(member.classes_, np.intp) if hasattr(member, "classes_") else slice(None)
        with np.errstate(divide="ignore" if log else None):
            shares[:, known] = method(X, **params)
    else:
        shares[np.arange(len(shares)), np.asarray(member.predict(X, **params), np.intp).ravel()] = 1
    return shares


def answers(
    answer: Answer, table: Any, parts: Iterable[tuple[Any, Positions | None, Positions]], n_jobs: int | None
) -> Iterator[tuple[Positions | None, Floats]]:
    """Ask each member about its rows and columns of the table, and yield those rows with its answer.

    The order is the members' own, so that a sum is the same with any number of threads.
    """
    ask = delayed(lambda member, rows, columns: (rows, answer(member, _part(table, rows, columns))))
    return iter(Parallel(n_jobs, backend="threading", return_as="generator")(starmap(ask, parts)))
