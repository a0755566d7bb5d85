"""The client's calls to the workers' shards, which outlast a worker's death."""

import asyncio
import pickle
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dask.distributed import Actor

from fastforest._distributed.cluster import Cluster, constant
from fastforest._distributed.shards import BlockKey, Call, Plan, Shard

# A round trip is repeated after this many deaths at most, since the fit itself may be what kills workers.
MOST_DEATHS = 3
# A worker that dies has this long to be replaced, before the others take over its rows.
RESTART_SECONDS = 10
CONNECT_SECONDS, POLL_SECONDS = 3, 0.1


class DirectActor(Actor):
    """An actor whose calls go straight to its worker. Through the scheduler, each opens a new connection."""

    @property
    def _worker_rpc(self) -> Any:
        return self.client.rpc(self._address)


class Shards(Cluster):
    """The workers' shards. After a death they are made again, and catch up from the log of all orders.

    `blocks` has futures, by whether they are of the validation set and by number. Dask recomputes lost ones.
    """

    def __init__(self, client: Any, plan: Plan, blocks: Mapping[BlockKey, Any]) -> None:
        super().__init__(client)
        self.plan, self.blocks = plan, blocks
        self.log: list[Call] = []
        self.n_sent = 0
        self.futures: list[Any] = []
        self.callback(self._close)

    def tell(self, name: str, *arguments: Any) -> None:
        """Have each block call a method, when the next question is sent."""
        self.log.append((name, arguments))

    def ask(self, name: str, *arguments: Any) -> list[Any]:
        """Return each worker's answer to a question, which must change no block. This is one round trip."""
        n_deaths = 0
        while True:
            try:
                if not self.futures:
                    self._open()
                answers = self.client.sync(self._call, self.log[self.n_sent :], (name, arguments))
                break
            except (OSError, RuntimeError):
                if (n_deaths := n_deaths + 1) > MOST_DEATHS:
                    raise
                self._await_restart()
        self.n_sent = len(self.log)
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return list(answers)

    def _open(self) -> None:
        self.n_sent, (plan,) = 0, self.compute([constant(self.plan)])
        shares: dict[str | None, list[BlockKey]] = {}
        for key, address in zip(self.blocks, self.in_turn(), strict=False):
            shares.setdefault(address, []).append(key)
        for address, keys in shares.items():
            blocks = [self.blocks[key] for key in keys]
            self.futures.append(self.submit(Shard, plan, keys, blocks, worker=address, actor=True))
        found = [future.result().__reduce__()[1] for future in self.futures]
        with self.client.as_current():  # An actor belongs to the client that is current when it is made.
            self.actors = [DirectActor(*own) for own in found]
            try:
                for probe in [actor.answer(pickle.dumps(([], ("", ())))) for actor in self.actors]:
                    probe.result(CONNECT_SECONDS)
            except OSError:  # Some clusters let a client reach only the scheduler.
                self.actors = [Actor(*own) for own in found]

    async def _call(self, orders: Sequence[Call], question: Call) -> list[Any]:
        # As one string of bytes, since Dask would look into every tuple.
        futures, message = self.futures, pickle.dumps((orders, question))
        calls = asyncio.gather(*(actor.answer(message) for actor in self.actors))
        calls.add_done_callback(lambda done: done.exception())  # or asyncio would log it
        # A call to a dead worker would wait for half a minute, but the scheduler knows at once.
        while not (await asyncio.wait([calls], timeout=POLL_SECONDS))[0]:
            if not all(future.status == "finished" for future in futures):
                calls.cancel()
                raise OSError("A worker died during the fit.")
        return list(calls.result())

    def _await_restart(self) -> None:
        n_workers, end = len(self.futures), time.monotonic() + RESTART_SECONDS
        while all(future.status == "finished" for future in self.futures) and time.monotonic() < end:
            time.sleep(POLL_SECONDS)
        self._close()
        with suppress(TimeoutError):
            self.client.wait_for_workers(max(n_workers, 1), max(end - time.monotonic(), POLL_SECONDS))

    def _close(self) -> None:
        self.client.cancel(self.futures)
        self.futures, self.actors = [], []
