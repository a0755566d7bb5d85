"""A table taken through an ensemble's trees, a chunk of rows to a task."""

import numpy as np

from fastforest._splitter import instructions_in_use

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from fastforest._engine.predict.fractional cimport blend_from
from fastforest._engine.predict.block_partition cimport MIN_FLOCK, Flock, Tier, drive_flock
from fastforest._engine.data.matrix cimport Matrix, Real, read_entry, view_matrix
from fastforest._engine.nodes cimport NODES, Node, TreeData, add_values
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.tree cimport Tree
from fastforest._engine.predict.interleaved cimport Stumble, Walker, Walkers, walk_to_ends
from fastforest._engine.data.pages cimport prefetch_all
from fastforest._engine.data.sort cimport bit_length
from fastforest._engine.data.types cimport PADDING


cdef enum:
    # Enough walkers to hide a cache miss. A chunk of fewer rows goes through several trees at once.
    MIN_WALKERS = 512
    # A task takes this much of the table through every tree: more reuses each tree better, but leaves the L2
    # cache.
    CHUNK_BYTES = 3 << 18
    MIN_CHUNK_ROWS = 128
    # What a row of a chunk needs besides its values and sums.
    BYTES_PER_WALK = 32
    # The rows of a sparse table are spread out in no more memory than this, a chunk at a time.
    SPREAD_BYTES = 1 << 23
    # Wide ones stay in the cache if there are only enough of them to make this many walkers.
    SPREAD_WALKERS = 32
    # Below this many walks, starting a thread costs more than it saves.
    WALKS_PER_THREAD = 4096
    # Flocks need a chunk to lie column by column. A tree repays the copying of this many columns.
    COLUMNS_PER_TREE = 4
    # Fetching memory in order beats waiting for it piecemeal, up to this many bytes for each walk through it.
    FETCHED_PER_WALK = 256


# One thread's memory.
cdef struct Scratch:
    void* block
    Walkers walkers
    Tier tiers[2]
    void* cells  # a chunk, spread out if the table is sparse, or else turned into columns


cdef struct Job:
    Matrix X
    const TreeData** trees
    Py_ssize_t n_trees
    Py_ssize_t chunk_rows
    bint copies_chunks
    bint use_avx2
    Watch* watch
    Scratch* scratches
    const uint8_t* skip  # a bit for each tree and row, or NULL
    double* sums  # one of these two is NULL
    Py_ssize_t* leaf_ids


cdef struct Chunk:
    Matrix X  # its rows alone
    Py_ssize_t first_row


cdef inline const Node* root_of(const TreeData* tree) noexcept nogil:
    return <const Node*>tree.arrays[<int>NODES].data


cdef inline bint is_wanted(const Job* job, Py_ssize_t tree, Py_ssize_t row) noexcept nogil:
    return job.skip == NULL or not (job.skip[tree * ((job.X.n_rows + 7) >> 3) + (row >> 3)] >> (row & 7)) & 1


cdef inline Py_ssize_t column_length(const Job* job) noexcept nogil:
    """Of a copied chunk: an odd number of cache lines, so that the columns do not share cache sets."""
    return job.chunk_rows // 16 * 16 + 16 | 16


cdef int open_scratch(const Job* job, Scratch* scratch) noexcept nogil:
    cdef size_t n_slots = max(job.chunk_rows, <Py_ssize_t>MIN_WALKERS) + 1
    cdef size_t n_flocks = 2 * job.chunk_rows // MIN_FLOCK + 1, n_rows = job.chunk_rows + PADDING
    cdef size_t n_cells = job.X.n_columns * (job.chunk_rows if job.X.starts else column_length(job))
    scratch.block = malloc(
        n_slots * (sizeof(Walker) + sizeof(Stumble) + sizeof(Node*))
        + 2 * n_flocks * sizeof(Flock) + 4 * n_rows * sizeof(uint32_t)
    )
    if job.X.starts:
        scratch.cells = calloc(n_cells, sizeof(double))
    elif job.copies_chunks:
        scratch.cells = malloc(n_cells * (sizeof(double) if job.X.is_double else sizeof(float)))
    if scratch.block == NULL or (scratch.cells == NULL and (job.X.starts or job.copies_chunks)):
        return -1
    scratch.walkers.walking = <Walker*>scratch.block
    scratch.walkers.stumbles = <Stumble*>(scratch.walkers.walking + n_slots)
    scratch.walkers.ends = <const Node**>(scratch.walkers.stumbles + n_slots)
    cdef Flock* flocks = <Flock*>(scratch.walkers.ends + n_slots)
    cdef uint32_t* rows = <uint32_t*>(flocks + 2 * n_flocks)
    scratch.tiers[0] = Tier(flocks=flocks, left=rows, right=rows + n_rows)
    scratch.tiers[1] = Tier(flocks=flocks + n_flocks, left=rows + 2 * n_rows, right=rows + 3 * n_rows)
    return 0


cdef inline void start_walkers(
    const Job* job, const Chunk* chunk, Py_ssize_t first_tree, Py_ssize_t n_trees, Walkers* walkers
) noexcept nogil:
    cdef Walker* walker = walkers.walking
    cdef Py_ssize_t tree, row
    cdef const Node* root
    for tree in range(n_trees):
        root = root_of(walkers.trees[tree])
        for row in range(chunk.X.n_rows):
            walker[0] = Walker(node=root, row=row, slot=tree << walkers.row_bits | row)
            walker += is_wanted(job, first_tree + tree, chunk.first_row + row)
    walkers.n = walker - walkers.walking


cdef inline Flock gather_flock(
    const Job* job, const Chunk* chunk, Py_ssize_t tree, uint32_t* rows
) noexcept nogil:
    cdef Py_ssize_t row, n = 0
    for row in range(chunk.X.n_rows):
        rows[n] = row
        n += is_wanted(job, tree, chunk.first_row + row)
    return Flock(node=root_of(job.trees[tree]), rows=rows, n=n)


cdef inline int record(const Job* job, const Chunk* chunk, Py_ssize_t t, const Node** ends) noexcept nogil:
    cdef TreeData tree = job.trees[t][0]
    cdef const Node* node
    cdef Py_ssize_t row
    if job.leaf_ids:
        for row in range(chunk.X.n_rows):
            job.leaf_ids[(chunk.first_row + row) * job.n_trees + t] = ends[row] - root_of(&tree)
        return 0
    cdef double* sums = job.sums + chunk.first_row * tree.width
    for row in range(chunk.X.n_rows):
        node = ends[row]
        if node and not node.child:
            add_values(&tree, node.payload, 1, sums + row * tree.width)
        elif node and blend_from(job.trees[t], node - root_of(&tree), &chunk.X, row, sums + row * tree.width):
            return -1
    return 0


cdef int walk_trees(const Job* job, const Chunk* chunk, int thread, Real like) noexcept nogil:
    """Take a chunk through the trees in order, so that sums do not depend on threads."""
    cdef Scratch scratch = job.scratches[thread]
    cdef Walkers* walkers = &scratch.walkers
    cdef Flock flock
    walkers.row_bits = bit_length(chunk.X.n_rows - 1)
    cdef Py_ssize_t first = 0, n_trees, t, tree_bytes
    cdef Py_ssize_t trees_at_once = max(<Py_ssize_t>MIN_WALKERS >> walkers.row_bits, 1)
    cdef bint flocks = trees_at_once == 1 and chunk.X.row_stride == sizeof(Real)
    if flocks:
        # Parting reads a little past a flock, where it must find rows of this chunk.
        memset(scratch.tiers[0].left, 0, 4 * (job.chunk_rows + PADDING) * sizeof(uint32_t))
    while first < job.n_trees:
        n_trees = min(trees_at_once, job.n_trees - first)
        walkers.trees = job.trees + first
        if job.skip:
            memset(walkers.ends, 0, (((n_trees - 1) << walkers.row_bits) + chunk.X.n_rows) * sizeof(Node*))
        if flocks:
            walkers.n = 0
            tree_bytes = job.trees[first].arrays[<int>NODES].size * sizeof(Node)
            if tree_bytes <= FETCHED_PER_WALK * chunk.X.n_rows:
                prefetch_all(root_of(job.trees[first]), tree_bytes)
            flock = gather_flock(job, chunk, first, scratch.tiers[0].left)
            drive_flock(flock, scratch.tiers, walkers, chunk.X, job.use_avx2, like)
        else:
            start_walkers(job, chunk, first, n_trees, walkers)
        walk_to_ends(walkers, chunk.X, like)
        for t in range(n_trees):
            if record(job, chunk, first + t, walkers.ends + (t << walkers.row_bits)):
                return -1
        if should_stop(job.watch, thread):
            return -1
        first += n_trees
    return 0


cdef void copy_by_column(Matrix* X, Real* cells, Py_ssize_t length) noexcept nogil:
    cdef Matrix source = X[0]
    cdef Py_ssize_t row, column
    cdef const char* values
    for row in range(source.n_rows):
        values = source.data + row * source.row_stride
        for column in range(source.n_columns):
            cells[column * length + row] = (<const Real*>(values + column * source.column_stride))[0]
    X.data = <char*>cells
    X.row_stride, X.column_stride = sizeof(Real), length * sizeof(Real)


cdef void spread_rows(
    const Matrix* X, Py_ssize_t start, Py_ssize_t stop, double* cells, bint clear
) noexcept nogil:
    cdef Py_ssize_t row, entry
    for row in range(start, stop):
        for entry in range(X.starts[row], X.starts[row + 1]):
            cells[(row - start) * X.n_columns + X.places[entry]] = 0 if clear else read_entry(X, entry)


cdef int walk_chunk(void* context, int index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Scratch* scratch = &job.scratches[thread]
    cdef Py_ssize_t start = index * job.chunk_rows, stop = min(start + job.chunk_rows, job.X.n_rows)
    cdef Chunk chunk = Chunk(X=job.X, first_row=start)
    cdef int status
    chunk.X.n_rows = stop - start
    if scratch.block == NULL and open_scratch(job, scratch):
        return -1
    if job.X.starts:
        chunk.X.data = <char*>scratch.cells
        chunk.X.is_double = True
        chunk.X.row_stride, chunk.X.column_stride = job.X.n_columns * sizeof(double), sizeof(double)
        spread_rows(&job.X, start, stop, <double*>scratch.cells, False)
        status = walk_trees(job, &chunk, thread, <double>0)
        spread_rows(&job.X, start, stop, <double*>scratch.cells, True)
        return status

    chunk.X.data += start * job.X.row_stride
    if 0 < job.X.column_stride < job.X.row_stride <= FETCHED_PER_WALK * job.n_trees and not job.copies_chunks:
        prefetch_all(chunk.X.data, (chunk.X.n_rows - 1) * job.X.row_stride)
    if job.X.is_double:
        if job.copies_chunks:
            copy_by_column(&chunk.X, <double*>scratch.cells, column_length(job))
        return walk_trees(job, &chunk, thread, <double>0)
    if job.copies_chunks:
        copy_by_column(&chunk.X, <float*>scratch.cells, column_length(job))
    return walk_trees(job, &chunk, thread, <float>0)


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
        cdef Py_ssize_t value_bytes = 8 if job.X.is_double or job.X.starts else 4
        cdef Py_ssize_t row_bytes = job.X.n_columns * value_bytes + self.data[0].width * 8 + BYTES_PER_WALK
        cdef Py_ssize_t least = (SPREAD_WALKERS - 1) // job.n_trees + 1 if job.X.starts else MIN_CHUNK_ROWS
        cdef Py_ssize_t most_rows = max(CHUNK_BYTES // row_bytes, least)
        if job.X.starts:
            most_rows = min(most_rows, SPREAD_BYTES // row_bytes + 1)
        cdef Py_ssize_t n_chunks = n_threads * ((n_rows - 1) // (n_threads * most_rows) + 1)
        job.chunk_rows = (n_rows - 1) // n_chunks + 1
        job.copies_chunks = (
            job.X.starts == NULL
            and job.X.row_stride != value_bytes
            and job.chunk_rows > MIN_WALKERS // 2
            and job.X.n_columns <= COLUMNS_PER_TREE * job.n_trees
        )
        job.use_avx2 = instructions_in_use() != "portable"
        job.scratches = <Scratch*>calloc(n_threads, sizeof(Scratch))
        if job.scratches == NULL:
            raise MemoryError
        try:
            return watcher.run(walk_chunk, job, (n_rows - 1) // job.chunk_rows + 1, n_threads)
        finally:
            for thread in range(n_threads):
                free(job.scratches[thread].block)
                free(job.scratches[thread].cells)
            free(job.scratches)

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
