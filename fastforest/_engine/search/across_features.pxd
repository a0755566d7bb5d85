# cython: boundscheck=False, wraparound=False, cdivision=True
"""The strategy across features: a small node's features searched together, one to a lane.

Most nodes are small. Taken one feature at a time, they leave the processor waiting on each step's result.
"""

from libc.stdint cimport INT32_MIN, uint64_t

from fastforest._engine.data.random cimport substream
from fastforest._engine.data.types cimport (
    MANY_CLASSES, MAX_LANE_ROWS, TWO_CLASSES, Column, FeatureLanes, Key, Moment, NodeStats, Split, Workspace,
    read_rank, start_split, totals_of, two_class_moment
)
from fastforest._engine.search.cuts cimport is_allowed
from fastforest._engine.search.random_cut cimport draw_threshold
from fastforest._engine.simd.kernels cimport kernels


cdef inline void score_across_features(
    const NodeStats* node, const Column** columns, const int* features, bint at_random, FeatureLanes* lanes
) noexcept nogil:
    """Give each lane its best cut, or a random one. Those compare values, so that no rank has to be found."""
    cdef Moment moments[MAX_LANE_ROWS]
    cdef Py_ssize_t lane, i
    cdef Column column
    cdef uint64_t stream
    cdef Key rank
    lanes.n_rows = node.n_rows
    for lane in range(lanes.n_lanes):
        column = columns[lane][0]
        for i in range(node.n_rows):
            rank = read_rank(column.ranks, column.rank_bytes, node.rows[i])
            lanes.values[i][lane] = column.values[rank] if at_random else rank
    kernels.find_ranges(lanes)
    if node.form == TWO_CLASSES:
        for i in range(node.n_rows):
            moments[i] = two_class_moment(node.label_counts[i])
    cdef const Moment* row_moments = &moments[0] if node.form == TWO_CLASSES else node.moments
    if not at_random:
        kernels.across_moments(lanes, row_moments, totals_of(node), node.tolerance)
        return
    for lane in range(lanes.n_lanes):
        stream = substream(node.seed, features[lane])
        lanes.threshold[lane] = draw_threshold(&stream, lanes.low[lane], lanes.high[lane])
    if node.form == MANY_CLASSES:
        kernels.cut_classes(lanes, node.label_counts, node.class_totals, node.n_slots, node.total.weight)
    else:
        kernels.cut_moments(lanes, row_moments, totals_of(node))


cdef inline int write_sides(const FeatureLanes* lanes, int lane, Key* keys) noexcept nogil:
    """Give each row a key of 0 on the left and 1 on the right, and count those on the left."""
    cdef int n_left = lanes.n_rows, i
    for i in range(lanes.n_rows):
        keys[i] = lanes.values[i][lane] > lanes.threshold[lane]
        n_left -= keys[i]
    return n_left


cdef inline bint is_lane_allowed(
    Workspace* space, const NodeStats* node, const FeatureLanes* lanes, int lane
) noexcept nogil:
    space.first_cut = INT32_MIN
    return is_allowed(space, node, 0, lanes.weight[lane], write_sides(lanes, lane, space.keys))


cdef inline void take_lane(
    Workspace* space, const FeatureLanes* lanes, int lane, int feature, bint at_random, Split* split
) noexcept nogil:
    split[0] = start_split(feature, False)
    split.score = lanes.score[lane]
    if at_random:
        write_sides(lanes, lane, space.kept_keys)
        split.threshold, split.keys = lanes.threshold[lane], space.kept_keys
    else:
        split.key = <Key>lanes.threshold[lane]


cdef inline bint split_pair(
    const NodeStats* node, const Column* column, int feature, Split* split
) noexcept nogil:
    """Say whether a node's two rows have different known values, and write that split but for its score."""
    cdef Key one = read_rank(column.ranks, column.rank_bytes, node.rows[0])
    cdef Key other = read_rank(column.ranks, column.rank_bytes, node.rows[1])
    split[0] = start_split(feature, False)
    split.key = min(one, other)
    return one != other and max(one, other) != column.n_values
