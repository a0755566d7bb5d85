# cython: boundscheck=False, wraparound=False, cdivision=True
"""A table of float32 or float64, dense or compressed, read where it lies."""

from libc.stdint cimport uint32_t


cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    bint is_double
    # For a sparse table: where each column's or row's entries start, and their ascending places in it.
    const Py_ssize_t* starts
    const uint32_t* places


ctypedef fused Real:
    float
    double


cdef object view_matrix(object X, str sparse_format, Matrix* matrix)


cdef inline double read_cell(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* cell = matrix.data + row * matrix.row_stride + column * matrix.column_stride
    return (<const double*>cell)[0] if matrix.is_double else (<const float*>cell)[0]


cdef inline double read_entry(const Matrix* matrix, Py_ssize_t entry) noexcept nogil:
    return read_cell(matrix, 0, entry)


cdef inline double read_value(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """A sparse matrix must be compressed by column."""
    if matrix.starts == NULL:
        return read_cell(matrix, row, column)
    cdef Py_ssize_t low = matrix.starts[column], high = matrix.starts[column + 1], middle
    while low < high:
        middle = (low + high) // 2
        if matrix.places[middle] == row:
            return read_entry(matrix, middle)
        if matrix.places[middle] < row:
            low = middle + 1
        else:
            high = middle
    return 0
