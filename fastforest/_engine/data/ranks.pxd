from fastforest._engine.data.matrix cimport Matrix
from fastforest._engine.data.types cimport Column


cdef class RankedTable:
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_columns
    cdef object source
    cdef Matrix matrix
    cdef Column* columns
    cdef void* slab
