# cython: boundscheck=False, wraparound=False, cdivision=True
"""The all-pairs strategy: compare every row with every cut, a vector of cuts at a time, with no sort."""

from libc.string cimport memcpy

from fastforest._engine.data.types cimport (
    MANY_CLASSES, MAX_CUTS, MOMENTS, PADDING, TWO_CLASSES, Best, Cuts, Key, NodeStats, Workspace
)
from fastforest._engine.search.count cimport fits_lanes
from fastforest._engine.search.scans cimport choose_cut
from fastforest._engine.search.vector cimport Classes, classes_of, kernels


cdef inline int count_paired_cuts(const Workspace* space, const NodeStats* node) noexcept nogil:
    """The cuts are either the rows' own keys or every key in the span, whichever are fewer."""
    return min(node.n_rows, space.span.high - space.span.low)


cdef inline bint can_pair(const Workspace* space, const NodeStats* node) noexcept nogil:
    if count_paired_cuts(space, node) > MAX_CUTS:
        return False
    return node.form == MOMENTS or fits_lanes(node)


cdef inline void search_all_pairs(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    cdef Cuts* cuts = space.cuts
    cdef const Key* keys = space.keys
    cdef Key low = space.span.low
    cdef Classes classes
    cdef int n_cuts = count_paired_cuts(space, node), first = 0, c, i, left_rows
    while first < n_cuts:
        if n_cuts == node.n_rows:
            memcpy(&cuts.key[first], &keys[first], PADDING * sizeof(Key))
        else:
            for c in range(PADDING):
                cuts.key[first + c] = low + first + c
        first += PADDING
    cuts.n = n_cuts

    if node.form == TWO_CLASSES:
        kernels.pair_two_classes(keys, node.label_counts, node.n_rows, cuts)
    elif node.form == MANY_CLASSES:
        classes = classes_of(node)
        kernels.pair_classes(keys, node.label_counts, node.n_rows, &classes, cuts)
    else:
        kernels.pair_moments(keys, node.moments, node.n_rows, cuts)
    if node.min_rows > 1:
        for c in range(n_cuts):
            left_rows = 0
            for i in range(node.n_rows):
                left_rows += keys[i] <= cuts.key[c]
            cuts.rows[c] = left_rows
    choose_cut(space, node, best, n_cuts)
