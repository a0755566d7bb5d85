"""The file's frame: a header with the checksums, blobs of bytes, and a JSON manifest that points to them."""

import io
import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NoReturn
from zlib import crc32

# As in PNG, a transfer that drops the high bit or translates line ends spoils the signature.
SIGNATURE = b"\x89FFM\r\n\x1a\n"
VERSION = 3
# The signature, the version, the lengths of the blobs and the manifest, and the CRC-32 of those two.
FIELDS = struct.Struct("<8sIQQI")
HEADER_BYTES = FIELDS.size + 4
# A count that decides a later allocation, such as the training rows, is at most this many to a byte of file.
CLAIMS_PER_BYTE = 1024
CHUNK_BYTES = 1 << 20


class UnreadableError(ValueError):
    """A refusal to load. Its message completes a sentence that begins with the name of the file."""


class UnstorableError(TypeError):
    """A value that only a pickle can hold."""


def require(condition: object, fault: str) -> None:
    """Refuse a file whose checksums are right but whose contents are not a model."""
    if not condition:
        refuse(fault)


def refuse(fault: str) -> NoReturn:
    """Refuse such a file outright."""
    raise UnreadableError(f"has been altered, and is not a valid model: {fault}.")


def refuse_unknown(thing: str) -> NoReturn:
    """Refuse something that a later release may have added. Skipping it could change the predictions."""
    raise UnreadableError(
        f"holds {thing}, which this release does not know. It is from a newer release, or has been altered. "
        "Upgrade fastforest."
    )


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Turn each way in which stored data can be wrong into a ValueError about `subject`."""
    try:
        yield
    except UnreadableError as error:
        raise ValueError(f"{subject} {error}") from None
    # The trees, the schema, the parameter checks and NumPy each refuse in their own words.
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{subject} has been altered, or is from a newer release: {error!s:.500}") from error


class Writer:
    """Writes blobs as they come, so that a model is never held twice."""

    def __init__(self, file: BinaryIO, objects: list[Any] | None = None) -> None:
        # In a pickle, the values that travel beside the bytes. None in a file, which cannot hold them.
        self.objects = objects
        self._file = file
        self._size = self._checksum = self._claimed = 0
        file.write(bytes(HEADER_BYTES))

    def add(self, blob: bytes) -> list[int]:
        """Write a blob, and return its offset and length for the manifest."""
        self._file.write(blob)
        self._checksum = crc32(blob, self._checksum)
        self._size += len(blob)
        return [self._size - len(blob), len(blob)]

    def claim(self, count: int) -> None:
        """Make the file long enough for `Reader.claim` to grant this count."""
        self._claimed = max(self._claimed, count)

    def finish(self, manifest: object) -> None:
        """Write the manifest, and go back to fill in the header."""
        text = json.dumps(manifest, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        encoded = text.encode("utf-8", "surrogatepass")
        self.add(bytes(max(self._claimed // CLAIMS_PER_BYTE + 1 - self._size - len(encoded), 0)))
        offset, length = self.add(encoded)
        fields = FIELDS.pack(SIGNATURE, VERSION, offset, length, self._checksum)
        self._file.seek(0)
        self._file.write(fields + crc32(fields).to_bytes(4, "little"))


class Reader:
    """Checks a whole file, and then reads its blobs one at a time."""

    def __init__(self, file: BinaryIO, objects: Sequence[Any] = ()) -> None:
        # The values that travelled beside the bytes in a pickle.
        self.objects = objects
        self._file = file
        self._length = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._blob_bytes, manifest_bytes, checksum = _read_header(file.read(HEADER_BYTES), self._length)
        self._unread = self._blob_bytes
        found = 0
        while chunk := file.read(CHUNK_BYTES):
            found = crc32(chunk, found)
        if found != checksum:
            raise UnreadableError("has been altered: its contents do not match their checksum.")
        file.seek(HEADER_BYTES + self._blob_bytes)
        try:
            # Parsed, and not yet checked.
            self.manifest = json.loads(file.read(manifest_bytes).decode("utf-8", "surrogatepass"))
        except (ValueError, RecursionError):
            refuse("its manifest is not JSON")

    def blob(self, place: Any) -> bytes:
        """Return the blob at an offset and length from the manifest."""
        require(type(place) is list and [*map(type, place)] == [int, int], "a blob's place is malformed")
        offset, length = place
        require(0 <= offset <= offset + length <= self._blob_bytes, "a blob lies outside the file")
        # Otherwise a short manifest could have one large blob unpacked any number of times.
        self._unread -= length
        require(self._unread >= 0, "its blobs overlap")
        self._file.seek(HEADER_BYTES + offset)
        return self._file.read(length)

    def claim(self, count: int, noun: str) -> None:
        """Refuse a count that would let a small file cause a vast allocation later."""
        limit = CLAIMS_PER_BYTE * self._length
        require(count <= limit, f"it claims {count:,} {noun}, past the limit of {limit:,} for its length")


def _read_header(header: bytes, length: int) -> tuple[int, int, int]:
    if not header:
        raise UnreadableError("is empty.")
    if not SIGNATURE.startswith(header[: len(SIGNATURE)]):
        hint = " It looks like a pickle: if you trust it, use pickle or joblib." if header[0] == 0x80 else ""
        raise UnreadableError(f"is not a fastforest model file.{hint}")
    if len(header) < HEADER_BYTES:
        raise UnreadableError(f"is cut short: it ends within its header, after {len(header)} bytes.")
    if crc32(header[: FIELDS.size]).to_bytes(4, "little") != header[FIELDS.size :]:
        raise UnreadableError("has been altered: its header does not match its checksum.")
    _, version, blob_bytes, manifest_bytes, checksum = FIELDS.unpack_from(header)
    check_version(version)
    expected = HEADER_BYTES + blob_bytes + manifest_bytes
    if length < expected:
        raise UnreadableError(f"is cut short: it has {length:,} of its {expected:,} bytes.")
    if length > expected:
        raise UnreadableError(f"has been altered: it has {length:,} bytes, but was saved with {expected:,}.")
    return blob_bytes, manifest_bytes, checksum


def check_version(version: Any) -> None:
    """Refuse a version of the format that this release cannot read."""
    require(type(version) is int and version >= 1, "it has no version")
    if version > VERSION:
        raise UnreadableError(
            f"is of a newer format, version {version}, and this release reads up to version {VERSION}. "
            "Upgrade fastforest."
        )
