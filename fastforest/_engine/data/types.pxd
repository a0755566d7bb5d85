# cython: boundscheck=False, wraparound=False, cdivision=True
"""The words of the split search."""

from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef uint32_t Row
# A row's place in the order being searched: its rank, or that rank remapped.
ctypedef int32_t Key
# A row's number of draws in the low 16 bits and its class in the high 16. Where there are just two
# classes the high bits hold the draws again for class 1, so that adding votes counts both at once.
ctypedef uint32_t Vote
# A key in the high 32 bits, and whatever travels with it through a sort in the low 32.
ctypedef uint64_t Item

ctypedef fused Rank:
    uint8_t
    uint16_t
    uint32_t


cdef extern from "shapes.h":
    enum:
        PADDING "FF_PADDING"
        MAX_CUTS "FF_MAX_CUTS"
        MAX_PAIRED_CLASSES "FF_MAX_PAIRED_CLASSES"
        ABREAST "FF_ABREAST"
        MAX_ABREAST_ROWS "FF_MAX_ABREAST_ROWS"

    ctypedef struct Moment "FfMoment":
        double weight
        double sum

    ctypedef struct Bin "FfBin":
        Moment moment
        int rows

    ctypedef struct Span "FfSpan":
        Key low
        Key high

    # What a partition found: the keys, and a row of each, that lie next to the gap.
    ctypedef struct Parts "FfParts":
        int n_left
        Key lower_key
        Key upper_key
        Row lower_row
        Row upper_row

    # A batch of candidate cuts. Each sends the keys up to its own to the left.
    ctypedef struct Cuts "FfCuts":
        double weight[1]  # on the left
        double left[1]  # the left sum, or the left sum of squared class counts
        double right[1]  # the right sum of squared class counts
        double score[1]
        Key key[1]
        int32_t rows[1]  # on the left; kept only where a leaf needs more than one
        int n
        Key end_key  # a cut at or past this key leaves nothing on the right

    # A node's rows in bins of 2**shift keys, from `low` on.
    ctypedef struct Bins "FfBins":
        double weight[1]  # of the rows before each bin, and then of all
        double sum[1]  # likewise
        double up[1]  # the sum of each bin's positive sums
        uint32_t doubtful[1]  # a bit for each bin
        Key low
        int shift
        int n

    # A tiny node's keys for several features, row by row, and each feature's best cut and span.
    ctypedef struct Abreast "FfAbreast":
        Key keys[1]
        int n_rows
        int n_lanes
        double tolerance
        double score[1]
        double key[1]
        double low[1]
        double high[1]


cdef struct Column:
    void* ranks
    int rank_bytes
    Key n_values  # also the rank of a missing value
    double* values  # by rank; NULL unless asked for
    double* least_values  # where ranks were merged into bins; `values` then has the greatest
    int n_levels  # of an unordered category, whose values are level codes; otherwise 0
    # A sparse column has ranks for these rows alone, and then the rank of zero.
    const Row* stored_rows
    int n_stored
    bint is_sparse


# How a node's rows are described, and so which kernels search it.
cdef enum Form:
    TWO_CLASSES  # votes
    MANY_CLASSES  # votes
    MOMENTS  # a weight and a sum for each row: squared error, or two classes with any weights
    SQUARES  # amounts in slots: Gini with any weights, or squared error of several outputs
    ENTROPY  # amounts in slots
    POISSON  # likewise: each output's weighted distances from its mean
    MEDIANS  # weighted distances from the median, with the target's rank in the node for a slot


# A node's rows, ready to be searched. Classes are renumbered to those that are present.
cdef struct Summary:
    Form form
    int n_rows
    const Row* rows
    Moment total

    const Vote* votes
    const uint32_t* class_totals

    const Moment* moments
    double reach_up  # no row's sum is more than its weight times this,
    double reach_down  # nor less than minus its weight times this
    double ridge  # added to each side's weight

    const double* weights
    const uint32_t* slots  # for each row and output, the class or output that its amount goes to
    const double* amounts
    const double* slot_totals
    const double* means  # of each output
    const double* ordered_targets  # for each output, by rank
    double absolute_error  # about the medians
    int n_outputs
    int n_slots
    bint whole_weights

    # With sparse columns: each row's place in the tree's rows, and the node's first.
    const uint32_t* places
    uint32_t first_place
    int hidden_rows  # that the last row stands for, besides itself

    # With monotonic constraints: a side's value is centre + scale x sum / weight, and has limits.
    const int8_t* directions  # by feature, or NULL
    double centre
    double scale
    double least_value
    double greatest_value
    double value_tolerance

    int min_rows
    double min_weight
    double min_gap  # between the values on either side of a cut; for swept criteria only
    bint may_skip_cuts  # unless a sweep must count them, or its rows stand for others
    bint constrained  # whether some cuts may be forbidden
    double tolerance  # scores this close are tied
    uint64_t seed


# The best cut of one feature so far. Only a score above the floor is of interest.
cdef struct Best:
    bint found
    Key key
    double score
    double floor


ctypedef bint (*StopCheck)(void* watch, int thread) noexcept nogil


# One thread's memory for searching.
cdef struct Workspace:
    Key* keys
    Key* kept_keys
    Item* items
    Item* spare_items
    void* cells
    uint32_t* cell_rows
    double* slot_sums
    Cuts* cuts
    Bins* bins
    Abreast* abreast
    double* right_values
    Moment* median_trees
    # A sweep of medians is slow enough that it must look for Ctrl-C itself.
    StopCheck should_stop
    void* watch
    int thread
    # The rows of a node that has been shrunk to a sparse column's.
    double* small_weights
    uint32_t* small_slots
    double* small_amounts
    const double* values  # by key, where there is a least gap
    int n_allowed  # the cuts that a sweep has met
    int direction  # in which the feature must move the value: -1, 0 or 1
    Span span  # of the keys
    Key first_cut  # a cut below this key is forbidden


cdef enum:
    # The size of a workspace's histogram. More would count wider columns, but outside the L2 cache.
    CELL_BYTES = 1 << 19
    MAX_BINS = CELL_BYTES // 8
