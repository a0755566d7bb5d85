from libc.stdint cimport uint32_t

from fastforest._engine.grow.growth cimport TreeGrower
from fastforest._engine.nodes cimport Array, TreeData


cdef int write_level_order(TreeGrower* grower, uint32_t feature, Array* tests) noexcept nogil
cdef int finish_tree(TreeGrower* grower, TreeData* tree) noexcept nogil
