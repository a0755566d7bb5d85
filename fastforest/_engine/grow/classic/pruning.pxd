# cython: boundscheck=False, wraparound=False, cdivision=True
"""C4.5's pessimistic pruning, with subtree raising."""

from libc.math cimport pow, sqrt

from fastforest._engine.data.config cimport Config
from fastforest._engine.grow.classic.traversal cimport (
    ROOT, Builder, ClassicNode, Sample, Visit, count_classes, enter, enter_next_child, epsilon, leave,
    node_at, report_to_parent, sort_by_branch, top
)


cdef inline double extra_errors(const Config* config, double weight, double errors) noexcept nogil:
    """How far the upper confidence limit of a leaf's errors lies above those that were seen."""
    cdef double z = config.confidence_z, with_none, rate
    if errors < 1:
        with_none = weight * (1 - pow(config.confidence, 1 / weight))
        return with_none + errors * (extra_errors(config, weight, 1) - with_none)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate = (errors + 0.5) / weight
    cdef double width = z * sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + width) / (1 + z * z / weight) - errors


cdef inline double leaf_estimate(const Builder* builder) noexcept nogil:
    cdef const Visit* visit = top(builder)
    if visit.weight < epsilon():
        return 0
    return visit.errors + extra_errors(builder.grower.config, visit.weight, visit.errors)


cdef inline double estimate_raised(Builder* builder) noexcept nogil:
    """The errors of the visit's heaviest branch with all the visit's rows sent down it, or -1 to stop."""
    cdef Py_ssize_t depth = builder.visits.size
    cdef double total = 0
    cdef int entered
    if enter(builder, top(builder).heaviest_child, top(builder).samples, top(builder).n_samples, False):
        return -1
    while builder.visits.size > depth:
        if top(builder).is_new:
            count_classes(builder)
            sort_by_branch(builder)
            total += 0 if node_at(builder, top(builder).node).n_branches else leaf_estimate(builder)
        entered = enter_next_child(builder, False)
        if entered < 0:
            return -1
        if not entered:
            leave(builder)
    return total


cdef inline int prune(Builder* builder, Sample* samples, int n_samples) noexcept nogil:
    cdef double as_leaf, as_subtree, raised
    cdef ClassicNode* node
    cdef int entered
    if enter(builder, ROOT, samples, n_samples, False):
        return -1
    while builder.visits.size:
        if top(builder).is_new:
            count_classes(builder)
            sort_by_branch(builder)
        entered = enter_next_child(builder, True)
        if entered < 0:
            return -1
        if entered:
            continue

        node = node_at(builder, top(builder).node)
        as_leaf, as_subtree = leaf_estimate(builder), top(builder).children_errors
        if node.n_branches:
            raised = estimate_raised(builder)
            if raised < 0:
                return -1
            if as_leaf < min(as_subtree, raised) + 0.1 + epsilon():
                node.n_branches = 0
            elif raised < as_subtree + 0.1 + epsilon():
                node[0] = node_at(builder, top(builder).heaviest_child)[0]
                top(builder).is_new = True
                continue
        if builder.visits.size > 1:
            report_to_parent(builder, as_subtree if node.n_branches else as_leaf)
        leave(builder)
    return 0
