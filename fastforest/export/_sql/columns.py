"""The columns and their views as the engine's numbers, with NULL for a missing value or unseen level."""

import math
import re
from collections.abc import Mapping
from typing import Any

from fastforest._input.columns.column import SPACES, STEPS, View, folded
from fastforest._input.series import NANOS, TEMPORAL
from fastforest.export._portable import Order, PortableModel, stray_words
from fastforest.export._sql.dialects import Dialect, SQLite
from fastforest.export._sql.parsing import DIGITS, Steps, infinities, read_numbers, read_times, seconds_after
from fastforest.export._sql.predictions import look_up
from fastforest.export._sql.query import SOURCE

# The databases' names of the types for times of day and durations.
_TIME_TYPES = {"time": "'time', 'time_ns', 'time without time zone'", "duration": "'interval'"}
_NUMERAL = re.compile(r"\s*[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?\s*")


def encode_features(portable: PortableModel, names: list[str], dialect: Dialect) -> list[dict[str, str]]:
    """Return the steps from the table to the features that the trees test, under the names that they use."""
    schema, features = portable.schema, portable.used_features()
    used = sorted(set(schema.column_of[features].tolist()))
    unused = [names[position] for position in set(range(len(names))).difference(used)]
    dialect.check_distinct((names[at] for at in used), unused, "Rename one, and pass feature_names")
    chains = []
    for position in used:
        # A name that is not qualified, and is not in the table, is a string to SQLite.
        source = f"{SOURCE}.{dialect.identifier(names[position])}"
        steps, views = Steps(schema.column(position), position, schema._where(position), dialect), {}
        _read_column(steps, source, stray_words(schema, position))
        for at, view in schema._views_of.get(position, {}).items():
            if at in features and view.kind == "number":
                read_numbers(own := Steps(schema.column(at), at, steps.where, dialect), source, [])
                chains.append(own.steps)
            elif at in features:
                views[f"x{at}"] = _view(steps, view, schema.column(at).code_of)
        chains.append([*steps.steps, views] if views else steps.steps)
    # The columns go through their steps side by side. A name is passed on while a later step needs it.
    merged: list[dict[str, str]] = [{} for _ in range(max(map(len, chains), default=1))]
    for chain in chains:
        for at, step in enumerate(merged):
            later = " ".join(text for own in chain[at + 1 :] for text in own.values())
            step |= {name: name for own in chain[:at] for name in own if name[0] == "x" or name in later}
            step |= chain[at] if at < len(chain) else {}
    return merged


def encode_orders(orders: list[Order], first: int, dialect: Dialect) -> dict[str, str]:
    """Return the expression for each derived column, numbered from `first`."""
    columns = {}
    for position, (feature, places) in enumerate(orders, first):
        known = {code: f"{place:.0f}" for code, place in enumerate(places.tolist()) if not math.isnan(place)}
        columns[f"x{position}"] = look_up(f"x{feature}", known, "NULL", dialect)
    return columns


def _read_column(steps: Steps, source: str, words: list[str]) -> None:
    column, reading = steps.column, steps.column.reading
    is_text = column.category is None and (reading.from_text or reading.date_format or reading.decimal == ",")
    # SQLite has nothing but text for a date.
    is_text = is_text or (column.kind in TEMPORAL and isinstance(steps.dialect, SQLite))
    if column.holds == "text":
        _read_levels(steps, source)
    elif is_text and column.holds == "duration":  # The others refuse its text.
        text, typed = steps.add(text=steps.dialect.as_level(source, words), typed=_typed_times(steps, source))
        steps.add(x=f"CASE WHEN {typed} IS NOT NULL THEN {typed} {steps.otherwise(text, words)} END")
    elif is_text:
        (read_times if column.holds in TEMPORAL else read_numbers)(steps, source, words)
    else:
        steps.add(x=(_typed_times if column.holds in TEMPORAL else _typed_numbers)(steps, source))


def _read_levels(steps: Steps, source: str) -> None:
    """Mirror `Column.respelled`. A typed cell must match a level, or stop the query."""
    column, dialect, levels = steps.column, steps.dialect, list(map(str, steps.column.code_of))
    given = dialect.as_level(source, levels)
    text, plain, is_typed = steps.add(
        text=given,
        plain=steps.replaced(dialect.lower_ascii(given), SPACES),
        is_typed=f"({dialect.is_typed(source)} AND {source} IS NOT NULL)",
    )
    exact = {level: column.code_of[level] for level in levels if folded(level) not in column.level_of_folded}
    near = {own: column.code_of[level] for own, level in column.level_of_folded.items()}
    found = [
        _codes(steps, f"coalesce({text}, '')" if column.missing_is_level else text, exact),
        _codes(steps, plain, near),
    ]
    # A type has lost how its number was written: 1.10 is 1.1, and 007 is 7.
    numbers = [float(level) for level in levels if _NUMERAL.fullmatch(level)]
    stop = f"CAST({steps.stop(text, 'text, as it was in training')} AS INTEGER)"
    if all(re.fullmatch("0|-?[1-9][0-9]*|", level) for level in levels):
        is_typed += f" AND ltrim({text}, '-{DIGITS}') <> ''"
    elif len(set(numbers)) < len(numbers):
        found.insert(0, f"CASE WHEN {is_typed} THEN {stop} END")
    steps.add(x=f"coalesce({', '.join(found)}, CASE WHEN {is_typed} THEN {stop} END)")


def _typed_numbers(steps: Steps, source: str) -> str:
    column, dialect = steps.column, steps.dialect
    stop = steps.stop(dialect.as_text(source))
    if not column.has_wide_keys:
        source = (dialect.as_boolean if column.holds == "boolean" else dialect.as_number)(source, stop)
    elif isinstance(dialect, SQLite):  # The others compare text with integers as integers, or refuse to.
        is_text = f"typeof({source}) = 'text' AND {dialect.has_digit(source)}"
        source = f"CASE WHEN {is_text} THEN {stop} ELSE {source} END"
    if column.missing_key is not None:
        source = f"coalesce({source}, {dialect.literal(column.missing_key, steps.where)})"
    return _codes(steps, source, column.code_of) if column.category else source


def _typed_times(steps: Steps, source: str) -> str:
    column, dialect, text = steps.column, steps.dialect, steps.dialect.as_text(source)
    # A database refuses to plan a function of another type, and its own error names no column.
    is_cast = column.holds == "duration" and not isinstance(dialect, SQLite)
    seconds, nanos = dialect.split_time(f"CAST({text} AS INTERVAL)" if is_cast else source, column.holds)
    value, stop = seconds_after(column.origin, seconds, nanos, dialect), steps.stop(text)
    if column.category:  # As one integer, nanoseconds could overflow.
        codes = {"{} {}".format(*divmod(int(key), NANOS)): code for key, code in column.code_of.items()}
        value = _codes(steps, f"CAST({seconds} AS BIGINT) || ' ' || CAST({nanos} AS BIGINT)", codes)
    if isinstance(dialect, SQLite):
        is_unread = f"{seconds} IS NULL AND {dialect.has_digit(text)}"
        return f"CASE WHEN {is_unread} THEN {stop} ELSE {value} END" if column.category else value
    if types := _TIME_TYPES.get(column.holds):
        return f"CASE WHEN {dialect.type_name(source)} IN ({types}) THEN {value} ELSE {stop} END"
    ends = "NULL" if column.category else infinities(source, dialect)
    return f"CASE WHEN isfinite(coalesce({source}, DATE '1970-01-01')) THEN {value} ELSE {ends} END"


def _view(steps: Steps, view: View, codes: Mapping[Any, int]) -> str:
    own, dialect = f"x{steps.position}", steps.dialect
    if stem := {"level": "x", "word": "text", "unit": "unit"}.get(view.kind):
        return _codes(steps, f"{stem}{steps.position}", codes)
    # SQL's remainder has the sign of the value, so that is made positive. Infinity has no calendar.
    period = STEPS[view.kind][0][2]
    value = f"({dialect.floor(own)} + ({steps.column.origin + view.offset})) % {period} + {period}"
    for factor, shift, period, divisor in STEPS[view.kind]:
        value = dialect.quotient(f"(({value}) * {factor} + {shift}) % {period}", divisor)
    return f"CASE WHEN abs({own}) < 1e18 THEN {value} END"


def _codes(steps: Steps, source: str, codes: Mapping[Any, int]) -> str:
    keys = (steps.dialect.key(steps.dialect.literal(key, steps.where), len(codes)) for key in codes)
    arms = " ".join(f"WHEN {key} THEN {code}" for key, code in zip(keys, codes.values(), strict=True))
    return f"CASE {source} {arms} END" if codes else "CAST(NULL AS INTEGER)"
