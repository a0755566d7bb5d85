# cython: boundscheck=False, wraparound=False, cdivision=True
"""The search of a histogram that the grower already has, with a bin for each rank."""

from fastforest._engine.data.types cimport Best, Bin, Cuts, Key, NodeStats, Span, Workspace
from fastforest._engine.search.cuts cimport offer
from fastforest._engine.search.scans cimport strike_forbidden
from fastforest._engine.search.vector cimport kernels


cdef inline Span filled_span(const Bin* bins, Key n_bins) noexcept nogil:
    """The first and last bin with rows in it. The span is reversed if there is none."""
    cdef Span span = Span(low=0, high=n_bins - 1)
    while span.low < n_bins and not bins[span.low].rows:
        span.low += 1
    while span.high > span.low and not bins[span.high].rows:
        span.high -= 1
    return span


cdef inline void move_bin(Bin* left, const Bin* source) noexcept nogil:
    left.moment.weight += source.moment.weight
    left.moment.sum += source.moment.sum
    left.rows += source.rows


cdef inline bint is_enough(const NodeStats* node, double weight, double rows) noexcept nogil:
    return rows >= node.min_rows and weight >= node.min_weight


cdef inline Best scan_histogram(
    Workspace* space, const NodeStats* node, const Bin* bins, const Bin* first, double floor
) noexcept nogil:
    """Try the cuts in the workspace's span, with the bin `first`, if any, on the left of them all.

    The cuts that leave enough on each side are a run, so only its ends are checked.
    """
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    cdef Cuts* cuts = space.cuts
    cdef Bin left
    cdef Key key = space.span.low, end_key = space.span.high
    cdef Py_ssize_t n = 0
    left.moment.weight = left.moment.sum = left.rows = 0
    if first:
        move_bin(&left, first)
    while key < end_key and not is_enough(
        node, left.moment.weight + bins[key].moment.weight, left.rows + bins[key].rows
    ):
        move_bin(&left, &bins[key])
        key += 1
    while key < end_key:
        move_bin(&left, &bins[key])
        cuts.key[n], cuts.rows[n] = key, <int>left.rows
        cuts.weight[n], cuts.left[n] = left.moment.weight, left.moment.sum
        n += bins[key].rows > 0
        key += 1
    while n and not is_enough(node, node.total.weight - cuts.weight[n - 1], node.n_rows - cuts.rows[n - 1]):
        n -= 1
    cuts.n, cuts.end_key = n, end_key
    cdef double top = kernels.score_sums(cuts, node.total, node.ridge)
    if top > floor and space.monotonic_cst:
        top = strike_forbidden(space, node)
    if top > floor and top >= 0:
        offer(&best, node, kernels.lowest_key(cuts, max(top - node.tolerance, 0.0)), top)
    return best
