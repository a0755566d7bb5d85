"""The training targets in each leaf, and the quantiles of those around the leaves that a row reaches."""

import numpy as np

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint32_t

from fastforest._engine.data.sort cimport key_of, make_item, sort_items
from fastforest._engine.data.types cimport Item, prefetch
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.predict.leaf_samples cimport NodeSpan, TreeSamples, point_at


cdef enum:
    # Below this many targets to weigh, starting a thread costs more than it saves.
    ENTRIES_PER_THREAD = 4096
    # Looking for Ctrl-C reads the clock, so within a row it waits for a leaf of this many targets.
    WATCHED_ENTRIES = 1 << 12
    # One tree in this many gives the tails a vote. More would cost time and change little.
    TAIL_STRIDE = 8
    # A leaf of this many rows has tails of its own.
    LARGE_LEAF = 32

# A share within this fraction of a quantile has reached it. Otherwise rounding would say whether 5 of 100
# equal shares make 0.05.
cdef double ROUNDING = 1e-10


cdef struct Query:
    const TreeSamples* trees
    const Py_ssize_t* leaves
    Py_ssize_t n_trees
    const double* values
    const double* weights
    Py_ssize_t n_values
    uint32_t pool_rows
    uint32_t tail_rows
    uint32_t most_rows
    double tail_vote  # of a tree that has one
    double all_votes
    const double* quantiles
    Py_ssize_t n_quantiles
    double* answers
    double* masses  # masses, items: the room for each thread's `Mixture`
    Item* items
    Watch* watch


# One thread's distribution for one row. `masses` is all zeros between rows.
cdef struct Mixture:
    double* masses  # by id
    Item* items  # the ids that have any mass, and as much room again to sort them in
    Py_ssize_t n_items


cdef inline NodeSpan pool_of(const TreeSamples* tree, Py_ssize_t leaf, uint32_t n_rows) noexcept nogil:
    """Return a leaf's rows or, if they are too few, the nearest `n_rows` in the first node above with enough.

    All of that node's would be too many where a small leaf was cut from a large node.
    """
    cdef NodeSpan own = tree.spans[leaf], above = own
    cdef Py_ssize_t node = leaf
    cdef int64_t start
    while above.stop - above.start < n_rows and node:
        node = above.parent
        above = tree.spans[node]
    if node != leaf and above.stop - above.start > n_rows:
        # Where the leaf cannot be in the middle, nodes take turns, so that neither side is favoured.
        start = (<int64_t>own.start + own.stop - n_rows + (own.parent >> 1 & 1)) // 2
        above.start = min(max(start, <int64_t>above.start), <int64_t>(above.stop - n_rows))
        above.stop = above.start + n_rows
    return above


cdef inline NodeSpan part_of(NodeSpan pool, uint32_t most_rows, uint32_t row) noexcept nogil:
    """Return a stretch of a pool that is too large, and another for each row."""
    if pool.stop - pool.start > most_rows:
        pool.start += row * <uint32_t>2654435761U % (pool.stop - pool.start - most_rows + 1)
        pool.stop = pool.start + most_rows
    return pool


cdef inline void add_vote(
    const Query* query, const TreeSamples* tree, NodeSpan pool, double vote, Mixture* mixture
) noexcept nogil:
    """Share a vote among a pool's targets, by their weights."""
    cdef const uint32_t* entries = tree.entries + pool.start
    cdef Py_ssize_t i, n_entries = pool.stop - pool.start
    cdef double total = 0
    for i in range(n_entries):
        total += query.weights[entries[i]]
    for i in range(n_entries):
        mixture.items[mixture.n_items] = make_item(entries[i], 0)
        mixture.n_items += mixture.masses[entries[i]] == 0
        # A share that vanished would have its id listed twice.
        mixture.masses[entries[i]] += max(query.weights[entries[i]] / total * vote, DBL_MIN)


cdef inline int mix_leaves(const Query* query, Py_ssize_t row, Mixture* mixture, int thread) noexcept nogil:
    cdef const Py_ssize_t* leaves = query.leaves + row * query.n_trees
    cdef const TreeSamples* tree
    cdef NodeSpan pool
    cdef Py_ssize_t t
    # A loop with no branch lets the trees' cache misses overlap.
    for t in range(query.n_trees):
        prefetch(query.trees[t].entries + query.trees[t].spans[leaves[t]].start)
    for t in range(query.n_trees):
        tree = &query.trees[t]
        pool = part_of(pool_of(tree, leaves[t], query.pool_rows), query.most_rows, row)
        add_vote(query, tree, pool, 1, mixture)
        if query.tail_vote and t % TAIL_STRIDE == 0:
            if tree.spans[leaves[t]].stop - tree.spans[leaves[t]].start < LARGE_LEAF:
                pool = pool_of(tree, leaves[t], query.tail_rows)
            add_vote(query, tree, pool, query.tail_vote, mixture)
        if pool.stop - pool.start >= WATCHED_ENTRIES and should_stop(query.watch, thread):
            return -1
    return 0


cdef inline void read_quantiles(const Query* query, Mixture* mixture, double* answers) noexcept nogil:
    """Give each quantile the least target at which the distribution reaches it, and empty the mixture."""
    cdef Py_ssize_t n = mixture.n_items, i = 0, column
    cdef const Item* items = sort_items(mixture.items, mixture.items + n, n, query.n_values - 1)
    cdef double below = 0, wanted
    for column in range(query.n_quantiles):
        if query.quantiles[column] == 1:
            i = n - 1  # however light the greatest target is
        wanted = query.quantiles[column] * query.all_votes * (1 - ROUNDING)
        while i < n - 1 and below + mixture.masses[key_of(items[i])] < wanted:
            below += mixture.masses[key_of(items[i])]
            i += 1
        answers[column] = query.values[key_of(items[i])] if n else NAN
    for i in range(n):
        mixture.masses[key_of(items[i])] = 0


cdef int answer_row(void* context, int row, int thread) noexcept nogil:
    cdef const Query* query = <Query*>context
    cdef Py_ssize_t start = thread * query.n_values
    cdef Mixture mixture = Mixture(masses=query.masses + start, items=query.items + 2 * start, n_items=0)
    if mix_leaves(query, row, &mixture, thread):
        return -1
    read_quantiles(query, &mixture, query.answers + row * query.n_quantiles)
    return 0


@cython.final
cdef class LeafTargets:
    """The targets in each leaf of some trees.

    `values` and `weights` are the distinct pairs of a target and a row's weight, in ascending order.
    `lists` has what `leaf_samples` gives for each tree.
    """

    cdef readonly object values, weights
    cdef readonly tuple lists
    cdef const unsigned char[::1] trees
    cdef double entries_per_row  # roughly

    def __cinit__(self, values, weights, lists):
        self.values, self.weights, self.lists = values, weights, tuple(lists)
        for spans, entries in self.lists:
            if entries.max() >= len(values):
                raise ValueError("The kept targets are damaged: a leaf lists one that is absent.")
            self.entries_per_row += 2.0 * len(entries) / len(spans)
        self.trees = point_at(self.lists)

    def __reduce__(self):
        return LeafTargets, (self.values, self.weights, self.lists)

    def quantiles(self, ensemble, X, const double[::1] quantiles, pools, int n_threads):
        """Return each row's quantiles, which must be in ascending order, given the trees that were listed."""
        result = np.empty((X.shape[0], quantiles.shape[0]))
        if not result.size:
            return result
        cdef const Py_ssize_t[:, ::1] leaves = ensemble.apply(X, n_threads)
        cdef const double[::1] values = self.values, weights = self.weights
        cdef Py_ssize_t n_trees = len(self.lists)
        cdef double thread_share = max(self.entries_per_row, pools.least_rows * n_trees) / ENTRIES_PER_THREAD
        n_threads = count_threads(n_threads, <Py_ssize_t>(leaves.shape[0] * min(thread_share, 1.0)))
        cdef double[:, ::1] answers = result, masses = np.zeros((n_threads, len(values)))
        cdef Item[:, ::1] items = np.empty((n_threads, 2 * len(values)), np.uint64)
        cdef Watcher watcher = Watcher()
        cdef Query query = Query(
            trees=<const TreeSamples*>&self.trees[0], leaves=&leaves[0, 0], n_trees=n_trees,
            values=&values[0], weights=&weights[0], n_values=values.shape[0], pool_rows=pools.least_rows,
            tail_rows=pools.tail_rows, most_rows=pools.most_rows,
            tail_vote=pools.tail_share * n_trees / ((n_trees - 1) // TAIL_STRIDE + 1),
            all_votes=(1 + pools.tail_share) * n_trees, quantiles=&quantiles[0],
            n_quantiles=quantiles.shape[0], answers=&answers[0, 0], masses=&masses[0, 0], items=&items[0, 0],
            watch=&watcher.watch,
        )
        watcher.run(answer_row, &query, leaves.shape[0], n_threads)
        return result
