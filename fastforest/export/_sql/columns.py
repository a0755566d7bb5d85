"""The columns and their views as the engine's numbers, with NULL for a missing value or unseen level.

Numbers and dates that were text in fit may be text or typed in the table. SQLite has no regular expressions,
and each database's own parser guesses differently. So the text is taken apart with the trims and replacements
that all of them have, and an unknown spelling is an error.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from fastforest._input.columns.column import SPACES as LEVEL_SPACES
from fastforest._input.columns.column import STEPS, Column, View, folded
from fastforest._input.containers.objects import read_text
from fastforest._input.series import NANOS, PLURALS, TEMPORAL
from fastforest._input.temporal import DAY
from fastforest._input.text.numbers import DASHES, NO_UNIT, SPACES, THOUSANDS
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading
from fastforest._input.text.times import order_of
from fastforest.export._portable import TRIMMED, Order, PortableModel, Spellings, stray_words
from fastforest.export._sql.dialects import Dialect, SQLite
from fastforest.export._sql.query import SOURCE, look_up

# The databases' names of the types for times of day and durations.
_TIME_TYPES = {"time": "'time', 'time_ns', 'time without time zone'", "duration": "'interval'"}
_NUMERAL = re.compile(r"\s*[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?\s*")
DIGITS = "0123456789"


class Steps:
    """The steps that compute one feature. Each is expressions by name, over the names of the steps before."""

    def __init__(self, column: Column, position: int, where: str, dialect: Dialect) -> None:
        self.column, self.position, self.where, self.dialect = column, position, where, dialect
        self.steps: list[dict[str, str]] = []

    def add(self, **expressions: str) -> list[str]:
        """Add a step, and return its names, each of which ends in the feature's position."""
        self.steps.append({f"{stem}{self.position}": own for stem, own in expressions.items()})
        return list(self.steps[-1])

    def stop(self, text: str, wanted: str = "") -> str:
        """Return a float64 expression that stops the query, and says how to convert the column."""
        advice = f"fastforest: convert {self.where} to {wanted or PLURALS[self.column.holds]}."
        return self.dialect.fail(f"{self.listed([f'{advice} This query cannot read '])} || {text}")

    def otherwise(self, text: str, words: list[str], is_stray: str = "FALSE") -> str:
        """Return the last arms, for unparsed text: NULL if `predict` surely agrees, and else an error."""
        has_digit = self.dialect.has_digit(text)
        is_missing = f"CASE WHEN {has_digit} THEN {is_stray} ELSE lower({text}) NOT LIKE '%inf%' END"
        is_missing += f" OR {text} IN ({self.listed(words)})" if words else ""
        return f"WHEN {text} IS NULL OR {is_missing} THEN NULL ELSE {self.stop(text)}"

    def listed(self, texts: Iterable[str]) -> str:
        """Return texts as literals."""
        return ", ".join(self.dialect.literal(text, self.where) for text in texts)

    def replaced(self, text: str, olds: Iterable[str], new: str = "") -> str:
        """Return the expression for a text in which each of some parts is replaced."""
        for old in olds:
            text = f"replace({text}, {self.listed([old, new])})"
        return text

    def shape(self, text: str) -> str:
        """Return the expression for a text with a 9 for each digit."""
        return self.replaced(text, DIGITS[:-1], "9")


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
                _read_numbers(own := Steps(schema.column(at), at, steps.where, dialect), source, [])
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
        (_read_times if column.holds in TEMPORAL else _read_numbers)(steps, source, words)
    else:
        steps.add(x=(_typed_times if column.holds in TEMPORAL else _typed_numbers)(steps, source))


def _read_levels(steps: Steps, source: str) -> None:
    """Mirror `Column.respelled`. A typed cell must match a level, or stop the query."""
    column, dialect, levels = steps.column, steps.dialect, list(map(str, steps.column.code_of))
    given = dialect.as_level(source, levels)
    text, plain, is_typed = steps.add(
        text=given,
        plain=steps.replaced(dialect.lower_ascii(given), LEVEL_SPACES),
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
    value, stop = _seconds_after(column.origin, seconds, nanos, dialect), steps.stop(text)
    if column.category:  # As one integer, nanoseconds could overflow.
        codes = {"{} {}".format(*divmod(int(key), NANOS)): code for key, code in column.code_of.items()}
        value = _codes(steps, f"CAST({seconds} AS BIGINT) || ' ' || CAST({nanos} AS BIGINT)", codes)
    if isinstance(dialect, SQLite):
        is_unread = f"{seconds} IS NULL AND {dialect.has_digit(text)}"
        return f"CASE WHEN {is_unread} THEN {stop} ELSE {value} END" if column.category else value
    if types := _TIME_TYPES.get(column.holds):
        return f"CASE WHEN {dialect.type_name(source)} IN ({types}) THEN {value} ELSE {stop} END"
    ends = "NULL" if column.category else _infinities(source, dialect)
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


def _before(text: str, end: str) -> str:
    """Return the expression for a text without its end."""
    return f"substr({text}, 1, length({text}) - length({end}))"


def _read_numbers(steps: Steps, source: str, words: list[str]) -> None:
    """Read the text from its first digit to its last as a number, and the rest as the sign and the unit."""
    dialect, reading, listed = steps.dialect, steps.column.reading, steps.listed
    spellings, decimal = Spellings(reading), reading.decimal or "."
    is_typed, as_text = dialect.is_typed(source), dialect.as_level(source, words)
    text, typed = steps.add(
        text=f"CASE WHEN NOT {is_typed} THEN {as_text} END",
        typed=f"CASE WHEN {is_typed} THEN {dialect.typed_number(source, steps.stop(as_text))} END",
    )
    bare = f"trim({steps.replaced(text, DASHES, '-')}, '{SPACES}')"
    if ending := spellings.ending:
        start = _before(bare, listed([ending]))
        bare = f"CASE {bare} WHEN {start} || {listed([ending])} THEN {start} ELSE {bare} END"
    (bare,) = steps.add(bare=bare)
    # A numeral with nothing around it may begin or end with its decimal mark.
    if_alone = f"CASE ltrim(ltrim({bare}, '+-'), '{DIGITS}{decimal}') WHEN '' THEN"
    (tail,) = steps.add(tail=f"ltrim({bare}, {if_alone} '+-' ELSE {steps.replaced(bare, DIGITS)} END)")
    (body,) = steps.add(body=f"rtrim({tail}, {if_alone} '+-' ELSE {steps.replaced(tail, DIGITS)} END)")
    left, right, shape = steps.add(
        before=steps.replaced(_before(bare, tail), SPACES),
        after=steps.replaced(f"substr({tail}, length({body}) + 1)", SPACES),
        shape=steps.shape(body),
    )
    is_number, plain = _read_numeral(steps, spellings, body, shape)

    affix, by_sign, by_unit = f"{left} || '0' || {right}", defaultdict(list), defaultdict(list)
    for pair, own in spellings.affixes.items():
        by_sign[own.sign].append("0".join(pair))
        by_unit[own.unit or NO_UNIT].append("0".join(pair))
    arms = [f"WHEN {text} IS NULL THEN {typed}"]
    size = dialect.parse_unsigned(plain)
    for sign, affixes in by_sign.items():
        arms += [f"WHEN {is_number} AND {affix} IN ({listed(affixes)}) THEN {sign} * {size}"]
    for name in (sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")):
        arms += [f"WHEN lower({bare}) = '{name}' THEN {dialect.number(float(name))}"]

    word = " || ".join(f"trim(replace({own}, '(', ''), {listed([TRIMMED])})" for own in (left, right))
    is_unknown = f"{word} NOT IN ({listed(spellings.words)})"
    if spellings.signs:  # Any capitals may stand before a currency's sign.
        is_unknown += f" AND rtrim({word}, {listed([spellings.signs])}) = {word}"
    faults = [f"({is_unknown})", f"{shape} LIKE '%9-9%'"]
    faults += [f"ltrim({body}, {listed([f'{DIGITS}.,eE+-{THOUSANDS}'])}) <> ''", f"{shape} LIKE '% - %'"]
    faults += [] if "+" in "".join(reading.units) else [f"{right} = '+'"]
    if reading.decimal:  # Then a numeral that is not read here, such as 1,2,3, is not read there.
        is_known = f"{affix} IN ({listed(map('0'.join, spellings.affixes))})"
        faults += [f"({is_known} AND ltrim({shape}, '9.,') = '' AND {shape} NOT LIKE '%,99,99,99,99,%')"]
    is_stray = f"({' OR '.join(faults)})"
    if ending:
        squeezed = steps.replaced(bare, SPACES)
        is_stray += f" AND {steps.replaced(squeezed, [ending])} = {squeezed}"
    units = [f"WHEN {affix} IN ({listed(own)}) THEN {listed([name])}" for name, own in by_unit.items()]
    unit = {"unit": f"CASE WHEN {is_number} THEN CASE {' '.join(units)} END END"} if reading.units[1:] else {}
    steps.add(x=f"CASE {' '.join(arms)} {steps.otherwise(text, words, is_stray)} END", **unit)


def _read_numeral(steps: Steps, spellings: Spellings, body: str, shape: str) -> tuple[str, str]:
    """Return the test that a text is a numeral with the marks of fit, and that text as SQL writes numbers."""
    decimal = spellings.reading.decimal or "."
    other = "." if decimal == "," else ","
    marks = THOUSANDS + (other if spellings.value_of(f"1{other}234") == 1234 else "")
    # With G for a mark of thousands, 9G999 and India's 9,99,999 leave no G.
    unpaired = steps.replaced(shape, [",99,99,99,", ",99,99,", ",99,"] if decimal == "." else [], ",")
    grouped, plain = steps.add(
        grouped=steps.replaced(
            f"CASE WHEN {shape} LIKE '%999,%' THEN {shape} ELSE {unpaired} END", marks, "G"
        ),
        plain=f"replace({steps.replaced(body, marks)}, '{decimal}', '.')",
    )
    faults = ["G%", "%G9999%", "%9999G%", f"%{decimal}%G%", "%e%G%", "%E%G%"]
    faults += [] if spellings.value_of(f"1{decimal}234") == 1.234 else [f"%{decimal}999"]
    tests = [steps.dialect.is_unsigned(plain), *(f"{grouped} NOT LIKE '{fault}'" for fault in faults)]
    tests += [f"replace({grouped}, 'G999', '') NOT LIKE '%G%'", f"{shape} NOT LIKE '%G%'"]
    # Thousands are separated by one kind of mark, and begin with no zero.
    rest = f"rtrim(ltrim({shape}, '9'), '9eE+-{decimal}')"
    is_uniform = f"ltrim({rest}, '9' || substr({rest}, 1, 1)) = '' AND {body} NOT LIKE '0%'"
    tests.append(f"({grouped} NOT LIKE '%G%' OR {is_uniform})")
    (is_number,) = steps.add(is_number=f"({' AND '.join(tests)})")
    return is_number, plain


def _read_times(steps: Steps, source: str, words: list[str]) -> None:
    """Read numeric dates, times of day, or both, with any fraction, AM or PM, and offset."""
    dialect, column, has_date = steps.dialect, steps.column, steps.column.holds != "time"
    # `typed` is NULL for text, and otherwise 0 or an infinity.
    kind = f"CASE WHEN {dialect.is_typed(source)} THEN coalesce({_infinities(source, dialect)}, 0) END"
    text, typed = steps.add(text=dialect.time_as_text(source), typed=kind)
    (whole,) = steps.add(whole=f"trim({text}, '{SPACES}')")
    after_date = f"ltrim({whole}, '{DIGITS}-/.')" if has_date else whole
    date, rest = steps.add(date=_before(whole, after_date), rest=f"ltrim({after_date}, 'T ,')")
    after_clock = f"ltrim({rest}, '{DIGITS}:.')"
    gap, clock, zone = steps.add(
        gap=_before(after_date, rest),
        # An hour of one digit gets a leading zero.
        clock=f"CASE WHEN {rest} LIKE '_:%' THEN '0' ELSE '' END || {_before(rest, after_clock)}",
        zone=f"upper(substr({after_clock}, CASE WHEN {after_clock} LIKE ' %' THEN 2 ELSE 1 END))",
    )
    is_date, fields = _date(steps, date) if has_date else ("TRUE", {"y": "1970", "m": "1", "d": "1"})
    is_clock, since_midnight, fraction = _clock(steps, clock, zone)
    is_joined = f"{is_clock} AND {gap} IN ({steps.listed(['T', ' ', ', '] if has_date else [''])})"
    (is_read,) = steps.add(is_read=f"({is_date} AND ({is_joined}{f' OR {whole} = {date}' * has_date}))")
    if ahead := column.reading.offset:
        since_midnight += (
            f" - CASE WHEN {typed} IS NULL AND {zone} IN ('', 'AM', 'PM') THEN {ahead} ELSE 0 END"
        )
    numbers = [*map(fields.get, "ymd"), since_midnight, fraction]
    parts = zip(("year", "month", "day", "seconds", "nanos"), numbers, strict=True)
    year, month, day, seconds, nanos = steps.add(**{n: f"CASE WHEN {is_read} THEN {v} END" for n, v in parts})

    is_leap = f"{year} % 4 = 0 AND ({year} % 100 <> 0 OR {year} % 400 = 0)"
    n_days = f"WHEN {month} IN (4, 6, 9, 11) THEN 30 WHEN {month} <> 2 THEN 31 WHEN {is_leap} THEN 29 ELSE 28"
    is_real = f"{year} > 0 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND CASE {n_days} END"
    days = _days(year, month, day, dialect)
    total = f"{days} * {DAY} + {seconds}" if has_date else f"({seconds} + {DAY}) % {DAY}"
    value, otherwise = _seconds_after(column.origin, total, nanos, dialect), steps.otherwise(text, words)
    steps.add(x=f"CASE WHEN {typed} <> 0 THEN {typed} WHEN {is_real} THEN {value} {otherwise} END")


def _seconds_after(origin: int, seconds: str, nanos: str, dialect: Dialect) -> str:
    """Mirror `temporal.seconds_after`, so that it rounds alike."""
    return f"CAST({seconds} - ({origin}) AS {dialect.double}) + CAST({nanos} AS {dialect.double}) / {NANOS}"


def _infinities(source: str, dialect: Dialect) -> str:
    """Return the value of a date that is infinite, and NULL for any other."""
    arms = (f"WHEN '{name}' THEN {dialect.number(float(name))}" for name in ("infinity", "-infinity"))
    return f"CASE {dialect.as_text(source)} {' '.join(arms)} END"


def _date(steps: Steps, date: str) -> tuple[str, dict[str, str]]:
    """Return the test that a text is a date in ISO 8601's order or fit's, and its y, m and d."""
    reading, short = steps.column.reading, ("9", "99")
    first = _before(date, f"ltrim({date}, '{DIGITS}')")
    last = f"substr({date}, length(rtrim({date}, '{DIGITS}')) + 1)"
    parts = [_integer(part) for part in (first, f"trim(trim({date}, '{DIGITS}'), '-/.')", last)]
    fields = dict(zip("ymd", parts, strict=True))
    shapes = [mark.join(own) for mark in "-/." for own in product(["9999"], short, short)]
    if order := order_of(reading.date_format):
        shapes += [mark.join(own) for mark in "-/." for own in product(short, short, ["9999"])]
        shapes += [mark.join(own) for mark in "-/" for own in product(short, short, ["99"])] + ["99.99.99"]
        own = dict(zip(order, parts, strict=True))
        year, century = own["y"], reading.century
        in_full = f"{century} + ({year} + {-century % 100}) % 100"
        own["y"] = f"CASE WHEN {year} >= 100 THEN {year} ELSE {in_full} END"
        fields = {at: f"CASE WHEN length({first}) = 4 THEN {fields[at]} ELSE {own[at]} END" for at in own}
    # A format such as %Y-%d-%m gives ISO 8601's shape another meaning.
    samples = read_text([f"1970{mark}01{mark}02" for mark in "-/."])
    is_iso = (parse(samples, "date", Reading(date_format=reading.date_format)).series.values == DAY).all()
    return f"{steps.shape(date)} IN ({steps.listed(shapes)})" if is_iso else "FALSE", fields


def _clock(steps: Steps, clock: str, zone: str) -> tuple[str, str, str]:
    """Return the test that these are a time and its zone, its seconds in UTC, and its nanoseconds."""
    hour, minute, second = (_two_digits(clock, at) for at in (1, 4, 7))
    shapes = ["99:99", "99:99:99", *(f"99:99:99.{'9' * n}" for n in range(1, 10))]
    offsets = map("".join, product("+-", ("99", "9999", "99:99", "99:99:99")))
    zones = ["", "AM", "PM", "Z", "UTC", "GMT", *offsets]
    is_clock = (
        f"{steps.shape(clock)} IN ({steps.listed(shapes)}) "
        f"AND {clock} < '24' AND substr({clock}, 4, 1) < '6' AND substr({clock}, 7, 2) <= '60' "
        f"AND {steps.shape(zone)} IN ({steps.listed(zones)}) "
        f"AND (substr({zone}, 2, 2) < '24' OR {zone} >= 'A')"
    )
    hour = (
        f"CASE WHEN {zone} = 'AM' AND {hour} = 12 THEN 0 "
        f"WHEN {zone} = 'PM' AND {hour} < 12 THEN {hour} + 12 ELSE {hour} END"
    )
    digits = steps.replaced(zone, ":")
    size = f"(3600 * {_two_digits(digits, 2)} + 60 * {_two_digits(digits, 4)} + {_two_digits(digits, 6)})"
    offset = f"CASE substr({zone}, 1, 1) WHEN '+' THEN {size} WHEN '-' THEN -{size} ELSE 0 END"
    nanos = _integer(f"substr(substr({clock}, 10) || '000000000', 1, 9)")
    return is_clock, f"3600 * {hour} + 60 * {minute} + {second} - {offset}", nanos


def _days(year: str, month: str, day: str, dialect: Dialect) -> str:
    """Return the days since 1970. Years start in March here, so that a leap day ends one."""
    over, years = dialect.quotient, f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    leap_days = f"{over(years, 4)} - {over(years, 100)} + {over(years, 400)}"
    return f"(365 * {years} + {leap_days} + {over(f'153 * (({month} + 9) % 12) + 2', 5)} + {day} - 719469)"


def _integer(digits: str) -> str:
    return f"CAST('0' || {digits} AS BIGINT)"


def _two_digits(text: str, start: int) -> str:
    return _integer(f"substr({text}, {start}, 2)")
