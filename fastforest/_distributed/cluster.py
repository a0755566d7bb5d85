"""The client's side of growing: sending tasks, and sharing members out among the workers that are alive."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import Any

from dask.distributed import Client, as_completed, get_client

from fastforest._distributed import tasks

# A worker's share of one table's members is cut into so many tasks. More let a fast worker relieve a slow
# one, and lose less to a death, but leave threads idle at the end of each.
TASKS_A_WORKER = 4
MEMBERS_A_THREAD = 4


class Cluster(ExitStack):
    """A client's tasks for one stage of a fit, whose results are let go when the `with` block is left."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client = client

    def workers(self) -> list[tuple[str | None, int]]:
        """Return each worker's address and threads. With none yet, tasks are sent to wait for the first."""
        return sorted(self.client.nthreads().items()) or [(None, 1)]

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        """Return futures of delayed objects, computed together so that common steps are run once."""
        with warnings.catch_warnings():
            # Its advice is to scatter, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(map(self._held, self.client.compute(list(delayed))))

    def submit(self, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Any:
        """Return the future of a call, which is made on `worker` unless that dies or is behind."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._held(self.client.submit(function, *arguments, pure=False, **place))

    def read(
        self,
        job: Any,
        tables: Sequence[Mapping[str, Sequence[Any]]],
        workers: Sequence[tuple[str | None, int]],
        place: str | None = None,
    ) -> list[Any]:
        """Return the future of a plan for each table, which is given as its arguments' delayed pieces."""
        with Cluster(self.client) as pieces:
            futures = iter(pieces.compute([one for table in tables for own in table.values() for one in own]))
            sent = [{name: [next(futures) for _ in own] for name, own in table.items()} for table in tables]
            return [
                self.submit(tasks.read, job, place, table, worker=address)
                for table, (address, _) in zip(sent, workers, strict=False)
            ]

    def grow(
        self,
        job: Any,
        worker_plans: Sequence[Any],
        shares: Sequence[range],
        workers: Sequence[tuple[str | None, int]],
        advance: Callable[[int], object],
    ) -> list[Any]:
        """Grow each plan's share of members on workers of its own. Return finished futures, in order."""
        # A task that waits may be stolen, and would bring a second sample to the thief.
        most = TASKS_A_WORKER if len(worker_plans) == 1 else 1
        sizes = {}
        for number, (worker_plan, share) in enumerate(zip(worker_plans, shares, strict=True)):
            team = workers[number :: len(worker_plans)]
            for (address, n_threads), own in zip(team, divide(share, [n for _, n in team]), strict=True):
                n_tasks = min(max(len(own) // (n_threads * MEMBERS_A_THREAD), 1), most)
                for positions in filter(None, divide(own, [1] * n_tasks)):
                    sizes[self.submit(tasks.grow, job, worker_plan, positions, worker=address)] = len(
                        positions
                    )
        for future in as_completed(sizes, loop=self.client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            advance(sizes[future])
        return list(sizes)

    def _held(self, future: Any) -> Any:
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


def divide(positions: range, weights: Sequence[int]) -> list[range]:
    """Return consecutive parts of a range, whose lengths are in proportion to the weights."""
    total = sum(weights)
    ends = (-(-len(positions) * end // total) for end in accumulate(weights, initial=0))
    return [positions[start:stop] for start, stop in pairwise(ends)]
