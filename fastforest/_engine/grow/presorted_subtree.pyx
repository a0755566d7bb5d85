"""The subtree kernel for regression: rows kept in the order of every feature, one feature to a lane.

The rows are sorted once, at the subtree's root, where each gets its number. From there on a node is one scan
and one stable partition of each lane, with no gather or sort. Eight lanes make a group, whose entries lie
side by side.
"""

from libc.float cimport DBL_MAX
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport tie_margin, weight_of
from fastforest._engine.data.config cimport Views, count_views, views_of
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    FEATURE_LANES, Column, Item, Key, Moment, Parts, Workspace, gather, read_rank, totals_of
)
from fastforest._engine.grow.growth cimport BuildNode, fixed_column, is_monotonic_in, may_split, write_cut
from fastforest._engine.grow.subtree cimport (
    Subtree, bits_of, centre_rows, count_fitting_rows, grow_nodes, offer_score, start_subtree, take_memory
)
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT
from fastforest._engine.simd.kernels cimport (
    MAX_PRESORTED_OUTPUTS, LaneEntries, LaneLimits, LaneScan, kernels, make_entry, partition_entries
)


cdef enum:
    # An entry has 15 bits for a key, of which this is the last, and as many for a row's number.
    MISSING_KEY = (1 << 15) - 1
    # Counting sorts in one pass, but clears and adds up a counter for each rank.
    COUNTED_RANKS_PER_ROW = 4


cdef struct Presorted:
    Subtree loop
    int start  # the subtree's range of the tree's rows
    int stop
    int n_lanes
    int* features  # by lane
    int* lanes  # by feature; -1 if it has none
    LaneEntries* memory  # two copies of every group: a node's children are written to the other
    uint16_t* all_numbers  # likewise; they ascend within a node
    bint has_missing
    Item* rows  # with their draws, by number
    double* targets  # by output and number
    Moment* moments  # likewise

    # The node in hand.
    BuildNode* record
    LaneEntries* entries  # of its first group
    LaneEntries* partitioned
    uint16_t* numbers
    uint16_t* partitioned_numbers
    double sums[MAX_PRESORTED_OUTPUTS]
    bint is_scanned
    int best_lane
    double* scores  # by lane; -DBL_MAX if no cut is allowed
    double* cuts  # by lane: the entries before its best cut
    uint8_t* missing_left  # by lane
    uint16_t* sides  # by number: the size of LaneEntries if the row goes left, or else 0


cdef inline Py_ssize_t count_groups(Py_ssize_t n_lanes) noexcept nogil:
    return (n_lanes + FEATURE_LANES - 1) // FEATURE_LANES


cdef inline Py_ssize_t count_most_lanes(const Config* config) noexcept nogil:
    """A tree's columns, their views and the further effects, in whole groups."""
    cdef Py_ssize_t n_further_effects = config.n_features - config.matrix.n_columns
    return FEATURE_LANES * count_groups(n_further_effects + config.pool_size + config.n_plain_views)


cdef int most_presorted_subtree_rows(const Config* config) noexcept nogil:
    cdef Py_ssize_t n_lanes = count_most_lanes(config)
    cdef Py_ssize_t row_bytes = 2 * n_lanes * sizeof(int32_t) + 3 * sizeof(uint16_t) + sizeof(Item)
    row_bytes += config.n_outputs * (sizeof(double) + sizeof(Moment))
    cdef Py_ssize_t other_bytes = 3 * n_lanes * sizeof(double) + config.n_features * sizeof(int)
    return min(count_fitting_rows(row_bytes, other_bytes), <Py_ssize_t>MISSING_KEY)


cdef inline Key entry_key(int32_t entry) noexcept nogil:
    return entry >> 16


cdef inline int entry_number(int32_t entry) noexcept nogil:
    return <uint16_t>entry >> 1


cdef inline Py_ssize_t group_offset(const Presorted* presorted, size_t lane) noexcept nogil:
    return lane // FEATURE_LANES * (presorted.stop - presorted.start)


cdef inline int32_t* lane_entries(const Presorted* presorted, size_t lane) noexcept nogil:
    """The node's entries in one lane, which are FEATURE_LANES apart."""
    return presorted.entries[group_offset(presorted, lane)].lanes + lane % FEATURE_LANES


cdef inline bint has_missing_rows(const int32_t* entries, int n_rows) noexcept nogil:
    return entry_key(entries[(n_rows - 1) * FEATURE_LANES]) == MISSING_KEY


cdef inline bint lane_varies(const int32_t* entries, int n_rows) noexcept nogil:
    return entry_key(entries[0] ^ entries[(n_rows - 1) * FEATURE_LANES]) != 0


cdef inline bint group_varies(const LaneEntries* entries, int n_rows) noexcept nogil:
    cdef int lane
    for lane in range(FEATURE_LANES):
        if lane_varies(entries.lanes + lane, n_rows):
            return True
    return False


cdef inline void turn_to_node(Presorted* presorted, int start, int depth) noexcept nogil:
    cdef Py_ssize_t n_rows = presorted.stop - presorted.start, place = start - presorted.start
    cdef Py_ssize_t size = count_groups(presorted.n_lanes) * n_rows
    presorted.entries = presorted.memory + place + size * (depth & 1)
    presorted.partitioned = presorted.memory + place + size * (~depth & 1)
    presorted.numbers = numbers_of(presorted, start, depth)
    presorted.partitioned_numbers = numbers_of(presorted, start, depth + 1)


cdef inline uint16_t* numbers_of(const Presorted* presorted, int start, int depth) noexcept nogil:
    cdef Py_ssize_t n_rows = presorted.stop - presorted.start
    return presorted.all_numbers + (start - presorted.start) + n_rows * (depth & 1)


cdef inline void sort_by_count(Workspace* space, int n_rows, Key missing, int32_t* entries) noexcept nogil:
    cdef uint32_t* starts = <uint32_t*>space.cells
    cdef const Key* keys = space.keys
    cdef uint32_t total = 0
    cdef Py_ssize_t i
    cdef Key key
    memset(starts, 0, (missing + 1) * sizeof(uint32_t))
    for i in range(n_rows):
        starts[keys[i]] += 1
    for i in range(missing + 1):
        starts[i], total = total, total + starts[i] * FEATURE_LANES
    for i in range(n_rows):
        key = keys[i]
        total = starts[key]
        starts[key] = total + FEATURE_LANES
        entries[total] = make_entry(MISSING_KEY if key == missing else key, i)


cdef inline void sort_by_digits(Workspace* space, int n_rows, Key missing, int32_t* entries) noexcept nogil:
    """The ranks may not fit an entry, so they are numbered afresh."""
    cdef Item* items = space.items
    cdef Py_ssize_t i
    cdef Key key = 0
    for i in range(n_rows):
        items[i] = make_item(space.keys[i], i)
    items = sort_items(items, space.spare_items, n_rows, missing)
    cdef Key rank, previous = key_of(items[0])
    for i in range(n_rows):
        rank = key_of(items[i])
        key += rank != previous
        previous = rank
        entries[i * FEATURE_LANES] = make_entry(MISSING_KEY if rank == missing else key, payload_of(items[i]))


cdef void sort_lanes(Presorted* presorted) noexcept nogil:
    cdef TreeGrower* grower = presorted.loop.grower
    cdef const NodeStats* node = presorted.loop.stats
    cdef Py_ssize_t last_group = group_offset(presorted, presorted.n_lanes)
    cdef const Column* column
    cdef int32_t* entries
    cdef int lane
    if presorted.n_lanes % FEATURE_LANES:  # the scan reads whole vectors, and must find a row in each lane
        memset(presorted.entries + last_group, 0, node.n_rows * sizeof(LaneEntries))
        memset(presorted.partitioned + last_group, 0, node.n_rows * sizeof(LaneEntries))
    presorted.has_missing = False
    for lane in range(presorted.n_lanes):
        column, entries = fixed_column(grower, presorted.features[lane]), lane_entries(presorted, lane)
        gather(column.ranks, column.rank_bytes, node.rows, node.n_rows, grower.spaces.keys)
        if column.n_values <= min(COUNTED_RANKS_PER_ROW * node.n_rows, <int>MISSING_KEY):
            sort_by_count(grower.spaces, node.n_rows, column.n_values, entries)
        else:
            sort_by_digits(grower.spaces, node.n_rows, column.n_values, entries)
        presorted.has_missing |= has_missing_rows(entries, node.n_rows)


cdef inline bint enter(Subtree* subtree, const Pending* pending, BuildNode* record) noexcept nogil:
    cdef Presorted* presorted = <Presorted*>subtree
    cdef NodeStats* stats = subtree.stats
    cdef const uint16_t* numbers = numbers_of(presorted, record.segment.start, pending.depth)
    cdef Py_ssize_t output, first
    cdef double error = 0
    stats.n_rows, stats.is_pure = record.segment.stop - record.segment.start, True
    for output in range(stats.n_outputs):
        first = output * (presorted.stop - presorted.start)
        error += centre_rows(numbers, presorted.targets + first, &presorted.moments[first].weight, 2, stats)
        presorted.sums[output] = stats.total.sum
    stats.tolerance = tie_margin(error)
    record.weight, record.impurity = stats.total.weight, error / (stats.total.weight * stats.n_outputs)
    record.value = stats.value if stats.n_outputs == 1 else NAN
    turn_to_node(presorted, record.segment.start, pending.depth)
    presorted.record, presorted.is_scanned = record, False
    return not stats.is_pure and record.weight >= 2 * stats.min_weight


cdef inline void limit_lanes(const NodeStats* node, LaneLimits* limits) noexcept nogil:
    cdef int lane
    limits.min_weight = node.min_weight
    memset(limits.sums, 0, node.n_outputs * sizeof(limits.weight[0]) * FEATURE_LANES)
    for lane in range(FEATURE_LANES):
        limits.weight[lane] = 0
        limits.first_cut[lane], limits.last_cut[lane] = node.min_rows, node.n_rows - node.min_rows


cdef inline void constrain_lanes(const Presorted* presorted, int first_lane, LaneScan* scan) noexcept nogil:
    cdef const NodeStats* node = presorted.loop.stats
    cdef int lane
    scan.centre, scan.value_tolerance = node.value, node.value_tolerance
    scan.least_value, scan.greatest_value = presorted.record.least_value, presorted.record.greatest_value
    memset(scan.signs, 0, FEATURE_LANES * sizeof(double))
    for lane in range(scan.n_lanes):
        scan.signs[lane] = node.monotonic_cst[presorted.features[first_lane + lane]]
        scan.has_signs |= scan.signs[lane] != 0


cdef inline void scan_missing_first(
    Presorted* presorted, const NodeStats* node, const LaneScan* scan, int first_lane
) noexcept nogil:
    """Missing rows are last in a lane. Scan again with them on the left, and keep the better cuts."""
    cdef LaneLimits limits
    cdef double scores[FEATURE_LANES]
    cdef double cuts[FEATURE_LANES]
    cdef const Moment* moment
    cdef int lane, n_known, output
    cdef bint any_missing = False
    limit_lanes(node, &limits)
    for lane in range(scan.n_lanes):
        n_known = node.n_rows
        if lane_varies(scan.entries.lanes + lane, n_known):
            while has_missing_rows(scan.entries.lanes + lane, n_known):
                n_known -= 1
                moment = &scan.moments[entry_number(scan.entries[n_known].lanes[lane])]
                limits.weight[lane] += moment.weight
                for output in range(scan.n_outputs):
                    limits.sums[output][lane] += moment[output * scan.output_step].sum
        any_missing |= n_known < node.n_rows
        limits.first_cut[lane] = node.min_rows - (node.n_rows - n_known)
        limits.last_cut[lane] = n_known - node.min_rows if n_known < node.n_rows else 0
    if not any_missing:
        return
    kernels.scan_lanes(scan, &limits, scores, cuts)
    for lane in range(scan.n_lanes):
        if scores[lane] > presorted.scores[first_lane + lane] + node.tolerance:
            presorted.scores[first_lane + lane] = scores[lane]
            presorted.cuts[first_lane + lane] = cuts[lane]
            presorted.missing_left[first_lane + lane] = True


cdef inline void scan_node(Presorted* presorted, const NodeStats* node) noexcept nogil:
    """Find the best cut of every lane."""
    cdef LaneLimits limits
    cdef LaneScan scan
    cdef int first = 0, lane
    scan.moments, scan.total, scan.sums = presorted.moments, totals_of(node), presorted.sums
    scan.n_outputs, scan.output_step = node.n_outputs, presorted.stop - presorted.start
    scan.tolerance, scan.n_rows = node.tolerance, node.n_rows
    if node.constrained:
        limit_lanes(node, &limits)
    while first < presorted.n_lanes:
        scan.entries = presorted.entries + group_offset(presorted, first)
        scan.n_lanes = min(presorted.n_lanes - first, <int>FEATURE_LANES)
        memset(presorted.missing_left + first, 0, FEATURE_LANES)
        scan.has_signs = False
        if node.monotonic_cst:
            constrain_lanes(presorted, first, &scan)
        if group_varies(scan.entries, node.n_rows):
            kernels.scan_lanes(
                &scan, &limits if node.constrained else NULL, presorted.scores + first, presorted.cuts + first
            )
            if presorted.has_missing:
                scan_missing_first(presorted, node, &scan, first)
        else:
            for lane in range(FEATURE_LANES):
                presorted.scores[first + lane] = -DBL_MAX
        first += FEATURE_LANES


cdef inline void search(Subtree* subtree, const int* features, int n_features) noexcept nogil:
    cdef Presorted* presorted = <Presorted*>subtree
    cdef const NodeStats* node = subtree.stats
    cdef BuildNode* record = presorted.record
    cdef int64_t winner = -1, floor = -1, lane, i
    cdef bint is_free = not (node.constrained or node.monotonic_cst or node.poisson_mean != 0)
    if node.n_rows == 2 and is_free and not presorted.is_scanned:
        if subtree.has_cut:
            return
        lane = presorted.lanes[features[0]]
        if lane_varies(lane_entries(presorted, lane), 2):  # any feature that separates two rows is perfect
            presorted.best_lane, presorted.cuts[lane], presorted.missing_left[lane] = lane, 1, False
            record.gain, subtree.has_cut, subtree.any_varies = record.impurity * record.weight, True, True
            return
    if not presorted.is_scanned:
        scan_node(presorted, node)
        presorted.is_scanned = True
    if subtree.has_cut:
        floor = bits_of(presorted.scores[presorted.best_lane] + node.tolerance)
    for i in range(n_features):
        offer_score(presorted.scores[presorted.lanes[features[i]]], node.tolerance, i, &winner, &floor)
    if winner >= 0:
        presorted.best_lane = presorted.lanes[features[winner]]
        record.gain = presorted.scores[presorted.best_lane] * node.gain_per_score
        subtree.has_cut = subtree.any_varies = True
    elif not subtree.any_varies:
        for i in range(n_features):
            lane = presorted.lanes[features[i]]
            subtree.any_varies |= lane_varies(lane_entries(presorted, lane), node.n_rows)


cdef inline Parts mark_sides(Presorted* presorted, const NodeStats* node, int lane) noexcept nogil:
    """Note the side to which a lane's best cut sends each row. The keys beside the cut are not set."""
    cdef const int32_t* entries = lane_entries(presorted, lane)
    cdef uint16_t* sides = presorted.sides
    cdef Py_ssize_t cut = <Py_ssize_t>presorted.cuts[lane], n_rows = node.n_rows, i
    cdef Parts parts
    parts.n_left = cut
    parts.lower_row = key_of(presorted.rows[entry_number(entries[(cut - 1) * FEATURE_LANES])])
    parts.upper_row = key_of(presorted.rows[entry_number(entries[cut * FEATURE_LANES])])
    for i in range(n_rows):
        sides[entry_number(entries[i * FEATURE_LANES])] = (i < cut) * sizeof(LaneEntries)
    while presorted.missing_left[lane] and has_missing_rows(entries, n_rows):
        n_rows -= 1
        sides[entry_number(entries[n_rows * FEATURE_LANES])] = sizeof(LaneEntries)
        parts.n_left += 1
    return parts


cdef inline void partition_numbers(Presorted* presorted, int n_rows, int n_left) noexcept nogil:
    """Put the numbers of the rows that go left first. Each side stays in order."""
    cdef const uint16_t* numbers = presorted.numbers
    cdef const uint16_t* sides = presorted.sides
    cdef uint16_t* partitioned = presorted.partitioned_numbers
    cdef size_t i, left = 0, goes_left
    for i in range(<size_t>n_rows):
        goes_left = sides[numbers[i]] != 0
        partitioned[left + ((n_left + i - 2 * left) & (goes_left - 1))] = numbers[i]
        left += goes_left


cdef inline void partition_lanes(Presorted* presorted, int n_rows, int n_left) noexcept nogil:
    cdef const LaneEntries* entries
    cdef LaneEntries* partitioned
    cdef int first = 0, n_lanes
    while first < presorted.n_lanes:
        entries = presorted.entries + group_offset(presorted, first)
        partitioned = presorted.partitioned + group_offset(presorted, first)
        n_lanes = min(presorted.n_lanes - first, <int>FEATURE_LANES)
        if group_varies(entries, n_rows):
            partition_entries(entries, n_rows, n_left, presorted.sides, n_lanes, partitioned)
        else:  # only the ends of a constant group are read
            partitioned[0] = partitioned[n_left - 1] = entries[0]
            partitioned[n_left] = partitioned[n_rows - 1] = entries[0]
        first += FEATURE_LANES


cdef double find_middle(Presorted* presorted, int n_rows, int n_left) noexcept nogil:
    """Halfway between the means of the children that have just been partitioned."""
    cdef NodeStats* stats = presorted.loop.stats
    cdef const uint16_t* numbers = presorted.partitioned_numbers
    stats.n_rows = n_left
    centre_rows(numbers, presorted.targets, &presorted.moments.weight, 2, stats)
    cdef double left_mean = stats.value
    stats.n_rows = n_rows - n_left
    centre_rows(numbers + n_left, presorted.targets, &presorted.moments.weight, 2, stats)
    return left_mean / 2 + stats.value / 2


cdef inline int partition(Subtree* subtree, BuildNode* record, Pending* left, Pending* _right) noexcept nogil:
    cdef Presorted* presorted = <Presorted*>subtree
    cdef const Config* config = subtree.grower.config
    cdef int lane = presorted.best_lane, n_rows = subtree.stats.n_rows
    cdef const Column* column = fixed_column(subtree.grower, presorted.features[lane])
    cdef Parts parts = mark_sides(presorted, subtree.stats, lane)
    record.test, record.payload.threshold = presorted.features[lane] << FLAG_BITS | IS_INNER, NAN
    if has_missing_rows(lane_entries(presorted, lane), n_rows):
        record.test |= MET_MISSING | (0 if presorted.missing_left[lane] else MISSING_GOES_RIGHT)
    if column.least_values or config.most_levels:
        parts.lower_key = read_rank(column.ranks, column.rank_bytes, parts.lower_row)
        parts.upper_key = read_rank(column.ranks, column.rank_bytes, parts.upper_row)
    write_cut(subtree.grower, record, column, &parts)
    partition_numbers(presorted, n_rows, parts.n_left)
    if is_monotonic_in(config, presorted.features[lane]):
        subtree.middle = find_middle(presorted, n_rows, parts.n_left)
    if may_split(config, max(parts.n_left, n_rows - parts.n_left), left.depth):
        partition_lanes(presorted, n_rows, parts.n_left)
    return parts.n_left


cdef inline void return_rows(Subtree* subtree, const Pending* leaf, BuildNode* record) noexcept nogil:
    cdef const Presorted* presorted = <Presorted*>subtree
    cdef Py_ssize_t i
    cdef Item row
    for i in range(record.segment.start, record.segment.stop):
        row = presorted.rows[numbers_of(presorted, i, leaf.depth)[0]]
        subtree.grower.rows[i], subtree.grower.label_counts[i] = key_of(row), payload_of(row)


cdef inline bint describe_child(Subtree* subtree, const Pending* child, BuildNode* record) noexcept nogil:
    """Assume that it has one row, which boosting needs in its place. `enter` redoes any larger child."""
    cdef const Presorted* presorted = <Presorted*>subtree
    cdef Py_ssize_t start = record.segment.start, number = numbers_of(presorted, start, child.depth)[0]
    record.weight = presorted.moments[number].weight
    record.value = presorted.targets[number] if subtree.stats.n_outputs == 1 else NAN
    subtree.grower.rows[start] = key_of(presorted.rows[number])
    subtree.grower.label_counts[start] = payload_of(presorted.rows[number])
    return record.segment.stop - start == 1


cdef void give_lanes(Presorted* presorted, const int* features, int n_features) noexcept nogil:
    cdef int feature
    for feature in features[:n_features]:
        if presorted.lanes[feature] < 0:  # a pool may have a column twice
            presorted.lanes[feature], presorted.features[presorted.n_lanes] = presorted.n_lanes, feature
            presorted.n_lanes += 1


cdef void lay_out(Presorted* presorted) noexcept nogil:
    cdef Subtree* loop = &presorted.loop
    cdef const Config* config = loop.grower.config
    cdef size_t n_rows = loop.stats.n_rows, n_lanes = count_most_lanes(config)
    cdef Views views = config.plain_views
    cdef int column
    presorted.memory = <LaneEntries*>take_memory(loop, 2 * n_lanes * n_rows * sizeof(int32_t))
    presorted.all_numbers = <uint16_t*>take_memory(loop, 2 * n_rows * sizeof(uint16_t))
    presorted.sides = <uint16_t*>take_memory(loop, n_rows * sizeof(uint16_t))
    presorted.rows = <Item*>take_memory(loop, n_rows * sizeof(Item))
    presorted.targets = <double*>take_memory(loop, n_rows * config.n_outputs * sizeof(double))
    presorted.moments = <Moment*>take_memory(loop, n_rows * config.n_outputs * sizeof(Moment))
    presorted.scores = <double*>take_memory(loop, n_lanes * sizeof(double))
    presorted.cuts = <double*>take_memory(loop, n_lanes * sizeof(double))
    presorted.missing_left = <uint8_t*>take_memory(loop, n_lanes)
    presorted.features = <int*>take_memory(loop, n_lanes * sizeof(int))
    presorted.lanes = <int*>take_memory(loop, config.n_features * sizeof(int))
    memset(presorted.lanes, 0xFF, config.n_features * sizeof(int))
    presorted.n_lanes = 0
    give_lanes(presorted, loop.grower.features, config.pool_size)
    give_lanes(presorted, loop.grower.further_effects, loop.grower.n_further_effects)
    if views.starts:
        for column in loop.grower.features[:config.pool_size]:
            give_lanes(presorted, views_of(views, column), count_views(views, column))


cdef int grow_presorted_subtree(TreeGrower* grower, NodeStats* stats, Pending root) noexcept nogil:
    cdef Presorted presorted
    cdef Py_ssize_t n_rows = stats.n_rows, n_outputs = stats.n_outputs, i, output
    cdef const uint32_t* draws = grower.label_counts + stats.first_place
    cdef double weight
    cdef int status
    presorted.loop = start_subtree(grower, stats)
    presorted.start, presorted.stop = stats.first_place, stats.first_place + n_rows
    lay_out(&presorted)
    turn_to_node(&presorted, presorted.start, root.depth)
    sort_lanes(&presorted)
    for i in range(n_rows):
        presorted.numbers[i], presorted.rows[i] = i, make_item(stats.rows[i], draws[i])
        weight = weight_of(&grower.scratch, stats.rows[i], draws[i])
        for output in range(n_outputs):
            presorted.targets[output * n_rows + i] = grower.config.targets[stats.rows[i] * n_outputs + output]
            presorted.moments[output * n_rows + i].weight = weight
    grow_nodes(&presorted.loop, root, enter, search, partition, describe_child, return_rows, &status)
    return status
