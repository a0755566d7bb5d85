"""Small samples of a large table, drawn in time that depends on their size and not on the table's.

Samples are replayed from saved seeds and weights, so this arithmetic is part of the model file's format.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from fastforest._engine.data.random cimport next_below, next_share, substream


cdef enum:
    # After this many repeats in a row, the drawn rows are taken off the line of weights.
    MAX_REPEATS = 32


cdef inline bint is_marked(const uint8_t* marks, uint32_t row) noexcept:
    return marks[row >> 3] >> (row & 7) & 1


cdef void draw_distinct(uint64_t stream, uint32_t n_rows, uint32_t[::1] rows, uint8_t* marks) noexcept:
    """Floyd's algorithm."""
    cdef uint32_t i, row, last
    for i in range(rows.shape[0]):
        last = n_rows - rows.shape[0] + i
        row = next_below(&stream, last + 1)
        rows[i] = row = last if is_marked(marks, row) else row
        marks[row >> 3] |= 1 << (row & 7)


cdef inline uint32_t draw_on_line(uint64_t* stream, const double* ends, Py_ssize_t n_rows) noexcept:
    cdef double point = next_share(stream) * ends[n_rows - 1]
    cdef Py_ssize_t first = 0, left = n_rows
    while left > 1:
        first += (ends[first + left // 2 - 1] <= point) * (left // 2)
        left -= left // 2
    return first


cdef int draw_by_weight(
    uint64_t stream, weights, const double[::1] ends, bint replace, uint32_t[::1] rows, uint8_t* marks
) except -1:
    """Without replacement, each draw is among the rows that are left."""
    cdef Py_ssize_t n_drawn = 0, n_repeats = 0
    cdef uint32_t row
    while n_drawn < rows.shape[0]:
        row = draw_on_line(&stream, &ends[0], ends.shape[0])
        if replace or not is_marked(marks, row):
            marks[row >> 3] |= 1 << (row & 7)
            rows[n_drawn], n_repeats = row, 0
            n_drawn += 1
            continue
        n_repeats += 1
        if n_repeats == MAX_REPEATS:
            left = weights.astype(np.float64)
            left[np.asarray(rows[:n_drawn])] = 0
            ends, n_repeats = left.cumsum(), 0
    return 0


def draw_samples(const uint64_t[::1] seeds, uint32_t n_rows, Py_ssize_t n_draws, bint replace, weights):
    """Return a row for each seed: its draws, in ascending order. `weights` are positive, or None."""
    if not (n_rows and (replace or n_draws <= n_rows) and (weights is None or len(weights) == n_rows)):
        raise ValueError("A sample needs enough rows to draw, and a weight for each or for none.")
    if n_draws == n_rows and not replace:
        return np.tile(np.arange(n_rows, dtype=np.uint32), (seeds.shape[0], 1))
    result = np.empty((seeds.shape[0], n_draws), np.uint32)
    cdef uint32_t[:, ::1] samples = result
    cdef uint8_t[::1] marks = np.zeros(n_rows // 8 + 1, np.uint8)
    cdef const double[::1] ends = None if weights is None else weights.astype(np.float64).cumsum()
    cdef Py_ssize_t tree, i
    cdef uint64_t stream
    for tree in range(seeds.shape[0]):
        stream = substream(seeds[tree], 0)
        if weights is not None:
            draw_by_weight(stream, weights, ends, replace, samples[tree], &marks[0])
        elif replace:
            for i in range(n_draws):
                samples[tree, i] = next_below(&stream, n_rows)
        else:
            draw_distinct(stream, n_rows, samples[tree], &marks[0])
        for i in range(n_draws):
            marks[samples[tree, i] >> 3] = 0
        PyErr_CheckSignals()
    result.sort(axis=1)
    return result
