# cython: boundscheck=False, wraparound=False, cdivision=True
"""Rows sent down a tree, depth first. Growing, pruning and writing all travel this way.

A row whose value is missing stays at its node in ID3. In C4.5 a share of it goes down every branch.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from fastforest._engine.grow.growth cimport C45, Grower, keep_watch
from fastforest._engine.nodes cimport Array, append
from fastforest._engine.data.sort cimport key_of, load_of, make_item, sort_items
from fastforest._engine.search.sparse cimport rank_of_row
from fastforest._engine.data.types cimport Column, Item, Key, Row


cdef struct Sample:
    Row row
    int branch
    double weight


# A node, while its tree grows and is pruned.
cdef struct Bough:
    int n_branches  # 0 in a leaf
    int feature
    Key cut  # of a numeric test: the ranks up to this take the first branch
    double threshold
    Py_ssize_t first_link


cdef enum:
    # A link to this bough is an empty branch. It is a leaf, so rows can be tried on it.
    EMPTY = 0
    ROOT = 1


# A node on the way down, with the rows that reached it.
cdef struct Visit:
    uint32_t bough
    Sample* samples
    int n_samples
    bint owns_samples
    bint is_new
    double weight
    double errors  # if it were a leaf
    int n_classes
    Py_ssize_t node  # its place in the finished tree

    # After `spread`: the known rows come first, in order of branch.
    int n_known
    double known_weight
    int next_sample
    int branch  # the last that was entered

    double children_errors
    uint32_t heaviest_child
    double heaviest_weight


cdef struct Descent:
    Grower* grower
    Array boughs
    Array links
    Array visits
    Array tests  # one for each feature
    Sample* spare
    double weight_unit
    double bag_weight
    int n_classes  # in the bag
    bint all_many_valued


# C4.5 compares weights and gains with this allowance.
cdef inline double slack() noexcept nogil:
    return 1e-6


cdef inline Visit* top(const Descent* descent) noexcept nogil:
    return <Visit*>descent.visits.data + descent.visits.size - 1


cdef inline Bough* bough_at(const Descent* descent, uint32_t index) noexcept nogil:
    return <Bough*>descent.boughs.data + index


cdef inline int add_leaf_bough(Descent* descent) noexcept nogil:
    cdef Bough leaf = Bough(n_branches=0, feature=0, cut=0, threshold=0, first_link=0)
    return append(&descent.boughs, &leaf, 1, sizeof(Bough))


cdef inline int enter(Descent* descent, uint32_t bough, Sample* samples, int n, bint owned) noexcept nogil:
    cdef Visit visit
    visit.bough, visit.samples, visit.n_samples, visit.owns_samples = bough, samples, n, owned
    visit.is_new = True
    visit.node = 0
    if append(&descent.visits, &visit, 1, sizeof(Visit)):
        free(samples if owned else NULL)
        return -1
    return keep_watch(descent.grower, n)


cdef inline void leave(Descent* descent) noexcept nogil:
    free(top(descent).samples if top(descent).owns_samples else NULL)
    descent.visits.size -= 1


cdef inline void report_to_parent(Descent* descent, double errors) noexcept nogil:
    cdef Visit* child = top(descent)
    cdef Visit* parent = child - 1
    parent.children_errors += errors
    if child.weight > parent.heaviest_weight - slack():
        parent.heaviest_weight = child.weight
        parent.heaviest_child = child.bough


cdef inline void tally(Descent* descent) noexcept nogil:
    """Begin a visit: number its classes as they are met, and put their weights in `slot_totals`."""
    cdef Grower* grower = descent.grower
    cdef Visit* visit = top(descent)
    cdef uint32_t* is_met = grower.slot_counts
    cdef int n_classes = 0, i, label
    cdef double majority = 0
    for i in range(visit.n_samples):
        label = grower.plan.labels[visit.samples[i].row]
        if not is_met[label]:
            is_met[label] = True
            grower.slot_numbers[label] = n_classes
            grower.present_slots[n_classes] = label
            grower.slot_totals[n_classes] = 0
            n_classes += 1
        grower.slot_totals[grower.slot_numbers[label]] += visit.samples[i].weight
    visit.weight = 0
    for i in range(n_classes):
        is_met[grower.present_slots[i]] = False
        visit.weight += grower.slot_totals[i]
        majority = max(majority, grower.slot_totals[i])
    visit.n_classes = n_classes
    visit.errors = visit.weight - majority
    visit.is_new = False
    visit.children_errors = visit.heaviest_weight = 0


cdef inline void spread(Descent* descent) noexcept nogil:
    """Order the visit's rows by the branch that its test gives them, if it has one."""
    cdef Grower* grower = descent.grower
    cdef Visit* visit = top(descent)
    cdef const Bough* bough = bough_at(descent, visit.bough)
    cdef const Column* column = &grower.plan.columns[bough.feature]
    cdef Item* items = grower.spaces.items
    cdef int i, branch
    cdef Key rank
    visit.n_known = visit.next_sample = 0
    visit.known_weight = 0
    visit.branch = -1
    if not bough.n_branches:
        return
    for i in range(visit.n_samples):
        rank = rank_of_row(column, visit.samples[i].row)
        branch = grower.orderings[bough.feature].places[rank] if column.n_levels else rank > bough.cut
        if rank == column.n_values:
            branch = bough.n_branches
        else:
            visit.n_known += 1
            visit.known_weight += visit.samples[i].weight
        items[i] = make_item(branch, i)
    items = sort_items(items, grower.spaces.spare_items, visit.n_samples, bough.n_branches)
    for i in range(visit.n_samples):
        descent.spare[i] = visit.samples[load_of(items[i])]
        descent.spare[i].branch = key_of(items[i])
    memcpy(visit.samples, descent.spare, visit.n_samples * sizeof(Sample))


cdef inline int enter_next_child(Descent* descent, bint may_add) noexcept nogil:
    """Return 1 on entering the next branch that gets rows, 0 if there is none, and -1 to stop."""
    cdef Visit* visit = top(descent)
    cdef Bough bough = bough_at(descent, visit.bough)[0]
    cdef Sample* samples = visit.samples + visit.next_sample
    cdef int n_missing = visit.n_samples - visit.n_known if descent.grower.plan.algorithm == C45 else 0
    cdef int n = 0, i
    cdef double share = 0
    if visit.next_sample < visit.n_known:
        visit.branch = samples[0].branch
        while visit.next_sample + n < visit.n_known and samples[n].branch == visit.branch:
            share += samples[n].weight
            n += 1
        share /= visit.known_weight
        visit.next_sample += n
    elif visit.n_known == 0 and visit.branch + 1 < bough.n_branches:
        # After raising, a test can get only rows that lack its value. Nothing then favours a branch.
        visit.branch += 1
        share = 1.0 / bough.n_branches
    else:
        return 0

    cdef uint32_t* link = <uint32_t*>descent.links.data + bough.first_link + visit.branch
    if link[0] == EMPTY and may_add:
        link[0] = descent.boughs.size
        if add_leaf_bough(descent):
            return -1
    if n_missing == 0:
        return enter(descent, link[0], samples, n, False) or 1
    cdef Sample* joined = <Sample*>malloc((n + n_missing) * sizeof(Sample))
    if joined == NULL:
        return -1
    memcpy(joined, samples, n * sizeof(Sample))
    for i in range(n_missing):
        joined[n + i] = visit.samples[visit.n_known + i]
        joined[n + i].weight = max(joined[n + i].weight * share, 1e-300)
    return enter(descent, link[0], joined, n + n_missing, True) or 1
