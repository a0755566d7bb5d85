"""An argument of `fit`, in memory or in partitions, and the tasks that bring its rows to a worker."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

from dask import delayed

from fastforest._distributed import tasks
from fastforest._distributed.partitions import is_partitioned, partitions, take_rows
from fastforest._distributed.samples import Samples
from fastforest._distributed.survey import Survey, merge_surveys, survey_part

# Surveys are merged so many at a time, so that too many levels are refused before they are all in one place.
SURVEYS_AT_ONCE = 16


def constant(value: Any) -> Any:
    """Return a value as a task. Unlike scattered data, it can be had again when a worker dies."""
    # Within a function, Dask neither searches it for keys nor hashes it.
    return delayed(partial(tasks.same, value), pure=False)()


@dataclass(frozen=True)
class InMemory:
    """An argument that the client holds. Only the rows that are needed leave it."""

    name: str
    data: Any

    def whole(self) -> list[Any]:
        """Return delayed pieces that hold all its rows."""
        return [constant(self.data)]

    def survey(self, job: tasks.Job, sent: Any) -> Any:
        """Return its survey, delayed. `sent` is the job as a future."""
        return constant(survey_part(job, self.name, None, self.data))

    def sample(self, samples: Samples, numbers: range, survey: Survey) -> list[list[Any]]:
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

    def survey(self, job: tasks.Job, sent: Any) -> Any:
        """Return its survey, delayed. `sent` is the job as a future."""
        look, merge = delayed(survey_part, pure=False), delayed(merge_surveys, pure=False)
        surveys = [look(sent, self.name, number, part) for number, part in enumerate(self.parts)]
        while len(surveys) > 1:
            starts = range(0, len(surveys), SURVEYS_AT_ONCE)
            surveys = [merge(sent, surveys[start : start + SURVEYS_AT_ONCE]) for start in starts]
        return surveys[0]

    def sample(self, samples: Samples, numbers: range, survey: Survey) -> list[list[Any]]:
        """Return, for each of some samples, delayed pieces that hold its rows."""
        starts = accumulate((stamp.n_rows for stamp in survey.stamps), initial=0)
        cuts = [
            delayed(partial(tasks.cut, samples, numbers, self.name, start, stamp), pure=False)(part)
            for start, stamp, part in zip(starts, survey.stamps, self.parts, strict=False)
            if stamp.n_rows
        ]
        return [[pieces[place] for pieces in cuts] for place in range(len(numbers))]


Argument: TypeAlias = InMemory | Partitioned


def open_argument(name: str, data: Any) -> Argument:
    """Return the argument of `fit` that is called `name`."""
    return Partitioned(name, partitions(data, name)) if is_partitioned(data, name) else InMemory(name, data)
