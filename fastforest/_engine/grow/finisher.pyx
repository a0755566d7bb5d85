"""A tree's drafts, written in the node format."""

from libc.math cimport isnan
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.grow.growth cimport (
    ABSOLUTE_ERROR, MAX_ENTRIES, Draft, Ordering, Plan, Survey, check_size, drafts_of, keep_watch,
    threshold_between, tie_margin
)
from fastforest._engine.data.matrix cimport Matrix, read_value
from fastforest._engine.nodes cimport (
    FLAG_BITS, IMPURITIES, INNER_VALUES, MET_MISSING, MISSING_GOES_RIGHT, NODES, ROWS, SLOTS, TESTS, VALUES,
    WEIGHTS, Entries, Node, Payload, append, extend
)
from fastforest._engine.criteria.node_stats cimport constrained_value, survey_node
from fastforest._engine.data.pages cimport prefetch
from fastforest._engine.level_tests cimport LEVEL_ORDER, LEVEL_SET, UNSEEN, kind_of, make_test, word_of


cdef enum:
    # A threshold's two values are fetched this many nodes before they are needed.
    LOOK_AHEAD = 16


cdef inline void prefetch_values(const Matrix* matrix, const Draft* draft) noexcept nogil:
    cdef const char* column = matrix.data + <Py_ssize_t>(draft.test >> FLAG_BITS) * matrix.column_stride
    if matrix.starts == NULL:
        prefetch(column + draft.lower_row * matrix.row_stride)
        prefetch(column + draft.upper_row * matrix.row_stride)


cdef int start_tests(const Plan* plan, Array* tests) noexcept nogil:
    """Make room at the start for the place of each feature's order."""
    if tests.size == 0:
        if extend(tests, plan.n_features, sizeof(uint32_t)) == NULL:
            return -1
        memset(tests.data, 0, tests.size * sizeof(uint32_t))
    return 0


cdef int write_level_order(Grower* grower, uint32_t feature, Array* tests) noexcept nogil:
    """List a category's order, unless an earlier node has."""
    cdef const Ordering* ordering = &grower.orderings[feature]
    cdef int n_levels = grower.plan.columns[feature].n_levels, i
    if start_tests(grower.plan, tests):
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
    for i in range(ordering.n_codes):
        listed[1 + ordering.codes[i]] = ordering.code_places[i]
    return 0


cdef int write_level_test(Grower* grower, Node* node, Array* tests) noexcept nogil:
    cdef const uint32_t* listed
    if grower.has_tree_orders and start_tests(grower.plan, tests):
        return -1
    if kind_of(node.payload) == LEVEL_ORDER:
        return write_level_order(grower, node.test >> FLAG_BITS, tests)
    listed = <uint32_t*>grower.level_sets.data + word_of(node.payload)
    node.payload = make_test(LEVEL_SET, tests.size)
    return append(tests, listed, 1 + listed[0], sizeof(uint32_t))


cdef inline int write_test(
    Grower* grower, const Draft* draft, Node* node, TreeData* tree
) noexcept nogil:
    cdef const Draft* children = drafts_of(grower) + draft.child
    cdef uint32_t feature = draft.test >> FLAG_BITS
    cdef bint left_is_heavier = children[0].weight > children[1].weight + tie_margin(draft.weight)
    node.test = draft.test | MISSING_GOES_RIGHT * ((draft.test & MET_MISSING == 0) & (not left_is_heavier))
    node.payload = draft.payload
    if grower.plan.columns[feature].n_levels:
        return write_level_test(grower, node, &tree.arrays[<int>TESTS])
    if isnan(draft.payload.threshold):
        node.payload.threshold = threshold_between(
            read_value(grower.plan.matrix, draft.lower_row, feature),
            read_value(grower.plan.matrix, draft.upper_row, feature),
        )
    return 0


cdef int find_values(Grower* grower, const Draft* draft) noexcept nogil:
    """Put a node's class shares, means or medians in `slot_values`, and return their number."""
    cdef const Plan* plan = grower.plan
    cdef Survey survey
    cdef double value
    cdef int i
    survey_node(grower, draft, False, &survey)
    if plan.directions and (plan.targets or plan.width == 2):
        value = min(max(constrained_value(grower, &survey), draft.least_value), draft.greatest_value)
        for i in range(plan.width):
            grower.present_slots[i] = i
            grower.slot_values[i] = value if i == plan.width - 1 else 1 - value
        return plan.width
    for i in range(survey.summary.n_slots if plan.labels else 0):
        grower.slot_values[i] = grower.slot_totals[i] / survey.summary.total.weight
    return survey.summary.n_slots


cdef inline int add_entry(Grower* grower, uint32_t slot, double value) noexcept nogil:
    if append(&grower.entry_slots, &slot, 1, sizeof(slot)):
        return -1
    return append(&grower.entry_values, &value, 1, sizeof(value))


cdef inline int write_values(Grower* grower, const Draft* draft, Payload* payload) noexcept nogil:
    cdef const Plan* plan = grower.plan
    cdef int n_values, i
    if not (isnan(draft.value) or plan.directions):
        if plan.width == 1:
            payload.value = 1 if plan.labels else draft.value * plan.target_unit
        else:
            payload.entries = Entries(first=<uint32_t>draft.value, count=1)
        return 0
    n_values = find_values(grower, draft)
    if plan.width == 1:
        payload.value = grower.slot_values[0] * plan.target_unit
        return 0
    payload.entries = Entries(first=grower.entry_slots.size, count=n_values)
    for i in range(n_values):
        if add_entry(grower, grower.present_slots[i], grower.slot_values[i] * plan.target_unit):
            return -1
    return check_size(grower, grower.entry_slots.size, MAX_ENTRIES)


cdef int finish_tree(Grower* grower, TreeData* tree) noexcept nogil:
    """Return -1 if memory ran out. The tree must be freed either way."""
    cdef const Plan* plan = grower.plan
    cdef const Draft* drafts = drafts_of(grower)
    cdef Py_ssize_t n_nodes = grower.drafts.size, n_leaves = (n_nodes + 1) // 2, i, leaf = 0
    cdef Node* nodes = <Node*>extend(&tree.arrays[<int>NODES], n_nodes, sizeof(Node))
    cdef double* impurities = <double*>extend(&tree.arrays[<int>IMPURITIES], n_nodes, sizeof(double))
    cdef uint32_t* rows = <uint32_t*>extend(&tree.arrays[<int>ROWS], n_leaves, sizeof(uint32_t))
    cdef double* weights = <double*>extend(&tree.arrays[<int>WEIGHTS], n_leaves, sizeof(double))
    if not (nodes and impurities and rows and weights):
        return -1
    tree.n_features = plan.n_features
    tree.width = plan.width
    cdef Payload* inner_values = NULL
    if plan.directions or plan.criterion == ABSOLUTE_ERROR:
        inner_values = <Payload*>extend(&tree.arrays[<int>INNER_VALUES], n_nodes, sizeof(Payload))
        if inner_values == NULL:
            return -1

    # Pure leaves share these entries, one for each class.
    grower.entry_slots.size = grower.entry_values.size = 0
    for i in range(plan.width if plan.labels and plan.n_outputs == 1 and plan.width > 1 else 0):
        if add_entry(grower, i, 1):
            return -1

    for i in range(n_nodes):
        prefetch_values(plan.matrix, &drafts[min(i + LOOK_AHEAD, n_nodes - 1)])
        impurities[i] = drafts[i].impurity * plan.impurity_unit
        if keep_watch(grower, 16):
            return -1
        if inner_values and write_values(grower, &drafts[i], &inner_values[i]):
            return -1
        if drafts[i].child:
            nodes[i].child = drafts[i].child - i
            if write_test(grower, &drafts[i], &nodes[i], tree):
                return -1
            continue
        nodes[i].child = nodes[i].test = 0
        rows[leaf] = drafts[i].run.stop - drafts[i].run.start
        weights[leaf] = drafts[i].weight * plan.weight_unit
        leaf += 1
        if inner_values:
            nodes[i].payload = inner_values[i]
        elif write_values(grower, &drafts[i], &nodes[i].payload):
            return -1
    cdef Py_ssize_t n_entries = grower.entry_slots.size
    if append(&tree.arrays[<int>SLOTS], grower.entry_slots.data, n_entries, sizeof(uint32_t)):
        return -1
    return append(&tree.arrays[<int>VALUES], grower.entry_values.data, n_entries, sizeof(double))
