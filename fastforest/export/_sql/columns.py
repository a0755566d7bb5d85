"""A table's columns as the engine's numbers, with NULL for a missing value or an unseen level."""

import math

from fastforest._input.column import Column
from fastforest._input.encoding import FLOAT32_INTEGERS
from fastforest._input.series import NANOS, TEMPORAL
from fastforest.export._level_orders import Order
from fastforest.export._portable import PortableModel
from fastforest.export._sql.dialects import Dialect
from fastforest.export._sql.query import SOURCE
from fastforest.export._sql.trees import look_up


def encode_columns(portable: PortableModel, names: list[str], dialect: Dialect) -> dict[str, str]:
    """Return the expression for each column that the trees test, by the name under which they test it."""
    used = portable.used_columns()
    unused = [names[position] for position in set(range(len(names))).difference(used)]
    dialect.check_distinct((names[at] for at in used), unused, "Rename one, and pass feature_names")
    schema = portable.schema
    # A name that is not qualified, and is not in the table, is a string to SQLite.
    columns = {position: f"{SOURCE}.{dialect.identifier(names[position])}" for position in used}
    return {f"x{at}": _encode(schema.column(at), columns[at], schema._where(at), dialect) for at in used}


def encode_orders(orders: list[Order], first: int, dialect: Dialect) -> dict[str, str]:
    """Return the expression for each derived column, numbered from `first`."""
    columns = {}
    for position, (feature, places) in enumerate(orders, first):
        known = {code: f"{place:.0f}" for code, place in enumerate(places.tolist()) if not math.isnan(place)}
        columns[f"x{position}"] = look_up(f"x{feature}", known, "NULL", dialect)
    return columns


def _needs_float64(column: Column) -> bool:
    """Return whether a comparison in the table's own type, such as REAL or DECIMAL, could go wrong."""
    inexact = (not isinstance(key, int) or abs(key) > FLOAT32_INTEGERS for key in column.code_of)
    return any(inexact) and not column.has_wide_keys


def _encode(column: Column, source: str, where: str, dialect: Dialect) -> str:
    keys = tuple(column.code_of)
    if column.holds in TEMPORAL:
        seconds, nanos = dialect.split_time(source, column.holds)
        if column.category is None:
            # The steps of clock.seconds_after, so that it rounds alike.
            whole = f"CAST({seconds} - ({column.origin}) AS {dialect.double})"
            return f"{whole} + CAST({nanos} AS {dialect.double}) / {NANOS}"
        # As one integer, nanoseconds could overflow.
        source = f"CAST({seconds} AS BIGINT) || ' ' || CAST({nanos} AS BIGINT)"
        keys = tuple("{} {}".format(*divmod(int(key), NANOS)) for key in keys)
    elif column.holds == "boolean":
        source = dialect.as_boolean(source)
    elif column.holds == "text":
        source = dialect.as_text(source, list(map(str, keys)))
    elif column.category is None or _needs_float64(column):
        source = dialect.as_number(source)
    if column.category is None:
        return source
    texts = (dialect.key(dialect.literal(key, where), len(keys)) for key in keys)
    arms = (f"WHEN {text} THEN {code}" for code, text in zip(column.code_of.values(), texts, strict=True))
    return f"CASE {source} {' '.join(arms)} END"
