# cython: boundscheck=False, wraparound=False, cdivision=True
"""The one loop that grows all the nodes below a small one.

Most nodes are small, and choosing how to search one costs more than the search. A subtree makes that choice
once, and copies its rows to the form that its kernel is fastest on. The loop has the rules of growth. Its
draws and nodes come in the builder's order, so the tree is the same.

A kernel is five functions. It names them in its call, so the C compiler makes a copy of the loop for each.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t
from libc.string cimport memcpy

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.config cimport Config, Views, count_views, views_of
from fastforest._engine.data.random cimport next_bits
from fastforest._engine.data.types cimport Inlined, Moment, NodeStats, half_deviance
from fastforest._engine.grow.eligibility cimport record
from fastforest._engine.grow.growth cimport (
    BuildNode, TreeGrower, add_children, draw_another_feature, draw_features, gains_enough, is_monotonic_in,
    keep_watch, limit_children, may_split, nodes_of
)


cdef enum:
    # A larger subtree leaves fewer levels to slower strategies, but outgrows a core's own cache.
    SUBTREE_BYTES = 1 << 21
    LINE_BYTES = 64


# A node that has yet to be searched.
cdef struct Pending:
    uint32_t index  # of its BuildNode
    int depth
    # For the kernel's own use: the sum of its rows' label counts, and its list of them.
    int64_t tally
    void* rows


# What the loop shares with a kernel. It is the first member of the kernel's own struct.
cdef struct Subtree:
    TreeGrower* grower
    NodeStats* stats  # the root's, and then those of the node in hand, if the kernel keeps them
    char* free_memory
    bint has_cut
    bint any_varies  # among the features searched so far
    double middle  # of the children's values, after a partition under a monotonic constraint


# Take up a node, write its impurity and value, and say whether it is impure.
ctypedef bint (*Enter)(Subtree*, const Pending*, BuildNode*) noexcept nogil
# Keep the features' best cut, if it beats the best so far.
ctypedef void (*SearchFeatures)(Subtree*, const int* features, int n_features) noexcept nogil
# Write the node's test, and divide its rows and tally between the children. Return the left's rows, or -1.
ctypedef int (*Partition)(Subtree*, BuildNode*, Pending* left, Pending* right) noexcept nogil
# Write a child's weight, and its value if it is pure. Say whether it is known to be.
ctypedef bint (*DescribeChild)(Subtree*, const Pending*, BuildNode*) noexcept nogil
# Put a leaf's rows in their places among the tree's.
ctypedef void (*ReturnRows)(Subtree*, const Pending*, BuildNode*) noexcept nogil


cdef inline Subtree start_subtree(TreeGrower* grower, NodeStats* stats) noexcept nogil:
    return Subtree(grower, stats, <char*>grower.subtree_memory, False, False, 0)


cdef inline void* take_memory(Subtree* subtree, size_t size) noexcept nogil:
    """Whole cache lines, of which there is one to spare after the block."""
    cdef char* block = <char*>((<size_t>subtree.free_memory + LINE_BYTES - 1) // LINE_BYTES * LINE_BYTES)
    subtree.free_memory = block + size + LINE_BYTES
    return block


cdef inline Py_ssize_t count_fitting_rows(Py_ssize_t row_bytes, Py_ssize_t other_bytes) noexcept nogil:
    """The rows that a subtree's memory has room for. Up to 16 blocks may be taken."""
    return max(SUBTREE_BYTES - 32 * LINE_BYTES - other_bytes, 0) // (row_bytes + <Py_ssize_t>sizeof(Pending))


cdef inline Inlined draw_and_search(Subtree* subtree, SearchFeatures search) noexcept nogil:
    """Draw and search features as `find_split` does."""
    cdef TreeGrower* grower = subtree.grower
    cdef const Config* config = grower.config
    cdef Views views = config.plain_views
    cdef int n_drawn = config.max_features, column
    if config.random_thresholds:
        subtree.stats.seed = next_bits(&grower.stream)
    draw_features(grower, n_drawn)
    search(subtree, grower.features, n_drawn)
    while not subtree.any_varies and n_drawn < config.pool_size:
        search(subtree, draw_another_feature(grower, n_drawn), 1)
        n_drawn += 1
    if views.starts:
        for column in grower.features[:n_drawn]:
            if not is_monotonic_in(config, column):
                search(subtree, views_of(views, column), count_views(views, column))
    if grower.n_further_effects:
        search(subtree, grower.further_effects, grower.n_further_effects)


cdef inline Inlined grow_nodes(
    Subtree* subtree, Pending root, Enter enter, SearchFeatures search, Partition partition,
    DescribeChild describe_child, ReturnRows return_rows, int* status,
) noexcept nogil:
    """Grow depth first. The status is 0, or -1 if growth must stop."""
    cdef TreeGrower* grower = subtree.grower
    cdef const Config* config = grower.config
    cdef Py_ssize_t n_pending = 1, n_visited = 0, side
    cdef Pending* stack = <Pending*>take_memory(subtree, subtree.stats.n_rows * sizeof(Pending))
    cdef Pending top
    cdef Pending sides[2]
    cdef BuildNode* node
    cdef BuildNode* children
    cdef int n_rows, n_left
    cdef bint is_pure
    stack[0], status[0] = root, -1
    while n_pending:
        n_pending -= 1
        top = stack[n_pending]
        node = nodes_of(grower) + top.index
        n_rows = node.segment.stop - node.segment.start
        subtree.has_cut = subtree.any_varies = False
        if enter(subtree, &top, node) and may_split(config, n_rows, top.depth):
            draw_and_search(subtree, search)
            n_visited += n_rows
        if not subtree.has_cut or not gains_enough(grower, node.gain, subtree.stats.tolerance):
            return_rows(subtree, &top, node)
            continue
        sides[0] = sides[1] = Pending(grower.nodes.size, top.depth + 1, top.tally, top.rows)
        sides[1].index += 1
        n_left = partition(subtree, node, &sides[0], &sides[1])
        children = add_children(grower, top.index, n_left) if n_left >= 0 else NULL
        if children == NULL:
            return
        if config.monotonic_cst:
            limit_children(grower, nodes_of(grower) + top.index, subtree.middle)
        for side in range(1, -1, -1):
            is_pure = describe_child(subtree, &sides[side], &children[side])
            stack[n_pending] = sides[side]
            n_pending += not is_pure
            if config.ccp_alpha > 0 and is_pure:  # pruning may make a leaf of an ancestor
                return_rows(subtree, &sides[side], &children[side])
    record(grower.subtree_strategy, n_visited, config.max_features)
    status[0] = keep_watch(grower, n_visited * config.max_features)


cdef inline int64_t bits_of(double score) noexcept nogil:
    """These order as scores do, and are negative where a score is."""
    cdef int64_t bits
    memcpy(&bits, &score, sizeof(bits))
    return bits


cdef inline void offer_score(
    double score, double tolerance, int64_t index, int64_t* winner, int64_t* floor
) noexcept nogil:
    """Make this the winner if its bits are above the floor. With integers, that takes no branch."""
    cdef int64_t if_better = -<int64_t>(bits_of(score) > floor[0])
    winner[0] += (index - winner[0]) & if_better
    floor[0] ^= (bits_of(score + tolerance) ^ floor[0]) & if_better


ctypedef fused Place:
    uint16_t
    uint32_t


cdef inline double centre_rows(
    const Place* places, const double* targets, double* moments, Py_ssize_t step, NodeStats* stats
) noexcept nogil:
    """As `centre_on_mean`, for rows at the places in the low 16 bits. Return the loss about their mean.

    A row's weight and sum are at `step` times its place among the moments. If the stats have a Poisson mean,
    it becomes that of these rows.
    """
    cdef double pivot = targets[<uint16_t>places[0]], distance, weight = 0, total = 0, error = 0
    cdef double least = 0, greatest = 0
    cdef double* moment
    cdef Py_ssize_t i
    for i in range(stats.n_rows):
        moment, distance = moments + step * <uint16_t>places[i], targets[<uint16_t>places[i]] - pivot
        weight += moment[0]
        total += moment[0] * distance
        least, greatest = min(least, distance), max(greatest, distance)
    cdef double offset = total / weight
    total = 0
    for i in range(stats.n_rows):
        moment, distance = moments + step * <uint16_t>places[i], targets[<uint16_t>places[i]] - pivot - offset
        moment[1] = moment[0] * distance
        total += moment[1]
        error += moment[1] * distance
    stats.total, stats.value = Moment(weight=weight, sum=total), pivot + offset
    stats.is_pure &= least == greatest
    stats.value_tolerance = tie_margin(greatest - least)
    if stats.poisson_mean != 0 and error and stats.value > 0:
        stats.poisson_mean, error = stats.value, 0
        for i in range(stats.n_rows):
            moment = moments + step * <uint16_t>places[i]
            error += half_deviance(moment[0] * stats.value, moment[1])
    return max(error, 0.0)
