"""A workbook's sheet, as rows of cells that keep their types."""

import io
import re
import zipfile
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastforest._cli.columns import cell_text
from fastforest._cli.layout import has_names
from fastforest._input.messages import listing, warn

# Up to FAR_CELLS cells that lie beyond FAR empty rows or columns are not part of the table.
FAR_CELLS, FAR = 100, 1000
_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>.*?</c>', re.DOTALL)
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)([0-9]+)"')
_PERCENT_FORMAT = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%|value-type="percentage"')


class Sheet(NamedTuple):
    """A sheet's rows, its merged ranges, and whether a cell that holds 0.25 may show 25%."""

    rows: list[list[Any]]
    merged: list[tuple[range, range]]
    may_hide_percents: bool

    def fill_merged(self, first_row: int) -> None:
        """Give each cell of a merged range the value that it shows, from some row on."""
        for rows, columns in self.merged:
            if first_row <= rows.start < len(self.rows) and 0 <= columns.start < len(self.rows[0]):
                value = self.rows[rows.start][columns.start]
                for row in self.rows[rows.start : rows.stop]:
                    row[columns.start : columns.stop] = [value] * len(row[columns.start : columns.stop])


def read_sheet(file: str, sheet: str | None, likely: str | None, names: Sequence[str]) -> Sheet:
    """Return the given sheet, or else the first visible one that has these names near its top."""
    import python_calamine as calamine

    content, may_hide_percents = Path(file).read_bytes(), True
    has_merges = b"opendocument" not in content[:100]  # The reader does not know those of an ODS file.
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            content, may_hide_percents = _trim_archive(content, file)
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(f"{file!r} has no sheet {sheet!r}. It has {listing(book.sheet_names)}.")
            visible, wanted = calamine.SheetVisibleEnum.Visible, sheet or likely
            shown = [own.name for own in book.sheets_metadata if own.visible == visible]
            chosen = [name for name in book.sheet_names if name == wanted] or shown or book.sheet_names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in chosen}
            used = [name for name, own in sheets.items() if own.height] or chosen
            heads = {name: sheets[name].to_python(nrows=100) for name in used}
            found = [
                name for name in used if any(has_names([*map(cell_text, row)], names) for row in heads[name])
            ] or used
            own = sheets[found[0]]
            rows, margin = own.to_python(skip_empty_area=False), (own.start or (0, 0))[1]
            ranges = own.merged_cell_ranges if has_merges else []
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file!r} cannot be read as a workbook: {error}") from error
    if len(found) > 1:
        warn(f"Read only the sheet {found[0]!r} of {file!r}. Give --sheet for {listing(found[1:])}.")
    merged = [(range(a, c + 1), range(b - margin, d + 1 - margin)) for (a, b), (c, d) in ranges]
    return Sheet([row[margin:] for row in rows], merged, may_hide_percents)


def _trim_archive(content: bytes, file: str) -> tuple[bytes, bool]:
    """Return a zipped workbook without its far cells, and whether it may have a percent format."""
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    formats = parts.get("xl/styles.xml") or parts.get("content.xml")
    sheets = {name: _without_far_cells(xml, file) for name, xml in parts.items() if "worksheets/" in name}
    if any(len(xml) < len(parts[name]) for name, xml in sheets.items()):
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as book:
            for name, part in (parts | sheets).items():
                book.writestr(name, part)
        content = copy.getvalue()
    return content, formats is None or bool(_PERCENT_FORMAT.search(formats))


def _without_far_cells(xml: bytes, file: str) -> bytes:
    """Leave out such a cell as Z1048576. The reader would fill the rectangle around it, a gigabyte in all."""
    if (extent := _EXTENT.search(xml)) and _column_number(extent[1]) * int(extent[2]) < len(xml):
        return xml
    cells = _CELL.findall(xml)
    places = [(_column_number(letters), int(row)) for letters, row in cells]
    is_far = np.zeros(len(places), bool)
    for numbers in np.array(places).T:
        distinct = np.unique(numbers)
        is_far |= numbers > distinct[:-1][np.diff(distinct) > FAR].min(initial=numbers.max(initial=0))
    if not 0 < is_far.sum() <= min(FAR_CELLS, len(is_far) // 2):
        return xml
    far = list(compress(cells, is_far))
    names = [b"".join(cell).decode() for cell in far]
    warn(f"Left out the cells of {file!r} that lie far from its table: {listing(names)}.")
    xml = _EXTENT.sub(b'<dimension ref="A1"', xml)
    return _CELL.sub(lambda cell: b"" if cell.groups() in far else cell[0], xml)


def _column_number(letters: bytes) -> int:
    return sum(26**power * (letter - ord("@")) for power, letter in enumerate(reversed(letters)))
