"""The vector kernels of the split search and of TreeSHAP, in the instruction set that is in use."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastforest._engine.data.types cimport (
    Bins, Cuts, FeatureLanes, Item, Key, LabelCount, Moment, NodeStats, Parts, Row, Span, Totals
)

# A label count whose draws fit one byte, with a number of rows in the next. A sum of tallies is a tally,
# though its high half means something only where there are two classes.
ctypedef uint32_t Tally
# A row's class in the high 16 bits, and in the low 16 its offset in the subtree's copy of the values.
ctypedef uint32_t CopiedRow


cdef extern from "kernels.h" nogil:
    enum:
        SCREEN_BINS "FF_SCREEN_BINS"
        SCREENED_TOGETHER "FF_SCREENED_TOGETHER"
        MAX_POINTS "FF_MAX_POINTS"  # of TreeSHAP's quadrature, in one pass over a tree

    # One feature's rough scores. A rank's bin is (rank + offset) >> shift, and missing's is after the last.
    ctypedef struct Screen "FfScreen":
        int32_t lefts[1]  # up to each bin's end: the sum of two-class label counts, or else the weight
        int32_t left_squares[1]  # of the counts of many classes
        int32_t right_squares[1]
        float bounds[1]  # no cut in a bin or at its end scores more
        const void* ranks
        const void* next_ranks  # of a column to fetch meanwhile, or NULL
        int rank_bytes
        int offset
        int shift
        int n_bins
        float reached  # by some cut that is sure to be allowed
        float bound  # on all of them
        bint is_constant
        bint has_missing

    ctypedef struct ScreenedNode "FfScreenedNode":
        const Row* rows
        const LabelCount* label_counts
        const uint32_t* class_totals
        int n_rows
        int n_classes
        int weight
        int ones
        int safe_weight  # a side of this weight meets the limits on leaves, whatever its rows
        void* cells

    enum:
        MAX_SMALL_ROWS "FF_MAX_SMALL_ROWS"
        MAX_SMALL_WEIGHT "FF_MAX_SMALL_WEIGHT"
        MAX_KEY_LISTS "FF_MAX_KEY_LISTS"
        UNITS_PER_BIT "FF_UNITS_PER_BIT"
    const Tally ONE_ROW "FF_ONE_ROW"
    int weight_in "FF_WEIGHT_IN"(Tally)
    int rows_in "FF_ROWS_IN"(Tally)
    int high_half "FF_HIGH_HALF"(Tally)

    # With more than two classes in the table, these are in order of class.
    ctypedef struct SmallRows "FfSmallRows":
        Row rows[1]
        Tally tallies[1]

    ctypedef struct SmallNode "FfSmallNode":
        Key keys[1][1]  # lists of the rows' keys, each to be searched for a cut
        Tally lefts[1][1]  # what each key would send left as a cut; a search writes these
        int32_t class_ends[1]  # where each class's rows stop
        int32_t class_weights[1]
        SmallRows* own
        const double* n_log_n
        const int32_t* fixed_n_log_n  # of |n|, in UNITS_PER_BIT
        Tally total
        int n_classes  # that are present; 0 if the table has only two, which the tallies count
        int squares  # of the class weights
        int n_lists
        int min_rows

    # The cut at `keys[list][place]`. Its score is positive, and is only compared within a node.
    ctypedef struct SmallCut "FfSmallCut":
        double score
        int list
        int place
        bint is_perfect

    int lane_stride "FF_LANE_STRIDE"(int n_lanes)

    # A tally is a weight. In a table of two classes, it also has this many times the weight of class 1.
    const double CLASS_ONE "FF_CLASS_ONE"

    ctypedef struct RandomNode "FfRandomNode":
        double share[1]  # of the way from low to high, at which each lane is cut
        double low[1]  # of the known values
        double high[1]
        double threshold[1]
        double left[1]  # a tally or, in regression, the number of rows
        double score[1]  # 0 where a side is empty, and negative where the cut is forbidden
        const double* columns[1]  # each lane's values, by offset
        const double* tallies  # likewise; in regression, each is a row's moment
        CopiedRow* rows  # with more than two classes in the table, those of a class are adjacent
        uint8_t* sides  # for each row, a bit for each lane in which it goes left
        double* values  # by row and lane
        Totals total
        double class_weight  # of class 1 or, with many classes, of any one
        double squares  # of the class weights
        int n_rows
        int n_lanes
        int n_present  # of the classes

    enum:
        MAX_PRESORTED_OUTPUTS "FF_MAX_PRESORTED_OUTPUTS"

    # The same place in the order of each of a group's lanes. An entry is a key and a row's number.
    ctypedef struct LaneEntries "FfEntries":
        int32_t lanes[1]

    # What each lane's left side starts with, and the cuts that it may make.
    ctypedef struct LaneLimits "FfLaneLimits":
        double weight[1]
        double sums[1][1]  # by output and lane
        double first_cut[1]
        double last_cut[1]
        double min_weight

    # One group of a node.
    ctypedef struct LaneScan "FfLaneScan":
        const LaneEntries* entries
        const Moment* moments  # by output and number
        const double* sums  # by output
        Totals total
        int n_outputs
        int output_step  # among the moments
        double tolerance
        int n_rows
        int n_lanes
        # Each lane's monotonic constraint, if any has one. The rest is as in NodeStats.
        bint has_signs
        double signs[1]
        double centre
        double least_value
        double greatest_value
        double value_tolerance

    int32_t make_entry "FF_ENTRY"(Key key, int number)
    void partition_entries "ff_partition_entries"(
        const LaneEntries*, int n_rows, int n_left, const uint16_t* sides, int n_lanes, LaneEntries* copy
    )

    # A node's amounts in slots, as in NodeStats.
    ctypedef struct Slots "FfSlots":
        const double* weights
        const uint32_t* slots
        const double* amounts
        const double* totals
        int n_outputs
        int n

    # A node's many classes, and the rule that scores them.
    ctypedef struct Classes "FfClasses":
        const uint32_t* totals
        int n
        const double* n_log_n

    # One branch of a node, in TreeSHAP. A table has `n_rows` numbers, in whole vectors, for each point.
    ctypedef struct Edge "FfEdge":
        int n_points
        int n_rows
        double branch
        double share
        const double* branches
        const double* earlier_states
        double* states
        double follow[MAX_POINTS]
        double stray[MAX_POINTS]
        double follow_gain[MAX_POINTS]
        double stray_gain[MAX_POINTS]

    # Another column on the path to an edge: its table of ratios, and the credits of the two columns together.
    ctypedef struct Pair "FfPair":
        const double* ratios
        double* credits

    ctypedef struct Kernels "FfKernels":
        Parts (*partition)(const Key*, int, Key, Row*, LabelCount*, uint32_t*) noexcept nogil
        int (*pick)(const Key*, int, const Bins*, uint32_t*) noexcept nogil
        void (*sum_left_labels)(Key*, const LabelCount*, int, Key, uint32_t*) noexcept nogil
        int (*pick_side)(Key*, const LabelCount*, int, Key, bint, LabelCount*) noexcept nogil
        Moment (*sum_left_moments)(Key*, const Moment*, int, Key) noexcept nogil
        void (*find_ranges)(FeatureLanes*) noexcept nogil
        void (*cut_moments)(FeatureLanes*, const Moment*, Totals) noexcept nogil
        void (*cut_classes)(FeatureLanes*, const LabelCount*, const uint32_t*, int, double) noexcept nogil
        bint (*sort_short)(const Item*, int, Item* sorted) noexcept nogil  # unless they are too many
        Span (*find_span)(Key*, int) noexcept nogil
        void (*pair_two_classes)(const Key*, const LabelCount*, int, Cuts*) noexcept nogil
        void (*pair_classes)(const Key*, const LabelCount*, int, const Classes*, Cuts*) noexcept nogil
        void (*pair_moments)(const Key*, const Moment*, int, Cuts*) noexcept nogil
        void (*pair_slots)(const Key*, int, const Slots*, Cuts*) noexcept nogil
        void (*count_labels)(
            const Key*, const LabelCount*, int, Span, const Classes*, void*, Cuts*
        ) noexcept nogil
        void (*bin_labels)(const Key*, const LabelCount*, int, double, Bins*, Cuts*) noexcept nogil
        void (*bin_moments)(const Key*, const Moment*, int, Bins*, Cuts*) noexcept nogil
        bint (*mark_promising_bins)(Bins*, Totals, const double*, double) noexcept nogil
        void (*scan_lanes)(const LaneScan*, const LaneLimits*, double* scores, double* cuts) noexcept nogil
        void (*across_moments)(FeatureLanes*, const Moment*, Totals, double) noexcept nogil
        double (*score_sums)(Cuts*, Totals) noexcept nogil
        double (*score_squares)(Cuts*, double) noexcept nogil
        Key (*lowest_key)(const Cuts*, double) noexcept nogil
        int (*pick_cuts)(const Cuts*, double, uint32_t*) noexcept nogil
        void (*screen_two_classes)(const ScreenedNode*, Screen*) noexcept nogil
        void (*screen_many_classes)(const ScreenedNode*, Screen**, int) noexcept nogil
        int (*list_screened_bins)(const Screen*, float, int32_t*) noexcept nogil
        Key (*partition_small)(const Key*, int, Key, SmallRows*, SmallRows*, Row*) noexcept nogil
        # These replace the cut if a list has a better one, and say so. The first list wins a tie.
        bint (*search_small_gini)(SmallNode*, SmallCut*) noexcept nogil
        bint (*search_small_entropy)(SmallNode*, SmallCut*) noexcept nogil
        bint (*draw_thresholds)(RandomNode*) noexcept nogil  # and say whether any lane's known values vary
        void (*score_random_two)(RandomNode*) noexcept nogil
        void (*score_random_many)(RandomNode*) noexcept nogil  # and weigh the classes
        void (*score_random_moments)(RandomNode*) noexcept nogil
        int (*partition_random)(RandomNode*, const uint8_t* sides, int lane) noexcept nogil
        void (*descend_edge)(const Edge*, const double*, double*) noexcept nogil
        void (*credit_edge)(
            const Edge*, const double*, double, double*, const double*, double*
        ) noexcept nogil
        void (*add_gains)(const Edge*, const double*, const double*, double*) noexcept nogil
        void (*credit_pairs)(const Edge*, const double*, double, const Pair*, int, int64_t) noexcept nogil


cdef enum InstructionSet:
    PORTABLE
    AVX2
    AVX512


cdef Kernels kernels
cdef int instruction_set


cdef inline Classes classes_of(const NodeStats* node) noexcept nogil:
    return Classes(totals=node.class_totals, n=node.n_slots, n_log_n=node.n_log_n)
