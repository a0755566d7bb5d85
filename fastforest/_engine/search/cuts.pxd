# cython: boundscheck=False, wraparound=False, cdivision=True
"""Choosing among candidate cuts. Ties and limits are the same for every strategy.

With two classes, a cut's gain in entropy lies between two multiples of its gain in Gini's score, which takes
no logarithm. So Gini's kernels screen the cuts and bins, and entropy scores the few that pass.
"""

from libc.float cimport DBL_MAX
from libc.stdint cimport INT32_MAX, uint32_t
from libc.string cimport memset

from fastforest._engine.data.types cimport (
    MAX_CUTS, N_TABLED, PADDING, Best, Bins, Cuts, Key, NodeStats, Workspace, lowest_bit, n_log_n,
    whole_n_log_n
)
from fastforest._engine.simd.kernels cimport kernels


cdef inline bint is_allowed(
    const Workspace* space, const NodeStats* node, Key key, double left_weight, int left_rows
) noexcept nogil:
    if node.hidden_rows and key >= space.keys[node.n_rows - 1]:
        left_rows += node.hidden_rows
    cdef bint enough_rows = min(left_rows, node.n_rows + node.hidden_rows - left_rows) >= node.min_rows
    cdef bint enough_weight = min(left_weight, node.total.weight - left_weight) >= node.min_weight
    return (key >= space.first_cut) & (enough_rows | (node.min_rows == 1)) & enough_weight


cdef inline bint is_monotonic(
    const Workspace* space, const NodeStats* node, double left_mean, double right_mean
) noexcept nogil:
    cdef double left = node.centre + node.scale * left_mean, right = node.centre + node.scale * right_mean
    return (
        (right - left) * space.monotonic_cst >= -node.value_tolerance
        and min(left, right) >= node.least_value - node.value_tolerance
        and max(left, right) <= node.greatest_value + node.value_tolerance
    )


cdef inline void offer(Best* best, const NodeStats* node, Key key, double score) noexcept nogil:
    """Take a cut that scores above the floor, unless it only ties with one of lower key."""
    if best.found and key > best.key and score <= best.score + node.tolerance:
        return
    best.found = True
    best.key = key
    best.score = score
    best.floor = score - node.tolerance


cdef inline void count_rows(Workspace* space, const NodeStats* node, int shift, int n_bins) noexcept nogil:
    cdef Py_ssize_t i
    cdef Key low = space.span.low
    if node.min_rows > 1:
        memset(space.cell_rows, 0, n_bins * sizeof(uint32_t))
        for i in range(node.n_rows):
            space.cell_rows[(space.keys[i] - low) >> shift] += 1


cdef inline double side_terms(const NodeStats* node, size_t left, size_t total) noexcept nogil:
    """The n log n of a count on the left of a cut, and of the rest."""
    return whole_n_log_n(node.n_log_n, left) + whole_n_log_n(node.n_log_n, total - left)


cdef inline double side_score(double weight, double sum) noexcept nogil:
    return n_log_n((weight + sum) / 2) + n_log_n((weight - sum) / 2) - n_log_n(weight)


cdef inline double two_class_score(const NodeStats* node, double weight, double sum) noexcept nogil:
    """The score of a cut with this on its left. The sum is class 1's weight less class 0's."""
    if not (node.whole_weights and node.total.weight < N_TABLED):
        return side_score(weight, sum) + side_score(node.total.weight - weight, node.total.sum - sum)
    cdef const double* table = node.n_log_n
    cdef Py_ssize_t left = <Py_ssize_t>weight, left_ones = <Py_ssize_t>(weight + sum) >> 1
    cdef Py_ssize_t right = <Py_ssize_t>node.total.weight - left
    cdef Py_ssize_t right_ones = (<Py_ssize_t>(node.total.weight + node.total.sum) >> 1) - left_ones
    cdef double left_score = table[left_ones] + table[left - left_ones] - table[left]
    return left_score + (table[right_ones] + table[right - right_ones] - table[right])


cdef inline double screening_floor(const NodeStats* node, double floor) noexcept nogil:
    """The Gini score that a cut must beat, if it is to beat the floor by the node's own rule."""
    if node.n_log_n == NULL:
        return floor
    return node.screen.score + max(floor - node.score, 0.0) * node.screen.gain_per_bit - 4 * node.tolerance


cdef inline void offer_top(const Cuts* cuts, const NodeStats* node, Best* best, double top) noexcept nogil:
    """Offer the lowest key that ties with the top score. The scores are too newly written for vectors."""
    cdef Key lowest = INT32_MAX
    cdef int c
    if top > best.floor:
        for c in range(cuts.n):
            lowest = min(lowest, cuts.key[c] if cuts.score[c] >= top - node.tolerance else INT32_MAX)
        offer(best, node, lowest, top)


cdef inline void choose_screened(
    Cuts* cuts, const NodeStats* node, Best* best, double gini_floor, double gini_top
) noexcept nogil:
    """Given two classes' Gini scores, score the cuts that could beat the floor and Gini's own choice."""
    cdef uint32_t passed[MAX_CUTS + PADDING]
    cdef double rival = node.screen.score + (gini_top - node.screen.score) * node.screen.share
    cdef double top = -DBL_MAX
    cdef int i
    cuts.n = kernels.pick_cuts(cuts, max(gini_floor, rival - 4 * node.tolerance), passed)
    for i in range(cuts.n):
        cuts.key[i] = cuts.key[passed[i]]
        cuts.score[i] = two_class_score(node, cuts.weight[passed[i]], cuts.left[passed[i]])
        top = max(top, cuts.score[i])
    offer_top(cuts, node, best, top)


cdef inline void choose_by_terms(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    """Score cuts of many classes, given the sum of their classes' n log n on both sides."""
    cdef Cuts* cuts = space.cuts
    cdef bint is_free = not node.constrained and space.first_cut <= space.span.low
    cdef size_t total = <Py_ssize_t>node.total.weight
    cdef double top = -DBL_MAX, score
    cdef int c
    for c in range(cuts.n):
        score = cuts.left[c] - side_terms(node, <Py_ssize_t>cuts.weight[c], total)
        if not (is_free or is_allowed(space, node, cuts.key[c], cuts.weight[c], cuts.rows[c])):
            score = -DBL_MAX
        cuts.score[c] = score if cuts.key[c] < cuts.end_key else -DBL_MAX
        top = max(top, cuts.score[c])
    if top > -DBL_MAX:
        offer_top(cuts, node, best, top)


cdef inline bint corner_beats(
    const NodeStats* node, double weight, double sum, double side, double floor
) noexcept nogil:
    """Whether a corner scores above the floor, with more (1) or less (-1) than its share of class 1."""
    cdef double excess = sum * node.total.weight - weight * node.total.sum
    return side * excess >= 0 and two_class_score(node, weight, sum) > floor


cdef inline bint keep_promising_bins(Bins* bins, const NodeStats* node, double floor) noexcept nogil:
    """Unmark the screened bins in which no cut can beat the floor, and say whether any are left.

    A left side that is rich in one class gains by more of it and less of the other. So the best that a bin
    can do is to put all its rows of one class on the left, and none of the other.
    """
    cdef uint32_t marks, kept, any_kept = 0
    cdef int word, place
    cdef double ones
    cdef bint beats
    for word in range((bins.n + 31) >> 5):
        marks, kept = bins.promising[word], 0
        while marks:
            place = 32 * word + lowest_bit(marks)
            marks &= marks - 1
            ones = bins.up[place]
            beats = corner_beats(node, bins.weight[place] + ones, bins.sum[place] + ones, 1, floor)
            beats |= corner_beats(node, bins.weight[place + 1] - ones, bins.sum[place + 1] - ones, -1, floor)
            kept |= <uint32_t>beats << (place & 31)
        bins.promising[word] = kept
        any_kept |= kept
    return any_kept != 0
