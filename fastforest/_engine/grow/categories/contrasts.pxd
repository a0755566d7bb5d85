# cython: boundscheck=False, wraparound=False, cdivision=True
"""Levels that matter only together with another column.

A level's contrast is its rows' residuals in the upper half of that column, less those in the lower half.
Levels with equal means and opposite slopes differ in that, and can be ordered by it.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport next_below
from fastforest._engine.data.sort cimport insert_in_order, key_of, make_item, payload_of
from fastforest._engine.data.types cimport Column, Item, Key, Moment, read_rank
from fastforest._engine.grow.categories.level_stats cimport add_unit
from fastforest._engine.grow.growth cimport LevelFolds, LevelSpace, LevelStats, TreeGrower


cdef enum:
    # With fewer rows to a level, taking out its mean would make its rows' contrasts agree by itself.
    MIN_CONTRAST_ROWS = 6
    # Columns are screened on a sample, which finds the strong interactions at a small, fixed cost.
    SAMPLED_ROWS = 1024
    MIN_SAMPLED_LEVELS = 16
    MAX_SCREENED_COLUMNS = 32
    MEDIAN_ROWS = 31


# Some of the tree's rows. An item has a row's place for a payload, and one more than its level for a key.
cdef struct Sample:
    Item* items
    Py_ssize_t n_rows
    int n_levels


cdef inline Key rank_at(const TreeGrower* grower, const Column* column, Item item) noexcept nogil:
    return read_rank(column.ranks, column.rank_bytes, grower.rows[payload_of(item)])


cdef inline Key middle_rank(const TreeGrower* grower, const Column* column, Sample sample) noexcept nogil:
    """The greatest rank in the lower half of the sample, roughly."""
    cdef Item ranks[MEDIAN_ROWS]
    cdef int n = min(sample.n_rows, <Py_ssize_t>MEDIAN_ROWS), middle = -1, i
    for i in range(n):
        ranks[i] = make_item(rank_at(grower, column, sample.items[i * sample.n_rows // n]), 0)
    insert_in_order(ranks, n)
    for i in range(n - 1):
        if key_of(ranks[i]) != key_of(ranks[i + 1]) and abs(2 * i + 2 - n) < abs(2 * middle + 2 - n):
            middle = i
    return key_of(ranks[max(middle, 0)])


cdef inline void find_contrasts(
    const TreeGrower* grower, const Column* other, Key middle, Sample sample, Moment* contrasts
) noexcept nogil:
    """Multiply each row's residual by its half of the other column, both taken from their level's mean."""
    cdef const Moment* residuals = grower.level_spaces.residuals
    cdef LevelFolds* levels = grower.level_spaces.folds  # whose first two moments serve for the halves
    cdef Moment* halves
    cdef Moment row
    cdef Py_ssize_t i
    cdef double side, per_weight, weight = 0, total = 0
    for i in range(sample.n_levels + 1):
        memset(levels[i].moments, 0, 2 * sizeof(Moment))
    for i in range(sample.n_rows):
        row = residuals[payload_of(sample.items[i])]
        halves = levels[key_of(sample.items[i])].moments + (rank_at(grower, other, sample.items[i]) > middle)
        halves.weight += row.weight
        halves.sum += row.sum
    for i in range(sample.n_rows):
        row = residuals[payload_of(sample.items[i])]
        halves = levels[key_of(sample.items[i])].moments
        per_weight = 1 / (halves[0].weight + halves[1].weight)
        side = 2 * ((rank_at(grower, other, sample.items[i]) > middle) - halves[1].weight * per_weight)
        row.sum = side * (row.sum - row.weight * (halves[0].sum + halves[1].sum) * per_weight)
        contrasts[i] = row
        weight += row.weight
        total += row.sum
    for i in range(sample.n_rows):
        contrasts[i].sum -= contrasts[i].weight * (total / weight)


cdef inline double clear_gain(LevelStats* stats, Sample sample, const Moment* amounts) noexcept nogil:
    """What fitting each level's mean would gain on new rows. Noise costs once there, and flatters here."""
    cdef double gain = 0
    cdef Py_ssize_t i
    memset(stats, 0, (sample.n_levels + 1) * sizeof(LevelStats))
    for i in range(sample.n_rows):
        add_unit(&stats[key_of(sample.items[i])], amounts[i], 0)
    for i in range(1, sample.n_levels + 1):
        gain += (stats[i].s * stats[i].s - 2 * stats[i].ss) / stats[i].w
    return gain


cdef inline bint switch_to_contrasts(
    TreeGrower* grower, Py_ssize_t n_rows, int n_levels, uint64_t* stream
) noexcept nogil:
    """Replace the root's residuals by contrasts, if levels differ more in those for some column."""
    if n_rows < <Py_ssize_t>MIN_CONTRAST_ROWS * n_levels:
        return False
    cdef const Config* config = grower.config
    cdef LevelSpace* space = grower.level_spaces
    cdef Sample sample = Sample(items=grower.spaces.items, n_rows=0, n_levels=0)
    cdef Moment* amounts = grower.scratch.moments
    cdef int wanted = max(<Py_ssize_t>SAMPLED_ROWS * n_levels // n_rows, <Py_ssize_t>MIN_SAMPLED_LEVELS)
    cdef Py_ssize_t i
    for i in range(n_rows):
        if 0 <= space.row_levels[i] < wanted:
            sample.items[sample.n_rows] = make_item(space.row_levels[i] + 1, i)
            sample.n_levels = max(sample.n_levels, space.row_levels[i] + 1)
            amounts[sample.n_rows] = space.residuals[i]
            sample.n_rows += 1
            if sample.n_rows == 2 * SAMPLED_ROWS:
                break

    cdef double gain, most = max(clear_gain(space.stats, sample, amounts), 0.0)
    cdef const Column* best = NULL
    cdef Key middle, best_middle = 0
    cdef int first = next_below(stream, config.pool_size), feature
    for i in range(min(config.pool_size, <int>MAX_SCREENED_COLUMNS)):
        feature = grower.features[(first + i) % config.pool_size]
        if config.columns[feature].is_sparse or config.has_many_levels[feature]:
            continue
        middle = middle_rank(grower, &config.columns[feature], sample)
        find_contrasts(grower, &config.columns[feature], middle, sample, amounts)
        gain = clear_gain(space.stats, sample, amounts)
        if gain > most * (1 + 1e-9):
            most, best, best_middle = gain, &config.columns[feature], middle
    if best == NULL:
        return False
    sample.n_rows, sample.n_levels = n_rows, n_levels
    for i in range(n_rows):
        sample.items[i] = make_item(space.row_levels[i] + 1, i)
    find_contrasts(grower, best, best_middle, sample, space.residuals)
    return True
