"""The columns of `y`, each left in its own library's type until it is read."""

import sys
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_series
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._input import cells


class Output(NamedTuple):
    """One column of `y`, and its name in errors."""

    column: Any
    where: str


class Factors(NamedTuple):
    """A column's distinct values, each row's index among them, and whether its type is a category."""

    distinct: NDArray[Any]
    codes: NDArray[np.integer[Any]]
    is_category: bool = False


def split_outputs(y: Any, n_rows: int, name: str = "y") -> list[Output]:
    """Return the columns of the argument called `name`, which must have `n_rows` rows."""
    if y is None:  # scikit-learn's checks look for this wording.
        raise ValueError("fit requires y to be passed, but the target y is None.")
    labels, columns = _columns(y, name)
    if not columns:
        raise ValueError(f"{name} has no columns. Give at least one value for each row of X.")
    if len(columns[0]) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(columns[0])}. Give one for each row.")
    if len(columns) == 1:
        return [Output(columns[0], name)]
    return [Output(own, f"{name}'s column {label!r}") for label, own in zip(labels, columns, strict=True)]


def refuse_missing(missing: NDArray[np.bool_], where: str) -> None:
    """Raise a ValueError that counts the missing values, if there are any."""
    if count := np.count_nonzero(missing):
        raise ValueError(
            f"{where} has {count} missing {'value' if count == 1 else 'values'} (NaN or None), the first in "
            f"row {missing.argmax()}. Drop those rows or fill them in."
        )


def plain_values(output: Output) -> NDArray[Any]:
    """Return a column as an array, after refusing what its library marks as missing."""
    factors = native_factors(output)
    return np.asarray(output.column) if factors is None else factors.distinct[factors.codes]


def native_factors(output: Output) -> Factors | None:
    """Have a column's own library find its distinct values. Return None if NumPy can read it as it is.

    Values that the library marks as missing are refused either way.
    """
    column, where = output
    if _is_instance(column, "pandas", "Series"):
        return _factorize_pandas(column, where)
    if is_polars_series(column):
        return _factorize_polars(column, where)
    if _is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return _factorize_arrow(column, where)
    return None


def as_objects(values: list[Any]) -> NDArray[np.object_]:
    """Return a 1-D array of these very objects."""
    return np.fromiter(values, dtype=object, count=len(values))


def _is_instance(value: object, library: str, *type_names: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in type_names))


def _columns(y: Any, name: str) -> tuple[list[Any], list[Any]]:
    if type(y) is not np.ndarray:
        if is_pandas_dataframe(y):
            return list(y.columns), [column for _, column in y.items()]
        if _is_instance(y, "pyarrow", "Table", "RecordBatch"):
            return y.column_names, y.columns
        if _is_instance(y, "polars", "DataFrame"):
            return y.columns, y.get_columns()
        if _is_instance(y, "pandas", "Series", "Index") or _is_instance(
            y, "pandas.api.extensions", "ExtensionArray"
        ):
            return [0], [sys.modules["pandas"].Series(y, copy=False)]
        if _is_instance(y, "pyarrow", "Array", "ChunkedArray"):
            return [0], [y]
        if is_polars_series(y) and y.dtype != sys.modules["polars"].Array:
            return [0], [y]
        if type(y) is list and y and isinstance(y[0], str):
            return [0], [as_objects(y)]  # Far quicker than letting NumPy work out a type.
        y = y.toarray() if issparse(y) else cells.as_array(y, name)
    if y.ndim not in (1, 2):
        several = ", or a column for each output" if name == "y" else ""
        raise ValueError(f"{name} must have one value for each row of X{several}, but has shape {y.shape}.")
    columns = [y] if y.ndim == 1 else list(y.T)
    return list(range(len(columns))), columns


def _factorize_pandas(series: Any, where: str) -> Factors | None:
    if isinstance(series.dtype, np.dtype):
        return None
    if hasattr(series.dtype, "pyarrow_dtype"):
        return _factorize_arrow(sys.modules["pyarrow"].array(series), where)
    codes, distinct = series.array.factorize()
    refuse_missing(codes < 0, where)
    # Once the missing values are gone, nullable types have a NumPy equivalent.
    values = np.asarray(distinct, dtype=getattr(distinct.dtype, "numpy_dtype", None))
    return Factors(values, codes, series.dtype.name == "category")


def _factorize_polars(series: Any, where: str) -> Factors | None:
    polars, dtype = sys.modules["polars"], series.dtype
    if series.null_count():
        refuse_missing((series.fill_nan(None) if dtype.is_float() else series).is_null().to_numpy(), where)
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        levels = series.unique().cast(polars.String)
        codes = series.cast(polars.String).cast(polars.Enum(levels)).to_physical()
        return Factors(as_objects(levels.to_list()), codes.to_numpy(), dtype != polars.String)
    needs_objects = dtype == polars.Time or getattr(dtype, "time_zone", None)
    if needs_objects and (series.dt.nanosecond() % 1000).max():
        raise _too_fine(where)
    if needs_objects or dtype.is_decimal() or str(dtype) in ("Int128", "UInt128"):
        return Factors(as_objects(series.unique().sort().to_list()), series.rank("dense").to_numpy() - 1)
    return None


def _factorize_arrow(array: Any, where: str) -> Factors | None:
    arrow = sys.modules["pyarrow"]
    if is_category := arrow.types.is_dictionary(array.type):
        # Chunks may differ in their dictionaries, and a dictionary may hold nulls or unused levels.
        value_type = array.type.value_type
        if arrow.types.is_string_view(value_type):  # Polars exports these, and Arrow cannot decode them.
            value_type = arrow.large_string()
            array = array.cast(arrow.dictionary(array.type.index_type, value_type))
        array = array.cast(value_type)
    if array.null_count:
        refuse_missing(np.asarray(array.is_null(nan_is_null=True)), where)
    is_number = arrow.types.is_integer(array.type) or arrow.types.is_floating(array.type)
    if arrow.types.is_nested(array.type) or (is_number and not is_category):
        return None
    encoded = array.dictionary_encode()
    if isinstance(encoded, arrow.ChunkedArray):
        encoded = encoded.combine_chunks()
    levels, codes = encoded.dictionary, encoded.indices.to_numpy()
    if levels.type == arrow.time64("ns") and (levels.cast(arrow.int64()).to_numpy() % 1000).any():
        raise _too_fine(where)
    if getattr(levels.type, "tz", None):
        return Factors(as_objects(levels.to_pylist()), codes, is_category)
    return Factors(levels.to_numpy(zero_copy_only=False), codes, is_category)


def _too_fine(where: str) -> ValueError:
    return ValueError(f"{where} has nanoseconds, which Python's times drop. Round it, or cast it to text.")
