# cython: boundscheck=False, wraparound=False, cdivision=True
"""What both kinds of TreeSHAP work from: a tree's edges in depth-first order, the rows, and quadrature.

Rows that ID3 stops at a node count as one more branch, to a leaf with the node's own answer.
"""

from libc.math cimport M_PI, cos, fabs
from libc.stdint cimport uint32_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memset

from fastforest._engine.data.matrix cimport Matrix, read_cell, read_entry, view_matrix
from fastforest._engine.level_tests cimport count_children
from fastforest._engine.node_stats cimport count_counted, read_counts
from fastforest._engine.nodes cimport (
    FLAG_BITS, INNER_VALUES, MET_MISSING, NODES, SLOTS, STOPS_MISSING, VALUES, WEIGHTS, Array, Node, Payload,
    TreeData, extend
)
from fastforest._engine.parallel cimport Watch
from fastforest._engine.predict.predictor cimport Ensemble


cdef enum:
    # A wide table or a deep tree is taken in fewer rows, to keep each kind of table within this.
    TABLE_BYTES = 1 << 25
    CACHE_LINE = 64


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
    Watch* watch
    double* values
    # For path-dependent values.
    bint interactions
    Py_ssize_t n_credited  # the columns, or the pairs of them
    double* means
    # For interventional values.
    Matrix background
    const double* pair_weights  # or NULL for ones


# One of a leaf's values, times the tree's scale. Slots count from the first that is explained.
cdef struct Entry:
    Py_ssize_t slot
    double value


# An edge, and the node below it. The root's has a depth of 0.
cdef struct Step:
    const Node* inner  # NULL at a leaf
    const Step* earlier  # the nearest edge above that tests the same column, or else the root's
    Payload values  # of a leaf
    double share  # of the parent's weight
    double cover  # the share of the root's weight
    double before  # the product of the shares of the edges above that test the same column
    uint32_t column
    uint32_t branch
    uint32_t depth
    uint32_t n_distinct  # columns from the root to here
    uint32_t position  # of the column among those
    uint32_t size  # the steps of the subtree, with this one
    uint32_t first_entry
    uint32_t n_entries


cdef struct Point:
    double t
    double rest  # 1 - t
    double weight


cdef struct Paths:
    const TreeData* tree
    Step* steps
    Array entries
    Array points
    Py_ssize_t depth
    Py_ssize_t n_distinct  # the most on any path
    # By node, while the steps are listed.
    double* weights
    uint32_t* sizes
    Array node_room
    Array step_room


cdef inline object start_job(
    ShapJob* job, Ensemble ensemble, const double[::1] scales, X, const Py_ssize_t[::1] column_of,
    Py_ssize_t first_slot
):
    """Return what the caller must keep alive."""
    job.trees, job.n_trees, job.scales = ensemble.data, len(ensemble.trees), &scales[0]
    job.column_of, job.n_columns = &column_of[0], column_of.base.max() + 1
    job.first_slot, job.n_slots = first_slot, ensemble.data[0].width - first_slot
    return view_matrix(X, "csr", &job.X)


cdef inline void free_paths(Paths* paths) noexcept nogil:
    free(paths.entries.data)
    free(paths.points.data)
    free(paths.node_room.data)
    free(paths.step_room.data)


cdef inline Py_ssize_t rows_that_fit(Py_ssize_t n_rows, Py_ssize_t doubles_per_row) noexcept nogil:
    return min(n_rows, TABLE_BYTES // (8 * doubles_per_row) + 1)


cdef inline void* reserve(Array* room, Py_ssize_t n_bytes) noexcept nogil:
    """Reuse the room for this much, from the start of a cache line. Return NULL if memory ran out."""
    room.size = 0
    cdef char* start = <char*>extend(room, n_bytes + CACHE_LINE, 1)
    return start + (-<uintptr_t>start) % CACHE_LINE if start else NULL


cdef inline void read_rows(
    const Matrix* X, Py_ssize_t start, Py_ssize_t stop, double* cells, Py_ssize_t stride
) noexcept nogil:
    """Give each feature `stride` cells: those of these rows, and then zeros."""
    cdef Py_ssize_t row, i
    memset(cells, 0, X.n_columns * stride * sizeof(double))
    for row in range(start, stop):
        if X.starts:
            for i in range(X.starts[row], X.starts[row + 1]):
                cells[X.places[i] * stride + row - start] = read_entry(X, i)
        else:
            for i in range(X.n_columns):
                cells[i * stride + row - start] = read_cell(X, row, i)


cdef inline int measure_subtrees(Paths* paths) noexcept nogil:
    """Find each node's weight, and the number of steps in its subtree."""
    cdef const Node* nodes = <Node*>paths.tree.arrays[<int>NODES].data
    cdef Py_ssize_t n_nodes = paths.tree.arrays[<int>NODES].size, leaf = count_counted(paths.tree, WEIGHTS)
    cdef Py_ssize_t i, child
    cdef double* weights = <double*>reserve(&paths.node_room, (2 * n_nodes + leaf) * sizeof(double))
    if weights == NULL:
        return -1
    cdef double* stored = weights + n_nodes
    cdef uint32_t* sizes = <uint32_t*>(stored + leaf)
    cdef double heaviest = 0
    read_counts(paths.tree, WEIGHTS, stored)
    paths.weights, paths.sizes = stored if leaf == n_nodes else weights, sizes
    for i in range(leaf):
        heaviest = max(heaviest, stored[i])
    for i in range(n_nodes - 1, -1, -1):
        weights[i], sizes[i] = 0, 1 + (nodes[i].test & STOPS_MISSING != 0)
        for child in range(i + nodes[i].child, i + nodes[i].child + <Py_ssize_t>count_children(&nodes[i])):
            weights[i] += weights[child]
            sizes[i] += sizes[child]
        if not nodes[i].child:
            leaf -= 1
            weights[i] = stored[leaf] / heaviest  # so that no sum overflows
    return 0


cdef inline void lead_to(const Paths* paths, Step* step, Py_ssize_t index) noexcept nogil:
    cdef const Node* node = <Node*>paths.tree.arrays[<int>NODES].data + index
    step.inner, step.values, step.size = node if node.child else NULL, node.payload, paths.sizes[index]


cdef inline void list_edges(Paths* paths, Step* parent, uint32_t column, const Step* earlier) noexcept nogil:
    """Write the edges below an inner node. Each is followed by room for its subtree."""
    cdef const Node* node = parent.inner
    cdef Py_ssize_t at = node - <Node*>paths.tree.arrays[<int>NODES].data, branch
    cdef Step* place = parent + 1
    cdef Step step = parent[0]
    step.column, step.earlier, step.before = column, earlier, earlier.before * earlier.share
    step.position = earlier.position if earlier.depth else parent.n_distinct
    step.depth += 1
    step.n_distinct += earlier.depth == 0
    cdef double unshared = 1, weight = paths.weights[at]
    for branch in range(<Py_ssize_t>count_children(node) + (node.test & STOPS_MISSING != 0)):
        if branch < <Py_ssize_t>count_children(node):
            lead_to(paths, &step, at + node.child + branch)
            step.share = paths.weights[at + node.child + branch] / weight if weight != 0 else 0
            unshared -= step.share
        else:
            step.inner, step.size = NULL, 1
            step.values = (<Payload*>paths.tree.arrays[<int>INNER_VALUES].data)[at]
            step.share = max(unshared, 0) if node.test & MET_MISSING else 0
        step.branch, step.cover = branch, parent.cover * step.share
        place[0] = step
        place += step.size
    paths.depth = max(paths.depth, <Py_ssize_t>step.depth)
    paths.n_distinct = max(paths.n_distinct, <Py_ssize_t>step.n_distinct)


cdef inline int list_entries(Paths* paths, Step* leaf, Py_ssize_t first_slot) noexcept nogil:
    cdef const uint32_t* slots = <uint32_t*>paths.tree.arrays[<int>SLOTS].data
    cdef const double* values = <double*>paths.tree.arrays[<int>VALUES].data
    cdef Py_ssize_t i, first = leaf.values.entries.first
    cdef Py_ssize_t count = 1 if paths.tree.width == 1 else leaf.values.entries.count
    leaf.first_entry, leaf.n_entries = paths.entries.size, 0
    cdef Entry* entries = <Entry*>extend(&paths.entries, count, sizeof(Entry))
    if entries == NULL:
        return -1
    for i in range(first, first + count):
        if paths.tree.width == 1:
            entries[0] = Entry(slot=0, value=leaf.values.value)
        else:
            entries[leaf.n_entries] = Entry(slot=slots[i] - first_slot, value=values[i])
        leaf.n_entries += entries[leaf.n_entries].slot >= 0
    paths.entries.size = leaf.first_entry + leaf.n_entries
    return 0


cdef inline int list_paths(
    Paths* paths, const ShapJob* job, const TreeData* tree, double scale
) noexcept nogil:
    """Return -1 if memory ran out."""
    paths.tree, paths.depth, paths.n_distinct, paths.entries.size = tree, 0, 0, 0
    if measure_subtrees(paths):
        return -1
    cdef Py_ssize_t n_steps = paths.sizes[0], i
    paths.steps = <Step*>reserve(&paths.step_room, n_steps * sizeof(Step) + job.n_columns * sizeof(uint32_t))
    if paths.steps == NULL:
        return -1
    cdef Step* step = paths.steps
    cdef uint32_t* latest = <uint32_t*>(step + n_steps)  # by column, its last step so far to an inner node
    memset(latest, 0, job.n_columns * sizeof(uint32_t))
    memset(step, 0, sizeof(Step))
    step.share = step.cover = step.before = 1
    lead_to(paths, step, 0)
    cdef const Step* earlier
    cdef uint32_t column
    # Subtracted where the width is 1. A constant changes no Shapley value, and a large one would cost digits.
    cdef double centre = 0
    for i in range(n_steps):
        step = paths.steps + i
        if step.inner:
            latest[step.column], column = i, job.column_of[step.inner.test >> FLAG_BITS]
            earlier = paths.steps + latest[column]
            while earlier + earlier.size <= step:  # Its subtree has been left.
                earlier = earlier.earlier
            list_edges(paths, step, column, earlier)
        elif list_entries(paths, step, job.first_slot):
            return -1
        elif tree.width == 1:
            centre += step.cover * step.values.value
    cdef Entry* entries = <Entry*>paths.entries.data
    for i in range(paths.entries.size):
        entries[i].value = scale * (entries[i].value - centre)
    return 0


cdef inline Point gauss_point(Py_ssize_t n, Py_ssize_t index) noexcept nogil:
    """Find a root of the nth Legendre polynomial by Newton's method."""
    cdef double x = cos(M_PI * (index + 0.75) / (n + 0.5)), step = 1, value, lower, slope = 1
    cdef bint is_last = False
    cdef Py_ssize_t degree
    while not is_last:
        # The weight needs the slope at the root itself, so one more round follows the last real step.
        is_last = fabs(step) < 1e-13
        lower, value = 1, x
        for degree in range(2, n + 1):
            lower, value = value, ((2 * degree - 1) * x * value - (degree - 1) * lower) / degree
        slope = n * (lower - x * value) / ((1 - x) * (1 + x))
        step = value / slope
        x -= step
    return Point(t=(1 + x) / 2, rest=(1 - x) / 2, weight=1 / ((1 - x) * (1 + x) * slope * slope))


cdef inline int list_points(Paths* paths) noexcept nogil:
    """List a Gauss-Legendre rule on [0, 1] that is exact for every path: n points serve 2n columns."""
    cdef Py_ssize_t n = (paths.n_distinct + 1) // 2, i
    if paths.points.size != n:
        paths.points.size = 0
        if extend(&paths.points, n, sizeof(Point)) == NULL:
            return -1
        for i in range(n):
            (<Point*>paths.points.data)[i] = gauss_point(n, i)
    return 0
