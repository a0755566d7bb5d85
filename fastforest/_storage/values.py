"""Python and NumPy values as JSON. What JSON lacks is an object with one key, a tag that starts with `$`.

An array is a blob and its description, the same on every machine.
"""

import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.messages import listing, warn
from fastforest._storage.container import Reader, UnstorableError, Writer, refuse_unknown, require
from fastforest._storage.labels import labels_from_state, labels_to_state
from fastforest._storage.packing import pack, unpack

PLAIN_TYPES = frozenset({type(None), bool, int, str})
TWISTER_WORDS = 624
# Long doubles differ between machines, and objects and records could hold anything.
PORTABLE_DTYPE = re.compile(
    r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8(\[([1-9]\d{0,8})?([YMWDhm]|[munpfa]?s)\])?", re.ASCII
)
MAX_DIMENSIONS = 8


def encode(value: Any, writer: Writer) -> Any:
    """Return a value as JSON, having written its arrays as blobs."""
    kind = type(value)
    if kind in PLAIN_TYPES:
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if kind is list:
        return [encode(entry, writer) for entry in value]
    if kind is tuple:
        return {"$tuple": encode(list(value), writer)}
    if kind is range:
        writer.claim(len(value))
        return {"$range": [value.start, value.stop, value.step]}
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(entry, writer) for key, entry in value.items()}
        return {"$dict": encode([list(pair) for pair in value.items()], writer)}
    if isinstance(value, np.generic) and is_portable(np.asarray(value)):
        return {"$scalar": write_array(np.asarray(value), writer)}
    if kind in (np.ndarray, np.memmap) and is_portable(value):
        return {"$array": write_array(value, writer)}
    return _encode_for_file(value, writer) if writer.objects is None else _keep(value, writer.objects)


def _keep(value: object, objects: list[Any]) -> dict[str, int]:
    """Leave a value to the pickle that surrounds the bytes."""
    objects.append(value)
    return {"$object": len(objects) - 1}


def _encode_for_file(value: Any, writer: Writer) -> Any:
    if type(value) is np.random.RandomState:
        state = value.get_state(legacy=False)
        if state["bit_generator"] != "MT19937":
            raise UnstorableError(f"a RandomState over {state['bit_generator']}")
        fields = [state["state"]["key"], int(state["state"]["pos"]), state["has_gauss"], state["gauss"]]
        return {"$random_state": encode(fields, writer)}
    if not hasattr(value, "__array__"):
        return {"$label": encode_labels(np.fromiter([value], object), writer)}
    array = np.asarray(value)
    if array.dtype.kind in "OT" and array.ndim == 1:
        return {"$objects": encode(array.tolist(), writer)}
    if not is_portable(array):
        raise UnstorableError(f"an array of {array.dtype}")
    return encode(array, writer)


def encode_labels(labels: NDArray[Any], writer: Writer) -> Any:
    """Return a 1-D array of labels as JSON."""
    try:
        restored = labels_from_state(state := labels_to_state(labels))
    except (TypeError, ValueError) as error:
        if writer.objects is not None:
            return _keep(labels, writer.objects)
        types = sorted({type(label).__name__ for label in labels})
        raise UnstorableError(f"a value of type {' or '.join(types)}") from error
    # The user's own subclasses, such as a StrEnum, come back as their base.
    lost = set(map(type, labels)) - set(map(type, restored)) if labels.dtype == object else set()
    if flattened := sorted(kind.__name__ for kind in lost if not issubclass(kind, np.generic)):
        if writer.objects is not None:
            return _keep(labels, writer.objects)
        warn(
            f"A model file cannot hold the class {listing(flattened)}, so its values are saved as equal "
            "ones of its base type. A pickle would keep them."
        )
    return encode(state, writer)


def decode_labels(encoded: Any, reader: Reader) -> NDArray[Any]:
    """Return the labels that `encode_labels` was given."""
    decoded = decode(encoded, reader)
    return decoded if type(encoded) is dict and "$object" in encoded else labels_from_state(decoded)


def decode(encoded: Any, reader: Reader) -> Any:
    """Return the value that `encode` was given."""
    if type(encoded) is list:
        return [entry if type(entry) in PLAIN_TYPES else decode(entry, reader) for entry in encoded]
    if type(encoded) is not dict:
        return encoded
    if not any(key.startswith("$") for key in encoded):
        return {key: decode(entry, reader) for key, entry in encoded.items()}
    require(len(encoded) == 1, "a tagged value has other fields")
    ((tag, content),) = encoded.items()
    match tag, content:
        case "$array", _:
            return read_array(content, reader)
        case "$scalar", _:
            return read_array(content, reader).reshape(())[()]
        case "$float", "nan" | "inf" | "-inf":
            return float(content)
        case "$tuple", list():
            return tuple(decode(content, reader))
        case "$dict", list():
            return dict(decode(content, reader))
        case "$objects", list():
            return np.fromiter(decode(content, reader), object)
        case "$range", list():
            numbers = range(*decode(content, reader))
            reader.claim(len(numbers), "numbers in a range")
            return numbers
        case "$random_state", list():
            return _random_state(*decode(content, reader))
        case "$label", _:
            (label,) = decode_labels(content, reader)
            return label
        case "$object", int():
            require(0 <= content < len(reader.objects), "it refers to an absent object")
            return reader.objects[content]
    refuse_unknown(f"a value of the form {encoded!r:.80}")


def _random_state(key: Any, position: Any, has_gauss: Any, gauss: Any) -> np.random.RandomState:
    # NumPy takes the position on trust, and would read outside the key. A key of zeros yields only zeros.
    require(type(position) is int and 0 <= position <= TWISTER_WORDS, "a RandomState's position is invalid")
    is_key = type(key) is np.ndarray and key.dtype == np.uint32 and key.shape == (TWISTER_WORDS,)
    require(is_key and key[1:].any(), "a RandomState's key is invalid")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator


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
