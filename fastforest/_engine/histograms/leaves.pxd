# cython: boundscheck=False, wraparound=False, cdivision=True
"""Splitting a leaf: its test, its children, their histograms, and their places in the queue."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport Column
from fastforest._engine.grow.growth cimport (
    BuildNode, OpenNode, Segment, add_to_queue, nodes_of, threshold_between
)
from fastforest._engine.histograms.kernels cimport Bin, CutRule, less, newton_step
from fastforest._engine.histograms.search cimport begin_search, take_step
from fastforest._engine.histograms.state cimport (
    Candidate, Cut, Loop, candidates_of, column_of, count_of, hessian_of
)
from fastforest._engine.level_tests cimport LEVEL_ORDER, make_test
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, append, extend


cdef enum:
    # Beyond this, waiting nodes give up their histograms, and both their children are filled from rows.
    HISTOGRAM_BYTES = 1 << 28


cdef inline int add_nodes(Loop* loop, int count) noexcept nogil:
    cdef bint has_memory = (
        extend(&loop.grower.nodes, count, sizeof(BuildNode)) != NULL
        and extend(&loop.candidates, count, sizeof(Candidate)) != NULL
        and extend(loop.parts, count * loop.n_parts, sizeof(Segment)) != NULL
    )
    return 0 if has_memory else -1


cdef inline void open_node(
    Loop* loop, int index, Bin total, int first_row, const BuildNode* limits
) noexcept nogil:
    """Describe a leaf. Its segment counts the rows of all slices, and its `lower_row` names its parts."""
    cdef BuildNode* node = &nodes_of(loop.grower)[index]
    cdef Candidate* candidate = &candidates_of(loop)[index]
    cdef CutRule rule = loop.rule
    node.least_value = rule.least_value = limits.least_value if limits else -INFINITY
    node.greatest_value = rule.greatest_value = limits.greatest_value if limits else INFINITY
    node.segment = Segment(start=first_row, stop=first_row + count_of(loop, total))
    node.child, node.test, node.lower_row, node.upper_row = 0, 0, index, 0
    node.value = newton_step(total.gradient, hessian_of(loop, total), &rule)
    candidate.total, candidate.bins, candidate.gain = total, NULL, 0
    candidate.depth = candidate.passed_views = 0


cdef inline bint may_split(const Loop* loop, int index) noexcept nogil:
    cdef const Candidate* node = &candidates_of(loop)[index]
    cdef const Config* config = loop.grower.config
    cdef bint has_room = not config.max_leaves or (loop.candidates.size + 1) // 2 < config.max_leaves
    cdef bint is_heavy = hessian_of(loop, node.total) >= 2.0 * loop.least_hessian
    cdef bint is_large = count_of(loop, node.total) >= config.min_split_rows
    return has_room and is_heavy and is_large and node.depth < config.max_depth


cdef inline int give_histogram(Loop* loop, int index) noexcept nogil:
    """Histograms are kept for later trees, since fresh memory costs page faults."""
    cdef Candidate* node = &candidates_of(loop)[index]
    if loop.spare_bins.size:
        loop.spare_bins.size -= 1
        node.bins = (<Bin**>loop.spare_bins.data)[loop.spare_bins.size]
    else:
        node.bins = <Bin*>malloc((loop.layout.n_bins + 1) * sizeof(Bin))
    loop.n_histograms += node.bins != NULL
    return 0 if node.bins else -1


cdef inline void drop_histogram(Loop* loop, int index) noexcept nogil:
    cdef Candidate* node = &candidates_of(loop)[index]
    loop.n_histograms -= node.bins != NULL
    if node.bins and append(&loop.spare_bins, &node.bins, 1, sizeof(Bin*)):
        free(node.bins)
    node.bins = NULL


cdef inline int search_nodes(Loop* loop, int partitioned, int filled, int derived) noexcept nogil:
    begin_search(loop, &loop.searches[0], filled, may_split(loop, filled))
    begin_search(loop, &loop.searches[1], derived, derived >= 0 and may_split(loop, derived))
    if not (loop.searches[0].may_split or loop.searches[1].may_split):
        return take_step(loop, partitioned, -1, -1)
    return give_histogram(loop, filled) or take_step(loop, partitioned, filled, derived)


cdef inline int enqueue(Loop* loop, int index) noexcept nogil:
    cdef double gain = candidates_of(loop)[index].gain
    if not gain or loop.n_histograms * loop.layout.n_bins * sizeof(Bin) > HISTOGRAM_BYTES:
        drop_histogram(loop, index)
    if not gain:
        return 0
    # With no limit on leaves, the latest node goes first, so that few histograms wait.
    gain = gain if loop.grower.config.max_leaves else (index + 1) // 2
    return add_to_queue(&loop.queue, OpenNode(index=index, depth=0, n_left=0, passed_views=0, gain=gain))


cdef inline void write_test(const Loop* loop, Cut* cut, BuildNode* node) noexcept nogil:
    cdef const Column* column = column_of(loop, cut.feature)
    cdef int n_met = loop.grower.orderings[cut.feature.position].column.n_values
    cdef const double* least = column.least_values if column.least_values else column.values
    node.test = <uint32_t>cut.feature.position << FLAG_BITS | IS_INNER
    if cut.saw_missing:
        node.test |= MET_MISSING | (0 if cut.missing_left else MISSING_GOES_RIGHT)
    if column.n_levels:  # Levels that the node lacks are shared out as numbers would be.
        cut.lower = n_met if cut.upper == n_met else (cut.lower + cut.upper) // 2
        node.payload = make_test(LEVEL_ORDER, cut.lower)
        return
    cdef double upper = least[cut.upper] if cut.upper < column.n_values else NAN
    cdef double threshold = threshold_between(column.values[cut.lower], upper)
    cdef int middle
    # Rows that are out of the bag are routed by their bins, so the threshold must lie between two.
    if loop.n_parts > loop.n_slices:
        while cut.upper - cut.lower > 1:
            middle = (cut.lower + cut.upper) // 2
            if column.values[middle] <= threshold:
                cut.lower = middle
            else:
                cut.upper = middle
        if cut.upper < column.n_values and least[cut.upper] <= threshold:
            threshold = threshold_between(column.values[cut.lower], least[cut.upper])
    node.payload.threshold = threshold


cdef inline int split(Loop* loop, int index) noexcept nogil:
    """Give a node its children, and queue those that can be split in turn."""
    cdef int left = loop.candidates.size, side
    if add_nodes(loop, 2):
        return -1
    cdef BuildNode* node = &nodes_of(loop.grower)[index]
    cdef BuildNode* children = &nodes_of(loop.grower)[left]
    cdef Candidate* parent = &candidates_of(loop)[index]
    cdef Candidate* pair = &candidates_of(loop)[left]
    write_test(loop, &parent.cut, node)
    node.child, node.gain = left, parent.gain
    open_node(loop, left, parent.cut.left, node.segment.start, node)
    open_node(loop, left + 1, less(parent.total, parent.cut.left), children[0].segment.stop, node)
    for side in range(2):
        pair[side].depth, pair[side].passed_views = parent.depth + 1, parent.passed_views
    cdef int direction = loop.monotonic_cst[parent.cut.feature.position] if loop.monotonic_cst else 0
    if direction:
        middle = (children[0].value + children[1].value) / 2
        children[direction < 0].greatest_value = children[direction > 0].least_value = middle
    cdef int smaller = count_of(loop, pair[0].total) > count_of(loop, pair[1].total), larger = 1 - smaller
    pair[larger].bins, parent.bins = parent.bins, NULL
    if pair[larger].bins:
        status = search_nodes(loop, index, left + smaller, left + larger)
    else:
        status = search_nodes(loop, index, left + smaller, -1) or search_nodes(loop, -1, left + larger, -1)
    return status or enqueue(loop, left) or enqueue(loop, left + 1)
