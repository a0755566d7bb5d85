"""The types of a training file's columns: DuckDB's, unless they would mislead."""

import re
import shlex
from dataclasses import dataclass

from fastforest._cli.messages import counted
from fastforest._cli.source import Source
from fastforest._cli.sql import ISO, as_instant, as_number, as_time
from fastforest._input.messages import quoted, warn

# Text in no more than this share of a column's cells, or with no more spellings than this, is taken for
# strays among numbers or dates. A column with more is one of codes, some of which happen to be numbers.
STRAY_SHARE = 0.1
STRAY_SPELLINGS = 2


@dataclass(frozen=True)
class Reading:
    """How a column is read: SQL for its values, and the format of its dates unless that is ISO 8601."""

    sql: str
    date_format: str | None = None


@dataclass(frozen=True)
class _CellCounts:
    """How many of a column's cells and spellings pass a test, with the commonest that does not."""

    n_cells: int
    n_spellings: int
    n_other_cells: int
    n_other_spellings: int
    other: str

    @property
    def all(self) -> bool:
        return not self.n_other_cells

    @property
    def nearly_all(self) -> bool:
        few_cells = self.n_other_cells <= STRAY_SHARE * (self.n_cells + self.n_other_cells)
        return few_cells or self.n_other_spellings <= min(STRAY_SPELLINGS, self.n_spellings - 1)


def read_columns(source: Source, rows: str, ways_out: dict[int, str]) -> dict[int, Reading]:
    """Return how to read the columns of `rows` at some positions.

    `ways_out` has, for each, the options that would keep it as text, to be offered if it is refused.
    """
    types = source.layout.types
    readings = {}
    for position in ways_out:
        if types[position] == "BIGINT":
            readings[position] = Reading(f"{source.cell(position)}::BIGINT")
        elif types[position] == "DOUBLE":
            readings[position] = Reading(as_number(source.cell(position), source.options.decimal))
    if others := [position for position in ways_out if position not in readings]:
        cells = ", ".join(f'{source.cell(position)} AS "{position}"' for position in others)
        source.connection.execute(
            "CREATE TABLE spellings AS SELECT place::INTEGER AS place, cell, count(*) AS n "
            f"FROM (SELECT {cells} FROM {rows}) UNPIVOT (cell FOR place IN (COLUMNS(*))) GROUP BY ALL"
        )
        readings |= {
            position: _TypeInference(source, position, ways_out[position]).run() for position in others
        }
    return readings


@dataclass(frozen=True)
class _TypeInference:
    """DuckDB's casts, tried on the distinct cells of a column in which it did not find plain numbers."""

    source: Source
    position: int
    way_out: str

    def run(self) -> Reading:
        cell, decimal = self.source.cell(self.position), self.source.options.decimal
        if self._count("NOT regexp_matches(cell, '[0-9]')").all:
            booleans = self._matching("(?i)true|false")
            return Reading(f"{cell}::BOOLEAN" if booleans.all and booleans.n_cells else cell)
        numbers = self._count(f"{as_number('cell', decimal)} IS NOT NULL")
        if numbers.all:
            # DuckDB leaves +1, inf and 007 as text. Only the last is a code.
            codes = self._matching(r"0\d+").n_cells and self._matching(r"\d+").all
            return Reading(cell if codes else as_number(cell, decimal))
        if self._count(f"{as_time('cell')} IS NOT NULL").all:
            return Reading(as_time(cell))
        if dates := self._as_dates():
            return dates
        self._refuse_near_numbers(numbers)
        if self._matching(r"[-+(]?\p{Sc}? ?\d.*").nearly_all:
            warn(
                f"{self._where} was read as categories, such as {quoted(numbers.other)}. If those are "
                "dates, give --date-format. If they are numbers, write them with no unit or thousands mark."
            )
        return Reading(cell)

    def _as_dates(self) -> Reading | None:
        given, strays = self.source.options.date_format, None
        for form in dict.fromkeys([*given, ISO, *self.source.layout.date_formats]):
            dates = self._count(f"{as_instant('cell', [form])} IS NOT NULL")
            if dates.all:
                if form not in given:
                    self._refuse_ambiguity(form)
                kind = self._kind_of_instant(form)
                return Reading(as_instant(self.source.cell(self.position), [form], kind), form or None)
            if dates.nearly_all:
                strays = strays or dates
        if strays:
            raise self._strays("dates", strays)
        return None

    def _kind_of_instant(self, form: str) -> str:
        if self.source.layout.types[self.position].endswith("TIME ZONE") or "%z" in form.lower():
            return "zoned"
        at_midnight = self._count(f"{as_instant('cell', [form])} = {as_instant('cell', [form], 'date')}")
        return "date" if at_midnight.all else "datetime"

    def _refuse_ambiguity(self, form: str) -> None:
        """DuckDB takes the first format that fits, and so reads 13/02/24 as a day in 2013."""
        parts = re.match(r"%[dmy](.)%[dm].%([dyY])(.*)", form)
        if parts is None:
            return
        mark, last, rest = parts.groups()
        for order in ("dmY", "mdY") if last == "Y" else ("dmy", "mdy", "ymd"):
            rival = mark.join(f"%{letter}" for letter in order) + rest
            ours, theirs = as_instant("cell", [form]), as_instant("cell", [rival])
            agreed = self._count(f"{ours} = {theirs}")
            if not agreed.all and self._count(f"{theirs} IS NOT NULL").all:
                raise ValueError(
                    f"{self._where} holds dates such as {quoted(agreed.other)}, which can be read in more "
                    f"than one way. Give --date-format, such as {rival!r} or {form!r}."
                )

    def _refuse_near_numbers(self, numbers: _CellCounts) -> None:
        mark = "," if self.source.options.decimal == "." else "."
        otherwise = self._count(f"{as_number('cell', mark)} IS NOT NULL")
        if otherwise.nearly_all and otherwise.n_cells > numbers.n_cells:
            example = self._count(f"{as_number('cell', mark)} IS NULL OR NOT contains(cell, '{mark}')").other
            raise self._refusal(
                f"holds numbers such as {quoted(example)}. Give --decimal '{mark}' if that is a decimal "
                "mark, or remove it if it marks thousands"
            )
        if numbers.nearly_all:
            raise self._strays("numbers", numbers)

    def _strays(self, plural: str, counts: _CellCounts) -> ValueError:
        return self._refusal(
            f"holds {plural}, but also {counted(counts.n_other_cells, 'cell')} of text, such as "
            f"{quoted(counts.other)}. Correct that, or give --missing={shlex.quote(counts.other[:60])} if it "
            "marks a missing value"
        )

    def _refusal(self, fault: str) -> ValueError:
        return ValueError(f"{self._where} {fault}. To keep the column as text, give {self.way_out}.")

    @property
    def _where(self) -> str:
        return f"Column {self.source.layout.names[self.position]!r}"

    def _matching(self, pattern: str) -> _CellCounts:
        return self._count(f"regexp_full_match(cell, '{pattern}')")

    def _count(self, test: str) -> _CellCounts:
        query = f"""
            SELECT coalesce(sum(n) FILTER (ok), 0), count(*) FILTER (ok),
                   coalesce(sum(n) FILTER (NOT ok), 0), count(*) FILTER (NOT ok),
                   coalesce(arg_min(cell, (-n, cell)) FILTER (NOT ok), '')
            FROM (SELECT cell, n, coalesce({test}, false) AS ok FROM spellings WHERE place = {self.position})
        """
        return _CellCounts(*self.source.connection.sql(query).fetchall()[0])
