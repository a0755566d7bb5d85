# cython: boundscheck=False, wraparound=False, cdivision=True
"""One side of a cut, for the criteria that are swept from each end.

A side only ever gains rows. Taking rows from a total would leave a light side with the rounding
errors of a heavy one. A split's score is the sum of its two sides' merits.
"""

from libc.math cimport log2
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._kernels.types cimport Summary, Workspace


cdef enum:
    # Whole weights below this get n log n from a table, which should stay within the L2 cache.
    N_TABLED = 1 << 15


cdef struct SquaresSide:
    double weight
    double terms
    double* sums


cdef struct EntropySide:
    double weight
    double terms
    double* sums
    double* slot_terms
    const double* table
    double table_end


ctypedef fused Side:
    SquaresSide
    EntropySide


cdef inline double n_log_n(double n) noexcept nogil:
    return n * log2(n) if n > 0 else 0


cdef inline double entropy_term(const EntropySide* side, double n) noexcept nogil:
    return side.table[<int>n] if n < side.table_end else n_log_n(n)


cdef inline void empty_side(Side* side, Workspace* space, const Summary* node) noexcept nogil:
    side.weight = side.terms = 0
    side.sums = space.slot_sums
    memset(side.sums, 0, 2 * node.n_slots * sizeof(double))
    if Side is EntropySide:
        side.slot_terms = side.sums + node.n_slots
        side.table_end = N_TABLED if node.whole_weights else 0


cdef inline void add_amount(Side* side, uint32_t slot, double amount) noexcept nogil:
    cdef double term
    if Side is SquaresSide:
        side.terms += amount * (2 * side.sums[slot] + amount)
        side.sums[slot] += amount
    else:
        side.sums[slot] += amount
        term = entropy_term(side, side.sums[slot])
        side.terms += term - side.slot_terms[slot]
        side.slot_terms[slot] = term


cdef inline void add_row(Side* side, const Summary* node, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t entry
    side.weight += node.weights[i]
    for entry in range(i * node.n_outputs, (i + 1) * node.n_outputs):
        add_amount(side, node.slots[entry], node.amounts[entry])


cdef inline double merit(const Side* side, const Summary* node) noexcept nogil:
    if Side is SquaresSide:
        return side.terms / side.weight
    else:
        return side.terms - node.n_outputs * entropy_term(side, side.weight)
