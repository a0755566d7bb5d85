from libc.stdint cimport uint64_t

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport Column
from fastforest._engine.grow.growth cimport Segment, TreeGrower


cdef enum:
    # A smaller node keeps to the tree's order. Those searched across features at once are all smaller.
    MIN_REORDERED_ROWS = 128


cpdef Py_ssize_t most_few_levels(Py_ssize_t n_rows) noexcept nogil
cdef bint has_many_levels(const Config* config, const Column* column) noexcept nogil
cdef int other_columns_tie(const Config* config) except -1
cdef void order_for_tree(TreeGrower* grower, int feature, Segment segment, uint64_t seed) noexcept nogil
cdef double order_for_node(TreeGrower* grower, int thread, int feature, Segment segment) noexcept nogil
