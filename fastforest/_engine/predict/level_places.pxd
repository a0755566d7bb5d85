# cython: boundscheck=False, wraparound=False, cdivision=True
"""A chunk's levels replaced by their places in one tree's orders, so that its tests of them are thresholds.

Cursors that took both kinds of test in no order would mispredict a branch at every other step.
The places in a column's first order overwrite it. Those in its further orders lie in further copies of the
chunk, of which no other column is touched.
"""

from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, uint8_t, uint32_t
from libc.string cimport memcmp

from fastforest._engine.data.matrix cimport Matrix, Real
from fastforest._engine.level_tests cimport LEVEL_ORDER, UNSEEN, kind_of, word_of
from fastforest._engine.nodes cimport BLENDS_MISSING, FLAG_BITS, STOPS_MISSING, TESTS, Node, TreeData


cdef struct Levels:
    const uint32_t* columns  # the categories that the trees order
    Py_ssize_t n_columns
    Py_ssize_t n_orders  # the most that any has
    uint32_t* codes  # the chunk's levels, a column after another
    void* places  # room for one order of levels, and one more
    const uint32_t** placed  # by column and order: the list whose places the chunk holds, or NULL


cdef inline Real* column_of(const Matrix* X, Py_ssize_t column, Real _like) noexcept nogil:
    return <Real*>(X.data + column * X.column_stride)


cdef inline void read_codes(Levels levels, Matrix X, Real like) noexcept nogil:
    """The chunk lies column by column. A value that is no level gets a code above all."""
    cdef Py_ssize_t i, row
    cdef const Real* cells
    for i in range(levels.n_columns * levels.n_orders):
        levels.placed[i] = NULL
    for i in range(levels.n_columns):
        cells = column_of(&X, levels.columns[i], like)
        for row in range(X.n_rows):
            levels.codes[i * X.n_rows + row] = (
                <uint32_t>cells[row] if 0 <= <double>cells[row] < INT32_MAX else <uint32_t>INT32_MAX
            )


cdef inline void write_places(
    const uint32_t* listed, const uint32_t* codes, Py_ssize_t n_rows, Real* places, Real* cells
) noexcept nogil:
    """A level that the tree never saw becomes a missing value."""
    cdef uint32_t level, n_levels = listed[0]
    cdef Py_ssize_t row
    for level in range(n_levels):
        places[level] = NAN if listed[1 + level] == UNSEEN else listed[1 + level]
    places[n_levels] = NAN
    for row in range(n_rows):
        cells[row] = places[min(codes[row], n_levels)]


cdef inline bint is_same_list(const uint32_t* one, const uint32_t* other) noexcept nogil:
    return one != NULL and one[0] == other[0] and memcmp(one + 1, other + 1, one[0] * sizeof(uint32_t)) == 0


cdef inline void place_levels(Levels levels, const TreeData* tree, Matrix X, Real like) noexcept nogil:
    """Overwrite the chunk's categories. The trees of one fit share their orders of many levels."""
    cdef const uint32_t* tests = <uint32_t*>tree.arrays[<int>TESTS].data
    cdef Py_ssize_t size = tree.arrays[<int>TESTS].size, i, number, first, start
    cdef const uint32_t* codes
    cdef Real* cells
    for i in range(levels.n_columns):
        # A tree that does not order this category need have no list for it.
        first = tests[levels.columns[i]] if levels.columns[i] < size else size
        if first < size:
            for number in range(levels.n_orders):
                start = first + number * (<Py_ssize_t>tests[first] + 1)
                if start >= size or start + tests[start] >= size or tests[start] != tests[first]:
                    break
                if not is_same_list(levels.placed[i * levels.n_orders + number], tests + start):
                    cells = column_of(&X, number * X.n_columns + levels.columns[i], like)
                    codes = levels.codes + i * X.n_rows
                    write_places(tests + start, codes, X.n_rows, <Real*>levels.places, cells)
                    levels.placed[i * levels.n_orders + number] = tests + start


cdef enum:
    # A column's use has this bit for tests by the tree's order of levels, and the next bit for any other.
    BY_ORDER = 1


cdef inline Py_ssize_t to_thresholds(
    Node* nodes, Py_ssize_t n_nodes, uint8_t* uses, Py_ssize_t n_columns, uint32_t* columns
) noexcept nogil:
    """Fill in `uses`, alter the nodes, list the columns whose levels must be replaced, and count them."""
    cdef Py_ssize_t i, n_listed = 0
    cdef uint32_t flags = 0, use
    for i in range(n_nodes):
        use = BY_ORDER << (kind_of(nodes[i].payload) != LEVEL_ORDER)
        uses[nodes[i].test >> FLAG_BITS] |= use * (nodes[i].child != 0)
        flags |= nodes[i].test
    if flags & (STOPS_MISSING | BLENDS_MISSING):  # such a row is handed back to the tree as it is stored
        return 0
    for i in range(n_columns):
        if uses[i] == BY_ORDER:
            columns[n_listed] = i
            n_listed += 1
    if n_listed:
        for i in range(n_nodes):
            if (nodes[i].child != 0) & (uses[nodes[i].test >> FLAG_BITS] == BY_ORDER):
                nodes[i].payload.threshold = word_of(nodes[i].payload)
    return n_listed


cdef inline void replace_levels(
    const uint32_t* tests, uint32_t column, Real* rows, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    """A level that the tree never saw becomes a missing value."""
    cdef const uint32_t* places = tests + tests[column] + 1
    cdef double n_levels = tests[tests[column]]
    cdef Real* cell = rows + column
    cdef Py_ssize_t _
    for _ in range(n_rows):
        if 0 <= cell[0] < n_levels and places[<uint32_t>cell[0]] != UNSEEN:
            cell[0] = places[<uint32_t>cell[0]]
        else:
            cell[0] = NAN
        cell += n_columns
