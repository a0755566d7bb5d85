"""Trees grown one after another on histograms of gradients: best first, or else depth first."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, ceil, frexp, ldexp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport substream
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.sort cimport bit_length
from fastforest._engine.data.types cimport Column, Item, Row
from fastforest._engine.grow.booster cimport BLOCK_ROWS, Booster
from fastforest._engine.grow.finisher cimport finish_tree
from fastforest._engine.grow.growth cimport (
    BuildNode, OpenNode, Ordering, Segment, TreeGrower, left_is_heavier, nodes_of, threshold_between
)
from fastforest._engine.grow.queue cimport add_to_queue, take_best
from fastforest._engine.grow.pruning cimport prune_by_cost, restate_impurities
from fastforest._engine.histograms.columns cimport draw_pool
from fastforest._engine.histograms.kernels cimport (
    ROWS_AHEAD, Bin, CutRule, add_bin, kernels_in_use, less, newton_step
)
from fastforest._engine.histograms.layout cimport Layout, keep, lay_out
from fastforest._engine.histograms.search cimport begin_search, take_step
from fastforest._engine.histograms.slices cimport partition_slice
from fastforest._engine.histograms.state cimport (
    Candidate, Cut, Loop, Offer, Scratch, candidates_of, column_of, count_of, hessian_of, parts_of
)
from fastforest._engine.level_tests cimport LEVEL_ORDER, make_test
from fastforest._engine.nodes cimport (
    FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, TreeData, append, extend
)
from fastforest._engine.parallel cimport Crew, Share, count_threads, lead_crew, run_tasks, share_out


cdef enum:
    # Beyond this, waiting nodes give up their histograms, and both their children are filled from rows.
    HISTOGRAM_BYTES = 1 << 28
    # The sums of any rows stay within the integers that the kernels convert exactly.
    SUM_BITS = 51
    MIN_SLICE_ROWS = 1 << 11
    MIN_SHARE_FEATURES = 4
    # A thread takes several slices of a long table. If that is sorted, a node's rows may all lie in one part.
    STRIPE_ROWS = 1 << 14
    MAX_STRIPES = 8


# The gradients of one tree.
cdef struct Round:
    Loop* loop
    bint is_curved
    const uint8_t* in_bag
    uint64_t bag_seed
    double* sizes  # by block: the sums of the gradients' sizes, and of the Hessians
    double scales[2]  # the powers of two that make integers of them
    Bin* totals  # by slice


cdef inline const double* from_row(const double* values, Py_ssize_t row) noexcept nogil:
    return values + row if values else NULL


cdef int measure_blocks(void* context, int index, int _thread) noexcept nogil:
    """Blocks have a fixed size, so that the scales do not depend on the slices."""
    cdef const Round* job = <Round*>context
    cdef const Config* config = job.loop.grower.config
    cdef Py_ssize_t n_blocks = (config.matrix.n_rows - 1) // BLOCK_ROWS + 1, n_slices = job.loop.n_slices
    cdef Py_ssize_t block, start
    for block in range(index * n_blocks // n_slices, (index + 1) * n_blocks // n_slices):
        start, job.sizes[2 * block], job.sizes[2 * block + 1] = block * BLOCK_ROWS, 0, 0
        job.loop.kernels.add_sizes(
            job.is_curved, from_row(config.weights, start), job.loop.entries + start,
            min(BLOCK_ROWS, config.matrix.n_rows - start), job.sizes + 2 * block,
        )
    return 0


cdef Py_ssize_t draw_rows(const Round* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """List a slice's rows in the bag and then the others, and return where those begin."""
    cdef const Config* config = job.loop.grower.config
    cdef Py_ssize_t n_rows = config.matrix.n_rows, n_out = 0, row
    cdef uint64_t seed = job.bag_seed, chance = <uint64_t>ldexp(<double>config.bag.n_draws / n_rows, 63)
    cdef Py_ssize_t sure_row = seed % n_rows  # so that no bag is empty
    cdef Row* rows = job.loop.rows
    cdef Row* spare = job.loop.spare_rows + start
    for row in range(start, stop):
        rows[row - n_out] = spare[n_out] = row
        if job.in_bag:
            n_out += not job.in_bag[row]
        else:
            n_out += (substream(seed, row) >> 1 >= chance) & (row != sure_row)
    memcpy(rows + stop - n_out, spare, n_out * sizeof(Row))
    return stop - n_out


cdef int route_slice(void* context, int index, int _thread) noexcept nogil:
    """Send a slice's rows that are out of the bag down the grown tree."""
    cdef const Loop* loop = <Loop*>context
    cdef Py_ssize_t node
    for node in range(loop.grower.nodes.size):
        if nodes_of(loop.grower)[node].child:
            partition_slice(loop, node, loop.n_slices + index)
    return 0


cdef int open_slice(void* context, int index, int _thread) noexcept nogil:
    """Round a slice's gradients, and give the root the rows of it that are in the bag."""
    cdef Round* job = <Round*>context
    cdef Loop* loop = job.loop
    cdef Py_ssize_t n_rows = loop.grower.config.matrix.n_rows, start = index * n_rows // loop.n_slices, row
    cdef Py_ssize_t stop = (index + 1) * n_rows // loop.n_slices, end = start
    cdef Row* rows = loop.rows
    cdef Bin total = loop.kernels.quantize(
        job.is_curved, from_row(loop.grower.config.weights, start), loop.entries + start, stop - start,
        job.scales, <int64_t>1 << loop.hessian_bits,
    )
    if loop.n_parts > loop.n_slices:
        total, end = Bin(gradient=0, rest=0), draw_rows(job, start, stop)
        parts_of(loop, 0)[loop.n_slices + index] = Segment(start=end, stop=stop)
        for row in range(start, end):
            add_bin(&total, &loop.entries[rows[row]])
    else:
        for row in range(start, stop):
            rows[row] = row
        end = stop
    job.totals[index], parts_of(loop, 0)[index] = total, Segment(start=start, stop=end)
    return 0


cdef inline double scale_for(double size, int bits) noexcept nogil:
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, bits - 1 - max(exponent, -970))


cdef int add_nodes(Loop* loop, int count) noexcept nogil:
    if extend(&loop.grower.nodes, count, sizeof(BuildNode)) and extend(&loop.candidates, count, sizeof(Candidate)):
        return 0 if extend(loop.parts, count * loop.n_parts, sizeof(Segment)) else -1
    return -1


cdef void open_node(Loop* loop, int index, Bin total, int first_row, const BuildNode* limits) noexcept nogil:
    """Describe a leaf. Its segment counts the rows of all slices, and its `lower_row` names its parts."""
    cdef BuildNode* node = &nodes_of(loop.grower)[index]
    cdef Candidate* candidate = &candidates_of(loop)[index]
    cdef CutRule rule = loop.rule
    node.least_value = rule.least_value = limits.least_value if limits else -INFINITY
    node.greatest_value = rule.greatest_value = limits.greatest_value if limits else INFINITY
    node.segment = Segment(start=first_row, stop=first_row + count_of(loop, total))
    node.child, node.test, node.lower_row, node.upper_row = 0, 0, index, 0
    node.value = newton_step(total.gradient, hessian_of(loop, total), &rule)
    candidate.total, candidate.bins, candidate.gain = total, NULL, 0
    candidate.depth = candidate.passed_views = 0


cdef bint may_split(const Loop* loop, int index) noexcept nogil:
    cdef const Candidate* node = &candidates_of(loop)[index]
    cdef const Config* config = loop.grower.config
    cdef bint has_room = not config.max_leaves or (loop.candidates.size + 1) // 2 < config.max_leaves
    cdef bint is_heavy = hessian_of(loop, node.total) >= 2.0 * loop.least_hessian
    return has_room and is_heavy and node.depth < config.max_depth and count_of(loop, node.total) >= config.min_split_rows


cdef int give_histogram(Loop* loop, int index) noexcept nogil:
    """Histograms are kept for later trees, since fresh memory costs page faults."""
    cdef Candidate* node = &candidates_of(loop)[index]
    if loop.spare_bins.size:
        loop.spare_bins.size -= 1
        node.bins = (<Bin**>loop.spare_bins.data)[loop.spare_bins.size]
    else:
        node.bins = <Bin*>malloc((loop.layout.n_bins + 1) * sizeof(Bin))
    loop.n_histograms += node.bins != NULL
    return 0 if node.bins else -1


cdef void drop_histogram(Loop* loop, int index) noexcept nogil:
    cdef Candidate* node = &candidates_of(loop)[index]
    loop.n_histograms -= node.bins != NULL
    if node.bins and append(&loop.spare_bins, &node.bins, 1, sizeof(Bin*)):
        free(node.bins)
    node.bins = NULL


cdef int search_nodes(Loop* loop, int parted, int filled, int derived) noexcept nogil:
    begin_search(loop, &loop.searches[0], filled, may_split(loop, filled))
    begin_search(loop, &loop.searches[1], derived, derived >= 0 and may_split(loop, derived))
    if not (loop.searches[0].may_split or loop.searches[1].may_split):
        return take_step(loop, parted, -1, -1)
    return give_histogram(loop, filled) or take_step(loop, parted, filled, derived)


cdef int enqueue(Loop* loop, int index) noexcept nogil:
    cdef double gain = candidates_of(loop)[index].gain
    if not gain or loop.n_histograms * loop.layout.n_bins * sizeof(Bin) > HISTOGRAM_BYTES:
        drop_histogram(loop, index)
    if not gain:
        return 0
    # With no limit on leaves, the latest node goes first, so that few histograms wait.
    gain = gain if loop.grower.config.max_leaves else (index + 1) // 2
    return add_to_queue(&loop.queue, OpenNode(index=index, depth=0, n_left=0, passed_views=0, gain=gain))


cdef void write_test(const Loop* loop, Cut* cut, BuildNode* node) noexcept nogil:
    cdef const Column* column = column_of(loop, cut.feature)
    cdef int n_met = loop.grower.orderings[cut.feature.position].column.n_values
    cdef const double* least = column.least_values if column.least_values else column.values
    node.test = <uint32_t>cut.feature.position << FLAG_BITS | IS_INNER
    if cut.saw_missing:
        node.test |= MET_MISSING | (0 if cut.missing_left else MISSING_GOES_RIGHT)
    if column.n_levels:  # Levels that the node lacks are shared out as numbers would be.
        cut.lower = n_met if cut.upper == n_met else (cut.lower + cut.upper) // 2
        node.payload = make_test(LEVEL_ORDER, cut.lower)
        return
    cdef double upper = least[cut.upper] if cut.upper < column.n_values else NAN
    cdef double threshold = threshold_between(column.values[cut.lower], upper)
    cdef int middle
    # Rows that are out of the bag go by their bins, so the threshold must lie between two.
    if loop.n_parts > loop.n_slices:
        while cut.upper - cut.lower > 1:
            middle = (cut.lower + cut.upper) // 2
            if column.values[middle] <= threshold:
                cut.lower = middle
            else:
                cut.upper = middle
        if cut.upper < column.n_values and least[cut.upper] <= threshold:
            threshold = threshold_between(column.values[cut.lower], least[cut.upper])
    node.payload.threshold = threshold


cdef int split(Loop* loop, int index) noexcept nogil:
    """Give a node its children, and queue those that can be split in turn."""
    cdef int left = loop.candidates.size, side
    if add_nodes(loop, 2):
        return -1
    cdef BuildNode* node = &nodes_of(loop.grower)[index]
    cdef BuildNode* children = &nodes_of(loop.grower)[left]
    cdef Candidate* parent = &candidates_of(loop)[index]
    cdef Candidate* pair = &candidates_of(loop)[left]
    write_test(loop, &parent.cut, node)
    node.child, node.gain = left, parent.gain
    open_node(loop, left, parent.cut.left, node.segment.start, node)
    open_node(loop, left + 1, less(parent.total, parent.cut.left), children[0].segment.stop, node)
    for side in range(2):
        pair[side].depth, pair[side].passed_views = parent.depth + 1, parent.passed_views
    cdef int direction = loop.monotonic_cst[parent.cut.feature.position] if loop.monotonic_cst else 0
    if direction:
        middle = (children[0].value + children[1].value) / 2
        children[direction < 0].greatest_value = children[direction > 0].least_value = middle
    cdef int smaller = count_of(loop, pair[0].total) > count_of(loop, pair[1].total), larger = 1 - smaller
    pair[larger].bins, parent.bins = parent.bins, NULL
    if pair[larger].bins:
        status = search_nodes(loop, index, left + smaller, left + larger)
    else:
        status = search_nodes(loop, index, left + smaller, -1) or search_nodes(loop, -1, left + larger, -1)
    return status or enqueue(loop, left) or enqueue(loop, left + 1)


cdef int compare_rows(const void* one, const void* other) noexcept nogil:
    return <int>(<Row*>one)[0] - <int>(<Row*>other)[0]


@cython.final
cdef class HistogramBooster(Booster):
    """A `Booster` whose nodes add up integers, so that any number of slices of the rows gives the same tree.

    It splits by (sum of residuals)² / (sum of Hessians + ridge), and only for a gain. Under a monotonic
    constraint, values are clipped. The table must keep its values, or have bins.

    `grow` rounds the derivatives in place, so they are lost.
    """

    cdef Loop loop
    cdef Crew crew
    cdef Layout layout
    cdef Round round
    cdef list owners

    def __init__(self, RankedTable table, weights, rules, bags, int n_threads):
        super().__init__(table, weights, rules, bags, n_threads)
        cdef Config* config = &self.owner.config
        cdef Loop* loop = &self.loop
        n_threads = count_threads(n_threads, max(table.n_rows // MIN_SLICE_ROWS, table.n_columns // MIN_SHARE_FEATURES))
        loop.crew, self.crew.n_threads = &self.crew, n_threads
        self.n_slices = count_threads(n_threads, table.n_rows // MIN_SLICE_ROWS)
        if self.n_slices > 1:
            self.n_slices *= max(1, min(table.n_rows // (self.n_slices * STRIPE_ROWS), MAX_STRIPES))
        self.n_parts = self.n_slices * (1 if bags.n_draws is None else 2)
        loop.n_slices, loop.n_parts = self.n_slices, self.n_parts
        self.owners = lay_out(&self.layout, table, config, n_threads)
        # The nodes come with their values clipped, so the finisher needs no constraints.
        loop.monotonic_cst, config.monotonic_cst = config.monotonic_cst, NULL
        loop.grower, loop.layout, loop.parts = &self.grower, &self.layout, &self.parts
        loop.hessian_bits = min(<int>SUM_BITS, 62 - bit_length(table.n_rows))
        loop.rule.hessian_mask, loop.least_rows = (<int64_t>1 << loop.hessian_bits) - 1, config.min_leaf_rows
        self.round.loop = loop
        self.allocate(table, config.free_columns or config.max_features < config.pool_size or config.tree_share < 1)

    cdef allocate(self, RankedTable table, bint draws_columns):
        cdef Loop* loop = &self.loop
        cdef Py_ssize_t n_rows = table.n_rows, n_columns = self.owner.config.pool_size, at
        cdef Py_ssize_t n_values = self.layout.most_values + 1, n_sorted = n_rows if self.layout.has_sorted else 0
        owners = self.owners
        self.grower.rows = loop.rows = <Row*>keep(owners, n_rows + ROWS_AHEAD, sizeof(Row))
        loop.spare_rows = <Row*>keep(owners, n_rows, sizeof(Row))
        loop.sides = <uint8_t*>keep(owners, n_rows, 1)
        loop.slice_bins = <Bin*>keep(owners, (self.crew.n_threads - 1) * self.layout.n_bins, sizeof(Bin))
        self.round.sizes = <double*>keep(owners, n_rows // BLOCK_ROWS + 1, 2 * sizeof(double))
        self.round.totals = <Bin*>keep(owners, loop.n_slices, sizeof(Bin))
        self.crew.shares = <Share*>keep(owners, self.crew.n_threads, sizeof(Share))
        loop.scratch = <Scratch*>keep(owners, self.crew.n_threads, sizeof(Scratch))
        for at in range(self.crew.n_threads):
            loop.scratch[at] = Scratch(
                gains=<double*>keep(owners, n_values, sizeof(double)),
                sums=<Bin*>keep(owners, n_values, sizeof(Bin)),
                keys=<int*>keep(owners, n_values, sizeof(int)),
                items=<Item*>keep(owners, n_sorted, sizeof(Item)),
                spare_items=<Item*>keep(owners, n_sorted, sizeof(Item)),
            )
        for at in range(2):
            loop.searches[at].offers = <Offer*>keep(owners, self.layout.n_features, sizeof(Offer))
            if draws_columns:
                loop.searches[at].uses = <uint8_t*>keep(owners, n_columns, 1)
                loop.searches[at].columns = <int*>keep(owners, n_columns + 1, sizeof(int))
        loop.in_pool = <uint8_t*>keep(owners, n_columns, 1) if self.owner.config.tree_share < 1 else NULL
        self.grower.orderings = <Ordering*>keep(owners, table.n_columns, sizeof(Ordering))
        for at in range(table.n_columns):
            if table.columns[at].n_levels:
                self.grower.orderings[at].codes = <uint32_t*>keep(owners, 256, sizeof(uint32_t))
                self.grower.orderings[at].places = <int*>keep(owners, 257, sizeof(int))

    def __dealloc__(self):
        cdef Py_ssize_t at
        for at in range(self.loop.spare_bins.size):
            free((<Bin**>self.loop.spare_bins.data)[at])
        free(self.loop.spare_bins.data)
        free(self.loop.candidates.data)
        free(self.loop.queue.data)

    cdef int prepare(self, double[:, ::1] derivatives, bint is_curved, Py_ssize_t variant) except -1:
        self.loop.entries, self.round.is_curved = <Bin*>&derivatives[0, 0], is_curved
        self.round.in_bag = self.in_bag
        self.loop.variant, self.loop.kernels = variant, kernels_in_use()
        return 0

    cdef int open_root(self) noexcept nogil:
        """Round the gradients, and restate the rules in their units."""
        cdef Loop* loop = &self.loop
        cdef Round* job = &self.round
        cdef const Config* config = self.grower.config
        cdef double size = 0, hessian = 0
        cdef Bin total = Bin(gradient=0, rest=0)
        cdef Py_ssize_t at
        if add_nodes(loop, 1) or share_out(loop.crew, measure_blocks, job, loop.n_slices, True):
            return -1
        for at in range((self.n_rows - 1) // BLOCK_ROWS + 1):
            size, hessian = size + job.sizes[2 * at], hessian + job.sizes[2 * at + 1]
        job.scales[0], job.scales[1] = scale_for(size, SUM_BITS), scale_for(hessian, loop.hessian_bits)
        if share_out(loop.crew, open_slice, job, loop.n_slices, True):
            return -1
        for at in range(loop.n_slices):
            add_bin(&total, &job.totals[at])
        size, hessian = size * job.scales[0], hessian * job.scales[1]
        loop.typical_gain = size / hessian * size / self.n_rows
        loop.rule.ridge, loop.rule.l1 = min(config.ridge * job.scales[1], 1e100), min(config.l1 * job.scales[0], 1e100)
        hessian = max(config.min_leaf_share * hessian_of(loop, total), config.min_hessian * job.scales[1])
        loop.least_hessian = <int64_t>min(ceil(hessian - tie_margin(hessian)), <double>loop.rule.hessian_mask)
        open_node(loop, 0, total, 0, NULL)
        self.grower.total_weight = self.sum_of(0, NULL) if config.min_decrease or config.ccp_alpha else 0
        gain = max(config.min_gain, config.min_decrease * self.grower.total_weight)
        loop.least_gain = gain * job.scales[0] / job.scales[1] * job.scales[0]
        return 0

    cdef int build(self, uint64_t seed, uint64_t bag_seed, TreeData* tree) noexcept nogil:
        cdef Loop* loop = &self.loop
        cdef TreeGrower* grower = &self.grower
        cdef Py_ssize_t at
        grower.stream, self.round.bag_seed = substream(seed, 1), bag_seed
        grower.nodes.size = loop.candidates.size = loop.queue.size = loop.parts.size = 0
        draw_pool(loop)
        if lead_crew(loop.crew, grower.watch, grow_nodes, <void*>self):
            return -1
        cdef double unit = self.round.scales[1] / self.round.scales[0]
        cdef BuildNode* nodes = nodes_of(grower)
        for at in range(grower.nodes.size - 1, -1, -1):
            nodes[at].value *= unit
            if nodes[at].child:
                nodes[at].gain = nodes[at].gain * unit / self.round.scales[0]
                nodes[at].weight = nodes[nodes[at].child].weight + nodes[nodes[at].child + 1].weight
                if not candidates_of(loop)[at].cut.saw_missing:
                    candidates_of(loop)[at].cut.missing_left = left_is_heavier(&nodes[at], &nodes[nodes[at].child])
            else:
                nodes[at].weight = self.sum_of(at, NULL)
        if loop.n_parts > loop.n_slices:
            if run_tasks(grower.watch, route_slice, loop, loop.n_slices, min(loop.n_slices, loop.crew.n_threads)):
                return -1
        restate_impurities(grower)
        return self.prune() or finish_tree(grower, tree)

    cdef int prune(self) noexcept nogil:
        cdef const Segment* parts
        cdef Segment part
        cdef Py_ssize_t node, slice
        if not self.grower.config.ccp_alpha:
            return 0
        if prune_by_cost(&self.grower):
            return -1
        # Sums of floats over a leaf must meet its rows in an order that the slices do not change.
        for node in range(self.grower.nodes.size):
            parts = self.parts_of(node)
            if nodes_of(&self.grower)[node].child:
                continue
            for slice in range(self.n_slices):
                part = parts[slice]
                qsort(self.loop.rows + part.start, part.stop - part.start, sizeof(Row), compare_rows)
        return 0


cdef int grow_nodes(void* booster, int _index, int _thread) noexcept nogil:
    """Split the best leaf until the tree is full, or no leaf gains."""
    cdef Loop* loop = &(<HistogramBooster>booster).loop
    cdef Py_ssize_t most_nodes = 2 * <Py_ssize_t>loop.grower.config.max_leaves - 1, at
    if (<HistogramBooster>booster).open_root():
        return -1
    cdef int status = search_nodes(loop, -1, 0, -1) or enqueue(loop, 0)
    while status == 0 and loop.queue.size and loop.grower.nodes.size != most_nodes:
        status = split(loop, take_best(&loop.queue).index)
    for at in range(loop.parts.size // loop.n_parts):
        drop_histogram(loop, at)
    return status
