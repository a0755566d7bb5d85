/* Part of lanes.h: the sorted scan of several features at once, one to a lane. */

/* Add the moment of each lane's row to that lane's left side. */
FF_TARGET static inline void FF_NAME(move_rows_left)(const int32_t *entries, const FfMoment *moments, Reals *weight,
                                                     Reals *sum) {
#define MOMENT(lane) FF_OF_ROW(FfMoment, moments, entries[lane])
#define TWO_MOMENTS(lane) _mm256_loadu2_m128d(&MOMENT(lane + 2)->weight, &MOMENT(lane)->weight)
#define FOUR_MOMENTS(lane) _mm512_insertf64x4(_mm512_castpd256_pd512(TWO_MOMENTS(lane)), TWO_MOMENTS(lane + 4), 1)
#if FF_BYTES == 64
    Reals even = FOUR_MOMENTS(0), odd = FOUR_MOMENTS(1);
    *weight += _mm512_unpacklo_pd(even, odd), *sum += _mm512_unpackhi_pd(even, odd);
#elif FF_BYTES == 32
    Reals even = TWO_MOMENTS(0), odd = TWO_MOMENTS(1);
    *weight += _mm256_unpacklo_pd(even, odd), *sum += _mm256_unpackhi_pd(even, odd);
#elif defined(__GNUC__)
    *weight += (Reals){MOMENT(0)->weight, MOMENT(1)->weight}, *sum += (Reals){MOMENT(0)->sum, MOMENT(1)->sum};
#else
    *weight += MOMENT(0)->weight, *sum += MOMENT(0)->sum;
#endif
#undef MOMENT
#undef TWO_MOMENTS
#undef FOUR_MOMENTS
}

FF_TARGET static inline Reals FF_NAME(keys_of)(const int32_t *entries) {
#if FF_BYTES == 64
    return _mm512_cvtepi32_pd((__m256i)(AT(HalfInts, entries) >> 16));
#elif FF_BYTES == 32
    return _mm256_cvtepi32_pd((__m128i)(AT(HalfInts, entries) >> 16));
#else
    return TO_REALS(AT(HalfInts, entries) >> 16);
#endif
}

/* `score` where `low < high`, and elsewhere `other`. */
FF_TARGET static inline Reals FF_NAME(if_below)(Reals low, Reals high, Reals score, Reals other) {
#if FF_BYTES == 64
    return _mm512_mask_mov_pd(other, _mm512_cmp_pd_mask(low, high, _CMP_LT_OQ), score);
#elif FF_BYTES == 32
    return _mm256_blendv_pd(other, score, _mm256_cmp_pd(low, high, _CMP_LT_OQ));
#else
    return CHOOSE(low < high, score, other);
#endif
}

/* Strike out the cuts whose sides' means break a lane's constraint, as `is_monotonic` does. */
FF_TARGET static inline Reals FF_NAME(if_monotonic)(const FfLaneScan *scan, Reals sign, Reals left, Reals right, Reals score) {
    Reals none = CHOOSE(sign != 0.0, EVERY(Reals, -DBL_MAX), score), tolerance = EVERY(Reals, scan->value_tolerance);
    left += scan->centre, right += scan->centre;
    score = FF_NAME(if_below)((right - left) * sign, -tolerance, none, score);
    score = FF_NAME(if_below)(-GREATER(-left, -right), scan->least_value - tolerance, none, score);
    return FF_NAME(if_below)(scan->greatest_value + tolerance, GREATER(left, right), none, score);
}

FF_TARGET static FF_INLINE void FF_NAME(scan_outputs)(const FfLaneScan *scan, const FfLaneLimits *limits, const int n_outputs,
                                                      const FfTotals total, double *scores, double *cuts) {
    const FfMoment *moments = scan->moments;
    const FfEntries *last = scan->entries + scan->n_rows - 1;
    const Reals none = EVERY(Reals, -DBL_MAX), zero = {0};
    for (int lane = 0; lane < scan->n_lanes; lane += REAL_LANES) {
        Reals weight = limits ? AT(Reals, limits->weight + lane) : zero;
        Reals sums[FF_MAX_PRESORTED_OUTPUTS], unused = zero;
        for (int o = 0; o < n_outputs; o++) sums[o] = limits ? AT(Reals, limits->sums[o] + lane) : zero;
        Reals key = FF_NAME(keys_of)(scan->entries->lanes + lane), cut = zero, best = none, best_cut = zero;
        for (const FfEntries *row = scan->entries; row < last; row++) {
            FF_NAME(move_rows_left)(row->lanes + lane, moments, &weight, &sums[0]);
            cut += 1;
            Reals rest = scan->sums[0] - sums[0], left = sums[0] * sums[0], right = rest * rest;
            for (int o = 1; o < n_outputs; o++) {
                FF_NAME(move_rows_left)(row->lanes + lane, moments + o * scan->output_step, &unused, &sums[o]);
                rest = scan->sums[o] - sums[o];
                left += sums[o] * sums[o], right += rest * rest;
            }
            Reals next_key = FF_NAME(keys_of)(row[1].lanes + lane);
            /* Adding a ridge of minus zero compiles to nothing. */
            Reals score = total.poisson_mean ? FF_NAME(score_moments)(weight, sums[0], total)
                                             : FF_NAME(score_of)(left, right, weight, total.weight, -0.0);
            score = FF_NAME(if_below)(key, next_key, score, none);
            if (scan->has_signs)
                score = FF_NAME(if_monotonic)(scan, AT(Reals, scan->signs + lane), sums[0] / weight, rest / (total.weight - weight), score);
            if (limits) {
                score = FF_NAME(if_below)(cut, AT(Reals, limits->first_cut + lane), none, score);
                score = FF_NAME(if_below)(AT(Reals, limits->last_cut + lane), cut, none, score);
                score = FF_NAME(if_below)(weight, EVERY(Reals, limits->min_weight), none, score);
                score = FF_NAME(if_below)(total.weight - weight, EVERY(Reals, limits->min_weight), none, score);
            }
            best_cut = FF_NAME(if_below)(best, score - scan->tolerance, cut, best_cut);
            best = FF_NAME(if_below)(best, score - scan->tolerance, score, best);
            key = next_key;
        }
        AT(Reals, scores + lane) = best;
        AT(Reals, cuts + lane) = best_cut;
    }
}

/* Write each lane's best score, or -DBL_MAX, and the entries before that cut. The first of tied cuts is kept. */
FF_TARGET static void FF_NAME(scan_lanes)(const FfLaneScan *scan, const FfLaneLimits *limits, double *scores, double *cuts) {
    FfTotals squares = {scan->total.weight, scan->total.sum, 0, 0, 0};
    if (scan->total.poisson_mean) FF_NAME(scan_outputs)(scan, limits, 1, scan->total, scores, cuts);
    else if (scan->n_outputs == 1) FF_NAME(scan_outputs)(scan, limits, 1, squares, scores, cuts);
    else FF_NAME(scan_outputs)(scan, limits, scan->n_outputs, squares, scores, cuts);
}
