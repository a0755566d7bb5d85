"""The sorted scan: the best cut of one feature in one node, with incremental Gini and entropy counts.

The rows are sorted by their keys, which are the feature's ranks. They then move to the left side one by one.
Each move updates the counts in constant time, and each change of key is a candidate cut.
Every strategy in `_engine/search` finds the cut that this scan would.
"""

from libc.stdint cimport int64_t, uint32_t

from fastforest._engine.data.sort cimport is_gap, key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    ENTROPY, MANY_CLASSES, MOMENTS, SQUARES, TWO_CLASSES, Item, Key, LabelCount, n_log_n
)
from fastforest._engine.search.cuts cimport side_terms
from fastforest._engine.search.scans cimport (
    EntropyScan, GiniScan, MomentScan, Scan, TwoClassScan, finish_batch, move_left, note_cut, row_payload,
    start_scan
)
from fastforest._engine.search.sweep cimport (
    ChildStats, add_amounts, child_mean, entropy_term, sweep_by_count, sweep_in_order
)


cdef int n
for n in range(N_TABLED):
    n_log_n_table[n] = n_log_n(n)


cdef inline void move_class_left(
    GiniScan* scan, const NodeStats* node, LabelCount label_count
) noexcept nogil:
    """Gini's counts. (n + c)² - n² = c(2n + c), so a move costs the same for any number of classes."""
    cdef uint32_t label = label_count >> 16
    cdef int64_t count = label_count & 0xFFFF
    cdef int64_t left = scan.left[label], right = node.class_totals[label] - left
    scan.left_squares += count * (2 * left + count)
    scan.right_squares -= count * (2 * right - count)
    scan.left[label] += count
    scan.weight += count
    scan.rows += 1


cdef inline void move_class_terms(
    EntropyScan* scan, const NodeStats* node, LabelCount label_count
) noexcept nogil:
    """Entropy's counts. Only the moved class's n log n changes."""
    cdef uint32_t label = label_count >> 16, count = label_count & 0xFFFF
    scan.left[label] += count
    cdef double terms = side_terms(node, scan.left[label], node.class_totals[label])
    scan.terms += terms - scan.class_terms[label]
    scan.class_terms[label] = terms
    scan.weight += count
    scan.rows += 1


cdef inline void scan_in_order(
    Scan* scan, Workspace* space, const NodeStats* node, Best* best
) noexcept nogil:
    """Move the rows left one by one, and note a cut wherever the key changes."""
    cdef Key low = space.span.low
    cdef Item* items = space.items
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        items[i] = make_item(space.keys[i] - low, row_payload(scan, node, i))
    items = sort_items(items, space.spare_items, node.n_rows, space.span.high - low)

    start_scan(scan, space, node)
    for i in range(node.n_rows - 1):
        if Scan is GiniScan:
            move_class_left(scan, node, payload_of(items[i]))
        elif Scan is EntropyScan:
            move_class_terms(scan, node, payload_of(items[i]))
        else:
            move_left(scan, node, payload_of(items[i]))
        note_cut(scan, space, node, best, low + key_of(items[i]), is_gap(items, i + 1))
    finish_batch(scan, space, node, best)


cdef inline void add_square(ChildStats* child, uint32_t slot, double amount) noexcept nogil:
    """Gini's counts for any weights or several outputs, which are swept from each end."""
    child.terms += amount * (2 * child.sums[slot] + amount)
    child.sums[slot] += amount


cdef inline void add_row_squares(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    add_amounts(child, node, i, add_square)


cdef inline double squares_score(const ChildStats* child, const NodeStats* _node) noexcept nogil:
    return child.terms / child.weight


cdef inline void add_entropy(ChildStats* child, uint32_t slot, double amount) noexcept nogil:
    """Entropy's counts likewise, and for ID3 and C4.5."""
    child.sums[slot] += amount
    cdef double term = entropy_term(child, child.sums[slot])
    child.terms += term - child.slot_terms[slot]
    child.slot_terms[slot] = term


cdef inline void add_row_entropy(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    add_amounts(child, node, i, add_entropy)


cdef inline double entropy_score(const ChildStats* child, const NodeStats* node) noexcept nogil:
    return child.terms - node.n_outputs * entropy_term(child, child.weight)


cdef void sweep_slots(Workspace* space, const NodeStats* node, Best* best, bint by_count) noexcept nogil:
    """Scan rows that have amounts in slots. `by_count` moves a bin of rows at a time, and needs no sort."""
    cdef ChildStats child
    if node.form == ENTROPY:
        child.table, child.table_end = n_log_n_table, N_TABLED if node.whole_weights else 0
        if by_count:
            sweep_by_count(&child, space, node, best, add_entropy, entropy_score)
        else:
            sweep_in_order(&child, space, node, best, add_row_entropy, entropy_score, child_mean, NULL)
    elif node.form != SQUARES:
        space.sweep(space, node, best, by_count)
    elif by_count:
        sweep_by_count(&child, space, node, best, add_square, squares_score)
    else:
        sweep_in_order(&child, space, node, best, add_row_squares, squares_score, child_mean, NULL)


cdef void search_sorted(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    cdef TwoClassScan two_classes
    cdef GiniScan gini
    cdef EntropyScan entropy
    cdef MomentScan moments
    if node.form == TWO_CLASSES:
        scan_in_order(&two_classes, space, node, best)
    elif node.form == MANY_CLASSES and node.n_log_n:
        scan_in_order(&entropy, space, node, best)
    elif node.form == MANY_CLASSES:
        scan_in_order(&gini, space, node, best)
    elif node.form == MOMENTS:
        scan_in_order(&moments, space, node, best)
    else:
        sweep_slots(space, node, best, False)
