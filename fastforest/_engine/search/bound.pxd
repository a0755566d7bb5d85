# cython: boundscheck=False, wraparound=False, cdivision=True
"""The bound strategy: count into coarse bins, and sort only those that could hold a better cut.

The score is convex in the left side's (weight, sum). Whatever the order of a bin's rows, that point
stays within a polygon whose corners take all of the bin's rows of one sign and none of the other,
each as light as the node's reach allows. No cut inside the bin can beat the best corner.
"""

from libc.stdint cimport uint32_t

from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    MAX_CUTS, TWO_CLASSES, Best, Bins, Cuts, Item, Key, Moment, NodeStats, Workspace, bit_length, lowest_bit,
    moment_of, totals_of
)
from fastforest._engine.search.cuts cimport count_rows, keep_promising_bins, screening_floor
from fastforest._engine.search.scans cimport (
    MomentScan, SumScan, TwoClassScan, choose_cut, finish_batch, move_left, note_cut, row_payload, start_scan
)
from fastforest._engine.simd.kernels cimport kernels


cdef enum:
    MAX_BIN_BITS = 8  # of MAX_CUTS
    # Up to here, the promising rows cost less to pair than to sort.
    MAX_PAIRED_ROWS = 64


cdef inline int coarse_shift(const Workspace* space, const NodeStats* node, int extra_bits) noexcept nogil:
    """The shift that leaves about as many bins as the root of the rows, times 2**extra_bits."""
    cdef int bin_bits = min((bit_length(node.n_rows) + 1) // 2 + extra_bits, <int>MAX_BIN_BITS)
    return max(bit_length(space.span.high - space.span.low) - bin_bits, 0)


cdef inline Bins* lay_out_bins(Workspace* space, int shift) noexcept nogil:
    cdef Bins* bins = space.bins
    bins.low, bins.shift = space.span.low, shift
    bins.n = ((space.span.high - bins.low) >> shift) + 1
    return bins


cdef inline void search_bins(Workspace* space, const NodeStats* node, Best* best, int shift) noexcept nogil:
    """Try the cuts between bins of 2**shift keys, which must number at most MAX_CUTS."""
    cdef Bins* bins = lay_out_bins(space, shift)
    cdef int place, rows = 0
    if node.form == TWO_CLASSES:
        kernels.bin_labels(space.keys, node.label_counts, node.n_rows, node.total.weight, bins, space.cuts)
    else:
        kernels.bin_moments(space.keys, node.moments, node.n_rows, bins, space.cuts)
    count_rows(space, node, shift, bins.n)
    if node.min_rows > 1:
        for place in range(bins.n):
            space.cell_rows[place], rows = rows, rows + space.cell_rows[place]
            space.cuts.rows[place] = rows
    choose_cut(space, node, best, bins.n - 1)


cdef inline void pair_promising(
    Workspace* space, const NodeStats* node, Best* best, const uint32_t* picked, int n_picked
) noexcept nogil:
    """Try each picked row's key as a cut: its left side is the earlier bins and part of its own."""
    cdef Key keys[MAX_PAIRED_ROWS]
    cdef Moment moments[MAX_PAIRED_ROWS]
    cdef const Bins* bins = space.bins
    cdef Cuts* cuts = space.cuts
    cdef Moment skipped[MAX_CUTS]
    cdef Moment gaps = Moment(weight=0, sum=0)
    cdef int i, word, place, last = 0
    cdef uint32_t marks
    for i in range(n_picked):
        keys[i] = cuts.key[i] = space.keys[picked[i]]
        moments[i] = moment_of(node, picked[i])
    cuts.n = n_picked
    kernels.pair_moments(keys, moments, n_picked, cuts)
    for word in range((bins.n + 31) >> 5):
        marks = bins.promising[word]
        while marks:
            place = 32 * word + lowest_bit(marks)
            marks &= marks - 1
            gaps.weight += bins.weight[place] - bins.weight[last]
            gaps.sum += bins.sum[place] - bins.sum[last]
            skipped[place], last = gaps, place + 1
    for i in range(n_picked):
        place = (keys[i] - bins.low) >> bins.shift
        cuts.weight[i] += skipped[place].weight
        cuts.left[i] += skipped[place].sum
    choose_cut(space, node, best, n_picked)


cdef inline void sort_promising(
    SumScan* scan, Workspace* space, const NodeStats* node, Best* best, const uint32_t* picked, int n_picked
) noexcept nogil:
    cdef const Bins* bins = space.bins
    cdef Item* items = space.items
    cdef Key low = bins.low
    cdef uint32_t key, next_key
    cdef int i, shift = bins.shift, place = -1
    for i in range(n_picked):
        items[i] = make_item(space.keys[picked[i]] - low, row_payload(scan, node, picked[i]))
    items = sort_items(items, space.spare_items, n_picked, space.span.high - low)

    start_scan(scan, space, node)
    for i in range(n_picked - 1):
        key, next_key = key_of(items[i]), key_of(items[i + 1])
        if <int>(key >> shift) != place:
            place = key >> shift
            scan.rows = space.cell_rows[place] if node.min_rows > 1 else 0
            if SumScan is TwoClassScan:
                scan.weight = <uint32_t>bins.weight[place]
                scan.ones = <uint32_t>((bins.weight[place] + bins.sum[place]) / 2)
            else:
                scan.weight, scan.sum = bins.weight[place], bins.sum[place]
        move_left(scan, node, payload_of(items[i]))
        note_cut(scan, space, node, best, low + key, (key != next_key) & (<int>(next_key >> shift) == place))
    finish_batch(scan, space, node, best)


cdef inline void search_by_bound(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    cdef TwoClassScan two_classes
    cdef MomentScan moments
    cdef int shift = coarse_shift(space, node, 2)
    cdef double lightest[2]
    lightest[0], lightest[1] = 1 / node.reach_up, 1 / node.reach_down
    search_bins(space, node, best, shift)
    cdef double floor = best.floor - node.tolerance
    if shift == 0 or not kernels.mark_promising_bins(
        space.bins, totals_of(node), lightest, max(screening_floor(node, floor), -1.0)
    ):
        return
    if node.n_log_n and not keep_promising_bins(space.bins, node, floor):
        return
    cdef uint32_t* picked = <uint32_t*>space.spare_items
    cdef int n_picked = kernels.pick(space.keys, node.n_rows, space.bins, picked)
    if n_picked <= MAX_PAIRED_ROWS and node.min_rows == 1:
        pair_promising(space, node, best, picked, n_picked)
    elif node.form == TWO_CLASSES:
        sort_promising(&two_classes, space, node, best, picked, n_picked)
    else:
        sort_promising(&moments, space, node, best, picked, n_picked)
