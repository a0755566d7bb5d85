"""The grow loop with its rows on other machines: a `Leader` chooses cuts, and `Follower`s add up histograms.

To save round trips, the leader splits a wave of leaves at once. At the end it keeps the splits that the
best-first order would have taken.
"""

import heapq

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.grow.booster cimport BLOCK_ROWS
from fastforest._engine.grow.growth cimport BuildNode, Segment, nodes_of
from fastforest._engine.grow.pruning cimport drop_cut_off_nodes
from fastforest._engine.histograms.booster cimport HistogramBooster
from fastforest._engine.histograms.kernels cimport Bin, add_bin
from fastforest._engine.histograms.layout cimport Feature
from fastforest._engine.histograms.leaves cimport add_nodes, split
from fastforest._engine.histograms.rounds cimport measure_blocks, open_slice
from fastforest._engine.histograms.slices cimport fill_slice, partition_slice
from fastforest._engine.histograms.state cimport Candidate, Cut, candidates_of, count_of, parts_of
from fastforest._engine.parallel cimport Watcher

from fastforest._engine.data.specs import Bags


cdef enum:
    # A round trip brings back no more histograms than fit this, or one.
    REPLY_BYTES = 1 << 22
    # A wave leaves room for so many splits below each of its leaves. With less, trees take fewer round trips,
    # but fill more histograms for nothing.
    SPLITS_BELOW = 2

cdef double ONE = 1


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
        super().__init__(table, heaviest and np.array([heaviest]), rules, Bags(1, replace=False), 1)
        self.expect_rows(n_all_rows)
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
        super().__init__(table, None, rules, bags, 1)
        self.expect_rows(n_all_rows)
        if weights is not None:
            self.owner.config.weights = <const double*>self.owner.keep(weights, np.float64)

    def measure(self, double[:, ::1] derivatives, bint is_curved):
        """Return the weighted sums of the gradients' sizes and of the Hessians."""
        self.check_length(derivatives.shape[0])
        self.prepare(derivatives, is_curved, 0)
        with nogil:
            measure_blocks(&self.loop, 0, 0)
        cdef Py_ssize_t n_blocks = (self.n_rows - 1) // BLOCK_ROWS + 1
        return np.asarray(<double[:n_blocks, :2]>self.loop.sizes).sum(axis=0)

    def open_tree(self, double[:, ::1] derivatives, bint is_curved, size_t variant, scales, bag_seed):
        """Round the derivatives in place, which must stay alive, and give the root all the rows."""
        self.check_length(derivatives.shape[0])
        variant %= self.table.n_variants
        self.owner.config.columns = self.table.columns + variant * self.table.n_columns
        self.prepare(derivatives, is_curved, variant)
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
        if histogram.shape[0] != self.n_bins:
            raise ValueError("The histogram is for other bins.")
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

    def add_steps(self, double[::1] scores, steps):
        """Add to each row's score the step of its leaf, from a dict."""
        self.check_length(scores.shape[0])
        cdef Py_ssize_t leaf, part, i
        cdef Segment rows
        cdef double step
        for leaf, step in steps.items():
            with nogil:
                for part in range(self.n_parts):
                    rows = parts_of(&self.loop, leaf)[part]
                    for i in range(rows.start, rows.stop):
                        scores[self.loop.rows[i]] += step
