# cython: boundscheck=False, wraparound=False, cdivision=True
"""The random-cut strategy: draw a threshold, find its key, and sum the rows on its left in one pass."""

from libc.float cimport DBL_MAX
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastforest._engine.data.random cimport next_share
from fastforest._engine.data.types cimport (
    MANY_CLASSES, MOMENTS, Best, Column, Cuts, Key, LabelCount, Moment, NodeStats, Workspace
)
from fastforest._engine.search.cuts cimport side_terms
from fastforest._engine.search.scans cimport choose_cut
from fastforest._engine.simd.kernels cimport kernels


cdef enum:
    # Up to here, reading each row's value is quicker than a search, whose steps wait for each other.
    MAX_LOOKED_UP = 24


cdef inline double draw_threshold(uint64_t* stream, double low, double high) noexcept nogil:
    cdef double share = next_share(stream)
    cdef double threshold = max(low, -DBL_MAX) * (1 - share) + min(high, DBL_MAX) * share
    return threshold if low <= threshold < high else low


cdef inline Key last_key_up_to(
    const Workspace* space, const NodeStats* node, const Column* column, Key above, double threshold
) noexcept nogil:
    """A key that divides the node's rows as the threshold does. The values from `above` on are beyond it."""
    cdef const double* values = column.values
    cdef Key cut = space.span.low, left = above - cut, key, quarter
    cdef int i
    if left == 0:
        return cut
    if node.n_rows <= MAX_LOOKED_UP:
        for i in range(node.n_rows):
            key = min(space.keys[i], above)
            cut = max(cut, key & -<Key>(values[key] <= threshold))
        return cut
    # Three reads at a time wait for memory together.
    while left > 3:
        quarter = left >> 2
        cut += quarter * (
            <int>(values[cut + quarter] <= threshold)
            + <int>(values[cut + 2 * quarter] <= threshold)
            + <int>(values[cut + 3 * quarter] <= threshold)
        )
        left -= 3 * quarter
    return cut + <int>(values[cut + 1] <= threshold) + <int>(values[min(cut + 2, above)] <= threshold)


cdef inline void sum_class_terms(Workspace* space, const NodeStats* node, Key cut) noexcept nogil:
    """Count the classes on the side with fewer rows, which for a random cut is often far fewer."""
    cdef Cuts* cuts = space.cuts
    cdef uint32_t* counts = <uint32_t*>space.slot_sums
    cdef LabelCount* picked = <LabelCount*>space.items
    cdef bint is_right = cuts.rows[0] > node.n_rows // 2
    cdef int64_t count, rest, squares = 0, other_squares = 0
    cdef int n_picked = kernels.pick_side(space.keys, node.label_counts, node.n_rows, cut, is_right, picked)
    cdef Py_ssize_t i
    memset(counts, 0, node.n_slots * sizeof(uint32_t))
    for i in range(n_picked):
        counts[picked[i] >> 16] += picked[i] & 0xFFFF
    if node.n_log_n:
        cuts.left[0] = 0
        for i in range(node.n_slots):
            cuts.left[0] += side_terms(node, counts[i], node.class_totals[i])
        return
    for i in range(node.n_slots):
        count, rest = counts[i], node.class_totals[i] - counts[i]
        squares += count * count
        other_squares += rest * rest
    cuts.left[0] = other_squares if is_right else squares
    cuts.right[0] = squares if is_right else other_squares


cdef inline void score_one_cut(Workspace* space, const NodeStats* node, Key cut, Best* best) noexcept nogil:
    cdef Cuts* cuts = space.cuts
    cdef uint32_t sums[3]
    cdef Moment left
    cdef int i, left_rows = 0
    if node.form == MOMENTS:
        left = kernels.sum_left_moments(space.keys, node.moments, node.n_rows, cut)
        if node.min_rows > 1:
            for i in range(node.n_rows):
                left_rows += space.keys[i] <= cut
    else:
        kernels.sum_left_labels(space.keys, node.label_counts, node.n_rows, cut, sums)
        left, left_rows = Moment(weight=sums[0], sum=2.0 * sums[1] - sums[0]), sums[2]
    cuts.key[0], cuts.rows[0], cuts.weight[0], cuts.left[0] = cut, left_rows, left.weight, left.sum
    if node.form == MANY_CLASSES:
        sum_class_terms(space, node, cut)
    choose_cut(space, node, best, 1)
