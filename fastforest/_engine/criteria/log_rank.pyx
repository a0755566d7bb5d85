"""The log-rank statistic of a cut, U² / V, for times to an event that may be censored.

Of the node's weight Y at risk at one of its event times, let d fail and y lie on one side of the cut. Then
U sums that side's events less d y / Y, and V sums c y (Y - y), where c = d (Y - d) / (Y² (Y - 1)).

A row is at risk up to its own time, so it adds a fixed amount to U and to the sum of c y Y. What it adds to
the sum of c y² is a prefix sum over the side's other rows, which a Fenwick tree gives in log n.
In a large node, bounds on V first say how far from each end a cut could still win.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, tie_margin, use_slots, weight_of
)
from fastforest._engine.data.sort cimport is_gap, key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    OWN_ROWS, Best, Item, Key, LabelCount, Moment, NodeStats, Workspace, bit_length, prefetch
)
from fastforest._engine.nodes cimport STEP_HAZARDS, STEP_TIMES, TreeData, append
from fastforest._engine.search.cuts cimport is_allowed, offer
from fastforest._engine.search.sweep cimport is_interrupted

NAMES = ("log_rank",)
TASK = "survival"

# Below this share of the sum that it was taken from, a variance is a rounding error.
cdef double LEAST_VARIANCE = 1e-11
# Bounds are widened by this share, which is far more than rounding moves them.
cdef double BOUND_SLACK = 1e-8


cdef enum:
    # A smaller node is swept sooner than it is bounded.
    MIN_BOUNDED_ROWS = 1024
    # V is bounded once for this many rows, from their numbers at risk in up to 2^6 periods.
    BLOCK_ROWS = 64
    PERIOD_BITS = 6
    MAX_PERIODS = 1 << PERIOD_BITS
    # Rows are fetched this far ahead of their turn.
    LOOK_AHEAD = 16


cdef extern from "fenwick.h" nogil:
    Moment add_and_sum_below "ff_add_and_sum_below"(Moment* tree, int depth, size_t rank, Moment added)


# A row, with the sums that it brings from the node's event times up to its own.
cdef struct RowTerms:
    double weight
    double residual  # to U
    double spread  # the sum of c Y
    double factor  # the sum of c


# One of the node's event times.
cdef struct Step:
    double events
    double at_risk
    size_t rank  # among the table's event times, from 1


cdef struct ChildSums:
    double weight
    double residual
    double spread  # the sum of c y Y
    double squares  # the sum of c y²
    Moment* tree  # of the rows' weights, and those times their factors, by their number of steps
    int depth


# Half of a node's rows in the order of a feature, from one end to the middle.
cdef struct Half:
    const Item* end
    Py_ssize_t direction  # 1 from the left, and -1 from the right
    Py_ssize_t n_rows
    double* bounds  # on the scores in each block


# Runs of a node's steps, of 2^shift each.
cdef struct Periods:
    int shift
    int count
    double factors[MAX_PERIODS]  # the sum of c
    double at_risk[MAX_PERIODS + 1]  # when the period before has ended


cdef inline Step* steps_of(const NodeStats* node) noexcept nogil:
    return <Step*>(<RowTerms*>node.own + node.n_rows)


cdef inline RowTerms* sums_of(const NodeStats* node) noexcept nogil:
    """The terms of a row of no event, by the number of steps at which it is at risk."""
    return <RowTerms*>(steps_of(node) + node.n_rows)


cdef inline int list_steps(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    """Write the steps, the latest first, and return their number. A row's slot counts those after it."""
    cdef const uint32_t* outcomes = scratch.config.target_ranks
    cdef RowTerms* rows = <RowTerms*>node.own
    cdef Step* steps = steps_of(node)
    cdef Item* items = scratch.items
    cdef Py_ssize_t i, row, n_steps = 0
    cdef uint32_t outcome, latest = 0
    cdef double at_risk = 0, events = 0
    cdef bint is_last
    for i in range(node.n_rows):
        # At one time the censored come first, since they are still at risk at its events.
        outcome = outcomes[node.rows[i]]
        items[i], latest = make_item(outcome, i), max(latest, outcome)
        rows[i].weight = weight_of(scratch, node.rows[i], draws[i])
    items = sort_items(items, scratch.spare_items, node.n_rows, latest)
    for i in range(node.n_rows - 1, -1, -1):
        outcome, row = key_of(items[i]), payload_of(items[i])
        prefetch(&rows[payload_of(items[max(i - LOOK_AHEAD, 0)])])
        rows[row].residual = outcome & 1
        scratch.row_slots[row] = n_steps
        at_risk += rows[row].weight
        events += rows[row].weight * rows[row].residual
        steps[n_steps] = Step(events=events, at_risk=at_risk, rank=outcome >> 1)
        is_last = i == 0 or key_of(items[i - 1]) >> 1 != outcome >> 1
        n_steps += is_last & (events > 0)
        events *= not is_last
    node.total.weight = at_risk
    return n_steps


cdef inline void add_up_steps(NodeScratch* scratch, NodeStats* node, int n_steps) noexcept nogil:
    """Give each row its terms. Its slot becomes the number of steps at which it is at risk."""
    cdef RowTerms* rows = <RowTerms*>node.own
    cdef const Step* step
    cdef RowTerms* sums = sums_of(node)
    cdef double lightest = scratch.config.lightest_weight, hazard, spread
    cdef Py_ssize_t i
    sums[0] = RowTerms(weight=0, residual=0, spread=0, factor=0)
    for i in range(n_steps):
        step = steps_of(node) + n_steps - 1 - i
        hazard, spread = step.events / step.at_risk, 0
        if step.events < step.at_risk:
            spread = hazard * min((step.at_risk - step.events) / (step.at_risk - lightest), 1.0)
        sums[i + 1].residual = sums[i].residual + hazard
        sums[i + 1].spread = sums[i].spread + spread
        sums[i + 1].factor = sums[i].factor + spread / step.at_risk
    for i in range(node.n_rows):
        scratch.row_slots[i] = n_steps - scratch.row_slots[i]
        rows[i].residual = rows[i].weight * (rows[i].residual - sums[scratch.row_slots[i]].residual)
        rows[i].spread, rows[i].factor = sums[scratch.row_slots[i]].spread, sums[scratch.row_slots[i]].factor
    node.is_pure = sums[n_steps].spread == 0


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    """A node's value is its risk: its cumulative hazard, summed over the table's event times."""
    cdef Py_ssize_t i
    node.form, node.own, node.watch = OWN_ROWS, scratch.own, scratch.watch
    node.n_slots = list_steps(scratch, draws, node)
    cdef const Step* steps = steps_of(node)
    node.value = 0
    for i in range(node.n_slots):
        node.value += steps[i].events / steps[i].at_risk * (scratch.config.n_event_times + 1 - steps[i].rank)
    if node.to_search:
        add_up_steps(scratch, node, node.n_slots)
    use_slots(scratch, node)
    node.tolerance = tie_margin(node.total.weight)
    # The statistic is a gain in units of the variance, which is what the tests against noise need.
    node.impurity = 1


cdef int write_leaf(const NodeScratch* scratch, const NodeStats* node, TreeData* tree) noexcept nogil:
    cdef const Step* steps = steps_of(node)
    cdef double hazard
    cdef Py_ssize_t i
    for i in range(node.n_slots - 1, -1, -1):
        hazard = min(steps[i].events / steps[i].at_risk, 1.0)
        if append(&tree.arrays[<int>STEP_HAZARDS], &hazard, 1, sizeof(double)) or append(
            &tree.arrays[<int>STEP_TIMES], &scratch.config.event_times[steps[i].rank - 1], 1, sizeof(double)
        ):
            return -1
    return 0


cdef inline ChildSums empty_child(Workspace* space, const NodeStats* node) noexcept nogil:
    cdef int depth = bit_length(node.n_slots)
    cdef Moment* tree = <Moment*>memset(space.child_memory, 0, sizeof(Moment) << depth)
    return ChildSums(weight=0, residual=0, spread=0, squares=0, tree=tree, depth=depth)


cdef inline void add_row(ChildSums* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    cdef const RowTerms* row = <const RowTerms*>node.own + i
    cdef Moment earlier = add_and_sum_below(
        child.tree, child.depth, node.slots[i], Moment(weight=row.weight, sum=row.weight * row.factor)
    )
    # Two rows are both at risk up to the earlier one's time.
    cdef double shared = earlier.sum + row.factor * (child.weight - earlier.weight)
    child.squares += row.weight * (row.weight * row.factor + 2 * shared)
    child.spread += row.weight * row.spread
    child.residual += row.residual
    child.weight += row.weight


cdef inline Py_ssize_t row_at(const Half* half, const NodeStats* node, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t ahead = payload_of(half.end[half.direction * min(place + LOOK_AHEAD, half.n_rows)])
    prefetch(<const RowTerms*>node.own + ahead)
    prefetch(node.slots + ahead)
    return payload_of(half.end[half.direction * place])


cdef inline const Item* cut_after(const Half* half, Py_ssize_t place) noexcept nogil:
    """The item on the left of the cut that follows this place, or NULL if the keys beside it are equal."""
    cdef const Item* left = half.end + half.direction * place - (half.direction < 0)
    return left if is_gap(left, 1) else NULL


cdef inline bint allows(
    const Workspace* space, const NodeStats* node, const Half* half, Py_ssize_t place, double weight
) noexcept nogil:
    cdef Key key = space.span.low + key_of(cut_after(half, place)[0])
    if half.direction > 0:
        return is_allowed(space, node, key, weight, place + 1)
    return is_allowed(space, node, key, node.total.weight - weight, node.n_rows - place - 1)


cdef void sweep_half(Workspace* space, const NodeStats* node, const Half* half, Best* best) noexcept nogil:
    cdef ChildSums child = empty_child(space, node)
    cdef double variance, square
    cdef Py_ssize_t i
    for i in range(half.n_rows):
        if is_interrupted(space, node, i + 1):
            return
        add_row(&child, node, row_at(half, node, i))
        variance, square = child.spread - child.squares, child.residual * child.residual
        if square > max(best.floor, -1.0) * variance and variance > LEAST_VARIANCE * child.spread:
            if cut_after(half, i) and square / variance > best.floor:
                if allows(space, node, half, i, child.weight):
                    offer(best, node, space.span.low + key_of(cut_after(half, i)[0]), square / variance)


cdef void list_periods(const NodeStats* node, Periods* periods) noexcept nogil:
    cdef const RowTerms* sums = sums_of(node)
    cdef int shift = max(bit_length(node.n_slots) - PERIOD_BITS, 0), period, last
    periods.shift, periods.count = shift, (node.n_slots >> shift) + 1
    periods.at_risk[0] = node.total.weight
    for period in range(periods.count):
        last = min(<Py_ssize_t>(period + 1) << shift, node.n_slots)
        periods.factors[period] = sums[last].factor - sums[period << shift].factor
        periods.at_risk[period + 1] = steps_of(node)[node.n_slots - last].at_risk
    periods.at_risk[periods.count] = 0


cdef double bound_half(
    const Workspace* space, const NodeStats* node, const Periods* periods, const Half* half
) noexcept nogil:
    """Write a score that each block's cuts cannot pass, and return one that some allowed cut reaches.

    Numbers at risk fall with time, and the half's own rise along it while the other side's fall.
    """
    cdef double leaving[MAX_PERIODS]  # the weight that is last at risk in each period
    cdef double before[MAX_PERIODS + 1]  # the weight at risk before the block, as in `Periods`
    cdef double residual = 0, weight = 0, reached = 0, top, top_weight = 0, after, later, least, most, earlier
    cdef const RowTerms* rows = <const RowTerms*>node.own
    cdef Py_ssize_t block, i, row, top_place = 0, period
    memset(leaving, 0, sizeof(leaving))
    memset(before, 0, sizeof(before))
    for block in range((half.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
        top = -1
        for i in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, half.n_rows)):
            row = row_at(half, node, i)
            leaving[node.slots[row] >> periods.shift] += rows[row].weight
            residual += rows[row].residual
            weight += rows[row].weight
            if residual * residual > top and cut_after(half, i):
                top, top_place, top_weight = residual * residual, i, weight
        least = most = later = earlier = 0
        for period in range(periods.count - 1, -1, -1):
            after = later + leaving[period]
            least += periods.factors[period] * earlier * max(periods.at_risk[period + 1] - later, 0.0)
            earlier, before[period], later = before[period], after, after
            most += periods.factors[period] * after * max(periods.at_risk[period] - earlier, 0.0)
        half.bounds[block] = -INFINITY if top < 0 else top / least if least > 0 else INFINITY
        if most > 0 and top > reached * most and allows(space, node, half, top_place, top_weight):
            reached = top / most
    return reached


cdef void shorten_halves(Workspace* space, const NodeStats* node, Half* halves, double floor) noexcept nogil:
    """End each at its last block that could hold the best cut."""
    cdef Periods periods
    cdef Py_ssize_t n_blocks
    cdef int side
    list_periods(node, &periods)
    for side in range(2):
        floor = max(floor, bound_half(space, node, &periods, &halves[side]) - 2 * node.tolerance)
    for side in range(2):
        n_blocks = (halves[side].n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
        while n_blocks and halves[side].bounds[n_blocks - 1] * (1 + BOUND_SLACK) < floor:
            n_blocks -= 1
        halves[side].n_rows = min(halves[side].n_rows, n_blocks * BLOCK_ROWS)


cdef void sweep(Workspace* space, const NodeStats* node, Best* best, bint _by_count) noexcept nogil:
    """Either side of a cut gives the statistic. The one with fewer rows loses less to rounding."""
    cdef Item* items = space.items
    cdef Py_ssize_t n_rows = node.n_rows, middle = n_rows // 2, i
    for i in range(n_rows):
        items[i] = make_item(space.keys[i] - space.span.low, i)
    items = sort_items(items, space.spare_items, n_rows, space.span.high - space.span.low)
    if node.hidden_rows:  # The halves end at the row that stands for the zeros, which is never added.
        middle = 0
        while payload_of(items[middle]) != n_rows - 1:
            middle += 1
    cdef double* bounds = <double*>(space.spare_items if items == space.items else space.items)
    cdef Half halves[2]
    halves[0] = Half(end=items, direction=1, n_rows=middle, bounds=bounds)
    halves[1] = Half(end=items + n_rows - 1, direction=-1, n_rows=n_rows - 1 - middle, bounds=bounds + middle)
    if n_rows >= MIN_BOUNDED_ROWS and not node.hidden_rows:
        shorten_halves(space, node, halves, best.floor)
    for i in range(2):
        if halves[i].n_rows:
            sweep_half(space, node, &halves[i], best)


cdef void shrink(Workspace* space, const NodeStats* node, int n_found, NodeStats* small) noexcept nogil:
    """Copy the stored rows' terms. Only the order of their times matters, so their slots are renumbered."""
    cdef RowTerms* rows = <RowTerms*>space.child_memory + node.n_rows // 2  # past the small Fenwick tree
    cdef Item* items = space.spare_items
    cdef int i
    for i in range(n_found):
        rows[i] = (<const RowTerms*>node.own)[payload_of(space.items[i])]
        items[i] = make_item(node.slots[payload_of(space.items[i])], i)
    items = sort_items(items, items + n_found, n_found, node.n_slots)
    for i in range(n_found):
        space.small_slots[payload_of(items[i])] = i
    small.own, small.slots, small.n_slots, small.n_rows = rows, space.small_slots, n_found, n_found + 1


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.sweep = sweep
criterion.shrink = shrink
criterion.write_leaf = write_leaf
criterion.node_bytes = 3 * sizeof(RowTerms) + sizeof(Step)  # the rows, the steps, and one sum more than those
criterion.child_bytes = 2 * sizeof(Moment)  # the Fenwick tree
criterion.lacks_impurity = True
CRITERION = as_capsule(&criterion)
