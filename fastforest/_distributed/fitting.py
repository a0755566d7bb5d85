"""The client's side of a fit: on the whole table if it fits in a worker, and otherwise on samples of it."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from dask import delayed
from dask.distributed import Client, as_completed, get_client

from fastforest._distributed import tasks
from fastforest._distributed.partitions import Samples, is_partitioned, partitions, take_rows
from fastforest._distributed.survey import TableSummary, merge_summaries, settle_summary, summarize_partition
from fastforest._distributed.tasks import constant
from fastforest._estimator.state import NO_TREES
from fastforest._input.containers.indexing import open_table
from fastforest._input.messages import Caught, warn
from fastforest._input.schema import Schema
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.values import check_output_count
from fastforest._learners.bagged.base import Bagged
from fastforest._learners.bagged.sampling import Batch, Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import draw_seed

# Summaries are merged in groups, so that too many levels are refused before one task collects them all.
SUMMARIES_AT_ONCE = 16
# A worker's share of one table's members is cut into this many tasks. More let a fast worker relieve a slow
# one, and lose less if a worker dies, but leave threads idle at the end of each.
TASKS_PER_WORKER = 4
MEMBERS_PER_THREAD = 4
# The arguments of which a sample takes rows.
SAMPLED = ("X", "y", "sample_weight")


class Argument:
    """One of `fit`'s arguments: a Dask frame, series or array, or else data that the client holds.

    Partitions are computed for each pass and then released. Of the client's data, only the rows that are
    needed leave it.
    """

    def __init__(self, name: str, data: Any) -> None:
        self.name, self.data = name, data
        self.in_memory = not is_partitioned(data, name)
        self.parts = [] if self.in_memory else partitions(data, name)

    @property
    def has_rows(self) -> bool:
        """Whether it is neither None nor a scalar."""
        return not (self.data is None or np.isscalar(self.data) or getattr(self.data, "ndim", 1) == 0)

    def whole(self) -> list[Any]:
        """Return delayed pieces that hold all its rows."""
        return [constant(self.data)] if self.in_memory else self.parts

    def summarize(self, job: tasks.Job, sent: Any) -> Any:
        """Return its summary, delayed. `sent` is the job as a future."""
        if self.in_memory:
            return constant(settle_summary(job, summarize_partition(job, self.name, None, self.data)))
        summarize, merge = delayed(summarize_partition, pure=False), delayed(merge_summaries, pure=False)
        summaries = [summarize(sent, self.name, number, part) for number, part in enumerate(self.parts)]
        while len(summaries) > 1:
            starts = range(0, len(summaries), SUMMARIES_AT_ONCE)
            summaries = [merge(sent, summaries[start : start + SUMMARIES_AT_ONCE]) for start in starts]
        return delayed(settle_summary, pure=False)(sent, summaries[0])

    def sample(self, samples: Samples, numbers: range, summary: TableSummary | None) -> list[list[Any]]:
        """Return, for each of some samples, delayed pieces that hold its rows. A scalar has no summary."""
        if summary is None:
            return [self.whole() for _ in numbers]
        if self.in_memory:
            rows = samples.rows(numbers, 0, samples.n_rows)
            return [[constant(take_rows(self.data, own))] for own in rows]
        starts = accumulate((digest.n_rows for digest in summary.digests), initial=0)
        sample = partial(tasks.sample_partition, samples, numbers, self.name)
        cuts = [
            delayed(partial(sample, start, digest), pure=False)(part)
            for start, digest, part in zip(starts, summary.digests, self.parts, strict=False)
            if digest.n_rows
        ]
        return [[pieces[place] for pieces in cuts] for place in range(len(numbers))]


class Cluster(ExitStack):
    """A client's tasks for one stage of a fit, whose results are released when the `with` block is left."""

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
            return list(map(self._release_on_exit, self.client.compute(list(delayed))))

    def submit(self, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Any:
        """Return the future of a call, which is made on `worker` unless that dies or is behind."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._release_on_exit(self.client.submit(function, *arguments, pure=False, **place))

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
        # A task that waits may be stolen, and would bring a second sample to the worker that steals it.
        most = TASKS_PER_WORKER if len(worker_plans) == 1 else 1
        sizes = {}
        for number, (worker_plan, share) in enumerate(zip(worker_plans, shares, strict=True)):
            team = workers[number :: len(worker_plans)]
            for (address, n_threads), own in zip(team, divide(share, [n for _, n in team]), strict=True):
                n_tasks = min(max(len(own) // (n_threads * MEMBERS_PER_THREAD), 1), most)
                for positions in filter(None, divide(own, [1] * n_tasks)):
                    future = self.submit(tasks.grow, job, worker_plan, positions, worker=address)
                    sizes[future] = len(positions)
        for future in as_completed(sizes, loop=self.client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            advance(sizes[future])
        return list(sizes)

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


def divide(positions: range, weights: Sequence[int]) -> list[range]:
    """Return consecutive parts of a range, whose lengths are in proportion to the weights."""
    total = sum(weights)
    ends = (-(-len(positions) * end // total) for end in accumulate(weights, initial=0))
    return [positions[start:stop] for start, stop in pairwise(ends)]


@dataclass(frozen=True, kw_only=True)
class _WholeTable(BaggedState):
    """A state with no members, which knows the whole table's columns, classes and number of outputs."""

    n_targets: int

    @property
    def n_outputs(self) -> int:
        return self.n_targets


class Fit:
    """One call of `fastforest.distributed.fit`. It leaves the model as it is, and returns its new state."""

    def __init__(self, model: Bagged, given: Mapping[str, Any], client: Any) -> None:
        self.model, self.client, self.earlier = model, client, model._earlier
        self.arguments = {name: Argument(name, data) for name, data in given.items()}
        self.sampling = model._fitted.sampling if self.earlier else Sampling(draw_seed(model.random_state))
        self.added = range(self.sampling.n_trees, model.n_estimators)
        self.job = tasks.Job(model, self.sampling.seed, self.earlier)

    def run(self, max_rows: int | None) -> BaggedState:
        """Return the state of a fit in which no worker is given a table of more than `max_rows`."""
        if max_rows is not None:
            table = self.arguments["X"]
            if table.in_memory:
                table.data = open_table(table.data)[1]
            if not table.in_memory or table.data.shape[0] > max_rows:
                summaries = self._summarize()
                if summaries["X"].n_rows > max_rows:
                    return self._on_samples(summaries, max_rows)
        return self._on_whole_table()

    def _on_whole_table(self) -> BaggedState:
        with Cluster(self.client) as cluster, self._progress() as advance:
            (job,), workers = cluster.compute([constant(self.job)]), cluster.workers()
            table = {name: own.whole() for name, own in self.arguments.items()}
            worker_plans = cluster.read(job, [table], workers)
            grown = cluster.grow(job, worker_plans, [self.added], workers, advance)
            payload, caught = cluster.submit(tasks.conclude, job, worker_plans[0], grown).result()
        _warn_once_each(caught)
        return payload.content

    def _summarize(self) -> dict[str, TableSummary]:
        if not (y := self.arguments["y"]).has_rows:
            split_outputs(y.data, 0)
        names = [name for name in SAMPLED if self.arguments[name].has_rows]
        with Cluster(self.client) as cluster:
            (job,) = cluster.compute([constant(self.job)])
            futures = cluster.compute([self.arguments[name].summarize(self.job, job) for name in names])
            summaries = dict(zip(names, self.client.gather(futures), strict=True))
        n_rows = summaries["X"].n_rows
        for name, summary in summaries.items():
            if summary.n_rows != n_rows:
                raise ValueError(
                    f"X has {n_rows} rows but {name} has {summary.n_rows}. Give one for each row."
                )
        return summaries

    def _on_samples(self, summaries: Mapping[str, TableSummary], size: int) -> BaggedState:
        self._refuse_what_needs_all_rows(summaries["X"].n_rows, size)
        known = self._known(summaries)
        if not self.added:
            self.model._resume(self.sampling, size, None)
            return self.model._fitted.without_row_estimates()
        samples = Samples(summaries["X"].n_rows, size, (self.sampling.seed, self.added.start))
        shares = divide(self.added, [1] * min(samples.n_covering, len(self.added)))
        job = tasks.Job(self.model, self.sampling.seed, known)
        members = self.earlier.members if self.earlier else ()
        batches: list[Batch] = []
        states: list[BaggedState] = [self.earlier] if self.earlier else []
        caught = [warning for summary in summaries.values() for warning in summary.warnings]
        with self._progress() as advance:
            # A pass over the table makes a sample for each worker. All at once, they would add up to it.
            while len(batches) < len(shares):
                with Cluster(self.client) as cluster:
                    (sent,), workers = cluster.compute([constant(job)]), cluster.workers()
                    numbers = range(len(batches), len(shares))[: len(workers)]
                    tables = self._sample(samples, numbers, summaries)
                    worker_plans = cluster.read(sent, tables, workers, f"a sample of {size:,} rows")
                    planned = [cluster.submit(tasks.planned_state, plan) for plan in worker_plans]
                    grown = cluster.grow(sent, worker_plans, [shares[at] for at in numbers], workers, advance)
                    members += tuple(member for some in self.client.gather(grown) for member in some)
                    for number, (state, own) in zip(numbers, self.client.gather(planned), strict=True):
                        batches.append(_without_rows(state.sampling.batches[-1], shares[number]))
                        states.append(state)
                        caught += own if number == 0 else []
        _warn_once_each(caught)
        sampling = Sampling(self.sampling.seed, (*self.sampling.batches, *batches))
        schema = _with_missing_levels(known.schema, [own.schema for own in states[-len(batches) :]])
        return replace(state, schema=schema, sampling=sampling).with_members(members).pooled(states)

    def _known(self, summaries: Mapping[str, TableSummary]) -> BaggedState:
        """Return the whole table's schema and classes as an earlier fit, which each sample's then follows."""
        schema, y = cast("Schema", summaries["X"].schema), summaries["y"]
        if self.earlier and not y.classes:
            check_output_count(y.n_outputs, self.earlier.n_outputs)
        classes = self.earlier.classes if self.earlier else y.classes
        return _WholeTable(schema, classes, NO_TREES, 1, sampling=self.sampling, n_targets=y.n_outputs)

    def _sample(
        self, samples: Samples, numbers: range, summaries: Mapping[str, TableSummary]
    ) -> list[dict[str, list[Any]]]:
        pieces = {
            name: own.sample(samples, numbers, summaries.get(name)) for name, own in self.arguments.items()
        }
        return [{name: own[place] for name, own in pieces.items()} for place in range(len(numbers))]

    def _refuse_what_needs_all_rows(self, n_rows: int, size: int) -> None:
        others = (name for name in self.arguments if name not in SAMPLED)
        reasons = dict.fromkeys(others, "only X, y and sample_weight can be sampled")
        if self.model.oob_score:
            reasons["oob_score"] = "it predicts every row in one process"
        if getattr(self.model, "keep_targets", False):
            reasons["keep_targets"] = "it lists every row in each tree"
        if reasons:
            name, reason = reasons.popitem()
            raise ValueError(
                f"{name} needs the whole table, since {reason}, but X has {n_rows:,} rows and "
                f"max_rows_per_worker is {size:,}. Leave out {name}, or raise the limit."
            )

    @contextmanager
    def _progress(self) -> Iterator[Callable[[int], object]]:
        """Yield a callback that takes the number of newly finished members."""
        n_finished = 0

        def advance(count: int) -> None:
            nonlocal n_finished
            n_finished += count
            if report:
                report(n_finished)

        with self.model._progress_bar(len(self.added)) as report:
            yield advance


def _with_missing_levels(schema: Schema, of_samples: list[Schema]) -> Schema:
    """Return the schema in which missing values are a level wherever a sample gave them an effect."""
    found = {
        at: column for own in of_samples for at, column in own.described.items() if column.missing_is_level
    }
    return replace(schema, described={**schema.described, **found})


def _without_rows(batch: Batch, share: range) -> Batch:
    """Return a sample's batch, for the members that it grew and with nothing that is about its rows."""
    bags = replace(batch.bags, weights=None, strata=None)
    return replace(batch, start=share.start, stop=share.stop, bags=bags, eligible=None, of_sample=True)


def _warn_once_each(caught: list[Caught]) -> None:
    for message, category in dict.fromkeys(caught):
        warn(message, category)
