# cython: boundscheck=False, wraparound=False, cdivision=True
"""The count strategy for the criteria that are swept from each end."""

from libc.string cimport memset

from fastforest._engine.search.count cimport count_rows
from fastforest._engine.search.cuts cimport is_allowed, is_monotonic, offer
from fastforest._engine.criteria.sides cimport SumSide, add_amount, empty_side, merit, side_mean
from fastforest._engine.data.types cimport Best, Key, Summary, Workspace


# A bin holds these, and then an amount for each slot.
cdef enum:
    BIN_WEIGHT
    LEFT_MERIT  # of this bin and those before it
    RIGHT_MERIT  # of the bins after it
    RIGHT_MEAN
    FIRST_AMOUNT


cdef inline size_t swept_bin_bytes(const Summary* node) noexcept nogil:
    return (FIRST_AMOUNT + node.n_slots) * sizeof(double)


cdef inline void add_bin(SumSide* side, const Summary* node, const double* cell) noexcept nogil:
    cdef int slot
    side.weight += cell[<int>BIN_WEIGHT]
    for slot in range(node.n_slots):
        add_amount(side, slot, cell[FIRST_AMOUNT + slot])


cdef inline void sweep_by_count(
    SumSide* side, Workspace* space, const Summary* node, Best* best, int shift
) noexcept nogil:
    """Try the cuts between bins of 2**shift keys."""
    cdef int low = space.span.low, n_bins = ((space.span.high - low) >> shift) + 1, place, left_rows = 0
    cdef Key key
    cdef Py_ssize_t i, entry, stride = FIRST_AMOUNT + node.n_slots
    cdef double* cells = <double*>space.cells
    cdef double* cell
    cdef double score, right_mean
    memset(cells, 0, n_bins * swept_bin_bytes(node))
    for i in range(node.n_rows):
        cell = cells + ((space.keys[i] - low) >> shift) * stride
        cell[<int>BIN_WEIGHT] += node.weights[i]
        for entry in range(i * node.n_outputs, (i + 1) * node.n_outputs):
            cell[FIRST_AMOUNT + node.slots[entry]] += node.amounts[entry]
    count_rows(space, node, shift, n_bins)

    empty_side(side, space, node)
    add_bin(side, node, cells + (n_bins - 1) * stride)
    for place in range(n_bins - 2, -1, -1):
        cell = cells + place * stride
        if cell[<int>BIN_WEIGHT] > 0:
            cell[<int>RIGHT_MERIT] = merit(side, node)
            if space.direction:
                cell[<int>RIGHT_MEAN] = side_mean(side, node)
            add_bin(side, node, cell)

    empty_side(side, space, node)
    for place in range(n_bins - 1):
        cell = cells + place * stride
        if cell[<int>BIN_WEIGHT] > 0:
            add_bin(side, node, cell)
            if node.min_rows > 1:
                left_rows += space.cell_rows[place]
            cell[<int>LEFT_MERIT] = merit(side, node)
            key = low + ((place + 1) << shift) - 1
            if not is_allowed(space, node, key, side.weight, left_rows):
                continue
            space.n_allowed += 1
            score = cell[<int>LEFT_MERIT] + cell[<int>RIGHT_MERIT]
            if score > best.floor:
                right_mean = cell[<int>RIGHT_MEAN]
                if not space.direction or is_monotonic(space, node, side_mean(side, node), right_mean):
                    offer(best, node, key, score)
