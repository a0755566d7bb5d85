/* The sum of a run of cells' marks in a fingerprint. The compiler makes vectors of the one loop. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "packing.h"

/* Nothing for a zero, and otherwise `next_bits` of the cell's bits and its place. All NaNs are alike. */
static inline uint64_t ff_mark_of(double x, uint64_t place) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint64_t mark = (x != x ? 0x7FF8000000000000u : bits) + place + 0x9E3779B97F4A7C15u;
    mark = (mark ^ mark >> 30) * 0xBF58476D1CE4E5B9u;
    mark = (mark ^ mark >> 27) * 0x94D049BB133111EBu;
    return (mark ^ mark >> 31) & -(uint64_t)(bits << 1 != 0);
}

#define FF_MARK_RUN(name, target)                                                                  \
    target static uint64_t name(const void *cells, int is_double, size_t n, uint64_t place, uint64_t step) { \
        uint64_t total = 0;                                                                        \
        if (is_double)                                                                             \
            for (size_t i = 0; i < n; i++, place += step) total += ff_mark_of(((const double *)cells)[i], place); \
        else                                                                                       \
            for (size_t i = 0; i < n; i++, place += step) total += ff_mark_of(((const float *)cells)[i], place); \
        return total;                                                                              \
    }

FF_MARK_RUN(mark_run_portable, )
#ifdef FF_X86
FF_MARK_RUN(mark_run_avx2, FF_AVX2)
FF_MARK_RUN(mark_run_avx512, __attribute__((target("avx512f,avx512dq,avx512vl"))))
#define ff_mark_run(set, ...) (set == 2 ? mark_run_avx512 : set ? mark_run_avx2 : mark_run_portable)(__VA_ARGS__)
#else
#define ff_mark_run(set, ...) mark_run_portable(__VA_ARGS__)
#endif
