"""Where a file's table starts and what its columns are called: DuckDB's findings, checked."""

from argparse import Namespace
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fastforest._cli.messages import counted
from fastforest._cli.parquet import stored_schema
from fastforest._cli.sql import literal
from fastforest._input.messages import quoted, warn

# Left to guess, DuckDB drops rows that begin with #, and strips apostrophes in one file but not the next.
_FIXED = """quote = '"', escape = '"', comment = '', hive_partitioning = false"""
# Without BOOLEAN, so that yes and no stay as they are written.
_TYPES = "['BIGINT', 'DOUBLE', 'TIME', 'DATE', 'TIMESTAMP', 'TIMESTAMPTZ', 'VARCHAR']"


@dataclass(frozen=True)
class Expectation:
    """What a command knows about a file before reading it.

    Attributes
    ----------
    names : tuple of str
        Names that, if the first row holds them all, make it the header.
    header : bool or None
        Whether there is a header otherwise. None leaves that to DuckDB.
    min_columns : int
        The fewest columns that would make sense.
    needs_types : bool
        Whether to type the columns, which takes a pass over the whole file.
    """

    names: tuple[str, ...] = ()
    header: bool | None = None
    min_columns: int = 2
    needs_types: bool = False


@dataclass(frozen=True)
class Layout:
    """The table in a file.

    Attributes
    ----------
    rows : str
        SQL for its rows, with columns c0, c1 and so on.
    written : list of str
        Each column's name in the file, or "" if it has none.
    types : list of str
        Each column's type, by DuckDB's name.
    is_text : bool
        Whether `rows` holds only text, so that `types` is what DuckDB made of it.
    has_header : bool
        Whether the file names its columns.
    date_formats : tuple of str
        The formats in which DuckDB found dates and timestamps.
    stored : tuple of pyarrow.DataType
        Each column's type by Arrow's account, if the file is Parquet.
    """

    rows: str
    written: list[str]
    types: list[str]
    is_text: bool = False
    has_header: bool = True
    date_formats: tuple[str, ...] = ()
    stored: tuple[Any, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """Each column's name. One that has none is called by its place, from column1."""
        return [name or f"column{position + 1}" for position, name in enumerate(self.written)]

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The positions of the columns that have each name."""
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[name].append(position)
        return dict(positions)

    def holds_durations(self, position: int) -> bool:
        """Return whether a column is one of Parquet's durations, which DuckDB reads as integers."""
        return not self.is_text and pa.types.is_duration(self.stored[position])


def parquet_layout(connection: duckdb.DuckDBPyConnection, pattern: str, path: Path) -> Layout:
    """Return the layout of a Parquet file."""
    scan = f"read_parquet({pattern}, hive_partitioning = false)"
    relation = connection.sql(f"FROM {scan}")
    aliases = ", ".join(f"c{position}" for position in range(len(relation.columns)))
    # DuckDB renames a column that differs from another only in case.
    schema = stored_schema(path)
    # This is how pandas stores an index that has no name.
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    types = list(map(str, relation.types))
    return Layout(f"{scan} AS file({aliases})", names, types, stored=tuple(schema.types))


def csv_layout(
    connection: duckdb.DuckDBPyConnection, pattern: str, options: Namespace, expected: Expectation
) -> Layout:
    """Return the layout of a text file, or refuse one that DuckDB would misread."""
    found, doubtful = None, True
    with suppress(duckdb.InvalidInputException):
        found = _sniff(connection, pattern, options, whole=expected.needs_types)
        # Given ragged rows, DuckDB settles for one column, or skips all that come before the widest.
        dropped_rows = options.skip is None and found["SkipRows"] and not found["HasHeader"]
        doubtful = dropped_rows or len(found["Columns"]) < expected.min_columns
    if found is None or doubtful:
        # Reading strictly in the layout of the first rows gives an error that names the line at fault.
        lenient = _sniff(connection, pattern, options, whole=False, lenient=True)
        connection.sql(f"SELECT count(COLUMNS(*)) FROM {_scan(pattern, lenient)}").fetchall()
        found = found or lenient
    scan = _scan(pattern, found)
    top = connection.sql(f"FROM {scan} LIMIT 1").fetchall()
    if not top:
        raise ValueError(f"{options.file!r} is empty" + (" below --skip." if options.skip else "."))
    first = [(cell or "").strip() for cell in top[0]]
    has_header = _has_header(first, found["HasHeader"], options, expected)
    _check(first, has_header, found, options, expected)
    return Layout(
        # DuckDB's own header option would take a blank line for the header.
        f"(FROM {scan} OFFSET 1)" if has_header else scan,
        first if has_header else [""] * len(first),
        [column["type"] for column in found["Columns"]],
        is_text=True,
        has_header=has_header,
        date_formats=tuple(filter(None, (found["DateFormat"], found["TimestampFormat"]))),
    )


def _sniff(
    connection: duckdb.DuckDBPyConnection,
    pattern: str,
    options: Namespace,
    whole: bool,
    lenient: bool = False,
) -> dict[str, Any]:
    markers = ", ".join(map(literal, ["", *options.missing]))
    settings = {
        "auto_type_candidates": _TYPES,
        "nullstr": f"[{markers}]",
        "decimal_separator": literal(options.decimal),
        "delim": options.separator and literal(options.separator),
        "skip": options.skip,
        "header": options.header,
        "sample_size": -1 if whole else None,
        "ignore_errors": lenient,
    }
    given = "".join(f", {name} = {value}" for name, value in settings.items() if value is not None)
    relation = connection.sql(f"FROM sniff_csv({pattern}, {_FIXED}{given})")
    return dict(zip(relation.columns, relation.fetchall()[0], strict=True))


def _scan(pattern: str, found: dict[str, Any]) -> str:
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(found["Columns"])))
    return (
        f"read_csv({pattern}, {_FIXED}, auto_detect = false, header = false, columns = {{{columns}}}, "
        f"delim = {literal(found['Delimiter'])}, skip = {found['SkipRows']})"
    )


def _has_header(first: list[str], guess: bool, options: Namespace, expected: Expectation) -> bool:
    if options.header is not None:
        return options.header
    if expected.names and {name.strip() for name in expected.names} <= set(first):
        return True
    return guess if expected.header is None else expected.header


def _check(
    first: list[str], has_header: bool, found: dict[str, Any], options: Namespace, expected: Expectation
) -> None:
    file, line = repr(options.file), quoted(found["Delimiter"].join(first))
    if len(first) < expected.min_columns:
        raise ValueError(
            f"{file} was read as one column, which begins {line}. Give --separator, such as --separator ' ', "
            "or --skip N for lines above the table."
        )
    if options.header is None and len(first) > 1 and not any(first[1:]) and found["HasHeader"]:
        raise ValueError(
            f"{file} begins with {line}, which looks like a title. Give --skip N for the lines above the "
            "header, or --no-header if it is a row of the table."
        )
    # Decimal commas can outnumber the real separator.
    has_rival = found["Delimiter"] == "," and any(";" in cell or "\t" in cell for cell in first)
    if has_rival and options.separator is None and not has_header:
        raise ValueError(f"{file} has a row {line}, in which the separator is unclear. Give --separator.")
    if options.skip is None and found["SkipRows"]:
        if not has_header:
            raise ValueError(f"{file} seems to begin on line {found['SkipRows'] + 1}. Say so with --skip N.")
        warn(f"Skipped {counted(found['SkipRows'], 'line')} above the header of {file}.")
