"""One tree, grown from its bag: depth first, or best first under a limit on leaves."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport pack_two_classes, tie_margin, weight_of
from fastforest._engine.data.bags cimport draw_bag
from fastforest._engine.data.config cimport CART, Config, Views, slot_of
from fastforest._engine.data.random cimport substream
from fastforest._engine.data.sort cimport make_item
from fastforest._engine.data.types cimport FOUND, Column, NodeStats, Parts, Split
from fastforest._engine.grow.classic.builder cimport build_classic_tree
from fastforest._engine.grow.cut_search cimport partition_rows
from fastforest._engine.grow.eligibility cimport starts_subtree
from fastforest._engine.grow.features cimport column_to_search, find_split
from fastforest._engine.grow.finisher cimport finish_tree
from fastforest._engine.grow.growth cimport (
    PRESORTED, SMALL_SUBTREE, BuildNode, OpenNode, Ordering, Segment, add_children, add_to_queue,
    compute_stats, constrained_value, gains_enough, is_monotonic_in, limit_children, may_split, nodes_of,
    take_best, write_cut
)
from fastforest._engine.grow.isolating_split cimport isolates, try_isolating_split
from fastforest._engine.grow.levels cimport order_levels, write_level_set
from fastforest._engine.grow.presorted_subtree cimport grow_presorted_subtree
from fastforest._engine.grow.pruning cimport prune_by_cost, restate_impurities
from fastforest._engine.grow.random_subtree cimport grow_random_subtree
from fastforest._engine.grow.small_subtree cimport grow_small_subtree
from fastforest._engine.grow.subtree cimport Pending
from fastforest._engine.grow.subtree_cache cimport consider_cache, leave_finished_caches
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, append, extend
from fastforest._engine.parallel cimport should_stop


cdef void balance_classes(TreeGrower* grower, int n_rows) noexcept nogil:
    """Weight each class in the bag so that all of an output's have the same number of draws."""
    cdef const Config* config = grower.config
    cdef double* factors = grower.scratch.class_factors
    cdef double* slot_draws = grower.scratch.output_totals
    cdef int i, output, label, slot, n_present
    cdef double n_draws = 0
    memset(factors, 0, config.n_classes * sizeof(double))
    memset(slot_draws, 0, config.width * sizeof(double))
    for i in range(n_rows):
        factors[config.labels[grower.rows[i]]] += grower.label_counts[i]
    for label in range(config.n_classes):
        for output in range(config.n_outputs):
            slot_draws[slot_of(config, label, output)] += factors[label]
        n_draws, factors[label] = n_draws + factors[label], 1
    for output in range(config.n_outputs):
        n_present = 0
        for slot in range(config.first_slots[output], config.first_slots[output + 1]):
            n_present += slot_draws[slot] != 0
        for label in range(config.n_classes):
            factors[label] *= n_draws / (n_present * max(slot_draws[slot_of(config, label, output)], 1.0))


cdef int fill_bag(TreeGrower* grower, uint64_t seed) noexcept nogil:
    """Draw the tree's rows, and return their number: 0 if drawing was stopped."""
    cdef const Config* config = grower.config
    cdef uint32_t* draws = grower.label_counts
    cdef int n_rows = draw_bag(&config.bag, seed, grower.rows, draws, grower.watch, grower.thread), i
    cdef uint32_t all_draws = 0, label
    cdef uint64_t n_draws = 0
    cdef double total_weight = 0
    if config.balance_classes:
        balance_classes(grower, n_rows)
    cdef bint whole_weights = config.weights == NULL and not config.balance_classes
    for i in range(n_rows):
        all_draws |= draws[i]
        n_draws += draws[i]
    if not whole_weights:
        for i in range(n_rows):
            total_weight += weight_of(&grower.scratch, grower.rows[i], draws[i])
    grower.total_weight = n_draws if whole_weights else total_weight

    cdef bint fits = all_draws < 1 << 16 and 0 < config.n_classes <= 1 << 16 and n_draws <= 0x7FFFFFFF
    grower.scratch.packs_labels = whole_weights and fits and config.algorithm == CART
    if grower.scratch.packs_labels:
        for i in range(n_rows):
            label = config.labels[grower.rows[i]]
            draws[i] = pack_two_classes(draws[i], label) if config.n_classes == 2 else draws[i] | label << 16
    return n_rows


cdef inline void note_places(TreeGrower* grower, Segment segment) noexcept nogil:
    cdef int place
    if grower.config.has_sparse:
        for place in range(segment.start, segment.stop):
            grower.places[grower.rows[place]] = place


cdef inline int apply_split(
    TreeGrower* grower, const NodeStats* stats, const Split* split, OpenNode* open_node
) noexcept nogil:
    """Partition the node's rows and write its test."""
    cdef BuildNode* node = nodes_of(grower) + open_node.index
    cdef int start = node.segment.start
    cdef const Column* column = column_to_search(grower, 0, stats, node.segment, split.feature)
    cdef Parts parts = partition_rows(
        grower.spaces, stats, column, split, grower.rows + start, grower.label_counts + start
    )
    note_places(grower, node.segment)
    open_node.n_left = parts.n_left
    node.test = <uint32_t>split.feature << FLAG_BITS | IS_INNER
    if split.saw_missing:
        node.test |= MET_MISSING | (0 if split.missing_left else MISSING_GOES_RIGHT)
    node.payload.threshold = split.threshold
    if write_cut(grower, node, column, &parts):
        return 0
    cdef const Ordering* ordering = &grower.level_spaces.ordering
    cdef int place
    for place in range(column.n_values):
        grower.spaces.items[place] = make_item(2 * ordering.codes[place] + (place > parts.lower_key), 0)
    return write_level_set(grower, node, column.n_values)


cdef inline void set_limits(const TreeGrower* grower, const BuildNode* node, NodeStats* stats) noexcept nogil:
    cdef const Config* config = grower.config
    stats.min_rows = config.min_leaf_rows
    stats.min_weight = (config.min_leaf_share - tie_margin(1)) * grower.total_weight
    stats.constrained = config.min_leaf_rows > 1 or config.min_leaf_share > 0
    if config.gradients:
        stats.min_weight = max(config.min_leaf_share * nodes_of(grower).weight, config.min_hessian)
        stats.constrained = True
    stats.places = grower.places
    stats.first_place = node.segment.start
    stats.monotonic_cst = config.monotonic_cst
    if config.monotonic_cst:
        stats.least_value = node.least_value
        stats.greatest_value = node.greatest_value
        stats.value_tolerance = tie_margin(1 if config.labels else stats.reach_up + stats.reach_down)


cdef inline int grow_subtree(TreeGrower* grower, NodeStats* stats, const OpenNode* open_node) noexcept nogil:
    cdef Pending root = Pending(open_node.index, open_node.depth, 0, NULL)
    if grower.subtree_strategy == SMALL_SUBTREE:
        return grow_small_subtree(grower, stats, root)
    if grower.subtree_strategy == PRESORTED:
        return grow_presorted_subtree(grower, stats, root)
    return grow_random_subtree(grower, stats, root)


cdef inline int try_split(TreeGrower* grower, OpenNode* open_node) noexcept nogil:
    """Describe the node. If it needs children, partition its rows and return 1. Return -1 to stop."""
    cdef const Config* config = grower.config
    cdef BuildNode* node = nodes_of(grower) + open_node.index
    cdef Segment segment = node.segment
    cdef NodeStats stats
    cdef int n_rows = segment.stop - segment.start, first = segment.start
    cdef bint to_search = may_split(config, n_rows, open_node.depth)
    node.child = node.test = node.lower_row = node.upper_row = 0
    if n_rows == 1 and config.width == 1 and config.targets and grower.criterion.has_moments:
        # Half of a regression tree's nodes.
        node.weight = weight_of(&grower.scratch, grower.rows[first], grower.label_counts[first])
        node.impurity, node.value = 0, config.targets[grower.rows[first]]
        return 0
    compute_stats(grower, node, to_search, &stats)
    node.weight = stats.total.weight
    node.impurity = stats.impurity
    node.value = stats.value

    set_limits(grower, node, &stats)
    if stats.is_pure | (not to_search) | (stats.total.weight < 2 * stats.min_weight):
        return 0
    if starts_subtree(grower, &stats, open_node):
        return grow_subtree(grower, &stats, open_node)
    cdef Split split
    cdef int outcome = find_split(grower, &stats, open_node, &split)
    if outcome != FOUND:
        return min(outcome, 0)
    open_node.gain = (split.score - stats.score) * stats.gain_per_score
    if grower.criterion.ranks_gainless_cuts:
        open_node.gain = max(open_node.gain, 0.0)
    node.gain = open_node.gain
    if config.gradients and open_node.gain <= stats.tolerance:
        return 0
    if not gains_enough(grower, node.gain, stats.tolerance):
        return 0
    if apply_split(grower, &stats, &split, open_node):
        return -1
    return 0 < open_node.n_left < stats.n_rows  # always, unless a score has overflowed


cdef int evaluate(TreeGrower* grower, OpenNode* open_node) noexcept nogil:
    if isolates(grower.config):
        return try_isolating_split(grower, open_node)
    return try_split(grower, open_node)


cdef inline int open_children(
    TreeGrower* grower, const OpenNode* open_node, bint is_last, OpenNode* children
) noexcept nogil:
    """Give an evaluated node its two children. `is_last` says that they will stay leaves."""
    cdef BuildNode* nodes = add_children(grower, open_node.index, open_node.n_left)
    if nodes == NULL:
        return -1
    cdef BuildNode* parent = nodes_of(grower) + open_node.index
    cdef int depth = grower.config.max_depth if is_last else open_node.depth + 1, side
    cdef double middle = 0
    cdef NodeStats stats
    if is_monotonic_in(grower.config, parent.test >> FLAG_BITS):
        for side in range(2):
            compute_stats(grower, &nodes[side], False, &stats)
            middle += constrained_value(grower, &stats) / 2
    if grower.config.monotonic_cst:
        limit_children(grower, parent, middle)
    children[0] = open_node[0]
    children[0].index, children[0].depth = parent.child, depth
    children[1] = children[0]
    children[1].index += 1
    return 0


cdef int grow_depth_first(TreeGrower* grower, OpenNode open_node) noexcept nogil:
    cdef OpenNode children[2]
    cdef int splits
    while True:
        splits = evaluate(grower, &open_node)
        if splits < 0:
            return -1
        if splits:
            consider_cache(grower, &open_node)
            if open_children(grower, &open_node, False, children):
                return -1
            if append(&grower.open_nodes, &children[1], 1, sizeof(OpenNode)):
                return -1
            open_node = children[0]
            continue
        leave_finished_caches(grower)
        if grower.open_nodes.size == 0:
            return 0
        grower.open_nodes.size -= 1
        open_node = (<OpenNode*>grower.open_nodes.data)[grower.open_nodes.size]


cdef int evaluate_and_queue(TreeGrower* grower, OpenNode open_node) noexcept nogil:
    cdef int splits = evaluate(grower, &open_node)
    return add_to_queue(&grower.open_nodes, open_node) if splits > 0 else splits


cdef int grow_best_first(TreeGrower* grower, OpenNode open_node) noexcept nogil:
    cdef OpenNode children[2]
    cdef int n_leaves = 1, side
    if evaluate_and_queue(grower, open_node):
        return -1
    while grower.open_nodes.size and n_leaves < grower.config.max_leaves:
        open_node = take_best(&grower.open_nodes)
        n_leaves += 1
        if open_children(grower, &open_node, n_leaves == grower.config.max_leaves, children):
            return -1
        for side in range(2):
            if evaluate_and_queue(grower, children[side]):
                return -1
    return 0


cdef void restate_weights(TreeGrower* grower) noexcept nogil:
    """Give a boosted tree's nodes their rows' own weights, in place of their Hessians."""
    cdef BuildNode* nodes = nodes_of(grower)
    cdef BuildNode* node
    cdef Py_ssize_t index, i
    for index in range(grower.nodes.size - 1, -1, -1):
        node = &nodes[index]
        node.weight = node.segment.stop - node.segment.start
        if node.child:
            node.weight = nodes[node.child].weight + nodes[node.child + 1].weight
        elif grower.config.weights:
            node.weight = 0
            for i in range(node.segment.start, node.segment.stop):
                node.weight += grower.config.weights[grower.rows[i]]


cdef int grow_nodes(TreeGrower* grower) noexcept nogil:
    cdef OpenNode open_node = OpenNode(index=0, depth=0, n_left=0, passed_views=0, gain=0)
    cdef int status
    if grower.config.max_leaves:
        status = grow_best_first(grower, open_node)
    else:
        status = grow_depth_first(grower, open_node)
    if status == 0 and grower.config.gradients:
        restate_weights(grower)
    if status == 0 and grower.criterion.lacks_impurity:
        restate_impurities(grower)
    return status


cdef int order_category(TreeGrower* grower, int feature, Segment root) noexcept nogil:
    """If the feature's levels are ordered once for the whole tree, order them. Return -1 to stop."""
    if not grower.orderings[feature].codes:
        return 0
    cdef const Column* column = &grower.config.columns[feature]
    order_levels(grower, grower.level_spaces, column, root, 0, &grower.orderings[feature])
    return -should_stop(grower.watch, grower.thread)


cdef int order_views(TreeGrower* grower, Views views, int column, Segment root) noexcept nogil:
    cdef int i
    if views.starts:
        for i in range(views.starts[column], views.starts[column + 1]):
            if order_category(grower, views.features[i], root):
                return -1
    return 0


cdef void list_further_effects(TreeGrower* grower) noexcept nogil:
    cdef const Config* config = grower.config
    cdef int feature, column, i
    grower.n_further_effects = 0
    for feature in range(config.matrix.n_columns, config.n_features):
        column = config.column_of[feature]
        if is_monotonic_in(config, column):
            continue
        for i in range(config.pool_size):
            if grower.features[i] == column:
                grower.further_effects[grower.n_further_effects] = feature
                grower.n_further_effects += 1
                break


cdef int build_tree(
    TreeGrower* grower, uint64_t seed, uint64_t bag_seed, const int* pool, TreeData* tree
) noexcept nogil:
    """Return -1 on failure. `pool` lists the features to use, or is NULL for all."""
    cdef const Config* config = grower.config
    cdef int feature, i
    for feature in range(config.pool_size):
        grower.features[feature] = pool[feature] if pool else feature
    grower.scratch.watch = grower.watch
    cdef int n_rows = fill_bag(grower, bag_seed)
    if n_rows == 0:
        return -1
    if config.algorithm != CART:
        return build_classic_tree(grower, n_rows, tree)
    memset(grower.constant_in, 0, config.n_features * sizeof(Segment))
    grower.stream = substream(seed, 1)
    grower.nodes.size = grower.open_nodes.size = grower.level_sets.size = 0
    cdef BuildNode* root = <BuildNode*>extend(&grower.nodes, 1, sizeof(BuildNode))
    if root == NULL:
        return -1
    root.segment = Segment(start=0, stop=n_rows)
    root.least_value, root.greatest_value = -INFINITY, INFINITY
    if config.has_sparse:
        memset(grower.places, 0xFF, config.matrix.n_rows * sizeof(uint32_t))
        note_places(grower, root.segment)
        memset(grower.held_in, 0, sizeof(grower.held_in))
    if grower.has_tree_orders:
        for i in range(config.pool_size):
            feature = grower.features[i]
            if i and feature == grower.features[i - 1]:  # a pool may hold a column twice
                continue
            if (
                order_category(grower, feature, root.segment)
                or order_views(grower, config.tested_views, feature, root.segment)
                or order_views(grower, config.plain_views, feature, root.segment)
            ):
                return -1
    list_further_effects(grower)

    if grow_nodes(grower):
        return -1
    if config.ccp_alpha > 0 and prune_by_cost(grower):
        return -1
    return finish_tree(grower, tree)
