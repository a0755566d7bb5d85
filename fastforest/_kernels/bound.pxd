# cython: boundscheck=False, wraparound=False, cdivision=True
"""The bound strategy: count into coarse bins, and sort only those that could hold a better cut.

The score is convex in the left side's (weight, sum). Whatever the order of a bin's rows, that point
stays within a polygon whose corners take all of the bin's rows of one sign and none of the other,
each as light as the node's reach allows. No cut inside the bin can beat the best corner.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from fastforest._kernels.count cimport fill_bins, move_bin_left, scan_bins
from fastforest._kernels.criteria cimport (
    SumScan, TwoClassScan, finish_batch, left_moment, move_left, note_cut, row_load, start_scan
)
from fastforest._kernels.sort cimport bit_length, key_of, load_of, make_item, sort_items
from fastforest._kernels.types cimport Best, Item, Key, Moment, Summary, Workspace


cdef enum:
    # More bins bound the score more tightly, but each costs about as much as eight rows.
    MAX_BIN_BITS = 9


cdef inline bint corner_beats(const Summary* node, double weight, double sum, double floor) noexcept nogil:
    cdef double left = weight + node.ridge, right = node.total.weight - weight + node.ridge
    cdef double rest = node.total.sum - sum
    # At either end a corner can be the whole node, and both sides of this are then zero.
    return sum * sum * right + rest * rest * left > floor * left * right


cdef inline bint could_beat(
    SumScan* scan, Workspace* space, const Summary* node, int place, double floor
) noexcept nogil:
    cdef Moment start = left_moment(scan)
    cdef uint64_t both
    cdef const Moment* signs
    cdef double ones, zeros, weight, up, down, up_weight, down_weight
    if SumScan is TwoClassScan:
        both = (<uint64_t*>space.cells)[place]
        ones = <uint32_t>(both >> 32)
        zeros = <uint32_t>both - ones
        return (
            corner_beats(node, start.weight + ones, start.sum + ones, floor)
            | corner_beats(node, start.weight + zeros, start.sum - zeros, floor)
        )
    else:
        signs = <Moment*>space.cells + 2 * place
        weight = signs[0].weight + signs[1].weight
        up, down = signs[0].sum, signs[1].sum
        up_weight, down_weight = up * (1 / node.reach_up), down * (-1 / node.reach_down)
        return (
            corner_beats(node, start.weight + up_weight, start.sum + up, floor)
            | corner_beats(node, start.weight + weight - down_weight, start.sum + up, floor)
            | corner_beats(node, start.weight + down_weight, start.sum + down, floor)
            | corner_beats(node, start.weight + weight - up_weight, start.sum + down, floor)
        )


cdef inline bint ends_beat(Moment start, Moment end, const Summary* node, double floor) noexcept nogil:
    return corner_beats(node, start.weight, start.sum, floor) | corner_beats(node, end.weight, end.sum, floor)


cdef inline void search_by_bound(
    SumScan* scan, Workspace* space, const Summary* node, Best* best
) noexcept nogil:
    cdef SumScan starts[1 << MAX_BIN_BITS]
    cdef uint8_t doubtful[1 << MAX_BIN_BITS]
    cdef Key low = space.span.low, greatest = space.span.high - low
    cdef int bin_bits = min(max(bit_length(node.n_rows) // 2 + 1, 2), <int>MAX_BIN_BITS)
    cdef int shift = max(bit_length(greatest) - bin_bits, 0)
    cdef int n_bins = (greatest >> shift) + 1, place
    cdef bint any_doubtful = False
    cdef Moment start
    fill_bins(scan, space, node, shift, n_bins)
    scan_bins(scan, space, node, best, shift, n_bins)

    cdef double floor = best.floor - node.tolerance
    start_scan(scan, space, node)
    for place in range(n_bins):
        starts[place] = scan[0]
        start = left_moment(scan)
        doubtful[place] = could_beat(scan, space, node, place, floor)
        move_bin_left(scan, space, node, place)
        # A bin's ends are corners too, and may have been forbidden rather than beaten.
        doubtful[place] |= ends_beat(start, left_moment(scan), node, floor)
        any_doubtful |= doubtful[place]
    if not any_doubtful:
        return

    cdef Item* items = space.items
    cdef const Key* keys = space.keys
    cdef Py_ssize_t i, n_items = 0
    for i in range(node.n_rows):
        items[n_items] = make_item(keys[i] - low, row_load(scan, node, i))
        n_items += doubtful[(keys[i] - low) >> shift]
    items = sort_items(items, space.spare_items, n_items, greatest)

    cdef uint32_t key, next_key
    place = -1
    for i in range(n_items - 1):
        key, next_key = key_of(items[i]), key_of(items[i + 1])
        if <int>(key >> shift) != place:
            place = key >> shift
            starts[place].n_cuts = scan.n_cuts
            scan[0] = starts[place]
        move_left(scan, node, load_of(items[i]))
        note_cut(scan, space, node, best, low + key, (key != next_key) & (<int>(next_key >> shift) == place))
    finish_batch(scan, space, node, best)
