/* Part of lanes.h: a small node's best cut by Gini. Each row's key is tried as a cut, in several lists at once.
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
