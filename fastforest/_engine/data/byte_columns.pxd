# cython: boundscheck=False, wraparound=False, cdivision=True
"""Columns of whole numbers from 0 to 255, such as pixels, counts and codes, which need no hash or sort."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.data.types cimport prefetch_all


cdef enum:
    N_BYTES = 256
    # Rows are turned into columns in square tiles, within the L1 cache. It pays if they are a quarter full.
    TILE_BITS = 6
    TILE_ROWS = 1 << TILE_BITS
    TILE_BYTES = TILE_ROWS * TILE_ROWS
    MAX_BYTE_COLUMNS = TILE_ROWS
    MIN_TILED_COLUMNS = TILE_ROWS // 4
    # A wide table's rows are too far apart for the processor to fetch ahead by itself.
    ROWS_AHEAD = 8


cdef inline bint to_bytes(const Real* values, Py_ssize_t step, Py_ssize_t n, uint8_t* bytes) noexcept nogil:
    """Say whether all are bytes. Added to a number whose last place is worth 1, a byte is its low bits."""
    cdef Real rounder = 1ULL << (23 if Real is float else 52), total, restored
    cdef uint32_t narrow, misfits = 0
    cdef uint64_t wide
    cdef Py_ssize_t i
    for i in range(n):
        total = values[i * step] + rounder
        if Real is float:
            memcpy(&narrow, &total, sizeof(narrow))
        else:
            memcpy(&wide, &total, sizeof(wide))
            narrow = <uint32_t>wide
        bytes[i] = <uint8_t>narrow
        restored = <int>(narrow & 0xFF)
        misfits |= restored != values[i * step]
    return misfits == 0


cdef inline void interleave_halves(const uint8_t* tile, uint8_t* result) noexcept nogil:
    """Rotate the bits of each byte's place by one, so that TILE_BITS of these transpose the tile."""
    cdef Py_ssize_t i
    for i in range(TILE_BYTES // 2):
        result[2 * i] = tile[i]
        result[2 * i + 1] = tile[TILE_BYTES // 2 + i]


cdef inline bint copy_from(
    const Matrix* matrix, const Real* corner, Py_ssize_t n_columns, Py_ssize_t pitch, uint8_t* bytes
) noexcept nogil:
    cdef uint8_t tile[TILE_BYTES]
    cdef uint8_t spare[TILE_BYTES]
    cdef Py_ssize_t down = matrix.row_stride // <Py_ssize_t>sizeof(Real), start = 0, n_rows, row, column
    cdef Py_ssize_t across = matrix.column_stride // <Py_ssize_t>sizeof(Real)
    cdef const Real* cells
    if matrix.row_stride % <Py_ssize_t>sizeof(Real) or matrix.column_stride % <Py_ssize_t>sizeof(Real):
        return False
    while start < matrix.n_rows:
        n_rows = min(matrix.n_rows - start, <Py_ssize_t>TILE_ROWS)
        if across == 1 and n_columns >= MIN_TILED_COLUMNS:
            for row in range(n_rows):
                prefetch_all(corner + (start + row + ROWS_AHEAD) * down, n_columns * sizeof(Real) + 63)
                if not to_bytes(corner + (start + row) * down, 1, n_columns, tile + row * TILE_ROWS):
                    return False
            for _ in range(TILE_BITS // 2):
                interleave_halves(tile, spare)
                interleave_halves(spare, tile)
            for column in range(n_columns):
                memcpy(bytes + column * pitch + start, tile + column * TILE_ROWS, n_rows)
        else:
            for column in range(n_columns):
                cells = corner + start * down + column * across
                if not to_bytes(cells, down, n_rows, bytes + column * pitch + start):
                    return False
        start += n_rows
    return True


cdef inline bint copy_bytes(
    const Matrix* matrix, Py_ssize_t first, Py_ssize_t n_columns, Py_ssize_t pitch, uint8_t* bytes
) noexcept nogil:
    """Copy the columns from `first` on, `pitch` apart. Return False on meeting any other value."""
    cdef const char* corner = matrix.data + first * matrix.column_stride
    if matrix.is_double:
        return copy_from(matrix, <const double*>corner, n_columns, pitch, bytes)
    return copy_from(matrix, <const float*>corner, n_columns, pitch, bytes)


cdef inline int list_bytes(const uint8_t* bytes, Py_ssize_t n, uint8_t* distinct) noexcept nogil:
    """List the bytes that occur, in order, and return their number."""
    cdef uint8_t occurs[N_BYTES]
    cdef Py_ssize_t i
    cdef int n_distinct = 0
    memset(occurs, 0, sizeof(occurs))
    for i in range(n):
        occurs[bytes[i]] = 1
    for i in range(N_BYTES):
        distinct[n_distinct] = i
        n_distinct += occurs[i]
    return n_distinct
