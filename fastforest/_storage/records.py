"""The manifest's objects, and the tables of fields that both write them and check them on reading."""

from collections.abc import Callable, Collection, Iterator
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastforest._storage.container import Reader, Writer, refuse_unknown, require
from fastforest._storage.values import decode, encode

# What has been read so far, by name: a state's earlier parts, and this part's earlier fields.
Known: TypeAlias = dict[str, Any]
Size: TypeAlias = int | Callable[[Known], int]

MAX_COUNT = 2**31 - 1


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

    def is_set(self, name: str) -> bool:
        """Take a boolean that is false if absent."""
        return name in self and self.flag(name)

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


class Field(NamedTuple):
    """One row of a part's table: a key in the file, where its value comes from, and what it must be."""

    key: str
    # Takes the value from a record, checking its type and size.
    take: Callable[[Record, Known], Any]
    # The attribute that is written, if that is not the key, or a function of the whole part.
    source: str | Callable[[Any], Any] = ""
    # Further tests of the value, each with the fault to report.
    rules: tuple[tuple[Callable[[Any], object], str], ...] = ()
    # The noun for a count that sizes a later allocation: see `Reader.claim`.
    claims: str = ""

    def of(self, source: str | Callable[[Any], Any]) -> "Field":
        """Return the field with this source."""
        return self._replace(source=source)

    def must(self, test: Callable[[Any], object], fault: str) -> "Field":
        """Return the field with one more rule."""
        return self._replace(rules=(*self.rules, (test, fault)))

    def write(self, part: Any, writer: Writer) -> Any:
        """Return this field of a part as JSON."""
        value = self.source(part) if callable(self.source) else attrgetter(self.source or self.key)(part)
        if self.claims:
            writer.claim(value)
        return encode(value, writer)

    def read(self, record: Record, known: Known) -> Any:
        """Return the checked value, and add it to what is known."""
        known[self.key] = value = self.take(record, known)
        for test, fault in self.rules:
            require(test(value), fault)
        if self.claims:
            record.reader.claim(value, self.claims)
        return value


def integer(key: str, low: Size, high: Size = MAX_COUNT, claims: str = "") -> Field:
    """Return the field of an integer from `low` to `high`, inclusive."""
    return Field(key, lambda record, known: record.integer(key, *_sizes(known, low, high)), claims=claims)


def array(key: str, dtype: DTypeLike, *shape: Size) -> Field:
    """Return the field of an array of just this type and shape."""
    return Field(key, lambda record, known: record.array(key, dtype, *_sizes(known, *shape)))


def any_value(key: str) -> Field:
    """Return a field that only its rules check."""
    return Field(key, lambda record, known: record.value(key))


def choice(key: str, options: Callable[[Known], Collection[Any]], fault: str) -> Field:
    """Return a field that holds one of the options."""

    def take(record: Record, known: Known) -> Any:
        require((value := record.raw(key)) in list(options(known)), fault)
        return value

    return Field(key, take)


def _sizes(known: Known, *sizes: Size) -> list[int]:
    return [size(known) if callable(size) else size for size in sizes]


class Part(NamedTuple):
    """How one attribute of a fitted state is stored. Most are made by `field_table`."""

    key: str
    # Returns the attribute's value as a JSON object.
    write: Callable[[Any, Writer], dict[str, Any]]
    # Checks that object against the parts read before it, and returns the value.
    read: Callable[[Record, Known], Any]
    # Whether a file may lack it.
    optional: bool = False
    # The attribute's name, if that is not the key.
    field: str | None = None


def field_table(key: str, make: Callable[..., Any], *fields: Field, **options: Any) -> Part:
    """Return the part that has these fields, in the file's order. `make` builds it from their values."""

    def read(record: Record, earlier: Known) -> Any:
        known = dict(earlier)
        return make(*(field.read(record, known) for field in fields))

    return Part(
        key, lambda part, writer: {own.key: own.write(part, writer) for own in fields}, read, **options
    )
