"""Absolute error about the median.

A row's slot is its target's rank in the node. A child keeps a Fenwick tree of moments by that rank for each
output, which gives its weighted median after every row.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.stdint cimport uint32_t

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, finish_numbers, tie_margin, weight_of
)
from fastforest._engine.data.sort cimport make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    OWN_ROWS, Best, Item, LabelCount, Moment, NodeStats, Workspace, bit_length
)
from fastforest._engine.parallel cimport should_stop
from fastforest._engine.search.sweep cimport SLOW_ROWS, ChildStats, sweep_in_order

NAMES = ("absolute_error",)
TASK = "regression"


cdef inline double centre_on_median(
    NodeScratch* scratch, const LabelCount* draws, int output, NodeStats* node
) noexcept nogil:
    """Give each row its rank and its weighted distance from the median, and return the absolute error."""
    cdef Py_ssize_t n_rows = node.n_rows, stride = node.n_outputs, i, row, lower = 0, upper = 0
    cdef double* ordered = <double*>scratch.own + output * n_rows
    cdef double* weights = scratch.row_weights
    cdef Item* items = scratch.items
    cdef double total = 0, below = 0, error = 0, excess = 0
    for i in range(n_rows):
        items[i] = make_item(scratch.config.target_ranks[node.rows[i] * stride + output], i)
        weights[i] = weight_of(scratch, node.rows[i], draws[i])
        total += weights[i]
    items = sort_items(items, scratch.spare_items, n_rows, scratch.config.matrix.n_rows)
    for i in range(n_rows):
        ordered[i] = scratch.config.targets[node.rows[payload_of(items[i])] * stride + output]
        lower = i if below < total / 2 - tie_margin(total) else lower
        upper = i if below < total / 2 + tie_margin(total) else upper
        below += weights[payload_of(items[i])]
    cdef double median = ordered[lower] + (ordered[upper] - ordered[lower]) / 2
    node.is_pure &= ordered[0] == ordered[n_rows - 1]
    node.reach_up, node.reach_down = ordered[n_rows - 1] - median, median - ordered[0]
    for i in range(n_rows):
        row = payload_of(items[i])
        ordered[i] -= median
        scratch.row_slots[row * stride + output] = <uint32_t>i
        scratch.row_amounts[row * stride + output] = weights[row] * ordered[i]
        error += weights[row] * abs(ordered[i])
        excess += weights[row] * ordered[i]
    node.total.weight = total
    scratch.slot_values[output] = median
    scratch.slot_totals[output] = excess
    return error


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    cdef double error = 0
    cdef int output
    node.form, node.own, node.watch = OWN_ROWS, scratch.own, scratch.watch
    for output in range(node.n_outputs):
        error += centre_on_median(scratch, draws, output, node)
        if node.n_rows >= SLOW_ROWS and should_stop(scratch.watch, scratch.thread):
            node.is_pure = True  # nothing is searched, and the tree is thrown away
            break
    node.score = -error
    finish_numbers(scratch, error, node)


# The rows below some rank.
cdef struct Prefix:
    size_t size
    Moment moment


cdef inline void add_at_rank(Moment* tree, size_t n, size_t rank, double weight, double sum) noexcept nogil:
    while rank < n:
        tree[rank].weight += weight
        tree[rank].sum += sum
        rank |= rank + 1


cdef inline Prefix lighter_than(const Moment* tree, size_t n, double weight) noexcept nogil:
    """The longest prefix that weighs less than `weight`, and leaves out at least one rank."""
    cdef Prefix prefix = Prefix(size=0, moment=Moment(weight=0, sum=0))
    cdef size_t step = (<size_t>1 << bit_length(n)) >> 1
    cdef const Moment* block
    while step:
        block = tree + min(prefix.size + step, n) - 1
        if prefix.size + step < n and prefix.moment.weight + block.weight < weight:
            prefix.size += step
            prefix.moment.weight += block.weight
            prefix.moment.sum += block.sum
        step >>= 1
    return prefix


cdef inline void add_row(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    cdef const uint32_t* ranks = node.slots + i * node.n_outputs
    cdef const double* amounts = node.amounts + i * node.n_outputs
    cdef Moment* trees = <Moment*>child.memory
    cdef Py_ssize_t output, n_rows = node.n_rows
    child.weight += node.weights[i]
    for output in range(node.n_outputs):
        child.sums[output] += amounts[output]
        add_at_rank(trees + output * n_rows, n_rows, ranks[output], node.weights[i], amounts[output])


cdef inline double proxy_score(const ChildStats* child, const NodeStats* node) noexcept nogil:
    """Minus the child's absolute error."""
    cdef Py_ssize_t output, n_rows = node.n_rows
    cdef double total = 0, median
    cdef Prefix below
    for output in range(node.n_outputs):
        below = lighter_than(<Moment*>child.memory + output * n_rows, n_rows, child.weight / 2)
        median = (<const double*>node.own)[output * n_rows + below.size]
        total -= child.sums[output] - 2 * below.moment.sum + median * (2 * below.moment.weight - child.weight)
    return total


cdef inline double child_median(const ChildStats* child, const NodeStats* node) noexcept nogil:
    """Where two targets share the weight evenly, the median is halfway between them."""
    cdef const double* targets = <const double*>node.own
    cdef size_t lower = lighter_than(<Moment*>child.memory, node.n_rows, child.weight * (0.5 - 1e-12)).size
    cdef size_t upper = lighter_than(<Moment*>child.memory, node.n_rows, child.weight * (0.5 + 1e-12)).size
    return targets[lower] + (targets[upper] - targets[lower]) / 2


cdef inline double break_gainless_tie(
    const ChildStats* left, const NodeStats* node, double score
) noexcept nogil:
    """Return a cut's score or, if it gains nothing, a lower one that ranks it among others that do not.

    Where most targets are equal, few cuts move a median. Taking the first of the rest would peel off one row
    at a time. So they are ranked by how even they are, and how far they separate high targets from low ones.
    """
    cdef double error = -node.score
    if score + error > node.tolerance + node.n_rows * DBL_EPSILON * error:  # more than rounding could give
        return score
    cdef double share = left.weight / node.total.weight
    cdef double contrast = 1e-6 * error  # so that evenness decides where no cut separates them
    cdef int output
    for output in range(node.n_outputs):
        contrast += abs(left.sums[output] - share * node.slot_totals[output])
    return sqrt(max(share * (1 - share), 0.0)) * contrast - 2 * error


cdef void sweep(Workspace* space, const NodeStats* node, Best* best, bint _by_count) noexcept nogil:
    cdef ChildStats child
    sweep_in_order(&child, space, node, best, add_row, proxy_score, child_median, break_gainless_tie)


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.sweep = sweep
criterion.node_bytes = sizeof(double)  # the targets by rank
criterion.child_bytes = sizeof(Moment)  # the Fenwick trees
criterion.needs_ranks = True
criterion.stores_inner_values = True
criterion.ranks_gainless_cuts = True
CRITERION = as_capsule(&criterion)
