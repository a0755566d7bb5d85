# cython: boundscheck=False, wraparound=False, cdivision=True
"""A node of a random subtree, as its kernels see it."""

from libc.stdint cimport uint8_t, uint32_t

# A row's class in the high 16 bits, and in the low 16 its offset in the subtree's copy of the values.
ctypedef uint32_t CopiedRow


cdef extern from "random_nodes.h" nogil:
    int lane_stride "FF_LANE_STRIDE"(int n_lanes)

    # A tally is a weight. In a table of two classes, it also has this many times the weight of class 1.
    const double CLASS_ONE "FF_CLASS_ONE"

    ctypedef struct RandomNode "FfRandomNode":
        double share[1]  # of the way from low to high, at which each lane is cut
        double low[1]  # of the known values
        double high[1]
        double threshold[1]
        double left[1]  # a tally
        double score[1]  # 0 where a side is empty
        const double* columns[1]  # each lane's values, by offset
        const double* tallies  # likewise
        CopiedRow* rows  # with more than two classes in the table, those of a class are adjacent
        uint8_t* sides  # for each row, a bit for each lane in which it goes left
        double* values  # by row and lane
        double weight
        double class_weight  # of class 1 or, with many classes, of any one
        double squares  # of the class weights
        int n_rows
        int n_lanes
        int n_classes

    ctypedef struct RandomKernels "FfRandomKernels":
        bint (*draw_thresholds)(RandomNode*) noexcept nogil  # and say whether any lane's known values vary
        void (*score_two_classes)(RandomNode*) noexcept nogil
        void (*score_many_classes)(RandomNode*) noexcept nogil  # and weigh the classes
        int (*part)(RandomNode*, const uint8_t* sides, int lane) noexcept nogil
