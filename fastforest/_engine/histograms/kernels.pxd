# cython: boundscheck=False, wraparound=False, cdivision=True
"""The loops of histograms.h. Each array has one for every instruction set."""

from libc.stdint cimport int64_t, uint8_t, uint16_t

from fastforest._engine.data.types cimport Row


cdef extern from "histograms.h" nogil:
    enum:
        MAX_FILLED "FF_MAX_FILLED"
        ROWS_AHEAD "FF_ROWS_AHEAD"

    ctypedef struct Bin "FfBin":
        int64_t gradient
        int64_t rest

    ctypedef struct CutRule "FfCutRule":
        Bin total
        int64_t hessian_mask
        double ridge
        double l1
        double least_value
        double greatest_value
        int direction
        bint is_plain

    size_t (*ff_partition_rows[])(Row*, Row*, size_t, const uint8_t*, const uint8_t*) noexcept nogil
    double (*ff_score_cuts[])(const Bin*, int, Bin, const CutRule*, double, double*) noexcept nogil
    void (*ff_subtract_bins[])(Bin*, const Bin*, size_t) noexcept nogil
    void (*ff_add_sizes[])(bint, const double*, const Bin*, size_t, double*) noexcept nogil
    Bin (*ff_quantize[])(bint, const double*, Bin*, size_t, const double*, int64_t) noexcept nogil
    void (*ff_exponentiate[])(double*, size_t) noexcept nogil
    void (*ff_logistic[])(const double*, const double*, size_t, double*, double*, double*) noexcept nogil
    void (*ff_fill_bins[])(Bin*, const uint16_t*, size_t, const Bin*, const Row*, size_t, int) noexcept nogil

    void add_bin "ff_add_bin"(Bin* bin, const Bin* other)
    double newton_step "ff_step"(double gradient, double hessian, const CutRule* rule)
    double fall_in_loss "ff_fall"(double gradient, double step, const CutRule* rule)


cdef inline Bin less(Bin bin, Bin other) noexcept nogil:
    return Bin(gradient=bin.gradient - other.gradient, rest=bin.rest - other.rest)
