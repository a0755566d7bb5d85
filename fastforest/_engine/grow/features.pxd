# cython: boundscheck=False, wraparound=False, cdivision=True
"""The best split of a node, among the features that it draws."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t

from fastforest._engine.data.config cimport Config, Views
from fastforest._engine.data.pages cimport prefetch
from fastforest._engine.data.random cimport next_below, next_bits
from fastforest._engine.data.types cimport FEATURE_LANES, Column, NodeStats
from fastforest._engine.grow.growth cimport (
    SHARED_WORK, VIEW_F_RATIO, LevelSpace, OpenNode, Segment, TreeGrower, is_large_enough_for_views,
    keep_watch, lies_in, nodes_of
)
from fastforest._engine.grow.held_columns cimport find_held_columns, is_held
from fastforest._engine.grow.levels cimport order_levels
from fastforest._engine.nodes cimport GINI_RULE, VARIANCE_RULE, extend
from fastforest._engine.parallel cimport run_tasks
from fastforest._engine.search.screens cimport SCREENED_TOGETHER, Screen
from fastforest._engine.search.sparse_bound cimport may_beat
from fastforest._splitter cimport (
    CONSTANT, FOUND, Outcome, Split, cuts_across_features, goes_across_features, goes_by_screen,
    screen_features, search_feature, search_features, search_random_features, search_screened, split_pair
)


cdef enum:
    # Sparse columns are fetched this many at a time, so that the waits for memory overlap.
    FETCHED_COLUMNS = 32
    # More screens at a time would spare a few exact searches, but leave the L1 cache.
    MAX_SCREENS = 8
    # A smaller table's ranks are near enough without being fetched ahead.
    MIN_FETCHED_CELLS = 1 << 21


cdef struct Attempt:
    Outcome outcome
    Split split


cdef struct SharedSearch:
    TreeGrower* grower
    const NodeStats* node
    Segment segment
    Attempt* attempts  # one for each drawn feature
    double* best_scores  # one for each thread


cdef inline void draw_feature(TreeGrower* grower, int n_drawn) noexcept nogil:
    cdef int* features = grower.features
    cdef int other
    if grower.config.shuffle_features:
        other = n_drawn + next_below(&grower.stream, grower.config.pool_size - n_drawn)
        features[n_drawn], features[other] = features[other], features[n_drawn]


cdef inline void draw_features(TreeGrower* grower, int n_wanted) noexcept nogil:
    """The first so many. With the stream in a register, no draw waits for the last one's swap."""
    cdef int* features = grower.features
    cdef uint64_t stream = grower.stream
    cdef int pool_size = grower.config.pool_size, n_drawn, other
    for n_drawn in range(n_wanted if grower.config.shuffle_features else 0):
        other = n_drawn + next_below(&stream, pool_size - n_drawn)
        features[n_drawn], features[other] = features[other], features[n_drawn]
    grower.stream = stream


cdef inline const Column* fixed_column(const TreeGrower* grower, int feature) noexcept nogil:
    """The feature's ranks, in a tree whose categories are all ordered once."""
    cdef const Column* column = &grower.config.columns[feature]
    return &grower.orderings[feature].column if column.n_levels else column


cdef inline const Column* column_to_search(
    TreeGrower* grower, int thread, const NodeStats* node, Segment segment, int feature
) noexcept nogil:
    """The feature's ranks or, for a category, its levels' places in the tree's order or the node's."""
    cdef const Column* column = &grower.config.columns[feature]
    if not column.n_levels:
        return column
    if grower.orderings[feature].codes:
        return &grower.orderings[feature].column
    cdef LevelSpace* space = &grower.level_spaces[thread]
    order_levels(grower, space, column, segment, node.seed + feature, &space.ordering)
    return &space.ordering.column


cdef inline Outcome try_feature(
    TreeGrower* grower, int thread, const NodeStats* node, Segment segment, int feature, double floor,
    Split* split
) noexcept nogil:
    cdef Segment* constant = &grower.constant_in[feature]
    if not is_held(grower.held, feature) or lies_in(segment, constant[0]):
        return CONSTANT
    cdef const Column* column = column_to_search(grower, thread, node, segment, feature)
    cdef Outcome outcome = search_feature(
        &grower.spaces[thread], node, column, feature, grower.config.random_thresholds, floor, split
    )
    if outcome == CONSTANT:
        constant[0] = segment
    return outcome


cdef inline int attempt_feature(void* context, int index, int thread) noexcept nogil:
    cdef SharedSearch* shared = <SharedSearch*>context
    cdef Attempt* attempt = &shared.attempts[index]
    # A floor well below the thread's best saves work, yet leaves every contender as it would be alone.
    cdef double floor = shared.best_scores[thread] - 1000 * shared.node.tolerance
    attempt.outcome = try_feature(
        shared.grower, thread, shared.node, shared.segment, shared.grower.features[index], floor,
        &attempt.split,
    )
    if attempt.outcome == FOUND:
        shared.best_scores[thread] = max(shared.best_scores[thread], attempt.split.score)
    return 0


cdef inline int search_in_parallel(
    TreeGrower* grower, const NodeStats* node, Segment segment, int n_drawn, Split* best
) noexcept nogil:
    """Share the first `n_drawn` features among threads. Return the best Outcome, or -1."""
    cdef int i
    cdef Outcome outcome = CONSTANT
    cdef double floor = -DBL_MAX
    grower.splits.size = 0
    cdef Attempt* attempts = <Attempt*>extend(&grower.splits, n_drawn + grower.n_spaces, sizeof(Attempt))
    if attempts == NULL:
        return -1
    cdef SharedSearch shared = SharedSearch(
        grower=grower, node=node, segment=segment, attempts=attempts,
        best_scores=<double*>(attempts + n_drawn),
    )
    for i in range(grower.n_spaces):
        shared.best_scores[i] = -DBL_MAX
    if run_tasks(grower.watch, attempt_feature, &shared, n_drawn, grower.n_spaces):
        return -1
    for i in range(n_drawn):
        if attempts[i].outcome == FOUND and attempts[i].split.score > floor:
            best[0] = attempts[i].split
            best.keys = NULL
            floor = best.score + node.tolerance
        outcome = max(outcome, attempts[i].outcome)
    return outcome


cdef inline Outcome search_tiny_node(
    TreeGrower* grower, const NodeStats* node, Segment segment, double perfect, Split* best
) noexcept nogil:
    """Take the first `max_features` features a vector at a time."""
    cdef const Column* columns[FEATURE_LANES]
    cdef int first = 0, n_lanes, lane
    cdef double floor = -DBL_MAX
    cdef Outcome outcome = CONSTANT
    if node.n_rows == 2:  # any feature that parts them is perfect
        columns[0] = column_to_search(grower, 0, node, segment, grower.features[0])
        if split_pair(node, columns[0], grower.features[0], best):
            best.score = perfect
            return FOUND
    while first < grower.config.max_features and floor < perfect:
        n_lanes = min(grower.config.max_features - first, <int>FEATURE_LANES)
        for lane in range(n_lanes):
            columns[lane] = column_to_search(grower, 0, node, segment, grower.features[first + lane])
        outcome = max(
            outcome,
            search_features(grower.spaces, node, columns, grower.features + first, n_lanes, floor, best)
        )
        if outcome == FOUND:
            floor = best.score + node.tolerance
        first += n_lanes
    return outcome


cdef inline bint is_plain_number(const Column* column) noexcept nogil:
    return column.n_levels == 0 and column.least_values == NULL


cdef inline Outcome cut_small_node(
    TreeGrower* grower, const NodeStats* node, Segment segment, double perfect, Split* best
) noexcept nogil:
    """Cut the first `max_features` features at random: plain numbers a vector at a time, others alone."""
    cdef const Column* columns = grower.config.columns
    cdef const int* features = grower.features
    cdef int n_left = grower.config.max_features, n_lanes
    cdef double floor = -DBL_MAX
    cdef Outcome outcome = CONSTANT, tried
    while n_left and floor < perfect:
        n_lanes = 0
        while n_lanes < min(n_left, <int>FEATURE_LANES) and is_plain_number(&columns[features[n_lanes]]):
            n_lanes += 1
        if n_lanes:
            tried = search_random_features(grower.spaces, node, columns, features, n_lanes, floor, best)
        else:
            tried, n_lanes = try_feature(grower, 0, node, segment, features[0], floor, best), 1
        outcome = max(outcome, tried)
        if tried == FOUND:
            floor = best.score + node.tolerance
        features += n_lanes
        n_left -= n_lanes
    return outcome


cdef inline int search_sparse_node(
    TreeGrower* grower, const NodeStats* node, Segment segment, double perfect, Split* best
) noexcept nogil:
    """Search those of the first `max_features` features that the rows hold. Return the Outcome, or -1."""
    cdef const Column* columns = grower.config.columns
    cdef int batch[FETCHED_COLUMNS]
    cdef int n_seen = 0, n_batched, i
    cdef double floor = -DBL_MAX
    cdef Outcome outcome = CONSTANT
    cdef bint has_bound = grower.criterion.impurity_rule in (GINI_RULE, VARIANCE_RULE)
    while n_seen < grower.config.max_features and floor < perfect:
        n_batched = 0
        while n_seen < grower.config.max_features and n_batched < FETCHED_COLUMNS:
            batch[n_batched] = grower.features[n_seen]
            n_batched += is_held(grower.held, grower.features[n_seen])
            n_seen += 1
        for i in range(n_batched):
            prefetch(columns[batch[i]].stored_rows)
        for i in range(n_batched):
            if has_bound and not may_beat(node, &columns[batch[i]], floor):
                continue
            outcome = max(outcome, try_feature(grower, 0, node, segment, batch[i], floor, best))
            if outcome == FOUND:
                floor = best.score + node.tolerance
            if floor >= perfect:
                break
            if keep_watch(grower, <Py_ssize_t>node.n_rows * node.n_outputs):
                return -1
    return outcome


cdef inline bint has_screens(const TreeGrower* grower) noexcept nogil:
    """Screens bound Gini's score alone, on ranks that are fixed for the tree."""
    cdef bint is_gini = grower.criterion.impurity_rule == GINI_RULE
    return is_gini and grower.has_fixed_columns


cdef inline int search_by_screens(
    TreeGrower* grower, const NodeStats* node, Segment segment, double perfect, Split* best
) noexcept nogil:
    """Screen the first `max_features` features, a batch at a time. Return the best Outcome, or -1 to stop."""
    cdef const Config* config = grower.config
    cdef Screen screens[MAX_SCREENS]
    cdef const Column* columns[MAX_SCREENS]
    cdef int features[MAX_SCREENS]
    cdef int n_taken = 0, n_screens, feature, i
    cdef double floor = -DBL_MAX
    cdef Outcome outcome = CONSTANT, tried
    cdef bint fetches = config.matrix.n_rows * config.n_features >= MIN_FETCHED_CELLS
    while n_taken < config.max_features and floor < perfect:
        n_screens = 0
        while n_taken < config.max_features and n_screens < MAX_SCREENS:
            feature = features[n_screens] = grower.features[n_taken]
            columns[n_screens] = fixed_column(grower, feature)
            n_taken += 1
            screens[n_screens].next_ranks = NULL
            if fetches and n_taken + SCREENED_TOGETHER <= config.max_features:
                feature = grower.features[n_taken + SCREENED_TOGETHER - 1]
                screens[n_screens].next_ranks = fixed_column(grower, feature).ranks
            n_screens += not lies_in(segment, grower.constant_in[features[n_screens]])
        floor = max(floor, screen_features(grower.spaces, node, columns, n_screens, screens))
        for i in range(n_screens):
            tried = search_screened(grower.spaces, node, columns[i], &screens[i], features[i], floor, best)
            outcome = max(outcome, tried)
            if tried == FOUND:
                floor = best.score + node.tolerance
            elif tried == CONSTANT:
                grower.constant_in[features[i]] = segment
        if keep_watch(grower, <Py_ssize_t>node.n_rows * n_screens):
            return -1
    return outcome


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


cdef inline int search_views(
    TreeGrower* grower, const NodeStats* node, OpenNode* open_node, const Views* views, int n_drawn,
    int outcome, Split* best
) noexcept nogil:
    """Try the drawn columns' views, given the outcome so far. Return the new one, or -1 to stop.

    A tested view gives noise a further chance to win, so it must pass an F test, here or at an ancestor.
    """
    cdef const Config* config = grower.config
    cdef Segment segment = nodes_of(grower)[open_node.index].segment
    cdef bint is_tested = views == &config.tested_views
    cdef double floor, bar, least = least_view_score(grower, node)
    cdef uint32_t bit
    cdef Split split
    cdef int i, place, column, view
    if outcome < 0:
        return outcome
    for i in range(n_drawn):
        column = grower.features[i]
        if config.monotonic_cst and config.monotonic_cst[column]:
            continue
        for place in range(views.starts[column], views.starts[column + 1]):
            view = views.features[place]
            bit = 1U << (view & 31)
            floor = bar = best.score + node.tolerance if outcome == FOUND else -DBL_MAX
            if is_tested and not open_node.passed_views & bit:
                bar = least
            if bar < DBL_MAX and try_feature(grower, 0, node, segment, view, bar, &split) == FOUND:
                if is_tested and split.score > least:
                    open_node.passed_views |= bit
                best.keys = NULL  # their memory has changed hands
                if split.score > floor:
                    outcome, best[0] = FOUND, split
            if keep_watch(grower, <Py_ssize_t>node.n_rows * node.n_outputs):
                return -1
    return outcome


cdef inline int search_further_effects(
    TreeGrower* grower, const NodeStats* node, Segment segment, int outcome, Split* best
) noexcept nogil:
    """Each is worth a column of its own, so a node searches them whether or not it draws their category."""
    cdef int i, feature
    cdef double floor
    for i in range(grower.n_further_effects):
        feature = grower.further_effects[i]
        floor = best.score + node.tolerance if outcome == FOUND else -DBL_MAX
        outcome = max(outcome, <int>try_feature(grower, 0, node, segment, feature, floor, best))
        if keep_watch(grower, <Py_ssize_t>node.n_rows * node.n_outputs):
            return -1
    return outcome


cdef inline int find_split(
    TreeGrower* grower, NodeStats* node, OpenNode* open_node, bint alone, Split* best
) noexcept nogil:
    """Return the best Outcome, or -1 if growth must stop. `alone` says that this is the only tree.

    A constant feature counts as drawn, but drawing goes on until one that varies has been tried.
    """
    cdef Segment segment = nodes_of(grower)[open_node.index].segment
    cdef int outcome = CONSTANT, n_wanted = grower.config.max_features, n_drawn
    cdef double floor = -DBL_MAX
    cdef double perfect = node.score + node.impurity * node.total.weight / node.gain_per_score
    if grower.criterion.lacks_impurity:
        perfect = INFINITY
    cdef Outcome tried
    cdef int pool_size = grower.config.pool_size
    node.seed = next_bits(&grower.stream) if grower.config.random_thresholds else 0
    # These are drawn even if fewer are searched, so that the stream does not depend on the strategy.
    draw_features(grower, n_wanted)
    n_drawn = n_wanted
    grower.held = find_held_columns(grower, segment)
    cdef Py_ssize_t row_work = min(n_wanted, grower.row_index.entries_per_row) if grower.held else n_wanted
    cdef Py_ssize_t work = node.n_rows * row_work
    if alone and work >= SHARED_WORK:
        outcome = search_in_parallel(grower, node, segment, n_wanted, best)
    elif grower.config.has_sparse:
        outcome = search_sparse_node(grower, node, segment, perfect, best)
    elif grower.has_fixed_columns and goes_across_features(node, n_wanted):
        outcome = search_tiny_node(grower, node, segment, perfect, best)
        if keep_watch(grower, <Py_ssize_t>node.n_rows * n_wanted):
            return -1
    elif grower.config.random_thresholds and cuts_across_features(node):
        outcome = cut_small_node(grower, node, segment, perfect, best)
        if keep_watch(grower, <Py_ssize_t>node.n_rows * n_wanted):
            return -1
    elif has_screens(grower) and goes_by_screen(node):
        outcome = search_by_screens(grower, node, segment, perfect, best)
    else:
        n_drawn = 0

    while n_drawn < pool_size and (n_drawn < n_wanted or outcome == CONSTANT):
        if n_drawn >= n_wanted:
            draw_feature(grower, n_drawn)
        tried = try_feature(grower, 0, node, segment, grower.features[n_drawn], floor, best)
        n_drawn += 1
        outcome = max(outcome, <int>tried)
        if tried == FOUND:
            floor = best.score + node.tolerance
            if floor >= perfect:
                break
        if keep_watch(grower, <Py_ssize_t>node.n_rows * node.n_outputs):
            return -1

    if grower.config.plain_views.starts and floor < perfect:
        outcome = search_views(grower, node, open_node, &grower.config.plain_views, n_drawn, outcome, best)
    if grower.config.tested_views.starts and floor < perfect:
        outcome = search_views(grower, node, open_node, &grower.config.tested_views, n_drawn, outcome, best)
    if grower.n_further_effects and outcome >= 0 and floor < perfect:
        outcome = search_further_effects(grower, node, segment, outcome, best)
    return outcome
