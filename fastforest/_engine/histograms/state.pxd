# cython: boundscheck=False, wraparound=False, cdivision=True
"""The state of a tree that grows on histograms."""

from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t, uint64_t

from fastforest._engine.data.types cimport Column, Item, Row
from fastforest._engine.grow.growth cimport Segment, TreeGrower
from fastforest._engine.parallel cimport Crew
from fastforest._engine.histograms.kernels cimport Bin, CutRule
from fastforest._engine.histograms.layout cimport Feature, Layout
from fastforest._engine.nodes cimport Array


# A cut between two bins that hold rows. A category's bins are counted in the tree's order of its levels.
cdef struct Cut:
    const Feature* feature
    int lower
    int upper
    bint saw_missing
    bint missing_left
    Bin left


# What the loop knows of a node, beside its BuildNode. Gains and values are in the units of the bins.
cdef struct Candidate:
    Bin total
    Bin* bins  # running sums for each feature, or NULL
    double gain
    Cut cut
    int depth
    uint32_t passed_views  # a bit for each view that has passed its F test, here or at an ancestor


# A feature's best cut in one node. It fills a cache line, since its neighbour may be another thread's.
cdef struct Offer:
    double gain
    Cut cut
    double padding[2]


cdef enum Use:
    FORBIDDEN
    ALLOWED
    DRAWN


# The search of one node.
cdef struct Search:
    int node  # -1 for none
    bint may_split
    CutRule rule
    double floor  # its score with no split
    double tolerance
    uint64_t seed  # of its random thresholds
    uint8_t* uses  # by column, or NULL if all are drawn
    int* columns  # those that are allowed, as drawn
    int n_allowed
    int n_drawn
    Offer* offers  # by feature


# One thread's memory for a feature whose bins must be reordered, or made by sorting.
cdef struct Scratch:
    double* gains
    Bin* sums
    int* keys
    Item* items
    Item* spare_items


cdef struct Loop:
    TreeGrower* grower  # its nodes and orders of levels are written out as any tree's are
    const Layout* layout
    int instruction_set
    Py_ssize_t variant
    const int8_t* monotonic_cst
    Crew* crew

    # A slice is a range of the table's rows. All that a node needs of it is a histogram.
    int n_slices
    int n_parts  # twice as many if there are bags: the second half are the rows that are out of the bag
    Row* rows  # each slice's lie in its own range, by node, and ascend within one
    Row* spare_rows
    uint8_t* sides  # by row, for a cut of a feature whose ranks are not bytes
    Bin* entries  # each row's own sums
    Bin* slice_bins  # a histogram for each slice but the first
    Array* parts  # for each node and part, the Segment of `rows`

    # The gradients of the tree in hand, and its bag.
    bint is_curved
    const uint8_t* in_bag
    uint64_t bag_seed
    double* sizes  # by block: the sums of the gradients' sizes, and of the Hessians
    double scales[2]  # the powers of two that make integers of them
    Bin* totals  # by slice

    int hessian_bits
    CutRule rule
    int64_t least_rows
    int64_t least_hessian
    double least_gain
    double typical_gain  # that one row's noise gives

    uint8_t* in_pool  # by column, or NULL if the tree may use all
    Search searches[2]
    Scratch* scratch
    Array candidates
    Array queue
    Array spare_bins
    Py_ssize_t n_histograms

    # If the rows are on other machines, this brings a node's histogram from them. Otherwise NULL.
    int (*fetch)(void* leader, int node) noexcept nogil
    void* leader


cdef inline Candidate* candidates_of(const Loop* loop) noexcept nogil:
    return <Candidate*>loop.candidates.data


cdef inline Segment* parts_of(const Loop* loop, Py_ssize_t node) noexcept nogil:
    return <Segment*>loop.parts.data + node * loop.n_parts


cdef inline const Column* column_of(const Loop* loop, const Feature* feature) noexcept nogil:
    return &loop.grower.config.columns[feature.position]


cdef inline int64_t count_of(const Loop* loop, Bin bin) noexcept nogil:
    return bin.rest >> loop.hessian_bits


cdef inline double hessian_of(const Loop* loop, Bin bin) noexcept nogil:
    return bin.rest & loop.rule.hessian_mask
