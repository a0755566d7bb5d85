# cython: boundscheck=False, wraparound=False, cdivision=True
"""A cut between two keys, written as a node's test."""

from libc.math cimport isnan

from fastforest._engine.data.types cimport Column, Parts
from fastforest._engine.grow.growth cimport BuildNode, TreeGrower, threshold_between
from fastforest._engine.level_tests cimport LEVEL_ORDER, make_test
from fastforest._engine.nodes cimport FLAG_BITS


cdef inline bint write_cut(
    const TreeGrower* grower, BuildNode* node, const Column* column, const Parts* parts
) noexcept nogil:
    """Complete a test that has its feature. Return False if it must list its levels instead."""
    cdef int feature = node.test >> FLAG_BITS, lower_key = parts.lower_key, upper_key = parts.upper_key
    node.lower_row, node.upper_row = parts.lower_row, parts.upper_row
    if column.least_values and isnan(node.payload.threshold):
        node.payload.threshold = threshold_between(column.values[lower_key], column.least_values[upper_key])
    if not grower.config.columns[feature].n_levels:
        return True
    if not grower.orderings[feature].codes:
        return False
    # Levels that the node lacks are shared out as numbers would be.
    lower_key = upper_key if upper_key == column.n_values else (lower_key + upper_key) // 2
    node.payload = make_test(LEVEL_ORDER, lower_key)
    return True
