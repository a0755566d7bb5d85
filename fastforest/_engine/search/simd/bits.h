/* Finding and counting the set bits of a word, on any processor. */
#ifndef FASTFOREST_BITS_H
#define FASTFOREST_BITS_H

#include <stdint.h>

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

#endif
