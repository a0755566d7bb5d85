"""A text file's lines as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise, tee
from typing import Any

import pyarrow as pa
import pyarrow.csv

from fastforest._cli.layout import Row, has_names, is_blank, padded, text_table
from fastforest._input.messages import quoted, warn

# Any run of spaces and tabs.
SPACES = ""
# In order of preference, since decimal commas can be as regular as the real separator.
SEPARATORS = ("\t", ";", "|", ",", SPACES, " ")
_SEVERAL_NUMBERS = re.compile(r"\s*(?:-?\d*\.?\d+\s+){3}|\s*(?:-?\d*\.\d+\s+){2}")


@dataclass(frozen=True)
class Dialect:
    """How cells are separated: by a separator or, if they are lined up, at fixed places."""

    separator: str
    quote: str = '"'
    skips_spaces: bool = False
    cuts: tuple[int, ...] = ()

    def rows(self, lines: Iterable[str], strict: bool = False) -> Iterator[tuple[int, Row]]:
        """Yield each row, after the number of lines that have been read by its end."""
        if self.cuts:
            for number, line in enumerate(map(str.expandtabs, lines), 1):
                is_aligned = not any(line[cut : cut + 1].strip() for cut in self.cuts)
                cells = [line[start:stop].strip() for start, stop in pairwise((0, *self.cuts, None))]
                yield number, cells if is_aligned else [line.strip()]
            return
        mark = self.separator or " "
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        elif len(mark) > 1:
            lines, mark = (line.replace(self.separator, "\x1f") for line in lines), "\x1f"
        skips = self.skips_spaces or self.separator == SPACES
        reader = csv.reader(
            lines, delimiter=mark, quotechar=self.quote or None, skipinitialspace=skips, strict=strict
        )
        for row in reader:
            yield reader.line_num, [c.replace(mark, self.separator) for c in row] if mark == "\x1f" else row

    def tables(self, lines: Iterator[str], n_read: int, width: int, n_rows: int, file: str) -> Iterator[Any]:
        """Yield the rows of the lines that follow the first `n_read`, as tables of text."""
        while block := list(islice(lines, n_rows)):
            if (table := self._regular_table(block, width)) is not None:
                n_read += len(block)
                yield table
                continue
            # A quoted cell may go on past the block.
            ahead, behind = tee(chain(block, lines))
            rows, start = [], 0
            for end, row in self.rows(ahead):
                where, own = f"line {n_read + start + 1} of {file!r}", list(islice(behind, end - start))
                if len(row) != width and re.match(r"#\s", own[0]) and len(own) == 1:
                    warn(f"Left out the comments, which begin with '# ', in {file!r}.")
                elif width == 1 or len(row) > 1 or not is_blank(row):
                    self._check(row, own, width, where)
                    rows.append(padded(row, width, where))
                if (start := end) >= len(block):
                    break
            n_read += start
            yield text_table(rows, width)

    def _regular_table(self, block: list[str], width: int) -> Any:
        """Return the table if each line is a whole row. Arrow reads only those, but three times as fast."""
        has_open_quote = self.quote and block[-1].count(self.quote) % 2
        if len(self.separator.encode()) != 1 or self.skips_spaces or has_open_quote:
            return None
        names, data = list(map(str, range(width))), "".join(block).encode()
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                io.BytesIO(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=min(len(data) + 1, 2**30), use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=self.quote or False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
            return table if len(table) == len(block) else None
        return None

    def _check(self, row: Row, lines: list[str], width: int, where: str) -> None:
        if len(lines) > 1:
            # A stray quote would swallow the rows below it.
            try:
                list(self.rows(lines, strict=True))
            except csv.Error:
                raise ValueError(f'A quote on {where} is never closed. Write one in a cell as "".') from None
        if self.separator == SPACES and len(row) < width and not is_blank(row):
            raise ValueError(
                f"The cells on {where} ({quoted(lines[0].strip())}) do not line up with the {width} columns. "
                "Write ? for an empty cell, and put quotes around one that holds a space."
            )


def find_dialect(head: list[str], names: Sequence[str], given: str | None, likely: str | None) -> Dialect:
    """Return the dialect that finds these names in a file's first lines, or else the most regular rows."""
    text = "".join(head)
    marks = [" ", SPACES] if given == " " else [given] if given else [*filter(None, [likely]), *SEPARATORS]
    dialects = [
        Dialect(mark, quote, mark.strip() != "" and f"{mark} {quote}" in text)
        for mark in marks
        for quote in ('"', "'")
        if given or (mark in text and (quote == '"' or quote in text))
    ]
    if SPACES in marks and "  " in text and (cuts := _cuts(head, names)):
        dialects.append(Dialect(SPACES, cuts=cuts))

    def rank(dialect: Dialect) -> tuple[Any, ...]:
        rows = [row for _, row in dialect.rows(head) if not is_blank(row)]
        named = [at for at, row in enumerate(rows) if has_names(row, names) and len(row) > 1]
        rows = rows[named[0] :] if named else rows
        widths = Counter(len(row) for row in rows if len(row) > 1)
        is_split = 2 * widths.total() > len(rows)
        is_lumped = all(any(map(_SEVERAL_NUMBERS.match, row)) for row in rows[-20:])
        regular = max(widths.values(), default=0) / max(1, len(rows))
        is_marked = dialect.separator not in (SPACES, " ")
        return bool(named) and is_split, is_split and not is_lumped, is_split and is_marked, regular

    if len(names) == 1 and not given and head and head[0].strip().strip('"') == names[0]:
        return Dialect("\x1f")
    best = max(dialects, key=rank)
    # Tab-separated prose has quotes that mean nothing: each line is a whole row, though some leave one open.
    has_open_quote = best.separator == "\t" and any(re.search(r'(^|\t)"[^"]*$', line) for line in head)
    if has_open_quote and len({line.count("\t") for line in head if line.strip()}) == 1:
        return Dialect("\t", "")
    return best


def _cuts(head: list[str], names: Sequence[str]) -> tuple[int, ...]:
    """Return a place in each gap that runs down all the lines and separates two columns."""
    top = next((at for at, line in enumerate(head) if names and all(name in line for name in names)), 0)
    lines = [line.expandtabs().rstrip() for line in head[top:] if line.strip()]
    if len(lines) < 2 or '"' in "".join(lines):
        return ()
    used = {at for line in lines for word in re.finditer(r"\S+", line) for at in range(*word.span())}
    occupied = "".join("x" if at in used else " " for at in range(max(used) + 1))
    spans = [word.span() for word in re.finditer("x+", occupied)]
    # One space is part of a cell, or of a name, unless both the first line and another go on after it.
    return tuple(
        (end + start) // 2
        for (_, end), (start, stop) in pairwise(spans)
        if start - end > 1 or (lines[0][start:stop].strip() and any(line[start:stop] for line in lines[1:]))
    )
