"""An argument of `fit`, in memory or in partitions, and the tasks that bring its rows to a worker."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

from dask import delayed

from fastforest._distributed import tasks
from fastforest._distributed.partitions import Samples, is_partitioned, partitions, take_rows
from fastforest._distributed.summary import TableSummary, merge_summaries, settle_summary, summarize_partition

# Summaries are merged so many at a time, so that too many levels are refused before they all meet.
SUMMARIES_AT_ONCE = 16


def constant(value: Any) -> Any:
    """Return a value as a task. Unlike scattered data, it can be had again when a worker dies."""
    # Within a function, Dask neither searches it for keys nor hashes it.
    return delayed(partial(tasks.identity, value), pure=False)()


@dataclass(frozen=True)
class InMemory:
    """An argument that the client holds. Only the rows that are needed leave it."""

    name: str
    data: Any

    def whole(self) -> list[Any]:
        """Return delayed pieces that hold all its rows."""
        return [constant(self.data)]

    def summarize(self, job: tasks.Job, sent: Any) -> Any:
        """Return its summary, delayed. `sent` is the job as a future."""
        return constant(settle_summary(job, summarize_partition(job, self.name, None, self.data)))

    def sample(self, samples: Samples, numbers: range, summary: TableSummary) -> list[list[Any]]:
        """Return, for each of some samples, delayed pieces that hold its rows."""
        return [[constant(take_rows(self.data, rows))] for rows in samples.rows(numbers, 0, samples.n_rows)]


@dataclass(frozen=True)
class Partitioned:
    """A Dask frame, series or array, whose partitions are computed for each pass and then let go."""

    name: str
    parts: list[Any]

    def whole(self) -> list[Any]:
        """Return delayed pieces that hold all its rows."""
        return self.parts

    def summarize(self, job: tasks.Job, sent: Any) -> Any:
        """Return its summary, delayed. `sent` is the job as a future."""
        summarize, merge = delayed(summarize_partition, pure=False), delayed(merge_summaries, pure=False)
        summaries = [summarize(sent, self.name, number, part) for number, part in enumerate(self.parts)]
        while len(summaries) > 1:
            starts = range(0, len(summaries), SUMMARIES_AT_ONCE)
            summaries = [merge(sent, summaries[start : start + SUMMARIES_AT_ONCE]) for start in starts]
        return delayed(settle_summary, pure=False)(sent, summaries[0])

    def sample(self, samples: Samples, numbers: range, summary: TableSummary) -> list[list[Any]]:
        """Return, for each of some samples, delayed pieces that hold its rows."""
        starts = accumulate((digest.n_rows for digest in summary.digests), initial=0)
        cuts = [
            delayed(partial(tasks.sample_partition, samples, numbers, self.name, start, digest), pure=False)(
                part
            )
            for start, digest, part in zip(starts, summary.digests, self.parts, strict=False)
            if digest.n_rows
        ]
        return [[pieces[place] for pieces in cuts] for place in range(len(numbers))]


Argument: TypeAlias = InMemory | Partitioned


def open_argument(name: str, data: Any) -> Argument:
    """Return the argument of `fit` that is called `name`."""
    return Partitioned(name, partitions(data, name)) if is_partitioned(data, name) else InMemory(name, data)
