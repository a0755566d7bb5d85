# cython: boundscheck=False, wraparound=False, cdivision=True
"""What both SHAP kernels work with: the job, their memory, a block of rows by feature, and quadrature.

The n points of the Gauss-Legendre rule on [0, 1] integrate a polynomial of degree 2n - 1 exactly.
"""

from libc.math cimport M_PI, cos, fabs
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from fastforest._engine.data.matrix cimport Matrix, read_cell, read_entry
from fastforest._engine.nodes cimport Array, TreeData, extend
from fastforest._engine.parallel cimport Watch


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


cdef inline Py_ssize_t rows_that_fit(Py_ssize_t n_rows, Py_ssize_t doubles_per_row) noexcept nogil:
    return min(n_rows, TABLE_BYTES // (8 * doubles_per_row) + 1)


cdef inline double* reserve(Array* room, Py_ssize_t n_doubles) noexcept nogil:
    room.size = 0
    cdef char* start = <char*>extend(room, n_doubles + CACHE_LINE // 8, sizeof(double))
    return <double*>(start + (-<uintptr_t>start) % CACHE_LINE) if start else NULL


cdef inline void read_rows(
    const Matrix* X, Py_ssize_t start, Py_ssize_t stop, double* cells, Py_ssize_t stride
) noexcept nogil:
    """Give each feature `stride` cells: those of these rows, and then zeros."""
    cdef Py_ssize_t row, entry, column
    memset(cells, 0, X.n_columns * stride * sizeof(double))
    for row in range(start, stop):
        for entry in range(X.starts[row] if X.starts else 0, X.starts[row + 1] if X.starts else X.n_columns):
            column = X.places[entry] if X.starts else entry
            cells[column * stride + row - start] = (
                read_entry(X, entry) if X.starts else read_cell(X, row, column)
            )


cdef struct Point:
    double t
    double rest  # 1 - t
    double weight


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
