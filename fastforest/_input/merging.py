"""One schema and one set of classes for a table that was read in parts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastforest._input import limits
from fastforest._input.column import Column
from fastforest._input.labels import Labels, encode_labels
from fastforest._input.outputs import Output
from fastforest._input.schema import Schema
from fastforest._input.series import PLURALS, common_type


def merge_schemas(schemas: Sequence[Schema], earlier: Schema | None) -> Schema:
    """Return the schema that covers every part. If theirs extend an `earlier` one, so does this."""
    first = schemas[0]
    if len({(schema.n_columns, schema.names, schema.labels) for schema in schemas}) > 1:
        raise ValueError("X's partitions differ in their columns. Give them all the same, in one order.")
    described = {}
    for position in sorted({position for schema in schemas for position in schema.described}):
        columns = [schema.column(position) for schema in schemas]
        before = earlier.column(position) if earlier else None
        described[position] = _merge_columns(columns, before, first._where(position))
    return first._with_columns([described.get(at, first.column(at)) for at in range(first.n_columns)])


def merge_classes(parts: Sequence[tuple[Labels, ...]]) -> tuple[Labels, ...]:
    """Return each output's sorted classes, given those of each part."""
    outputs = (Output(np.concatenate(classes), "y") for classes in zip(*parts, strict=True))
    return tuple(encode_labels(output, allow_fractions=True)[0] for output in outputs)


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
        limits.check_levels(len(keys), where)
    # An origin is the middle of a part's times, where they were too close to be counted from zero.
    origins = [column.origin for column in columns if column.origin] or [0]
    return replace(first, holds=holds, keys=keys, origin=(min(origins) + max(origins)) // 2)
