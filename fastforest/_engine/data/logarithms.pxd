# cython: boundscheck=False, wraparound=False, cdivision=True
"""n log n, in bits, of which entropy is a sum."""

from libc.math cimport log2


cdef enum:
    # Whole numbers below this are in a table, which should stay within the L2 cache.
    N_TABLED = 1 << 15


cdef const double* n_log_n_table() noexcept nogil


cdef inline double n_log_n(double n) noexcept nogil:
    return n * log2(n) if n > 0 else 0


cdef inline double whole_n_log_n(const double* table, size_t n) noexcept nogil:
    return table[n] if n < N_TABLED else n_log_n(n)
