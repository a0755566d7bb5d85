from fastforest._engine.grow.growth cimport Grower
from fastforest._engine.nodes cimport TreeData


cdef int build_classic_tree(Grower* grower, int n_rows, TreeData* tree) noexcept nogil
