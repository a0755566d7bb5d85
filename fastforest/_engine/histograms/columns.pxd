# cython: boundscheck=False, wraparound=False, cdivision=True
"""The columns that a node searches: the tree's, within the interaction constraints, and then as drawn."""

from libc.math cimport ceil
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport next_below
from fastforest._engine.grow.growth cimport BuildNode, nodes_of
from fastforest._engine.histograms.state cimport ALLOWED, DRAWN, FORBIDDEN, Loop, Search
from fastforest._engine.nodes cimport FLAG_BITS


cdef inline void draw_pool(Loop* loop) noexcept nogil:
    """Draw the tree's own columns: each in turn, with the chance that leaves the rest their share."""
    cdef int n_columns = loop.grower.config.pool_size, column
    cdef uint32_t n_wanted = max(1, <int>(loop.grower.config.tree_share * n_columns + 0.5))
    if loop.in_pool:
        for column in range(n_columns):
            loop.in_pool[column] = next_below(&loop.grower.stream, n_columns - column) < n_wanted
            n_wanted -= loop.in_pool[column]


cdef inline int list_path(const Loop* loop, uint32_t index, int* path, uint8_t* uses) noexcept nogil:
    """List and allow the distinct columns that are tested above a node, and return their number."""
    cdef const BuildNode* nodes = nodes_of(loop.grower)
    cdef uint32_t above = 0
    cdef int n_listed = 0, column
    while above != index:
        column = loop.grower.config.column_of[nodes[above].test >> FLAG_BITS]
        if uses[column] == FORBIDDEN:
            uses[column], path[n_listed] = ALLOWED, column
            n_listed += 1
        above = nodes[above].child
        above += nodes[index].segment.start >= nodes[above].segment.stop
    return n_listed


cdef inline void allow_columns(const Loop* loop, Search* search) noexcept nogil:
    cdef const Config* config = loop.grower.config
    cdef const uint8_t* holds
    cdef Py_ssize_t group
    cdef int n_tested = 0, column, i
    memset(search.uses, FORBIDDEN, config.pool_size)
    if config.free_columns:
        n_tested = list_path(loop, search.node, search.columns, search.uses)
    if n_tested < max(config.free_columns, 1):
        memset(search.uses, ALLOWED, config.pool_size)
    for group in range(config.n_interaction_sets):
        holds = config.interaction_sets + group * config.pool_size
        for i in range(n_tested):
            if not holds[search.columns[i]]:
                break
        else:
            for column in range(config.pool_size):
                search.uses[column] |= holds[column]
    search.n_allowed = search.n_drawn = 0
    for column in range(config.pool_size):
        if loop.in_pool and not loop.in_pool[column]:
            search.uses[column] = FORBIDDEN
        search.columns[search.n_allowed] = column
        search.n_allowed += search.uses[column]


cdef inline void draw_columns(Loop* loop, Search* search) noexcept nogil:
    """Draw the node's share of the columns that it is allowed, or as many again."""
    cdef const Config* config = loop.grower.config
    cdef int n_wanted = <int>ceil(config.drawn_share * search.n_allowed) or config.max_features, other
    cdef int* columns = search.columns
    for _ in range(min(n_wanted, search.n_allowed - search.n_drawn)):
        other = search.n_drawn + next_below(&loop.grower.stream, search.n_allowed - search.n_drawn)
        columns[search.n_drawn], columns[other] = columns[other], columns[search.n_drawn]
        search.uses[columns[search.n_drawn]] = DRAWN
        search.n_drawn += 1
