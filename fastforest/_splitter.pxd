from fastforest._engine.data.types cimport Best, NodeStats, Workspace


cdef void search_sorted(Workspace* space, const NodeStats* node, Best* best) noexcept nogil
cdef void sweep_slots(Workspace* space, const NodeStats* node, Best* best, bint by_count) noexcept nogil
