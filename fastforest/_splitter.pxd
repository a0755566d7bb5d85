from fastforest._engine.data.types cimport N_TABLED, Best, NodeStats, Workspace


cdef double n_log_n_table[N_TABLED]

cdef void search_sorted(Workspace* space, const NodeStats* node, Best* best) noexcept nogil
cdef void sweep_slots(Workspace* space, const NodeStats* node, Best* best, bint by_count) noexcept nogil
