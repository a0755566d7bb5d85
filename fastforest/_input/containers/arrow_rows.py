"""Taking rows of Arrow data, also of the types for which Arrow's own `take` has no kernel."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def take_rows(data: Any, rows: NDArray[Any]) -> Any:
    """Return some rows of a table, a record batch or a column, in the types that it has."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return type(data).from_arrays(
            [take_rows(column, rows) for column in data.columns], schema=data.schema
        )
    dtype = data.type
    if types.is_run_end_encoded(dtype):
        return pc.run_end_encode(take_rows(pc.run_end_decode(data), rows), run_end_type=dtype.run_end_type)
    plain = _without_views(dtype)
    return data.take(rows) if plain == dtype else data.cast(plain).take(rows).cast(dtype)


def _without_views(dtype: Any) -> Any:
    if types.is_struct(dtype):
        return pa.struct(map(_field_without_views, dtype))
    if types.is_large_list(dtype):
        return pa.large_list(_field_without_views(dtype.value_field))
    if types.is_list(dtype) or types.is_fixed_size_list(dtype):
        return pa.list_(_field_without_views(dtype.value_field), getattr(dtype, "list_size", -1))
    return dtype if isinstance(dtype, pa.BaseExtensionType) else _WITHOUT_VIEWS.get(dtype, dtype)


def _field_without_views(field: Any) -> Any:
    return field.with_type(_without_views(field.type))
