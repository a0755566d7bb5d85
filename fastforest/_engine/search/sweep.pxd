# cython: boundscheck=False, wraparound=False, cdivision=True
"""The sort and count strategies for any criterion that can score one child of a cut.

A child only ever gains rows. Taking rows from a total would leave a light child with the rounding errors
of a heavy one. So there is a sweep from each end, and a cut's score is the sum of two proxy scores.

The sweeps are inline and their callers name the functions that they pass, so the C compiler makes a copy
for each criterion, with no call for a row.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.data.sort cimport is_gap, key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport Best, Inlined, Item, Key, NodeStats, Workspace, n_log_n
from fastforest._engine.parallel cimport should_stop
from fastforest._engine.search.cuts cimport count_rows, is_allowed, is_monotonic, offer


cdef enum:
    # A slow criterion looks for Ctrl-C after this many rows, which take about a millisecond for each output.
    SLOW_ROWS = 4096


cdef struct ChildStats:
    double weight
    double* sums  # by slot
    double terms  # a running sum over the slots, for a criterion that keeps one
    double* slot_terms
    void* memory  # the criterion's `child_bytes` for each row and output, zeroed
    const double* table  # n log n, for whole numbers below `table_end`
    double table_end


ctypedef void (*AddAmount)(ChildStats* child, uint32_t slot, double amount) noexcept nogil
ctypedef void (*AddRow)(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil
ctypedef double (*Measure)(const ChildStats* child, const NodeStats* node) noexcept nogil
ctypedef double (*BreakTie)(const ChildStats* left, const NodeStats* node, double score) noexcept nogil


cdef inline double entropy_term(const ChildStats* child, double n) noexcept nogil:
    return child.table[<int>n] if n < child.table_end else n_log_n(n)


cdef inline void empty_child(ChildStats* child, Workspace* space, const NodeStats* node) noexcept nogil:
    child.weight = child.terms = 0
    child.sums = space.slot_sums
    child.slot_terms = child.sums + node.n_slots
    memset(child.sums, 0, 2 * node.n_slots * sizeof(double))
    if space.child_bytes:
        child.memory = memset(space.child_memory, 0, space.child_bytes * node.n_rows * node.n_outputs)


cdef inline void add_amounts(
    ChildStats* child, const NodeStats* node, Py_ssize_t i, AddAmount add_amount
) noexcept nogil:
    """Add the node's row i."""
    cdef const uint32_t* slots = node.slots + i * node.n_outputs
    cdef const double* amounts = node.amounts + i * node.n_outputs
    cdef Py_ssize_t output
    child.weight += node.weights[i]
    for output in range(node.n_outputs):
        add_amount(child, slots[output], amounts[output])


cdef inline double child_mean(const ChildStats* child, const NodeStats* _node) noexcept nogil:
    """What a monotonic constraint is about, before the node's centre and scale."""
    return child.sums[0] / child.weight


cdef inline bint is_interrupted(const Workspace* space, const NodeStats* node, size_t row) noexcept nogil:
    return row % SLOW_ROWS == 0 and node.watch != NULL and should_stop(node.watch, space.thread)


cdef inline Inlined sweep_in_order(
    ChildStats* child, Workspace* space, const NodeStats* node, Best* best, AddRow add_row,
    Measure proxy_score, Measure child_value, BreakTie break_tie
) noexcept nogil:
    """The sort strategy: add the rows once from the right, then from the left. `break_tie` may be NULL."""
    cdef Key low = space.span.low, key
    cdef Item* items = space.items
    cdef Py_ssize_t i
    cdef double score
    for i in range(node.n_rows):
        items[i] = make_item(space.keys[i] - low, i)
    items = sort_items(items, space.spare_items, node.n_rows, space.span.high - low)
    cdef double* right_scores = <double*>(space.spare_items if items == space.items else space.items)

    empty_child(child, space, node)
    for i in range(node.n_rows - 1, 0, -1):
        if is_interrupted(space, node, i):
            return
        add_row(child, node, payload_of(items[i]))
        if is_gap(items, i):
            right_scores[i] = proxy_score(child, node)
            if space.monotonic_cst:
                space.right_values[i] = child_value(child, node)

    empty_child(child, space, node)
    for i in range(1, node.n_rows):
        if is_interrupted(space, node, i):
            return
        add_row(child, node, payload_of(items[i - 1]))
        key = low + key_of(items[i - 1])
        if not (is_gap(items, i) and is_allowed(space, node, key, child.weight, i)):
            continue
        if node.min_gap and not space.values[key] + node.min_gap < space.values[low + key_of(items[i])]:
            continue
        space.n_allowed += 1
        score = proxy_score(child, node) + right_scores[i]
        if break_tie:
            score = break_tie(child, node, score)
        if score > best.floor and (
            not space.monotonic_cst
            or is_monotonic(space, node, child_value(child, node), space.right_values[i])
        ):
            offer(best, node, key, score)


# A bin holds these, and then an amount for each slot.
cdef enum:
    BIN_WEIGHT
    RIGHT_SCORE  # of the bins after it
    RIGHT_MEAN
    FIRST_AMOUNT


cdef inline size_t swept_bin_bytes(const NodeStats* node) noexcept nogil:
    return (FIRST_AMOUNT + node.n_slots) * sizeof(double)


cdef inline void add_bin(
    ChildStats* child, const NodeStats* node, const double* cell, AddAmount add_amount
) noexcept nogil:
    cdef int slot
    child.weight += cell[<int>BIN_WEIGHT]
    for slot in range(node.n_slots):
        add_amount(child, slot, cell[FIRST_AMOUNT + slot])


cdef inline Inlined sweep_by_count(
    ChildStats* child, Workspace* space, const NodeStats* node, Best* best, AddAmount add_amount,
    Measure proxy_score
) noexcept nogil:
    """The count strategy: add a bin for each key once from the right, then from the left."""
    cdef int low = space.span.low, n_bins = space.span.high - low + 1, place, left_rows = 0
    cdef Key key
    cdef Py_ssize_t i, entry, stride = FIRST_AMOUNT + node.n_slots
    cdef double* cells = <double*>space.cells
    cdef double* cell
    cdef double score, right_mean
    memset(cells, 0, n_bins * swept_bin_bytes(node))
    for i in range(node.n_rows):
        cell = cells + (space.keys[i] - low) * stride
        cell[<int>BIN_WEIGHT] += node.weights[i]
        for entry in range(i * node.n_outputs, (i + 1) * node.n_outputs):
            cell[FIRST_AMOUNT + node.slots[entry]] += node.amounts[entry]
    count_rows(space, node, 0, n_bins)

    empty_child(child, space, node)
    add_bin(child, node, cells + (n_bins - 1) * stride, add_amount)
    for place in range(n_bins - 2, -1, -1):
        cell = cells + place * stride
        if cell[<int>BIN_WEIGHT] > 0:
            cell[<int>RIGHT_SCORE] = proxy_score(child, node)
            if space.monotonic_cst:
                cell[<int>RIGHT_MEAN] = child_mean(child, node)
            add_bin(child, node, cell, add_amount)

    empty_child(child, space, node)
    for place in range(n_bins - 1):
        cell = cells + place * stride
        if cell[<int>BIN_WEIGHT] > 0:
            add_bin(child, node, cell, add_amount)
            if node.min_rows > 1:
                left_rows += space.cell_rows[place]
            key = low + place
            if not is_allowed(space, node, key, child.weight, left_rows):
                continue
            space.n_allowed += 1
            score = proxy_score(child, node) + cell[<int>RIGHT_SCORE]
            if score > best.floor:
                right_mean = cell[<int>RIGHT_MEAN]
                if not space.monotonic_cst or is_monotonic(space, node, child_mean(child, node), right_mean):
                    offer(best, node, key, score)


cdef inline void add_to_sum(ChildStats* child, uint32_t slot, double amount) noexcept nogil:
    child.sums[slot] += amount


cdef inline void add_row_to_sums(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    add_amounts(child, node, i, add_to_sum)


cdef inline void sweep_sums(
    Workspace* space, const NodeStats* node, Best* best, bint by_count, Measure proxy_score
) noexcept nogil:
    """The whole sweep of a criterion whose proxy score reads only a child's weight and sums."""
    cdef ChildStats child
    if by_count:
        sweep_by_count(&child, space, node, best, add_to_sum, proxy_score)
    else:
        sweep_in_order(&child, space, node, best, add_row_to_sums, proxy_score, child_mean, NULL)
