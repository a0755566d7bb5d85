# cython: boundscheck=False, wraparound=False, cdivision=True
"""The loops of histograms.h, in the instruction set that is in use."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from fastforest._engine.simd.kernels cimport instruction_set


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

    ctypedef struct Kernels "FfBoostingKernels":
        size_t (*partition_rows)(uint32_t*, uint32_t*, size_t, const uint8_t*, const uint8_t*) noexcept nogil
        double (*score_cuts)(const Bin*, int, Bin, const CutRule*, double, double*) noexcept nogil
        void (*subtract_bins)(Bin*, const Bin*, size_t) noexcept nogil
        void (*add_sizes)(bint, const double*, const Bin*, size_t, double*) noexcept nogil
        Bin (*quantize)(bint, const double*, Bin*, size_t, const double*, int64_t) noexcept nogil
        void (*exponentiate)(double*, size_t) noexcept nogil
        void (*logistic)(const double*, const double*, size_t, double*, double*, double*) noexcept nogil
        void (*fill_bins)(
            Bin*, const uint16_t*, size_t, const Bin*, const uint32_t*, size_t, int
        ) noexcept nogil

    const Kernels* kernels_by_set "ff_boosting_kernels"
    void add_bin "ff_add_bin"(Bin* bin, const Bin* other)
    double newton_step "ff_step"(double gradient, double hessian, const CutRule* rule)
    double fall_in_loss "ff_fall"(double gradient, double step, const CutRule* rule)


cdef inline const Kernels* kernels_in_use() noexcept nogil:
    return &kernels_by_set[instruction_set]


cdef inline Bin less(Bin bin, Bin other) noexcept nogil:
    return Bin(gradient=bin.gradient - other.gradient, rest=bin.rest - other.rest)
