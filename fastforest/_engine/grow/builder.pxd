from libc.stdint cimport uint64_t

from fastforest._engine.grow.growth cimport TreeGrower
from fastforest._engine.nodes cimport TreeData


cdef int build_tree(
    TreeGrower* grower, uint64_t seed, uint64_t bag_seed, const int* pool, TreeData* tree
) noexcept nogil
