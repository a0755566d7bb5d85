# cython: boundscheck=False, wraparound=False, cdivision=True
"""The count strategy: a histogram by key is already in order."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastforest._engine.data.types cimport (
    MAX_CUTS, MAX_PAIRED_CLASSES, MOMENTS, Best, Key, LabelCount, Moment, NodeStats, Workspace
)
from fastforest._engine.search.cuts cimport count_rows
from fastforest._engine.search.entropy cimport side_terms
from fastforest._engine.search.scans cimport (
    ClassScan, EntropyScan, GiniScan, Scan, TwoClassScan, choose_cut, finish_batch, note_cut, start_scan
)
from fastforest._engine.search.vector cimport Classes, classes_of, kernels


cdef inline size_t bin_bytes(Scan* scan, const NodeStats* node) noexcept nogil:
    if Scan is TwoClassScan:
        return sizeof(uint64_t)  # the weight, with that of class 1 above it
    elif Scan in ClassScan:
        return node.n_slots * sizeof(uint32_t)
    else:
        return sizeof(Moment)


cdef inline void fill_bins(Scan* scan, Workspace* space, const NodeStats* node, int n_bins) noexcept nogil:
    cdef const Key* keys = space.keys
    cdef const LabelCount* label_counts = node.label_counts
    cdef void* cells = space.cells
    cdef Key low = space.span.low
    cdef size_t place, n_classes = node.n_slots
    cdef Py_ssize_t i, n_rows = node.n_rows
    cdef Moment row
    cdef Moment* cell
    memset(cells, 0, n_bins * bin_bytes(scan, node))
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


cdef inline void scan_bins(
    Scan* scan, Workspace* space, const NodeStats* node, Best* best, int n_bins
) noexcept nogil:
    """Try the cuts between bins."""
    cdef int place
    cdef bint filled
    start_scan(scan, space, node)
    for place in range(n_bins - 1):
        filled = move_bin_left(scan, space, node, place)
        note_cut(scan, space, node, best, space.span.low + place, filled)
    finish_batch(scan, space, node, best)


cdef inline bint fits_lanes(const NodeStats* node) noexcept nogil:
    """Whether the node's label counts, and their squares, fit 32-bit lanes and the table of n log n."""
    return node.form != MOMENTS and node.total.weight < 1 << 15 and node.n_slots <= MAX_PAIRED_CLASSES


cdef inline bint can_count_in_lanes(const Workspace* space, const NodeStats* node) noexcept nogil:
    return space.span.high - space.span.low < MAX_CUTS and fits_lanes(node) and node.min_rows == 1


cdef inline void search_by_count(
    Scan* scan, Workspace* space, const NodeStats* node, Best* best
) noexcept nogil:
    cdef int n_bins = space.span.high - space.span.low + 1
    cdef Classes classes
    cdef const Classes* many_classes = NULL
    if Scan in ClassScan:
        classes, many_classes = classes_of(node), &classes
    if can_count_in_lanes(space, node):
        kernels.count_labels(
            space.keys, node.label_counts, node.n_rows, space.span, many_classes, space.cells, space.cuts
        )
        choose_cut(space, node, best, space.cuts.n)
        return
    fill_bins(scan, space, node, n_bins)
    scan_bins(scan, space, node, best, n_bins)
