# cython: boundscheck=False, wraparound=False, cdivision=True
"""C4.5's pessimistic pruning, with subtree raising."""

from libc.math cimport pow, sqrt

from fastforest._engine.data.config cimport Config
from fastforest._engine.grow.classic.traversal cimport (
    Builder, ClassicNode, Visit, epsilon, node_at, report_to_parent, top, traverse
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


cdef inline int add_raised_errors(Builder* builder) noexcept nogil:
    if not node_at(builder, top(builder).node).n_branches:
        builder.raised_errors += leaf_estimate(builder)
    return 0


cdef inline int prune_node(Builder* builder) noexcept nogil:
    """Keep the visit's subtree, make it a leaf, or raise its heaviest branch and return 1 to prune that."""
    cdef Visit visit = top(builder)[0]
    cdef ClassicNode* node = node_at(builder, visit.node)
    cdef double as_leaf = leaf_estimate(builder), as_subtree = visit.children_errors
    if node.n_branches:
        builder.raised_errors = 0
        if traverse(
            builder, visit.heaviest_child, visit.samples, visit.n_samples, NULL, add_raised_errors, False
        ):
            return -1
        if as_leaf < min(as_subtree, builder.raised_errors) + 0.1 + epsilon():
            node.n_branches = 0
        elif builder.raised_errors < as_subtree + 0.1 + epsilon():
            node[0] = node_at(builder, visit.heaviest_child)[0]
            return 1
    report_to_parent(builder, as_subtree if node.n_branches else as_leaf)
    return 0
