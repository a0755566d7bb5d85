# cython: boundscheck=False, wraparound=False, cdivision=True
"""The state of growth: what all threads share, and what each keeps for the tree in hand."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from fastforest._engine.bags cimport BagRule
from fastforest._engine.matrix cimport Matrix
from fastforest._engine.nodes cimport Array
from fastforest._engine.parallel cimport Watch
from fastforest._kernels.types cimport Column, Moment, Row, Summary, Vote, Workspace


cdef enum Criterion:
    GINI
    INFORMATION
    SQUARED_ERROR


cdef struct Plan:
    const Matrix* matrix
    const Column* columns
    int n_features
    BagRule bag

    Criterion criterion
    const int32_t* labels  # one of these two is NULL
    const double* targets
    int n_outputs
    int width
    const int32_t* first_slots  # of each output's classes, and then the width
    const double* weights  # NULL if all are equal
    double weight_unit  # a weight of 1 here is this in the user's terms
    bint balance_classes

    int max_features
    bint shuffle_features
    bint random_thresholds
    int max_depth
    int max_leaves  # 0 for no limit
    int min_split_rows
    int min_leaf_rows
    double min_leaf_share
    double min_decrease
    double ccp_alpha


# A run of the tree's rows. Those of a node lie within those of its ancestors.
cdef struct Run:
    int start
    int stop


# A node, while its tree grows.
cdef struct Draft:
    Run run
    uint32_t child  # the index of the first; 0 in a leaf
    uint32_t test
    Row lower_row  # the rows whose values the threshold lies between
    Row upper_row
    double threshold  # NaN until those values are read
    double weight
    double impurity
    double value  # a leaf's mean or its only class; NaN where that does not describe it


# A node that has yet to be split.
cdef struct Bud:
    uint32_t draft
    int depth
    int n_left
    double gain  # the fall in impurity, times the weight


# A summary for the splitter, and what only the grower needs.
cdef struct Survey:
    Summary summary
    bint is_pure
    double impurity
    double value
    double score  # with no split
    double gain_per_score


cdef struct Grower:
    const Plan* plan
    Watch* watch
    int thread
    Py_ssize_t unwatched_rows
    Workspace* spaces  # one for each thread that shares a large node's features
    int n_spaces

    uint64_t stream
    Row* rows
    Vote* votes  # or, without `counts_votes`, each row's number of draws
    bint counts_votes
    double total_weight
    double* class_factors  # by slot

    int* features
    Run* constant_in  # by feature

    # The node in hand. Its classes are numbered as they are met.
    Vote* node_votes
    Moment* moments
    double* row_weights
    uint32_t* row_slots
    double* row_amounts
    uint32_t* slot_numbers  # by slot
    uint32_t* slot_counts  # by slot; all zero between nodes
    uint32_t* present_slots  # by number
    uint32_t* class_counts  # by number
    double* slot_totals  # by number: class weights or means

    Array drafts
    Array buds
    Array splits
    Array entry_slots
    Array entry_values


# Scores this close are tied, relative to a node's weight or squared error.
cdef inline double tie_margin(double scale) noexcept nogil:
    return 1e-12 * scale


cdef inline Draft* drafts_of(const Grower* grower) noexcept nogil:
    return <Draft*>grower.drafts.data
