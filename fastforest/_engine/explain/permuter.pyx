"""How much each tree's loss on some rows grows when one column is shuffled among them.

A tree shuffles its rows once, which gives each a donor for every column. A row walks down beside its donor's
values. At the first node where a column's donated value would turn it aside, a detour starts. Only the
detours are walked again: any other column leaves the row in its leaf. As in the predictor, many walkers take
one step each in turn, with no branch on the data.
"""

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from fastforest._engine.predict.fractional cimport blend_from
from fastforest._engine.explain.grading cimport Grading, decide, decide_leaves, loss_of
from fastforest._engine.level_tests cimport UNSEEN, special_branch
from fastforest._engine.data.matrix cimport Matrix, Real, view_matrix
from fastforest._engine.nodes cimport BLENDS_MISSING, FLAG_BITS, IS_INNER, NODES, TESTS, Node, TreeData
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.predict.places cimport replace_levels, restate
from fastforest._engine.tree cimport Tree
from fastforest._engine.data.pages cimport prefetch
from fastforest._engine.data.random cimport next_below


cdef extern from "<math.h>" nogil:
    bint isunordered(double, double)


cdef enum:
    # The rows that walk together. With their detours they should stay in the L1 and L2 caches.
    BLOCK_ROWS = 128
    # A wide table is taken in fewer rows, so that their cells are at most this many.
    BLOCK_CELLS = 1 << 20
    # Walkers that have arrived mark time, and are dropped after this many steps.
    STEPS_PER_ROUND = 4
    # Rows of up to this size are copied, which fetches a block's donors from memory all at once.
    COPIED_BYTES = 256


cdef struct Job:
    Matrix X  # by rows
    Grading grading
    const TreeData** trees
    const uint64_t* seeds
    const uint8_t* tested  # a bit for each tree and row
    Py_ssize_t block_rows
    Watch* watch
    double* increases


cdef struct Walker:
    const Node* node
    uint32_t slot  # the row's place in the block
    uint32_t column  # that a detour takes from the donor


# One tree's work, a block of rows at a time.
cdef struct Trial:
    const Job* job
    const TreeData* tree
    Node* root  # of a copy, whose leaves hold a lone output's answer and whose levels are restated
    uint32_t* restated  # the columns of those levels
    Py_ssize_t n_restated
    const uint32_t* tests
    double* answers
    double* increases
    uint32_t* rows
    uint32_t* donors
    bint failed

    const uint32_t* block
    const char* cells[2 * BLOCK_ROWS]  # of each row, then of its donor
    double losses[BLOCK_ROWS]
    Walker* detours
    Py_ssize_t n_detours
    uint8_t* has_detour  # for each slot and column
    char* copies  # of the block's rows, unless they are read where they lie

    # For rows that ID3 or C4.5 holds up.
    char* altered
    double* shares
    double* answer
    uint8_t* is_tested


# Where a walker goes once it has been held up and dealt with.
cdef Node SETTLED


cdef void shuffle(uint32_t* rows, Py_ssize_t n_rows, uint64_t seed) noexcept nogil:
    cdef Py_ssize_t i, other
    for i in range(1, n_rows):
        other = next_below(&seed, i + 1)
        rows[i], rows[other] = rows[other], rows[i]


def shuffled(rows, uint64_t seed):
    """Return the rows' donors in the tree of this seed."""
    donors = np.array(rows, np.uint32)
    cdef uint32_t[::1] view = donors
    if view.shape[0]:
        shuffle(&view[0], view.shape[0], seed)
    return donors


cdef double held_loss(Trial* trial, const Node* node, Py_ssize_t slot, Py_ssize_t column) noexcept nogil:
    """The loss of a row that takes no single branch at a node. Column -1 takes nothing from the donor."""
    cdef Matrix X = trial.job.X
    cdef Py_ssize_t size = X.column_stride
    memcpy(trial.altered, trial.cells[2 * slot], X.n_columns * size)
    if column >= 0:
        memcpy(trial.altered + column * size, trial.cells[2 * slot + 1] + column * size, size)
    X.data = trial.altered
    memset(trial.shares, 0, trial.tree.width * sizeof(double))
    trial.failed |= blend_from(trial.tree, node - trial.root, &X, 0, trial.shares) != 0
    decide(&trial.job.grading, NULL, trial.shares, trial.tree.width, trial.answer)
    return loss_of(&trial.job.grading, trial.answer, trial.block[slot])


cdef void settle_row(Trial* trial, const Node* node, Py_ssize_t slot) noexcept nogil:
    """Deal with a row whose own walk is held up. If it is blended, any column may matter further down."""
    cdef Py_ssize_t column, n_columns = trial.job.X.n_columns
    trial.losses[slot] = held_loss(trial, node, slot, -1)
    if node.test & BLENDS_MISSING:
        for column in range(n_columns):
            if trial.is_tested[column] and not trial.has_detour[slot * n_columns + column]:
                trial.increases[column] += held_loss(trial, node, slot, column) - trial.losses[slot]


cdef inline size_t branch_of(const Node* node, const uint32_t* tests, double x) noexcept nogil:
    if isunordered(x, node.payload.threshold):
        return special_branch(node, tests, x)
    return (x > node.payload.threshold) & node.test & IS_INNER


cdef inline void step_rows(Trial* trial, Walker* walkers, Py_ssize_t n_walkers, Real _like) noexcept nogil:
    cdef Walker* detour = trial.detours + trial.n_detours
    cdef const uint32_t* tests = trial.tests
    cdef uint8_t* has_detour = trial.has_detour
    cdef size_t slot, column, own, other, is_new, n_columns = trial.job.X.n_columns
    cdef const Node* node
    cdef Py_ssize_t i
    for i in range(n_walkers):
        node, slot = walkers[i].node, walkers[i].slot
        column = node.test >> FLAG_BITS
        own = branch_of(node, tests, (<const Real*>trial.cells[2 * slot])[column])
        other = branch_of(node, tests, (<const Real*>trial.cells[2 * slot + 1])[column])
        is_new = (own != other) & (has_detour[slot * n_columns + column] ^ 1)
        has_detour[slot * n_columns + column] |= is_new
        detour.node = node if other == UNSEEN else node + node.child + other
        detour.slot, detour.column = slot, column
        detour += is_new
        if own == UNSEEN:
            settle_row(trial, node, slot)
            node, own = &SETTLED, 0
        walkers[i].node = node + node.child + own
        prefetch(walkers[i].node)
    trial.n_detours = detour - trial.detours


cdef inline void step_detours(Trial* trial, Walker* walkers, Py_ssize_t n_walkers, Real _like) noexcept nogil:
    cdef const uint32_t* tests = trial.tests
    cdef size_t slot, column, branch
    cdef const Node* node
    cdef Py_ssize_t i
    for i in range(n_walkers):
        node, slot = walkers[i].node, walkers[i].slot
        column = node.test >> FLAG_BITS
        branch = branch_of(
            node, tests, (<const Real*>trial.cells[2 * slot + (column == walkers[i].column)])[column]
        )
        if branch == UNSEEN:
            column = walkers[i].column
            trial.increases[column] += held_loss(trial, node, slot, column) - trial.losses[slot]
            node, branch = &SETTLED, 0
        walkers[i].node = node + node.child + branch
        prefetch(walkers[i].node)


cdef inline Py_ssize_t set_aside_arrived(Walker* walkers, Py_ssize_t n_walkers) noexcept nogil:
    """Move those that have arrived to the end, and return the number of the others."""
    cdef Py_ssize_t i, n_left = 0
    cdef Walker walker
    for i in range(n_walkers):
        walker = walkers[i]
        walkers[i] = walkers[n_left]
        walkers[n_left] = walker
        n_left += walker.node.test & IS_INNER
    return n_left


cdef inline double leaf_loss(const Trial* trial, Walker walker) noexcept nogil:
    cdef const Grading* grading = &trial.job.grading
    cdef const double* answer = &walker.node.payload.value  # which is in the cache already
    if grading.n_outputs > 1:
        answer = trial.answers + (walker.node - trial.root) * grading.n_outputs
    return loss_of(grading, answer, trial.block[walker.slot])


cdef void walk_block(Trial* trial, Py_ssize_t n_rows, Real like) noexcept nogil:
    cdef Walker walkers[BLOCK_ROWS]
    cdef Walker detour
    cdef Py_ssize_t i, _, n_left = n_rows
    for i in range(n_rows):
        walkers[i] = Walker(node=trial.root, slot=i, column=0)
    trial.n_detours = 0
    while n_left:
        for _ in range(STEPS_PER_ROUND):
            step_rows(trial, walkers, n_left, like)
        n_left = set_aside_arrived(walkers, n_left)
    for i in range(n_rows):
        if walkers[i].node != &SETTLED:
            trial.losses[walkers[i].slot] = leaf_loss(trial, walkers[i])

    n_left = set_aside_arrived(trial.detours, trial.n_detours)
    while n_left:
        for _ in range(STEPS_PER_ROUND):
            step_detours(trial, trial.detours, n_left, like)
        n_left = set_aside_arrived(trial.detours, n_left)
    for i in range(trial.n_detours):
        detour = trial.detours[i]
        trial.has_detour[detour.slot * trial.job.X.n_columns + detour.column] = False
        if detour.node != &SETTLED:
            trial.increases[detour.column] += leaf_loss(trial, detour) - trial.losses[detour.slot]


cdef void spread_row(const Matrix* X, Py_ssize_t row, Real* cells, bint clear) noexcept nogil:
    cdef Py_ssize_t entry
    for entry in range(X.starts[row], X.starts[row + 1]):
        cells[X.places[entry]] = 0 if clear else (<const Real*>X.data)[entry]


cdef inline Py_ssize_t source_of(const Trial* trial, Py_ssize_t start, Py_ssize_t i) noexcept nogil:
    return (trial.donors if i & 1 else trial.rows)[start + (i >> 1)]


cdef void fetch_block(Trial* trial, Py_ssize_t start, Py_ssize_t size, Real _like) noexcept nogil:
    cdef const Matrix* X = &trial.job.X
    cdef Py_ssize_t row_bytes = X.n_columns * sizeof(Real), i
    trial.block = trial.rows + start
    for i in range(2 * size):
        if X.starts:
            trial.cells[i] = trial.copies + i * row_bytes
            spread_row(X, source_of(trial, start, i), <Real*>trial.cells[i], False)
        else:
            trial.cells[i] = X.data + source_of(trial, start, i) * X.row_stride
            prefetch(trial.cells[i])
            prefetch(trial.cells[i] + row_bytes - 1)
    for i in range(2 * size if trial.copies and not X.starts else 0):
        trial.cells[i] = <char*>memcpy(trial.copies + i * row_bytes, trial.cells[i], row_bytes)
    for i in range(trial.n_restated):
        replace_levels(trial.tests, trial.restated[i], <Real*>trial.copies, 2 * size, X.n_columns)


cdef int try_rows(Trial* trial, Py_ssize_t n_rows, int thread, Real like) noexcept nogil:
    cdef const Matrix* X = &trial.job.X
    cdef Py_ssize_t start = 0, size, i
    while start < n_rows:
        size = min(n_rows - start, trial.job.block_rows)
        fetch_block(trial, start, size, like)
        walk_block(trial, size, like)
        for i in range(2 * size if X.starts else 0):
            spread_row(X, source_of(trial, start, i), <Real*>trial.cells[i], True)
        if trial.failed or should_stop(trial.job.watch, thread):
            return -1
        start += size
    return 0


cdef bint prepare(Trial* trial) noexcept nogil:
    """Return False if memory ran out."""
    cdef const Job* job = trial.job
    cdef Py_ssize_t n_nodes = trial.tree.arrays[<int>NODES].size, n_columns = job.X.n_columns, i
    cdef Py_ssize_t n_outputs = job.grading.n_outputs, row_bytes = n_columns * job.X.column_stride
    trial.root = <Node*>malloc(n_nodes * sizeof(Node))
    cdef Py_ssize_t n_doubles = (n_nodes + 1) * n_outputs + trial.tree.width + n_columns
    trial.answers = <double*>malloc(n_doubles * sizeof(double))
    trial.rows = <uint32_t*>malloc((2 * job.X.n_rows + n_columns) * sizeof(uint32_t))
    trial.detours = <Walker*>malloc((job.block_rows * min(n_columns, n_nodes) + 1) * sizeof(Walker))
    trial.has_detour = <uint8_t*>calloc(job.block_rows + 1, n_columns)
    if not (trial.root and trial.answers and trial.rows and trial.detours and trial.has_detour):
        return False
    trial.answer = trial.answers + n_nodes * n_outputs
    trial.shares = trial.answer + n_outputs
    trial.altered = <char*>(trial.shares + trial.tree.width)
    trial.donors = trial.rows + job.X.n_rows
    trial.restated = trial.donors + job.X.n_rows
    trial.is_tested = trial.has_detour + job.block_rows * n_columns

    memcpy(trial.root, trial.tree.arrays[<int>NODES].data, n_nodes * sizeof(Node))
    trial.n_restated = restate(trial.root, n_nodes, trial.is_tested, n_columns, trial.restated)
    decide_leaves(&job.grading, trial.tree, trial.answers)
    for i in range(n_nodes if n_outputs == 1 else 0):
        if not trial.root[i].child:
            trial.root[i].payload.value = trial.answers[i]
    if job.X.starts != NULL or trial.n_restated or row_bytes <= <Py_ssize_t>COPIED_BYTES:
        trial.copies = <char*>calloc(2 * job.block_rows, row_bytes)
        return trial.copies != NULL
    return True


cdef int try_tree(void* context, int index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const uint8_t* tested = job.tested + index * ((job.X.n_rows + 7) // 8)
    cdef Trial trial
    memset(&trial, 0, sizeof(trial))
    trial.job, trial.tree, trial.increases = job, job.trees[index], job.increases + index * job.X.n_columns
    trial.tests = <uint32_t*>trial.tree.arrays[<int>TESTS].data
    cdef Py_ssize_t i, n_rows = 0
    cdef int status = -1
    if prepare(&trial):
        for i in range(job.X.n_rows):
            trial.rows[n_rows] = i
            n_rows += tested[i >> 3] >> (i & 7) & 1
        memcpy(trial.donors, trial.rows, n_rows * sizeof(uint32_t))
        shuffle(trial.donors, n_rows, job.seeds[index])
        if job.X.is_double:
            status = try_rows(&trial, n_rows, thread, <double>0)
        else:
            status = try_rows(&trial, n_rows, thread, <float>0)
    free(trial.root)
    free(trial.answers)
    free(trial.rows)
    free(trial.detours)
    free(trial.has_detour)
    free(trial.copies)
    return status


@cython.boundscheck(True)
def loss_increases(
    ensemble, X, target, const uint8_t[:, ::1] tested, const uint64_t[::1] seeds, double tie_margin,
    int n_threads
):
    """Return, for each tree and column, the increase in the total loss of the rows whose bit is set."""
    cdef Job job
    X = X if hasattr(X, "asformat") else np.ascontiguousarray(X)
    _kept = view_matrix(X, "csr", &job.X)
    job.X.column_stride = X.dtype.itemsize  # NumPy gives an axis of one cell any stride
    cdef tuple trees = ensemble.trees
    if (
        (job.X.n_columns, target.width) != (trees[0].n_features, trees[0].width)
        or (len(target.values), len(seeds)) != (job.X.n_rows, len(trees))
        or (tested.shape[0], tested.shape[1]) != (len(trees), (job.X.n_rows + 7) // 8)
    ):
        raise ValueError("The table, the target, the rows or the seeds do not suit these trees.")
    cdef const double[:, ::1] truth = np.ascontiguousarray(target.values, np.float64)
    cdef const Py_ssize_t[::1] first_slots = np.cumsum((0, *target.n_classes), dtype=np.intp)
    job.grading.truth, job.grading.n_outputs = &truth[0, 0], truth.shape[1]
    job.grading.first_slots, job.grading.tie_margin = NULL, tie_margin
    if target.n_classes:
        job.grading.first_slots = &first_slots[0]
    increases = np.zeros((len(trees), job.X.n_columns))
    cdef double[:, ::1] view = increases
    cdef uintptr_t[::1] addresses = np.array([<uintptr_t>&(<Tree?>tree).data for tree in trees], np.uintp)
    cdef Watcher watcher = Watcher()
    job.trees, job.watch, job.increases = <const TreeData**>&addresses[0], &watcher.watch, &view[0, 0]
    job.seeds, job.tested = &seeds[0], &tested[0, 0]
    job.block_rows = min(BLOCK_CELLS // job.X.n_columns + 1, <Py_ssize_t>BLOCK_ROWS)
    watcher.run(try_tree, &job, len(trees), count_threads(n_threads, len(trees)))
    return increases
