"""The training targets in each leaf, and the quantiles of those around the leaves that a row reaches."""

import numpy as np

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport calloc, free

from fastforest._engine.nodes cimport NODES, Node
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop, take_next
from fastforest._engine.tree cimport Tree
from fastforest._engine.data.pages cimport prefetch
from fastforest._engine.data.sort cimport key_of, make_item, sort_items
from fastforest._engine.data.types cimport Item, Row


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


# A node has the targets whose places are entries[start:stop]. Leaves lie there from left to right.
cdef struct Span:
    uint32_t start
    uint32_t stop
    uint32_t parent


cdef struct Lists:
    Span* spans  # by node
    uint32_t* entries
    Py_ssize_t n_nodes


cdef struct Listing:
    Lists* trees
    const Node** nodes  # by tree
    const Py_ssize_t* leaves  # by row, then by tree
    Py_ssize_t n_trees
    const Row* rows
    const uint32_t* places
    Py_ssize_t n_kept


cdef struct Query:
    const Lists* trees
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
    double* masses  # by place
    Item* items  # the places that have any mass, and as much room again to sort them in
    Py_ssize_t n_items
    Py_ssize_t since_poll


cdef int list_tree(void* context, int index, int _thread) noexcept nogil:
    """A counting sort of the rows by leaf. The spans start as zeros."""
    cdef const Listing* job = <Listing*>context
    cdef Lists tree = job.trees[index]
    cdef const Node* nodes = job.nodes[index]
    cdef const Py_ssize_t* leaves = job.leaves + index
    cdef Span* spans = tree.spans
    cdef Py_ssize_t i, left, leaf
    # `stop` is first a node's count, and then a leaf's next free entry.
    for i in range(job.n_kept):
        spans[leaves[job.rows[i] * job.n_trees]].stop += 1
    for i in range(tree.n_nodes - 1, -1, -1):
        if nodes[i].child:
            left = i + nodes[i].child
            spans[i].stop = spans[left].stop + spans[left + 1].stop
    for i in range(tree.n_nodes):
        if nodes[i].child:
            left = i + nodes[i].child
            spans[left].start, spans[left + 1].start = spans[i].start, spans[i].start + spans[left].stop
            spans[left].parent = spans[left + 1].parent = i
            spans[i].stop += spans[i].start
        else:
            spans[i].stop = spans[i].start
    for i in range(job.n_kept):
        leaf = leaves[job.rows[i] * job.n_trees]
        tree.entries[spans[leaf].stop] = job.places[i]
        spans[leaf].stop += 1
    return 0


cdef object point_at(lists):
    """Return an array of `Lists` structs, which the caller must not let outlive `lists`."""
    cdef const uint32_t[:, ::1] spans
    cdef const uint32_t[::1] entries
    cdef unsigned char[::1] raw = np.empty(len(lists) * sizeof(Lists), np.uint8)
    cdef Py_ssize_t i
    for i, (spans, entries) in enumerate(lists):
        (<Lists*>&raw[0])[i] = Lists(<Span*>&spans[0, 0], <uint32_t*>&entries[0], spans.shape[0])
    return raw


def list_by_leaf(
    trees, const Py_ssize_t[:, ::1] leaves, const Row[::1] rows, const uint32_t[::1] places, int n_threads
):
    """Return each tree's `(spans, entries)`, for these rows of `leaves`, whose targets have these places."""
    if not 0 < rows.shape[0] == places.shape[0] or np.max(rows) >= leaves.shape[0]:
        raise ValueError("Each kept row must be in the table, and have a target.")
    if len(trees) != leaves.shape[1] or any(tree.n_nodes != 2 * tree.n_leaves - 1 for tree in trees):
        raise ValueError("Targets can only be kept in binary trees, with a leaf for each.")
    lists = [(np.zeros((tree.n_nodes, 3), np.uint32), np.empty_like(places)) for tree in trees]
    cdef unsigned char[::1] raw = point_at(lists)
    cdef size_t[::1] nodes = np.empty(len(trees), np.uintp)
    cdef Py_ssize_t i
    for i, tree in enumerate(trees):
        nodes[i] = <size_t>(<Tree?>tree).data.arrays[<int>NODES].data
    cdef Listing job = Listing(
        trees=<Lists*>&raw[0], nodes=<const Node**>&nodes[0], leaves=&leaves[0, 0], n_trees=len(lists),
        rows=&rows[0], places=&places[0], n_kept=rows.shape[0],
    )
    n_threads = count_threads(n_threads, min(job.n_trees, job.n_trees * job.n_kept // ENTRIES_PER_THREAD))
    Watcher().run(list_tree, &job, job.n_trees, n_threads)
    return lists


cdef inline Span pool_of(const Lists* tree, Py_ssize_t leaf, uint32_t n_rows) noexcept nogil:
    """Return a leaf's rows or, if they are too few, the nearest `n_rows` in the first node above with enough.

    All of that node's would be too many where a small leaf was cut from a large node.
    """
    cdef Span own = tree.spans[leaf], above = own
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


cdef inline Span part_of(Span pool, uint32_t most_rows, uint32_t row) noexcept nogil:
    """Return a stretch of a pool that is too large, and another for each row."""
    if pool.stop - pool.start > most_rows:
        pool.start += row * <uint32_t>2654435761U % (pool.stop - pool.start - most_rows + 1)
        pool.stop = pool.start + most_rows
    return pool


cdef inline void add_vote(
    const Query* query, const Lists* tree, Span pool, double vote, Mixture* mixture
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
        # A share that vanished would have its place listed twice.
        mixture.masses[entries[i]] += max(query.weights[entries[i]] / total * vote, DBL_MIN)
    mixture.since_poll += n_entries


cdef inline int mix_leaves(const Query* query, Py_ssize_t row, Mixture* mixture, int thread) noexcept nogil:
    cdef const Py_ssize_t* leaves = query.leaves + row * query.n_trees
    cdef const Lists* tree
    cdef Span pool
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
    `lists` has what `list_by_leaf` gives for each tree.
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
        cdef const Lists* trees = <const Lists*>&self.trees[0]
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
