# cython: boundscheck=False, wraparound=False, cdivision=True
"""The abreast strategy: a tiny node's features searched together, one to a lane.

Most nodes are tiny. Taken one feature at a time, they leave the processor waiting on each step's result.
"""

from libc.stdint cimport uint32_t

from fastforest._engine.data.gather cimport read_rank
from fastforest._engine.data.types cimport (
    ABREAST, MANY_CLASSES, MAX_ABREAST_ROWS, MOMENTS, TWO_CLASSES, Abreast, Column, Moment, Summary
)
from fastforest._engine.search.vector cimport kernels


cdef inline bint can_go_abreast(const Summary* node) noexcept nogil:
    cdef bint has_kernel = node.form == TWO_CLASSES or node.form == MANY_CLASSES or node.form == MOMENTS
    return has_kernel and node.n_rows <= MAX_ABREAST_ROWS and not (node.constrained or node.directions)


cdef inline void search_abreast(
    const Summary* node, const Column** columns, int n_columns, Abreast* lanes
) noexcept nogil:
    cdef Moment moments[MAX_ABREAST_ROWS]
    cdef Py_ssize_t lane, i
    cdef uint32_t vote
    cdef const void* ranks
    cdef size_t rank_bytes
    for lane in range(n_columns):
        ranks, rank_bytes = columns[lane].ranks, columns[lane].rank_bytes
        for i in range(node.n_rows):
            lanes.keys[i * ABREAST + lane] = read_rank(ranks, rank_bytes, node.rows[i])
    lanes.n_rows = node.n_rows
    lanes.n_lanes = n_columns
    lanes.tolerance = node.tolerance
    if node.form == MANY_CLASSES:
        kernels.abreast_classes(lanes, node.votes, node.class_totals, node.n_slots, node.total.weight)
    elif node.form == MOMENTS:
        kernels.abreast_moments(lanes, node.moments, node.total, node.ridge)
    else:
        for i in range(node.n_rows):
            vote = node.votes[i]
            moments[i] = Moment(weight=vote & 0xFFFF, sum=<int>(2 * (vote >> 16)) - <int>(vote & 0xFFFF))
        kernels.abreast_moments(lanes, moments, node.total, 0)
