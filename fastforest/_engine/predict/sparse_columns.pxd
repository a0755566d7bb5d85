# cython: boundscheck=False, wraparound=False, cdivision=True
"""A very sparse chunk taken down a tree by its columns.

Such trees are long chains, which nearly every row follows the way that a zero goes. So a node looks only at
the entries of its column, and takes out of its rows the few that go the other way.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free, malloc

from fastforest._engine.data.matrix cimport Matrix, read_entry
from fastforest._engine.data.types cimport prefetch
from fastforest._engine.nodes cimport FLAG_BITS, NODES, TESTS, Node, TreeData
from fastforest._engine.predict.interleaved cimport branch_of


cdef enum:
    # Searching one row for a column costs as much as looking at this many of the column's entries.
    ENTRIES_PER_SEARCH = 12


# The rows at a node, as a stretch of `order`.
cdef struct RowRange:
    const Node* node
    uint32_t start
    uint32_t stop


cdef struct SparseChunk:
    Matrix by_row
    Py_ssize_t* starts  # of each column's entries
    uint32_t* rows
    double* values
    uint32_t* order  # the rows, with each node's together
    uint32_t* places  # each row's place in that order
    RowRange* pending
    const Node** leaves  # each row's


cdef inline int open_sparse_chunk(SparseChunk* chunk, Matrix X) noexcept nogil:
    """Copy rows by column. Return -1 if memory ran out. Either way, the chunk must be closed."""
    cdef Py_ssize_t n_entries = X.starts[X.n_rows] - X.starts[0], entry, row, column, at
    cdef Py_ssize_t* starts = <Py_ssize_t*>calloc(X.n_columns + 2, sizeof(Py_ssize_t))
    chunk.by_row, chunk.starts = X, starts
    chunk.values = <double*>malloc(
        n_entries * (sizeof(double) + sizeof(uint32_t))
        + X.n_rows * (sizeof(RowRange) + sizeof(Node*) + 2 * sizeof(uint32_t))
    )
    if starts == NULL or chunk.values == NULL:
        return -1
    chunk.pending = <RowRange*>(chunk.values + n_entries)
    chunk.leaves = <const Node**>(chunk.pending + X.n_rows)
    chunk.order = <uint32_t*>(chunk.leaves + X.n_rows)
    chunk.places = chunk.order + X.n_rows
    chunk.rows = chunk.places + X.n_rows
    for entry in range(X.starts[0], X.starts[X.n_rows]):
        starts[X.places[entry] + 2] += 1
    for column in range(X.n_columns):
        starts[column + 2] += starts[column + 1]
    for row in range(X.n_rows):
        chunk.order[row] = chunk.places[row] = row
        for entry in range(X.starts[row], X.starts[row + 1]):
            at = starts[X.places[entry] + 1]
            starts[X.places[entry] + 1] = at + 1
            chunk.rows[at], chunk.values[at] = row, read_entry(&X, entry)
    return 0


cdef inline void close_sparse_chunk(SparseChunk* chunk) noexcept nogil:
    free(chunk.starts)
    free(chunk.values)


cdef inline double search_row(const Matrix* X, uint32_t row, uint32_t column) noexcept nogil:
    cdef Py_ssize_t entry = X.starts[row], left = X.starts[row + 1] - entry
    while left > 1:
        entry += (X.places[entry + left // 2] <= column) * (left // 2)
        left -= left // 2
    return read_entry(X, entry) if left and X.places[entry] == column else 0


cdef inline void take_out(const SparseChunk* chunk, RowRange* rows, uint32_t row) noexcept nogil:
    """Swap a row to the end of its range, which then stops before it."""
    rows.stop -= 1
    cdef uint32_t last = chunk.order[rows.stop], place = chunk.places[row]
    chunk.order[place], chunk.places[last] = last, place
    chunk.order[rows.stop], chunk.places[row] = row, rows.stop


cdef inline void keep_branch(
    const SparseChunk* chunk, RowRange* rows, const uint32_t* tests, size_t zero_branch
) noexcept nogil:
    """Take out the rows that do not go the way that a zero does."""
    cdef const Node* node = rows.node
    cdef uint32_t column = node.test >> FLAG_BITS, row
    cdef Py_ssize_t first = chunk.starts[column], stop = chunk.starts[column + 1], i
    if stop - first <= ENTRIES_PER_SEARCH * <Py_ssize_t>(rows.stop - rows.start):
        for i in range(first, stop):
            row = chunk.rows[i]
            if <uint32_t>(chunk.places[row] - rows.start) < <uint32_t>(rows.stop - rows.start):
                if branch_of(node, tests, chunk.values[i]) != zero_branch:
                    take_out(chunk, rows, row)
        return
    for i in range(<Py_ssize_t>rows.stop - 1, <Py_ssize_t>rows.start - 1, -1):
        row = chunk.order[i]
        if branch_of(node, tests, search_row(&chunk.by_row, row, column)) != zero_branch:
            take_out(chunk, rows, row)


cdef inline void find_sparse_leaves(SparseChunk chunk, const TreeData* tree) noexcept nogil:
    """Fill in each row's leaf. Every split of the tree sends each row one of two ways."""
    cdef const uint32_t* tests = <uint32_t*>tree.arrays[<int>TESTS].data
    cdef const Node* children
    cdef RowRange rows
    cdef size_t n_pending = 1, zero_branch, i
    cdef uint32_t stop
    chunk.pending[0] = RowRange(node=<Node*>tree.arrays[<int>NODES].data, start=0, stop=chunk.by_row.n_rows)
    while n_pending:
        n_pending -= 1
        rows = chunk.pending[n_pending]
        while rows.node.child and rows.start < rows.stop:
            children, stop = rows.node + rows.node.child, rows.stop
            zero_branch = branch_of(rows.node, tests, 0)
            prefetch(chunk.rows + chunk.starts[children[zero_branch].test >> FLAG_BITS])
            keep_branch(&chunk, &rows, tests, zero_branch)
            if rows.stop < stop:
                chunk.pending[n_pending] = RowRange(
                    node=children + 1 - zero_branch, start=rows.stop, stop=stop
                )
                n_pending += 1
            rows.node = children + zero_branch
        for i in range(rows.start, rows.stop):
            chunk.leaves[chunk.order[i]] = rows.node
