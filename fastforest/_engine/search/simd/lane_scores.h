/* Part of lanes.h: scoring cuts, and finding the least and greatest of many. */

/* left / left weight + right / right weight, with one division. */
FF_TARGET static inline Reals FF_NAME(score_of)(Reals left, Reals right, Reals left_weight, double weight,
                                                double ridge) {
    /* Cancellation can leave nothing of a very light right side. */
    Reals right_weight = GREATER(weight - left_weight, EVERY(Reals, weight * DBL_EPSILON)) + ridge;
    left_weight += ridge;
    return (left * right_weight + right * left_weight) / (left_weight * right_weight);
}

/* Store the scores of one vector of cuts, with -1 where there is no cut. */
FF_TARGET static inline Reals FF_NAME(score_lanes)(FfCuts *cuts, int c, Reals left, Reals right,
                                                   double weight, double ridge) {
    Reals score = FF_NAME(score_of)(left, right, AT(Reals, cuts->weight + c), weight, ridge);
    Reals none = EVERY(Reals, -1.0);
    score = CHOOSE(TO_REALS(AT(HalfInts, cuts->key + c)) < (double)cuts->end_key, score, none);
    score = CHOOSE(TO_REALS(AT(HalfInts, lane_numbers)) < (double)(cuts->n - c), score, none);
    AT(Reals, cuts->score + c) = score;
    return score;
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

FF_TARGET static double FF_NAME(score_sums)(FfCuts *cuts, FfMoment total, double ridge) {
    Reals best = EVERY(Reals, -1.0);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals left = AT(Reals, cuts->left + c), right = total.sum - left;
        Reals score = FF_NAME(score_lanes)(cuts, c, left * left, right * right, total.weight, ridge);
        best = GREATER(score, best);
    }
    return FF_NAME(greatest)(best);
}

FF_TARGET static double FF_NAME(score_squares)(FfCuts *cuts, double weight) {
    Reals best = EVERY(Reals, -1.0);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals score =
            FF_NAME(score_lanes)(cuts, c, AT(Reals, cuts->left + c), AT(Reals, cuts->right + c), weight, 0);
        best = GREATER(score, best);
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
