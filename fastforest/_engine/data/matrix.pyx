"""The view of a Python table, and the fingerprint of its values."""

from libc.stdint cimport int64_t, uint64_t

from fastforest._engine.parallel cimport Watcher, count_threads, take_next
from fastforest._engine.simd.kernels cimport instruction_set


cdef extern from "marks.h" nogil:
    uint64_t mark_of "ff_mark_of"(double x, uint64_t place)
    uint64_t mark_run "ff_mark_run"(int, const void*, int is_double, size_t n, uint64_t place, uint64_t step)


cdef enum:
    # Enough to be worth a thread.
    CELLS_PER_TASK = 1 << 18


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


cdef struct Job:
    Matrix X  # turned, if need be, so that a row lies together in memory
    uint64_t row_step
    uint64_t column_step
    Py_ssize_t task_rows
    uint64_t total


cdef int mark_rows(void* context, int index, int _thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Matrix X = job.X
    cdef uint64_t total = 0, step = job.column_step, place
    cdef Py_ssize_t first = index * job.task_rows, stop = min(first + job.task_rows, X.n_rows), row, at
    cdef Py_ssize_t n_cells = X.n_columns
    cdef bint is_run = X.starts == NULL and X.column_stride == (8 if X.is_double else 4)
    if is_run and X.row_stride == n_cells * X.column_stride and job.row_step == n_cells * step:
        n_cells, stop = n_cells * (stop - first), first + 1  # each row runs on into the next
    for row in range(first, stop):
        place = row * job.row_step
        if is_run:
            total += mark_run(instruction_set, X.data + row * X.row_stride, X.is_double, n_cells, place, step)
        elif X.starts:
            for at in range(X.starts[row], X.starts[row + 1]):
                total += mark_of(read_entry(&X, at), place + X.places[at] * step)
        else:
            for at in range(X.n_columns):
                total += mark_of(read_cell(&X, row, at), place + at * step)
    take_next(<int64_t*>&job.total, <int64_t>total)
    return 0


def fingerprint(X, int n_threads):
    """Return 64 bits that tell one table of floats from another of its shape, as the model file defines them.

    They are a sum over the cells that are not zero, so any order of reading or way of storing gives the same.
    """
    cdef Job job
    cdef bint is_sparse = hasattr(X, "asformat")
    job.column_step = 0xD1342543DE82EF95ULL
    job.row_step = job.column_step * <uint64_t>X.shape[1]
    if X.format == "csc" if is_sparse else abs(X.strides[0]) < abs(X.strides[1]):
        X, job.row_step, job.column_step = X.T, job.column_step, job.row_step
    _kept = view_matrix(X, "csr", &job.X)
    cdef Py_ssize_t n_cells = X.nnz if is_sparse else X.size
    job.task_rows = (job.X.n_rows - 1) // (n_cells // CELLS_PER_TASK + 1) + 1
    job.total = 0
    cdef int n_tasks = (job.X.n_rows - 1) // job.task_rows + 1
    Watcher().run(mark_rows, &job, n_tasks, count_threads(n_threads, n_tasks))
    return job.total
