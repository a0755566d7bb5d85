# cython: boundscheck=False, wraparound=False, cdivision=True
"""The Gauss-Legendre rule on [0, 1], whose n points integrate a polynomial of degree 2n - 1 exactly."""

from libc.math cimport M_PI, cos, fabs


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
