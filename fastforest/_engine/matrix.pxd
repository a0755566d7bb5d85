# cython: boundscheck=False, wraparound=False, cdivision=True
"""A table of float32 or float64, read where it lies."""


cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    bint is_double


ctypedef fused Real:
    float
    double


cdef inline int view_matrix(object X, Matrix* matrix) except -1:
    """The caller keeps X alive."""
    cdef const float[:, :] floats
    cdef const double[:, :] doubles
    matrix.is_double = X.itemsize == sizeof(double)
    if matrix.is_double:
        doubles = X
        matrix.data = <const char*>&doubles[0, 0]
    else:
        floats = X
        matrix.data = <const char*>&floats[0, 0]
    matrix.n_rows, matrix.n_columns = X.shape
    matrix.row_stride, matrix.column_stride = X.strides
    return 0


cdef inline double read_value(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* cell = matrix.data + row * matrix.row_stride + column * matrix.column_stride
    return (<const double*>cell)[0] if matrix.is_double else (<const float*>cell)[0]
