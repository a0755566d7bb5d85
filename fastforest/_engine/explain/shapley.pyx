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

from libc.math cimport isnan
from libc.stdint cimport uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from fastforest._engine.explain.shap_paths cimport (
    Entry, Paths, Point, ShapJob, Step, free_paths, list_paths, list_points, read_rows, reserve,
    rows_that_fit, start_job
)
from fastforest._engine.level_tests cimport UNSEEN, count_children, special_branch
from fastforest._engine.nodes cimport FLAG_BITS, STOPS_MISSING, TESTS, Array, Node, add_values
from fastforest._engine.parallel cimport Watcher, count_threads, should_stop
from fastforest._engine.predict.predictor cimport rows_per_chunk
from fastforest._engine.simd.kernels cimport MAX_POINTS, Edge, Pair, kernels


cdef enum:
    # More rows share the cost of an edge's factors, and fewer keep its tables in the L1 cache.
    BLOCK_ROWS = 128
    # The rows of the widest vector.
    ROW_GROUP = 8
    STEPS_PER_CHECK = 256


# A node on the path, and the edge above it.
cdef struct PathNode:
    Edge edge
    const Step* step
    double* products
    double* branches
    double* ratios  # of the edge's column, for interactions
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
    char* has_missing  # by feature
    Py_ssize_t* innermost  # each slot's last sum, or -1
    Paths paths
    # The part of the rows, and the batch of points, that one traversal takes.
    Py_ssize_t first_row
    const Point* points
    double over_weights[MAX_POINTS]
    int n_points
    PathNode* path
    Sum* sums
    Py_ssize_t n_sums
    Pair* pairs  # of the edge that is being credited
    int n_pairs
    const PathNode** latest  # by position, the last edge on the path that tests that column
    Array cell_room
    Array table_room


cdef inline Py_ssize_t whole_groups(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + ROW_GROUP - 1) // ROW_GROUP * ROW_GROUP


cdef inline double* credits_of(const Block* block, Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    """Pairs of columns lie in a lower triangle, with each column's own value on the diagonal."""
    cdef Py_ssize_t in_triangle = max(one, other) * (max(one, other) + 1) // 2 + min(one, other)
    return block.credits + (in_triangle if block.job.interactions else one) * block.job.n_slots * block.n_rows


cdef void route(const Block* block, PathNode* here) noexcept nogil:
    """Find the branch that each row would take at a node."""
    cdef const Node* node = here.step.inner
    cdef Py_ssize_t feature = node.test >> FLAG_BITS, row, n_rows = here.edge.n_rows
    cdef const double* x = block.cells + feature * block.n_rows + block.first_row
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


cdef void descend(const Block* block, const Step* step) noexcept nogil:
    cdef PathNode* here = &block.path[step.depth]
    cdef const PathNode* earlier = &block.path[step.earlier.depth]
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
    edge.branch, edge.share, edge.earlier_states = step.branch, step.share, earlier.edge.states
    here.step, here.first_sum = step, block.n_sums
    kernels.descend_edge(edge, (here - 1).products, here.products)
    if step.inner:
        route(block, here)
        if block.job.interactions:
            kernels.add_gains(edge, block.over_weights, earlier.ratios, here.ratios)


cdef void list_pairs(Block* block, const PathNode* here) noexcept nogil:
    """Pair an edge with the latest ratios of each other column on the path."""
    cdef const PathNode* other
    cdef Py_ssize_t i
    for i in range(here.step.depth):
        block.latest[block.path[i + 1].step.position] = &block.path[i + 1]
    block.latest[here.step.position] = block.latest[here.step.n_distinct - 1]
    block.n_pairs = here.step.n_distinct - 1
    for i in range(block.n_pairs):
        other = block.latest[i]
        block.pairs[i] = Pair(other.ratios, credits_of(block, other.step.column, here.step.column))


cdef inline void credit(
    const Block* block, const PathNode* here, Py_ssize_t slot, const double* table, double scale,
    const double* addend, double* total
) noexcept nogil:
    cdef Py_ssize_t offset = slot * block.n_rows + block.first_row, column = here.step.column
    if block.n_pairs:
        kernels.credit_pairs(&here.edge, table, scale, block.pairs, block.n_pairs, offset)
    kernels.credit_edge(&here.edge, table, scale, credits_of(block, column, column) + offset, addend, total)


cdef void credit_leaf(Block* block, const PathNode* here) noexcept nogil:
    """Credit the edge above a leaf with each of its values, and add those to the parent's sums."""
    cdef const Entry* entries = <Entry*>block.paths.entries.data + here.step.first_entry
    cdef Sum* sums = block.sums
    cdef const double* addend
    cdef Py_ssize_t i, at
    for i in range(here.step.n_entries):
        at = block.innermost[entries[i].slot]
        if at >= (here - 1).first_sum:
            addend = sums[at].table
        else:
            addend, sums[block.n_sums].slot, sums[block.n_sums].outer = NULL, entries[i].slot, at
            at = block.innermost[entries[i].slot] = block.n_sums
            block.n_sums += 1
        credit(block, here, entries[i].slot, here.products, entries[i].value, addend, sums[at].table)


cdef void credit_inner(Block* block, const PathNode* here) noexcept nogil:
    """Credit the edge above an inner node with its sums, and add them, or hand them, to its parent."""
    cdef Sum* sums = block.sums
    cdef Py_ssize_t i, n_kept = here.first_sum
    cdef Sum own
    cdef double* parents
    for i in range(here.first_sum, block.n_sums):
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
        credit(block, here, own.slot, own.table, 1, parents, parents)
    block.n_sums = n_kept


cdef int traverse_paths(Block* block) noexcept nogil:
    cdef const Step* steps = block.paths.steps
    cdef const PathNode* here = block.path
    cdef Py_ssize_t i
    route(block, block.path)
    for i in range(1, steps.size):
        if steps[i].inner or steps[i].n_entries:
            descend(block, &steps[i])
            here += 1
        # Go back up the edges whose subtrees end with this step.
        while here.step.depth and here.step + here.step.size == &steps[i + 1]:
            if block.job.interactions:
                list_pairs(block, here)
            if here.step.inner:
                credit_inner(block, here)
            else:
                credit_leaf(block, here)
            here -= 1
        if i % STEPS_PER_CHECK == 1 and should_stop(block.job.watch, block.thread):
            return -1
    for i in range(block.n_sums):
        block.innermost[block.sums[i].slot] = -1
    return 0


cdef int set_tables(Block* block, Py_ssize_t n_rows, Py_ssize_t most_sums) noexcept nogil:
    cdef Py_ssize_t path_length = block.paths.depth + 1, size = block.n_points * n_rows, i
    cdef Py_ssize_t node_size = 2 * n_rows + (1 + block.job.interactions) * size
    cdef double* room = <double*>reserve(
        &block.table_room,
        path_length * (node_size * sizeof(double) + sizeof(PathNode) + sizeof(Pair) + sizeof(PathNode*))
        + most_sums * (size * sizeof(double) + sizeof(Sum))
    )
    if room == NULL:
        return -1
    cdef PathNode* path = <PathNode*>(room + path_length * node_size + most_sums * size)
    block.path, block.sums = path, <Sum*>(path + path_length)
    block.pairs = <Pair*>(block.sums + most_sums)
    block.latest = <const PathNode**>(block.pairs + path_length)
    for i in range(node_size):  # The root's products and states are 1, and its ratios 0.
        room[i] = i < size + n_rows
    for i in range(path_length):
        path[i].edge.n_points, path[i].edge.n_rows = block.n_points, n_rows
        path[i].products, path[i].edge.states = room, room + size
        path[i].branches, path[i].ratios = room + size + n_rows, room + size + 2 * n_rows
        path[i].edge.branches = path[i - 1].branches if i else NULL
        room += node_size
    for i in range(most_sums):
        block.sums[i].table = room + i * size
    path.step, path.first_sum, block.n_sums = block.paths.steps, 0, 0
    return 0


cdef int explain_tree(Block* block) noexcept nogil:
    """Traverse the tree once for each batch of points and each part of the rows."""
    cdef const Paths* paths = &block.paths
    cdef Py_ssize_t most_sums = min(paths.depth * block.job.n_slots, paths.entries.size), first = 0, n_rows, i
    if list_points(&block.paths):
        return -1
    while first < paths.points.size:
        block.points = <Point*>paths.points.data + first
        block.n_points = min(paths.points.size - first, <Py_ssize_t>MAX_POINTS)
        for i in range(block.n_points):
            block.over_weights[i] = 1 / block.points[i].weight
        n_rows = whole_groups(rows_that_fit(block.n_rows, (paths.depth + most_sums) * (block.n_points + 1)))
        block.first_row = 0
        while block.first_row < block.n_rows:
            if set_tables(block, min(n_rows, block.n_rows - block.first_row), most_sums):
                return -1
            if traverse_paths(block):
                return -1
            block.first_row += n_rows
        first += MAX_POINTS
    return 0


cdef void add_mean(const Paths* paths, double scale, double* sums) noexcept nogil:
    """Add the tree's mean answer, by the weight of its training rows."""
    cdef Py_ssize_t i
    for i in range(paths.steps.size):
        if not paths.steps[i].inner:
            add_values(paths.tree, paths.steps[i].values, scale * paths.steps[i].cover, sums)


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
    cdef Py_ssize_t n_doubles = (n_features + row_size) * block.n_rows
    cdef Py_ssize_t n_bytes = n_doubles * sizeof(double) + job.n_slots * sizeof(Py_ssize_t) + n_features
    block.cells = <double*>reserve(&block.cell_room, n_bytes)
    if block.cells == NULL:
        return -1
    block.credits = block.cells + n_features * block.n_rows
    block.innermost = <Py_ssize_t*>(block.cells + n_doubles)
    block.has_missing = <char*>(block.innermost + job.n_slots)
    memset(block.credits, 0, row_size * block.n_rows * sizeof(double))
    memset(block.has_missing, False, n_features)
    memset(block.innermost, -1, job.n_slots * sizeof(Py_ssize_t))
    read_rows(&job.X, start, stop, block.cells, block.n_rows)
    for i in range(n_features):
        for row in range(block.n_rows):
            block.has_missing[i] |= isnan(block.cells[i * block.n_rows + row]) != 0

    for i in range(job.n_trees):
        if list_paths(&block.paths, job, job.trees[i], job.scales[i]) or explain_tree(block):
            return -1
        if start == 0:
            add_mean(&block.paths, job.scales[i], job.means)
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
    block.job, block.thread = job, thread
    cdef Py_ssize_t start = index * job.block_rows
    cdef int status = explain_rows(&block, start, min(start + job.block_rows, job.X.n_rows))
    free_paths(&block.paths)
    free(block.cell_room.data)
    free(block.table_room.data)
    return status


def shapley_values(ensemble, scales, X, column_of, first_slot, int n_threads, bint interactions):
    """Explain the sum of the trees' answers, each times its scale. `column_of` has each feature's column.

    Return the values, of shape (n_rows, n_columns, width - first_slot), and the mean sum, of the whole width.
    With `interactions`, the values have two axes of columns.
    """
    cdef ShapJob job
    _kept = start_job(&job, ensemble, scales, X, column_of, first_slot)
    cdef Py_ssize_t n_rows = job.X.n_rows
    job.interactions = interactions
    job.n_credited = job.n_columns * (job.n_columns + 1) // 2 if interactions else job.n_columns
    values = np.empty((n_rows, *[job.n_columns] * (1 + interactions), job.n_slots))
    means = np.zeros(job.trees[0].width)
    cdef double[::1] value_view = values.reshape(-1), mean_view = means
    cdef Watcher watcher = Watcher()
    job.values, job.means, job.watch = &value_view[0], &mean_view[0], &watcher.watch

    n_threads = count_threads(n_threads, whole_groups(n_rows) // ROW_GROUP)
    most_rows = whole_groups(rows_that_fit(BLOCK_ROWS, job.X.n_columns + job.n_credited * job.n_slots))
    job.block_rows = whole_groups(rows_per_chunk(n_rows, most_rows, n_threads))
    watcher.run(explain_block, &job, (n_rows - 1) // job.block_rows + 1, n_threads)
    return values, means
