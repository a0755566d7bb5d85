"""A table taken through an ensemble's trees, a chunk of rows to a task."""

import numpy as np

from fastforest._engine.predict.masks import masked

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from fastforest._engine.data.matrix cimport Matrix, Real, view_matrix
from fastforest._engine.data.types cimport PADDING, bit_length, prefetch_all
from fastforest._engine.level_tests cimport cuts_order, order_number
from fastforest._engine.nodes cimport FLAG_BITS, NODES, SLOTS, TESTS, VALUES, Node, add_values
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.predict.block_partition cimport (
    MIN_BLOCK_ROWS, Frontier, RowBlock, is_binary_split, partition_blocks
)
from fastforest._engine.predict.fractional cimport add_fractions
from fastforest._engine.predict.interleaved cimport (
    Cursor, Cursors, SlowStep, expand_row, traverse, traverse_places
)
from fastforest._engine.predict.level_places cimport Levels, place_levels, read_codes
from fastforest._engine.predict.sparse_columns cimport (
    SparseChunk, close_sparse_chunk, find_sparse_leaves, open_sparse_chunk
)
from fastforest._engine.simd.kernels cimport PORTABLE, instruction_set
from fastforest._engine.tree cimport Tree


cdef enum:
    # Enough cursors to hide a cache miss. A chunk of fewer rows goes through several trees at once.
    MIN_CURSORS = 512
    # A task takes this much of the table through every tree: more reuses each tree better, but leaves the L2
    # cache.
    CHUNK_BYTES = 3 << 18
    MIN_CHUNK_ROWS = 128
    # What a row of a chunk needs besides its values and sums.
    BYTES_PER_ROW = 32
    # The rows of a sparse table are expanded in no more memory than this, a chunk at a time.
    SPARSE_BYTES = 1 << 23
    # Wide ones stay in the cache if there are only enough of them to make this many cursors.
    SPARSE_CURSORS = 32
    # Below this many traversals, starting a thread costs more than it saves.
    TRAVERSALS_PER_THREAD = 4096
    # Partitioning needs a chunk to lie column by column. A tree repays the copying of this many columns.
    COLUMNS_PER_TREE = 4
    # Fetching memory in order beats waiting for it piecemeal, up to this many bytes a row.
    FETCHED_PER_ROW = 256
    # Masks cost the same for any part of a block, and laying trees out for them has a fixed cost.
    MIN_MASKED_ROWS = 64
    MIN_MASKED_TREES = 8
    # A chunk's row repays listing the places of this many levels for each tree.
    LEVELS_PER_ROW = 4
    # A sparse table is read by column if no more than one cell in this many has an entry,
    CELLS_PER_ENTRY = 64
    # and an entry repays counting this many columns,
    COLUMNS_PER_ENTRY = 16
    # a chunk of about this many entries at a time. Each chunk visits most of a tree's nodes.
    CHUNK_ENTRIES = 1 << 19
    # Adding up to this many values in full costs less than a branch on how many a leaf lists.
    MAX_SPREAD_VALUES = 32


# One thread's memory.
cdef struct Scratch:
    void* memory
    Cursors cursors
    Frontier frontiers[2]
    void* cells  # a chunk, expanded if the table is sparse, or else turned into columns
    Levels levels
    double* node_values  # in full, for a tree with fewer nodes than a chunk has rows


cdef struct PredictJob:
    Matrix X
    const TreeData** trees
    Py_ssize_t n_trees
    Py_ssize_t n_scores
    Py_ssize_t chunk_rows
    bint copies_chunks
    Levels levels  # with no columns, unless the copies are to hold their levels' places
    Py_ssize_t most_levels
    Watch* watch
    Scratch* scratches
    const uint8_t* skip  # a bit for each tree and row, or NULL
    double* sums  # one of these two is NULL
    Py_ssize_t* leaf_ids


cdef struct Chunk:
    Matrix X  # its rows alone
    const Matrix* places  # NULL, or the copy whose levels are replaced for each tree
    Py_ssize_t first_row


cdef inline const Node* root_of(const TreeData* tree) noexcept nogil:
    return <const Node*>tree.arrays[<int>NODES].data


cdef inline bint is_wanted(const PredictJob* job, Py_ssize_t tree, Py_ssize_t row) noexcept nogil:
    return job.skip == NULL or not (job.skip[tree * ((job.X.n_rows + 7) >> 3) + (row >> 3)] >> (row & 7)) & 1


cdef inline Py_ssize_t column_length(const PredictJob* job) noexcept nogil:
    """Of a copied chunk: an odd number of cache lines, so that the columns do not share cache sets."""
    return job.chunk_rows // 16 * 16 + 16 | 16


cdef int open_scratch(const PredictJob* job, Scratch* scratch) noexcept nogil:
    cdef size_t n_slots = max(job.chunk_rows, <Py_ssize_t>MIN_CURSORS) + 1
    cdef size_t n_blocks = 2 * job.chunk_rows // MIN_BLOCK_ROWS + 1, n_rows = job.chunk_rows + PADDING
    cdef size_t n_cells = job.X.n_columns * (job.chunk_rows if job.X.starts else column_length(job))
    cdef size_t n_places = job.most_levels + 1, n_codes = job.levels.n_columns * job.chunk_rows
    cdef size_t n_placed = job.levels.n_columns * job.levels.n_orders
    cdef size_t n_values = job.chunk_rows * min(job.trees[0].width, <Py_ssize_t>MAX_SPREAD_VALUES)
    scratch.memory = malloc(
        n_slots * (sizeof(Cursor) + sizeof(SlowStep) + sizeof(Node*))
        + 2 * n_blocks * sizeof(RowBlock) + (n_places + n_values) * sizeof(double)
        + n_placed * sizeof(void*) + (4 * n_rows + n_codes) * sizeof(uint32_t)
    )
    if job.X.starts:
        scratch.cells = calloc(n_cells, sizeof(double))
    elif job.copies_chunks:
        scratch.cells = malloc(n_cells * job.levels.n_orders * (8 if job.X.is_double else 4))
    if scratch.memory == NULL or (scratch.cells == NULL and (job.X.starts or job.copies_chunks)):
        return -1
    scratch.cursors.active = <Cursor*>scratch.memory
    scratch.cursors.slow_steps = <SlowStep*>(scratch.cursors.active + n_slots)
    scratch.cursors.ends = <const Node**>(scratch.cursors.slow_steps + n_slots)
    cdef RowBlock* blocks = <RowBlock*>(scratch.cursors.ends + n_slots)
    cdef const uint32_t** placed = <const uint32_t**>(blocks + 2 * n_blocks)
    cdef double* places = <double*>(placed + n_placed)
    cdef uint32_t* rows = <uint32_t*>(places + n_places + n_values)
    scratch.levels, scratch.node_values = job.levels, places + n_places
    scratch.levels.placed, scratch.levels.places, scratch.levels.codes = placed, places, rows + 4 * n_rows
    scratch.frontiers[0] = Frontier(blocks=blocks, left=rows, right=rows + n_rows)
    scratch.frontiers[1] = Frontier(blocks=blocks + n_blocks, left=rows + 2 * n_rows, right=rows + 3 * n_rows)
    return 0


cdef inline void start_cursors(
    const PredictJob* job, const Chunk* chunk, Py_ssize_t first_tree, Py_ssize_t n_trees, Cursors* cursors
) noexcept nogil:
    cdef Cursor* cursor = cursors.active
    cdef Py_ssize_t tree, row
    cdef const Node* root
    for tree in range(n_trees):
        root = root_of(cursors.trees[tree])
        for row in range(chunk.X.n_rows):
            cursor[0] = Cursor(node=root, row=row, slot=tree << cursors.row_bits | row)
            cursor += is_wanted(job, first_tree + tree, chunk.first_row + row)
    cursors.n = cursor - cursors.active


cdef inline RowBlock root_block(
    const PredictJob* job, const Chunk* chunk, Py_ssize_t tree, uint32_t* rows
) noexcept nogil:
    cdef Py_ssize_t row, n = 0
    for row in range(chunk.X.n_rows):
        rows[n] = row
        n += is_wanted(job, tree, chunk.first_row + row)
    return RowBlock(node=root_of(job.trees[tree]), rows=rows, n=n)


cdef inline void fetch_tree(const TreeData* tree, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t n_nodes = tree.arrays[<int>NODES].size, n_values = tree.arrays[<int>VALUES].size
    if n_nodes * sizeof(Node) + n_values * sizeof(double) <= FETCHED_PER_ROW * <size_t>n_rows:
        prefetch_all(root_of(tree), n_nodes * sizeof(Node))
        prefetch_all(tree.arrays[<int>VALUES].data, n_values * sizeof(double))
        prefetch_all(tree.arrays[<int>SLOTS].data, n_values * sizeof(uint32_t))


cdef inline bint spread_values(const TreeData* tree, Py_ssize_t n_rows, double* node_values) noexcept nogil:
    """Write each leaf's values in full, if so many rows will repay that, and say whether they will."""
    cdef Py_ssize_t n_nodes = tree.arrays[<int>NODES].size, i
    cdef bint has_mixed_leaves = tree.arrays[<int>VALUES].size > tree.width + n_nodes // 8
    if not (has_mixed_leaves and 2 * n_nodes <= n_rows and tree.width <= MAX_SPREAD_VALUES):
        return False
    memset(node_values, 0, n_nodes * tree.width * sizeof(double))
    for i in range(n_nodes):
        if not root_of(tree)[i].child:
            add_values(tree, root_of(tree)[i].payload, 1, node_values + i * tree.width)
    return True


cdef inline void add_in_full(const double* values, Py_ssize_t width, double* sums) noexcept nogil:
    """In pairs, which are read before they are written, so that each is one vector."""
    cdef Py_ssize_t i
    for i in range(0, width - 1, 2):
        sums[i], sums[i + 1] = sums[i] + values[i], sums[i + 1] + values[i + 1]
    if width & 1:
        sums[width - 1] += values[width - 1]


cdef inline int record(
    const PredictJob* job, const Chunk* chunk, Py_ssize_t t, const Node** ends, double* node_values
) noexcept nogil:
    cdef TreeData tree = job.trees[t][0]
    cdef const Node* node
    cdef Py_ssize_t row
    if job.leaf_ids:
        for row in range(chunk.X.n_rows):
            job.leaf_ids[(chunk.first_row + row) * job.n_trees + t] = ends[row] - root_of(&tree)
        return 0
    cdef double* sums = job.sums + (t % job.n_scores * job.X.n_rows + chunk.first_row) * tree.width
    cdef bint are_spread = node_values and spread_values(&tree, chunk.X.n_rows, node_values)
    for row in range(chunk.X.n_rows):
        node = ends[row]
        if node and node.child:
            if add_fractions(job.trees[t], node - root_of(&tree), &chunk.X, row, sums):
                return -1
        elif node and are_spread:
            add_in_full(node_values + (node - root_of(&tree)) * tree.width, tree.width, sums)
        elif node:
            add_values(&tree, node.payload, 1, sums)
        sums += tree.width
    return 0


cdef int traverse_trees(const PredictJob* job, const Chunk* chunk, int thread, Real like) noexcept nogil:
    """Take a chunk through the trees in order, so that sums do not depend on threads."""
    cdef Scratch scratch = job.scratches[thread]
    cdef Cursors* cursors = &scratch.cursors
    cdef RowBlock block
    cursors.row_bits = bit_length(chunk.X.n_rows - 1)
    cdef Py_ssize_t first = 0, n_trees, t
    cdef Py_ssize_t trees_at_once = max(<Py_ssize_t>MIN_CURSORS >> cursors.row_bits, 1)
    cdef bint partitions = trees_at_once == 1 and (chunk.places or chunk.X.row_stride == sizeof(Real))
    cdef bint use_avx2 = instruction_set != PORTABLE
    cdef const Matrix* places = chunk.places if partitions else NULL
    if places:
        read_codes(scratch.levels, places[0], like)
    if partitions:
        # Partitioning reads a little past a block, where it must find rows of this chunk.
        memset(scratch.frontiers[0].left, 0, 4 * (job.chunk_rows + PADDING) * sizeof(uint32_t))
    while first < job.n_trees:
        n_trees = min(trees_at_once, job.n_trees - first)
        cursors.trees = job.trees + first
        if job.skip:
            memset(cursors.ends, 0, (((n_trees - 1) << cursors.row_bits) + chunk.X.n_rows) * sizeof(Node*))
        if partitions:
            cursors.n = 0
            fetch_tree(job.trees[first], chunk.X.n_rows)
            block = root_block(job, chunk, first, scratch.frontiers[0].left)
            if places:
                place_levels(scratch.levels, job.trees[first], places[0], like)
            partition_blocks(block, scratch.frontiers, cursors, chunk.X, places, use_avx2, like)
        else:
            start_cursors(job, chunk, first, n_trees, cursors)
        if places:
            traverse_places(cursors, places[0], chunk.X, job.levels.n_orders > 1, like)
        else:
            traverse(cursors, chunk.X, like)
        for t in range(n_trees):
            if record(job, chunk, first + t, cursors.ends + (t << cursors.row_bits), scratch.node_values):
                return -1
        if should_stop(job.watch, thread):
            return -1
        first += n_trees
    return 0


cdef void copy_by_column(Matrix* X, Real* cells, Py_ssize_t length) noexcept nogil:
    cdef Matrix source = X[0]
    cdef Py_ssize_t row, column, n_bytes = source.n_rows * sizeof(Real)
    cdef const char* values
    if source.row_stride == sizeof(Real):
        for column in range(source.n_columns):
            memcpy(cells + column * length, source.data + column * source.column_stride, n_bytes)
    else:
        for row in range(source.n_rows):
            values = source.data + row * source.row_stride
            for column in range(source.n_columns):
                cells[column * length + row] = (<const Real*>(values + column * source.column_stride))[0]
    X.data = <char*>cells
    X.row_stride, X.column_stride = sizeof(Real), length * sizeof(Real)


cdef int traverse_dense(const PredictJob* job, Chunk chunk, int thread, Real like) noexcept nogil:
    cdef Matrix copy = chunk.X
    if job.copies_chunks:
        copy_by_column(&copy, <Real*>job.scratches[thread].cells, column_length(job))
    if job.levels.n_columns:
        chunk.places = &copy
    else:
        chunk.X = copy
    return traverse_trees(job, &chunk, thread, like)


cdef int predict_chunk(void* context, int index, int thread) noexcept nogil:
    cdef const PredictJob* job = <PredictJob*>context
    cdef Scratch* scratch = &job.scratches[thread]
    cdef Py_ssize_t start = index * job.chunk_rows, stop = min(start + job.chunk_rows, job.X.n_rows), row
    cdef Chunk chunk = Chunk(X=job.X, places=NULL, first_row=start)
    cdef int status
    chunk.X.n_rows = stop - start
    if scratch.memory == NULL and open_scratch(job, scratch):
        return -1
    if job.X.starts:
        chunk.X.data = <char*>scratch.cells
        chunk.X.is_double = True
        chunk.X.row_stride, chunk.X.column_stride = job.X.n_columns * sizeof(double), sizeof(double)
        for row in range(start, stop):
            expand_row(&job.X, row, <double*>scratch.cells + (row - start) * job.X.n_columns, False)
        status = traverse_trees(job, &chunk, thread, <double>0)
        for row in range(start, stop):
            expand_row(&job.X, row, <double*>scratch.cells + (row - start) * job.X.n_columns, True)
        return status

    chunk.X.data += start * job.X.row_stride
    if 0 < job.X.column_stride < job.X.row_stride <= FETCHED_PER_ROW * job.n_trees and not job.copies_chunks:
        prefetch_all(chunk.X.data, (chunk.X.n_rows - 1) * job.X.row_stride)
    if job.X.is_double:
        return traverse_dense(job, chunk, thread, <double>0)
    return traverse_dense(job, chunk, thread, <float>0)


cdef int predict_by_columns(void* context, int index, int thread) noexcept nogil:
    cdef const PredictJob* job = <PredictJob*>context
    cdef Chunk chunk = Chunk(X=job.X, places=NULL, first_row=index * job.chunk_rows)
    cdef SparseChunk columns
    cdef Py_ssize_t tree = 0, row
    chunk.X.n_rows = min(job.chunk_rows, job.X.n_rows - chunk.first_row)
    chunk.X.starts += chunk.first_row
    cdef int status = open_sparse_chunk(&columns, chunk.X)
    while status == 0 and tree < job.n_trees:
        find_sparse_leaves(columns, job.trees[tree])
        if job.skip:
            for row in range(chunk.X.n_rows):
                if not is_wanted(job, tree, chunk.first_row + row):
                    columns.leaves[row] = NULL
        status = record(job, &chunk, tree, columns.leaves, NULL) or -should_stop(job.watch, thread)
        tree += 1
    close_sparse_chunk(&columns)
    return status


cdef bint all_split_in_two(Ensemble ensemble) except -1:
    cdef const Node* nodes
    cdef Py_ssize_t tree, i, n_others = 0
    if "all_split_in_two" not in ensemble.derived:
        for tree in range(len(ensemble.trees)):
            nodes = root_of(ensemble.data[tree])
            for i in range(ensemble.data[tree].arrays[<int>NODES].size):
                n_others += (nodes[i].child != 0) & (not is_binary_split(&nodes[i]))
        ensemble.derived["all_split_in_two"] = n_others == 0
    return ensemble.derived["all_split_in_two"]


cdef object ordered_columns(Ensemble ensemble):
    """Return the categories that the trees test by an order of levels, or none if one is also a number.

    Also return the most orders that one has.
    """
    cdef uint8_t[:, ::1] uses
    cdef const Node* nodes
    cdef Py_ssize_t tree, i, last = 0
    if "ordered_columns" not in ensemble.derived:
        uses = found = np.zeros((2, ensemble.data[0].n_features), np.uint8)
        for tree in range(len(ensemble.trees)):
            nodes = root_of(ensemble.data[tree])
            for i in range(ensemble.data[tree].arrays[<int>NODES].size):
                if nodes[i].child:
                    uses[0, nodes[i].test >> FLAG_BITS] |= cuts_order(nodes[i].payload)
                    last = max(last, order_number(nodes[i].payload) * cuts_order(nodes[i].payload))
                    uses[1, nodes[i].test >> FLAG_BITS] |= not isnan(nodes[i].payload.threshold)
        by_order, by_threshold = found
        columns = [] if (by_order & by_threshold).any() else np.flatnonzero(by_order)
        ensemble.derived["ordered_columns"] = np.array(columns, np.uint32), last + 1
    return ensemble.derived["ordered_columns"]


cdef bint plan_by_columns(Ensemble ensemble, PredictJob* job, int n_threads) except -1:
    """Return whether a sparse table is best read by column, and if so size its chunks."""
    cdef Py_ssize_t n_rows = job.X.n_rows, n_entries = job.X.starts[n_rows], n_nodes = 0, tree
    cdef double per_row = <double>n_entries / n_rows
    for tree in range(job.n_trees):
        n_nodes += job.trees[tree].arrays[<int>NODES].size
    job.chunk_rows = rows_per_chunk(n_rows, <Py_ssize_t>(CHUNK_ENTRIES / (per_row + 1)) + 1, n_threads)
    return (
        per_row * CELLS_PER_ENTRY <= job.X.n_columns <= (per_row + 1) * job.chunk_rows * COLUMNS_PER_ENTRY
        and n_nodes >= per_row  # or walking takes less than copying the entries does
        and all_split_in_two(ensemble)
    )


cdef object plan_places(Ensemble ensemble, PredictJob* job):
    """Have a job's levels replaced by their places, if that pays. Return what the caller must keep alive."""
    cdef Py_ssize_t most_levels = 0, n_orders, tree
    cdef const uint32_t[::1] columns
    for tree in range(job.n_trees):
        most_levels = max(most_levels, job.trees[tree].arrays[<int>TESTS].size)
    if most_levels == 0:
        return None
    columns, n_orders = ordered_columns(ensemble)
    if columns.shape[0] and most_levels <= LEVELS_PER_ROW * job.chunk_rows * n_orders:
        job.levels.columns, job.levels.n_columns = &columns[0], columns.shape[0]
        job.most_levels, job.levels.n_orders = most_levels, n_orders
    return columns


cdef int run_job(Ensemble ensemble, PredictJob* job, X, int n_threads) except -1:
    _kept = view_matrix(X, "csr", &job.X)
    cdef Py_ssize_t n_features = ensemble.data[0].n_features
    if job.X.n_columns != n_features:
        raise ValueError(f"X has {job.X.n_columns} columns, but the trees take {n_features}.")
    if job.X.n_rows == 0:
        return 0
    cdef Watcher watcher = Watcher()
    job.trees = ensemble.data
    job.n_trees, job.n_scores = len(ensemble.trees), ensemble.n_scores
    job.watch = &watcher.watch

    cdef Py_ssize_t n_rows = job.X.n_rows
    n_threads = count_threads(n_threads, min(n_rows, n_rows * job.n_trees // TRAVERSALS_PER_THREAD))
    if job.X.starts and plan_by_columns(ensemble, job, n_threads):
        return watcher.run(predict_by_columns, job, (n_rows - 1) // job.chunk_rows + 1, n_threads)
    cdef Py_ssize_t value_bytes = 8 if job.X.is_double or job.X.starts else 4
    cdef Py_ssize_t row_bytes = job.X.n_columns * value_bytes + ensemble.data[0].width * 8 + BYTES_PER_ROW
    cdef Py_ssize_t least = (SPARSE_CURSORS - 1) // job.n_trees + 1 if job.X.starts else MIN_CHUNK_ROWS
    cdef Py_ssize_t most_rows = max(CHUNK_BYTES // row_bytes, least)
    if job.X.starts:
        most_rows = min(most_rows, SPARSE_BYTES // row_bytes + 1)
    job.chunk_rows = rows_per_chunk(n_rows, most_rows, n_threads)
    cdef bint repays_copying = (
        job.X.starts == NULL
        and job.chunk_rows > MIN_CURSORS // 2
        and job.X.n_columns <= COLUMNS_PER_TREE * job.n_trees
    )
    job.levels.n_orders = 1
    _columns = plan_places(ensemble, job) if repays_copying else None
    job.copies_chunks = repays_copying and (job.X.row_stride != value_bytes or job.levels.n_columns > 0)
    job.scratches = <Scratch*>calloc(n_threads, sizeof(Scratch))
    if job.scratches == NULL:
        raise MemoryError
    try:
        return watcher.run(predict_chunk, job, (n_rows - 1) // job.chunk_rows + 1, n_threads)
    finally:
        for thread in range(n_threads):
            free(job.scratches[thread].memory)
            free(job.scratches[thread].cells)
        free(job.scratches)


cdef object masks_for(Ensemble ensemble, X):
    """Return the trees laid out for masks, if that is the quickest way to take this table through them."""
    if not isinstance(X, np.ndarray) or len(X) < MIN_MASKED_ROWS or len(ensemble.trees) < MIN_MASKED_TREES:
        return None
    if "masks" not in ensemble.derived:
        ensemble.derived["masks"] = masked(ensemble.trees, ensemble.n_scores)
    return ensemble.derived["masks"]


cdef object by_row(sums):
    """Return sums of shape (n_scores, n_rows, width), of which the first or the last is 1, as a table."""
    return sums[0] if len(sums) == 1 else sums[..., 0].T


@cython.final
cdef class Ensemble:
    """Trees of one width, ready to predict. Those of width 1 may take turns to add to `n_scores` sums."""

    def __cinit__(self, trees, int n_scores=1):
        self.trees, self.n_scores = tuple(trees), n_scores
        self.derived = {}  # what is worked out from the trees, once it is first needed
        if not self.trees:
            raise ValueError("A model needs at least one tree.")
        if n_scores < 1 or len(self.trees) % n_scores:
            raise ValueError("Each score needs the same number of trees.")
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
        return Ensemble, (self.trees, self.n_scores)

    def sum_leaves(self, X, int n_threads, const uint8_t[:, ::1] skip=None):
        """Return each row's leaf values, added over the trees whose bit in `skip` is not set."""
        if skip is None and (masked_trees := masks_for(self, X)) is not None:
            return by_row(masked_trees.sum_leaves(X, n_threads))
        result = np.zeros((self.n_scores, X.shape[0], self.data[0].width))
        cdef double[:, :, ::1] sums = result
        cdef PredictJob job
        memset(&job, 0, sizeof(job))
        job.sums = &sums[0, 0, 0] if sums.shape[1] else NULL
        if skip is not None:
            if skip.shape[0] != len(self.trees) or skip.shape[1] != (X.shape[0] + 7) // 8:
                raise ValueError("skip needs a bit for each tree and row.")
            job.skip = &skip[0, 0]
        run_job(self, &job, X, n_threads)
        return by_row(result)

    def apply(self, X, int n_threads):
        """Return each row's leaf in each tree, or the inner node that a missing value cannot pass."""
        result = np.empty((X.shape[0], len(self.trees)), np.intp)
        cdef Py_ssize_t[:, ::1] leaf_ids = result
        cdef PredictJob job
        memset(&job, 0, sizeof(job))
        job.leaf_ids = &leaf_ids[0, 0] if leaf_ids.shape[0] else NULL
        run_job(self, &job, X, n_threads)
        return result
