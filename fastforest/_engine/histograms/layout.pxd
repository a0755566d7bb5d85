from libc.stdint cimport uint16_t, uint32_t

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.ranks cimport RankedTable


# How a feature's histogram is made, in the order in which the features lie.
cdef enum Storage:
    DENSE
    BY_VARIANT  # dense, but with other bins for each class: a level effect
    SPARSE
    SORTED  # it has so many values that each node sorts its own rows instead


# When a node may use a feature, in the order in which they win ties.
cdef enum Role:
    COLUMN
    PLAIN_VIEW
    TESTED_VIEW
    FURTHER_EFFECT


cdef struct Feature:
    int position  # in the ranked table
    int column
    Role role
    Storage storage
    Py_ssize_t first_bin


# Neighbouring features, which one pass over the rows can fill.
cdef struct Group:
    int first
    int stop
    Py_ssize_t first_bin
    Py_ssize_t n_bins
    const uint16_t* keys  # of row 0, if they are dense
    Py_ssize_t first_key  # the bin from which those count
    Py_ssize_t pitch  # from row to row
    Py_ssize_t variant_pitch


cdef struct Layout:
    Feature* features
    const int* by_role
    int n_features
    Group* passes  # each has as many bins as the L1 cache holds
    int n_passes
    Group* groups  # the passes, cut up so that each thread has some features to scan
    int n_groups
    Py_ssize_t n_bins
    double cells_per_row
    int most_values  # of any feature
    bint has_sorted
    # The bins of each row's stored values in the sparse features. NULL if there is no such feature.
    const Py_ssize_t* row_starts
    const uint32_t* stored_bins


cdef void* keep(list owners, Py_ssize_t count, size_t item_bytes) except NULL
cdef list lay_out(Layout* layout, RankedTable table, const Config* config, int n_threads)
