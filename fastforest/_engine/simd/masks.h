/* A block of rows taken through a small tree by masks, for each instruction set, and the search for their
 * keys. _engine/predict/masks.pyx says what they compute. */
#ifndef FASTFOREST_MASKS_H
#define FASTFOREST_MASKS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define FF_BLOCK_ROWS 256
#define FF_SEARCHED_AT_ONCE 8

#ifdef __GNUC__
#define FF_NOT_INLINED __attribute__((noinline))
#else
#define FF_NOT_INLINED
#endif

/* Each of the last three holds one byte four times over, since a plain load can spread 32 bits. */
typedef struct {
    int32_t column, bits, cut, leaf;
} FfMaskTest;

/* Count the thresholds below each value, less 128. They form a binary heap of `depth` levels, from index 1.
 * A missing value has the least key in the first column of keys, and the greatest in the next. */
static void search_keys_portable(const double *heap, int depth, const double *values, size_t n, int8_t *keys) {
    for (size_t row = 0; row < n; row += FF_SEARCHED_AT_ONCE) {
        size_t at[FF_SEARCHED_AT_ONCE];
        for (int i = 0; i < FF_SEARCHED_AT_ONCE; i++) at[i] = 1;
        for (int level = 0; level < depth; level++)
            for (int i = 0; i < FF_SEARCHED_AT_ONCE; i++) at[i] = 2 * at[i] + (values[row + i] > heap[at[i]]);
        for (int i = 0; i < FF_SEARCHED_AT_ONCE; i++) keys[row + i] = (int8_t)((int)at[i] - (1 << depth) - 128);
    }
    for (size_t row = 0; row < n; row++) keys[FF_BLOCK_ROWS + row] = values[row] != values[row] ? 127 : keys[row];
}

/* A function of its own, or gcc merges the loops of two tests and then vectorises neither. */
FF_NOT_INLINED static void move_right(FfMaskTest test, uint8_t right, const int8_t *column, uint8_t *leaves) {
    for (int row = 0; row < FF_BLOCK_ROWS; row++) {
        uint8_t is_above = (int8_t)(column[row] & (int8_t)test.bits) > (int8_t)test.cut ? right : 0;
        uint8_t moved = leaves[row] == (uint8_t)test.leaf ? 255 : 0;
        moved &= is_above;
        leaves[row] = moved > leaves[row] ? moved : leaves[row];
    }
}

static void find_leaves_portable(const FfMaskTest *tests, int n_tests, const int8_t *keys, uint8_t *leaves) {
    memset(leaves, 0, FF_BLOCK_ROWS);
    for (int t = 0; t < n_tests; t++)
        move_right(tests[t], (uint8_t)(t + 1), keys + (size_t)tests[t].column * FF_BLOCK_ROWS, leaves);
}

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>

#define FF_EACH_VECTOR(v, bytes) _Pragma("GCC unroll 8") for (int v = 0; v < FF_BLOCK_ROWS / (bytes); v++)

__attribute__((target("avx2"))) static void find_leaves_avx2(const FfMaskTest *tests, int n_tests,
                                                             const int8_t *keys, uint8_t *leaves) {
    __m256i at[FF_BLOCK_ROWS / 32], right = _mm256_setzero_si256();
    FF_EACH_VECTOR(v, 32) at[v] = right;
    for (const FfMaskTest *test = tests; test < tests + n_tests; test++) {
        const __m256i *column = (const __m256i *)(keys + (size_t)test->column * FF_BLOCK_ROWS);
        __m256i bits = _mm256_set1_epi32(test->bits), cut = _mm256_set1_epi32(test->cut);
        __m256i leaf = _mm256_set1_epi32(test->leaf);
        right = _mm256_add_epi8(right, _mm256_set1_epi8(1));
        FF_EACH_VECTOR(v, 32) {
            __m256i key = _mm256_and_si256(_mm256_loadu_si256(column + v), bits);
            __m256i moves = _mm256_and_si256(_mm256_cmpeq_epi8(at[v], leaf), _mm256_cmpgt_epi8(key, cut));
            at[v] = _mm256_blendv_epi8(at[v], right, moves);
        }
    }
    FF_EACH_VECTOR(v, 32) _mm256_storeu_si256((__m256i *)leaves + v, at[v]);
}

__attribute__((target("avx512f,avx512bw"))) static void find_leaves_avx512(const FfMaskTest *tests, int n_tests,
                                                                           const int8_t *keys, uint8_t *leaves) {
    __m512i at[FF_BLOCK_ROWS / 64], right = _mm512_setzero_si512();
    FF_EACH_VECTOR(v, 64) at[v] = right;
    for (const FfMaskTest *test = tests; test < tests + n_tests; test++) {
        const __m512i *column = (const __m512i *)(keys + (size_t)test->column * FF_BLOCK_ROWS);
        __m512i bits = _mm512_set1_epi32(test->bits), cut = _mm512_set1_epi32(test->cut);
        __m512i leaf = _mm512_set1_epi32(test->leaf);
        right = _mm512_add_epi8(right, _mm512_set1_epi8(1));
        FF_EACH_VECTOR(v, 64) {
            __mmask64 is_above = _mm512_cmpgt_epi8_mask(_mm512_and_si512(_mm512_loadu_si512(column + v), bits), cut);
            at[v] = _mm512_mask_mov_epi8(at[v], _mm512_mask_cmpeq_epi8_mask(is_above, at[v], leaf), right);
        }
    }
    FF_EACH_VECTOR(v, 64) _mm512_storeu_si512((__m512i *)leaves + v, at[v]);
}

/* The heap's first 64 entries are picked out of registers, 16 at a time, and deeper ones are gathered. */
__attribute__((target("avx512f"))) static void search_keys_avx512(const double *heap, int depth,
                                                                  const double *values, size_t n, int8_t *keys) {
    __m512d top[8];
    for (int i = 0; i < 8; i++) {
        int n_left = (1 << depth) - 8 * i;
        top[i] = n_left > 0 ? _mm512_maskz_loadu_pd(n_left < 8 ? (1 << n_left) - 1 : 255, heap + 8 * i)
                            : _mm512_setzero_pd();
    }
    const __m512i one = _mm512_set1_epi64(1), least = _mm512_set1_epi64((1 << depth) + 128);
    for (size_t row = 0; row < n; row += 64) {
        __m512i at[8];
        FF_EACH_VECTOR(v, 32) at[v] = one;
        for (int level = 0; level < depth; level++) FF_EACH_VECTOR(v, 32) {
            __m512d cut;
            if (level < 4) cut = _mm512_permutex2var_pd(top[0], at[v], top[1]);
            else if (level == 4) cut = _mm512_permutex2var_pd(top[2], at[v], top[3]);
            else if (level == 5)
                cut = _mm512_mask_blend_pd(_mm512_test_epi64_mask(at[v], _mm512_set1_epi64(16)),
                                           _mm512_permutex2var_pd(top[4], at[v], top[5]),
                                           _mm512_permutex2var_pd(top[6], at[v], top[7]));
            else cut = _mm512_i64gather_pd(at[v], heap, 8);
            __mmask8 is_above = _mm512_cmp_pd_mask(_mm512_loadu_pd(values + row + 8 * v), cut, _CMP_GT_OQ);
            at[v] = _mm512_add_epi64(at[v], at[v]);
            at[v] = _mm512_mask_add_epi64(at[v], is_above, at[v], one);
        }
        FF_EACH_VECTOR(v, 32) {
            __m512d own = _mm512_loadu_pd(values + row + 8 * v);
            __m512i key = _mm512_sub_epi64(at[v], least);
            _mm_storel_epi64((__m128i *)(keys + row + 8 * v), _mm512_cvtepi64_epi8(key));
            key = _mm512_mask_mov_epi64(key, _mm512_cmp_pd_mask(own, own, _CMP_UNORD_Q), _mm512_set1_epi64(127));
            _mm_storel_epi64((__m128i *)(keys + FF_BLOCK_ROWS + row + 8 * v), _mm512_cvtepi64_epi8(key));
        }
    }
}
#endif

typedef struct {
    void (*find_leaves)(const FfMaskTest *tests, int n_tests, const int8_t *keys, uint8_t *leaves);
    void (*search_keys)(const double *heap, int depth, const double *values, size_t n, int8_t *keys);
} FfMaskKernels;

/* In the order of the splitter's INSTRUCTION_SETS. */
static const FfMaskKernels ff_mask_kernels[] = {
    {find_leaves_portable, search_keys_portable},
#if defined(__GNUC__) && defined(__x86_64__)
    {find_leaves_avx2, search_keys_portable},
    {find_leaves_avx512, search_keys_avx512},
#endif
};

#endif
