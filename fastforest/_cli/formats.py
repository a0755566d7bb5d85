"""Workbooks, ARFF and JSON lines, as rows of text."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from fastforest._cli.layout import Row, has_names, is_blank
from fastforest._input.messages import listing, warn

# The ARFF reader has no type for dates.
_ARFF_DATE = re.compile(
    r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.IGNORECASE | re.MULTILINE
)


def workbook_rows(file: str, sheet: str | None, likely: str | None, names: Sequence[str]) -> list[Row]:
    """Return the rows of a sheet: the given one, or else the first that has these names near its top."""
    import python_calamine

    try:
        with python_calamine.CalamineWorkbook.from_path(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(f"{file!r} has no sheet {sheet!r}. It has {listing(book.sheet_names)}.")
            chosen = [name for name in book.sheet_names if name == (sheet or likely)] or book.sheet_names
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in chosen}
    except python_calamine.CalamineError as error:
        raise ValueError(f"{file!r} cannot be read as a workbook: {error}") from error
    texts = {name: [list(map(_text_of, row)) for row in rows] for name, rows in sheets.items()}
    used = [name for name, rows in texts.items() if not all(map(is_blank, rows))] or chosen
    found = [name for name in used if any(has_names(row, names) for row in texts[name][:100])] or used
    if len(found) > 1:
        warn(f"Read only the sheet {found[0]!r} of {file!r}. Give --sheet for {listing(found[1:])}.")
    rows = texts[found[0]]
    margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    return [row[margin:] for row in rows]


def arff_rows(text: str, file: str) -> tuple[Row, list[Row], list[int]]:
    """Return the names, the rows, and the positions of the nominal attributes."""
    import arff

    try:
        content = arff.loads(_ARFF_DATE.sub(r"\1string", text.replace("\r\n", "\n")))
    except arff.ArffException as error:
        raise ValueError(f"{file!r} cannot be read as ARFF: {error}") from error
    names, kinds = zip(*content["attributes"], strict=True)
    nominal = [at for at, kind in enumerate(kinds) if isinstance(kind, list)]
    return list(names), [list(map(_text_of, row)) for row in content["data"]], nominal


def json_records(lines: Iterable[str], file: str) -> Iterable[dict[str, str]]:
    """Yield each line's object, with its numbers as they are written."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                record = json.loads(line, parse_float=str, parse_int=str, parse_constant=str).items()
            except (json.JSONDecodeError, AttributeError, RecursionError):
                raise ValueError(f"Line {number} of {file!r} is not one JSON object.") from None
            yield {name: _text_of(value) for name, value in record}


def _text_of(value: Any) -> str:
    if isinstance(value, float):
        # A fourth decimal keeps 1.234 from being read as thousands.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value).removesuffix(".0"))
    return "" if value is None else str(value)
