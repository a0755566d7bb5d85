"""Fitting a forest or bagging: on the whole table if it fits in a worker, and otherwise on samples of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from threading import Lock
from typing import Any, cast
from weakref import WeakKeyDictionary

from dask.distributed import as_completed, get_worker
from dask.sizeof import sizeof
from joblib import parallel_config
from sklearn import config_context

from fastforest._distributed.arguments import Argument, summarize, warn_once_each
from fastforest._distributed.cluster import AlignedPayload, Cluster, Job, constant, error_context
from fastforest._distributed.partitions import join
from fastforest._distributed.samples import ClassSamples
from fastforest._distributed.survey import read_amounts
from fastforest._estimator.snapshots import snapshot
from fastforest._estimator.state import NO_TREES
from fastforest._input.messages import Caught, caught_warnings
from fastforest._input.schema import Schema, open_table
from fastforest._input.targets.values import check_output_count
from fastforest._learners.bagged.base import Bagged, FitArguments, FitPlan, GrowMembers
from fastforest._learners.bagged.sampling import Batch, Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import draw_seed

# A worker's share of one table's members is cut into this many tasks. More let a fast worker relieve a slow
# one, and lose less if a worker dies, but leave threads idle at the end of each.
TASKS_PER_WORKER = 4
MEMBERS_PER_THREAD = 4
# The arguments of which a sample takes rows.
SAMPLED = ("X", "y", "sample_weight")
# A step uses all of its worker's threads, so a worker's steps take turns.
_WORKER_LOCKS: WeakKeyDictionary[Any, Lock] = WeakKeyDictionary()


class WorkerPlan:
    """A plan in a worker's memory. Each step gives the same result wherever and however often it runs."""

    def __init__(self, payload: AlignedPayload[tuple[Job, FitPlan, list[Caught]]]) -> None:
        self.job, self.plan, self.warnings = payload.content
        self.grower: GrowMembers | None = None  # The table is ranked once on each worker that it reaches.

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPlan, (AlignedPayload((self.job, self.plan, self.warnings)),)

    def __sizeof__(self) -> int:
        # By this, Dask weighs moving it and counts a worker's memory.
        return int(sizeof(self.plan.table) + sizeof(self.plan.target.values))

    def grow(self, positions: range) -> tuple[Any, ...]:
        """Return the members at these positions."""
        with _acquire_threads(self.job) as model:
            self.grower = self.grower or model._grower(self.plan)
            return self.grower(positions, None)

    def conclude(self, grown: Sequence[tuple[Any, ...]]) -> AlignedPayload[tuple[BaggedState, list[Caught]]]:
        """Return the state of a fit on the whole table, and all its warnings."""
        members = self.job.earlier.members if self.job.earlier else ()
        with _acquire_threads(self.job) as model, caught_warnings() as caught:
            state = model._conclude(self.plan, (*members, *chain.from_iterable(grown)))
        return AlignedPayload((state, self.warnings + caught))


def _read(job: Job, place: str | None, pieces: Mapping[str, Sequence[Any]]) -> WorkerPlan:
    """Join the pieces of each of `fit`'s arguments, and plan the fit."""
    with _acquire_threads(job) as model, error_context(place), caught_warnings() as caught:
        given = FitArguments(**{name: join(own) for name, own in pieces.items()})
        given.y = read_amounts(given.y, job.readings)
        return WorkerPlan(AlignedPayload((job, model._plan(given, job.earlier).with_effects(), caught)))


@contextmanager
def _acquire_threads(job: Job) -> Iterator[Any]:
    """Wait for this worker's threads, and yield the model that uses them."""
    lock = _WORKER_LOCKS.setdefault(get_worker(), Lock())
    # A worker is a daemon, which cannot start the processes that joblib would choose.
    with lock, config_context(**job.config), parallel_config("threading"):
        yield snapshot(job.model, n_jobs=job.count_threads())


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
        self.job = Job(model, self.sampling.seed, self.earlier)

    def run(self, max_rows: int | None) -> BaggedState:
        """Return the state of a fit in which no worker is given a table of more than `max_rows`."""
        X = self.arguments["X"]
        if max_rows is not None and not (X.in_memory and open_table(X.data)[1].shape[0] <= max_rows):
            caught = summarize(self.client, self.job, [self.arguments[name] for name in SAMPLED])
            if X.summary.n_rows > max_rows:
                return self._on_samples(max_rows, caught)
        table = {name: own.whole() for name, own in self.arguments.items()}
        with Cluster(self.client) as cluster, self.model._progress_bar(len(self.added)) as report:
            (plan,), grown = self._grow(cluster, self.job, {self.added: table}, None, report)
            state, caught = cluster.submit(WorkerPlan.conclude, plan, grown).result().content
        warn_once_each(caught)
        return cast("BaggedState", state)

    def _grow(
        self, cluster: Cluster, job: Job, tables: Mapping[range, Any], place: str | None, report: Any
    ) -> tuple[list[Any], list[Any]]:
        """Grow each share of the members on workers of its own, from its table's delayed pieces.

        Return finished futures, in order: of the tables' plans, and of runs of members.
        """
        workers, plans, sizes = cluster.workers(), [], {}
        # A task that waits may be stolen, and would bring a second sample to the worker that steals it.
        most = TASKS_PER_WORKER if len(tables) == 1 else 1
        with Cluster(self.client) as pieces:
            sent, *by_share = pieces.compute([constant(job), *tables.values()])
            for number, (share, table) in enumerate(zip(tables, by_share, strict=True)):
                team = workers[number :: len(tables)] or workers
                plans.append(plan := cluster.submit(_read, sent, place, table, worker=team[0][0]))
                for (address, n_threads), own in zip(team, divide(share, [n for _, n in team]), strict=True):
                    n_tasks = min(max(len(own) // (n_threads * MEMBERS_PER_THREAD), 1), most)
                    for run in filter(None, divide(own, [1] * n_tasks)):
                        sizes[cluster.submit(WorkerPlan.grow, plan, run, worker=address)] = len(run)
        n_finished = next(iter(tables)).start - self.added.start
        for future in as_completed(sizes, loop=self.client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            if report:
                report(n_finished := n_finished + sizes[future])
        return plans, list(sizes)

    def _on_samples(self, size: int, caught: list[Caught]) -> BaggedState:
        self._refuse_what_needs_all_rows(self.arguments["X"].summary.n_rows, size)
        known, y = self._known(), self.arguments["y"]
        if not self.added:
            self.model._resume(self.sampling, size, None)
            return self.model._fitted.without_row_estimates()
        seed = self.sampling.seed, self.added.start
        samples = ClassSamples(y, known.classes, size, self._balance(), seed)
        shares = divide(self.added, [1] * min(samples.n_covering, len(self.added)))
        job = Job(self.model, self.sampling.seed, known, y.summary.readings)
        members = self.earlier.members if self.earlier else ()
        batches: list[Batch] = []
        states: list[BaggedState] = [self.earlier] if self.earlier else []
        with self.model._progress_bar(len(self.added)) as report:
            # A pass over the table makes a sample for each worker. All at once, they would add up to it.
            while len(batches) < len(shares):
                with Cluster(self.client) as cluster:
                    numbers = range(len(batches), len(shares))[: len(cluster.workers())]
                    tables = dict(zip(shares[numbers.start :], self._sample(samples, numbers), strict=False))
                    plans, grown = self._grow(cluster, job, tables, f"a sample of {size:,} rows", report)
                    members += tuple(chain.from_iterable(self.client.gather(grown)))
                    planned = [cluster.submit(attrgetter("plan.state", "warnings"), plan) for plan in plans]
                    for share, (state, own) in zip(tables, self.client.gather(planned), strict=True):
                        caught += [] if batches else own
                        batches.append(_without_rows(state.sampling.batches[-1], share))
                        states.append(state)
        warn_once_each(caught)
        sampling = Sampling(self.sampling.seed, (*self.sampling.batches, *batches))
        schema = _with_missing_levels(known.schema, [own.schema for own in states[-len(batches) :]])
        return replace(state, schema=schema, sampling=sampling).with_members(members).pooled(states)

    def _sample(self, samples: ClassSamples, numbers: range) -> list[dict[str, list[Any]]]:
        selection = samples.selection(numbers)
        pieces = {name: own.select(selection, len(numbers)) for name, own in self.arguments.items()}
        return [{name: own[at] for name, own in pieces.items()} for at in range(len(numbers))]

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
