/* Part of lanes.h: entropy's n log n, from a table that must reach the node's weight. */

#if FF_BYTES == 64
/* The first 32 entries fit four registers. */
FF_TARGET static inline Reals FF_NAME(look_up_small)(const double *table, __m512i n) {
    __m512d low = _mm512_permutex2var_pd(AT(Reals, table), n, AT(Reals, table + 8));
    __m512d high = _mm512_permutex2var_pd(AT(Reals, table + 16), n, AT(Reals, table + 24));
    return _mm512_mask_mov_pd(low, _mm512_test_epi64_mask(n, _mm512_set1_epi64(16)), high);
}
#endif

/* In each lane, the n log n of a count on the left of a cut, and of the rest. Plain loads beat the gather
 * instructions. */
FF_TARGET static inline Reals FF_NAME(side_terms)(const double *n_log_n, const int32_t *left, int32_t total) {
#define TERMS(lane) (n_log_n[left[lane]] + (n_log_n + total)[-(ptrdiff_t)left[lane]])
#if FF_BYTES == 64
    if (total < 32) {
        __m512i n = _mm512_cvtepi32_epi64((__m256i)AT(HalfInts, left));
        return FF_NAME(look_up_small)(n_log_n, n) + FF_NAME(look_up_small)(n_log_n, _mm512_set1_epi64(total) - n);
    }
    return (Reals){TERMS(0), TERMS(1), TERMS(2), TERMS(3), TERMS(4), TERMS(5), TERMS(6), TERMS(7)};
#elif FF_BYTES == 32
    return (Reals){TERMS(0), TERMS(1), TERMS(2), TERMS(3)};
#elif defined(__GNUC__)
    return (Reals){TERMS(0), TERMS(1)};
#else
    return TERMS(0);
#endif
#undef TERMS
}

/* The same for whole numbers that were added up as reals. */
FF_TARGET static inline Reals FF_NAME(real_side_terms)(const double *n_log_n, Reals left, double total) {
    int32_t counts[REAL_LANES];
    AT(HalfInts, counts) = TO_INTS(left);
    return FF_NAME(side_terms)(n_log_n, counts, (int32_t)total);
}

/* The score of a cut with this weight on its left, and class 1's less class 0's. */
FF_TARGET static inline Reals FF_NAME(two_class_entropy)(const double *n_log_n, Reals weight, Reals sum, FfMoment total) {
    return FF_NAME(real_side_terms)(n_log_n, (weight + sum) / 2, (total.weight + total.sum) / 2) +
           FF_NAME(real_side_terms)(n_log_n, (weight - sum) / 2, (total.weight - total.sum) / 2) -
           FF_NAME(real_side_terms)(n_log_n, weight, total.weight);
}
