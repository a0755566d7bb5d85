"""A table's fingerprint, which depends on its values and their places alone. It is part of the file format.

It is a sum over the cells that are not zero, so any order of reading, and any way of storing, gives the same.
"""

from libc.stdint cimport int64_t, uint64_t

from fastforest._engine.data.matrix cimport Matrix, read_cell, read_entry, view_matrix
from fastforest._engine.parallel cimport Watcher, count_threads, take_next


ctypedef uint64_t (*MarkRun)(
    const void* cells, int is_double, size_t n, uint64_t place, uint64_t step
) noexcept nogil


cdef extern from "marks.h" nogil:
    uint64_t mark_of "ff_mark_of"(double x, uint64_t place)
    const MarkRun* mark_runs "ff_mark_runs"


cdef enum:
    # Enough to be worth a thread.
    CELLS_PER_TASK = 1 << 18


cdef struct Job:
    Matrix X  # turned, if need be, so that a row lies together in memory
    uint64_t row_step
    uint64_t column_step
    Py_ssize_t task_rows
    uint64_t total
    MarkRun mark_run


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
            total += job.mark_run(X.data + row * X.row_stride, X.is_double, n_cells, place, step)
        elif X.starts:
            for at in range(X.starts[row], X.starts[row + 1]):
                total += mark_of(read_entry(&X, at), place + X.places[at] * step)
        else:
            for at in range(X.n_columns):
                total += mark_of(read_cell(&X, row, at), place + at * step)
    take_next(<int64_t*>&job.total, <int64_t>total)
    return 0


def fingerprint(X, int n_threads, int instruction_set):
    """Return 64 bits that tell one table of floats from another of its shape.

    `instruction_set` is a place in `INSTRUCTION_SETS`.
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
    job.total, job.mark_run = 0, mark_runs[instruction_set]
    cdef int n_tasks = (job.X.n_rows - 1) // job.task_rows + 1
    Watcher().run(mark_rows, &job, n_tasks, count_threads(n_threads, n_tasks))
    return job.total
