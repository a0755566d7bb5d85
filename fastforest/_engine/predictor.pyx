"""Rows walked down trees.

Hundreds of walkers each take one step in turn. No step depends on the one before or branches on a
comparison, so the processor overlaps their cache misses. The walkers are many rows in one tree, or
a few rows in many trees.
"""

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport calloc, free, malloc

from fastforest._engine.blend cimport blend_from
from fastforest._engine.matrix cimport Matrix, Real, read_entry, view_matrix
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, NODES, TESTS, Node, TreeData, add_values
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.level_tests cimport UNSEEN, special_branch
from fastforest._engine.tree cimport Tree
from fastforest._kernels.pages cimport prefetch


cdef extern from "<math.h>" nogil:
    bint isunordered(double, double)


cdef enum:
    # Enough walkers to hide a miss, and few enough to stay in the L1 cache.
    N_WALKERS = 512
    # Walkers that have arrived mark time, and are dropped after this many steps.
    STEPS_PER_ROUND = 4
    # A task takes this much of the table through every tree: more reuses each tree better, but leaves the L2
    # cache.
    CHUNK_BYTES = 1 << 19
    # The rows of a sparse table are spread out in this much memory, a chunk at a time.
    SPREAD_BYTES = 1 << 23
    # Below this many walks, starting a thread costs more than it saves.
    WALKS_PER_THREAD = 4096


cdef struct Walkers:
    const Node* nodes[N_WALKERS]
    const char* rows[N_WALKERS]
    int slots[N_WALKERS]
    int n


cdef struct Job:
    Matrix X
    const TreeData** trees
    Py_ssize_t n_trees
    Py_ssize_t chunk_rows
    Watch* watch
    double** spread  # each thread's chunk of a sparse table
    const uint8_t* skip  # a bit for each tree and row, or NULL
    double* sums  # one of these two is NULL
    Py_ssize_t* leaf_ids


# Some rows in some trees. Slots go through the rows of one tree after another.
cdef struct Tile:
    Py_ssize_t first_tree
    Py_ssize_t n_trees
    Py_ssize_t first_row
    Py_ssize_t n_rows
    Matrix X  # from the first row on
    const Node* leaves[N_WALKERS]
    const Node* held_at[N_WALKERS]  # where the leaf is HELD
    const uint32_t* tests[N_WALKERS]


# The leaf of a row that takes no single branch at some node.
cdef Node HELD


cdef inline const Node* root_of(const TreeData* tree) noexcept nogil:
    return <const Node*>tree.arrays[<int>NODES].data


cdef inline void start_walkers(const Job* job, Tile* tile, Walkers* walkers) noexcept nogil:
    cdef int n = 0, slot = 0
    cdef Py_ssize_t tree, row, mask_bytes = (job.X.n_rows + 7) // 8
    cdef Matrix X = tile.X
    cdef const uint8_t* skip = job.skip
    cdef const Node* root
    for tree in range(tile.first_tree, tile.first_tree + tile.n_trees):
        root = root_of(job.trees[tree])
        for row in range(tile.first_row, tile.first_row + tile.n_rows):
            walkers.nodes[n] = root
            walkers.rows[n] = X.data + (row - tile.first_row) * X.row_stride
            walkers.slots[n] = slot
            tile.leaves[slot] = NULL
            tile.tests[slot] = <uint32_t*>job.trees[tree].arrays[<int>TESTS].data
            n += skip == NULL or not (skip[tree * mask_bytes + (row >> 3)] >> (row & 7)) & 1
            slot += 1
    walkers.n = n


cdef inline void take_step(
    Walkers* walkers, Tile* tile, Py_ssize_t column_stride, Real _like
) noexcept nogil:
    cdef const Node* node
    cdef double x
    cdef size_t branch, test
    cdef Py_ssize_t i
    for i in range(walkers.n):
        node = walkers.nodes[i]
        test = node.test
        x = (<const Real*>(walkers.rows[i] + <Py_ssize_t>(test >> FLAG_BITS) * column_stride))[0]
        branch = (x > node.payload.threshold) & test & IS_INNER
        if isunordered(x, node.payload.threshold):
            branch = special_branch(node, tile.tests[walkers.slots[i]], x)
            if branch == UNSEEN:
                tile.held_at[walkers.slots[i]] = node
                node, branch = &HELD, 0
        walkers.nodes[i] = node + node.child + branch
        prefetch(walkers.nodes[i])


cdef inline void drop_arrived(Walkers* walkers, Tile* tile) noexcept nogil:
    cdef const Node* node
    cdef Py_ssize_t i, n_left = 0
    for i in range(walkers.n):
        node = tile.leaves[walkers.slots[i]] = walkers.nodes[i]
        walkers.nodes[n_left] = node
        walkers.rows[n_left] = walkers.rows[i]
        walkers.slots[n_left] = walkers.slots[i]
        n_left += node.test & IS_INNER
    walkers.n = n_left


cdef void walk(const Job* job, Tile* tile, Real like) noexcept nogil:
    cdef Walkers walkers
    cdef int _step
    start_walkers(job, tile, &walkers)
    while walkers.n:
        for _step in range(STEPS_PER_ROUND):
            if tile.X.column_stride == sizeof(Real):  # a constant stride needs no multiplication
                take_step(&walkers, tile, sizeof(Real), like)
            else:
                take_step(&walkers, tile, tile.X.column_stride, like)
        drop_arrived(&walkers, tile)


cdef inline int record(const Job* job, const Tile* tile) noexcept nogil:
    cdef const Node* node
    cdef TreeData tree
    cdef Py_ssize_t t, row, slot = -1
    for t in range(tile.first_tree, tile.first_tree + tile.n_trees):
        tree = job.trees[t][0]
        for row in range(tile.first_row, tile.first_row + tile.n_rows):
            slot += 1
            node = tile.held_at[slot] if tile.leaves[slot] == &HELD else tile.leaves[slot]
            if job.leaf_ids:
                job.leaf_ids[row * job.n_trees + t] = node - root_of(&tree)
            elif node and not node.child:
                add_values(&tree, node.payload, 1, job.sums + row * tree.width)
            elif node and blend_from(
                job.trees[t], node - root_of(&tree), &tile.X, row - tile.first_row,
                job.sums + row * tree.width
            ):
                return -1
    return 0


cdef int walk_rows(const Job* job, Matrix X, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
    """Take the rows that X starts with through the trees in order, so that sums do not depend on threads."""
    cdef Py_ssize_t trees_at_once = max(N_WALKERS // (stop - start), 1)
    cdef Tile tile
    tile.X = X
    tile.first_tree = 0
    while tile.first_tree < job.n_trees:
        tile.n_trees = min(trees_at_once, job.n_trees - tile.first_tree)
        tile.first_row = start
        while tile.first_row < stop:
            tile.n_rows = min(stop - tile.first_row, <Py_ssize_t>N_WALKERS)
            tile.X.data = X.data + (tile.first_row - start) * X.row_stride
            if X.is_double:
                walk(job, &tile, <double>0)
            else:
                walk(job, &tile, <float>0)
            if record(job, &tile) or should_stop(job.watch, thread):
                return -1
            tile.first_row += tile.n_rows
        tile.first_tree += tile.n_trees
    return 0


cdef void spread_rows(
    const Matrix* X, Py_ssize_t start, Py_ssize_t stop, double* cells, bint clear
) noexcept nogil:
    cdef Py_ssize_t row, entry
    for row in range(start, stop):
        for entry in range(X.starts[row], X.starts[row + 1]):
            cells[(row - start) * X.n_columns + X.places[entry]] = 0 if clear else read_entry(X, entry)


cdef int walk_chunk(void* context, int index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t start = index * job.chunk_rows, stop = min(start + job.chunk_rows, job.X.n_rows)
    cdef Matrix X = job.X
    if X.starts == NULL:
        X.data += start * X.row_stride
        return walk_rows(job, X, start, stop, thread)

    if job.spread[thread] == NULL:
        job.spread[thread] = <double*>calloc(job.chunk_rows * X.n_columns, sizeof(double))
        if job.spread[thread] == NULL:
            return -1
    X.data = <char*>job.spread[thread]
    X.is_double = True
    X.row_stride, X.column_stride = X.n_columns * sizeof(double), sizeof(double)
    spread_rows(&job.X, start, stop, job.spread[thread], False)
    cdef int status = walk_rows(job, X, start, stop, thread)
    spread_rows(&job.X, start, stop, job.spread[thread], True)
    return status


@cython.final
cdef class Ensemble:
    """Trees of one width, ready to predict."""

    cdef readonly tuple trees
    cdef const TreeData** data

    def __cinit__(self, trees):
        self.trees = tuple(trees)
        if not self.trees:
            raise ValueError("A model needs at least one tree.")
        self.data = <const TreeData**>malloc(len(self.trees) * sizeof(TreeData*))
        if self.data == NULL:
            raise MemoryError
        cdef Tree tree
        for index, tree in enumerate(self.trees):
            self.data[index] = &(<Tree?>tree).data
            if tree.data.width != self.data[0].width or tree.data.n_features != self.data[0].n_features:
                raise ValueError("The trees of one model must have the same features and outputs.")

    def __dealloc__(self):
        free(self.data)

    def __reduce__(self):
        return Ensemble, (self.trees,)

    cdef int run(self, Job* job, X, int n_threads) except -1:
        _kept = view_matrix(X, "csr", &job.X)
        if job.X.n_columns != self.data[0].n_features:
            raise ValueError(
                f"X has {job.X.n_columns} columns, but the trees take {self.data[0].n_features}."
            )
        if job.X.n_rows == 0:
            return 0
        cdef Watcher watcher = Watcher()
        job.trees = self.data
        job.n_trees = len(self.trees)
        job.watch = &watcher.watch

        cdef Py_ssize_t n_rows = job.X.n_rows
        n_threads = count_threads(n_threads, min(n_rows, n_rows * job.n_trees // WALKS_PER_THREAD))
        cdef Py_ssize_t row_bytes = job.X.n_columns * (8 if job.X.is_double else 4) + self.data[0].width * 8
        cdef Py_ssize_t most_rows = max(CHUNK_BYTES // row_bytes, <Py_ssize_t>N_WALKERS)
        if job.X.starts:
            most_rows = min(most_rows, SPREAD_BYTES // row_bytes + 1)
        cdef Py_ssize_t n_chunks = n_threads * ((n_rows - 1) // (n_threads * most_rows) + 1)
        job.chunk_rows = (n_rows - 1) // n_chunks + 1
        job.spread = <double**>calloc(n_threads, sizeof(double*))
        if job.spread == NULL:
            raise MemoryError
        try:
            return watcher.run(walk_chunk, job, (n_rows - 1) // job.chunk_rows + 1, n_threads)
        finally:
            for thread in range(n_threads):
                free(job.spread[thread])
            free(job.spread)

    def sum_leaves(self, X, int n_threads, const uint8_t[:, ::1] skip=None):
        """Return each row's leaf values, added over the trees whose bit in `skip` is not set."""
        result = np.zeros((X.shape[0], self.data[0].width))
        cdef double[:, ::1] sums = result
        cdef Job job
        job.sums = &sums[0, 0] if sums.shape[0] else NULL
        job.leaf_ids = NULL
        job.skip = NULL
        if skip is not None:
            if skip.shape[0] != len(self.trees) or skip.shape[1] != (X.shape[0] + 7) // 8:
                raise ValueError("skip needs a bit for each tree and row.")
            job.skip = &skip[0, 0]
        self.run(&job, X, n_threads)
        return result

    def apply(self, X, int n_threads):
        """Return each row's leaf in each tree, or the inner node where a missing value holds it up."""
        result = np.empty((X.shape[0], len(self.trees)), np.intp)
        cdef Py_ssize_t[:, ::1] leaf_ids = result
        cdef Job job
        job.sums = NULL
        job.leaf_ids = &leaf_ids[0, 0] if leaf_ids.shape[0] else NULL
        job.skip = NULL
        self.run(&job, X, n_threads)
        return result
