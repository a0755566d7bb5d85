from fastforest._engine.data.matrix cimport Matrix
from fastforest._engine.data.types cimport Column


cdef class RankedTable:
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_columns
    cdef readonly Py_ssize_t n_variants  # each has its own `n_columns` in `columns`: see EffectTable
    cdef tuple further_effects  # for each column past the matrix's last, the feature whose effect it is
    cdef object source
    cdef Matrix matrix
    cdef Column* columns
    cdef void* slab

    cdef RankedTable rank_effects(self, effects, int n_threads, max_bins)
