# cython: boundscheck=False, wraparound=False, cdivision=True
"""C4.5's pessimistic pruning, with subtree raising."""

from libc.math cimport pow, sqrt

from fastforest._engine.grow.classic.descent cimport (
    ROOT, Bough, Descent, Sample, Visit, bough_at, enter, enter_next_child, leave, report_to_parent, slack,
    spread,
    tally, top
)
from fastforest._engine.grow.growth cimport Plan


cdef inline double extra_errors(const Plan* plan, double weight, double errors) noexcept nogil:
    """How far the upper confidence limit of a leaf's errors lies above those that were seen."""
    cdef double z = plan.confidence_z, with_none, rate
    if errors < 1:
        with_none = weight * (1 - pow(plan.confidence, 1 / weight))
        return with_none + errors * (extra_errors(plan, weight, 1) - with_none)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate = (errors + 0.5) / weight
    cdef double width = z * sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + width) / (1 + z * z / weight) - errors


cdef inline double leaf_estimate(const Descent* descent) noexcept nogil:
    cdef const Visit* visit = top(descent)
    if visit.weight < slack():
        return 0
    return visit.errors + extra_errors(descent.grower.plan, visit.weight, visit.errors)


cdef inline double estimate_raised(Descent* descent) noexcept nogil:
    """The errors of the visit's heaviest branch with all the visit's rows sent down it, or -1 to stop."""
    cdef Py_ssize_t depth = descent.visits.size
    cdef double total = 0
    cdef int entered
    if enter(descent, top(descent).heaviest_child, top(descent).samples, top(descent).n_samples, False):
        return -1
    while descent.visits.size > depth:
        if top(descent).is_new:
            tally(descent)
            spread(descent)
            total += 0 if bough_at(descent, top(descent).bough).n_branches else leaf_estimate(descent)
        entered = enter_next_child(descent, False)
        if entered < 0:
            return -1
        if not entered:
            leave(descent)
    return total


cdef inline int prune(Descent* descent, Sample* samples, int n_samples) noexcept nogil:
    cdef double as_leaf, as_subtree, raised
    cdef Bough* bough
    cdef int entered
    if enter(descent, ROOT, samples, n_samples, False):
        return -1
    while descent.visits.size:
        if top(descent).is_new:
            tally(descent)
            spread(descent)
        entered = enter_next_child(descent, True)
        if entered < 0:
            return -1
        if entered:
            continue

        bough = bough_at(descent, top(descent).bough)
        as_leaf, as_subtree = leaf_estimate(descent), top(descent).children_errors
        if bough.n_branches:
            raised = estimate_raised(descent)
            if raised < 0:
                return -1
            if as_leaf < min(as_subtree, raised) + 0.1 + slack():
                bough.n_branches = 0
            elif raised < as_subtree + 0.1 + slack():
                bough[0] = bough_at(descent, top(descent).heaviest_child)[0]
                top(descent).is_new = True
                continue
        if descent.visits.size > 1:
            report_to_parent(descent, as_subtree if bough.n_branches else as_leaf)
        leave(descent)
    return 0
