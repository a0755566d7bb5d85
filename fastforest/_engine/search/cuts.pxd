# cython: boundscheck=False, wraparound=False, cdivision=True
"""Choosing among candidate cuts: ties and limits are the same for every strategy."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.data.types cimport Best, Key, NodeStats, Workspace


cdef inline bint is_allowed(
    const Workspace* space, const NodeStats* node, Key key, double left_weight, int left_rows
) noexcept nogil:
    if node.hidden_rows and key >= space.keys[node.n_rows - 1]:
        left_rows += node.hidden_rows
    cdef bint enough_rows = min(left_rows, node.n_rows + node.hidden_rows - left_rows) >= node.min_rows
    cdef bint enough_weight = min(left_weight, node.total.weight - left_weight) >= node.min_weight
    return (key >= space.first_cut) & (enough_rows | (node.min_rows == 1)) & enough_weight


cdef inline bint is_monotonic(
    const Workspace* space, const NodeStats* node, double left_mean, double right_mean
) noexcept nogil:
    cdef double left = node.centre + node.scale * left_mean, right = node.centre + node.scale * right_mean
    return (
        (right - left) * space.monotonic_cst >= -node.value_tolerance
        and min(left, right) >= node.least_value - node.value_tolerance
        and max(left, right) <= node.greatest_value + node.value_tolerance
    )


cdef inline void offer(Best* best, const NodeStats* node, Key key, double score) noexcept nogil:
    """Take a cut that scores above the floor, unless it only ties with one of lower key."""
    if best.found and key > best.key and score <= best.score + node.tolerance:
        return
    best.found = True
    best.key = key
    best.score = score
    best.floor = score - node.tolerance


cdef inline void count_rows(Workspace* space, const NodeStats* node, int shift, int n_bins) noexcept nogil:
    cdef Py_ssize_t i
    cdef Key low = space.span.low
    if node.min_rows > 1:
        memset(space.cell_rows, 0, n_bins * sizeof(uint32_t))
        for i in range(node.n_rows):
            space.cell_rows[(space.keys[i] - low) >> shift] += 1
