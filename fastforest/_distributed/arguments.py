"""The arguments of `fit`, and the passes over their rows. Each pass computes the partitions anew."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._distributed.cluster import Job, combined, constant, error_context, gather, task
from fastforest._distributed.partitions import PartitionDigest, digest, is_partitioned, partitions, take_rows
from fastforest._distributed.survey import TableSummary, merge_summaries, settle_summary, summarize_partition
from fastforest._input.containers.table import check_shape
from fastforest._input.messages import Caught, caught_warnings, warn
from fastforest._input.schema import open_table
from fastforest._input.targets.outputs import split_outputs

# Takes a range of the table's rows, and returns several lists of rows in it, counted from its start.
Selection: TypeAlias = Callable[[int, int], list[NDArray[np.intp]]]

# The client's own data goes to the workers in runs of this many rows.
SENT_ROWS = 2**18


class Place(NamedTuple):
    """Where a partition lies: among those that have rows, and in the table."""

    number: int
    start: int
    stop: int


class Argument:
    """One of `fit`'s arguments: a Dask frame, series or array, or else data that the client holds."""

    summary: TableSummary

    def __init__(self, name: str, data: Any, client: Any) -> None:
        self.name, self.data, self.client = name, data, client
        self.in_memory = not is_partitioned(data, name)
        self.parts = [] if self.in_memory else partitions(data, name)

    @property
    def has_rows(self) -> bool:
        """Whether it is neither None nor a scalar."""
        return not (self.data is None or np.isscalar(self.data) or getattr(self.data, "ndim", 1) == 0)

    def whole(self) -> list[Any]:
        """Return delayed pieces that hold all its rows."""
        return [constant(self.data)] if self.in_memory else self.parts

    def summarize(self, job: Job, sent: Any) -> Any:
        """Return its summary, delayed. `sent` is the job, delayed."""
        if self.in_memory:
            self.data = open_table(self.data)[1] if self.name.startswith("X") else self.data
            return constant(settle_summary(job, summarize_partition(job, self.name, None, self.data)))
        own = [
            task(summarize_partition, sent, self.name, number, part) for number, part in enumerate(self.parts)
        ]
        return task(settle_summary, sent, combined(merge_summaries, own, sent))

    def places(self) -> list[Place]:
        """Return those of the partitions that `map` reads."""
        n_rows = self.summary.n_rows
        lengths = [own.n_rows for own in self.summary.digests if own.n_rows]
        starts = range(0, n_rows, SENT_ROWS) if self.in_memory else list(accumulate([0, *lengths[:-1]]))
        return list(map(Place, range(len(starts)), starts, [*starts[1:], n_rows]))

    def map(self, function: Callable[[Any, Place, Any], Any], shared: Any) -> list[Any]:
        """Return ``function(shared, place, partition)``, delayed, for each partition that has rows."""
        places, sent = self.places(), constant(shared)
        parts: list[tuple[str, PartitionDigest | None, Any]]
        if self.in_memory:
            runs = ((start, take_rows(self.data, np.arange(start, stop))) for _, start, stop in places)
            parts = [(f"{self.name} from row {start:,}", None, constant(run)) for start, run in runs]
        else:
            numbered = enumerate(zip(self.summary.digests, self.parts, strict=True))
            parts = [(f"partition {at} of {self.name}", *own) for at, own in numbered if own[0].n_rows]
        return [
            task(partial(_apply, function, where, expected, place), sent, part)
            for place, (where, expected, part) in zip(places, parts, strict=True)
        ]

    def gather(self, function: Callable[[Any, Place, Any], Any], shared: Any) -> Any:
        """Return the values of what `map` gives."""
        return gather(self.client, self.map(function, shared))

    def select(self, selection: Selection, n_lists: int) -> list[list[Any]]:
        """Return, for each list of rows, delayed pieces that hold them. No other row leaves the client."""
        if not self.has_rows:
            return [self.whole() for _ in range(n_lists)]
        if self.in_memory:
            return [[constant(take_rows(self.data, rows))] for rows in selection(0, self.summary.n_rows)]
        cuts = self.map(_take_selected, selection)
        return [[pieces[at] for pieces in cuts] for at in range(n_lists)]


def _apply(
    function: Callable[[Any, Place, Any], Any],
    where: str,
    expected: PartitionDigest | None,
    place: Place,
    shared: Any,
    part: Any,
) -> Any:
    if expected and digest(part) != expected:
        raise ValueError(
            f"The {where} changed when it was computed again, so X and y may no longer match. "
            "Fix the seed of any random step, or call persist() on the table before taking X and y from it."
        )
    with error_context(where), caught_warnings():  # The first pass has issued them.
        return function(shared, place, part)


def _take_selected(selection: Selection, place: Place, part: Any) -> list[Any]:
    return [take_rows(part, rows) for rows in selection(place.start, place.stop)]


def summarize(client: Any, job: Job, arguments: Iterable[Argument]) -> list[Caught]:
    """Give each argument that has rows its summary, check their lengths, and return their warnings."""
    read = {}
    for argument in arguments:
        if argument.has_rows:
            read[argument.name] = argument
        elif argument.name == "y":
            split_outputs(argument.data, 0)
        elif not argument.name.startswith("sample_weight"):
            raise ValueError(f"{argument.name} is {argument.data!r}, but must have an entry for each row.")
    sent = constant(job)
    summaries = gather(client, [argument.summarize(job, sent) for argument in read.values()])
    for (name, argument), summary in zip(read.items(), summaries, strict=True):
        argument.summary, table = summary, read["X_val" if name.endswith("_val") else "X"]
        if summary.n_rows != table.summary.n_rows:
            raise ValueError(
                f"{table.name} has {table.summary.n_rows} rows but {name} has {summary.n_rows}. "
                "Give one for each row."
            )
        check_shape((summary.n_rows, 1))
    return [warning for summary in summaries for warning in summary.warnings]


def warn_once_each(caught: list[Caught]) -> None:
    """Issue the first warning that workers caught about each subject."""
    firsts: dict[str, Caught] = {}
    for message, category in caught:
        firsts.setdefault(subject_of(message), (message, category))
    for message, category in firsts.values():
        warn(message, category)


def subject_of(message: str) -> str:
    """Return the start of a warning, which says what is wrong where. The counts differ between partitions."""
    return re.split(r" (?:at least )?[\d,]+ of ", message)[0]
