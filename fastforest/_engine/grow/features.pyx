"""The best split of a node, among the features that it draws."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint32_t

from fastforest._engine.data.config cimport Config, Views, count_views, views_of
from fastforest._engine.data.random cimport next_bits, substream
from fastforest._engine.data.types cimport (
    BEATEN, CONSTANT, FEATURE_LANES, FOUND, FeatureLanes, Outcome, Workspace, prefetch
)
from fastforest._engine.grow.cut_search cimport search_feature
from fastforest._engine.grow.eligibility cimport least_view_score, record, shared_column, strategy_for_node
from fastforest._engine.grow.growth cimport (
    ACROSS_FEATURES, SCREEN, SHARED_WORK, LevelSpace, Strategy, draw_another_feature, draw_features,
    is_monotonic_in, keep_watch, lies_in, nodes_of
)
from fastforest._engine.grow.held_columns cimport find_held_columns, is_held
from fastforest._engine.grow.levels cimport order_levels
from fastforest._engine.nodes cimport GINI_RULE, VARIANCE_RULE, extend
from fastforest._engine.parallel cimport run_tasks
from fastforest._engine.search.across_features cimport (
    is_lane_allowed, score_across_features, split_pair, take_lane
)
from fastforest._engine.search.screen cimport screen_columns, search_screened
from fastforest._engine.search.sparse cimport may_beat
from fastforest._engine.simd.kernels cimport SCREENED_TOGETHER, Screen


cdef enum:
    # Sparse columns are fetched this many at a time, so that the waits for memory overlap.
    FETCHED_COLUMNS = 32
    # A smaller table's ranks are near enough without being fetched ahead.
    MIN_FETCHED_CELLS = 1 << 21


# The search of one node. A later feature must beat the best so far by more than the tolerance.
cdef struct Search:
    TreeGrower* grower
    const NodeStats* node
    Segment segment
    Split* best
    int outcome  # the best Outcome so far, or -1 if growth must stop
    double floor
    double perfect  # the score of a split into pure children


cdef struct Attempt:
    Outcome outcome
    Split split


cdef struct SharedSearch:
    const Search* search
    Attempt* attempts  # one for each drawn feature
    double* best_scores  # one for each thread


cdef const Column* column_to_search(
    TreeGrower* grower, int thread, const NodeStats* node, Segment segment, int feature
) noexcept nogil:
    """The feature's ranks or, for a category, its levels' places in the tree's order or the node's."""
    cdef const Column* column = &grower.config.columns[feature]
    if not column.n_levels:
        return column
    if grower.orderings[feature].codes:
        return &grower.orderings[feature].column
    cdef LevelSpace* space = &grower.level_spaces[thread]
    order_levels(grower, space, column, segment, substream(~node.seed, feature), &space.ordering)
    return &space.ordering.column


cdef inline Outcome try_feature(
    const Search* search, int thread, int feature, double floor, Split* split
) noexcept nogil:
    cdef TreeGrower* grower = search.grower
    if not is_held(grower.held, feature) or lies_in(search.segment, grower.constant_in[feature]):
        return CONSTANT
    cdef const Column* column = column_to_search(grower, thread, search.node, search.segment, feature)
    cdef Outcome outcome = search_feature(
        &grower.spaces[thread], search.node, column, feature, grower.config.random_thresholds, floor, split
    )
    if outcome == CONSTANT:
        grower.constant_in[feature] = search.segment
    return outcome


cdef inline bint goes_on(const Search* search) noexcept nogil:
    return search.outcome >= 0 and search.floor < search.perfect


cdef inline void note_outcome(Search* search, int outcome) noexcept nogil:
    if outcome == FOUND:
        search.floor = search.best.score + search.node.tolerance
    if keep_watch(search.grower, <Py_ssize_t>search.node.n_rows * search.node.n_outputs):
        search.outcome = -1
    elif search.outcome >= 0:
        search.outcome = max(search.outcome, outcome)


cdef inline void search_one_by_one(Search* search, const int* features, int n_features) noexcept nogil:
    cdef int feature
    for feature in features[:n_features]:
        if goes_on(search):
            note_outcome(search, try_feature(search, 0, feature, search.floor, search.best))


cdef int attempt_feature(void* context, int index, int thread) noexcept nogil:
    cdef SharedSearch* shared = <SharedSearch*>context
    cdef const Search* search = shared.search
    cdef Attempt* attempt = &shared.attempts[index]
    # A floor well below the thread's best saves work, yet leaves every contender as it would be alone.
    cdef double floor = shared.best_scores[thread] - 1000 * search.node.tolerance
    attempt.outcome = try_feature(search, thread, search.grower.features[index], floor, &attempt.split)
    if attempt.outcome == FOUND:
        shared.best_scores[thread] = max(shared.best_scores[thread], attempt.split.score)
    return 0


cdef int search_in_parallel(Search* search, int n_drawn) noexcept nogil:
    """Share the drawn features among threads. Return -1 to stop."""
    cdef TreeGrower* grower = search.grower
    cdef int i
    grower.splits.size = 0
    cdef Attempt* attempts = <Attempt*>extend(&grower.splits, n_drawn + grower.n_spaces, sizeof(Attempt))
    if attempts == NULL:
        return -1
    cdef SharedSearch shared = SharedSearch(search, attempts, <double*>(attempts + n_drawn))
    for i in range(grower.n_spaces):
        shared.best_scores[i] = -DBL_MAX
    if run_tasks(grower.watch, attempt_feature, &shared, n_drawn, grower.n_spaces):
        return -1
    for i in range(n_drawn):
        if attempts[i].outcome == FOUND and attempts[i].split.score > search.floor:
            search.best[0] = attempts[i].split
            search.best.keys = NULL
            search.floor = search.best.score + search.node.tolerance
        search.outcome = max(search.outcome, <int>attempts[i].outcome)
    return 0


cdef inline int search_in_lanes(Search* search, const int* features, int n_features) noexcept nogil:
    """Search the first few features together, as far as each one allows. Return their number."""
    cdef const NodeStats* node = search.node
    cdef Workspace* space = search.grower.spaces
    cdef FeatureLanes* lanes = space.lanes
    cdef const Column* columns[FEATURE_LANES]
    cdef bint at_random = search.grower.config.random_thresholds, varies, is_better
    cdef int n_lanes = 0, best_lane = -1, lane
    while n_lanes < min(n_features, <int>FEATURE_LANES):
        columns[n_lanes] = shared_column(search.grower, features[n_lanes])
        if columns[n_lanes] == NULL:
            break
        n_lanes += 1
    if n_lanes == 0:
        search_one_by_one(search, features, 1)
        return 1
    record(ACROSS_FEATURES, node.n_rows, n_lanes)
    if node.n_rows == 2 and search.outcome == CONSTANT and not (at_random or node.poisson_mean != 0):
        if split_pair(node, columns[0], features[0], search.best):
            search.best.score = search.perfect
            note_outcome(search, FOUND)
            return n_features
    lanes.n_lanes = n_lanes
    score_across_features(node, columns, features, at_random, lanes)
    cdef Outcome outcome = CONSTANT, tried
    for lane in range(n_lanes):
        if isnan(lanes.low[lane]) if at_random else lanes.high[lane] == columns[lane].n_values:
            tried = try_feature(search, 0, features[lane], search.floor, search.best)  # it has missing values
            best_lane = -1 if tried == FOUND else best_lane
            note_outcome(search, tried)
            continue
        varies = lanes.low[lane] < lanes.high[lane]
        outcome = max(outcome, BEATEN if varies else CONSTANT)
        is_better = varies & (lanes.score[lane] > search.floor)
        if node.constrained:
            is_better = is_better and is_lane_allowed(space, node, lanes, lane)
        best_lane = lane if is_better else best_lane
        search.floor = max(search.floor, (lanes.score[lane] + node.tolerance) if is_better else -DBL_MAX)
    if best_lane >= 0:
        take_lane(space, lanes, best_lane, features[best_lane], at_random, search.best)
    note_outcome(search, FOUND if best_lane >= 0 else outcome)
    return n_lanes


cdef inline int search_by_screens(Search* search, const int* drawn, int n_drawn) noexcept nogil:
    """Screen the first few features, and search those that could win. Return their number."""
    cdef TreeGrower* grower = search.grower
    cdef const NodeStats* node = search.node
    cdef Screen screens[FEATURE_LANES]
    cdef const Column* columns[FEATURE_LANES]
    cdef const Column* later
    cdef int features[FEATURE_LANES]
    cdef int n_taken = 0, n_screens = 0, outcome, i
    cdef bint fetches = grower.config.matrix.n_rows * grower.config.n_features >= MIN_FETCHED_CELLS
    while n_taken < n_drawn and n_screens < FEATURE_LANES:
        features[n_screens], later = drawn[n_taken], NULL
        columns[n_screens] = shared_column(grower, drawn[n_taken])
        if fetches and n_taken + SCREENED_TOGETHER < n_drawn:
            later = shared_column(grower, drawn[n_taken + SCREENED_TOGETHER])
        screens[n_screens].next_ranks = later.ranks if later else NULL
        n_screens += not lies_in(search.segment, grower.constant_in[drawn[n_taken]])
        n_taken += 1
    search.floor = max(search.floor, screen_columns(grower.spaces, node, columns, n_screens, screens))
    for i in range(n_screens):
        record(SCREEN, node.n_rows, columns[i] != NULL)
        outcome = search_screened(
            grower.spaces, node, columns[i], &screens[i], features[i], search.floor, search.best
        )
        if outcome == CONSTANT:
            grower.constant_in[features[i]] = search.segment
        elif outcome < 0:
            outcome = try_feature(search, 0, features[i], search.floor, search.best)
        note_outcome(search, outcome)
    return n_taken


cdef inline int search_held_columns(Search* search, const int* drawn, int n_drawn) noexcept nogil:
    """Search the first few features, of which a sparse node's rows contain few. Return their number."""
    cdef int features[FETCHED_COLUMNS]
    cdef const Column* columns = search.grower.config.columns
    cdef bint has_bound = search.grower.criterion.impurity_rule in (GINI_RULE, VARIANCE_RULE)
    cdef const uint32_t* held = search.grower.held
    cdef Py_ssize_t n_taken = 0, n_held = 0
    cdef int feature
    while n_taken < n_drawn and n_held < FETCHED_COLUMNS:
        features[n_held] = drawn[n_taken]
        n_held += is_held(held, drawn[n_taken])
        n_taken += 1
    for feature in features[:n_held]:
        prefetch(columns[feature].stored_rows)
    for feature in features[:n_held]:
        if not has_bound or may_beat(search.node, &columns[feature], search.floor):
            search_one_by_one(search, &feature, 1)
    return n_taken


cdef inline void search_drawn(Search* search, int n_drawn) noexcept nogil:
    cdef Strategy strategy = strategy_for_node(search.grower, search.node)
    cdef const int* features = search.grower.features
    cdef int first = 0
    while first < n_drawn and goes_on(search):
        if strategy == ACROSS_FEATURES:
            first += search_in_lanes(search, features + first, n_drawn - first)
        elif strategy == SCREEN:
            first += search_by_screens(search, features + first, n_drawn - first)
        elif search.grower.config.has_sparse:
            first += search_held_columns(search, features + first, n_drawn - first)
        else:
            search_one_by_one(search, features, n_drawn)
            return


cdef void search_tested_view(Search* search, OpenNode* open_node, int view) noexcept nogil:
    """A view gives noise a further chance to win, so it must pass an F test, here or at an ancestor."""
    cdef uint32_t bit = 1U << (view & 31)
    cdef double least = least_view_score(search.grower, search.node)
    cdef double bar = search.floor if open_node.passed_views & bit else least
    cdef Split split
    if bar < DBL_MAX and try_feature(search, 0, view, bar, &split) == FOUND:
        if split.score > least:
            open_node.passed_views |= bit
        search.best.keys = NULL  # their memory has changed hands
        if split.score > search.floor:
            search.best[0] = split
            note_outcome(search, FOUND)
            return
    note_outcome(search, CONSTANT)


cdef inline void search_views(Search* search, OpenNode* open_node, Views views, int n_drawn) noexcept nogil:
    """Search the views of the drawn columns that have no monotonic constraint."""
    cdef const Config* config = search.grower.config
    cdef int column, view
    for column in search.grower.features[:n_drawn]:
        if is_monotonic_in(config, column):
            continue
        for view in views_of(views, column)[:count_views(views, column)]:
            if views.starts == config.plain_views.starts:
                search_one_by_one(search, &view, 1)
            elif goes_on(search):
                search_tested_view(search, open_node, view)


cdef int find_split(TreeGrower* grower, NodeStats* node, OpenNode* open_node, Split* best) noexcept nogil:
    """Return the best Outcome, or -1 if growth must stop.

    A constant feature counts as drawn, but drawing goes on until one that varies has been tried.
    """
    cdef const Config* config = grower.config
    cdef Search search = Search(
        grower, node, nodes_of(grower)[open_node.index].segment, best, CONSTANT, -DBL_MAX, INFINITY
    )
    cdef int n_drawn = config.max_features
    if not grower.criterion.lacks_impurity:
        search.perfect = node.score + node.impurity * node.total.weight / node.gain_per_score
    node.seed = next_bits(&grower.stream) if config.random_thresholds else 0
    # These are drawn even if fewer are searched, so that the stream does not depend on the strategy.
    draw_features(grower, n_drawn)
    grower.held = find_held_columns(grower, search.segment)
    cdef Py_ssize_t row_work = min(n_drawn, grower.row_index.entries_per_row) if grower.held else n_drawn
    if not (grower.owns_all_threads and node.n_rows * row_work >= SHARED_WORK):
        search_drawn(&search, n_drawn)
    elif search_in_parallel(&search, n_drawn):
        return -1
    while search.outcome == CONSTANT and n_drawn < config.pool_size:
        search_one_by_one(&search, draw_another_feature(grower, n_drawn), 1)
        n_drawn += 1

    if config.plain_views.starts:
        search_views(&search, open_node, config.plain_views, n_drawn)
    if config.tested_views.starts:
        search_views(&search, open_node, config.tested_views, n_drawn)
    # Each further effect is worth a column of its own, so it is searched even if its category is not drawn.
    search_one_by_one(&search, grower.further_effects, grower.n_further_effects)
    return search.outcome
