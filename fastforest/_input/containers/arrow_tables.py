"""Columns and rows of Arrow tables, and the Arrow-backed columns of pandas."""

from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from fastforest._input import temporal
from fastforest._input.cell_loops import factorize_utf8
from fastforest._input.cells import EXACT_DIGITS
from fastforest._input.containers import arrays, objects
from fastforest._input.series import Declared, Holds, Series

_TEXT = (pa.string(), pa.large_string(), pa.string_view())

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def read(column: Any, where: str) -> Series:
    """Return the column of an array or a chunked array. `where` names it in errors."""
    dtype = column.type
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if types.is_run_end_encoded(dtype):
        return read(pc.run_end_decode(column), where)
    if types.is_nested(dtype):
        raise objects.nested(where, dtype)
    if column.null_count == len(column):
        return Series.blank(len(column))
    if types.is_dictionary(dtype):
        return _read_dictionary(chunks, where)
    if dtype in _TEXT:
        return _read_text([own if dtype == pa.large_string() else own.cast("large_string") for own in chunks])
    if types.is_floating(dtype):
        return arrays.read(column.to_numpy(zero_copy_only=False), where)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        return arrays.with_missing(*_filled(column), where)
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        return _read_temporal(column)
    if types.is_decimal(dtype):
        # Parsing the digits rounds as Python does. A direct cast may land on the next float.
        digits = column.cast(pa.large_string())
        if pc.max(pc.binary_length(digits)).as_py() <= EXACT_DIGITS:
            return read(digits.cast(pa.float64()), where)
    return objects.read(column.to_pylist(), where)


def peek(column: Any) -> list[Any] | None:
    """Return a short column's cells, or None if Python objects would misrepresent them."""
    dtype = getattr(column.type, "value_type", column.type)
    # Python's own types would drop nanoseconds.
    return None if types.is_temporal(dtype) else column.to_pylist()


def _filled(column: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    if not column.null_count:
        return column.to_numpy(zero_copy_only=False), None
    filled = column.fill_null(False if types.is_boolean(column.type) else 0)
    return filled.to_numpy(zero_copy_only=False), column.is_null().to_numpy(zero_copy_only=False)


def _read_text(chunks: list[Any]) -> Series:
    text = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    _, offsets, data = text.buffers()
    # A buffer that arrived in a message, as on Dask, need not be aligned.
    offsets = np.require(np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset), requirements="A")
    is_null = text.is_null().to_numpy(zero_copy_only=False) if text.null_count else None
    return objects.read_text(*factorize_utf8(np.frombuffer(data or b"", np.uint8), offsets, is_null))


def _codes(chunk: Any) -> NDArray[np.int32]:
    indices = chunk.indices.cast(pa.int32())
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy()


def _read_temporal(column: Any) -> Series:
    dtype = column.type
    ticks, missing = _filled(column.cast(pa.int32() if dtype.bit_width == 32 else pa.int64()))
    if types.is_date(dtype):
        return temporal.from_ticks("date", ticks, "D" if types.is_date32(dtype) else "ms", missing)
    holds: Holds = "datetime" if types.is_timestamp(dtype) else "time" if types.is_time(dtype) else "duration"
    return temporal.from_ticks(holds, ticks, dtype.unit, missing, getattr(dtype, "tz", None))


def _read_dictionary(chunks: list[Any], where: str) -> Series:
    # Each chunk may have a dictionary of its own. The longest goes first, as it says most about the order.
    dictionaries = [max((chunk.dictionary for chunk in chunks), key=len)]
    codes, end = [], len(dictionaries[0])
    for chunk in chunks:
        own = _codes(chunk)
        if not chunk.dictionary.equals(dictionaries[0]):
            dictionaries.append(chunk.dictionary)
            own = np.where(own < 0, own, own + end)
            end += len(chunk.dictionary)
        codes.append(own)
    declared: Declared = "nominal"
    if chunks[0].type.ordered:
        declared = "ordered" if len(dictionaries) == 1 or _agree(dictionaries) else "conflicting"
    return read(pa.chunked_array(dictionaries), where).indexed(np.concatenate(codes), declared)


def _agree(dictionaries: list[Any]) -> bool:
    orders = [dictionary.drop_null().to_pylist() for dictionary in dictionaries]
    places = {level: place for place, level in enumerate(dict.fromkeys(chain(*orders)))}
    return all(places[low] <= places[high] for order in orders for low, high in pairwise(order))


def take_rows(data: Any, rows: NDArray[Any]) -> Any:
    """Return some rows of a table, a record batch or a column, in the types that it has."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        columns = [take_rows(column, rows) for column in data.columns]
        return type(data).from_arrays(columns, schema=data.schema)
    # Arrow's own `take` has no kernel for views, at any depth, or for run-end encoding.
    if data.type in tuple(_WITHOUT_VIEWS):  # An extension type may have no hash.
        return data.cast(_WITHOUT_VIEWS[data.type]).take(rows).cast(data.type)
    try:
        return data.take(rows)
    except pa.ArrowNotImplementedError:
        whole = data.combine_chunks() if isinstance(data, pa.ChunkedArray) else data
        return pa.concat_arrays([whole[:0], *(whole.slice(row, 1) for row in rows.tolist())])
