"""Reading dates and times that came as text in fit, whether the table has them as text or typed."""

from itertools import product

from fastforest._input.containers.objects import read_text
from fastforest._input.series import NANOS
from fastforest._input.temporal import DAY
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading
from fastforest._input.text.times import order_of
from fastforest._input.text.units import SPACES
from fastforest.export._sql.dialects import Dialect
from fastforest.export._sql.text import DIGITS, Steps, before


def read_times(steps: Steps, source: str, words: list[str]) -> None:
    """Read dates in figures, times of day, or both, with any fraction, AM or PM, and offset."""
    dialect, column, has_date = steps.dialect, steps.column, steps.column.holds != "time"
    # `typed` is NULL for text, and otherwise 0 or an infinity.
    kind = f"CASE WHEN {dialect.is_typed(source)} THEN coalesce({infinities(source, dialect)}, 0) END"
    text, typed = steps.add(text=dialect.time_as_text(source), typed=kind)
    (whole,) = steps.add(whole=f"trim({text}, '{SPACES}')")
    after_date = f"ltrim({whole}, '{DIGITS}-/.')" if has_date else whole
    date, rest = steps.add(date=before(whole, after_date), rest=f"ltrim({after_date}, 'T ,')")
    after_clock = f"ltrim({rest}, '{DIGITS}:.')"
    gap, clock, zone = steps.add(
        gap=before(after_date, rest),
        # An hour of one digit gets a second.
        clock=f"CASE WHEN {rest} LIKE '_:%' THEN '0' ELSE '' END || {before(rest, after_clock)}",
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
    total = (
        f"{_days(year, month, day, dialect)} * {DAY} + {seconds}"
        if has_date
        else f"({seconds} + {DAY}) % {DAY}"
    )
    value, otherwise = seconds_after(column.origin, total, nanos, dialect), steps.otherwise(text, words)
    steps.add(x=f"CASE WHEN {typed} <> 0 THEN {typed} WHEN {is_real} THEN {value} {otherwise} END")


def seconds_after(origin: int, seconds: str, nanos: str, dialect: Dialect) -> str:
    """Take the steps of `temporal.seconds_after`, so that it rounds alike."""
    return f"CAST({seconds} - ({origin}) AS {dialect.double}) + CAST({nanos} AS {dialect.double}) / {NANOS}"


def infinities(source: str, dialect: Dialect) -> str:
    """Return the value of a date that is infinite, and NULL for any other."""
    arms = (f"WHEN '{name}' THEN {dialect.number(float(name))}" for name in ("infinity", "-infinity"))
    return f"CASE {dialect.as_text(source, [])} {' '.join(arms)} END"


def _date(steps: Steps, date: str) -> tuple[str, dict[str, str]]:
    """Return the test that a text is a date in ISO 8601's order or fit's, and its y, m and d."""
    reading, short = steps.column.reading, ("9", "99")
    first = before(date, f"ltrim({date}, '{DIGITS}')")
    last = f"substr({date}, length(rtrim({date}, '{DIGITS}')) + 1)"
    parts = [_integer(part) for part in (first, f"trim(trim({date}, '{DIGITS}'), '-/.')", last)]
    fields = dict(zip("ymd", parts, strict=True))
    shapes = [mark.join(own) for mark in "-/." for own in product(["9999"], short, short)]
    if order := order_of(reading.date_format):
        shapes += [mark.join(own) for mark in "-/." for own in product(short, short, ["9999"])]
        shapes += [mark.join(own) for mark in "-/" for own in product(short, short, ["99"])] + ["99.99.99"]
        own = dict(zip(order, parts, strict=True))
        year, century = own["y"], reading.century
        own["y"] = (
            f"CASE WHEN {year} >= 100 THEN {year} ELSE {century} + ({year} + {-century % 100}) % 100 END"
        )
        fields = {at: f"CASE WHEN length({first}) = 4 THEN {fields[at]} ELSE {own[at]} END" for at in own}
    # A format such as %Y-%d-%m gives ISO 8601's shape another meaning.
    samples = read_text([f"1970{mark}01{mark}02" for mark in "-/."])
    is_iso = (parse(samples, "date", Reading(date_format=reading.date_format)).series.values == DAY).all()
    return f"{steps.shape(date)} IN ({steps.listed(shapes)})" if is_iso else "FALSE", fields


def _clock(steps: Steps, clock: str, zone: str) -> tuple[str, str, str]:
    """Return the test that these are a time and its zone, its seconds in UTC, and its nanoseconds."""
    hour, minute, second = (_two_digits(clock, at) for at in (1, 4, 7))
    shapes = ["99:99", "99:99:99", *(f"99:99:99.{'9' * n}" for n in range(1, 10))]
    zones = [
        "",
        "AM",
        "PM",
        "Z",
        "UTC",
        "GMT",
        *map("".join, product("+-", ("99", "9999", "99:99", "99:99:99"))),
    ]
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
