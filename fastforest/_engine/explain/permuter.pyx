"""How much each tree's loss on some rows grows when one column is shuffled among them.

A tree shuffles its rows once, which gives each a donor for every column. A row goes down beside its donor's
values. At the first node where a column's donated value would take another branch, a detour starts. Only the
detours are traversed again: any other column leaves the row in its leaf. The cursors and their step are the
predictor's. A cursor's row is its index in the block, and a detour's slot is the column that is donated.
Its views are donated with it.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from fastforest._engine.data.matrix cimport Matrix, Real, view_matrix
from fastforest._engine.data.random cimport next_below
from fastforest._engine.data.types cimport prefetch
from fastforest._engine.level_tests cimport UNSEEN
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, IS_INNER, NODES, SLOTS, TESTS, VALUES, Node, TreeData
)
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop
from fastforest._engine.predict.fractional cimport add_fractions
from fastforest._engine.predict.interleaved cimport Cursor, branch_of, expand_row
from fastforest._engine.predict.level_places cimport replace_levels, to_thresholds
from fastforest._engine.predict.predictor cimport Ensemble


cdef enum:
    # The rows that go down together. With their detours they should stay in the L1 and L2 caches.
    BLOCK_ROWS = 128
    # A wide table is taken in fewer rows, so that their cells are at most this many.
    BLOCK_CELLS = 1 << 20
    # Rows that have arrived stay in their leaves, and are dropped after this many steps.
    STEPS_PER_ROUND = 4


cdef struct PermuteJob:
    Matrix X  # by rows
    const Py_ssize_t* column_of  # each feature of X
    const double* truth  # each row's class codes or numbers
    Py_ssize_t n_outputs
    const Py_ssize_t* first_slots  # where each output's classes start, and the last's end; NULL in regression
    double tie_margin
    const TreeData** trees
    const uint64_t* seeds
    const uint8_t* tested  # a bit for each tree and row
    const Py_ssize_t* strata  # each row's
    const double* shares  # by tree and stratum: what a row's loss is multiplied by
    Py_ssize_t n_strata
    Py_ssize_t block_rows
    Watch* watch
    double* increases


# One tree's work, a block of rows at a time.
cdef struct TreeTask:
    const PermuteJob* job
    const TreeData* tree
    Node* root  # of a copy, whose leaves hold a single output's answer and whose levels are restated
    uint32_t* restated  # the columns of those levels
    Py_ssize_t n_restated
    const uint32_t* tests
    double* answers  # by node and output: a number or a class
    double* increases
    const double* stratum_shares
    bint failed

    const uint32_t* block
    const uint32_t* donors
    const char* cells[2 * BLOCK_ROWS]  # of each row, then of its donor
    double losses[BLOCK_ROWS]
    Cursor* detours
    Py_ssize_t n_detours
    uint8_t* has_detour  # for each row of the block, and column
    char* copies  # of the block's rows, unless they are read where they lie

    # For rows that take no single branch in ID3 or C4.5.
    char* altered
    double* shares
    uint8_t* is_tested


# Where a row goes once it has taken no single branch and been scored.
cdef Node SCORED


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


cdef inline void predict_outputs(
    const PermuteJob* job, const uint32_t* slots, const double* values, Py_ssize_t count, double* answer
) noexcept nogil:
    """Write each output's number or first best class. Without `slots`, the values are those of every slot."""
    cdef Py_ssize_t output, i, slot, low, high, chosen
    cdef double best
    if job.first_slots == NULL:
        for output in range(job.n_outputs):
            answer[output] = 0
        for i in range(count):
            answer[slots[i] if slots else i] += values[i]
        return
    for output in range(job.n_outputs):
        low, high = job.first_slots[output], job.first_slots[output + 1]
        best, chosen = -INFINITY, high
        for i in range(count):
            if low <= (slots[i] if slots else i) < high:
                best = max(best, values[i])
        for i in range(count):
            slot = slots[i] if slots else i
            if low <= slot < chosen and values[i] >= best - job.tie_margin:
                chosen = slot
        answer[output] = chosen - low


cdef inline void predict_leaf(const TreeTask* task, Node* leaf, double* answer) noexcept nogil:
    cdef const uint32_t* slots = <uint32_t*>task.tree.arrays[<int>SLOTS].data
    cdef const double* values = <double*>task.tree.arrays[<int>VALUES].data
    cdef Py_ssize_t first = leaf.payload.entries.first
    if task.tree.width == 1:
        answer[0] = 0 if task.job.first_slots else leaf.payload.value
    else:
        predict_outputs(task.job, slots + first, values + first, leaf.payload.entries.count, answer)
    leaf.payload.value = answer[0]


cdef inline double loss_of(const TreeTask* task, const double* answer, Py_ssize_t row) noexcept nogil:
    """1 if any class is wrong and 0 if none is, or the outputs' mean squared error."""
    cdef const double* truth = task.job.truth + task.block[row] * task.job.n_outputs
    cdef double squares = (answer[0] - truth[0]) * (answer[0] - truth[0])
    cdef Py_ssize_t output
    for output in range(1, task.job.n_outputs):
        squares += (answer[output] - truth[output]) * (answer[output] - truth[output])
    return <double>(squares > 0) if task.job.first_slots else squares / task.job.n_outputs


cdef inline double leaf_loss(const TreeTask* task, const Node* leaf, Py_ssize_t row) noexcept nogil:
    cdef const double* answer = &leaf.payload.value  # which is in the cache already
    if task.job.n_outputs > 1:
        answer = task.answers + (leaf - task.root) * task.job.n_outputs
    return loss_of(task, answer, row)


cdef double inner_loss(TreeTask* task, const Node* node, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The loss of a row that takes no single branch at a node. Column -1 takes nothing from the donor.

    This happens only in ID3 and C4.5, which have no views.
    """
    cdef Matrix X = task.job.X
    cdef Py_ssize_t size = X.column_stride
    memcpy(task.altered, task.cells[2 * row], X.n_columns * size)
    if column >= 0:
        memcpy(task.altered + column * size, task.cells[2 * row + 1] + column * size, size)
    X.data = task.altered
    memset(task.shares, 0, task.tree.width * sizeof(double))
    task.failed |= add_fractions(task.tree, node - task.root, &X, 0, task.shares) != 0
    # The root is no leaf, so its answers are free for this.
    predict_outputs(task.job, NULL, task.shares, task.tree.width, task.answers)
    return loss_of(task, task.answers, row)


cdef inline void add_increase(TreeTask* task, Py_ssize_t row, Py_ssize_t column, double loss) noexcept nogil:
    cdef double share = task.stratum_shares[task.job.strata[task.block[row]]]
    task.increases[column] += share * (loss - task.losses[row])


cdef void score_at_inner(TreeTask* task, const Node* node, Py_ssize_t row) noexcept nogil:
    """Score a row that takes no single branch. If C4.5 divides it, any column may matter further down."""
    cdef Py_ssize_t column, n_columns = task.job.X.n_columns
    task.losses[row] = inner_loss(task, node, row, -1)
    if node.test & BLENDS_MISSING:
        for column in range(n_columns):
            if task.is_tested[column] and not task.has_detour[row * n_columns + column]:
                add_increase(task, row, column, inner_loss(task, node, row, column))


cdef inline void step_rows(TreeTask* task, Cursor* cursors, Py_ssize_t n_cursors, Real _like) noexcept nogil:
    cdef Cursor* detour = task.detours + task.n_detours
    cdef const uint32_t* tests = task.tests
    cdef uint8_t* has_detour = task.has_detour
    cdef const Py_ssize_t* column_of = task.job.column_of
    cdef size_t row, feature, column, own, other, is_new, n_columns = task.job.X.n_columns
    cdef const Node* node
    cdef Py_ssize_t i
    for i in range(n_cursors):
        node, row = cursors[i].node, cursors[i].row
        feature = node.test >> FLAG_BITS
        column = column_of[feature]
        own = branch_of(node, tests, (<const Real*>task.cells[2 * row])[feature])
        other = branch_of(node, tests, (<const Real*>task.cells[2 * row + 1])[feature])
        is_new = (own != other) & (has_detour[row * n_columns + column] ^ 1)
        has_detour[row * n_columns + column] |= is_new
        detour.node = node if other == UNSEEN else node + node.child + other
        detour.row, detour.slot = row, column
        detour += is_new
        if own == UNSEEN:
            score_at_inner(task, node, row)
            node, own = &SCORED, 0
        cursors[i].node = node + node.child + own
        prefetch(cursors[i].node)
    task.n_detours = detour - task.detours


cdef inline void step_detours(TreeTask* task, Py_ssize_t n_detours, Real _like) noexcept nogil:
    cdef Cursor* detours = task.detours
    cdef const uint32_t* tests = task.tests
    cdef const Py_ssize_t* column_of = task.job.column_of
    cdef size_t row, feature, column, branch
    cdef const Node* node
    cdef Py_ssize_t i
    for i in range(n_detours):
        node, row = detours[i].node, detours[i].row
        feature = node.test >> FLAG_BITS
        column = column_of[feature]
        branch = branch_of(
            node, tests, (<const Real*>task.cells[2 * row + (column == detours[i].slot)])[feature]
        )
        if branch == UNSEEN:
            column = detours[i].slot
            add_increase(task, row, column, inner_loss(task, node, row, column))
            node, branch = &SCORED, 0
        detours[i].node = node + node.child + branch
        prefetch(detours[i].node)


cdef inline Py_ssize_t set_aside_arrived(Cursor* cursors, Py_ssize_t n_cursors) noexcept nogil:
    """Move those that have arrived to the end, and return the number of the others."""
    cdef Py_ssize_t i, n_left = 0
    cdef Cursor cursor
    for i in range(n_cursors):
        cursor = cursors[i]
        cursors[i] = cursors[n_left]
        cursors[n_left] = cursor
        n_left += cursor.node.test & IS_INNER
    return n_left


cdef void find_detours(TreeTask* task, Py_ssize_t n_rows, Real like) noexcept nogil:
    """Take the block's rows down beside their donors, and note each row's own loss."""
    cdef Cursor cursors[BLOCK_ROWS]
    cdef Py_ssize_t i, _, n_left = n_rows
    for i in range(n_rows):
        cursors[i] = Cursor(node=task.root, row=i, slot=0)
    task.n_detours = 0
    while n_left:
        for _ in range(STEPS_PER_ROUND):
            step_rows(task, cursors, n_left, like)
        n_left = set_aside_arrived(cursors, n_left)
    for i in range(n_rows):
        if cursors[i].node != &SCORED:
            task.losses[cursors[i].row] = leaf_loss(task, cursors[i].node, cursors[i].row)


cdef void score_detours(TreeTask* task, Real like) noexcept nogil:
    cdef Py_ssize_t i, _, n_left = set_aside_arrived(task.detours, task.n_detours)
    cdef Cursor detour
    while n_left:
        for _ in range(STEPS_PER_ROUND):
            step_detours(task, n_left, like)
        n_left = set_aside_arrived(task.detours, n_left)
    for i in range(task.n_detours):
        detour = task.detours[i]
        task.has_detour[detour.row * task.job.X.n_columns + detour.slot] = False
        if detour.node != &SCORED:
            add_increase(task, detour.row, detour.slot, leaf_loss(task, detour.node, detour.row))


cdef inline Py_ssize_t source_of(const TreeTask* task, Py_ssize_t i) noexcept nogil:
    return (task.donors if i & 1 else task.block)[i >> 1]


cdef void fetch_block(TreeTask* task, Py_ssize_t n_rows, Real _like) noexcept nogil:
    cdef const Matrix* X = &task.job.X
    cdef Py_ssize_t row_bytes = X.n_columns * sizeof(Real), i
    for i in range(2 * n_rows):
        if X.starts:
            task.cells[i] = task.copies + i * row_bytes
            expand_row(X, source_of(task, i), <Real*>task.cells[i], False)
        else:
            task.cells[i] = X.data + source_of(task, i) * X.row_stride
            prefetch(task.cells[i])
            prefetch(task.cells[i] + row_bytes - 1)
    if task.n_restated and not X.starts:
        for i in range(2 * n_rows):
            task.cells[i] = <char*>memcpy(task.copies + i * row_bytes, task.cells[i], row_bytes)
    for i in range(task.n_restated):
        replace_levels(task.tests, task.restated[i], <Real*>task.copies, 2 * n_rows, X.n_columns)


cdef int permute_rows(TreeTask* task, Py_ssize_t n_rows, int thread, Real like) noexcept nogil:
    cdef Py_ssize_t size, i
    while n_rows:
        size = min(n_rows, task.job.block_rows)
        fetch_block(task, size, like)
        find_detours(task, size, like)
        score_detours(task, like)
        if task.job.X.starts:
            for i in range(2 * size):
                expand_row(&task.job.X, source_of(task, i), <Real*>task.cells[i], True)
        if task.failed or should_stop(task.job.watch, thread):
            return -1
        task.block, task.donors, n_rows = task.block + size, task.donors + size, n_rows - size
    return 0


cdef bint prepare(TreeTask* task) noexcept nogil:
    """Return False if memory ran out."""
    cdef const PermuteJob* job = task.job
    cdef Py_ssize_t n_nodes = task.tree.arrays[<int>NODES].size, n_columns = job.X.n_columns, i
    task.root = <Node*>malloc(n_nodes * sizeof(Node))
    cdef Py_ssize_t n_doubles = n_nodes * job.n_outputs + task.tree.width + 2 * n_columns
    task.answers = <double*>malloc(n_doubles * sizeof(double))
    task.detours = <Cursor*>malloc((job.block_rows * min(n_columns, n_nodes) + 1) * sizeof(Cursor))
    task.has_detour = <uint8_t*>calloc(job.block_rows + 1, n_columns)
    if not (task.root and task.answers and task.detours and task.has_detour):
        return False
    task.shares = task.answers + n_nodes * job.n_outputs
    task.altered = <char*>(task.shares + task.tree.width)
    task.restated = <uint32_t*>(task.shares + task.tree.width + n_columns)
    task.is_tested = task.has_detour + job.block_rows * n_columns

    memcpy(task.root, task.tree.arrays[<int>NODES].data, n_nodes * sizeof(Node))
    task.n_restated = to_thresholds(task.root, n_nodes, task.is_tested, n_columns, task.restated)
    for i in range(n_nodes):
        if not task.root[i].child:
            predict_leaf(task, &task.root[i], task.answers + i * job.n_outputs)
    if job.X.starts != NULL or task.n_restated:
        task.copies = <char*>calloc(2 * job.block_rows, n_columns * job.X.column_stride)
        return task.copies != NULL
    return True


cdef int permute_tree(void* context, int index, int thread) noexcept nogil:
    cdef const PermuteJob* job = <PermuteJob*>context
    cdef const uint8_t* tested = job.tested + index * ((job.X.n_rows + 7) // 8)
    cdef TreeTask task
    memset(&task, 0, sizeof(task))
    task.job, task.tree, task.increases = job, job.trees[index], job.increases + index * job.X.n_columns
    task.stratum_shares = job.shares + index * job.n_strata
    task.tests = <uint32_t*>task.tree.arrays[<int>TESTS].data
    cdef uint32_t* rows = <uint32_t*>malloc(2 * job.X.n_rows * sizeof(uint32_t))  # and then their donors
    cdef Py_ssize_t i, n_rows = 0
    cdef int status = -1
    if rows and prepare(&task):
        for i in range(job.X.n_rows):
            rows[n_rows] = i
            n_rows += tested[i >> 3] >> (i & 7) & 1
        shuffle(<uint32_t*>memcpy(rows + n_rows, rows, n_rows * sizeof(uint32_t)), n_rows, job.seeds[index])
        task.block, task.donors = rows, rows + n_rows
        if job.X.is_double:
            status = permute_rows(&task, n_rows, thread, <double>0)
        else:
            status = permute_rows(&task, n_rows, thread, <float>0)
    free(rows)
    free(task.root)
    free(task.answers)
    free(task.detours)
    free(task.has_detour)
    free(task.copies)
    return status


def loss_increases(
    Ensemble ensemble, X, const Py_ssize_t[::1] column_of, target, const uint8_t[:, ::1] tested,
    const uint64_t[::1] seeds, const Py_ssize_t[::1] strata, const double[:, ::1] shares, double tie_margin,
    int n_threads
):
    """Return, for each tree and column, the increase in the total loss of the rows whose bit is set.

    A row's loss counts for the tree's share of the row's stratum. `column_of` has each feature's column.
    """
    cdef PermuteJob job
    X = X if hasattr(X, "asformat") else np.ascontiguousarray(X)
    _kept = view_matrix(X, "csr", &job.X)
    job.X.column_stride = X.dtype.itemsize  # NumPy gives an axis of one cell any stride
    cdef const double[:, ::1] truth = np.ascontiguousarray(target.values, np.float64)
    cdef const Py_ssize_t[::1] first_slots = np.cumsum((0, *target.n_classes), dtype=np.intp)
    job.truth, job.n_outputs, job.first_slots, job.tie_margin = &truth[0, 0], truth.shape[1], NULL, tie_margin
    if target.n_classes:
        job.first_slots = &first_slots[0]
    increases = np.zeros((len(seeds), job.X.n_columns))
    cdef double[:, ::1] view = increases
    cdef Watcher watcher = Watcher()
    job.trees, job.watch, job.increases = ensemble.data, &watcher.watch, &view[0, 0]
    job.column_of, job.seeds, job.tested = &column_of[0], &seeds[0], &tested[0, 0]
    job.strata, job.shares, job.n_strata = &strata[0], &shares[0, 0], shares.shape[1]
    job.block_rows = min(BLOCK_CELLS // job.X.n_columns + 1, <Py_ssize_t>BLOCK_ROWS)
    watcher.run(permute_tree, &job, len(seeds), count_threads(n_threads, len(seeds)))
    return increases[:, :column_of.base.max() + 1]
