# cython: boundscheck=False, wraparound=False, cdivision=True
"""The vector kernels in use. Only the splitter includes them: each module would get its own choice."""

from libc.stdint cimport uint32_t

from fastforest._engine.data.types cimport (
    Bins, Cuts, FeatureLanes, Key, LabelCount, Moment, NodeStats, Parts, Row, Span
)
from fastforest._engine.search.presorted_types cimport ScanLanes
from fastforest._engine.search.random_nodes cimport RandomKernels
from fastforest._engine.search.screens cimport ScreenKernels
from fastforest._engine.search.small_nodes cimport SmallKernels


cdef extern from "vector.h" nogil:
    enum:
        MAX_RANDOM_ROWS "FF_MAX_RANDOM_ROWS"

    # A small node's values for several features, by row and lane, and each feature's random cut.
    ctypedef struct RandomLanes "FfRandomLanes":
        double values[1][1]
        double low[1]  # NaN if a value is missing
        double high[1]
        double threshold[1]
        double weight[1]  # on the left
        double score[1]
        int n_rows
        int n_lanes

    const RandomKernels* random_kernels "ff_random_kernels"  # by instruction set

    # A node's many classes, and the rule that scores them.
    ctypedef struct Classes "FfClasses":
        const uint32_t* totals
        int n
        const double* n_log_n

    ctypedef struct Kernels "FfKernels":
        Parts (*partition)(const Key*, int, Key, Row*, LabelCount*, uint32_t*) noexcept nogil
        int (*pick)(const Key*, int, const Bins*, uint32_t*) noexcept nogil
        void (*sum_left_labels)(Key*, const LabelCount*, int, Key, uint32_t*) noexcept nogil
        int (*pick_side)(Key*, const LabelCount*, int, Key, bint, LabelCount*) noexcept nogil
        Moment (*sum_left_moments)(Key*, const Moment*, int, Key) noexcept nogil
        void (*find_ranges)(RandomLanes*) noexcept nogil
        void (*cut_moments)(RandomLanes*, const Moment*, const LabelCount*, Moment, double) noexcept nogil
        void (*cut_classes)(RandomLanes*, const LabelCount*, const uint32_t*, int, double) noexcept nogil
        Span (*find_span)(Key*, int) noexcept nogil
        void (*pair_two_classes)(const Key*, const LabelCount*, int, Cuts*) noexcept nogil
        void (*pair_classes)(const Key*, const LabelCount*, int, const Classes*, Cuts*) noexcept nogil
        void (*pair_moments)(const Key*, const Moment*, int, Cuts*) noexcept nogil
        void (*count_labels)(
            const Key*, const LabelCount*, int, Span, const Classes*, void*, Cuts*
        ) noexcept nogil
        void (*bin_labels)(const Key*, const LabelCount*, int, double, Bins*, Cuts*) noexcept nogil
        void (*bin_moments)(const Key*, const Moment*, int, Bins*, Cuts*) noexcept nogil
        bint (*mark_promising_bins)(Bins*, Moment, double, const double*, double) noexcept nogil
        ScanLanes scan_lanes
        void (*across_moments)(FeatureLanes*, const Moment*, Moment, double, const double*) noexcept nogil
        void (*across_classes)(FeatureLanes*, const LabelCount*, const Classes*, double) noexcept nogil
        double (*score_sums)(Cuts*, Moment, double) noexcept nogil
        double (*score_squares)(Cuts*, double) noexcept nogil
        Key (*lowest_key)(const Cuts*, double) noexcept nogil
        ScreenKernels screen
        int (*pick_cuts)(const Cuts*, double, uint32_t*) noexcept nogil
        SmallKernels small_nodes

    Kernels kernels "ff_kernels"
    const Kernels* instruction_sets "ff_instruction_sets"
    int count_instruction_sets "ff_count_instruction_sets"()


cdef inline Classes classes_of(const NodeStats* node) noexcept nogil:
    return Classes(totals=node.class_totals, n=node.n_slots, n_log_n=node.n_log_n)
