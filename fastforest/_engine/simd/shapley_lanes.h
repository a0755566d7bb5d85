/* shapley.h includes this once for each instruction set. A compiler without vector types gets one lane. */

#define Reals FF_NAME(Reals)
#define Mask FF_NAME(Mask)

#ifdef __GNUC__
typedef double Reals __attribute__((vector_size(FF_BYTES), aligned(8), may_alias));
typedef int64_t Mask __attribute__((vector_size(FF_BYTES)));
#define CHOOSE(test, a, b) ((Reals)(((Mask)(test) & (Mask)(a)) | (~(Mask)(test) & (Mask)(b))))
#else
typedef double Reals;
typedef int Mask;
#define CHOOSE(test, a, b) ((test) ? (a) : (b))
#endif

#define LANES ((int)(sizeof(Reals) / sizeof(double)))
#define AT(pointer) (*(Reals *)(pointer))
#define EVERY(value) ((value) - (Reals){0})

/* Note whether each row follows the edge (1), first strays from its feature's tests here (-1) or neither (0),
 * and multiply its products by the factor for that. A negative branch is that of a fractional row. */
FF_TARGET static void FF_NAME(descend)(const FfEdge *edge, const double *above, double *below) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    const Reals zero = EVERY(0.0), one = EVERY(1.0), share = EVERY(edge->share), own = EVERY(edge->branch);
    for (int row = 0; row < n_rows; row += LANES) {
        Reals branch = AT(edge->branches + row);
        Mask is_live = (Mask)(AT(edge->earlier_states + row) > zero) & (Mask)(branch >= zero);
        Mask takes = (Mask)(branch == own);
        AT(edge->states + row) = CHOOSE(is_live, CHOOSE(takes, one, -one), zero);
        for (int point = 0; point < n_points; point++) {
            Reals factor = CHOOSE(takes, EVERY(edge->follow[point]), EVERY(edge->stray[point]));
            AT(below + point * n_rows + row) = AT(above + point * n_rows + row) * CHOOSE(is_live, factor, share);
        }
    }
}

/* Add the integral of `scale` x `table` x the edge's gain to each row's credit. Unless `sum` is NULL, it gets
 * `scale` x `table`, plus `addend` unless that is NULL. */
FF_TARGET static void FF_NAME(credit)(const FfEdge *edge, const double *table, double scale, double *credits,
                                      const double *addend, double *sum) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    const Reals zero = EVERY(0.0);
    for (int row = 0; row < n_rows; row += LANES) {
        Reals state = AT(edge->states + row), integral = zero;
        Mask follows = (Mask)(state > zero);
        for (int point = 0; point < n_points; point++) {
            int at = point * n_rows + row;
            Reals value = AT(table + at) * scale;
            integral += value * CHOOSE(follows, EVERY(edge->follow_gain[point]), EVERY(edge->stray_gain[point]));
            if (addend) value += AT(addend + at);
            if (sum) AT(sum + at) = value;
        }
        AT(credits + row) += integral * state;
    }
}

/* Add the edge's gain, without the points' weights, to the ratios that its column had before. */
FF_TARGET static void FF_NAME(add_gains)(const FfEdge *edge, const double *over_weights, const double *earlier,
                                         double *ratios) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    const Reals zero = EVERY(0.0);
    for (int point = 0; point < n_points; point++) {
        Reals follow = EVERY(edge->follow_gain[point] * over_weights[point]);
        Reals stray = EVERY(edge->stray_gain[point] * over_weights[point]);
        for (int row = 0, at = point * n_rows; row < n_rows; row += LANES, at += LANES) {
            Reals state = AT(edge->states + row);
            AT(ratios + at) = AT(earlier + at) + state * CHOOSE(state > zero, follow, stray);
        }
    }
}

/* Add the integral of `scale` x `table` x the edge's gain x each pair's ratios to its credits from `offset` on. */
FF_TARGET static void FF_NAME(credit_pairs)(const FfEdge *edge, const double *table, double scale,
                                            const FfPair *pairs, int n_pairs, int64_t offset) {
    const int n_rows = edge->n_rows, n_points = edge->n_points;
    const Reals zero = EVERY(0.0);
    Reals gained[FF_MAX_POINTS];
    for (int row = 0; row < n_rows; row += LANES) {
        Reals state = AT(edge->states + row), signed_scale = state * scale;
        Mask follows = (Mask)(state > zero);
        for (int point = 0; point < n_points; point++)
            gained[point] = AT(table + point * n_rows + row) * signed_scale *
                            CHOOSE(follows, EVERY(edge->follow_gain[point]), EVERY(edge->stray_gain[point]));
        for (int pair = 0; pair < n_pairs; pair++) {
            const double *ratios = pairs[pair].ratios + row;
            Reals integral = zero;
            for (int point = 0; point < n_points; point++) integral += gained[point] * AT(ratios + point * n_rows);
            AT(pairs[pair].credits + offset + row) += integral;
        }
    }
}

#undef Reals
#undef Mask
#undef CHOOSE
#undef LANES
#undef AT
#undef EVERY
#undef FF_NAME
#undef FF_TARGET
#undef FF_BYTES
