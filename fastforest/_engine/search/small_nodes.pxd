# cython: boundscheck=False, wraparound=False, cdivision=True
"""A node of a small subtree, as its kernels see it."""

from libc.stdint cimport int32_t, uint32_t

from fastforest._engine.data.types cimport Key, Row

# A label count whose draws fit one byte, with a number of rows in the next. A sum of tallies is a tally,
# though its high half means something only where there are two classes.
ctypedef uint32_t Tally


cdef extern from "small_nodes.h" nogil:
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

    ctypedef struct SmallKernels "FfSmallKernels":
        Key (*part)(const Key*, int, Key, SmallRows*, SmallRows*, Row*) noexcept nogil
        bint (*search_gini)(SmallNode*, SmallCut*) noexcept nogil
        bint (*search_entropy)(SmallNode*, SmallCut*) noexcept nogil
