/* Part of lanes.h: the nodes of a small subtree. */

/* A small node's best cut by Gini. Each row's key is tried as a cut, in several lists at once.
 *
 * A score is a ratio of whole numbers below 256, with a denominator below 2^14, so two that differ do so by over
 * 2^-28. Counted in units of 2^-45, they have 16 bits to spare, and a tag in those breaks ties: the first list,
 * then the fewest rows on the left. One maximum then finds the cut. */

#ifndef FF_SCORE_UNITS
#define FF_SCORE_UNITS 35184372088832.0 /* 2^45 */
#define FF_N_TAGS 65536.0
#define FF_TAG_ROUNDER (FF_N_TAGS * 6755399441055744.0) /* adding it rounds to a multiple of FF_N_TAGS */
#define FF_LISTS_AT_ONCE 4
#endif

/* Add to each cut's tally the rows from `start` to `stop` that lie on its left. */
FF_TARGET static FF_INLINE void FF_NAME(tally_left)(const FfSmallNode *node, int first, int n_lists, int start, int stop,
                                                    const Ints *cuts, Words *lefts) {
    const uint32_t *tallies = node->own->tallies;
    ptrdiff_t i = start;
    do {
        for (int l = 0; l < n_lists; l++) ADD_WORD_IF_AT_MOST(node->keys[first + l][i], cuts[l], lefts[l], tallies[i]);
    } while (++i < stop);
}

/* The greater of `best` and the tagged scores of a vector of cuts, given each side's sum of squares. */
FF_TARGET static FF_INLINE Reals FF_NAME(best_tagged)(const FfSmallNode *node, int list, int c, Ints left, Ints left_squares,
                                                      Ints right_squares, Reals best) {
    int32_t n = FF_ROWS_IN(node->total), above[INT_LANES], below[INT_LANES], tags[INT_LANES];
    Ints weight = FF_WEIGHT_IN(left), rest = (int32_t)FF_WEIGHT_IN(node->total) - weight, rows = FF_ROWS_IN(left);
    Ints places = AT(Ints, lane_numbers) + c;
    Ints is_cut = (places < n) & (rows >= node->min_rows) & (rows <= n - node->min_rows);
    AT(Ints, above) = INT_IF(is_cut, left_squares * rest + right_squares * weight);
    AT(Ints, below) = weight * rest + INT_IF(is_cut == 0, 1);
    AT(Ints, tags) = (0xffff - (list << 12)) - ((rows << 6) + places);
    for (int lane = 0; lane < INT_LANES && (lane == 0 || c + lane < n); lane += REAL_LANES) {
        Reals score = WIDEN(above + lane) * FF_SCORE_UNITS / WIDEN(below + lane);
        best = GREATER(score + FF_TAG_ROUNDER - FF_TAG_ROUNDER + WIDEN(tags + lane), best);
    }
    return best;
}

/* Two classes are counted together, and score by the squares of class 1 alone. */
FF_TARGET static FF_INLINE Reals FF_NAME(search_two_classes)(FfSmallNode *node, int first, int n_lists, int c, Reals best) {
    Ints cuts[FF_LISTS_AT_ONCE];
    Words lefts[FF_LISTS_AT_ONCE];
    for (int l = 0; l < n_lists; l++) cuts[l] = AT(Ints, node->keys[first + l] + c), lefts[l] = (Words){0};
    FF_NAME(tally_left)(node, first, n_lists, 0, FF_ROWS_IN(node->total), cuts, lefts);
    for (int l = 0; l < n_lists; l++) {
        Ints ones = (Ints)FF_HIGH_HALF(lefts[l]), rest = (int32_t)FF_HIGH_HALF(node->total) - ones;
        AT(Words, node->lefts[first + l] + c) = lefts[l];
        best = FF_NAME(best_tagged)(node, first + l, c, (Ints)lefts[l], ones * ones, rest * rest, best);
    }
    return best;
}

/* More are counted in turn. With t a class's weight and n its left part, (t - n)^2 = t^2 - 2tn + n^2. */
FF_TARGET static FF_INLINE Reals FF_NAME(search_many_classes)(FfSmallNode *node, int first, int n_lists, int c, Reals best) {
    Ints cuts[FF_LISTS_AT_ONCE], squares[FF_LISTS_AT_ONCE], products[FF_LISTS_AT_ONCE];
    Words lefts[FF_LISTS_AT_ONCE];
    for (int l = 0; l < n_lists; l++) {
        cuts[l] = AT(Ints, node->keys[first + l] + c);
        squares[l] = products[l] = (Ints){0}, lefts[l] = (Words){0};
    }
    for (int k = 0, start = 0; k < node->n_classes; start = node->class_ends[k++]) {
        Words of_class[FF_LISTS_AT_ONCE] = {0};
        FF_NAME(tally_left)(node, first, n_lists, start, node->class_ends[k], cuts, of_class);
        for (int l = 0; l < n_lists; l++) {
            Ints weight = (Ints)FF_WEIGHT_IN(of_class[l]);
            lefts[l] += of_class[l];
            squares[l] += SHORT_PRODUCT(weight, weight);
            products[l] += SHORT_PRODUCT(weight, EVERY(Ints, node->class_weights[k]));
        }
    }
    for (int l = 0; l < n_lists; l++) {
        Ints right_squares = node->squares - 2 * products[l] + squares[l];
        AT(Words, node->lefts[first + l] + c) = lefts[l];
        best = FF_NAME(best_tagged)(node, first + l, c, (Ints)lefts[l], squares[l], right_squares, best);
    }
    return best;
}

FF_TARGET static FF_INLINE Reals FF_NAME(search_lists)(FfSmallNode *node, int first, int n_lists, Reals best) {
    for (int c = 0; c < (int)FF_ROWS_IN(node->total); c += INT_LANES)
        best = node->n_classes ? FF_NAME(search_many_classes)(node, first, n_lists, c, best)
                               : FF_NAME(search_two_classes)(node, first, n_lists, c, best);
    return best;
}

FF_TARGET static int FF_NAME(search_small_gini)(FfSmallNode *node, FfSmallCut *best) {
    Reals lanes = {0};
    for (int first = 0; first < node->n_lists; first += FF_LISTS_AT_ONCE) {
        /* A constant number of lists keeps their tallies in registers. */
        switch (node->n_lists - first) {
        case 1: lanes = FF_NAME(search_lists)(node, first, 1, lanes); break;
        case 2: lanes = FF_NAME(search_lists)(node, first, 2, lanes); break;
        case 3: lanes = FF_NAME(search_lists)(node, first, 3, lanes); break;
        default: lanes = FF_NAME(search_lists)(node, first, FF_LISTS_AT_ONCE, lanes);
        }
    }
    int64_t tagged = (int64_t)FF_NAME(greatest)(lanes), tag = ~tagged & 0xffff;
    double score = (double)(tagged >> 16) * (FF_N_TAGS / FF_SCORE_UNITS);
    if (score <= best->score) return 0;
    uint32_t perfect = node->n_classes ? FF_WEIGHT_IN(node->total) : FF_HIGH_HALF(node->total);
    best->score = score, best->list = (int)(tag >> 12), best->place = (int)(tag & 63), best->is_perfect = score == perfect;
    return 1;
}

/* A small node's best cut by entropy. Rows are tallied in the same way.
 *
 * The lanes add up n log n in fixed point, and keep every cut that rounding may have robbed of the top score.
 * In a light node those are truly tied. In a heavier one, they are scored again in double precision. */

#ifndef FF_MAX_LIGHT_WEIGHT
/* Up to here, unequal scores differ by over twice FF_ROUNDING_MARGIN. */
#define FF_MAX_LIGHT_WEIGHT 24
/* A score has a term that is rounded, by up to half a unit, for each count above 2 and each side. */
#define FF_ROUNDING_MARGIN(weight) ((weight) / 3 + 2)

/* A cut's score is its gain in bits times the node's weight, plus the n log n of the node's classes. */
static inline double small_entropy_score(const FfSmallNode *node, int list, int place) {
    const double *table = node->n_log_n;
    const int32_t *keys = node->keys[list];
    uint32_t left = node->lefts[list][place], right = node->total - left;
    double score = table[FF_WEIGHT_IN(node->total)] - table[FF_WEIGHT_IN(left)] - table[FF_WEIGHT_IN(right)];
    if (!node->n_classes)
        return score + (table[FF_HIGH_HALF(left)] + table[FF_WEIGHT_IN(left) - FF_HIGH_HALF(left)]) +
               (table[FF_HIGH_HALF(right)] + table[FF_WEIGHT_IN(right) - FF_HIGH_HALF(right)]);
    uint32_t up_to[FF_MAX_SMALL_ROWS + 1], before = up_to[0] = 0;
    for (ptrdiff_t i = 0, n = FF_ROWS_IN(node->total); i < n; i++)
        up_to[i + 1] = up_to[i] + (node->own->tallies[i] & -(uint32_t)(keys[i] <= keys[place]));
    for (int k = 0; k < node->n_classes; before = up_to[node->class_ends[k++]]) {
        int weight = FF_WEIGHT_IN(up_to[node->class_ends[k]] - before);
        score += table[weight] + table[node->class_weights[k] - weight];
    }
    return score;
}
#endif

/* In each lane of each list, the n log n of a count on the left of a cut, and of the rest. A vector's worth of
 * the table is permuted at a time, which costs less than tallying the rows did. */
FF_TARGET static FF_INLINE void FF_NAME(fixed_side_terms)(const int32_t *table, int n_lists, const Ints *counts, int total,
                                                          Ints *terms) {
    const int32_t *rest = table - total;
#if FF_BYTES >= 32
    Words part = AT(Words, table) + AT(Words, rest); /* lanes past the total may wrap */
    for (int l = 0; l < n_lists; l++) terms[l] = PERMUTED(part, counts[l]);
    for (int start = INT_LANES; start <= total; start += INT_LANES) {
        Words before = part;
        part = AT(Words, table + start) + AT(Words, rest + start);
        for (int l = 0; l < n_lists; l++) terms[l] += INT_IF(counts[l] > start - 1, PERMUTED(part - before, counts[l]));
    }
#else
    for (int l = 0; l < n_lists; l++) {
        int32_t lanes[INT_LANES];
        AT(Ints, lanes) = counts[l];
        for (int lane = 0; lane < INT_LANES; lane++) lanes[lane] = table[lanes[lane]] + rest[lanes[lane]];
        terms[l] = AT(Ints, lanes);
    }
#endif
}

/* Store the scores of a vector of cuts in each list, with 0 for no cut, and return the greater of them and `top`. */
FF_TARGET static FF_INLINE Ints FF_NAME(score_small_cuts)(FfSmallNode *node, int first, int n_lists, int c, int many_classes,
                                                          Ints top) {
    const int32_t *table = node->fixed_n_log_n;
    int32_t n = FF_ROWS_IN(node->total), weight = FF_WEIGHT_IN(node->total), ones = FF_HIGH_HALF(node->total);
    Ints cuts[FF_LISTS_AT_ONCE], counts[FF_LISTS_AT_ONCE], terms[FF_LISTS_AT_ONCE], scores[FF_LISTS_AT_ONCE];
    Words lefts[FF_LISTS_AT_ONCE];
    for (int l = 0; l < n_lists; l++) cuts[l] = AT(Ints, node->keys[first + l] + c), lefts[l] = (Words){0}, scores[l] = (Ints){0};
    if (many_classes) {
        for (int k = 0, start = 0; k < node->n_classes; start = node->class_ends[k++]) {
            Words of_class[FF_LISTS_AT_ONCE] = {0};
            FF_NAME(tally_left)(node, first, n_lists, start, node->class_ends[k], cuts, of_class);
            for (int l = 0; l < n_lists; l++) lefts[l] += of_class[l], counts[l] = (Ints)FF_WEIGHT_IN(of_class[l]);
            FF_NAME(fixed_side_terms)(table, n_lists, counts, node->class_weights[k], terms);
            for (int l = 0; l < n_lists; l++) scores[l] += terms[l];
        }
    } else {
        FF_NAME(tally_left)(node, first, n_lists, 0, n, cuts, lefts);
        for (int l = 0; l < n_lists; l++) counts[l] = (Ints)FF_HIGH_HALF(lefts[l]);
        FF_NAME(fixed_side_terms)(table, n_lists, counts, ones, scores);
        for (int l = 0; l < n_lists; l++) counts[l] = (Ints)FF_WEIGHT_IN(lefts[l]) - counts[l];
        FF_NAME(fixed_side_terms)(table, n_lists, counts, weight - ones, terms);
        for (int l = 0; l < n_lists; l++) scores[l] += terms[l];
    }
    for (int l = 0; l < n_lists; l++) counts[l] = (Ints)FF_WEIGHT_IN(lefts[l]);
    FF_NAME(fixed_side_terms)(table, n_lists, counts, weight, terms);
    for (int l = 0; l < n_lists; l++) {
        Ints rows = (Ints)FF_ROWS_IN(lefts[l]);
        Ints is_cut = (AT(Ints, lane_numbers) < n - c) & (rows >= node->min_rows) & (rows <= n - node->min_rows);
        Ints score = INT_IF(is_cut, table[weight] - terms[l] + scores[l]);
        AT(Words, node->lefts[first + l] + c) = lefts[l];
        AT(Ints, node->scores[first + l] + c) = score;
        top = GREATER_INTS(score, top);
    }
    return top;
}

FF_TARGET static FF_INLINE Ints FF_NAME(score_small_lists)(FfSmallNode *node, int first, int n_lists, Ints top) {
    for (int c = 0; c < (int)FF_ROWS_IN(node->total); c += INT_LANES)
        top = node->n_classes ? FF_NAME(score_small_cuts)(node, first, n_lists, c, 1, top)
                              : FF_NAME(score_small_cuts)(node, first, n_lists, c, 0, top);
    return top;
}

FF_TARGET static FF_INLINE int32_t FF_NAME(greatest_int)(Ints values) {
#if FF_BYTES == 64
    return _mm512_reduce_max_epi32((__m512i)values);
#elif FF_BYTES == 32
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128((__m256i)values), _mm256_extracti128_si256((__m256i)values, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
#else
    int32_t lanes[INT_LANES];
    AT(Ints, lanes) = values;
    for (int lane = 1; lane < INT_LANES; lane++) lanes[0] = lanes[0] > lanes[lane] ? lanes[0] : lanes[lane];
    return lanes[0];
#endif
}

/* Of the cuts that score at least `least`, the greatest tag below `end`, or 0. The tags are Gini's. */
FF_TARGET static FF_INLINE int32_t FF_NAME(next_tag)(const FfSmallNode *node, int32_t least, int32_t end) {
    Ints greatest = {0};
    for (int c = 0; c < (int)FF_ROWS_IN(node->total); c += INT_LANES) {
        Ints places = 0xffff - c - AT(Ints, lane_numbers);
        for (int list = 0; list < node->n_lists; list++, places -= 1 << 12) {
            Ints tags = places - (FF_ROWS_IN(AT(Ints, node->lefts[list] + c)) << 6);
            tags = INT_IF((AT(Ints, node->scores[list] + c) > least - 1) & (tags < end), tags);
            greatest = GREATER_INTS(tags, greatest);
        }
    }
    return FF_NAME(greatest_int)(greatest);
}

FF_TARGET static int FF_NAME(search_small_entropy)(FfSmallNode *node, FfSmallCut *best) {
    Ints lanes = {0};
    for (int first = 0; first < node->n_lists; first += FF_LISTS_AT_ONCE) {
        switch (node->n_lists - first) {
        case 1: lanes = FF_NAME(score_small_lists)(node, first, 1, lanes); break;
        case 2: lanes = FF_NAME(score_small_lists)(node, first, 2, lanes); break;
        case 3: lanes = FF_NAME(score_small_lists)(node, first, 3, lanes); break;
        default: lanes = FF_NAME(score_small_lists)(node, first, FF_LISTS_AT_ONCE, lanes);
        }
    }
    int32_t top = FF_NAME(greatest_int)(lanes), weight = FF_WEIGHT_IN(node->total), margin = FF_ROUNDING_MARGIN(weight);
    if (top == 0) return 0;
    int is_perfect = top == node->fixed_n_log_n[weight], are_tied = is_perfect | (weight <= FF_MAX_LIGHT_WEIGHT), found = 0;
    double tolerance = are_tied ? (double)margin / FF_UNITS_PER_BIT : 1e-12 * weight;
    int32_t tag = FF_NAME(next_tag)(node, top - margin, 1 << 16);
    do {
        int list = ~tag >> 12 & 15, place = ~tag & 63;
        double score = are_tied ? (double)top / FF_UNITS_PER_BIT : small_entropy_score(node, list, place);
        if (score > best->score + tolerance)
            best->score = score, best->list = list, best->place = place, best->is_perfect = is_perfect, found = 1;
    } while (!are_tied && (tag = FF_NAME(next_tag)(node, top - margin, tag & ~63)));
    return found;
}
