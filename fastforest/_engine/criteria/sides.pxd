# cython: boundscheck=False, wraparound=False, cdivision=True
"""One side of a cut, for the criteria that are swept from each end.

A side only ever gains rows. Taking rows from a total would leave a light side with the rounding
errors of a heavy one. A split's score is the sum of its two sides' merits.
"""

from libc.math cimport INFINITY, log1p, log2
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.median cimport absolute_error, add_at_rank, weighted_median
from fastforest._engine.data.types cimport Moment, Summary, Workspace


cdef enum:
    # Whole weights below this get n log n from a table, which should stay within the L2 cache.
    N_TABLED = 1 << 15


cdef struct SquaresSide:
    double weight
    double terms
    double* sums


cdef struct EntropySide:
    double weight
    double terms
    double* sums
    double* slot_terms
    const double* table
    double table_end


cdef struct PoissonSide:
    double weight
    double* sums


cdef struct MedianSide:
    double weight
    double* sums
    Moment* trees  # one for each output


ctypedef fused Side:
    SquaresSide
    EntropySide
    PoissonSide
    MedianSide


# The sides that need only each slot's total, and so can take a bin of rows at once.
ctypedef fused SumSide:
    SquaresSide
    EntropySide
    PoissonSide


cdef inline double n_log_n(double n) noexcept nogil:
    return n * log2(n) if n > 0 else 0


cdef inline double entropy_term(const EntropySide* side, double n) noexcept nogil:
    return side.table[<int>n] if n < side.table_end else n_log_n(n)


cdef inline void empty_side(Side* side, Workspace* space, const Summary* node) noexcept nogil:
    side.weight = 0
    side.sums = space.slot_sums
    memset(side.sums, 0, 2 * node.n_slots * sizeof(double))
    if Side is SquaresSide:
        side.terms = 0
    elif Side is EntropySide:
        side.terms = 0
        side.slot_terms = side.sums + node.n_slots
        side.table_end = N_TABLED if node.whole_weights else 0
    elif Side is MedianSide:
        side.trees = space.median_trees
        memset(side.trees, 0, sizeof(Moment) * node.n_rows * node.n_outputs)


cdef inline void add_amount(SumSide* side, uint32_t slot, double amount) noexcept nogil:
    cdef double term
    if SumSide is SquaresSide:
        side.terms += amount * (2 * side.sums[slot] + amount)
    side.sums[slot] += amount
    if SumSide is EntropySide:
        term = entropy_term(side, side.sums[slot])
        side.terms += term - side.slot_terms[slot]
        side.slot_terms[slot] = term


cdef inline void add_row(Side* side, const Summary* node, Py_ssize_t i) noexcept nogil:
    cdef const uint32_t* slots = node.slots + i * node.n_outputs
    cdef const double* amounts = node.amounts + i * node.n_outputs
    cdef Py_ssize_t output, n_rows = node.n_rows
    side.weight += node.weights[i]
    for output in range(node.n_outputs):
        if Side is MedianSide:
            side.sums[output] += amounts[output]
            add_at_rank(side.trees + output * n_rows, n_rows, slots[output], node.weights[i], amounts[output])
        else:
            add_amount(side, slots[output], amounts[output])


cdef inline double half_deviance_of(double expected, double excess) noexcept nogil:
    return (expected + excess) * log1p(excess / expected) - excess


cdef inline double poisson_merit(
    double weight, double excess, double mean, double node_weight
) noexcept nogil:
    """The fall in deviance for a side whose targets add up to `excess` more than the node's mean gives."""
    cdef double expected = weight * mean
    if mean == 0:
        return 0
    if expected + excess <= 1e-14 * node_weight * mean:
        return -INFINITY  # a leaf may not predict zero
    return half_deviance_of(expected, excess)


cdef inline double merit(const Side* side, const Summary* node) noexcept nogil:
    cdef Py_ssize_t output, n_rows = node.n_rows
    cdef double total = 0
    if Side is SquaresSide:
        total = side.terms / side.weight
    elif Side is EntropySide:
        total = side.terms - node.n_outputs * entropy_term(side, side.weight)
    elif Side is PoissonSide:
        for output in range(node.n_outputs):
            total += poisson_merit(side.weight, side.sums[output], node.means[output], node.total.weight)
    else:
        for output in range(node.n_outputs):
            total -= absolute_error(
                side.trees + output * n_rows,
                node.ordered_targets + output * n_rows,
                n_rows,
                Moment(weight=side.weight, sum=side.sums[output]),
            )
    return total


cdef inline double side_mean(const Side* side, const Summary* node) noexcept nogil:
    """What a monotonic constraint is about, before the node's centre and scale."""
    if Side is MedianSide:
        return weighted_median(side.trees, node.ordered_targets, node.n_rows, side.weight)
    else:
        return side.sums[0] / side.weight
