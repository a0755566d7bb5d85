# cython: boundscheck=False, wraparound=False, cdivision=True
"""The vector kernels in use. Only the splitter includes them: each module would get its own choice."""

from libc.stdint cimport uint32_t

from fastforest._kernels.types cimport Cuts, Key, Moment, Parts, Row, Span, Vote


cdef extern from "vector.h" nogil:
    ctypedef struct Kernels "FfKernels":
        Span (*gather)(const void*, int, const Row*, int, Key*) noexcept nogil
        Parts (*partition)(const Key*, int, Key, Row*, Vote*, uint32_t*) noexcept nogil
        void (*pair_two_classes)(const Key*, const Vote*, int, Cuts*) noexcept nogil
        void (*pair_classes)(const Key*, const Vote*, int, const uint32_t*, int, Cuts*) noexcept nogil
        void (*pair_moments)(const Key*, const Moment*, int, Cuts*) noexcept nogil
        double (*score_sums)(Cuts*, Moment, double) noexcept nogil
        double (*score_squares)(Cuts*, double) noexcept nogil
        Key (*lowest_key)(const Cuts*, double) noexcept nogil

    Kernels kernels "ff_kernels"
    const Kernels* instruction_sets "ff_instruction_sets"
    int count_instruction_sets "ff_count_instruction_sets"()
