from libc.stdint cimport uint64_t

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport Column, Row
from fastforest._engine.grow.growth cimport LevelSpace, Ordering, Segment, TreeGrower


cdef int number_levels(
    const TreeGrower* grower, LevelSpace* space, const Column* column, Segment segment
) noexcept nogil
cdef void find_axis(
    const TreeGrower* grower, LevelSpace* space, Segment segment, int n_levels, uint64_t* stream, int n_steps
) noexcept nogil
cdef double response(const Config* config, const double* axis, Row row, Row pivot) noexcept nogil
cdef double sort_levels(LevelSpace* space, int n_levels) noexcept nogil
cdef void write_ranks(
    const TreeGrower* grower, const int* numbers, const int* places, Segment segment, Column* column
) noexcept nogil
cdef void order_levels(
    const TreeGrower* grower, LevelSpace* space, const Column* column, Segment segment, uint64_t seed,
    Ordering* ordering
) noexcept nogil
