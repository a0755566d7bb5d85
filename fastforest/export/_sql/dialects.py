"""What differs between the databases: literals, names, times and limits.

The limits were measured on SQLite 3.40, DuckDB 2.0 and PostgreSQL 15, with their default settings.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from string import ascii_lowercase, ascii_uppercase
from typing import TypeAlias

from fastforest._input.series import NANOS, Holds
from fastforest._input.text.numbers import SPACES
from fastforest._input.text.parsing import BOOLEANS
from fastforest.export._portable import check_texts

# The `format` of a piece of SQL, which takes the expressions that go into it.
Template: TypeAlias = Callable[..., str]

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

    # The test that a cell is a number, a boolean or a time, and not text.
    is_typed: Template
    # The name of a cell's type, in lower case.
    type_name: Template = "lower(typeof({0}))".format
    # A column as text that compares byte for byte, whatever its own collation.
    as_text: Template
    # The same, with a typed time as ISO 8601, whatever the session's settings.
    time_as_text: Template
    # Such text with A to Z in lower case, and no other letter changed.
    lower_ascii: Template = "lower({0})".format
    # The tests that a text has a digit, and that it is a plain number with no sign.
    has_digit: Template = "translate({0}, '0123456789', '') <> {0}".format
    is_unsigned: Template = f"{{0}} ~ '^{_UNSIGNED}$'".format
    # A float64 rounded down, as an integer.
    floor: Template = "CAST(floor({0}) AS BIGINT)".format
    # The whole part of a division, for an integer that is not negative or divides evenly.
    quotient: Template = "(({0}) / {1})".format
    # A float64 expression that stops the query, with a text expression for its message.
    fail: Template

    @abstractmethod
    def number(self, value: float) -> str:
        """Return an expression whose value is exactly this float64."""

    @abstractmethod
    def split_time(self, column: str, holds: Holds) -> tuple[str, str]:
        """Return a temporal column's whole seconds, rounded down, and the nanoseconds beyond them."""

    def as_level(self, column: str, levels: list[str]) -> str:
        """Return `as_text` of a column that is to be compared with `levels`."""
        return self.as_text(column)

    def typed_number(self, column: str, stop: str) -> str:
        """Return a cell that `is_typed` as float64, with NULL for NaN, which databases put above infinity."""
        return f"CAST({column} AS {self.double})"

    def parse_unsigned(self, text: str) -> str:
        """Return the float64 nearest to a text that `is_unsigned`."""
        return f"CAST({text} AS {self.double})"

    def as_number(self, column: str, stop: str) -> str:
        """Return numbers as float64. Text is read if it is a plain numeral, and a word is NULL."""
        text = self.as_text(column)
        unsigned = f"substr({text}, 2)"
        return (
            f"CASE WHEN {self.is_typed(column)} THEN {self.typed_number(column, stop)} "
            f"WHEN {self.is_unsigned(text)} OR ({text} LIKE '-%' AND {self.is_unsigned(unsigned)}) "
            f"THEN CAST({text} AS {self.double}) "
            f"WHEN {self.has_digit(text)} OR lower({text}) LIKE '%inf%' THEN {stop} END"
        )

    def as_boolean(self, column: str, stop: str) -> str:
        """Return a column of booleans, or of words or numbers for them, as 0 and 1."""
        word = f"trim({self.lower_ascii(self.as_text(column))}, '{SPACES}')"
        lists = (", ".join(f"'{own}'" for own in BOOLEANS if BOOLEANS[own] == truth) for truth in (0, 1))
        arms = "".join(f"WHEN {word} IN ({words}) THEN {truth} " for truth, words in enumerate(lists))
        return f"CASE {arms}ELSE {Dialect.as_number(self, column, stop)} END"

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

    is_typed = "typeof({0}) IN ('integer', 'real')".format
    as_text = time_as_text = "CAST({0} AS TEXT) COLLATE BINARY".format
    has_digit = "{0} GLOB '*[0-9]*'".format
    is_unsigned = "({0} GLOB '[0-9.]*' AND CAST({0} AS NUMERIC) = {0})".format
    # Not all builds have a floor function.
    floor = "(CAST({0} AS INTEGER) - ({0} < CAST({0} AS INTEGER)))".format
    fail = "json_extract('0', {0})".format  # RAISE is only for triggers, but a bad path is quoted.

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

    def parse_unsigned(self, text: str) -> str:
        # See `number`. Fifteen digits and their power of ten are exact, so the division rounds just once.
        is_short = f"length({text}) <= 16 AND {text} GLOB '*.*' AND {text} NOT GLOB '*[eE]*'"
        scale = f"CAST('1e' || (length({text}) - instr({text}, '.')) AS REAL)"
        return f"iif({is_short}, CAST(replace({text}, '.', '') AS INTEGER) / {scale}, CAST({text} AS REAL))"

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

    is_typed = "NOT regexp_matches(typeof({0}), '^(VARCHAR|ENUM|UUID|BLOB)')".format
    as_text = 'CAST({0} AS VARCHAR) COLLATE "binary"'.format
    # In the session's zone, an old offset would lose its seconds.
    time_as_text = (
        "CASE WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE' "
        "THEN CAST(make_timestamp(epoch_us(CAST({0} AS TIMESTAMPTZ))) AS VARCHAR) || 'Z' "
        f"ELSE {as_text('{0}')} END"
    ).format
    lower_ascii = f"translate({{0}}, '{ascii_uppercase}', '{ascii_lowercase}')".format
    quotient = "(({0}) // {1})".format
    fail = "CAST(error({0}) AS DOUBLE)".format

    def number(self, value: float) -> str:
        # Without an exponent, it would be a decimal.
        text = repr(value)
        return f"'{text}'::DOUBLE" if math.isinf(value) else text if "e" in text else f"{text}e0"

    def typed_number(self, column: str, stop: str) -> str:
        # Before DuckDB 2.0, the cast of a wide decimal can land on the next float. That of its digits cannot.
        digits, direct = f"CAST(CAST({column} AS VARCHAR) AS DOUBLE)", f"CAST({column} AS DOUBLE)"
        is_decimal = f"starts_with(typeof({column}), 'DECIMAL')"
        return f"CASE WHEN {is_decimal} THEN {digits} ELSE nullif({direct}, 'NaN'::DOUBLE) END"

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

    _base_type = "pg_typeof(coalesce({0}, NULL))".format  # A domain's own name says nothing.
    type_name = f"{_base_type('{0}')}::text".format
    is_typed = (
        _base_type("{0}") + " = ANY('{{int2,int4,int8,float4,float8,numeric,money,bool,date,time,timetz,"
        "timestamp,timestamptz,interval}}'::regtype[])"
    ).format
    as_text = 'CAST({0} AS text) COLLATE "C"'.format
    time_as_text = "(to_json({0}) #>> '{{}}') COLLATE \"C\"".format  # A cast would follow DateStyle.
    fail = "CAST({0} AS float8)".format  # RAISE is only for procedures, but a bad number is quoted.

    def number(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def as_level(self, column: str, levels: list[str]) -> str:
        if not (padded := [self.text(level) for level in levels if level.endswith(" ")]):
            return self.as_text(column)
        # The cast strips the padding of char(n), which a client is sent, and which concat keeps.
        sent = f'concat({column}) COLLATE "C"'
        return f"CASE WHEN {sent} IN ({', '.join(padded)}) THEN {sent} ELSE {self.as_text(column)} END"

    def typed_number(self, column: str, stop: str) -> str:
        # Text is the one type that every other can be cast to. A session may print floats short.
        text, kind = f"CAST({column} AS text)", self._base_type(column)
        is_float = f"{kind} = ANY('{{float4,float8}}'::regtype[])"
        is_short = f"{is_float} AND current_setting('extra_float_digits')::int < 1"
        casts = {"float4": "real", "money": "money::numeric", "bool": "boolean::int"}
        arms = (f"WHEN {kind} = '{name}'::regtype THEN {text}::{own}::float8" for name, own in casts.items())
        return f"nullif(CASE WHEN {is_short} THEN {stop} {' '.join(arms)} ELSE {text}::float8 END, 'NaN')"

    def as_number(self, column: str, stop: str) -> str:
        return f"nullif(CAST({column} / '1' AS float8), 'NaN')"  # Only a ratio of money can be cast.

    def split_time(self, column: str, holds: Holds) -> tuple[str, str]:
        exact = f"extract(epoch FROM {column})"
        return f"floor({exact})", f"(({exact} - floor({exact})) * {NANOS})"

    def text(self, value: str) -> str:
        # What a backslash means in a plain literal depends on the session's settings.
        return "E" + super().text(value.replace("\\", "\\\\")) if "\\" in value else super().text(value)

    def identity(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63].decode(errors="ignore").encode()


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}
