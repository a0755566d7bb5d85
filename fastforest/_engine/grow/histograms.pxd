# cython: boundscheck=False, wraparound=False, cdivision=True
"""Histograms of gradients, handed down: the larger child's is the parent's less its sibling's.

They cover the features whose ranks fit a byte. The others are searched from the node's rows.
"""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastforest._engine.data.types cimport Bin, Column
from fastforest._engine.grow.growth cimport SHARED_WORK, BuildNode, Segment, TreeGrower
from fastforest._engine.nodes cimport append
from fastforest._engine.parallel cimport run_tasks
from fastforest._splitter cimport fill_bins, subtract_bins


cdef enum:
    # A smaller node is quicker to search from its rows.
    MIN_HISTOGRAM_ROWS = 64
    # The most memory that the histograms of waiting nodes may take.
    HISTOGRAM_BYTES = 1 << 28
    # A pass over the rows fills about this many bins, which the L1 cache holds, of up to MAX_FILLED features.
    BINS_PER_PASS = 1024


cdef extern from "shapes.h":
    enum: MAX_FILLED "FF_MAX_FILLED"


cdef struct Filling:
    const TreeGrower* grower
    Segment segment
    Bin* bins
    Bin* parent_bins  # to subtract them from, or NULL
    int n_groups


cdef inline const Column* fixed_column(const TreeGrower* grower, int feature) noexcept nogil:
    """The ranks that the feature has throughout the tree, or NULL."""
    if not grower.config.columns[feature].n_levels:
        return &grower.config.columns[feature]
    return &grower.orderings[feature].column if grower.orderings[feature].codes else NULL


cdef inline Bin* allocate_bins(Py_ssize_t n_bins) noexcept nogil:
    """No bin may straddle two cache lines. The block's own address lies just before the first."""
    cdef void* block = malloc((n_bins + 2) * sizeof(Bin))
    if block == NULL:
        return NULL
    cdef Bin* bins = <Bin*>((<size_t>block // sizeof(Bin) + 2) * sizeof(Bin))
    (<void**>bins - 1)[0] = block
    return bins


cdef inline void free_bins(Bin* bins) noexcept nogil:
    free((<void**>bins - 1)[0])


cdef inline void free_spare_histograms(TreeGrower* grower) noexcept nogil:
    while grower.spare_histograms.size:
        grower.spare_histograms.size -= 1
        free_bins((<Bin**>grower.spare_histograms.data)[grower.spare_histograms.size])


cdef inline void lay_out_histograms(TreeGrower* grower) noexcept nogil:
    cdef const Column* column
    cdef Py_ssize_t earlier_bins = grower.n_bins
    cdef int feature
    grower.n_bins = grower.n_binned = 0
    for feature in range(grower.config.n_features):
        column = fixed_column(grower, feature)
        grower.first_bins[feature] = -1
        if column and column.rank_bytes == 1 and not column.is_sparse and not grower.config.random_thresholds:
            grower.first_bins[feature] = grower.n_bins
            grower.binned_features[grower.n_binned] = feature
            grower.n_bins += column.n_values + 1
            grower.n_binned += 1
            if grower.n_binned == 1:
                grower.scratch.n_first_bins = grower.n_bins
    grower.scratch.all_binned = grower.n_binned == grower.config.n_features
    if grower.n_bins != earlier_bins:
        free_spare_histograms(grower)


cdef inline void fill_features(const Filling* filling, int first, int n_features) noexcept nogil:
    cdef const TreeGrower* grower = filling.grower
    cdef const uint8_t* ranks[MAX_FILLED]
    cdef Bin* bins[MAX_FILLED]
    cdef Segment segment = filling.segment
    cdef int f
    for f in range(n_features):
        ranks[f] = <uint8_t*>fixed_column(grower, grower.binned_features[first + f]).ranks
        bins[f] = filling.bins + grower.first_bins[grower.binned_features[first + f]]
    cdef int last = grower.binned_features[first + n_features - 1]
    cdef Py_ssize_t n_bins = bins[n_features - 1] - bins[0] + fixed_column(grower, last).n_values + 1
    memset(bins[0], 0, n_bins * sizeof(Bin))
    fill_bins(
        ranks, bins, n_features, grower.config.gradients, grower.rows + segment.start,
        segment.stop - segment.start
    )
    if filling.parent_bins:
        subtract_bins(filling.parent_bins + (bins[0] - filling.bins), bins[0], n_bins)


cdef inline int fill_group(void* context, int index, int _thread) noexcept nogil:
    cdef const Filling* filling = <Filling*>context
    cdef Py_ssize_t n_binned = filling.grower.n_binned
    cdef int first = index * n_binned // filling.n_groups
    fill_features(filling, first, (index + 1) * n_binned // filling.n_groups - first)
    return 0


cdef inline int give_histogram(TreeGrower* grower, BuildNode* node, Bin* parent_bins) noexcept nogil:
    """Fill a histogram for the node, if there is room, and take it from any parent's. Return -1 to stop."""
    if grower.n_bins == 0 or (grower.n_histograms + 1) * grower.n_bins * sizeof(Bin) > HISTOGRAM_BYTES:
        return 0
    if grower.spare_histograms.size:
        grower.spare_histograms.size -= 1
        node.histogram = (<Bin**>grower.spare_histograms.data)[grower.spare_histograms.size]
    else:
        node.histogram = allocate_bins(grower.n_bins)
    if node.histogram == NULL:
        return -1
    grower.n_histograms += 1
    cdef Py_ssize_t work = <Py_ssize_t>(node.segment.stop - node.segment.start) * grower.n_binned
    cdef int n_threads = min(grower.n_spaces, grower.n_binned) if 2 * work >= SHARED_WORK else 1
    cdef int n_passes = max((grower.n_binned - 1) // MAX_FILLED, (grower.n_bins - 1) // BINS_PER_PASS) + 1
    cdef int n_groups = min(n_threads * ((n_passes - 1) // n_threads + 1), grower.n_binned)
    cdef Filling filling = Filling(
        grower=grower, segment=node.segment, bins=node.histogram, parent_bins=parent_bins, n_groups=n_groups
    )
    return run_tasks(grower.watch, fill_group, &filling, n_groups, n_threads)


cdef inline void drop_histogram(TreeGrower* grower, BuildNode* node) noexcept nogil:
    grower.n_histograms -= node.histogram != NULL
    if node.histogram and append(&grower.spare_histograms, &node.histogram, 1, sizeof(Bin*)):
        free_bins(node.histogram)
    node.histogram = NULL


cdef inline int pass_on_histogram(TreeGrower* grower, BuildNode* parent, BuildNode* children) noexcept nogil:
    cdef int left_rows = children[0].segment.stop - children[0].segment.start
    cdef int right_rows = children[1].segment.stop - children[1].segment.start
    cdef BuildNode* smaller = children + (left_rows > right_rows)
    cdef BuildNode* larger = children + (left_rows <= right_rows)
    if max(left_rows, right_rows) >= max(<int>MIN_HISTOGRAM_ROWS, grower.config.min_split_rows):
        if give_histogram(grower, smaller, parent.histogram):
            return -1
    if smaller.histogram:
        larger.histogram, parent.histogram = parent.histogram, NULL
    return 0
