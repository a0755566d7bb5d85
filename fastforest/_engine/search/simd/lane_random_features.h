/* Part of lanes.h: a small node's random cuts, with one feature in each lane. */

FF_TARGET static void FF_NAME(find_ranges)(FfRandomLanes *lanes) {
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

/* `label_counts` of two classes stand in for the moments, if those are NULL. */
FF_TARGET static void FF_NAME(cut_moments)(FfRandomLanes *lanes, const FfMoment *moments, const uint32_t *label_counts,
                                           FfMoment total, double ridge) {
    for (int lane = 0; lane < lanes->n_lanes; lane += REAL_LANES) {
        Reals cut = AT(Reals, lanes->threshold + lane), weight = {0}, sum = {0};
        for (int i = 0; i < lanes->n_rows; i++) {
            Reals value = AT(Reals, lanes->values[i] + lane);
            ADD_IF_AT_MOST(value, cut, weight, EVERY(Reals, moments ? moments[i].weight : (double)(label_counts[i] & 0xffff)));
            ADD_IF_AT_MOST(value, cut, sum, EVERY(Reals, moments ? moments[i].sum : (double)(label_counts[i] >> 16)));
        }
        if (!moments) sum = sum + sum - weight;
        Reals rest = total.sum - sum;
        AT(Reals, lanes->weight + lane) = weight;
        AT(Reals, lanes->score + lane) = FF_NAME(score_of)(sum * sum, rest * rest, weight, total.weight, ridge);
    }
}

FF_TARGET static void FF_NAME(cut_classes)(FfRandomLanes *lanes, const uint32_t *label_counts, const uint32_t *totals,
                                           int n_classes, double total_weight) {
    ALIGNED Reals counts[FF_MAX_RANDOM_ROWS];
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
