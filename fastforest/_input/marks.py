"""The `categorical_features` parameter."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastforest._input.messages import listing


def marks_columns(categorical_features: Any) -> bool:
    """Return whether the parameter says more than that the columns' types decide."""
    given = categorical_features
    return not (given is None or (isinstance(given, str) and given == "from_dtype"))


def marked_positions(categorical_features: Any, n_columns: int, names: Sequence[str] | None) -> set[int]:
    """Return the columns that are to be unordered categories, whatever their type."""
    given = categorical_features
    if not marks_columns(given):
        return set()
    flat = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if flat and not isinstance(given, str | bytes | Mapping):
        marks = list(given)
        if not marks:
            return set()
        if all(isinstance(mark, bool | np.bool_) for mark in marks):
            return _from_mask(marks, n_columns)
        if all(isinstance(mark, str) for mark in marks):
            return _from_names(list(map(str, marks)), names)
        if all(isinstance(mark, Integral) and not isinstance(mark, bool) for mark in marks):
            return _from_indices(list(map(int, marks)), n_columns)
    raise ValueError(
        "categorical_features must be 'from_dtype', or a list of column names, of column indices or of "
        f"one boolean for each column, but is {given!r}."
    )


def _from_mask(mask: list[Any], n_columns: int) -> set[int]:
    if len(mask) != n_columns:
        raise ValueError(
            f"categorical_features is a mask of {len(mask)} booleans, but X has {n_columns} columns. "
            "Give one for each column."
        )
    return set(np.flatnonzero(mask).tolist())


def _from_names(marks: list[str], names: Sequence[str] | None) -> set[int]:
    if names is None:
        raise ValueError(
            f"categorical_features names {listing(marks)}, but X has no column names. "
            "Give indices, or pass a frame."
        )
    positions = {name: position for position, name in enumerate(names)}
    if unknown := [mark for mark in marks if mark not in positions]:
        raise ValueError(
            f"categorical_features names {listing(unknown)}, not found in X. Choose among {listing(names)}."
        )
    return {positions[mark] for mark in marks}


def _from_indices(marks: list[int], n_columns: int) -> set[int]:
    if outside := [mark for mark in marks if not 0 <= mark < n_columns]:
        raise ValueError(
            f"categorical_features holds {listing(outside)}, but X has {n_columns} columns. "
            f"Give indices from 0 to {n_columns - 1}."
        )
    return set(marks)
