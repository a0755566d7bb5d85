# cython: boundscheck=False, wraparound=False, cdivision=True
"""What each thread keeps for the tree in hand, and the small steps that every grow loop takes."""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from fastforest._engine.criteria.criterion cimport Criterion, NodeScratch, tie_margin
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport next_below, next_share
from fastforest._engine.data.types cimport Column, LabelCount, NodeStats, Parts, Row, Workspace
from fastforest._engine.level_tests cimport LEVEL_ORDER, make_test
from fastforest._engine.nodes cimport FLAG_BITS, Array, Payload, extend
from fastforest._engine.parallel cimport Watch, should_stop


cdef enum:
    # From this many rows x features, sharing a node among threads saves more than waking them costs.
    SHARED_WORK = 1 << 14
    # Ctrl-C is looked for after about this many rows have been searched.
    WATCHED_ROWS = 1 << 18
    # Empty branches on many-levelled columns can make a tree far larger than its table.
    MAX_MULTIWAY_NODES = 1 << 25
    # Listed levels and leaf values are found by 32-bit offsets.
    MAX_ENTRIES = 1 << 30
    # A column has several views, and a tree many nodes, so a view must gain this many times a row's variance.
    VIEW_F_RATIO = 20
    # In fewer rows even that happens by chance, unless they are so large a part of their tree.
    MIN_VIEWED_ROWS = 32
    VIEWED_PARTS = 8


# docs/architecture.md describes these, and eligibility.pxd chooses among them.
cdef enum Strategy:
    SORT
    COUNT
    BOUND
    ALL_PAIRS
    RANDOM_CUT
    SCREEN
    ACROSS_FEATURES
    SMALL_SUBTREE
    PRESORTED
    RANDOM_SUBTREE
    NO_STRATEGY


# A range of the tree's rows. Those of a node lie within those of its ancestors.
cdef struct Segment:
    int start
    int stop


# A node, while its tree grows.
cdef struct BuildNode:
    Segment segment
    uint32_t child  # the index of the first; 0 in a leaf
    uint32_t test
    Row lower_row  # the rows whose values the threshold lies between
    Row upper_row
    Payload payload  # a plain NaN until those values are read
    double weight
    double impurity
    double gain
    double value  # a leaf's mean or its only class; NaN where that does not describe it
    double least_value  # that monotonic constraints allow
    double greatest_value


# A node that has yet to be split.
cdef struct OpenNode:
    uint32_t index  # of its BuildNode
    int depth
    int n_left
    uint32_t passed_views  # a bit for each view that has passed its F test, here or at an ancestor
    double gain  # the fall in impurity, times the weight


cdef struct Level:
    int rank
    int number
    double weight
    double score


cdef struct Cell:
    int level
    int slot
    double amount


# A category as a column of numbers: the places of its levels in some order.
cdef struct Ordering:
    Column column
    uint32_t* codes  # in order
    int* numbers  # by code; for random thresholds
    int* places  # by rank; for ID3, C4.5 and histograms, which need no ranks


# One thread's memory for ordering levels.
cdef struct LevelSpace:
    int* numbers
    int* places
    int* row_levels
    Level* levels
    Cell* cells
    double* axis
    double* values  # by place, for random thresholds
    Ordering ordering  # for the node in hand


# The rows of one subtree, copied together.
cdef struct SubtreeCache:
    Config config
    Column* columns
    Ordering* orderings
    uint32_t* ranks
    void* targets  # labels or targets
    uint32_t* target_ranks
    double* weights
    Row* rows  # their numbers in the whole table
    Segment segment
    Py_ssize_t first_node
    Py_ssize_t open_nodes_outside
    const Config* whole_config  # NULL while the cache is not in use
    Ordering* whole_orderings


# The sparse columns in which each row of the table has a stored value.
cdef struct RowIndex:
    Py_ssize_t* starts  # of each row's columns
    uint16_t* columns  # the low bits of their numbers
    uint32_t* dense_bits  # a bit for each of the other columns
    Py_ssize_t entries_per_row
    int most_rows  # of a node that uses the index; 0 if there is none


cdef struct TreeGrower:
    const Config* config
    const Criterion* criterion
    Watch* watch
    int thread
    bint too_large  # why growth failed, if not for want of memory
    Py_ssize_t unwatched_rows
    Workspace* spaces  # one for each thread that shares a large node's features
    LevelSpace* level_spaces
    int n_spaces
    bint owns_all_threads  # no other tree is growing
    Array blocks  # all the memory that the grower owns, but for its growable arrays

    uint64_t stream
    Row* rows
    LabelCount* label_counts  # or, without `packs_labels`, each row's number of draws
    double total_weight
    NodeScratch scratch

    int* features
    bint has_tree_orders
    int* further_effects  # those of the tree's columns
    int n_further_effects
    bint has_fixed_columns  # every feature has dense ranks that last throughout the tree
    Segment* constant_in  # by feature
    Ordering* orderings  # by feature; those ordered for the whole tree have codes
    uint32_t* places  # of each row in `rows`, for sparse columns
    SubtreeCache* caches  # the smallest first
    int n_caches
    Strategy subtree_strategy
    int most_subtree_rows  # 0 if there is no such strategy
    void* subtree_memory

    # The columns that a sparse node's rows hold. A node's tier is the bit length of its number of rows.
    RowIndex row_index  # shared by all growers
    const uint32_t* held  # of the node in hand
    uint32_t* held_by_tier
    Segment held_in[32]  # the rows that each tier was marked from

    Array nodes
    Array open_nodes
    Array splits
    Array entry_slots
    Array entry_values
    Array level_sets


cdef inline double threshold_between(double lower, double upper) noexcept nogil:
    if isnan(upper):
        return INFINITY  # the missing rows alone go right
    cdef double middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


cdef inline bint left_is_heavier(const BuildNode* node, const BuildNode* children) noexcept nogil:
    """Whether a missing value goes left at a node that saw none in training."""
    return children[0].weight > children[1].weight + tie_margin(node.weight)


cdef inline bint lies_in(Segment segment, Segment outer) noexcept nogil:
    return (outer.start <= segment.start) & (segment.stop <= outer.stop)


cdef inline BuildNode* nodes_of(const TreeGrower* grower) noexcept nogil:
    return <BuildNode*>grower.nodes.data


cdef inline bint is_large_enough_for_views(const TreeGrower* grower, Py_ssize_t n_rows) noexcept nogil:
    return n_rows >= min(<int>MIN_VIEWED_ROWS, nodes_of(grower).segment.stop // VIEWED_PARTS)


cdef inline int check_size(TreeGrower* grower, Py_ssize_t size, Py_ssize_t limit) noexcept nogil:
    grower.too_large |= size > limit
    return -grower.too_large


cdef inline int keep_watch(TreeGrower* grower, Py_ssize_t rows_of_work) noexcept nogil:
    """Return -1 if growth must stop."""
    grower.unwatched_rows += rows_of_work
    if grower.unwatched_rows < WATCHED_ROWS:
        return 0
    grower.unwatched_rows = 0
    return -should_stop(grower.watch, grower.thread)


cdef inline uint32_t draws_of(const TreeGrower* grower, Py_ssize_t place) noexcept nogil:
    return grower.label_counts[place] & 0xFFFF if grower.scratch.packs_labels else grower.label_counts[place]


cdef inline void compute_stats(
    TreeGrower* grower, const BuildNode* node, bint to_search, NodeStats* stats
) noexcept nogil:
    """Have the criterion describe a node. Without `to_search`, that may be unfit for the splitter."""
    stats.n_rows = node.segment.stop - node.segment.start
    stats.rows = grower.rows + node.segment.start
    stats.n_outputs = grower.config.n_outputs
    stats.to_search = to_search
    stats.ridge = stats.poisson_mean = stats.min_gap = stats.hidden_rows = stats.impurity = stats.score = 0
    stats.is_pure = True
    stats.gain_per_score = 1
    stats.value = NAN
    stats.watch = NULL
    stats.n_log_n = NULL
    grower.criterion.node_stats(&grower.scratch, grower.label_counts + node.segment.start, stats)


cdef inline double constrained_value(const TreeGrower* grower, const NodeStats* stats) noexcept nogil:
    """What monotonic constraints are about: the mean or median, or the second class's share."""
    if grower.config.labels == NULL:
        return stats.value
    cdef double share = grower.scratch.slot_totals[0] / stats.total.weight
    if stats.is_pure:
        return grower.scratch.present_slots[0]
    return share if grower.scratch.present_slots[0] else 1 - share


cdef inline bint may_split(const Config* config, int n_rows, int depth) noexcept nogil:
    return (n_rows >= config.min_split_rows) & (depth < config.max_depth)


cdef inline bint gains_enough(const TreeGrower* grower, double gain, double tolerance) noexcept nogil:
    cdef double least = grower.config.min_decrease * grower.total_weight
    return least == 0 or gain + tolerance >= least


cdef inline const int* draw_another_feature(TreeGrower* grower, int n_drawn) noexcept nogil:
    cdef int* features = grower.features
    cdef int other
    if grower.config.shuffle_features:
        other = n_drawn + next_below(&grower.stream, grower.config.pool_size - n_drawn)
        features[n_drawn], features[other] = features[other], features[n_drawn]
    return features + n_drawn


cdef inline void draw_features(TreeGrower* grower, int n_wanted) noexcept nogil:
    """The first so many. With the stream in a register, no draw waits for the last one's swap."""
    cdef int* features = grower.features
    cdef uint64_t stream = grower.stream
    cdef int pool_size = grower.config.pool_size, n_drawn, other
    if grower.config.shuffle_features:
        for n_drawn in range(n_wanted):
            other = n_drawn + next_below(&stream, pool_size - n_drawn)
            features[n_drawn], features[other] = features[other], features[n_drawn]
    grower.stream = stream


cdef inline const Column* fixed_column(const TreeGrower* grower, int feature) noexcept nogil:
    """The feature's ranks, in a tree whose categories are all ordered once."""
    cdef const Column* column = &grower.config.columns[feature]
    return &grower.orderings[feature].column if column.n_levels else column


cdef inline bint write_cut(
    const TreeGrower* grower, BuildNode* node, const Column* column, const Parts* parts
) noexcept nogil:
    """Complete a test that has its feature. Return False if it must list its levels instead."""
    cdef int feature = node.test >> FLAG_BITS, lower_key = parts.lower_key, upper_key = parts.upper_key
    node.lower_row, node.upper_row = parts.lower_row, parts.upper_row
    if column.least_values and isnan(node.payload.threshold):
        node.payload.threshold = threshold_between(column.values[lower_key], column.least_values[upper_key])
    if not grower.config.columns[feature].n_levels:
        return True
    if not grower.orderings[feature].codes:
        return False
    # Levels that the node lacks are shared out as numbers would be.
    lower_key = upper_key if upper_key == column.n_values else (lower_key + upper_key) // 2
    node.payload = make_test(LEVEL_ORDER, lower_key)
    return True


cdef inline BuildNode* add_children(TreeGrower* grower, uint32_t index, int n_left) noexcept nogil:
    """Give a node two leaves that share its rows. Return them, or NULL if memory ran out."""
    cdef BuildNode* children = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
    cdef BuildNode* parent = nodes_of(grower) + index
    cdef int side
    if children:
        parent.child = grower.nodes.size - 2
        for side in range(2):
            children[side].segment, children[side].impurity = parent.segment, 0
            children[side].child = children[side].test = 0
            children[side].lower_row = children[side].upper_row = 0
        children[0].segment.stop = children[1].segment.start = parent.segment.start + n_left
    return children


cdef inline void limit_children(TreeGrower* grower, const BuildNode* parent, double middle) noexcept nogil:
    """Under a monotonic constraint, keep each child's subtree to its side of the children's midpoint."""
    cdef int sign = grower.config.monotonic_cst[parent.test >> FLAG_BITS]
    cdef BuildNode* children = nodes_of(grower) + parent.child
    children[0].least_value = children[1].least_value = parent.least_value
    children[0].greatest_value = children[1].greatest_value = parent.greatest_value
    if sign:
        middle = min(max(middle, parent.least_value), parent.greatest_value)
        children[sign < 0].greatest_value = children[sign > 0].least_value = middle


cdef inline bint is_monotonic_in(const Config* config, int feature) noexcept nogil:
    return config.monotonic_cst != NULL and config.monotonic_cst[feature] != 0


cdef inline bint goes_first(const OpenNode* one, const OpenNode* other) noexcept nogil:
    """The order of the queue of best-first growth, which is a heap with the greatest gain on top."""
    cdef double margin = tie_margin(max(one.gain, other.gain))
    return one.gain > other.gain + margin or (one.gain >= other.gain - margin and one.index < other.index)


cdef inline int add_to_queue(Array* queue, OpenNode open_node) noexcept nogil:
    if extend(queue, 1, sizeof(OpenNode)) == NULL:
        return -1
    cdef OpenNode* heap = <OpenNode*>queue.data
    cdef Py_ssize_t place = queue.size - 1
    while place and goes_first(&open_node, &heap[(place - 1) // 2]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = open_node
    return 0


cdef inline OpenNode take_best(Array* queue) noexcept nogil:
    cdef OpenNode* heap = <OpenNode*>queue.data
    queue.size -= 1
    cdef OpenNode best = heap[0], last = heap[queue.size]
    cdef Py_ssize_t place = 0, child = 1
    while child < queue.size:
        child += child + 1 < queue.size and goes_first(&heap[child + 1], &heap[child])
        if goes_first(&last, &heap[child]):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = last
    return best


cdef inline double level_value(const int* numbers, uint64_t seed, double code) noexcept nogil:
    """A category is cut at random as a number, for which each of its levels has a random value."""
    seed += numbers[<Py_ssize_t>code]
    return next_share(&seed)
