"""Class labels as codes, and regression targets as floats."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from fastforest._input import cells
from fastforest._input.messages import listing, warn

# Sums of weighted squares must stay finite.
MAX_TARGET = 1e100
# Integer labels are counted, not sorted, if they span no more than this or the number of rows.
COUNTED_SPAN = 1024

Labels = NDArray[Any]
Codes = NDArray[np.int32]


def read_numbers(y: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    """Return a regression target as one contiguous column of finite floats."""
    values = np.require(cells.as_floats(_as_column(y, n_rows), "y"), np.float64, ["C", "A"])
    if not np.abs(values).max() <= MAX_TARGET:
        _refuse_missing(np.isnan(values))
        row = int(np.abs(values).argmax())
        raise ValueError(
            f"y must be finite and at most {MAX_TARGET:g} in size, but holds {values[row]} (row {row}). "
            "Drop such rows, or scale y down."
        )
    return values.reshape(-1, 1)


def read_labels(y: ArrayLike, n_rows: int, known: Labels | None = None) -> tuple[Labels, Codes]:
    """Return the sorted classes and each row's index among them.

    If `known` classes are given, they are the ones returned, and every label must be one of them.
    """
    classes, codes = _encode(_as_column(y, n_rows))
    if known is None:
        return classes, codes
    index = {label: code for code, label in enumerate(known.tolist())}
    if new := [label for label in classes.tolist() if label not in index]:
        raise ValueError(
            f"y has classes that the earlier trees never saw: {listing(new)}. Fit with warm_start=False."
        )
    return known, np.array([index[label] for label in classes.tolist()], dtype=np.int32)[codes]


def _as_column(y: ArrayLike | None, n_rows: int) -> NDArray[Any]:
    # scikit-learn's checks look for the wording of the first error and of the warning.
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    column = cells.as_array(y, "y")
    if column.ndim == 2 and column.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected. It is read as y.ravel().",
            DataConversionWarning,
        )
        column = column[:, 0]
    if column.ndim == 2 and column.shape[1] > 1:
        raise ValueError(
            f"y has {column.shape[1]} columns, but several outputs are not supported. "
            "Fit one model for each output, as sklearn.multioutput does."
        )
    if column.ndim != 1:
        raise ValueError(f"y must be 1-D, with one value for each row of X, but has shape {column.shape}.")
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(column)}. Give one target for each row.")
    return column


def _encode(labels: Labels) -> tuple[Labels, Codes]:
    kind = labels.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported: y is complex. Use integers or text as class labels.")
    if kind in "OT":
        return _encode_objects(labels.tolist())
    if kind in "fmM":
        _refuse_missing(np.isnan(labels))
    if kind == "f":
        _refuse_continuous(labels)
    if kind in cells.NUMERIC_KINDS:
        low, high = int(labels.min()), int(labels.max())
        if high - low <= max(len(labels), COUNTED_SPAN) and max(-low, high) <= cells.EXACT_INTEGERS:
            offsets = labels.astype(np.int64) - low
            seen = np.zeros(high - low + 1, dtype=bool)
            seen[offsets] = True
            code_of_offset = seen.cumsum(dtype=np.int32) - np.int32(1)
            return (seen.nonzero()[0] + low).astype(labels.dtype.type), code_of_offset[offsets]
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes.astype(np.int32)


def _encode_objects(labels: list[Any]) -> tuple[Labels, Codes]:
    try:
        distinct = set(labels)
        if any(map(cells.is_missing, distinct)):
            _refuse_missing(np.array([cells.is_missing(label) for label in labels]))
        ordered = sorted(distinct)
    except TypeError as error:
        types = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"Unknown label type: y's labels ({', '.join(types)}) cannot be put in order. "
            "Make them all numbers or all text."
        ) from error
    if all(isinstance(label, int | float | np.number | np.bool_) for label in ordered):
        # scikit-learn's metrics refuse numbers in an object array, so predictions must not be one.
        classes = np.array(ordered)
        if classes.dtype.kind == "f":
            _refuse_continuous(classes)
    else:
        classes = np.fromiter(ordered, dtype=object, count=len(ordered))
    index = {label: code for code, label in enumerate(ordered)}
    return classes, np.fromiter(map(index.__getitem__, labels), dtype=np.int32, count=len(labels))


def _refuse_missing(missing: NDArray[np.bool_]) -> None:
    if count := np.count_nonzero(missing):
        raise ValueError(
            f"y has {count} missing {'value' if count == 1 else 'values'} (NaN or None), the first in row "
            f"{missing.argmax()}. Drop those rows or fill them in."
        )


def _refuse_continuous(labels: cells.Floats) -> None:
    not_whole = (labels != np.floor(labels)) | np.isinf(labels)
    if not_whole.any():
        raise ValueError(
            f"Unknown label type: y looks continuous (it holds {labels[not_whole.argmax()]}), but a "
            "classifier needs classes. Use a regressor, or make the labels integers or text."
        )
