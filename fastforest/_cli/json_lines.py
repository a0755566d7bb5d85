"""JSON lines, as records whose values keep their types."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Self


class _Written(float):
    """A number that prints as the file has it."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


def read_records(lines: Iterable[str], file: str, as_written: bool = False) -> Iterator[dict[str, Any]]:
    """Yield each line's object. A list or an object inside it is text."""
    decode = json.JSONDecoder(parse_float=_Written if as_written else None).decode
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
