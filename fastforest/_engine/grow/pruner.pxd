from fastforest._engine.grow.growth cimport Grower


cdef int prune_by_cost(Grower* grower) noexcept nogil
