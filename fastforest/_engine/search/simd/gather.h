/* Reading ranks of any width. Arrays of ranks, rows and keys are padded. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* One rank of any width, with no branch on the width. */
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
