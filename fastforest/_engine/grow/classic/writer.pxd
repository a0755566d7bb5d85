# cython: boundscheck=False, wraparound=False, cdivision=True
"""An ID3 or C4.5 tree, written in the node format. Every node keeps its own figures."""

from libc.math cimport log2
from libc.stdint cimport uint32_t

from fastforest._engine.grow.classic.descent cimport (
    ROOT, Bough, Descent, Sample, Visit, bough_at, enter, enter_next_child, leave, spread, tally, top
)
from fastforest._engine.grow.finisher cimport write_level_order
from fastforest._engine.grow.growth cimport C45, MAX_MULTIWAY_NODES, MAX_ENTRIES, Grower, check_size
from fastforest._engine.level_tests cimport MULTIWAY, make_test
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, IMPURITIES, INNER_VALUES, IS_INNER, MET_MISSING, NODES, ROWS, SLOTS,
    STOPS_MISSING,
    TESTS, VALUES, WEIGHTS, Entries, Node, Payload, TreeData, append
)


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


cdef inline int write_node(Descent* descent, TreeData* tree) noexcept nogil:
    """Write the visit's node over its empty leaf, and give it empty leaves for children."""
    cdef Grower* grower = descent.grower
    cdef const Visit* visit = top(descent)
    cdef const Bough* bough = bough_at(descent, visit.bough)
    cdef Node* node = <Node*>tree.arrays[<int>NODES].data + visit.node
    cdef double share, entropy = 0
    cdef Payload values
    cdef int i
    values.entries = Entries(first=tree.arrays[<int>SLOTS].size, count=visit.n_classes)
    for i in range(visit.n_classes):
        share = grower.slot_totals[i] / visit.weight
        entropy -= share * log2(share) if share > 0 else 0
        if append(&tree.arrays[<int>VALUES], &share, 1, sizeof(share)):
            return -1
    if append(&tree.arrays[<int>SLOTS], grower.present_slots, visit.n_classes, sizeof(uint32_t)):
        return -1
    if tree.width == 1:
        values.value = 1
    (<double*>tree.arrays[<int>IMPURITIES].data)[visit.node] = entropy
    (<double*>tree.arrays[<int>WEIGHTS].data)[visit.node] = visit.weight * descent.weight_unit
    (<uint32_t*>tree.arrays[<int>ROWS].data)[visit.node] = visit.n_samples
    (<Payload*>tree.arrays[<int>INNER_VALUES].data)[visit.node] = node.payload = values
    if check_size(grower, tree.arrays[<int>SLOTS].size, MAX_ENTRIES):
        return -1
    if check_size(grower, tree.arrays[<int>NODES].size + bough.n_branches, MAX_MULTIWAY_NODES):
        return -1
    if not bough.n_branches:
        return 0

    node.child = tree.arrays[<int>NODES].size - visit.node
    node.test = (
        <uint32_t>bough.feature << FLAG_BITS | IS_INNER | MET_MISSING * (visit.n_known < visit.n_samples)
    )
    node.test |= BLENDS_MISSING if grower.plan.algorithm == C45 else STOPS_MISSING
    node.payload.threshold = bough.threshold
    if grower.plan.columns[bough.feature].n_levels:
        node.payload = make_test(MULTIWAY, bough.n_branches)
        if write_level_order(grower, bough.feature, &tree.arrays[<int>TESTS]):
            return -1
    return add_empty_leaves(tree, bough.n_branches, values)


cdef inline int write_tree(Descent* descent, Sample* samples, int n_samples, TreeData* tree) noexcept nogil:
    cdef const Visit* parent
    tree.n_features = descent.grower.plan.n_features
    tree.width = descent.grower.plan.width
    cdef int status = (
        add_empty_leaves(tree, 1, make_test(0, 0)) or enter(descent, ROOT, samples, n_samples, False)
    )
    while status >= 0 and descent.visits.size:
        if top(descent).is_new:
            tally(descent)
            spread(descent)
            status = write_node(descent, tree)
            continue
        status = enter_next_child(descent, False)
        if status == 0:
            leave(descent)
        elif status > 0:
            parent = top(descent) - 1
            top(descent).node = parent.node + (
                <Node*>tree.arrays[<int>NODES].data
            )[parent.node].child + parent.branch
    return min(status, 0)
