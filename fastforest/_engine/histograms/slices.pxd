# cython: boundscheck=False, wraparound=False, cdivision=True
"""The work on one slice of the rows: rounding gradients, drawing the bag, partitioning, and filling bins."""

from libc.math cimport ldexp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport substream
from fastforest._engine.data.types cimport Column, Row, read_rank
from fastforest._engine.grow.booster cimport BLOCK_ROWS
from fastforest._engine.grow.growth cimport Segment, nodes_of
from fastforest._engine.histograms.kernels cimport (
    Bin, add_bin, ff_add_sizes, ff_fill_bins, ff_partition_rows, ff_quantize
)
from fastforest._engine.histograms.layout cimport Group
from fastforest._engine.histograms.state cimport Cut, Loop, candidates_of, column_of, parts_of
from fastforest._engine.parallel cimport should_stop


cdef enum:
    # Every group takes so many rows before any takes more, while their cells are in the L2 cache.
    CHUNK_ROWS = 2048


cdef inline const double* from_row(const double* values, Py_ssize_t row) noexcept nogil:
    return values + row if values else NULL


cdef inline int measure_blocks(void* context, int index, int _thread) noexcept nogil:
    """Blocks have a fixed size, so that the scales do not depend on the slices."""
    cdef const Loop* loop = <Loop*>context
    cdef const Config* config = loop.grower.config
    cdef Py_ssize_t n_blocks = (config.matrix.n_rows - 1) // BLOCK_ROWS + 1, n_slices = loop.n_slices
    cdef Py_ssize_t block, start
    for block in range(index * n_blocks // n_slices, (index + 1) * n_blocks // n_slices):
        start, loop.sizes[2 * block], loop.sizes[2 * block + 1] = block * BLOCK_ROWS, 0, 0
        ff_add_sizes[loop.instruction_set](
            loop.is_curved, from_row(config.weights, start), loop.entries + start,
            min(BLOCK_ROWS, config.matrix.n_rows - start), loop.sizes + 2 * block,
        )
    return 0


cdef inline Py_ssize_t draw_rows(const Loop* loop, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """List a slice's rows in the bag and then the others, and return where those begin."""
    cdef const Config* config = loop.grower.config
    cdef Py_ssize_t n_rows = config.matrix.n_rows, n_out = 0, row
    cdef uint64_t seed = loop.bag_seed, chance = <uint64_t>ldexp(<double>config.bag.n_draws / n_rows, 63)
    cdef Py_ssize_t sure_row = seed % n_rows  # so that no bag is empty
    cdef Row* rows = loop.rows
    cdef Row* spare = loop.spare_rows + start
    for row in range(start, stop):
        rows[row - n_out] = spare[n_out] = row
        if loop.in_bag:
            n_out += not loop.in_bag[row]
        else:
            n_out += (substream(seed, row) >> 1 >= chance) & (row != sure_row)
    memcpy(rows + stop - n_out, spare, n_out * sizeof(Row))
    return stop - n_out


cdef inline int open_slice(void* context, int index, int _thread) noexcept nogil:
    """Round a slice's gradients, and give the root the rows of it that are in the bag."""
    cdef Loop* loop = <Loop*>context
    cdef Py_ssize_t n_rows = loop.grower.config.matrix.n_rows, start = index * n_rows // loop.n_slices, row
    cdef Py_ssize_t stop = (index + 1) * n_rows // loop.n_slices, end = start
    cdef Row* rows = loop.rows
    cdef Bin total = ff_quantize[loop.instruction_set](
        loop.is_curved, from_row(loop.grower.config.weights, start), loop.entries + start, stop - start,
        loop.scales, <int64_t>1 << loop.hessian_bits,
    )
    if loop.n_parts > loop.n_slices:
        total, end = Bin(gradient=0, rest=0), draw_rows(loop, start, stop)
        parts_of(loop, 0)[loop.n_slices + index] = Segment(start=end, stop=stop)
        for row in range(start, end):
            add_bin(&total, &loop.entries[rows[row]])
    else:
        for row in range(start, stop):
            rows[row] = row
        end = stop
    loop.totals[index], parts_of(loop, 0)[index] = total, Segment(start=start, stop=end)
    return 0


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
    else:
        for rank in range(min(column.n_values + 1, 256)):
            side_of[rank] = goes_right(cut, column, places[rank] if places else rank)
    cdef Row* spare = loop.spare_rows + part.start
    cdef size_t n_right = ff_partition_rows[loop.instruction_set](
        loop.rows + part.start, spare, part.stop - part.start, keys, side_of
    )
    cdef int middle = part.stop - n_right, left = nodes_of(loop.grower)[node].child
    memcpy(loop.rows + middle, spare, n_right * sizeof(Row))
    parts_of(loop, left)[slice] = Segment(start=part.start, stop=middle)
    parts_of(loop, left + 1)[slice] = Segment(start=middle, stop=part.stop)


cdef inline int route_slice(void* context, int index, int _thread) noexcept nogil:
    """Send a slice's rows that are out of the bag down the grown tree."""
    cdef const Loop* loop = <Loop*>context
    cdef Py_ssize_t node
    for node in range(loop.grower.nodes.size):
        if nodes_of(loop.grower)[node].child:
            partition_slice(loop, node, loop.n_slices + index)
    return 0


cdef inline void fill_group(const Loop* loop, const Group* group, Segment part, Bin* bins) noexcept nogil:
    if group.keys:
        ff_fill_bins[loop.instruction_set](
            bins + group.first_key, group.keys + loop.variant * group.variant_pitch, group.pitch,
            loop.entries, loop.rows + part.start, part.stop - part.start, group.stop - group.first,
        )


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
            fill_group(loop, &loop.layout.passes[at], chunk, bins)
        if starts:
            for i in range(chunk.start, chunk.stop):
                entry = loop.entries[loop.rows[i]]
                for at in range(starts[loop.rows[i]], starts[loop.rows[i] + 1]):
                    add_bin(&bins[stored[at]], &entry)
        if should_stop(loop.grower.watch, thread):
            return -1
    return 0
