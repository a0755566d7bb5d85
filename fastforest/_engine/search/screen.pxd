# cython: boundscheck=False, wraparound=False, cdivision=True
"""The screen strategy: score all of a node's features roughly, and only the contenders exactly.

Labels are counted straight from a column's ranks, into at most 256 bins, and scored in single precision.
That gives each feature a score that it reaches and one that it cannot pass. Only the bins that could match
the best score reached by any feature are looked at again.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport INT32_MIN, int16_t, int32_t, uint32_t
from libc.string cimport memset

from fastforest._engine.data.types cimport (
    BEATEN, CONSTANT, FOUND, MANY_CLASSES, MAX_CUTS, TWO_CLASSES, Best, Bins, Column, Cuts, Moment, NodeStats,
    Split, Workspace, bit_length, gather, start_split, two_class_moment
)
from fastforest._engine.search.bound cimport MAX_PAIRED_ROWS, pair_promising
from fastforest._engine.search.scans cimport choose_cut
from fastforest._engine.simd.kernels cimport SCREEN_BINS, SCREENED_TOGETHER, Screen, ScreenedNode, kernels


cdef inline double to_rough(const NodeStats* node, double score) noexcept nogil:
    """Two classes are screened by their gain, which loses less to rounding."""
    return (score - node.score) * node.total.weight / 4 if node.form == TWO_CLASSES else score


cdef inline double from_rough(const NodeStats* node, double rough) noexcept nogil:
    return node.score + rough * 4 / node.total.weight if node.form == TWO_CLASSES else rough


cdef inline void lay_out_screen(const NodeStats* node, const Column* column, Screen* screen) noexcept nogil:
    # More bins take longer to score, and leave fewer rows to look at again.
    cdef int most_bins = min(1 << (bit_length(node.n_rows) + 6) // 2, <int>MAX_CUTS) - 1
    screen.ranks, screen.rank_bytes = column.ranks, column.rank_bytes
    screen.shift = 0 if column.rank_bytes == 1 else bit_length(max(column.n_values - 1, 0) // most_bins)
    screen.offset = -column.n_values & ((1 << screen.shift) - 1)
    screen.n_bins = (column.n_values + screen.offset) >> screen.shift


cdef inline int find_safe_weight(const NodeStats* node) noexcept nogil:
    """A screen counts draws, not rows. A side with this many is sure to meet the limits on leaves."""
    cdef int16_t most_draws = 0
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        most_draws = max(most_draws, <int16_t>node.label_counts[i])
    return max((node.min_rows - 1) * most_draws, <int>node.min_weight) + 1


cdef inline bint is_safe(const Workspace* space, const NodeStats* node, double left_weight) noexcept nogil:
    return min(left_weight, node.total.weight - left_weight) >= space.safe_weight


cdef inline double screen_columns(
    Workspace* space, const NodeStats* node, const Column** columns, int n_columns, Screen* screens
) noexcept nogil:
    """Return a floor that is safely below the best column's score and all that tie with it.

    A column that is NULL is passed over, and has no bound.
    """
    space.safe_weight = find_safe_weight(node) if node.constrained else 0
    cdef ScreenedNode counted = ScreenedNode(
        rows=node.rows, label_counts=node.label_counts, class_totals=node.class_totals, n_rows=node.n_rows,
        n_classes=node.n_slots, weight=<int>node.total.weight, ones=0, safe_weight=space.safe_weight,
        cells=space.cells,
    )
    cdef Screen* waiting[SCREENED_TOGETHER]
    cdef int n_waiting = 0, i
    cdef float reached = 0
    if node.form == TWO_CLASSES:
        counted.ones = <int>(node.total.weight + node.total.sum) // 2
    for i in range(n_columns):
        screens[i].reached, screens[i].bound = 0, FLT_MAX
        screens[i].is_constant = screens[i].has_missing = False
        if columns[i] and node.form == TWO_CLASSES:
            lay_out_screen(node, columns[i], &screens[i])
            kernels.screen_two_classes(&counted, &screens[i])
        elif columns[i]:
            lay_out_screen(node, columns[i], &screens[i])
            waiting[n_waiting] = &screens[i]
            n_waiting += 1
        if n_waiting == SCREENED_TOGETHER or n_waiting and i == n_columns - 1:
            kernels.screen_many_classes(&counted, waiting, n_waiting)
            n_waiting = 0
    for i in range(n_columns):
        reached = max(reached, screens[i].reached)
    return from_rough(node, reached * (1 - rounding_margin())) - 1000 * node.tolerance


cdef inline double rounding_margin() noexcept nogil:
    """Several times what the few steps of a rough score can lose."""
    return 2e-6


cdef inline float least_rough(const NodeStats* node, double floor) noexcept nogil:
    """A cut that scores above the floor has a rough score above this. It is of no use unless positive."""
    return <float>(to_rough(node, max(floor, 0.0)) * (1 - rounding_margin()))


cdef inline bint search_screened_keys(
    Workspace* space, const NodeStats* node, const Screen* screen, float least, Best* best
) noexcept nogil:
    """With a bin for each key, the screen has every cut's counts. Return False if a limit is in doubt."""
    cdef Cuts* cuts = space.cuts
    cdef int n_cuts = kernels.list_screened_bins(screen, least, cuts.key), c, key
    cdef Moment left
    for c in range(n_cuts):
        key = cuts.key[c]
        if node.form == TWO_CLASSES:
            left = two_class_moment(screen.lefts[key])
            cuts.weight[c], cuts.left[c] = left.weight, left.sum
        else:
            cuts.weight[c] = screen.lefts[key]
            cuts.left[c], cuts.right[c] = screen.left_squares[key], screen.right_squares[key]
        if not is_safe(space, node, cuts.weight[c]):
            return False
    space.span.low, space.span.high = 0, screen.n_bins
    choose_cut(space, node, best, n_cuts)
    return True


cdef inline bint search_screened_bins(
    Workspace* space, const NodeStats* node, const Screen* screen, float least, Best* best
) noexcept nogil:
    """Try the workspace's keys that lie in promising bins. Return False if they cannot be paired."""
    cdef Bins* bins = space.bins
    cdef int32_t places[SCREEN_BINS]
    cdef int n_places = kernels.list_screened_bins(screen, least, places), i, place
    cdef Moment before, after
    bins.low, bins.shift, bins.n = -screen.offset, screen.shift, screen.n_bins
    memset(bins.promising, 0, MAX_CUTS // 8)
    for i in range(n_places):
        place = places[i]
        before = two_class_moment(screen.lefts[place - 1] if place else 0)
        after = two_class_moment(screen.lefts[place])
        if not (is_safe(space, node, before.weight) and is_safe(space, node, after.weight)):
            return False
        bins.weight[place], bins.sum[place] = before.weight, before.sum
        bins.weight[place + 1], bins.sum[place + 1] = after.weight, after.sum
        bins.promising[place >> 5] |= <uint32_t>(after.weight > before.weight) << (place & 31)
    cdef uint32_t* picked = <uint32_t*>space.spare_items
    cdef int n_picked = kernels.pick(space.keys, node.n_rows, bins, picked)
    if n_picked <= MAX_PAIRED_ROWS:
        pair_promising(space, node, best, picked, n_picked)
    return n_picked <= MAX_PAIRED_ROWS


cdef inline int search_screened(
    Workspace* space, const NodeStats* node, const Column* column, const Screen* screen, int feature,
    double floor, Split* split,
) noexcept nogil:
    """Return the feature's Outcome, or -1 if its screen does not settle that."""
    cdef float least = least_rough(node, floor)
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    if screen.is_constant:
        return CONSTANT
    if least > 0 and screen.bound <= least:
        return BEATEN
    if least <= 0 or screen.has_missing or screen.bound == FLT_MAX:
        return -1
    space.monotonic_cst, space.first_cut, space.is_constrained = 0, INT32_MIN, False
    if not screen.shift:
        if not search_screened_keys(space, node, screen, least, &best):
            return -1
    elif node.form == MANY_CLASSES:
        return -1
    else:
        gather(column.ranks, column.rank_bytes, node.rows, node.n_rows, space.keys)
        space.span = kernels.find_span(space.keys, node.n_rows)
        if space.span.low == space.span.high:
            return CONSTANT
        if not search_screened_bins(space, node, screen, least, &best):
            return -1
    if not best.found:
        return BEATEN
    split[0] = start_split(feature, False)
    split.key, split.score = best.key, best.score
    if screen.shift:
        split.keys = space.keys
        space.keys, space.kept_keys = space.kept_keys, space.keys
    return FOUND
