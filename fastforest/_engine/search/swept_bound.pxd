# cython: boundscheck=False, wraparound=False, cdivision=True
"""The bound strategy for the entropy of two classes.

The score is convex in the two classes' weights on the left. A cut inside a bin keeps those within a box, and
cannot beat its best corner: the bin's two ends, and all of its rows of one class with none of the other.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.search.bound cimport coarse_shift, lay_out_bins
from fastforest._engine.search.cuts cimport is_allowed, offer
from fastforest._engine.criteria.sides cimport EntropySide, add_amount, add_row, empty_side, entropy_term, merit
from fastforest._engine.data.sort cimport key_of, load_of, make_item, sort_items
from fastforest._engine.search.swept_count cimport BIN_WEIGHT, FIRST_AMOUNT, LEFT_MERIT, RIGHT_MERIT, sweep_by_count
from fastforest._engine.data.types cimport MAX_CUTS, Best, Bins, Item, Key, Summary, Workspace
from fastforest._engine.search.vector cimport kernels


cdef enum:
    ZEROS = FIRST_AMOUNT
    ONES
    BIN_SIZE


cdef inline bint can_bound_entropy(const Workspace* space, const Summary* node) noexcept nogil:
    return node.may_skip_cuts and node.n_slots == 2 and node.n_outputs == 1 and not space.direction


cdef inline double merit_of(const EntropySide* side, double zeros, double ones) noexcept nogil:
    return entropy_term(side, zeros) + entropy_term(side, ones) - entropy_term(side, zeros + ones)


cdef inline double score_of(
    const EntropySide* side, const Summary* node, double zeros, double ones
) noexcept nogil:
    cdef double other_zeros = node.slot_totals[0] - zeros, other_ones = node.slot_totals[1] - ones
    return merit_of(side, zeros, ones) + merit_of(side, max(other_zeros, 0.0), max(other_ones, 0.0))


cdef inline bint mark_doubtful(
    const EntropySide* side, Workspace* space, const Summary* node, double floor
) noexcept nogil:
    """Mark the bins with a corner above the floor, and say whether there are any."""
    cdef const double* cell
    cdef double zeros = 0, ones = 0, merit_before = 0, start = -INFINITY, end
    cdef bint any_marked = False
    cdef int place
    memset(space.bins.doubtful, 0, MAX_CUTS // 8)
    for place in range(space.bins.n):
        cell = <double*>space.cells + place * BIN_SIZE
        if cell[<int>BIN_WEIGHT] == 0:
            continue
        end = cell[<int>LEFT_MERIT] + cell[<int>RIGHT_MERIT] if place < space.bins.n - 1 else -INFINITY
        # Leaving the bin's rows out only raises a score, which is a first test that takes no logarithm.
        if merit_before + cell[<int>RIGHT_MERIT] > floor and (
            max(start, end) > floor
            or score_of(side, node, zeros + cell[<int>ZEROS], ones) > floor
            or score_of(side, node, zeros, ones + cell[<int>ONES]) > floor
        ):
            space.bins.doubtful[place >> 5] |= <uint32_t>1 << (place & 31)
            any_marked = True
        zeros += cell[<int>ZEROS]
        ones += cell[<int>ONES]
        start, merit_before = end, cell[<int>LEFT_MERIT]
    return any_marked


cdef inline void add_bins(EntropySide* side, const double* cells, int first, int stop) noexcept nogil:
    cdef double zeros = 0, ones = 0
    cdef int place
    for place in range(first, stop):
        zeros += cells[place * BIN_SIZE + ZEROS]
        ones += cells[place * BIN_SIZE + ONES]
    if first < stop:
        side.weight += zeros + ones
        add_amount(side, 0, zeros)
        add_amount(side, 1, ones)


cdef inline bint is_inner_gap(const Item* items, Py_ssize_t i, int shift) noexcept nogil:
    cdef uint32_t changes = key_of(items[i - 1]) ^ key_of(items[i])
    return (changes != 0) & (changes >> shift == 0)


cdef inline void sweep_doubtful(
    EntropySide* side, Workspace* space, const Summary* node, Best* best, const Item* items, int n_items
) noexcept nogil:
    """Try the cuts inside the bins of these sorted rows. The other bins join a side whole."""
    cdef double* right_merits = <double*>(space.spare_items if items == space.items else space.items)
    cdef const double* cells = <double*>space.cells
    cdef int shift = space.bins.shift, last = space.bins.n, left_rows = 0, i, place, skipped
    cdef Key key
    cdef double score
    empty_side(side, space, node)
    for i in range(n_items - 1, 0, -1):
        place = key_of(items[i]) >> shift
        if place != last:
            add_bins(side, cells, place + 1, last)
            last = place
        add_row(side, node, load_of(items[i]))
        if is_inner_gap(items, i, shift):
            right_merits[i] = merit(side, node)

    empty_side(side, space, node)
    last = -1
    for i in range(1, n_items):
        place = key_of(items[i - 1]) >> shift
        if place != last:
            add_bins(side, cells, last + 1, place)
            for skipped in range(last + 1, place if node.min_rows > 1 else 0):
                left_rows += space.cell_rows[skipped]
            last = place
        add_row(side, node, load_of(items[i - 1]))
        left_rows += 1
        key = space.span.low + <int>key_of(items[i - 1])
        if is_inner_gap(items, i, shift) and is_allowed(space, node, key, side.weight, left_rows):
            score = merit(side, node) + right_merits[i]
            if score > best.floor:
                offer(best, node, key, score)


cdef inline void sweep_by_bound(
    EntropySide* side, Workspace* space, const Summary* node, Best* best
) noexcept nogil:
    cdef Bins* bins = lay_out_bins(space, coarse_shift(space, node, 1))
    cdef int width = space.span.high - space.span.low, i
    sweep_by_count(side, space, node, best, bins.shift)
    if bins.shift == 0 or not mark_doubtful(side, space, node, best.floor - node.tolerance):
        return
    cdef uint32_t* picked = <uint32_t*>space.spare_items
    cdef int n_picked = kernels.pick(space.keys, node.n_rows, bins, picked)
    for i in range(n_picked):
        space.items[i] = make_item(space.keys[picked[i]] - bins.low, picked[i])
    cdef const Item* items = sort_items(space.items, space.spare_items, n_picked, width)
    sweep_doubtful(side, space, node, best, items, n_picked)
