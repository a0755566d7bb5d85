# cython: boundscheck=False, wraparound=False, cdivision=True
"""The bound strategy for the entropy of two classes.

The score is convex in the two classes' weights on the left. A cut inside a bin keeps those within a box, and
cannot beat its best corner: the bin's two ends, and all of its rows of one class with none of the other.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport MAX_CUTS, Best, Bins, Item, Key, NodeStats, Workspace
from fastforest._engine.search.bound cimport coarse_shift, lay_out_bins
from fastforest._engine.search.cuts cimport is_allowed, offer
from fastforest._engine.search.sweep cimport (
    BIN_WEIGHT, FIRST_AMOUNT, LEFT_SCORE, RIGHT_SCORE, AddAmount, ChildStats, Inlined, Measure, add_amounts,
    empty_child, entropy_term, sweep_by_count
)
from fastforest._engine.search.vector cimport kernels


cdef enum:
    ZEROS = FIRST_AMOUNT
    ONES
    BIN_SIZE


cdef inline bint can_bound_entropy(const Workspace* space, const NodeStats* node) noexcept nogil:
    return node.may_skip_cuts and node.n_slots == 2 and node.n_outputs == 1 and not space.monotonic_cst


cdef inline double entropy_of(const ChildStats* child, double zeros, double ones) noexcept nogil:
    return entropy_term(child, zeros) + entropy_term(child, ones) - entropy_term(child, zeros + ones)


cdef inline double score_of(
    const ChildStats* child, const NodeStats* node, double zeros, double ones
) noexcept nogil:
    cdef double other_zeros = node.slot_totals[0] - zeros, other_ones = node.slot_totals[1] - ones
    return entropy_of(child, zeros, ones) + entropy_of(child, max(other_zeros, 0.0), max(other_ones, 0.0))


cdef inline bint mark_promising(
    const ChildStats* child, Workspace* space, const NodeStats* node, double floor
) noexcept nogil:
    """Mark the bins with a corner above the floor, and say whether there are any."""
    cdef const double* cell
    cdef double zeros = 0, ones = 0, score_before = 0, start = -INFINITY, end
    cdef bint any_marked = False
    cdef int place
    memset(space.bins.promising, 0, MAX_CUTS // 8)
    for place in range(space.bins.n):
        cell = <double*>space.cells + place * BIN_SIZE
        if cell[<int>BIN_WEIGHT] == 0:
            continue
        end = cell[<int>LEFT_SCORE] + cell[<int>RIGHT_SCORE] if place < space.bins.n - 1 else -INFINITY
        # Leaving the bin's rows out only raises a score, which is a first test that takes no logarithm.
        if score_before + cell[<int>RIGHT_SCORE] > floor and (
            max(start, end) > floor
            or score_of(child, node, zeros + cell[<int>ZEROS], ones) > floor
            or score_of(child, node, zeros, ones + cell[<int>ONES]) > floor
        ):
            space.bins.promising[place >> 5] |= <uint32_t>1 << (place & 31)
            any_marked = True
        zeros += cell[<int>ZEROS]
        ones += cell[<int>ONES]
        start, score_before = end, cell[<int>LEFT_SCORE]
    return any_marked


cdef inline void add_bins(
    ChildStats* child, const double* cells, int first, int stop, AddAmount add_amount
) noexcept nogil:
    cdef double zeros = 0, ones = 0
    cdef int place
    for place in range(first, stop):
        zeros += cells[place * BIN_SIZE + ZEROS]
        ones += cells[place * BIN_SIZE + ONES]
    if first < stop:
        child.weight += zeros + ones
        add_amount(child, 0, zeros)
        add_amount(child, 1, ones)


cdef inline bint is_inner_gap(const Item* items, Py_ssize_t i, int shift) noexcept nogil:
    cdef uint32_t changes = key_of(items[i - 1]) ^ key_of(items[i])
    return (changes != 0) & (changes >> shift == 0)


cdef inline Inlined sweep_promising(
    ChildStats* child, Workspace* space, const NodeStats* node, Best* best, const Item* items, int n_items,
    AddAmount add_amount, Measure proxy_score
) noexcept nogil:
    """Try the cuts inside the bins of these sorted rows. The other bins join a side whole."""
    cdef double* right_scores = <double*>(space.spare_items if items == space.items else space.items)
    cdef const double* cells = <double*>space.cells
    cdef int shift = space.bins.shift, last = space.bins.n, left_rows = 0, i, place, skipped
    cdef Key key
    cdef double score
    empty_child(child, space, node)
    for i in range(n_items - 1, 0, -1):
        place = key_of(items[i]) >> shift
        if place != last:
            add_bins(child, cells, place + 1, last, add_amount)
            last = place
        add_amounts(child, node, payload_of(items[i]), add_amount)
        if is_inner_gap(items, i, shift):
            right_scores[i] = proxy_score(child, node)

    empty_child(child, space, node)
    last = -1
    for i in range(1, n_items):
        place = key_of(items[i - 1]) >> shift
        if place != last:
            add_bins(child, cells, last + 1, place, add_amount)
            for skipped in range(last + 1, place if node.min_rows > 1 else 0):
                left_rows += space.cell_rows[skipped]
            last = place
        add_amounts(child, node, payload_of(items[i - 1]), add_amount)
        left_rows += 1
        key = space.span.low + <int>key_of(items[i - 1])
        if is_inner_gap(items, i, shift) and is_allowed(space, node, key, child.weight, left_rows):
            score = proxy_score(child, node) + right_scores[i]
            if score > best.floor:
                offer(best, node, key, score)


cdef inline Inlined sweep_by_bound(
    ChildStats* child, Workspace* space, const NodeStats* node, Best* best, AddAmount add_amount,
    Measure proxy_score
) noexcept nogil:
    cdef Bins* bins = lay_out_bins(space, coarse_shift(space, node, 1))
    cdef int width = space.span.high - space.span.low, i
    sweep_by_count(child, space, node, best, bins.shift, add_amount, proxy_score)
    if bins.shift == 0 or not mark_promising(child, space, node, best.floor - node.tolerance):
        return
    cdef uint32_t* picked = <uint32_t*>space.spare_items
    cdef int n_picked = kernels.pick(space.keys, node.n_rows, bins, picked)
    for i in range(n_picked):
        space.items[i] = make_item(space.keys[picked[i]] - bins.low, picked[i])
    cdef const Item* items = sort_items(space.items, space.spare_items, n_picked, width)
    sweep_promising(child, space, node, best, items, n_picked, add_amount, proxy_score)
