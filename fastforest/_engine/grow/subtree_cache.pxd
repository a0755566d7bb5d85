# cython: boundscheck=False, wraparound=False, cdivision=True
"""A subtree grown from a copy of its own rows.

Deep in a tree, a node's rows lie far apart in a large table, and each rank read is a cache miss. Once they
are few enough, the grower copies them together, numbers them from zero, and follows a plan of that excerpt.
A small excerpt may be taken from a large one.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from fastforest._engine.grow.growth cimport Bud, Draft, Excerpt, Grower, Plan, Run, drafts_of, lies_in
from fastforest._engine.data.sort cimport bit_length
from fastforest._engine.data.types cimport PADDING, Column, Row


ctypedef fused Word:
    uint8_t
    uint16_t
    uint32_t
    double


cdef inline void copy_rows(
    const Word* table, Py_ssize_t width, const Row* rows, Py_ssize_t n_rows, Word* copy
) noexcept nogil:
    cdef Py_ssize_t i, place
    for place in range(width):
        for i in range(n_rows):
            copy[i * width + place] = table[rows[i] * width + place]


cdef inline uint32_t* move_ranks(Column* column, const Row* rows, int n_rows, uint32_t* ranks) noexcept nogil:
    """Return the end of the copy."""
    if column.rank_bytes == 1:
        copy_rows(<const uint8_t*>column.ranks, 1, rows, n_rows, <uint8_t*>ranks)
    elif column.rank_bytes == 2:
        copy_rows(<const uint16_t*>column.ranks, 1, rows, n_rows, <uint16_t*>ranks)
    else:
        copy_rows(<const uint32_t*>column.ranks, 1, rows, n_rows, <uint32_t*>ranks)
    column.ranks = ranks
    return ranks + (n_rows * column.rank_bytes + 3) // 4


cdef inline void enter_excerpt(Grower* grower, Excerpt* excerpt, Run run) noexcept nogil:
    cdef const Plan* whole = grower.plan
    cdef Row* rows = grower.rows + run.start
    cdef int n_rows = run.stop - run.start, feature, i
    cdef uint32_t* ranks = excerpt.ranks
    cdef Column* column
    for feature in range(whole.n_features):
        column = &excerpt.columns[feature]
        column[0] = whole.columns[feature]
        if column.n_levels:
            excerpt.orderings[feature] = grower.orderings[feature]
            if whole.has_many_levels and whole.has_many_levels[feature]:
                if not lies_in(run, grower.orderings[feature].too_thin_in):
                    ranks = move_ranks(column, rows, n_rows, ranks)
            column = &excerpt.orderings[feature].column
        ranks = move_ranks(column, rows, n_rows, ranks)
    excerpt.plan = whole[0]
    excerpt.plan.columns = excerpt.columns
    if whole.targets:
        copy_rows(whole.targets, whole.n_outputs, rows, n_rows, <double*>excerpt.answers)
        excerpt.plan.targets = <double*>excerpt.answers
    elif not grower.counts_votes:  # votes carry their labels
        copy_rows(<const uint32_t*>whole.labels, whole.n_outputs, rows, n_rows, <uint32_t*>excerpt.answers)
        excerpt.plan.labels = <int32_t*>excerpt.answers
    if whole.weights:
        copy_rows(whole.weights, 1, rows, n_rows, excerpt.weights)
        excerpt.plan.weights = excerpt.weights
    # Kernels read a little past a node, where they must find rows of the excerpt.
    for i in range(n_rows + PADDING):
        excerpt.rows[i], rows[i] = rows[i], i if i < n_rows else 0

    excerpt.run, excerpt.first_draft = run, grower.drafts.size
    excerpt.buds_outside = grower.buds.size
    excerpt.whole_plan, grower.plan = whole, &excerpt.plan
    excerpt.whole_orderings, grower.orderings = grower.orderings, excerpt.orderings


cdef inline void leave_excerpt(Grower* grower, Excerpt* excerpt) noexcept nogil:
    """Give the rows, and the nodes that were grown from them, the table's numbers."""
    cdef Draft* drafts = drafts_of(grower)
    cdef Row* rows = grower.rows + excerpt.run.start
    cdef Py_ssize_t n_rows = excerpt.run.stop - excerpt.run.start, i
    for i in range(n_rows + PADDING):
        rows[i] = excerpt.rows[rows[i] if i < n_rows else i]
    for i in range(excerpt.first_draft, grower.drafts.size):
        drafts[i].lower_row = excerpt.rows[drafts[i].lower_row]
        drafts[i].upper_row = excerpt.rows[drafts[i].upper_row]
    grower.plan, grower.orderings = excerpt.whole_plan, excerpt.whole_orderings
    excerpt.whole_plan = NULL


cdef inline void consider_excerpt(Grower* grower, const Bud* bud) noexcept nogil:
    """Enter the smallest excerpt that holds a node which has just been split, if that will pay."""
    cdef const Plan* plan = grower.plan
    cdef Run run = drafts_of(grower)[bud.draft].run
    cdef int n_rows = run.stop - run.start, tier = 0
    while tier < grower.n_excerpts and n_rows > plan.excerpt_rows[tier]:
        tier += 1
    if tier == grower.n_excerpts or grower.excerpts[tier].whole_plan:
        return
    # Copying reads every feature once, and the subtree's searches should read more than that.
    cdef Py_ssize_t n_levels = min(bit_length(n_rows) - 3, plan.max_depth - bud.depth - 1)
    if n_levels * plan.max_features > plan.n_features:
        enter_excerpt(grower, &grower.excerpts[tier], run)


cdef inline void leave_finished_excerpts(Grower* grower) noexcept nogil:
    """To be called at each leaf."""
    cdef int tier
    for tier in range(grower.n_excerpts):
        if grower.excerpts[tier].whole_plan and grower.excerpts[tier].buds_outside == grower.buds.size:
            leave_excerpt(grower, &grower.excerpts[tier])
