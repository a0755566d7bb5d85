"""Reading a column that came as text in fit, whether the table has it as text or typed.

SQLite has no regular expressions, and each database's own parser guesses differently. So the text is taken
apart with the trims and replacements that all of them have, and a spelling that is not known is an error.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from fastforest._input.columns.column import Column
from fastforest._input.series import NANOS
from fastforest._input.temporal import DAY
from fastforest._input.text.numbers import CURRENCY_NAMES, CURRENCY_SIGNS
from fastforest._input.text.shapes import MISSING_MARKS
from fastforest._input.text.times import PIVOT_YEAR, order_of
from fastforest.export._sql.dialects import Dialect

# Expressions by name, over those of the step before.
Step: TypeAlias = dict[str, str]

DIGITS = "'0123456789'"
SPACES = "' \t\r\n\xa0\u2009\u202f'"
THOUSANDS = " '\u2019\xa0\u2009\u202f"


@dataclass(frozen=True)
class TextReader:
    """The steps that read one column. The last has its value, as x and its position, and its text.

    `words` are the known words among its values, or None if `predict` refuses any word there.
    """

    column: Column
    position: int
    words: list[str] | None
    where: str
    dialect: Dialect

    def numbers(self, source: str) -> list[Step]:
        """Read amounts with the unit and decimal mark of fit, marks of thousands, and a sign or brackets."""
        dialect, decimal = self.dialect, self.column.decimal or "."
        text, typed, signed, body, plain, shape = self._names("text typed signed body plain shape")
        is_typed = dialect.holds_number(source)
        first = {
            text: f"CASE WHEN NOT {is_typed} THEN {dialect.as_text(source, self.words or [])} END",
            typed: f"CASE WHEN {is_typed} THEN {dialect.as_number(source)} END",
        }
        bare = f"replace({text}, '\N{MINUS SIGN}', '-')"
        if self.column.unit:
            bare = f"replace({bare}, {dialect.literal(self.column.unit, self.where)}, '')"
        is_bracketed = f"{signed} LIKE '(%)'"
        unsigned = (
            f"CASE WHEN {is_bracketed} THEN substr({signed}, 2, length({signed}) - 2) "
            f"WHEN substr({signed}, 1, 1) IN ('+', '-') THEN substr({signed}, 2) ELSE {signed} END"
        )
        marks = [dialect.text(mark) for mark in ("." if decimal == "," else ",") + THOUSANDS]
        # With G for a mark of thousands, 9G999 and India's 9G99G999 leave no G.
        grouped = _replaced(_replaced(shape, marks, "'G'"), ["'G99G99G99G'", "'G99G99G'", "'G99G'"], "'G'")
        is_grouped = " AND ".join(
            f"{shape} NOT LIKE '{pattern}'" for pattern in ("G%", "%G9999%", "%9999G%", f"%{decimal}%G%")
        )
        is_grouped += f" AND replace({shape}, 'G999', '') NOT LIKE '%G%'"
        is_grouped += f" AND ({shape} NOT LIKE '%G%' OR {body} NOT LIKE '0%')"
        sign = f"CASE WHEN {is_bracketed} OR {signed} LIKE '-%' THEN -1 ELSE 1 END"
        arms = (
            f"WHEN {text} IS NULL THEN {typed} {self._known_words()}"
            f"WHEN {dialect.is_unsigned(plain)} AND {is_grouped} "
            f"THEN {sign} * {dialect.parse_unsigned(plain)} "
            f"WHEN lower({body}) IN ('inf', 'infinity') THEN {sign} * {dialect.number(float('inf'))}"
        )
        # `predict` takes another unit, or the other decimal mark, if that reads more of a batch.
        affix = f"trim({body}, {dialect.text('0123456789.,+-()' + THOUSANDS)})"
        names = _listed(sorted({name.rstrip(".") for name in CURRENCY_NAMES}))
        has_unit = f"trim({affix}, '%{CURRENCY_SIGNS}') <> {affix} OR {affix} IN ({names})"
        has_other_marks = f"{affix} = '' AND {body} NOT LIKE '%-%' AND {body} NOT LIKE '%+%'"
        kept, ungrouped = _same(text, typed, signed, body), _replaced(body, marks, "''")
        return [
            first,
            _same(text, typed) | {signed: f"trim({bare}, {SPACES})"},
            _same(text, typed, signed) | {body: f"trim({unsigned}, {SPACES})"},
            kept | {shape: _shape(body)},
            kept | {shape: grouped, plain: f"replace({ungrouped}, '{decimal}', '.')"},
            self._last(arms, f"({has_unit} OR {has_other_marks})"),
        ]

    def durations(self, source: str, value: str) -> list[Step]:
        """Read typed durations, whose `value` is NULL for SQLite's text. The other databases refuse text."""
        text, typed = self._names("text typed")
        first = {text: self.dialect.as_text(source, self.words or []), typed: value}
        return [first, self._last(f"{self._known_words()}WHEN {typed} IS NOT NULL THEN {typed}")]

    def times(self, source: str) -> list[Step]:
        """Read dates in figures, times of day, or both, with any fraction, AM or PM, and offset."""
        dialect, has_date = self.dialect, self.column.holds != "time"
        text, whole, date, rest, clock, zone = self._names("text whole date rest clock zone")
        is_read, year, month, day, seconds, nanos = self._names("is_read year month day seconds nanos")
        after_date = f"ltrim({whole}, '0123456789-/.')" if has_date else whole
        after_clock = f"ltrim({rest}, '0123456789:.')"
        parts = {
            date: f"replace(replace({date}, '/', '-'), '.', '-')",
            # An hour of one digit gets a second.
            clock: f"CASE WHEN {rest} LIKE '_:%' THEN '0' ELSE '' END || {_before(rest, after_clock)}",
            zone: f"upper(replace(replace({after_clock}, ' ', ''), ':', ''))",
        }
        is_date, fields = self._date(date) if has_date else ("TRUE", {"y": "1970", "m": "1", "d": "1"})
        is_clock, since_midnight, fraction = self._clock(clock, zone, has_date)
        numbers = {
            year: fields["y"],
            month: fields["m"],
            day: fields["d"],
            seconds: since_midnight,
            nanos: fraction,
        }
        is_leap = f"{year} % 4 = 0 AND ({year} % 100 <> 0 OR {year} % 400 = 0)"
        n_days = (
            f"CASE WHEN {month} IN (4, 6, 9, 11) THEN 30 WHEN {month} <> 2 THEN 31 "
            f"WHEN {is_leap} THEN 29 ELSE 28 END"
        )
        is_real = f"{year} > 0 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {n_days}"
        total = f"{_days(year, month, day, dialect)} * {DAY} + {seconds}"
        total = total if has_date else f"({seconds} + {DAY}) % {DAY}"
        value = (
            f"CAST({total} - ({self.column.origin}) AS {dialect.double}) "
            f"+ CAST({nanos} AS {dialect.double}) / {NANOS}"
        )
        return [
            {text: dialect.time_as_text(source)},
            _same(text) | {whole: f"trim({text}, {SPACES})"},
            _same(text) | {date: _before(whole, after_date), rest: f"ltrim({after_date}, 'T ,')"},
            _same(text) | parts,
            _same(text, date, clock, zone) | {is_read: f"({is_date} AND {is_clock})"},
            _same(text) | {name: f"CASE WHEN {is_read} THEN {own} END" for name, own in numbers.items()},
            self._last(f"{self._known_words()}WHEN {is_real} THEN {value}"),
        ]

    def _date(self, date: str) -> tuple[str, dict[str, str]]:
        """Return the test that a text is a date in ISO 8601's order or fit's, and its y, m and d."""
        first, last = (
            _before(date, f"ltrim({date}, {DIGITS})"),
            f"substr({date}, length(rtrim({date}, {DIGITS})) + 1)",
        )
        parts = [_integer(part) for part in (first, f"trim(trim({date}, {DIGITS}), '-')", last)]
        short = ("9", "99")
        shapes, fields = (
            [f"9999-{one}-{other}" for one in short for other in short],
            dict(zip("ymd", parts, strict=True)),
        )
        if order := order_of(self.column.date_format):
            shapes += [f"{one}-{other}-{end}" for one in short for other in short for end in ("99", "9999")]
            own = dict(zip(order, parts, strict=True))
            year = own["y"]
            own["y"] = (
                f"{year} + CASE WHEN {year} >= 100 THEN 0 WHEN {year} < {PIVOT_YEAR} THEN 2000 ELSE 1900 END"
            )
            fields = {at: f"CASE WHEN length({first}) = 4 THEN {fields[at]} ELSE {own[at]} END" for at in own}
        return f"{_shape(date)} IN ({_listed(shapes)})", fields

    def _clock(self, clock: str, zone: str, may_be_absent: bool) -> tuple[str, str, str]:
        """Return the test that these are a time and its zone, its seconds in UTC, and its nanoseconds."""
        hour, minute, second = (_two_digits(clock, at) for at in (1, 4, 7))
        shapes = ["99:99", "99:99:99", *(f"99:99:99.{'9' * n}" for n in range(1, 10))] + [""] * may_be_absent
        zones = ["Z", "UTC", "GMT", *(sign + "99" * n for sign in "+-" for n in (1, 2, 3))]
        # Among times that have an offset, `predict` gives one without it the commonest offset of its batch.
        if self.column.zone in (None, "UTC"):
            zones += ["", "AM", "PM"]
        is_clock = (
            f"{_shape(clock)} IN ({_listed(shapes)}) AND {_shape(zone)} IN ({_listed(zones)}) "
            f"AND ({clock} <> '' OR {zone} = '') "
            f"AND {clock} < '24' AND substr({clock}, 4, 1) < '6' AND substr({clock}, 7, 2) <= '60'"
        )
        hour = (
            f"CASE WHEN {zone} = 'AM' AND {hour} = 12 THEN 0 "
            f"WHEN {zone} = 'PM' AND {hour} < 12 THEN {hour} + 12 ELSE {hour} END"
        )
        size = f"(3600 * {_two_digits(zone, 2)} + 60 * {_two_digits(zone, 4)} + {_two_digits(zone, 6)})"
        offset = f"CASE substr({zone}, 1, 1) WHEN '+' THEN {size} WHEN '-' THEN -{size} ELSE 0 END"
        nanos = _integer(f"substr(substr({clock}, 10) || '000000000', 1, 9)")
        return is_clock, f"3600 * {hour} + 60 * {minute} + {second} - {offset}", nanos

    def _known_words(self) -> str:
        if not self.words:
            return ""
        literals = ", ".join(self.dialect.literal(word, self.where) for word in self.words)
        return f"WHEN text{self.position} IN ({literals}) THEN NULL "

    def _last(self, arms: str, may_be_value: str = "TRUE") -> Step:
        """Return the step that has the value. Other text is missing only where it surely is to `predict`."""
        dialect, (text, value) = self.dialect, self._names("text x")
        marks = ", ".join(map(dialect.text, sorted(MISSING_MARKS)))
        is_missing = f"{text} IS NULL OR lower(trim({text}, {SPACES})) IN ({marks})"
        if self.words is not None:
            is_missing += f" OR NOT ({_shape(text)} LIKE '%9%' AND {may_be_value})"
        advice = f"fastforest: convert {self.where} to its type. This query cannot read "
        failure = dialect.fail(f"{dialect.literal(advice, self.where)} || {text}")
        return _same(text) | {value: f"CASE {arms} WHEN {is_missing} THEN NULL ELSE {failure} END"}

    def _names(self, stems: str) -> list[str]:
        return [f"{stem}{self.position}" for stem in stems.split()]


def _days(year: str, month: str, day: str, dialect: Dialect) -> str:
    """Return the days since 1970. Years start in March here, so that a leap day ends one."""
    over, years = dialect.quotient, f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    leap_days = f"{over(years, 4)} - {over(years, 100)} + {over(years, 400)}"
    return f"(365 * {years} + {leap_days} + {over(f'153 * (({month} + 9) % 12) + 2', 5)} + {day} - 719469)"


def _same(*names: str) -> Step:
    return {name: name for name in names}


def _listed(shapes: Iterable[str]) -> str:
    return ", ".join(f"'{shape}'" for shape in shapes)


def _replaced(text: str, olds: Iterable[str], new: str) -> str:
    for old in olds:
        text = f"replace({text}, {old}, {new})"
    return text


def _shape(text: str) -> str:
    return _replaced(text, (f"'{digit}'" for digit in range(9)), "'9'")


def _before(text: str, end: str) -> str:
    return f"substr({text}, 1, length({text}) - length({end}))"


def _integer(digits: str) -> str:
    return f"CAST('0' || {digits} AS BIGINT)"


def _two_digits(text: str, start: int) -> str:
    return _integer(f"substr({text}, {start}, 2)")
