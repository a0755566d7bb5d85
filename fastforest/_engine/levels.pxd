from libc.stdint cimport uint64_t

from fastforest._engine.growth cimport Grower, LevelSpace, Ordering, Plan, Run
from fastforest._kernels.types cimport Column


cdef enum:
    # A column with no more levels than this is too coarse to memorise a bag.
    MAX_UNGUARDED_LEVELS = 32


cdef void order_levels(
    const Grower* grower, LevelSpace* space, const Column* column, Run run, uint64_t seed, bint guarded,
    Ordering* ordering,
) noexcept nogil
cdef bint has_few_levels(const Plan* plan, const Column* column) noexcept nogil
