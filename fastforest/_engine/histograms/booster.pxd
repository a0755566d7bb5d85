from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.grow.booster cimport Booster
from fastforest._engine.histograms.kernels cimport Bin
from fastforest._engine.histograms.layout cimport Layout
from fastforest._engine.histograms.state cimport Loop
from fastforest._engine.parallel cimport Crew


cdef class HistogramBooster(Booster):
    cdef Loop loop
    cdef Crew crew
    cdef Layout layout
    cdef list owners
    cdef Py_ssize_t n_all_rows  # on this machine or any other

    cdef allocate(self, RankedTable table, bint draws_columns)
    cdef int add_up_root(self, Bin* total) noexcept nogil
    cdef int weigh_leaves(self) noexcept nogil
    cdef int open_root(self) noexcept nogil
    cdef int split_leaves(self) noexcept nogil
    cdef int prune(self) noexcept nogil
