# cython: boundscheck=False, wraparound=False, cdivision=True
"""Rows walked down trees, a step each in turn.

No step depends on the one before or branches on a comparison, so the processor overlaps their cache misses.
The walkers are many rows in one tree, or a few rows in many trees.
"""

from libc.stdint cimport uint32_t

from fastforest._engine.level_tests cimport UNSEEN, special_branch
from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, TESTS, Node, TreeData
from fastforest._engine.data.pages cimport prefetch


cdef extern from "<math.h>" nogil:
    bint isunordered(double, double)


cdef enum:
    # Once one step in this many meets a NaN, a branch for it costs more than doing without one.
    STEPS_PER_NAN = 32


cdef struct Walker:
    const Node* node
    uint32_t row
    uint32_t slot


# A step on a missing value or a category, to be taken again with care.
cdef struct Stumble:
    const Node* node
    Walker* walker


cdef struct Walkers:
    Walker* walking
    Stumble* stumbles
    size_t n
    const Node** ends  # by slot: the leaf, or the node where the row takes no single branch
    const TreeData** trees
    int row_bits  # a slot's higher bits are its tree


cdef inline double value_at(const Matrix* X, size_t row, const Node* node, Real _like) noexcept nogil:
    cdef Py_ssize_t column = node.test >> FLAG_BITS
    return (<const Real*>(X.data + <Py_ssize_t>row * X.row_stride + column * X.column_stride))[0]


cdef inline size_t take_steps(Walkers* walkers, Matrix X, bint nans_are_common, Real like) noexcept nogil:
    """Drop the walkers that have arrived, and move the others. Return the number that stumbled."""
    cdef Walker* kept = walkers.walking
    cdef Stumble* stumble = walkers.stumbles
    cdef const Node** ends = walkers.ends
    cdef Walker walker
    cdef Node node
    cdef double x
    cdef size_t i
    cdef const Walker* walking = walkers.walking
    for i in range(walkers.n):
        walker = walking[i]
        node = walker.node[0]
        ends[walker.slot] = walker.node
        x = value_at(&X, walker.row, &node, like)
        if nans_are_common or isunordered(x, node.payload.threshold):
            stumble[0] = Stumble(node=walker.node, walker=kept)
            stumble += isunordered(x, node.payload.threshold) & node.test & IS_INNER
        walker.node += <size_t>node.child + (x > node.payload.threshold)
        prefetch(walker.node)
        kept[0] = walker
        kept += node.test & IS_INNER
    walkers.n = kept - walkers.walking
    return stumble - walkers.stumbles


cdef inline void mend_steps(Walkers* walkers, Matrix X, size_t n_stumbles, Real like) noexcept nogil:
    cdef const TreeData* tree
    cdef const Node* node
    cdef Walker* walker
    cdef Py_ssize_t i
    cdef size_t branch
    for i in range(<Py_ssize_t>n_stumbles - 1, -1, -1):
        node, walker = walkers.stumbles[i].node, walkers.stumbles[i].walker
        tree = walkers.trees[walker.slot >> walkers.row_bits]
        branch = special_branch(
            node, <uint32_t*>tree.arrays[<int>TESTS].data, value_at(&X, walker.row, node, like)
        )
        if branch == UNSEEN:
            walkers.n -= 1
            walker[0] = walkers.walking[walkers.n]
        else:
            walker.node = node + node.child + branch
            prefetch(walker.node)


cdef inline void walk_to_ends(Walkers* walkers, Matrix X, Real like) noexcept nogil:
    cdef size_t n_stumbles = 0
    while walkers.n:
        if n_stumbles * STEPS_PER_NAN > walkers.n:
            n_stumbles = take_steps(walkers, X, True, like)
        elif X.row_stride == sizeof(Real):
            X.row_stride = sizeof(Real)  # a constant needs no multiplication
            n_stumbles = take_steps(walkers, X, False, like)
        else:
            n_stumbles = take_steps(walkers, X, False, like)
        mend_steps(walkers, X, n_stumbles, like)
