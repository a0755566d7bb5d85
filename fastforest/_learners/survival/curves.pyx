"""The mean of the Nelson-Aalen or Kaplan-Meier curves of the leaves that each row reaches."""

from libc.stdint cimport uint32_t

from fastforest._engine.nodes cimport STEP_ENDS, STEP_HAZARDS, STEP_TIMES, TreeData
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.predict.predictor cimport Ensemble


cdef struct Query:
    const TreeData** trees
    Py_ssize_t n_trees
    const Py_ssize_t* leaves  # by row, then by tree
    const double* times
    Py_ssize_t n_times
    bint of_survival
    double* curves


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
    cdef Py_ssize_t i
    for i in range(query.n_trees):
        add_steps(query, query.trees[i], query.leaves[row * query.n_trees + i], curve)
    for i in range(query.n_times):
        total += curve[i]
        curve[i] = max(1 - total / query.n_trees, 0.0) if query.of_survival else total / query.n_trees
    return 0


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
    if (curves.shape[0], curves.shape[1]) != (X.shape[0], times.shape[0]):
        raise ValueError("Expected room for each row and time.")
    if not curves.size:
        return
    cdef const Py_ssize_t[:, ::1] leaves = ensemble.apply(X, n_threads)
    cdef Query query = Query(
        trees=ensemble.data, n_trees=n_trees, leaves=&leaves[0, 0], times=&times[0], n_times=times.shape[0],
        of_survival=of_survival, curves=&curves[0, 0],
    )
    Watcher().run(draw_curve, &query, curves.shape[0], count_threads(n_threads, curves.shape[0]))
