"""One ID3 or C4.5 tree, grown and pruned from its bag, and the tests that C4.5 compares at one node."""

import numpy as np

from libc.math cimport log2, pow, sqrt
from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport weight_of
from fastforest._engine.data.config cimport C45, Config
from fastforest._engine.data.types cimport Column
from fastforest._engine.grow.classic.choice cimport (
    Test, choose_test, highest_ratio, is_many_valued, place_threshold, try_test
)
from fastforest._engine.grow.classic.traversal cimport (
    ROOT, Builder, ClassicNode, Sample, Visit, add_leaf, count_classes, enter, epsilon, leave, node_at,
    report_to_parent, top, traverse
)
from fastforest._engine.grow.configure cimport ConfigOwner
from fastforest._engine.grow.finisher cimport write_level_order
from fastforest._engine.grow.growth cimport MAX_ENTRIES, MAX_MULTIWAY_NODES, Ordering, check_size
from fastforest._engine.grow.scratch cimport close_grower, open_grower
from fastforest._engine.level_tests cimport MULTIWAY, make_test
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, IMPURITIES, INNER_VALUES, IS_INNER, MET_MISSING, NODES, ROWS, SLOTS,
    STOPS_MISSING, TESTS, VALUES, WEIGHTS, Entries, Node, Payload, append, extend
)
from fastforest._engine.parallel cimport Watcher, should_stop
from fastforest._engine.search.sparse cimport rank_of_row

from fastforest._engine.data.specs import Bags

EPSILON = epsilon()


cdef void find_present_values(TreeGrower* grower, int feature, int n_rows) noexcept nogil:
    """Give each rank its branch or, for a number, the nearest rank at or below it that the bag has."""
    cdef const Column* column = &grower.config.columns[feature]
    cdef Ordering* ordering = &grower.orderings[feature]
    cdef int* places = ordering.places
    cdef int n_present = 0, last = 0, i
    memset(places, 0, (column.n_values + 1) * sizeof(int))
    for i in range(n_rows):
        places[rank_of_row(column, grower.rows[i])] = True
    for i in range(column.n_values):
        if places[i]:
            last = n_present if column.n_levels else i
            if column.n_levels:
                ordering.codes[n_present] = <uint32_t>column.values[i]
            n_present += 1
        places[i] = last
    ordering.column.n_values = n_present


cdef int collapse_node(Builder* builder) noexcept nogil:
    """C4.5 collapses each subtree that makes no fewer training errors than a leaf would."""
    cdef const Visit* visit = top(builder)
    cdef ClassicNode* node = node_at(builder, visit.node)
    cdef double errors = visit.children_errors if node.n_branches else visit.errors
    if builder.grower.config.algorithm == C45 and errors >= visit.errors - 1e-3:
        node.n_branches = 0
    report_to_parent(builder, errors)
    return 0


cdef double extra_errors(const Config* config, double weight, double errors) noexcept nogil:
    """How far the upper confidence limit of a leaf's errors lies above those that were seen."""
    cdef double z = config.confidence_z, with_none, rate
    if errors < 1:
        with_none = weight * (1 - pow(config.confidence, 1 / weight))
        return with_none + errors * (extra_errors(config, weight, 1) - with_none)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate = (errors + 0.5) / weight
    cdef double width = z * sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + width) / (1 + z * z / weight) - errors


cdef inline double leaf_estimate(const Builder* builder) noexcept nogil:
    cdef const Visit* visit = top(builder)
    if visit.weight < epsilon():
        return 0
    return visit.errors + extra_errors(builder.grower.config, visit.weight, visit.errors)


cdef int add_raised_errors(Builder* builder) noexcept nogil:
    if not node_at(builder, top(builder).node).n_branches:
        builder.raised_errors += leaf_estimate(builder)
    return 0


cdef int prune_node(Builder* builder) noexcept nogil:
    """C4.5's pessimistic pruning.

    Keep the visit's subtree, make it a leaf, or raise its heaviest branch and return 1 to prune that.
    """
    cdef Visit visit = top(builder)[0]
    cdef ClassicNode* node = node_at(builder, visit.node)
    cdef double as_leaf = leaf_estimate(builder), as_subtree = visit.children_errors
    if node.n_branches:
        builder.raised_errors = 0
        if traverse(
            builder, visit.heaviest_child, visit.samples, visit.n_samples, NULL, add_raised_errors, False
        ):
            return -1
        if as_leaf < min(as_subtree, builder.raised_errors) + 0.1 + epsilon():
            node.n_branches = 0
        elif builder.raised_errors < as_subtree + 0.1 + epsilon():
            node[0] = node_at(builder, visit.heaviest_child)[0]
            return 1
    report_to_parent(builder, as_subtree if node.n_branches else as_leaf)
    return 0


cdef int open_builder(Builder* builder, TreeGrower* grower, int n_rows) noexcept nogil:
    """Describe the bag to a zeroed builder. Return -1 if memory ran out. It must be closed either way."""
    cdef Sample* samples = <Sample*>malloc(2 * sizeof(Sample) * n_rows)
    builder.grower, builder.samples = grower, samples
    if not (samples and extend(&builder.tests, grower.config.pool_size, sizeof(Test))):
        return -1
    builder.spare = samples + n_rows
    cdef uint32_t* is_met = grower.scratch.slot_counts
    cdef int i
    # C4.5's limits are in the user's own weights. ID3 has none, and keeps the better scaled ones.
    cdef double factor = grower.config.weight_unit if grower.config.algorithm == C45 else 1
    builder.weight_unit = grower.config.weight_unit / factor
    for i in range(n_rows):
        samples[i].row = grower.rows[i]
        samples[i].weight = weight_of(&grower.scratch, grower.rows[i], grower.label_counts[i]) * factor
        builder.bag_weight += samples[i].weight
        builder.n_classes += not is_met[grower.config.labels[grower.rows[i]]]
        is_met[grower.config.labels[grower.rows[i]]] = True
    memset(is_met, 0, grower.config.width * sizeof(uint32_t))
    builder.all_many_valued = True
    for i in range(grower.config.pool_size):
        find_present_values(grower, grower.features[i], n_rows)
        builder.all_many_valued &= is_many_valued(builder, grower.features[i])
    return add_leaf(builder) or add_leaf(builder)  # EMPTY and ROOT


cdef inline int add_empty_leaves(TreeData* tree, int count, Payload values) noexcept nogil:
    cdef Node leaf = Node(payload=values, child=0, test=0)
    cdef double zero = 0
    cdef uint32_t no_rows = 0
    cdef int failed = 0, _leaf
    for _leaf in range(count):
        failed |= append(&tree.arrays[<int>NODES], &leaf, 1, sizeof(leaf))
        failed |= append(&tree.arrays[<int>INNER_VALUES], &values, 1, sizeof(values))
        failed |= append(&tree.arrays[<int>IMPURITIES], &zero, 1, sizeof(zero))
        failed |= append(&tree.arrays[<int>WEIGHTS], &zero, 1, sizeof(zero))
        failed |= append(&tree.arrays[<int>ROWS], &no_rows, 1, sizeof(no_rows))
    return failed


cdef int write_node(Builder* builder) noexcept nogil:
    """Write the visit's node over its empty leaf, and give it empty leaves for children."""
    cdef TreeGrower* grower = builder.grower
    cdef TreeData* tree = builder.tree
    cdef Visit* visit = top(builder)
    cdef const ClassicNode* node = node_at(builder, visit.node)
    cdef Node* nodes = <Node*>tree.arrays[<int>NODES].data
    if builder.visits.size > 1:
        visit.node_id = (visit - 1).node_id + nodes[(visit - 1).node_id].child + (visit - 1).branch
    cdef Node* written = nodes + visit.node_id
    cdef double share, entropy = 0
    cdef Payload values
    cdef int i
    values.entries = Entries(first=tree.arrays[<int>SLOTS].size, count=visit.n_classes)
    for i in range(visit.n_classes):
        share = grower.scratch.slot_totals[i] / visit.weight
        entropy -= share * log2(share) if share > 0 else 0
        if append(&tree.arrays[<int>VALUES], &share, 1, sizeof(share)):
            return -1
    if append(&tree.arrays[<int>SLOTS], grower.scratch.present_slots, visit.n_classes, sizeof(uint32_t)):
        return -1
    if tree.width == 1:
        values.value = 1
    (<double*>tree.arrays[<int>IMPURITIES].data)[visit.node_id] = entropy
    (<double*>tree.arrays[<int>WEIGHTS].data)[visit.node_id] = visit.weight * builder.weight_unit
    (<uint32_t*>tree.arrays[<int>ROWS].data)[visit.node_id] = visit.n_samples
    (<Payload*>tree.arrays[<int>INNER_VALUES].data)[visit.node_id] = written.payload = values
    if check_size(grower, tree.arrays[<int>SLOTS].size, MAX_ENTRIES):
        return -1
    if check_size(grower, tree.arrays[<int>NODES].size + node.n_branches, MAX_MULTIWAY_NODES):
        return -1
    if not node.n_branches:
        return 0

    written.child = tree.arrays[<int>NODES].size - visit.node_id
    written.test = <uint32_t>node.feature << FLAG_BITS | IS_INNER
    written.test |= BLENDS_MISSING if grower.config.algorithm == C45 else STOPS_MISSING
    written.payload.threshold = node.threshold
    if grower.config.columns[node.feature].n_levels:
        written.payload = make_test(MULTIWAY, node.n_branches)
        if write_level_order(grower, node.feature, &tree.arrays[<int>TESTS]):
            return -1
    return add_empty_leaves(tree, node.n_branches, values)


cdef int note_missing(Builder* builder) noexcept nogil:
    cdef const Visit* visit = top(builder)
    if node_at(builder, visit.node).n_branches and visit.n_known < visit.n_samples:
        (<Node*>builder.tree.arrays[<int>NODES].data)[visit.node_id].test |= MET_MISSING
    return 0


cdef void close_builder(Builder* builder) noexcept nogil:
    while builder.visits.size:
        leave(builder)
    free(builder.nodes.data)
    free(builder.links.data)
    free(builder.visits.data)
    free(builder.tests.data)
    free(builder.samples)


cdef int build_classic_tree(TreeGrower* grower, int n_rows, TreeData* tree) noexcept nogil:
    """Grow, prune and write the tree. Return -1 if it could not be finished."""
    cdef Builder builder
    cdef bint prunes = grower.config.confidence > 0
    memset(&builder, 0, sizeof(builder))
    builder.tree, tree.n_features, tree.width = tree, grower.config.n_features, grower.config.width
    cdef int status = (
        open_builder(&builder, grower, n_rows)
        or traverse(&builder, ROOT, builder.samples, n_rows, choose_test, collapse_node, True)
        or (traverse(&builder, ROOT, builder.samples, n_rows, NULL, prune_node, True) if prunes else 0)
        or add_empty_leaves(tree, 1, make_test(0, 0))
        or traverse(&builder, ROOT, builder.samples, n_rows, write_node, note_missing, False)
    )
    close_builder(&builder)
    return status


cdef int try_each_test(void* context, int _index, int thread) noexcept nogil:
    cdef Builder* builder = <Builder*>context
    cdef int i
    count_classes(builder)
    for i in range(builder.tests.size):
        if try_test(builder, i, 0) or should_stop(builder.grower.watch, thread):
            return -1
    return 0


cdef dict describe_test(const Builder* builder, int feature):
    cdef const Test* test = <Test*>builder.tests.data + feature
    cdef ClassicNode node = ClassicNode(n_branches=2, feature=feature, cut=0, threshold=0, first_link=0)
    if test.n_cuts:
        place_threshold(builder.grower, test, &node)
    return {
        "threshold": node.threshold if test.n_cuts else None,
        "n_cuts": test.n_cuts,
        "min_weight": test.min_weight,
        "is_averaged": test.is_averaged,
        "is_below_average": test.is_below_average,
    }


def compare_tests(table, target, rules, const Py_ssize_t[::1] rows, const double[::1] weights):
    """Return C4.5's best test of each column, and the column that wins or None.

    The node has these rows, with these weights, of a tree that is grown on the whole table.
    """
    cdef ConfigOwner owner = ConfigOwner(table, target, rules, Bags(), table.n_columns)
    cdef int n_rows = owner.config.bag.n_eligible, n_samples = rows.shape[0], i
    cdef const Py_ssize_t[::1] bag = np.flatnonzero(
        np.ones(n_rows) if target.weights is None else target.weights
    )
    cdef Watcher watcher = Watcher()
    cdef TreeGrower grower
    cdef Builder builder
    memset(&grower, 0, sizeof(grower))
    memset(&builder, 0, sizeof(builder))
    grower.config, grower.criterion = &owner.config, owner.criterion
    grower.watch, grower.n_spaces = &watcher.watch, 1
    try:
        if open_grower(&grower):
            raise MemoryError
        for i in range(table.n_columns):
            grower.features[i] = i
        for i in range(n_rows):
            grower.rows[i], grower.label_counts[i] = bag[i], 1
        if open_builder(&builder, &grower, n_rows) or enter(&builder, ROOT, builder.samples, 0, False):
            raise MemoryError
        for i in range(n_samples):
            builder.samples[i].row, builder.samples[i].weight = rows[i], weights[i]
        top(&builder).n_samples = n_samples  # not counted by `enter`, which looks for Ctrl-C
        watcher.run(try_each_test, &builder, 1, 1)
        best = highest_ratio(&builder)
        return [describe_test(&builder, i) for i in range(table.n_columns)], None if best < 0 else best
    finally:
        close_builder(&builder)
        close_grower(&grower)
