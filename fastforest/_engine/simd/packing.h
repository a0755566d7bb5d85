/* AVX2 has no instruction that packs chosen lanes together, so a table stands in for it. */
#ifndef FASTFOREST_PACKING_H
#define FASTFOREST_PACKING_H

#include <stdint.h>

#if defined(__GNUC__) && defined(__x86_64__)
#define FF_X86 1
#include <immintrin.h>
#define FF_AVX2 __attribute__((target("avx2,popcnt")))

/* For each mask of eight bits, the lanes that are set, a byte each. */
static uint64_t lanes_of_mask[256];

__attribute__((constructor)) static void list_lanes(void) {
    for (int mask = 0; mask < 256; mask++)
        for (int lane = 7; lane >= 0; lane--)
            if (mask >> lane & 1) lanes_of_mask[mask] = lanes_of_mask[mask] << 8 | (uint64_t)lane;
}

/* Write eight entries, of which the first are the lanes in the mask. */
FF_AVX2 static inline void store_lanes(uint32_t *list, __m256i values, unsigned mask) {
    __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)&lanes_of_mask[mask]));
    _mm256_storeu_si256((__m256i *)list, _mm256_permutevar8x32_epi32(values, lanes));
}
#endif

#endif
