# cython: boundscheck=False, wraparound=False, cdivision=True
"""A weighted median that takes one row at a time: a Fenwick tree of moments, by rank of target."""

from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt

from fastforest._engine.data.sort cimport bit_length
from fastforest._engine.data.types cimport Moment, Summary


cdef enum:
    # Ctrl-C is looked for after this many rows, which take about a millisecond for each output.
    WATCHED_MEDIAN_ROWS = 4096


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


cdef inline double absolute_error(
    const Moment* tree, const double* targets, size_t n, Moment total
) noexcept nogil:
    cdef Prefix below = lighter_than(tree, n, total.weight / 2)
    return total.sum - 2 * below.moment.sum + targets[below.size] * (2 * below.moment.weight - total.weight)


cdef inline double weighted_median(
    const Moment* tree, const double* targets, size_t n, double weight
) noexcept nogil:
    """Where two targets share the weight evenly, the median is halfway between them."""
    cdef size_t lower = lighter_than(tree, n, weight * (0.5 - 1e-12)).size
    cdef size_t upper = lighter_than(tree, n, weight * (0.5 + 1e-12)).size
    return targets[lower] + (targets[upper] - targets[lower]) / 2


cdef inline double break_gainless_tie(
    const Summary* node, double left_weight, const double* left_sums, double score
) noexcept nogil:
    """Return a cut's score or, if it gains nothing, a lower one that ranks it among others that do not.

    Where most targets are equal, few cuts move a median. Taking the first of the rest would peel off one row
    at a time. So they are ranked by how even they are, and how far they part high targets from low ones.
    """
    cdef double error = node.absolute_error
    if score + error > node.tolerance + node.n_rows * DBL_EPSILON * error:  # more than rounding could give
        return score
    cdef double share = left_weight / node.total.weight
    cdef double contrast = 1e-6 * error  # so that evenness decides where no cut parts anything
    cdef int output
    for output in range(node.n_outputs):
        contrast += abs(left_sums[output] - share * node.slot_totals[output])
    return sqrt(max(share * (1 - share), 0.0)) * contrast - 2 * error
