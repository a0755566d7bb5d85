cimport cython

from fastforest._engine.nodes cimport TreeData


@cython.final
cdef class Tree:
    cdef TreeData data

    cdef object copy_array(self, int index)
    cdef object derive_impurities(self)
    cdef int check(self) except -1
    cdef object sum_up(self, object leaf_amounts)


cdef Tree adopt_tree(TreeData* data)
