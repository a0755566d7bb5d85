# cython: boundscheck=False, wraparound=False, cdivision=True
"""The node format, which every learner writes and the predictor reads."""

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset


cdef enum:
    # Node.test holds the feature above these flags.
    IS_INNER = 1
    MISSING_GOES_RIGHT = 2
    MET_MISSING = 4  # the direction was learned, and is not just that of the heavier child
    STOPS_MISSING = 8  # a row with no value gets this node's own answer
    BLENDS_MISSING = 16  # such a row goes down every branch, shared by the branches' weights
    FLAG_BITS = 5


# Where a leaf's values lie in the tree's SLOTS and VALUES. Those left out are zero.
cdef struct Entries:
    uint32_t first
    uint32_t count


cdef union Payload:
    double threshold  # of an inner node; `x <= threshold` goes left, unless it is a NaN of level_tests.pxd
    double value  # of a leaf, where the tree's width is 1
    Entries entries  # of any other leaf
    uint64_t bits


cdef struct Node:
    Payload payload
    uint32_t child  # the distance to the first child, which its siblings follow; 0 in a leaf
    uint32_t test


# A growable array.
cdef struct Array:
    void* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef enum:
    NODES
    IMPURITIES  # for each node, unless the tree has a rule for them
    ROWS  # for each node, or for each leaf where an inner node's are its children's added up
    WEIGHTS  # likewise
    SLOTS
    VALUES
    TESTS  # what level_tests.pxd describes
    INNER_VALUES  # a payload of values for each node, or none where those are the means of the leaves'
    STEP_ENDS  # for each node of a survival tree, where its steps end and the next node's begin
    STEP_TIMES  # ascending within a leaf
    STEP_HAZARDS
    SMALL_COUNTS  # most of ROWS and WEIGHTS, in a tree that was grown on whole weights: see node_stats.pxd
    N_ARRAYS


# How the impurities follow from the leaves.
cdef enum ImpurityRule:
    NO_RULE
    GINI_RULE
    ENTROPY_RULE
    VARIANCE_RULE


cdef struct TreeData:
    Array arrays[N_ARRAYS]
    Py_ssize_t n_features
    Py_ssize_t width
    ImpurityRule impurity_rule


cdef inline void* extend(Array* array, Py_ssize_t count, size_t item_bytes) noexcept nogil:
    """Add room for `count` items and return its address, or NULL if memory ran out."""
    cdef Py_ssize_t capacity = max(array.size + count, 2 * array.capacity, 1)
    cdef void* data
    if array.size + count > array.capacity or array.data == NULL:
        data = realloc(array.data, capacity * item_bytes)
        if data == NULL:
            return NULL
        array.data = data
        array.capacity = capacity
    array.size += count
    return <char*>array.data + (array.size - count) * item_bytes


cdef inline int append(Array* array, const void* items, Py_ssize_t count, size_t item_bytes) noexcept nogil:
    cdef void* room = extend(array, count, item_bytes)
    if room == NULL:
        return -1
    if count:
        memcpy(room, items, count * item_bytes)
    return 0


cdef inline void free_tree(TreeData* tree) noexcept nogil:
    cdef int array
    for array in range(N_ARRAYS):
        free(tree.arrays[array].data)
    memset(tree, 0, sizeof(TreeData))


cdef inline void add_values(const TreeData* tree, Payload payload, double share, double* sums) noexcept nogil:
    cdef const uint32_t* slots = <uint32_t*>tree.arrays[<int>SLOTS].data
    cdef const double* values = <double*>tree.arrays[<int>VALUES].data
    cdef size_t entry, first = payload.entries.first
    if tree.width == 1:
        sums[0] += share * payload.value
    else:
        for entry in range(first, first + payload.entries.count):
            sums[slots[entry]] += share * values[entry]
