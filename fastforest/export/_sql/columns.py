"""The columns and their views as the engine's numbers, with NULL for a missing value or unseen level."""

import math

from fastforest._input.columns.column import Column
from fastforest._input.columns.encoding import FLOAT32_INTEGERS
from fastforest._input.columns.views import View
from fastforest._input.schema import Schema
from fastforest._input.series import NANOS, TEMPORAL
from fastforest._input.temporal import DAY
from fastforest.export._level_orders import Order
from fastforest.export._portable import PortableModel, stray_words
from fastforest.export._sql.dialects import Dialect
from fastforest.export._sql.query import SOURCE
from fastforest.export._sql.text import Step, TextReader
from fastforest.export._sql.trees import look_up


def encode_features(portable: PortableModel, names: list[str], dialect: Dialect) -> list[Step]:
    """Return the steps from the table to the features that the trees test, under the names that they use."""
    schema, features = portable.schema, portable.used_features()
    used = sorted(set(schema.column_of[features].tolist()))
    unused = [names[position] for position in set(range(len(names))).difference(used)]
    dialect.check_distinct((names[at] for at in used), unused, "Rename one, and pass feature_names")
    chains = []
    for position in used:
        # A name that is not qualified, and is not in the table, is a string to SQLite.
        source = f"{SOURCE}.{dialect.identifier(names[position])}"
        views = {at: view for at, view in schema._views_of.get(position, {}).items() if at in features}
        steps = _column_steps(schema, position, source, dialect)
        chains.append(steps + _view_steps(schema, position, views, dialect))
    # The columns go through their steps side by side, and one that is done is passed on.
    merged: list[Step] = [{} for _ in range(max(map(len, chains), default=1))]
    for chain in chains:
        for at, step in enumerate(merged):
            step |= chain[at] if at < len(chain) else {name: name for name in chain[-1] if name[0] == "x"}
    return merged


def _column_steps(schema: Schema, position: int, source: str, dialect: Dialect) -> list[Step]:
    column, where = schema.column(position), schema._where(position)
    words = stray_words(schema, position)
    if column.category or not (column.from_text or column.date_format or words is not None):
        return [{f"x{position}": _encode(column, source, where, dialect)}]
    reader = TextReader(column, position, words, where, dialect)
    if column.holds == "duration":
        return reader.durations(source, _encode(column, source, where, dialect))
    return reader.times(source) if column.holds in TEMPORAL else reader.numbers(source)


def _view_steps(schema: Schema, position: int, views: dict[int, View], dialect: Dialect) -> list[Step]:
    own, second, day = f"x{position}", f"second{position}", f"day{position}"
    steps: list[Step] = []
    last = {own: own}
    # A column's calendar views share their offset.
    if offsets := [view.offset for at, view in views.items() if schema.is_calendar(at)]:
        passed = {
            name: name for name in [own, *(f"text{position}" for v in views.values() if v.kind == "word")]
        }
        local = f"{dialect.floor(own)} + ({schema.column(position).origin + offsets[0]})"
        days = dialect.quotient(f"{second} - {_remainder(second, DAY)}", DAY)
        steps += [passed | {second: local}, passed | {second: second, day: days}]
    for at, view in views.items():
        if view.kind == "time_of_day":
            last[f"x{at}"] = _remainder(second, DAY)
        elif view.kind == "weekday":
            last[f"x{at}"] = _remainder(f"{day} + 3", 7)
        elif view.kind == "day_of_year":
            last[f"x{at}"] = _day_of_year(day, dialect)
        else:
            source = own if view.kind == "level" else f"text{position}"
            last[f"x{at}"] = _encode(schema.column(at), source, schema._where(at), dialect)
    return [*steps, last] if views else []


def _remainder(value: str, divisor: int) -> str:
    return f"((({value}) % {divisor} + {divisor}) % {divisor})"  # SQL's own has the sign of the value.


def _day_of_year(days: str, dialect: Dialect) -> str:
    """Take the steps of `View.of_seconds`."""
    over, day = dialect.quotient, _remainder(f"{days} + 134774", 146_097)
    day = f"(({day} - 36524 * ({over(day, 36_524)} - {over(day, 146_096)})) % 1461)"
    return f"{day} - 365 * ({over(day, 365)} - {over(day, 1460)}) + 1"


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
    if column.missing_key is not None:
        source = f"coalesce({source}, {dialect.literal(column.missing_key, where)})"
    texts = (dialect.key(dialect.literal(key, where), len(keys)) for key in keys)
    arms = (f"WHEN {text} THEN {code}" for code, text in zip(column.code_of.values(), texts, strict=True))
    return f"CASE {source} {' '.join(arms)} END"
