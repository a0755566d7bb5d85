"""The random-subtree strategy: a classifier's nodes below one whose values fit a cache, grown in one loop.

A random threshold needs values and no order, so the rows' values are copied together and no rank is read.
The draws and the nodes come in the builder's order, so the tree is the same. Of the tree's rows, only those
of impure leaves are put in their places.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastforest._engine.criteria.criterion cimport pack_two_classes, tie_margin
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.matrix cimport Matrix, Real, read_cell
from fastforest._engine.data.pages cimport prefetch, prefetch_all
from fastforest._engine.data.random cimport next_bits, next_share, substream
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport CELL_BYTES, FEATURE_LANES, Column, Item, Row, read_rank
from fastforest._engine.grow.features cimport draw_feature, draw_features, is_plain_number, may_try_views
from fastforest._engine.grow.growth cimport BuildNode, Segment, compute_stats, keep_watch, nodes_of
from fastforest._engine.nodes cimport FLAG_BITS, GINI_RULE, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, extend
from fastforest._engine.search.random_nodes cimport (
    CLASS_ONE, CopiedRow, RandomKernels, RandomNode, lane_stride
)
from fastforest._splitter cimport random_subtree_kernels


cdef enum:
    # A copied row has its tally, its number in the table, and then its values.
    TALLY_AT = 0
    ROW_AT = 1
    VALUES_AT = 2
    # Copying reads every feature once, which is repaid if this many levels would draw them all.
    REPAYING_LEVELS = 12
    # Rows are fetched this many before they are copied.
    LOOK_AHEAD = 16
    # Kernels read and write this many entries past a node's rows and sides.
    OVERRUN = 40
    LINE_BYTES = 64


# An impure node that has yet to be searched.
cdef struct Pending:
    uint32_t index  # of its BuildNode
    int depth
    int64_t tally


# The best cut so far.
cdef struct Choice:
    int64_t floor  # a score's bits
    double threshold
    double left  # a tally
    int lane
    uint32_t test  # 0 while there is none
    bint any_varies


cdef struct Subtree:
    RandomNode node
    const RandomKernels* kernels
    double* table
    CopiedRow* rows  # the last segment's first, so that only finished nodes follow the one in hand
    uint8_t* chosen_sides
    Pending* stack
    Segment segment
    bint has_two_classes
    bint has_missing
    uint64_t seed  # of the node in hand


cdef int most_random_subtree_rows(const TreeGrower* grower) noexcept nogil:
    """0 if the tree's table or rules allow no such subtree."""
    cdef const Config* config = grower.config
    if not (config.random_thresholds and grower.scratch.packs_labels):
        return 0
    if grower.criterion.impurity_rule != GINI_RULE or config.has_sparse or config.most_levels:
        return 0
    if config.max_leaves or config.monotonic_cst:
        return 0
    if config.n_features // REPAYING_LEVELS > config.max_features:
        return 0
    if config.min_leaf_share > 0 or config.min_decrease > 0 or config.ccp_alpha > 0:
        return 0
    cdef size_t row_bytes = (VALUES_AT + <size_t>config.n_features + FEATURE_LANES) * sizeof(double)
    row_bytes += sizeof(Pending) + sizeof(CopiedRow) + 2
    return max(<int>((CELL_BYTES - LINE_BYTES - OVERRUN * (sizeof(CopiedRow) + 2)) // row_bytes) - 1, 0)


cdef inline bint can_grow(
    const TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    cdef const Config* config = grower.config
    cdef Py_ssize_t n_levels = config.max_depth - open_node.depth, feature
    if stats.n_rows > most_random_subtree_rows(grower) or 2 * stats.total.weight >= CLASS_ONE:
        return False
    if n_levels * config.max_features < config.n_features or may_try_views(grower, stats, open_node):
        return False
    for feature in range(config.n_features):
        if not is_plain_number(&config.columns[feature]):
            return False
    return True


cdef inline void lay_out(TreeGrower* grower, size_t n_rows, Subtree* subtree) noexcept nogil:
    """The workspace's histogram is idle meanwhile, and has fewer doubles than an offset can count."""
    cdef RandomNode* node = &subtree.node
    node.values = <double*>((<size_t>grower.spaces.cells + LINE_BYTES) // LINE_BYTES * LINE_BYTES)
    subtree.table = node.values + (n_rows + 1) * FEATURE_LANES
    node.tallies = subtree.table + TALLY_AT
    subtree.stack = <Pending*>(subtree.table + n_rows * (VALUES_AT + grower.config.n_features))
    subtree.rows = <CopiedRow*>(subtree.stack + n_rows)
    node.sides = <uint8_t*>(subtree.rows + n_rows + OVERRUN)
    subtree.chosen_sides = node.sides + n_rows + OVERRUN


cdef inline bint copy_cells(
    const Matrix* matrix, const Real* cells, const Row* rows, Py_ssize_t n_rows, double* copy
) noexcept nogil:
    """Copy from a row-major table, and say whether a value is missing."""
    cdef Py_ssize_t n_features = matrix.n_columns, feature, i
    cdef const Real* row
    cdef int n_missing = 0
    for i in range(n_rows):
        row = <const Real*>(<const char*>cells + rows[min(i + LOOK_AHEAD, n_rows - 1)] * matrix.row_stride)
        prefetch_all(row, n_features * sizeof(Real))
        prefetch(row + n_features - 1)
        row = <const Real*>(<const char*>cells + rows[i] * matrix.row_stride)
        for feature in range(n_features):
            copy[feature] = row[feature] + <Real>0  # makes -0.0 into 0.0, as ranking does
            n_missing += row[feature] != row[feature]
        copy += VALUES_AT + n_features
    return n_missing != 0


cdef inline bint copy_columns(
    const Config* config, const NodeStats* stats, const Row* table_rows, double* copy
) noexcept nogil:
    """Likewise from any other table. Ranks of one byte are quicker to read than its cells."""
    cdef Py_ssize_t width = VALUES_AT + config.n_features, n_rows = stats.n_rows, feature, i
    cdef Matrix matrix = config.matrix[0]
    cdef Column column
    cdef double value
    cdef int n_missing = 0
    for feature in range(config.n_features):
        column = config.columns[feature]
        for i in range(n_rows):
            if matrix.starts or column.rank_bytes == 1:
                value = column.values[read_rank(column.ranks, column.rank_bytes, stats.rows[i])]
            else:
                value = read_cell(&matrix, table_rows[i], feature) + 0.0
            copy[i * width + feature] = value
            n_missing += value != value
    return n_missing != 0


cdef inline bint copy_values(TreeGrower* grower, const NodeStats* stats, double* copy) noexcept nogil:
    cdef const Matrix* matrix = grower.config.matrix
    cdef Row* rows = <Row*>grower.spaces.keys
    cdef int i, tier
    for i in range(stats.n_rows):
        rows[i] = stats.rows[i]
    for tier in range(grower.n_caches):
        for i in range(stats.n_rows if grower.caches[tier].whole_config else 0):
            rows[i] = grower.caches[tier].rows[rows[i]]
    if matrix.starts or matrix.column_stride != (8 if matrix.is_double else 4):
        return copy_columns(grower.config, stats, rows, copy)
    if matrix.is_double:
        return copy_cells(matrix, <const double*>matrix.data, rows, stats.n_rows, copy)
    return copy_cells(matrix, <const float*>matrix.data, rows, stats.n_rows, copy)


cdef inline int64_t list_rows(TreeGrower* grower, const NodeStats* stats, Subtree* subtree) noexcept nogil:
    """List them, in order of class if there are more than two, and return their tally."""
    cdef const uint32_t* label_counts = grower.label_counts + subtree.segment.start
    cdef Py_ssize_t width = VALUES_AT + grower.config.n_features, i
    cdef uint32_t last_label = grower.config.width - 1
    cdef int64_t total = 0, tally, class_one = <int64_t>CLASS_ONE * subtree.has_two_classes
    cdef Item* items = grower.spaces.items
    for i in range(stats.n_rows):
        tally = (label_counts[i] & 0xFFFF) + (label_counts[i] >> 16) * class_one
        total += tally
        subtree.table[i * width + TALLY_AT] = tally
        subtree.table[i * width + ROW_AT] = stats.rows[i]
        items[i] = make_item(min(label_counts[i] >> 16, last_label), i * width)
    if not subtree.has_two_classes:
        items = sort_items(items, grower.spaces.spare_items, stats.n_rows, last_label)
    for i in range(stats.n_rows):
        subtree.rows[i] = key_of(items[i]) << 16 | payload_of(items[i])
    return total


cdef inline int64_t weight_in(uint64_t tally) noexcept nogil:
    return tally % <uint64_t>CLASS_ONE


cdef inline int64_t ones_in(uint64_t tally) noexcept nogil:
    return tally // <uint64_t>CLASS_ONE


cdef void leave_impure(TreeGrower* grower, const Subtree* subtree, BuildNode* leaf) noexcept nogil:
    """Give the tree the leaf's rows, from which the finisher will take its class shares."""
    cdef const double* copy
    cdef NodeStats stats
    cdef uint32_t draws, label
    cdef int i, start = leaf.segment.start
    for i in range(subtree.node.n_rows):
        copy = subtree.table + (subtree.node.rows[i] & 0xFFFF)
        draws, label = weight_in(<int64_t>copy[<int>TALLY_AT]), subtree.node.rows[i] >> 16
        grower.rows[start + i] = <Row>copy[<int>ROW_AT]
        grower.label_counts[start + i] = (
            pack_two_classes(draws, label) if subtree.has_two_classes else draws | label << 16
        )
    compute_stats(grower, leaf, False, &stats)
    leaf.impurity = stats.impurity


cdef uint32_t place_missing(RandomNode* node, int lane, uint64_t stream) noexcept nogil:
    """Choose a side for the lane's missing values, as `search_at_random` does. Return the test's flags."""
    cdef double* values = node.values + lane
    cdef Py_ssize_t stride = lane_stride(node.n_lanes), n_missing = 0, i
    for i in range(node.n_rows):
        n_missing += isnan(values[i * stride]) != 0
    if n_missing == 0:
        return 0
    if node.low[lane] >= node.high[lane]:
        node.threshold[lane] = INFINITY
    elif next_bits(&stream) & 1:
        for i in range(node.n_rows):
            values[i * stride] = -INFINITY if isnan(values[i * stride]) else values[i * stride]
        return MET_MISSING
    return MET_MISSING | MISSING_GOES_RIGHT


cdef inline int64_t bits_of(double score) noexcept nogil:
    """These order as scores do, which are not negative, and can be chosen between with no branch."""
    cdef int64_t bits
    memcpy(&bits, &score, sizeof(bits))
    return bits


cdef void strike_small_sides(RandomNode* node, int min_rows, Choice* choice) noexcept nogil:
    cdef int lane, n_left, i
    for lane in range(node.n_lanes):
        choice.any_varies |= node.score[lane] > 0
        n_left = 0
        for i in range(node.n_rows):
            n_left += node.sides[i] >> lane & 1
        node.score[lane] *= min(n_left, node.n_rows - n_left) >= min_rows


cdef inline void try_features(
    TreeGrower* grower, Subtree* subtree, const int* features, int n_lanes, Choice* choice
) noexcept nogil:
    cdef RandomNode* node = &subtree.node
    cdef uint32_t flags[FEATURE_LANES]
    cdef uint64_t streams[FEATURE_LANES]
    cdef int64_t lane, best = -1, floor = choice.floor, if_better
    node.n_lanes = n_lanes
    memset(flags, 0, sizeof(flags))
    for lane in range(n_lanes):
        node.columns[lane] = subtree.table + VALUES_AT + features[lane]
        streams[lane] = substream(subtree.seed, features[lane])
        node.share[lane] = next_share(&streams[lane])
    if not (subtree.kernels.draw_thresholds(node) or subtree.has_missing):
        return
    for lane in range(n_lanes if subtree.has_missing else 0):
        flags[lane] = place_missing(node, lane, streams[lane])
    if subtree.has_two_classes:
        subtree.kernels.score_two_classes(node)
    else:
        subtree.kernels.score_many_classes(node)
    if grower.config.min_leaf_rows > 1:
        strike_small_sides(node, grower.config.min_leaf_rows, choice)
    # Elsewhere, two classes are scored on twice this scale.
    cdef double margin = tie_margin(node.weight) * (1 - 0.5 * (node.n_classes == 2))
    for lane in range(n_lanes):
        if_better = -<int64_t>(bits_of(node.score[lane]) > floor)
        best += (lane - best) & if_better
        floor += (bits_of(node.score[lane] + margin) - floor) & if_better
    if best >= 0:
        choice[0] = Choice(
            floor=floor, threshold=node.threshold[best], left=node.left[best], lane=best,
            test=<uint32_t>features[best] << FLAG_BITS | IS_INNER | flags[best], any_varies=True,
        )
        node.sides, subtree.chosen_sides = subtree.chosen_sides, node.sides


cdef inline bint may_vary(const Subtree* subtree, int feature) noexcept nogil:
    cdef const double* column = subtree.table + VALUES_AT + feature
    cdef const CopiedRow* rows = subtree.node.rows
    cdef Py_ssize_t i
    for i in range(1, subtree.node.n_rows):
        if column[rows[i] & 0xFFFF] != column[rows[0] & 0xFFFF]:
            return True
    return False


cdef inline bint choose_cut(TreeGrower* grower, Subtree* subtree, Choice* choice) noexcept nogil:
    """Draw and search as `find_split` does, and say whether there is a cut."""
    cdef int n_wanted = grower.config.max_features, first = 0, n_lanes
    choice[0] = Choice(floor=0, threshold=0, left=0, lane=0, test=0, any_varies=False)
    subtree.seed = next_bits(&grower.stream)
    draw_features(grower, n_wanted)
    while first < n_wanted or (first < grower.config.pool_size and not choice.any_varies):
        n_lanes = max(min(n_wanted - first, <int>FEATURE_LANES), 1)
        if first >= n_wanted:
            draw_feature(grower, first)
        if first < n_wanted or may_vary(subtree, grower.features[first]):
            try_features(grower, subtree, grower.features + first, n_lanes, choice)
        first += n_lanes
    return choice.test != 0


cdef inline double gini_impurity(const RandomNode* node) noexcept nogil:
    """As `gini.pyx` rounds it."""
    if node.n_classes > 2:
        return (node.weight * node.weight - node.squares) / (node.weight * node.weight)
    cdef double per_weight = 1 / node.weight, first = node.class_weight
    return 2 * (first * per_weight) * ((node.weight - first) * per_weight)


cdef inline bint describe_child(
    const Subtree* subtree, Segment segment, int64_t tally, BuildNode* node
) noexcept nogil:
    """Write it as a pure leaf, and say whether it is one."""
    cdef const CopiedRow* rows = subtree.rows + (subtree.segment.stop - segment.stop)
    cdef int64_t label = rows[0] >> 16
    node.segment = segment
    node.child = node.test = node.lower_row = node.upper_row = 0
    node.weight, node.impurity, node.value = weight_in(tally), 0, label
    if subtree.has_two_classes:
        return ones_in(tally) == label * weight_in(tally)
    return label == rows[segment.stop - segment.start - 1] >> 16


cdef int grow_from(TreeGrower* grower, Subtree* subtree, Pending root) noexcept nogil:
    cdef const Config* config = grower.config
    cdef RandomNode* node = &subtree.node
    cdef Pending* stack = subtree.stack
    cdef Pending top
    cdef Choice choice
    cdef BuildNode* parent
    cdef BuildNode* children
    cdef Segment left, right
    cdef Py_ssize_t n_pending = 1
    cdef int64_t tally
    cdef bint is_left_pure
    stack[0] = root
    while n_pending:
        n_pending -= 1
        top = stack[n_pending]
        parent = nodes_of(grower) + top.index
        left = right = parent.segment
        node.rows = subtree.rows + (subtree.segment.stop - right.stop)
        node.n_rows = right.stop - left.start
        node.weight, node.class_weight, parent.value = weight_in(top.tally), ones_in(top.tally), NAN
        if (
            node.n_rows < config.min_split_rows or top.depth >= config.max_depth
            or not choose_cut(grower, subtree, &choice)
        ):
            leave_impure(grower, subtree, parent)
            continue
        left.stop = right.start = left.start + subtree.kernels.part(node, subtree.chosen_sides, choice.lane)
        parent.impurity, parent.test, parent.child = gini_impurity(node), choice.test, grower.nodes.size
        parent.payload.threshold = choice.threshold
        children = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
        if children == NULL:
            return -1
        tally = <int64_t>choice.left
        is_left_pure = describe_child(subtree, left, tally, &children[0])
        stack[n_pending] = Pending(grower.nodes.size - 1, top.depth + 1, top.tally - tally)
        n_pending += not describe_child(subtree, right, top.tally - tally, &children[1])
        stack[n_pending] = Pending(grower.nodes.size - 2, top.depth + 1, tally)
        n_pending += not is_left_pure
    return 0


cdef int grow_random_subtree(
    TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    """Return 1 if the subtree of an impure node has been grown, 0 if it is declined, or -1 to stop."""
    cdef Subtree subtree
    subtree.kernels = random_subtree_kernels() if can_grow(grower, stats, open_node) else NULL
    if subtree.kernels == NULL:
        return 0
    memset(&subtree.node, 0, sizeof(RandomNode))
    subtree.node.n_classes, subtree.has_two_classes = 2, grower.config.width == 2
    subtree.segment = nodes_of(grower)[open_node.index].segment
    lay_out(grower, stats.n_rows, &subtree)
    subtree.has_missing = copy_values(grower, stats, subtree.table + VALUES_AT)
    cdef int64_t tally = list_rows(grower, stats, &subtree)
    if grow_from(grower, &subtree, Pending(open_node.index, open_node.depth, tally)):
        return -1
    return keep_watch(grower, <Py_ssize_t>stats.n_rows * grower.config.pool_size) or 1
