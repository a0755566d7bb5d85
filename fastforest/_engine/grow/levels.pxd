from libc.stdint cimport uint64_t

from fastforest._engine.data.types cimport Column
from fastforest._engine.grow.growth cimport BuildNode, LevelSpace, Ordering, Segment, TreeGrower


cdef void order_levels(
    const TreeGrower* grower, LevelSpace* space, const Column* column, Segment segment, uint64_t seed,
    Ordering* ordering
) noexcept nogil
cdef int write_level_set(TreeGrower* grower, BuildNode* node, int n_items) noexcept nogil
