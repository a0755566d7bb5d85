from libc.stdint cimport uint8_t, uint64_t

from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.grow.configure cimport ConfigOwner
from fastforest._engine.grow.growth cimport Segment, TreeGrower
from fastforest._engine.nodes cimport Array, TreeData


cdef enum:
    # Threads take rows in blocks of a fixed size, so that sums of floats do not depend on their number.
    BLOCK_ROWS = 1 << 13


cdef class Booster:
    cdef ConfigOwner owner
    cdef TreeGrower grower
    cdef RankedTable table
    cdef object rules
    cdef Py_ssize_t n_rows
    cdef int n_threads
    cdef int n_slices
    cdef Array parts  # for each slice, a Segment of the grower's rows; a node's `lower_row` says whose
    cdef const uint8_t* in_bag

    cdef int check_length(self, Py_ssize_t length) except -1
    cdef int prepare(self, const double[::1] residuals, const double[::1] hessians, Py_ssize_t variant) except -1
    cdef int build(self, uint64_t seed, uint64_t bag_seed, TreeData* tree) noexcept nogil
    cdef const Segment* parts_of(self, Py_ssize_t node) noexcept nogil
    cdef double sum_of(self, Py_ssize_t node, const double* amounts) noexcept nogil
