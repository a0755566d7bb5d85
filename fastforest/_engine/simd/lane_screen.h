/* Part of lanes.h: a node's labels counted straight from a column's ranks, and scored in single precision.
 * The node must weigh under 2^15, so that a lane holds two counts. */

#define Singles FF_NAME(Singles)
#ifdef __GNUC__
typedef float Singles __attribute__((vector_size(FF_BYTES), aligned(4), may_alias));
#define TO_SINGLES(ints) __builtin_convertvector(ints, Singles)
#else
typedef float Singles;
#define TO_SINGLES(ints) ((float)(ints))
#endif

/* PAIR_PRODUCTS adds the product of two lanes' low halves to that of their high halves. */
#if FF_BYTES == 64
#define GREATER_SINGLE(a, b) ((Singles)_mm512_max_ps(a, b))
#elif FF_BYTES == 32
#define GREATER_SINGLE(a, b) ((Singles)_mm256_max_ps(a, b))
#elif defined(__GNUC__)
#define GREATER_SINGLE(a, b) ((Singles)((((a) > (b)) & (Ints)(a)) | (~((a) > (b)) & (Ints)(b))))
#else
#define GREATER_SINGLE(a, b) ((a) > (b) ? (a) : (b))
#endif
#if FF_BYTES >= 32
#define PAIR_PRODUCTS SHORT_PRODUCT
#else
#define PAIR_PRODUCTS(a, b) (((a) & 0xffff) * ((b) & 0xffff) + ((a) >> 16) * ((b) >> 16))
#endif

/* Each lane's sum with those before it and `carry`, which becomes the last of them. */
FF_TARGET static inline Ints FF_NAME(running_sums)(Ints values, Ints *carry) {
#if FF_BYTES == 64
    Ints sums = FF_NAME(sums_before)(values) + values;
    Ints last = (Ints)_mm512_permutexvar_epi32(_mm512_set1_epi32(15), (__m512i)sums);
#elif FF_BYTES == 32
    Ints sums = values + (Ints)_mm256_slli_si256((__m256i)values, 4);
    sums += (Ints)_mm256_slli_si256((__m256i)sums, 8);
    __m256i ends = _mm256_shuffle_epi32((__m256i)sums, 0xff);
    sums += (Ints)_mm256_permute2x128_si256(ends, ends, 0x08);
    Ints last = (Ints)_mm256_permutevar8x32_epi32((__m256i)sums, _mm256_set1_epi32(7));
#elif defined(__GNUC__)
    Ints sums = values + (Ints){0, values[0], values[1], values[2]};
    sums += (Ints){0, 0, sums[0], sums[1]};
    Ints last = EVERY(Ints, sums[3]);
#else
    Ints sums = values, last = values;
#endif
    sums += *carry;
    *carry += last;
    return sums;
}

FF_TARGET static inline float FF_NAME(greatest_single)(Singles values) {
#if FF_BYTES == 64
    return _mm512_reduce_max_ps(values);
#elif FF_BYTES == 32
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ps(two, _mm_movehdup_ps(two)));
#else
    float lanes[INT_LANES];
    AT(Singles, lanes) = values;
    for (int lane = 1; lane < INT_LANES; lane++) lanes[0] = lanes[0] > lanes[lane] ? lanes[0] : lanes[lane];
    return lanes[0];
#endif
}

/* The gain of sending this sum of label counts left, times a quarter of the node's weight. */
FF_TARGET static inline Singles FF_NAME(rough_gain)(FfScreenedNode node, Ints left) {
    Singles excess = TO_SINGLES(PAIR_PRODUCTS(left, EVERY(Ints, -node.weight * 65536 + node.ones)));
    Singles weight = TO_SINGLES(left & 0xffff);
    return excess * excess / (weight * ((float)node.weight - weight) + FLT_MIN);
}

/* Zero the scores of cuts that a limit on leaves might forbid. */
FF_TARGET static inline Singles FF_NAME(if_safe)(const FfScreenedNode *node, Ints weight, Singles score) {
    if (!node->safe_weight) return score;
    return score * TO_SINGLES(INT_IF((weight >= node->safe_weight) & (node->weight - weight >= node->safe_weight), 1));
}

/* Score the end of each bin, and bound the cuts inside it as bound.pxd does. `start` is on the left throughout. */
FF_TARGET static inline void FF_NAME(score_two_class_bins)(FfScreenedNode node, const int32_t *cells, int32_t start,
                                                           FfScreen *screen) {
    Ints carry = EVERY(Ints, start);
    Singles reached = EVERY(Singles, screen->reached), bound = EVERY(Singles, screen->bound);
    for (int c = 0, n_bins = screen->n_bins, is_coarse = screen->shift; c < n_bins; c += INT_LANES) {
        Ints cell = AT(Ints, cells + c), left = FF_NAME(running_sums)(cell, &carry);
        Singles gain = FF_NAME(rough_gain)(node, left);
        reached = GREATER_SINGLE(FF_NAME(if_safe)(&node, left & 0xffff, gain), reached);
        if (is_coarse) {
            Ints zeros = (cell & 0xffff) - (cell >> 16);
            gain = GREATER_SINGLE(gain, FF_NAME(rough_gain)(node, left - zeros));
            gain = GREATER_SINGLE(gain, FF_NAME(rough_gain)(node, left - cell + zeros));
        }
        bound = GREATER_SINGLE(gain, bound);
        AT(Ints, screen->lefts + c) = left;
        AT(Singles, screen->bounds + c) = gain;
    }
    screen->reached = FF_NAME(greatest_single)(reached);
    screen->bound = FF_NAME(greatest_single)(bound);
}

/* Neighbouring rows go to different copies of the bins, or a common key would make them queue. */
#define FF_COUNT_RANKS(Rank, offset, shift, fetches)                                               \
    do {                                                                                           \
        const Rank *ranks = screen->ranks;                                                         \
        for (; i + 4 <= n; i += 4)                                                                 \
            for (size_t j = 0; j < 4; j++) {                                                       \
                if (fetches) FF_FETCH(next_ranks + rows[i + j]);                                   \
                copies[j][(ranks[rows[i + j]] + (offset)) >> (shift)] += label_counts[i + j];      \
            }                                                                                      \
        for (; i < n; i++) cells[(ranks[rows[i]] + (offset)) >> (shift)] += label_counts[i];       \
    } while (0)

FF_TARGET static void FF_NAME(screen_two_classes)(const FfScreenedNode *node, FfScreen *screen) {
    ALIGNED int32_t cells[4 * FF_SCREEN_BINS];
    const uint32_t *rows = node->rows;
    const int32_t *label_counts = (const int32_t *)node->label_counts;
    size_t n = (size_t)node->n_rows, i = 0, offset = (size_t)screen->offset;
    int shift = screen->shift, n_bins = screen->n_bins, pitch = !shift && node->n_rows > 2 * n_bins ? FF_SCREEN_BINS : 0;
    int32_t *copies[4] = {cells, cells + pitch, cells + 2 * pitch, cells + 3 * pitch};
    const uint8_t *next_ranks = screen->next_ranks;
    for (int c = 0; c <= n_bins; c += INT_LANES)
        for (int j = 0; j < 4; j++) AT(Ints, copies[j] + c) = (Ints){0};
    if (screen->rank_bytes == 1 && next_ranks) FF_COUNT_RANKS(uint8_t, 0, 0, 1);
    else if (screen->rank_bytes == 1) FF_COUNT_RANKS(uint8_t, 0, 0, 0);
    else if (screen->rank_bytes == 2) FF_COUNT_RANKS(uint16_t, offset, shift, 0);
    else FF_COUNT_RANKS(uint32_t, offset, shift, 0);
    for (int c = 0; pitch && c <= n_bins; c += INT_LANES)
        AT(Ints, cells + c) += AT(Ints, copies[1] + c) + AT(Ints, copies[2] + c) + AT(Ints, copies[3] + c);

    int32_t missing = cells[n_bins], first = (ff_read_rank(screen->ranks, screen->rank_bytes, rows[0]) + screen->offset) >> shift;
    screen->is_constant = (cells[first] & 0xffff) == node->weight && (!shift || missing);
    screen->has_missing = missing != 0;
    screen->reached = screen->bound = 0;
    cells[n_bins] = 0;
    if (screen->is_constant) return;
    FF_NAME(score_two_class_bins)(*node, cells, 0, screen);
    if (missing) FF_NAME(score_two_class_bins)(*node, cells, missing, screen);
}
#undef FF_COUNT_RANKS

/* Each pair of classes has a plane of cells, with a stretch for each screen. */
#define FF_PLANE_CELLS (FF_SCREENED_TOGETHER * FF_SCREEN_BINS)

FF_TARGET static FF_INLINE void FF_NAME(count_classes_by_rank)(const FfScreenedNode *node, FfCount *const *planes,
                                                               FfScreen **screens, int n_screens, int fetches, int is_coarse) {
    const uint8_t *ranks[FF_SCREENED_TOGETHER], *next_ranks[FF_SCREENED_TOGETHER];
    for (int s = 0; s < n_screens; s++) ranks[s] = screens[s]->ranks, next_ranks[s] = screens[s]->next_ranks ? screens[s]->next_ranks : ranks[s];
    const uint32_t *rows = node->rows, *label_counts = node->label_counts;
    for (size_t i = 0, n = (size_t)node->n_rows; i < n; i++) {
        size_t row = rows[i];
        uint32_t label_count = label_counts[i];
        FfCount *plane = planes[label_count >> 16];
        for (int s = 0; fetches && s < n_screens; s++) FF_FETCH(next_ranks[s] + row);
        for (size_t s = 0; s < (size_t)n_screens; s++) {
            const FfScreen *own = screens[s];
            size_t bin = is_coarse ? (ff_read_rank(ranks[s], own->rank_bytes, row) + own->offset) >> own->shift : ranks[s][row];
            plane[2 * (s * FF_SCREEN_BINS + bin)] += (uint16_t)label_count;
        }
    }
}

FF_TARGET static inline void FF_NAME(score_many_class_bins)(const FfScreenedNode *node, const int32_t *cells,
                                                            const int32_t *totals, FfScreen *screen) {
    ALIGNED Ints carries[FF_MAX_PAIRED_CLASSES / 2];
    Singles reached = EVERY(Singles, screen->reached), bound = EVERY(Singles, screen->bound);
    float rests[FF_SCREEN_BINS + 1]; /* the impurity of all that lies before each bin */
    int n_pairs = (node->n_classes + 1) / 2;
    float total = (float)node->weight;
    for (int k = 0; k < n_pairs; k++) carries[k] = (Ints){0};
    for (int c = 0, n_bins = screen->n_bins; c < n_bins; c += INT_LANES) {
        Ints both = {0}, left_squares = {0}, right_squares = {0};
        for (int k = 0; k < n_pairs; k++) {
            Ints left = FF_NAME(running_sums)(AT(Ints, cells + k * FF_PLANE_CELLS + c), &carries[k]), right = totals[k] - left;
            both += left;
            left_squares += PAIR_PRODUCTS(left, left);
            right_squares += PAIR_PRODUCTS(right, right);
        }
        Ints weight = (both & 0xffff) + (both >> 16);
        Singles left = TO_SINGLES(weight), right = total - left;
        Singles score = (TO_SINGLES(left_squares) * right + TO_SINGLES(right_squares) * left) / (left * right + FLT_MIN);
        reached = GREATER_SINGLE(FF_NAME(if_safe)(node, weight, score), reached);
        if (screen->shift) { /* Rows only add impurity, so no cut inside a bin beats leaving its rows out of both sides. */
            rests[0] = 0, AT(Singles, rests + c + 1) = left - TO_SINGLES(left_squares) / (left + FLT_MIN);
            score = total - AT(Singles, rests + c) - (right - TO_SINGLES(right_squares) / (right + FLT_MIN)) + 1e-6f * total;
        }
        bound = GREATER_SINGLE(score, bound);
        AT(Ints, screen->lefts + c) = weight;
        AT(Ints, screen->left_squares + c) = left_squares;
        AT(Ints, screen->right_squares + c) = right_squares;
        AT(Singles, screen->bounds + c) = score;
    }
    screen->reached = FF_NAME(greatest_single)(reached);
    screen->bound = FF_NAME(greatest_single)(bound);
}

/* Several columns share a pass over the rows. */
FF_TARGET static void FF_NAME(screen_many_classes)(const FfScreenedNode *node, FfScreen **screens, int n_screens) {
    int32_t *cells = (int32_t *)(((uintptr_t)node->cells + 63) / 64 * 64), totals[FF_MAX_PAIRED_CLASSES / 2];
    FfCount *planes[FF_MAX_PAIRED_CLASSES];
    uint16_t halves[FF_MAX_PAIRED_CLASSES + 1];
    int n_classes = node->n_classes, n_pairs = (n_classes + 1) / 2;
    for (int k = 0; k < n_classes; k++) {
        planes[k] = (FfCount *)(cells + k / 2 * FF_PLANE_CELLS) + k % 2;
        halves[k] = (uint16_t)node->class_totals[k];
    }
    halves[n_classes] = 0;
    for (int k = 0; k < n_pairs; k++) memcpy(totals + k, halves + 2 * k, sizeof *totals);
    for (int s = 0; s < n_screens; s++)
        for (int c = 0; c <= screens[s]->n_bins; c += INT_LANES)
            for (int k = 0; k < n_pairs; k++) AT(Ints, cells + k * FF_PLANE_CELLS + s * FF_SCREEN_BINS + c) = (Ints){0};
    int is_coarse = 0;
    for (int s = 0; s < n_screens; s++) is_coarse |= screens[s]->rank_bytes > 1;
    if (is_coarse) FF_NAME(count_classes_by_rank)(node, planes, screens, n_screens, 0, 1);
    else switch (n_screens) {
    case 1: FF_NAME(count_classes_by_rank)(node, planes, screens, 1, 0, 0); break;
    case 2: FF_NAME(count_classes_by_rank)(node, planes, screens, 2, 0, 0); break;
    case 3: FF_NAME(count_classes_by_rank)(node, planes, screens, 3, 0, 0); break;
    default:
        if (screens[FF_SCREENED_TOGETHER - 1]->next_ranks) FF_NAME(count_classes_by_rank)(node, planes, screens, FF_SCREENED_TOGETHER, 1, 0);
        else FF_NAME(count_classes_by_rank)(node, planes, screens, FF_SCREENED_TOGETHER, 0, 0);
    }
    for (int s = 0; s < n_screens; s++, cells += FF_SCREEN_BINS) {
        FfScreen *screen = screens[s];
        int n_bins = screen->n_bins;
        screen->bound = 0;
        FF_NAME(score_many_class_bins)(node, cells, totals, screen);
        screen->has_missing = n_bins == 0 || screen->lefts[n_bins - 1] < node->weight;
        if (screen->has_missing && n_bins) { /* try them on the left too */
            for (int k = 0; k < n_pairs; k++) {
                cells[k * FF_PLANE_CELLS] += cells[k * FF_PLANE_CELLS + n_bins];
                cells[k * FF_PLANE_CELLS + n_bins] = 0;
            }
            FF_NAME(score_many_class_bins)(node, cells, totals, screen);
        }
        screen->is_constant = screen->bound == 0;
    }
}
#undef FF_PLANE_CELLS

/* List the bins whose bound is above `least`, and return their number. */
FF_TARGET static int FF_NAME(list_screened_bins)(const FfScreen *screen, float least, int32_t *bins) {
    int n = 0;
#if FF_BYTES >= 32
    for (int c = 0; c < screen->n_bins; c += 8) {
        __m256 is_above = _mm256_cmp_ps(_mm256_loadu_ps(screen->bounds + c), _mm256_set1_ps(least), _CMP_GT_OQ);
        unsigned mask = (unsigned)_mm256_movemask_ps(is_above);
        store_lanes((uint32_t *)bins + n, _mm256_add_epi32(_mm256_loadu_si256((const __m256i *)lane_numbers), _mm256_set1_epi32(c)), mask);
        n += _mm_popcnt_u32(mask);
    }
    while (n && bins[n - 1] >= screen->n_bins) n--;
#else
    for (int c = 0; c < screen->n_bins; c++) {
        bins[n] = c;
        n += screen->bounds[c] > least;
    }
#endif
    return n;
}

#undef Singles
#undef TO_SINGLES
#undef GREATER_SINGLE
#undef PAIR_PRODUCTS
