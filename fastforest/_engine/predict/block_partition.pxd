# cython: boundscheck=False, wraparound=False, cdivision=True
"""Many rows taken down the top of a tree together.

A flock is the rows that have reached one node. Parting it reads the node once, and one column of the table.
A flock that has become small goes on as walkers.
"""

from libc.math cimport isnan
from libc.stdint cimport uint32_t

from fastforest._engine.level_tests cimport MULTIWAY, kind_of, special_branch
from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, IS_INNER, MISSING_GOES_RIGHT, STOPS_MISSING, TESTS, Node
)
from fastforest._engine.predict.interleaved cimport Walker, Walkers, value_at
from fastforest._engine.data.pages cimport prefetch


cdef extern from "flocks.h" nogil:
    size_t part_by_threshold "ff_part_flock"(
        bint, const void*, bint, double, bint, const uint32_t*, size_t, uint32_t*, uint32_t*
    )


cdef enum:
    # Parting fewer rows than this costs more than walking them.
    MIN_FLOCK = 24


cdef struct Flock:
    const Node* node
    const uint32_t* rows
    size_t n


# One depth of the tree: its flocks, and the rows of those that are left children and right children.
cdef struct Tier:
    Flock* flocks
    uint32_t* left
    uint32_t* right


cdef inline size_t part_by_levels(
    Flock flock, const uint32_t* tests, Matrix X, uint32_t* left, uint32_t* right, Real like
) noexcept nogil:
    cdef Node node = flock.node[0]
    cdef size_t i, n_right = 0
    cdef uint32_t row
    node.child = 1
    node.test &= ~(STOPS_MISSING | BLENDS_MISSING)  # true already, and the compiler can use it
    for i in range(flock.n):
        row = left[i - n_right] = right[n_right] = flock.rows[i]
        n_right += special_branch(&node, tests, value_at(&X, row, &node, like))
    return flock.n - n_right


cdef inline void disperse(Flock flock, Walkers* walkers) noexcept nogil:
    cdef Walker* walking = walkers.walking + walkers.n
    cdef const Node** ends = walkers.ends
    cdef size_t i
    if flock.node.test & IS_INNER:
        for i in range(flock.n):
            walking[i] = Walker(node=flock.node, row=flock.rows[i], slot=flock.rows[i])
        walkers.n += flock.n
    else:
        for i in range(flock.n):
            ends[flock.rows[i]] = flock.node


cdef inline bint parts_in_two(const Node* node) noexcept nogil:
    cdef uint32_t flags = node.test & (IS_INNER | STOPS_MISSING | BLENDS_MISSING)
    return flags == IS_INNER and kind_of(node.payload) != MULTIWAY


cdef inline void drive_flock(
    Flock first, Tier* tiers, Walkers* walkers, Matrix X, bint use_avx2, Real like
) noexcept nogil:
    """Take a flock down the walkers' one tree, until all its rows have arrived or are walkers."""
    cdef const uint32_t* tests = <uint32_t*>walkers.trees[0].arrays[<int>TESTS].data
    cdef const Node* node
    cdef Tier below
    cdef Flock flock
    cdef size_t i, n_left, n_flocks = 1, depth = 0
    tiers[0].flocks[0] = first
    while n_flocks:
        below = tiers[~depth & 1]
        for i in range(n_flocks):
            flock = tiers[depth & 1].flocks[i]
            node = flock.node
            if flock.n < MIN_FLOCK or not parts_in_two(node):
                disperse(flock, walkers)
                continue
            prefetch(node + node.child)
            prefetch(node + node.child + 1)
            if isnan(node.payload.threshold):
                n_left = part_by_levels(flock, tests, X, below.left, below.right, like)
            else:
                n_left = part_by_threshold(
                    use_avx2, X.data + <Py_ssize_t>(node.test >> FLAG_BITS) * X.column_stride, Real is double,
                    node.payload.threshold, node.test & MISSING_GOES_RIGHT, flock.rows, flock.n, below.left,
                    below.right,
                )
            below.flocks[0] = Flock(node=node + node.child, rows=below.left, n=n_left)
            below.flocks[1] = Flock(node=node + node.child + 1, rows=below.right, n=flock.n - n_left)
            below.flocks += 2
            below.left += n_left
            below.right += flock.n - n_left
        depth += 1
        n_flocks = below.flocks - tiers[depth & 1].flocks
