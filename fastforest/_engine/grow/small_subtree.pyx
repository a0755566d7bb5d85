"""The subtree kernel for a few rows' label counts, by Gini or entropy.

A node's drawn features are searched together, and its cut says all that its children need to know.
"""

from libc.math cimport NAN, lround
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from fastforest._engine.data.types cimport PADDING, Column, Key, Parts, Row, n_log_n, read_rank
from fastforest._engine.grow.growth cimport BuildNode, Segment, fixed_column, nodes_of, write_cut
from fastforest._engine.grow.subtree cimport Subtree, grow_nodes, start_subtree, take_memory
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT
from fastforest._engine.simd.kernels cimport (
    MAX_KEY_LISTS, MAX_SMALL_ROWS, MAX_SMALL_WEIGHT, ONE_ROW, UNITS_PER_BIT, SmallCut, SmallNode, SmallRows,
    Tally, high_half, kernels, rows_in, weight_in
)


cdef enum:
    # A feature with missing values has a second list of keys, in which they come first.
    FEATURES_AT_ONCE = MAX_KEY_LISTS // 2
    # Keys are read in fours, so that nodes of about one size take the same branches.
    KEYS_AT_ONCE = 4
    # The table of n log n runs both ways from 0, so that a count and the rest are read in one direction.
    FIXED_REACH = MAX_SMALL_WEIGHT + PADDING

cdef int32_t fixed_n_log_n[2 * FIXED_REACH + 1]


cdef struct SmallSubtree:
    Subtree loop
    SmallNode* node
    uint32_t tests[MAX_KEY_LISTS]  # the feature and flags of each list
    Key kept_keys[MAX_SMALL_ROWS]
    # The best cut so far, which outlasts its list of keys.
    SmallCut cut
    uint32_t test
    Tally left
    const Key* keys


cdef inline double gini_impurity(const SmallNode* node) noexcept nogil:
    """As `gini.pyx` rounds it."""
    cdef int weight = weight_in(node.total)
    if node.n_classes > 2:
        return <double>(weight * weight - node.squares) / (weight * weight)
    cdef int ones = node.class_weights[1] if node.n_classes else high_half(node.total)
    cdef double per_weight = 1.0 / weight
    return 2 * ((weight - ones) * per_weight) * (ones * per_weight)


cdef inline double entropy_impurity(const SmallNode* node) noexcept nogil:
    """As `entropy.pyx` rounds it."""
    cdef int weight = weight_in(node.total), label
    cdef double terms = 0
    if node.n_classes == 0:
        terms = node.n_log_n[weight - high_half(node.total)] + node.n_log_n[high_half(node.total)]
    for label in range(node.n_classes):
        terms += node.n_log_n[node.class_weights[label]]
    return (node.n_log_n[weight] - terms) / weight


cdef inline Tally copy_rows(const TreeGrower* grower, Segment segment, SmallRows* own) noexcept nogil:
    """Return the rows' total."""
    cdef const uint32_t* label_counts = grower.label_counts + segment.start
    cdef int n_rows = segment.stop - segment.start
    cdef bint by_class = grower.config.n_classes > 2
    cdef int turns[MAX_SMALL_ROWS]
    cdef Py_ssize_t i, other
    cdef int place
    cdef Tally total = 0
    if by_class:
        for i in range(n_rows):
            turns[i] = high_half(label_counts[i]) * MAX_SMALL_ROWS + i
    for i in range(n_rows):
        place = i
        if by_class:
            place = 0
            for other in range(n_rows):
                place += turns[other] < turns[i]
        own.rows[place] = grower.rows[segment.start + i]
        own.tallies[place] = label_counts[i] + ONE_ROW
        total += label_counts[i] + ONE_ROW
    return total


cdef inline void find_classes(SmallNode* node) noexcept nogil:
    cdef const Tally* tallies = node.own.tallies
    cdef int weights_up_to[MAX_SMALL_ROWS]
    cdef int weight = 0, before = 0, squares = 0, label = high_half(tallies[0])
    cdef Py_ssize_t i, last = 0
    for i in range(rows_in(node.total)):
        last += high_half(tallies[i]) != label
        label = high_half(tallies[i])
        weight += weight_in(tallies[i])
        node.class_ends[last], weights_up_to[last] = i + 1, weight
    for i in range(last + 1):
        weight, before = weights_up_to[i] - before, weights_up_to[i]
        node.class_weights[i] = weight
        squares += weight * weight
    node.n_classes, node.squares = last + 1, squares


cdef inline Key read_keys(const Column* column, const Row* rows, Py_ssize_t n_rows, Key* keys) noexcept nogil:
    """Return the greatest."""
    cdef const void* ranks = column.ranks
    cdef size_t rank_bytes = column.rank_bytes
    cdef Py_ssize_t start = 0, i
    cdef Key key, greatest = 0
    while start < n_rows:
        for i in range(KEYS_AT_ONCE):
            key = read_rank(ranks, rank_bytes, rows[start + i])
            (<volatile Key*>keys)[start + i] = key  # as in `ff_gather`
            greatest = max(greatest, key)
        start += KEYS_AT_ONCE
    return greatest


cdef inline void list_keys(SmallSubtree* small, const int* features, int n_features) noexcept nogil:
    cdef SmallNode* node = small.node
    cdef Py_ssize_t n_rows = rows_in(node.total), n_lists = 0, drawn, i
    cdef const Column* column
    cdef Key* keys
    cdef uint32_t test
    for drawn in range(n_features):
        column = fixed_column(small.loop.grower, features[drawn])
        keys, test = node.keys[n_lists], <uint32_t>features[drawn] << FLAG_BITS | IS_INNER
        if read_keys(column, node.own.rows, n_rows, keys) == column.n_values:
            test |= MET_MISSING
            small.tests[n_lists] = test | MISSING_GOES_RIGHT
            n_lists += 1
            for i in range(n_rows):
                node.keys[n_lists][i] = -1 if keys[i] == column.n_values else keys[i]
        small.tests[n_lists] = test
        n_lists += 1
    node.n_lists = n_lists


cdef inline bint any_list_varies(const SmallNode* node) noexcept nogil:
    cdef Py_ssize_t which, i
    for which in range(node.n_lists):
        for i in range(rows_in(node.total)):
            if node.keys[which][i] != node.keys[which][0]:
                return True
    return False


cdef inline bint enter(Subtree* subtree, const Pending* pending, BuildNode* record) noexcept nogil:
    cdef SmallSubtree* small = <SmallSubtree*>subtree
    cdef SmallNode* node = small.node
    cdef Py_ssize_t i
    node.own, node.total = <SmallRows*>pending.rows, <Tally>pending.tally
    for i in range(KEYS_AT_ONCE - 1):
        node.own.rows[rows_in(node.total) + i] = node.own.rows[0]
    if subtree.grower.config.n_classes > 2:
        find_classes(node)
    record.impurity, record.value = entropy_impurity(node) if node.n_log_n else gini_impurity(node), NAN
    record.impurity *= subtree.stats.output_share
    small.cut.score, small.cut.is_perfect = 0, False
    return True


cdef inline void search(Subtree* subtree, const int* features, int n_features) noexcept nogil:
    cdef SmallSubtree* small = <SmallSubtree*>subtree
    cdef SmallNode* node = small.node
    cdef int first = 0
    while first < n_features and not small.cut.is_perfect:
        if subtree.has_cut and small.keys != small.kept_keys:
            small.keys = <Key*>memcpy(small.kept_keys, small.keys, sizeof(small.kept_keys))
        list_keys(small, features + first, min(n_features - first, <int>FEATURES_AT_ONCE))
        if (kernels.search_small_entropy if node.n_log_n else kernels.search_small_gini)(node, &small.cut):
            small.test, small.keys = small.tests[small.cut.list], node.keys[small.cut.list]
            small.left = node.lefts[small.cut.list][small.cut.place]
            subtree.has_cut = subtree.any_varies = True
        elif node.min_rows > 1 and not subtree.any_varies:
            subtree.any_varies = any_list_varies(node)
        first += FEATURES_AT_ONCE


cdef inline int partition(Subtree* subtree, BuildNode* record, Pending* left, Pending* right) noexcept nogil:
    """The right child keeps the node's list of rows, and the left one gets the next."""
    cdef SmallSubtree* small = <SmallSubtree*>subtree
    cdef SmallRows* own = small.node.own
    cdef Parts parts
    parts.lower_key, parts.lower_row = small.keys[small.cut.place], own.rows[small.cut.place]
    parts.upper_key = kernels.partition_small(
        small.keys, rows_in(small.node.total), parts.lower_key, own, own + 1, &parts.upper_row
    )
    record.test, record.payload.threshold = small.test, NAN
    write_cut(subtree.grower, record, fixed_column(subtree.grower, small.test >> FLAG_BITS), &parts)
    left.rows, left.tally, right.tally = own + 1, small.left, small.node.total - small.left
    return rows_in(small.left)


cdef inline bint describe_child(Subtree* subtree, const Pending* child, BuildNode* record) noexcept nogil:
    cdef const Tally* tallies = (<SmallRows*>child.rows).tallies
    cdef Tally total = <Tally>child.tally
    cdef int label = high_half(total) != 0
    cdef bint is_pure = high_half(total) == label * weight_in(total)
    if (<SmallSubtree*>subtree).node.n_classes:
        label = high_half(tallies[0])
        is_pure = label == high_half(tallies[rows_in(total) - 1])
    record.weight, record.value = weight_in(total), label
    return is_pure


cdef inline void return_rows(Subtree* subtree, const Pending* leaf, BuildNode* record) noexcept nogil:
    cdef const SmallRows* own = <SmallRows*>leaf.rows
    cdef Py_ssize_t start = record.segment.start, i
    for i in range(record.segment.stop - start):
        subtree.grower.rows[start + i] = own.rows[i]
        subtree.grower.label_counts[start + i] = own.tallies[i] - ONE_ROW


cdef int grow_small_subtree(TreeGrower* grower, NodeStats* stats, Pending root) noexcept nogil:
    cdef SmallSubtree small
    cdef int status
    small.loop = start_subtree(grower, stats)
    small.node = <SmallNode*>take_memory(&small.loop, sizeof(SmallNode))
    small.node.n_classes, small.node.min_rows = 0, grower.config.min_leaf_rows
    small.node.n_log_n, small.node.fixed_n_log_n = stats.n_log_n, fixed_n_log_n + FIXED_REACH
    root.rows = take_memory(&small.loop, MAX_SMALL_ROWS * sizeof(SmallRows))  # a list for each level
    root.tally = copy_rows(grower, nodes_of(grower)[root.index].segment, <SmallRows*>root.rows)
    grow_nodes(&small.loop, root, enter, search, partition, describe_child, return_rows, &status)
    return status


cdef void fill_fixed_table() noexcept:
    cdef int n
    for n in range(MAX_SMALL_WEIGHT + 1):
        fixed_n_log_n[FIXED_REACH - n] = fixed_n_log_n[FIXED_REACH + n] = lround(n_log_n(n) * UNITS_PER_BIT)


fill_fixed_table()
