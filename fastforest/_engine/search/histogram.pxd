# cython: boundscheck=False, wraparound=False, cdivision=True
"""The search of a histogram that the grower already has, with a bin for each rank."""

from fastforest._engine.data.types cimport Best, Bin, Key, NodeStats, Span, Workspace
from fastforest._engine.search.scans cimport MomentScan, finish_batch, note_cut, start_scan


cdef inline Span filled_span(const Bin* bins, Key n_bins) noexcept nogil:
    """The first and last bin with rows in it. The span is reversed if there is none."""
    cdef Span span = Span(low=0, high=n_bins - 1)
    while span.low < n_bins and not bins[span.low].rows:
        span.low += 1
    while span.high > span.low and not bins[span.high].rows:
        span.high -= 1
    return span


cdef inline void move_bin(MomentScan* scan, const Bin* source) noexcept nogil:
    scan.weight += source.moment.weight
    scan.sum += source.moment.sum
    scan.rows += source.rows


cdef inline Best scan_histogram(
    Workspace* space, const NodeStats* node, const Bin* bins, const Bin* first, double floor
) noexcept nogil:
    """Try the cuts in the workspace's span, with the bin `first`, if any, on the left of them all."""
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    cdef MomentScan scan
    cdef Key key
    start_scan(&scan, space, node)
    if first:
        move_bin(&scan, first)
    for key in range(space.span.low, space.span.high):
        move_bin(&scan, &bins[key])
        note_cut(&scan, space, node, &best, key, bins[key].rows != 0)
    finish_batch(&scan, space, node, &best)
    return best
