"""The small-subtree strategy: all of a classifier's nodes below one of few rows, grown in one tight loop.

Most nodes are small, and choosing how to search one costs more than the search. Here the choice is made once.
A node's drawn features are searched together, and its cut says all that its children need to know. The draws
and the nodes come in the builder's order, so the tree is the same. Of the tree's rows, only those of impure
leaves are put in their places.
"""

from libc.math cimport NAN, lround
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from fastforest._engine.data.config cimport Config, Views, count_views, views_of
from fastforest._engine.data.logarithms cimport n_log_n
from fastforest._engine.data.types cimport PADDING, Column, Key, Parts, Row, read_rank
from fastforest._engine.grow.cut_tests cimport write_cut
from fastforest._engine.grow.features cimport draw_feature, fixed_column, may_try_views
from fastforest._engine.grow.growth cimport BuildNode, Segment, keep_watch, nodes_of
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, extend
from fastforest._engine.search.small_nodes cimport (
    MAX_KEY_LISTS, MAX_SMALL_ROWS, MAX_SMALL_WEIGHT, ONE_ROW, UNITS_PER_BIT, SmallCut, SmallKernels,
    SmallNode, SmallRows, Tally, high_half, rows_in, weight_in
)
from fastforest._splitter cimport small_node_kernels


cdef enum:
    # A feature with missing values has a second list of keys, in which they come first.
    FEATURES_AT_ONCE = MAX_KEY_LISTS // 2
    # Keys are read in fours, so that nodes of about one size take the same branches.
    KEYS_AT_ONCE = 4
    LINE_BYTES = 64
    # The table of n log n runs both ways from 0, so that a count and the rest are read in one direction.
    FIXED_REACH = MAX_SMALL_WEIGHT + PADDING

cdef int32_t fixed_n_log_n[2 * FIXED_REACH + 1]


# A criterion's way of scoring small nodes.
cdef struct ScoringRule:
    double (*impurity)(const SmallNode*) noexcept nogil
    # Replace the cut if a list has a better one, and say so. The first list wins a tie, then the lowest key.
    bint (*search)(SmallNode*, SmallCut*) noexcept nogil


# An impure node that has yet to be searched.
cdef struct Pending:
    uint32_t index  # of its BuildNode
    int depth
    Tally total
    SmallRows* own


# The best cut so far, which outlasts its list of keys.
cdef struct Choice:
    SmallCut cut
    uint32_t test
    Tally left
    const Key* keys
    bint any_varies


cdef struct Subtree:
    SmallNode node
    uint32_t tests[MAX_KEY_LISTS]  # the feature and flags of each list
    Key kept_keys[MAX_SMALL_ROWS]
    ScoringRule rule
    const SmallKernels* kernels


cdef double gini_impurity(const SmallNode* node) noexcept nogil:
    """As `gini.pyx` rounds it."""
    cdef int weight = weight_in(node.total)
    if node.n_classes > 2:
        return <double>(weight * weight - node.squares) / (weight * weight)
    cdef int ones = node.class_weights[1] if node.n_classes else high_half(node.total)
    cdef double per_weight = 1.0 / weight
    return 2 * ((weight - ones) * per_weight) * (ones * per_weight)


cdef double entropy_impurity(const SmallNode* node) noexcept nogil:
    """As `entropy.pyx` rounds it."""
    cdef int weight = weight_in(node.total), label
    cdef double terms = 0
    if node.n_classes == 0:
        terms = node.n_log_n[weight - high_half(node.total)] + node.n_log_n[high_half(node.total)]
    for label in range(node.n_classes):
        terms += node.n_log_n[node.class_weights[label]]
    return (node.n_log_n[weight] - terms) / weight


cdef inline void choose_rule(const NodeStats* stats, Subtree* subtree) noexcept nogil:
    if stats.n_log_n:
        subtree.rule = ScoringRule(impurity=entropy_impurity, search=subtree.kernels.search_entropy)
        subtree.node.n_log_n, subtree.node.fixed_n_log_n = stats.n_log_n, fixed_n_log_n + FIXED_REACH
    else:
        subtree.rule = ScoringRule(impurity=gini_impurity, search=subtree.kernels.search_gini)


cdef inline bint can_grow(
    const TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    cdef const Config* config = grower.config
    if not (grower.scratch.packs_labels and grower.has_fixed_columns):
        return False
    if config.max_leaves or config.monotonic_cst:
        return False
    if config.min_leaf_share > 0 or config.min_decrease > 0 or config.ccp_alpha > 0:
        return False
    return stats.total.weight <= MAX_SMALL_WEIGHT and not may_try_views(grower, stats, open_node)


cdef inline Tally copy_rows(const TreeGrower* grower, Segment segment, SmallRows* own) noexcept nogil:
    """Return the rows' total."""
    cdef const uint32_t* label_counts = grower.label_counts + segment.start
    cdef int n_rows = segment.stop - segment.start
    cdef bint by_class = grower.config.width > 2
    cdef int turns[MAX_SMALL_ROWS]
    cdef Py_ssize_t i, other
    cdef int place
    cdef Tally total = 0
    for i in range(n_rows if by_class else 0):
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


cdef inline void return_rows(TreeGrower* grower, Segment segment, const SmallRows* own) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(segment.stop - segment.start):
        grower.rows[segment.start + i] = own.rows[i]
        grower.label_counts[segment.start + i] = own.tallies[i] - ONE_ROW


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
            (<volatile Key*>keys)[start + i] = key  # as in gather.h
            greatest = max(greatest, key)
        start += KEYS_AT_ONCE
    return greatest


cdef inline void list_keys(
    TreeGrower* grower, Subtree* subtree, const int* features, int n_features
) noexcept nogil:
    cdef SmallNode* node = &subtree.node
    cdef Py_ssize_t n_rows = rows_in(node.total), n_lists = 0, drawn, i
    cdef const Column* column
    cdef Key* keys
    cdef uint32_t test
    for drawn in range(n_features):
        column = fixed_column(grower, features[drawn])
        keys, test = node.keys[n_lists], <uint32_t>features[drawn] << FLAG_BITS | IS_INNER
        if read_keys(column, node.own.rows, n_rows, keys) == column.n_values:
            test |= MET_MISSING
            subtree.tests[n_lists] = test | MISSING_GOES_RIGHT
            n_lists += 1
            for i in range(n_rows):
                node.keys[n_lists][i] = -1 if keys[i] == column.n_values else keys[i]
        subtree.tests[n_lists] = test
        n_lists += 1
    node.n_lists = n_lists


cdef inline bint any_list_varies(const SmallNode* node) noexcept nogil:
    cdef Py_ssize_t which, i
    for which in range(node.n_lists):
        for i in range(rows_in(node.total)):
            if node.keys[which][i] != node.keys[which][0]:
                return True
    return False


cdef inline void try_features(
    TreeGrower* grower, Subtree* subtree, const int* features, int n_features, Choice* choice
) noexcept nogil:
    cdef SmallNode* node = &subtree.node
    cdef int first = 0
    while first < n_features and not choice.cut.is_perfect:
        if choice.keys and choice.keys != subtree.kept_keys:
            choice.keys = <Key*>memcpy(subtree.kept_keys, choice.keys, sizeof(subtree.kept_keys))
        list_keys(grower, subtree, features + first, min(n_features - first, <int>FEATURES_AT_ONCE))
        if subtree.rule.search(node, &choice.cut):
            choice.test = subtree.tests[choice.cut.list]
            choice.left = node.lefts[choice.cut.list][choice.cut.place]
            choice.keys = node.keys[choice.cut.list]
            choice.any_varies = True
        elif node.min_rows > 1 and not choice.any_varies:
            choice.any_varies = any_list_varies(node)
        first += FEATURES_AT_ONCE


cdef inline bint choose_cut(TreeGrower* grower, Subtree* subtree, Choice* choice) noexcept nogil:
    """Draw and search as `find_split` does, and say whether there is a cut."""
    cdef const Config* config = grower.config
    cdef int n_drawn = 0, first = 0, column
    choice.cut.score, choice.cut.is_perfect, choice.keys, choice.any_varies = 0, False, NULL, False
    while first < config.pool_size and not choice.any_varies:
        while n_drawn < max(config.max_features, first + 1):
            draw_feature(grower, n_drawn)
            n_drawn += 1
        try_features(grower, subtree, grower.features + first, n_drawn - first, choice)
        first = n_drawn
    cdef Views views = config.plain_views
    if views.starts:
        for column in grower.features[:n_drawn]:
            try_features(grower, subtree, views_of(views, column), count_views(views, column), choice)
    try_features(grower, subtree, grower.further_effects, grower.n_further_effects, choice)
    return choice.keys != NULL


cdef inline void split_node(
    TreeGrower* grower, Subtree* subtree, const Choice* choice, BuildNode* parent
) noexcept nogil:
    """Write the test. The right child keeps the node's list of rows, and the left one gets the next."""
    cdef SmallRows* own = subtree.node.own
    cdef Parts parts
    parts.lower_key, parts.lower_row = choice.keys[choice.cut.place], own.rows[choice.cut.place]
    parts.upper_key = subtree.kernels.part(
        choice.keys, rows_in(subtree.node.total), parts.lower_key, own, own + 1, &parts.upper_row
    )
    parent.test = choice.test
    parent.payload.threshold = NAN
    write_cut(grower, parent, fixed_column(grower, choice.test >> FLAG_BITS), &parts)


cdef inline bint describe_child(
    const SmallNode* parent, const Pending* child, int start, BuildNode* node
) noexcept nogil:
    """Write it as a pure leaf, and say whether it is one."""
    cdef int weight = weight_in(child.total), n_rows = rows_in(child.total)
    cdef int label = high_half(child.total) != 0
    cdef bint is_pure = high_half(child.total) == label * weight
    if parent.n_classes:
        label = high_half(child.own.tallies[0])
        is_pure = label == high_half(child.own.tallies[n_rows - 1])
    node.segment = Segment(start=start, stop=start + n_rows)
    node.child = node.test = node.lower_row = node.upper_row = 0
    node.weight, node.impurity, node.value = weight, 0, label
    return is_pure


cdef int grow_from(TreeGrower* grower, Subtree* subtree, Pending root) noexcept nogil:
    cdef const Config* config = grower.config
    cdef SmallNode* node = &subtree.node
    cdef Pending stack[MAX_SMALL_ROWS]
    cdef Pending top
    cdef Choice choice
    cdef BuildNode* parent
    cdef BuildNode* children
    cdef Py_ssize_t n_pending = 1
    cdef int start
    stack[0] = root
    while n_pending:
        n_pending -= 1
        top = stack[n_pending]
        node.own, node.total = top.own, top.total
        for start in range(KEYS_AT_ONCE - 1):
            top.own.rows[rows_in(top.total) + start] = top.own.rows[0]
        if config.width > 2:
            find_classes(node)
        parent = nodes_of(grower) + top.index
        parent.impurity, parent.value = subtree.rule.impurity(node), NAN
        if (
            rows_in(top.total) < config.min_split_rows or top.depth >= config.max_depth
            or not choose_cut(grower, subtree, &choice)
        ):
            return_rows(grower, parent.segment, top.own)
            continue
        split_node(grower, subtree, &choice, parent)
        start, parent.child = parent.segment.start, grower.nodes.size
        children = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
        if children == NULL:
            return -1
        top = Pending(grower.nodes.size - 1, top.depth + 1, top.total - choice.left, top.own)
        stack[n_pending] = top
        n_pending += not describe_child(node, &top, start + rows_in(choice.left), &children[1])
        top = Pending(top.index - 1, top.depth, choice.left, top.own + 1)
        stack[n_pending] = top
        n_pending += not describe_child(node, &top, start, &children[0])
    return 0


cdef int grow_small_subtree(
    TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil:
    """Return 1 if the subtree of an impure, small node has been grown, 0 if it is declined, or -1 to stop."""
    if not can_grow(grower, stats, open_node):
        return 0
    cdef const SmallKernels* kernels = small_node_kernels()
    # The workspace's histogram is idle meanwhile. A list of rows for each level follows the subtree in it.
    cdef Subtree* subtree = <Subtree*>((<size_t>grower.spaces.cells + LINE_BYTES) // LINE_BYTES * LINE_BYTES)
    if kernels == NULL:
        return 0
    cdef SmallRows* own = <SmallRows*>(<char*>subtree + (sizeof(Subtree) // LINE_BYTES + 1) * LINE_BYTES)
    cdef Tally total = copy_rows(grower, nodes_of(grower)[open_node.index].segment, own)
    subtree.kernels = kernels
    choose_rule(stats, subtree)
    subtree.node.n_classes, subtree.node.min_rows = 0, grower.config.min_leaf_rows
    if grow_from(grower, subtree, Pending(open_node.index, open_node.depth, total, own)):
        return -1
    return keep_watch(grower, <Py_ssize_t>stats.n_rows * grower.config.pool_size) or 1


cdef void fill_fixed_table() noexcept:
    cdef int n
    for n in range(MAX_SMALL_WEIGHT + 1):
        fixed_n_log_n[FIXED_REACH - n] = fixed_n_log_n[FIXED_REACH + n] = lround(n_log_n(n) * UNITS_PER_BIT)


fill_fixed_table()
