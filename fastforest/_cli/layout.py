"""Which rows of a sheet or a text file are its table, and which is the header."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest._cli.columns import tidy_cell, to_series
from fastforest._cli.output import counted
from fastforest._input.messages import listing, quoted, warn
from fastforest._input.text.parsing import choose_amounts
from fastforest._input.text.shapes import MISSING_MARKS

Row: TypeAlias = list[str]
# Notes are looked for in this many rows at the end.
FOOT_ROWS = 30
# A total may be off by this share, since it and its terms are rounded.
SUM_ROUNDING = 1e-3
_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[-\d.,:/ eE%)]*")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt)\b:?", re.IGNORECASE)


@dataclass(frozen=True)
class LayoutHints:
    """What a command knows about a file before reading it."""

    # A row that contains all of these is the header.
    names: tuple[str, ...]
    # Whether to take the first row for a header if there is no other evidence.
    has_header: bool
    # How many columns a model needs.
    width: int | None = None
    # The options of `fit`. Those of layout apply only where the file is consistent with them.
    remembered: dict[str, Any] = field(default_factory=dict)


def is_blank(row: Row) -> bool:
    """Return whether no cell holds more than spaces."""
    return not "".join(row).strip()


def has_names(row: Row, names: Sequence[str]) -> bool:
    """Return whether there are names, and the row contains them all."""
    return 0 < len(names) <= len(row) and set(map(tidy_cell, row)).issuperset(map(tidy_cell, names))


def padded(row: Row, width: int, where: str) -> Row:
    """Return a row with `width` cells, without dropping any that is not blank."""
    if not is_blank(row[width:]):
        raise ValueError(
            f"There are {len(row)} cells on {where}, but the table has {counted(width, 'column')}. "
            "Put quotes around a cell that holds the separator."
        )
    if 1 < len(row) < width:
        warn("Some rows have too few cells. Their last columns are taken to be missing.")
    return row[:width] + [""] * (width - len(row))


def text_table(rows: list[Row], width: int) -> Any:
    """Return rows of one width as an Arrow table."""
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pa.table([pa.array(cells, pa.string()) for cells in columns], list(map(str, range(width))))


def find_table(head: list[Row], options: Any, hints: LayoutHints) -> tuple[int, Row, bool]:
    """Return the row at which the data begin, the columns' names, and whether there is a header."""
    rows = {at: list(map(tidy_cell, row)) for at, row in enumerate(head) if not is_blank(row)}
    if not rows:
        raise ValueError(f"{options.file!r} is empty" + (" below --skip." if options.skip else "."))
    width = max(Counter(map(len, rows.values())).items(), key=lambda pair: pair[::-1])[0]
    filled = {at: sum(map(bool, row)) for at, row in rows.items()}
    most, first = max(filled.values()), min(rows)
    below = list(rows.values())[len(rows) // 2 :][:50]
    full = [at for at in rows if 2 * filled[at] > most and not rows[at][0].startswith("# ")] or [first]
    named = [at for at in rows if at <= full[:10][-1] and _is_named(rows[at], below, hints)]
    if options.skip is not None:
        top = first
    elif named and options.header is not False:
        top = next((at for at in named if at in full), named[-1])
    elif options.header or _heads_numbers(rows[full[0]], below):
        top = full[0]
    else:
        # Without a header, every line that could be a data row is kept.
        titles = (at for at in rows if at < full[0] and (len(rows[at]) < width or rows[at][0][:1] == "#"))
        top = min(rows.keys() - {at for at in titles if filled[at] == 1 or rows[at][0][:1] == "#"})
    if options.skip is None and not named and (skip := hints.remembered.get("skip")):
        unlike = [len(rows[at]) != width or _heads_numbers(rows[at], below) for at in rows if at < skip]
        top = min((at for at in rows if at >= skip), default=top) if all(unlike) else top
    if top > first:
        title = quoted(" ".join(filter(None, rows[first])))
        warn(f"Skipped {counted(top, 'line')} above the table in {options.file!r}, from {title}.")

    names, data = rows[top], [row for at, row in rows.items() if at > top]
    has_header = options.header
    if has_header is None:
        repeats = any(cell and cell == other for row in data for cell, other in zip(names, row, strict=False))
        is_words = hints.has_header and not repeats and not any(map(_NUMBER.fullmatch, names))
        is_unlike = _heads_numbers(names, data[:50]) and hints.remembered.get("header") is not False
        has_header = top in named or is_words or is_unlike
    if not has_header:
        return (top if width > 1 or top > first else 0), [""] * max(width, len(names)), False
    if names[0] == "#" and len(names) == width + 1:
        names = names[1:]
    # R writes no cell above its row names.
    longer = [row for row in data if len(row) == len(names) + 1]
    if len({row[0] for row in longer}) == len(longer) > 0.9 * len(data) and any(row[-1] for row in longer):
        names = ["", *names]
    # Markdown and SQL clients draw a line under the header.
    rule = list(filter(None, rows.get(top + 1, [])))
    if is_ruled := bool(rule) and all(re.fullmatch(r":?[-=+]{3,}:?", cell) for cell in rule):
        warn(f"Skipped the line of dashes under the header of {options.file!r}.")
    return top + 1 + is_ruled, names, True


def data_rows(tables: Iterable[Any], header: Row, n_rows: int, hints: LayoutHints) -> Iterator[Any]:
    """Yield the tables without empty rows, repeats of the header, or notes and totals at the end."""
    pending, is_whole, n_dropped = None, True, Counter[str]()
    for whole in tables:
        table = whole
        if len(header) > 1:
            kinds = {"are empty": [""] * len(header)} if hints.width != len(header) else {}
            kinds |= {"repeat the header": header} if any(header) else {}
            for kind, cells in kinds.items():
                if (found := _rows_like(table, cells)) is not None:
                    n_dropped[kind] += pc.sum(found).as_py()
                    table = table.filter(pc.invert(found))
        if pending is not None and len(table) < min(FOOT_ROWS, n_rows):
            table = pa.concat_tables([pending, table])
        elif pending:
            is_whole = False
            yield pending
        pending = table
    if pending:
        pending = pending[: len(pending) - _count_notes(pending.select(range(len(header))), is_whole, hints)]
    if pending:
        yield pending
    for kind, count in n_dropped.items():
        warn(f"Left out the rows that {kind}: {count:,}.")


def _rows_like(table: Any, cells: Row) -> Any:
    found = None
    for column, cell in zip(table.columns, cells, strict=False):
        same = pc.equal(pc.utf8_trim_whitespace(column), cell)
        found = same if found is None else pc.and_(found, same)
        if not pc.any(found).as_py():
            return None
    return found


def _count_notes(table: Any, is_whole: bool, hints: LayoutHints) -> int:
    """Return how many rows at the end are notes or totals, and say which they are."""
    foot = [[cell.strip() for cell in row.values()] for row in table[-FOOT_ROWS:].to_pylist()]
    notes: list[str] = []
    n_rows = 0
    for count, row in enumerate(reversed(foot[1:] if table.num_columns > 1 else []), 1):
        if not (cells := list(filter(None, row))):
            continue
        text, above = " ".join(cells), [own for own in foot if sum(map(bool, own)) > max(2, len(cells))]
        is_few = len(cells) <= max(1, min(2, len(row) // 3))
        is_note = is_few and row[0] and re.search(r"\W", text) and not any(map(_NUMBER.fullmatch, cells))
        has_gap = any(not cell and all(own[at] for own in above) for at, cell in enumerate(row))
        is_total = bool(_TOTAL.fullmatch(cells[0]) or (has_gap and _TOTAL.match(cells[0])))
        if is_total and (hints.width or any(map(_NUMBER.fullmatch, cells))):  # It may be a firm's name.
            is_total = _adds_up(table[: len(table) - count + 1], row.index(cells[0]), is_whole, has_gap)
        is_level = pc.sum(pc.equal(pc.utf8_trim_whitespace(table[row.index(cells[0])]), cells[0])).as_py() > 1
        if is_level or not (is_total or (is_note and has_gap)):
            break
        notes, n_rows = [text, *notes], count
    if notes:
        warn(f"Left out {counted(len(notes), 'row')} of totals or notes at the end: {listing(notes)}.")
    return n_rows


def _adds_up(table: Any, label: int, is_whole: bool, has_gap: bool) -> bool:
    """Return whether a number in the last row is the sum of those above, of which some may be gone."""
    is_row = np.array([not _TOTAL.match(text.strip()) for text in table[label].to_pylist()])
    for column in table.columns:
        if (text := to_series(column, "")).holds == "text" and _NUMBER.match(column[-1].as_py().strip()):
            values = text.spread(choose_amounts(text).series.values.astype(np.float64), np.nan)
            total, above = values[-1], np.nan_to_num(values[is_row])
            is_sum = np.count_nonzero(above) > 1 and np.isclose(total, above.sum(), rtol=SUM_ROUNDING, atol=0)
            # A row with a gap that no other has is not data, so it need only exceed every value above.
            least = np.abs(above).max(initial=0) if has_gap else np.inf if is_whole else np.abs(above).sum()
            if is_sum or abs(total) > least:
                return True
    return False


def _is_named(row: Row, below: list[Row], hints: LayoutHints) -> bool:
    if not has_names(row, hints.names):
        return False
    if hints.remembered.get("header") or not all(map(_NUMBER.fullmatch, hints.names)):
        return True
    # A number may as well be a cell, unless it is among years or pandas' own labels.
    counts = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 9]
    is_run = len(counts) > 2 and counts == list(range(counts[0], counts[0] + len(counts)))
    return is_run or _heads_numbers(row, below)


def _heads_numbers(row: Row, below: list[Row]) -> bool:
    """Return whether a row has words, and no numbers, above the columns of numbers."""
    votes = []
    for at, cell in enumerate(row):
        cells = [other[at] for other in below if len(other) > at and other[at].lower() not in MISSING_MARKS]
        n_numbers = sum(map(bool, map(_NUMBER.fullmatch, cells)))
        if cell.lower() not in MISSING_MARKS and 2 * n_numbers > len(cells):
            votes.append(not _NUMBER.fullmatch(cell))
    return 2 * sum(votes) > len(votes)
