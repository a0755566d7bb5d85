"""A category's levels put in order of their mean target, so that they can be searched like numbers.

That finds the best subset for two classes or squared error. With more classes or outputs, the target
is first projected on the principal component of the levels' means.
"""

from libc.math cimport sqrt
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport weight_of
from fastforest._engine.data.config cimport Config, slot_of
from fastforest._engine.data.sort cimport is_gap, key_of, sort_items
from fastforest._engine.data.types cimport Item, Key, Rank, Row, gather
from fastforest._engine.grow.growth cimport MAX_ENTRIES, Cell, Level, check_size, draws_of, level_value
from fastforest._engine.level_tests cimport LEVEL_SET, make_test
from fastforest._engine.nodes cimport FLAG_BITS, extend


cdef enum:
    # The order needs the component only roughly.
    POWER_STEPS = 16


cdef inline double distance(const Config* config, size_t row, size_t pivot, int output) noexcept nogil:
    """A row's target less the pivot row's, which sheds any large offset."""
    return config.targets[row * config.n_outputs + output] - config.targets[pivot * config.n_outputs + output]


cdef int number_levels(
    const TreeGrower* grower, LevelSpace* space, const Column* column, Segment segment
) noexcept nogil:
    """Number the levels in order of appearance, and return their count. Missing rows get the number -1."""
    cdef int* numbers = space.numbers  # two more than the number; all zero between calls
    cdef int* row_levels = space.row_levels
    cdef int n_levels = 0, rank
    cdef Py_ssize_t i
    gather(
        column.ranks, column.rank_bytes, grower.rows + segment.start, segment.stop - segment.start,
        <Key*>row_levels
    )
    numbers[column.n_values] = 1
    for i in range(segment.stop - segment.start):
        rank = row_levels[i]
        if not numbers[rank]:
            space.levels[n_levels] = Level(rank=rank, number=n_levels, weight=0, score=0)
            numbers[rank] = n_levels + 2
            n_levels += 1
        row_levels[i] = numbers[rank] - 2
    numbers[column.n_values] = 0
    for i in range(n_levels):
        numbers[space.levels[i].rank] = 0
    return n_levels


cdef Py_ssize_t list_cells(
    const TreeGrower* grower, LevelSpace* space, Segment segment, int n_levels
) noexcept nogil:
    """Write the table of levels x slots: whole if that is the shorter, or else an entry for each row."""
    cdef const Config* config = grower.config
    cdef Py_ssize_t width = config.width, n_outputs = config.n_outputs, n_cells = 0, i, output
    cdef bint whole = n_levels * width <= (segment.stop - segment.start) * n_outputs
    cdef Row row, pivot = grower.rows[segment.start]
    cdef Cell cell
    cdef double weight
    for i in range(n_levels):
        space.levels[i].weight = 0
    if whole:
        n_cells = n_levels * width
        for i in range(n_cells):
            space.cells[i] = Cell(level=i // width, slot=i % width, amount=0)
    for i in range(segment.start, segment.stop):
        row, cell.level = grower.rows[i], space.row_levels[i - segment.start]
        if cell.level < 0:
            continue
        weight = weight_of(&grower.scratch, row, draws_of(grower, i))
        space.levels[cell.level].weight += weight
        for output in range(n_outputs):
            cell.slot = slot_of(config, config.labels[row], output) if config.labels else output
            cell.amount = weight
            if config.targets:
                cell.amount *= distance(config, row, pivot, output)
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
    if longest > 0:
        for i in range(n_cells):
            space.axis[cells[i].slot] = turned[cells[i].slot] / longest


cdef void score_by_counts(
    const TreeGrower* grower, LevelSpace* space, Segment segment, int n_levels
) noexcept nogil:
    """The share of the second of two classes, from the label counts alone."""
    cdef uint64_t* sums = <uint64_t*>space.cells + 1  # the weight, with class 1's above it; from level -1
    cdef const uint32_t* label_counts = grower.label_counts + segment.start
    cdef Py_ssize_t i
    memset(sums - 1, 0, (n_levels + 1) * sizeof(uint64_t))
    for i in range(segment.stop - segment.start):
        sums[space.row_levels[i]] += (label_counts[i] & 0xFFFF) | <uint64_t>(label_counts[i] >> 16) << 32
    for i in range(n_levels):
        space.levels[i].score = <double>(sums[i] >> 32) / <uint32_t>sums[i]


cdef void score_by_component(
    const TreeGrower* grower, LevelSpace* space, Segment segment, int n_levels
) noexcept nogil:
    """Score the levels along the first principal component of their means."""
    cdef const Config* config = grower.config
    cdef Py_ssize_t n_cells = list_cells(grower, space, segment, n_levels), i, slot, _step
    cdef bint one_dimension = config.n_outputs == 1 and config.width <= 2
    for i in range(n_cells):
        slot = space.cells[i].slot
        # Square roots have no simple relations, so no table is likely to be at right angles to this start.
        space.axis[slot] = slot == config.width - 1 if one_dimension else sqrt(slot + 1.5)
    score_levels(space, n_cells, n_levels)
    if one_dimension:
        return
    for _step in range(POWER_STEPS):
        turn_axis(space, n_cells, n_levels, config.width)
        score_levels(space, n_cells, n_levels)


cdef int compare_levels(const void* one, const void* other) noexcept nogil:
    cdef const Level* a = <const Level*>one
    cdef const Level* b = <const Level*>other
    return (a.score > b.score) - (a.score < b.score) or a.rank - b.rank


cdef void round_scores(LevelSpace* space, int n_levels) noexcept nogil:
    """Make each score a whole number of grains.

    Means that differ by rounding alone are then tied, so that scaling the weights changes no order.
    """
    cdef Level* levels = space.levels
    cdef double largest = 0
    cdef int i
    for i in range(n_levels):
        largest = max(largest, abs(levels[i].score))
    cdef double grain = 1e-12 * largest
    if grain > 0:
        for i in range(n_levels):  # Rounding at 0.5 would split simple fractions, which fall there.
            levels[i].score = <long long>(levels[i].score / grain + 0.38)


cdef inline void scatter_places(
    Rank* ranks, const Row* rows, Py_ssize_t n_rows, const int* numbers, const int* places
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        ranks[rows[i]] = places[numbers[i]]


cdef void write_ranks(
    const TreeGrower* grower, const int* numbers, const int* places, Segment segment, Column* column
) noexcept nogil:
    """Give the segment's row i the rank `places[numbers[i]]`."""
    cdef const Row* rows = grower.rows + segment.start
    if column.rank_bytes == 1:
        scatter_places(<uint8_t*>column.ranks, rows, segment.stop - segment.start, numbers, places)
    elif column.rank_bytes == 2:
        scatter_places(<uint16_t*>column.ranks, rows, segment.stop - segment.start, numbers, places)
    else:
        scatter_places(<uint32_t*>column.ranks, rows, segment.stop - segment.start, numbers, places)


cdef void order_levels(
    const TreeGrower* grower, LevelSpace* space, const Column* column, Segment segment, uint64_t seed,
    Ordering* ordering
) noexcept nogil:
    """Rank the segment's rows by their level's place in the order, and list the levels' codes in it."""
    cdef Level* levels = space.levels
    cdef int n_levels = number_levels(grower, space, column, segment), i
    cdef const int* numbers
    if grower.config.random_thresholds:
        numbers = grower.orderings[column - grower.config.columns].numbers
        for i in range(n_levels):
            levels[i].score = level_value(numbers, seed, column.values[levels[i].rank])
    elif n_levels <= 2:
        pass  # there is only one split, whatever the order
    elif grower.scratch.packs_labels and grower.config.n_classes == 2:
        score_by_counts(grower, space, segment, n_levels)
    else:
        score_by_component(grower, space, segment, n_levels)
    if not grower.config.random_thresholds:
        round_scores(space, n_levels)
    qsort(levels, n_levels, sizeof(Level), compare_levels)

    cdef int* places = space.places + 1  # by number, from the -1 of missing rows
    space.places[0] = n_levels
    for i in range(n_levels):
        places[levels[i].number], space.values[i] = i, levels[i].score
        ordering.codes[i] = <uint32_t>column.values[levels[i].rank]
    ordering.column.n_values = n_levels
    ordering.column.rank_bytes = column.rank_bytes
    ordering.column.values = space.values if grower.config.random_thresholds else NULL
    write_ranks(grower, space.row_levels, places, segment, &ordering.column)


cdef int write_level_set(TreeGrower* grower, BuildNode* node, int n_items) noexcept nogil:
    """Complete a test that lists its levels. Return -1 if it cannot be stored.

    The keys of the workspace's items are twice a level's code, plus 1 if it goes right. They may repeat.
    """
    cdef uint32_t greatest = 2 * grower.config.columns[node.test >> FLAG_BITS].n_levels
    cdef Item* items = sort_items(grower.spaces.items, grower.spaces.spare_items, n_items, greatest)
    cdef Py_ssize_t start = grower.level_sets.size, n_levels = 0, i
    cdef uint32_t* listed = <uint32_t*>extend(&grower.level_sets, 1 + n_items, sizeof(uint32_t))
    if listed == NULL:
        return -1
    for i in range(n_items):
        listed[1 + n_levels] = key_of(items[i])
        n_levels += i == 0 or is_gap(items, i)
    listed[0], grower.level_sets.size = n_levels, start + 1 + n_levels
    node.payload = make_test(LEVEL_SET, start)
    return check_size(grower, grower.level_sets.size, MAX_ENTRIES)
