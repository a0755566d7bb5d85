"""The best split of one node on one feature: the sorted scan, and the choice of strategy.

The feature's ranks are gathered as keys. The sorted scan moves the rows across the cut in their order, and
updates the Gini or entropy counts at each. Where another exact strategy in `_engine/search` finds the best
`key <= cut` more cheaply, that runs instead. Other criteria bring a sweep of their own.
Missing values and random thresholds are ways of remapping the keys before that search.
"""

import os

from libc.float cimport FLT_MAX
from libc.math cimport NAN, isnan
from libc.stdint cimport INT32_MIN, int64_t, uint32_t, uint64_t

from fastforest._engine.data.logarithms cimport N_TABLED, n_log_n_table
from fastforest._engine.data.random cimport next_bits, substream
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    CELL_BYTES, ENTROPY, FEATURE_LANES, MANY_CLASSES, MAX_CUTS, MAX_TINY_ROWS, MOMENTS, OWN_ROWS, SQUARES,
    TWO_CLASSES, FeatureLanes, Item, Span, gather, read_rank
)
from fastforest._engine.search.across_features cimport can_go_across_features, search_across_features
from fastforest._engine.search.bound cimport search_bins, search_by_bound
from fastforest._engine.search.count cimport bin_bytes, can_count_in_lanes, search_by_count
from fastforest._engine.search.entropy cimport side_terms
from fastforest._engine.search.pairs cimport can_pair, count_paired_cuts, search_all_pairs
from fastforest._engine.search.random_cut cimport (
    can_score_one_cut, draw_threshold, last_key_up_to, score_one_cut, value_of
)
from fastforest._engine.search.random_features cimport (
    can_cut_across_features, cut_across_features, is_lane_allowed, write_sides
)
from fastforest._engine.search.scans cimport (
    ClassScan, EntropyScan, GiniScan, MomentScan, Scan, TwoClassScan, finish_batch, move_left, note_cut,
    row_payload, start_scan
)
from fastforest._engine.search.screen cimport (
    can_screen, least_rough, screen_columns, search_screened_bins, search_screened_keys
)
from fastforest._engine.search.sparse cimport can_shrink, find_stored, shrink_node, spread_keys
from fastforest._engine.search.sweep cimport (
    ChildStats, add_amounts, child_mean, entropy_term, is_gap, sweep_by_count, sweep_in_order, swept_bin_bytes
)
from fastforest._engine.search.vector cimport (
    RandomLanes, count_instruction_sets, instruction_sets, kernels, random_kernels
)


cdef enum Strategy:
    COUNT
    SORT
    BOUND
    ALL_PAIRS
    ACROSS_FEATURES
    SMALL_SUBTREE
    SCREEN
    RANDOM_CUT
    RANDOM_FEATURES
    RANDOM_SUBTREE
    PRESORTED
    CHEAPEST

STRATEGIES = (
    "count", "sort", "bound", "all_pairs", "across_features", "small_subtree", "screen",
    "random_cut", "random_features", "random_subtree", "presorted",
)
INSTRUCTION_SETS = ("portable", "avx2", "avx512")[:count_instruction_sets()]

cdef enum:
    # All pairs costs rows x cuts, and the others about this many times the rows, plus a start.
    PAIRS_PER_ROW = 16
    PAIRS_AT_START = 1500
    # Counting label counts in lanes starts to beat pairing them at this many rows, plus one for so many bins.
    MIN_LANE_ROWS = 40
    BINS_PER_LANE_ROW = 6
    # A bin of this many bytes costs about as much to clear and scan as a row costs to sort.
    BIN_BYTES_PER_ROW = 32
    # The bound pays where a node has enough rows to fill its coarse bins, and too many keys to count.
    MIN_BOUNDED_ROWS = 48
    ROWS_PER_COUNTED_BIN = 2
    # Searching across features costs rows squared, however many lanes it fills. It pays
    # up to this many rows a lane.
    ROWS_PER_LANE = 4
    CLASS_ROWS_PER_LANE = 2
    # In lanes, entropy looks up each class at each cut. This many cost as much as sorting a row.
    TERMS_PER_ROW = 16

cdef Strategy forced = CHEAPEST
cdef bint has_run[<int>CHEAPEST]
cdef int instructions_index = 0
cdef const double* entropy_table = n_log_n_table()


cdef inline void move_class_left(
    GiniScan* scan, const NodeStats* node, LabelCount label_count
) noexcept nogil:
    """Gini's counts. (n + c)² - n² = c(2n + c), so a move costs the same for any number of classes."""
    cdef uint32_t label = label_count >> 16
    cdef int64_t count = label_count & 0xFFFF
    cdef int64_t left = scan.left[label], right = node.class_totals[label] - left
    scan.left_squares += count * (2 * left + count)
    scan.right_squares -= count * (2 * right - count)
    scan.left[label] += count
    scan.weight += count
    scan.rows += 1


cdef inline void move_class_terms(
    EntropyScan* scan, const NodeStats* node, LabelCount label_count
) noexcept nogil:
    """Entropy's counts. Only the moved class's n log n changes."""
    cdef uint32_t label = label_count >> 16, count = label_count & 0xFFFF
    scan.left[label] += count
    cdef double terms = side_terms(node, scan.left[label], node.class_totals[label])
    scan.terms += terms - scan.class_terms[label]
    scan.class_terms[label] = terms
    scan.weight += count
    scan.rows += 1


cdef inline void scan_in_order(
    Scan* scan, Workspace* space, const NodeStats* node, Best* best
) noexcept nogil:
    """The sort strategy: move the rows left one by one, and note a cut wherever the key changes."""
    cdef Key low = space.span.low
    cdef Item* items = space.items
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        items[i] = make_item(space.keys[i] - low, row_payload(scan, node, i))
    items = sort_items(items, space.spare_items, node.n_rows, space.span.high - low)

    start_scan(scan, space, node)
    for i in range(node.n_rows - 1):
        if Scan is GiniScan:
            move_class_left(scan, node, payload_of(items[i]))
        elif Scan is EntropyScan:
            move_class_terms(scan, node, payload_of(items[i]))
        else:
            move_left(scan, node, payload_of(items[i]))
        note_cut(scan, space, node, best, low + key_of(items[i]), is_gap(items, i + 1))
    finish_batch(scan, space, node, best)


cdef inline void add_square(ChildStats* child, uint32_t slot, double amount) noexcept nogil:
    """Gini's counts for any weights or several outputs, which are swept from each end."""
    child.terms += amount * (2 * child.sums[slot] + amount)
    child.sums[slot] += amount


cdef inline void add_row_squares(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    add_amounts(child, node, i, add_square)


cdef inline double squares_score(const ChildStats* child, const NodeStats* _node) noexcept nogil:
    return child.terms / child.weight


cdef inline void add_entropy(ChildStats* child, uint32_t slot, double amount) noexcept nogil:
    """Entropy's counts likewise, and for ID3 and C4.5."""
    child.sums[slot] += amount
    cdef double term = entropy_term(child, child.sums[slot])
    child.terms += term - child.slot_terms[slot]
    child.slot_terms[slot] = term


cdef inline void add_row_entropy(ChildStats* child, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    add_amounts(child, node, i, add_entropy)


cdef inline double entropy_score(const ChildStats* child, const NodeStats* node) noexcept nogil:
    return child.terms - node.n_outputs * entropy_term(child, child.weight)


cdef inline Strategy forced_or_sort(bint applies) noexcept nogil:
    cdef Strategy strategy = forced if applies else SORT
    has_run[<int>strategy] = True
    return strategy


cdef inline bint is_open(Strategy strategy) noexcept nogil:
    """Whether a strategy that is cheapest wherever it applies may run."""
    if forced == strategy:
        has_run[<int>strategy] = True
    return forced == strategy or forced == CHEAPEST


cdef inline bint has_few_terms(const NodeStats* node, size_t n_cuts) noexcept nogil:
    if node.form != MANY_CLASSES or node.n_log_n == NULL:
        return True
    return n_cuts * node.n_slots <= TERMS_PER_ROW * <size_t>node.n_rows


cdef inline Strategy pick_strategy(
    const Workspace* space, const NodeStats* node, size_t bytes_per_bin, bint pairs, bint bound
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
    cdef bint fills_lanes = n_rows >= MIN_LANE_ROWS + n_bins // BINS_PER_LANE_ROW
    if pairs and can_count_in_lanes(space, node) and fills_lanes and has_few_terms(node, n_bins):
        return COUNT
    pairs = pairs and has_few_terms(node, count_paired_cuts(space, node))
    if pairs and count_paired_cuts(space, node) * n_rows <= PAIRS_PER_ROW * n_rows + PAIRS_AT_START:
        return ALL_PAIRS
    if bound and n_rows >= MIN_BOUNDED_ROWS:
        return COUNT if countable and n_bins * ROWS_PER_COUNTED_BIN <= n_rows else BOUND
    return COUNT if countable and n_bins * bytes_per_bin <= BIN_BYTES_PER_ROW * n_rows else SORT


cdef inline void scan_keys(Scan* scan, Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    cdef Strategy strategy = pick_strategy(space, node, bin_bytes(scan, node), True, Scan not in ClassScan)
    if strategy == ALL_PAIRS:
        search_all_pairs(space, node, best)
    elif strategy == COUNT and Scan is MomentScan and space.span.high - space.span.low < MAX_CUTS:
        search_bins(space, node, best, 0)
    elif strategy == COUNT:
        search_by_count(scan, space, node, best)
    elif strategy == SORT:
        scan_in_order(scan, space, node, best)
    elif Scan not in ClassScan:
        search_by_bound(scan, space, node, best)


cdef void sweep_keys(Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    cdef ChildStats child
    cdef Strategy strategy = SORT
    if node.form != OWN_ROWS and not node.min_gap:
        strategy = pick_strategy(space, node, swept_bin_bytes(node), False, False)
    elif forced != CHEAPEST:
        strategy = forced_or_sort(False)
    if node.form == ENTROPY:
        child.table, child.table_end = entropy_table, N_TABLED if node.whole_weights else 0
        if strategy == SORT:
            sweep_in_order(&child, space, node, best, add_row_entropy, entropy_score, child_mean, NULL)
        else:
            sweep_by_count(&child, space, node, best, add_entropy, entropy_score)
    elif node.form != SQUARES:
        space.sweep(space, node, best, strategy == COUNT)
    elif strategy == SORT:
        sweep_in_order(&child, space, node, best, add_row_squares, squares_score, child_mean, NULL)
    else:
        sweep_by_count(&child, space, node, best, add_square, squares_score)


cdef Best search_keys(Workspace* space, const NodeStats* node, double floor) noexcept nogil:
    """Find the best cut of the keys in the workspace, which are not all equal."""
    cdef TwoClassScan two_classes
    cdef GiniScan gini
    cdef EntropyScan entropy
    cdef MomentScan moments
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    if node.form == TWO_CLASSES:
        scan_keys(&two_classes, space, node, &best)
    elif node.form == MANY_CLASSES and node.n_log_n:
        scan_keys(&entropy, space, node, &best)
    elif node.form == MANY_CLASSES:
        scan_keys(&gini, space, node, &best)
    elif node.form == MOMENTS:
        scan_keys(&moments, space, node, &best)
    else:
        sweep_keys(space, node, &best)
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
        split.threshold = draw_threshold(&stream, value_of(column, cut), value_of(column, above))
        split.missing_left = split.saw_missing and next_bits(&stream) & 1
    cut = last_key_up_to(space, node, column, above, split.threshold)

    if split.missing_left:
        replace_key(space.keys, node.n_rows, column.n_values, cut)
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    if can_score_one_cut(node) and is_open(RANDOM_CUT):
        score_one_cut(space, node, cut, &best)
        split.keys = NULL if split.missing_left or column.is_sparse else space.keys
        return best
    for i in range(node.n_rows):
        space.keys[i] = space.keys[i] > cut
    space.span = Span(low=0, high=1)
    best = search_keys(space, node, floor)
    best.key = cut
    return best


cdef inline Split start_split(int feature, bint saw_missing) noexcept nogil:
    return Split(
        feature=feature, key=0, score=0, threshold=NAN, saw_missing=saw_missing, missing_left=False,
        keys=NULL,
    )


cdef int instruction_set() noexcept nogil:
    return instructions_index


cdef bint goes_across_features(const NodeStats* node, int n_features) noexcept nogil:
    if forced != CHEAPEST:
        if forced != ACROSS_FEATURES or not can_go_across_features(node):
            return False
        has_run[<int>ACROSS_FEATURES] = True
        return True
    cdef int rows_per_lane = CLASS_ROWS_PER_LANE if node.form == MANY_CLASSES else ROWS_PER_LANE
    cdef int n_lanes = min(n_features, <int>FEATURE_LANES)
    return n_lanes > 1 and node.n_rows <= rows_per_lane * n_lanes and can_go_across_features(node)


cdef ScanLanes presorted_scan(bint pays) noexcept nogil:
    """The kernel for a subtree that can be presorted, or NULL if it should not be."""
    if forced == PRESORTED:
        has_run[<int>PRESORTED] = True
    return kernels.scan_lanes if forced == PRESORTED or forced == CHEAPEST and pays else NULL


cdef bint split_pair(const NodeStats* node, const Column* column, int feature, Split* split) noexcept nogil:
    """Say whether a node's two rows have different known values, and write that split but for its score."""
    cdef Key one = read_rank(column.ranks, column.rank_bytes, node.rows[0])
    cdef Key other = read_rank(column.ranks, column.rank_bytes, node.rows[1])
    split[0] = start_split(feature, False)
    split.key = min(one, other)
    return one != other and max(one, other) != column.n_values


cdef Outcome search_features(
    Workspace* space, const NodeStats* node, const Column** columns, const int* features, int n_features,
    double floor, Split* split,
) noexcept nogil:
    """Search up to FEATURE_LANES dense features of a tiny node, as `search_feature` would one by one."""
    cdef FeatureLanes* lanes = space.lanes
    cdef Outcome outcome = BEATEN
    cdef int best_lane = -1, lane
    cdef bint is_better, any_varies = False
    search_across_features(node, columns, n_features, lanes)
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


cdef const RandomKernels* random_subtree_kernels() noexcept nogil:
    return &random_kernels[instructions_index] if is_open(RANDOM_SUBTREE) else NULL


cdef bint cuts_across_features(const NodeStats* node) noexcept nogil:
    return can_cut_across_features(node) and is_open(RANDOM_FEATURES)


cdef Outcome search_random_features(
    Workspace* space, const NodeStats* node, const Column* columns, const int* features, int n_features,
    double floor, Split* split,
) noexcept nogil:
    """Cut up to FEATURE_LANES dense numbers of a small node, as `search_feature` would one by one."""
    cdef RandomLanes lanes
    cdef Outcome outcome = CONSTANT, tried
    cdef int best_lane = -1, lane
    cdef bint varies, is_better, any_varies = False
    cut_across_features(node, columns, features, n_features, &lanes)
    for lane in range(n_features):
        if isnan(lanes.low[lane]):
            tried = search_feature(space, node, &columns[features[lane]], features[lane], True, floor, split)
            outcome = max(outcome, tried)
            if tried == FOUND:
                best_lane, floor = -1, split.score + node.tolerance
            continue
        varies = lanes.low[lane] < lanes.high[lane]
        any_varies |= varies
        is_better = varies & (lanes.score[lane] > floor)
        if node.constrained:
            is_better = is_better and is_lane_allowed(space, node, &lanes, lane)
        best_lane = lane if is_better else best_lane
        floor = lanes.score[lane] + node.tolerance if is_better else floor
    if best_lane < 0:
        return max(outcome, BEATEN if any_varies else CONSTANT)
    split[0] = start_split(features[best_lane], False)
    split.threshold, split.score = lanes.threshold[best_lane], lanes.score[best_lane]
    write_sides(&lanes, best_lane, space.kept_keys)
    split.keys = space.kept_keys
    return FOUND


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


cdef bint goes_by_screen(const NodeStats* node) noexcept nogil:
    if forced == SCREEN and can_screen(node):
        has_run[<int>SCREEN] = True
        return True
    return forced == CHEAPEST and node.n_rows > MAX_TINY_ROWS and can_screen(node)


cdef double screen_features(
    Workspace* space, const NodeStats* node, const Column** columns, int n_columns, Screen* screens
) noexcept nogil:
    return screen_columns(space, node, columns, n_columns, screens)


cdef Outcome search_screened(
    Workspace* space, const NodeStats* node, const Column* column, const Screen* screen, int feature,
    double floor, Split* split,
) noexcept nogil:
    """As `search_feature`, which runs only where the feature's screen cannot settle the matter."""
    cdef float least = least_rough(node, floor)
    cdef Best best = Best(found=False, key=0, score=floor, floor=floor)
    if screen.is_constant:
        return CONSTANT
    if least > 0 and screen.bound <= least:
        return BEATEN
    if least <= 0 or screen.has_missing or screen.bound == FLT_MAX:
        return search_feature(space, node, column, feature, False, floor, split)
    space.monotonic_cst, space.first_cut = 0, INT32_MIN
    if not screen.shift:
        search_screened_keys(space, node, screen, least, &best)
    else:
        gather(column.ranks, column.rank_bytes, node.rows, node.n_rows, space.keys)
        space.span = kernels.find_span(space.keys, node.n_rows)
        if space.span.low == space.span.high:
            return CONSTANT
        if not search_screened_bins(space, node, screen, least, &best):
            best = search_keys(space, node, floor)
    if not best.found:
        return BEATEN
    split[0] = start_split(feature, False)
    split.key, split.score = best.key, best.score
    if screen.shift:
        split.keys = space.keys
        space.keys, space.kept_keys = space.kept_keys, space.keys
    return FOUND


cdef const SmallKernels* small_node_kernels() noexcept nogil:
    """The kernels for a subtree that can be grown as a small one, or NULL if it should not be."""
    if forced == SMALL_SUBTREE:
        has_run[<int>SMALL_SUBTREE] = True
    elif forced != CHEAPEST:
        return NULL
    return &kernels.small_nodes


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


force()
