from libc.stdint cimport uint8_t

from fastforest._engine.data.types cimport (
    Best, Column, Key, LabelCount, Moment, NodeStats, Parts, Row, Workspace
)
from fastforest._engine.search.presorted_types cimport ScanLanes
from fastforest._engine.search.random_nodes cimport RandomKernels
from fastforest._engine.search.screens cimport Screen
from fastforest._engine.search.small_nodes cimport SmallKernels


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


cdef Best search_keys(Workspace* space, const NodeStats* node, double floor) noexcept nogil
cdef int instruction_set() noexcept nogil
cdef Outcome search_feature(
    Workspace* space, const NodeStats* node, const Column* column, int feature, bint at_random, double floor,
    Split* split,
) noexcept nogil
cdef bint goes_across_features(const NodeStats* node, int n_features) noexcept nogil
cdef ScanLanes presorted_scan(bint pays) noexcept nogil
cdef bint split_pair(const NodeStats* node, const Column* column, int feature, Split* split) noexcept nogil
cdef Outcome search_features(
    Workspace* space, const NodeStats* node, const Column** columns, const int* features, int n_features,
    double floor, Split* split,
) noexcept nogil
cdef bint goes_by_screen(const NodeStats* node) noexcept nogil
cdef double screen_features(
    Workspace* space, const NodeStats* node, const Column** columns, int n_columns, Screen* screens
) noexcept nogil
cdef Outcome search_screened(
    Workspace* space, const NodeStats* node, const Column* column, const Screen* screen, int feature,
    double floor, Split* split,
) noexcept nogil
cdef const SmallKernels* small_node_kernels() noexcept nogil
cdef const RandomKernels* random_subtree_kernels() noexcept nogil
cdef bint cuts_across_features(const NodeStats* node) noexcept nogil
cdef Outcome search_random_features(
    Workspace* space, const NodeStats* node, const Column* columns, const int* features, int n_features,
    double floor, Split* split,
) noexcept nogil
cdef Parts partition_rows(
    Workspace* space, const NodeStats* node, const Column* column, const Split* split, Row* rows,
    LabelCount* label_counts
) noexcept nogil
