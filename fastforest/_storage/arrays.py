"""NumPy arrays as a blob and its description, the same on every machine."""

import math
import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._storage.container import Reader, Writer
from fastforest._storage.errors import require
from fastforest._storage.packing import pack, unpack

# Long doubles differ between machines, and objects and records could hold anything.
PORTABLE_DTYPE = re.compile(
    r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8(\[([1-9]\d{0,8})?([YMWDhm]|[munpfa]?s)\])?", re.ASCII
)
MAX_DIMENSIONS = 8


def is_portable(array: NDArray[Any]) -> bool:
    """Return whether `write_array` can hold this array."""
    return array.ndim <= MAX_DIMENSIONS and bool(PORTABLE_DTYPE.fullmatch(array.dtype.newbyteorder("<").str))


def write_array(array: NDArray[Any], writer: Writer) -> list[Any]:
    """Write a portable array, and return its type, its shape and the place of its blob."""
    dtype = array.dtype.newbyteorder("<")
    entries = np.ascontiguousarray(array, dtype).reshape(-1).view(_entry_type(dtype))
    writer.claim(_extent(array.shape))
    return [dtype.str, list(array.shape), writer.add(pack(entries))]


def read_array(description: Any, reader: Reader) -> NDArray[Any]:
    """Return the array that `write_array` described, in this machine's byte order."""
    require(type(description) is list and len(description) == 3, "an array's description is malformed")
    name, shape, place = description
    require(type(name) is str and PORTABLE_DTYPE.fullmatch(name), "an array is of an unknown type")
    require(type(shape) is list and len(shape) <= MAX_DIMENSIONS, "an array's shape is malformed")
    require(all(type(size) is int and size >= 0 for size in shape), "an array's shape is malformed")
    reader.claim(_extent(shape), "entries in an array")
    dtype = np.dtype(name)
    entry = _entry_type(dtype)
    entries = unpack(reader.blob(place), entry, math.prod(shape) * (dtype.itemsize // entry.itemsize))
    if dtype.kind in "bU":
        highest = 1 if dtype.kind == "b" else sys.maxunicode
        require(entries.max(initial=0) <= highest, "an array holds an impossible boolean or character")
    return entries.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def _entry_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return what an array is packed as: text by the character, and all but floats as plain words."""
    size = {"U": 4, "S": 1}.get(dtype.kind, dtype.itemsize)
    return dtype if dtype.kind == "f" else np.dtype(f"<u{size}")


def _extent(shape: tuple[int, ...] | list[int]) -> int:
    # An array of shape (10**12, 0) has no entries, but listing its rows would exhaust the memory.
    return math.prod(size for size in shape if size)
