/* Part of lanes.h: cuts from class counts. The node must weigh under 2^15, so that squares fit a lane. */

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
