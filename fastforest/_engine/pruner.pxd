from fastforest._engine.growth cimport Grower


cdef int prune_by_cost(Grower* grower) noexcept nogil
