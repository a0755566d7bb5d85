"""A fit on a cluster: on the whole table if a worker may hold it, and otherwise on samples of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fastforest._distributed import tasks
from fastforest._distributed.arguments import Argument, InMemory, constant, open_argument
from fastforest._distributed.cluster import Cluster, divide
from fastforest._distributed.partitions import Samples
from fastforest._distributed.summary import TableSummary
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

# The arguments of which a sample takes rows.
SAMPLED = ("X", "y", "sample_weight")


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
        self.arguments = {name: open_argument(name, data) for name, data in given.items()}
        self.sampling = model._fitted.sampling if self.earlier else Sampling(draw_seed(model.random_state))
        self.added = range(self.sampling.n_trees, model.n_estimators)
        self.job = tasks.Job(model, self.sampling.seed, self.earlier)

    def run(self, max_rows: int | None) -> BaggedState:
        """Return the state of a fit in which no worker is given a table of more than `max_rows`."""
        if max_rows is not None:
            table = self.arguments["X"]
            if isinstance(table, InMemory):
                table = self.arguments["X"] = InMemory("X", open_table(table.data)[1])
            if not isinstance(table, InMemory) or table.data.shape[0] > max_rows:
                summaries = self._summarize()
                if summaries["X"].n_rows > max_rows:
                    return self._on_samples(summaries, max_rows)
        return self._on_whole_table()

    def _on_whole_table(self) -> BaggedState:
        with Cluster(self.client) as cluster, self._progress() as advance:
            (job,), workers = cluster.compute([constant(self.job)]), cluster.workers()
            worker_plans = cluster.read(
                job, [{name: own.whole() for name, own in self.arguments.items()}], workers
            )
            grown = cluster.grow(job, worker_plans, [self.added], workers, advance)
            payload, caught = cluster.submit(tasks.conclude, job, worker_plans[0], grown).result()
        _warn_once_each(caught)
        return payload.content

    def _summarize(self) -> dict[str, TableSummary]:
        if isinstance(y := self.arguments["y"], InMemory) and not _has_rows(y):
            split_outputs(y.data, 0)
        names = [name for name in SAMPLED if _has_rows(self.arguments[name])]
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
                    planned = [
                        cluster.submit(tasks.planned_state, worker_plan) for worker_plan in worker_plans
                    ]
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
            name: own.sample(samples, numbers, summaries[name])
            if name in summaries
            else [own.whole() for _ in numbers]
            for name, own in self.arguments.items()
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
        """Yield a callback for each further lot of finished members."""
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


def _has_rows(argument: Argument) -> bool:
    if not isinstance(argument, InMemory):
        return True
    return not (argument.data is None or np.isscalar(argument.data) or getattr(argument.data, "ndim", 1) == 0)


def _warn_once_each(caught: list[Caught]) -> None:
    for message, category in dict.fromkeys(caught):
        warn(message, category)
