# cython: boundscheck=False, wraparound=False, cdivision=True
"""The best cut of one feature, from the running sums of its bins. The last bin is that of missing values."""

from libc.stdint cimport uint32_t

from fastforest._engine.data.random cimport substream
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport Column, Item, read_rank
from fastforest._engine.grow.growth cimport Ordering, Segment
from fastforest._engine.histograms.kernels cimport Bin, CutRule, add_bin, less, ff_score_cuts
from fastforest._engine.histograms.layout cimport SORTED, Feature
from fastforest._engine.histograms.state cimport (
    Cut, Loop, Scratch, Search, candidates_of, column_of, count_of, hessian_of, parts_of
)


cdef struct Sums:
    const Bin* bins
    int n_values
    const int* keys  # the rank of each, or NULL if that is its place


cdef inline Bin bin_at(const Bin* sums, int at) noexcept nogil:
    return less(sums[at], sums[at - 1]) if at else sums[0]


cdef inline void accumulate(const Column* column, Bin total, Bin* bins) noexcept nogil:
    """Turn a feature's bins into running sums. A sparse feature's zeros are all the rows that those lack."""
    cdef Bin running = Bin(gradient=0, rest=0)
    cdef int at
    for at in range(column.n_values + 1):
        add_bin(&running, &bins[at])
        bins[at] = running
    if column.is_sparse:
        running = less(total, running)
        for at in range(read_rank(column.ranks, column.rank_bytes, column.n_stored), column.n_values + 1):
            add_bin(&bins[at], &running)


cdef inline void order_levels(const Loop* loop, const Feature* feature, const Bin* sums) noexcept nogil:
    """Order a category's levels for the whole tree, by their Newton steps at its root."""
    cdef const Column* column = column_of(loop, feature)
    cdef Ordering* ordering = &loop.grower.orderings[feature.position]
    cdef double steps[256]
    cdef int ranks[256]
    cdef int rank, place, n_met = 0
    cdef double step
    for rank in range(column.n_values):
        ordering.places[rank] = -1
        if not bin_at(sums, rank).rest:
            continue
        # In single precision, steps that differ by rounding alone are tied.
        step, place = <float>(bin_at(sums, rank).gradient / hessian_of(loop, bin_at(sums, rank))), n_met
        while place and steps[place - 1] > step:
            steps[place], ranks[place] = steps[place - 1], ranks[place - 1]
            place -= 1
        steps[place], ranks[place] = step, rank
        n_met += 1
    for place in range(n_met):
        ordering.places[ranks[place]], ordering.codes[place] = place, <uint32_t>column.values[ranks[place]]
    ordering.places[column.n_values], ordering.column.n_values = column.n_values, n_met


cdef inline Sums sums_by_level(
    const Loop* loop, const Feature* feature, const Bin* by_rank, Scratch* scratch
) noexcept nogil:
    cdef const Ordering* ordering = &loop.grower.orderings[feature.position]
    cdef int n_values = column_of(loop, feature).n_values, n_met = ordering.column.n_values, at
    for at in range(n_values):
        if ordering.places[at] >= 0:
            scratch.sums[ordering.places[at]] = bin_at(by_rank, at)
    for at in range(1, n_met):
        add_bin(&scratch.sums[at], &scratch.sums[at - 1])
    scratch.sums[n_met] = by_rank[n_values]
    return Sums(bins=scratch.sums, n_values=n_met, keys=NULL)


cdef inline Sums sums_by_sorting(
    const Loop* loop, const Column* column, int node, Scratch* scratch
) noexcept nogil:
    cdef Py_ssize_t slice, i, row, n = 0
    cdef Segment part
    for slice in range(loop.n_slices):
        part = parts_of(loop, node)[slice]
        for i in range(part.start, part.stop):
            row = loop.rows[i]
            scratch.items[n] = make_item(read_rank(column.ranks, column.rank_bytes, row), row)
            n += 1
    cdef const Item* items = sort_items(scratch.items, scratch.spare_items, n, column.n_values)
    cdef Bin running = Bin(gradient=0, rest=0)
    cdef int place = -1, previous = -1, rank
    for i in range(n):
        rank = key_of(items[i])
        place += rank != previous
        add_bin(&running, &loop.entries[payload_of(items[i])])
        scratch.sums[place], scratch.keys[place], previous = running, rank, rank
    place += previous != column.n_values
    scratch.sums[place], scratch.keys[place] = running, column.n_values
    return Sums(bins=scratch.sums, n_values=place, keys=scratch.keys)


cdef inline Sums sums_of(const Loop* loop, const Feature* feature, int node, Scratch* scratch) noexcept nogil:
    cdef const Column* column = column_of(loop, feature)
    if feature.storage == SORTED:
        return sums_by_sorting(loop, column, node, scratch)
    cdef const Bin* bins = candidates_of(loop)[node].bins + feature.first_bin
    if column.n_levels:
        return sums_by_level(loop, feature, bins, scratch)
    return Sums(bins=bins, n_values=column.n_values, keys=NULL)


cdef inline bint is_leaf_sized(const Loop* loop, Bin side) noexcept nogil:
    cdef bint is_heavy = (side.rest & loop.rule.hessian_mask) >= loop.least_hessian
    return is_heavy & (count_of(loop, side) >= loop.least_rows)


cdef inline Segment allowed_cuts(const Loop* loop, Sums sums, Bin start, Bin total) noexcept nogil:
    """The cuts that leave enough on both sides. The left side only grows, so two bisections find them."""
    cdef int first = 0, stop = 0, n = sums.n_values + 1, half
    cdef Bin negated = Bin(gradient=0, rest=-start.rest), others = less(total, start)
    while n > 1:
        half = n // 2
        first += half * (not is_leaf_sized(loop, less(sums.bins[first + half - 1], negated)))
        stop += half * is_leaf_sized(loop, less(others, sums.bins[stop + half - 1]))
        n -= half
    return Segment(start=first, stop=max(first, stop))


cdef inline double best_gain(
    const Loop* loop, const Search* search, const Feature* feature, double to_beat, Scratch* scratch, Cut* cut
) noexcept nogil:
    """Return the feature's greatest gain, or 0. If that is over `to_beat`, write its first such cut."""
    cdef Sums sums = sums_of(loop, feature, search.node, scratch)
    cdef CutRule rule = search.rule
    cdef Bin missing = bin_at(sums.bins, sums.n_values), start = Bin(gradient=0, rest=0)
    cdef double gain = 0, own
    cdef Segment allowed
    cdef int missing_left, at
    rule.direction = loop.monotonic_cst[feature.position] if loop.monotonic_cst else 0
    rule.is_plain = rule.is_plain and not rule.direction
    for missing_left in range(2 if missing.rest else 1):
        if missing_left:
            start = missing
        allowed = allowed_cuts(loop, sums, start, rule.total)
        if loop.grower.config.random_thresholds and allowed.stop > allowed.start:
            allowed.start += substream(search.seed, feature.position) % (allowed.stop - allowed.start)
            allowed.stop = allowed.start + 1
        at = allowed.start
        own = ff_score_cuts[loop.instruction_set](
            sums.bins + at, allowed.stop - at, start, &rule, search.floor, scratch.gains + at
        )
        if own <= gain + missing_left * search.tolerance:
            continue
        gain = own
        if gain <= to_beat:
            continue
        while not (scratch.gains[at] >= gain - search.tolerance and scratch.gains[at] > 0):
            at += 1
        cut[0] = Cut(feature, at, at + 1, missing.rest != 0, missing_left, sums.bins[at])
        add_bin(&cut.left, &start)
        while cut.upper < sums.n_values and sums.bins[cut.upper].rest == sums.bins[at].rest:
            cut.upper += 1
        while cut.lower and sums.bins[cut.lower - 1].rest == sums.bins[at].rest:  # A random bin may be empty.
            cut.lower -= 1
        if sums.keys:
            cut.lower, cut.upper = sums.keys[cut.lower], sums.keys[cut.upper]
    return gain
