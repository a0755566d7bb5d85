"""Parameters that most learners have: their types, and what they resolve to on a given table."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fastforest._engine.data.specs import Target
from fastforest._estimator.checks import is_integer
from fastforest._input.cells import is_number_type
from fastforest._input.messages import listing
from fastforest._input.schema import Schema

RandomStateLike: TypeAlias = int | np.random.RandomState | None
CategoricalFeatures: TypeAlias = ArrayLike | str | None

Constraints: TypeAlias = ArrayLike | Mapping[str, int] | None


def draw_seed(random_state: RandomStateLike) -> int:
    """Return an integer `random_state` as it is, and otherwise draw one from it, or from NumPy's own."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint32))


def count_features(amount: float | str | None, n_columns: int) -> int:
    """Return the number of columns that `max_features` comes to."""
    if amount is None:
        return n_columns
    if isinstance(amount, str):
        count = math.sqrt(n_columns) if amount == "sqrt" else math.log2(n_columns)
    else:
        count = amount if is_integer(amount) else amount * n_columns
    return min(max(int(count), 1), n_columns)


def read_constraints(given: Constraints, schema: Schema, target: Target) -> tuple[int, ...] | None:
    """Return -1, 0 or 1 for each feature, or None if nothing is constrained."""
    if given is None:
        return None
    if (n_outputs := target.values.shape[1]) > 1:
        raise ValueError(
            f"monotonic_cst is not supported with multiple outputs, and y has {n_outputs}. "
            "Fit a model for each output."
        )
    if target.width > 2:
        raise ValueError(
            f"monotonic_cst is not supported with multiclass classification, and y has {target.width} "
            "classes. Set it to None, or fit each class against the rest."
        )
    entries = _by_name(given, schema) if isinstance(given, Mapping) else _by_position(given, schema)
    n_levels = schema.n_levels
    for column, (name, entry) in enumerate(zip(schema.names or range(len(entries)), entries, strict=True)):
        if not (is_number_type(type(entry)) and entry in (-1, 0, 1)):
            raise ValueError(f"monotonic_cst is {entry!r} for column {name!r}, but must be -1, 0 or 1.")
        if entry and n_levels is not None and n_levels[column]:
            raise ValueError(
                f"monotonic_cst constrains column {name!r}, whose categories have no order. Give it 0, or "
                "make it an ordered category."
            )
    if not any(entries) or target.n_classes == (1,):  # With one class, every prediction is the same.
        return None
    return (*map(int, entries), *[0] * len(schema.views))


def _by_name(given: Mapping[str, int], schema: Schema) -> list[Any]:
    if schema.names is None:
        raise ValueError(
            "monotonic_cst is a dict, but X has no column names. Pass a frame, or give monotonic_cst as a "
            "list with an entry for each column."
        )
    names = set(schema.names)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"monotonic_cst names columns that X lacks: {listing(unknown)}. Use X's own names as its keys."
        )
    return [given.get(name, 0) for name in schema.names]


def _by_position(given: ArrayLike, schema: Schema) -> list[Any]:
    entries = np.asarray(given, dtype=object)
    if entries.shape != (schema.n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {entries.shape}, but X has {schema.n_columns} features. Give -1, 0 or "
            "1 for each column, or a dict by column name."
        )
    return entries.tolist()
