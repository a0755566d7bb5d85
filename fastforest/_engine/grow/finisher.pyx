"""A grown tree, written in the node format."""

from libc.math cimport isnan
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport NodeScratch
from fastforest._engine.data.config cimport Config, slot_of
from fastforest._engine.data.matrix cimport Matrix, read_value
from fastforest._engine.data.types cimport Column, EffectOrder, NodeStats, prefetch
from fastforest._engine.grow.growth cimport (
    MAX_ENTRIES, BuildNode, Ordering, check_size, compute_stats, constrained_value, keep_watch,
    left_is_heavier, nodes_of, threshold_between
)
from fastforest._engine.grow.isolating_split cimport isolates
from fastforest._engine.level_tests cimport (
    LEVEL_ORDER, LEVEL_SET, ORDER_SHIFT, UNSEEN, kind_of, make_test, word_of
)
from fastforest._engine.node_stats cimport MAX_DERIVED_CLASSES, SmallCounts, write_counts
from fastforest._engine.nodes cimport (
    FLAG_BITS, IMPURITIES, INNER_VALUES, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, NO_RULE, NODES, SLOTS,
    SMALL_COUNTS, STEP_ENDS, STEP_TIMES, TESTS, VALUES, VARIANCE_RULE, Entries, ImpurityRule, Node, Payload,
    append, extend
)


cdef enum:
    # A threshold's two values are fetched this many nodes before they are needed.
    LOOK_AHEAD = 16

# Where the targets' mean is over 10,000 standard deviations, the leaves' rounded means would spoil variances.
cdef double MAX_SQUARED_OFFSET = 1e8


cdef inline void prefetch_values(const Matrix* matrix, const BuildNode* node) noexcept nogil:
    cdef const char* column = matrix.data + <Py_ssize_t>(node.test >> FLAG_BITS) * matrix.column_stride
    if matrix.starts == NULL:
        prefetch(column + node.lower_row * matrix.row_stride)
        prefetch(column + node.upper_row * matrix.row_stride)


cdef int start_tests(const Config* config, Array* tests) noexcept nogil:
    """Make room at the start for the place of each feature's order."""
    if tests.size == 0:
        if extend(tests, config.matrix.n_columns, sizeof(uint32_t)) == NULL:
            return -1
        memset(tests.data, 0, tests.size * sizeof(uint32_t))
    return 0


cdef int write_level_order(TreeGrower* grower, uint32_t feature, Array* tests) noexcept nogil:
    """List a category's order, unless an earlier node has."""
    cdef const Ordering* ordering = &grower.orderings[feature]
    cdef int n_levels = grower.config.columns[feature].n_levels, i
    if start_tests(grower.config, tests):
        return -1
    if (<uint32_t*>tests.data)[feature]:
        return 0
    (<uint32_t*>tests.data)[feature] = tests.size
    cdef uint32_t* listed = <uint32_t*>extend(tests, 1 + n_levels, sizeof(uint32_t))
    if listed == NULL or check_size(grower, tests.size, MAX_ENTRIES):
        return -1
    listed[0] = n_levels
    for i in range(n_levels):
        listed[1 + i] = UNSEEN
    for i in range(ordering.column.n_values):
        listed[1 + ordering.codes[i]] = i
    return 0


cdef int write_level_test(TreeGrower* grower, Node* record, Array* tests) noexcept nogil:
    cdef const uint32_t* listed
    if start_tests(grower.config, tests):
        return -1
    if kind_of(record.payload) == LEVEL_ORDER:
        return write_level_order(grower, record.test >> FLAG_BITS, tests)
    listed = <uint32_t*>grower.level_sets.data + word_of(record.payload)
    record.payload = make_test(LEVEL_SET, tests.size)
    return append(tests, listed, 1 + listed[0], sizeof(uint32_t))


cdef int write_effect_test(
    TreeGrower* grower, const EffectOrder* effect, Node* record, Array* tests
) noexcept nogil:
    """Restate a threshold on level effects as a cut of the levels. Unseen ones go the way of a zero."""
    cdef uint32_t last_left = <uint32_t>record.payload.threshold
    record.payload = make_test(LEVEL_ORDER | effect.number << ORDER_SHIFT, last_left)
    record.test = effect.feature << FLAG_BITS | IS_INNER
    if effect.unseen_place > last_left:
        record.test |= MISSING_GOES_RIGHT
    if start_tests(grower.config, tests):
        return -1
    if (<uint32_t*>tests.data)[effect.feature]:
        return 0
    (<uint32_t*>tests.data)[effect.feature] = tests.size
    if append(tests, effect.lists, effect.lists_size, sizeof(uint32_t)):
        return -1
    return check_size(grower, tests.size, MAX_ENTRIES)


cdef inline int write_test(
    TreeGrower* grower, const BuildNode* node, Node* record, TreeData* tree
) noexcept nogil:
    cdef const BuildNode* children = nodes_of(grower) + node.child
    cdef uint32_t feature = node.test >> FLAG_BITS
    cdef bint unmet_go_right = (node.test & MET_MISSING == 0) & (not left_is_heavier(node, children))
    record.test = node.test | MISSING_GOES_RIGHT * unmet_go_right
    record.payload = node.payload
    cdef const Column* column = &grower.config.columns[feature]
    if column.effect:
        return write_effect_test(grower, column.effect, record, &tree.arrays[<int>TESTS])
    if column.n_levels:
        return write_level_test(grower, record, &tree.arrays[<int>TESTS])
    if isnan(node.payload.threshold):
        record.payload.threshold = threshold_between(
            read_value(grower.config.matrix, node.lower_row, feature),
            read_value(grower.config.matrix, node.upper_row, feature),
        )
    return 0


cdef int find_output_shares(NodeScratch* scratch, double weight) noexcept nogil:
    """Turn the totals of combined classes into the shares of each output's. Return their number."""
    cdef const Config* config = scratch.config
    cdef double* totals = <double*>memset(scratch.output_totals, 0, config.width * sizeof(double))
    cdef int n_shares = 0, i, output
    for i in range(scratch.n_present):
        for output in range(config.n_outputs):
            totals[slot_of(config, scratch.present_slots[i], output)] += scratch.slot_totals[i]
    for i in range(config.width):
        scratch.present_slots[n_shares], scratch.slot_values[n_shares] = i, min(totals[i] / weight, 1.0)
        n_shares += totals[i] > 0
    return n_shares


cdef int find_values(TreeGrower* grower, const BuildNode* node) noexcept nogil:
    """Put a node's class shares, means or medians in `slot_values`, and return their number."""
    cdef const Config* config = grower.config
    cdef NodeScratch* scratch = &grower.scratch
    cdef NodeStats stats
    cdef double value
    cdef int i
    compute_stats(grower, node, False, &stats)
    if config.monotonic_cst and config.width == 2:
        value = min(max(constrained_value(grower, &stats), node.least_value), node.greatest_value)
        scratch.present_slots[0], scratch.present_slots[1] = 0, 1
        scratch.slot_values[0], scratch.slot_values[1] = 1 - value, value
        return 2
    if config.labels == NULL:
        return stats.n_slots
    if config.n_outputs > 1:
        return find_output_shares(scratch, stats.total.weight)
    for i in range(stats.n_slots):
        scratch.slot_values[i] = scratch.slot_totals[i] / stats.total.weight
    return stats.n_slots


cdef inline int add_entry(TreeGrower* grower, uint32_t slot, double value) noexcept nogil:
    if append(&grower.entry_slots, &slot, 1, sizeof(slot)):
        return -1
    return append(&grower.entry_values, &value, 1, sizeof(value))


cdef int add_class(TreeGrower* grower, Py_ssize_t label) noexcept nogil:
    """Add the entries of a pure leaf."""
    cdef int output
    for output in range(grower.config.n_outputs):
        if add_entry(grower, slot_of(grower.config, label, output), 1):
            return -1
    return check_size(grower, grower.entry_slots.size, MAX_ENTRIES)


cdef inline bint shares_entries(const TreeGrower* grower) noexcept nogil:
    """Whether the pure leaves of a class share its entries. Several outputs may have too many classes."""
    return grower.config.n_outputs == 1 or grower.config.n_classes <= grower.nodes.size // 2


cdef inline int write_values(TreeGrower* grower, const BuildNode* node, Payload* payload) noexcept nogil:
    cdef const Config* config = grower.config
    cdef int n_values, i
    cdef double value
    if config.width == 1:
        value = node.value
        if config.monotonic_cst:
            value = min(max(value, node.least_value), node.greatest_value)
        payload.value = 1 if config.labels else value * config.target_unit
        return 0
    if not (isnan(node.value) or config.monotonic_cst):
        if shares_entries(grower):
            payload.entries = Entries(first=<uint32_t>node.value * config.n_outputs, count=config.n_outputs)
            return 0
        payload.entries = Entries(first=grower.entry_slots.size, count=config.n_outputs)
        return add_class(grower, <Py_ssize_t>node.value)
    n_values = find_values(grower, node)
    payload.entries = Entries(first=grower.entry_slots.size, count=n_values)
    for i in range(n_values):
        value = grower.scratch.slot_values[i] * config.target_unit
        if add_entry(grower, grower.scratch.present_slots[i], value):
            return -1
    return check_size(grower, grower.entry_slots.size, MAX_ENTRIES)


cdef ImpurityRule choose_impurity_rule(const TreeGrower* grower) noexcept nogil:
    """The criterion's rule, if a tree of whole weights has leaves that hold all that it needs."""
    cdef const Config* config = grower.config
    cdef bint has_classes_to_count = config.labels == NULL or 1 < config.width <= MAX_DERIVED_CLASSES
    cdef bint has_own_values = config.monotonic_cst == NULL and config.target_unit == 1
    if config.n_outputs == 1 and has_classes_to_count and has_own_values:
        return grower.criterion.impurity_rule
    return NO_RULE


cdef int write_impurities(const TreeGrower* grower, bint has_impure_leaf, TreeData* tree) noexcept nogil:
    """Write those that the tree's rule does not give."""
    cdef const BuildNode* nodes = nodes_of(grower)
    cdef Py_ssize_t n_nodes = grower.nodes.size, i, n_written = 0
    cdef bint of_leaves = tree.impurity_rule == VARIANCE_RULE and has_impure_leaf
    if of_leaves and nodes.value * nodes.value > MAX_SQUARED_OFFSET * nodes.impurity:
        tree.impurity_rule, of_leaves = NO_RULE, False
    if tree.impurity_rule != NO_RULE and not of_leaves:
        return 0
    cdef Py_ssize_t count = (n_nodes + 1) // 2 if of_leaves else n_nodes
    cdef double* impurities = <double*>extend(&tree.arrays[<int>IMPURITIES], count, sizeof(double))
    if impurities == NULL:
        return -1
    for i in range(n_nodes):
        if not (of_leaves and nodes[i].child):
            impurities[n_written] = nodes[i].impurity * grower.config.impurity_unit
            n_written += 1
    return 0


cdef int write_steps(TreeGrower* grower, TreeData* tree) noexcept nogil:
    cdef const BuildNode* nodes = nodes_of(grower)
    cdef uint32_t* ends = <uint32_t*>extend(&tree.arrays[<int>STEP_ENDS], grower.nodes.size, sizeof(uint32_t))
    cdef NodeStats stats
    cdef Py_ssize_t i
    if ends == NULL:
        return -1
    for i in range(grower.nodes.size):
        if not nodes[i].child:
            compute_stats(grower, &nodes[i], False, &stats)
            if grower.criterion.write_leaf(&grower.scratch, &stats, tree) or keep_watch(grower, stats.n_rows):
                return -1
        ends[i] = tree.arrays[<int>STEP_TIMES].size
    return 0


cdef int finish_tree(TreeGrower* grower, TreeData* tree) noexcept nogil:
    """Return -1 if memory ran out. The tree must be freed either way."""
    cdef const Config* config = grower.config
    cdef const BuildNode* nodes = nodes_of(grower)
    cdef Py_ssize_t n_nodes = grower.nodes.size, n_leaves = (n_nodes + 1) // 2, n_rows, i, leaf = 0
    cdef Node* records = <Node*>extend(&tree.arrays[<int>NODES], n_nodes, sizeof(Node))
    if records == NULL:
        return -1
    cdef bint has_whole_weights = not (config.weights or config.balance_classes) and config.weight_unit == 1
    has_whole_weights &= not isolates(config)  # whose empty leaves have no short form
    if has_whole_weights and not extend(&tree.arrays[<int>SMALL_COUNTS], n_leaves, sizeof(SmallCounts)):
        return -1
    tree.impurity_rule = choose_impurity_rule(grower) if has_whole_weights else NO_RULE
    tree.n_features = config.matrix.n_columns
    tree.width = config.width
    cdef Payload* inner_values = NULL
    if config.monotonic_cst or grower.criterion.stores_inner_values:
        inner_values = <Payload*>extend(&tree.arrays[<int>INNER_VALUES], n_nodes, sizeof(Payload))
        if inner_values == NULL:
            return -1

    grower.entry_slots.size = grower.entry_values.size = 0
    if config.width > 1 and shares_entries(grower):
        for i in range(config.n_classes):
            if add_class(grower, i):
                return -1

    cdef bint has_impure_leaf = False
    for i in range(n_nodes):
        prefetch_values(config.matrix, &nodes[min(i + LOOK_AHEAD, n_nodes - 1)])
        if keep_watch(grower, 16):
            return -1
        if inner_values and write_values(grower, &nodes[i], &inner_values[i]):
            return -1
        if nodes[i].child:
            records[i].child = nodes[i].child - i
            if write_test(grower, &nodes[i], &records[i], tree):
                return -1
            continue
        records[i].child = records[i].test = 0
        n_rows = nodes[i].segment.stop - nodes[i].segment.start
        if write_counts(tree, leaf, n_rows, nodes[i].weight * config.weight_unit):
            return -1
        has_impure_leaf |= nodes[i].impurity != 0
        leaf += 1
        if inner_values:
            records[i].payload = inner_values[i]
        elif write_values(grower, &nodes[i], &records[i].payload):
            return -1
    if write_impurities(grower, has_impure_leaf, tree) or config.keeps_steps and write_steps(grower, tree):
        return -1
    cdef Py_ssize_t n_entries = grower.entry_slots.size
    if append(&tree.arrays[<int>SLOTS], grower.entry_slots.data, n_entries, sizeof(uint32_t)):
        return -1
    return append(&tree.arrays[<int>VALUES], grower.entry_values.data, n_entries, sizeof(double))
