/* Part of lanes.h: cuts found by counting, or by comparing all pairs.
 * A node of label counts must weigh under 2^15, so that squares fit a lane. */

FF_TARGET static inline void FF_NAME(store_reals)(double *reals, Ints ints) {
    int32_t lanes[INT_LANES];
    AT(Ints, lanes) = ints;
    for (int lane = 0; lane < INT_LANES; lane += REAL_LANES)
        AT(Reals, reals + lane) = TO_REALS(AT(HalfInts, lanes + lane));
}

/* From sums of two-class label counts: the left weight, and class 1's less class 0's. */
FF_TARGET static inline void FF_NAME(store_two_classes)(FfCuts *cuts, int c, Ints both) {
    FF_NAME(store_reals)(cuts->weight + c, both & 0xffff);
    FF_NAME(store_reals)(cuts->left + c, 2 * (both >> 16) - (both & 0xffff));
}

/* From each class's left count: the left weight, and the first `n_cuts` lanes' sum of n log n. */
FF_TARGET static inline void FF_NAME(store_terms)(FfCuts *cuts, int c, int n_cuts, const Ints *counts,
                                                  const FfClasses *classes) {
    Ints weights = {0};
    for (int k = 0; k < classes->n; k++) weights += counts[k];
    FF_NAME(store_reals)(cuts->weight + c, weights);
    for (int lane = 0; lane < n_cuts && lane < INT_LANES; lane += REAL_LANES) {
        Reals terms = {0};
        for (int k = 0; k < classes->n; k++)
            terms += FF_NAME(side_terms)(classes->n_log_n, (const int32_t *)&counts[k] + lane, (int32_t)classes->totals[k]);
        AT(Reals, cuts->left + c + lane) = terms;
    }
}

/* From each class's left count: the left weight, and each side's sum of squares. */
FF_TARGET static inline void FF_NAME(store_squares)(FfCuts *cuts, int c, const Ints *counts, const FfClasses *classes) {
    Ints weights = {0}, lefts = {0}, rights = {0};
    for (int k = 0; k < classes->n; k++) {
        Ints rest = (int32_t)classes->totals[k] - counts[k];
        weights += counts[k];
        lefts += counts[k] * counts[k];
        rights += rest * rest;
    }
    FF_NAME(store_reals)(cuts->weight + c, weights);
    FF_NAME(store_reals)(cuts->left + c, lefts);
    FF_NAME(store_reals)(cuts->right + c, rights);
}

FF_TARGET static inline void FF_NAME(store_classes)(FfCuts *cuts, int c, int n_cuts, const Ints *counts,
                                                    const FfClasses *classes) {
    if (classes->n_log_n) FF_NAME(store_terms)(cuts, c, n_cuts, counts, classes);
    else FF_NAME(store_squares)(cuts, c, counts, classes);
}

/* In each lane, the sum of the lanes before it. */
FF_TARGET static inline Ints FF_NAME(sums_before)(Ints values) {
#if FF_BYTES == 64
    __m512i sums = (__m512i)values, zero = _mm512_setzero_si512();
    sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 15));
    sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 14));
    sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 12));
    return (Ints)_mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 8)) - values;
#else
    int32_t lanes[INT_LANES], total = 0;
    AT(Ints, lanes) = values;
    for (int lane = 0; lane < INT_LANES; lane++) lanes[lane] = (total += lanes[lane]);
    return AT(Ints, lanes) - values;
#endif
}

/* A cut for each of at most FF_MAX_CUTS keys. `classes` is NULL for two-class label counts.
 *
 * Each lane takes a run of consecutive keys, so that running sums go from vector to vector, not across one. */
FF_TARGET static void FF_NAME(count_labels)(const int32_t *keys, const uint32_t *label_counts, int n, FfSpan span,
                                           const FfClasses *classes, int32_t *cells, FfCuts *cuts) {
    int run_bits = 0, n_planes = classes ? classes->n : 1;
    while (INT_LANES << run_bits <= span.high - span.low) run_bits++;
    int run = 1 << run_bits, step_cells = n_planes * INT_LANES;
    Ints *steps = (Ints *)(((uintptr_t)cells + sizeof(Ints) - 1) / sizeof(Ints) * sizeof(Ints));
    cells = (int32_t *)steps;
    /* Neighbouring rows go to different copies of the table, or a common key would make them queue. */
    int table_cells = run * step_cells, n_copies = 2 * n > table_cells ? 4 : 1;
    Ints copy_starts = (AT(Ints, lane_numbers) & (n_copies - 1)) * table_cells;
    memset(cells, 0, (size_t)n_copies * table_cells * sizeof *cells);

    for (int start = 0; start < n; start += FF_MAX_CUTS) {
        int32_t places[FF_MAX_CUTS];
        const uint32_t *block = label_counts + start;
        int size = n - start < FF_MAX_CUTS ? n - start : FF_MAX_CUTS;
        for (int i = 0; i < size; i += INT_LANES) {
            Ints key = AT(Ints, keys + start + i) - span.low;
            Ints plane = (AT(Ints, block + i) >> 16) & (classes ? 0xffff : 0);
            Ints place = (key & (run - 1)) * step_cells + plane * INT_LANES + (key >> run_bits);
            AT(Ints, places + i) = place + copy_starts;
        }
        uint32_t mask = classes ? 0xffff : UINT32_MAX;
        for (int i = 0; i < size; i++) cells[(uint32_t)places[i]] += (int32_t)(block[i] & mask);
    }

    for (int i = 0, size = run * n_planes; n_copies > 1 && i < size; i++)
        steps[i] += steps[i + size] + steps[i + 2 * size] + steps[i + 3 * size];

    ALIGNED Ints counts[FF_MAX_PAIRED_CLASSES];
    for (int k = 0; k < n_planes; k++) {
        Ints sum = {0};
        for (int step = 0; step < run; step++) sum += steps[step * n_planes + k];
        counts[k] = FF_NAME(sums_before)(sum);
    }
    for (int step = 0; step < run; step++) {
        int c = step * INT_LANES, n_cuts = (span.high - span.low - step + run - 1) >> run_bits;
        for (int k = 0; k < n_planes; k++) counts[k] += steps[step * n_planes + k];
        AT(Ints, cuts->key + c) = span.low + step + AT(Ints, lane_numbers) * run;
        if (classes) FF_NAME(store_classes)(cuts, c, n_cuts, counts, classes);
        else FF_NAME(store_two_classes)(cuts, c, counts[0]);
    }
    cuts->n = run > 1 ? run * INT_LANES : span.high - span.low;
}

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
