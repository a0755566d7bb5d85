"""The connection to DuckDB, and SQL that turns a cell of text into a value, or into NULL if it is none."""

from collections.abc import Sequence

import duckdb

_SETTINGS = {
    # With these off, and only absolute paths given to it, DuckDB never reaches the network.
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    # It would keep what it has read of a Parquet file in memory.
    "enable_external_file_cache": "false",
    # Its time grows with the square of the number of columns.
    "disabled_optimizers": "common_subexpressions",
}
# Stands, among formats, for ISO 8601 in all its forms.
ISO = ""

_TYPES = {"date": "DATE", "datetime": "TIMESTAMP", "zoned": "TIMESTAMPTZ"}


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    """Return a connection that writes to no folder but `scratch`, and acts alike in every time zone."""
    connection = duckdb.connect(config={**_SETTINGS, "temp_directory": scratch})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal(text: str) -> str:
    """Return text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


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
