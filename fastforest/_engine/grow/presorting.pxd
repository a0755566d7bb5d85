# cython: boundscheck=False, wraparound=False, cdivision=True
"""Where a tree takes up the presorted strategy, and how its lanes' cuts become a node's split."""

from libc.float cimport DBL_MAX
from libc.math cimport NAN
from libc.string cimport memcpy

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.sort cimport bit_length
from fastforest._engine.data.types cimport PADDING, Column, Key, NodeStats, Parts, Row, read_rank
from fastforest._engine.grow.growth cimport Segment, TreeGrower, lies_in
from fastforest._engine.search.presorted cimport (
    clear_spare_lanes, has_missing_rows, lane_entries, lane_varies, mark_sides, part_lanes, part_marked_rows,
    scan_node, sort_lane, turn_to_node
)
from fastforest._engine.search.presorted_types cimport Entries, Presorted
from fastforest._splitter cimport BEATEN, CONSTANT, FOUND, Outcome, Split, partition_rows, presorted_scan


cdef enum:
    # Sorting pays if this many levels of nodes are to come.
    MIN_PRESORTED_LEVELS = 4
    # Every lane is scanned and parted, so a node must want at least one feature in this many.
    LANES_PER_WANTED = 2


cdef inline void assign_lanes(TreeGrower* grower) noexcept nogil:
    """Give a lane to each feature of a new tree whose order lasts."""
    cdef Presorted* presorted = &grower.presorted
    cdef int i, feature
    presorted.start = presorted.stop = presorted.n_lanes = 0
    presorted.entries = NULL
    if presorted.most_rows == 0:
        return
    for feature in range(grower.config.n_features):
        presorted.lanes[feature] = -1
    for i in range(grower.config.pool_size):
        feature = grower.features[i]
        if grower.config.columns[feature].n_levels and not grower.orderings[feature].codes:
            continue
        if presorted.lanes[feature] < 0:  # a pool may hold a column twice
            presorted.lanes[feature], presorted.features[presorted.n_lanes] = presorted.n_lanes, feature
            presorted.n_lanes += 1


cdef inline bint presorting_pays(const TreeGrower* grower, int n_rows, int depth) noexcept nogil:
    cdef const Config* config = grower.config
    cdef int n_levels = min(bit_length(n_rows // config.min_leaf_rows), config.max_depth - depth)
    if config.max_leaves:
        n_levels = min(n_levels, bit_length(config.max_leaves))
    return n_levels >= MIN_PRESORTED_LEVELS and config.max_features * LANES_PER_WANTED >= config.pool_size


cdef inline bint presort(
    TreeGrower* grower, const NodeStats* node, Segment segment, int depth
) noexcept nogil:
    """Start a presorted subtree at the node, if it should be one."""
    cdef Presorted* presorted = &grower.presorted
    cdef const Column* column
    cdef int lane, feature
    # Best-first growth does not finish one subtree before it starts another.
    if node.n_rows > presorted.most_rows or grower.config.max_leaves and depth:
        return False
    presorted.scan_lanes = presorted_scan(presorting_pays(grower, node.n_rows, depth))
    if presorted.scan_lanes == NULL:
        return False
    presorted.start, presorted.stop, presorted.has_missing = segment.start, segment.stop, False
    turn_to_node(presorted, segment.start, depth)
    clear_spare_lanes(presorted, node.n_rows)
    for lane in range(presorted.n_lanes):
        feature = presorted.features[lane]
        column = &grower.config.columns[feature]
        if column.n_levels:
            column = &grower.orderings[feature].column
        sort_lane(presorted, grower.spaces, node, column, lane)
    return True


cdef inline bint find_lanes(
    TreeGrower* grower, const NodeStats* node, Segment segment, int depth
) noexcept nogil:
    """Say whether the node is presorted, and if so make it the one in hand."""
    cdef Presorted* presorted = &grower.presorted
    presorted.entries = NULL
    if not lies_in(segment, Segment(start=presorted.start, stop=presorted.stop)):
        return presort(grower, node, segment, depth)
    turn_to_node(presorted, segment.start, depth)
    return True


cdef inline bint has_lane(const TreeGrower* grower, int feature) noexcept nogil:
    return grower.presorted.entries != NULL and grower.presorted.lanes[feature] >= 0


cdef inline Outcome try_lane(
    const Presorted* presorted, const NodeStats* node, int feature, double floor, Split* split
) noexcept nogil:
    """As `search_feature`, for a node that has been scanned. The split has no key."""
    cdef int lane = presorted.lanes[feature]
    if presorted.scores[lane] <= floor:
        return BEATEN if lane_varies(lane_entries(presorted, lane), node.n_rows) else CONSTANT
    split[0] = Split(
        feature=feature, key=0, score=presorted.scores[lane], threshold=NAN,
        saw_missing=has_missing_rows(lane_entries(presorted, lane), node.n_rows),
        missing_left=presorted.missing_left[lane], discount=0, by_node_order=False, keys=NULL,
    )
    return FOUND


cdef inline bint search_lanes(
    TreeGrower* grower, const NodeStats* node, double perfect, Split* best
) noexcept nogil:
    """Scan the node. If its first `max_features` features all have lanes, take their best cut, if any."""
    cdef Presorted* presorted = &grower.presorted
    cdef const int* features = grower.features
    cdef int lane = presorted.lanes[features[0]], winner = 0, i
    cdef double score, floor = -DBL_MAX
    if presorted.n_lanes < grower.config.pool_size or grower.config.has_many_levels:
        scan_node(presorted, node)
        return False
    if node.n_rows == 2 and not node.constrained and lane_varies(lane_entries(presorted, lane), 2):
        # Any feature that parts two rows is perfect.
        presorted.scores[lane], presorted.cuts[lane], presorted.missing_left[lane] = perfect, 1, False
    else:
        scan_node(presorted, node)
        for i in range(grower.config.max_features):
            score = presorted.scores[presorted.lanes[features[i]]]
            winner = max(winner, i * (score > floor))
            floor = max(floor, score + (score > floor) * node.tolerance)
    return try_lane(presorted, node, features[winner], -DBL_MAX, best) == FOUND


cdef inline Parts mark_by_keys(
    TreeGrower* grower, const NodeStats* node, const Column* column, const Split* split
) noexcept nogil:
    """As `mark_sides`, for a split that no lane found. Parting a copy of the rows leaves their keys."""
    cdef Row* rows = <Row*>grower.spaces.spare_items
    cdef Py_ssize_t i
    memcpy(rows, node.rows, (node.n_rows + PADDING) * sizeof(Row))
    cdef Parts parts = partition_rows(grower.spaces, node, column, split, rows, rows + node.n_rows + PADDING)
    cdef const Key* keys = split.keys if split.keys else grower.spaces.keys
    for i in range(node.n_rows):
        grower.presorted.moves[i].left_bytes = (keys[i] <= split.key) * sizeof(Entries)
    return parts


cdef inline Parts partition_presorted(
    TreeGrower* grower, const NodeStats* node, const Column* column, const Split* split, int start, int depth
) noexcept nogil:
    """As `partition_rows`, and part the lanes too if a child may be searched."""
    cdef Presorted* presorted = &grower.presorted
    cdef Parts parts
    if split.by_node_order or presorted.lanes[split.feature] < 0:
        parts = mark_by_keys(grower, node, column, split)
    else:
        parts = mark_sides(presorted, node, presorted.lanes[split.feature])
        if column.least_values or grower.config.columns[split.feature].n_levels:
            parts.lower_key = read_rank(column.ranks, column.rank_bytes, parts.lower_row)
            parts.upper_key = read_rank(column.ranks, column.rank_bytes, parts.upper_row)
    part_marked_rows(
        presorted, node.n_rows, parts.n_left, grower.rows + start, grower.label_counts + start,
        grower.spaces.items,
    )
    cdef int n_larger = max(parts.n_left, node.n_rows - parts.n_left)
    if n_larger >= grower.config.min_split_rows and depth + 1 < grower.config.max_depth:
        part_lanes(presorted, node.n_rows, parts.n_left)
    return parts
