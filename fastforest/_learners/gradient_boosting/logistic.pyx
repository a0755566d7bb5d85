"""The log loss of two classes, with its derivatives, in one parallel pass."""

import numpy as np

from libc.math cimport copysign, exp, log1p

from fastforest._engine.parallel cimport Watcher, count_threads


cdef enum:
    # Losses are added up in blocks of a fixed size, so that their sum does not depend on the threads.
    BLOCK_ROWS = 4096
    # Factors of at most 2 can be multiplied this often without overflow, which saves as many logarithms.
    PRODUCT_ROWS = 512


cdef struct Job:
    Py_ssize_t n_rows
    const double* scores
    const double* labels
    const double* weights
    double* residuals
    double* hessians
    double* losses


cdef inline double excess_of_product(double* tails, Py_ssize_t n) noexcept nogil:
    """The product of every (1 + tail), less 1. Folding by halves keeps a step from waiting for the last."""
    cdef Py_ssize_t i, half
    while n > 1:
        half = n // 2
        n -= half
        for i in range(half):
            tails[i] += tails[n + i] * (1 + tails[i])
    return tails[0]


cdef inline double differentiate(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef double tails[PRODUCT_ROWS]
    cdef double loss = 0, sign, margin, likelier, wrong
    cdef Py_ssize_t row
    for row in range(start, stop):
        tails[row - start] = exp(-abs(job.scores[row]))
    for row in range(start, stop):
        sign = 2 * job.labels[row] - 1
        margin = sign * job.scores[row]
        likelier = 1 / (1 + tails[row - start])
        wrong = 0.5 - copysign(0.5, margin)  # 0 or 1, with no branch
        job.residuals[row] = sign * likelier * (wrong + (1 - wrong) * tails[row - start])
        job.hessians[row] = tails[row - start] * likelier * likelier
    for row in range(start, stop):
        margin = (2 * job.labels[row] - 1) * job.scores[row]
        if job.weights:
            loss += job.weights[row] * (log1p(tails[row - start]) + (abs(margin) - margin) / 2)
        else:
            loss += (abs(margin) - margin) / 2
    return loss if job.weights else loss + log1p(excess_of_product(tails, stop - start))


cdef int differentiate_block(void* context, int index, int _thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t start = <Py_ssize_t>index * BLOCK_ROWS, stop = min(start + BLOCK_ROWS, job.n_rows)
    while start < stop:
        job.losses[index] += differentiate(job, start, min(start + PRODUCT_ROWS, stop))
        start += PRODUCT_ROWS
    return 0


def logistic_gradients(
    const double[::1] scores, const double[::1] labels, const double[::1] weights, double[::1] residuals,
    double[::1] hessians, int n_threads,
):
    """Write each row's unweighted negative gradient and Hessian, and return the weighted sum of losses."""
    cdef Py_ssize_t n_rows = scores.shape[0]
    lengths = {len(labels), len(residuals), len(hessians), n_rows if weights is None else len(weights)}
    if n_rows == 0 or lengths != {n_rows}:
        raise ValueError("Expected arrays of one length.")
    losses = np.zeros((n_rows - 1) // BLOCK_ROWS + 1)
    cdef double[::1] sums = losses
    cdef Job job = Job(
        n_rows=n_rows, scores=&scores[0], labels=&labels[0], weights=NULL, residuals=&residuals[0],
        hessians=&hessians[0], losses=&sums[0],
    )
    if weights is not None:
        job.weights = &weights[0]
    Watcher().run(differentiate_block, &job, sums.shape[0], count_threads(n_threads, sums.shape[0]), True)
    return float(losses.sum())
