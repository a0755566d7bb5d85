# cython: boundscheck=False, wraparound=False, cdivision=True
"""The table, target and rules of a fit, as all its threads read them."""

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from fastforest._engine.data.bags cimport BagRule
from fastforest._engine.data.matrix cimport Matrix
from fastforest._engine.data.types cimport Column, Moment


cdef enum:
    N_TIERS = 2  # the sizes of subtree cache


cdef enum Algorithm:
    CART
    ID3
    C45


# Features that are not drawn, but searched wherever their column is.
cdef struct Views:
    const int32_t* starts  # of each column's, and then the end; NULL if no column has any
    const int* features


cdef struct Config:
    const Matrix* matrix
    const Column* columns
    int n_features
    int most_levels  # that any category has in this table; 0 if there is no category
    bint has_sparse
    bint is_mostly_sparse
    bint has_effects
    BagRule bag
    int cache_rows[N_TIERS]  # the most in a small cache and in a large one; 0 if the table needs none

    # One of these two is NULL. With several outputs, a label numbers a combination of their classes.
    const int32_t* labels
    const double* targets
    double target_unit  # a target of 1 here is this in the user's terms
    double impurity_unit
    const uint32_t* target_ranks  # if the criterion needs them
    const double* event_times  # of a survival target, whose ranks and scores `RankedOutcomes` describes
    Py_ssize_t n_event_times
    bint keeps_steps
    int n_outputs
    int width
    int n_classes
    const int32_t* class_slots  # by class and output
    const int32_t* first_slots  # of each output's classes, and then the width
    const double* weights  # NULL if all are equal
    double weight_unit  # a weight of 1 here is this in the user's terms
    double lightest_weight  # of any row that can be drawn
    bint balance_classes

    Algorithm algorithm
    int pool_size  # the columns that a tree may draw
    Views tested_views  # which must pass an F test
    Views plain_views  # digits as levels
    int n_plain_views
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
    bint order_levels_once
    const int8_t* monotonic_cst  # of monotonic constraints, or NULL

    const Moment* gradients  # each row's weighted Hessian and residual, if the criterion needs them
    double gradient_scale  # a typical row's share of a score
    double ridge
    double min_hessian

    # These are for histograms alone.
    double l1
    double min_gain
    double tree_share  # of the columns
    int free_columns  # a path may test any so many; 0 if there is no interaction constraint
    const uint8_t* interaction_sets  # by set and column: a path may test more if one set holds them all
    Py_ssize_t n_interaction_sets
    const int32_t* column_of  # by feature
    double drawn_share  # of the columns that a node may test; 0 if it draws `max_features`

    double min_branch_weight
    double min_value_gap
    double confidence  # 0 for no pruning
    double confidence_z


cdef inline const int* views_of(Views views, int column) noexcept nogil:
    return views.features + views.starts[column]


cdef inline int count_views(Views views, int column) noexcept nogil:
    return views.starts[column + 1] - views.starts[column]


cdef inline uint32_t slot_of(const Config* config, Py_ssize_t label, int output) noexcept nogil:
    return config.class_slots[label * config.n_outputs + output]
