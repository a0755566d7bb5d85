# cython: boundscheck=False, wraparound=False, cdivision=True
"""One step of the loop: partition a node, fill the smaller child's histogram, and find both children's cuts.

Threads share out the slices to partition and to fill, and then the features to add up, subtract and scan.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, ceil
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport next_below, next_bits
from fastforest._engine.grow.growth cimport VIEW_F_RATIO, BuildNode, is_large_enough_for_views, nodes_of
from fastforest._engine.histograms.cuts cimport accumulate, best_gain, order_levels
from fastforest._engine.histograms.kernels cimport Bin, add_bin, fall_in_loss, ff_subtract_bins
from fastforest._engine.histograms.layout cimport FURTHER_EFFECT, SORTED, TESTED_VIEW, Feature, Group, Layout
from fastforest._engine.histograms.slices cimport fill_group, fill_slice, partition_slice
from fastforest._engine.histograms.state cimport (
    ALLOWED, DRAWN, FORBIDDEN, Candidate, Loop, Offer, Search, candidates_of, column_of, count_of, parts_of
)
from fastforest._engine.nodes cimport FLAG_BITS
from fastforest._engine.parallel cimport share_out


cdef enum:
    # Work is counted in cells added to bins. Handing it to another thread pays from this much on.
    WORK_PER_THREAD = 1 << 11
    WORK_PER_PARTED_ROW = 2
    WORK_PER_SCANNED_BIN = 6
    # A slice's own histogram must be cleared and added, which pays only for so many cells to a bin.
    CELLS_PER_BIN = 2


cdef struct Step:
    Loop* loop
    int partitioned  # the node to partition, or -1
    int filled  # the node whose histogram is made from its rows, or -1
    int derived  # its sibling, which holds their parent's histogram, or -1
    int n_tasks  # among which the slices are shared out
    bint fills_slices  # or else each group fills its own bins, just before it scans them


cdef inline void draw_pool(Loop* loop) noexcept nogil:
    """Draw the tree's own columns: each in turn, with the chance that leaves the rest their share."""
    cdef int n_columns = loop.grower.config.pool_size, column
    cdef uint32_t n_wanted = max(1, <int>(loop.grower.config.tree_share * n_columns + 0.5))
    if loop.in_pool:
        for column in range(n_columns):
            loop.in_pool[column] = next_below(&loop.grower.stream, n_columns - column) < n_wanted
            n_wanted -= loop.in_pool[column]


cdef inline int list_path(const Loop* loop, uint32_t index, int* path, uint8_t* uses) noexcept nogil:
    """List and allow the distinct columns that are tested above a node, and return their number."""
    cdef const BuildNode* nodes = nodes_of(loop.grower)
    cdef uint32_t above = 0
    cdef int n_listed = 0, column
    while above != index:
        column = loop.grower.config.column_of[nodes[above].test >> FLAG_BITS]
        if uses[column] == FORBIDDEN:
            uses[column], path[n_listed] = ALLOWED, column
            n_listed += 1
        above = nodes[above].child
        above += nodes[index].segment.start >= nodes[above].segment.stop
    return n_listed


cdef inline void allow_columns(const Loop* loop, Search* search) noexcept nogil:
    cdef const Config* config = loop.grower.config
    cdef const uint8_t* holds
    cdef Py_ssize_t group
    cdef int n_tested = 0, column, i
    memset(search.uses, FORBIDDEN, config.pool_size)
    if config.free_columns:
        n_tested = list_path(loop, search.node, search.columns, search.uses)
    if n_tested < max(config.free_columns, 1):
        memset(search.uses, ALLOWED, config.pool_size)
    for group in range(config.n_interaction_sets):
        holds = config.interaction_sets + group * config.pool_size
        for i in range(n_tested):
            if not holds[search.columns[i]]:
                break
        else:
            for column in range(config.pool_size):
                search.uses[column] |= holds[column]
    search.n_allowed = search.n_drawn = 0
    for column in range(config.pool_size):
        if loop.in_pool and not loop.in_pool[column]:
            search.uses[column] = FORBIDDEN
        search.columns[search.n_allowed] = column
        search.n_allowed += search.uses[column]


cdef inline void draw_columns(Loop* loop, Search* search) noexcept nogil:
    """Draw the node's share of the columns that it is allowed, or as many again."""
    cdef const Config* config = loop.grower.config
    cdef int n_wanted = <int>ceil(config.drawn_share * search.n_allowed) or config.max_features, other
    cdef int* columns = search.columns
    for _ in range(min(n_wanted, search.n_allowed - search.n_drawn)):
        other = search.n_drawn + next_below(&loop.grower.stream, search.n_allowed - search.n_drawn)
        columns[search.n_drawn], columns[other] = columns[other], columns[search.n_drawn]
        search.uses[columns[search.n_drawn]] = DRAWN
        search.n_drawn += 1


cdef inline int threads_for(const Loop* loop, double work) noexcept nogil:
    return <int>max(1.0, min(work / WORK_PER_THREAD, <double>loop.crew.n_threads))


cdef inline int work_on_slices(void* context, int index, int thread) noexcept nogil:
    cdef const Step* step = <Step*>context
    cdef const Loop* loop = step.loop
    cdef Bin* bins = NULL
    cdef int slice = index
    if step.fills_slices:
        bins = candidates_of(loop)[step.filled].bins
        if index:
            bins = loop.slice_bins + (index - 1) * loop.layout.n_bins
        memset(bins, 0, loop.layout.n_bins * sizeof(Bin))
    while slice < loop.n_slices:
        if step.partitioned >= 0:
            partition_slice(loop, step.partitioned, slice)
        if bins and fill_slice(loop, step.filled, slice, thread, bins):
            return -1
        slice += step.n_tasks
    return 0


cdef inline void complete_group(const Step* step, const Group* group) noexcept nogil:
    """Make a group's running sums in the filled node, and in the derived one."""
    cdef const Loop* loop = step.loop
    cdef Candidate* filled = &candidates_of(loop)[step.filled]
    cdef Bin* bins = filled.bins + group.first_bin
    cdef const Bin* other = loop.slice_bins + group.first_bin
    cdef const Feature* feature
    cdef Py_ssize_t at
    if step.fills_slices:
        for _ in range(step.n_tasks - 1):
            for at in range(group.n_bins):
                add_bin(&bins[at], &other[at])
            other += loop.layout.n_bins
    else:
        memset(bins, 0, group.n_bins * sizeof(Bin))
        for at in range(loop.n_slices):
            fill_group(loop, group, parts_of(loop, step.filled)[at], filled.bins)
    for at in range(group.first, group.stop):
        feature = &loop.layout.features[at]
        accumulate(column_of(loop, feature), filled.total, filled.bins + feature.first_bin)
        if step.filled == 0 and column_of(loop, feature).n_levels:
            order_levels(loop, feature, filled.bins + feature.first_bin)
    if step.derived >= 0:
        ff_subtract_bins[loop.instruction_set](
            candidates_of(loop)[step.derived].bins + group.first_bin, bins, group.n_bins
        )


cdef inline void scan_group(
    const Loop* loop, const Search* search, const Group* group, int thread
) noexcept nogil:
    cdef const Feature* feature
    cdef Offer* offer
    cdef double to_beat = 0  # A cut is located only if its gain is near enough the best to be chosen.
    cdef int at, needed
    for at in range(group.first, group.stop):
        feature, offer = &loop.layout.features[at], &search.offers[at]
        offer.gain = 0
        # A further effect is worth a column of its own, so it needs no draw of its category.
        needed = ALLOWED if feature.role == FURTHER_EFFECT else DRAWN
        if search.uses and search.uses[feature.column] < needed:
            continue
        offer.gain = best_gain(loop, search, feature, to_beat, &loop.scratch[thread], &offer.cut)
        if feature.role != TESTED_VIEW:
            to_beat = max(to_beat, offer.gain * (1 - DBL_EPSILON) - 2 * search.tolerance)


cdef inline int work_on_group(void* context, int index, int thread) noexcept nogil:
    cdef const Step* step = <Step*>context
    cdef const Group* group = &step.loop.layout.groups[index]
    cdef int side
    if step.loop.layout.features[group.first].storage != SORTED:
        complete_group(step, group)
    for side in range(2):
        if step.loop.searches[side].may_split:
            scan_group(step.loop, &step.loop.searches[side], group, thread)
    return 0


cdef inline void begin_search(Loop* loop, Search* search, int index, bint may_split) noexcept nogil:
    search.node, search.may_split = index, may_split
    if not may_split:
        return
    cdef const BuildNode* node = &nodes_of(loop.grower)[index]
    cdef Bin total = candidates_of(loop)[index].total
    search.rule = loop.rule
    search.rule.total = total
    search.rule.least_value, search.rule.greatest_value = node.least_value, node.greatest_value
    cdef bint is_free = node.least_value == -INFINITY and node.greatest_value == INFINITY
    search.rule.is_plain = is_free and loop.rule.l1 == 0
    search.floor = fall_in_loss(total.gradient, node.value, &search.rule)
    search.tolerance = tie_margin(abs(search.floor) + loop.typical_gain * count_of(loop, total))
    if loop.grower.config.random_thresholds:
        search.seed = next_bits(&loop.grower.stream)
    if search.uses:
        allow_columns(loop, search)
        draw_columns(loop, search)


cdef inline const Offer* choose_offer(const Loop* loop, const Search* search) noexcept nogil:
    """Return the best, or NULL. A tested view must first pass an F test, here or at an ancestor."""
    cdef Candidate* node = &candidates_of(loop)[search.node]
    cdef bint may_pass = is_large_enough_for_views(loop.grower, count_of(loop, node.total))
    cdef const Offer* best = NULL
    cdef const Offer* offer
    cdef const Feature* feature
    cdef double top = 0, gain
    cdef uint32_t bit
    cdef int at
    for at in range(loop.layout.n_features):
        offer = &search.offers[loop.layout.by_role[at]]
        feature, gain = &loop.layout.features[loop.layout.by_role[at]], offer.gain
        if feature.role == TESTED_VIEW:
            bit = 1U << (feature.position & 31)
            if may_pass and gain > VIEW_F_RATIO * loop.typical_gain + search.tolerance:
                node.passed_views |= bit
            if not node.passed_views & bit:
                continue
        if gain > top + search.tolerance:
            best, top = offer, gain
    return best


cdef inline void end_search(Loop* loop, Search* search) noexcept nogil:
    """Write the node's cut and its gain. If the columns that it drew have no cut, it draws more."""
    cdef Candidate* node = &candidates_of(loop)[search.node]
    cdef const Offer* best = choose_offer(loop, search)
    cdef int at
    while best == NULL and search.uses and search.n_drawn < search.n_allowed:
        draw_columns(loop, search)
        for at in range(loop.layout.n_groups):
            scan_group(loop, search, &loop.layout.groups[at], 0)
        best = choose_offer(loop, search)
    if best:
        node.gain, node.cut = best.gain, best.cut
    if node.gain + search.tolerance < loop.least_gain:
        node.gain = 0


cdef inline int take_step(Loop* loop, int partitioned, int filled, int derived) noexcept nogil:
    """Carry out a `Step`, for the searches that have begun. Return -1 to stop."""
    cdef const Layout* layout = loop.layout
    cdef Step step = Step(loop, partitioned, filled, derived, 1, False)
    cdef double n_rows = count_of(loop, candidates_of(loop)[filled].total) if filled >= 0 else 0
    cdef double cells = n_rows * layout.cells_per_row, work = 0
    cdef int side
    if partitioned >= 0:
        work = WORK_PER_PARTED_ROW * count_of(loop, candidates_of(loop)[partitioned].total)
    step.n_tasks = min(threads_for(loop, work + cells), loop.n_slices)
    cdef int n_worth = <int>min(cells / (CELLS_PER_BIN * layout.n_bins + 1), <double>step.n_tasks)
    # A slice fills every feature in the fewest passes, and sparse ones can be filled in no other way.
    if filled >= 0 and (layout.row_starts or n_worth >= min(2, loop.crew.n_threads)):
        step.fills_slices, step.n_tasks = True, max(n_worth, 1)
    if loop.fetch:
        step.fills_slices, step.n_tasks = True, 1
        if filled >= 0 and loop.fetch(loop.leader, filled):
            return -1
    elif partitioned >= 0 or step.fills_slices:
        if share_out(loop.crew, work_on_slices, &step, step.n_tasks, True):
            return -1
    if filled < 0:
        return 0
    work = WORK_PER_SCANNED_BIN * (layout.n_bins + layout.has_sorted * n_rows * layout.n_features)
    work += 0 if step.fills_slices else cells
    if share_out(loop.crew, work_on_group, &step, layout.n_groups, threads_for(loop, work) > 1):
        return -1
    for side in range(2):
        if loop.searches[side].may_split:
            end_search(loop, &loop.searches[side])
    return 0
