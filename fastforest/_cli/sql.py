"""The connection to DuckDB, and the quoting of what goes into its queries."""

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


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    """Return a connection that writes to no folder but `scratch`, and acts alike in every time zone."""
    connection = duckdb.connect(config={**_SETTINGS, "temp_directory": scratch})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal(text: str) -> str:
    """Return text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"
