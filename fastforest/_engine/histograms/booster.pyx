"""Trees grown one after another on histograms of gradients: best first, or else depth first."""

from libc.math cimport ceil, frexp, ldexp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.config cimport Config
from fastforest._engine.data.random cimport substream
from fastforest._engine.data.types cimport Item, Row, bit_length
from fastforest._engine.grow.booster cimport BLOCK_ROWS
from fastforest._engine.grow.finisher cimport finish_tree
from fastforest._engine.grow.growth cimport (
    BuildNode, Ordering, Segment, TreeGrower, left_is_heavier, nodes_of, take_best
)
from fastforest._engine.grow.pruning cimport prune_by_cost, restate_impurities
from fastforest._engine.histograms.kernels cimport ROWS_AHEAD, add_bin
from fastforest._engine.histograms.layout cimport keep, lay_out
from fastforest._engine.histograms.leaves cimport (
    add_nodes, drop_histogram, enqueue, open_node, search_nodes, split
)
from fastforest._engine.histograms.search cimport draw_pool
from fastforest._engine.histograms.slices cimport measure_blocks, open_slice, route_slice
from fastforest._engine.histograms.state cimport Cut, Offer, Scratch, candidates_of, hessian_of
from fastforest._engine.nodes cimport TreeData
from fastforest._engine.parallel cimport Share, count_threads, lead_crew, run_tasks, share_out
from fastforest._engine.simd.kernels cimport instruction_set


cdef enum:
    # The sums of any rows stay within the integers that the kernels convert exactly.
    SUM_BITS = 51
    MIN_SLICE_ROWS = 1 << 11
    MIN_SHARE_FEATURES = 4
    # A thread takes several slices of a long table. If that is sorted, a node's rows may all lie in one part.
    STRIPE_ROWS = 1 << 14
    MAX_STRIPES = 8


cdef double scale_for(double size, int bits) noexcept nogil:
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, bits - 1 - max(exponent, -970))


cdef int compare_rows(const void* one, const void* other) noexcept nogil:
    return <int>(<Row*>one)[0] - <int>(<Row*>other)[0]


cdef class HistogramBooster(Booster):
    """A `Booster` whose nodes add up integers, so that any number of slices of the rows gives the same tree.

    It splits by (sum of residuals)² / (sum of Hessians + ridge), and only for a gain. Under a monotonic
    constraint, values are clipped. The table must keep its values, or have bins.

    `grow` rounds the derivatives in place, so they are lost.
    """

    def __init__(self, RankedTable table, weights, rules, bags, int n_threads, Py_ssize_t n_all_rows=0):
        super().__init__(table, weights, rules, bags, n_threads)
        cdef Config* config = &self.owner.config
        cdef Loop* loop = &self.loop
        most_threads = max(table.n_rows // MIN_SLICE_ROWS, table.n_columns // MIN_SHARE_FEATURES)
        n_threads = count_threads(n_threads, most_threads)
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
        loop.least_rows = config.min_leaf_rows
        # A bin has room above its Hessian to count all the training rows.
        self.n_all_rows = n_all_rows or table.n_rows
        loop.hessian_bits = min(<int>SUM_BITS, 62 - bit_length(self.n_all_rows))
        loop.rule.hessian_mask = (<int64_t>1 << loop.hessian_bits) - 1
        draws_columns = config.tree_share < 1 or config.max_features < config.pool_size
        self.allocate(table, draws_columns or config.free_columns)

    cdef allocate(self, RankedTable table, bint draws_columns):
        cdef Loop* loop = &self.loop
        cdef Py_ssize_t n_rows = table.n_rows, n_columns = self.owner.config.pool_size, at
        cdef Py_ssize_t n_values = self.layout.most_values + 1
        cdef Py_ssize_t n_sorted = n_rows if self.layout.has_sorted else 0
        owners = self.owners
        self.grower.rows = loop.rows = <Row*>keep(owners, n_rows + ROWS_AHEAD, sizeof(Row))
        loop.spare_rows = <Row*>keep(owners, n_rows, sizeof(Row))
        loop.sides = <uint8_t*>keep(owners, n_rows, 1)
        loop.slice_bins = <Bin*>keep(owners, (self.crew.n_threads - 1) * self.layout.n_bins, sizeof(Bin))
        loop.sizes = <double*>keep(owners, n_rows // BLOCK_ROWS + 1, 2 * sizeof(double))
        loop.totals = <Bin*>keep(owners, loop.n_slices, sizeof(Bin))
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

    cdef int prepare(self, double[:, ::1] derivatives, bint is_curved) except -1:
        self.loop.entries, self.loop.is_curved = <Bin*>&derivatives[0, 0], is_curved
        self.loop.in_bag, self.loop.variant = self.in_bag, self.variant
        self.loop.instruction_set = instruction_set
        return 0

    cdef int add_up_root(self, Bin* total) noexcept nogil:
        """Round the gradients by the loop's scales, and add those of the bag to `total`."""
        cdef Py_ssize_t at
        if share_out(&self.crew, open_slice, &self.loop, self.n_slices, True):
            return -1
        for at in range(self.n_slices):
            add_bin(total, &self.loop.totals[at])
        return 0

    cdef int weigh_leaves(self) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.grower.nodes.size):
            if not nodes_of(&self.grower)[at].child:
                nodes_of(&self.grower)[at].weight = self.sum_of(at, NULL)
        return 0

    cdef int open_root(self) noexcept nogil:
        """Round the gradients, and restate the rules in their units."""
        cdef Loop* loop = &self.loop
        cdef const Config* config = self.grower.config
        cdef double size = 0, hessian = 0
        cdef Bin total = Bin(gradient=0, rest=0)
        cdef Py_ssize_t at
        if add_nodes(loop, 1) or share_out(loop.crew, measure_blocks, loop, loop.n_slices, True):
            return -1
        for at in range((self.n_rows - 1) // BLOCK_ROWS + 1):
            size, hessian = size + loop.sizes[2 * at], hessian + loop.sizes[2 * at + 1]
        loop.scales[0], loop.scales[1] = scale_for(size, SUM_BITS), scale_for(hessian, loop.hessian_bits)
        if self.add_up_root(&total):
            return -1
        size, hessian = size * loop.scales[0], hessian * loop.scales[1]
        loop.typical_gain = size / hessian * size / self.n_all_rows
        loop.rule.ridge = min(config.ridge * loop.scales[1], 1e100)
        loop.rule.l1 = min(config.l1 * loop.scales[0], 1e100)
        hessian = max(config.min_leaf_share * hessian_of(loop, total), config.min_hessian * loop.scales[1])
        loop.least_hessian = <int64_t>min(ceil(hessian - tie_margin(hessian)), <double>loop.rule.hessian_mask)
        open_node(loop, 0, total, 0, NULL)
        self.grower.total_weight = self.sum_of(0, NULL) if config.min_decrease or config.ccp_alpha else 0
        gain = max(config.min_gain, config.min_decrease * self.grower.total_weight)
        loop.least_gain = gain * loop.scales[0] / loop.scales[1] * loop.scales[0]
        return 0

    cdef int split_leaves(self) noexcept nogil:
        """Split the best leaf until the tree is full, or no leaf gains."""
        cdef Py_ssize_t most_nodes = 2 * <Py_ssize_t>self.grower.config.max_leaves - 1
        cdef int status = enqueue(&self.loop, 0)
        while status == 0 and self.loop.queue.size and self.grower.nodes.size != most_nodes:
            status = split(&self.loop, take_best(&self.loop.queue).index)
        return status

    cdef int build(self, uint64_t seed, uint64_t bag_seed, TreeData* tree) noexcept nogil:
        cdef Loop* loop = &self.loop
        cdef TreeGrower* grower = &self.grower
        cdef Py_ssize_t at
        grower.stream, loop.bag_seed = substream(seed, 1), bag_seed
        grower.nodes.size = loop.candidates.size = loop.queue.size = loop.parts.size = 0
        draw_pool(loop)
        if lead_crew(loop.crew, grower.watch, grow_nodes, <void*>self) or self.weigh_leaves():
            return -1
        cdef double unit = loop.scales[1] / loop.scales[0]
        cdef BuildNode* nodes = nodes_of(grower)
        cdef Cut* cut
        for at in range(grower.nodes.size - 1, -1, -1):
            nodes[at].value *= unit
            if nodes[at].child:
                nodes[at].gain = nodes[at].gain * unit / loop.scales[0]
                nodes[at].weight = nodes[nodes[at].child].weight + nodes[nodes[at].child + 1].weight
                cut = &candidates_of(loop)[at].cut
                if not cut.saw_missing:
                    cut.missing_left = left_is_heavier(&nodes[at], &nodes[nodes[at].child])
        if loop.n_parts > loop.n_slices:
            if run_tasks(grower.watch, route_slice, loop, loop.n_slices, loop.crew.n_threads):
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
    cdef Loop* loop = &(<HistogramBooster>booster).loop
    cdef Py_ssize_t at
    if (<HistogramBooster>booster).open_root():
        return -1
    cdef int status = search_nodes(loop, -1, 0, -1) or (<HistogramBooster>booster).split_leaves()
    for at in range(loop.parts.size // loop.n_parts):
        drop_histogram(loop, at)
    return status
