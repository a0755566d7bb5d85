"""Bagging through joblib, for members that the engine cannot grow.

A member is fitted on class codes, as in scikit-learn, since it need not take labels of every type.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed

from fastforest._engine.data.specs import Target
from fastforest._estimator.state import FittedState
from fastforest._input.containers.indexing import take, take_cells
from fastforest._learners.ensemble.base import seeded_clone, takes_weights

Floats: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.uint32]
# What one member says of a table, with a row for each of its rows.
Answer: TypeAlias = Callable[[Any, Any], Floats]

# A progress bar moves after this many fits for each worker. More would keep the workers busier.
FITS_PER_STEP = 2


@dataclass(frozen=True)
class MemberTask:
    """What every member is fitted on, before it draws its rows and columns."""

    estimator: Any
    table: Any
    target: Target
    params: Mapping[str, Any]

    def fit_member(self, seed: int, counts: Counts, columns: NDArray[np.intp]) -> Any:
        """Return a member fitted on one bag."""
        member, weights = seeded_clone(self.estimator, seed), self.target.weights
        y = self.target.values[:, 0] if self.target.values.shape[1] == 1 else self.target.values
        if takes_weights(member) and not _declines_weights(member):
            # With every row at hand, if only at weight zero, a member knows of every class.
            weighed = counts.astype(np.float64) if weights is None else counts * weights
            member.fit(_part(self.table, None, columns), y, sample_weight=weighed, **self.params)
            return member
        rows = np.repeat(np.arange(len(y)), counts if weights is None else _reweigh(counts, weights, seed))
        params = {
            name: take_cells(value, rows) if _has_rows(value, len(y)) else value
            for name, value in self.params.items()
        }
        member.fit(_part(self.table, rows, columns), y[rows], **params)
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


def _part(table: Any, rows: NDArray[np.intp] | None, columns: NDArray[np.intp]) -> Any:
    is_whole = np.array_equal(columns, np.arange(table.shape[-1]))
    return take(table, rows, None if is_whole else columns)


def fit_members(
    task: MemberTask,
    draws: Iterable[tuple[int, Counts, NDArray[np.intp]]],
    n_jobs: int | None,
    progress: Callable[[int], object] | None,
) -> tuple[Any, ...]:
    """Return a member for each seed, with its counts of rows and its columns."""
    # The table goes to the workers as an array within the task, which joblib maps into memory if large.
    calls = (delayed(task.fit_member)(*draw) for draw in draws)
    with Parallel(n_jobs) as parallel:
        if progress is None:
            return tuple(parallel(calls))
        members: list[Any] = []
        while step := list(islice(calls, FITS_PER_STEP * effective_n_jobs(n_jobs))):
            members += parallel(step)
            progress(len(members))
        return tuple(members)


def answers(
    answer: Answer,
    members: Sequence[Any],
    columns: Sequence[NDArray[np.intp]],
    table: Any,
    n_jobs: int | None,
) -> Iterable[Floats]:
    """Yield the members' answers in their own order, so that a sum is the same with any number of threads."""
    ask = delayed(lambda member, own: answer(member, _part(table, None, own)))
    return Parallel(n_jobs, backend="threading", return_as="generator")(map(ask, members, columns))


def prediction(state: FittedState, params: Mapping[str, Any]) -> Answer:
    """Return the answer that bagging averages: class shares, or a number for each output."""
    if state.classes:
        return lambda member, X: _class_shares(member, X, state.n_classes[0], **params)
    return lambda member, X: np.asarray(member.predict(X, **params), np.float64).reshape(X.shape[0], -1)


def _class_shares(member: Any, X: Any, n_classes: int, **params: Any) -> NDArray[np.float64]:
    """Return a member's probability of every class, seen by it or not; if it has none, its vote."""
    shares = np.zeros((X.shape[0], n_classes))
    if hasattr(member, "predict_proba"):
        shares[:, _known_classes(member)] = member.predict_proba(X, **params)
    else:
        shares[np.arange(len(shares)), np.asarray(member.predict(X, **params), np.intp).ravel()] = 1
    return shares


def _known_classes(member: Any) -> NDArray[np.intp] | slice:
    """Return the codes of the classes that a member's columns of probabilities stand for."""
    return np.asarray(member.classes_, np.intp) if hasattr(member, "classes_") else slice(None)


def log_shares(n_classes: int, params: Mapping[str, Any]) -> Answer:
    """Return the answer that is a member's own logarithm of each class's probability."""

    def answer(member: Any, X: Any) -> Floats:
        logs = np.full((X.shape[0], n_classes), -np.inf)
        with np.errstate(divide="ignore"):
            logs[:, _known_classes(member)] = member.predict_log_proba(X, **params)
        return logs

    return answer


def out_of_bag_means(
    answer: Answer,
    draws: Iterable[tuple[Any, NDArray[np.bool_], NDArray[np.intp]]],
    table: Any,
    width: int,
    n_jobs: int | None,
) -> Floats:
    """Return each training row's mean answer from the members that did not draw it, or NaN if all did."""

    def ask(member: Any, seen: NDArray[np.bool_], columns: NDArray[np.intp]) -> tuple[NDArray[np.intp], Any]:
        rows = np.flatnonzero(~seen)
        return rows, answer(member, _part(table, rows, columns)) if len(rows) else 0

    sums, n_votes = np.zeros((table.shape[0], width)), np.zeros((table.shape[0], 1))
    parallel = Parallel(n_jobs, backend="threading", return_as="generator")
    for rows, values in parallel(delayed(ask)(*draw) for draw in draws):
        sums[rows] += values
        n_votes[rows] += 1
    return sums / np.where(n_votes > 0, n_votes, np.nan)
