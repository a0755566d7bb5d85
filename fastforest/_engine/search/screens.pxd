# cython: boundscheck=False, wraparound=False, cdivision=True
"""What the screen strategy's kernels read and write."""

from libc.stdint cimport int32_t, uint32_t

from fastforest._engine.data.types cimport LabelCount, Row


cdef extern from "screens.h" nogil:
    enum:
        SCREEN_BINS "FF_SCREEN_BINS"
        SCREENED_TOGETHER "FF_SCREENED_TOGETHER"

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
        float reached  # by some cut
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
        void* cells

    ctypedef struct ScreenKernels "FfScreenKernels":
        void (*two_classes)(const ScreenedNode*, Screen*) noexcept nogil
        void (*many_classes)(const ScreenedNode*, Screen**, int) noexcept nogil
        int (*list_bins)(const Screen*, float, int32_t*) noexcept nogil
