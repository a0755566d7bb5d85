"""The steps of a fit that run on workers. Each gives the same result wherever and however often it runs."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from threading import Lock
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np
import pandas as pd
from dask.distributed import get_worker
from dask.sizeof import sizeof
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn import config_context, get_config

from fastforest._distributed.partitions import count_rows, join
from fastforest._estimator.snapshots import snapshot
from fastforest._input.messages import Caught, caught_warnings
from fastforest._input.targets.outputs import plain_values, split_outputs
from fastforest._input.targets.values import read_number_column
from fastforest._input.text.reading import Reading
from fastforest._learners.bagged.base import FitArguments, FitPlan, GrowMembers
from fastforest._learners.bagged.state import BaggedState

Content = TypeVar("Content")
ALIGNMENT = np.dtype(np.float64).itemsize

# A step uses all of its worker's threads, so a worker's steps take turns.
_WORKER_LOCKS: WeakKeyDictionary[Any, Lock] = WeakKeyDictionary()


@dataclass(frozen=True)
class AlignedPayload(Generic[Content]):
    """Holds a value. Pickling copies none of its arrays, and unpickling only those that are misaligned.

    Dask rebuilds an array as a view of its message, wherever in that the bytes happen to start.
    """

    content: Content

    def __reduce__(self) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        frame = cloudpickle.dumps(self.content, protocol=5, buffer_callback=buffers.append)
        return _received, (frame, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])


def _received(frame: bytes, buffers: list[NDArray[np.uint8]]) -> AlignedPayload[Any]:
    aligned = [buffer.copy() if buffer.ctypes.data % ALIGNMENT else buffer for buffer in buffers]
    return AlignedPayload(pickle.loads(frame, buffers=aligned))


class Job:
    """A model's parameters, with its seed drawn and its state set apart, and the client's settings."""

    def __init__(self, model: Any, seed: int, earlier: Any, readings: Sequence[Reading | None] = ()) -> None:
        self.n_jobs, self.seed, self.readings = model.n_jobs, seed, readings
        self.model = snapshot(model, _state=None, random_state=seed, n_jobs=1)
        self._earlier = AlignedPayload(earlier)
        self.config = get_config()

    @property
    def earlier(self) -> Any:
        """The state that a warm start adds to."""
        return self._earlier.content

    def count_threads(self) -> int:
        """Return as many of this worker's threads as `n_jobs` allows."""
        n_threads = int(get_worker().state.nthreads)
        if self.n_jobs is not None:
            n_threads = min(self.n_jobs, n_threads) if self.n_jobs > 0 else n_threads + 1 + self.n_jobs
        return max(n_threads, 1)

    @contextmanager
    def acquire_threads(self) -> Iterator[Any]:
        """Wait for this worker's threads, and yield the model that uses them."""
        # A worker is a daemon, which cannot start the processes that joblib would choose.
        with (
            _WORKER_LOCKS.setdefault(get_worker(), Lock()),
            config_context(**self.config),
            parallel_config("threading"),
        ):
            yield snapshot(self.model, n_jobs=self.count_threads())


class WorkerPlan:
    """A plan in a worker's memory. The table is ranked once on each worker that it reaches."""

    def __init__(self, payload: AlignedPayload[FitPlan], warnings: list[Caught]) -> None:
        self.plan = payload.content
        self.warnings = warnings
        self.grower: GrowMembers | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPlan, (AlignedPayload(self.plan), self.warnings)

    def __sizeof__(self) -> int:
        # By this, Dask weighs moving it and counts a worker's memory.
        return int(sizeof(self.plan.table) + sizeof(self.plan.target.values))


@contextmanager
def error_context(place: str | None) -> Iterator[None]:
    """Add a note to an error that names the partition or sample it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if place:
            error.add_note(f"This is about {place}. Rows are counted within it.")
        raise


def read_amounts(y: Any, readings: Sequence[Reading | None]) -> Any:
    """Return some rows of a target, with its text read as numbers by the readings of the whole."""
    if not any(readings):
        return y
    columns = [
        read_number_column(output, reading=reading) if reading else plain_values(output)
        for output, reading in zip(split_outputs(y, count_rows(y)), readings, strict=True)
    ]
    return pd.DataFrame(dict(enumerate(columns))) if columns[1:] else columns[0]


def read(job: Job, place: str | None, pieces: Mapping[str, Sequence[Any]]) -> WorkerPlan:
    """Join the pieces of each of `fit`'s arguments, and plan the fit."""
    with job.acquire_threads() as model, error_context(place), caught_warnings() as caught:
        given = FitArguments(**{name: join(own) for name, own in pieces.items()})
        given.y = read_amounts(given.y, job.readings)
        return WorkerPlan(AlignedPayload(model._plan(given, job.earlier).with_effects()), caught)


def grow(job: Job, worker_plan: WorkerPlan, positions: range) -> tuple[Any, ...]:
    """Return the members at these positions."""
    with job.acquire_threads() as model:
        worker_plan.grower = worker_plan.grower or model._grower(worker_plan.plan)
        return worker_plan.grower(positions, None)


def conclude(
    job: Job, worker_plan: WorkerPlan, grown: Sequence[tuple[Any, ...]]
) -> tuple[AlignedPayload[BaggedState], list[Caught]]:
    """Return the state of a fit on the whole table, and all its warnings."""
    members = job.earlier.members if job.earlier else ()
    with job.acquire_threads() as model, caught_warnings() as caught:
        state = model._conclude(worker_plan.plan, (*members, *chain.from_iterable(grown)))
    return AlignedPayload(state), worker_plan.warnings + caught


def planned_state(worker_plan: WorkerPlan) -> tuple[BaggedState, list[Caught]]:
    """Return the state that was planned, with no members, and the warnings so far."""
    return worker_plan.plan.state, worker_plan.warnings
