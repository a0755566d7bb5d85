# cython: boundscheck=False, wraparound=False, cdivision=True
"""Before and after a tree: rounding the gradients to integers, and the rows in and out of its bag."""

from libc.math cimport frexp, ldexp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport substream
from fastforest._engine.data.types cimport Row
from fastforest._engine.grow.booster cimport BLOCK_ROWS
from fastforest._engine.grow.growth cimport Segment, nodes_of
from fastforest._engine.histograms.kernels cimport Bin, add_bin
from fastforest._engine.histograms.slices cimport partition_slice
from fastforest._engine.histograms.state cimport Loop, parts_of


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
        loop.kernels.add_sizes(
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


cdef inline int route_slice(void* context, int index, int _thread) noexcept nogil:
    """Send a slice's rows that are out of the bag down the grown tree."""
    cdef const Loop* loop = <Loop*>context
    cdef Py_ssize_t node
    for node in range(loop.grower.nodes.size):
        if nodes_of(loop.grower)[node].child:
            partition_slice(loop, node, loop.n_slices + index)
    return 0


cdef inline int open_slice(void* context, int index, int _thread) noexcept nogil:
    """Round a slice's gradients, and give the root the rows of it that are in the bag."""
    cdef Loop* loop = <Loop*>context
    cdef Py_ssize_t n_rows = loop.grower.config.matrix.n_rows, start = index * n_rows // loop.n_slices, row
    cdef Py_ssize_t stop = (index + 1) * n_rows // loop.n_slices, end = start
    cdef Row* rows = loop.rows
    cdef Bin total = loop.kernels.quantize(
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


cdef inline double scale_for(double size, int bits) noexcept nogil:
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, bits - 1 - max(exponent, -970))
