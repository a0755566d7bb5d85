"""The client's tasks, and the results that it holds on the workers."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from typing import Any

from dask import delayed
from dask.distributed import Client, get_client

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

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        """Return futures of delayed objects, computed together so that common steps are run once."""
        with warnings.catch_warnings():
            # Its advice is to scatter, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(map(self._release_on_exit, self.client.compute(list(delayed))))

    def submit(
        self, function: Callable[..., Any], *arguments: Any, worker: str | None = None, **options: Any
    ) -> Any:
        """Return the future of a call, which is made on `worker` unless that dies or is behind."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._release_on_exit(self.client.submit(function, *arguments, pure=False, **place, **options))

    def gather(self, delayed: Sequence[Any]) -> list[Any]:
        """Return the values of delayed objects."""
        return list(self.client.gather(self.compute(delayed)))

    def _release_on_exit(self, future: Any) -> Any:
        # Cancelling would also take away partitions that the user has persisted.
        self.callback(future.release)
        return future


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
