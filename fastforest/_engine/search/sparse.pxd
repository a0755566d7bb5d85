# cython: boundscheck=False, wraparound=False, cdivision=True
"""Keys from a sparse column.

Where few of a node's rows are stored, the rest are stood in for by one row for each slot, with the
totals that the stored rows leave. The usual strategies then search that small node.

The zeros stay together, so one side of every cut has stored rows alone. Those are mostly so few that, by Gini
or squared error, the column cannot win, and `may_beat` says so without reading its ranks.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, uint32_t

from fastforest._engine.data.sort cimport key_of, make_item, payload_of
from fastforest._engine.data.types cimport (
    ENTROPY, MANY_CLASSES, MOMENTS, OWN_ROWS, SQUARES, TWO_CLASSES, Column, Key, LabelCount, Moment,
    NodeStats, Row, Span, Workspace, moment_of, read_rank
)


cdef enum:
    # Looking a row up by bisection costs about as much as testing this many stored rows.
    STORED_PER_LOOKUP = 16


cdef inline Key rank_at(const Column* column, Py_ssize_t i) noexcept nogil:
    return read_rank(column.ranks, column.rank_bytes, i)


cdef inline Py_ssize_t bisect_stored(const Column* column, Py_ssize_t entry, Row row) noexcept nogil:
    """The last entry whose row is at most `row`, or else `entry`, where the search starts."""
    cdef Py_ssize_t left = column.n_stored - entry
    while left > 1:
        entry += (column.stored_rows[entry + left // 2] <= row) * (left // 2)
        left -= left // 2
    return entry


cdef inline Key rank_of_row(const Column* column, Row row) noexcept nogil:
    if not column.is_sparse:
        return rank_at(column, row)
    cdef Py_ssize_t entry = bisect_stored(column, 0, row)
    return rank_at(column, entry if column.n_stored and column.stored_rows[entry] == row else column.n_stored)


cdef inline int find_stored(Workspace* space, const NodeStats* node, const Column* column) noexcept nogil:
    """List the node's stored rows as items of (rank, place in the node), set the span, and count them."""
    cdef const uint32_t* stored = column.stored_rows
    cdef Py_ssize_t i, entry = 0
    cdef uint32_t place
    cdef int n_found = 0
    if column.n_stored <= STORED_PER_LOOKUP * <Py_ssize_t>node.n_rows:
        for entry in range(column.n_stored):
            place = node.places[stored[entry]] - node.first_place
            space.items[n_found] = make_item(entry, place)
            n_found += place < <uint32_t>node.n_rows
    else:
        for i in range(node.n_rows):
            entry = bisect_stored(column, entry, node.rows[i])
            space.items[n_found] = make_item(entry, i)
            n_found += stored[entry] == node.rows[i]

    cdef Key key = rank_at(column, column.n_stored)
    cdef Span span = Span(low=key, high=key) if n_found < node.n_rows else Span(low=INT32_MAX, high=0)
    for i in range(n_found):
        key = rank_at(column, key_of(space.items[i]))
        space.items[i] = make_item(key, payload_of(space.items[i]))
        span = Span(low=min(span.low, key), high=max(span.high, key))
    space.span = span
    return n_found


cdef inline void spread_keys(Workspace* space, int n_rows, const Column* column, int n_found) noexcept nogil:
    cdef Key zero = rank_at(column, column.n_stored)
    cdef int i
    for i in range(n_rows):
        space.keys[i] = zero
    for i in range(n_found):
        space.keys[payload_of(space.items[i])] = key_of(space.items[i])


cdef inline void shrink_moments(
    Workspace* space, const NodeStats* node, int n_found, NodeStats* small
) noexcept nogil:
    cdef Moment* moments = <Moment*>space.small_amounts
    cdef Moment rest = node.total
    cdef int i
    for i in range(n_found):
        moments[i] = moment_of(node, payload_of(space.items[i]))
        rest.weight -= moments[i].weight
        rest.sum -= moments[i].sum
    moments[n_found] = Moment(weight=max(rest.weight, DBL_EPSILON * node.total.weight), sum=rest.sum)
    small.form = MOMENTS
    small.moments = moments
    small.n_rows = n_found + 1


cdef inline void shrink_slots(
    Workspace* space, const NodeStats* node, int n_found, NodeStats* small
) noexcept nogil:
    cdef Py_ssize_t n_outputs = node.n_outputs, i, row, entry, slot
    cdef double* weights = space.small_weights
    cdef uint32_t* slots = space.small_slots
    cdef double* amounts = space.small_amounts
    cdef double* rest = amounts + n_found * n_outputs
    cdef double rest_weight = node.total.weight
    small.n_rows = n_found + (node.n_slots + n_outputs - 1) // n_outputs
    for slot in range((small.n_rows - n_found) * n_outputs):
        slots[n_found * n_outputs + slot] = slot if slot < node.n_slots else 0
        rest[slot] = node.slot_totals[slot] if slot < node.n_slots else 0
    for i in range(n_found):
        row = payload_of(space.items[i])
        if node.form == MANY_CLASSES:
            weights[i] = amounts[i] = node.label_counts[row] & 0xFFFF
            slots[i] = node.label_counts[row] >> 16
        else:
            weights[i] = node.weights[row]
            for entry in range(n_outputs):
                slots[i * n_outputs + entry] = node.slots[row * n_outputs + entry]
                amounts[i * n_outputs + entry] = node.amounts[row * n_outputs + entry]
        rest_weight -= weights[i]
        for entry in range(i * n_outputs, (i + 1) * n_outputs):
            rest[slots[entry]] -= amounts[entry]
    for i in range(n_found, small.n_rows):
        weights[i] = 0
    weights[n_found] = max(rest_weight, DBL_EPSILON * node.total.weight)
    if node.form == MANY_CLASSES:
        small.form = ENTROPY if node.n_log_n else SQUARES
    small.weights = weights
    small.slots = slots
    small.amounts = amounts


cdef inline void shrink_node(
    Workspace* space, const NodeStats* node, const Column* column, int n_found, NodeStats* small
) noexcept nogil:
    cdef int i
    small[0] = node[0]
    if node.form == TWO_CLASSES or node.form == MOMENTS:
        shrink_moments(space, node, n_found, small)
    elif node.form == OWN_ROWS:
        space.shrink(space, node, n_found, small)
    else:
        shrink_slots(space, node, n_found, small)
    small.hidden_rows = node.n_rows - small.n_rows
    for i in range(small.n_rows):
        space.keys[i] = key_of(space.items[i]) if i < n_found else rank_at(column, column.n_stored)


cdef inline bint gains_more(
    const NodeStats* node, double weight, double signed_weight, double gain
) noexcept nogil:
    """Whether a side of two classes with this moment gains more."""
    cdef double excess = signed_weight * node.total.weight - node.total.sum * weight
    return excess * excess > gain * node.total.weight * weight * (node.total.weight - weight)


cdef inline bint two_classes_may_gain(
    const NodeStats* node, const Column* column, double gain
) noexcept nogil:
    """The gain is convex in a side's two counts, so it is greatest with all or none of each class."""
    cdef uint32_t n_rows = node.n_rows, weight = 0, ones = 0, place
    cdef LabelCount label_count
    cdef Py_ssize_t entry
    for entry in range(column.n_stored):
        place = node.places[column.stored_rows[entry]] - node.first_place
        label_count = node.label_counts[min(place, n_rows)] & -<uint32_t>(place < n_rows)
        weight += label_count & 0xFFFF
        ones += label_count >> 16
    cdef double zeros = weight - ones
    return (
        gains_more(node, ones, ones, gain) | gains_more(node, zeros, -zeros, gain)
        | gains_more(node, weight, ones - zeros, gain) | (weight == node.total.weight)
    )


cdef inline bint rows_may_gain(const NodeStats* node, const Column* column, double gain) noexcept nogil:
    """A side explains no more than its rows' own squared error, scaled up for what the other side does."""
    cdef double per_weight = 1 / node.total.weight, weight = 0, error = 0, count, distance
    cdef Moment moment
    cdef uint32_t place
    cdef Py_ssize_t entry
    for entry in range(column.n_stored):
        place = node.places[column.stored_rows[entry]] - node.first_place
        if place >= <uint32_t>node.n_rows:
            continue
        if node.form == MOMENTS:
            moment = node.moments[place]
            count, distance = moment.weight, moment.sum / moment.weight - node.total.sum * per_weight
            error += count * distance * distance
        else:
            count = node.label_counts[place] & 0xFFFF
            distance = node.score - 2.0 * node.class_totals[node.label_counts[place] >> 16]
            error += count * (1 + distance * per_weight)
        weight += count
    return not (weight * per_weight < 0.5 and error <= gain * (1 - weight * per_weight))


cdef inline bint may_beat(const NodeStats* node, const Column* column, double floor) noexcept nogil:
    cdef double gain = floor - node.score - node.tolerance / 2
    if not (column.is_sparse and 0 < gain < INFINITY):
        return True
    if column.n_stored > STORED_PER_LOOKUP * <Py_ssize_t>node.n_rows:
        return True
    if node.form == TWO_CLASSES:
        return two_classes_may_gain(node, column, gain)
    return rows_may_gain(node, column, gain) if node.form == MOMENTS or node.form == MANY_CLASSES else True
