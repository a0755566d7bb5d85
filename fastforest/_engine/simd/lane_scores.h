/* Part of lanes.h: scoring cuts, and finding the least and greatest of many. */

/* left / left weight + right / right weight, with one division. */
FF_TARGET static inline Reals FF_NAME(score_of)(Reals left, Reals right, Reals left_weight, double weight,
                                                double ridge) {
    /* Cancellation can leave nothing of a very light right side. */
    Reals right_weight = GREATER(weight - left_weight, EVERY(Reals, weight * DBL_EPSILON)) + ridge;
    left_weight += ridge;
    return (left * right_weight + right * left_weight) / (left_weight * right_weight);
}

/* The fall in Poisson deviance from a cut with this weight and sum on its left. */
FF_TARGET static inline Reals FF_NAME(fall_in_deviance)(Reals weight, Reals sum, FfTotals total) {
    double expected[2 * REAL_LANES], excess[2 * REAL_LANES], falls[2 * REAL_LANES];
    Reals least = EVERY(Reals, total.weight * DBL_EPSILON);
    AT(Reals, expected) = GREATER(weight, EVERY(Reals, DBL_MIN)) * total.poisson_mean;
    AT(Reals, expected + REAL_LANES) = GREATER(total.weight - weight, least) * total.poisson_mean;
    AT(Reals, excess) = sum, AT(Reals, excess + REAL_LANES) = total.sum - sum;
    for (int side = 0; side < 2 * REAL_LANES; side++) falls[side] = ff_half_deviance(expected[side], excess[side]);
    return GREATER(AT(Reals, falls) + AT(Reals, falls + REAL_LANES), EVERY(Reals, 0.0));
}

/* The score of such a cut. A Poisson leaf may not predict zero. */
FF_TARGET static FF_INLINE Reals FF_NAME(score_moments)(Reals weight, Reals sum, FfTotals total) {
    Reals rest = total.sum - sum;
    if (!total.poisson_mean) return FF_NAME(score_of)(sum * sum, rest * rest, weight, total.weight, total.ridge);
    Reals left = weight * total.poisson_mean + sum, right = (total.weight - weight) * total.poisson_mean + rest;
    double least = total.least_sum;
    return CHOOSE((left > least) & (right > least), FF_NAME(fall_in_deviance)(weight, sum, total), EVERY(Reals, -DBL_MAX));
}

/* Store the scores of one vector of cuts, with -1 where there is no cut. */
FF_TARGET static inline Reals FF_NAME(store_scores)(FfCuts *cuts, int c, Reals score) {
    Reals none = EVERY(Reals, -1.0);
    score = CHOOSE(TO_REALS(AT(HalfInts, cuts->key + c)) < (double)cuts->end_key, score, none);
    return AT(Reals, cuts->score + c) = CHOOSE(TO_REALS(AT(HalfInts, lane_numbers)) < (double)(cuts->n - c), score, none);
}

FF_TARGET static inline double FF_NAME(greatest)(Reals values) {
#if FF_BYTES == 64
    return _mm512_reduce_max_pd(values);
#else
    double lanes[REAL_LANES];
    AT(Reals, lanes) = values;
    for (int lane = 1; lane < REAL_LANES; lane++) lanes[0] = lanes[0] > lanes[lane] ? lanes[0] : lanes[lane];
    return lanes[0];
#endif
}

FF_TARGET static double FF_NAME(score_sums)(FfCuts *cuts, FfTotals total) {
    Reals best = EVERY(Reals, -1.0);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals score = FF_NAME(score_moments)(AT(Reals, cuts->weight + c), AT(Reals, cuts->left + c), total);
        best = GREATER(FF_NAME(store_scores)(cuts, c, score), best);
    }
    return FF_NAME(greatest)(best);
}

FF_TARGET static double FF_NAME(score_squares)(FfCuts *cuts, double weight) {
    Reals best = EVERY(Reals, -1.0);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals score = FF_NAME(score_of)(AT(Reals, cuts->left + c), AT(Reals, cuts->right + c), AT(Reals, cuts->weight + c), weight, 0);
        best = GREATER(FF_NAME(store_scores)(cuts, c, score), best);
    }
    return FF_NAME(greatest)(best);
}

/* The lowest key among the cuts that score at least `least_score`, which is not negative. */
FF_TARGET static int32_t FF_NAME(lowest_key)(const FfCuts *cuts, double least_score) {
    Reals best = EVERY(Reals, -(double)INT32_MAX);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals negated = -TO_REALS(AT(HalfInts, cuts->key + c));
        negated = CHOOSE(AT(Reals, cuts->score + c) >= least_score, negated, best);
        best = GREATER(negated, best);
    }
    return (int32_t)-FF_NAME(greatest)(best);
}

/* List the cuts that score above the floor, and return their number. */
FF_TARGET static int FF_NAME(pick_cuts)(const FfCuts *cuts, double floor, uint32_t *picked) {
    int n_picked = 0;
    floor = floor > -1 ? floor : -1;
#if FF_BYTES >= 32
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        uint32_t above = POSITIVE_LANES(AT(Reals, cuts->score + c) - floor);
        store_lanes(picked + n_picked, _mm256_add_epi32(_mm256_loadu_si256((const __m256i *)lane_numbers), _mm256_set1_epi32(c)), above);
        n_picked += _mm_popcnt_u32(above);
    }
#else
    for (int c = 0; c < cuts->n; c++) {
        picked[n_picked] = (uint32_t)c;
        n_picked += cuts->score[c] > floor;
    }
#endif
    return n_picked;
}

/* The least and greatest key. It overwrites the padding, so that the loop needs no scalar tail. */
FF_TARGET static FfSpan FF_NAME(find_span)(int32_t *keys, int n) {
    FfSpan span = {keys[0], keys[0]};
    AT(Ints, keys + n) = EVERY(Ints, keys[0]);
    size_t padded = ((size_t)n + INT_LANES - 1) / INT_LANES * INT_LANES;
    for (size_t i = 0; i < padded; i++) {
        span.low = keys[i] < span.low ? keys[i] : span.low;
        span.high = keys[i] > span.high ? keys[i] : span.high;
    }
    return span;
}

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
