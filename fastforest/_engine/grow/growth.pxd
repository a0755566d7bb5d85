# cython: boundscheck=False, wraparound=False, cdivision=True
"""The state of growth: what all threads share, and what each keeps for the tree in hand."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t

from fastforest._engine.data.bags cimport BagRule
from fastforest._engine.data.matrix cimport Matrix
from fastforest._engine.nodes cimport Array, Payload
from fastforest._engine.parallel cimport Watch, should_stop
from fastforest._engine.data.types cimport Bin, Column, Moment, Row, Summary, Vote, Workspace


cdef enum:
    # From this many rows x features, sharing a node among threads saves more than waking them costs.
    SHARED_WORK = 1 << 14
    # Ctrl-C is looked for after about this many rows have been searched.
    WATCHED_ROWS = 1 << 18
    # Empty branches on many-levelled columns can make a tree far larger than its table.
    MAX_MULTIWAY_NODES = 1 << 25
    # Listed levels and leaf values are found by 32-bit offsets.
    MAX_ENTRIES = 1 << 30
    N_TIERS = 2
    # A row's place among many levels comes from its level's rows in the other folds.
    N_FOLDS = 5


cdef enum Algorithm:
    CART
    ID3
    C45


cdef enum Criterion:
    GINI
    INFORMATION
    SQUARED_ERROR
    POISSON_DEVIANCE
    ABSOLUTE_ERROR
    GRADIENTS


cdef struct Plan:
    const Matrix* matrix
    const Column* columns
    int n_features
    int most_levels  # that any category has in this table; 0 if there is no category
    bint has_sparse
    BagRule bag
    int excerpt_rows[N_TIERS]  # the most in a small excerpt and in a large one; 0 if the table needs none

    Criterion criterion
    const int32_t* labels  # one of these two is NULL
    const double* targets
    double target_unit  # a target of 1 here is this in the user's terms
    double impurity_unit
    const uint32_t* target_ranks  # for absolute error
    int n_outputs
    int width
    const int32_t* first_slots  # of each output's classes, and then the width
    const double* weights  # NULL if all are equal
    double weight_unit  # a weight of 1 here is this in the user's terms
    bint balance_classes

    Algorithm algorithm
    int pool_size  # the features that a tree may use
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
    const uint8_t* has_many_levels  # by feature; NULL if none has
    bint other_columns_tie  # so that without those, even a full tree would have large leaves
    const double* earlier_gains  # by feature, per unit of weight: what boosting has fitted so far. Or NULL
    const int8_t* directions  # of monotonic constraints, or NULL

    const Moment* gradients  # each row's weighted Hessian and residual, for that criterion alone
    double gradient_scale  # a typical row's share of a score
    double ridge
    double min_hessian

    double min_branch_weight
    double min_value_gap
    double confidence  # 0 for no pruning
    double confidence_z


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
    Payload payload  # a plain NaN until those values are read
    double weight
    double impurity
    double gain
    double value  # a leaf's mean or its only class; NaN where that does not describe it
    double least_value  # that monotonic constraints allow
    double greatest_value
    Bin* histogram


# A node that has yet to be split.
cdef struct Bud:
    uint32_t draft
    int depth
    int n_left
    bint below_many_levels  # it or an ancestor tests such a column
    double gain  # the fall in impurity, times the weight


# A summary for the splitter, and what only the grower needs.
cdef struct Survey:
    Summary summary
    const Bin* histogram
    bint is_pure
    double impurity
    double value
    double score  # with no split
    double gain_per_score


cdef struct Level:
    int rank
    int number
    double weight
    double score


# Sums over a level's units, which are rows or groups. A unit has a weight w, and s is w times its residual.
cdef struct LevelStats:
    int units
    int dealt  # the rows that have been given a fold
    double w
    double s
    double ww
    double ws
    double ss
    double ssss


cdef struct LevelFolds:
    Moment moments[N_FOLDS]
    double scores[N_FOLDS]  # from the other folds; NaN if they are empty


cdef struct Cell:
    int level
    int slot
    double amount


# A category as a column of numbers: the places of its levels in some order.
cdef struct Ordering:
    Column column
    uint32_t* codes  # in order
    int* code_places  # of those; levels may share a place
    int n_codes
    double* scores  # by place, for many levels
    bint has_clear_means  # many levels differ plainly in their means, which this order then has
    Run too_thin_in  # where many levels have too few rows each to be ordered at a node
    int* places  # by rank; for ID3 and C4.5, which need no ranks


# One thread's memory for ordering levels.
cdef struct LevelSpace:
    int* numbers
    int* places
    int* row_levels
    Level* levels
    Cell* cells
    double* axis
    LevelStats* stats
    LevelFolds* folds
    Moment* residuals  # by row of the node
    int* fold_places  # by level and fold
    Ordering ordering  # for the node in hand


# The rows of one subtree, copied together.
cdef struct Excerpt:
    Plan plan
    Column* columns
    Ordering* orderings
    uint32_t* ranks
    void* answers  # labels or targets
    double* weights
    Row* rows  # their numbers in the whole table
    Run run
    Py_ssize_t first_draft
    Py_ssize_t buds_outside
    const Plan* whole_plan  # NULL while the excerpt is not in use
    Ordering* whole_orderings


cdef struct Grower:
    const Plan* plan
    Watch* watch
    int thread
    bint too_large  # why growth failed, if not for want of memory
    Py_ssize_t unwatched_rows
    Workspace* spaces  # one for each thread that shares a large node's features
    LevelSpace* level_spaces
    int n_spaces
    Array blocks  # all the memory that the grower owns, but for its growable arrays

    uint64_t stream
    Row* rows
    Vote* votes  # or, without `counts_votes`, each row's number of draws
    bint counts_votes
    double total_weight
    double* class_factors  # by slot

    int* features
    bint has_tree_orders
    bint has_noisy_order  # some column's many levels tell the target, but not all of it
    int* standing_features  # searched at every node: one order of many levels stands for a column per class
    int n_standing
    bint has_fixed_columns  # every feature has dense ranks for the whole tree, and all its cuts are tried
    Run* constant_in  # by feature
    Ordering* orderings  # by feature; those ordered for the whole tree have codes
    uint32_t* places  # of each row in `rows`, for sparse columns
    Excerpt* excerpts  # the smallest first
    int n_excerpts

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
    double* slot_totals  # by number
    double* slot_values  # each output's mean or median
    double* ordered_targets

    # Histograms of gradients.
    int* first_bins  # by feature; -1 if it has none
    int* binned_features
    int n_binned
    Py_ssize_t n_bins
    Py_ssize_t n_histograms

    Array drafts
    Array buds
    Array splits
    Array entry_slots
    Array entry_values
    Array level_sets


# Scores this close are tied, relative to a node's weight or squared error.
cdef inline double tie_margin(double scale) noexcept nogil:
    return 1e-12 * scale


cdef inline double threshold_between(double lower, double upper) noexcept nogil:
    if isnan(upper):
        return INFINITY  # the missing rows alone go right
    cdef double middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


cdef inline bint lies_in(Run run, Run outer) noexcept nogil:
    return (outer.start <= run.start) & (run.stop <= outer.stop)


cdef inline Draft* drafts_of(const Grower* grower) noexcept nogil:
    return <Draft*>grower.drafts.data


cdef inline int check_size(Grower* grower, Py_ssize_t size, Py_ssize_t limit) noexcept nogil:
    grower.too_large |= size > limit
    return -grower.too_large


cdef inline int keep_watch(Grower* grower, Py_ssize_t rows_of_work) noexcept nogil:
    """Return -1 if growth must stop."""
    grower.unwatched_rows += rows_of_work
    if grower.unwatched_rows < WATCHED_ROWS:
        return 0
    grower.unwatched_rows = 0
    return -should_stop(grower.watch, grower.thread)


cdef inline bint has_two_gini_classes(const Plan* plan) noexcept nogil:
    return plan.criterion == GINI and plan.n_outputs == 1 and plan.width == 2


cdef inline uint32_t slot_of(const Plan* plan, Row row, int output) noexcept nogil:
    return plan.first_slots[output] + plan.labels[<Py_ssize_t>row * plan.n_outputs + output]


cdef inline uint32_t draws_of(const Grower* grower, Py_ssize_t place) noexcept nogil:
    return grower.votes[place] & 0xFFFF if grower.counts_votes else grower.votes[place]


cdef inline double weight_of(const Grower* grower, Row row, uint32_t draws) noexcept nogil:
    cdef const Plan* plan = grower.plan
    cdef double weight = draws * plan.weights[row] if plan.weights else draws
    cdef int output
    if plan.balance_classes:
        for output in range(plan.n_outputs):
            weight *= grower.class_factors[slot_of(plan, row, output)]
    return weight


cdef inline void use_slots(Grower* grower, Survey* survey) noexcept nogil:
    survey.summary.weights = grower.row_weights
    survey.summary.slots = grower.row_slots
    survey.summary.amounts = grower.row_amounts
    survey.summary.slot_totals = grower.slot_totals
    survey.summary.means = grower.slot_values
    survey.summary.ordered_targets = grower.ordered_targets
    survey.gain_per_score = 1.0 / grower.plan.n_outputs
