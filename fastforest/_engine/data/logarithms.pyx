"""The one table of n log n."""

cdef double table[N_TABLED]


cdef const double* n_log_n_table() noexcept nogil:
    return table


cdef void fill_table() noexcept:
    cdef int n
    for n in range(N_TABLED):
        table[n] = n_log_n(n)


fill_table()
