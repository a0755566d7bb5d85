/* Part of lanes.h: several features of a small node at once, one to a lane. */

FF_TARGET static void FF_NAME(find_ranges)(FfFeatureLanes *lanes) {
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
        Reals high = AT(Reals, lanes->values[0] + lane), negated_low = -high, missing = {0};
        for (int i = 0; i < lanes->n_rows; i++) {
            Reals value = AT(Reals, lanes->values[i] + lane);
            negated_low = GREATER(negated_low, -value);
            high = GREATER(high, value);
            missing = CHOOSE(value != value, value, missing);
        }
        AT(Reals, lanes->low + lane) = missing - negated_low;
        AT(Reals, lanes->high + lane) = high;
    }
}

/* Try each row's key as a cut. Note each lane's best score, and the lowest key that ties with it. */
FF_TARGET static void FF_NAME(across_moments)(FfFeatureLanes *lanes, const FfMoment *moments, FfTotals total,
                                              double tolerance) {
    ALIGNED Reals scores[FF_MAX_LANE_ROWS + 1];
    int n = lanes->n_rows;
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
#define KEYS(row) AT(Reals, lanes->values[row] + lane)
        Reals high = KEYS(n) = AT(Reals, lanes->high + lane), none = EVERY(Reals, -DBL_MAX), best = none, negated = none;
        /* Two cuts at a time hide the latency of the additions. */
        for (int j = 0; j < n; j += 2) {
            Reals weight[2] = {{0}, {0}}, sum[2] = {{0}, {0}};
            for (int i = 0; i < n; i++)
                for (int c = 0; c < 2; c++) {
                    ADD_IF_AT_MOST(KEYS(i), KEYS(j + c), weight[c], EVERY(Reals, moments[i].weight));
                    ADD_IF_AT_MOST(KEYS(i), KEYS(j + c), sum[c], EVERY(Reals, moments[i].sum));
                }
            for (int c = 0; c < 2; c++) {
                scores[j + c] = CHOOSE(KEYS(j + c) < high, FF_NAME(score_moments)(weight[c], sum[c], total), none);
                best = GREATER(scores[j + c], best);
            }
        }
        for (int i = 0; i < n; i++) negated = GREATER(negated, CHOOSE(scores[i] >= best - tolerance, -KEYS(i), none));
        AT(Reals, lanes->score + lane) = best;
        AT(Reals, lanes->threshold + lane) = -negated;
#undef KEYS
    }
}

/* These two score each lane's threshold. */
FF_TARGET static void FF_NAME(cut_moments)(FfFeatureLanes *lanes, const FfMoment *moments, FfTotals total) {
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
        Reals cut = AT(Reals, lanes->threshold + lane), weight = {0}, sum = {0};
        for (int i = 0; i < lanes->n_rows; i++) {
            Reals value = AT(Reals, lanes->values[i] + lane);
            ADD_IF_AT_MOST(value, cut, weight, EVERY(Reals, moments[i].weight));
            ADD_IF_AT_MOST(value, cut, sum, EVERY(Reals, moments[i].sum));
        }
        AT(Reals, lanes->weight + lane) = weight;
        AT(Reals, lanes->score + lane) = FF_NAME(score_moments)(weight, sum, total);
    }
}

FF_TARGET static void FF_NAME(cut_classes)(FfFeatureLanes *lanes, const uint32_t *label_counts, const uint32_t *totals,
                                           int n_classes, double total_weight) {
    ALIGNED Reals counts[FF_MAX_LANE_ROWS];
    Reals zero = {0};
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
        Reals cut = AT(Reals, lanes->threshold + lane), weight = zero, left = zero, right = zero;
        for (int k = 0; k < n_classes; k++) counts[k] = -EVERY(Reals, (double)totals[k]);
        for (int i = 0; i < lanes->n_rows; i++)
            ADD_IF_AT_MOST(AT(Reals, lanes->values[i] + lane), cut, counts[label_counts[i] >> 16],
                           EVERY(Reals, (double)(label_counts[i] & 0xffff)));
        for (int k = 0; k < n_classes; k++) {
            Reals count = counts[k] + (double)totals[k]; /* `counts` has minus those on the right */
            weight += count;
            left += count * count;
            right += counts[k] * counts[k];
        }
        AT(Reals, lanes->weight + lane) = weight;
        AT(Reals, lanes->score + lane) = FF_NAME(score_of)(left, right, weight, total_weight, 0);
    }
}
