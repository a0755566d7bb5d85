"""The grow loop with its rows on other machines: a `Leader` chooses cuts, and `Follower`s add up histograms.

Their tables have bins that are fixed beforehand, so that histograms of different rows can be added up.
To save round trips, the leader splits a wave of leaves at once. At the end it keeps the splits that the
best-first order would have taken.
"""

import heapq

import numpy as np
from scipy.sparse import issparse

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy

from fastforest._engine.data.matrix cimport Real
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.types cimport PADDING, Column
from fastforest._engine.grow.booster cimport BLOCK_ROWS
from fastforest._engine.grow.growth cimport BuildNode, nodes_of
from fastforest._engine.grow.pruning cimport drop_cut_off_nodes
from fastforest._engine.histograms.booster cimport HistogramBooster
from fastforest._engine.histograms.kernels cimport Bin, add_bin
from fastforest._engine.histograms.layout cimport Feature
from fastforest._engine.histograms.leaves cimport add_nodes, split
from fastforest._engine.histograms.slices cimport fill_slice, measure_blocks, open_slice, partition_slice
from fastforest._engine.histograms.state cimport Candidate, Cut, candidates_of, count_of
from fastforest._engine.parallel cimport Watcher

from fastforest._engine.data.specs import Bags
from fastforest._engine.tree import UNSEEN

ctypedef fused BinNumber:
    uint8_t
    uint16_t

cdef enum:
    # So many rows of every column are binned at a time, since a table may lie by row.
    BINNED_ROWS = 1 << 13
    # The searches of so many values take their steps together, so that they need not wait for each other.
    LANES = 8
    # A round trip brings back no more histograms than fit this, or one.
    REPLY_BYTES = 1 << 22
    # A wave leaves room for so many splits below each of its leaves. With less, trees take fewer round trips,
    # but fill more histograms for nothing.
    SPLITS_BELOW = 2

cdef double ONE = 1


def greatest_values(RankedTable sample):
    """Return, for each column of a binned table, its bins' greatest values and whether any merged."""
    cdef const Column* column
    found = []
    for at in range(sample.n_columns):
        column = &sample.columns[at]
        values = np.array([column.values[i] for i in range(column.n_values)])
        found.append((values, column.least_values != NULL))
    return found


def _search(const Real[:] values, const double[::1] padded, int n_edges, BinNumber[::1] bins):
    cdef Py_ssize_t n = values.shape[0], start = 0, step, i
    cdef Py_ssize_t found[LANES]
    cdef double cells[LANES]
    with nogil:
        while start < n:
            for i in range(LANES):
                found[i], cells[i] = 0, values[min(start + i, n - 1)]
            step = padded.shape[0] // 2
            while step:
                for i in range(LANES):
                    found[i] += step * (padded[found[i] + step - 1] < cells[i])
                step //= 2
            for i in range(min(<Py_ssize_t>LANES, n - start)):
                bins[start + i] = found[i] if cells[i] == cells[i] else n_edges + 1
            start += LANES


def find_bins(values, edges):
    """Return the number of its column's edges that lie below each value. Missing values have the last bin.

    A sparse table gives a CSR array, with the bins of its stored values.
    """
    dtype = np.min_scalar_type(max(map(len, edges)) + 1)
    padded = [np.append(own, [np.inf] * (2 ** len(own).bit_length() - len(own))) for own in edges]
    if issparse(values):
        values = values.tocsc(copy=True)
        bins = np.empty(values.nnz, dtype)
        for at in np.flatnonzero(np.diff(values.indptr)):
            stored = slice(values.indptr[at], values.indptr[at + 1])
            _search(values.data[stored], padded[at], len(edges[at]), bins[stored])
        values.data = bins
        return values.tocsr()
    bins = np.empty(values.shape, dtype, "F")
    for start in range(0, len(values), BINNED_ROWS):
        rows = slice(start, start + BINNED_ROWS)
        for at, own in enumerate(edges):
            _search(values[rows, at], padded[at], len(own), bins[rows, at])
    return bins


cdef class BinnedTable(RankedTable):
    """A table of what `find_bins` gave. Its thresholds are the edges, and it keeps no value of any row."""

    def __init__(self, bins, edges, n_levels=None):
        self.columns = <Column*>calloc(len(edges), sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        self.n_rows, self.n_columns = self.matrix.n_rows, self.matrix.n_columns = bins.shape[0], len(edges)
        self.n_variants, self.further_effects, self.source = 1, (), []
        bins = bins.tocsc() if issparse(bins) else bins
        cdef Column* column
        for at, own in enumerate(edges):
            column = &self.columns[at]
            column.n_values, column.is_sparse = len(own) + 1, issparse(bins)
            column.rank_bytes = 1 + (column.n_values > 255)
            column.n_levels = 0 if n_levels is None else n_levels[at]
            if column.is_sparse:
                stored = slice(bins.indptr[at], bins.indptr[at + 1])
                ranks = np.append(bins.data[stored], (own < 0).sum())  # The last is the bin of zero.
                column.n_stored = len(ranks) - 1
                column.stored_rows = <uint32_t*>self.keep(bins.indices[stored], np.uint32)
            else:
                ranks = bins[:, at]
            column.ranks = self.keep(ranks, f"u{column.rank_bytes}")
            # A bin reaches from one edge to the next. A category's edges are its codes.
            bounds = np.concatenate([[-np.inf], own, [len(own) if column.n_levels else np.inf]])
            column.least_values = <double*>self.keep(bounds, np.float64)
            column.values = column.least_values + 1

    cdef void* keep(self, array, dtype) except NULL:
        copy = np.zeros(len(array) + PADDING, dtype)
        copy[:len(array)] = array
        cdef unsigned char[::1] raw = copy.view(np.uint8)
        self.source.append(copy)
        return &raw[0]

    cdef RankedTable rank_effects(self, effects, int n_threads, max_bins):
        edges = []
        for effect in effects:
            used = np.union1d(effect.level_places[effect.level_places != UNSEEN], effect.unseen_place)
            n_bins = min(len(used), max_bins)
            edges.append(used[np.arange(1, n_bins) * len(used) // n_bins - 1].astype(np.float64))
        places = np.array([effect.row_places for effect in effects], np.float32).T
        return BinnedTable(find_bins(places, edges), edges)

    def __dealloc__(self):
        self.n_columns = 0  # the columns' values belong to `source`


cdef int fetch(void* leader, int node) noexcept with gil:
    try:
        (<Leader>leader).copy_histogram(node)
    except BaseException as error:
        return (<Leader>leader).fail(error)
    return 0


cdef class Leader(HistogramBooster):
    """Grows the tree that one machine would, through `rows`, which speaks for all the followers.

    Its own table is one row that stands for theirs, so `grow` takes the sums of what they `measure`.
    `heaviest` is the unit of their weights, or None if they have none.
    """

    cdef object rows
    cdef int most_splits
    cdef dict histograms  # by node, until it is searched

    def __init__(self, RankedTable table, heaviest, rules, Py_ssize_t n_all_rows, rows):
        # With bags, every threshold lies between two bins, which is how followers route all their rows.
        super().__init__(table, heaviest and np.array([heaviest]), rules, Bags(1, False), 1, n_all_rows)
        self.most_splits = (self.owner.config.max_leaves or 2**31) - 1
        self.owner.config.weights = &ONE if heaviest else NULL
        self.loop.fetch, self.loop.leader, self.rows = fetch, <void*>self, rows

    cdef int fail(self, error) noexcept:
        (<Watcher>self.grower.watch.owner).error = error
        return -1

    cdef int add_up_root(self, Bin* total) noexcept nogil:
        open_slice(&self.loop, 0, 0)
        with gil:
            try:
                self.rows.open_tree((self.loop.scales[0], self.loop.scales[1]))
                self.histograms = {0: self.rows.fill([0])[0]}
                total.gradient, total.rest = self.histograms[0][self.layout.n_bins]
            except BaseException as error:
                return self.fail(error)
        return 0

    cdef int weigh_leaves(self) noexcept nogil:
        if self.owner.config.weights == NULL:
            return HistogramBooster.weigh_leaves(self)
        with gil:
            try:
                leaves = list(self.leaves())
                for node, weight in zip(leaves, self.rows.weigh(leaves)):
                    nodes_of(&self.grower)[node].weight = weight
            except BaseException as error:
                return self.fail(error)
        return 0

    cdef int split_leaves(self) noexcept nogil:
        with gil:
            try:
                self.split_in_waves()
            except BaseException as error:
                return self.fail(error)
        return 0

    cdef split_in_waves(self):
        while wave := [node for node in self.best_first(SPLITS_BELOW) if not self.node(node).child]:
            self.split_wave(wave[:max(REPLY_BYTES // (sizeof(Bin) * (self.layout.n_bins + 1)), 1)])
        for node in set(range(self.grower.nodes.size)).difference(self.best_first(0)):
            self.node(node).child = 0

    cdef int prune(self) noexcept nogil:
        return drop_cut_off_nodes(&self.grower)

    cdef BuildNode* node(self, int index) noexcept:
        return &nodes_of(&self.grower)[index]

    cdef list best_first(self, int n_below):
        """Return the nodes that the best-first order splits, if each leaf leads to `n_below` more splits."""
        cdef const Candidate* candidates = candidates_of(&self.loop)
        taken, waiting, n_left = [], [(-candidates[0].gain, 0)], self.most_splits
        while waiting and waiting[0][0] and n_left > 0:
            taken.append(heapq.heappop(waiting)[1])
            left = self.node(taken[len(taken) - 1]).child
            n_left -= 1 if left else 1 + n_below
            for child in (left, left + 1) if left else ():
                heapq.heappush(waiting, (-candidates[child].gain, child))
        return taken

    cdef split_wave(self, list wave):
        cdef const Candidate* node
        # If the wave is only the tree's last split, its children need no search. Others have no limit.
        self.owner.config.max_leaves = wave == self.best_first(0)[self.most_splits - 1:]
        smaller = []
        for place, index in enumerate(wave):
            node, left = &candidates_of(&self.loop)[index], self.grower.nodes.size + 2 * place
            self.rows.split(self.describe_split(index, left))
            if node.depth + 1 < self.owner.config.max_depth and not self.owner.config.max_leaves:
                is_right = 2 * count_of(&self.loop, node.cut.left) > count_of(&self.loop, node.total)
                smaller.append(left + is_right)
        self.histograms = dict(zip(smaller, self.rows.fill(smaller))) if smaller else {}
        for index in wave:
            if split(&self.loop, index):
                raise (<Watcher>self.grower.watch.owner).error or MemoryError
        self.owner.config.max_leaves = 0

    cdef copy_histogram(self, int node):
        if node not in self.histograms:  # Its parent's was dropped to save memory.
            self.histograms[node] = self.rows.fill([node])[0]
        cdef const int64_t[:, ::1] bins = self.histograms[node]
        memcpy(candidates_of(&self.loop)[node].bins, &bins[0, 0], self.layout.n_bins * sizeof(Bin))

    cdef tuple describe_split(self, int node, int left):
        cdef const Cut* cut = &candidates_of(&self.loop)[node].cut
        cdef const int* places = self.grower.orderings[cut.feature.position].places
        cdef int n_places = self.owner.config.columns[cut.feature.position].n_values + 1
        order = (<char*>places)[:n_places * sizeof(int)] if places else b""
        return node, left, cut.feature.position, cut.lower, cut.missing_left, order

    def leaves(self):
        """Return the followers' number for each leaf of the last tree, which it had while the tree grew."""
        nodes = range(self.grower.nodes.size)
        return {at: self.node(at).lower_row for at in nodes if not self.node(at).child}

    def splits(self):
        """Return the last tree's splits, parents first, with sides for the bins that its bag lacked too."""
        return [
            self.describe_split(self.node(at).lower_row, self.node(self.node(at).child).lower_row)
            for at in range(self.grower.nodes.size)
            if self.node(at).child
        ]


cdef class Follower(HistogramBooster):
    """Some of a leader's rows, on one thread. `weights` are in the leader's unit.

    A node's rows are in `part` 0 if they are in the tree's bag, and otherwise in part 1.
    """

    def __init__(self, RankedTable table, weights, rules, bags, Py_ssize_t n_all_rows):
        super().__init__(table, None, rules, bags, 1, n_all_rows)
        if weights is not None:
            self.owner.config.weights = <const double*>self.owner.keep(weights, np.float64)

    def measure(self, double[:, ::1] derivatives, bint is_curved):
        """Return the weighted sums of the gradients' sizes and of the Hessians."""
        self.prepare(derivatives, is_curved)
        with nogil:
            measure_blocks(&self.loop, 0, 0)
        cdef Py_ssize_t n_blocks = (self.n_rows - 1) // BLOCK_ROWS + 1
        return np.asarray(<double[:n_blocks, :2]>self.loop.sizes).sum(axis=0)

    def open_tree(self, double[:, ::1] derivatives, bint is_curved, size_t variant, scales, bag_seed):
        """Round the derivatives in place, which must stay alive, and give the root all the rows."""
        self.use_variant(variant)
        self.prepare(derivatives, is_curved)
        self.loop.scales, self.loop.bag_seed = scales, bag_seed
        self.grower.nodes.size = self.loop.candidates.size = self.parts.size = 0
        if add_nodes(&self.loop, 1):
            raise MemoryError
        with nogil:
            open_slice(&self.loop, 0, 0)

    def split(self, described, int part=0):
        """Partition a node's rows by one of the leader's splits."""
        cdef int node, left
        cdef Feature feature
        cdef bytes order
        node, left, feature.position, lower, missing_left, order = described
        if left + 2 > self.grower.nodes.size and add_nodes(&self.loop, left + 2 - self.grower.nodes.size):
            raise MemoryError
        if order:
            memcpy(self.grower.orderings[feature.position].places, <char*>order, len(order))
        cdef Cut* cut = &candidates_of(&self.loop)[node].cut
        cut.feature, cut.lower, cut.missing_left = &feature, lower, missing_left
        nodes_of(&self.grower)[node].child = left
        with nogil:
            partition_slice(&self.loop, node, part)

    @property
    def n_bins(self):
        """The length of a histogram, whose last bin is the root's total."""
        return self.layout.n_bins + 1

    def fill(self, int node, int64_t[:, ::1] histogram):
        """Add a node's rows to a histogram."""
        cdef Bin* bins = <Bin*>&histogram[0, 0]
        cdef Watcher watcher = Watcher()
        self.grower.watch = &watcher.watch
        add_bin(&bins[self.layout.n_bins], self.loop.totals)
        with nogil:
            fill_slice(&self.loop, node, 0, 1, bins)

    def weigh(self, int node):
        """Return the weight of a node's rows that are in the bag."""
        nodes_of(&self.grower)[node].lower_row = node
        return self.sum_of(node, NULL)

    def add_steps(self, scores, steps):
        """Add to each row's score the step of its leaf, from a dict. The leader dropped any splits below."""
        cdef BuildNode* nodes = nodes_of(&self.grower)
        for at in range(self.grower.nodes.size):
            nodes[at].child, nodes[at].lower_row = at not in steps, at
        self.add_to(scores, np.array([steps.get(at, 0.0) for at in range(self.grower.nodes.size)]), 1)
