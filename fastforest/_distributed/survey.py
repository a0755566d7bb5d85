"""The first pass over a partitioned table: its partitions' lengths, and one schema and set of classes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor

from fastforest._distributed.cluster import Job, error_context
from fastforest._distributed.partitions import PartitionDigest, count_rows, digest
from fastforest._input.columns.column import (
    CALENDAR,
    EMPTY,
    MAX_LEVELS,
    Column,
    calendar_views,
    check_levels,
    representative_instants,
)
from fastforest._input.columns.learning import Feature, infer_features, is_plain_text, listed_positions
from fastforest._input.containers import objects
from fastforest._input.containers.table import Table
from fastforest._input.messages import Caught, caught_warnings
from fastforest._input.schema import Schema, TableLike, in_engine_order
from fastforest._input.series import PLURALS, Series, common_type
from fastforest._input.targets.labels import Labels, encode_labels
from fastforest._input.targets.outputs import Output, plain_values, split_outputs
from fastforest._input.targets.values import check_amounts, read_labels, read_number_column
from fastforest._input.targets.weights import read_weights
from fastforest._input.text.numbers import choose_numbers
from fastforest._input.text.parsing import choose_readings
from fastforest._input.text.reading import Reading
from fastforest._input.text.shapes import Shapes

# A column of plain text, until all its parts have been seen.
UNDECIDED = Column("text", "nominal")
# How a number is read does not depend on which of these digits it has.
ONES = str.maketrans("23456789", "1" * 8)


@dataclass(frozen=True)
class Survey:
    """What some parts of a training table hold. No part alone says what text is, or what views a date has."""

    # The columns, with plain text `UNDECIDED`, and with no views but those of an earlier fit.
    schema: Schema
    # How many rows contain each value of each such column.
    texts: Mapping[int, Counter[Any]] = field(default_factory=dict)
    # The `representative_instants` of each column of dates or timestamps.
    instants: Mapping[int, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class TableSummary:
    """What is known of some consecutive partitions of one argument: of X, its columns; of y, its outputs.

    The `schema` replaces the `survey` once all of them have been seen.
    """

    digests: tuple[PartitionDigest, ...]
    survey: Survey | None = None
    schema: Schema | None = None
    classes: tuple[Labels, ...] = ()
    n_outputs: int = 0
    # For each output of a numeric target: the rows with each layout of text, and at last how it is read.
    layouts: tuple[Counter[str], ...] = ()
    readings: tuple[Reading | None, ...] = ()
    warnings: tuple[Caught, ...] = ()

    @property
    def n_rows(self) -> int:
        """The number of rows in them all."""
        return sum(digest.n_rows for digest in self.digests)


def summarize_partition(job: Job, name: str, number: int | None, part: Any) -> TableSummary:
    """Read and check a partition of the argument called `name`. With no `number`, `part` is all of it."""
    n_rows, earlier = count_rows(part), job.earlier
    found: dict[str, Any] = {}
    if n_rows and name in ("X", "y", "sample_weight"):
        place = None if number is None else f"partition {number} of {name}"
        with error_context(place), caught_warnings() as caught:
            if name == "X" and job.model._grows_trees:
                schema = earlier.schema if earlier else None
                found["survey"] = survey_part(part, job.model._marked_columns, schema)
            elif name == "X":
                found["survey"] = Survey(job.model._read_table(part, earlier)[0])
            elif name != "y":
                read_weights(part, n_rows, is_partition=True)
            elif not is_classifier(job.model):
                outputs = split_outputs(part, n_rows)
                found["n_outputs"] = len(outputs) if is_regressor(job.model) else 1
                found["layouts"] = tuple(map(_count_layouts, outputs))
                if not any(found["layouts"]):  # Text is checked when it is read, by the reading of the whole.
                    job.model._read_target(part, None, n_rows)
            elif earlier:
                found["classes"], _ = read_labels(part, n_rows, earlier.classes)
            else:
                found["classes"] = tuple(encode_labels(output)[0] for output in split_outputs(part, n_rows))
        found["warnings"] = tuple(caught)
    return TableSummary((PartitionDigest(n_rows, 0) if number is None else digest(part),), **found)


def merge_summaries(job: Job, summaries: Sequence[TableSummary]) -> TableSummary:
    """Return the summary of all these partitions."""
    surveys = [summary.survey for summary in summaries if summary.survey]
    by_output = zip(*(summary.classes for summary in summaries if summary.classes), strict=True)
    outputs = [Output(np.concatenate(classes), "y") for classes in by_output]
    layouts = zip(*(summary.layouts for summary in summaries if summary.layouts), strict=True)
    return TableSummary(
        digests=tuple(digest for summary in summaries for digest in summary.digests),
        survey=merge_surveys(surveys, job.earlier.schema if job.earlier else None) if surveys else None,
        classes=tuple(encode_labels(output, allow_fractions=True)[0] for output in outputs),
        n_outputs=max(summary.n_outputs for summary in summaries),
        layouts=tuple(_by_layout(sum(own, Counter())) for own in layouts),
        # Every partition tends to give the same warning, with other details.
        warnings=next((summary.warnings for summary in summaries if summary.warnings), ()),
    )


def settle_summary(job: Job, summary: TableSummary) -> TableSummary:
    """Return the summary of all an argument's partitions, with what its columns are decided."""
    takes_views, without = job.model._takes_views and not job.earlier, getattr(job.model, "_unused_views", ())
    with caught_warnings() as caught:
        schema = settle_schema(summary.survey, takes_views, without) if summary.survey else None
        readings = tuple(map(_choose_reading, summary.layouts))
    return replace(
        summary, survey=None, schema=schema, readings=readings, warnings=(*summary.warnings, *caught)
    )


def _count_layouts(output: Output) -> Counter[str]:
    column = plain_values(output)
    cells = column.tolist() if column.dtype.kind in "OUT" else ()
    return _by_layout(Counter(cell for cell in cells if isinstance(cell, str)))


def _by_layout(texts: Counter[str]) -> Counter[str]:
    """Count the texts that are read alike under the first of them, so that they take little memory."""
    firsts, counts = dict[str, str](), Counter[str]()
    for text, n_rows in sorted(texts.items()):
        counts[firsts.setdefault(text.translate(ONES), text)] += n_rows
    return counts


def _choose_reading(layouts: Counter[str]) -> Reading | None:
    """Return how a target's text is read, or None if it has no numbers."""
    if not layouts:
        return None
    parsed = choose_numbers(Shapes(list(layouts)), np.fromiter(layouts.values(), np.int64))
    check_amounts(parsed, "y")
    return parsed.series.reading if parsed.series.present().any() else None


def read_amounts(y: Any, readings: Sequence[Reading | None]) -> Any:
    """Return some rows of a target, with its text read as numbers by the readings of the whole."""
    if not any(readings):
        return y
    columns = [
        read_number_column(output, reading=reading) if reading else plain_values(output)
        for output, reading in zip(split_outputs(y, count_rows(y)), readings, strict=True)
    ]
    return pd.DataFrame(dict(enumerate(columns))) if columns[1:] else columns[0]


def survey_part(X: TableLike, categorical_features: Any, earlier: Schema | None) -> Survey:
    """Read one part of a table, which may be a further one for the model that has the `earlier` schema."""
    table = Table(X)
    if earlier:
        return _survey_later_part(table, earlier)
    schema, positions = Schema.of_header(table), range(table.n_columns)
    listed = listed_positions(categorical_features, table.n_columns, schema.names)
    if table.is_sparse or (not listed and table.block() is not None):
        return Survey(Schema.learn(X, categorical_features)[0])
    data = {at: table.read(at, schema._where(at)) for at in positions}
    texts = _distinct_texts({at: series for at, series in data.items() if at not in listed})
    others = {at: series for at, series in data.items() if at not in texts}
    decided = infer_features(others, listed, schema._where, takes_views=False)
    columns = [UNDECIDED if at in texts else decided[at][0].column for at in positions]
    instants = {
        at: representative_instants(series.values[series.used()])
        for at, series in others.items()
        if columns[at].kind in ("date", "datetime")
    }
    return Survey(schema._with_columns(columns), texts, instants)


def merge_surveys(surveys: Sequence[Survey], earlier: Schema | None) -> Survey:
    """Return the survey of all these parts."""
    schema = _merge_schemas([survey.schema for survey in surveys], earlier)
    texts, instants = {}, {}
    for at in sorted({at for survey in surveys for at in survey.texts}):
        texts[at] = Counter[Any]()
        for survey in surveys:
            texts[at].update(survey.texts.get(at, ()))
        if len(texts[at]) > MAX_LEVELS and not choose_readings([_distinct(texts[at], "X")])[0]:
            check_levels(len(texts[at]), schema._where(at))
    for at in {at for survey in surveys for at in survey.instants}:
        own = [survey.instants[at] for survey in surveys if at in survey.instants]
        instants[at] = representative_instants(np.concatenate(own))
    return Survey(schema, texts, instants)


def settle_schema(survey: Survey, takes_views: bool, without: Collection[str] = ()) -> Schema:
    """Return the schema of the whole table. It keeps the views of an earlier fit, which must take no more."""
    schema = survey.schema
    if not (survey.texts or survey.instants):
        return schema
    # Text that has levels already was a category in some part.
    levels: dict[int, Any] = {at: keys for at in survey.texts if (keys := schema.column(at).keys)}
    texts = {at: own + Counter(levels.get(at, ())) for at, own in survey.texts.items()}
    data = {at: _distinct(own, schema._where(at)) for at, own in texts.items()}
    counts = {at: np.fromiter(own.values(), np.int64) for at, own in texts.items()}
    decided = infer_features(data, levels, schema._where, takes_views=takes_views, counts=counts)
    unread = Series.blank(0)
    by_column = [decided.get(at) or [Feature(schema.column(at), unread)] for at in range(schema.n_columns)]
    if takes_views:
        for at, seconds in survey.instants.items():
            views = calendar_views(at, schema.column(at), Series(schema.column(at).holds, seconds))
            by_column[at] += [Feature(CALENDAR[view.kind], unread, view) for view in views]
    for at, view in enumerate(schema.views, schema.n_columns):
        by_column[view.column].append(Feature(schema.column(at), unread, view))
    return schema.with_features(in_engine_order(by_column, without))


def _survey_later_part(table: Table, earlier: Schema) -> Survey:
    """Only a column that was empty in the earlier fit is still to be decided."""
    empty = [] if table.is_sparse else [at for at, column in earlier.described.items() if column == EMPTY]
    schema, _ = earlier.extend(table.source)
    with caught_warnings():  # `extend` has just issued them.
        positions = earlier.match(table)
        texts = _distinct_texts({at: table.read(positions[at], earlier._where(at)) for at in empty})
    return Survey(replace(schema, described={**schema.described, **dict.fromkeys(texts, UNDECIDED)}), texts)


def _distinct_texts(data: Mapping[int, Series]) -> dict[int, Counter[Any]]:
    return {at: found for at, own in data.items() if is_plain_text(own) and (found := own.value_counts())}


def _distinct(texts: Counter[Any], where: str) -> Series:
    return replace(objects.read(list(texts), where), codes=None)


def _merge_schemas(schemas: Sequence[Schema], earlier: Schema | None) -> Schema:
    """Return the schema that covers every part. If theirs extend an `earlier` one, so does this."""
    first = schemas[0]
    if len({(schema.n_columns, schema.names, schema.labels) for schema in schemas}) > 1:
        raise ValueError("X's partitions differ in their columns. Give them all the same, in one order.")
    described = {}
    for at in sorted({at for schema in schemas for at in schema.described}):
        columns = [schema.column(at) for schema in schemas]
        described[at] = _merge_columns(columns, earlier.column(at) if earlier else None, first._where(at))
    return first._with_columns([described.get(at, first.column(at)) for at in range(first.n_features)])


def _merge_columns(columns: list[Column], earlier: Column | None, where: str) -> Column:
    first, *others = [column for column in columns if column.holds != "nothing"] or columns
    holds = first.holds
    for other in others:
        if (common := common_type(holds, other.holds)) is None:
            raise ValueError(
                f"{where} holds {PLURALS[holds]} in one partition and {PLURALS[other.holds]} in another. "
                "Give it one type, with astype or the dtype argument of the function that reads it."
            )
        holds = common
        if other.category != first.category or (first.category == "ordered" and other.keys != first.keys):
            raise ValueError(
                f"{where} is a category, but its partitions do not agree on that or on the order of its "
                "levels. Give it one type, with astype(pandas.CategoricalDtype(levels, ordered))."
            )
    keys = first.keys
    if first.category == "nominal":
        found = {key for column in columns for key in column.keys if key is not None}
        keys = (earlier or replace(first, keys=())).with_levels(found).keys
        check_levels(len(keys), where)
    # An origin is the middle of a part's times, where they were too close to be counted from zero.
    origins = [column.origin for column in columns if column.origin] or [0]
    return replace(first, holds=holds, keys=keys, origin=(min(origins) + max(origins)) // 2)
