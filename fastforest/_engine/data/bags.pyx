"""Each tree's seed, and the rows that it draws.

These are replayed from saved seeds and weights, so this arithmetic is part of the model file's format.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from fastforest._engine.data.random cimport next_below, next_share, substream
from fastforest._engine.parallel cimport should_stop

from fastforest._engine.data import weighted_draws

cdef uint64_t N_TURNS = weighted_draws.N_TURNS


cdef enum:
    DRAWS_AT_ONCE = 256
    # Ctrl-C is looked for after this many.
    WATCHED_DRAWS = 1 << 20
    # After this many repeats in a row, a sample's rows are taken off the line of weights.
    MAX_REPEATS = 32


cdef list read_bag_rule(BagRule* rule, object bags, Py_ssize_t n_rows, object eligible):
    """Return the arrays that the rule points into, which the caller keeps alive."""
    cdef list arrays = [bags]
    memset(rule, 0, sizeof(BagRule))
    rule.n_units = rule.n_eligible = n_rows if eligible is None else len(eligible)
    rule.n_draws = -1 if bags.n_draws is None else bags.n_draws
    rule.replace = bags.replace
    if eligible is not None:
        rule.eligible = keep_indices(arrays, eligible)
    if bags.groups is not None:
        rule.groups = keep_indices(arrays, bags.groups)
        rule.n_units = (bags.groups if eligible is None else bags.groups[eligible]).max() + 1
    if bags.strata is not None:
        read_strata(rule, bags, arrays)
    elif bags.weights is not None:
        read_odds(rule, bags, eligible, arrays)
    return arrays


cdef const uint32_t* keep_indices(list arrays, const uint32_t[::1] array) except NULL:
    arrays.append(array)
    return &array[0]


cdef const double* keep_floats(list arrays, const double[::1] array) except NULL:
    arrays.append(array)
    return &array[0]


cdef int read_odds(BagRule* rule, object bags, object eligible, list arrays) except -1:
    weights, in_group = weighted_draws.unit_weights(bags, eligible)
    if in_group is not None:
        rule.in_group = keep_floats(arrays, in_group)
    if not rule.replace:
        chances = np.minimum(weights / weighted_draws.certain_weight(weights, rule.n_draws), 1)
        rule.chances = keep_floats(arrays, chances)
        return 0
    line = weighted_draws.lay_out_bootstrap(weights, rule.n_draws)
    rule.order, rule.guide = keep_indices(arrays, line.order), keep_indices(arrays, line.guide)
    rule.ends, rule.barred = keep_floats(arrays, line.ends), keep_floats(arrays, line.barred.ravel())
    return 0


cdef int read_strata(BagRule* rule, object bags, list arrays) except -1:
    codes, quotas = bags.strata.codes, bags.strata.quotas
    sizes = np.bincount(codes, minlength=len(quotas))
    cdef const uint8_t[::1] replace = bags.strata.replace.view(np.uint8)
    cdef const float[::1] weights = bags.weights
    rule.strata.n_classes = len(quotas)
    rule.strata.order = keep_indices(arrays, codes.argsort(kind="stable").astype(np.uint32))
    rule.strata.starts = keep_indices(arrays, np.cumsum(np.append(0, sizes), dtype=np.uint32))
    rule.strata.quotas, rule.strata.replace = keep_indices(arrays, quotas), &replace[0]
    if weights is not None:
        rule.strata.weights = &weights[0]
    return 0


cdef inline void draw_by_weight(
    const BagRule* rule, const double* barred, uint64_t* stream, Py_ssize_t n_draws, uint32_t* draws
) noexcept nogil:
    """Add a batch of draws. Each step is a loop of its own, so that the draws' waits for memory overlap."""
    cdef double points[DRAWS_AT_ONCE]
    cdef uint32_t places[DRAWS_AT_ONCE]
    cdef const double* ends = rule.ends
    cdef uint32_t last = rule.n_units - 1
    cdef double steps_per_weight = rule.n_units / ends[last], point
    cdef Py_ssize_t i, _
    for i in range(n_draws):
        point = next_share(stream) * (ends[last] - (barred[1] - barred[0]))
        points[i] = barred[1] + (point - barred[0]) if point >= barred[0] else point
    for i in range(n_draws):
        places[i] = rule.guide[<Py_ssize_t>(points[i] * steps_per_weight)]
    for _ in range(2):  # most draws take no more steps, and these need no branch
        for i in range(n_draws):
            places[i] += (places[i] < last) & (ends[places[i]] <= points[i])
    for i in range(n_draws):
        while places[i] < last and ends[places[i]] <= points[i]:
            places[i] += 1
        draws[rule.order[places[i]]] += 1


cdef void draw_by_chance(
    const BagRule* rule, uint64_t* stream, Row* shuffled, uint32_t* draws
) noexcept nogil:
    """Take a unit whenever the running sum of chances passes a whole number, which fixes the bag's size."""
    cdef Py_ssize_t i, other
    for i in range(rule.n_units):
        other, shuffled[i] = next_below(stream, i + 1), i
        shuffled[i], shuffled[other] = shuffled[other], shuffled[i]
    cdef double carried = next_share(stream)
    for i in range(rule.n_units):
        carried += rule.chances[shuffled[i]]
        draws[shuffled[i]] = carried >= 1
        carried -= draws[shuffled[i]]


cdef void share_within_groups(const BagRule* rule, uint64_t* stream, uint32_t* draws) noexcept nogil:
    """Scale each row's draws by its weight within its group, rounding up or down at random.

    A group's heaviest row keeps at least one, so a drawn group is never empty.
    """
    cdef double due, most = INT32_MAX if rule.replace else 1
    cdef Py_ssize_t i
    for i in range(rule.n_eligible):
        due = min(draws[i] * rule.in_group[i], most)
        draws[i] = <uint32_t>due + (next_share(stream) < due - <uint32_t>due)


cdef inline void draw_from(
    const uint32_t* pool, uint32_t n_pool, uint32_t quota, bint replace, uint64_t* stream, uint32_t* draws
) noexcept nogil:
    cdef uint32_t i, row, _
    if replace:
        if n_pool:
            for _ in range(quota):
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


cdef int draw_within_groups(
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


cdef inline uint32_t draw_on_line(uint64_t* stream, const double* ends, Py_ssize_t n) noexcept nogil:
    """Return which of `n` stretches, given where each ends, holds a uniform point."""
    cdef double point = next_share(stream) * ends[n - 1]
    cdef Py_ssize_t first = 0, half
    while n > 1:
        half = n >> 1
        first += half & -<Py_ssize_t>(ends[first + half - 1] <= point)
        n -= half
    return first


cdef int bootstrap_draws(
    const BagRule* rule, uint64_t* stream, uint32_t* drawn, uint32_t* draws
) noexcept nogil:
    """Replace the draws by a bootstrap of them, in proportion to the rows' weights."""
    cdef const float* weights = rule.strata.weights
    cdef Py_ssize_t n_drawn = 0, n_draws = 0, i, _
    cdef double total = 0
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
    for _ in range(min(n_draws, rule.n_draws)):
        draws[drawn[draw_on_line(stream, ends, n_drawn)]] += 1
    free(ends)
    return 0


cdef int draw_strata(
    const BagRule* rule, uint64_t* stream, uint32_t* spare, uint32_t* draws
) noexcept nogil:
    """Count each eligible row's draws, a set number from each class. Return -1 for want of memory."""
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


cdef Py_ssize_t list_drawn(const BagRule* rule, Row* rows, uint32_t* draws) noexcept nogil:
    """Turn each eligible row's count of draws into a list of the rows that have any."""
    cdef Py_ssize_t n_drawn = 0, i
    cdef uint32_t count
    for i in range(rule.n_eligible):
        count = draws[i]
        rows[n_drawn], draws[n_drawn] = rule.eligible[i] if rule.eligible else i, count
        n_drawn += count != 0
    return n_drawn


cdef Py_ssize_t draw_bag(
    const BagRule* rule, uint64_t seed, Row* rows, uint32_t* draws, Watch* watch, int thread
) noexcept nogil:
    """List the drawn rows in ascending order, with how often each was drawn, and return their number.

    That is 0 if memory ran out, or if the watch, which may be NULL, stopped the drawing.
    """
    cdef uint64_t stream = substream(seed, 0)
    cdef Py_ssize_t n = rule.n_units, wanted = rule.n_draws, n_batched, i, _
    if rule.n_draws < 0:
        n = rule.n_eligible
        for i in range(n):
            rows[i], draws[i] = i, 1
        if rule.eligible:
            memcpy(rows, rule.eligible, n * sizeof(Row))
        return n
    if rule.strata.n_classes:
        return 0 if draw_strata(rule, &stream, rows, draws) else list_drawn(rule, rows, draws)
    cdef const double* barred = rule.barred + 2 * (seed % N_TURNS) if rule.barred else NULL
    if rule.replace:
        memset(draws, 0, n * sizeof(uint32_t))
        while wanted:
            if wanted % WATCHED_DRAWS < DRAWS_AT_ONCE and watch and should_stop(watch, thread):
                return 0
            n_batched = min(wanted, <Py_ssize_t>DRAWS_AT_ONCE)
            wanted -= n_batched
            if barred:
                draw_by_weight(rule, barred, &stream, n_batched, draws)
            else:
                for _ in range(n_batched):
                    draws[next_below(&stream, n)] += 1
    elif rule.chances:
        draw_by_chance(rule, &stream, rows, draws)
    else:
        for i in range(n):
            draws[i] = next_below(&stream, n - i) < wanted
            wanted -= draws[i]
    if rule.groups:
        # No group's number is past its first row, so going backwards overwrites no count still needed.
        for i in range(rule.n_eligible - 1, -1, -1):
            draws[i] = draws[rule.groups[rule.eligible[i] if rule.eligible else i]]
    if rule.in_group:
        share_within_groups(rule, &stream, draws)
    return list_drawn(rule, rows, draws)


def tree_seeds(uint64_t seed, Py_ssize_t start, Py_ssize_t stop):
    """Return the seeds of trees `start` to `stop`. Each depends on `seed` and its own number alone."""
    seeds = np.empty(stop - start, np.uint64)
    cdef uint64_t[::1] view = seeds
    cdef Py_ssize_t i
    for i in range(start, stop):
        view[i - start] = substream(seed, i)
    return seeds


def replay_bags(bags, Py_ssize_t n_rows, eligible, seeds):
    """Yield, for each seed, how often its tree drew each row."""
    cdef BagRule rule
    _arrays = read_bag_rule(&rule, bags, n_rows, eligible)
    rows, draws = np.empty((2, rule.n_eligible), np.uint32)
    cdef uint32_t[::1] row_view = rows, draw_view = draws
    for seed in seeds:
        n_drawn = draw_bag(&rule, seed, &row_view[0], &draw_view[0], NULL, 0)
        if n_drawn == 0 and rule.strata.n_classes:
            raise MemoryError
        counts = np.zeros(n_rows, np.uint32)
        counts[rows[:n_drawn]] = draws[:n_drawn]
        yield counts


cdef inline bint mark_if_new(uint8_t* marks, uint32_t row) noexcept:
    cdef bint is_new = not marks[row >> 3] >> (row & 7) & 1
    marks[row >> 3] |= 1 << (row & 7)
    return is_new


cdef int sample_by_weight(
    uint64_t stream, weights, const double[::1] ends, bint replace, uint32_t[::1] rows, uint8_t* marks
) except -1:
    """Without replacement, a row that is drawn again does not count."""
    cdef Py_ssize_t n_drawn = 0, n_repeats = 0
    while n_drawn < rows.shape[0]:
        rows[n_drawn] = draw_on_line(&stream, &ends[0], ends.shape[0])
        if replace or mark_if_new(marks, rows[n_drawn]):
            n_drawn, n_repeats = n_drawn + 1, 0
            continue
        n_repeats += 1
        if n_repeats == MAX_REPEATS:
            left = weights.astype(np.float64)
            left[np.asarray(rows[:n_drawn])] = 0
            ends, n_repeats = left.cumsum(), 0
    return 0


def draw_samples(const uint64_t[::1] seeds, uint32_t n_rows, Py_ssize_t n_draws, bint replace, weights):
    """Return a row for each isolation tree's seed: its draws, in ascending order.

    Unlike a bag, such a sample takes time that depends on its own size, and not on the table's.
    """
    if n_draws == n_rows and not replace:
        return np.tile(np.arange(n_rows, dtype=np.uint32), (seeds.shape[0], 1))
    result = np.empty((seeds.shape[0], n_draws), np.uint32)
    cdef uint32_t[:, ::1] samples = result
    cdef uint8_t[::1] marks = np.zeros(n_rows // 8 + 1, np.uint8)
    cdef const double[::1] ends = None if weights is None else weights.astype(np.float64).cumsum()
    cdef Py_ssize_t tree, last, i
    cdef uint64_t stream
    for tree in range(seeds.shape[0]):
        stream = substream(seeds[tree], 0)
        if weights is not None:
            sample_by_weight(stream, weights, ends, replace, samples[tree], &marks[0])
        else:
            for i in range(n_draws):  # without replacement, this is Floyd's algorithm
                last = n_rows - 1 if replace else n_rows - n_draws + i
                samples[tree, i] = next_below(&stream, last + 1)
                if not (replace or mark_if_new(&marks[0], samples[tree, i])):
                    samples[tree, i] = last
                    mark_if_new(&marks[0], last)
        for i in range(n_draws):
            marks[samples[tree, i] >> 3] = 0
        PyErr_CheckSignals()
    result.sort(axis=1)
    return result
