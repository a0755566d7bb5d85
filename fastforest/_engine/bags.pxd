from libc.stdint cimport uint32_t, uint64_t

from fastforest._engine.parallel cimport Watch
from fastforest._kernels.types cimport Row


cdef struct BagRule:
    Py_ssize_t n_eligible
    const Row* eligible  # NULL if every row is
    Py_ssize_t n_draws  # -1 takes each eligible row once
    bint replace
    const uint32_t* groups  # each row's, or NULL if rows are drawn one by one
    Py_ssize_t n_units  # what a draw chooses among: the groups, or the eligible rows


cdef int read_bag_rule(BagRule* rule, object bags, Py_ssize_t n_rows, const Row[::1] eligible) except -1
cdef Py_ssize_t draw_bag(
    const BagRule* rule, uint64_t seed, Row* rows, uint32_t* draws, Watch* watch, int thread
) noexcept nogil
