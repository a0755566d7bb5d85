# cython: boundscheck=False, wraparound=False, cdivision=True
"""The types that the criteria, the split search and the grower share."""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, log2
from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastforest._engine.parallel cimport Watch

ctypedef uint32_t Row
# A row's place in the order being searched: its rank, or that rank remapped.
ctypedef int32_t Key
# A row's number of draws in the low 16 bits and its class in the high 16. Where there are just two
# classes the high bits hold the draws again for class 1, so that adding label counts counts both at once.
ctypedef uint32_t LabelCount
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
        FEATURE_LANES "FF_FEATURE_LANES"
        MAX_LANE_ROWS "FF_MAX_LANE_ROWS"

    ctypedef struct Moment "FfMoment":
        double weight
        double sum

    # A node's total moment, and how its cuts are scored. `NodeStats` describes the ridge and the mean.
    ctypedef struct Totals "FfTotals":
        double weight
        double sum
        double ridge
        double poisson_mean
        double least_sum  # of a Poisson side's targets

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
        double left[1]  # the left sum, the left sum of squared class counts, or all the counts' n log n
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
        uint32_t promising[1]  # a bit for each bin
        Key low
        int shift
        int n

    # A small node's keys or values for several features, by row and lane, and each feature's cut.
    ctypedef struct FeatureLanes "FfFeatureLanes":
        double values[1][1]
        double low[1]  # NaN if a value is
        double high[1]
        double threshold[1]
        double weight[1]  # on the left of a random cut
        double score[1]
        int n_rows
        int n_lanes


cdef extern from "scalar.h" nogil:
    void gather "ff_gather"(const void* ranks, int rank_bytes, const Row* rows, int n_rows, Key* keys)
    Key read_rank "ff_read_rank"(const void* ranks, size_t rank_bytes, Row row)
    double half_deviance "ff_half_deviance"(double expected, double excess)
    int bit_length "ff_bit_length"(uint32_t)
    int lowest_bit "ff_lowest_bit"(uint64_t)
    int count_bits "ff_count_bits"(uint64_t)
    void prefetch "ff_prefetch"(const void*)
    void prefetch_all "ff_prefetch_all"(const void*, size_t)
    void prefer_huge_pages "ff_prefer_huge_pages"(void*, size_t)
    # The return type of a function that takes functions. Left to choose, GCC keeps one copy for all callers.
    ctypedef void Inlined "FF_ALWAYS_INLINED void"


# What a column of level effects stands for. A cut of it is stored as a cut of an order of the levels.
cdef struct EffectOrder:
    uint32_t feature  # the category
    uint32_t number  # among that category's orders
    uint32_t unseen_place
    const uint32_t* lists  # all those orders, as level_tests.pxd lays them out
    Py_ssize_t lists_size


cdef struct Column:
    void* ranks
    int rank_bytes
    Key n_values  # also the rank of a missing value
    double* values  # by rank; NULL unless asked for
    double* least_values  # where ranks were merged into bins; `values` then has the greatest
    int n_levels  # of an unordered category, whose values are level codes; otherwise 0
    const EffectOrder* effect  # or NULL
    # A sparse column has ranks for these rows alone, and then the rank of zero.
    const Row* stored_rows
    int n_stored
    bint is_sparse


# How a node's rows are described, and so which kernels search it.
cdef enum Form:
    TWO_CLASSES  # label counts
    MANY_CLASSES  # label counts
    MOMENTS  # a weight and a sum for each row: squared error, or two classes with any weights
    SQUARES  # amounts in slots: Gini with any weights, or squared error of several outputs
    ENTROPY  # amounts in slots
    OWN_SUMS  # amounts in slots, for the criterion's own sweep, which needs only each slot's total
    OWN_ROWS  # likewise, but the sweep must see the rows one by one


# How Gini's score bounds the entropy of two classes.
cdef struct GiniScreen:
    double score  # the node's
    double gain_per_bit  # a cut gains at least this for each bit that it gains in entropy
    double share  # and the best by entropy gains at least this share of what any other does


# What a criterion says of a node, and its rows, ready to search. Classes are numbered afresh.
cdef struct NodeStats:
    Form form
    int n_rows
    const Row* rows
    Moment total
    bint to_search  # if not, a criterion need not put the rows in any form

    bint is_pure
    double impurity
    double value  # a leaf's one number or its only class; NaN where that does not describe it
    double score  # with no split
    double gain_per_score
    # The scoring rule of label counts and moments: entropy by this table, or squares if it is NULL.
    const double* n_log_n
    GiniScreen screen

    const LabelCount* label_counts
    const uint32_t* class_totals
    double output_share  # of several outputs' mean impurity, for each unit of that of the classes searched

    const Moment* moments
    double reach_up  # no row's sum is more than its weight times this,
    double reach_down  # nor less than minus its weight times this
    double ridge  # added to each side's weight
    double poisson_mean  # the node's, if moments are scored by their deviance; 0 if by their squares

    const double* weights
    const uint32_t* slots  # for each row and output, the class or output that its amount goes to
    const double* amounts
    const double* slot_totals
    const double* means  # of each output
    const void* own  # whatever else the criterion's sweep needs
    Watch* watch  # set where a sweep is so slow that it must look for Ctrl-C itself
    int n_outputs
    int n_slots
    bint whole_weights

    # With sparse columns: each row's place in the tree's rows, and the node's first.
    const uint32_t* places
    uint32_t first_place
    int hidden_rows  # that the last row stands for, besides itself

    # With monotonic constraints: a side's value is centre + scale x sum / weight, and has limits.
    const int8_t* monotonic_cst  # by feature, or NULL
    double centre
    double scale
    double least_value
    double greatest_value
    double value_tolerance

    int min_rows
    double min_weight
    double min_gap  # between the values on either side of a cut; for swept criteria only
    bint constrained  # whether some cuts may be forbidden
    double tolerance  # scores this close are tied
    uint64_t seed


# The best cut of one feature so far. Only a score above the floor is of interest.
cdef struct Best:
    bint found
    Key key
    double score
    double floor


cdef enum Outcome:
    CONSTANT  # the feature has one value in the node
    BEATEN  # it has no allowed cut above the floor
    FOUND


cdef struct Split:
    int feature
    Key key  # the ranks up to this go left
    double score
    double threshold  # NaN unless it was drawn at random
    bint saw_missing
    bint missing_left
    const Key* keys  # the node's ranks, if the search left them whole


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
    FeatureLanes* lanes
    double* right_values
    void (*sweep)(Workspace*, const NodeStats*, Best*, bint by_count) noexcept nogil  # the criterion's own
    void (*shrink)(Workspace*, const NodeStats*, int n_found, NodeStats*) noexcept nogil  # likewise, or NULL
    void* child_memory  # for that sweep
    size_t child_bytes  # of it, for each row and output
    int thread
    # The rows of a node that has been shrunk to a sparse column's.
    double* small_weights
    uint32_t* small_slots
    double* small_amounts
    const double* values  # by key, where there is a least gap
    int n_allowed  # the cuts that a sweep has tried
    int monotonic_cst  # in which the feature must move the value: -1, 0 or 1
    bint is_constrained  # whether the cuts in hand must be checked against the limits on leaves
    int safe_weight  # of a screened node
    Span span  # of the keys
    Key first_cut  # a cut below this key is forbidden


cdef enum:
    # The size of a workspace's histogram. More would count wider columns, but outside the L2 cache.
    CELL_BYTES = 1 << 19
    MAX_BINS = CELL_BYTES // 8


cdef inline Moment two_class_moment(LabelCount label_count) noexcept nogil:
    """Two classes as a regression on -1 and 1."""
    cdef int weight = label_count & 0xFFFF
    return Moment(weight=weight, sum=<int>(2 * (label_count >> 16)) - weight)


cdef inline Split start_split(int feature, bint saw_missing) noexcept nogil:
    return Split(
        feature=feature, key=0, score=0, threshold=NAN, saw_missing=saw_missing, missing_left=False,
        keys=NULL,
    )


cdef inline bint has_label_counts(const NodeStats* node) noexcept nogil:
    return node.form == TWO_CLASSES or node.form == MANY_CLASSES


cdef inline bint has_slots(const NodeStats* node) noexcept nogil:
    return not has_label_counts(node) and node.form != MOMENTS


cdef inline Moment moment_of(const NodeStats* node, size_t i) noexcept nogil:
    """The moment of the node's row i, which has two classes or one number."""
    return two_class_moment(node.label_counts[i]) if node.form == TWO_CLASSES else node.moments[i]


cdef inline double least_poisson_sum(const NodeStats* node, double mean) noexcept nogil:
    """More than rounding can leave of a side whose targets are all zero, since that grows with the rows."""
    return 2 * DBL_EPSILON * (22.0 + node.n_rows + node.hidden_rows) * node.total.weight * mean


cdef inline Totals totals_of(const NodeStats* node) noexcept nogil:
    cdef double mean = node.poisson_mean
    return Totals(node.total.weight, node.total.sum, node.ridge, mean, least_poisson_sum(node, mean))


cdef enum:
    # The splitter's table has n log n for whole numbers below this, and should stay within the L2 cache.
    N_TABLED = 1 << 15


cdef inline double n_log_n(double n) noexcept nogil:
    """In bits. Entropy is a sum of these."""
    return n * log2(n) if n > 0 else 0


cdef inline double whole_n_log_n(const double* table, size_t n) noexcept nogil:
    return table[n] if n < N_TABLED else n_log_n(n)
