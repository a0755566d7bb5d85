/* Vector types of one width, and the kernels written in them. vector.h includes this once for each
 * instruction set, with FF_NAME, FF_TARGET and FF_BYTES set. A compiler without vector
 * types gets one lane. */

#define Ints FF_NAME(Ints)
#define Words FF_NAME(Words)
#define HalfInts FF_NAME(HalfInts)
#define Longs FF_NAME(Longs)
#define Reals FF_NAME(Reals)

#ifdef __GNUC__
typedef int32_t Ints __attribute__((vector_size(FF_BYTES), aligned(4), may_alias));
typedef uint32_t Words __attribute__((vector_size(FF_BYTES), aligned(4), may_alias));
typedef int32_t HalfInts __attribute__((vector_size(FF_BYTES / 2), aligned(4), may_alias));
typedef int64_t Longs __attribute__((vector_size(FF_BYTES), aligned(8), may_alias));
typedef double Reals __attribute__((vector_size(FF_BYTES), aligned(8), may_alias));
#define ALIGNED __attribute__((aligned(FF_BYTES)))
#define INT_IF(test, value) ((test) & (value))
#define REAL_IF(test, value) ((Reals)((Longs)(test) & (Longs)(value)))
#define CHOOSE(test, a, b) ((Reals)(((Longs)(test) & (Longs)(a)) | (~(Longs)(test) & (Longs)(b))))
#define TO_REALS(ints) __builtin_convertvector(ints, Reals)
#else
typedef int32_t Ints, HalfInts;
typedef uint32_t Words;
typedef int64_t Longs;
typedef double Reals;
#define ALIGNED
#define INT_IF(test, value) ((test) ? (value) : 0)
#define REAL_IF(test, value) ((test) ? (value) : 0.0)
#define CHOOSE(test, a, b) ((test) ? (a) : (b))
#define TO_REALS(ints) ((double)(ints))
#endif

#define INT_LANES ((int)(sizeof(Ints) / sizeof(int32_t)))
#define REAL_LANES ((int)(sizeof(Reals) / sizeof(double)))
#define AT(Type, pointer) (*(Type *)(pointer))
#define EVERY(Type, value) ((value) - (Type){0})


#if FF_BYTES == 64
#define ADD_IF_AT_MOST(key, cut, total, amount)                                                    \
    ((total) = _mm512_mask_add_pd(total, _mm512_cmp_pd_mask(key, cut, _CMP_LE_OQ), total, amount))
#define GREATER(a, b) ((Reals)_mm512_max_pd(a, b))
#define POSITIVE_LANES(a) ((uint32_t)_mm512_cmp_pd_mask(a, _mm512_setzero_pd(), _CMP_GT_OQ))
#elif FF_BYTES == 32
#define GREATER(a, b) ((Reals)_mm256_max_pd(a, b))
#define POSITIVE_LANES(a) ((uint32_t)_mm256_movemask_pd((Reals)((a) > 0)))
#elif defined(__GNUC__)
#define GREATER(a, b) CHOOSE((a) > (b), a, b)
#define POSITIVE_LANES(a) ((uint32_t)((a)[0] > 0) | (uint32_t)((a)[1] > 0) << 1)
#else
#define GREATER(a, b) CHOOSE((a) > (b), a, b)
#define POSITIVE_LANES(a) ((uint32_t)((a) > 0))
#endif
#ifndef ADD_IF_AT_MOST
#define ADD_IF_AT_MOST(key, cut, total, amount) ((total) += REAL_IF((key) <= (cut), amount))
#endif

/* SHORT_PRODUCT is for factors below 2^15. WIDEN reads as many integers as there are real lanes. */
#if FF_BYTES == 64
#define ADD_WORD_IF_AT_MOST(key, cut, total, amount)                                               \
    ((total) = (Words)_mm512_mask_add_epi32((__m512i)(total), _mm512_cmpge_epi32_mask((__m512i)(cut), _mm512_set1_epi32(key)), \
                                            (__m512i)(total), _mm512_set1_epi32((int32_t)(amount))))
#define SHORT_PRODUCT(a, b) ((Ints)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#define WIDEN(ints) ((Reals)_mm512_cvtepi32_pd((__m256i)AT(HalfInts, ints)))
#else
#define ADD_WORD_IF_AT_MOST(key, cut, total, amount) ((total) += (Words)INT_IF((key) <= (cut), (int32_t)(amount)))
#if FF_BYTES == 32
#define SHORT_PRODUCT(a, b) ((Ints)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define WIDEN(ints) ((Reals)_mm256_cvtepi32_pd((__m128i)AT(HalfInts, ints)))
#else
#define SHORT_PRODUCT(a, b) ((a) * (b))
#define WIDEN(ints) TO_REALS(AT(HalfInts, ints))
#endif
#endif

/* PERMUTED reads only the low bits of each place. */
#if FF_BYTES == 64
#define PERMUTED(values, places) ((Ints)_mm512_permutexvar_epi32((__m512i)(places), (__m512i)(values)))
#define GREATER_INTS(a, b) ((Ints)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#elif FF_BYTES == 32
#define PERMUTED(values, places) ((Ints)_mm256_permutevar8x32_epi32((__m256i)(values), (__m256i)(places)))
#define GREATER_INTS(a, b) ((Ints)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))
#else
#define GREATER_INTS(a, b) ((b) ^ INT_IF((a) > (b), (a) ^ (b)))
#endif

#include "lane_scores.h"

#include "lane_bins.h"
#include "lane_counts.h"
#include "lane_features.h"
#include "lane_presorted.h"
#include "lane_random.h"
#include "lane_screen.h"
#include "lane_shapley.h"
#include "lane_small.h"

#undef ADD_IF_AT_MOST
#undef ADD_WORD_IF_AT_MOST
#undef SHORT_PRODUCT
#undef WIDEN
#undef PERMUTED
#undef GREATER_INTS
#undef Words
#undef GREATER
#undef POSITIVE_LANES
#undef Ints
#undef HalfInts
#undef Longs
#undef Reals
#undef ALIGNED
#undef INT_IF
#undef REAL_IF
#undef CHOOSE
#undef TO_REALS
#undef INT_LANES
#undef REAL_LANES
#undef AT
#undef EVERY
#undef FF_NAME
#undef FF_TARGET
#undef FF_BYTES
