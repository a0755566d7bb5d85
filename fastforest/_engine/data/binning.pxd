# cython: boundscheck=False, wraparound=False, cdivision=True
"""Neighbouring ranks merged into bins of about equal weight, for those who ask for `max_bins`."""

from libc.stdint cimport uint32_t


cdef inline int merge_ranks(const double* counts, int n_values, int max_bins, uint32_t* bins) noexcept nogil:
    """Write each rank's bin, given the weight of its rows, and return the number of bins.

    A value that would fill a bin alone gets one, and the others share the rest.
    """
    cdef double n_rows = 0, light_rows, filled = 0, count
    cdef int n_heavy = 0, current = 0, rank, n_spare
    cdef bint closes
    for rank in range(n_values):
        n_rows += counts[rank]
    cdef double heavy = n_rows / max_bins
    light_rows = n_rows
    for rank in range(n_values):
        if counts[rank] >= heavy:
            n_heavy += 1
            light_rows -= counts[rank]
    for rank in range(n_values):
        count = counts[rank]
        bins[rank] = current
        if count >= heavy:
            n_heavy -= 1
        else:
            filled += count
        if rank == n_values - 1 or current == max_bins - 1:
            continue
        n_spare = max_bins - current - n_heavy
        closes = count >= heavy or n_values - rank <= max_bins - current
        # Light values join the next heavy one, unless there are bins enough for every such run.
        closes |= counts[rank + 1] >= heavy and n_spare > n_heavy
        if closes or (n_spare > 1 and filled * n_spare >= light_rows):
            light_rows -= filled
            filled = 0
            current += 1
    return current + 1
