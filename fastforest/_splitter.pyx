"""The best split of one node on one feature.

The feature's ranks are gathered as keys, and the cheapest exact strategy finds the best `key <= cut`.
Missing values and random thresholds are ways of remapping the keys before that search.
"""

import os

from libc.float cimport DBL_MAX
from libc.math cimport NAN
from libc.stdint cimport INT32_MIN, uint32_t, uint64_t

from fastforest._engine.search.across_features cimport can_go_abreast, search_abreast
from fastforest._engine.search.bound cimport search_bins, search_by_bound
from fastforest._engine.search.count cimport bin_bytes, can_count_in_lanes, search_by_count
from fastforest._engine.criteria.scans cimport (
    GiniScan, MomentScan, Scan, TwoClassScan, finish_batch, move_left, note_cut, row_load, start_scan
)
from fastforest._engine.search.cuts cimport is_allowed, is_monotonic, offer
from fastforest._engine.data.gather cimport gather, read_rank
from fastforest._engine.search.histogram cimport filled_span, scan_histogram
from fastforest._engine.criteria.median cimport WATCHED_MEDIAN_ROWS, break_gainless_tie
from fastforest._engine.search.pairs cimport can_pair, count_paired_cuts, search_all_pairs
from fastforest._engine.data.random cimport next_bits, next_share, substream
from fastforest._engine.criteria.sides cimport (
    N_TABLED, EntropySide, MedianSide, PoissonSide, Side, SquaresSide, add_row, empty_side, merit, n_log_n,
    side_mean
)
from fastforest._engine.data.sort cimport key_of, load_of, make_item, sort_items
from fastforest._engine.search.sparse cimport can_shrink, find_stored, shrink_node, spread_keys
from fastforest._engine.search.swept_bound cimport can_bound_entropy, sweep_by_bound
from fastforest._engine.search.swept_count cimport sweep_by_count, swept_bin_bytes
from fastforest._engine.data.types cimport (
    ABREAST, CELL_BYTES, ENTROPY, MANY_CLASSES, MAX_CUTS, MEDIANS, MOMENTS, POISSON, TWO_CLASSES, Abreast,
    Item, Span
)
from fastforest._engine.search.vector cimport count_instruction_sets, instruction_sets, kernels


cdef enum Strategy:
    COUNT
    SORT
    BOUND
    ALL_PAIRS
    TOGETHER
    CHEAPEST

STRATEGIES = ("count", "sort", "bound", "all_pairs", "abreast")
INSTRUCTION_SETS = ("portable", "avx2", "avx512")[:count_instruction_sets()]

cdef enum:
    # All pairs costs rows x cuts, and the others about this many times the rows, plus a start.
    PAIRS_PER_ROW = 16
    PAIRS_AT_START = 1500
    # Counting votes in lanes starts to beat pairing them at this many rows, plus one for so many bins.
    MIN_LANE_ROWS = 40
    BINS_PER_LANE_ROW = 6
    # A bin of this many bytes costs about as much to clear and scan as a row costs to sort.
    BIN_BYTES_PER_ROW = 32
    # The bound pays where a node has enough rows to fill its coarse bins, and too many keys to count.
    MIN_BOUNDED_ROWS = 48
    ROWS_PER_COUNTED_BIN = 2
    # Going abreast costs rows squared, however many lanes are filled. It pays up to these rows a lane.
    ROWS_PER_LANE = 4
    CLASS_ROWS_PER_LANE = 2
    # Up to here, reading each row's value is quicker than a binary search, whose steps wait for each other.
    MAX_LOOKED_UP = 48

cdef Strategy forced = CHEAPEST
cdef bint has_run[<int>CHEAPEST]
cdef int instructions_index = 0
cdef double n_log_n_table[N_TABLED]


def force(strategy=None, instructions=None):
    """Use one strategy wherever it applies, and one instruction set. None restores the default."""
    global forced, instructions_index
    if instructions is None:
        instructions = _default_instructions()
    instructions_index = INSTRUCTION_SETS.index(instructions)
    (&kernels)[0] = instruction_sets[instructions_index]
    forced = CHEAPEST if strategy is None else STRATEGIES.index(strategy)
    for index in range(len(STRATEGIES)):
        has_run[index] = False


def strategies_run():
    """Return the strategies that have run since one was forced. Where it does not apply, the sort runs."""
    return {name for index, name in enumerate(STRATEGIES) if has_run[index]}


def instructions_in_use():
    """Return the name of the instruction set that the kernels use."""
    return INSTRUCTION_SETS[instructions_index]


def _default_instructions():
    names = ("portable", "avx2", "avx512")
    ceiling = os.environ.get("FASTFOREST_INSTRUCTIONS") or names[2]
    if ceiling not in names:
        raise ValueError(f"FASTFOREST_INSTRUCTIONS is {ceiling!r}. Set it to one of {', '.join(names)}.")
    return names[min(names.index(ceiling), len(INSTRUCTION_SETS) - 1)]


cdef void fill_entropy_table() noexcept:
    cdef int n
    for n in range(N_TABLED):
        n_log_n_table[n] = n_log_n(n)


fill_entropy_table()
force()


cdef inline bint is_gap(const Item* items, Py_ssize_t i) noexcept nogil:
    return key_of(items[i - 1]) != key_of(items[i])


cdef inline void scan_in_order(Scan* scan, Workspace* space, const Summary* node, Best* best) noexcept nogil:
    """The sort strategy: move the rows left one by one, and note a cut wherever the key changes."""
    cdef Key low = space.span.low
    cdef Item* items = space.items
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        items[i] = make_item(space.keys[i] - low, row_load(scan, node, i))
    items = sort_items(items, space.spare_items, node.n_rows, space.span.high - low)

    start_scan(scan, space, node)
    for i in range(node.n_rows - 1):
        move_left(scan, node, load_of(items[i]))
        note_cut(scan, space, node, best, low + key_of(items[i]), is_gap(items, i + 1))
    finish_batch(scan, space, node, best)


cdef inline bint is_interrupted(const Workspace* space, size_t row) noexcept nogil:
    return row % WATCHED_MEDIAN_ROWS == 0 and space.should_stop(space.watch, space.thread)


cdef inline void sweep_in_order(Side* side, Workspace* space, const Summary* node, Best* best) noexcept nogil:
    """The sort strategy for a criterion that is swept: once from the right, then from the left."""
    cdef Key low = space.span.low, key
    cdef Item* items = space.items
    cdef Py_ssize_t i
    cdef double score
    for i in range(node.n_rows):
        items[i] = make_item(space.keys[i] - low, i)
    items = sort_items(items, space.spare_items, node.n_rows, space.span.high - low)
    cdef double* right_merits = <double*>(space.spare_items if items == space.items else space.items)

    empty_side(side, space, node)
    for i in range(node.n_rows - 1, 0, -1):
        if Side is MedianSide and is_interrupted(space, i):
            return
        add_row(side, node, load_of(items[i]))
        if is_gap(items, i):
            right_merits[i] = merit(side, node)
            if space.direction:
                space.right_values[i] = side_mean(side, node)

    empty_side(side, space, node)
    for i in range(1, node.n_rows):
        if Side is MedianSide and is_interrupted(space, i):
            return
        add_row(side, node, load_of(items[i - 1]))
        key = low + key_of(items[i - 1])
        if not (is_gap(items, i) and is_allowed(space, node, key, side.weight, i)):
            continue
        if node.min_gap and not space.values[key] + node.min_gap < space.values[low + key_of(items[i])]:
            continue
        space.n_allowed += 1
        score = merit(side, node) + right_merits[i]
        if Side is MedianSide:
            score = break_gainless_tie(node, side.weight, side.sums, score)
        if score > best.floor:
            if not space.direction or is_monotonic(space, node, side_mean(side, node), space.right_values[i]):
                offer(best, node, key, score)


cdef inline Strategy forced_or_sort(bint applies) noexcept nogil:
    cdef Strategy strategy = forced if applies else SORT
    has_run[<int>strategy] = True
    return strategy


cdef inline Strategy pick_strategy(
    const Workspace* space, const Summary* node, size_t bytes_per_bin, bint pairs, bint bound
) noexcept nogil:
    """`pairs` and `bound` say whether the criterion has those strategies."""
    cdef size_t n_rows = node.n_rows, n_bins = space.span.high - space.span.low + 1
    cdef bint countable = n_bins * bytes_per_bin <= CELL_BYTES
    pairs = pairs and can_pair(space, node)
    if forced != CHEAPEST:
        return forced_or_sort(
            forced == COUNT and countable or forced == BOUND and bound or forced == ALL_PAIRS and pairs
        )
    if pairs and node.form == TWO_CLASSES and n_bins <= PAIRS_PER_ROW:
        return ALL_PAIRS
    if pairs and can_count_in_lanes(space, node) and n_rows >= MIN_LANE_ROWS + n_bins // BINS_PER_LANE_ROW:
        return COUNT
    if pairs and count_paired_cuts(space, node) * n_rows <= PAIRS_PER_ROW * n_rows + PAIRS_AT_START:
        return ALL_PAIRS
    if bound and n_rows >= MIN_BOUNDED_ROWS:
        return COUNT if countable and n_bins * ROWS_PER_COUNTED_BIN <= n_rows else BOUND
    return COUNT if countable and n_bins * bytes_per_bin <= BIN_BYTES_PER_ROW * n_rows else SORT


cdef inline void scan_keys(Scan* scan, Workspace* space, const Summary* node, Best* best) noexcept nogil:
    cdef Strategy strategy = pick_strategy(space, node, bin_bytes(scan, node), True, Scan is not GiniScan)
    if strategy == ALL_PAIRS:
        search_all_pairs(space, node, best)
    elif strategy == COUNT and Scan is MomentScan and space.span.high - space.span.low < MAX_CUTS:
        search_bins(space, node, best, 0)
    elif strategy == COUNT:
        search_by_count(scan, space, node, best)
    elif strategy == SORT:
        scan_in_order(scan, space, node, best)
    elif Scan is not GiniScan:
        search_by_bound(scan, space, node, best)


cdef inline void sweep_keys(Side* side, Workspace* space, const Summary* node, Best* best) noexcept nogil:
    cdef Strategy strategy = SORT
    cdef bint bound = Side is EntropySide and can_bound_entropy(space, node)
    if Side is not MedianSide and not node.min_gap:
        strategy = pick_strategy(space, node, swept_bin_bytes(node), False, bound)
    elif forced != CHEAPEST:
        strategy = forced_or_sort(False)
    if strategy == SORT:
        sweep_in_order(side, space, node, best)
    elif Side is not MedianSide and strategy == COUNT:
        sweep_by_count(side, space, node, best, 0)
    elif Side is EntropySide:
        sweep_by_bound(side, space, node, best)


cdef Best search_keys(Workspace* space, const Summary* node, double floor) noexcept nogil:
    """Find the best cut of the keys in the workspace, which are not all equal."""
    cdef TwoClassScan two_classes
    cdef GiniScan gini
    cdef MomentScan moments
    cdef SquaresSide squares
    cdef EntropySide entropy
    cdef PoissonSide poisson
    cdef MedianSide medians
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    if node.form == TWO_CLASSES:
        scan_keys(&two_classes, space, node, &best)
    elif node.form == MANY_CLASSES:
        scan_keys(&gini, space, node, &best)
    elif node.form == MOMENTS:
        scan_keys(&moments, space, node, &best)
    elif node.form == ENTROPY:
        entropy.table = n_log_n_table
        sweep_keys(&entropy, space, node, &best)
    elif node.form == POISSON:
        sweep_keys(&poisson, space, node, &best)
    elif node.form == MEDIANS:
        sweep_keys(&medians, space, node, &best)
    else:
        sweep_keys(&squares, space, node, &best)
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
    Workspace* space, const Summary* node, Key missing, double floor, Split* split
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


cdef inline double draw_threshold(uint64_t* stream, double low, double high) noexcept nogil:
    cdef double share = next_share(stream)
    cdef double threshold = max(low, -DBL_MAX) * (1 - share) + min(high, DBL_MAX) * share
    return threshold if low <= threshold < high else low


cdef inline double value_of(const Column* column, Key rank) noexcept nogil:
    return column.values[rank] if column.values else rank  # ordered levels have only their places


cdef inline Key last_key_up_to(
    const Workspace* space, const Summary* node, const Column* column, Key above, double threshold
) noexcept nogil:
    """A key that parts the node's rows as the threshold does. The values from `above` on are beyond it."""
    cdef Key cut = space.span.low, left = above - cut, key
    cdef int i
    if node.n_rows <= MAX_LOOKED_UP and cut < above and column.values:
        for i in range(node.n_rows):
            key = min(space.keys[i], above)
            cut = max(cut, key & -<Key>(column.values[key] <= threshold))
        return cut
    while left > 1:
        cut += (left >> 1) & -<Key>(value_of(column, cut + (left >> 1)) <= threshold)
        left -= left >> 1
    return cut


cdef Best search_at_random(
    Workspace* space, const Summary* node, const Column* column, double floor, Split* split
) noexcept nogil:
    """Score one threshold, drawn uniformly between the node's least and greatest value."""
    cdef uint64_t stream = substream(node.seed, split.feature)
    cdef Key cut = space.span.low, above = space.span.high
    cdef int i
    if split.saw_missing:
        above = greatest_known(space.keys, node.n_rows, column.n_values)
    if cut < above:
        split.threshold = draw_threshold(&stream, value_of(column, cut), value_of(column, above))
        split.missing_left = split.saw_missing and next_bits(&stream) & 1
    cut = last_key_up_to(space, node, column, above, split.threshold)

    if split.missing_left:
        replace_key(space.keys, node.n_rows, column.n_values, cut)
    for i in range(node.n_rows):
        space.keys[i] = space.keys[i] > cut
    space.span = Span(low=0, high=1)
    cdef Best best = search_keys(space, node, floor)
    best.key = cut
    return best


cdef inline Split start_split(int feature, bint saw_missing) noexcept nogil:
    return Split(
        feature=feature, key=0, score=0, threshold=NAN, saw_missing=saw_missing, missing_left=False,
        discount=0, by_node_order=False, keys=NULL,
    )


cdef Outcome search_histogram(
    Workspace* space, const Summary* node, const Bin* bins, Key missing, int feature, double floor,
    Split* split
) noexcept nogil:
    """As `search_feature`, from a bin for each rank up to the missing one."""
    cdef Span known = filled_span(bins, missing)
    cdef Split found = start_split(feature, bins[missing].rows != 0)
    if known.low >= known.high + found.saw_missing:
        return CONSTANT
    space.direction = node.directions[feature] if node.directions else 0
    space.first_cut = INT32_MIN
    space.span = Span(low=known.low, high=known.high + found.saw_missing)
    cdef Best best = scan_histogram(space, node, bins, NULL, floor), first
    if found.saw_missing:
        space.span = known
        first = scan_histogram(space, node, bins, &bins[missing], best.score + best.found * node.tolerance)
        found.missing_left = first.found
        best = first if first.found else best
    if not best.found:
        return BEATEN
    found.key = best.key
    found.score = best.score
    split[0] = found
    return FOUND


cdef bint goes_abreast(const Summary* node, int n_features) noexcept nogil:
    if forced != CHEAPEST:
        if forced != TOGETHER or not can_go_abreast(node):
            return False
        has_run[<int>TOGETHER] = True
        return True
    cdef int rows_per_lane = CLASS_ROWS_PER_LANE if node.form == MANY_CLASSES else ROWS_PER_LANE
    cdef int n_lanes = min(n_features, <int>ABREAST)
    return n_lanes > 1 and node.n_rows <= rows_per_lane * n_lanes and can_go_abreast(node)


cdef bint split_pair(const Summary* node, const Column* column, int feature, Split* split) noexcept nogil:
    """Say whether a node's two rows have different known values, and write that split but for its score."""
    cdef Key one = read_rank(column.ranks, column.rank_bytes, node.rows[0])
    cdef Key other = read_rank(column.ranks, column.rank_bytes, node.rows[1])
    split[0] = start_split(feature, False)
    split.key = min(one, other)
    return one != other and max(one, other) != column.n_values


cdef Outcome search_features(
    Workspace* space, const Summary* node, const Column** columns, const int* features, int n_features,
    double floor, Split* split,
) noexcept nogil:
    """Search up to ABREAST dense features of a tiny node, as `search_feature` would one after another."""
    cdef Abreast* lanes = space.abreast
    cdef Outcome outcome = BEATEN
    cdef int best_lane = -1, lane
    cdef bint is_better, any_varies = False
    search_abreast(node, columns, n_features, lanes)
    for lane in range(n_features):
        any_varies |= lanes.low[lane] != lanes.high[lane]
        if lanes.high[lane] == columns[lane].n_values:
            if search_feature(space, node, columns[lane], features[lane], False, floor, split) == FOUND:
                outcome, best_lane, floor = FOUND, -1, split.score + node.tolerance
            continue
        is_better = lanes.score[lane] > floor
        best_lane = lane if is_better else best_lane
        floor = max(floor, lanes.score[lane] + is_better * node.tolerance)
    if best_lane >= 0:
        split[0] = start_split(features[best_lane], False)
        split.key = <Key>lanes.key[best_lane]
        split.score = lanes.score[best_lane]
        outcome = FOUND
    return outcome if any_varies else CONSTANT


cdef Outcome search_feature(
    Workspace* space, const Summary* node, const Column* column, int feature, bint at_random, double floor,
    Split* split,
) noexcept nogil:
    """Write the feature's best split to `split`, if it scores above the floor."""
    cdef Summary small
    cdef int n_stored = 0
    if column.is_sparse:
        n_stored = find_stored(space, node, column)
    else:
        gather(column.ranks, column.rank_bytes, node.rows, node.n_rows, space.keys)
        space.span = kernels.find_span(space.keys, node.n_rows)
    if space.span.low == space.span.high:
        return CONSTANT
    if column.is_sparse and can_shrink(node, n_stored):
        shrink_node(space, node, column, n_stored, &small)
        node = &small
    elif column.is_sparse:
        spread_keys(space, node.n_rows, column, n_stored)
    space.direction = node.directions[feature] if node.directions else 0
    space.first_cut = INT32_MIN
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
    Workspace* space, const Summary* node, const Column* column, const Split* split, Row* rows, Vote* votes
) noexcept nogil:
    """Put the rows that go left first, with their votes. Each side stays in order."""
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
    return kernels.partition(keys, n_rows, split.key, rows, votes, <uint32_t*>space.items)
