"""Class labels and category levels as plain values and arrays. This is part of the model file's format."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.cell_state import cell_from_state, cell_to_state

# A few long labels among many short ones must not make a small file ask for a vast fixed-width array.
MAX_FIXED_BYTES = 2**30


def labels_to_state(labels: NDArray[Any]) -> dict[str, Any]:
    """Return a 1-D array of labels as plain values and arrays of fixed-size types.

    A label of a type that cannot be stored without running code to load it is a `TypeError`.
    """
    kind = labels.dtype.kind
    if kind == "f" and labels.itemsize > 8:
        # Long doubles differ from one machine to the next.
        if (labels.astype(np.float64) != labels).any():
            raise TypeError("Labels of extended precision cannot be saved. Fit with integers or text.")
        labels = labels.astype(np.float64)
    if kind in "biufmM":
        return {"type": "array", "values": labels.astype(labels.dtype.newbyteorder("="))}
    cells = labels.tolist()
    if kind == "S":
        return _packed("bytes", cells)
    if all(isinstance(cell, str) for cell in cells):
        encoded = [cell.encode("utf-8", "surrogatepass") for cell in cells]
        return _packed({"U": "fixed_text", "T": "variable_text"}.get(kind, "text"), encoded)
    return {"type": "objects", "values": list(map(cell_to_state, cells))}


def labels_from_state(state: Any) -> NDArray[Any]:
    """Return the labels that `labels_to_state` described. Anything else is a `ValueError`."""
    _require(type(state) is dict and type(state.get("type")) is str, "they have no type")
    form, values = state["type"], state.get("values")
    if form in ("text", "fixed_text", "variable_text", "bytes"):
        _require(set(state) == {"type", "values", "ends"}, "their fields are wrong")
        return _unpacked(form, values, state["ends"])
    _require(set(state) == {"type", "values"}, "their fields are wrong")
    if form == "objects":
        _require(type(values) is list, "they are not a list")
        return np.fromiter(map(cell_from_state, values), dtype=object, count=len(values))
    _require(form == "array" and _is_flat(values, "biufmM") and values.itemsize <= 8, "their type is unknown")
    if values.dtype.kind in "mM":
        unit, step = np.datetime_data(values.dtype)
        _require(unit != "generic" and step > 0, "their times have no unit")
    return values != 0 if values.dtype.kind == "b" else values.astype(values.dtype.newbyteorder("="))


def _packed(form: str, pieces: list[bytes]) -> dict[str, Any]:
    ends = np.cumsum(list(map(len, pieces)), dtype=np.int64)
    return {"type": form, "values": np.frombuffer(b"".join(pieces), dtype=np.uint8), "ends": ends}


def _unpacked(form: str, values: Any, ends: Any) -> NDArray[Any]:
    _require(
        _is_flat(values, "u") and values.itemsize == 1 and _is_flat(ends, "i"), "their text is not bytes"
    )
    bounds, joined = [0, *ends.tolist()], values.tobytes()
    _require(bounds == sorted(bounds) and bounds[-1] == len(joined), "their text is cut in the wrong places")
    pieces = [joined[start:end] for start, end in pairwise(bounds)]
    if form != "bytes":
        # A UnicodeError is a ValueError.
        pieces = [piece.decode("utf-8", "surrogatepass") for piece in pieces]
    if form in ("bytes", "fixed_text"):
        n_bytes = len(pieces) * max(map(len, pieces), default=0) * (1 if form == "bytes" else 4)
        _require(n_bytes <= MAX_FIXED_BYTES, f"they would take over {MAX_FIXED_BYTES:,} bytes")
        return np.array(pieces, dtype="S" if form == "bytes" else "U")
    if form == "variable_text" and hasattr(np.dtypes, "StringDType"):
        joined.decode()  # NumPy would refuse a lone surrogate with an error of another type.
        return np.array(pieces, dtype="T")
    return np.array(pieces, dtype=object)


def _is_flat(array: Any, kinds: str) -> bool:
    return isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.kind in kinds


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise ValueError(f"The stored labels are damaged: {reason}.")
