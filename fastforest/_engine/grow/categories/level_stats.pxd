# cython: boundscheck=False, wraparound=False, cdivision=True
"""How far the means of a category's levels differ, beside what noise alone would give."""

from libc.math cimport frexp, ldexp, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport weight_of
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport Item, Moment, Row, Workspace
from fastforest._engine.grow.categories.levels cimport response
from fastforest._engine.grow.growth cimport LevelSpace, LevelStats, Segment, TreeGrower, draws_of


# A one-way analysis of variance. All but the last two are sums of squares, in the units of a gain.
cdef struct Anova:
    double between  # of the means of the levels that have several units
    double noise  # what that would be if the levels did not differ
    double error  # the standard error of the difference
    double singles  # of the levels that have one unit, which cannot be told from noise
    double total
    double unfitted  # the share of the noise in the levels' means that boosting has left in the residuals
    double variance  # of the levels' true means
    double ridge  # the weight that shrinks a level's mean toward the overall one


cdef inline void find_residuals(const TreeGrower* grower, LevelSpace* space, Segment segment) noexcept nogil:
    """Give each row its weight, and that times its distance from the mean of the rows that have a level."""
    cdef const Config* config = grower.config
    cdef const Row* rows = grower.rows + segment.start
    cdef const uint32_t* label_counts = grower.label_counts + segment.start
    cdef Moment* residuals = space.residuals
    cdef Py_ssize_t n_rows = segment.stop - segment.start, i
    cdef double weight, total_weight = 0, total = 0
    if config.gradients:
        for i in range(n_rows):
            residuals[i] = config.gradients[rows[i]]
    elif grower.scratch.packs_labels and config.width == 2:
        for i in range(n_rows):
            residuals[i] = Moment(weight=<int>(label_counts[i] & 0xFFFF), sum=<int>(label_counts[i] >> 16))
    else:
        for i in range(n_rows):
            weight = weight_of(&grower.scratch, rows[i], draws_of(grower, segment.start + i))
            residuals[i] = Moment(weight=weight, sum=0)
            if space.row_levels[i] >= 0:
                residuals[i].sum = weight * response(config, space.axis, rows[i], rows[0])
    for i in range(n_rows):
        if space.row_levels[i] >= 0:
            total_weight += residuals[i].weight
            total += residuals[i].sum
    cdef double mean = total / total_weight
    for i in range(n_rows):
        residuals[i].sum -= mean * residuals[i].weight


cdef inline void add_unit(LevelStats* level, Moment unit, double scale) noexcept nogil:
    """`scale` multiplies a square before it is squared again, which large targets would overflow."""
    cdef double square = unit.sum * unit.sum
    level.units += 1
    level.w += unit.weight
    level.s += unit.sum
    level.ww += unit.weight * unit.weight
    level.ws += unit.weight * unit.sum
    level.ss += square
    level.ssss += (square * scale) * (square * scale)


cdef inline void add_groups(
    const TreeGrower* grower, Workspace* work, LevelSpace* space, Segment segment, double scale
) noexcept nogil:
    """A subject's rows agree with one another, which says nothing about their level. They are one unit."""
    cdef const uint32_t* groups = grower.config.bag.groups
    cdef Py_ssize_t n_rows = segment.stop - segment.start, start = 0, stop, i
    cdef Moment* pending
    cdef int level
    for i in range(n_rows):
        work.items[i] = make_item(groups[grower.rows[segment.start + i]], i)
    cdef const Item* items = sort_items(work.items, work.spare_items, n_rows, grower.config.matrix.n_rows)
    while start < n_rows:
        stop = start
        while stop < n_rows and key_of(items[stop]) == key_of(items[start]):
            space.folds[space.row_levels[payload_of(items[stop])] + 1].moments[0] = Moment(weight=0, sum=0)
            stop += 1
        for i in range(start, stop):
            pending = space.folds[space.row_levels[payload_of(items[i])] + 1].moments
            pending.weight += space.residuals[payload_of(items[i])].weight
            pending.sum += space.residuals[payload_of(items[i])].sum
        for i in range(start, stop):
            level = space.row_levels[payload_of(items[i])] + 1
            pending = space.folds[level].moments
            if pending.weight:
                add_unit(&space.stats[level], pending[0], scale)
                pending.weight = 0
        start = stop


cdef inline double find_unfitted(double between, double noise, double earlier_gain) noexcept nogil:
    """The share u to which boosting has brought the levels' mean residuals, given what it gained on the way.

    Fitting a level's mean fits its noise too. Against the whole noise, what is left of a real effect would
    look like none. Small steps from 1 to u gain between x (1/u² - 1) / 2 - noise x (1 - u).
    """
    cdef double low = 0, high = 1, u
    cdef int _step
    for _step in range(24 if earlier_gain > 0 else 0):
        u = (low + high) / 2
        if between * (1 / (u * u) - 1) / 2 - noise * (1 - u) > earlier_gain:
            low = u
        else:
            high = u
    return high


cdef inline Anova analyse_variance(
    const TreeGrower* grower, int thread, Segment segment, int n_levels, double earlier_gain
) noexcept nogil:
    """Fill in the levels' stats from the residuals. No unit is assumed to vary as much as another."""
    cdef LevelSpace* space = &grower.level_spaces[thread]
    cdef LevelStats* stats = space.stats + 1  # from the -1 of missing rows
    cdef const LevelStats* level
    cdef Py_ssize_t i
    cdef double largest = 1e-100
    cdef int exponent
    for i in range(segment.stop - segment.start):
        largest = max(largest, abs(space.residuals[i].sum))
    frexp(largest, &exponent)
    cdef double scale = ldexp(1, -2 * exponent)
    memset(stats - 1, 0, (n_levels + 1) * sizeof(LevelStats))
    if grower.config.bag.groups:
        add_groups(grower, &grower.spaces[thread], space, segment, scale)
    else:
        for i in range(segment.stop - segment.start):
            add_unit(&stats[space.row_levels[i]], space.residuals[i], scale)

    cdef Anova found = Anova(between=0, noise=0, error=0, singles=0, total=0, unfitted=1, variance=0, ridge=0)
    cdef double per_weight, mean, pairs = 0, within = 0, within_weight = 0, w = 0, ww = 0, ss = 0
    for i in range(n_levels):
        level = &stats[i]
        per_weight = 1 / level.w
        mean = level.s * per_weight
        w, ww, ss = w + level.w, ww + level.ww, ss + level.ss
        if level.units == 1:
            found.singles += level.s * mean
            continue
        found.between += level.s * mean
        found.noise += level.ss * per_weight
        found.error += 2 * max((level.ss * scale) ** 2 - level.ssss, 0.0) * per_weight * per_weight
        pairs += level.w - level.ww * per_weight
        within += level.ss - mean * (2 * level.ws - mean * level.ww)
        within_weight += level.ww * (1 - level.ww * per_weight * per_weight)
    if not (pairs > 0 and within_weight > 0):
        return Anova(between=0, noise=0, error=0, singles=0, total=0, unfitted=1, variance=0, ridge=0)
    found.error = sqrt(found.error) / scale
    found.total = ss * w / ww
    found.noise -= ss / w * pairs / w  # the overall mean has taken this much of it
    found.unfitted = find_unfitted(found.between, found.noise, earlier_gain)
    found.variance = (found.between - found.noise * found.unfitted) / pairs
    if found.variance > 0:
        found.ridge = max(within, 0.0) / within_weight * found.unfitted / found.variance * ww / w
    return found
