"""What differs between the databases: literals, names, times and limits.

The limits were measured on SQLite 3.40, DuckDB 2.0 and PostgreSQL 15, with their default settings.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from string import ascii_lowercase, ascii_uppercase

from fastforest._input.series import NANOS, Holds
from fastforest._input.text.parsing import BOOLEANS
from fastforest._input.text.units import SPACES
from fastforest.export._portable import check_texts

# Python's `float` reads these, and so do the databases.
_UNSIGNED = "([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"


class Dialect(ABC):
    """One database's SQL.

    Attributes
    ----------
    fence : str
        An optimisation fence: it keeps the planner from inlining a step's expressions wherever they are used.
    terms_a_step : int
        How many trees one step adds to a score. DuckDB is slow to plan long sums, and PostgreSQL many steps.
    max_nesting : int
        The most symbols that a tree may leave open in the parser at once.
    integer_bits : int
        The size of the largest integer literal.
    """

    name: str
    double: str
    least, greatest = "least", "greatest"
    fence: str
    cost_hiders: tuple[str, ...] = ()
    terms_a_step = 50
    max_columns: int
    max_steps: int
    max_nesting: int
    max_bytes = 10**9
    integer_bits = 127

    @abstractmethod
    def number(self, value: float) -> str:
        """Return an expression whose value is exactly this float64."""

    @abstractmethod
    def as_text(self, column: str, levels: list[str]) -> str:
        """Return a column as text that compares with `levels` byte for byte, whatever its own collation."""

    @abstractmethod
    def split_time(self, column: str, holds: Holds) -> tuple[str, str]:
        """Return a temporal column's whole seconds, rounded down, and the nanoseconds beyond them."""

    @abstractmethod
    def is_typed(self, column: str) -> str:
        """Return the test that a cell is a number, a boolean or a time, and not text."""

    @abstractmethod
    def typed_number(self, column: str, stop: str) -> str:
        """Return a cell that `is_typed` as float64, with NULL for NaN, which databases put above infinity."""

    def type_name(self, column: str) -> str:
        """Return the name of a cell's type, in lower case."""
        return f"lower(typeof({column}))"

    @abstractmethod
    def fail(self, message: str) -> str:
        """Return a float64 expression that stops the query with this text expression."""

    def lower_ascii(self, text: str) -> str:
        """Return the result of `as_text` with A to Z in lower case, and no other letter changed."""
        return f"lower({text})"

    def has_digit(self, text: str) -> str:
        """Return the test that a text has a digit."""
        return f"translate({text}, '0123456789', '') <> {text}"

    def time_as_text(self, column: str) -> str:
        """Return text as it is, and a typed time as ISO 8601, whatever the session's settings."""
        return self.as_text(column, [])

    def is_unsigned(self, text: str) -> str:
        """Return the test that a text is a plain number with no sign."""
        return f"{text} ~ '^{_UNSIGNED}$'"

    def parse_unsigned(self, text: str) -> str:
        """Return the float64 nearest to a text that `is_unsigned`."""
        return f"CAST({text} AS {self.double})"

    def floor(self, number: str) -> str:
        """Return a float64 rounded down, as an integer."""
        return f"CAST(floor({number}) AS BIGINT)"

    def quotient(self, integer: str, divisor: int) -> str:
        """Return the whole part of a division, for an integer that is not negative or divides evenly."""
        return f"(({integer}) / {divisor})"

    def as_number(self, column: str, stop: str) -> str:
        """Return numbers as float64. Text is read if it is a plain numeral, and a word is NULL."""
        text = self.as_text(column, [])
        unsigned = f"substr({text}, 2)"
        return (
            f"CASE WHEN {self.is_typed(column)} THEN {self.typed_number(column, stop)} "
            f"WHEN {self.is_unsigned(text)} OR ({text} LIKE '-%' AND {self.is_unsigned(unsigned)}) "
            f"THEN CAST({text} AS {self.double}) "
            f"WHEN {self.has_digit(text)} OR lower({text}) LIKE '%inf%' THEN {stop} END"
        )

    def as_boolean(self, column: str, stop: str) -> str:
        """Return a column of booleans, or of words or numbers for them, as 0 and 1."""
        word = f"trim({self.lower_ascii(self.as_text(column, []))}, '{SPACES}')"
        lists = (", ".join(f"'{own}'" for own in BOOLEANS if BOOLEANS[own] == truth) for truth in (0, 1))
        arms = "".join(f"WHEN {word} IN ({words}) THEN {truth} " for truth, words in enumerate(lists))
        return f"CASE {arms}ELSE {Dialect.as_number(self, column, stop)} END"

    def _without_nan(self, number: str) -> str:
        return f"nullif({number}, CAST('NaN' AS {self.double}))"

    def text(self, value: str) -> str:
        """Return a string literal."""
        return "'" + value.replace("'", "''") + "'"

    def literal(self, value: str | float, where: str) -> str:
        """Return a level or a class. `where` names its owner in errors."""
        if isinstance(value, str):
            check_texts([value], where, self.name)
            return self.text(value)
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, int) and -(2**self.integer_bits) <= value < 2**self.integer_bits:
            return str(value)
        if isinstance(value, int) and (value.bit_length() > 1023 or float(value) != value):
            raise ValueError(
                f"{where} has the value {value}, which is too large for {self.name}'s integers. "
                "Convert it to text, and fit again."
            )
        return self.number(float(value))

    def identifier(self, name: str) -> str:
        """Return a quoted name."""
        if not name:
            raise ValueError(f"A table or column has an empty name, which {self.name} cannot refer to.")
        check_texts([name], "A name", self.name)
        return '"' + name.replace('"', '""') + '"'

    def identity(self, name: str) -> bytes:
        """Return the form in which the database compares names."""
        return name.encode(errors="replace").lower()

    def member(self, column: str, codes: list[int]) -> str:
        """Return the test that a column's code is one of several, which are in ascending order."""
        return f"{column} IN ({', '.join(map(str, codes))})"

    def key(self, literal: str, n_keys: int) -> str:
        """Return a literal as the key of one arm in a CASE that has `n_keys` arms."""
        return literal

    def check(self, count: int, limit: int, what: str, advice: str) -> None:
        """Refuse a query that is past a limit."""
        if count > limit:
            raise ValueError(
                f"This model needs {count:,} {what}, past {self.name}'s limit of {limit:,}. "
                f"{advice}, or use to_onnx."
            )

    def check_distinct(self, names: Iterable[str], others: Iterable[str], advice: str) -> None:
        """Refuse a name that the database would take for another of `names`, or for one of `others`."""
        seen = {self.identity(name): name for name in others}
        for name in names:
            if (key := self.identity(name)) in seen:
                raise ValueError(f"{self.name} takes {name!r} and {seen[key]!r} for one column. {advice}.")
            seen[key] = name


class SQLite(Dialect):
    """SQLite, in which times are ISO 8601 text and durations are seconds."""

    name, double, least, greatest, fence = "SQLite", "REAL", "min", "max", "LIMIT -1 OFFSET 0"
    max_columns, max_steps, max_nesting, integer_bits = 2000, 1000, 66, 63

    def number(self, value: float) -> str:
        # SQLite misreads a few decimals in 100,000, but integers and their powers of two are exact. It also
        # compares each constant with all before it, in quadratic time, unless the constant calls a function.
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        numerator, denominator = value.as_integer_ratio()
        if denominator <= 2 and abs(value) <= 100:
            return repr(value)
        operator, shift = "/", denominator.bit_length() - 1
        if (excess := numerator.bit_length() - 53) > 0:
            operator, shift, numerator = "*", excess, numerator >> excess
        powers = [2 ** min(62, shift - done) for done in range(0, shift, 62)]
        text = f" {operator} ".join([f"round({numerator})", *map(str, powers)])
        return f"({text})" if powers else text

    def is_typed(self, column: str) -> str:
        return f"typeof({column}) IN ('integer', 'real')"

    def typed_number(self, column: str, stop: str) -> str:
        return f"CAST({column} AS REAL)"

    def has_digit(self, text: str) -> str:
        return f"{text} GLOB '*[0-9]*'"

    def fail(self, message: str) -> str:
        return f"json_extract('0', {message})"  # RAISE is only for triggers, but a bad path is quoted.

    def is_unsigned(self, text: str) -> str:
        return f"({text} GLOB '[0-9.]*' AND CAST({text} AS NUMERIC) = {text})"

    def parse_unsigned(self, text: str) -> str:
        # See `number`. Fifteen digits and their power of ten are exact, so the division rounds just once.
        is_short = f"length({text}) <= 16 AND {text} GLOB '*.*' AND {text} NOT GLOB '*[eE]*'"
        scale = f"CAST('1e' || (length({text}) - instr({text}, '.')) AS REAL)"
        return f"iif({is_short}, CAST(replace({text}, '.', '') AS INTEGER) / {scale}, CAST({text} AS REAL))"

    def floor(self, number: str) -> str:
        # Not all builds have a floor function.
        return f"(CAST({number} AS INTEGER) - ({number} < CAST({number} AS INTEGER)))"

    def as_text(self, column: str, levels: list[str]) -> str:
        return f"CAST({column} AS TEXT) COLLATE BINARY"

    def key(self, literal: str, n_keys: int) -> str:
        return f"ifnull({literal}, 0)" if n_keys > 100 else literal  # A function: see `number`.

    def member(self, column: str, codes: list[int]) -> str:
        # IN builds a table for each list, which takes gigabytes in a forest. abs is a function: see `number`.
        if codes[-1] < 63:
            return f"abs({sum(1 << code for code in codes)}) >> {column} & 1"
        return f"instr(lower(',{','.join(map(str, codes))},'), ',' || {column} || ',')"

    def split_time(self, column: str, holds: Holds) -> tuple[str, str]:
        if holds == "duration":
            column = f"iif({self.is_typed(column)}, {column}, NULL)"
            # A float of many seconds is too coarse for nanoseconds, so it is read to the microsecond.
            tick = f"iif(abs({column}) < 1e6, 1, 1000)"
            signed = f"round(({column} - CAST({column} AS INTEGER)) * {NANOS} / {tick}) * {tick}"
            nanos = f"(({signed} + {NANOS}) % {NANOS})"
            return f"round({column} - {nanos} / 1e9)", nanos
        # The date functions round to milliseconds, so they are given the text without its fraction.
        length = len("12:00:00" if holds == "time" else "2000-01-01 12:00:00")
        rest = f"substr({column}, {length + 1})"
        seconds = f"strftime('%s', substr({column}, 1, {length}) || ltrim({rest}, '.0123456789'))"
        nanos = f"round(CAST('0' || {rest} AS REAL) * {NANOS})"
        return f"({seconds} % 86400)" if holds == "time" else seconds, nanos


class DuckDB(Dialect):
    """DuckDB."""

    name, double, fence = "DuckDB", "DOUBLE", ""
    max_columns, max_steps, max_nesting = 2**31, 700, 300

    def number(self, value: float) -> str:
        # Without an exponent, it would be a decimal.
        text = repr(value)
        return f"'{text}'::DOUBLE" if math.isinf(value) else text if "e" in text else f"{text}e0"

    def typed_number(self, column: str, stop: str) -> str:
        # Before DuckDB 2.0, the cast of a wide decimal can land on the next float. That of its digits cannot.
        digits, direct = f"CAST(CAST({column} AS VARCHAR) AS DOUBLE)", f"CAST({column} AS DOUBLE)"
        is_decimal = f"starts_with(typeof({column}), 'DECIMAL')"
        return f"CASE WHEN {is_decimal} THEN {digits} ELSE {self._without_nan(direct)} END"

    def lower_ascii(self, text: str) -> str:
        return f"translate({text}, '{ascii_uppercase}', '{ascii_lowercase}')"

    def as_text(self, column: str, levels: list[str]) -> str:
        return f'CAST({column} AS VARCHAR) COLLATE "binary"'

    def is_typed(self, column: str) -> str:
        return f"NOT regexp_matches(typeof({column}), '^(VARCHAR|ENUM|UUID|BLOB)')"

    def fail(self, message: str) -> str:
        return f"CAST(error({message}) AS DOUBLE)"

    def time_as_text(self, column: str) -> str:
        # In the session's zone, an old offset would lose its seconds.
        in_utc = f"CAST(make_timestamp(epoch_us(CAST({column} AS TIMESTAMPTZ))) AS VARCHAR) || 'Z'"
        is_zoned = f"typeof({column}) = 'TIMESTAMP WITH TIME ZONE'"
        return f"CASE WHEN {is_zoned} THEN {in_utc} ELSE {self.as_text(column, [])} END"

    def quotient(self, integer: str, divisor: int) -> str:
        return f"(({integer}) // {divisor})"

    def split_time(self, column: str, holds: Holds) -> tuple[str, str]:
        # epoch_ns would overflow after the year 2262.
        nanos = f"((nanosecond({column}) % {NANOS} + {NANOS}) % {NANOS})"
        return f"round(epoch({column}) - {nanos} / 1e9)", nanos


class PostgreSQL(Dialect):
    """PostgreSQL, from version 14, in which `extract` is exact."""

    name, double, fence = "PostgreSQL", "float8", "OFFSET 0"
    # A query that looks costly is compiled, which takes minutes for each tree and cannot be cancelled. The
    # planner expects a tenth of the rows from each limit that it cannot read, and NULL is no limit.
    cost_hiders = ("LIMIT (SELECT NULL::bigint) /* keeps JIT off */",) * 8
    terms_a_step = 400
    max_columns, max_steps, max_nesting = 1664, 100, 1000

    def number(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def as_text(self, column: str, levels: list[str]) -> str:
        text = f'CAST({column} AS text) COLLATE "C"'
        if not (padded := [self.text(level) for level in levels if level.endswith(" ")]):
            return text
        # The cast strips the padding of char(n), which a client is sent, and which concat keeps.
        sent = f'concat({column}) COLLATE "C"'
        return f"CASE WHEN {sent} IN ({', '.join(padded)}) THEN {sent} ELSE {text} END"

    def is_typed(self, column: str) -> str:
        types = "int2,int4,int8,float4,float8,numeric,money,bool,date,time,timetz,timestamp,timestamptz"
        return f"{self._base_type(column)} = ANY('{{{types},interval}}'::regtype[])"

    def typed_number(self, column: str, stop: str) -> str:
        # Text is the one type that every other can be cast to. A session may print floats short.
        text, kind = f"CAST({column} AS text)", self._base_type(column)
        is_float = f"{kind} = ANY('{{float4,float8}}'::regtype[])"
        is_short = f"{is_float} AND current_setting('extra_float_digits')::int < 1"
        casts = {"float4": "real", "money": "money::numeric", "bool": "boolean::int"}
        arms = (f"WHEN {kind} = '{name}'::regtype THEN {text}::{own}::float8" for name, own in casts.items())
        return self._without_nan(f"CASE WHEN {is_short} THEN {stop} {' '.join(arms)} ELSE {text}::float8 END")

    def as_number(self, column: str, stop: str) -> str:
        return self._without_nan(f"CAST({column} / '1' AS float8)")  # Only a ratio of money can be cast.

    def type_name(self, column: str) -> str:
        return f"{self._base_type(column)}::text"

    def _base_type(self, column: str) -> str:
        return f"pg_typeof(coalesce({column}, NULL))"  # A domain's own name says nothing.

    def fail(self, message: str) -> str:
        return f"CAST({message} AS float8)"  # RAISE is only for procedures, but a bad number is quoted.

    def time_as_text(self, column: str) -> str:
        return f"(to_json({column}) #>> '{{}}') COLLATE \"C\""  # A cast would follow DateStyle.

    def split_time(self, column: str, holds: Holds) -> tuple[str, str]:
        exact = f"extract(epoch FROM {column})"
        return f"floor({exact})", f"(({exact} - floor({exact})) * {NANOS})"

    def text(self, value: str) -> str:
        # What a backslash means in a plain literal depends on the session's settings.
        return "E" + super().text(value.replace("\\", "\\\\")) if "\\" in value else super().text(value)

    def identity(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63].decode(errors="ignore").encode()


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}
