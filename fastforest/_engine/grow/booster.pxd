from libc.stdint cimport uint8_t, uint64_t

from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.grow.configure cimport ConfigOwner
from fastforest._engine.grow.growth cimport Segment, TreeGrower
from fastforest._engine.nodes cimport Array, TreeData


cdef enum:
    # Threads take rows in blocks of a fixed size, so that sums of floats do not depend on their number.
    BLOCK_ROWS = 1 << 11


cdef class Booster:
    cdef ConfigOwner owner
    cdef TreeGrower grower
    cdef RankedTable table
    cdef object rules
    cdef Py_ssize_t n_rows
    cdef int n_threads
    cdef int n_slices
    # A node has a Segment of the grower's rows for each slice, and then perhaps one for each slice's rows
    # that are out of the bag. Its `lower_row` says which are its own.
    cdef int n_parts
    cdef Array parts
    cdef const uint8_t* in_bag
    cdef Py_ssize_t variant

    cdef int prepare(self, double[:, ::1] derivatives, bint is_curved) except -1
    cdef use_variant(self, size_t variant)
    cdef int build(self, uint64_t seed, uint64_t bag_seed, TreeData* tree) noexcept nogil
    cdef const Segment* parts_of(self, Py_ssize_t node) noexcept nogil
    cdef double sum_of(self, Py_ssize_t node, const double* amounts) noexcept nogil
