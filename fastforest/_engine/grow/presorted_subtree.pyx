"""All of a regression tree's nodes below one that fits a cache, grown in one loop from presorted rows.

A row keeps its number in the subtree throughout, and the tree's own rows are put in their places at the end.
Draws, sums and nodes come in the builder's order, so the tree is the same to the last bit.
"""

from libc.float cimport DBL_MAX
from libc.math cimport NAN
from libc.stdint cimport uint16_t

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.config cimport Config, Views, count_views, views_of
from fastforest._engine.data.sort cimport bit_length, key_of, make_item, payload_of
from fastforest._engine.data.types cimport Column, Item, Moment, Parts, read_rank
from fastforest._engine.grow.cut_tests cimport write_cut
from fastforest._engine.grow.features cimport draw_feature, draw_features, fixed_column, may_try_views
from fastforest._engine.grow.growth cimport SHARED_WORK, BuildNode, Segment, keep_watch, nodes_of
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, extend
from fastforest._engine.search.presorted cimport (
    clear_spare_lanes, has_missing_rows, lane_entries, lane_varies, mark_sides, part_lanes, part_numbers,
    scan_node, sort_lane, turn_to_node
)
from fastforest._engine.search.presorted_types cimport Presorted, Waiting
from fastforest._splitter cimport presorted_scan


cdef enum:
    # Sorting pays if this many levels of nodes are to come.
    MIN_PRESORTED_LEVELS = 4
    # Every lane is scanned and parted, so a node must want at least one feature in this many.
    LANES_PER_WANTED = 2
    # More threads than this search a single tree's large nodes sooner than one grows them presorted.
    MAX_IDLE_THREADS = 2


cdef inline bint give_lanes(TreeGrower* grower, const int* features, int n_features) noexcept nogil:
    """Return False if some feature's order does not last throughout the tree."""
    cdef Presorted* presorted = &grower.presorted
    cdef int feature
    for feature in features[:n_features]:
        if grower.config.columns[feature].n_levels and not grower.orderings[feature].codes:
            return False
        if presorted.lanes[feature] < 0:  # a pool may hold a column twice
            presorted.lanes[feature], presorted.features[presorted.n_lanes] = presorted.n_lanes, feature
            presorted.n_lanes += 1
    return True


cdef void assign_lanes(TreeGrower* grower) noexcept nogil:
    """Give a lane to each feature of a new tree, or to none."""
    cdef Views views = grower.config.plain_views
    cdef int feature
    grower.presorted.n_lanes = 0
    if grower.presorted.most_rows == 0:
        return
    for feature in range(grower.config.n_features):
        grower.presorted.lanes[feature] = -1
    cdef bint all_last = give_lanes(grower, grower.features, grower.config.pool_size)
    all_last &= give_lanes(grower, grower.further_effects, grower.n_further_effects)
    if views.starts:
        for feature in grower.features[:grower.config.pool_size]:
            all_last &= give_lanes(grower, views_of(views, feature), count_views(views, feature))
    grower.presorted.n_lanes *= all_last


cdef inline bint presorting_pays(const TreeGrower* grower, Py_ssize_t n_rows, int depth) noexcept nogil:
    cdef const Config* config = grower.config
    cdef int n_levels = min(bit_length(n_rows // config.min_leaf_rows), config.max_depth - depth)
    if grower.n_spaces > MAX_IDLE_THREADS and n_rows * config.max_features >= SHARED_WORK:
        return False
    return n_levels >= MIN_PRESORTED_LEVELS and config.max_features * LANES_PER_WANTED >= config.pool_size


cdef void presort(TreeGrower* grower, const NodeStats* stats, Segment segment, int depth) noexcept nogil:
    cdef Presorted* presorted = &grower.presorted
    cdef int lane, i
    presorted.start, presorted.stop, presorted.has_missing = segment.start, segment.stop, False
    turn_to_node(presorted, segment.start, depth)
    clear_spare_lanes(presorted, stats.n_rows)
    for lane in range(presorted.n_lanes):
        sort_lane(presorted, grower.spaces, stats, fixed_column(grower, presorted.features[lane]), lane)
    for i in range(stats.n_rows):
        presorted.numbers[i] = i
        presorted.targets[i] = grower.config.targets[stats.rows[i]]


cdef inline bint describe(TreeGrower* grower, Waiting waiting, NodeStats* stats) noexcept nogil:
    """As the criterion does, but with each row's moment at its number. Say whether the node may split."""
    cdef BuildNode* node = nodes_of(grower) + waiting.index
    cdef const uint16_t* numbers = grower.presorted.numbers + (node.segment.start - grower.presorted.start)
    cdef const double* targets = grower.presorted.targets
    cdef Moment* moments = grower.scratch.moments
    cdef Py_ssize_t i, n_rows = node.segment.stop - node.segment.start
    cdef double pivot = targets[numbers[0]], distance, weight = 0, total = 0, error = 0, reach = 0
    for i in range(n_rows):
        distance = targets[numbers[i]] - pivot
        weight += moments[numbers[i]].weight
        total += moments[numbers[i]].weight * distance
        reach = max(reach, abs(distance))
    cdef double offset = total / weight, moment
    total = 0
    for i in range(n_rows):
        distance = targets[numbers[i]] - pivot - offset
        moment = moments[numbers[i]].sum = moments[numbers[i]].weight * distance
        total += moment
        error += moment * distance
    node.weight, node.value, node.impurity = weight, pivot + offset, error / weight
    stats.n_rows, stats.tolerance = n_rows, tie_margin(error)
    stats.total = Moment(weight=weight, sum=total)
    cdef bint may_split = (n_rows >= grower.config.min_split_rows) & (waiting.depth < grower.config.max_depth)
    return may_split & (reach != 0) & (weight >= 2 * stats.min_weight)


cdef inline int try_lanes(
    const Presorted* presorted, const NodeStats* stats, const int* features, int n_features, int best
) noexcept nogil:
    """Return the lane of the best cut, given that of the best so far or -1."""
    cdef double floor = presorted.scores[best] + stats.tolerance if best >= 0 else -DBL_MAX, score
    cdef int winner = -1, i
    for i in range(n_features):
        score = presorted.scores[presorted.lanes[features[i]]]
        winner = max(winner, (i + 1) * (score > floor) - 1)
        floor = max(floor, score + (score > floor) * stats.tolerance)
    return presorted.lanes[features[winner]] if winner >= 0 else best


cdef inline int choose_lane(TreeGrower* grower, const NodeStats* stats, double error) noexcept nogil:
    """Draw features as the builder does, and return the lane of the best cut, or -1."""
    cdef Presorted* presorted = &grower.presorted
    cdef const int* features = grower.features
    cdef Views views = grower.config.plain_views
    cdef int n_drawn = grower.config.max_features, i
    draw_features(grower, n_drawn)
    cdef int lane = presorted.lanes[features[0]]
    if stats.n_rows == 2 and not stats.constrained and lane_varies(lane_entries(presorted, lane), 2):
        # Any feature that parts two rows is perfect.
        presorted.scores[lane], presorted.cuts[lane], presorted.missing_left[lane] = error, 1, False
        return lane
    scan_node(presorted, stats)
    lane = try_lanes(presorted, stats, features, n_drawn, -1)
    for i in range(grower.config.pool_size if lane < 0 else 0):
        if i == n_drawn:
            draw_feature(grower, i)
            n_drawn += 1
        if lane_varies(lane_entries(presorted, presorted.lanes[features[i]]), stats.n_rows):
            lane = try_lanes(presorted, stats, features + i, 1, -1)
            break
    if views.starts:
        for i in features[:n_drawn]:
            lane = try_lanes(presorted, stats, views_of(views, i), count_views(views, i), lane)
    return try_lanes(presorted, stats, grower.further_effects, grower.n_further_effects, lane)


cdef inline int write_test(
    TreeGrower* grower, const NodeStats* stats, BuildNode* node, int lane
) noexcept nogil:
    """Write the lane's cut, mark each row's side, and return the number that go left."""
    cdef Presorted* presorted = &grower.presorted
    cdef const Column* column = fixed_column(grower, presorted.features[lane])
    cdef Parts parts = mark_sides(presorted, stats, lane)
    node.test = presorted.features[lane] << FLAG_BITS | IS_INNER
    if has_missing_rows(lane_entries(presorted, lane), stats.n_rows):
        node.test |= MET_MISSING | (0 if presorted.missing_left[lane] else MISSING_GOES_RIGHT)
    node.payload.threshold = NAN
    if column.least_values or grower.config.most_levels:
        parts.lower_key = read_rank(column.ranks, column.rank_bytes, parts.lower_row)
        parts.upper_key = read_rank(column.ranks, column.rank_bytes, parts.upper_row)
    write_cut(grower, node, column, &parts)
    return parts.n_left


cdef inline bint start_child(const TreeGrower* grower, BuildNode* child, int start, int stop) noexcept nogil:
    """Write it as a leaf of its first row, and say whether it has more."""
    cdef Py_ssize_t number = grower.presorted.numbers[start - grower.presorted.start]
    child.segment = Segment(start=start, stop=stop)
    child.child = child.test = child.lower_row = child.upper_row = 0
    child.weight, child.value = grower.scratch.moments[number].weight, grower.presorted.targets[number]
    child.impurity = 0
    return stop - start > 1


cdef inline int split_node(
    TreeGrower* grower, const NodeStats* stats, Waiting waiting, Waiting* children
) noexcept nogil:
    """Return the number of children, right first, that may split in turn, or -1 if memory ran out."""
    cdef const Config* config = grower.config
    cdef Presorted* presorted = &grower.presorted
    cdef BuildNode* node = nodes_of(grower) + waiting.index
    cdef Segment segment = node.segment
    turn_to_node(presorted, segment.start, waiting.depth)
    cdef int lane = choose_lane(grower, stats, node.impurity * node.weight)
    if lane < 0:
        return 0
    node.gain = presorted.scores[lane]
    if node.gain + stats.tolerance < config.min_decrease * grower.total_weight:
        return 0
    cdef int n_left = write_test(grower, stats, node, lane), n_larger = max(n_left, stats.n_rows - n_left)
    part_numbers(presorted, segment.start, stats.n_rows, <uint16_t*>grower.spaces.items)
    if n_larger >= config.min_split_rows and waiting.depth + 1 < config.max_depth:
        part_lanes(presorted, stats.n_rows, n_left)

    cdef int first = grower.nodes.size
    node.child = first
    cdef BuildNode* nodes = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
    if nodes == NULL:
        return -1
    children[0] = Waiting(index=first + 1, depth=waiting.depth + 1)
    cdef int n_children = start_child(grower, nodes + 1, segment.start + n_left, segment.stop)
    children[n_children] = Waiting(index=first, depth=waiting.depth + 1)
    return n_children + start_child(grower, nodes, segment.start, segment.start + n_left)


cdef void place_rows(TreeGrower* grower) noexcept nogil:
    cdef Py_ssize_t start = grower.presorted.start, n_rows = grower.presorted.stop - start, i, place
    cdef Item* items = grower.spaces.items
    for i in range(n_rows):
        place = start + grower.presorted.numbers[i]
        items[i] = make_item(grower.rows[place], grower.label_counts[place])
    for i in range(n_rows):
        grower.rows[start + i], grower.label_counts[start + i] = key_of(items[i]), payload_of(items[i])


cdef int grow_presorted_subtree(
    TreeGrower* grower, NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    """Return 1 if the subtree of an impure node has been grown, 0 if it is declined, or -1 to stop."""
    cdef Presorted* presorted = &grower.presorted
    if stats.n_rows > presorted.most_rows or may_try_views(grower, stats, open_node):
        return 0
    presorted.scan_lanes = presorted_scan(presorting_pays(grower, stats.n_rows, open_node.depth))
    if presorted.scan_lanes == NULL:
        return 0
    presort(grower, stats, nodes_of(grower)[open_node.index].segment, open_node.depth)
    cdef Waiting waiting = Waiting(index=open_node.index, depth=open_node.depth)
    cdef int n_waiting = split_node(grower, stats, waiting, presorted.waiting), n_children
    while n_waiting > 0:
        n_waiting -= 1
        waiting = presorted.waiting[n_waiting]
        if not describe(grower, waiting, stats):
            continue
        n_children = split_node(grower, stats, waiting, presorted.waiting + n_waiting)
        if n_children < 0 or keep_watch(grower, <Py_ssize_t>stats.n_rows * presorted.n_lanes):
            return -1
        n_waiting += n_children
    place_rows(grower)
    return n_waiting or 1
