"""SQL that turns a cell of text into a value, or into NULL if it is not one. Both commands use it."""

from collections.abc import Sequence

from fastforest._cli.sql import literal

# Stands, among formats, for ISO 8601 in all its forms.
ISO = ""

_TYPES = {"date": "DATE", "datetime": "TIMESTAMP", "zoned": "TIMESTAMPTZ"}


def as_number(cell: str, decimal: str) -> str:
    """Return SQL for a float."""
    # Swapping the marks makes 1.234 unreadable where the comma is decimal, rather than wrong.
    text = cell if decimal == "." else f"translate({cell}, ',.', '.,')"
    return f"coalesce(try_cast({text} AS DOUBLE), try_cast({text} AS BIGINT))"


def as_instant(cell: str, formats: Sequence[str], kind: str = "datetime") -> str:
    """Return SQL for a "date", a "datetime" or a "zoned" one, in the first of `formats` that fits."""
    attempts = (f"{_parsed(cell, form)}::{_TYPES[kind]}" for form in formats)
    return f"coalesce({', '.join(attempts)})"


def as_time(cell: str) -> str:
    """Return SQL for a time of day."""
    # The cast alone would also take the time out of a timestamp.
    return rf"CASE WHEN regexp_matches({cell}, '^\d\d?:[\d:.]+$') THEN try_cast({cell} AS TIME) END"


def _parsed(cell: str, form: str) -> str:
    if form == ISO:
        # The cast alone would read 01/02/24 as a day in the year 1.
        return rf"(CASE WHEN regexp_matches({cell}, '^\d{{4}}\D') THEN try_cast({cell} AS TIMESTAMPTZ) END)"
    parsed = f"try_strptime({cell}, {literal(form)})"
    # And %Y would take 24 for the year 24.
    return f"(CASE WHEN year({parsed}) >= 100 THEN {parsed} END)"
