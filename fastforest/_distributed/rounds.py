"""The client's side of boosting: it chooses every split, from the histograms that the workers send."""

import asyncio
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from dask.distributed import Actor

from fastforest._distributed.cluster import Cluster, constant
from fastforest._distributed.shards import BlockKey, Call, Plan, Shard
from fastforest._engine.histograms.remote import Leader
from fastforest._learners.gradient_boosting.loop import Rounds, damped, mean_derivatives
from fastforest._learners.gradient_boosting.losses import Floats, Loss, Tweedie, WeightedTarget
from fastforest._learners.gradient_boosting.state import Boosting, RoundStats
from fastforest._model.nodes import leaf_values
from fastforest._model.rewrite import with_leaf_values

# The starting scores take Newton steps until those are this small, or so many.
SMALLEST_STEP, MOST_STEPS = 1e-6, 20
NO_ROWS = WeightedTarget(np.empty(0))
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
        self.n_sent, plan = 0, self.compute(constant(self.plan))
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


class ClusterRounds(Rounds):
    """The rounds of a fit whose rows are in shards. It is also the `rows` of its `Leader`.

    `stand_in` is a table of one row, with the shards' bins.
    """

    def __init__(self, earlier: Boosting, shards: Shards, stand_in: Any) -> None:
        super().__init__(earlier, shards.plan.training.binning.loss, shards.plan.settings)
        self.shards = shards
        if not earlier.rounds:
            self.earlier = replace(earlier, baseline=self.loss.without_absent(earlier.baseline))
            shards.tell("shift", self.earlier.baseline)
            self._refine_baseline()
        self._end_round()
        self.leader = Leader(stand_in, shards.plan.heaviest, self._rules(), shards.plan.n_training, self)

    def _refine_baseline(self) -> None:
        """Move the starting scores from the best constants for the sample to those for all the rows."""
        moved, least = np.zeros(self.loss.width), np.inf
        for _ in range(MOST_STEPS):
            residuals, hessians = self.means(mean_derivatives)[0]
            if not (size := np.abs(residuals).sum()) < least:  # A user's loss may not suit Newton's method.
                break
            best, least, steps = moved, size, residuals / np.maximum(hessians, 1e-100)
            if self.loss.is_logarithmic:  # As in `damped`.
                steps = np.sign(steps) * np.log1p(np.abs(steps) / min(self.loss.n_fitted, 2))
                if np.abs(steps).max() < SMALLEST_STEP:
                    break
            steps -= steps.mean() if self.loss.task == "multiclass" else 0
            self.shards.tell("shift", steps)
            moved = moved + steps
        self.shards.tell("shift", best - moved)
        self.earlier = replace(self.earlier, baseline=self.earlier.baseline + best)

    def mean_weight(self) -> float:
        return (self.shards.plan.heaviest or 1.0) * self.weight / self.shards.plan.n_training

    def means(self, measure: Callable[[Loss, WeightedTarget, Floats], Any]) -> list[Any]:
        return [total / weight for weight, total in self._totals("mean", measure)]

    def _by_block(self, name: str, *arguments: Any) -> list[tuple[BlockKey, Any]]:
        return sorted(item for answer in self.shards.ask(name, *arguments) for item in pickle.loads(answer))

    def _totals(self, name: str, *arguments: Any) -> list[tuple[float, Any]]:
        """Return the weight and the weighted sum of the training blocks' means, and then of the others'."""
        totals: dict[bool, tuple[float, Any]] = {}
        for (is_held, _), (weight, mean) in self._by_block(name, *arguments):
            all_weight, total = totals.get(is_held, (0.0, 0.0))
            totals[is_held] = all_weight + weight, total + weight * mean
        return list(totals.values())

    def _end_round(self) -> tuple[float, float]:
        """Return the mean losses of the training rows and the held-out ones."""
        self.shards.tell("end_round")
        (self.weight, totals), *held = self._totals("report")
        self.sizes, self.has_held_rows = totals[1:].reshape(-1, 1, 2), bool(held)
        return float(totals[0] / self.weight), float(held[0][1][0] / held[0][0]) if held else np.nan

    def add_round(self, rate: float) -> None:
        seeds = self._seeds()
        for score, seed in enumerate(seeds):
            self.open_tree = partial(self._open_tree, score, seeds[0])
            tree = self.leader.grow(self.sizes[score], True, seed, score)
            loss, _ = self.loss.of_score(score, NO_ROWS)
            values = damped(loss, leaf_values(tree), rate)
            self._check_step(values, rate)
            steps = {own: float(values[node] * rate) for node, own in self.leader.leaves().items()}
            self.shards.tell("add_tree", score, self.leader.splits(), steps)
            if isinstance(loss, Tweedie):
                shift = loss.balancing_shift(*self.means(partial(_tweedie_totals, score))[0])
                self.shards.tell("shift", shift * (np.arange(self.loss.width) == score))
                values = values + shift / rate
            self.trees.append(with_leaf_values(tree, values))
        train_loss, held_loss = self._end_round()
        self.rounds.append(RoundStats(rate, train_loss, np.nan, np.nan, held_loss))

    def _open_tree(self, score: int, round_seed: int, scales: tuple[float, float]) -> None:
        self.shards.tell("open_tree", score, scales, round_seed)

    def split(self, split: object) -> None:
        """Have the blocks partition a node."""
        self.shards.tell("split", split)

    def fill(self, nodes: Sequence[int]) -> Any:
        """Return the nodes' histograms."""
        return reduce(np.add, self.shards.ask("fill", *nodes))

    def weigh(self, leaves: Sequence[int]) -> Any:
        """Return the leaves' weights."""
        return sum(weights for _, weights in self._by_block("weigh", leaves))


def _tweedie_totals(score: int, loss: Any, truth: WeightedTarget, scores: Floats) -> Any:
    own, truth = loss.of_score(score, truth)
    return own.totals(truth, scores[score])
