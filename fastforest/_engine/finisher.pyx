"""A tree's drafts, written in the node format."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint32_t

from fastforest._engine.growth cimport Draft, Plan, Survey, drafts_of, tie_margin
from fastforest._engine.matrix cimport read_value
from fastforest._engine.nodes cimport (
    FLAG_BITS, IMPURITIES, MET_MISSING, MISSING_GOES_RIGHT, NODES, ROWS, SLOTS, VALUES, WEIGHTS, Entries,
    Node,
    append, extend
)
from fastforest._engine.survey cimport survey_node


cdef inline double threshold_between(double lower, double upper) noexcept nogil:
    if isnan(upper):
        return INFINITY  # the missing rows alone go right
    cdef double middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


cdef inline void write_test(const Grower* grower, const Draft* draft, Node* node) noexcept nogil:
    cdef const Draft* children = drafts_of(grower) + draft.child
    cdef uint32_t feature = draft.test >> FLAG_BITS
    node.payload.threshold = draft.threshold
    if isnan(draft.threshold):
        node.payload.threshold = threshold_between(
            read_value(grower.plan.matrix, draft.lower_row, feature),
            read_value(grower.plan.matrix, draft.upper_row, feature),
        )
    cdef bint left_is_heavier = children[0].weight > children[1].weight + tie_margin(draft.weight)
    node.test = draft.test | MISSING_GOES_RIGHT * ((draft.test & MET_MISSING == 0) & (not left_is_heavier))


cdef inline int add_entry(Grower* grower, uint32_t slot, double value) noexcept nogil:
    if append(&grower.entry_slots, &slot, 1, sizeof(slot)):
        return -1
    return append(&grower.entry_values, &value, 1, sizeof(value))


cdef inline int write_leaf(Grower* grower, const Draft* draft, Node* node) noexcept nogil:
    cdef const Plan* plan = grower.plan
    cdef Survey survey
    cdef double divisor = draft.weight if plan.labels else 1
    cdef int i
    node.test = 0
    if plan.width == 1:
        node.payload.value = 1 if plan.labels else draft.value
    elif not isnan(draft.value):
        node.payload.entries = Entries(first=<uint32_t>draft.value, count=1)
    else:
        survey_node(grower, draft.run, False, &survey)
        node.payload.entries = Entries(first=grower.entry_slots.size, count=survey.summary.n_slots)
        for i in range(survey.summary.n_slots):
            if add_entry(grower, grower.present_slots[i], grower.slot_totals[i] / divisor):
                return -1
    return 0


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

    # Pure leaves share these entries, one for each class.
    grower.entry_slots.size = grower.entry_values.size = 0
    for i in range(plan.width if plan.labels and plan.n_outputs == 1 and plan.width > 1 else 0):
        if add_entry(grower, i, 1):
            return -1

    for i in range(n_nodes):
        impurities[i] = drafts[i].impurity
        if drafts[i].child:
            nodes[i].child = drafts[i].child - i
            write_test(grower, &drafts[i], &nodes[i])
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
