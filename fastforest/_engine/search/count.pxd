# cython: boundscheck=False, wraparound=False, cdivision=True
"""Two strategies that need no sort.

Count: a histogram by key is already in order. All pairs: compare every row with a vector of cuts at a time.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastforest._engine.data.types cimport (
    MANY_CLASSES, MAX_CUTS, MAX_PAIRED_CLASSES, PADDING, SQUARES, TWO_CLASSES, Best, Cuts, Key, LabelCount,
    Moment, NodeStats, Workspace, has_label_counts, has_slots
)
from fastforest._engine.search.bound cimport search_bins
from fastforest._engine.search.cuts cimport count_rows, side_terms
from fastforest._engine.search.scans cimport (
    ClassScan, EntropyScan, GiniScan, MomentScan, Scan, TwoClassScan, choose_cut, finish_batch, note_cut,
    start_scan
)
from fastforest._engine.search.sweep cimport swept_bin_bytes
from fastforest._engine.simd.kernels cimport Classes, Slots, classes_of, kernels


cdef inline size_t bin_bytes(const NodeStats* node) noexcept nogil:
    if has_slots(node):
        return swept_bin_bytes(node)
    if node.form == TWO_CLASSES:
        return sizeof(uint64_t)  # the weight, with that of class 1 above it
    return node.n_slots * sizeof(uint32_t) if node.form == MANY_CLASSES else sizeof(Moment)


cdef inline void fill_bins(Scan* scan, Workspace* space, const NodeStats* node, int n_bins) noexcept nogil:
    cdef const Key* keys = space.keys
    cdef const LabelCount* label_counts = node.label_counts
    cdef void* cells = space.cells
    cdef Key low = space.span.low
    cdef size_t place, n_classes = node.n_slots
    cdef Py_ssize_t i, n_rows = node.n_rows
    cdef Moment row
    cdef Moment* cell
    memset(cells, 0, n_bins * bin_bytes(node))
    for i in range(n_rows):
        place = <uint32_t>(keys[i] - low)
        if Scan is TwoClassScan:
            (<uint64_t*>cells)[place] += (label_counts[i] & 0xFFFF) | <uint64_t>(label_counts[i] >> 16) << 32
        elif Scan in ClassScan:
            (<uint32_t*>cells)[place * n_classes + (label_counts[i] >> 16)] += label_counts[i] & 0xFFFF
        else:
            row = node.moments[i]
            cell = <Moment*>cells + place
            cell.weight += row.weight
            cell.sum += row.sum
    count_rows(space, node, 0, n_bins)


cdef inline bint move_bin_left(Scan* scan, Workspace* space, const NodeStats* node, int place) noexcept nogil:
    """Move a whole bin, and say whether it held anything."""
    cdef uint64_t both
    cdef Moment cell
    cdef const uint32_t* counts
    cdef uint32_t left, right, weight = 0
    cdef int64_t left_squares = 0, right_squares = 0
    cdef int label
    if node.min_rows > 1:
        scan.rows += space.cell_rows[place]
    if Scan is TwoClassScan:
        both = (<uint64_t*>space.cells)[place]
        scan.weight += <uint32_t>both
        scan.ones += both >> 32
        return both != 0
    elif Scan is GiniScan:
        counts = <uint32_t*>space.cells + place * node.n_slots
        for label in range(node.n_slots):
            left = scan.left[label] + counts[label]
            right = node.class_totals[label] - left
            scan.left[label] = left
            weight += counts[label]
            left_squares += <uint64_t>left * left
            right_squares += <uint64_t>right * right
        scan.weight += weight
        scan.left_squares = left_squares
        scan.right_squares = right_squares
        return weight != 0
    elif Scan is EntropyScan:
        counts = <uint32_t*>space.cells + place * node.n_slots
        for label in range(node.n_slots):
            scan.left[label] += counts[label]
            weight += counts[label]
        scan.weight += weight
        if weight:
            scan.terms = 0
            for label in range(node.n_slots):
                scan.terms += side_terms(node, scan.left[label], node.class_totals[label])
        return weight != 0
    else:
        cell = (<Moment*>space.cells)[place]
        scan.weight += cell.weight
        scan.sum += cell.sum
        return cell.weight > 0


cdef inline void scan_bins(Scan* scan, Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    """Count the rows by key, and try the cuts between the bins."""
    cdef int n_bins = space.span.high - space.span.low + 1, place
    cdef bint filled
    fill_bins(scan, space, node, n_bins)
    start_scan(scan, space, node)
    for place in range(n_bins - 1):
        filled = move_bin_left(scan, space, node, place)
        note_cut(scan, space, node, best, space.span.low + place, filled)
    finish_batch(scan, space, node, best)


cdef inline bint fits_lanes(const NodeStats* node) noexcept nogil:
    """Whether the node's label counts, and their squares, fit 32-bit lanes and the table of n log n."""
    return has_label_counts(node) and node.total.weight < 1 << 15 and node.n_slots <= MAX_PAIRED_CLASSES


cdef inline bint can_count_in_lanes(const Workspace* space, const NodeStats* node) noexcept nogil:
    return space.span.high - space.span.low < MAX_CUTS and fits_lanes(node) and node.min_rows == 1


cdef inline void search_by_count(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    """For label counts and moments. Slots are counted by `sweep_slots`."""
    cdef TwoClassScan two_classes
    cdef GiniScan gini
    cdef EntropyScan entropy
    cdef MomentScan moments
    cdef Classes classes = classes_of(node)
    if can_count_in_lanes(space, node):
        kernels.count_labels(
            space.keys, node.label_counts, node.n_rows, space.span,
            &classes if node.form == MANY_CLASSES else NULL, space.cells, space.cuts,
        )
        choose_cut(space, node, best, space.cuts.n)
    elif node.form == TWO_CLASSES:
        scan_bins(&two_classes, space, node, best)
    elif node.form == MANY_CLASSES and node.n_log_n:
        scan_bins(&entropy, space, node, best)
    elif node.form == MANY_CLASSES:
        scan_bins(&gini, space, node, best)
    elif space.span.high - space.span.low < MAX_CUTS:
        search_bins(space, node, best, 0)
    else:
        scan_bins(&moments, space, node, best)


cdef inline int count_paired_cuts(const Workspace* space, const NodeStats* node) noexcept nogil:
    """The cuts are either the rows' own keys or every key in the span, whichever are fewer."""
    return min(node.n_rows, space.span.high - space.span.low)


cdef inline void search_all_pairs(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    cdef Cuts* cuts = space.cuts
    cdef const Key* keys = space.keys
    cdef Key low = space.span.low
    cdef Classes classes
    cdef Slots slots
    cdef int n_cuts = count_paired_cuts(space, node), first = 0, c, i, left_rows
    while first < n_cuts:
        if n_cuts == node.n_rows:
            memcpy(&cuts.key[first], &keys[first], PADDING * sizeof(Key))
        else:
            for c in range(PADDING):
                cuts.key[first + c] = low + first + c
        first += PADDING
    cuts.n = n_cuts

    if node.form == TWO_CLASSES:
        kernels.pair_two_classes(keys, node.label_counts, node.n_rows, cuts)
    elif node.form == MANY_CLASSES:
        classes = classes_of(node)
        kernels.pair_classes(keys, node.label_counts, node.n_rows, &classes, cuts)
    elif node.form == SQUARES:
        slots = Slots(node.weights, node.slots, node.amounts, node.slot_totals, node.n_outputs, node.n_slots)
        kernels.pair_slots(keys, node.n_rows, &slots, cuts)
    else:
        kernels.pair_moments(keys, node.moments, node.n_rows, cuts)
    if node.min_rows > 1:
        for c in range(n_cuts):
            left_rows = 0
            for i in range(node.n_rows):
                left_rows += keys[i] <= cuts.key[c]
            cuts.rows[c] = left_rows
    choose_cut(space, node, best, n_cuts)
