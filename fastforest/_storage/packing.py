"""Arrays of numbers in fewer bytes, with every bit kept.

Zeros are left to a bitmap. The other entries are cut into planes: all their first bytes, all their second
bytes, and so on. In a tree most planes hold one value nearly throughout (the high bytes of a count, a
float's exponent, the low bytes of a midpoint of two float32s), and only the exceptions are stored.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._storage.container import require

# The flags in an array's first byte.
SKIPS_ZEROS = 1
WHOLE_FLOATS = 2  # float64s, stored as uint32s

# The forms of a plane.
RAW, CONSTANT, PATCHED = range(3)

# A bitmap costs an eighth of a byte an entry, and time. It is used if it spares this share of the entries.
WORTH_A_BITMAP = 0.2
# The entries looked at to guess a plane's commonest byte.
SAMPLE = 256


def pack(array: NDArray[Any]) -> bytes:
    """Return a 1-D little-endian array, with items of 1, 2, 4 or 8 bytes, in at least a bit an entry."""
    flags = 0
    if array.dtype == "<f8" and _is_whole(array[:SAMPLE]) and _is_whole(array):
        flags, array = WHOLE_FLOATS, array.astype("<u4")
    words = np.ascontiguousarray(array).view(f"<u{array.itemsize}")
    present = words != 0
    if np.count_nonzero(present) > (1 - WORTH_A_BITMAP) * len(words):
        planes = _pack_planes(words)
        if 8 * len(planes) >= len(words):
            return bytes([flags]) + planes
    return bytes([flags | SKIPS_ZEROS]) + _bitmap(present) + _pack_planes(words.compress(present))


def _is_whole(floats: NDArray[np.float64]) -> bool:
    # Comparing bits tells -0.0 from 0.0.
    with np.errstate(invalid="ignore"):
        return np.array_equal(floats.astype("<u4").astype("<f8").view("<u8"), floats.view("<u8"))


def _bitmap(mask: NDArray[np.bool_]) -> bytes:
    return np.packbits(mask, bitorder="little").tobytes()


def _pack_planes(words: NDArray[Any]) -> bytes:
    if not len(words):
        return b""
    varying = int(np.bitwise_or.reduce(words ^ words[0])).to_bytes(words.itemsize, "little")
    planes = words.view(np.uint8).reshape(-1, words.itemsize).T
    return b"".join(
        _pack_plane(np.ascontiguousarray(plane)) if varies else bytes([CONSTANT, plane[0]])
        for plane, varies in zip(planes, varying, strict=True)
    )


def _pack_plane(plane: NDArray[np.uint8]) -> bytes:
    # An odd stride samples both of two alternating kinds of entry.
    usual = int(np.bincount(plane[:: len(plane) // SAMPLE | 1]).argmax())
    unusual = plane != usual
    if np.count_nonzero(unusual) > (1 - WORTH_A_BITMAP) * len(plane):
        return bytes([RAW]) + plane.tobytes()
    return bytes([PATCHED, usual]) + _bitmap(unusual) + plane.compress(unusual).tobytes()


def unpack(blob: bytes, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """Return the `count` entries that `pack` was given, in a new array of the little-endian `dtype`."""
    require(0 <= count <= 8 * len(blob), "an array has more entries than its bytes can hold")
    source = _Source(blob)
    flags = source.byte()
    require(flags <= SKIPS_ZEROS | WHOLE_FLOATS, "an array has unknown flags")
    require(dtype == "<f8" or not flags & WHOLE_FLOATS, "an array is wrongly marked as floats")
    word = np.dtype("<u4" if flags & WHOLE_FLOATS else f"<u{dtype.itemsize}")
    if flags & SKIPS_ZEROS:
        present = source.marked(count)
        words = np.zeros(count, word)
        words[present] = _unpack_planes(source, word, len(present))
    else:
        words = _unpack_planes(source, word, count)
    require(not len(source.rest), "an array has bytes left over")
    return words.astype(dtype) if flags & WHOLE_FLOATS else words.view(dtype)


class _Source:
    def __init__(self, blob: bytes) -> None:
        self.rest = np.frombuffer(blob, np.uint8)

    def take(self, count: int) -> NDArray[np.uint8]:
        require(count <= len(self.rest), "an array ends early")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def byte(self) -> int:
        return int(self.take(1)[0])

    def marked(self, count: int) -> NDArray[np.intp]:
        """Read a bitmap, and return the places of its ones."""
        bits = np.unpackbits(self.take((count + 7) // 8), count=count, bitorder="little")
        return np.flatnonzero(bits.view(bool))


def _unpack_planes(source: _Source, word: np.dtype[Any], count: int) -> NDArray[Any]:
    words = np.zeros(count, word)
    for plane in words.view(np.uint8).reshape(-1, word.itemsize).T if count else ():
        form = source.byte()
        require(form <= PATCHED, "an array is packed in an unknown way")
        if form == RAW:
            plane[:] = source.take(count)
            continue
        if usual := source.byte():
            plane[:] = usual
        if form == PATCHED:
            unusual = source.marked(count)
            plane[unusual] = source.take(len(unusual))
    return words
