"""A category's levels put in order of their mean target, so that they can be searched like numbers.

That finds the best subset for two classes or squared error. With more classes or outputs, the target
is first projected on the principal component of the levels' means.
"""

from libc.math cimport sqrt
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastforest._engine.growth cimport Cell, Level, Plan, draws_of, slot_of, weight_of
from fastforest._kernels.random cimport next_share, substream
from fastforest._kernels.gather cimport gather, read_rank
from fastforest._kernels.sort cimport key_of, load_of, make_item, sort_items
from fastforest._kernels.types cimport Item, Key, Rank, Row


cdef enum:
    # The guard keeps a target order only if this many rows, and one for so many levels, repeat a level.
    MIN_REPEATS = 32
    LEVELS_PER_REPEAT = 8
    # It also wants this much more variance between levels than within them. Noise gives about 1.
    MIN_F_RATIO = 2
    # Failing that, smaller levels than this are treated as missing.
    MIN_LEVEL_ROWS = 10
    # The order needs the component only roughly.
    POWER_STEPS = 16


cdef inline double distance(const Plan* plan, size_t row, size_t pivot, int output) noexcept nogil:
    """A row's target less the pivot row's, which sheds any large offset."""
    return plan.targets[row * plan.n_outputs + output] - plan.targets[pivot * plan.n_outputs + output]


cdef inline double response(const Plan* plan, const double* axis, Row row, Row pivot) noexcept nogil:
    cdef double total = 0
    cdef int output
    for output in range(plan.n_outputs):
        if plan.labels:
            total += axis[slot_of(plan, row, output)]
        else:
            total += axis[output] * distance(plan, row, pivot, output)
    return total


cdef int number_levels(const Grower* grower, LevelSpace* space, const Column* column, Run run) noexcept nogil:
    """Number the levels as they are met, and return their count. Missing rows get the number -1."""
    cdef int* numbers = space.numbers  # two more than the number; all zero between calls
    cdef int* row_levels = space.row_levels
    cdef int n_levels = 0, rank
    cdef Py_ssize_t i
    gather(column.ranks, column.rank_bytes, grower.rows + run.start, run.stop - run.start, <Key*>row_levels)
    numbers[column.n_values] = 1
    for i in range(run.stop - run.start):
        rank = row_levels[i]
        if not numbers[rank]:
            space.levels[n_levels] = Level(rank=rank, number=n_levels, rows=0, plain_sum=0, weight=0, score=0)
            numbers[rank] = n_levels + 2
            n_levels += 1
        row_levels[i] = numbers[rank] - 2
    numbers[column.n_values] = 0
    for i in range(n_levels):
        numbers[space.levels[i].rank] = 0
    return n_levels


cdef Py_ssize_t list_cells(const Grower* grower, LevelSpace* space, Run run, int n_levels) noexcept nogil:
    """Write the table of levels x slots: whole if that is the shorter, or else an entry for each row."""
    cdef const Plan* plan = grower.plan
    cdef Py_ssize_t width = plan.width, n_outputs = plan.n_outputs, n_cells = 0, i, output
    cdef bint whole = n_levels * width <= (run.stop - run.start) * n_outputs
    cdef Row row, pivot = grower.rows[run.start]
    cdef Cell cell
    cdef double weight
    if whole:
        n_cells = n_levels * width
        for i in range(n_cells):
            space.cells[i] = Cell(level=i // width, slot=i % width, amount=0)
    for i in range(run.start, run.stop):
        row, cell.level = grower.rows[i], space.row_levels[i - run.start]
        if cell.level < 0:
            continue
        weight = weight_of(grower, row, draws_of(grower, i))
        space.levels[cell.level].weight += weight
        for output in range(n_outputs):
            cell.slot = slot_of(plan, row, output) if plan.labels else output
            cell.amount = weight
            if plan.targets:
                cell.amount *= distance(plan, row, pivot, output)
            if whole:
                space.cells[cell.level * width + cell.slot].amount += cell.amount
            else:
                space.cells[n_cells] = cell
                n_cells += 1
    return n_cells


cdef void score_levels(LevelSpace* space, Py_ssize_t n_cells, int n_levels) noexcept nogil:
    """Set each level's score to its mean along the axis."""
    cdef Level* levels = space.levels
    cdef Py_ssize_t i
    for i in range(n_levels):
        levels[i].score = 0
    for i in range(n_cells):
        levels[space.cells[i].level].score += space.cells[i].amount * space.axis[space.cells[i].slot]
    for i in range(n_levels):
        levels[i].score /= levels[i].weight


cdef void turn_axis(LevelSpace* space, Py_ssize_t n_cells, int n_levels, int width) noexcept nogil:
    """Take one step of power iteration on the covariance of the levels' means."""
    cdef const Level* levels = space.levels
    cdef const Cell* cells = space.cells
    cdef double* turned = space.axis + width
    cdef double mean = 0, weight = 0, longest = 0
    cdef Py_ssize_t i
    for i in range(n_levels):
        mean += levels[i].weight * levels[i].score
        weight += levels[i].weight
    mean /= weight
    # Going by the cells skips the classes that a small node lacks.
    for i in range(n_cells):
        turned[cells[i].slot] = 0
    for i in range(n_cells):
        turned[cells[i].slot] += cells[i].amount * (levels[cells[i].level].score - mean)
    for i in range(n_cells):
        longest = max(longest, abs(turned[cells[i].slot]))
    for i in range(n_cells if longest > 0 else 0):
        space.axis[cells[i].slot] = turned[cells[i].slot] / longest


cdef void score_by_votes(const Grower* grower, LevelSpace* space, Run run, int n_levels) noexcept nogil:
    """The share of the second of two classes, from the votes alone."""
    cdef uint64_t* sums = <uint64_t*>space.cells + 1  # the weight, with class 1's above it; from level -1
    cdef const uint32_t* votes = grower.votes + run.start
    cdef Py_ssize_t i
    memset(sums - 1, 0, (n_levels + 1) * sizeof(uint64_t))
    for i in range(run.stop - run.start):
        sums[space.row_levels[i]] += (votes[i] & 0xFFFF) | <uint64_t>(votes[i] >> 16) << 32
    for i in range(n_levels):
        space.levels[i].score = <double>(sums[i] >> 32) / <uint32_t>sums[i]
    space.axis[0], space.axis[1] = 0, 1


cdef void score_by_target(const Grower* grower, LevelSpace* space, Run run, int n_levels) noexcept nogil:
    cdef const Plan* plan = grower.plan
    if grower.counts_votes and plan.width == 2:
        score_by_votes(grower, space, run, n_levels)
        return
    cdef Py_ssize_t n_cells = list_cells(grower, space, run, n_levels)
    cdef bint one_dimension = plan.n_outputs == 1 and plan.width <= 2
    cdef Py_ssize_t i, slot, _step
    for i in range(n_cells):
        slot = space.cells[i].slot
        # Square roots have no simple relations, so no table is likely to be at right angles to this start.
        space.axis[slot] = slot == plan.width - 1 if one_dimension else sqrt(slot + 1.5)
    score_levels(space, n_cells, n_levels)
    for _step in range(0 if one_dimension or n_levels < 2 else POWER_STEPS):
        turn_axis(space, n_cells, n_levels, plan.width)
        score_levels(space, n_cells, n_levels)


cdef void drop_repeats(const Grower* grower, LevelSpace* space, Run run, int n_levels) noexcept nogil:
    """Hide all but a group's first row in each level, by making its number -2 less that of the level."""
    cdef const uint32_t* groups = grower.plan.bag.groups
    cdef Item* items = grower.spaces.items
    cdef int* last_groups = space.places
    cdef int n_rows = run.stop - run.start, level, i
    for i in range(n_rows):
        items[i] = make_item(groups[grower.rows[run.start + i]], i)
    items = sort_items(items, grower.spaces.spare_items, n_rows, grower.plan.bag.n_units - 1)
    memset(last_groups, 0xFF, n_levels * sizeof(int))
    for i in range(n_rows):
        level = space.row_levels[load_of(items[i])]
        if level >= 0:
            if last_groups[level] == <int>key_of(items[i]):
                space.row_levels[load_of(items[i])] = -2 - level
            last_groups[level] = key_of(items[i])


cdef bint levels_differ(const Grower* grower, LevelSpace* space, Run run, int n_levels) noexcept nogil:
    """Count each level's distinct rows, and say whether their F ratio shows more than noise."""
    cdef double value, total = 0, squares = 0, explained = 0
    cdef Py_ssize_t n_rows = 0, i
    cdef Level* level
    if grower.plan.bag.groups:
        # A subject's rows agree with one another, which says nothing about its level.
        drop_repeats(grower, space, run, n_levels)
    for i in range(run.stop - run.start):
        if space.row_levels[i] < -1:
            space.row_levels[i] = -2 - space.row_levels[i]
        elif space.row_levels[i] >= 0:
            level = &space.levels[space.row_levels[i]]
            value = response(grower.plan, space.axis, grower.rows[run.start + i], grower.rows[run.start])
            level.rows += 1
            level.plain_sum += value
            squares += value * value
    for i in range(n_levels):
        level = &space.levels[i]
        n_rows += level.rows
        total += level.plain_sum
        explained += level.plain_sum * level.plain_sum / level.rows
    cdef Py_ssize_t repeats = n_rows - n_levels
    if repeats < MIN_REPEATS or repeats * LEVELS_PER_REPEAT < n_levels:
        return False
    cdef double between = (explained - total * total / n_rows) / (n_levels - 1)
    return between > MIN_F_RATIO * (squares - explained) / repeats


cdef int compare_levels(const void* one, const void* other) noexcept nogil:
    cdef const Level* a = <const Level*>one
    cdef const Level* b = <const Level*>other
    return (a.score > b.score) - (a.score < b.score) or a.rank - b.rank


cdef void round_scores(Level* levels, int n_levels) noexcept nogil:
    """Make ties of means that differ by rounding alone, so that scaling the weights changes no order."""
    cdef double low = levels[0].score, high = low
    cdef int i
    for i in range(n_levels):
        low, high = min(low, levels[i].score), max(high, levels[i].score)
    cdef double grain = 1e-12 * max(abs(low), abs(high))
    for i in range(n_levels if grain > 0 else 0):
        levels[i].score = <long long>(levels[i].score / grain + 0.38)  # not 0.5: simple fractions fall there


cdef inline void write_places(
    Rank* ranks, const Row* rows, Run run, const int* row_levels, const int* places
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(run.stop - run.start):
        ranks[rows[i]] = places[row_levels[i]]


cdef void order_levels(
    const Grower* grower, LevelSpace* space, const Column* column, Run run, uint64_t seed, bint guarded,
    Ordering* ordering,
) noexcept nogil:
    """Rank the run's rows by their level's place in the order, and list the levels' codes in that order."""
    cdef Level* levels = space.levels
    cdef int n_levels = number_levels(grower, space, column, run), n_kept = 0, i
    cdef bint at_random = grower.plan.random_thresholds, trusted = True
    cdef uint64_t stream
    guarded &= n_levels > MAX_UNGUARDED_LEVELS
    # Two levels have only one split, whatever their order.
    if n_levels > 2 and (guarded or not at_random):
        score_by_target(grower, space, run, n_levels)
        round_scores(levels, n_levels)
    if guarded:
        trusted = levels_differ(grower, space, run, n_levels)

    cdef int* places = space.places + 1  # by number, from the -1 of missing rows
    for i in range(n_levels):
        if trusted or levels[i].rows >= MIN_LEVEL_ROWS:
            levels[n_kept] = levels[i]
            n_kept += 1
    stream = substream(seed, 0)
    for i in range(n_kept if at_random or not trusted else 0):
        levels[i].score = next_share(&stream)
    qsort(levels, n_kept, sizeof(Level), compare_levels)
    for i in range(-1, n_levels):
        places[i] = n_kept
    for i in range(n_kept):
        places[levels[i].number] = i
        ordering.codes[i] = <uint32_t>column.values[levels[i].rank]

    ordering.column.n_values = n_kept
    ordering.column.rank_bytes = column.rank_bytes
    if column.rank_bytes == 1:
        write_places(<uint8_t*>ordering.column.ranks, grower.rows + run.start, run, space.row_levels, places)
    elif column.rank_bytes == 2:
        write_places(<uint16_t*>ordering.column.ranks, grower.rows + run.start, run, space.row_levels, places)
    else:
        write_places(<uint32_t*>ordering.column.ranks, grower.rows + run.start, run, space.row_levels, places)


cdef bint has_few_levels(const Plan* plan, const Column* column) noexcept nogil:
    """Say whether the rows of positive weight hold too few levels to need the guard."""
    if plan.bag.eligible == NULL or column.n_values <= MAX_UNGUARDED_LEVELS:
        return column.n_values <= MAX_UNGUARDED_LEVELS
    cdef Key met[MAX_UNGUARDED_LEVELS + 1]
    cdef int n_met = 0, place
    cdef Py_ssize_t i
    for i in range(plan.bag.n_eligible):
        met[n_met] = read_rank(column.ranks, column.rank_bytes, plan.bag.eligible[i])
        place = 0
        while met[place] != met[n_met]:
            place += 1
        n_met += place == n_met and met[place] != column.n_values
        if n_met > MAX_UNGUARDED_LEVELS:
            return False
    return True
