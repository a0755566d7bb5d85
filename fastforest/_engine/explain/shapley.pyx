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

A test of a view counts as one of its column, so that they are one player.
"""

import numpy as np

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint32_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastforest._engine.level_tests cimport UNSEEN, count_children, special_branch
from fastforest._engine.data.matrix cimport Matrix, read_cell, read_entry, view_matrix
from fastforest._engine.nodes cimport (
    FLAG_BITS, SLOTS, STOPS_MISSING, TESTS, VALUES, Array, Node, TreeData, extend
)
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.explain.quadrature cimport Point, gauss_point
from fastforest._engine.explain.shap_paths cimport Paths, Step, add_mean, free_paths, list_paths
from fastforest._engine.predict.predictor cimport Ensemble

from fastforest._engine.explain.views import columns_of_features
from fastforest._splitter import INSTRUCTION_SETS, instructions_in_use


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

    ctypedef struct Kernels "FfShapleyKernels":
        void (*descend)(const Edge*, const double*, double*) noexcept nogil
        void (*credit)(const Edge*, const double*, double, double*, const double*, double*) noexcept nogil

    const Kernels* all_kernels "ff_shapley_kernels"


cdef enum:
    # More rows share the cost of an edge's factors, and fewer keep its tables in the L1 cache.
    BLOCK_ROWS = 128
    # A wide table or a deep tree is taken in fewer rows, to keep each kind of table within this.
    TABLE_BYTES = 1 << 25
    CACHE_LINE = 64
    STEPS_PER_CHECK = 256


cdef struct ShapJob:
    Matrix X
    const TreeData** trees
    const double* scales
    const Py_ssize_t* column_of  # each feature of X
    Py_ssize_t n_columns
    Py_ssize_t n_trees
    Py_ssize_t first_slot
    Py_ssize_t n_slots
    Py_ssize_t block_rows
    Kernels kernels
    Watch* watch
    double* values
    double* means


# A node on the path, and the edge above it.
cdef struct PathNode:
    Edge edge
    double* products
    double* branches
    double* credits  # of the edge's column
    Py_ssize_t first_sum


# Value x product, added over the leaves seen so far below one node. A slot that none of them has needs none.
cdef struct Sum:
    double* table
    Py_ssize_t slot
    Py_ssize_t outer  # the same slot's sum in a node further up, or -1


# Some rows on their way through all the trees. Tables have the row as their last index.
cdef struct Block:
    const ShapJob* job
    int thread
    Py_ssize_t n_rows  # with the padding
    double* cells
    double* credits
    char* has_missing
    Py_ssize_t* innermost  # each slot's last sum, or -1
    Paths paths
    const TreeData* tree
    double scale
    double centre
    Point points[MAX_POINTS]
    int n_points
    Py_ssize_t rule_size
    Array cell_room
    Array table_room
    Array path
    Array sums


cdef inline Py_ssize_t whole_groups(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + ROW_GROUP - 1) // ROW_GROUP * ROW_GROUP


cdef inline Py_ssize_t rows_within_budget(Py_ssize_t n_rows, Py_ssize_t doubles_per_row) noexcept nogil:
    return whole_groups(min(n_rows, TABLE_BYTES // (8 * doubles_per_row) + 1))


cdef double* reserve(Array* room, Py_ssize_t n_doubles) noexcept nogil:
    room.size = 0
    cdef char* start = <char*>extend(room, n_doubles + CACHE_LINE // 8, sizeof(double))
    return <double*>(start + (-<uintptr_t>start) % CACHE_LINE) if start else NULL


cdef void route(const Block* block, const Node* node, Py_ssize_t first_row, PathNode* here) noexcept nogil:
    """Find the branch that each row would take at a node."""
    cdef Py_ssize_t feature = node.test >> FLAG_BITS, row, n_rows = here.edge.n_rows
    cdef const double* x = block.cells + feature * block.n_rows + first_row
    cdef const uint32_t* tests = <uint32_t*>block.tree.arrays[<int>TESTS].data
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
    here.credits = block.credits + step.column * block.job.n_slots * block.n_rows + first_row
    here.first_sum = block.sums.size
    block.job.kernels.descend(edge, path[step.depth - 1].products, here.products)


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
    block.job.kernels.credit(
        &here.edge, here.products, block.scale * value, here.credits + slot * block.n_rows, addend,
        sums[at].table
    )


cdef void visit_leaf(Block* block, const Step* step, Py_ssize_t first_row) noexcept nogil:
    cdef const PathNode* here = <PathNode*>block.path.data + step.depth
    if block.tree.width == 1:
        descend(block, step, first_row)
        credit_value(block, here, 0, step.values.value - block.centre)
        return
    cdef const uint32_t* slots = <uint32_t*>block.tree.arrays[<int>SLOTS].data
    cdef const double* values = <double*>block.tree.arrays[<int>VALUES].data
    cdef Py_ssize_t entry, first = step.values.entries.first
    cdef bint has_descended = False
    for entry in range(first, first + step.values.entries.count):
        if slots[entry] >= block.job.first_slot:
            if not has_descended:
                descend(block, step, first_row)
                has_descended = True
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
        block.job.kernels.credit(
            &here.edge, own.table, 1, here.credits + own.slot * block.n_rows, parents, parents
        )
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
        else:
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
    cdef double* room = reserve(&block.table_room, path_length * (size + 2 * n_rows) + most_sums * size)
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
        room += size + 2 * n_rows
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


cdef int explain_tree(Block* block) noexcept nogil:
    """Traverse the tree once for each batch of points and each part of the rows."""
    cdef const Paths* paths = &block.paths
    cdef Py_ssize_t rule_size = (paths.n_distinct + 1) // 2, first_point = 0, first_row, n_rows
    cdef Py_ssize_t most_sums = min(paths.depth * block.job.n_slots, paths.n_values)
    # A constant changes no Shapley value, and a large one would cost digits.
    block.centre = 0
    if block.tree.width == 1:
        add_mean(paths, block.tree, 1, &block.centre)
    while first_point < rule_size:
        choose_points(block, rule_size, first_point)
        n_rows = rows_within_budget(block.n_rows, (paths.depth + most_sums) * (block.n_points + 1))
        first_row = 0
        while first_row < block.n_rows:
            if set_tables(block, min(n_rows, block.n_rows - first_row), most_sums):
                return -1
            if traverse_paths(block, first_row):
                return -1
            first_row += n_rows
        first_point += MAX_POINTS
    return 0


cdef void read_rows(Block* block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Matrix* X = &block.job.X
    cdef Py_ssize_t row, entry, column
    cdef double x
    for row in range(start, stop):
        for entry in range(X.starts[row] if X.starts else 0, X.starts[row + 1] if X.starts else X.n_columns):
            column = X.places[entry] if X.starts else entry
            x = read_entry(X, entry) if X.starts else read_cell(X, row, column)
            block.cells[column * block.n_rows + row - start] = x
            block.has_missing[column] |= isnan(x) != 0


cdef int explain_rows(Block* block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const ShapJob* job = block.job
    cdef Py_ssize_t n_features = job.X.n_columns, row_size = job.n_columns * job.n_slots, i, row
    block.n_rows = whole_groups(stop - start)
    block.cells = reserve(&block.cell_room, (n_features + row_size) * block.n_rows)
    block.has_missing = <char*>calloc(n_features, 1)
    block.innermost = <Py_ssize_t*>calloc(job.n_slots, sizeof(Py_ssize_t))
    block.paths.depth_of = <uint32_t*>calloc(job.n_columns, sizeof(uint32_t))
    block.paths.column_of = job.column_of
    if not (block.cells and block.has_missing and block.innermost and block.paths.depth_of):
        return -1
    memset(block.cells, 0, (n_features + row_size) * block.n_rows * sizeof(double))
    memset(block.innermost, -1, job.n_slots * sizeof(Py_ssize_t))
    block.credits = block.cells + n_features * block.n_rows
    read_rows(block, start, stop)

    for i in range(job.n_trees):
        block.tree, block.scale = job.trees[i], job.scales[i]
        if list_paths(&block.paths, block.tree) or explain_tree(block):
            return -1
        if start == 0:
            add_mean(&block.paths, block.tree, block.scale, job.means)
    for row in range(start, stop):
        for i in range(row_size):
            job.values[row * row_size + i] = block.credits[i * block.n_rows + row - start]
    return 0


cdef int explain_block(void* context, int index, int thread) noexcept nogil:
    cdef const ShapJob* job = <ShapJob*>context
    cdef Block block
    memset(&block, 0, sizeof(block))
    block.job, block.thread = job, thread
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
    viewed_columns=()
):
    """Explain the sum of the trees' answers, each times its scale.

    Return the values, of shape (n_rows, n_columns, width - first_slot), and the mean sum, of the whole width.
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
    values, means = np.empty((n_rows, job.n_columns, job.n_slots)), np.zeros(width)
    cdef double[:, :, ::1] value_view = values
    cdef double[::1] mean_view = means
    cdef Watcher watcher = Watcher()
    job.values, job.means, job.scales = &value_view[0, 0, 0], &mean_view[0], &scales[0]
    job.trees, job.watch = ensemble.data, &watcher.watch
    job.kernels = all_kernels[INSTRUCTION_SETS.index(instructions_in_use())]

    n_threads = count_threads(n_threads, whole_groups(n_rows) // ROW_GROUP)
    cdef Py_ssize_t most_rows = rows_within_budget(BLOCK_ROWS, job.X.n_columns * (job.n_slots + 1))
    cdef Py_ssize_t n_blocks = n_threads * ((n_rows - 1) // (n_threads * most_rows) + 1)
    job.block_rows = whole_groups((n_rows - 1) // n_blocks + 1)
    watcher.run(explain_block, &job, (n_rows - 1) // job.block_rows + 1, n_threads)
    return values, means
