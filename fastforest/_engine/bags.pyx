"""Each tree's seed, and the rows that it draws."""

import numpy as np

from libc.string cimport memcpy, memset

from fastforest._engine.parallel cimport should_stop
from fastforest._kernels.random cimport next_below, substream


cdef int read_bag_rule(BagRule* rule, object bags, Py_ssize_t n_rows, const Row[::1] eligible) except -1:
    """The caller keeps `bags` and `eligible` alive."""
    rule.n_eligible = n_rows if eligible is None else eligible.shape[0]
    rule.eligible = NULL
    if eligible is not None and rule.n_eligible:
        rule.eligible = &eligible[0]
    rule.n_draws = -1 if bags.n_draws is None else bags.n_draws
    rule.replace = bags.replace
    if rule.n_eligible == 0 or rule.n_draws == 0:
        raise ValueError("A bag needs at least one row.")
    rule.groups, rule.n_units = NULL, rule.n_eligible
    return 0 if bags.groups is None else read_groups(rule, bags.groups, n_rows)


cdef int read_groups(BagRule* rule, const uint32_t[::1] groups, Py_ssize_t n_rows) except -1:
    if groups.shape[0] != n_rows:
        raise ValueError("Each row needs a group.")
    cdef Py_ssize_t group, i
    rule.groups, rule.n_units = &groups[0], 0
    for i in range(rule.n_eligible):
        group = groups[rule.eligible[i] if rule.eligible else i]
        if group > rule.n_units:
            raise ValueError("Groups must be numbered in the order of their first eligible rows.")
        rule.n_units += group == rule.n_units
    return 0


cdef Py_ssize_t draw_bag(
    const BagRule* rule, uint64_t seed, Row* rows, uint32_t* draws, Watch* watch, int thread
) noexcept nogil:
    """List the drawn rows in ascending order, with how often each was drawn, and return their number.

    That is 0 if the watch, which may be NULL, stopped the drawing.
    """
    cdef uint64_t stream = substream(seed, 0)
    cdef Py_ssize_t n = rule.n_units, wanted = rule.n_draws, n_drawn = 0, i
    if rule.n_draws < 0:
        n = rule.n_eligible
        for i in range(n):
            rows[i], draws[i] = i, 1
        if rule.eligible:
            memcpy(rows, rule.eligible, n * sizeof(Row))
        return n
    if rule.replace:
        memset(draws, 0, n * sizeof(uint32_t))
        for i in range(rule.n_draws):
            if i & 0xFFFFF == 0xFFFFF and watch and should_stop(watch, thread):
                return 0
            draws[next_below(&stream, n)] += 1
    else:
        for i in range(n):
            draws[i] = next_below(&stream, n - i) < wanted
            wanted -= draws[i]
    n = rule.n_eligible
    if rule.groups:
        # No group's number is past its first row, so going backwards overwrites no count still needed.
        for i in range(n - 1, -1, -1):
            draws[i] = draws[rule.groups[rule.eligible[i] if rule.eligible else i]]
    for i in range(n):
        rows[n_drawn] = rule.eligible[i] if rule.eligible else i
        draws[n_drawn] = draws[i]
        n_drawn += draws[i] != 0
    return n_drawn


def tree_seeds(uint64_t seed, Py_ssize_t start, Py_ssize_t stop):
    """Return the seeds of trees `start` to `stop`. Each depends on `seed` and its own number alone."""
    seeds = np.empty(stop - start, np.uint64)
    cdef uint64_t[::1] view = seeds
    cdef Py_ssize_t i
    for i in range(start, stop):
        view[i - start] = substream(seed, i)
    return seeds


def draw_counts(bags, Py_ssize_t n_rows, const Row[::1] eligible, uint64_t seed):
    """Return how often the tree of this seed drew each row."""
    cdef BagRule rule
    read_bag_rule(&rule, bags, n_rows, eligible)
    rows, draws = np.empty((2, rule.n_eligible), np.uint32)
    cdef uint32_t[::1] row_view = rows, draw_view = draws
    cdef Py_ssize_t n_drawn = draw_bag(&rule, seed, &row_view[0], &draw_view[0], NULL, 0)
    counts = np.zeros(n_rows, np.uint32)
    counts[rows[:n_drawn]] = draws[:n_drawn]
    return counts
