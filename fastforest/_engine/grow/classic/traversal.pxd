# cython: boundscheck=False, wraparound=False, cdivision=True
"""Rows sent down a tree, depth first. Growing, pruning and writing all travel this way.

A row whose value is missing stays at its node in ID3. In C4.5 a share of it goes down every branch.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from fastforest._engine.data.config cimport C45
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport Column, Item, Key, Row
from fastforest._engine.grow.growth cimport TreeGrower, keep_watch
from fastforest._engine.nodes cimport Array, TreeData, append
from fastforest._engine.search.sparse cimport rank_of_row


cdef struct Sample:
    Row row
    int branch
    double weight


# A node, while its tree grows and is pruned.
cdef struct ClassicNode:
    int n_branches  # 0 in a leaf
    int feature
    Key cut  # of a numeric test: the ranks up to this take the first branch
    double threshold
    Py_ssize_t first_link


cdef enum:
    # A link to this node is an empty branch. It is a leaf, so rows can be tried on it.
    EMPTY = 0
    ROOT = 1


# A node on the way down, with the rows that reached it.
cdef struct Visit:
    uint32_t node
    Sample* samples
    int n_samples
    bint owns_samples
    double weight
    double errors  # if it were a leaf
    int n_classes
    Py_ssize_t node_id  # in the finished tree

    # After `sort_by_branch`: the known rows come first, in order of branch.
    int n_known
    double known_weight
    int next_sample
    int branch  # the last that was entered

    double children_errors
    uint32_t heaviest_child
    double heaviest_weight


cdef struct Builder:
    TreeGrower* grower
    TreeData* tree
    Array nodes
    Array links
    Array visits
    Array tests  # one for each feature
    Sample* samples  # the bag
    Sample* spare
    double weight_unit
    double bag_weight
    int n_classes  # in the bag
    bint all_many_valued
    double raised_errors  # of the branch that pruning is trying in its parent's place


# What a traversal does at the top visit. It returns -1 to stop.
ctypedef int (*Action)(Builder* builder) noexcept nogil


# C4.5 compares weights and gains with this allowance.
cdef inline double epsilon() noexcept nogil:
    return 1e-6


cdef inline Visit* top(const Builder* builder) noexcept nogil:
    return <Visit*>builder.visits.data + builder.visits.size - 1


cdef inline ClassicNode* node_at(const Builder* builder, uint32_t index) noexcept nogil:
    return <ClassicNode*>builder.nodes.data + index


cdef inline int add_leaf(Builder* builder) noexcept nogil:
    cdef ClassicNode leaf = ClassicNode(n_branches=0, feature=0, cut=0, threshold=0, first_link=0)
    return append(&builder.nodes, &leaf, 1, sizeof(ClassicNode))


cdef inline int enter(Builder* builder, uint32_t node, Sample* samples, int n, bint owned) noexcept nogil:
    cdef Visit visit
    visit.node, visit.samples, visit.n_samples, visit.owns_samples = node, samples, n, owned
    visit.node_id = 0
    if append(&builder.visits, &visit, 1, sizeof(Visit)):
        free(samples if owned else NULL)
        return -1
    return keep_watch(builder.grower, n)


cdef inline void leave(Builder* builder) noexcept nogil:
    free(top(builder).samples if top(builder).owns_samples else NULL)
    builder.visits.size -= 1


cdef inline void report_to_parent(Builder* builder, double errors) noexcept nogil:
    if builder.visits.size == 1:
        return
    cdef Visit* child = top(builder)
    cdef Visit* parent = child - 1
    parent.children_errors += errors
    if child.weight > parent.heaviest_weight - epsilon():
        parent.heaviest_weight = child.weight
        parent.heaviest_child = child.node


cdef inline void count_classes(Builder* builder) noexcept nogil:
    """Begin a visit: number its classes in order of appearance, and put their weights in `slot_totals`."""
    cdef TreeGrower* grower = builder.grower
    cdef Visit* visit = top(builder)
    cdef uint32_t* is_met = grower.scratch.slot_counts
    cdef int n_classes = 0, i, label
    cdef double majority = 0
    for i in range(visit.n_samples):
        label = grower.config.labels[visit.samples[i].row]
        if not is_met[label]:
            is_met[label] = True
            grower.scratch.slot_numbers[label] = n_classes
            grower.scratch.present_slots[n_classes] = label
            grower.scratch.slot_totals[n_classes] = 0
            n_classes += 1
        grower.scratch.slot_totals[grower.scratch.slot_numbers[label]] += visit.samples[i].weight
    visit.weight = 0
    for i in range(n_classes):
        is_met[grower.scratch.present_slots[i]] = False
        visit.weight += grower.scratch.slot_totals[i]
        majority = max(majority, grower.scratch.slot_totals[i])
    visit.n_classes = n_classes
    visit.errors = visit.weight - majority
    visit.children_errors = visit.heaviest_weight = 0


cdef inline void sort_by_branch(Builder* builder) noexcept nogil:
    """Order the visit's rows by the branch that its test gives them, if it has one."""
    cdef TreeGrower* grower = builder.grower
    cdef Visit* visit = top(builder)
    cdef const ClassicNode* node = node_at(builder, visit.node)
    cdef const Column* column = &grower.config.columns[node.feature]
    cdef Item* items = grower.spaces.items
    cdef int i, branch
    cdef Key rank
    visit.n_known = visit.next_sample = 0
    visit.known_weight = 0
    visit.branch = -1
    if not node.n_branches:
        return
    for i in range(visit.n_samples):
        rank = rank_of_row(column, visit.samples[i].row)
        branch = grower.orderings[node.feature].places[rank] if column.n_levels else rank > node.cut
        if rank == column.n_values:
            branch = node.n_branches
        else:
            visit.n_known += 1
            visit.known_weight += visit.samples[i].weight
        items[i] = make_item(branch, i)
    items = sort_items(items, grower.spaces.spare_items, visit.n_samples, node.n_branches)
    for i in range(visit.n_samples):
        builder.spare[i] = visit.samples[payload_of(items[i])]
        builder.spare[i].branch = key_of(items[i])
    memcpy(visit.samples, builder.spare, visit.n_samples * sizeof(Sample))


cdef inline int enter_next_child(Builder* builder, bint may_add) noexcept nogil:
    """Return 1 on entering the next branch that gets rows, 0 if there is none, and -1 to stop."""
    cdef Visit* visit = top(builder)
    cdef ClassicNode node = node_at(builder, visit.node)[0]
    cdef Sample* samples = visit.samples + visit.next_sample
    cdef int n_missing = visit.n_samples - visit.n_known if builder.grower.config.algorithm == C45 else 0
    cdef int n = 0, i
    cdef double share = 0
    if visit.next_sample < visit.n_known:
        visit.branch = samples[0].branch
        while visit.next_sample + n < visit.n_known and samples[n].branch == visit.branch:
            share += samples[n].weight
            n += 1
        share /= visit.known_weight
        visit.next_sample += n
    elif visit.n_known == 0 and visit.branch + 1 < node.n_branches:
        # After raising, a test can get only rows that lack its value. Nothing then favours a branch.
        visit.branch += 1
        share = 1.0 / node.n_branches
    else:
        return 0

    cdef uint32_t* link = <uint32_t*>builder.links.data + node.first_link + visit.branch
    if link[0] == EMPTY and may_add:
        link[0] = builder.nodes.size
        if add_leaf(builder):
            return -1
    if n_missing == 0:
        return enter(builder, link[0], samples, n, False) or 1
    cdef Sample* joined = <Sample*>malloc((n + n_missing) * sizeof(Sample))
    if joined == NULL:
        return -1
    memcpy(joined, samples, n * sizeof(Sample))
    for i in range(n_missing):
        joined[n + i] = visit.samples[visit.n_known + i]
        joined[n + i].weight = max(joined[n + i].weight * share, 1e-300)
    return enter(builder, link[0], joined, n + n_missing, True) or 1


cdef inline int traverse(
    Builder* builder, uint32_t node, Sample* samples, int n, Action before, Action after, bint may_add
) noexcept nogil:
    """Send rows down from a node. Return -1 to stop.

    `before`, unless it is NULL, runs once a visit's classes are counted, and `after` once its children have
    been visited. If that returns 1, the visit starts again.
    """
    cdef Py_ssize_t depth = builder.visits.size
    cdef int status = enter(builder, node, samples, n, False) or 1
    while status >= 0 and builder.visits.size > depth:
        if status == 1:
            count_classes(builder)
            if before and before(builder):
                return -1
            sort_by_branch(builder)
        status = enter_next_child(builder, may_add) or after(builder)
        if status == 0:
            leave(builder)
    return min(status, 0)
