"""The manifest's objects, read field by field with a check on each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastforest._storage.container import Reader, refuse_unknown, require
from fastforest._storage.values import decode


class Record:
    """A JSON object whose fields are decoded when asked for. Each can be taken once.

    Use it in a `with` block, which refuses any field that was left.
    """

    def __init__(self, fields: Any, reader: Reader, noun: str) -> None:
        require(type(fields) is dict, f"{noun} is malformed")
        self.reader = reader
        self._fields: dict[str, Any] = fields
        self._noun = noun

    def __enter__(self) -> "Record":
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if error_type is None and self._fields:
            refuse_unknown(f"{next(iter(self._fields))!r:.80} in {self._noun}")

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def raw(self, name: str) -> Any:
        """Take a field as JSON."""
        require(name in self._fields, f"{self._noun} lacks {name!r}")
        return self._fields.pop(name)

    def value(self, name: str) -> Any:
        """Take a field that may hold any value."""
        return decode(self.raw(name), self.reader)

    def integer(self, name: str, low: int, high: int) -> int:
        """Take an integer from `low` to `high`, inclusive."""
        value = self.raw(name)
        self._require(type(value) is int and low <= value <= high, name, f"from {low:,} to {high:,}")
        return value

    def flag(self, name: str) -> bool:
        """Take a boolean."""
        value = self.raw(name)
        self._require(type(value) is bool, name, "true or false")
        return value

    def array(self, name: str, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
        """Take an array of just this type and shape."""
        value = self.value(name)
        fits = type(value) is np.ndarray and value.dtype == dtype and value.shape == shape
        self._require(fits, name, f"an array of {np.dtype(dtype)} with shape {shape}")
        return value

    def record(self, name: str) -> "Record":
        """Take an object."""
        return Record(self.raw(name), self.reader, repr(name))

    def records(self, name: str) -> Iterator["Record"]:
        """Take a list of objects. Each is closed when the next is asked for."""
        entries = self.raw(name)
        self._require(type(entries) is list and entries, name, "a list with entries")
        for entry in entries:
            with Record(entry, self.reader, f"an entry of {name!r}") as record:
                yield record

    def _require(self, condition: object, name: str, words: str) -> None:
        require(condition, f"{name!r} in {self._noun} must be {words}")
