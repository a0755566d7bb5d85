"""The first pass over a table: the lengths of its partitions, and the schema and classes of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import is_classifier

from fastforest._distributed.partitions import PartitionDigest, count_rows, digest
from fastforest._distributed.survey import Survey, merge_classes, merge_surveys, settle_schema, survey_part
from fastforest._distributed.tasks import Job, error_context
from fastforest._input.messages import Caught, caught_warnings
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import Labels, encode_labels
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.values import read_labels
from fastforest._input.targets.weights import read_weights


@dataclass(frozen=True)
class TableSummary:
    """What is known of some consecutive partitions of one argument: of X, its columns; of y, its outputs.

    The `survey` gives way to the `schema` once all of them have been seen.
    """

    digests: tuple[PartitionDigest, ...]
    survey: Survey | None = None
    schema: Schema | None = None
    classes: tuple[Labels, ...] = ()
    n_outputs: int = 0
    warnings: tuple[Caught, ...] = ()

    @property
    def n_rows(self) -> int:
        """The number of rows in them all."""
        return sum(digest.n_rows for digest in self.digests)


def summarize_partition(job: Job, name: str, number: int | None, part: Any) -> TableSummary:
    """Read and check a partition of the argument called `name`. With no `number`, `part` is all of it."""
    n_rows, earlier = count_rows(part), job.earlier
    found: dict[str, Any] = {}
    if n_rows:
        with (
            error_context(None if number is None else f"partition {number} of {name}"),
            caught_warnings() as caught,
        ):
            if name == "X" and job.model._grows_trees:
                found["survey"] = survey_part(
                    part, job.model._marked_columns, earlier.schema if earlier else None
                )
            elif name == "X":
                found["survey"] = Survey(job.model._read_table(part, earlier)[0])
            elif name != "y":
                read_weights(part, n_rows, is_part=True)
            elif not is_classifier(job.model):
                found["n_outputs"] = job.model._read_target(part, None, n_rows)[0].width
            elif earlier:
                found["classes"], _ = read_labels(part, n_rows, earlier.classes)
            else:
                found["classes"] = tuple(encode_labels(output)[0] for output in split_outputs(part, n_rows))
        found["warnings"] = tuple(caught)
    return TableSummary((PartitionDigest(n_rows, 0) if number is None else digest(part),), **found)


def merge_summaries(job: Job, summaries: Sequence[TableSummary]) -> TableSummary:
    """Return the summary of all these partitions."""
    surveys = [summary.survey for summary in summaries if summary.survey]
    return TableSummary(
        tuple(digest for summary in summaries for digest in summary.digests),
        merge_surveys(surveys, job.earlier.schema if job.earlier else None) if surveys else None,
        None,
        merge_classes([summary.classes for summary in summaries if summary.classes]),
        max(summary.n_outputs for summary in summaries),
        # Every partition is apt to warn of the same thing in other words.
        next((summary.warnings for summary in summaries if summary.warnings), ()),
    )


def settle_summary(job: Job, summary: TableSummary) -> TableSummary:
    """Return the summary of all an argument's partitions, with what X's columns are decided."""
    if summary.survey is None:
        return summary
    with caught_warnings() as caught:
        schema = settle_schema(summary.survey, takes_views=job.model._takes_views and not job.earlier)
    return replace(summary, survey=None, schema=schema, warnings=(*summary.warnings, *caught))
