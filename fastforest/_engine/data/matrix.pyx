"""The view of a Python table. Its memoryviews, if in the .pxd, would be compiled into every module."""


cdef object view_matrix(object X, str sparse_format, Matrix* matrix):
    """Return what the caller must keep alive. A sparse X has sound, sorted and distinct indices."""
    cdef const float[:, :] floats
    cdef const double[:, :] doubles
    cdef const Py_ssize_t[::1] starts
    cdef const uint32_t[::1] places
    matrix.n_rows, matrix.n_columns = X.shape
    matrix.starts = NULL
    values = kept = X
    if hasattr(X, "asformat"):
        X = X.asformat(sparse_format)
        values = X.data.reshape(1, -1)
        starts, places = X.indptr.astype("intp"), X.indices.astype("uint32")
        matrix.starts = &starts[0]
        matrix.places = &places[0] if places.shape[0] else NULL
        kept = values, starts, places
    matrix.is_double = values.itemsize == sizeof(double)
    matrix.row_stride, matrix.column_stride = values.strides
    if matrix.is_double:
        doubles = values
        matrix.data = <const char*>&doubles[0, 0] if values.size else NULL
    else:
        floats = values
        matrix.data = <const char*>&floats[0, 0] if values.size else NULL
    return kept
