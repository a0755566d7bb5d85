/* Part of lanes.h: what lies on the left of one cut. Each kernel overwrites the keys' padding. */

/* Write the label counts' low halves and high halves, summed over the left, and its number of rows. */
FF_TARGET static void FF_NAME(sum_left_labels)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut,
                                               uint32_t *sums) {
    uint32_t weight = 0, ones = 0, rows = 0;
    AT(Ints, keys + n) = EVERY(Ints, INT32_MAX);
    size_t padded = ((size_t)n + INT_LANES - 1) / INT_LANES * INT_LANES;
    for (size_t i = 0; i < padded; i++) {
        uint32_t is_left = keys[i] <= cut, label_count = label_counts[i] & (0 - is_left);
        weight += label_count & 0xffff;
        ones += label_count >> 16;
        rows += is_left;
    }
    sums[0] = weight, sums[1] = ones, sums[2] = rows;
}

/* Copy out the label counts of one side, and return their number. */
FF_TARGET static int FF_NAME(pick_side)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut, int right,
                                        uint32_t *picked) {
    size_t n_picked = 0;
#if FF_BYTES >= 32
    AT(Ints, keys + n) = EVERY(Ints, cut + !right);
    for (int i = 0; i < n; i += 8) {
        __m256i beyond = _mm256_cmpgt_epi32(_mm256_loadu_si256((__m256i *)(keys + i)), _mm256_set1_epi32(cut));
        unsigned mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(beyond)) ^ (right ? 0 : 255);
        store_lanes(picked + n_picked, _mm256_loadu_si256((const __m256i *)(label_counts + i)), mask);
        n_picked += (size_t)_mm_popcnt_u32(mask);
    }
#else
    FF_UNROLL for (int i = 0; i < n; i++) {
        picked[n_picked] = label_counts[i];
        n_picked += (keys[i] > cut) == right;
    }
#endif
    return (int)n_picked;
}

/* The keys of one vector of moments: each twice, for its weight and its sum. */
FF_TARGET static inline Reals FF_NAME(keys_of_moments)(const int32_t *keys) {
#if FF_BYTES == 64
    __m256i twice = _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3);
    return _mm512_cvtepi32_pd(_mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)keys), twice));
#elif FF_BYTES == 32
    return _mm256_cvtepi32_pd(_mm_shuffle_epi32(_mm_loadl_epi64((const __m128i *)keys), 0x50));
#else
    return EVERY(Reals, (double)keys[0]);
#endif
}

/* Every width keeps a partial sum for each of eight rows in turn, and so rounds alike. */
FF_TARGET static FfMoment FF_NAME(sum_left_moments)(int32_t *keys, const FfMoment *moments, int n, int32_t cut) {
    ALIGNED Reals partial[16 / REAL_LANES] = {0};
    Reals cuts = EVERY(Reals, (double)cut);
    for (int i = 0; i < 8; i++) keys[n + i] = INT32_MAX;
    for (int i = 0; i < n; i += 8)
        for (int v = 0; v < 16 / REAL_LANES; v++) {
            Reals key = FF_NAME(keys_of_moments)(keys + i + v * REAL_LANES / 2);
            ADD_IF_AT_MOST(key, cuts, partial[v], AT(Reals, (const double *)(moments + i) + v * REAL_LANES));
        }
    double sums[16];
    memcpy(sums, partial, sizeof sums);
    for (int half = 8; half >= 2; half /= 2)
        for (int i = 0; i < half; i++) sums[i] += sums[half + i];
    FfMoment left = {sums[0], sums[1]};
    return left;
}
