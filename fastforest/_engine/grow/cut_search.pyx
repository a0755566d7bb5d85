"""The best split of one node on one feature.

The feature's ranks are gathered as keys, and a strategy finds the best `key <= cut`. Missing values and
random thresholds are ways of remapping the keys before that search.
"""

from libc.stdint cimport INT32_MIN, uint32_t, uint64_t

from fastforest._engine.data.random cimport next_bits, substream
from fastforest._engine.data.types cimport BEATEN, CONSTANT, FOUND, Key, Span, gather, has_slots, start_split
from fastforest._engine.grow.eligibility cimport can_shrink, record, strategy_for_keys, takes_random_cut
from fastforest._engine.grow.growth cimport ALL_PAIRS, BOUND, RANDOM_CUT, SORT, Strategy
from fastforest._engine.search.bound cimport search_by_bound
from fastforest._engine.search.count cimport search_all_pairs, search_by_count
from fastforest._engine.search.random_cut cimport draw_threshold, last_key_up_to, score_one_cut
from fastforest._engine.search.sparse cimport find_stored, shrink_node, spread_keys
from fastforest._engine.simd.kernels cimport kernels
from fastforest._splitter cimport search_sorted, sweep_slots


cdef Best search_keys(Workspace* space, const NodeStats* node, double floor) noexcept nogil:
    """Find the best cut of the keys in the workspace, which are not all equal."""
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    cdef Strategy strategy = strategy_for_keys(space, node)
    record(strategy, node.n_rows, 1)
    if strategy == ALL_PAIRS:
        search_all_pairs(space, node, &best)
    elif strategy == BOUND:
        search_by_bound(space, node, &best)
    elif strategy == SORT:
        search_sorted(space, node, &best)
    elif has_slots(node):
        sweep_slots(space, node, &best, True)
    else:
        search_by_count(space, node, &best)
    return best


cdef inline void replace_key(Key* keys, int n_rows, Key old, Key new) noexcept nogil:
    cdef int i
    for i in range(n_rows):
        keys[i] = new if keys[i] == old else keys[i]


cdef inline Key greatest_known(const Key* keys, int n_rows, Key missing) noexcept nogil:
    cdef Key greatest = 0
    cdef int i
    for i in range(n_rows):
        greatest = max(greatest, keys[i] & -<Key>(keys[i] != missing))
    return greatest


cdef Best search_with_missing(
    Workspace* space, const NodeStats* node, Key missing, double floor, Split* split
) noexcept nogil:
    """Search with the missing rows last, which also tries them alone, and then with them first."""
    cdef Span known = Span(low=space.span.low, high=greatest_known(space.keys, node.n_rows, missing))
    replace_key(space.keys, node.n_rows, missing, known.high + 1)
    space.span.high = known.high + 1
    cdef Best last = search_keys(space, node, floor)
    if known.low == known.high:
        return last

    replace_key(space.keys, node.n_rows, known.high + 1, known.low - 1)
    space.span = Span(low=known.low - 1, high=known.high)
    space.first_cut = known.low
    cdef Best first = search_keys(space, node, last.score + node.tolerance if last.found else floor)
    split.missing_left = first.found
    return first if first.found else last


cdef Best search_at_random(
    Workspace* space, const NodeStats* node, const Column* column, double floor, Split* split
) noexcept nogil:
    """Score one threshold, drawn uniformly between the node's least and greatest value."""
    cdef uint64_t stream = substream(node.seed, split.feature)
    cdef Key cut = space.span.low, above = space.span.high
    cdef int i
    if split.saw_missing:
        above = greatest_known(space.keys, node.n_rows, column.n_values)
    if cut < above:
        split.threshold = draw_threshold(&stream, column.values[cut], column.values[above])
        split.missing_left = split.saw_missing and next_bits(&stream) & 1
    cut = last_key_up_to(space, node, column, above, split.threshold)

    if split.missing_left:
        replace_key(space.keys, node.n_rows, column.n_values, cut)
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    if takes_random_cut(node):
        record(RANDOM_CUT, node.n_rows, 1)
        score_one_cut(space, node, cut, &best)
        split.keys = NULL if split.missing_left or column.is_sparse else space.keys
        return best
    for i in range(node.n_rows):
        space.keys[i] = space.keys[i] > cut
    space.span = Span(low=0, high=1)
    best = search_keys(space, node, floor)
    best.key = cut
    return best


cdef Outcome search_feature(
    Workspace* space, const NodeStats* node, const Column* column, int feature, bint at_random, double floor,
    Split* split,
) noexcept nogil:
    """Write the feature's best split to `split`, if it scores above the floor."""
    cdef NodeStats small
    cdef int n_stored = 0
    if column.is_sparse:
        n_stored = find_stored(space, node, column)
    else:
        gather(column.ranks, column.rank_bytes, node.rows, node.n_rows, space.keys)
        space.span = kernels.find_span(space.keys, node.n_rows)
    if space.span.low == space.span.high:
        return CONSTANT
    if column.is_sparse and can_shrink(space, node, n_stored):
        shrink_node(space, node, column, n_stored, &small)
        node = &small
    elif column.is_sparse:
        spread_keys(space, node.n_rows, column, n_stored)
    space.monotonic_cst = node.monotonic_cst[feature] if node.monotonic_cst else 0
    space.first_cut, space.is_constrained = INT32_MIN, node.constrained
    space.n_allowed = 0

    cdef Split found = start_split(feature, space.span.high == column.n_values)
    cdef Best best
    if at_random:
        best = search_at_random(space, node, column, floor, &found)
    elif found.saw_missing:
        best = search_with_missing(space, node, column.n_values, floor, &found)
    else:
        best = search_keys(space, node, floor)
        found.keys = NULL if node == &small else space.keys
    if not best.found:
        return BEATEN

    space.keys, space.kept_keys = space.kept_keys, space.keys
    found.key = best.key
    found.score = best.score
    split[0] = found
    return FOUND


cdef Parts partition_rows(
    Workspace* space, const NodeStats* node, const Column* column, const Split* split, Row* rows,
    LabelCount* label_counts
) noexcept nogil:
    """Put the rows that go left first, with their label counts. Each side stays in order."""
    cdef const Key* keys = split.keys
    cdef int n_rows = node.n_rows
    if keys == NULL:
        if column.is_sparse:
            spread_keys(space, n_rows, column, find_stored(space, node, column))
        else:
            gather(column.ranks, column.rank_bytes, rows, n_rows, space.keys)
        if split.missing_left:
            replace_key(space.keys, n_rows, column.n_values, -1)
        keys = space.keys
    return kernels.partition(keys, n_rows, split.key, rows, label_counts, <uint32_t*>space.items)
