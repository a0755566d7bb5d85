"""The log loss of two classes or more, with its derivatives, in one parallel pass."""

import numpy as np

from libc.math cimport log1p

from fastforest._engine.histograms.kernels cimport ff_exponentiate, ff_logistic
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.simd.kernels cimport instruction_set


cdef enum:
    # Losses are added up in blocks of a fixed size, so that their sum does not depend on the threads.
    BLOCK_ROWS = 1024
    # Factors of at most 2 can be multiplied this often without overflow, which saves as many logarithms.
    PRODUCT_ROWS = 512


cdef struct Job:
    Py_ssize_t n_rows
    Py_ssize_t width
    const double* scores
    const double* labels
    const double* weights
    double* pairs  # each score's residual and Hessian for each row
    bint needs_loss
    double* losses  # by block
    int n_slices


cdef inline double fold(double* terms, Py_ssize_t n, bint multiplies) noexcept nogil:
    """The sum, or else the product of every (1 + term) less 1. Halving lets vectors do it."""
    cdef Py_ssize_t i, half
    while n > 1:
        half = n // 2
        n -= half
        for i in range(half):
            terms[i] += terms[n + i] * (1 + terms[i]) if multiplies else terms[n + i]
    return terms[0]


cdef inline void softmax(
    const Job* job, Py_ssize_t start, Py_ssize_t n, double* tails, double* wrongs
) noexcept nogil:
    cdef double odds[PRODUCT_ROWS]
    cdef Py_ssize_t score, i, first
    cdef double* pairs
    for i in range(n):
        wrongs[i], tails[i] = job.scores[start + i], 0
    for score in range(job.width):
        for i in range(n):
            wrongs[i] = max(wrongs[i], job.scores[score * job.n_rows + start + i])
    for score in range(job.width):
        first = score * job.n_rows + start
        for i in range(n):
            odds[i] = job.scores[first + i] - wrongs[i]
        ff_exponentiate[instruction_set](odds, n)
        for i in range(n):
            tails[i] += odds[i]
            job.pairs[2 * (first + i)] = odds[i]
    for i in range(n):
        odds[i] = -1 / tails[i]
    for score in range(job.width):
        pairs = job.pairs + 2 * (score * job.n_rows + start)
        for i in range(n):
            pairs[2 * i] *= odds[i]
            pairs[2 * i + 1] = pairs[2 * i] * (-1 - pairs[2 * i])
    for i in range(n):
        first = <Py_ssize_t>job.labels[start + i] * job.n_rows + start + i
        job.pairs[2 * first] += 1
        wrongs[i], tails[i] = wrongs[i] - job.scores[first], tails[i] - 1


cdef inline double differentiate(const Job* job, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """A row's loss is log(1 + tail), plus the amount by which another class's score is above its own."""
    cdef double tails[PRODUCT_ROWS]
    cdef double wrongs[PRODUCT_ROWS]
    cdef Py_ssize_t i
    if job.width > 1:
        softmax(job, start, n, tails, wrongs)
    else:
        ff_logistic[instruction_set](
            job.scores + start, job.labels + start, n, job.pairs + 2 * start, tails, wrongs
        )
    if not job.needs_loss:
        return 0
    if job.weights == NULL and job.width == 1:
        return fold(wrongs, n, False) + log1p(fold(tails, n, True))
    for i in range(n):
        wrongs[i] = (job.weights[start + i] if job.weights else 1) * (log1p(tails[i]) + wrongs[i])
    return fold(wrongs, n, False)


cdef int differentiate_slice(void* context, int index, int _thread) noexcept nogil:
    """A thread takes about the rows of its slice in the grow loop, which are in its cache."""
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t n_blocks = (job.n_rows - 1) // BLOCK_ROWS + 1
    cdef Py_ssize_t start = index * n_blocks // job.n_slices * BLOCK_ROWS
    while start < min((index + 1) * n_blocks // job.n_slices * BLOCK_ROWS, job.n_rows):
        job.losses[start // BLOCK_ROWS] += differentiate(job, start, min(PRODUCT_ROWS, job.n_rows - start))
        start += PRODUCT_ROWS
    return 0


def log_loss_gradients(
    const double[:, ::1] scores, const double[::1] labels, const double[::1] weights,
    double[:, :, ::1] derivatives, int n_threads, bint needs_loss,
):
    """Write the unweighted negative gradients and Hessians. Return the weighted sum of losses, or NaN."""
    cdef Py_ssize_t width = scores.shape[0], n_rows = scores.shape[1]
    cdef Py_ssize_t n_blocks = (n_rows - 1) // BLOCK_ROWS + 1
    cdef double[::1] losses = np.zeros(n_blocks)
    cdef Job job = Job(
        n_rows, width, &scores[0, 0], &labels[0], NULL, &derivatives[0, 0, 0], needs_loss, &losses[0],
        count_threads(n_threads, n_blocks * width // 2),
    )
    if weights is not None:
        job.weights = &weights[0]
    Watcher().run(differentiate_slice, &job, job.n_slices, job.n_slices, True)
    return sum(losses) if needs_loss else np.nan
