# cython: boundscheck=False, wraparound=False, cdivision=True
"""Cross-fitting: a tree's rows are dealt into folds, and each is scored by its level's rows in the others."""

from libc.math cimport NAN, isnan
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from fastforest._engine.data.random cimport next_below, substream
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport Item, Moment, Workspace
from fastforest._engine.grow.categories.level_stats cimport Anova
from fastforest._engine.grow.growth cimport N_FOLDS, LevelFolds, LevelSpace, LevelStats, Ordering, TreeGrower


cdef enum:
    # A row has too little say in the mean of this many to need keeping out of it.
    MIN_UNFOLDED_UNITS = 200


cdef inline bint is_folded(const LevelSpace* space, int number) noexcept nogil:
    """`number` is one more than the level's, and 0 for the missing rows."""
    return number > 0 and space.stats[number].units < MIN_UNFOLDED_UNITS


cdef inline void deal_folds(
    const TreeGrower* grower, Py_ssize_t n_rows, int n_levels, uint64_t* stream
) noexcept nogil:
    """Add up each level's rows by fold, and number the rows by level and fold."""
    cdef const uint32_t* groups = grower.config.bag.groups
    cdef LevelSpace* space = grower.level_spaces
    cdef LevelStats* level
    cdef uint64_t own
    cdef Py_ssize_t i
    cdef int number, fold
    memset(space.folds, 0, (n_levels + 1) * sizeof(LevelFolds))
    for i in range(n_rows):
        number, fold = space.row_levels[i] + 1, 0
        if is_folded(space, number):
            level = &space.stats[number]
            if groups:
                own = substream(stream[0], groups[grower.rows[i]])
                fold = next_below(&own, N_FOLDS)
            else:
                # A level's first two rows are dealt apart, so that each of its rows has another to go by.
                fold = level.dealt if level.dealt < 2 else next_below(stream, N_FOLDS)
                level.dealt += 1
            space.folds[number].moments[fold].weight += space.residuals[i].weight
            space.folds[number].moments[fold].sum += space.residuals[i].sum
        space.row_levels[i] = number * N_FOLDS + fold


cdef inline void score_folds_by_mean(LevelSpace* space, int n_levels, const Anova* anova) noexcept nogil:
    """Residuals have lost the noise that boosting has fitted, so that share of a fold's own is put back."""
    cdef LevelFolds* level
    cdef Moment others
    cdef int number, fold, other
    cdef double fitted = 1 - anova.unfitted
    for number in range(1, n_levels + 1):
        level = &space.folds[number]
        for fold in range(N_FOLDS):
            others = Moment(weight=0, sum=0)
            for other in range(N_FOLDS):
                others.weight += level.moments[other].weight * (other != fold)
                others.sum += level.moments[other].sum * (other != fold)
            level.scores[fold] = NAN
            if others.weight:
                others.weight += fitted * level.moments[fold].weight + anova.ridge
                level.scores[fold] = (others.sum + fitted * level.moments[fold].sum) / others.weight


cdef inline double score_classes(
    const TreeGrower* grower, const Item* items, Py_ssize_t n_items, int left_out, double ridge
) noexcept nogil:
    """Twice the class that a level's rows most favour, plus how far its share is above its usual one."""
    cdef const LevelSpace* space = grower.level_spaces
    cdef const double* shares = space.axis
    cdef double* weights = space.axis + grower.config.width
    cdef double total = 0, best = -1, excess
    cdef Py_ssize_t i, row
    cdef int label, favoured = -1
    for i in range(n_items):
        weights[grower.config.labels[grower.rows[payload_of(items[i])]]] = 0
    for i in range(n_items):
        row = payload_of(items[i])
        if <int>(key_of(items[i]) % N_FOLDS) != left_out:
            weights[grower.config.labels[grower.rows[row]]] += space.residuals[row].weight
            total += space.residuals[row].weight
    for i in range(n_items if total else 0):
        label = grower.config.labels[grower.rows[payload_of(items[i])]]
        excess = (weights[label] - total * shares[label]) / (total + ridge)
        if weights[label] and (excess > best + 1e-9 or excess > best - 1e-9 and label < favoured):
            best, favoured = excess, label
    return 2 * favoured + best if total else NAN


cdef inline void score_by_class(
    const TreeGrower* grower, Py_ssize_t n_rows, int n_levels, double ridge
) noexcept nogil:
    """Score levels and folds by the class that they favour, since one axis cannot keep many classes apart."""
    cdef LevelSpace* space = grower.level_spaces
    cdef Workspace* work = grower.spaces
    cdef double* shares = space.axis
    cdef Py_ssize_t start = 0, stop, i
    cdef double total = 0
    cdef int number, fold
    memset(shares, 0, grower.config.width * sizeof(double))
    for i in range(n_rows):
        work.items[i] = make_item(space.row_levels[i], i)
        shares[grower.config.labels[grower.rows[i]]] += space.residuals[i].weight
        total += space.residuals[i].weight
    for i in range(grower.config.width):
        shares[i] /= total
    cdef const Item* items = sort_items(work.items, work.spare_items, n_rows, (n_levels + 1) * N_FOLDS)
    while start < n_rows:
        stop, number = start, key_of(items[start]) // N_FOLDS
        while stop < n_rows and <int>(key_of(items[stop]) // N_FOLDS) == number:
            stop += 1
        if number:
            space.levels[number - 1].score = score_classes(grower, items + start, stop - start, -1, ridge)
        for fold in range(N_FOLDS if is_folded(space, number) else 0):
            space.folds[number].scores[fold] = score_classes(grower, items + start, stop - start, fold, ridge)
        start = stop


cdef inline int nearest_place(const Ordering* ordering, double score) noexcept nogil:
    cdef const double* scores = ordering.scores
    cdef int place = 0, left = ordering.column.n_values, half
    while left > 1:
        half = left >> 1
        # The margin breaks a tie the same way however the score was rounded.
        place += half & -<int>(scores[place + half - 1] + scores[place + half] + 8 < 2 * score)
        left -= half
    return place


cdef inline void place_folds(
    LevelSpace* space, int n_levels, double grain, bint single_is_missing, const Ordering* ordering
) noexcept nogil:
    """Give each fold of a level the place of the level whose score is nearest to the fold's."""
    cdef const LevelFolds* level
    cdef int* places
    cdef int number, fold
    cdef int single_place = ordering.column.n_values if single_is_missing else nearest_place(ordering, 0)
    for number in range(n_levels + 1):
        level, places = &space.folds[number], space.fold_places + number * N_FOLDS
        for fold in range(N_FOLDS):
            if level.moments[fold].weight == 0:
                places[fold] = space.places[number]
            elif isnan(level.scores[fold]):
                places[fold] = single_place
            else:
                places[fold] = nearest_place(ordering, level.scores[fold] / grain)
