"""One ID3 or C4.5 tree, from its bag."""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastforest._engine.grow.classic.choice cimport Test, choose_test, is_many_valued
from fastforest._engine.grow.classic.descent cimport (
    ROOT, Bough, Descent, Sample, add_leaf_bough, bough_at, enter, enter_next_child, leave, report_to_parent,
    spread, tally, top
)
from fastforest._engine.grow.classic.pruning cimport prune
from fastforest._engine.grow.classic.writer cimport write_tree
from fastforest._engine.grow.growth cimport C45, Ordering, weight_of
from fastforest._engine.nodes cimport extend
from fastforest._engine.search.sparse cimport rank_of_row
from fastforest._engine.data.types cimport Column


cdef void find_present_values(Grower* grower, int feature, int n_rows) noexcept nogil:
    """Give each rank its branch or, for a number, the nearest rank at or below it that the bag has."""
    cdef const Column* column = &grower.plan.columns[feature]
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
                ordering.code_places[n_present] = n_present
            n_present += 1
        places[i] = last
    ordering.column.n_values = ordering.n_codes = n_present


cdef int grow(Descent* descent, Sample* samples, int n_samples) noexcept nogil:
    """Grow the tree. C4.5 collapses each subtree that makes no fewer training errors than a leaf would."""
    cdef Bough* bough
    cdef double errors
    cdef int entered
    if add_leaf_bough(descent) or add_leaf_bough(descent) or enter(descent, ROOT, samples, n_samples, False):
        return -1
    while descent.visits.size:
        if top(descent).is_new:
            tally(descent)
            if choose_test(descent):
                return -1
            spread(descent)
        entered = enter_next_child(descent, True)
        if entered < 0:
            return -1
        if entered:
            continue
        bough = bough_at(descent, top(descent).bough)
        errors = top(descent).children_errors if bough.n_branches else top(descent).errors
        if descent.grower.plan.algorithm == C45 and errors >= top(descent).errors - 1e-3:
            bough.n_branches = 0
        if descent.visits.size > 1:
            report_to_parent(descent, errors)
        leave(descent)
    return 0


cdef void describe_bag(Descent* descent, Sample* samples, int n_rows) noexcept nogil:
    cdef Grower* grower = descent.grower
    cdef uint32_t* is_met = grower.slot_counts
    cdef int i
    # C4.5's limits are in the user's own weights. ID3 has none, and keeps the better scaled ones.
    cdef double factor = grower.plan.weight_unit if grower.plan.algorithm == C45 else 1
    descent.weight_unit = grower.plan.weight_unit / factor
    for i in range(n_rows):
        samples[i].row = grower.rows[i]
        samples[i].weight = weight_of(grower, grower.rows[i], grower.votes[i]) * factor
        descent.bag_weight += samples[i].weight
        descent.n_classes += not is_met[grower.plan.labels[grower.rows[i]]]
        is_met[grower.plan.labels[grower.rows[i]]] = True
    memset(is_met, 0, grower.plan.width * sizeof(uint32_t))
    descent.all_many_valued = True
    for i in range(grower.plan.pool_size):
        find_present_values(grower, grower.features[i], n_rows)
        descent.all_many_valued &= is_many_valued(descent, grower.features[i])


cdef int build_classic_tree(Grower* grower, int n_rows, TreeData* tree) noexcept nogil:
    """Return -1 if the tree could not be finished."""
    cdef Descent descent
    cdef Sample* samples = <Sample*>malloc(2 * sizeof(Sample) * n_rows)
    cdef int status = -1
    memset(&descent, 0, sizeof(descent))
    descent.grower = grower
    if samples and extend(&descent.tests, grower.plan.pool_size, sizeof(Test)):
        descent.spare = samples + n_rows
        describe_bag(&descent, samples, n_rows)
        status = grow(&descent, samples, n_rows)
        if status == 0 and grower.plan.confidence > 0:
            status = prune(&descent, samples, n_rows)
        status = status or write_tree(&descent, samples, n_rows, tree)
    while descent.visits.size:
        leave(&descent)
    free(samples)
    free(descent.boughs.data)
    free(descent.links.data)
    free(descent.visits.data)
    free(descent.tests.data)
    return status
