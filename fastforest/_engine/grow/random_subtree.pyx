"""The random-subtree strategy: a classifier's nodes below one whose values fit a cache, grown in one loop.

A random threshold needs values and no order, so the rows' values are copied together and no rank is read.
The draws and the nodes come in the builder's order, so the tree is the same. Of the tree's rows, only those
of impure leaves are put in their places.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport uint32_t, uint64_t

from fastforest._engine.criteria.criterion cimport pack_two_classes, tie_margin
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.data.pages cimport prefetch, prefetch_all
from fastforest._engine.data.random cimport next_bits, substream
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport CELL_BYTES, FEATURE_LANES, Column, Item, Row, read_rank
from fastforest._engine.grow.features cimport draw_feature, is_plain_number, may_try_views
from fastforest._engine.grow.growth cimport BuildNode, Segment, compute_stats, keep_watch, nodes_of
from fastforest._engine.nodes cimport FLAG_BITS, GINI_RULE, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, extend
from fastforest._engine.search.random_cut cimport draw_threshold
from fastforest._engine.search.random_nodes cimport CopiedRow, RandomKernels, RandomNode, lane_stride
from fastforest._splitter cimport random_subtree_kernels


cdef enum:
    # A copied row has its weight, its number in the table, and then its values.
    WEIGHT_AT = 0
    ROW_AT = 1
    VALUES_AT = 2
    # Copying reads every feature once, which is repaid if this many levels would draw them all.
    REPAYING_LEVELS = 12
    # Rows are fetched this many before they are copied.
    LOOK_AHEAD = 8
    LINE_BYTES = 64


# An impure node that has yet to be searched.
cdef struct Pending:
    uint32_t index  # of its BuildNode
    int depth


# The best cut so far.
cdef struct Choice:
    double floor
    double threshold
    double left_weight
    uint32_t test  # 0 while there is none
    bint any_varies


cdef struct Subtree:
    RandomNode node
    const RandomKernels* kernels
    double* table
    CopiedRow* rows[2]  # a node's are in the list of its depth's parity
    Pending* stack
    int first_place
    bint has_missing
    uint64_t seed  # of the node in hand


cdef inline size_t bytes_per_row(const Config* config) noexcept nogil:
    cdef size_t n_doubles = VALUES_AT + <size_t>config.n_features + FEATURE_LANES + 1
    return n_doubles * sizeof(double) + 2 * sizeof(CopiedRow) + sizeof(Pending)


cdef inline bint can_grow(
    const TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    cdef const Config* config = grower.config
    cdef Py_ssize_t n_levels = min(config.max_depth - open_node.depth, <int>REPAYING_LEVELS), feature
    if not (grower.scratch.packs_labels and grower.criterion.impurity_rule == GINI_RULE):
        return False
    if config.has_sparse or config.most_levels or config.max_leaves or config.monotonic_cst:
        return False
    if config.min_leaf_share > 0 or config.min_decrease > 0 or config.ccp_alpha > 0:
        return False
    if n_levels * config.max_features < config.n_features or may_try_views(grower, stats, open_node):
        return False
    if stats.n_rows * bytes_per_row(config) > CELL_BYTES - LINE_BYTES:
        return False
    for feature in range(config.n_features):
        if not is_plain_number(&config.columns[feature]):
            return False
    return True


cdef inline void lay_out(TreeGrower* grower, size_t n_rows, Subtree* subtree) noexcept nogil:
    """The workspace's histogram is idle meanwhile, and has fewer doubles than an offset can count."""
    cdef RandomNode* node = &subtree.node
    node.values = <double*>((<size_t>grower.spaces.cells + LINE_BYTES) // LINE_BYTES * LINE_BYTES)
    node.weights_up_to = node.values + n_rows * FEATURE_LANES
    subtree.table = node.weights_up_to + n_rows
    node.weights = subtree.table + WEIGHT_AT
    subtree.rows[0] = <CopiedRow*>(subtree.table + n_rows * (VALUES_AT + grower.config.n_features))
    subtree.rows[1] = subtree.rows[0] + n_rows
    subtree.stack = <Pending*>(subtree.rows[1] + n_rows)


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


cdef inline bint copy_ranked(const Config* config, const NodeStats* stats, double* copy) noexcept nogil:
    """Copy by way of the ranks, and say whether a value is missing."""
    cdef Py_ssize_t width = VALUES_AT + config.n_features, feature, i
    cdef Column column
    cdef int rank, n_missing = 0
    for feature in range(config.n_features):
        column = config.columns[feature]
        for i in range(stats.n_rows):
            rank = read_rank(column.ranks, column.rank_bytes, stats.rows[i])
            copy[i * width + feature] = column.values[rank]
            n_missing += rank == column.n_values
    return n_missing != 0


cdef inline bint copy_values(TreeGrower* grower, const NodeStats* stats, double* copy) noexcept nogil:
    cdef const Matrix* matrix = grower.config.matrix
    cdef Row* rows = <Row*>grower.spaces.keys
    cdef int i, tier
    if matrix.starts or matrix.column_stride != (8 if matrix.is_double else 4):
        return copy_ranked(grower.config, stats, copy)
    for i in range(stats.n_rows):
        rows[i] = stats.rows[i]
    for tier in range(grower.n_caches):
        for i in range(stats.n_rows if grower.caches[tier].whole_config else 0):
            rows[i] = grower.caches[tier].rows[rows[i]]
    if matrix.is_double:
        return copy_cells(matrix, <const double*>matrix.data, rows, stats.n_rows, copy)
    return copy_cells(matrix, <const float*>matrix.data, rows, stats.n_rows, copy)


cdef inline void list_rows(
    TreeGrower* grower, const NodeStats* stats, Subtree* subtree, CopiedRow* rows
) noexcept nogil:
    """List them in order of class."""
    cdef const uint32_t* label_counts = grower.label_counts + subtree.first_place
    cdef Py_ssize_t width = VALUES_AT + grower.config.n_features, i
    cdef uint32_t last_label = grower.config.width - 1
    cdef Item* items = grower.spaces.items
    for i in range(stats.n_rows):
        subtree.table[i * width + WEIGHT_AT] = label_counts[i] & 0xFFFF
        subtree.table[i * width + ROW_AT] = stats.rows[i]
        items[i] = make_item(min(label_counts[i] >> 16, last_label), i * width)
    items = sort_items(items, grower.spaces.spare_items, stats.n_rows, last_label)
    for i in range(stats.n_rows):
        rows[i] = key_of(items[i]) << 16 | payload_of(items[i])


cdef void leave_impure(TreeGrower* grower, const Subtree* subtree, BuildNode* leaf) noexcept nogil:
    """Give the tree the leaf's rows, from which the finisher will take its class shares."""
    cdef const double* copy
    cdef NodeStats stats
    cdef uint32_t draws, label
    cdef int i, start = leaf.segment.start
    for i in range(subtree.node.n_rows):
        copy = subtree.table + (subtree.node.rows[i] & 0xFFFF)
        draws, label = <uint32_t>copy[<int>WEIGHT_AT], subtree.node.rows[i] >> 16
        grower.rows[start + i] = <Row>copy[<int>ROW_AT]
        grower.label_counts[start + i] = (
            pack_two_classes(draws, label) if grower.config.width == 2 else draws | label << 16
        )
    compute_stats(grower, leaf, False, &stats)
    leaf.impurity = stats.impurity


cdef uint32_t place_missing(RandomNode* node, int lane, uint64_t* stream) noexcept nogil:
    """Choose a side for the lane's missing values, as `search_at_random` does. Return the test's flags."""
    cdef double* values = node.values + lane
    cdef Py_ssize_t stride = lane_stride(node.n_lanes), n_missing = 0, i
    for i in range(node.n_rows):
        n_missing += isnan(values[i * stride]) != 0
    if n_missing == 0 or n_missing == node.n_rows:
        return 0
    if node.low[lane] == node.high[lane]:
        node.threshold[lane] = INFINITY
    elif next_bits(stream) & 1:
        for i in range(node.n_rows):
            values[i * stride] = -INFINITY if isnan(values[i * stride]) else values[i * stride]
        return MET_MISSING
    return MET_MISSING | MISSING_GOES_RIGHT


cdef inline Py_ssize_t part_rows(
    const Subtree* subtree, uint32_t test, double threshold, CopiedRow* parted
) noexcept nogil:
    """Return the number on the left. The right side is reversed, which keeps each class together."""
    cdef const double* column = subtree.table + VALUES_AT + (test >> FLAG_BITS)
    cdef const CopiedRow* rows = subtree.node.rows
    cdef Py_ssize_t n_rows = subtree.node.n_rows, n_left = 0, i
    cdef CopiedRow row
    cdef bint missing_left = test & (MET_MISSING | MISSING_GOES_RIGHT) == MET_MISSING
    for i in range(n_rows):
        row = rows[i]
        parted[n_left] = parted[n_rows - 1 - i + n_left] = row
        if missing_left:
            n_left += not column[row & 0xFFFF] > threshold
        else:
            n_left += column[row & 0xFFFF] <= threshold
    return n_left


cdef inline void try_features(
    TreeGrower* grower, Subtree* subtree, const int* features, int n_lanes, Choice* choice
) noexcept nogil:
    cdef RandomNode* node = &subtree.node
    cdef uint32_t flags[FEATURE_LANES]
    cdef uint64_t stream
    cdef Py_ssize_t lane, n_left, best = -1, min_rows = grower.config.min_leaf_rows
    cdef uint32_t test
    cdef bint is_better
    node.n_lanes = n_lanes
    for lane in range(n_lanes):
        node.columns[lane] = subtree.table + VALUES_AT + features[lane]
    subtree.kernels.read_values(node)
    for lane in range(n_lanes):
        stream = substream(subtree.seed, features[lane])
        node.threshold[lane] = draw_threshold(&stream, node.low[lane], node.high[lane])
        flags[lane] = place_missing(node, lane, &stream) if subtree.has_missing else 0
    subtree.kernels.score_thresholds(node)
    # Elsewhere, two classes are scored on twice this scale.
    cdef double margin = tie_margin(node.weight) * (1 - 0.5 * (node.n_classes == 2)), floor = choice.floor
    for lane in range(n_lanes):
        is_better = (node.low[lane] < node.high[lane]) | (flags[lane] != 0)
        choice.any_varies |= is_better
        is_better &= node.score[lane] > floor
        if min_rows > 1 and is_better:
            test = <uint32_t>features[lane] << FLAG_BITS | flags[lane]
            n_left = part_rows(subtree, test, node.threshold[lane], <CopiedRow*>grower.spaces.keys)
            is_better = min(n_left, node.n_rows - n_left) >= min_rows
        best += (lane - best) * is_better
        floor = max(floor, (node.score[lane] + margin) * is_better)
    if best >= 0:
        choice.floor = floor
        choice.threshold, choice.left_weight = node.threshold[best], node.left_weight[best]
        choice.test = <uint32_t>features[best] << FLAG_BITS | IS_INNER | flags[best]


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
    choice[0] = Choice(floor=0, threshold=0, left_weight=0, test=0, any_varies=False)
    subtree.seed = next_bits(&grower.stream)
    for n_lanes in range(n_wanted):
        draw_feature(grower, n_lanes)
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
    cdef double per_weight = 1 / node.weight, first = node.weights_up_to[0]
    return 2 * (first * per_weight) * ((node.weight - first) * per_weight)


cdef inline bint describe_child(
    const CopiedRow* rows, int start, int n_rows, double weight, BuildNode* node
) noexcept nogil:
    """Write it as a pure leaf, and say whether it is one."""
    node.segment = Segment(start=start, stop=start + n_rows)
    node.child = node.test = node.lower_row = node.upper_row = 0
    node.weight, node.impurity, node.value = weight, 0, rows[0] >> 16
    node.histogram = NULL
    return rows[0] >> 16 == rows[n_rows - 1] >> 16


cdef int grow_from(TreeGrower* grower, Subtree* subtree, Pending root) noexcept nogil:
    cdef const Config* config = grower.config
    cdef RandomNode* node = &subtree.node
    cdef Pending* stack = subtree.stack
    cdef Pending top
    cdef Choice choice
    cdef BuildNode* parent
    cdef BuildNode* children
    cdef CopiedRow* parted
    cdef Py_ssize_t n_pending = 1
    cdef int start, n_left
    stack[0] = root
    while n_pending:
        n_pending -= 1
        top = stack[n_pending]
        parent = nodes_of(grower) + top.index
        start, parent.value = parent.segment.start, NAN
        node.rows = subtree.rows[top.depth & 1] + (start - subtree.first_place)
        node.n_rows = parent.segment.stop - start
        if (
            node.n_rows < config.min_split_rows or top.depth >= config.max_depth
            or not choose_cut(grower, subtree, &choice)
        ):
            leave_impure(grower, subtree, parent)
            continue
        parted = subtree.rows[~top.depth & 1] + (start - subtree.first_place)
        n_left = part_rows(subtree, choice.test, choice.threshold, parted)
        parent.impurity, parent.test, parent.child = gini_impurity(node), choice.test, grower.nodes.size
        parent.payload.threshold = choice.threshold
        children = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
        if children == NULL:
            return -1
        stack[n_pending] = Pending(grower.nodes.size - 1, top.depth + 1)
        n_pending += not describe_child(
            parted + n_left, start + n_left, node.n_rows - n_left, node.weight - choice.left_weight,
            &children[1],
        )
        stack[n_pending] = Pending(grower.nodes.size - 2, top.depth + 1)
        n_pending += not describe_child(parted, start, n_left, choice.left_weight, &children[0])
    return 0


cdef int grow_random_subtree(
    TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    """Return 1 if the subtree of an impure node has been grown, 0 if it is declined, or -1 to stop."""
    cdef Subtree subtree
    cdef int lane
    subtree.kernels = random_subtree_kernels() if can_grow(grower, stats, open_node) else NULL
    if subtree.kernels == NULL:
        return 0
    for lane in range(FEATURE_LANES):
        subtree.node.threshold[lane] = 0
    subtree.first_place = nodes_of(grower)[open_node.index].segment.start
    lay_out(grower, stats.n_rows, &subtree)
    subtree.has_missing = copy_values(grower, stats, subtree.table + VALUES_AT)
    list_rows(grower, stats, &subtree, subtree.rows[open_node.depth & 1])
    if grow_from(grower, &subtree, Pending(open_node.index, open_node.depth)):
        return -1
    return keep_watch(grower, <Py_ssize_t>stats.n_rows * grower.config.pool_size) or 1
