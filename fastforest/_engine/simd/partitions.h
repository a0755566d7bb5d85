/* Kernels that move or list rows. Each is written for its instruction set, and has a portable twin. */

/* The partition.
 *
 * It moves the rows and label counts whose key is at most `cut` to the front, keeping each side's
 * order, and names a row on each side of the gap. `spare` holds 2 * (n + FF_PADDING) entries. */

/* A row's distance from the cut, above its id. It wraps round to a vast number on the other side. */
#define FF_TAGGED(distance, row) ((uint64_t)(uint32_t)(distance) << 32 | (row))

static inline FfParts finish_partition(int n, int n_left, int32_t cut, uint64_t below, uint64_t above,
                                       uint32_t *rows, uint32_t *label_counts, const uint32_t *spare) {
    memcpy(rows + n_left, spare, (size_t)(n - n_left) * sizeof *rows);
    memcpy(label_counts + n_left, spare + n + FF_PADDING, (size_t)(n - n_left) * sizeof *label_counts);
    FfParts parts = {n_left, cut - (int32_t)(below >> 32), cut + 1 + (int32_t)(above >> 32), (uint32_t)below,
                     (uint32_t)above};
    return parts;
}

/* Go on from row `i`, a row at a time. */
static inline FfParts partition_from(int i, int n_left, uint64_t below, uint64_t above, const int32_t *keys, int n,
                                     int32_t cut, uint32_t *rows, uint32_t *label_counts, uint32_t *spare) {
    uint32_t *spare_label_counts = spare + n + FF_PADDING;
    for (; i < n; i++) {
        uint32_t row = rows[i], label_count = label_counts[i], distance = (uint32_t)cut - (uint32_t)keys[i];
        below = FF_TAGGED(distance, row) < below ? FF_TAGGED(distance, row) : below;
        above = FF_TAGGED(~distance, row) < above ? FF_TAGGED(~distance, row) : above;
        rows[n_left] = spare[i - n_left] = row;
        label_counts[n_left] = spare_label_counts[i - n_left] = label_count;
        n_left += keys[i] <= cut;
    }
    return finish_partition(n, n_left, cut, below, above, rows, label_counts, spare);
}

static FfParts partition_portable(const int32_t *keys, int n, int32_t cut, uint32_t *rows, uint32_t *label_counts,
                                  uint32_t *spare) {
    return partition_from(0, 0, UINT64_MAX, UINT64_MAX, keys, n, cut, rows, label_counts, spare);
}

#ifdef FF_X86

FF_AVX2 static inline uint64_t nearest_of_eight(__m256i distances, __m256i rows) {
    __m256i least = _mm256_min_epu32(distances, _mm256_permute2x128_si256(distances, distances, 1));
    least = _mm256_min_epu32(least, _mm256_shuffle_epi32(least, 0x4e));
    least = _mm256_min_epu32(least, _mm256_shuffle_epi32(least, 0xb1));
    int lane = __builtin_ctz(_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(distances, least))));
    __m256i row = _mm256_permutevar8x32_epi32(rows, _mm256_set1_epi32(lane));
    return FF_TAGGED(_mm256_cvtsi256_si32(least), (uint32_t)_mm256_cvtsi256_si32(row));
}

/* Keep, in each lane, the least distance so far and its row. */
FF_AVX2 static inline void keep_nearer(__m256i *least, __m256i *nearest, __m256i distances, __m256i rows) {
    __m256i before = *least;
    *least = _mm256_min_epu32(before, distances);
    *nearest = _mm256_blendv_epi8(rows, *nearest, _mm256_cmpeq_epi32(before, *least));
}

FF_AVX2 static FfParts partition_avx2(const int32_t *keys, int n, int32_t cut, uint32_t *rows, uint32_t *label_counts,
                                      uint32_t *spare) {
    if (n < 16) return partition_portable(keys, n, cut, rows, label_counts, spare);
    uint32_t *spare_label_counts = spare + n + FF_PADDING;
    const __m256i cuts = _mm256_set1_epi32(cut), ones = _mm256_set1_epi32(-1);
    __m256i below = ones, above = ones, lower_rows = ones, upper_rows = ones;
    int n_left = 0, i = 0;
    for (; i + 8 <= n; i += 8) {
        __m256i row = _mm256_loadu_si256((__m256i *)(rows + i)), label_count = _mm256_loadu_si256((__m256i *)(label_counts + i));
        __m256i down = _mm256_sub_epi32(cuts, _mm256_loadu_si256((const __m256i *)(keys + i)));
        unsigned right = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(down)), left = right ^ 255;
        keep_nearer(&below, &lower_rows, down, row);
        keep_nearer(&above, &upper_rows, _mm256_xor_si256(down, ones), row);
        store_lanes(spare + i - n_left, row, right);
        store_lanes(spare_label_counts + i - n_left, label_count, right);
        store_lanes(rows + n_left, row, left);
        store_lanes(label_counts + n_left, label_count, left);
        n_left += _mm_popcnt_u32(left);
    }
    return partition_from(i, n_left, nearest_of_eight(below, lower_rows), nearest_of_eight(above, upper_rows), keys,
                          n, cut, rows, label_counts, spare);
}
#endif

/* The partition of a small node.
 *
 * The rows whose key is at most `cut` move to `left`, and the others close up. Both return the least key
 * above the cut, and name a row that has it. */

static int32_t partition_small_portable(const int32_t *keys, int n, int32_t cut, FfSmallRows *own, FfSmallRows *left,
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
FF_AVX2 static int32_t partition_small_avx2(const int32_t *keys, int n, int32_t cut, FfSmallRows *own, FfSmallRows *left,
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

/* Listing the rows of the promising bins. Both return their number. */

static int pick_portable(const int32_t *keys, int n, const FfBins *bins, uint32_t *picked) {
    uint8_t promising[FF_MAX_CUTS];
    int32_t low = bins->low, shift = bins->shift;
    size_t n_picked = 0;
    for (int c = 0; c < bins->n; c++) promising[c] = bins->promising[c / 32] >> c % 32 & 1;
    FF_UNROLL for (int i = 0; i < n; i++) {
        picked[n_picked] = (uint32_t)i;
        n_picked += promising[(uint32_t)(keys[i] - low) >> shift];
    }
    return (int)n_picked;
}

#ifdef FF_X86
FF_AVX2 static int pick_avx2(const int32_t *keys, int n, const FfBins *bins, uint32_t *picked) {
    const __m256i words = _mm256_loadu_si256((const __m256i *)bins->promising), low = _mm256_set1_epi32(bins->low);
    const __m256i shift = _mm256_set1_epi32(bins->shift), last_bit = _mm256_set1_epi32(31);
    __m256i places = _mm256_loadu_si256((const __m256i *)lane_numbers);
    unsigned mask = 0, overshoot = -(unsigned)n % 8;
    size_t n_picked = 0;
    for (int i = 0; i < n; i += 8) {
        __m256i bin = _mm256_srlv_epi32(_mm256_sub_epi32(_mm256_loadu_si256((const __m256i *)(keys + i)), low), shift);
        __m256i word = _mm256_permutevar8x32_epi32(words, _mm256_srli_epi32(bin, 5));
        __m256i on_top = _mm256_sllv_epi32(word, _mm256_andnot_si256(bin, last_bit));
        mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(on_top));
        store_lanes(picked + n_picked, places, mask);
        n_picked += (size_t)_mm_popcnt_u32(mask);
        places = _mm256_add_epi32(places, _mm256_set1_epi32(8));
    }
    return (int)n_picked - _mm_popcnt_u32(mask >> (8 - overshoot));
}
#endif
