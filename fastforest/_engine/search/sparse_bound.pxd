# cython: boundscheck=False, wraparound=False, cdivision=True
"""The most that any cut of a sparse column can score, by Gini or squared error.

The zeros stay together, so one side of every cut holds stored rows alone. Those are mostly so few that
the column cannot win, and its ranks need not be read.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from fastforest._engine.data.types cimport (
    MANY_CLASSES, MOMENTS, TWO_CLASSES, Column, LabelCount, Moment, NodeStats
)
from fastforest._engine.search.sparse cimport STORED_PER_LOOKUP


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
    if node.n_log_n or not (column.is_sparse and 0 < gain < INFINITY):  # the bounds are not for entropy
        return True
    if column.n_stored > STORED_PER_LOOKUP * <Py_ssize_t>node.n_rows:
        return True
    if node.form == TWO_CLASSES:
        return two_classes_may_gain(node, column, gain)
    return rows_may_gain(node, column, gain) if node.form == MOMENTS or node.form == MANY_CLASSES else True
