# cython: boundscheck=False, wraparound=False, cdivision=True
"""A bag that takes a set number of draws from each class. Rows are numbered among the eligible ones."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastforest._engine.data.bags cimport BagRule, Strata
from fastforest._engine.data.random cimport next_below, next_share


cdef inline void draw_from(
    const uint32_t* pool, uint32_t n_pool, uint32_t quota, bint replace, uint64_t* stream, uint32_t* draws
) noexcept nogil:
    cdef uint32_t i, row
    if replace:
        for i in range(quota if n_pool else 0):
            draws[pool[next_below(stream, n_pool)]] += 1
        return
    # Floyd's algorithm takes a step for each row drawn, however large the pool.
    for i in range(n_pool - min(quota, n_pool), n_pool):
        row = pool[next_below(stream, i + 1)]
        draws[pool[i] if draws[row] else row] = 1


cdef inline Py_ssize_t list_pool(
    const BagRule* rule, Py_ssize_t label, const uint8_t* is_drawn, uint32_t* pool
) noexcept nogil:
    """List a class's rows whose groups were drawn, and return their number."""
    cdef Py_ssize_t n_pool = 0, i
    cdef uint32_t row
    for i in range(rule.strata.starts[label], rule.strata.starts[label + 1]):
        row = pool[n_pool] = rule.strata.order[i]
        n_pool += is_drawn[rule.groups[rule.eligible[row] if rule.eligible else row]]
    return n_pool


cdef inline int draw_within_groups(
    const BagRule* rule, uint64_t* stream, uint32_t* pool, uint32_t* draws
) noexcept nogil:
    """Draw from the rows of a bootstrap of the groups. Where a class runs short, all shrink in proportion."""
    cdef const Strata* strata = &rule.strata
    cdef uint8_t* is_drawn = <uint8_t*>malloc(rule.n_units)
    cdef Py_ssize_t label, n_pool, _
    cdef uint32_t quota
    cdef double share = 1
    cdef bint has_rows = False
    if is_drawn == NULL:
        return -1
    while not has_rows:
        memset(is_drawn, 0, rule.n_units)
        for _ in range(rule.n_units):
            is_drawn[next_below(stream, rule.n_units)] = 1
        for label in range(strata.n_classes):
            n_pool = list_pool(rule, label, is_drawn, pool)
            if n_pool and strata.quotas[label]:
                has_rows = True
                if not strata.replace[label]:
                    share = min(share, <double>n_pool / strata.quotas[label])
    for label in range(strata.n_classes):
        if strata.quotas[label]:
            quota = max(<uint32_t>(strata.quotas[label] * share + 0.5), 1)
            n_pool = list_pool(rule, label, is_drawn, pool)
            draw_from(pool, n_pool, quota, strata.replace[label], stream, draws)
    free(is_drawn)
    return 0


cdef inline int bootstrap_draws(
    const BagRule* rule, uint64_t* stream, uint32_t* drawn, uint32_t* draws
) noexcept nogil:
    """Replace the draws by a bootstrap of them, in proportion to the rows' weights."""
    cdef const float* weights = rule.strata.weights
    cdef Py_ssize_t n_drawn = 0, n_draws = 0, place, left, half, i
    cdef double total = 0, point
    for i in range(rule.n_eligible):
        drawn[n_drawn] = i
        n_drawn += draws[i] != 0
    cdef double* ends = <double*>malloc(n_drawn * sizeof(double))
    if ends == NULL:
        return -1
    for i in range(n_drawn):
        n_draws += draws[drawn[i]]
        total += <double>draws[drawn[i]] * (weights[drawn[i]] if weights else 1)
        ends[i], draws[drawn[i]] = total, 0
    for i in range(min(n_draws, rule.n_draws)):
        point, place, left = next_share(stream) * total, 0, n_drawn
        while left > 1:
            half = left >> 1
            place += half & -<Py_ssize_t>(ends[place + half - 1] <= point)
            left -= half
        draws[drawn[place]] += 1
    free(ends)
    return 0


cdef inline int draw_strata(
    const BagRule* rule, uint64_t* stream, uint32_t* spare, uint32_t* draws
) noexcept nogil:
    """Count each eligible row's draws. Return -1 for want of memory."""
    cdef const Strata* strata = &rule.strata
    cdef Py_ssize_t label
    cdef uint32_t start, size
    memset(draws, 0, rule.n_eligible * sizeof(uint32_t))
    if rule.groups == NULL:
        for label in range(strata.n_classes):
            start, size = strata.starts[label], strata.starts[label + 1] - strata.starts[label]
            draw_from(strata.order + start, size, strata.quotas[label], strata.replace[label], stream, draws)
    elif draw_within_groups(rule, stream, spare, draws):
        return -1
    return bootstrap_draws(rule, stream, spare, draws) if rule.replace else 0
