# cython: boundscheck=False, wraparound=False, cdivision=True
"""An ID3 or C4.5 tree, written in the node format. Every node keeps its own figures."""

from libc.math cimport log2
from libc.stdint cimport uint32_t

from fastforest._engine.data.config cimport C45
from fastforest._engine.grow.classic.traversal cimport (
    ROOT, Builder, ClassicNode, Sample, Visit, count_classes, enter, enter_next_child, leave, node_at,
    sort_by_branch, top
)
from fastforest._engine.grow.finisher cimport write_level_order
from fastforest._engine.grow.growth cimport MAX_ENTRIES, MAX_MULTIWAY_NODES, TreeGrower, check_size
from fastforest._engine.level_tests cimport MULTIWAY, make_test
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, IMPURITIES, INNER_VALUES, IS_INNER, MET_MISSING, NODES, ROWS, SLOTS,
    STOPS_MISSING, TESTS, VALUES, WEIGHTS, Entries, Node, Payload, TreeData, append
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


cdef inline int write_node(Builder* builder, TreeData* tree) noexcept nogil:
    """Write the visit's node over its empty leaf, and give it empty leaves for children."""
    cdef TreeGrower* grower = builder.grower
    cdef const Visit* visit = top(builder)
    cdef const ClassicNode* node = node_at(builder, visit.node)
    cdef Node* written = <Node*>tree.arrays[<int>NODES].data + visit.node_id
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
    written.test = (
        <uint32_t>node.feature << FLAG_BITS | IS_INNER | MET_MISSING * (visit.n_known < visit.n_samples)
    )
    written.test |= BLENDS_MISSING if grower.config.algorithm == C45 else STOPS_MISSING
    written.payload.threshold = node.threshold
    if grower.config.columns[node.feature].n_levels:
        written.payload = make_test(MULTIWAY, node.n_branches)
        if write_level_order(grower, node.feature, &tree.arrays[<int>TESTS]):
            return -1
    return add_empty_leaves(tree, node.n_branches, values)


cdef inline int write_tree(Builder* builder, Sample* samples, int n_samples, TreeData* tree) noexcept nogil:
    cdef const Visit* parent
    tree.n_features = builder.grower.config.n_features
    tree.width = builder.grower.config.width
    cdef int status = (
        add_empty_leaves(tree, 1, make_test(0, 0)) or enter(builder, ROOT, samples, n_samples, False)
    )
    while status >= 0 and builder.visits.size:
        if top(builder).is_new:
            count_classes(builder)
            sort_by_branch(builder)
            status = write_node(builder, tree)
            continue
        status = enter_next_child(builder, False)
        if status == 0:
            leave(builder)
        elif status > 0:
            parent = top(builder) - 1
            top(builder).node_id = parent.node_id + (
                <Node*>tree.arrays[<int>NODES].data
            )[parent.node_id].child + parent.branch
    return min(status, 0)
