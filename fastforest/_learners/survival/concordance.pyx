"""Harrell's concordance, in n log n."""

import numpy as np

# Risks this close are tied, as in scikit-survival.
TIED_RISKS = 1e-8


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
