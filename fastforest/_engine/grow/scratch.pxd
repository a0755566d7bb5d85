# cython: boundscheck=False, wraparound=False, cdivision=True
"""A grower's memory, allocated once for all its trees.

Large blocks take no room until they are written, so a criterion pays only for the ones that it uses.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free, malloc

from fastforest._engine.grow.growth cimport (
    ABSOLUTE_ERROR, CART, N_FOLDS, N_TIERS, SQUARED_ERROR, Cell, Excerpt, Grower, Level, LevelFolds,
    LevelSpace, LevelStats, Ordering, Plan, Run, has_two_gini_classes
)
from fastforest._engine.nodes cimport Array, append
from fastforest._engine.data.types cimport (
    CELL_BYTES, MAX_BINS, PADDING, Abreast, Bins, Column, Cuts, Item, Key, Moment, Row, Vote, Workspace
)


cdef struct Supply:
    Array* blocks
    bint failed


cdef inline void* take(Supply* supply, size_t count, size_t item_bytes) noexcept nogil:
    return own(supply, calloc(count + PADDING, item_bytes))


cdef inline void* take_dirty(Supply* supply, size_t count, size_t item_bytes) noexcept nogil:
    """For a block that may go unused: zeroing recycled memory would make it take room."""
    return own(supply, malloc((count + PADDING) * item_bytes))


cdef inline void* own(Supply* supply, void* block) noexcept nogil:
    if block == NULL or append(supply.blocks, &block, 1, sizeof(block)):
        free(block)
        supply.failed = True
        return NULL
    return block


cdef inline void open_workspace(Supply* supply, const Plan* plan, Workspace* space) noexcept nogil:
    cdef size_t n_rows = plan.bag.n_eligible
    cdef size_t n_small = n_rows if plan.has_sparse or plan.algorithm != CART else 0
    space.keys = <Key*>take(supply, n_rows, sizeof(Key))
    space.kept_keys = <Key*>take(supply, n_rows, sizeof(Key))
    space.items = <Item*>take_dirty(supply, n_rows, sizeof(Item))
    space.spare_items = <Item*>take_dirty(supply, n_rows, sizeof(Item))
    space.cells = take_dirty(supply, CELL_BYTES, 1)
    space.cell_rows = <uint32_t*>take(supply, MAX_BINS if plan.min_leaf_rows > 1 else 0, sizeof(uint32_t))
    space.slot_sums = <double*>take(supply, 2 * plan.width, sizeof(double))
    space.cuts = <Cuts*>take(supply, sizeof(Cuts), 1)
    space.bins = <Bins*>take(supply, sizeof(Bins), 1)
    space.abreast = <Abreast*>take(supply, sizeof(Abreast), 1)
    space.right_values = <double*>take(supply, n_rows if plan.directions else 0, sizeof(double))
    space.small_weights = <double*>take(supply, n_small, sizeof(double))
    space.small_slots = <uint32_t*>take(supply, n_small * plan.n_outputs, sizeof(uint32_t))
    space.small_amounts = <double*>take(supply, n_small * plan.n_outputs, sizeof(double))
    if plan.criterion == ABSOLUTE_ERROR:
        space.median_trees = <Moment*>take(supply, n_rows * plan.n_outputs, sizeof(Moment))


cdef inline void open_ordering(
    Supply* supply, const Plan* plan, size_t n_levels, size_t rank_bytes, Ordering* ordering
) noexcept nogil:
    ordering.column.ranks = take(supply, plan.matrix.n_rows, rank_bytes)
    ordering.column.rank_bytes = rank_bytes
    ordering.codes = <uint32_t*>take(supply, n_levels, sizeof(uint32_t))
    ordering.code_places = <int*>take(supply, n_levels, sizeof(int))
    ordering.scores = <double*>take(supply, n_levels + 1, sizeof(double))


cdef inline void open_level_space(Supply* supply, const Plan* plan, LevelSpace* space) noexcept nogil:
    space.numbers = <int*>take(supply, plan.most_levels + 1, sizeof(int))
    space.places = <int*>take(supply, plan.most_levels + 1, sizeof(int))
    space.row_levels = <int*>take(supply, plan.bag.n_eligible, sizeof(int))
    space.levels = <Level*>take(supply, plan.most_levels, sizeof(Level))
    space.cells = <Cell*>take(supply, plan.bag.n_eligible * plan.n_outputs, sizeof(Cell))
    space.axis = <double*>take(supply, 2 * plan.width, sizeof(double))
    open_ordering(supply, plan, plan.most_levels, sizeof(uint32_t), &space.ordering)
    if plan.has_many_levels:
        space.stats = <LevelStats*>take_dirty(supply, plan.most_levels + 1, sizeof(LevelStats))
        space.folds = <LevelFolds*>take_dirty(supply, plan.most_levels + 1, sizeof(LevelFolds))
        space.fold_places = <int*>take_dirty(supply, (plan.most_levels + 1) * N_FOLDS, sizeof(int))
        space.residuals = <Moment*>take_dirty(supply, plan.bag.n_eligible, sizeof(Moment))


cdef inline bint may_take_excerpts(const Plan* plan) noexcept nogil:
    """Only depth-first growth takes them, and only with two levels to come below a split."""
    cdef bint goes_deep = plan.algorithm == CART and not plan.max_leaves and plan.max_depth > 2
    return goes_deep and not (plan.gradients or plan.target_ranks or plan.has_many_levels and plan.bag.groups)


cdef inline void open_excerpt(
    Supply* supply, const Plan* plan, size_t n_rows, Excerpt* excerpt
) noexcept nogil:
    cdef size_t n_columns = plan.n_features * (2 if plan.has_many_levels else 1)
    excerpt.columns = <Column*>take(supply, plan.n_features, sizeof(Column))
    excerpt.orderings = <Ordering*>take(supply, plan.n_features, sizeof(Ordering))
    excerpt.ranks = <uint32_t*>take_dirty(supply, n_rows * n_columns, sizeof(uint32_t))
    excerpt.answers = take_dirty(supply, n_rows * plan.n_outputs, sizeof(double))
    excerpt.weights = <double*>take_dirty(supply, n_rows, sizeof(double))
    excerpt.rows = <Row*>take_dirty(supply, n_rows, sizeof(Row))


cdef inline bint is_ordered_once(const Plan* plan, int feature) noexcept nogil:
    if plan.has_many_levels and plan.has_many_levels[feature]:
        return True
    # Random subsets of a few levels are drawn afresh at each node.
    return plan.columns[feature].n_levels and plan.order_levels_once and not plan.random_thresholds


cdef inline int open_grower(Grower* grower) noexcept nogil:
    """Return -1 if memory ran out. The grower must be closed either way."""
    cdef const Plan* plan = grower.plan
    cdef const Column* column
    cdef Supply supply = Supply(blocks=&grower.blocks, failed=False)
    cdef size_t n_rows = plan.bag.n_eligible
    cdef bint only_moments = plan.criterion == SQUARED_ERROR and plan.width == 1 or has_two_gini_classes(plan)
    cdef size_t n_entries = 0 if only_moments else n_rows * plan.n_outputs
    cdef bint has_orders = plan.most_levels or plan.algorithm != CART
    cdef int i
    grower.rows = <Row*>take(&supply, n_rows, sizeof(Row))
    grower.votes = <Vote*>take(&supply, n_rows, sizeof(Vote))
    grower.class_factors = <double*>take(&supply, plan.width, sizeof(double))
    grower.features = <int*>take(&supply, plan.pool_size, sizeof(int))
    grower.standing_features = <int*>take(&supply, plan.n_features if plan.most_levels else 0, sizeof(int))
    grower.constant_in = <Run*>take(&supply, plan.n_features, sizeof(Run))
    grower.places = <uint32_t*>take(&supply, plan.matrix.n_rows if plan.has_sparse else 0, sizeof(uint32_t))
    grower.node_votes = <Vote*>take_dirty(&supply, n_rows, sizeof(Vote))
    grower.moments = <Moment*>take_dirty(&supply, n_rows, sizeof(Moment))
    grower.row_weights = <double*>take(&supply, 0 if only_moments else n_rows, sizeof(double))
    grower.row_slots = <uint32_t*>take(&supply, n_entries, sizeof(uint32_t))
    grower.row_amounts = <double*>take(&supply, n_entries, sizeof(double))
    grower.slot_numbers = <uint32_t*>take(&supply, plan.width, sizeof(uint32_t))
    grower.slot_counts = <uint32_t*>take(&supply, plan.width, sizeof(uint32_t))
    grower.present_slots = <uint32_t*>take(&supply, plan.width, sizeof(uint32_t))
    grower.class_counts = <uint32_t*>take(&supply, plan.width, sizeof(uint32_t))
    grower.slot_totals = <double*>take(&supply, plan.width, sizeof(double))
    grower.slot_values = <double*>take(&supply, plan.width, sizeof(double))
    if plan.gradients:
        grower.first_bins = <int*>take(&supply, plan.n_features, sizeof(int))
        grower.binned_features = <int*>take(&supply, plan.n_features, sizeof(int))
    if plan.criterion == ABSOLUTE_ERROR:
        grower.ordered_targets = <double*>take(&supply, n_entries, sizeof(double))
    grower.spaces = <Workspace*>take(&supply, grower.n_spaces, sizeof(Workspace))
    grower.level_spaces = <LevelSpace*>take(&supply, grower.n_spaces, sizeof(LevelSpace))
    grower.orderings = <Ordering*>take(&supply, plan.n_features if has_orders else 0, sizeof(Ordering))
    grower.excerpts = <Excerpt*>take(&supply, N_TIERS, sizeof(Excerpt))
    if supply.failed:
        return -1

    for i in range(grower.n_spaces):
        open_workspace(&supply, plan, &grower.spaces[i])
        if plan.most_levels and plan.algorithm == CART:
            open_level_space(&supply, plan, &grower.level_spaces[i])
    cdef bint has_lasting_ranks = not plan.has_sparse
    for i in range(plan.n_features):
        column = &plan.columns[i]
        if plan.algorithm != CART:
            grower.orderings[i].places = <int*>take(&supply, column.n_values, sizeof(int))
            grower.orderings[i].codes = <uint32_t*>take(&supply, column.n_levels, sizeof(uint32_t))
            grower.orderings[i].code_places = <int*>take(&supply, column.n_levels, sizeof(int))
        elif is_ordered_once(plan, i):
            grower.has_tree_orders = True
            open_ordering(&supply, plan, column.n_values, column.rank_bytes, &grower.orderings[i])
        elif column.n_levels:
            has_lasting_ranks = False
    grower.has_fixed_columns = has_lasting_ranks and not plan.random_thresholds
    grower.has_fixed_columns &= plan.order_levels_once or plan.has_many_levels == NULL
    if has_lasting_ranks and may_take_excerpts(plan):
        for i in range(N_TIERS):
            if plan.excerpt_rows[i]:
                open_excerpt(&supply, plan, plan.excerpt_rows[i], &grower.excerpts[i])
                grower.n_excerpts = i + 1
    return -1 if supply.failed else 0


cdef inline void close_grower(Grower* grower) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(grower.blocks.size):
        free((<void**>grower.blocks.data)[i])
    free(grower.blocks.data)
    free(grower.drafts.data)
    free(grower.buds.data)
    free(grower.splits.data)
    free(grower.entry_slots.data)
    free(grower.entry_values.data)
    free(grower.level_sets.data)
