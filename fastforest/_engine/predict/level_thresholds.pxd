# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's tests of levels restated as thresholds, for rows in which each level is replaced by its place.

Cursors that meet both kinds of test in no order would mispredict a branch at every other step.
"""

from libc.math cimport NAN
from libc.stdint cimport uint8_t, uint32_t

from fastforest._engine.level_tests cimport LEVEL_ORDER, UNSEEN, kind_of, word_of
from fastforest._engine.data.matrix cimport Real
from fastforest._engine.nodes cimport BLENDS_MISSING, FLAG_BITS, STOPS_MISSING, Node


cdef enum:
    # A column's use has this bit for tests by the tree's order of levels, and the next bit for any other.
    BY_ORDER = 1


cdef inline Py_ssize_t to_thresholds(
    Node* nodes, Py_ssize_t n_nodes, uint8_t* uses, Py_ssize_t n_columns, uint32_t* columns
) noexcept nogil:
    """Fill in `uses`, alter the nodes, list the columns whose levels must be replaced, and count them."""
    cdef Py_ssize_t i, n_listed = 0
    cdef uint32_t flags = 0, use
    for i in range(n_nodes):
        use = BY_ORDER << (kind_of(nodes[i].payload) != LEVEL_ORDER)
        uses[nodes[i].test >> FLAG_BITS] |= use * (nodes[i].child != 0)
        flags |= nodes[i].test
    if flags & (STOPS_MISSING | BLENDS_MISSING):  # such a row is handed back to the tree as it is stored
        return 0
    for i in range(n_columns):
        if uses[i] == BY_ORDER:
            columns[n_listed] = i
            n_listed += 1
    for i in range(n_nodes if n_listed else 0):
        if (nodes[i].child != 0) & (uses[nodes[i].test >> FLAG_BITS] == BY_ORDER):
            nodes[i].payload.threshold = word_of(nodes[i].payload)
    return n_listed


cdef inline void replace_levels(
    const uint32_t* tests, uint32_t column, Real* rows, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    """A level that the tree never met becomes a missing value."""
    cdef const uint32_t* places = tests + tests[column] + 1
    cdef double n_levels = tests[tests[column]]
    cdef Real* cell = rows + column
    cdef Py_ssize_t _
    for _ in range(n_rows):
        if 0 <= cell[0] < n_levels and places[<uint32_t>cell[0]] != UNSEEN:
            cell[0] = places[<uint32_t>cell[0]]
        else:
            cell[0] = NAN
        cell += n_columns
