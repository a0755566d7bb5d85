/* Part of lanes.h: a random subtree's node, with one feature in each lane.
 *
 * Values are read one by one, which leaves nothing for AVX-512 to gain. */
#if FF_BYTES < 64

/* A constant number of lanes keeps the columns and their ranges in registers. */
FF_TARGET static FF_INLINE void FF_NAME(read_lanes)(FfRandomNode *node, const int n_lanes) {
    const double *columns[FF_FEATURE_LANES];
    Reals high[FF_FEATURE_LANES], negated_low[FF_FEATURE_LANES];
    for (int l = 0; l < n_lanes; l++) columns[l] = node->columns[l < node->n_lanes ? l : 0];
    for (int l = 0; l < FF_LANE_STRIDE(n_lanes); l += REAL_LANES) high[l] = negated_low[l] = EVERY(Reals, -(double)INFINITY);
    double *values = node->values;
    const uint32_t *row = node->rows, *end = row + node->n_rows;
    do {
        size_t offset = *row & 0xffff;
        for (int l = 0; l < FF_LANE_STRIDE(n_lanes); l += REAL_LANES) {
#define VALUE(lane) (l + lane < n_lanes ? columns[l + lane][offset] : 0.0)
#if FF_BYTES == 32
            Reals value = {VALUE(0), VALUE(1), VALUE(2), VALUE(3)};
#elif defined(__GNUC__)
            Reals value = {VALUE(0), VALUE(1)};
#else
            Reals value = VALUE(0);
#endif
#undef VALUE
            AT(Reals, values + l) = value;
            high[l] = GREATER(value, high[l]);
            negated_low[l] = GREATER(-value, negated_low[l]);
        }
        values += FF_LANE_STRIDE(n_lanes);
    } while (++row < end);
    for (int l = 0; l < FF_LANE_STRIDE(n_lanes); l += REAL_LANES)
        AT(Reals, node->low + l) = -negated_low[l], AT(Reals, node->high + l) = high[l];
}

FF_TARGET static void FF_NAME(read_random_values)(FfRandomNode *node) {
    if (node->n_lanes <= 4) FF_NAME(read_lanes)(node, 4);
    else if (node->n_lanes <= 6) FF_NAME(read_lanes)(node, 6);
    else FF_NAME(read_lanes)(node, FF_FEATURE_LANES);
}

/* Running weights are stored by class, over values that have been read. Each class's last row leaves its own. */
FF_TARGET static FF_INLINE void FF_NAME(score_random_lanes)(FfRandomNode *node, const int stride) {
    Reals cuts[FF_FEATURE_LANES], lefts[FF_FEATURE_LANES], squares[FF_FEATURE_LANES], rest_squares[FF_FEATURE_LANES];
    const Reals zero = {0};
    const uint32_t *rows = node->rows;
    const double *weights = node->weights;
    double *values = node->values, *weights_up_to = node->weights_up_to, weight = 0, all_squares = 0;
    size_t last = 0, n_rows = (size_t)node->n_rows;
    for (int l = 0; l < stride; l += REAL_LANES) cuts[l] = AT(Reals, node->threshold + l), lefts[l] = zero;
    uint32_t label = rows[0] >> 16;
    for (size_t i = 0; i < n_rows; i++) {
        double own = weights[rows[i] & 0xffff];
        last += rows[i] >> 16 != label;
        label = rows[i] >> 16;
        weights_up_to[last] = weight += own;
        for (int l = 0; l < stride; l += REAL_LANES) {
            ADD_IF_AT_MOST(AT(Reals, values + i * stride + l), cuts[l], lefts[l], EVERY(Reals, own));
            AT(Reals, values + last * stride + l) = lefts[l];
        }
    }
    weight = 0;
    for (int l = 0; l < stride; l += REAL_LANES) lefts[l] = squares[l] = rest_squares[l] = zero;
    for (size_t k = 0; k <= last; k++) {
        double total = weights_up_to[k] - weight;
        weight = weights_up_to[k];
        all_squares += total * total;
        for (int l = 0; l < stride; l += REAL_LANES) {
            Reals count = AT(Reals, values + k * stride + l) - lefts[l], rest = total - count;
            lefts[l] = AT(Reals, values + k * stride + l);
            squares[l] += count * count;
            rest_squares[l] += rest * rest;
        }
    }
    for (int l = 0; l < stride; l += REAL_LANES) {
        AT(Reals, node->left_weight + l) = lefts[l];
        AT(Reals, node->score + l) = FF_NAME(score_of)(squares[l], rest_squares[l], lefts[l], weight, 0);
    }
    node->weight = weight, node->squares = all_squares, node->n_classes = (int)last + 1;
}

FF_TARGET static void FF_NAME(score_random_thresholds)(FfRandomNode *node) {
    if (node->n_lanes <= FF_FEATURE_LANES / 2) FF_NAME(score_random_lanes)(node, FF_FEATURE_LANES / 2);
    else FF_NAME(score_random_lanes)(node, FF_FEATURE_LANES);
}

#endif
