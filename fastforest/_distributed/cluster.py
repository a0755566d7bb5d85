"""The client's tasks, the job that they are sent, and the results that it holds on the workers."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np
from dask import delayed
from dask.base import unpack_collections
from dask.distributed import Client, get_client, get_worker
from numpy.typing import NDArray
from sklearn import get_config

from fastforest._estimator.snapshots import snapshot
from fastforest._input.text.reading import Reading

Content = TypeVar("Content")
ALIGNMENT = np.dtype(np.float64).itemsize
# Results are combined in groups of this many, so that no task collects them all.
COMBINED_AT_ONCE = 16


class Cluster(ExitStack):
    """A client's tasks for one stage of a fit, whose results are released when the `with` block is left."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client = client

    def workers(self) -> list[tuple[str | None, int]]:
        """Return each worker's address and threads. With none yet, tasks are sent to wait for the first."""
        return sorted(self.client.nthreads().items()) or [(None, 1)]

    def in_turn(self) -> Iterator[str | None]:
        """Yield the workers' addresses without end, each as often as it has threads."""
        workers = self.workers()
        turns = range(max(n_threads for _, n_threads in workers))
        return cycle([address for turn in turns for address, n_threads in workers if turn < n_threads])

    def compute(self, nested: Any) -> Any:
        """Replace the delayed objects in some lists and dicts by futures. Shared steps are run once."""
        found, repack = unpack_collections(nested)
        with warnings.catch_warnings():
            # Its advice is to scatter, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return repack(list(map(self._release_on_exit, self.client.compute(found))))[0]

    def submit(
        self, function: Callable[..., Any], *arguments: Any, worker: str | None = None, **options: Any
    ) -> Any:
        """Return the future of a call, which is made on `worker` unless that dies or is behind."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._release_on_exit(self.client.submit(function, *arguments, pure=False, **place, **options))

    def _release_on_exit(self, future: Any) -> Any:
        # Cancelling would also take away partitions that the user has persisted.
        self.callback(future.release)
        return future


def gather(client: Any, nested: Any) -> Any:
    """Replace the delayed objects in some lists and dicts by their values."""
    with Cluster(client) as cluster:
        return client.gather(cluster.compute(nested))


def find_client(client: Any) -> Any:
    """Return the client that was given, or else the current one."""
    if client is None:
        try:
            client = get_client()
        except ValueError as error:
            raise ValueError(
                "There is no Dask client. Start one with dask.distributed.Client(), or pass client=."
            ) from error
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(
            f"client is {client!r}, but must be a dask.distributed.Client that is not asynchronous."
        )
    return client


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a delayed call."""
    return delayed(function, pure=False)(*arguments)


def constant(value: Any) -> Any:
    """Return a value as a task. Unlike scattered data, it can be recomputed when a worker dies."""
    # Within a function, Dask neither searches it for keys nor hashes it.
    return task(partial(_identity, value))


def _identity(value: Any) -> Any:
    return value


def combined(function: Callable[..., Any], results: Sequence[Any], *first: Any) -> Any:
    """Reduce delayed results by ``function(*first, results)``, in an order that depends only on theirs."""
    while len(results) > 1:
        starts = range(0, len(results), COMBINED_AT_ONCE)
        results = [task(function, *first, results[start : start + COMBINED_AT_ONCE]) for start in starts]
    return results[0]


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
def error_context(place: str | None) -> Iterator[None]:
    """Add a note to an error that names the partition or sample it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if place:
            error.add_note(f"This is about {place}. Rows are counted within it.")
        raise
