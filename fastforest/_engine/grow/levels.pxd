from libc.stdint cimport uint64_t

from fastforest._engine.data.types cimport Column
from fastforest._engine.grow.growth cimport LevelSpace, Ordering, Segment, TreeGrower


cdef void order_levels(
    const TreeGrower* grower, LevelSpace* space, const Column* column, Segment segment, uint64_t seed,
    Ordering* ordering
) noexcept nogil
