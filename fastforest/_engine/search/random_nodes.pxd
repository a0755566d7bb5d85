# cython: boundscheck=False, wraparound=False, cdivision=True
"""A node of a random subtree, as its kernels see it."""

from libc.stdint cimport uint32_t

# A row's class in the high 16 bits, and in the low 16 its offset in the subtree's copy of the values.
ctypedef uint32_t CopiedRow


cdef extern from "random_nodes.h" nogil:
    int lane_stride "FF_LANE_STRIDE"(int n_lanes)

    ctypedef struct RandomNode "FfRandomNode":
        double low[1]  # of each lane's known values
        double high[1]
        double threshold[1]
        double left_weight[1]
        double score[1]
        const double* columns[1]  # each lane's values, by offset
        const double* weights  # likewise
        const CopiedRow* rows  # those of a class are adjacent
        double* values  # by row and lane; scoring spoils them
        double* weights_up_to  # the end of each class
        double weight
        double squares  # of the class weights
        int n_rows
        int n_lanes
        int n_classes

    ctypedef struct RandomKernels "FfRandomKernels":
        void (*read_values)(RandomNode*) noexcept nogil  # and find their ranges
        void (*score_thresholds)(RandomNode*) noexcept nogil  # and weigh the classes
