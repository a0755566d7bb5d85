"""The types that Arrow adds to a Parquet file, which DuckDB does not see."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def stored_schema(path: Path) -> Any:
    """Return the columns' names and types, as Python would read them."""
    with pq.ParquetFile(path) as file:
        return file.schema_arrow


def with_unit_and_zone(values: Any, stored: Any) -> Any:
    """Return DuckDB's values for a column of the `stored` type as durations, or in its time zone."""
    if pa.types.is_duration(stored):
        return values.cast(stored)
    if pa.types.is_timestamp(stored) and pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp(values.type.unit, stored.tz))
    return values


def is_ordered(stored: Any) -> bool:
    """Return whether a type is that of an ordered category."""
    return pa.types.is_dictionary(stored) and stored.ordered


def with_order(values: Any, path: Path, name: str, kept: Any) -> Any:
    """Return DuckDB's values for the `kept` rows of an ordered category, with the levels in their order."""
    with pq.ParquetFile(path) as file:
        column = file.read([name])[name].filter(kept)
    # Each chunk keeps its own levels. The values say which cells --missing took out.
    missing, chunks, start = values.is_null().to_numpy(), [], 0
    for chunk in column.chunks:
        chunks.append(chunk.take(pa.array(np.arange(len(chunk)), mask=missing[start : start + len(chunk)])))
        start += len(chunk)
    return pa.chunked_array(chunks, column.type)
