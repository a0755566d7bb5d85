from libc.stdint cimport uint8_t, uint32_t, uint64_t

from fastforest._engine.data.types cimport Row
from fastforest._engine.parallel cimport Watch


cdef struct Strata:
    Py_ssize_t n_classes  # 0 unless each class has its own number of draws
    const uint32_t* order  # the eligible rows' numbers, class after class
    const uint32_t* starts  # where each class begins in that order, and the last ends
    const uint32_t* quotas  # each class's number of draws
    const uint8_t* replace  # whether each is drawn with replacement
    const float* weights  # each eligible row's, or NULL, for a bootstrap of the draws


cdef struct BagRule:
    Py_ssize_t n_eligible
    const Row* eligible  # NULL if every row is
    Py_ssize_t n_draws  # -1 takes each eligible row once
    bint replace
    const uint32_t* groups  # each row's, or NULL if rows are drawn one by one
    Py_ssize_t n_units  # what a draw chooses among: the groups, or the eligible rows
    Strata strata
    # The rest come from `weighted_draws.py`, and are NULL unless unequal weights need them.
    const double* in_group  # each eligible row's weight over its group's mean
    const double* chances  # without replacement: each unit's chance to be in a bag
    const uint32_t* order  # with replacement: the four arrays of a `Bootstrap`
    const double* ends
    const uint32_t* guide
    const double* barred


cdef list read_bag_rule(BagRule* rule, object bags, Py_ssize_t n_rows, object eligible)
cdef Py_ssize_t draw_bag(
    const BagRule* rule, uint64_t seed, Row* rows, uint32_t* draws, Watch* watch, int thread
) noexcept nogil
