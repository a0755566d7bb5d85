"""Small trees, predicted by masks: every row of a block takes every test, a vector of bytes at a time.

A block's values are first turned into columns of byte keys, which all trees share. A number's key is the
count of the trees' thresholds below it. A level's key has a bit for each of several tests.

In a tree, every row starts at leaf 0. A left child keeps its parent's number and the right child of test t
is t + 1, so test t moves to leaf t + 1 the rows that have its number and a key above its cut.
"""

import numpy as np


cimport cython
from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from fastforest._engine.data.matrix cimport Matrix, read_cell, view_matrix
from fastforest._engine.data.types cimport bit_length
from fastforest._engine.level_tests cimport LEVEL_SET, kind_of, list_of, special_branch
from fastforest._engine.nodes cimport FLAG_BITS, MISSING_GOES_RIGHT, NODES, TESTS, Node, add_values
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.predict.block_partition cimport is_binary_split
from fastforest._engine.simd.kernels cimport AVX512, instruction_set
from fastforest._engine.tree cimport Tree


cdef extern from "masks.h" nogil:
    enum:
        BLOCK_ROWS "FF_BLOCK_ROWS"

    ctypedef struct MaskTest "FfMaskTest":
        int32_t column, bits, cut, leaf

    ctypedef struct Kernels "FfMaskKernels":
        void (*find_leaves)(const MaskTest*, int, const int8_t*, uint8_t*) noexcept nogil
        void (*search_keys)(const double*, int, const double*, size_t, int8_t*) noexcept nogil

    const Kernels* all_kernels "ff_mask_kernels"


cdef enum:
    # A leaf's number, and a key, must fit a byte.
    MAX_TESTS = 255
    THRESHOLDS_PER_KEY = 255
    # The eighth bit would be a sign.
    LEVEL_TESTS_PER_KEY = 7
    # Each test of a category stores a bit for every level.
    MAX_LEVELS = 1024
    # With more columns of keys than this for a score, a block's would leave the L2 cache.
    MAX_KEY_COLUMNS = 2048
    # A row's sum is read and written once for this many trees.
    TREES_AT_ONCE = 4
    # In cycles a row: masks take one for this many tests, and a walk takes this many for each step.
    TESTS_PER_CYCLE = 12
    CYCLES_PER_STEP = 4
    # Below this many rows times trees, starting a thread costs more than it saves.
    TRAVERSALS_PER_THREAD = 1 << 15
    CACHE_LINE = 64


# One feature's keys. Thresholds make two columns: missing values are lowest in one and highest in the next.
cdef struct KeySource:
    Py_ssize_t feature
    Py_ssize_t column
    Py_ssize_t first  # in the heaps of thresholds, or in the keys of levels
    Py_ssize_t depth  # of the heap, or 0 for a category
    Py_ssize_t n_levels
    Py_ssize_t n_columns


cdef struct Layout:
    const KeySource* sources
    Py_ssize_t n_sources
    const double* heaps
    const int8_t* level_keys  # for each column: each level's key, then that of any other value
    const MaskTest* tests
    const Py_ssize_t* starts  # of each tree's tests; add the tree's index for that of its leaves
    const double* leaf_values
    Py_ssize_t n_trees
    Py_ssize_t n_scores  # each of which has its trees together
    Py_ssize_t width


cdef struct MaskJob:
    Layout layout
    Matrix X
    Kernels kernels
    int8_t* keys
    Py_ssize_t key_bytes  # for each thread
    double* sums


cdef inline void key_levels(
    KeySource source, const int8_t* level_keys, const double* values, Py_ssize_t n, int8_t* keys
) noexcept nogil:
    cdef uint32_t codes[BLOCK_ROWS]
    cdef Py_ssize_t row, _
    for row in range(n):
        codes[row] = <uint32_t>values[row] if 0 <= values[row] < source.n_levels else source.n_levels
    for _ in range(source.n_columns):
        for row in range(n):
            keys[row] = level_keys[codes[row]]
        keys += BLOCK_ROWS
        level_keys += source.n_levels + 1


cdef void make_keys(Layout layout, Matrix X, Kernels kernels, int8_t* keys) noexcept nogil:
    cdef double values[BLOCK_ROWS]
    cdef KeySource source
    cdef int8_t* own
    cdef Py_ssize_t i, row
    for row in range(X.n_rows, BLOCK_ROWS):
        values[row] = 0
    for i in range(layout.n_sources):
        source = layout.sources[i]
        own = keys + source.column * BLOCK_ROWS
        for row in range(X.n_rows):
            values[row] = read_cell(&X, row, source.feature)
        if source.depth:
            kernels.search_keys(layout.heaps + source.first, source.depth, values, X.n_rows, own)
        else:
            key_levels(source, layout.level_keys + source.first, values, X.n_rows, own)


cdef inline void add_leaves(
    const double** values, const uint8_t* leaves, Py_ssize_t n_trees, Py_ssize_t width, Py_ssize_t n_rows,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t row, slot, tree
    cdef double total
    for row in range(n_rows):
        for slot in range(width):
            total = sums[row * width + slot]
            for tree in range(n_trees):
                total += values[tree][leaves[tree * BLOCK_ROWS + row] * width + slot]
            sums[row * width + slot] = total


cdef int predict_block(void* context, int index, int thread) noexcept nogil:
    cdef const MaskJob* job = <MaskJob*>context
    cdef Layout layout = job.layout
    cdef Matrix X = job.X
    cdef Py_ssize_t start = <Py_ssize_t>index * BLOCK_ROWS, first = 0, n_trees, i, tree
    cdef int8_t* keys = job.keys + thread * job.key_bytes
    cdef Py_ssize_t per_score = layout.n_trees // layout.n_scores
    cdef double* sums
    cdef uint8_t leaves[TREES_AT_ONCE * BLOCK_ROWS]
    cdef const double* values[TREES_AT_ONCE]
    X.data += start * X.row_stride
    X.n_rows = min(X.n_rows - start, <Py_ssize_t>BLOCK_ROWS)
    make_keys(layout, X, job.kernels, keys)
    while first < layout.n_trees:
        n_trees = TREES_AT_ONCE if first % per_score + TREES_AT_ONCE <= per_score else 1
        sums = job.sums + (first // per_score * job.X.n_rows + start) * layout.width
        for i in range(n_trees):
            tree = first + i
            values[i] = layout.leaf_values + (layout.starts[tree] + tree) * layout.width
            job.kernels.find_leaves(
                layout.tests + layout.starts[tree], layout.starts[tree + 1] - layout.starts[tree], keys,
                leaves + i * BLOCK_ROWS,
            )
        # Constants let the compiler unroll the sums.
        if n_trees == 1:
            add_leaves(values, leaves, 1, layout.width, X.n_rows, sums)
        elif layout.width == 1:
            add_leaves(values, leaves, TREES_AT_ONCE, 1, X.n_rows, sums)
        elif layout.width == 2:
            add_leaves(values, leaves, TREES_AT_ONCE, 2, X.n_rows, sums)
        else:
            add_leaves(values, leaves, TREES_AT_ONCE, layout.width, X.n_rows, sums)
        first += n_trees
    return 0


# An inner node, with its tree's lists of levels.
cdef struct Split:
    const Node* node
    const uint32_t* lists


cdef Py_ssize_t count_levels(Split split) noexcept:
    """The levels up to the last that a test of a category names."""
    cdef const uint32_t* items = list_of(split.node, split.lists)
    cdef Py_ssize_t i, count = 0
    if kind_of(split.node.payload) != LEVEL_SET:
        return items[0]
    for i in range(items[0]):
        count = max(count, <Py_ssize_t>(items[1 + i] >> 1) + 1)
    return count


cdef object distinct_rows(table):
    """Return a table's distinct rows of bytes, and the place of each row among them."""
    records = table.view(f"V{table.shape[1]}")[:, 0]
    _, examples, places = np.unique(records, return_index=True, return_inverse=True)
    return table[examples], places


cdef object as_heap(thresholds):
    """Return ascending thresholds in the order of a complete binary search tree, from index 1."""
    cdef const double[:] ascending = thresholds
    cdef Py_ssize_t size = 1 << bit_length(ascending.shape[0]), i, level, place
    result = np.full(size, np.inf)
    cdef double[::1] heap = result
    for i in range(1, size):
        level = bit_length(i)
        place = (2 * i + 1 - (1 << level)) * (size >> level) - 1
        if place < ascending.shape[0]:
            heap[i] = ascending[place]
    return result


@cython.final
cdef class MaskedTrees:
    """Trees laid out for masks. `masked` makes them."""

    cdef Layout layout
    cdef Py_ssize_t n_features, n_scores, n_key_columns, key_cycles
    cdef list sources, heaps, level_keys
    cdef Py_ssize_t n_thresholds, n_level_keys
    cdef object tests  # a row for each test, with the fields of a MaskTest
    cdef object arrays  # what the layout points to

    cdef void add_numbers(self, Py_ssize_t feature, chosen, thresholds, missing_goes_right):
        """Give keys to the chosen tests, which compare one feature with thresholds."""
        distinct, places = np.unique(thresholds, return_inverse=True)
        groups, cuts = np.divmod(places, <int>THRESHOLDS_PER_KEY)
        self.tests[chosen, 0] = self.n_key_columns + 2 * groups + missing_goes_right
        self.tests[chosen, 1] = 255
        self.tests[chosen, 2] = cuts ^ 128
        for first in range(0, len(distinct), THRESHOLDS_PER_KEY):
            heap = as_heap(distinct[first : first + THRESHOLDS_PER_KEY])
            depth = bit_length(len(heap) - 1)
            self.sources.append((feature, self.n_key_columns, self.n_thresholds, depth, 0, 2))
            self.heaps.append(heap)
            self.n_thresholds += len(heap)
            self.n_key_columns += 2
            self.key_cycles += CYCLES_PER_STEP + depth * (1 if instruction_set == AVX512 else 2)

    cdef bint add_levels(self, Py_ssize_t feature, chosen, const Split* splits) except -1:
        """Give keys to the chosen tests, of one category. Return False if it has too many levels."""
        cdef const Py_ssize_t[:] own = chosen
        cdef Py_ssize_t i, level, n_levels = 0
        for i in range(own.shape[0]):
            n_levels = max(n_levels, count_levels(splits[own[i]]))
        if n_levels > MAX_LEVELS:
            return False
        table = np.empty((own.shape[0], n_levels + 1), np.uint8)
        cdef uint8_t[:, ::1] branches = table
        for i in range(own.shape[0]):
            for level in range(n_levels + 1):
                branches[i, level] = special_branch(
                    splits[own[i]].node, splits[own[i]].lists, level if level < n_levels else NAN
                )
        distinct, places = distinct_rows(table)
        groups, bits = np.divmod(places, <int>LEVEL_TESTS_PER_KEY)
        self.tests[chosen, 0] = self.n_key_columns + groups
        self.tests[chosen, 1] = 1 << bits
        shifts = (np.arange(len(distinct)) % LEVEL_TESTS_PER_KEY).astype(np.uint8)
        keys = np.add.reduceat(distinct << shifts[:, np.newaxis], np.flatnonzero(shifts == 0), dtype=np.uint8)
        self.sources.append((feature, self.n_key_columns, self.n_level_keys, 0, n_levels, len(keys)))
        self.level_keys.append(keys.ravel())
        self.n_level_keys += keys.size
        self.n_key_columns += len(keys)
        self.key_cycles += CYCLES_PER_STEP + len(keys)
        return True

    cdef bint add_keys(self, const Split* splits, Py_ssize_t n_tests, Py_ssize_t most_cycles) except -1:
        """Give every test its key. Return False if making a row's keys would take too long."""
        described = np.empty((3, n_tests))
        cdef double[:, ::1] fields = described
        cdef const Node* node
        cdef Py_ssize_t i
        for i in range(n_tests):
            node = splits[i].node
            fields[0, i] = 2 * (node.test >> FLAG_BITS) + (isnan(node.payload.threshold) != 0)
            fields[1, i] = node.payload.threshold
            fields[2, i] = node.test & MISSING_GOES_RIGHT != 0
        kinds, thresholds, missing_goes_right = described
        order = kinds.argsort()
        starts = np.flatnonzero(np.diff(kinds[order])) + 1
        if len(starts) * CYCLES_PER_STEP > most_cycles:
            return False
        for chosen in np.split(order, starts):
            feature, is_category = divmod(int(kinds[chosen[0]]), 2)
            if not is_category:
                self.add_numbers(feature, chosen, thresholds[chosen], missing_goes_right[chosen])
            elif not self.add_levels(feature, chosen, splits):
                return False
            if self.key_cycles > most_cycles or self.n_key_columns > MAX_KEY_COLUMNS * self.n_scores:
                return False
        return True

    cdef void point_layout(self, starts, leaf_values):
        self.tests[:, 1:] *= 0x01010101
        self.arrays = (
            np.array(self.sources, np.intp), np.concatenate([*self.heaps, [0.0]]),
            np.concatenate([*self.level_keys, np.zeros(1, np.uint8)]), self.tests, starts, leaf_values,
        )
        self.layout = Layout(
            sources=<KeySource*>address(self.arrays[0]), n_sources=len(self.sources),
            heaps=<double*>address(self.arrays[1]), level_keys=<int8_t*>address(self.arrays[2]),
            tests=<MaskTest*>address(self.tests), starts=<Py_ssize_t*>address(starts),
            leaf_values=<double*>address(leaf_values), n_trees=len(starts) - 1, n_scores=self.n_scores,
            width=leaf_values.shape[1],
        )
        self.sources = self.heaps = self.level_keys = None

    def sum_leaves(self, X, int n_threads):
        """Return a dense table's leaf values, added over the trees in order, by score and row."""
        cdef MaskJob job
        _kept = view_matrix(X, "csr", &job.X)
        if job.X.starts or job.X.n_columns != self.n_features:
            raise ValueError(f"X must be dense, with the {self.n_features} columns that the trees take.")
        cdef Py_ssize_t n_rows = job.X.n_rows, n_blocks = (n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
        n_threads = count_threads(
            n_threads, min(n_blocks, n_rows * self.layout.n_trees // TRAVERSALS_PER_THREAD)
        )
        job.layout = self.layout
        job.kernels = all_kernels[instruction_set]
        job.key_bytes = self.n_key_columns * BLOCK_ROWS
        keys = np.zeros(n_threads * job.key_bytes + CACHE_LINE, np.int8)
        job.keys = <int8_t*>address(keys)
        job.keys += -<size_t>job.keys % CACHE_LINE
        result = np.zeros((self.n_scores, n_rows, self.layout.width))
        job.sums = <double*>address(result)
        Watcher().run(predict_block, &job, n_blocks, n_threads)
        return result


cdef void* address(array) except? NULL:
    cdef const uint8_t[::1] raw = array.reshape(-1).view(np.uint8)
    return <void*>&raw[0] if raw.shape[0] else NULL


cdef bint number_leaves(Tree tree, Split* splits, MaskTest* tests, double* leaf_values) noexcept:
    """List a tree's tests, parents first, and its leaves' values. Return False if a split is not in two."""
    cdef const Node* nodes = <Node*>tree.data.arrays[<int>NODES].data
    cdef uint8_t numbers[2 * MAX_TESTS + 1]
    cdef Py_ssize_t i, t = 0
    numbers[0] = 0
    for i in range(tree.data.arrays[<int>NODES].size):
        if is_binary_split(&nodes[i]):
            splits[t] = Split(node=&nodes[i], lists=<uint32_t*>tree.data.arrays[<int>TESTS].data)
            tests[t].leaf = numbers[i + nodes[i].child] = numbers[i]
            t += 1
            numbers[i + nodes[i].child + 1] = t
        elif nodes[i].child:
            return False
        else:
            add_values(&tree.data, nodes[i].payload, 1, leaf_values + numbers[i] * tree.data.width)
    return True


def masked(trees, n_scores=1):
    """Return trees of one width laid out for masks, or None if they cannot be or would be walked faster."""
    trees = [own for score in range(n_scores) for own in trees[score::n_scores]]
    cdef Tree tree = trees[0]
    cdef Py_ssize_t width = tree.data.width, spare_cycles = 0, n_tests, index
    counts = [0]
    for tree in trees:
        n_tests = tree.data.arrays[<int>NODES].size // 2
        if n_tests > MAX_TESTS:
            return None
        spare_cycles += CYCLES_PER_STEP * (bit_length(n_tests) + 1) - n_tests // TESTS_PER_CYCLE - width
        counts.append(n_tests)
    starts = np.cumsum(counts, dtype=np.intp)
    n_tests = starts[len(trees)]
    if spare_cycles <= 0 or n_tests == 0:
        return None

    cdef MaskedTrees result = MaskedTrees()
    result.n_features, result.n_scores = tree.data.n_features, n_scores
    result.sources, result.heaps, result.level_keys = [], [], []
    result.tests = np.zeros((n_tests, 4), np.uint32)
    leaf_values = np.zeros((n_tests + len(trees), width))
    split_bytes = np.empty(n_tests * sizeof(Split), np.uint8)
    cdef Split* splits = <Split*>address(split_bytes)
    cdef MaskTest* tests = <MaskTest*>address(result.tests)
    cdef double* values = <double*>address(leaf_values)
    cdef const Py_ssize_t[::1] first = starts
    for index, tree in enumerate(trees):
        if not number_leaves(
            tree, splits + first[index], tests + first[index], values + (first[index] + index) * width
        ):
            return None
    if not result.add_keys(splits, n_tests, spare_cycles):
        return None
    result.point_layout(starts, leaf_values)
    return result
