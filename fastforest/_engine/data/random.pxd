# cython: boundscheck=False, wraparound=False, cdivision=True
"""SplitMix64: one word of state, so that every tree, node and feature can have a stream of its own."""

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t next_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t substream(uint64_t seed, uint64_t index) noexcept nogil:
    cdef uint64_t state = next_bits(&seed) + index * 0xD1342543DE82EF95ULL
    return next_bits(&state)


cdef inline uint32_t next_below(uint64_t* state, uint32_t bound) noexcept nogil:
    # The top of a 64 x 32-bit product, whose bias is under 2**-32.
    cdef uint64_t bits = next_bits(state)
    return ((bits >> 32) * bound + (((bits & 0xFFFFFFFFULL) * bound) >> 32)) >> 32


cdef inline double next_share(uint64_t* state) noexcept nogil:
    return (next_bits(state) >> 11) * (1.0 / 9007199254740992.0)
