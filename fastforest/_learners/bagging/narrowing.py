"""A bagged tree's schema and parameters, restated for just the columns that it drew."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.schema import Schema


def narrow_schema(schema: Schema, pool: NDArray[np.intp]) -> Schema:
    """Return the schema of a table of just these columns."""
    columns = pool.tolist()
    names, labels = (all_ and tuple(all_[at] for at in columns) for all_ in (schema.names, schema.labels))
    described = {place: schema.described[at] for place, at in enumerate(columns) if at in schema.described}
    return Schema(len(columns), names, labels, described)


def narrow_parameters(member: Any, schema: Schema, pool: NDArray[np.intp]) -> None:
    """Restate a tree's parameters that speak of the whole table's columns for its own."""
    if not (member.categorical_features is None or isinstance(member.categorical_features, str)):
        member.categorical_features = [at for at, own in schema.described.items() if own.kind == "nominal"]
    signs = getattr(member, "monotonic_cst", None)
    if isinstance(signs, Mapping):
        member.monotonic_cst = {name: signs[name] for name in schema.names or () if name in signs}
    elif signs is not None:
        member.monotonic_cst = np.asarray(signs)[pool].tolist()
