# cython: boundscheck=False, wraparound=False, cdivision=True
"""The strategy of random features: a small node's random cuts scored together, a feature to a lane.

The lanes hold values and not ranks, so no threshold's rank has to be found.
"""

from libc.stdint cimport INT32_MIN, uint64_t

from fastforest._engine.data.random cimport substream
from fastforest._engine.data.types cimport MANY_CLASSES, MOMENTS, Column, Key, NodeStats, Workspace, read_rank
from fastforest._engine.search.cuts cimport is_allowed
from fastforest._engine.search.random_cut cimport can_score_one_cut, draw_threshold
from fastforest._engine.search.vector cimport MAX_RANDOM_ROWS, RandomLanes, kernels


cdef inline bint can_cut_across_features(const NodeStats* node) noexcept nogil:
    cdef bint has_kernel = can_score_one_cut(node) and node.n_log_n == NULL
    return node.n_rows <= MAX_RANDOM_ROWS and has_kernel and not node.monotonic_cst


cdef inline void cut_across_features(
    const NodeStats* node, const Column* columns, const int* features, int n_features, RandomLanes* lanes
) noexcept nogil:
    cdef Py_ssize_t lane, i
    cdef Column column
    cdef uint64_t stream
    for lane in range(n_features):
        column = columns[features[lane]]
        for i in range(node.n_rows):
            lanes.values[i][lane] = column.values[read_rank(column.ranks, column.rank_bytes, node.rows[i])]
    lanes.n_rows, lanes.n_lanes = node.n_rows, n_features
    kernels.find_ranges(lanes)
    for lane in range(n_features):
        stream = substream(node.seed, features[lane])
        lanes.threshold[lane] = draw_threshold(&stream, lanes.low[lane], lanes.high[lane])
    if node.form == MANY_CLASSES:
        kernels.cut_classes(lanes, node.label_counts, node.class_totals, node.n_slots, node.total.weight)
    elif node.form == MOMENTS:
        kernels.cut_moments(lanes, node.moments, NULL, node.total, node.ridge)
    else:
        kernels.cut_moments(lanes, NULL, node.label_counts, node.total, 0)


cdef inline int write_sides(const RandomLanes* lanes, int lane, Key* keys) noexcept nogil:
    """Give each row a key of 0 on the left and 1 on the right, and count those on the left."""
    cdef int n_left = lanes.n_rows, i
    for i in range(lanes.n_rows):
        keys[i] = lanes.values[i][lane] > lanes.threshold[lane]
        n_left -= keys[i]
    return n_left


cdef inline bint is_lane_allowed(
    Workspace* space, const NodeStats* node, const RandomLanes* lanes, int lane
) noexcept nogil:
    space.first_cut = INT32_MIN
    return is_allowed(space, node, 0, lanes.weight[lane], write_sides(lanes, lane, space.keys))
