"""Parsing numbers, dates and times that came as text in fit, whether the table has them as text or typed.

SQLite has no regular expressions, and each database's own parser guesses differently. So the text is taken
apart with the trims and replacements that all of them have, and an unknown spelling is an error.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from fastforest._input.columns.column import Column
from fastforest._input.containers.objects import read_text
from fastforest._input.series import NANOS, PLURALS
from fastforest._input.temporal import DAY
from fastforest._input.text.numbers import DASHES, NO_UNIT, SPACES, THOUSANDS
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading
from fastforest._input.text.times import order_of
from fastforest.export._portable import TRIMMED, Spellings
from fastforest.export._sql.dialects import Dialect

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


def _before(text: str, end: str) -> str:
    """Return the expression for a text without its end."""
    return f"substr({text}, 1, length({text}) - length({end}))"


def read_numbers(steps: Steps, source: str, words: list[str]) -> None:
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


def read_times(steps: Steps, source: str, words: list[str]) -> None:
    """Read numeric dates, times of day, or both, with any fraction, AM or PM, and offset."""
    dialect, column, has_date = steps.dialect, steps.column, steps.column.holds != "time"
    # `typed` is NULL for text, and otherwise 0 or an infinity.
    kind = f"CASE WHEN {dialect.is_typed(source)} THEN coalesce({infinities(source, dialect)}, 0) END"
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
    value, otherwise = seconds_after(column.origin, total, nanos, dialect), steps.otherwise(text, words)
    steps.add(x=f"CASE WHEN {typed} <> 0 THEN {typed} WHEN {is_real} THEN {value} {otherwise} END")


def seconds_after(origin: int, seconds: str, nanos: str, dialect: Dialect) -> str:
    """Mirror `temporal.seconds_after`, so that it rounds alike."""
    return f"CAST({seconds} - ({origin}) AS {dialect.double}) + CAST({nanos} AS {dialect.double}) / {NANOS}"


def infinities(source: str, dialect: Dialect) -> str:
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
