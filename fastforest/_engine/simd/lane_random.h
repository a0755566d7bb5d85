/* Part of lanes.h: random thresholds. */

/* What lies on the left of one cut. Each kernel overwrites the keys' padding. */

/* Write the label counts' low halves and high halves, summed over the left, and its number of rows. */
FF_TARGET static void FF_NAME(sum_left_labels)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut,
                                               uint32_t *sums) {
    uint32_t weight = 0, ones = 0, rows = 0;
    AT(Ints, keys + n) = EVERY(Ints, INT32_MAX);
    size_t padded = ((size_t)n + INT_LANES - 1) / INT_LANES * INT_LANES;
    for (size_t i = 0; i < padded; i++) {
        uint32_t is_left = keys[i] <= cut, label_count = label_counts[i] & (0 - is_left);
        weight += label_count & 0xffff;
        ones += label_count >> 16;
        rows += is_left;
    }
    sums[0] = weight, sums[1] = ones, sums[2] = rows;
}

/* Copy out the label counts of one side, and return their number. */
FF_TARGET static int FF_NAME(pick_side)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut, int right,
                                        uint32_t *picked) {
    size_t n_picked = 0;
#if FF_BYTES >= 32
    AT(Ints, keys + n) = EVERY(Ints, cut + !right);
    for (int i = 0; i < n; i += 8) {
        __m256i beyond = _mm256_cmpgt_epi32(_mm256_loadu_si256((__m256i *)(keys + i)), _mm256_set1_epi32(cut));
        unsigned mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(beyond)) ^ (right ? 0 : 255);
        store_lanes(picked + n_picked, _mm256_loadu_si256((const __m256i *)(label_counts + i)), mask);
        n_picked += (size_t)_mm_popcnt_u32(mask);
    }
#else
    FF_UNROLL for (int i = 0; i < n; i++) {
        picked[n_picked] = label_counts[i];
        n_picked += (keys[i] > cut) == right;
    }
#endif
    return (int)n_picked;
}

/* The keys of one vector of moments: each twice, for its weight and its sum. */
FF_TARGET static inline Reals FF_NAME(keys_of_moments)(const int32_t *keys) {
#if FF_BYTES == 64
    __m256i twice = _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3);
    return _mm512_cvtepi32_pd(_mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)keys), twice));
#elif FF_BYTES == 32
    return _mm256_cvtepi32_pd(_mm_shuffle_epi32(_mm_loadl_epi64((const __m128i *)keys), 0x50));
#else
    return EVERY(Reals, (double)keys[0]);
#endif
}

/* Every width keeps a partial sum for each of eight rows in turn, and so rounds alike. */
FF_TARGET static FfMoment FF_NAME(sum_left_moments)(int32_t *keys, const FfMoment *moments, int n, int32_t cut) {
    ALIGNED Reals partial[16 / REAL_LANES] = {0};
    Reals cuts = EVERY(Reals, (double)cut);
    for (int i = 0; i < 8; i++) keys[n + i] = INT32_MAX;
    for (int i = 0; i < n; i += 8)
        for (int v = 0; v < 16 / REAL_LANES; v++) {
            Reals key = FF_NAME(keys_of_moments)(keys + i + v * REAL_LANES / 2);
            ADD_IF_AT_MOST(key, cuts, partial[v], AT(Reals, (const double *)(moments + i) + v * REAL_LANES));
        }
    double sums[16];
    memcpy(sums, partial, sizeof sums);
    for (int half = 8; half >= 2; half /= 2)
        for (int i = 0; i < half; i++) sums[i] += sums[half + i];
    FfMoment left = {sums[0], sums[1]};
    return left;
}

/* A random subtree's node, with one feature in each lane.
 *
 * Values are read one by one, which leaves nothing for AVX-512 to gain. */
#if FF_BYTES < 64

#if FF_BYTES == 32
#define TRUE_LANES(test) ((uint32_t)_mm256_movemask_pd((Reals)(test)))
#define FROM_LANES(LANE) {LANE(0), LANE(1), LANE(2), LANE(3)}
#elif defined(__GNUC__)
#define TRUE_LANES(test) ((uint32_t)(((test)[0] & 1) | ((test)[1] & 2)))
#define FROM_LANES(LANE) {LANE(0), LANE(1)}
#else
#define TRUE_LANES(test) ((uint32_t)(test))
#define FROM_LANES(LANE) LANE(0)
#endif

/* A bit for each of 32 rows whose class differs from the next row's. */
FF_TARGET static FF_INLINE uint32_t FF_NAME(class_changes)(const uint32_t *rows) {
    uint32_t changes = 0;
#if FF_BYTES == 32
    for (int i = 0; i < 32; i += 8)
        changes |= (uint32_t)_mm256_movemask_ps((__m256)((AT(Words, rows + i) ^ AT(Words, rows + i + 1)) >> 16 != 0)) << i;
#else
    for (int i = 0; i < 32; i++) changes |= (uint32_t)((rows[i] ^ rows[i + 1]) >> 16 != 0) << i;
#endif
    return changes;
}

/* Read each lane's value at an offset, and widen the ranges to hold it. */
FF_TARGET static FF_INLINE void FF_NAME(read_row)(const double *const *columns, const int n_lanes, size_t offset, double *values,
                                                  Reals *negated_low, Reals *high) {
    for (int l = 0; l < FF_LANE_STRIDE(n_lanes); l += REAL_LANES) {
#define VALUE(lane) (l + lane < n_lanes ? columns[l + lane][offset] : 0.0)
        Reals value = FROM_LANES(VALUE);
#undef VALUE
        AT(Reals, values + l) = value;
        high[l] = GREATER(value, high[l]);
        negated_low[l] = GREATER(-value, negated_low[l]);
    }
}

/* A constant number of lanes keeps the columns and their ranges in registers. Odd and even rows have ranges of
 * their own, so that neither waits for the other. */
FF_TARGET static FF_INLINE int FF_NAME(draw_in_lanes)(FfRandomNode *node, const int n_lanes) {
    const int stride = FF_LANE_STRIDE(n_lanes);
    const double *columns[FF_FEATURE_LANES];
    Reals highs[2][FF_FEATURE_LANES], negated_lows[2][FF_FEATURE_LANES];
    for (int l = 0; l < n_lanes; l++) columns[l] = node->columns[l < node->n_lanes ? l : 0];
    for (int l = 0; l < stride; l += REAL_LANES)
        highs[0][l] = highs[1][l] = negated_lows[0][l] = negated_lows[1][l] = EVERY(Reals, -(double)INFINITY);
    double *values = node->values;
    uint32_t *row = node->rows, *end = row + node->n_rows;
    for (*end = *row; row < end; row += 2, values += 2 * stride) {
        FF_NAME(read_row)(columns, n_lanes, (uint16_t)row[0], values, negated_lows[0], highs[0]);
        FF_NAME(read_row)(columns, n_lanes, (uint16_t)row[1], values + stride, negated_lows[1], highs[1]);
    }
    uint32_t varying = 0;
    for (int l = 0; l < stride; l += REAL_LANES) {
        /* These were just stored one by one, so a whole vector's load would stall. */
#define SHARE(lane) ((const volatile double *)node->share)[l + lane]
        Reals share = FROM_LANES(SHARE), least = EVERY(Reals, -DBL_MAX);
#undef SHARE
        Reals low = -GREATER(negated_lows[0][l], negated_lows[1][l]), high = GREATER(highs[0][l], highs[1][l]);
        /* As draw_threshold in random_cut.pxd rounds it. */
        Reals drawn = GREATER(low, least) * (1.0 - share) - GREATER(-high, least) * share;
        AT(Reals, node->threshold + l) = CHOOSE((low <= drawn) & (drawn < high), drawn, low);
        AT(Reals, node->low + l) = low, AT(Reals, node->high + l) = high;
        varying |= TRUE_LANES(low < high);
    }
    return varying != 0;
}

FF_TARGET static int FF_NAME(draw_thresholds)(FfRandomNode *node) {
    if (node->n_lanes <= 4) return FF_NAME(draw_in_lanes)(node, 4);
    return node->n_lanes <= 6 ? FF_NAME(draw_in_lanes)(node, 6) : FF_NAME(draw_in_lanes)(node, FF_FEATURE_LANES);
}

/* Add a row's tally to the lanes in which it goes left, and return a bit for each of those. */
FF_TARGET static FF_INLINE uint8_t FF_NAME(tally_row)(const double *values, const int stride, const Reals *cuts, double tally,
                                                      Reals *lefts) {
    uint32_t sides = 0;
    for (int l = 0; l < stride; l += REAL_LANES) {
        lefts[l] += REAL_IF(AT(Reals, values + l) <= cuts[l], EVERY(Reals, tally));
        sides |= TRUE_LANES(AT(Reals, values + l) <= cuts[l]) << l;
    }
    return (uint8_t)sides;
}

FF_TARGET static FF_INLINE void FF_NAME(store_random_scores)(FfRandomNode *node, int l, Reals squares, Reals rest_squares,
                                                             Reals weight) {
    Reals rest = node->total.weight - weight, score = (squares * rest + rest_squares * weight) / (weight * rest);
    AT(Reals, node->score + l) = REAL_IF(weight * rest > 0.0, score);
}

FF_TARGET static FF_INLINE void FF_NAME(score_two_in_lanes)(FfRandomNode *node, const int stride) {
    const double rounder = FF_CLASS_ONE * 6755399441055744.0; /* adding it rounds to a multiple of FF_CLASS_ONE */
    Reals cuts[FF_FEATURE_LANES], lefts[FF_FEATURE_LANES];
    const uint32_t *rows = node->rows;
    const double *tallies = node->tallies, *values = node->values;
    uint8_t *sides = node->sides;
    for (int l = 0; l < stride; l += REAL_LANES) cuts[l] = AT(Reals, node->threshold + l), lefts[l] = EVERY(Reals, 0.0);
    for (size_t i = 0, n = (size_t)node->n_rows; i < n; i++, values += stride)
        sides[i] = FF_NAME(tally_row)(values, stride, cuts, tallies[(uint16_t)rows[i]], lefts);
    for (int l = 0; l < stride; l += REAL_LANES) {
        Reals scaled = lefts[l] + rounder - rounder, weight = lefts[l] - scaled, ones = scaled * (1 / FF_CLASS_ONE);
        Reals zeros = weight - ones, rest_ones = node->class_weight - ones, rest_zeros = node->total.weight - weight - rest_ones;
        AT(Reals, node->left + l) = lefts[l];
        FF_NAME(store_random_scores)(node, l, ones * ones + zeros * zeros, rest_ones * rest_ones + rest_zeros * rest_zeros, weight);
    }
}

/* Running weights are kept for 32 rows at a time, and read where a class ends. No row then waits for a branch. */
FF_TARGET static FF_INLINE void FF_NAME(score_many_in_lanes)(FfRandomNode *node, const int stride) {
    Reals cuts[FF_FEATURE_LANES], lefts[FF_FEATURE_LANES], before[FF_FEATURE_LANES];
    Reals squares[FF_FEATURE_LANES], rest_squares[FF_FEATURE_LANES];
    ALIGNED double lefts_up_to[32][FF_FEATURE_LANES], weights_up_to[32];
    const uint32_t *rows = node->rows;
    const double *tallies = node->tallies, *values = node->values;
    double weight = 0, weight_before = 0, total = 0, all_squares = 0;
    uint8_t *sides = node->sides;
    int n_classes = 0;
    for (int l = 0; l < stride; l += REAL_LANES) {
        cuts[l] = AT(Reals, node->threshold + l);
        lefts[l] = before[l] = squares[l] = rest_squares[l] = EVERY(Reals, 0.0);
    }
    for (ptrdiff_t n_unread = node->n_rows; n_unread > 0; n_unread -= 32, rows += 32, sides += 32) {
        ptrdiff_t n = n_unread < 32 ? n_unread : 32;
        uint32_t ends = (uint32_t)(n_unread <= 32) << (n - 1);
        for (ptrdiff_t i = 0; i < n; i++, values += stride) {
            double tally = tallies[(uint16_t)rows[i]];
            sides[i] = FF_NAME(tally_row)(values, stride, cuts, tally, lefts);
            weights_up_to[i] = weight += tally;
            for (int l = 0; l < stride; l += REAL_LANES) AT(Reals, lefts_up_to[i] + l) = lefts[l];
        }
        for (ends |= FF_NAME(class_changes)(rows) & UINT32_MAX >> (32 - n); ends; ends &= ends - 1, n_classes++) {
            int last = ff_lowest_bit(ends);
            total = weights_up_to[last] - weight_before, weight_before = weights_up_to[last];
            all_squares += total * total;
            for (int l = 0; l < stride; l += REAL_LANES) {
                Reals count = AT(Reals, lefts_up_to[last] + l) - before[l], rest = total - count;
                before[l] = AT(Reals, lefts_up_to[last] + l);
                squares[l] += count * count;
                rest_squares[l] += rest * rest;
            }
        }
    }
    node->class_weight = total, node->squares = all_squares, node->n_present = n_classes;
    for (int l = 0; l < stride; l += REAL_LANES) {
        AT(Reals, node->left + l) = lefts[l];
        FF_NAME(store_random_scores)(node, l, squares[l], rest_squares[l], lefts[l]);
    }
}

FF_TARGET static FF_INLINE void FF_NAME(score_moments_in_lanes)(FfRandomNode *node, const int stride) {
    Reals cuts[FF_FEATURE_LANES], weights[FF_FEATURE_LANES], sums[FF_FEATURE_LANES], n_left[FF_FEATURE_LANES];
    const uint32_t *rows = node->rows;
    const double *moments = node->tallies, *values = node->values;
    uint8_t *sides = node->sides;
    for (int l = 0; l < stride; l += REAL_LANES)
        cuts[l] = AT(Reals, node->threshold + l), weights[l] = sums[l] = n_left[l] = EVERY(Reals, 0.0);
    for (size_t i = 0, n = (size_t)node->n_rows; i < n; i++, values += stride) {
        sides[i] = FF_NAME(tally_row)(values, stride, cuts, moments[rows[i]], weights);
        FF_NAME(tally_row)(values, stride, cuts, moments[rows[i] + 1], sums);
        FF_NAME(tally_row)(values, stride, cuts, 1.0, n_left);
    }
    for (int l = 0; l < stride; l += REAL_LANES) {
        /* A score of 0 would mean that there is no cut. */
        Reals score = FF_NAME(score_moments)(weights[l], sums[l], node->total) + DBL_MIN;
        AT(Reals, node->left + l) = n_left[l];
        AT(Reals, node->score + l) = REAL_IF((n_left[l] > 0.0) & (n_left[l] < (double)node->n_rows), score);
    }
}

FF_TARGET static void FF_NAME(score_random_moments)(FfRandomNode *node) {
    if (node->n_lanes <= FF_FEATURE_LANES / 2) FF_NAME(score_moments_in_lanes)(node, FF_FEATURE_LANES / 2);
    else FF_NAME(score_moments_in_lanes)(node, FF_FEATURE_LANES);
}

FF_TARGET static void FF_NAME(score_random_two)(FfRandomNode *node) {
    if (node->n_lanes <= FF_FEATURE_LANES / 2) FF_NAME(score_two_in_lanes)(node, FF_FEATURE_LANES / 2);
    else FF_NAME(score_two_in_lanes)(node, FF_FEATURE_LANES);
}

FF_TARGET static void FF_NAME(score_random_many)(FfRandomNode *node) {
    if (node->n_lanes <= FF_FEATURE_LANES / 2) FF_NAME(score_many_in_lanes)(node, FF_FEATURE_LANES / 2);
    else FF_NAME(score_many_in_lanes)(node, FF_FEATURE_LANES);
}

/* Put the right side first, keep each side's order, and count the left. What follows the rows is spoilt. */
FF_TARGET static int FF_NAME(partition_random)(FfRandomNode *node, const uint8_t *sides, int lane) {
    uint32_t *rows = node->rows, *spare = (uint32_t *)node->values;
    ptrdiff_t n = node->n_rows, n_left = 0;
#if FF_BYTES == 32
    const __m128i shift = _mm_cvtsi32_si128(7 - lane);
    for (ptrdiff_t i = 0; i < n; i += 8) {
        unsigned left = (unsigned)_mm_movemask_epi8(_mm_sll_epi16(_mm_loadl_epi64((const __m128i *)(sides + i)), shift));
        __m256i eight = _mm256_loadu_si256((const __m256i *)(rows + i));
        left &= (1u << (n - i < 8 ? n - i : 8)) - 1;
        store_lanes(rows + i - n_left, eight, left ^ 255);
        store_lanes(spare + n_left, eight, left);
        n_left += _mm_popcnt_u32(left);
    }
#else
    for (ptrdiff_t i = 0; i < n; i++) {
        spare[n_left] = rows[i - n_left] = rows[i];
        n_left += sides[i] >> lane & 1;
    }
#endif
    for (ptrdiff_t i = 0; i < n_left; i += INT_LANES) AT(volatile Words, rows + n - n_left + i) = AT(Words, spare + i);
    return (int)n_left;
}

#undef TRUE_LANES
#undef FROM_LANES
#endif
