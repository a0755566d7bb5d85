/* Bits, ranks, a deviance and hints about memory, for any compiler and processor. */
#ifndef FASTFOREST_SCALAR_H
#define FASTFOREST_SCALAR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define FF_UNROLL _Pragma("GCC unroll 4")
#define FF_ALWAYS_INLINED __attribute__((always_inline))
#define ff_bit_length(bits) ((bits) ? 32 - __builtin_clz(bits) : 0)
#else
#include <intrin.h>
#define FF_UNROLL
#define FF_ALWAYS_INLINED
static inline int ff_bit_length(uint32_t bits) { unsigned long top; return _BitScanReverse(&top, bits) ? top + 1 : 0; }
#endif
#define FF_INLINE inline FF_ALWAYS_INLINED

/* The compilers' own is a library call, unless the whole build may assume an instruction for it. */
static inline int ff_count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    return (int)(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u >> 56);
}

/* `bits` must not be 0. */
static inline int ff_lowest_bit(uint64_t bits) {
#ifdef __GNUC__
    return __builtin_ctzll(bits);
#else
    return ff_count_bits(~bits & (bits - 1));
#endif
}

/* Half the Poisson deviance of a sum that exceeds its expected value by `excess`: sum log(sum / expected) - excess.
 *
 * `near` is the expected value times the power of two that brings it nearest to the sum, and log(sum / near) is the
 * series for 2 atanh(z). The compiler can make vectors of that, and all processors round it alike. The series' first
 * term cancels against the excess in the algebra, and not in floating point. */
static FF_INLINE double ff_half_deviance(double expected, double excess) {
    double least = expected * (1e-15 - 1); /* which leaves the sum positive */
    excess = excess > least ? excess : least;
    double sum = expected + excess, near, exponent, series = 0;
    uint64_t sum_bits, bits, bias = (uint64_t)1 << 63;
    memcpy(&sum_bits, &sum, sizeof sum), memcpy(&bits, &expected, sizeof expected);
    uint64_t doublings = (sum_bits - bits + bias + ((uint64_t)1 << 51)) >> 52; /* plus 2048 */
    bits += (doublings << 52) - bias, doublings |= 0x4330000000000000u; /* the bits of 2^52 plus that number */
    memcpy(&near, &bits, sizeof near), memcpy(&exponent, &doublings, sizeof exponent);
    double gap = excess + (expected - near), z = gap / (sum + near), zz = z * z;
    for (int power = 21; power > 1; power -= 2) series = series * zz + 2.0 / power;
    return gap * z + (expected - near) + sum * ((exponent - (4503599627370496.0 + 2048)) * 0.6931471805599453 + z * zz * series);
}

/* One rank of any width, with no branch on the width. Arrays of ranks, rows and keys are padded. */
static inline int32_t ff_read_rank(const void *ranks, size_t rank_bytes, uint32_t row) {
    uint32_t word;
    memcpy(&word, (const char *)ranks + row * rank_bytes, sizeof word);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return (int32_t)(word >> (32 - 8 * rank_bytes));
#else
    return (int32_t)(word & (UINT32_MAX >> (32 - 8 * rank_bytes)));
#endif
}

/* Copy the rows' ranks to `keys`, and up to three more. Plain loads beat the gather instructions, and
 * the volatile keeps the compiler from assembling them into vectors. */
#define FF_GATHER(Rank)                                                                            \
    for (size_t i = 0; i < (size_t)n; i += 4)                                                            \
        for (size_t j = 0; j < 4; j++)                                                             \
            ((volatile int32_t *)keys)[i + j] = (int32_t)((const Rank *)ranks)[rows[i + j]];

static inline void ff_gather(const void *ranks, int rank_bytes, const uint32_t *rows, int n, int32_t *keys) {
    if (rank_bytes == 1) FF_GATHER(uint8_t)
    else if (rank_bytes == 2) FF_GATHER(uint16_t)
    else FF_GATHER(uint32_t)
}

#ifdef __GNUC__
/* Without the empty statement, GCC takes a function that only prefetches for one that does nothing. */
#define ff_prefetch(address) ({ __builtin_prefetch(address); __asm__ volatile(""); })
#else
#define ff_prefetch(address) ((void)(address))
#endif

static inline void ff_prefetch_all(const void *block, size_t size) {
    for (size_t offset = 0; offset < size; offset += 64) ff_prefetch((const char *)block + offset);
}

#ifdef __linux__
#include <sys/mman.h>
/* Scattered reads of a large block miss the TLB unless its pages are huge. */
static inline void ff_prefer_huge_pages(void *block, size_t size) {
    uintptr_t huge = (uintptr_t)1 << 21, start = ((uintptr_t)block + huge - 1) / huge * huge;
    if (size >= 4 * huge) madvise((void *)start, ((uintptr_t)block + size - start) / huge * huge, MADV_HUGEPAGE);
}
#else
#define ff_prefer_huge_pages(block, size) ((void)0)
#endif

#endif
