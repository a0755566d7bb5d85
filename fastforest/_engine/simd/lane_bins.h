/* Part of lanes.h: rows added up in at most FF_MAX_CUTS bins, and what a cut inside each could score. */

/* Offer the end of each bin as a cut. */
FF_TARGET static inline void FF_NAME(cut_between_bins)(FfBins *bins, FfCuts *cuts) {
    for (int c = 0; c < bins->n; c += REAL_LANES) {
        AT(Reals, cuts->weight + c) = AT(Reals, bins->weight + c + 1);
        AT(Reals, cuts->left + c) = AT(Reals, bins->sum + c + 1);
    }
    for (int c = 0; c < bins->n - 1; c++) cuts->key[c] = bins->low + ((c + 1) << bins->shift) - 1;
    cuts->n = bins->n - 1;
}

FF_TARGET static void FF_NAME(bin_labels)(const int32_t *keys, const uint32_t *label_counts, int n, double weight,
                                         FfBins *bins, FfCuts *cuts) {
    uint64_t cells[FF_MAX_CUTS], total = 0; /* the weight, with that of class 1 above it */
    int32_t low = bins->low, shift = bins->shift, half = weight < 1 << 16 ? 16 : 32;
    memset(cells, 0, (size_t)bins->n * sizeof *cells);
    if (half == 16) {
        FF_UNROLL for (int i = 0; i < n; i++) cells[(uint32_t)(keys[i] - low) >> shift] += label_counts[i];
    } else {
        FF_UNROLL for (int i = 0; i < n; i++)
            cells[(uint32_t)(keys[i] - low) >> shift] += (label_counts[i] & 0xffff) | (uint64_t)(label_counts[i] >> 16) << 32;
    }
    int32_t weights[FF_MAX_CUTS + FF_PADDING + 1], ones[FF_MAX_CUTS + FF_PADDING + 1];
    AT(Ints, weights + bins->n + 1) = AT(Ints, ones + bins->n + 1) = (Ints){0};
    weights[0] = ones[0] = 0;
    for (int c = 0; c < bins->n; c++) {
        total += cells[c];
        weights[c + 1] = (int32_t)(total & (((uint64_t)1 << half) - 1));
        ones[c + 1] = (int32_t)(total >> half);
    }
    for (int c = 0; c < bins->n; c += REAL_LANES) {
        Reals all = TO_REALS(AT(HalfInts, weights + c + 1)), up = TO_REALS(AT(HalfInts, ones + c + 1));
        AT(Reals, bins->weight + c + 1) = all;
        AT(Reals, bins->sum + c + 1) = 2 * up - all;
        AT(Reals, bins->up + c) = up - TO_REALS(AT(HalfInts, ones + c));
    }
    FF_NAME(cut_between_bins)(bins, cuts);
}

FF_TARGET static void FF_NAME(bin_moments)(const int32_t *keys, const FfMoment *moments, int n, FfBins *bins,
                                           FfCuts *cuts) {
    ALIGNED struct { FfMoment all, positive; } cells[FF_MAX_CUTS];
    int32_t low = bins->low, shift = bins->shift;
    memset(cells, 0, (size_t)bins->n * sizeof *cells);
    FF_UNROLL for (int i = 0; i < n; i++) {
        uint32_t place = (uint32_t)(keys[i] - low) >> shift;
#if FF_BYTES >= 32
        __m256d twice = _mm256_broadcast_pd((const __m128d *)&moments[i]);
        *(__m256d *)&cells[place] += _mm256_max_pd(twice, _mm256_setr_pd(-DBL_MAX, -DBL_MAX, 0, 0));
#else
        FfMoment row = moments[i];
        cells[place].all.weight += row.weight;
        cells[place].all.sum += row.sum;
        cells[place].positive.sum += (row.sum + fabs(row.sum)) / 2;
#endif
    }
    FfMoment total = {0, 0};
    for (int c = 0; c < bins->n; c++) {
        bins->weight[c + 1] = total.weight += cells[c].all.weight;
        bins->sum[c + 1] = total.sum += cells[c].all.sum;
        bins->up[c] = cells[c].positive.sum;
    }
    FF_NAME(cut_between_bins)(bins, cuts);
}

/* Positive if a cut with this on its left would score above the floor. By squares, it is zero with a side empty. */
FF_TARGET static inline Reals FF_NAME(lead_of)(Reals weight, Reals sum, FfTotals total, double floor) {
    if (total.poisson_mean) return FF_NAME(fall_in_deviance)(weight, sum, total) - floor;
    Reals left = weight + total.ridge, right = total.weight - weight + total.ridge, rest = total.sum - sum;
    return sum * sum * right + rest * rest * left - floor * left * right;
}

/* Mark the bins with a corner above the floor, and say whether there are any. `lightest` is the least weight
 * that carries a sum of 1, and of -1. */
FF_TARGET static int FF_NAME(mark_promising_bins)(FfBins *bins, FfTotals total, const double *lightest,
                                         double floor) {
    uint32_t any = 0;
    memset(bins->promising, 0, sizeof bins->promising);
    for (int c = 0; c < bins->n; c += REAL_LANES) {
        Reals start = AT(Reals, bins->weight + c), end = AT(Reals, bins->weight + c + 1);
        Reals before = AT(Reals, bins->sum + c), after = AT(Reals, bins->sum + c + 1), up = AT(Reals, bins->up + c);
        Reals top = before + up, bottom = after - up;
        Reals rise = up * lightest[0], fall = (top - after) * lightest[1];
#define LEAD(weight, sum) FF_NAME(lead_of)(weight, sum, total, floor)
        /* A bin's ends are corners too, and may have been forbidden rather than beaten. */
        Reals lead = GREATER(GREATER(LEAD(start, before), LEAD(end, after)),
                             GREATER(GREATER(LEAD(start + rise, top), LEAD(end - fall, top)),
                                     GREATER(LEAD(start + fall, bottom), LEAD(end - rise, bottom))));
#undef LEAD
        uint32_t live = bins->n - c < REAL_LANES ? (1u << (bins->n - c)) - 1 : UINT32_MAX;
        uint32_t marks = POSITIVE_LANES(lead) & live;
        bins->promising[c / 32] |= marks << c % 32;
        any |= marks;
    }
    return any != 0;
}
