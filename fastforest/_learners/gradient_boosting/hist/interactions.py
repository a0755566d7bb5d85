"""From `interaction_cst` to the sets of columns that may share a path."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from fastforest._engine.data.specs import Interactions
from fastforest._estimator.checks import is_integer
from fastforest._input.schema import Schema

InteractionConstraints: TypeAlias = Sequence[Iterable[int | str]] | str | None

# The most columns that a path may test.
NAMED_CONSTRAINTS = {"no_interactions": 1, "pairwise": 2}


def read_interactions(given: InteractionConstraints, schema: Schema) -> Interactions | None:
    """Return the constraints."""
    if given is None:
        return None
    if isinstance(given, str):
        return Interactions(NAMED_CONSTRAINTS[given])
    positions = {name: position for position, name in enumerate(schema.names or ())}
    sets = [_read_set(entry, positions, schema.n_columns) for entry in given]
    unlisted = set(range(schema.n_columns)).difference(*sets)
    return Interactions(1, (*sets, tuple(unlisted)))


def _read_set(entry: Any, positions: dict[str, int], n_columns: int) -> tuple[int, ...]:
    if isinstance(entry, str | bytes) or not isinstance(entry, Iterable):
        raise ValueError(
            f"interaction_cst holds {entry!r}, but each entry must be a list of columns, as in [[0, 1], [2]]."
        )
    columns = [positions.get(column, column) if isinstance(column, str) else column for column in entry]
    for column in columns:
        if not (is_integer(column) and 0 <= int(column) < n_columns):
            raise ValueError(
                f"interaction_cst lists {column!r}, which is not a column of X. Give indices from 0 to "
                f"{n_columns - 1}, or a frame's column names."
            )
    return tuple(map(int, columns))
