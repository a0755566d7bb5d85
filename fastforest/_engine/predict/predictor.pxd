# cython: cdivision=True
cimport cython

from fastforest._engine.nodes cimport TreeData


@cython.final
cdef class Ensemble:
    cdef readonly tuple trees
    cdef readonly int n_scores
    cdef const TreeData** data
    cdef dict derived


cdef inline Py_ssize_t rows_per_chunk(Py_ssize_t n_rows, Py_ssize_t most_rows, int n_threads) noexcept nogil:
    """Share the rows evenly among as many chunks for each thread."""
    cdef Py_ssize_t n_chunks = n_threads * ((n_rows - 1) // (n_threads * most_rows) + 1)
    return (n_rows - 1) // n_chunks + 1
