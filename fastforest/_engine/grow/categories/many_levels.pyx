"""A category of many levels, ordered so that a tree cannot memorise its rows by them.

A level's mean holds each row's own target, so a cut of that order looks better than it is. Two orders
avoid that. The tree's is cross-fitted. A node's is of its own rows, so it needs large levels, and its gain
is discounted by what noise would give.
"""

import numpy as np

from libc.math cimport NAN, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.data.random cimport substream
from fastforest._engine.data.types cimport Key, read_rank
from fastforest._engine.grow.categories.contrasts cimport switch_to_contrasts
from fastforest._engine.grow.categories.cross_fit cimport (
    deal_folds, place_folds, score_by_class, score_folds_by_mean
)
from fastforest._engine.grow.categories.level_stats cimport Anova, analyse_variance, find_residuals
from fastforest._engine.grow.categories.levels cimport find_axis, number_levels, sort_levels, write_ranks
from fastforest._engine.grow.growth cimport Level, LevelSpace, LevelStats, Ordering


cdef enum:
    # More levels than this are many, and so are half as many with under ROWS_PER_FEW_LEVEL rows each.
    MAX_FEW_LEVELS = 32
    ROWS_PER_FEW_LEVEL = 20
    # A node orders its levels only with this many rows to each. Fewer would cost more than they find,
    MIN_LEVEL_ROWS = 16
    # unless the tree has no order to fall back on.
    MIN_UNORDERED_LEVEL_ROWS = 4
    # Few steps from a random start leave an ensemble's trees with different axes.
    POWER_STEPS = 3

# Levels differ if they do by this many standard errors.
cdef double SIGNIFICANCE = 2
# They differ clearly if their means vary this many times as much as noise would make them.
cdef double CLEAR_F_RATIO = 1.5
# Where they do not, a node may stake this share of its error on an order that shows little. A pair of
# columns that matter only together looks like noise until one of them has been split.
cdef double STAKE = 0.004
cdef double STAKED_SIGNIFICANCE = 0.5
# Boosting's gains on a column include noise and interactions. Counting them all would let it overfit.
cdef double MAIN_EFFECT_SHARE = 0.4
# Neighbouring amounts have means that correlate by more than this, and neighbouring codes by less than that.
cdef double AMOUNT_CORRELATION = 0.5
cdef double CODE_CORRELATION = 0.2
# Rows tie often if this share of them repeat an earlier one.
cdef double TIED_SHARE = 0.05


cpdef Py_ssize_t most_few_levels(Py_ssize_t n_rows) noexcept nogil:
    """Return the most levels that are not many, in a table with this number of rows of positive weight."""
    return min(max(n_rows // ROWS_PER_FEW_LEVEL, MAX_FEW_LEVELS // 2), <Py_ssize_t>MAX_FEW_LEVELS)


cdef bint has_many_levels(const Config* config, const Column* column) noexcept nogil:
    """Only the rows of positive weight count."""
    cdef Py_ssize_t most = most_few_levels(config.bag.n_eligible), i
    if config.bag.eligible == NULL or column.n_values <= most:
        return column.n_values > most
    cdef Key met[MAX_FEW_LEVELS + 1]
    cdef int n_met = 0, place
    for i in range(config.bag.n_eligible):
        met[n_met] = read_rank(column.ranks, column.rank_bytes, config.bag.eligible[i])
        place = 0
        while met[place] != met[n_met]:
            place += 1
        n_met += place == n_met and met[place] != column.n_values
        if n_met > most:
            return True
    return False


cdef int other_columns_tie(const Config* config) except -1:
    """Whether rows often agree in every column but those of many levels."""
    hashes = np.zeros(config.bag.n_eligible, np.uint64)
    cdef uint64_t[::1] view = hashes
    cdef const Column* column
    cdef Py_ssize_t feature, i, row
    for feature in range(config.n_features):
        column = &config.columns[feature]
        if column.is_sparse or column.n_values > config.matrix.n_rows * (1 - TIED_SHARE):
            if not config.has_many_levels[feature]:
                return False
        for i in range(0 if config.has_many_levels[feature] else view.shape[0]):
            row = config.bag.eligible[i] if config.bag.eligible else i
            view[i] = (view[i] ^ view[i] >> 29) * 0x9E3779B97F4A7C15ULL + read_rank(
                column.ranks, column.rank_bytes, row
            )
    hashes.sort()
    return np.count_nonzero(hashes[1:] == hashes[:view.shape[0] - 1]) > TIED_SHARE * view.shape[0]


cdef inline int count_dimensions(const Config* config) noexcept nogil:
    return config.width - config.n_outputs if config.labels else config.width


cdef inline double axis_errors(const Config* config, int n_levels) noexcept nogil:
    """The standard errors that choosing the best axis adds to noise: a random matrix's top eigenvalue."""
    return sqrt(2.0 * max(min(count_dimensions(config), n_levels) - 1, 0))


cdef void project_rows(
    const TreeGrower* grower, LevelSpace* space, Segment segment, int n_levels, uint64_t* stream, int n_steps
) noexcept nogil:
    """Find the rows' residuals along one axis."""
    if count_dimensions(grower.config) > 1:
        find_axis(grower, space, segment, n_levels, stream, n_steps)
    else:
        memset(space.axis, 0, grower.config.width * sizeof(double))
        space.axis[grower.config.width - 1] = 1
    find_residuals(grower, space, segment)


cdef void score_by_mean(LevelSpace* space, int n_levels, double ridge) noexcept nogil:
    cdef int i
    for i in range(n_levels):
        space.levels[i].score = space.stats[i + 1].s / (space.stats[i + 1].w + ridge)


cdef double list_levels(
    LevelSpace* space, const Column* column, int n_levels, int min_units, Ordering* ordering
) noexcept nogil:
    """Give the levels places in order of their scores, and equal scores one. Return the scores' grain.

    Levels of too few units count as missing.
    """
    cdef Level* levels = space.levels
    cdef const LevelStats* stats = space.stats + 1
    cdef int* places = space.places + 1
    cdef int n_listed = 0, n_places = 0, i
    for i in range(n_levels):
        if stats[i].units >= min_units:
            levels[n_listed] = levels[i]
            n_listed += 1
    cdef double grain = sort_levels(space, n_listed)
    for i in range(n_listed):
        if i == 0 or levels[i].score > levels[i - 1].score:
            ordering.scores[n_places] = levels[i].score
            n_places += 1
        places[levels[i].number] = ordering.code_places[i] = n_places - 1
        ordering.codes[i] = <uint32_t>column.values[levels[i].rank]
    for i in range(-1, n_levels):
        if i < 0 or stats[i].units < min_units:
            places[i] = n_places
    ordering.scores[n_places] = NAN
    ordering.n_codes = n_listed
    ordering.column.n_values = n_places
    ordering.column.values = ordering.scores
    ordering.column.rank_bytes = 1 if n_places < 256 else column.rank_bytes
    return grain


cdef inline double earlier_gain(const TreeGrower* grower, int feature) noexcept nogil:
    cdef const Config* config = grower.config
    if config.earlier_gains == NULL:
        return 0
    cdef double gain = config.earlier_gains[feature] / max(config.impurity_unit, 1e-300)
    return MAIN_EFFECT_SHARE * gain * grower.total_weight


cdef inline bint levels_differ(Anova anova, double n_errors) noexcept nogil:
    return anova.between > (anova.noise + n_errors * anova.error) * anova.unfitted and anova.error > 0


cdef double neighbour_correlation(
    LevelSpace* space, const Column* column, int n_levels, Anova anova
) noexcept nogil:
    """How alike the true means are of levels that are next to each other as numbers. Noise adds nothing."""
    cdef const LevelStats* level
    cdef const LevelStats* last = NULL
    cdef double weight, products = 0, weights = 0
    cdef int i
    memset(space.places, 0, column.n_values * sizeof(int))
    for i in range(n_levels):
        space.places[space.levels[i].rank] = i + 1
    for i in range(column.n_values):
        if space.places[i]:
            level = &space.stats[space.places[i]]
            if last:
                weight = sqrt(level.w) * sqrt(last.w)
                products += level.s * last.s / weight
                weights += weight
            last = level
    return products / weights / anova.variance


cdef bint acts_as_number(
    TreeGrower* grower, int feature, Segment root, int n_levels, Anova anova
) noexcept nogil:
    """Whether digits whose levels differ are amounts. If plainly codes, a single tree drops the number."""
    cdef const Config* config = grower.config
    if config.levels_of == NULL or config.levels_of[feature] < 0 or not anova.variance > 0:
        return False
    cdef int column = config.levels_of[feature]
    cdef double correlation = neighbour_correlation(
        grower.level_spaces, &config.columns[feature], n_levels, anova
    )
    cdef bint is_constrained = config.monotonic_cst and config.monotonic_cst[column]
    if abs(correlation) < CODE_CORRELATION and grower.orderings[feature].has_clear_means:
        if not (config.order_levels_once or is_constrained):
            grower.constant_in[column] = root
    return correlation > AMOUNT_CORRELATION


cdef void order_for_tree(TreeGrower* grower, int feature, Segment root, uint64_t seed) noexcept nogil:
    """Order the levels for prediction by all their rows, and rank each row by the other folds' alone."""
    cdef const Config* config = grower.config
    cdef const Column* column = &config.columns[feature]
    cdef LevelSpace* space = grower.level_spaces
    cdef Ordering* ordering = &grower.orderings[feature]
    cdef uint64_t stream = substream(seed, 0)
    cdef int n_levels = number_levels(grower, space, column, root), i
    ordering.too_thin_in = Segment(start=0, stop=0)

    project_rows(grower, space, root, n_levels, &stream, POWER_STEPS)
    cdef bint by_contrast = n_levels > 1 and switch_to_contrasts(grower, root.stop, n_levels, &stream)
    cdef double fitted_gain = 0 if by_contrast else earlier_gain(grower, feature)
    cdef Anova anova = analyse_variance(grower, 0, root, n_levels, fitted_gain)
    cdef bint differ = levels_differ(anova, SIGNIFICANCE + axis_errors(config, n_levels))
    if not differ and (by_contrast or count_dimensions(config) > 1):
        # Among very many classes the best axis proves little, and one that was not chosen does.
        by_contrast = False
        project_rows(grower, space, root, n_levels, &stream, 0)
        anova = analyse_variance(grower, 0, root, n_levels, earlier_gain(grower, feature))
        differ = levels_differ(anova, SIGNIFICANCE)

    ordering.has_clear_means = differ and anova.between > CLEAR_F_RATIO * anova.noise
    if differ and acts_as_number(grower, feature, root, n_levels, anova):
        differ, ordering.too_thin_in = False, root

    # An unseen level goes with the missing values. A row that has no other to go by shows what that costs.
    cdef bint has_missing = space.stats[0].units > 0
    if not differ:
        for i in range(n_levels):
            space.levels[i].score = 0
        list_levels(space, column, n_levels, 2 if has_missing else 1, ordering)
        write_ranks(grower, space.row_levels, space.places + 1, root, &ordering.column)
        if not has_missing:
            grower.constant_in[feature] = root
        return
    grower.has_noisy_order |= anova.ridge * root.stop > 1e-9 * grower.total_weight
    deal_folds(grower, root.stop, n_levels, &stream)
    cdef bint by_class = count_dimensions(config) > 1 and config.n_outputs == 1 and not by_contrast
    if by_class:
        score_by_class(grower, root.stop, n_levels, anova.ridge)
        grower.standing_features[grower.n_standing] = feature
        grower.n_standing += 1
    else:
        score_by_mean(space, n_levels, anova.ridge)
        score_folds_by_mean(space, n_levels, &anova)
    cdef double grain = list_levels(space, column, n_levels, 1, ordering)
    place_folds(space, n_levels, grain, has_missing or by_class, ordering)
    write_ranks(grower, space.row_levels, space.fold_places, root, &ordering.column)


cdef double order_for_node(TreeGrower* grower, int thread, int feature, Segment segment) noexcept nogil:
    """Order the levels by the node's own rows, and return the share of a cut's gain that can be trusted.

    If that is 0, there is no order.
    """
    cdef const Column* column = &grower.config.columns[feature]
    cdef LevelSpace* space = &grower.level_spaces[thread]
    cdef int n_levels = number_levels(grower, space, column, segment)
    cdef uint64_t stream = substream(segment.start, segment.stop)
    cdef bint has_tree_order = grower.orderings[feature].has_clear_means
    cdef int level_rows = (segment.stop - segment.start) // n_levels if n_levels > 1 else 0
    if level_rows < (MIN_LEVEL_ROWS if has_tree_order else MIN_UNORDERED_LEVEL_ROWS):
        grower.orderings[feature].too_thin_in = segment
        return 0
    project_rows(grower, space, segment, n_levels, &stream, POWER_STEPS)
    cdef Anova anova = analyse_variance(grower, thread, segment, n_levels, 0)
    cdef double between = anova.between + anova.singles, trust
    cdef double noise = anova.noise + anova.singles + axis_errors(grower.config, n_levels) * anova.error
    if has_tree_order or level_rows < MIN_LEVEL_ROWS:
        # Noise adds to the gain on these rows, and takes as much from it on new ones.
        trust = 1 - 2 * (noise + SIGNIFICANCE * anova.error) / between
    else:
        trust = 1 - (noise + STAKED_SIGNIFICANCE * anova.error) / between
        trust = trust * abs(trust) + STAKE * anova.total / between
    if not trust > 0:
        return 0
    score_by_mean(space, n_levels, anova.ridge)
    list_levels(space, column, n_levels, 1, &space.ordering)
    write_ranks(grower, space.row_levels, space.places + 1, segment, &space.ordering.column)
    return min(trust, 1.0)
