/* The partition of a small node, with its portable twin.
 *
 * The rows whose key is at most `cut` move to `left`, and the others close up. Both return the least key
 * above the cut, and name a row that has it. */

static int32_t part_small_portable(const int32_t *keys, int n, int32_t cut, FfSmallRows *own, FfSmallRows *left,
                                   uint32_t *upper_row) {
    uint64_t above = UINT64_MAX;
    for (ptrdiff_t i = 0, n_left = 0; i < n; i++) {
        uint32_t row = own->rows[i], tally = own->tallies[i], distance = ~((uint32_t)cut - (uint32_t)keys[i]);
        above = FF_TAGGED(distance, row) < above ? FF_TAGGED(distance, row) : above;
        left->rows[n_left] = own->rows[i - n_left] = row;
        left->tallies[n_left] = own->tallies[i - n_left] = tally;
        n_left += keys[i] <= cut;
    }
    *upper_row = (uint32_t)above;
    return cut + 1 + (int32_t)(above >> 32);
}

#ifdef FF_X86
FF_AVX2 static int32_t part_small_avx2(const int32_t *keys, int n, int32_t cut, FfSmallRows *own, FfSmallRows *left,
                                       uint32_t *upper_row) {
    const __m256i cuts = _mm256_set1_epi32(cut), ones = _mm256_set1_epi32(-1);
    const __m256i lanes = _mm256_loadu_si256((const __m256i *)lane_numbers);
    __m256i above = ones, upper_rows = ones;
    for (int i = 0, n_left = 0; i < n; i += 8) {
        __m256i row = _mm256_loadu_si256((__m256i *)(own->rows + i)), tally = _mm256_loadu_si256((__m256i *)(own->tallies + i));
        __m256i down = _mm256_sub_epi32(cuts, _mm256_loadu_si256((const __m256i *)(keys + i)));
        __m256i live = _mm256_cmpgt_epi32(_mm256_set1_epi32(n - i), lanes);
        unsigned right = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(down));
        keep_nearer(&above, &upper_rows, _mm256_xor_si256(_mm256_and_si256(down, live), ones), row);
        store_lanes(own->rows + i - n_left, row, right);
        store_lanes(own->tallies + i - n_left, tally, right);
        store_lanes(left->rows + n_left, row, right ^ 255);
        store_lanes(left->tallies + n_left, tally, right ^ 255);
        n_left += _mm_popcnt_u32(right ^ 255);
    }
    uint64_t nearest = nearest_of_eight(above, upper_rows);
    *upper_row = (uint32_t)nearest;
    return cut + 1 + (int32_t)(nearest >> 32);
}
#endif
