# cython: boundscheck=False, wraparound=False, cdivision=True
"""A chunk's levels replaced by their places in one tree's order, so that its tests of them are thresholds."""

from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, uint32_t

from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.level_tests cimport UNSEEN
from fastforest._engine.nodes cimport TESTS, TreeData


cdef struct Levels:
    const uint32_t* columns  # the categories that the trees order
    Py_ssize_t n_columns
    uint32_t* codes  # the chunk's levels, a column after another
    void* places  # room for one order of levels, and one more


cdef inline Real* column_of(const Matrix* X, uint32_t column, Real _like) noexcept nogil:
    return <Real*>(X.data + column * X.column_stride)


cdef inline void read_codes(Levels levels, Matrix X, Real like) noexcept nogil:
    """The chunk lies column by column. A value that is no level gets a code above all."""
    cdef Py_ssize_t i, row
    cdef const Real* cells
    for i in range(levels.n_columns):
        cells = column_of(&X, levels.columns[i], like)
        for row in range(X.n_rows):
            levels.codes[i * X.n_rows + row] = (
                <uint32_t>cells[row] if 0 <= <double>cells[row] < INT32_MAX else <uint32_t>INT32_MAX
            )


cdef inline void place_levels(Levels levels, const TreeData* tree, Matrix X, Real like) noexcept nogil:
    """Overwrite the chunk's categories. A level that the tree never met becomes a missing value."""
    cdef const uint32_t* tests = <uint32_t*>tree.arrays[<int>TESTS].data
    cdef Py_ssize_t size = tree.arrays[<int>TESTS].size, i, row, start
    cdef Real* places = <Real*>levels.places
    cdef Real* cells
    cdef const uint32_t* codes
    cdef uint32_t level, n_levels
    for i in range(levels.n_columns):
        # A tree that does not order this category need have no list for it.
        start = tests[levels.columns[i]] if levels.columns[i] < size else size
        if start >= size or start + tests[start] >= size:
            continue
        n_levels = tests[start]
        for level in range(n_levels):
            places[level] = NAN if tests[start + 1 + level] == UNSEEN else tests[start + 1 + level]
        places[n_levels] = NAN
        cells, codes = column_of(&X, levels.columns[i], like), levels.codes + i * X.n_rows
        for row in range(X.n_rows):
            cells[row] = places[min(codes[row], n_levels)]
