# cython: boundscheck=False, wraparound=False, cdivision=True
"""Many rows taken down the top of a tree together.

A block is the rows that have reached one node. Partitioning it reads the node once, and one column of the
table. A block that has become small goes on in the interleaved traversal.
"""

from libc.math cimport isnan
from libc.stdint cimport uint32_t

from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.data.types cimport prefetch
from fastforest._engine.level_tests cimport MULTIWAY, kind_of, special_branch
from fastforest._engine.nodes cimport BLENDS_MISSING, IS_INNER, MISSING_GOES_RIGHT, STOPS_MISSING, TESTS, Node
from fastforest._engine.predict.interleaved cimport (
    Cursor, Cursors, column_of_places, threshold_on_places, value_at
)


cdef extern from "block_partition.h" nogil:
    size_t partition_by_threshold "ff_partition_block"(
        bint, const void*, bint, double, bint, const uint32_t*, size_t, uint32_t*, uint32_t*
    )


cdef enum:
    # Partitioning fewer rows than this costs more than interleaving them.
    MIN_BLOCK_ROWS = 24


cdef struct RowBlock:
    const Node* node
    const uint32_t* rows
    size_t n


# One depth of the tree: its blocks, and the rows of those that are left children and right children.
cdef struct Frontier:
    RowBlock* blocks
    uint32_t* left
    uint32_t* right


cdef inline size_t partition_by_levels(
    RowBlock block, const uint32_t* tests, Matrix X, uint32_t* left, uint32_t* right, Real like
) noexcept nogil:
    cdef Node node = block.node[0]
    cdef size_t i, n_right = 0
    cdef uint32_t row
    node.child = 1
    node.test &= ~(STOPS_MISSING | BLENDS_MISSING)  # true already, and the compiler can use it
    for i in range(block.n):
        row = left[i - n_right] = right[n_right] = block.rows[i]
        n_right += special_branch(&node, tests, value_at(&X, row, &node, like))
    return block.n - n_right


cdef inline void hand_to_cursors(RowBlock block, Cursors* cursors) noexcept nogil:
    cdef Cursor* active = cursors.active + cursors.n
    cdef const Node** ends = cursors.ends
    cdef size_t i
    if block.node.test & IS_INNER:
        for i in range(block.n):
            active[i] = Cursor(node=block.node, row=block.rows[i], slot=block.rows[i])
        cursors.n += block.n
    else:
        for i in range(block.n):
            ends[block.rows[i]] = block.node


cdef inline bint is_binary_split(const Node* node) noexcept nogil:
    cdef uint32_t flags = node.test & (IS_INNER | STOPS_MISSING | BLENDS_MISSING)
    return flags == IS_INNER and kind_of(node.payload) != MULTIWAY


cdef inline void partition_blocks(
    RowBlock first, Frontier* frontiers, Cursors* cursors, Matrix X, const Matrix* places, bint use_avx2,
    Real like,
) noexcept nogil:
    """Take a block down the cursors' one tree, until all its rows have arrived or are cursors.

    `places` is NULL, or a copy of X with its levels' places. It lies column by column, or else X does.
    """
    cdef Matrix columns = places[0] if places else X
    cdef double threshold
    cdef const uint32_t* tests = <uint32_t*>cursors.trees[0].arrays[<int>TESTS].data
    cdef const Node* node
    cdef Frontier below
    cdef RowBlock block
    cdef size_t i, n_left, n_blocks = 1, depth = 0
    frontiers[0].blocks[0] = first
    while n_blocks:
        below = frontiers[~depth & 1]
        for i in range(n_blocks):
            block = frontiers[depth & 1].blocks[i]
            node = block.node
            if block.n < MIN_BLOCK_ROWS or not is_binary_split(node):
                hand_to_cursors(block, cursors)
                continue
            prefetch(node + node.child)
            prefetch(node + node.child + 1)
            threshold = threshold_on_places(node.payload, True) if places else node.payload.threshold
            if isnan(threshold):
                n_left = partition_by_levels(block, tests, X, below.left, below.right, like)
            else:
                n_left = partition_by_threshold(
                    use_avx2, columns.data + column_of_places(node, X.n_columns) * columns.column_stride,
                    Real is double, threshold, node.test & MISSING_GOES_RIGHT, block.rows, block.n,
                    below.left, below.right,
                )
            below.blocks[0] = RowBlock(node=node + node.child, rows=below.left, n=n_left)
            below.blocks[1] = RowBlock(node=node + node.child + 1, rows=below.right, n=block.n - n_left)
            below.blocks += 2
            below.left += n_left
            below.right += block.n - n_left
        depth += 1
        n_blocks = below.blocks - frontiers[depth & 1].blocks
