from fastforest._engine.grow.growth cimport TreeGrower
from fastforest._engine.nodes cimport TreeData


cdef int build_classic_tree(TreeGrower* grower, int n_rows, TreeData* tree) noexcept nogil
