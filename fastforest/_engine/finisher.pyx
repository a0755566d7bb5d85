"""A tree's drafts, written in the node format."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.growth cimport ABSOLUTE_ERROR, Draft, Ordering, Plan, Survey, drafts_of, tie_margin
from fastforest._engine.matrix cimport read_value
from fastforest._engine.nodes cimport (
    FLAG_BITS, IMPURITIES, INNER_VALUES, MET_MISSING, MISSING_GOES_RIGHT, NODES, ROWS, SLOTS, TESTS, VALUES,
    WEIGHTS, Array, Entries, Node, append, extend
)
from fastforest._engine.survey cimport constrained_value, survey_node
from fastforest._engine.level_tests cimport LEVEL_ORDER, LEVEL_SET, UNSEEN, kind_of, make_test, word_of


cdef inline double threshold_between(double lower, double upper) noexcept nogil:
    if isnan(upper):
        return INFINITY  # the missing rows alone go right
    cdef double middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


cdef int write_level_order(const Grower* grower, uint32_t feature, Array* tests) noexcept nogil:
    """List a category's order, unless an earlier node has."""
    cdef const Ordering* ordering = &grower.orderings[feature]
    cdef int n_levels = grower.plan.columns[feature].n_levels, i
    if (<uint32_t*>tests.data)[feature]:
        return 0
    (<uint32_t*>tests.data)[feature] = tests.size
    cdef uint32_t* listed = <uint32_t*>extend(tests, 1 + n_levels, sizeof(uint32_t))
    if listed == NULL or tests.size >= 1 << 30:
        return -1
    listed[0] = n_levels
    for i in range(n_levels):
        listed[1 + i] = UNSEEN
    for i in range(ordering.column.n_values):
        listed[1 + ordering.codes[i]] = i
    return 0


cdef int write_level_test(const Grower* grower, Node* node, Array* tests) noexcept nogil:
    cdef const uint32_t* listed
    if tests.size == 0 and grower.plan.order_levels_once:
        if extend(tests, grower.plan.n_features, sizeof(uint32_t)) == NULL:
            return -1
        memset(tests.data, 0, tests.size * sizeof(uint32_t))
    if kind_of(node.payload) == LEVEL_ORDER:
        return write_level_order(grower, node.test >> FLAG_BITS, tests)
    listed = <uint32_t*>grower.level_sets.data + word_of(node.payload)
    node.payload = make_test(LEVEL_SET, tests.size)
    return append(tests, listed, 1 + listed[0], sizeof(uint32_t))


cdef inline int write_test(
    const Grower* grower, const Draft* draft, Node* node, TreeData* tree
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
    survey_node(grower, draft.run, False, &survey)
    if plan.directions and (plan.targets or plan.width == 2):
        value = min(max(constrained_value(grower, &survey), draft.least_value), draft.greatest_value)
        for i in range(plan.width):
            grower.present_slots[i] = i
            grower.slot_values[i] = value if i == plan.width - 1 else 1 - value
        return plan.width
    for i in range(survey.summary.n_slots if plan.labels else 0):
        grower.slot_values[i] = grower.slot_totals[i] / survey.summary.total.weight
    return survey.summary.n_slots


cdef int write_inner_values(Grower* grower, const Draft* draft, TreeData* tree) noexcept nogil:
    cdef double* values = <double*>extend(&tree.arrays[<int>INNER_VALUES], tree.width, sizeof(double))
    cdef int i
    if values == NULL:
        return -1
    memset(values, 0, tree.width * sizeof(double))
    for i in range(find_values(grower, draft)):
        values[grower.present_slots[i]] = grower.slot_values[i]
    return 0


cdef inline int add_entry(Grower* grower, uint32_t slot, double value) noexcept nogil:
    if append(&grower.entry_slots, &slot, 1, sizeof(slot)):
        return -1
    return append(&grower.entry_values, &value, 1, sizeof(value))


cdef inline int write_leaf(Grower* grower, const Draft* draft, Node* node) noexcept nogil:
    cdef const Plan* plan = grower.plan
    cdef int n_values, i
    node.test = 0
    if not (isnan(draft.value) or plan.directions):
        if plan.width == 1:
            node.payload.value = 1 if plan.labels else draft.value
        else:
            node.payload.entries = Entries(first=<uint32_t>draft.value, count=1)
        return 0
    n_values = find_values(grower, draft)
    if plan.width == 1:
        node.payload.value = grower.slot_values[0]
        return 0
    node.payload.entries = Entries(first=grower.entry_slots.size, count=n_values)
    for i in range(n_values):
        if add_entry(grower, grower.present_slots[i], grower.slot_values[i]):
            return -1
    return -1 if grower.entry_slots.size >= 1 << 30 else 0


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
    cdef bint can_pool = plan.directions == NULL and plan.criterion != ABSOLUTE_ERROR

    # Pure leaves share these entries, one for each class.
    grower.entry_slots.size = grower.entry_values.size = 0
    for i in range(plan.width if plan.labels and plan.n_outputs == 1 and plan.width > 1 else 0):
        if add_entry(grower, i, 1):
            return -1

    for i in range(n_nodes):
        impurities[i] = drafts[i].impurity
        if drafts[i].child:
            nodes[i].child = drafts[i].child - i
            if write_test(grower, &drafts[i], &nodes[i], tree):
                return -1
            if not can_pool and write_inner_values(grower, &drafts[i], tree):
                return -1
            continue
        nodes[i].child = 0
        rows[leaf] = drafts[i].run.stop - drafts[i].run.start
        weights[leaf] = drafts[i].weight * plan.weight_unit
        leaf += 1
        if write_leaf(grower, &drafts[i], &nodes[i]):
            return -1
    cdef Py_ssize_t n_entries = grower.entry_slots.size
    if append(&tree.arrays[<int>SLOTS], grower.entry_slots.data, n_entries, sizeof(uint32_t)):
        return -1
    return append(&tree.arrays[<int>VALUES], grower.entry_values.data, n_entries, sizeof(double))
