"""Fitting a forest or bagging: on the whole table if it fits in a worker, and otherwise on samples of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, cast

from dask.distributed import as_completed

from fastforest._distributed import tasks
from fastforest._distributed.arguments import Argument, Selection, summarize, warn_once_each
from fastforest._distributed.cluster import Cluster, constant
from fastforest._distributed.samples import ClassSamples
from fastforest._estimator.state import NO_TREES
from fastforest._input.messages import Caught
from fastforest._input.schema import Schema, open_table
from fastforest._input.targets.values import check_output_count
from fastforest._learners.bagged.base import Bagged
from fastforest._learners.bagged.sampling import Batch, Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import draw_seed

# A worker's share of one table's members is cut into this many tasks. More let a fast worker relieve a slow
# one, and lose less if a worker dies, but leave threads idle at the end of each.
TASKS_PER_WORKER = 4
MEMBERS_PER_THREAD = 4
# The arguments of which a sample takes rows.
SAMPLED = ("X", "y", "sample_weight")


def _read(
    cluster: Cluster,
    job: Any,
    tables: Sequence[Mapping[str, Sequence[Any]]],
    workers: Sequence[tuple[str | None, int]],
    place: str | None = None,
) -> list[Any]:
    """Return the future of a plan for each table, which is given as its arguments' delayed pieces."""
    with Cluster(cluster.client) as pieces:
        futures = iter(pieces.compute([one for table in tables for own in table.values() for one in own]))
        sent = [{name: [next(futures) for _ in own] for name, own in table.items()} for table in tables]
        return [
            cluster.submit(tasks.read, job, place, table, worker=address)
            for table, (address, _) in zip(sent, workers, strict=False)
        ]


def _grow(
    cluster: Cluster,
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
                future = cluster.submit(tasks.grow, job, worker_plan, positions, worker=address)
                sizes[future] = len(positions)
    for future in as_completed(sizes, loop=cluster.client.loop):
        if future.status in ("error", "cancelled"):
            future.result()
        advance(sizes[future])
    return list(sizes)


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


class BaggedFit:
    """One fit of a forest or of bagging. It leaves the model as it is, and returns its new state."""

    def __init__(self, model: Bagged, arguments: Mapping[str, Argument], client: Any) -> None:
        self.model, self.arguments, self.client, self.earlier = model, arguments, client, model._earlier
        self.sampling = model._fitted.sampling if self.earlier else Sampling(draw_seed(model.random_state))
        self.added = range(self.sampling.n_trees, model.n_estimators)
        self.job = tasks.Job(model, self.sampling.seed, self.earlier)

    def run(self, max_rows: int | None) -> BaggedState:
        """Return the state of a fit in which no worker is given a table of more than `max_rows`."""
        if max_rows is not None:
            table = self.arguments["X"]
            if not table.in_memory or open_table(table.data)[1].shape[0] > max_rows:
                caught = summarize(self.client, self.job, [self.arguments[name] for name in SAMPLED])
                if table.summary.n_rows > max_rows:
                    return self._on_samples(max_rows, caught)
        return self._on_whole_table()

    def _on_whole_table(self) -> BaggedState:
        with Cluster(self.client) as cluster, self._progress() as advance:
            (job,), workers = cluster.compute([constant(self.job)]), cluster.workers()
            table = {name: own.whole() for name, own in self.arguments.items()}
            worker_plans = _read(cluster, job, [table], workers)
            grown = _grow(cluster, job, worker_plans, [self.added], workers, advance)
            payload, caught = cluster.submit(tasks.conclude, job, worker_plans[0], grown).result()
        warn_once_each(caught)
        return payload.content

    def _on_samples(self, size: int, caught: list[Caught]) -> BaggedState:
        self._refuse_what_needs_all_rows(self.arguments["X"].summary.n_rows, size)
        known, y = self._known(), self.arguments["y"]
        if not self.added:
            self.model._resume(self.sampling, size, None)
            return self.model._fitted.without_row_estimates()
        seed = self.sampling.seed, self.added.start
        samples = ClassSamples(self.client, y, known.classes, size, self._balance(), seed)
        shares = divide(self.added, [1] * min(samples.n_covering, len(self.added)))
        job = tasks.Job(self.model, self.sampling.seed, known, y.summary.readings)
        members = self.earlier.members if self.earlier else ()
        batches: list[Batch] = []
        states: list[BaggedState] = [self.earlier] if self.earlier else []
        with self._progress() as advance:
            # A pass over the table makes a sample for each worker. All at once, they would add up to it.
            while len(batches) < len(shares):
                with Cluster(self.client) as cluster:
                    (sent,), workers = cluster.compute([constant(job)]), cluster.workers()
                    numbers = range(len(batches), len(shares))[: len(workers)]
                    tables = self._sample(samples.selection(numbers), len(numbers))
                    worker_plans = _read(cluster, sent, tables, workers, f"a sample of {size:,} rows")
                    planned = [cluster.submit(tasks.planned_state, plan) for plan in worker_plans]
                    grown = _grow(
                        cluster, sent, worker_plans, [shares[at] for at in numbers], workers, advance
                    )
                    members += tuple(member for some in self.client.gather(grown) for member in some)
                    for number, (state, own) in zip(numbers, self.client.gather(planned), strict=True):
                        batches.append(_without_rows(state.sampling.batches[-1], shares[number]))
                        states.append(state)
                        caught += own if number == 0 else []
        warn_once_each(caught)
        sampling = Sampling(self.sampling.seed, (*self.sampling.batches, *batches))
        schema = _with_missing_levels(known.schema, [own.schema for own in states[-len(batches) :]])
        return replace(state, schema=schema, sampling=sampling).with_members(members).pooled(states)

    def _known(self) -> BaggedState:
        """Return the whole table's schema and classes as an earlier fit, which each sample's then follows."""
        schema, y = cast("Schema", self.arguments["X"].summary.schema), self.arguments["y"].summary
        if self.earlier and not y.classes:
            check_output_count(y.n_outputs, self.earlier.n_outputs)
        classes = self.earlier.classes if self.earlier else y.classes
        return _WholeTable(schema, classes, NO_TREES, 1, sampling=self.sampling, n_targets=y.n_outputs)

    def _balance(self) -> float:
        """Return the ratio of a rare class to a common one that the model aims at, or 0 if it has no aim."""
        strategy = getattr(self.model, "sampling_strategy", None)
        if isinstance(strategy, float):
            return strategy
        return float(strategy is not None or isinstance(getattr(self.model, "class_weight", None), str))

    def _sample(self, selection: Selection, n_samples: int) -> list[dict[str, list[Any]]]:
        pieces = {name: own.select(selection, n_samples) for name, own in self.arguments.items()}
        return [{name: own[place] for name, own in pieces.items()} for place in range(n_samples)]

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
