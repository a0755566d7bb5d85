"""Path-dependent TreeSHAP, as an integral.

On the path to a leaf, let z be the product of the shares of one column's edges, and o be 1 if the row
follows them all and 0 if not. With g(t) = z (1 - t) + o t, the column's Shapley value from that leaf is

    value x the integral over [0, 1] of (o - z) / g(t) x the product of every column's g(t).

The integrand is a polynomial, so Gauss-Legendre points give it exactly. Going down, each edge updates the
product at those points. Coming up, the leaves' values times their products are added, and each edge credits
its column with that sum times its gain: the change that it made to (o - z) / g. Every factor lies in
[0, 1] and nothing is divided out again, so depth costs no accuracy.

An edge treats a row in one of three ways: it follows, it strays for the first time on that column, or it
strayed before and takes the plain share. So the factors are worked out once for a block of rows. A row
that C4.5 divides has o = z, and so takes the plain share too.

The interaction of two columns is half of the same integral with both of their ratios (o - z) / g. A ratio is
the sum of its column's gains so far, so each edge also credits its column together with every other column
above it, by its own gain times that one's ratio.

A test of a view counts as one of its column, so that they are one player.
"""

import numpy as np

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastforest._engine.data.matrix cimport view_matrix
from fastforest._engine.explain.shap_paths cimport Paths, Step, free_paths, is_wanted, list_paths
from fastforest._engine.explain.shap_tables cimport (
    Point, ShapJob, gauss_point, read_rows, reserve, rows_that_fit
)
from fastforest._engine.level_tests cimport UNSEEN, count_children, special_branch
from fastforest._engine.nodes cimport (
    FLAG_BITS, SLOTS, STOPS_MISSING, TESTS, VALUES, Array, Node, add_values, extend
)
from fastforest._engine.parallel cimport Watcher, count_threads, should_stop
from fastforest._engine.predict.predictor cimport Ensemble, rows_per_chunk
from fastforest._engine.simd.kernels cimport instruction_set

from fastforest._engine.data.specs import columns_of_features


cdef extern from "shapley.h" nogil:
    enum:
        MAX_POINTS "FF_MAX_POINTS"  # in one pass over a tree
        ROW_GROUP "FF_ROW_GROUP"

    ctypedef struct Edge "FfEdge":
        int n_points
        int n_rows
        double branch
        double share
        const double* branches
        const double* earlier_states
        double* states
        double follow[MAX_POINTS]
        double stray[MAX_POINTS]
        double follow_gain[MAX_POINTS]
        double stray_gain[MAX_POINTS]

    ctypedef struct Pair "FfPair":
        const double* ratios
        double* credits

    ctypedef struct Kernels "FfShapleyKernels":
        void (*descend)(const Edge*, const double*, double*) noexcept nogil
        void (*credit)(const Edge*, const double*, double, double*, const double*, double*) noexcept nogil
        void (*add_gains)(const Edge*, const double*, const double*, double*) noexcept nogil
        void (*credit_pairs)(const Edge*, const double*, double, const Pair*, int, int64_t) noexcept nogil

    const Kernels* all_kernels "ff_shapley_kernels"


cdef enum:
    # More rows share the cost of an edge's factors, and fewer keep its tables in the L1 cache.
    BLOCK_ROWS = 128
    STEPS_PER_CHECK = 256


# A node on the path, and the edge above it.
cdef struct PathNode:
    Edge edge
    double* products
    double* branches
    double* credits  # of the edge's column
    Py_ssize_t first_sum
    # For interactions.
    double* ratios  # of the edge's column
    uint32_t column
    Pair* pairs  # with each other column above
    uint32_t* paired_columns
    int n_pairs


# Value x product, added over the leaves seen so far below one node. A slot that none of them has needs none.
cdef struct Sum:
    double* table
    Py_ssize_t slot
    Py_ssize_t outer  # the same slot's sum in a node further up, or -1


# Some rows on their way through all the trees. Tables have the row as their last index.
cdef struct Block:
    const ShapJob* job
    Kernels kernels
    int thread
    Py_ssize_t n_rows  # with the padding
    double* cells
    double* credits
    char* has_missing
    Py_ssize_t* innermost  # each slot's last sum, or -1
    Paths paths
    double scale
    Point points[MAX_POINTS]
    double over_weights[MAX_POINTS]
    int n_points
    Py_ssize_t rule_size
    Array cell_room
    Array table_room
    Array path
    Array sums


cdef inline Py_ssize_t whole_groups(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + ROW_GROUP - 1) // ROW_GROUP * ROW_GROUP


cdef inline Py_ssize_t pair_index(Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    """The place of two columns in a lower triangle. A column's own value is on the diagonal."""
    return max(one, other) * (max(one, other) + 1) // 2 + min(one, other)


cdef inline double* credits_of(const Block* block, Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    cdef Py_ssize_t index = pair_index(one, other) if block.job.interactions else one
    return block.credits + index * block.job.n_slots * block.n_rows


cdef void route(const Block* block, const Node* node, Py_ssize_t first_row, PathNode* here) noexcept nogil:
    """Find the branch that each row would take at a node."""
    cdef Py_ssize_t feature = node.test >> FLAG_BITS, row, n_rows = here.edge.n_rows
    cdef const double* x = block.cells + feature * block.n_rows + first_row
    cdef const uint32_t* tests = <uint32_t*>block.paths.tree.arrays[<int>TESTS].data
    cdef double* branches = here.branches
    cdef double threshold = node.payload.threshold
    for row in range(n_rows):
        branches[row] = 1.0 if x[row] > threshold else 0.0
    if not (block.has_missing[feature] or isnan(threshold)):
        return
    cdef double held = <double>count_children(node) if node.test & STOPS_MISSING else -1.0
    cdef Py_ssize_t branch
    for row in range(n_rows):
        if isnan(threshold) or isnan(x[row]):
            branch = special_branch(node, tests, x[row])
            branches[row] = held if branch == UNSEEN else branch


cdef inline void add_pair(
    const Block* block, PathNode* here, uint32_t column, const double* ratios, Py_ssize_t first_row
) noexcept nogil:
    if column != here.column:
        here.pairs[here.n_pairs] = Pair(ratios, credits_of(block, column, here.column) + first_row)
        here.paired_columns[here.n_pairs] = column
        here.n_pairs += 1


cdef void list_pairs(const Block* block, const Step* step, Py_ssize_t first_row) noexcept nogil:
    """Pair an edge with the latest ratios of each other column on the path, and find its own."""
    cdef PathNode* path = <PathNode*>block.path.data
    cdef PathNode* here = &path[step.depth]
    cdef const PathNode* parent = here - 1
    cdef int i
    here.column, here.n_pairs = step.column, 0
    if step.depth > 1:
        for i in range(parent.n_pairs):
            add_pair(block, here, parent.paired_columns[i], parent.pairs[i].ratios, first_row)
        add_pair(block, here, parent.column, parent.ratios, first_row)
    if step.inner:
        block.kernels.add_gains(&here.edge, block.over_weights, path[step.earlier].ratios, here.ratios)


cdef inline void credit_edge(
    const Block* block, const PathNode* here, Py_ssize_t slot, const double* table, double scale,
    const double* addend, double* total
) noexcept nogil:
    cdef Py_ssize_t offset = slot * block.n_rows
    if here.n_pairs:
        block.kernels.credit_pairs(&here.edge, table, scale, here.pairs, here.n_pairs, offset)
    block.kernels.credit(&here.edge, table, scale, here.credits + offset, addend, total)


cdef void descend(const Block* block, const Step* step, Py_ssize_t first_row) noexcept nogil:
    cdef PathNode* path = <PathNode*>block.path.data
    cdef PathNode* here = &path[step.depth]
    cdef Edge* edge = &here.edge
    cdef double before = step.before, after = step.before * step.share, new, over_old
    cdef Point point
    cdef int i
    for i in range(block.n_points):
        point = block.points[i]
        new, over_old = after * point.rest + point.t, 1 / (before * point.rest + point.t)
        edge.follow[i] = new * over_old
        edge.stray[i] = after * point.rest * over_old
        edge.follow_gain[i] = point.weight * (before - after) * over_old / new
        edge.stray_gain[i] = point.weight * over_old / point.rest  # the row's state gives the minus sign
    edge.branch, edge.share = step.branch, step.share
    edge.earlier_states = path[step.earlier].edge.states
    here.credits = credits_of(block, step.column, step.column) + first_row
    here.first_sum = block.sums.size
    block.kernels.descend(edge, path[step.depth - 1].products, here.products)
    if block.job.interactions:
        list_pairs(block, step, first_row)


cdef inline void credit_value(
    Block* block, const PathNode* here, Py_ssize_t slot, double value
) noexcept nogil:
    """Credit the edge above a leaf with one of its values, and add that to the parent's sum."""
    cdef Sum* sums = <Sum*>block.sums.data
    cdef Py_ssize_t at = block.innermost[slot]
    cdef const double* addend = NULL
    if at >= (here - 1).first_sum:
        addend = sums[at].table
    else:
        sums[block.sums.size].slot, sums[block.sums.size].outer = slot, at
        at = block.innermost[slot] = block.sums.size
        block.sums.size += 1
    credit_edge(block, here, slot, here.products, block.scale * value, addend, sums[at].table)


cdef void visit_leaf(Block* block, const Step* step, Py_ssize_t first_row) noexcept nogil:
    cdef const PathNode* here = <PathNode*>block.path.data + step.depth
    descend(block, step, first_row)
    if block.paths.tree.width == 1:
        credit_value(block, here, 0, step.values.value - block.paths.centre)
        return
    cdef const uint32_t* slots = <uint32_t*>block.paths.tree.arrays[<int>SLOTS].data
    cdef const double* values = <double*>block.paths.tree.arrays[<int>VALUES].data
    cdef Py_ssize_t entry, first = step.values.entries.first
    for entry in range(first, first + step.values.entries.count):
        if slots[entry] >= block.job.first_slot:
            credit_value(block, here, slots[entry] - block.job.first_slot, values[entry])


cdef void ascend(Block* block, const PathNode* here) noexcept nogil:
    """Credit the edge above an inner node with its sums, and add them, or hand them, to its parent."""
    cdef Sum* sums = <Sum*>block.sums.data
    cdef Py_ssize_t i, n_kept = here.first_sum
    cdef Sum own
    cdef double* parents
    for i in range(here.first_sum, block.sums.size):
        own = sums[i]
        if own.outer >= (here - 1).first_sum:
            parents = sums[own.outer].table
            block.innermost[own.slot] = own.outer
        else:
            parents = NULL
            sums[i] = sums[n_kept]  # a swap, so that every entry keeps a table of its own
            sums[n_kept] = own
            block.innermost[own.slot] = n_kept
            n_kept += 1
        credit_edge(block, here, own.slot, own.table, 1, parents, parents)
    block.sums.size = n_kept


cdef int traverse_paths(Block* block, Py_ssize_t first_row) noexcept nogil:
    cdef const Step* steps = <Step*>block.paths.steps.data
    cdef PathNode* path = <PathNode*>block.path.data
    cdef Py_ssize_t i, depth = 0, n_steps = block.paths.steps.size
    route(block, steps[0].inner, first_row, &path[0])
    for i in range(1, n_steps):
        if steps[i].inner:
            depth += 1
            descend(block, &steps[i], first_row)
            route(block, steps[i].inner, first_row, &path[depth])
        elif is_wanted(block.paths.tree, &steps[i], block.job.first_slot):
            visit_leaf(block, &steps[i], first_row)
        while depth >= (steps[i + 1].depth if i + 1 < n_steps else 1):
            ascend(block, &path[depth])
            depth -= 1
        if i % STEPS_PER_CHECK == 1 and should_stop(block.job.watch, block.thread):
            return -1
    for i in range(block.sums.size):
        block.innermost[(<Sum*>block.sums.data)[i].slot] = -1
    return 0


cdef int set_tables(Block* block, Py_ssize_t n_rows, Py_ssize_t most_sums) noexcept nogil:
    cdef Py_ssize_t path_length = block.paths.depth + 1, size = block.n_points * n_rows, i
    # A pair and its column take three words.
    cdef Py_ssize_t most_pairs = whole_groups(block.paths.n_distinct)
    cdef Py_ssize_t node_size = size + 2 * n_rows + (size + 3 * most_pairs if block.job.interactions else 0)
    cdef double* room = reserve(&block.table_room, path_length * node_size + most_sums * size)
    block.path.size = block.sums.size = 0
    cdef PathNode* path = <PathNode*>extend(&block.path, path_length, sizeof(PathNode))
    cdef Sum* sums = <Sum*>extend(&block.sums, most_sums, sizeof(Sum))
    if room == NULL or path == NULL or sums == NULL:
        return -1
    for i in range(size + n_rows):  # the root's products and states
        room[i] = 1
    for i in range(path_length):
        path[i].edge.n_points, path[i].edge.n_rows = block.n_points, n_rows
        path[i].products, path[i].edge.states = room, room + size
        path[i].branches = room + size + n_rows
        path[i].edge.branches = path[i - 1].branches if i else NULL
        path[i].n_pairs = 0
        if block.job.interactions:
            path[i].ratios = path[i].branches + n_rows
            path[i].pairs = <Pair*>(path[i].ratios + size)
            path[i].paired_columns = <uint32_t*>(path[i].pairs + most_pairs)
        room += node_size
    if block.job.interactions:
        memset(path[0].ratios, 0, size * sizeof(double))
    for i in range(most_sums):
        sums[i].table = room + i * size
    block.sums.size = path[0].first_sum = 0
    return 0


cdef void choose_points(Block* block, Py_ssize_t rule_size, Py_ssize_t first) noexcept nogil:
    if rule_size == block.rule_size and rule_size <= MAX_POINTS:
        return
    block.rule_size, block.n_points = rule_size, min(rule_size - first, <Py_ssize_t>MAX_POINTS)
    cdef int i
    for i in range(block.n_points):
        block.points[i] = gauss_point(rule_size, first + i)
        block.over_weights[i] = 1 / block.points[i].weight


cdef int explain_tree(Block* block) noexcept nogil:
    """Traverse the tree once for each batch of points and each part of the rows."""
    cdef const Paths* paths = &block.paths
    cdef Py_ssize_t rule_size = (paths.n_distinct + 1) // 2, first_point = 0, first_row, n_rows
    cdef Py_ssize_t most_sums = min(paths.depth * block.job.n_slots, paths.n_values)
    while first_point < rule_size:
        choose_points(block, rule_size, first_point)
        n_rows = whole_groups(rows_that_fit(block.n_rows, (paths.depth + most_sums) * (block.n_points + 1)))
        first_row = 0
        while first_row < block.n_rows:
            if set_tables(block, min(n_rows, block.n_rows - first_row), most_sums):
                return -1
            if traverse_paths(block, first_row):
                return -1
            first_row += n_rows
        first_point += MAX_POINTS
    return 0


cdef void add_mean(const Paths* paths, double scale, double* sums) noexcept nogil:
    """Add the tree's mean answer, by the weight of its training rows."""
    cdef const Step* steps = <Step*>paths.steps.data
    cdef Py_ssize_t i
    for i in range(paths.steps.size):
        if not steps[i].inner:
            add_values(paths.tree, steps[i].values, scale * steps[i].cover, sums)


cdef void write_interactions(const Block* block, Py_ssize_t row, double* values) noexcept nogil:
    """Give each column of a pair half of its credit. What is left of a column's value is its main effect."""
    cdef Py_ssize_t n_columns = block.job.n_columns, n_slots = block.job.n_slots, one, other, slot
    cdef double half, main
    for one in range(n_columns):
        for slot in range(n_slots):
            main = credits_of(block, one, one)[slot * block.n_rows + row]
            for other in range(n_columns):
                if other != one:
                    half = credits_of(block, one, other)[slot * block.n_rows + row] / 2
                    values[(one * n_columns + other) * n_slots + slot] = half
                    main -= half
            values[(one * n_columns + one) * n_slots + slot] = main


cdef int explain_rows(Block* block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const ShapJob* job = block.job
    cdef Py_ssize_t n_features = job.X.n_columns, row_size = job.n_credited * job.n_slots, i, row
    block.n_rows = whole_groups(stop - start)
    block.cells = reserve(&block.cell_room, (n_features + row_size) * block.n_rows)
    block.has_missing = <char*>calloc(n_features, 1)
    block.innermost = <Py_ssize_t*>calloc(job.n_slots, sizeof(Py_ssize_t))
    if not (block.cells and block.has_missing and block.innermost):
        return -1
    memset(block.innermost, -1, job.n_slots * sizeof(Py_ssize_t))
    block.credits = block.cells + n_features * block.n_rows
    memset(block.credits, 0, row_size * block.n_rows * sizeof(double))
    read_rows(&job.X, start, stop, block.cells, block.n_rows)
    for i in range(n_features):
        for row in range(block.n_rows):
            block.has_missing[i] |= isnan(block.cells[i * block.n_rows + row]) != 0

    for i in range(job.n_trees):
        block.scale = job.scales[i]
        if list_paths(&block.paths, job, job.trees[i]) or explain_tree(block):
            return -1
        if start == 0:
            add_mean(&block.paths, block.scale, job.means)
    for row in range(start, stop):
        if job.interactions:
            i = row * job.n_columns * job.n_columns * job.n_slots
            write_interactions(block, row - start, job.values + i)
            continue
        for i in range(row_size):
            job.values[row * row_size + i] = block.credits[i * block.n_rows + row - start]
    return 0


cdef int explain_block(void* context, int index, int thread) noexcept nogil:
    cdef const ShapJob* job = <ShapJob*>context
    cdef Block block
    memset(&block, 0, sizeof(block))
    block.job, block.kernels, block.thread = job, all_kernels[instruction_set], thread
    cdef Py_ssize_t start = index * job.block_rows
    cdef int status = explain_rows(&block, start, min(start + job.block_rows, job.X.n_rows))
    free_paths(&block.paths)
    free(block.has_missing)
    free(block.innermost)
    free(block.cell_room.data)
    free(block.table_room.data)
    free(block.path.data)
    free(block.sums.data)
    return status


@cython.boundscheck(True)
def shapley_values(
    Ensemble ensemble not None, const double[::1] scales, X, int n_threads, Py_ssize_t first_slot=0,
    viewed_columns=(), bint interactions=False
):
    """Explain the sum of the trees' answers, each times its scale.

    Return the values, of shape (n_rows, n_columns, width - first_slot), and the mean sum, of the whole width.
    With `interactions`, the values have two axes of columns.
    The last features of X are views of the `viewed_columns`.
    """
    cdef ShapJob job
    _kept = view_matrix(X, "csr", &job.X)
    cdef tuple trees = ensemble.trees
    cdef Py_ssize_t width = trees[0].width, n_rows = job.X.n_rows
    if job.X.n_columns != trees[0].n_features or len(scales) != len(trees) or not 0 <= first_slot < width:
        raise ValueError("The table, the scales or the slot do not suit these trees.")
    job.n_trees, job.first_slot, job.n_slots = len(trees), first_slot, width - first_slot
    cdef const Py_ssize_t[::1] column_of = columns_of_features(job.X.n_columns, viewed_columns)
    job.column_of, job.n_columns = &column_of[0], job.X.n_columns - len(viewed_columns)
    job.interactions = interactions
    job.n_credited = job.n_columns * (job.n_columns + 1) // 2 if interactions else job.n_columns
    values, means = np.empty((n_rows, *[job.n_columns] * (1 + interactions), job.n_slots)), np.zeros(width)
    cdef double[::1] value_view = values.reshape(-1)
    cdef double[::1] mean_view = means
    cdef Watcher watcher = Watcher()
    job.values, job.means, job.scales = &value_view[0], &mean_view[0], &scales[0]
    job.trees, job.watch = ensemble.data, &watcher.watch

    n_threads = count_threads(n_threads, whole_groups(n_rows) // ROW_GROUP)
    most_rows = whole_groups(rows_that_fit(BLOCK_ROWS, job.X.n_columns + job.n_credited * job.n_slots))
    job.block_rows = whole_groups(rows_per_chunk(n_rows, most_rows, n_threads))
    watcher.run(explain_block, &job, (n_rows - 1) // job.block_rows + 1, n_threads)
    return values, means
