# cython: boundscheck=False, wraparound=False, cdivision=True
"""A weighted median that takes one row at a time: a Fenwick tree of moments, by rank of target."""

from fastforest._kernels.sort cimport bit_length
from fastforest._kernels.types cimport Moment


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
