/* The loops of TreeSHAP, over a block of rows. explain/shapley.pyx says what they compute. */

/* Note whether each row follows the edge (1), first strays from its feature's tests here (-1) or neither (0),
 * and multiply its products by the factor for that. A negative branch is that of a fractional row. */
FF_TARGET static void FF_NAME(descend_edge)(const FfEdge *edge, const double *above, double *below) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    const Reals zero = {0}, one = zero + 1, share = EVERY(Reals, edge->share), own = EVERY(Reals, edge->branch);
    for (int row = 0; row < n_rows; row += REAL_LANES) {
        Reals branch = AT(Reals, edge->branches + row);
        Longs is_live = (Longs)(AT(Reals, edge->earlier_states + row) > zero) & (Longs)(branch >= zero);
        Longs takes = (Longs)(branch == own);
        AT(Reals, edge->states + row) = CHOOSE(is_live, CHOOSE(takes, one, -one), zero);
        for (int point = 0; point < n_points; point++) {
            int at = point * n_rows + row;
            Reals factor = CHOOSE(takes, EVERY(Reals, edge->follow[point]), EVERY(Reals, edge->stray[point]));
            AT(Reals, below + at) = AT(Reals, above + at) * CHOOSE(is_live, factor, share);
        }
    }
}

/* The edge's gain at a point, times the point's weight. The rows' states give it its sign. */
FF_TARGET static inline Reals FF_NAME(gain)(const FfEdge *edge, int point, Reals state) {
    return CHOOSE(state > 0, EVERY(Reals, edge->follow_gain[point]), EVERY(Reals, edge->stray_gain[point]));
}

/* Add the integral of `scale` x `table` x the edge's gain to each row's credit. Unless `sum` is NULL, it gets
 * `scale` x `table`, plus `addend` unless that is NULL. */
FF_TARGET static void FF_NAME(credit_edge)(const FfEdge *edge, const double *table, double scale, double *credits,
                                           const double *addend, double *sum) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    for (int row = 0; row < n_rows; row += REAL_LANES) {
        Reals state = AT(Reals, edge->states + row), integral = {0};
        for (int point = 0; point < n_points; point++) {
            int at = point * n_rows + row;
            Reals value = AT(Reals, table + at) * scale;
            integral += value * FF_NAME(gain)(edge, point, state);
            if (addend) value += AT(Reals, addend + at);
            if (sum) AT(Reals, sum + at) = value;
        }
        AT(Reals, credits + row) += integral * state;
    }
}

/* Add the edge's gain, without the points' weights, to the ratios that its column had before. */
FF_TARGET static void FF_NAME(add_gains)(const FfEdge *edge, const double *over_weights, const double *earlier,
                                         double *ratios) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    for (int point = 0; point < n_points; point++) {
        Reals follow = EVERY(Reals, edge->follow_gain[point] * over_weights[point]);
        Reals stray = EVERY(Reals, edge->stray_gain[point] * over_weights[point]);
        for (int row = 0, at = point * n_rows; row < n_rows; row += REAL_LANES, at += REAL_LANES) {
            Reals state = AT(Reals, edge->states + row);
            AT(Reals, ratios + at) = AT(Reals, earlier + at) + state * CHOOSE(state > 0, follow, stray);
        }
    }
}

/* Add the integral of `scale` x `table` x the edge's gain x each pair's ratios to its credits from `offset` on. */
FF_TARGET static void FF_NAME(credit_pairs)(const FfEdge *edge, const double *table, double scale,
                                            const FfPair *pairs, int n_pairs, int64_t offset) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    Reals gained[FF_MAX_POINTS];
    for (int row = 0; row < n_rows; row += REAL_LANES) {
        Reals state = AT(Reals, edge->states + row), signed_scale = state * scale;
        for (int point = 0; point < n_points; point++)
            gained[point] = AT(Reals, table + point * n_rows + row) * signed_scale * FF_NAME(gain)(edge, point, state);
        for (int pair = 0; pair < n_pairs; pair++) {
            const double *ratios = pairs[pair].ratios + row;
            Reals integral = {0};
            for (int point = 0; point < n_points; point++) integral += gained[point] * AT(Reals, ratios + point * n_rows);
            AT(Reals, pairs[pair].credits + offset + row) += integral;
        }
    }
}
