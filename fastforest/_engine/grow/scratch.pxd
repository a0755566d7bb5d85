# cython: boundscheck=False, wraparound=False, cdivision=True
"""A grower's memory, allocated once for all its trees.

Large blocks take no room until they are written, so a criterion pays only for the ones that it uses.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free, malloc

from fastforest._engine.criteria.criterion cimport NodeScratch
from fastforest._engine.data.config cimport CART, N_TIERS, Config
from fastforest._engine.data.types cimport (
    CELL_BYTES, MAX_BINS, PADDING, Bins, Column, Cuts, FeatureLanes, Item, Key, LabelCount, Moment, Row,
    Workspace, bit_length
)
from fastforest._engine.grow.eligibility cimport is_ordered_once, may_cache_subtrees, strategy_for_subtrees
from fastforest._engine.grow.growth cimport (
    PRESORTED, RANDOM_SUBTREE, SMALL_SUBTREE, Cell, Level, LevelSpace, Ordering, Segment, SubtreeCache,
    TreeGrower
)
from fastforest._engine.grow.held_columns cimport count_words
from fastforest._engine.grow.presorted_subtree cimport most_presorted_subtree_rows
from fastforest._engine.grow.random_subtree cimport most_random_subtree_rows
from fastforest._engine.grow.subtree cimport SUBTREE_BYTES
from fastforest._engine.nodes cimport Array, append
from fastforest._engine.search.sparse cimport rank_at
from fastforest._engine.simd.kernels cimport MAX_SMALL_ROWS


cdef struct Arena:
    Array* blocks
    bint failed


cdef inline void* take(Arena* arena, size_t count, size_t item_bytes) noexcept nogil:
    return own(arena, calloc(count + PADDING, item_bytes))


cdef inline void* take_dirty(Arena* arena, size_t count, size_t item_bytes) noexcept nogil:
    """For a block that may go unused: zeroing recycled memory would make it take room."""
    return own(arena, malloc((count + PADDING) * item_bytes))


cdef inline void* own(Arena* arena, void* block) noexcept nogil:
    if block == NULL or append(arena.blocks, &block, 1, sizeof(block)):
        free(block)
        arena.failed = True
        return NULL
    return block


cdef inline void open_workspace(Arena* arena, const TreeGrower* grower, int index) noexcept nogil:
    cdef const Config* config = grower.config
    cdef Workspace* space = &grower.spaces[index]
    cdef size_t n_rows = config.bag.n_eligible
    cdef size_t n_small = n_rows if config.has_sparse or config.algorithm != CART else 0
    space.keys = <Key*>take(arena, n_rows, sizeof(Key))
    space.kept_keys = <Key*>take(arena, n_rows, sizeof(Key))
    space.items = <Item*>take_dirty(arena, n_rows, sizeof(Item))
    space.spare_items = <Item*>take_dirty(arena, n_rows, sizeof(Item))
    space.cells = take_dirty(arena, CELL_BYTES, 1)
    space.cell_rows = <uint32_t*>take(arena, MAX_BINS if config.min_leaf_rows > 1 else 0, sizeof(uint32_t))
    space.slot_sums = <double*>take(arena, 2 * config.width, sizeof(double))
    space.cuts = <Cuts*>take(arena, sizeof(Cuts), 1)
    space.bins = <Bins*>take(arena, sizeof(Bins), 1)
    space.lanes = <FeatureLanes*>take(arena, sizeof(FeatureLanes), 1)
    space.right_values = <double*>take(arena, n_rows if config.monotonic_cst else 0, sizeof(double))
    space.small_weights = <double*>take(arena, n_small, sizeof(double))
    space.small_slots = <uint32_t*>take(arena, n_small * config.n_outputs, sizeof(uint32_t))
    space.small_amounts = <double*>take(arena, n_small * config.n_outputs, sizeof(double))
    space.thread = grower.thread + index
    space.sweep, space.child_bytes = grower.criterion.sweep, grower.criterion.child_bytes
    space.shrink = grower.criterion.shrink
    space.child_memory = take(arena, n_rows * config.n_outputs * space.child_bytes, 1)


cdef inline void open_node_scratch(Arena* arena, TreeGrower* grower) noexcept nogil:
    cdef const Config* config = grower.config
    cdef NodeScratch* scratch = &grower.scratch
    cdef size_t n_rows = config.bag.n_eligible
    cdef bint is_one_number = config.n_classes == 2 if config.labels else config.n_outputs == 1
    cdef bint only_moments = grower.criterion.has_moments and is_one_number
    cdef size_t n_entries = 0 if only_moments else n_rows * config.n_outputs
    cdef size_t n_slots = max(config.width, config.n_classes)
    scratch.config, scratch.thread = config, grower.thread
    scratch.items, scratch.spare_items = grower.spaces.items, grower.spaces.spare_items
    scratch.class_factors = <double*>take(arena, n_slots, sizeof(double))
    scratch.node_label_counts = <LabelCount*>take_dirty(arena, n_rows, sizeof(LabelCount))
    scratch.moments = <Moment*>take_dirty(arena, n_rows, sizeof(Moment))
    scratch.row_weights = <double*>take(arena, 0 if only_moments else n_rows, sizeof(double))
    scratch.row_slots = <uint32_t*>take(arena, n_entries, sizeof(uint32_t))
    scratch.row_amounts = <double*>take(arena, n_entries, sizeof(double))
    scratch.slot_numbers = <uint32_t*>take(arena, n_slots, sizeof(uint32_t))
    scratch.slot_counts = <uint32_t*>take(arena, n_slots, sizeof(uint32_t))
    scratch.present_slots = <uint32_t*>take(arena, n_slots, sizeof(uint32_t))
    scratch.class_counts = <uint32_t*>take(arena, n_slots, sizeof(uint32_t))
    scratch.slot_totals = <double*>take(arena, n_slots, sizeof(double))
    scratch.output_totals = <double*>take(arena, n_slots, sizeof(double))
    scratch.slot_values = <double*>take(arena, n_slots, sizeof(double))
    scratch.own = take(arena, n_entries * grower.criterion.node_bytes, 1)


cdef inline void open_ordering(
    Arena* arena, const Config* config, size_t n_levels, size_t rank_bytes, Ordering* ordering
) noexcept nogil:
    ordering.column.ranks = take(arena, config.matrix.n_rows, rank_bytes)
    ordering.column.rank_bytes = rank_bytes
    ordering.codes = <uint32_t*>take(arena, n_levels, sizeof(uint32_t))


cdef inline void open_level_space(Arena* arena, const Config* config, LevelSpace* space) noexcept nogil:
    space.numbers = <int*>take(arena, config.most_levels + 1, sizeof(int))
    space.places = <int*>take(arena, config.most_levels + 1, sizeof(int))
    space.row_levels = <int*>take(arena, config.bag.n_eligible, sizeof(int))
    space.levels = <Level*>take(arena, config.most_levels, sizeof(Level))
    space.cells = <Cell*>take(arena, config.bag.n_eligible * config.n_outputs, sizeof(Cell))
    space.values = <double*>take(arena, config.most_levels, sizeof(double))
    space.axis = <double*>take(arena, 2 * config.width, sizeof(double))
    open_ordering(arena, config, config.most_levels, sizeof(uint32_t), &space.ordering)


cdef inline void open_cache(
    Arena* arena, const Config* config, size_t n_rows, SubtreeCache* cache
) noexcept nogil:
    cache.columns = <Column*>take(arena, config.n_features, sizeof(Column))
    cache.orderings = <Ordering*>take(arena, config.n_features, sizeof(Ordering))
    cache.ranks = <uint32_t*>take_dirty(arena, n_rows * config.n_features, sizeof(uint32_t))
    cache.targets = take_dirty(arena, n_rows * config.n_outputs, sizeof(double))
    cache.target_ranks = <uint32_t*>take_dirty(
        arena, n_rows * config.n_outputs if config.target_ranks else 0, sizeof(uint32_t)
    )
    cache.weights = <double*>take_dirty(arena, n_rows, sizeof(double))
    cache.rows = <Row*>take_dirty(arena, n_rows, sizeof(Row))


cdef inline int* number_by_first_row(Arena* arena, const Config* config, const Column* column) noexcept nogil:
    """Number a category's levels in a way that neither their names nor rows of weight zero can change."""
    cdef int* numbers = <int*>take(arena, column.n_levels, sizeof(int))
    cdef Py_ssize_t i
    cdef Key rank
    if numbers:
        for i in range(config.bag.n_eligible - 1, -1, -1):
            rank = rank_at(column, config.bag.eligible[i] if config.bag.eligible else i)
            if rank < column.n_values:
                numbers[<Py_ssize_t>column.values[rank]] = i
    return numbers


cdef inline void open_subtrees(Arena* arena, TreeGrower* grower) noexcept nogil:
    grower.subtree_strategy = strategy_for_subtrees(grower)
    if grower.subtree_strategy == SMALL_SUBTREE:
        grower.most_subtree_rows = MAX_SMALL_ROWS
    elif grower.subtree_strategy == PRESORTED:
        grower.most_subtree_rows = most_presorted_subtree_rows(grower.config)
    elif grower.subtree_strategy == RANDOM_SUBTREE:
        grower.most_subtree_rows = most_random_subtree_rows(grower.config)
    grower.subtree_memory = take_dirty(arena, SUBTREE_BYTES if grower.most_subtree_rows else 0, 1)


cdef inline int open_grower(TreeGrower* grower) noexcept nogil:
    """Return -1 if memory ran out. The grower must be closed either way."""
    cdef const Config* config = grower.config
    cdef const Column* column
    cdef Arena arena = Arena(blocks=&grower.blocks, failed=False)
    cdef size_t n_rows = config.bag.n_eligible
    cdef bint has_orders = config.most_levels or config.algorithm != CART
    cdef int i
    grower.rows = <Row*>take(&arena, n_rows, sizeof(Row))
    grower.label_counts = <LabelCount*>take(&arena, n_rows, sizeof(LabelCount))
    grower.features = <int*>take(&arena, config.pool_size, sizeof(int))
    grower.further_effects = <int*>take(&arena, config.n_features - config.matrix.n_columns, sizeof(int))
    grower.constant_in = <Segment*>take(&arena, config.n_features, sizeof(Segment))
    grower.places = <uint32_t*>take(
        &arena, config.matrix.n_rows if config.has_sparse else 0, sizeof(uint32_t)
    )
    grower.held_by_tier = <uint32_t*>take_dirty(
        &arena, (bit_length(grower.row_index.most_rows) + 1) * count_words(config), sizeof(uint32_t)
    )
    grower.spaces = <Workspace*>take(&arena, grower.n_spaces, sizeof(Workspace))
    grower.level_spaces = <LevelSpace*>take(&arena, grower.n_spaces, sizeof(LevelSpace))
    grower.orderings = <Ordering*>take(&arena, config.n_features if has_orders else 0, sizeof(Ordering))
    grower.caches = <SubtreeCache*>take(&arena, N_TIERS, sizeof(SubtreeCache))
    if arena.failed:
        return -1

    for i in range(grower.n_spaces):
        open_workspace(&arena, grower, i)
        if config.most_levels and config.algorithm == CART:
            open_level_space(&arena, config, &grower.level_spaces[i])
    open_node_scratch(&arena, grower)
    grower.has_fixed_columns = not config.has_sparse
    for i in range(config.n_features):
        column = &config.columns[i]
        if config.algorithm != CART:
            grower.orderings[i].places = <int*>take(&arena, column.n_values, sizeof(int))
            grower.orderings[i].codes = <uint32_t*>take(&arena, column.n_levels, sizeof(uint32_t))
        elif is_ordered_once(config, i):
            grower.has_tree_orders = True
            open_ordering(&arena, config, column.n_values, column.rank_bytes, &grower.orderings[i])
        elif column.n_levels:
            grower.has_fixed_columns = False
            if config.random_thresholds and column.ranks:
                grower.orderings[i].numbers = number_by_first_row(&arena, config, column)
    open_subtrees(&arena, grower)
    if grower.has_fixed_columns and may_cache_subtrees(config):
        for i in range(N_TIERS):
            if config.cache_rows[i]:
                open_cache(&arena, config, config.cache_rows[i], &grower.caches[i])
                grower.n_caches = i + 1
    return -1 if arena.failed else 0


cdef inline void close_grower(TreeGrower* grower) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(grower.blocks.size):
        free((<void**>grower.blocks.data)[i])
    free(grower.blocks.data)
    free(grower.nodes.data)
    free(grower.open_nodes.data)
    free(grower.splits.data)
    free(grower.entry_slots.data)
    free(grower.entry_values.data)
    free(grower.level_sets.data)
