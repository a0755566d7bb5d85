# cython: boundscheck=False, wraparound=False, cdivision=True
"""Every rule for which strategy searches a subtree, a node's features, or one feature's keys.

A rule says where its strategy is exact (it "applies"), and where it is the cheapest (it "pays").
All strategies give the same tree, so tests may force one wherever it applies. Only weights that differ by a
factor of millions can make one break a tie in another way.
"""

from libc.float cimport DBL_MAX

from fastforest._engine.data.config cimport CART, Config
from fastforest._engine.data.types cimport (
    CELL_BYTES, FEATURE_LANES, MANY_CLASSES, MAX_CUTS, MAX_LANE_ROWS, MAX_PAIRED_CLASSES, MOMENTS, OWN_ROWS,
    SQUARES, TWO_CLASSES, Column, NodeStats, Workspace, bit_length, has_label_counts, has_slots
)
from fastforest._engine.grow.growth cimport (
    ACROSS_FEATURES, ALL_PAIRS, BOUND, COUNT, NO_STRATEGY, PRESORTED, RANDOM_CUT, RANDOM_SUBTREE, SCREEN,
    SHARED_WORK, SMALL_SUBTREE, SORT, VIEW_F_RATIO, OpenNode, Strategy, TreeGrower, is_large_enough_for_views
)
from fastforest._engine.nodes cimport ENTROPY_RULE, VARIANCE_RULE
from fastforest._engine.search.count cimport bin_bytes, can_count_in_lanes, count_paired_cuts, fits_lanes
from fastforest._engine.simd.kernels cimport CLASS_ONE, MAX_PRESORTED_OUTPUTS, MAX_SMALL_WEIGHT


cdef enum:
    # All pairs costs rows x cuts, and the others about this many times the rows, plus a start.
    PAIRS_PER_ROW = 16
    PAIRS_AT_START = 1500
    # Pairing slots beats sorting up to this many cuts, and counting up to this many pairs for a bin's slot.
    MAX_PAIRED_SLOT_CUTS = 40
    PAIRS_PER_CELL = 16
    # Counting label counts in lanes starts to beat pairing them at this many rows, plus one for so many bins.
    MIN_LANE_ROWS = 40
    BINS_PER_LANE_ROW = 6
    # A bin of this many bytes costs about as much to clear and scan as a row costs to sort.
    BIN_BYTES_PER_ROW = 32
    # The bound pays where a node has enough rows to fill its coarse bins, and too many keys to count.
    MIN_BOUNDED_ROWS = 48
    MIN_BOUNDED_POISSON_ROWS = 256
    ROWS_PER_COUNTED_BIN = 2
    # In lanes, entropy looks up each class at each cut. This many cost as much as sorting a row.
    TERMS_PER_ROW = 16
    # A stored row of a sparse column costs about as much as this many rows of a dense one.
    ROWS_PER_STORED = 4
    # The best cut across features costs rows squared, however many lanes it fills. It pays up to this many
    # rows a lane.
    ROWS_PER_LANE = 4
    # A screen takes as long to score its bins as this many rows take to pair.
    MIN_SCREENED_ROWS = 33
    # Presorting pays if this many levels of nodes are to come.
    MIN_PRESORTED_LEVELS = 4
    # Every presorted lane is scanned and partitioned, so a node must draw at least one feature in this many.
    LANES_PER_DRAWN = 2
    # More threads than this search a single tree's large nodes sooner than one grows them presorted.
    MAX_IDLE_THREADS = 2
    # Copying a random subtree's values reads every feature, which pays if this many levels would draw them.
    REPAYING_LEVELS = 12


cdef Strategy forced
cdef bint is_recording
cdef Py_ssize_t visits[<int>NO_STRATEGY]


cdef inline bint is_chosen(Strategy strategy, bint pays) noexcept nogil:
    """Whether a strategy that applies should run."""
    return forced == strategy or (forced == NO_STRATEGY and pays)


cdef inline void record(Strategy strategy, Py_ssize_t n_rows, Py_ssize_t n_features) noexcept nogil:
    if is_recording:
        visits[<int>strategy] += n_rows * n_features


cdef inline bint has_few_terms(const NodeStats* node, size_t n_cuts) noexcept nogil:
    if node.form != MANY_CLASSES or node.n_log_n == NULL:
        return True
    return n_cuts * node.n_slots <= TERMS_PER_ROW * <size_t>node.n_rows


cdef inline Strategy strategy_for_keys(const Workspace* space, const NodeStats* node) noexcept nogil:
    """The strategy for the keys of one feature, which are in the workspace."""
    if node.form == OWN_ROWS or node.min_gap:
        return SORT
    cdef size_t n_rows = node.n_rows, n_bins = space.span.high - space.span.low + 1
    cdef size_t n_cuts = count_paired_cuts(space, node), n_pairs = n_cuts * n_rows
    cdef size_t histogram_bytes = n_bins * bin_bytes(node)
    cdef bint can_count = histogram_bytes <= CELL_BYTES
    cdef bint can_bound = node.form == TWO_CLASSES or node.form == MOMENTS
    cdef bint can_pair = node.form == MOMENTS or fits_lanes(node)
    if node.form == SQUARES:
        can_pair = node.n_slots <= MAX_PAIRED_CLASSES
    can_pair &= n_cuts <= MAX_CUTS
    if forced != NO_STRATEGY:
        if forced == COUNT and can_count or forced == BOUND and can_bound or forced == ALL_PAIRS and can_pair:
            return forced
        return SORT
    if can_pair and node.form == TWO_CLASSES and n_bins <= PAIRS_PER_ROW:
        return ALL_PAIRS
    if can_pair and node.form == SQUARES:
        can_pair = 1 < n_cuts <= MAX_PAIRED_SLOT_CUTS and n_pairs <= PAIRS_PER_CELL * n_bins * node.n_slots
    cdef bint fills_lanes = n_rows >= MIN_LANE_ROWS + n_bins // BINS_PER_LANE_ROW
    if can_count_in_lanes(space, node) and fills_lanes and has_few_terms(node, n_bins):
        return COUNT
    if can_pair and has_few_terms(node, n_cuts) and n_pairs <= PAIRS_PER_ROW * n_rows + PAIRS_AT_START:
        return ALL_PAIRS
    if can_bound and n_rows >= (MIN_BOUNDED_POISSON_ROWS if node.poisson_mean != 0 else MIN_BOUNDED_ROWS):
        return COUNT if can_count and n_bins * ROWS_PER_COUNTED_BIN <= n_rows else BOUND
    return COUNT if can_count and histogram_bytes <= BIN_BYTES_PER_ROW * n_rows else SORT


cdef inline bint takes_random_cut(const NodeStats* node) noexcept nogil:
    """Whether a random threshold is scored in one pass. If not, its sides are searched as two keys."""
    return not has_slots(node) and is_chosen(RANDOM_CUT, True)


cdef inline bint can_shrink(const Workspace* space, const NodeStats* node, int n_found) noexcept nogil:
    """Whether to search a small node of a sparse column's stored rows."""
    if node.form == OWN_ROWS:
        return space.shrink != NULL and ROWS_PER_STORED * <Py_ssize_t>n_found <= node.n_rows
    return ROWS_PER_STORED * <Py_ssize_t>(n_found + node.n_slots) <= node.n_rows


cdef inline Strategy strategy_for_node(const TreeGrower* grower, const NodeStats* node) noexcept nogil:
    """The strategy that searches several of the node's features together, if any."""
    if has_slots(node) or node.n_log_n or node.monotonic_cst or grower.config.is_mostly_sparse:
        return NO_STRATEGY
    cdef int n_rows = node.n_rows, n_lanes = min(grower.config.max_features, <int>FEATURE_LANES)
    cdef bint is_small = n_rows <= MAX_LANE_ROWS
    if grower.config.random_thresholds:
        return ACROSS_FEATURES if is_small and is_chosen(ACROSS_FEATURES, True) else NO_STRATEGY
    if is_small and node.form != MANY_CLASSES and not node.constrained:
        if is_chosen(ACROSS_FEATURES, n_lanes > 1 and n_rows <= ROWS_PER_LANE * n_lanes):
            return ACROSS_FEATURES
    return SCREEN if fits_lanes(node) and is_chosen(SCREEN, n_rows >= MIN_SCREENED_ROWS) else NO_STRATEGY


cdef inline const Column* shared_column(const TreeGrower* grower, int feature) noexcept nogil:
    """The feature's ranks, if it can be searched with others. They must be dense, and fixed for the tree."""
    cdef const Column* column = &grower.config.columns[feature]
    if column.n_levels:
        return &grower.orderings[feature].column if grower.orderings[feature].codes else NULL
    return NULL if column.is_sparse else column


cdef inline bint is_ordered_once(const Config* config, int feature) noexcept nogil:
    # Random subsets of levels are drawn afresh at each node.
    return config.columns[feature].n_levels and config.order_levels_once and not config.random_thresholds


cdef inline bint may_cache_subtrees(const Config* config) noexcept nogil:
    """Only depth-first growth takes them, and only with two levels to come below a split."""
    cdef bint goes_deep = config.algorithm == CART and not config.max_leaves and config.max_depth > 2
    return goes_deep and not config.gradients


cdef inline Strategy strategy_for_subtrees(const TreeGrower* grower) noexcept nogil:
    """The kernel that may grow this fit's subtrees, if any. It must be able to search every feature."""
    cdef const Config* config = grower.config
    if config.max_leaves or config.algorithm != CART:
        return NO_STRATEGY
    cdef bint suits_columns = not config.has_sparse if config.random_thresholds else grower.has_fixed_columns
    if not (suits_columns and grower.criterion.has_moments):
        return NO_STRATEGY
    if config.targets and not config.random_thresholds:
        if grower.criterion.impurity_rule == VARIANCE_RULE and config.n_outputs <= MAX_PRESORTED_OUTPUTS:
            return PRESORTED
        return PRESORTED if config.n_outputs == 1 else NO_STRATEGY
    if config.monotonic_cst or config.min_leaf_share > 0 or config.min_decrease > 0:
        return NO_STRATEGY
    if config.targets and config.n_outputs > 1:
        return NO_STRATEGY
    if config.random_thresholds:
        return NO_STRATEGY if grower.criterion.impurity_rule == ENTROPY_RULE else RANDOM_SUBTREE
    return SMALL_SUBTREE if config.labels else NO_STRATEGY


cdef inline bint starts_subtree(
    const TreeGrower* grower, const NodeStats* node, const OpenNode* open_node
) noexcept nogil:
    """Whether that kernel should grow all the nodes below this one."""
    if node.n_rows > grower.most_subtree_rows or may_try_views(grower, node, open_node):
        return False
    cdef const Config* config = grower.config
    cdef Strategy strategy = grower.subtree_strategy
    cdef Py_ssize_t n_levels = config.max_depth - open_node.depth, n_drawn = config.max_features
    if config.labels and not has_label_counts(node):
        return False
    if strategy == SMALL_SUBTREE:
        return node.total.weight <= MAX_SMALL_WEIGHT and is_chosen(strategy, True)
    if strategy == RANDOM_SUBTREE:
        n_levels = min(n_levels, <Py_ssize_t>REPAYING_LEVELS)
        if config.labels and 2 * node.total.weight >= CLASS_ONE:
            return False
        return is_chosen(strategy, n_levels * n_drawn >= config.n_features)
    cdef bint wastes_threads = grower.n_spaces > MAX_IDLE_THREADS and node.n_rows * n_drawn >= SHARED_WORK
    if wastes_threads or n_drawn * LANES_PER_DRAWN < config.pool_size:
        return is_chosen(strategy, False)
    n_levels = min(n_levels, bit_length(node.n_rows // config.min_leaf_rows))
    return is_chosen(strategy, n_levels >= MIN_PRESORTED_LEVELS)


cdef inline double least_view_score(const TreeGrower* grower, const NodeStats* node) noexcept nogil:
    """The score with which a view passes its F test."""
    cdef const Config* config = grower.config
    if not is_large_enough_for_views(grower, node.n_rows):
        return DBL_MAX
    if config.gradients:  # whose nodes do not know their impurity
        return node.score + VIEW_F_RATIO * config.gradient_scale + node.tolerance
    cdef double gain = node.impurity * node.total.weight * VIEW_F_RATIO / (node.n_rows - 2 + VIEW_F_RATIO)
    return node.score + (gain + node.tolerance) / node.gain_per_score


cdef inline bint may_try_views(
    const TreeGrower* grower, const NodeStats* node, const OpenNode* open_node
) noexcept nogil:
    """Whether the node, or any below it, might search a view that needs an F test."""
    if grower.config.tested_views.starts == NULL:
        return False
    return open_node.passed_views or least_view_score(grower, node) < DBL_MAX
