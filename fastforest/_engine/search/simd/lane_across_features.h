/* Part of lanes.h: a tiny node, with one feature in each lane. Each row's key is tried as a cut. */

/* Widen the keys of the lanes from `lane` on, note their spans, and return their greatest. */
FF_TARGET static inline Reals FF_NAME(widen_keys)(FfFeatureLanes *lanes, int lane, Reals *keys) {
    Reals negated_low = EVERY(Reals, -DBL_MAX), high = {0};
    for (int i = 0; i < lanes->n_rows; i++) {
        keys[i] = TO_REALS(AT(HalfInts, lanes->keys + i * FF_FEATURE_LANES + lane));
        negated_low = GREATER(negated_low, -keys[i]);
        high = GREATER(high, keys[i]);
    }
    AT(Reals, lanes->low + lane) = -negated_low;
    AT(Reals, lanes->high + lane) = high;
    return high;
}

/* Note each lane's best score, and the lowest key that ties with it. */
FF_TARGET static inline void FF_NAME(keep_best)(FfFeatureLanes *lanes, int lane, const Reals *keys,
                                                const Reals *scores, Reals best) {
    Reals least = best - lanes->tolerance, negated = EVERY(Reals, -DBL_MAX);
    for (int i = 0; i < lanes->n_rows; i++)
        negated = GREATER(negated, CHOOSE(scores[i] >= least, -keys[i], EVERY(Reals, -DBL_MAX)));
    AT(Reals, lanes->score + lane) = best;
    AT(Reals, lanes->key + lane) = -negated;
}

FF_TARGET static void FF_NAME(across_moments)(FfFeatureLanes *lanes, const FfMoment *moments, FfMoment total,
                                               double ridge, const double *n_log_n) {
    ALIGNED Reals keys[FF_MAX_TINY_ROWS + 1], scores[FF_MAX_TINY_ROWS + 1];
    int n = lanes->n_rows;
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
        Reals high = FF_NAME(widen_keys)(lanes, lane, keys), none = EVERY(Reals, -DBL_MAX), best = none;
        keys[n] = high;
        /* Two cuts at a time hide the latency of the additions. */
        for (int j = 0; j < n; j += 2) {
            Reals weight[2] = {{0}, {0}}, sum[2] = {{0}, {0}};
            for (int i = 0; i < n; i++)
                for (int c = 0; c < 2; c++) {
                    ADD_IF_AT_MOST(keys[i], keys[j + c], weight[c], EVERY(Reals, moments[i].weight));
                    ADD_IF_AT_MOST(keys[i], keys[j + c], sum[c], EVERY(Reals, moments[i].sum));
                }
            for (int c = 0; c < 2; c++) {
                Reals rest = total.sum - sum[c];
                Reals score = n_log_n ? FF_NAME(two_class_entropy)(n_log_n, weight[c], sum[c], total)
                                      : FF_NAME(score_of)(sum[c] * sum[c], rest * rest, weight[c], total.weight, ridge);
                scores[j + c] = CHOOSE(keys[j + c] < high, score, none);
                best = GREATER(scores[j + c], best);
            }
        }
        FF_NAME(keep_best)(lanes, lane, keys, scores, best);
    }
}

/* Score a cut from each class's left count, and clear those. */
FF_TARGET static inline Reals FF_NAME(score_classes)(Reals *counts, const double *totals, int n_classes, double total_weight,
                                                     const double *n_log_n) {
    Reals zero = {0}, weight = zero, left = zero, right = zero, terms = zero;
    for (int k = 0; k < n_classes; k++) {
        Reals rest = totals[k] - counts[k];
        weight += counts[k];
        if (n_log_n) terms += FF_NAME(real_side_terms)(n_log_n, counts[k], totals[k]);
        else left += counts[k] * counts[k], right += rest * rest;
        counts[k] = zero;
    }
    if (n_log_n) return terms - FF_NAME(real_side_terms)(n_log_n, weight, total_weight);
    return FF_NAME(score_of)(left, right, weight, total_weight, 0);
}

FF_TARGET static void FF_NAME(across_classes)(FfFeatureLanes *lanes, const uint32_t *label_counts, const FfClasses *classes,
                                               double total_weight) {
    ALIGNED Reals keys[FF_MAX_TINY_ROWS], scores[FF_MAX_TINY_ROWS], counts[FF_MAX_TINY_ROWS];
    double draws[FF_MAX_TINY_ROWS], class_weights[FF_MAX_TINY_ROWS];
    const double *n_log_n = classes->n_log_n;
    int n = lanes->n_rows, n_classes = classes->n;
    Reals zero = {0}, none = EVERY(Reals, -DBL_MAX);
    for (int i = 0; i < n; i++) draws[i] = label_counts[i] & 0xffff;
    for (int k = 0; k < n_classes; k++) counts[k] = zero, class_weights[k] = classes->totals[k];
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
        Reals high = FF_NAME(widen_keys)(lanes, lane, keys), best = none;
        for (int j = 0; j < n; j++) {
            Reals cut = keys[j];
            for (int i = 0; i < n; i++) ADD_IF_AT_MOST(keys[i], cut, counts[label_counts[i] >> 16], EVERY(Reals, draws[i]));
            Reals score = FF_NAME(score_classes)(counts, class_weights, n_classes, total_weight, n_log_n);
            scores[j] = CHOOSE(cut < high, score, none);
            best = GREATER(scores[j], best);
        }
        FF_NAME(keep_best)(lanes, lane, keys, scores, best);
    }
}
