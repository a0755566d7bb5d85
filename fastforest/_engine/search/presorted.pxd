# cython: boundscheck=False, wraparound=False, cdivision=True
"""The presorted strategy: a subtree's rows kept in the order of every feature, one feature to a lane.

The rows are sorted once, at the subtree's root. From there on a node is one scan and one stable partition
of each lane, with no gather or sort. Eight lanes make a group, whose entries lie side by side.
"""

from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    FEATURE_LANES, Column, Item, Key, Moment, NodeStats, Parts, Workspace, gather
)
from fastforest._engine.search.presorted_types cimport (
    MISSING_KEY, Entries, LaneLimits, LaneScan, Presorted, count_groups, make_entry, part_entries
)


cdef enum:
    # Counting sorts in one pass, but clears and adds up a counter for each rank.
    COUNTED_RANKS_PER_ROW = 4


cdef inline Key entry_key(int32_t entry) noexcept nogil:
    return entry >> 16


cdef inline int entry_number(int32_t entry) noexcept nogil:
    return <uint16_t>entry >> 1


cdef inline Py_ssize_t group_offset(const Presorted* presorted, size_t lane) noexcept nogil:
    return lane // FEATURE_LANES * (presorted.stop - presorted.start)


cdef inline int32_t* lane_entries(const Presorted* presorted, size_t lane) noexcept nogil:
    """The node's entries in one lane, which are FEATURE_LANES apart."""
    return presorted.entries[group_offset(presorted, lane)].lanes + lane % FEATURE_LANES


cdef inline void turn_to_node(Presorted* presorted, int start, int depth) noexcept nogil:
    cdef Py_ssize_t size = count_groups(presorted.n_lanes) * (presorted.stop - presorted.start)
    presorted.entries = presorted.memory + (start - presorted.start) + size * (depth & 1)
    presorted.parted = presorted.memory + (start - presorted.start) + size * (~depth & 1)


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


cdef inline void sort_lane(
    Presorted* presorted, Workspace* space, const NodeStats* node, const Column* column, int lane
) noexcept nogil:
    cdef int32_t* entries = lane_entries(presorted, lane)
    gather(column.ranks, column.rank_bytes, node.rows, node.n_rows, space.keys)
    if column.n_values <= min(COUNTED_RANKS_PER_ROW * node.n_rows, <int>MISSING_KEY):
        sort_by_count(space, node.n_rows, column.n_values, entries)
    else:
        sort_by_digits(space, node.n_rows, column.n_values, entries)
    presorted.has_missing |= has_missing_rows(entries, node.n_rows)


cdef inline void clear_spare_lanes(Presorted* presorted, int n_rows) noexcept nogil:
    """The scan reads whole vectors, and must find a row in each lane."""
    cdef Py_ssize_t last_group = group_offset(presorted, presorted.n_lanes)
    if presorted.n_lanes % FEATURE_LANES:
        memset(presorted.entries + last_group, 0, n_rows * sizeof(Entries))
        memset(presorted.parted + last_group, 0, n_rows * sizeof(Entries))


cdef inline bint has_missing_rows(const int32_t* entries, int n_rows) noexcept nogil:
    return entry_key(entries[(n_rows - 1) * FEATURE_LANES]) == MISSING_KEY


cdef inline bint lane_varies(const int32_t* entries, int n_rows) noexcept nogil:
    return entry_key(entries[0] ^ entries[(n_rows - 1) * FEATURE_LANES]) != 0


cdef inline bint group_varies(const Entries* entries, int n_rows) noexcept nogil:
    cdef int lane
    for lane in range(FEATURE_LANES):
        if lane_varies(entries.lanes + lane, n_rows):
            return True
    return False


cdef inline void limit_lanes(const NodeStats* node, LaneLimits* limits) noexcept nogil:
    cdef int lane
    limits.min_weight = node.min_weight
    for lane in range(FEATURE_LANES):
        limits.weight[lane] = limits.sum[lane] = 0
        limits.first_cut[lane], limits.last_cut[lane] = node.min_rows, node.n_rows - node.min_rows


cdef inline void scan_missing_first(
    Presorted* presorted, const NodeStats* node, const LaneScan* scan, int first_lane
) noexcept nogil:
    """Missing rows are last in a lane. Scan again with them on the left, and keep the better cuts."""
    cdef LaneLimits limits
    cdef double scores[FEATURE_LANES]
    cdef double cuts[FEATURE_LANES]
    cdef const Moment* moment
    cdef int lane, n_known
    cdef bint any_missing = False
    limit_lanes(node, &limits)
    for lane in range(scan.n_lanes):
        n_known = node.n_rows
        if lane_varies(scan.entries.lanes + lane, n_known):
            while has_missing_rows(scan.entries.lanes + lane, n_known):
                n_known -= 1
                moment = &node.moments[entry_number(scan.entries[n_known].lanes[lane])]
                limits.weight[lane] += moment.weight
                limits.sum[lane] += moment.sum
        any_missing |= n_known < node.n_rows
        limits.first_cut[lane] = node.min_rows - (node.n_rows - n_known)
        limits.last_cut[lane] = n_known - node.min_rows if n_known < node.n_rows else 0
    if not any_missing:
        return
    presorted.scan_lanes(scan, &limits, scores, cuts)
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
    scan.moments, scan.total = node.moments, node.total
    scan.tolerance, scan.n_rows = node.tolerance, node.n_rows
    if node.constrained:
        limit_lanes(node, &limits)
    while first < presorted.n_lanes:
        scan.entries = presorted.entries + group_offset(presorted, first)
        scan.n_lanes = min(presorted.n_lanes - first, <int>FEATURE_LANES)
        memset(presorted.missing_left + first, 0, FEATURE_LANES)
        if group_varies(scan.entries, node.n_rows):
            presorted.scan_lanes(
                &scan, &limits if node.constrained else NULL, presorted.scores + first, presorted.cuts + first
            )
            if presorted.has_missing:
                scan_missing_first(presorted, node, &scan, first)
        else:
            for lane in range(FEATURE_LANES):
                presorted.scores[first + lane] = -DBL_MAX
        first += FEATURE_LANES


cdef inline Parts mark_sides(Presorted* presorted, const NodeStats* node, int lane) noexcept nogil:
    """Note the side to which a lane's best cut sends each row. The keys beside the cut are not set."""
    cdef const int32_t* entries = lane_entries(presorted, lane)
    cdef uint16_t* sides = presorted.sides
    cdef Py_ssize_t cut = <Py_ssize_t>presorted.cuts[lane], n_rows = node.n_rows, i
    cdef Parts parts
    parts.n_left = cut
    parts.lower_row = node.rows[entry_number(entries[(cut - 1) * FEATURE_LANES])]
    parts.upper_row = node.rows[entry_number(entries[cut * FEATURE_LANES])]
    for i in range(n_rows):
        sides[entry_number(entries[i * FEATURE_LANES])] = (i < cut) * sizeof(Entries)
    while presorted.missing_left[lane] and has_missing_rows(entries, n_rows):
        n_rows -= 1
        sides[entry_number(entries[n_rows * FEATURE_LANES])] = sizeof(Entries)
        parts.n_left += 1
    return parts


cdef inline void part_numbers(Presorted* presorted, int start, int n_rows, uint16_t* spare) noexcept nogil:
    """Put the numbers of the rows that go left first. Each side stays in order."""
    cdef uint16_t* numbers = presorted.numbers + (start - presorted.start)
    cdef const uint16_t* sides = presorted.sides
    cdef Py_ssize_t i, n_left = 0
    cdef uint16_t number
    for i in range(n_rows):
        number = numbers[i]
        numbers[n_left] = spare[i - n_left] = number
        n_left += sides[number] != 0
    memcpy(numbers + n_left, spare, (n_rows - n_left) * sizeof(uint16_t))


cdef inline void part_lanes(Presorted* presorted, int n_rows, int n_left) noexcept nogil:
    cdef const Entries* entries
    cdef Entries* parted
    cdef int first = 0, n_lanes
    while first < presorted.n_lanes:
        entries = presorted.entries + group_offset(presorted, first)
        parted = presorted.parted + group_offset(presorted, first)
        n_lanes = min(presorted.n_lanes - first, <int>FEATURE_LANES)
        if group_varies(entries, n_rows):
            part_entries(entries, n_rows, n_left, presorted.sides, n_lanes, parted)
        else:  # only the ends of a constant group are read
            parted[0] = parted[n_left - 1] = parted[n_left] = parted[n_rows - 1] = entries[0]
        first += FEATURE_LANES
