/* Partitioning a block of rows by a threshold, with the portable twin.
 *
 * Rows whose value is at most the threshold are written to `left`, the others to `right`, and the number on
 * the left is returned. All three lists are padded by FF_PADDING entries, and the padding holds valid rows. */
#include <stddef.h>
#include <stdint.h>

#include "packing.h"

#define FF_PARTITION_PORTABLE(name, Real)                                                               \
    static inline size_t name(const Real *column, double threshold, int missing_right, const uint32_t *rows,   \
                              size_t n, uint32_t *left, uint32_t *right) {                         \
        size_t n_right = 0;                                                                        \
        for (size_t i = 0; i < n; i++) {                                                           \
            uint32_t row = left[i - n_right] = right[n_right] = rows[i];                           \
            n_right += missing_right ? !(column[row] <= threshold) : column[row] > threshold;      \
        }                                                                                          \
        return n - n_right;                                                                        \
    }
FF_PARTITION_PORTABLE(partition_floats, float)
FF_PARTITION_PORTABLE(partition_doubles, double)

#ifdef FF_X86
/* Plain loads beat the gather instructions. */
#define FF_FOUR(column, rows) (column)[(rows)[0]], (column)[(rows)[1]], (column)[(rows)[2]], (column)[(rows)[3]]
#define FF_LEFT_LANES(kind, values, limits)                                                          \
    (unsigned)_mm256_movemask_##kind(missing_right ? _mm256_cmp_##kind(values, limits, _CMP_LE_OQ)   \
                                                   : _mm256_cmp_##kind(values, limits, _CMP_NGT_UQ))

/* The greatest float that is at most the threshold, which divides floats in the same way. */
static inline float rounded_down(double threshold) {
    union { float value; int32_t bits; } nearest = {(float)threshold};
    nearest.bits -= (nearest.value > threshold) * (nearest.bits >> 31 | 1);
    return nearest.value;
}

FF_AVX2 static size_t partition_block_avx2(const void *column, int is_double, double threshold, int missing_right,
                                const uint32_t *rows, size_t n, uint32_t *left, uint32_t *right) {
    __m256d thresholds = _mm256_set1_pd(threshold);
    __m256 float_thresholds = _mm256_set1_ps(rounded_down(threshold));
    const double *doubles = (const double *)column;
    const float *floats = (const float *)column;
    size_t n_left = 0;
    unsigned mask = 0, overshoot = (unsigned)(-n % 8);
    for (size_t i = 0; i < n; i += 8) {
        __m256i eight = _mm256_loadu_si256((const __m256i *)(rows + i));
        if (is_double)
            mask = FF_LEFT_LANES(pd, _mm256_setr_pd(FF_FOUR(doubles, rows + i)), thresholds) |
                   FF_LEFT_LANES(pd, _mm256_setr_pd(FF_FOUR(doubles, rows + i + 4)), thresholds) << 4;
        else mask = FF_LEFT_LANES(ps, _mm256_setr_ps(FF_FOUR(floats, rows + i), FF_FOUR(floats, rows + i + 4)), float_thresholds);
        store_lanes(left + n_left, eight, mask);
        store_lanes(right + i - n_left, eight, mask ^ 255);
        n_left += (size_t)_mm_popcnt_u32(mask);
    }
    return n_left - (size_t)_mm_popcnt_u32(mask >> (8 - overshoot));
}
#endif

static inline size_t ff_partition_block(int use_avx2, const void *column, int is_double, double threshold,
                                        int missing_right, const uint32_t *rows, size_t n, uint32_t *left,
                                        uint32_t *right) {
#ifdef FF_X86
    if (use_avx2) return partition_block_avx2(column, is_double, threshold, missing_right, rows, n, left, right);
#endif
    return is_double ? partition_doubles((const double *)column, threshold, missing_right, rows, n, left, right)
                     : partition_floats((const float *)column, threshold, missing_right, rows, n, left, right);
}
