/* Part of lanes.h: every row against every cut. */

/* With fewer cuts than lanes, the lanes are better spent on rows. */
FF_TARGET static inline int32_t FF_NAME(sum_left_label_counts)(const int32_t *keys, const uint32_t *label_counts, int n,
                                                        int32_t cut) {
    Ints sums = {0};
    int32_t lanes[INT_LANES], total = 0;
    int i = 0;
    for (; i + INT_LANES <= n; i += INT_LANES) sums += INT_IF(AT(Ints, keys + i) <= cut, AT(Ints, label_counts + i));
    Ints last_label_counts = INT_IF(AT(Ints, lane_numbers) < n - i, AT(Ints, label_counts + i));
    AT(Ints, lanes) = sums + INT_IF(AT(Ints, keys + i) <= cut, last_label_counts);
    for (int lane = 0; lane < INT_LANES; lane++) total += lanes[lane];
    return total;
}

FF_TARGET static void FF_NAME(pair_two_classes)(const int32_t *keys, const uint32_t *label_counts, int n,
                                                FfCuts *cuts) {
    if (cuts->n < INT_LANES && n >= 8 * cuts->n) {
        Ints both = {0};
        for (int c = 0; c < cuts->n; c++)
            both += INT_IF(AT(Ints, lane_numbers) == c, FF_NAME(sum_left_label_counts)(keys, label_counts, n, cuts->key[c]));
        FF_NAME(store_two_classes)(cuts, 0, both);
        return;
    }
    for (int c = 0; c < cuts->n; c += INT_LANES) {
        Ints cut = AT(Ints, cuts->key + c), both = {0};
        for (int i = 0; i < n; i++) both += INT_IF(keys[i] <= cut, (int32_t)label_counts[i]);
        FF_NAME(store_two_classes)(cuts, c, both);
    }
}

FF_TARGET static void FF_NAME(pair_classes)(const int32_t *keys, const uint32_t *label_counts, int n,
                                            const FfClasses *classes, FfCuts *cuts) {
    ALIGNED Ints counts[FF_MAX_PAIRED_CLASSES];
    for (int c = 0; c < cuts->n; c += INT_LANES) {
        Ints cut = AT(Ints, cuts->key + c), zero = {0};
        for (int k = 0, n_classes = classes->n; k < n_classes; k++) counts[k] = zero;
        for (int i = 0; i < n; i++)
            counts[label_counts[i] >> 16] += INT_IF(keys[i] <= cut, (int32_t)(label_counts[i] & 0xffff));
        FF_NAME(store_classes)(cuts, c, cuts->n - c, counts, classes);
    }
}

/* Each cut's left weight and sum. Two vectors at a time hide the latency of the additions. */
FF_TARGET static void FF_NAME(pair_moments)(const int32_t *keys, const FfMoment *moments, int n,
                                            FfCuts *cuts) {
    for (int c = 0; c < cuts->n; c += 2 * REAL_LANES) {
        Reals cut = TO_REALS(AT(HalfInts, cuts->key + c)), weight = {0}, sum = {0};
        Reals next_cut = TO_REALS(AT(HalfInts, cuts->key + c + REAL_LANES)), next_weight = {0},
              next_sum = {0};
        for (int i = 0; i < n; i++) {
            Reals key = EVERY(Reals, (double)keys[i]);
            Reals row_weight = EVERY(Reals, moments[i].weight), row_sum = EVERY(Reals, moments[i].sum);
            ADD_IF_AT_MOST(key, cut, weight, row_weight);
            ADD_IF_AT_MOST(key, cut, sum, row_sum);
            ADD_IF_AT_MOST(key, next_cut, next_weight, row_weight);
            ADD_IF_AT_MOST(key, next_cut, next_sum, row_sum);
        }
        AT(Reals, cuts->weight + c) = weight;
        AT(Reals, cuts->left + c) = sum;
        AT(Reals, cuts->weight + c + REAL_LANES) = next_weight;
        AT(Reals, cuts->left + c + REAL_LANES) = next_sum;
    }
}

/* Each cut's left weight, and each side's sum of squared slots. */
FF_TARGET static void FF_NAME(pair_slots)(const int32_t *keys, int n, const FfSlots *slots, FfCuts *cuts) {
    ALIGNED Reals sums[FF_MAX_PAIRED_CLASSES];
    for (int k = 0; k < slots->n; k++) sums[k] = EVERY(Reals, 0.0);
    for (int c = 0, n_outputs = slots->n_outputs; c < cuts->n; c += REAL_LANES) {
        Reals cut = TO_REALS(AT(HalfInts, cuts->key + c)), zero = {0}, weight = zero, left = zero, right = zero;
        const uint32_t *slot = slots->slots;
        const double *amount = slots->amounts, *weights = slots->weights;
        for (int i = 0; i < n; i++) {
            Reals key = EVERY(Reals, (double)keys[i]);
            ADD_IF_AT_MOST(key, cut, weight, EVERY(Reals, weights[i]));
            for (int o = 0; o < n_outputs; o++, slot++, amount++) ADD_IF_AT_MOST(key, cut, sums[*slot], EVERY(Reals, *amount));
        }
        for (int k = 0; k < slots->n; k++) {
            Reals rest = slots->totals[k] - sums[k];
            left += sums[k] * sums[k], right += rest * rest, sums[k] = zero;
        }
        AT(Reals, cuts->weight + c) = weight, AT(Reals, cuts->left + c) = left, AT(Reals, cuts->right + c) = right;
    }
}

/* A stable sort that counts the keys below each one. Up to 32 vectors of keys, that beats a radix sort. */
FF_TARGET static int FF_NAME(sort_short)(const uint64_t *items, int n, uint64_t *sorted) {
    int32_t keys[32 * INT_LANES], places[32 * INT_LANES], n_tied[32 * INT_LANES];
    if (n > 32 * INT_LANES) return 0;
    for (int i = 0; i < n; i++) keys[i] = (int32_t)((uint32_t)(items[i] >> 32) ^ 0x80000000u), n_tied[i] = 0;
    for (int c = 0; c < n; c += 4 * INT_LANES) {
        Words below[4] = {0};
        Ints own[4];
        for (int v = 0; v < 4; v++) own[v] = AT(Ints, keys + c + v * INT_LANES);
        for (int i = 0; i < n; i++)
            for (int v = 0; v < 4; v++) ADD_WORD_IF_AT_MOST(keys[i], own[v], below[v], 1);
        for (int v = 0; v < 4; v++) AT(Words, places + c + v * INT_LANES) = below[v];
    }
    for (int i = n - 1; i >= 0; i--) sorted[places[i] - 1 - n_tied[places[i] - 1]++] = items[i];
    return 1;
}
