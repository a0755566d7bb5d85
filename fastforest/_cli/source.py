"""An input file, opened as a relation whose columns are c0, c1 and so on."""

import glob
import gzip
import re
import shutil
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from fastforest._cli.layout import Expectation, Layout, csv_layout, parquet_layout
from fastforest._cli.messages import suggestion
from fastforest._cli.sql import connect, literal
from fastforest._input.messages import listing

PARQUET = (".parquet", ".parq", ".pq")
NOT_TABLES = (".xlsx", ".xlsm", ".xls", ".ods", ".zip", ".json", ".jsonl", ".feather", ".arrow", ".ffm")


@dataclass(frozen=True)
class Source:
    """An open file, with the options that say how to read it."""

    connection: duckdb.DuckDBPyConnection
    layout: Layout
    options: Namespace
    path: Path

    def cell(self, position: int) -> str:
        """Return SQL for a column as text, with NULL for whatever marks a missing value."""
        text = self._trimmed(position)
        for marker in ("", *self.options.missing):
            text = f"nullif({text}, {literal(marker.strip())})"
        return text

    def typed_cell(self, position: int) -> str:
        """Return SQL for a column of a Parquet file in its own type, with NULL for what `--missing` names."""
        name, markers = f"c{position}", ", ".join(literal(marker.strip()) for marker in self.options.missing)
        return f"CASE WHEN {self._trimmed(position)} NOT IN ({markers}) THEN {name} END" if markers else name

    def find(self, name: str) -> int:
        """Return the position of the one column that has this name."""
        found = self.layout.positions.get(name) or self.layout.positions.get(name.strip(), [])
        if len(found) > 1:
            raise ValueError(f"{self.options.file!r} has {len(found)} columns named {name!r}. Rename them.")
        if not found:
            raise ValueError(f"{self.options.file!r} has no column {name!r}.{self._hint(name)}")
        return found[0]

    def kept(self) -> list[int]:
        """Return the positions of the columns that `--ignore` does not name."""
        positions = self.layout.positions
        ignored = {at for name in self.options.ignore for at in positions.get(name) or [self.find(name)]}
        return [at for at in range(len(self.layout.names)) if at not in ignored]

    def _trimmed(self, position: int) -> str:
        text = f"c{position}::VARCHAR"
        if self.layout.types[position] == "BLOB":
            # The cast writes escapes for all but ASCII, so it serves only for what is not UTF-8.
            text = f"coalesce(try(decode(c{position})), {text})"
        return f"trim({text})"

    def _hint(self, name: str) -> str:
        names = self.layout.names
        if not self.layout.has_header:
            return (
                f" It was read as having no header, so its columns are column1 to column{len(names)}. "
                "If it has one, give --header, and --skip N for any lines above it."
            )
        hint = suggestion(name, names) or f" Its columns are {listing(names)}."
        if self.layout.is_text and not suggestion(name, names):
            hint += " If that is not its header, give --skip N for the lines above it, or --no-header."
        return hint


@contextmanager
def opened(options: Namespace, expected: Expectation) -> Iterator[Source]:
    """Open `options.file`. DuckDB's errors inside the block are reworded in the command's terms."""
    if re.match(r"\w{2,}://", options.file):
        raise ValueError(f"{options.file!r} is a URL. Download the file, and give its path.")
    suffix = Path(options.file).suffix.lower()
    if suffix in NOT_TABLES:
        raise ValueError(f"{options.file!r} is not CSV, TSV or Parquet. Save the table as one of those.")
    with TemporaryDirectory(prefix="fastforest-") as scratch, connect(scratch) as connection:
        path = _readable(options, suffix, Path(scratch))
        # DuckDB takes every path for a pattern.
        pattern = literal(glob.escape(str(path)))
        try:
            if suffix in PARQUET:
                layout = parquet_layout(connection, pattern, path)
            else:
                layout = csv_layout(connection, pattern, options, expected)
            yield Source(connection, layout, options, path)
        except duckdb.OutOfMemoryException as error:
            raise MemoryError from error
        except duckdb.Error as error:
            raise ValueError(f"{options.file!r} {_reworded(str(error))}") from error


def _readable(options: Namespace, suffix: str, scratch: Path) -> Path:
    """Return the absolute path of the file, or of a copy if DuckDB could not read it where it is."""
    path = Path(options.file)
    # Beyond UTF-8, DuckDB's encodings are an extension to download. Python has them all.
    if options.encoding and suffix not in PARQUET:
        copy = scratch / "table"
        opener = gzip.open if suffix == ".gz" else open
        try:
            with (
                opener(path, "rt", encoding=options.encoding) as file,
                copy.open("w", encoding="utf-8") as to,
            ):
                shutil.copyfileobj(file, to)
        except LookupError:
            raise ValueError(f"--encoding {options.encoding!r} is unknown. Try cp1252 or utf-16.") from None
        except UnicodeError:
            raise ValueError(f"{options.file!r} is not {options.encoding}. Change --encoding.") from None
        return copy
    with path.open("rb") as stream:
        # A pipe can be read only once, and no pattern can spell a backslash.
        if path.is_file() and "\\" not in path.absolute().as_posix():
            return path.absolute()
        with (scratch / f"table{suffix}").open("wb") as spool:
            shutil.copyfileobj(stream, spool)
        return Path(spool.name)


def _reworded(message: str) -> str:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f" on line {line[1]}" if line else ""
    if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        return (
            f"has {'more' if int(widths[2]) > int(widths[1]) else 'fewer'} cells{where} than the {widths[1]} "
            "of its first row. Correct that line, or give --separator, or --skip N for lines above the table."
        )
    if "Invalid unicode" in message:
        return f"is not UTF-8{where}. Give --encoding, such as cp1252 or utf-16."
    if "Maximum line size" in message:
        return f"has a row{where} that is too long for the CSV reader. Save the table as Parquet."
    if "unterminated quote" in message:
        return f'has a quote{where} that does not end its cell. Write a quote inside a cell as "".'
    if "Error when sniffing" in message or "state machine" in message:
        return (
            "has rows that do not line up. Look for a stray quote, or give --separator or --skip. "
            "If it mixes kinds of line ending, give --encoding utf-8, which evens them out."
        )
    return f"cannot be read: {message.splitlines()[0]}"
