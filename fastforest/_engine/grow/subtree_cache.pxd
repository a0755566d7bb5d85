# cython: boundscheck=False, wraparound=False, cdivision=True
"""A subtree grown from a copy of its own rows.

Deep in a tree, a node's rows lie far apart in a large table, and each rank read is a cache miss. Once they
are few enough, the grower copies them together, numbers them from zero, and reads that cache instead.
A small cache may be filled from a large one.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport PADDING, Column, Row, bit_length
from fastforest._engine.grow.growth cimport (
    RANDOM_SUBTREE, BuildNode, OpenNode, Segment, SubtreeCache, TreeGrower, nodes_of
)


ctypedef fused Word:
    uint8_t
    uint16_t
    uint32_t
    double


cdef inline void copy_rows(
    const Word* table, Py_ssize_t width, const Row* rows, Py_ssize_t n_rows, Word* copy
) noexcept nogil:
    cdef Py_ssize_t i, place
    for place in range(width):
        for i in range(n_rows):
            copy[i * width + place] = table[rows[i] * width + place]


cdef inline uint32_t* move_ranks(Column* column, const Row* rows, int n_rows, uint32_t* ranks) noexcept nogil:
    """Return the end of the copy."""
    if column.rank_bytes == 1:
        copy_rows(<const uint8_t*>column.ranks, 1, rows, n_rows, <uint8_t*>ranks)
    elif column.rank_bytes == 2:
        copy_rows(<const uint16_t*>column.ranks, 1, rows, n_rows, <uint16_t*>ranks)
    else:
        copy_rows(<const uint32_t*>column.ranks, 1, rows, n_rows, <uint32_t*>ranks)
    column.ranks = ranks
    return ranks + (n_rows * column.rank_bytes + 3) // 4


cdef inline void enter_cache(TreeGrower* grower, SubtreeCache* cache, Segment segment) noexcept nogil:
    cdef const Config* whole = grower.config
    cdef Row* rows = grower.rows + segment.start
    cdef int n_rows = segment.stop - segment.start, feature, i
    cdef uint32_t* ranks = cache.ranks
    cdef Column* column
    for feature in range(whole.n_features):
        column = &cache.columns[feature]
        column[0] = whole.columns[feature]
        if column.n_levels:
            cache.orderings[feature] = grower.orderings[feature]
            column = &cache.orderings[feature].column
        ranks = move_ranks(column, rows, n_rows, ranks)
    cache.config = whole[0]
    cache.config.columns = cache.columns
    if whole.targets:
        copy_rows(whole.targets, whole.n_outputs, rows, n_rows, <double*>cache.targets)
        cache.config.targets = <double*>cache.targets
    elif not grower.scratch.packs_labels:  # label counts carry their labels
        copy_rows(<const uint32_t*>whole.labels, 1, rows, n_rows, <uint32_t*>cache.targets)
        cache.config.labels = <int32_t*>cache.targets
    if whole.target_ranks:
        copy_rows(whole.target_ranks, whole.n_outputs, rows, n_rows, cache.target_ranks)
        cache.config.target_ranks = cache.target_ranks
    if whole.weights:
        copy_rows(whole.weights, 1, rows, n_rows, cache.weights)
        cache.config.weights = cache.weights
    # Kernels read a little past a node, where they must find rows of the cache.
    for i in range(n_rows + PADDING):
        cache.rows[i], rows[i] = rows[i], i if i < n_rows else 0

    cache.segment, cache.first_node = segment, grower.nodes.size
    cache.open_nodes_outside = grower.open_nodes.size
    cache.whole_config = whole
    grower.config = grower.scratch.config = &cache.config
    cache.whole_orderings, grower.orderings = grower.orderings, cache.orderings


cdef inline void leave_cache(TreeGrower* grower, SubtreeCache* cache) noexcept nogil:
    """Give the rows, and the nodes that were grown from them, the table's numbers."""
    cdef BuildNode* nodes = nodes_of(grower)
    cdef Row* rows = grower.rows + cache.segment.start
    cdef Py_ssize_t n_rows = cache.segment.stop - cache.segment.start, i
    for i in range(n_rows + PADDING):
        rows[i] = cache.rows[rows[i] if i < n_rows else i]
    for i in range(cache.first_node, grower.nodes.size):
        nodes[i].lower_row = cache.rows[nodes[i].lower_row]
        nodes[i].upper_row = cache.rows[nodes[i].upper_row]
    grower.config = grower.scratch.config = cache.whole_config
    grower.orderings = cache.whole_orderings
    cache.whole_config = NULL


cdef inline void consider_cache(TreeGrower* grower, const OpenNode* open_node) noexcept nogil:
    """Enter the smallest cache that holds a node which has just been split, if that will pay."""
    cdef const Config* config = grower.config
    cdef Segment segment = nodes_of(grower)[open_node.index].segment
    cdef int n_rows = segment.stop - segment.start, tier = 0
    while tier < grower.n_caches and n_rows > config.cache_rows[tier]:
        tier += 1
    if tier == grower.n_caches or grower.caches[tier].whole_config:
        return
    # Copying reads every feature once, and the subtree's searches should read more than that.
    cdef int n_unread = 3  # of the last levels
    if grower.subtree_strategy == RANDOM_SUBTREE:
        n_unread = max(bit_length(grower.most_subtree_rows), n_unread)
    cdef Py_ssize_t n_levels = min(bit_length(n_rows) - n_unread, config.max_depth - open_node.depth - 1)
    if n_levels * config.max_features > config.n_features:
        enter_cache(grower, &grower.caches[tier], segment)


cdef inline void leave_finished_caches(TreeGrower* grower) noexcept nogil:
    """To be called at each leaf."""
    cdef SubtreeCache* cache
    cdef int tier
    for tier in range(grower.n_caches):
        cache = &grower.caches[tier]
        if cache.whole_config and cache.open_nodes_outside == grower.open_nodes.size:
            leave_cache(grower, cache)
