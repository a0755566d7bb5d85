# cython: boundscheck=False, wraparound=False, cdivision=True
"""The columns of a sparse table in which a node's rows hold anything, as a bit for each column.

Features are drawn as ever, but one without its bit is known to be constant, and is not read. An ancestor's
bits serve too, so they are marked afresh only when a node has about half as many rows. Columns whose
numbers agree in the low 16 bits share a bit, which halves the index and keeps the bits in the L1 cache.
"""

from libc.stdint cimport uint16_t, uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from fastforest._engine.data.config cimport CART, Config
from fastforest._engine.data.types cimport Column, bit_length, prefetch_all
from fastforest._engine.grow.growth cimport RowIndex, Segment, TreeGrower, lies_in


cdef enum:
    # A shallower tree has too few small nodes to repay the index.
    MIN_INDEXED_DEPTH = 12
    # The nodes that share some bits save, for each drawn feature, as much as marking this many entries costs.
    ENTRIES_PER_DRAW = 128
    MAX_BITS = 1 << 16


cdef inline Py_ssize_t count_words(const Config* config) noexcept nogil:
    return min(config.n_features, <int>MAX_BITS) // 32 + 1


cdef inline void mark(uint32_t* bits, uint16_t feature) noexcept nogil:
    bits[feature >> 5] |= 1U << (feature & 31)


cdef inline bint is_held(const uint32_t* bits, uint16_t feature) noexcept nogil:
    return bits == NULL or (bits[feature >> 5] >> (feature & 31)) & 1


cdef inline int open_row_index(const Config* config, RowIndex* index) noexcept nogil:
    """Fill a zeroed index, if it will pay. Return -1 if memory ran out. It must be closed either way."""
    if not (config.has_sparse and config.algorithm == CART and config.max_depth >= MIN_INDEXED_DEPTH):
        return 0
    cdef Py_ssize_t n_rows = config.matrix.n_rows, n_entries = 0, feature, row, entry
    cdef const Column* column
    for feature in range(config.n_features):
        n_entries += config.columns[feature].n_stored if config.columns[feature].is_sparse else 0
    index.starts = <Py_ssize_t*>calloc(n_rows + 2, sizeof(Py_ssize_t))
    index.columns = <uint16_t*>malloc((n_entries + 1) * sizeof(uint16_t))
    index.dense_bits = <uint32_t*>calloc(count_words(config), sizeof(uint32_t))
    if not (index.starts and index.columns and index.dense_bits):
        return -1
    # A counting sort, in which each row's start moves on until it is the next row's.
    for feature in range(config.n_features):
        column = &config.columns[feature]
        if not column.is_sparse:
            mark(index.dense_bits, feature)
        if column.is_sparse:
            for entry in range(column.n_stored):
                index.starts[column.stored_rows[entry] + 2] += 1
    for row in range(n_rows):
        index.starts[row + 2] += index.starts[row + 1]
    for feature in range(config.n_features):
        column = &config.columns[feature]
        if column.is_sparse:
            for entry in range(column.n_stored):
                row = column.stored_rows[entry]
                index.columns[index.starts[row + 1]] = feature
                index.starts[row + 1] += 1
    index.entries_per_row = n_entries // n_rows + 1
    # With more entries than bits, the rows would rule out few.
    n_entries = min(ENTRIES_PER_DRAW * <Py_ssize_t>config.max_features, 32 * count_words(config))
    index.most_rows = n_entries // index.entries_per_row
    return 0


cdef inline void close_row_index(RowIndex* index) noexcept nogil:
    free(index.starts)
    free(index.columns)
    free(index.dense_bits)


cdef inline const uint32_t* find_held_columns(TreeGrower* grower, Segment segment) noexcept nogil:
    """Return bits that include the node's columns, or NULL, which stands for all."""
    cdef const RowIndex* index = &grower.row_index
    if segment.stop - segment.start > index.most_rows:
        return NULL
    cdef int tier = bit_length(segment.stop - segment.start), place
    cdef uint32_t* bits = grower.held_by_tier + tier * count_words(grower.config)
    cdef const Py_ssize_t* starts
    cdef Py_ssize_t entry
    if lies_in(segment, grower.held_in[tier]):
        return bits
    grower.held_in[tier] = segment
    memcpy(bits, index.dense_bits, count_words(grower.config) * sizeof(uint32_t))
    for place in range(segment.start, segment.stop):
        starts = index.starts + grower.rows[min(place + 2, segment.stop - 1)]
        prefetch_all(index.columns + starts[0], (starts[1] - starts[0]) * sizeof(uint16_t))
        starts = index.starts + grower.rows[place]
        for entry in range(starts[0], starts[1]):
            mark(bits, index.columns[entry])
    return bits
