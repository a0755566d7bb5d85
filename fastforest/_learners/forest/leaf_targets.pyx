"""The training targets in each leaf, and the quantiles of those around the leaves that a row reaches."""

import numpy as np

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport calloc, free

from fastforest._engine.data.sort cimport key_of, make_item, sort_items
from fastforest._engine.data.types cimport Item, prefetch
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop, take_next
from fastforest._engine.predict.leaf_samples cimport NodeSpan, TreeSamples, point_at


cdef enum:
    # Rows that a thread takes at a time: few, since a row with large leaves is a long task.
    ROWS_AT_ONCE = 8
    # Below this many targets to weigh, starting a thread costs more than it saves.
    ENTRIES_PER_THREAD = 4096
    # Looking for Ctrl-C reads the clock, so it waits for this many targets.
    ENTRIES_PER_POLL = 1 << 16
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
    Py_ssize_t n_rows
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
    int64_t next_row
    Watch* watch


# One thread's distribution for one row. `masses` is all zeros between rows.
cdef struct Mixture:
    double* masses  # by id
    Item* items  # the ids that have any mass, and as much room again to sort them in
    Py_ssize_t n_items
    Py_ssize_t since_poll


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
    mixture.since_poll += n_entries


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
        if mixture.since_poll >= ENTRIES_PER_POLL:
            mixture.since_poll = 0
            if should_stop(query.watch, thread):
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
    mixture.n_items = 0


cdef int answer_rows(Query* query, Mixture* mixture, int thread) noexcept nogil:
    cdef Py_ssize_t row, start = take_next(&query.next_row, ROWS_AT_ONCE)
    while start < query.n_rows:
        for row in range(start, min(start + ROWS_AT_ONCE, query.n_rows)):
            if mix_leaves(query, row, mixture, thread):
                return -1
            read_quantiles(query, mixture, query.answers + row * query.n_quantiles)
        start = take_next(&query.next_row, ROWS_AT_ONCE)
    return 0


cdef int work_on_query(void* context, int _index, int thread) noexcept nogil:
    cdef Query* query = <Query*>context
    cdef Mixture mixture = Mixture(
        masses=<double*>calloc(query.n_values, sizeof(double)),
        items=<Item*>calloc(query.n_values, 2 * sizeof(Item)),
        n_items=0,
        since_poll=0,
    )
    cdef int status = answer_rows(query, &mixture, thread) if mixture.masses and mixture.items else -1
    free(mixture.masses)
    free(mixture.items)
    return status


@cython.final
cdef class LeafTargets:
    """The targets in each leaf of some trees. The arrays are frozen.

    `values` and `weights` are the distinct pairs of a target and a row's weight, in ascending order.
    `lists` has what `leaf_samples` gives for each tree.
    """

    cdef readonly object values, weights
    cdef readonly tuple lists
    cdef const unsigned char[::1] trees
    cdef double entries_per_row  # roughly

    def __cinit__(self, values, weights, lists):
        self.values, self.weights, self.lists = values, weights, tuple(lists)
        if not self.lists or len(values) != len(weights):
            raise ValueError("The kept targets need a tree, and a weight each.")
        for spans, entries in self.lists:
            if entries.max() >= len(values):
                raise ValueError("The kept targets are damaged: a leaf lists one that is absent.")
            spans.flags.writeable = entries.flags.writeable = False
            self.entries_per_row += 2.0 * len(entries) / len(spans)
        self.trees = point_at(self.lists)

    def __reduce__(self):
        return LeafTargets, (self.values, self.weights, self.lists)

    def quantiles(self, ensemble, X, const double[::1] quantiles, pools, int n_threads):
        """Return each row's quantiles, which must be in ascending order, given the trees that were listed."""
        cdef const TreeSamples* trees = <const TreeSamples*>&self.trees[0]
        cdef Py_ssize_t t, n_trees = len(self.lists)
        if len(ensemble.trees) != n_trees:
            raise ValueError("The kept targets are those of other trees.")
        for t, tree in enumerate(ensemble.trees):
            if tree.n_nodes != trees[t].n_nodes:
                raise ValueError("The kept targets are those of other trees.")
        result = np.empty((X.shape[0], quantiles.shape[0]))
        if not result.size:
            return result
        cdef const Py_ssize_t[:, ::1] leaves = ensemble.apply(X, n_threads)
        cdef const double[::1] values = self.values, weights = self.weights
        cdef double[:, ::1] answers = result
        cdef Watcher watcher = Watcher()
        cdef Query query = Query(
            trees=trees, leaves=&leaves[0, 0], n_trees=n_trees, n_rows=leaves.shape[0],
            values=&values[0], weights=&weights[0], n_values=values.shape[0], pool_rows=pools.least_rows,
            tail_rows=pools.tail_rows, most_rows=pools.most_rows,
            tail_vote=pools.tail_share * n_trees / ((n_trees - 1) // TAIL_STRIDE + 1),
            all_votes=(1 + pools.tail_share) * n_trees, quantiles=&quantiles[0],
            n_quantiles=quantiles.shape[0], answers=&answers[0, 0], next_row=0, watch=&watcher.watch,
        )
        cdef double entries_per_row = max(self.entries_per_row, <double>query.pool_rows * n_trees)
        cdef double most_threads = query.n_rows * min(entries_per_row / ENTRIES_PER_THREAD, 1.0)
        n_threads = count_threads(n_threads, <Py_ssize_t>most_threads)
        watcher.run(work_on_query, &query, n_threads, n_threads)
        return result
