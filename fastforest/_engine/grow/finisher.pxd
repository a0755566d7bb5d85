from libc.stdint cimport uint32_t

from fastforest._engine.grow.growth cimport Grower
from fastforest._engine.nodes cimport Array, TreeData


cdef int write_level_order(Grower* grower, uint32_t feature, Array* tests) noexcept nogil
cdef int finish_tree(Grower* grower, TreeData* tree) noexcept nogil
