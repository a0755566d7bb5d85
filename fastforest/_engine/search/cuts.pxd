# cython: boundscheck=False, wraparound=False, cdivision=True
"""Choosing among candidate cuts: scores, ties and limits are the same for every strategy."""

from fastforest._engine.data.types cimport MANY_CLASSES, Best, Cuts, Key, Summary, Workspace
from fastforest._engine.search.vector cimport kernels


cdef inline bint is_allowed(
    const Workspace* space, const Summary* node, Key key, double left_weight, int left_rows
) noexcept nogil:
    if node.hidden_rows and key >= space.keys[node.n_rows - 1]:
        left_rows += node.hidden_rows
    cdef bint enough_rows = min(left_rows, node.n_rows + node.hidden_rows - left_rows) >= node.min_rows
    cdef bint enough_weight = min(left_weight, node.total.weight - left_weight) >= node.min_weight
    return (key >= space.first_cut) & (enough_rows | (node.min_rows == 1)) & enough_weight


cdef inline bint is_monotonic(
    const Workspace* space, const Summary* node, double left_mean, double right_mean
) noexcept nogil:
    cdef double left = node.centre + node.scale * left_mean, right = node.centre + node.scale * right_mean
    return (
        (right - left) * space.direction >= -node.value_tolerance
        and min(left, right) >= node.least_value - node.value_tolerance
        and max(left, right) <= node.greatest_value + node.value_tolerance
    )


cdef inline void offer(Best* best, const Summary* node, Key key, double score) noexcept nogil:
    """Take a cut that scores above the floor, unless it only ties with one of lower key."""
    if best.found and key > best.key and score <= best.score + node.tolerance:
        return
    best.found = True
    best.key = key
    best.score = score
    best.floor = score - node.tolerance


cdef inline void choose_cut(Workspace* space, const Summary* node, Best* best, int n_cuts) noexcept nogil:
    """Score the batch of cuts in the workspace, and offer the best."""
    cdef Cuts* cuts = space.cuts
    cdef double top
    cuts.n = n_cuts
    cuts.end_key = space.span.high
    if node.form == MANY_CLASSES:
        top = kernels.score_squares(cuts, node.total.weight)
    else:
        top = kernels.score_sums(cuts, node.total, node.ridge)
    if top > best.floor and (node.constrained or space.direction or space.first_cut > space.span.low):
        top = strike_forbidden(space, node)
    if top > best.floor and top >= 0:
        offer(best, node, kernels.lowest_key(cuts, max(top - node.tolerance, 0.0)), top)


cdef inline double strike_forbidden(Workspace* space, const Summary* node) noexcept nogil:
    cdef Cuts* cuts = space.cuts
    cdef double top = -1
    cdef int c
    for c in range(cuts.n):
        if not is_allowed(space, node, cuts.key[c], cuts.weight[c], cuts.rows[c]):
            cuts.score[c] = -1
        elif space.direction and not is_monotonic(
            space,
            node,
            cuts.left[c] / (cuts.weight[c] + node.ridge),
            (node.total.sum - cuts.left[c]) / (node.total.weight - cuts.weight[c] + node.ridge),
        ):
            cuts.score[c] = -1
        top = max(top, cuts.score[c])
    return top
