from libc.stdint cimport uint64_t

from fastforest._engine.grow.growth cimport Grower, LevelSpace, Ordering, Plan, Run
from fastforest._engine.data.types cimport Column, Row


cdef int number_levels(const Grower* grower, LevelSpace* space, const Column* column, Run run) noexcept nogil
cdef void find_axis(
    const Grower* grower, LevelSpace* space, Run run, int n_levels, uint64_t* stream, int n_steps
) noexcept nogil
cdef double response(const Plan* plan, const double* axis, Row row, Row pivot) noexcept nogil
cdef double sort_levels(LevelSpace* space, int n_levels) noexcept nogil
cdef void write_ranks(
    const Grower* grower, const int* numbers, const int* places, Run run, Column* column
) noexcept nogil
cdef void order_levels(
    const Grower* grower, LevelSpace* space, const Column* column, Run run, uint64_t seed, Ordering* ordering
) noexcept nogil
