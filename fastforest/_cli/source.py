"""An input file, opened as the names of its columns and batches of its rows."""

import csv
import gzip
import json
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from fastforest._cli.arff import read_arff
from fastforest._cli.columns import Cells, cell_text, tidy_cell
from fastforest._cli.delimited import find_dialect
from fastforest._cli.layout import LayoutHints, data_rows, find_table, text_table
from fastforest._cli.output import disambiguating_options, suggestion
from fastforest._cli.workbooks import read_sheet
from fastforest._input.messages import listing
from fastforest._input.series import Series
from fastforest._input.text.reading import AmbiguousTextError, Reading

PARQUET = (".parquet", ".parq", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson", ".json")
NOT_TABLES = (".zip", ".feather", ".arrow", ".ffm")
# The layout is found from no more lines than this, and from fewer if they are long.
HEAD_LINES, HEAD_CHARACTERS = 1000, 100_000


@dataclass(frozen=True)
class Source:
    """An open file."""

    options: Namespace
    # Each column's name in the file, or "" if it has none.
    written: list[str]
    # Yields, once, the columns at some positions, in batches of about the given number of rows.
    batches: Callable[[int, list[int]], Iterator[list[Cells]]]
    has_header: bool = True
    # Whether every cell is text, as it is written. The other formats have types.
    is_text: bool = False
    # Whether its header and its table had to be found.
    has_inferred_layout: bool = False
    # The columns that the file declares to be categories.
    nominal: Sequence[int] = ()
    # The rows' weights, if the file declares any.
    weights: list[float] | None = None
    # Whether a cell that holds 0.25 may show 25%.
    may_hide_percents: bool = False

    @cached_property
    def names(self) -> list[str]:
        """Each column's name. One that has none is called by its place, from column1."""
        return [name or f"column{position + 1}" for position, name in enumerate(self.written)]

    def positions(self, name: str) -> list[int]:
        """Return the positions of the columns that have this name, or else have it in another case."""
        alike = self._positions[tidy_cell(name).casefold()]
        return [at for at in alike if self.names[at] == name] or alike

    def find(self, name: str) -> int:
        """Return the position of the one column that has this name."""
        found, file = self.positions(name), repr(self.options.file)
        if len(found) > 1:
            raise ValueError(f"{file} has {len(found)} columns named {name!r}. Rename them.")
        if found:
            return found[0]
        hint = suggestion(name, self.names) or f" Its columns are {listing(self.names)}."
        if not self.has_header:
            hint = f" It was read as having no header, so its columns are column1 to {self.names[-1]}."
        elif self.has_inferred_layout and not suggestion(name, self.names):
            hint += " If that is not its header, give --skip N for the lines above it, or --no-header."
        if self.is_text and len(self.names) == 1:
            hint += " If it has more than one column, give --separator."
        raise ValueError(f"{file} has no column {name!r}.{hint}")

    def kept(self) -> list[int]:
        """Return the positions of the columns that `--ignore` does not name."""
        ignored = {at for name in self.options.ignore for at in self.positions(name) or [self.find(name)]}
        return [at for at in range(len(self.names)) if at not in ignored]

    def refuse_hidden_percents(self, series: Series, reading: Reading, where: str) -> None:
        """Refuse a workbook's numbers beside percentages in text, which may be a hundred times theirs."""
        if self.may_hide_percents and "%" in reading.units and (series.typed or series).holds == "number":
            raise ValueError(
                f"The {where} is read as percentages, where 25% is 25, but a cell of {self.options.file!r} "
                "that shows 25% holds 0.25. Save the sheet as CSV."
            )

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[tidy_cell(name).casefold()].append(position)
        return positions


@contextmanager
def opened(options: Namespace, hints: LayoutHints) -> Iterator[Source]:
    """Open `options.file`. The readers' errors inside the block are reworded in the command's terms."""
    file, path = options.file, Path(options.file.lower())
    suffix, encoding = Path(path.stem).suffix if path.suffix == ".gz" else path.suffix, options.encoding
    encoding = encoding or hints.remembered.get("encoding") or "utf-8"
    if re.match(r"\w{2,}://", file):
        raise ValueError(f"{file!r} is a URL. Download the file, and give its path.")
    if suffix in NOT_TABLES:
        raise ValueError(f"{file!r} is not in a format that can be read. Save the table as CSV or Parquet.")
    csv.field_size_limit(2**31 - 1)
    with ExitStack() as stack:
        try:
            if suffix in (*PARQUET, *WORKBOOKS):
                stream = stack.enter_context(Path(file).open("rb"))
                yield _parquet(stream, options) if suffix in PARQUET else _workbook(options, hints)
            else:
                opener: Any = gzip.open if path.suffix == ".gz" else open
                text = stack.enter_context(opener(file, "rt", encoding=encoding, newline=""))
                read = _arff if suffix == ".arff" else _json_lines if suffix in JSON_LINES else _delimited
                yield read(text, options, hints)
        except UnicodeError:
            examples = "cp1252 or utf-16" if encoding == "utf-8" else "utf-8, cp1252 or utf-16"
            raise ValueError(
                f"{file!r} is not {encoding.upper()}. Give --encoding, such as {examples}."
            ) from None
        except AmbiguousTextError as error:
            fault = f"In {file!r}, {error.where} {error.ambiguity.cause()}."
            raise ValueError(f"{fault} Give {disambiguating_options(error.ambiguity)}.") from None
        except (pa.ArrowInvalid, gzip.BadGzipFile, EOFError, csv.Error) as error:
            raise ValueError(f"{file!r} cannot be read: {error}") from error


def _lines(text: TextIO) -> Iterator[str]:
    return chain([text.readline().removeprefix("\ufeff")], text)


def _delimited(text: TextIO, options: Namespace, hints: LayoutHints) -> Source:
    lines = islice(_lines(text), options.skip, None)
    head = list(islice(lines, 30))
    head += islice(lines, min(HEAD_LINES, 30 * HEAD_CHARACTERS // (1 + len(sample := "".join(head)))))
    if 4 * sample.count("\0") > len(sample):  # UTF-16 with no byte order mark.
        raise UnicodeError
    if (encoding := hints.remembered.get("encoding")) and not options.encoding:
        _check_encoding("".join(head), encoding, options.file)
    dialect = find_dialect(head, hints.names, options.separator, hints.remembered.get("separator"))
    ends, rows = zip((0, []), *dialect.rows(head), strict=True)
    start, names, has_header = find_table(list(rows[1:]), options, hints)

    def batches(n_rows: int, positions: list[int]) -> Iterator[list[Cells]]:
        rest, n_read = chain(head[ends[start] :], lines), ends[start] + (options.skip or 0)
        found = dialect.tables(rest, n_read, len(names), n_rows, options.file)
        return (table.select(positions).columns for table in data_rows(found, names, n_rows, hints))

    return Source(options, names, batches, has_header, is_text=True, has_inferred_layout=True)


def _check_encoding(text: str, encoding: str, file: str) -> None:
    """Refuse what UTF-8 looks like in the training file's encoding: Ã© for é."""
    data = text.encode(encoding)
    if not data.isascii() and text != data.decode(errors="ignore") == data.decode(errors="replace"):
        raise ValueError(
            f"The model was fitted with --encoding {encoding}, but {file!r} is also valid UTF-8. "
            f"Give --encoding utf-8, or --encoding {encoding}."
        )


def _workbook(options: Namespace, hints: LayoutHints) -> Source:
    sheet = read_sheet(options.file, options.sheet, hints.remembered.get("sheet"), hints.names)
    head = [list(map(cell_text, row)) for row in sheet.rows[options.skip :][:HEAD_LINES]]
    start, names, has_header = find_table(head, options, hints)
    rows = sheet.rows[(start := start + (options.skip or 0)) :]
    # Notes and totals are found by their text, before merged cells are filled. An extra column numbers rows.
    table = text_table([list(map(cell_text, row)) for row in rows], len(names))
    tables = data_rows([table.append_column("", pa.array(range(len(rows))))], names, len(rows), hints)
    rows = [rows[at] for own in tables for at in own[len(names)].to_pylist()]
    sheet.fill_merged(start)
    batches, percents = partial(_columns_of, rows), sheet.may_hide_percents
    return Source(options, names, batches, has_header, has_inferred_layout=True, may_hide_percents=percents)


def _arff(text: TextIO, options: Namespace, _: LayoutHints) -> Source:
    attributes, rows, weights = read_arff(_lines(text), options.file)
    names, batches = [attribute.name for attribute in attributes], partial(_columns_of, rows)
    nominal = [at for at, attribute in enumerate(attributes) if attribute.is_nominal]
    return Source(options, names, batches, nominal=nominal, weights=None if set(weights) <= {1} else weights)


def _json_lines(text: TextIO, options: Namespace, _: LayoutHints) -> Source:
    # A key may first appear on the last line.
    names = list(dict.fromkeys(chain.from_iterable(_json_records(_lines(text), options.file))))
    if not names:
        raise ValueError(f"{options.file!r} is empty.")
    text.seek(0)
    records = _json_records(_lines(text), options.file, as_written=bool(getattr(options, "keep", ())))

    def batches(n_rows: int, positions: list[int]) -> Iterator[list[Cells]]:
        while batch := list(islice(records, n_rows)):
            yield [[record.get(names[at]) for record in batch] for at in positions]

    return Source(options, names, batches)


def _columns_of(rows: list[list[Any]], n_rows: int, positions: list[int]) -> Iterator[list[Cells]]:
    for start in range(0, len(rows), n_rows):
        yield [[row[at] for row in rows[start : start + n_rows]] for at in positions]


def _parquet(stream: Any, options: Namespace) -> Source:
    file = pq.ParquetFile(stream)
    stored = file.schema_arrow.names

    def batches(n_rows: int, positions: list[int]) -> Iterator[list[Cells]]:
        wanted = [stored[at] for at in positions]
        for batch in file.iter_batches(n_rows, columns=list(dict.fromkeys(wanted))):
            yield pa.table(batch).select(wanted).columns

    # This is how pandas stores an index that has no name.
    names = ["" if name.startswith("__index_level_") else name for name in stored]
    return Source(options, names, batches)


class _VerbatimFloat(float):
    """A number that prints as the file has it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def _json_records(lines: Iterable[str], file: str, as_written: bool = False) -> Iterator[dict[str, Any]]:
    """Yield each line's object. A list or an object inside it is text."""
    decode = json.JSONDecoder(parse_float=_VerbatimFloat if as_written else None).decode
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            types = set(map(type, (record := decode(line)).values()))
        except (ValueError, AttributeError, RecursionError):
            raise ValueError(f"Line {number} of {file!r} is not one JSON object.") from None
        if types and types <= {list, dict}:
            raise ValueError(
                f"Line {number} of {file!r} holds whole columns, as pandas' to_json() writes them, and not "
                "one row. Write JSON lines, with to_json(orient='records', lines=True)."
            )
        if types & {list, dict}:
            record = {name: str(own) if type(own) in (list, dict) else own for name, own in record.items()}
        yield record
