# cython: boundscheck=False, wraparound=False, cdivision=True
"""The work on one slice of the rows: partitioning a node's, and adding them to a histogram."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from fastforest._engine.data.types cimport Column, Row, read_rank
from fastforest._engine.grow.growth cimport Segment, nodes_of
from fastforest._engine.histograms.kernels cimport Bin, add_bin
from fastforest._engine.histograms.layout cimport Group
from fastforest._engine.histograms.state cimport Cut, Loop, candidates_of, column_of, parts_of
from fastforest._engine.parallel cimport should_stop


cdef enum:
    # Every group takes so many rows before any takes more, while their cells are in the L2 cache.
    CHUNK_ROWS = 2048
    # A smaller table lies in that cache anyway.
    MIN_FETCHED_CELLS = 1 << 18


cdef inline bint goes_right(const Cut* cut, const Column* column, int rank) noexcept nogil:
    return not cut.missing_left if rank == column.n_values or rank < 0 else rank > cut.lower


cdef inline void write_sides(const Loop* loop, const Cut* cut, Segment part) noexcept nogil:
    cdef const Column* column = column_of(loop, cut.feature)
    cdef Py_ssize_t i, entry = 0, place
    cdef Row row
    for i in range(part.start, part.stop):
        place = row = loop.rows[i]
        if column.is_sparse:
            while entry < column.n_stored and column.stored_rows[entry] < row:
                entry += 1
            place = entry if entry < column.n_stored and column.stored_rows[entry] == row else column.n_stored
        loop.sides[row] = goes_right(cut, column, read_rank(column.ranks, column.rank_bytes, place))


cdef inline void partition_slice(const Loop* loop, int node, int slice) noexcept nogil:
    """Give the node's children their rows of one slice, still in ascending order."""
    cdef const Cut* cut = &candidates_of(loop)[node].cut
    cdef const Column* column = column_of(loop, cut.feature)
    cdef const int* places = loop.grower.orderings[cut.feature.position].places
    cdef Segment part = parts_of(loop, node)[slice]
    cdef const uint8_t* keys = <uint8_t*>column.ranks
    cdef uint8_t side_of[256]
    cdef int rank
    if column.rank_bytes > 1 or column.is_sparse:
        write_sides(loop, cut, part)
        keys, side_of[0], side_of[1] = loop.sides, False, True
    elif places:
        for rank in range(min(column.n_values + 1, 256)):
            side_of[rank] = goes_right(cut, column, places[rank])
    else:
        memset(side_of, True, 256)
        memset(side_of, False, cut.lower + 1)
        if column.n_values < 256:
            side_of[column.n_values] = not cut.missing_left
    cdef Row* spare = loop.spare_rows + part.start
    cdef size_t n_right = loop.kernels.partition_rows(
        loop.rows + part.start, spare, part.stop - part.start, keys, side_of
    )
    cdef int middle = part.stop - n_right, left = nodes_of(loop.grower)[node].child
    memcpy(loop.rows + middle, spare, n_right * sizeof(Row))
    parts_of(loop, left)[slice] = Segment(start=part.start, stop=middle)
    parts_of(loop, left + 1)[slice] = Segment(start=middle, stop=part.stop)


cdef inline void fill_group(
    const Loop* loop, const Group* group, Segment part, bint fetches, Bin* bins
) noexcept nogil:
    if group.keys:
        loop.kernels.fill_bins(
            bins + group.first_key, group.keys + loop.variant * group.variant_pitch, group.pitch,
            loop.entries, loop.rows + part.start, part.stop - part.start, fetches, group.stop - group.first,
        )


cdef inline bint is_far(const Loop* loop, int node) noexcept nogil:
    """Whether the node's rows lie too far apart for the processor to fetch them ahead by itself."""
    return node > 0 and loop.grower.config.matrix.n_rows * loop.layout.cells_per_row >= MIN_FETCHED_CELLS


cdef inline int fill_slice(const Loop* loop, int node, int slice, int thread, Bin* bins) noexcept nogil:
    """Add the node's rows of one slice to a histogram. A sparse feature's zeros are left out."""
    cdef Segment part = parts_of(loop, node)[slice], chunk = Segment(start=part.start, stop=part.start)
    cdef const Py_ssize_t* starts = loop.layout.row_starts
    cdef const uint32_t* stored = loop.layout.stored_bins
    cdef Py_ssize_t at, i
    cdef Bin entry
    while chunk.stop < part.stop:
        chunk = Segment(start=chunk.stop, stop=min(chunk.stop + CHUNK_ROWS, part.stop))
        for at in range(loop.layout.n_passes):
            fill_group(loop, &loop.layout.passes[at], chunk, is_far(loop, node), bins)
        if starts:
            for i in range(chunk.start, chunk.stop):
                entry = loop.entries[loop.rows[i]]
                for at in range(starts[loop.rows[i]], starts[loop.rows[i] + 1]):
                    add_bin(&bins[stored[at]], &entry)
        if should_stop(loop.grower.watch, thread):
            return -1
    return 0
