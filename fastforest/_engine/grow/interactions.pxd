# cython: boundscheck=False, wraparound=False, cdivision=True
"""Interaction constraints: the columns that a node may test, given those that its ancestors test."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport next_below
from fastforest._engine.grow.growth cimport BuildNode, TreeGrower, nodes_of
from fastforest._engine.nodes cimport FLAG_BITS


cdef inline int list_path(const TreeGrower* grower, uint32_t index, int* path, int* is_listed) noexcept nogil:
    """List and mark the distinct columns that are tested above a node, and return their number."""
    cdef const BuildNode* nodes = nodes_of(grower)
    cdef uint32_t above = 0
    cdef int n_listed = 0, column
    while above != index:
        column = grower.config.column_of[nodes[above].test >> FLAG_BITS]
        if not is_listed[column]:
            is_listed[column], path[n_listed] = True, column
            n_listed += 1
        above = nodes[above].child
        above += nodes[index].segment.start >= nodes[above].segment.stop
    return n_listed


cdef inline int draw_allowed_columns(TreeGrower* grower, uint32_t index) noexcept nogil:
    """Put the columns that a node may test first in `features`, as drawn, and return their number."""
    cdef const Config* config = grower.config
    cdef int* path = grower.features
    cdef int* is_allowed = grower.is_allowed
    cdef const uint8_t* holds
    cdef Py_ssize_t group
    cdef int n_allowed = 0, column, other, i
    memset(is_allowed, 0, config.pool_size * sizeof(int))
    cdef int n_tested = list_path(grower, index, path, is_allowed)
    cdef bint is_free = n_tested < config.free_columns
    for group in range(0 if is_free else config.n_interaction_sets):
        holds = config.interaction_sets + group * config.pool_size
        for i in range(n_tested):
            if not holds[path[i]]:
                break
        else:
            for column in range(config.pool_size):
                is_allowed[column] |= holds[column]
    for column in range(config.pool_size):
        is_allowed[column] |= is_free
        grower.features[n_allowed] = column
        n_allowed += is_allowed[column] != 0
    for i in range(n_allowed if config.shuffle_features else 0):
        other = i + next_below(&grower.stream, n_allowed - i)
        grower.features[i], grower.features[other] = grower.features[other], grower.features[i]
    return n_allowed
