cimport cython

from fastforest._engine.nodes cimport TreeData


@cython.final
cdef class Ensemble:
    cdef readonly tuple trees
    cdef readonly int n_scores
    cdef const TreeData** data
    cdef dict derived
