# cython: boundscheck=False, wraparound=False, cdivision=True
"""The strategy across features: a tiny node's features searched together, one to a lane.

Most nodes are tiny. Taken one feature at a time, they leave the processor waiting on each step's result.
"""

from fastforest._engine.data.logarithms cimport N_TABLED
from fastforest._engine.data.types cimport (
    FEATURE_LANES, MANY_CLASSES, MAX_TINY_ROWS, MOMENTS, TWO_CLASSES, Column, FeatureLanes, Moment, NodeStats,
    read_rank, two_class_moment
)
from fastforest._engine.search.vector cimport Classes, classes_of, kernels


cdef inline bint can_go_across_features(const NodeStats* node) noexcept nogil:
    cdef bint has_kernel = node.form == TWO_CLASSES or node.form == MANY_CLASSES or node.form == MOMENTS
    if node.n_log_n and not (node.whole_weights and node.total.weight < N_TABLED):
        return False
    return has_kernel and node.n_rows <= MAX_TINY_ROWS and not (node.constrained or node.monotonic_cst)


cdef inline void search_across_features(
    const NodeStats* node, const Column** columns, int n_columns, FeatureLanes* lanes
) noexcept nogil:
    cdef Moment moments[MAX_TINY_ROWS]
    cdef Py_ssize_t lane, i
    cdef const void* ranks
    cdef size_t rank_bytes
    cdef Classes classes
    for lane in range(n_columns):
        ranks, rank_bytes = columns[lane].ranks, columns[lane].rank_bytes
        for i in range(node.n_rows):
            lanes.keys[i * FEATURE_LANES + lane] = read_rank(ranks, rank_bytes, node.rows[i])
    lanes.n_rows = node.n_rows
    lanes.n_lanes = n_columns
    lanes.tolerance = node.tolerance
    if node.form == MANY_CLASSES:
        classes = classes_of(node)
        kernels.across_classes(lanes, node.label_counts, &classes, node.total.weight)
    elif node.form == MOMENTS:
        kernels.across_moments(lanes, node.moments, node.total, node.ridge, node.n_log_n)
    else:
        for i in range(node.n_rows):
            moments[i] = two_class_moment(node.label_counts[i])
        kernels.across_moments(lanes, moments, node.total, 0, node.n_log_n)
