# cython: cdivision=True
"""The memory of a presorted subtree, as `presorted.pxd` and its kernels see it."""

from libc.stdint cimport int32_t, uint8_t, uint16_t

from fastforest._engine.data.types cimport FEATURE_LANES, Key, Moment


cdef extern from "presorted.h" nogil:
    # The same place in the order of each of a group's lanes. An entry is a key and a row's number.
    ctypedef struct Entries "FfEntries":
        int32_t lanes[1]

    # What each lane's left side starts with, and the cuts that it may make.
    ctypedef struct LaneLimits "FfLaneLimits":
        double weight[1]
        double sum[1]
        double first_cut[1]
        double last_cut[1]
        double min_weight

    # One group of a node.
    ctypedef struct LaneScan "FfLaneScan":
        const Entries* entries
        const Moment* moments
        Moment total
        double tolerance
        int n_rows
        int n_lanes

    int32_t make_entry "FF_ENTRY"(Key key, int number)
    void part_entries "ff_part_entries"(
        const Entries* entries, int n_rows, int n_left, const uint16_t* sides, int n_lanes, Entries* parted
    )

ctypedef void (*ScanLanes)(const LaneScan*, const LaneLimits*, double* scores, double* cuts) noexcept nogil


cdef enum:
    # An entry has 15 bits for a key, of which this is the last, and as many for a number.
    MISSING_KEY = (1 << 15) - 1
    MAX_PRESORTED_ROWS = MISSING_KEY


# A node of several rows that has yet to be described.
cdef struct Waiting:
    int index  # of its BuildNode
    int depth


cdef struct Presorted:
    int most_rows  # 0 if this fit has no use for the strategy
    int n_lanes
    int* features  # by lane
    int* lanes  # by feature; -1 if it has none
    ScanLanes scan_lanes
    Entries* memory  # two copies of every group: a node's children are written to the other
    int start  # the subtree's range of the tree's rows
    int stop
    bint has_missing
    uint16_t* numbers  # a row's is its place at the subtree's root; they ascend within a node
    double* targets  # by number
    Waiting* waiting

    # The node in hand.
    Entries* entries  # of its first group
    Entries* parted
    double* scores  # by lane; -DBL_MAX if no cut is allowed
    double* cuts  # by lane: the entries before its best cut
    uint8_t* missing_left  # by lane
    uint16_t* sides  # by number: the size of Entries if the row goes left, or else 0


cdef inline int count_groups(int n_lanes) noexcept nogil:
    return (n_lanes + FEATURE_LANES - 1) // FEATURE_LANES
