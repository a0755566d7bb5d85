"""Survival statistics: each row's mean Nelson-Aalen or Kaplan-Meier curve, and Harrell's concordance."""

import numpy as np

from libc.stdint cimport uint32_t

from fastforest._engine.nodes cimport STEP_ENDS, STEP_HAZARDS, STEP_TIMES, TreeData
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.predict.predictor cimport Ensemble

# Risks this close are tied, as in scikit-survival.
TIED_RISKS = 1e-8


cdef enum:
    # Looking a leaf up costs about as much as taking this many steps.
    LARGE_LEAF_STEPS = 32


cdef struct Query:
    const TreeData** trees
    Py_ssize_t n_trees
    Py_ssize_t* leaves  # by row, then by tree: a node, or the complement of a place in `known_changes`
    const double* times
    Py_ssize_t n_times
    bint of_survival
    double* curves
    # A leaf with more steps than there are times has its changes worked out once, for all of its rows.
    const double* known_changes


cdef inline Py_ssize_t first_from(const Query* query, Py_ssize_t low, double time) noexcept nogil:
    """The first of the times from `low` on that is at least this one. A large leaf's next is never far."""
    cdef Py_ssize_t reach = 1, high, middle
    while low + reach <= query.n_times and query.times[low + reach - 1] < time:
        low += reach
        reach *= 4
    high = min(low + reach - 1, query.n_times)
    while low < high:
        middle = (low + high) // 2
        if query.times[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void add_steps(
    const Query* query, const TreeData* tree, Py_ssize_t leaf, double* changes
) noexcept nogil:
    cdef const uint32_t* ends = <uint32_t*>tree.arrays[<int>STEP_ENDS].data
    cdef const double* times = <double*>tree.arrays[<int>STEP_TIMES].data
    cdef const double* hazards = <double*>tree.arrays[<int>STEP_HAZARDS].data
    cdef double surviving = 1
    cdef Py_ssize_t step, place = 0
    for step in range(ends[leaf - 1] if leaf else 0, ends[leaf]):
        place = first_from(query, place, times[step])
        if place == query.n_times:
            return
        changes[place] += surviving * hazards[step]
        if query.of_survival:
            surviving *= 1 - hazards[step]


cdef int draw_curve(void* context, int row, int _thread) noexcept nogil:
    cdef const Query* query = <Query*>context
    cdef double* curve = query.curves + row * query.n_times
    cdef double total = 0
    cdef Py_ssize_t i, leaf, time
    for i in range(query.n_trees):
        leaf = query.leaves[row * query.n_trees + i]
        if leaf >= 0:
            add_steps(query, query.trees[i], leaf, curve)
        else:
            for time in range(query.n_times):
                curve[time] += query.known_changes[~leaf * query.n_times + time]
    for i in range(query.n_times):
        total += curve[i]
        curve[i] = max(1 - total / query.n_trees, 0.0) if query.of_survival else total / query.n_trees
    return 0


cdef double[:, ::1] add_large_leaves(Query* query, Py_ssize_t n_rows):
    """Return the changes of the large leaves that the rows reach, and point the rows at them."""
    cdef const uint32_t* ends
    cdef Py_ssize_t tree, row, leaf
    cdef dict places = {}
    for tree in range(query.n_trees):
        ends = <uint32_t*>query.trees[tree].arrays[<int>STEP_ENDS].data
        if query.trees[tree].arrays[<int>STEP_TIMES].size < query.n_times + LARGE_LEAF_STEPS:
            continue
        for row in range(n_rows):
            leaf = query.leaves[row * query.n_trees + tree]
            if ends[leaf] - (ends[leaf - 1] if leaf else 0) >= query.n_times + LARGE_LEAF_STEPS:
                query.leaves[row * query.n_trees + tree] = ~places.setdefault((tree, leaf), len(places))
    cdef double[:, ::1] changes = np.zeros((len(places) + 1, query.n_times))
    for row, (tree, leaf) in enumerate(places):
        add_steps(query, query.trees[tree], leaf, &changes[row, 0])
    return changes


def fill_curves(
    Ensemble ensemble not None, X, const double[::1] times, bint of_survival, double[:, ::1] curves,
    int n_threads,
):
    """Write each row's curve at ascending times into `curves`, which starts as zeros."""
    cdef Py_ssize_t n_trees = len(ensemble.trees), i
    if any([ensemble.data[i].arrays[<int>STEP_ENDS].size == 0 for i in range(n_trees)]):
        raise ValueError(
            "This forest was grown with low_memory=True, so it has risk scores but no curves. "
            "Fit it with low_memory=False."
        )
    if not curves.size:
        return
    cdef Py_ssize_t[:, ::1] leaves = ensemble.apply(X, n_threads)
    cdef Query query = Query(
        trees=ensemble.data, n_trees=n_trees, leaves=&leaves[0, 0], times=&times[0], n_times=times.shape[0],
        of_survival=of_survival, curves=&curves[0, 0], known_changes=NULL,
    )
    cdef double[:, ::1] changes = add_large_leaves(&query, leaves.shape[0])
    query.known_changes = &changes[0, 0]
    Watcher().run(draw_curve, &query, curves.shape[0], count_threads(n_threads, curves.shape[0]))


cdef inline void add_at(double[::1] tree, Py_ssize_t rank, double weight) noexcept nogil:
    while rank < tree.shape[0]:
        tree[rank] += weight
        rank |= rank + 1


cdef inline double sum_below(const double[::1] tree, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank:
        total += tree[rank - 1]
        rank &= rank - 1
    return total


def concordance(outcomes, risks, weights=None):
    """Return the share of comparable pairs in which the row that failed first has the higher risk, or NaN.

    An event is comparable with every later row, and with those censored at its own time. Tied risks count
    half, and a pair weighs the product of its rows' weights.
    """
    order = np.lexsort((outcomes[:, 0], -outcomes[:, 1]))
    distinct, inverse = np.unique(risks, return_inverse=True)
    cdef const Py_ssize_t[::1] ranks = inverse[order]
    cdef const Py_ssize_t[::1] first_tied = distinct.searchsorted(distinct - TIED_RISKS, "left")
    cdef const Py_ssize_t[::1] last_tied = distinct.searchsorted(distinct + TIED_RISKS, "right")
    cdef const double[::1] events = outcomes[order, 0], times = outcomes[order, 1]
    cdef const double[::1] shares = np.ones(len(order)) if weights is None else weights[order] / weights.max()
    cdef double[::1] tree = np.zeros(len(distinct))  # a Fenwick tree of the comparable rows, by risk
    cdef double comparable = 0, pairs = 0, concordant = 0
    cdef Py_ssize_t n_added = 0, i
    with nogil:
        for i in range(ranks.shape[0]):
            if not events[i]:
                continue
            while times[n_added] > times[i] or not events[n_added]:
                add_at(tree, ranks[n_added], shares[n_added])
                comparable += shares[n_added]
                n_added += 1
            pairs += shares[i] * comparable
            concordant += shares[i] * sum_below(tree, first_tied[ranks[i]])
            concordant += shares[i] * sum_below(tree, last_tied[ranks[i]])
    return concordant / (2 * pairs) if pairs else float("nan")
