"""The subtree kernel for random thresholds, one feature to a lane.

A random threshold needs values and no order, so the rows' values are copied together and no rank is read.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.matrix cimport Matrix, Real, read_cell
from fastforest._engine.data.random cimport next_bits, next_share, substream
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    FEATURE_LANES, Column, Item, Row, prefetch, prefetch_all, read_rank, totals_of
)
from fastforest._engine.grow.growth cimport BuildNode, compute_stats, level_value
from fastforest._engine.grow.levels cimport write_level_set
from fastforest._engine.grow.subtree cimport (
    LINE_BYTES, Subtree, bits_of, centre_rows, count_fitting_rows, grow_nodes, offer_score, start_subtree,
    take_memory
)
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT
from fastforest._engine.simd.kernels cimport CLASS_ONE, CopiedRow, RandomNode, kernels, lane_stride


cdef enum:
    # A copied row has its tally or else its moment, its target, its number and draws, and its values.
    TALLY_AT = 0
    TARGET_AT = 2
    ROW_AT = 3
    VALUES_AT = 4
    # A copied row is found by an offset of 16 bits.
    MAX_COPIED_VALUES = 1 << 16
    # Rows are fetched this many before they are copied.
    LOOK_AHEAD = 16


cdef struct RandomSubtree:
    Subtree loop
    RandomNode node
    double* table
    CopiedRow* rows  # the last segment's first, so that only finished nodes follow the one in hand
    int stop  # of the subtree's range of the tree's rows
    int n_classes  # of the table; 0 in regression
    bint has_missing
    # The best cut so far.
    int64_t floor  # a score's bits
    double threshold
    double left  # a tally
    int lane
    uint32_t test
    uint8_t* sides


cdef inline Py_ssize_t copied_width(const Config* config) noexcept nogil:
    """After its values, a row has room for those that the lanes of categories draw for its levels."""
    return VALUES_AT + <Py_ssize_t>config.n_features + (<int>FEATURE_LANES if config.most_levels else 0)


cdef int most_random_subtree_rows(const Config* config) noexcept nogil:
    cdef Py_ssize_t width = copied_width(config)
    cdef Py_ssize_t row_bytes = (width + FEATURE_LANES) * sizeof(double) + sizeof(CopiedRow) + 2
    return min(MAX_COPIED_VALUES // width, count_fitting_rows(row_bytes, 4 * LINE_BYTES))


cdef inline bint copy_cells(
    const Config* config, const Real* cells, const Row* rows, Py_ssize_t n_rows, double* copy
) noexcept nogil:
    """Copy from a row-major table, and say whether a value is missing."""
    cdef const Matrix* matrix = config.matrix
    cdef Py_ssize_t n_features = matrix.n_columns, width = copied_width(config), feature, i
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
        copy += width
    return n_missing != 0


cdef inline bint copy_columns(
    const Config* config, const NodeStats* stats, const Row* table_rows, double* copy
) noexcept nogil:
    """Likewise from any other table. Ranks of one byte are quicker to read than its cells."""
    cdef Py_ssize_t width = copied_width(config), n_rows = stats.n_rows, feature, i
    cdef Matrix matrix = config.matrix[0]
    cdef Column column
    cdef double value
    cdef int n_missing = 0
    for feature in range(config.n_features):
        column = config.columns[feature]
        for i in range(n_rows):
            if column.effect or matrix.starts or column.rank_bytes == 1:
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
        if grower.caches[tier].whole_config:
            for i in range(stats.n_rows):
                rows[i] = grower.caches[tier].rows[rows[i]]
    if grower.config.has_effects or matrix.starts or matrix.column_stride != (8 if matrix.is_double else 4):
        return copy_columns(grower.config, stats, rows, copy)
    if matrix.is_double:
        return copy_cells(grower.config, <const double*>matrix.data, rows, stats.n_rows, copy)
    return copy_cells(grower.config, <const float*>matrix.data, rows, stats.n_rows, copy)


cdef inline int64_t list_rows(RandomSubtree* random) noexcept nogil:
    """List them, in order of class if there are more than two. Return their classes' tally."""
    cdef TreeGrower* grower = random.loop.grower
    cdef const NodeStats* stats = random.loop.stats
    cdef const uint32_t* label_counts = grower.label_counts + stats.first_place
    cdef Py_ssize_t width = copied_width(grower.config), i
    cdef uint32_t last_label = max(random.n_classes - 1, 0)
    cdef int64_t total = 0, tally, class_one = <int64_t>CLASS_ONE * (random.n_classes == 2)
    cdef Item* items = grower.spaces.items
    cdef Item row
    cdef double* copy
    for i in range(stats.n_rows):
        copy, row = random.table + i * width, make_item(stats.rows[i], label_counts[i])
        memcpy(copy + ROW_AT, &row, sizeof(row))
        if random.n_classes:
            tally = (label_counts[i] & 0xFFFF) + (label_counts[i] >> 16) * class_one
            copy[<int>TALLY_AT], total = tally, total + tally
        else:
            copy[<int>TALLY_AT] = stats.moments[i].weight
            copy[<int>TARGET_AT] = grower.config.targets[stats.rows[i]]
        items[i] = make_item(min(label_counts[i] >> 16, last_label), i * width)
    if random.n_classes > 2:
        items = sort_items(items, grower.spaces.spare_items, stats.n_rows, last_label)
    for i in range(stats.n_rows):
        random.rows[i] = key_of(items[i]) << 16 | payload_of(items[i])
    return total


cdef inline int64_t weight_of_tally(uint64_t tally) noexcept nogil:
    return tally % <uint64_t>CLASS_ONE


cdef inline int64_t ones_of_tally(uint64_t tally) noexcept nogil:
    return tally // <uint64_t>CLASS_ONE


cdef inline bint enter(Subtree* subtree, const Pending* pending, BuildNode* record) noexcept nogil:
    cdef RandomSubtree* random = <RandomSubtree*>subtree
    cdef RandomNode* node = &random.node
    cdef NodeStats* stats = subtree.stats
    node.rows = random.rows + (random.stop - record.segment.stop)
    node.n_rows = stats.n_rows = record.segment.stop - record.segment.start
    random.floor = 0
    if random.n_classes:  # whose impurity is known once they are searched
        node.total.weight, node.class_weight = weight_of_tally(pending.tally), ones_of_tally(pending.tally)
        record.value = NAN
        return True
    stats.is_pure = True
    cdef double error = centre_rows(node.rows, random.table + TARGET_AT, random.table + TALLY_AT, 1, stats)
    node.total, stats.tolerance = totals_of(stats), tie_margin(error)
    record.weight, record.impurity, record.value = stats.total.weight, error / stats.total.weight, stats.value
    return not stats.is_pure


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


cdef void forbid_small_sides(RandomNode* node, bint tallies_count_rows, int min_rows) noexcept nogil:
    cdef int lane, n_left, i
    for lane in range(node.n_lanes):
        n_left = weight_of_tally(<int64_t>node.left[lane]) * tallies_count_rows
        for i in range(0 if tallies_count_rows else node.n_rows):
            n_left += node.sides[i] >> lane & 1
        node.score[lane] *= 1 - 2 * (min(n_left, node.n_rows - n_left) < min_rows)


cdef void draw_level_values(RandomSubtree* random, int lane, int feature) noexcept nogil:
    cdef const double* codes = random.node.columns[lane]
    cdef double* values = random.table + VALUES_AT + random.loop.grower.config.n_features + lane
    cdef uint64_t seed = substream(~random.loop.stats.seed, feature)
    cdef const int* numbers = random.loop.grower.orderings[feature].numbers
    cdef CopiedRow row
    cdef double code
    for row in random.node.rows[:random.node.n_rows]:
        code = codes[row & 0xFFFF]
        values[row & 0xFFFF] = NAN if isnan(code) else level_value(numbers, seed, code)
    random.node.columns[lane] = values


cdef inline void search_lanes(RandomSubtree* random, const int* features, int n_lanes) noexcept nogil:
    cdef RandomNode* node = &random.node
    cdef const NodeStats* stats = random.loop.stats
    cdef const Config* config = random.loop.grower.config
    cdef uint32_t flags[FEATURE_LANES]
    cdef uint64_t streams[FEATURE_LANES]
    cdef int64_t lane, best = -1, floor = random.floor, any_score = 0
    cdef double margin = stats.tolerance
    node.n_lanes = n_lanes
    memset(flags, 0, sizeof(flags))
    for lane in range(n_lanes):
        node.columns[lane] = random.table + VALUES_AT + features[lane]
        streams[lane] = substream(stats.seed, features[lane])
        node.share[lane] = next_share(&streams[lane])
    if config.most_levels:
        for lane in range(n_lanes):
            if config.columns[features[lane]].n_levels:
                draw_level_values(random, lane, features[lane])
    if not (kernels.draw_thresholds(node) or random.has_missing):
        return
    if random.has_missing:
        for lane in range(n_lanes):
            flags[lane] = place_missing(node, lane, streams[lane])
    if random.n_classes:
        (kernels.score_random_two if random.n_classes == 2 else kernels.score_random_many)(node)
        # The other strategies score two classes as moments, on twice this scale.
        margin = tie_margin(node.total.weight) * (1 - 0.5 * (node.n_present == 2))
    else:
        kernels.score_random_moments(node)
    if stats.min_rows > 1:
        forbid_small_sides(node, random.n_classes == 0 or node.total.weight == node.n_rows, stats.min_rows)
    for lane in range(n_lanes):
        offer_score(node.score[lane], margin, lane, &best, &floor)
        any_score |= bits_of(node.score[lane])
    random.loop.any_varies |= any_score != 0
    if best >= 0:
        random.floor, random.threshold, random.left = floor, node.threshold[best], node.left[best]
        random.lane, random.test = best, <uint32_t>features[best] << FLAG_BITS | IS_INNER | flags[best]
        node.sides, random.sides = random.sides, node.sides
        random.loop.has_cut = True


cdef inline bint may_vary(const RandomSubtree* random, int feature) noexcept nogil:
    cdef const double* column = random.table + VALUES_AT + feature
    cdef const CopiedRow* rows = random.node.rows
    cdef Py_ssize_t i
    for i in range(1, random.node.n_rows):
        if column[rows[i] & 0xFFFF] != column[rows[0] & 0xFFFF]:
            return True
    return False


cdef inline void search(Subtree* subtree, const int* features, int n_features) noexcept nogil:
    cdef int first = 0
    if n_features == 1 and not may_vary(<RandomSubtree*>subtree, features[0]):
        return
    while first < n_features:
        search_lanes(<RandomSubtree*>subtree, features + first, min(n_features - first, <int>FEATURE_LANES))
        first += FEATURE_LANES


cdef inline double gini_impurity(const RandomNode* node) noexcept nogil:
    """As `gini.pyx` rounds it."""
    cdef double weight = node.total.weight
    if node.n_present > 2:
        return (weight * weight - node.squares) / (weight * weight)
    cdef double per_weight = 1 / weight, first = node.class_weight
    return 2 * (first * per_weight) * ((weight - first) * per_weight)


cdef int write_levels(const RandomSubtree* random, BuildNode* record) noexcept nogil:
    cdef const double* codes = random.table + VALUES_AT + (random.test >> FLAG_BITS)
    cdef Item* items = random.loop.grower.spaces.items
    cdef int n_known = 0, i
    cdef double code
    for i in range(random.node.n_rows):
        code = codes[random.node.rows[i] & 0xFFFF]
        if not isnan(code):
            items[n_known] = make_item(2 * <uint32_t>code + (~random.sides[i] >> random.lane & 1), 0)
            n_known += 1
    return write_level_set(random.loop.grower, record, n_known)


cdef inline int partition(Subtree* subtree, BuildNode* record, Pending* left, Pending* right) noexcept nogil:
    cdef RandomSubtree* random = <RandomSubtree*>subtree
    record.test, record.payload.threshold = random.test, random.threshold
    if subtree.grower.config.columns[random.test >> FLAG_BITS].n_levels and write_levels(random, record):
        return -1
    if random.n_classes:
        record.impurity = gini_impurity(&random.node) * subtree.stats.output_share
        left.tally, right.tally = <int64_t>random.left, right.tally - <int64_t>random.left
    return kernels.partition_random(&random.node, random.sides, random.lane)


cdef inline bint describe_child(Subtree* subtree, const Pending* child, BuildNode* record) noexcept nogil:
    cdef const RandomSubtree* random = <RandomSubtree*>subtree
    cdef const CopiedRow* rows = random.rows + (random.stop - record.segment.stop)
    cdef Py_ssize_t n_rows = record.segment.stop - record.segment.start
    cdef int64_t label = rows[0] >> 16
    if random.n_classes == 0:
        record.weight, record.value = random.table[rows[0] + TALLY_AT], random.table[rows[0] + TARGET_AT]
        return n_rows == 1
    record.weight, record.value = weight_of_tally(child.tally), label
    if random.n_classes == 2:
        return ones_of_tally(child.tally) == label * weight_of_tally(child.tally)
    return label == rows[n_rows - 1] >> 16


cdef void return_rows(Subtree* subtree, const Pending* _leaf, BuildNode* record) noexcept nogil:
    cdef const RandomSubtree* random = <RandomSubtree*>subtree
    cdef const CopiedRow* rows = random.rows + (random.stop - record.segment.stop)
    cdef Py_ssize_t start = record.segment.start, i
    cdef NodeStats stats
    cdef Item row
    for i in range(record.segment.stop - start):
        memcpy(&row, random.table + (rows[i] & 0xFFFF) + ROW_AT, sizeof(row))
        subtree.grower.rows[start + i], subtree.grower.label_counts[start + i] = key_of(row), payload_of(row)
    if random.n_classes:
        compute_stats(subtree.grower, record, False, &stats)
        record.impurity = stats.impurity


cdef int grow_random_subtree(TreeGrower* grower, NodeStats* stats, Pending root) noexcept nogil:
    cdef RandomSubtree random
    cdef Subtree* loop = &random.loop
    cdef size_t n_rows = stats.n_rows, width = copied_width(grower.config)
    cdef int status
    memset(&random, 0, sizeof(random))
    loop[0] = start_subtree(grower, stats)
    random.stop, random.node.n_present = stats.first_place + n_rows, 2
    random.n_classes = grower.config.n_classes
    # The kernels read and write a row past the values, and two lines past the rows.
    random.node.values = <double*>take_memory(loop, (n_rows + 1) * FEATURE_LANES * sizeof(double))
    random.rows = <CopiedRow*>take_memory(loop, n_rows * sizeof(CopiedRow) + 2 * LINE_BYTES)
    random.node.sides, random.sides = <uint8_t*>take_memory(loop, n_rows), <uint8_t*>take_memory(loop, n_rows)
    random.table = <double*>take_memory(loop, n_rows * width * sizeof(double))
    random.node.tallies = random.table + TALLY_AT
    random.has_missing = copy_values(grower, stats, random.table + VALUES_AT)
    root.tally = list_rows(&random)
    grow_nodes(loop, root, enter, search, partition, describe_child, return_rows, &status)
    return status
