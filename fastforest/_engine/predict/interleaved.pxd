# cython: boundscheck=False, wraparound=False, cdivision=True
"""The interleaved traversal: many rows go down trees, a step each in turn.

No step depends on the one before or branches on a comparison, so the processor overlaps their cache misses.
A cursor is one row's position in one tree. They are many rows in one tree, or a few rows in many trees.
"""

from libc.stdint cimport uint32_t, uint64_t

from fastforest._engine.data.matrix cimport Matrix, Real, read_entry
from fastforest._engine.data.types cimport prefetch
from fastforest._engine.level_tests cimport (
    LEVEL_ORDER, UNSEEN, cuts_order, kind_of, order_number, special_branch, word_of
)
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, TESTS, Node, Payload, TreeData


cdef extern from "<math.h>" nogil:
    bint isunordered(double, double)


cdef enum:
    # Once one step in this many meets a NaN, a branch for it costs more than doing without one.
    STEPS_PER_NAN = 32
    # So many cursors hide a cache miss, and their nodes and rows stay in the L1 cache from step to step.
    MOVED_AT_ONCE = 128


cdef struct Cursor:
    const Node* node
    uint32_t row
    uint32_t slot


# A step on a missing value or a category, to be taken again with care.
cdef struct SlowStep:
    const Node* node
    Cursor* cursor


cdef struct Cursors:
    Cursor* active
    SlowStep* slow_steps
    size_t n
    const Node** ends  # by slot: the leaf, or the node where the row takes no single branch
    const TreeData** trees
    int row_bits  # a slot's higher bits are its tree


cdef inline void expand_row(const Matrix* X, Py_ssize_t row, Real* cells, bint clear) noexcept nogil:
    """Write a sparse row's entries into a dense row of zeros, or clear them again."""
    cdef Py_ssize_t entry
    for entry in range(X.starts[row], X.starts[row + 1]):
        cells[X.places[entry]] = 0 if clear else <Real>read_entry(X, entry)


cdef inline size_t branch_of(const Node* node, const uint32_t* tests, double x) noexcept nogil:
    """The child that x takes: 0 at a leaf, and UNSEEN if it takes no single one."""
    if isunordered(x, node.payload.threshold):
        return special_branch(node, tests, x)
    return (x > node.payload.threshold) & node.test & IS_INNER


cdef inline double value_at(const Matrix* X, size_t row, const Node* node, Real _like) noexcept nogil:
    cdef Py_ssize_t column = node.test >> FLAG_BITS
    return (<const Real*>(X.data + <Py_ssize_t>row * X.row_stride + column * X.column_stride))[0]


cdef inline double threshold_on_places(Payload payload, bint has_further) noexcept nogil:
    """A test by an order of levels is a threshold on their places. Choosing it takes no branch."""
    cdef Payload last_place
    last_place.threshold = word_of(payload)
    cdef bint is_order = cuts_order(payload) if has_further else kind_of(payload) == LEVEL_ORDER
    payload.bits ^= (payload.bits ^ last_place.bits) & -<uint64_t>is_order
    return payload.threshold


cdef inline Py_ssize_t column_of_places(const Node* node, Py_ssize_t n_columns) noexcept nogil:
    """The column that a node reads in the copy that level_places.pxd describes."""
    return (node.test >> FLAG_BITS) + (order_number(node.payload) & -cuts_order(node.payload)) * n_columns


cdef inline size_t count_moved(const Cursors* cursors) noexcept nogil:
    return min(cursors.n, <size_t>MOVED_AT_ONCE)


cdef inline size_t take_steps(
    Cursors* cursors, Matrix X, bint nans_are_common, int n_orders, Real like
) noexcept nogil:
    """Of the last cursors, drop those that have arrived and move the others. Count the slow steps.

    `n_orders` is a constant: 0 if X holds levels, 1 if places, and 2 if further copies hold further orders'.
    """
    cdef size_t first = cursors.n - count_moved(cursors)
    cdef Cursor* kept = cursors.active + first
    cdef SlowStep* slow = cursors.slow_steps
    cdef const Node** ends = cursors.ends
    cdef Cursor cursor
    cdef Node node
    cdef double x
    cdef size_t i
    cdef const Cursor* active = cursors.active
    for i in range(first, cursors.n):
        cursor = active[i]
        node = cursor.node[0]
        ends[cursor.slot] = cursor.node
        if n_orders > 1:
            x = (<const Real*>(X.data + column_of_places(&node, X.n_columns) * X.column_stride))[cursor.row]
        else:
            x = value_at(&X, cursor.row, &node, like)
        if n_orders:
            node.payload.threshold = threshold_on_places(node.payload, n_orders > 1)
        if nans_are_common or isunordered(x, node.payload.threshold):
            slow[0] = SlowStep(node=cursor.node, cursor=kept)
            slow += isunordered(x, node.payload.threshold) & node.test & IS_INNER
        cursor.node += <size_t>node.child + (x > node.payload.threshold)
        prefetch(cursor.node)
        kept[0] = cursor
        kept += node.test & IS_INNER
    cursors.n = kept - cursors.active
    return slow - cursors.slow_steps


cdef inline void take_slow_steps(Cursors* cursors, Matrix X, size_t n_slow, Real like) noexcept nogil:
    cdef const TreeData* tree
    cdef const Node* node
    cdef Cursor* cursor
    cdef Py_ssize_t i
    cdef size_t branch
    for i in range(<Py_ssize_t>n_slow - 1, -1, -1):
        node, cursor = cursors.slow_steps[i].node, cursors.slow_steps[i].cursor
        tree = cursors.trees[cursor.slot >> cursors.row_bits]
        branch = special_branch(
            node, <uint32_t*>tree.arrays[<int>TESTS].data, value_at(&X, cursor.row, node, like)
        )
        if branch == UNSEEN:
            cursors.n -= 1
            cursor[0] = cursors.active[cursors.n]
        else:
            cursor.node = node + node.child + branch
            prefetch(cursor.node)


cdef inline void traverse(Cursors* cursors, Matrix X, Real like) noexcept nogil:
    cdef size_t n_slow = 0
    while cursors.n:
        if n_slow * STEPS_PER_NAN > count_moved(cursors):
            n_slow = take_steps(cursors, X, True, 0, like)
        elif X.row_stride == sizeof(Real):
            X.row_stride = sizeof(Real)  # a constant needs no multiplication
            n_slow = take_steps(cursors, X, False, 0, like)
        else:
            n_slow = take_steps(cursors, X, False, 0, like)
        take_slow_steps(cursors, X, n_slow, like)


cdef inline void traverse_places(
    Cursors* cursors, Matrix places, Matrix X, bint has_further, Real like
) noexcept nogil:
    """As `traverse`, given also a copy of X that lies column by column, and has its levels' places."""
    cdef size_t n_slow = 0
    places.row_stride = sizeof(Real)
    while cursors.n:
        if has_further:
            n_slow = take_steps(cursors, places, False, 2, like)
        elif n_slow * STEPS_PER_NAN > count_moved(cursors):
            n_slow = take_steps(cursors, places, True, 1, like)
        else:
            n_slow = take_steps(cursors, places, False, 1, like)
        take_slow_steps(cursors, X, n_slow, like)
