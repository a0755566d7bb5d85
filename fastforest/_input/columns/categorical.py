"""The `categorical_features` parameter."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastforest._input.messages import listing


def lists_columns(categorical_features: Any) -> bool:
    """Return whether the parameter says more than that the columns' types decide."""
    given = categorical_features
    return not (given is None or (isinstance(given, str) and given == "from_dtype"))


def listed_positions(categorical_features: Any, n_columns: int, names: Sequence[str] | None) -> set[int]:
    """Return the columns that are to be unordered categories, whatever their type."""
    given = categorical_features
    if not lists_columns(given):
        return set()
    flat = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if flat and not isinstance(given, str | bytes | Mapping):
        entries = list(given)
        if not entries:
            return set()
        if all(isinstance(entry, bool | np.bool_) for entry in entries):
            if len(entries) != n_columns:
                raise ValueError(
                    f"categorical_features is a mask of {len(entries)} booleans, but X has {n_columns} "
                    "columns. Give one for each column."
                )
            return set(np.flatnonzero(entries).tolist())
        if all(isinstance(entry, str) for entry in entries):
            return _from_names(list(map(str, entries)), names)
        if all(isinstance(entry, Integral) and not isinstance(entry, bool) for entry in entries):
            if outside := [int(entry) for entry in entries if not 0 <= int(entry) < n_columns]:
                raise ValueError(
                    f"categorical_features holds {listing(outside)}, but X has {n_columns} columns. "
                    f"Give indices from 0 to {n_columns - 1}."
                )
            return set(map(int, entries))
    raise ValueError(
        "categorical_features must be 'from_dtype', or a list of column names, of column indices or of "
        f"one boolean for each column, but is {given!r}."
    )


def _from_names(entries: list[str], names: Sequence[str] | None) -> set[int]:
    if names is None:
        raise ValueError(
            f"categorical_features names {listing(entries)}, but X has no column names. "
            "Give indices, or pass a frame."
        )
    positions = {name: position for position, name in enumerate(names)}
    if unknown := [entry for entry in entries if entry not in positions]:
        raise ValueError(
            f"categorical_features names {listing(unknown)}, not found in X. Choose among {listing(names)}."
        )
    return {positions[entry] for entry in entries}
