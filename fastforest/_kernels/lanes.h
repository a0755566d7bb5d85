/* Kernels with one candidate cut in each lane. vector.h includes this once per instruction set,
 * with FF_NAME, FF_TARGET and FF_BYTES set. A compiler without vector types gets one lane. */

#define Ints FF_NAME(Ints)
#define HalfInts FF_NAME(HalfInts)
#define Longs FF_NAME(Longs)
#define Reals FF_NAME(Reals)

#ifdef __GNUC__
typedef int32_t Ints __attribute__((vector_size(FF_BYTES), aligned(4), may_alias));
typedef int32_t HalfInts __attribute__((vector_size(FF_BYTES / 2), aligned(4), may_alias));
typedef int64_t Longs __attribute__((vector_size(FF_BYTES), aligned(8), may_alias));
typedef double Reals __attribute__((vector_size(FF_BYTES), aligned(8), may_alias));
#define INT_IF(test, value) ((test) & (value))
#define REAL_IF(test, value) ((Reals)((Longs)(test) & (Longs)(value)))
#define CHOOSE(test, a, b) ((Reals)(((Longs)(test) & (Longs)(a)) | (~(Longs)(test) & (Longs)(b))))
#define TO_REALS(ints) __builtin_convertvector(ints, Reals)
#else
typedef int32_t Ints, HalfInts;
typedef double Reals;
#define INT_IF(test, value) ((test) ? (value) : 0)
#define REAL_IF(test, value) ((test) ? (value) : 0.0)
#define CHOOSE(test, a, b) ((test) ? (a) : (b))
#define TO_REALS(ints) ((double)(ints))
#endif

#define INT_LANES ((int)(sizeof(Ints) / sizeof(int32_t)))
#define REAL_LANES ((int)(sizeof(Reals) / sizeof(double)))
#define AT(Type, pointer) (*(Type *)(pointer))
#define EVERY(Type, value) ((value) - (Type){0})

/* Each cut's left weight and signed sum (class 1 less class 0). The node must weigh under 2^15. */
FF_TARGET static void FF_NAME(pair_two_classes)(const int32_t *keys, const uint32_t *votes, int n,
                                                FfCuts *cuts) {
    for (int c = 0; c < cuts->n; c += INT_LANES) {
        Ints cut = AT(Ints, cuts->key + c), both = {0};
        for (int i = 0; i < n; i++) both += INT_IF(keys[i] <= cut, (int32_t)votes[i]);
        int32_t weight[INT_LANES], sum[INT_LANES];
        AT(Ints, weight) = both & 0xffff;
        AT(Ints, sum) = 2 * (both >> 16) - (both & 0xffff);
        for (int lane = 0; lane < INT_LANES; lane += REAL_LANES) {
            AT(Reals, cuts->weight + c + lane) = TO_REALS(AT(HalfInts, weight + lane));
            AT(Reals, cuts->left + c + lane) = TO_REALS(AT(HalfInts, sum + lane));
        }
    }
}

/* Each cut's left weight and each side's sum of squared class counts, under the same limit. */
FF_TARGET static void FF_NAME(pair_classes)(const int32_t *keys, const uint32_t *votes, int n,
                                            const uint32_t *totals, int n_classes, FfCuts *cuts) {
    int32_t room[(FF_MAX_PAIRED_CLASSES + 1) * INT_LANES];
    Ints *counts = (Ints *)(((uintptr_t)room + sizeof(Ints) - 1) / sizeof(Ints) * sizeof(Ints));
    for (int c = 0; c < cuts->n; c += INT_LANES) {
        Ints cut = AT(Ints, cuts->key + c), weights = {0}, lefts = {0}, rights = {0};
        for (int k = 0; k < n_classes; k++) counts[k] = weights;
        for (int i = 0; i < n; i++)
            counts[votes[i] >> 16] += INT_IF(keys[i] <= cut, (int32_t)(votes[i] & 0xffff));
        for (int k = 0; k < n_classes; k++) {
            Ints rest = (int32_t)totals[k] - counts[k];
            weights += counts[k];
            lefts += counts[k] * counts[k];
            rights += rest * rest;
        }
        int32_t weight[INT_LANES], left[INT_LANES], right[INT_LANES];
        AT(Ints, weight) = weights;
        AT(Ints, left) = lefts;
        AT(Ints, right) = rights;
        for (int lane = 0; lane < INT_LANES; lane += REAL_LANES) {
            AT(Reals, cuts->weight + c + lane) = TO_REALS(AT(HalfInts, weight + lane));
            AT(Reals, cuts->left + c + lane) = TO_REALS(AT(HalfInts, left + lane));
            AT(Reals, cuts->right + c + lane) = TO_REALS(AT(HalfInts, right + lane));
        }
    }
}

/* Each cut's left weight and sum. Two vectors at a time hide the latency of the additions. */
FF_TARGET static void FF_NAME(pair_moments)(const int32_t *keys, const FfMoment *moments, int n,
                                            FfCuts *cuts) {
    for (int c = 0; c < cuts->n; c += 2 * REAL_LANES) {
        Reals cut = TO_REALS(AT(HalfInts, cuts->key + c)), weight = {0}, sum = {0};
        Reals next_cut = TO_REALS(AT(HalfInts, cuts->key + c + REAL_LANES)), next_weight = {0},
              next_sum = {0};
        for (int i = 0; i < n; i++) {
            Reals key = EVERY(Reals, (double)keys[i]);
            Reals row_weight = EVERY(Reals, moments[i].weight), row_sum = EVERY(Reals, moments[i].sum);
            weight += REAL_IF(key <= cut, row_weight);
            sum += REAL_IF(key <= cut, row_sum);
            next_weight += REAL_IF(key <= next_cut, row_weight);
            next_sum += REAL_IF(key <= next_cut, row_sum);
        }
        AT(Reals, cuts->weight + c) = weight;
        AT(Reals, cuts->left + c) = sum;
        AT(Reals, cuts->weight + c + REAL_LANES) = next_weight;
        AT(Reals, cuts->left + c + REAL_LANES) = next_sum;
    }
}

/* Store left/left weight + right/right weight for one vector of cuts, or -1 where there is no cut. */
FF_TARGET static inline Reals FF_NAME(score_lanes)(FfCuts *cuts, int c, Reals left, Reals right,
                                                   double weight, double ridge) {
    static const double lane_numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    Reals left_weight = AT(Reals, cuts->weight + c), right_weight = weight - left_weight;
    /* Cancellation can leave nothing of a very light right side. */
    Reals least = EVERY(Reals, weight * DBL_EPSILON), none = EVERY(Reals, -1.0);
    right_weight = CHOOSE(right_weight > least, right_weight, least) + ridge;
    left_weight += ridge;
    Reals score = (left * right_weight + right * left_weight) / (left_weight * right_weight);
    score = CHOOSE(TO_REALS(AT(HalfInts, cuts->key + c)) < (double)cuts->end_key, score, none);
    score = CHOOSE(AT(Reals, lane_numbers) < (double)(cuts->n - c), score, none);
    AT(Reals, cuts->score + c) = score;
    return score;
}

FF_TARGET static inline double FF_NAME(greatest)(Reals values) {
    double lanes[REAL_LANES];
    AT(Reals, lanes) = values;
    for (int half = REAL_LANES / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lanes[lane] = lanes[lane] > lanes[lane + half] ? lanes[lane] : lanes[lane + half];
    return lanes[0];
}

FF_TARGET static double FF_NAME(score_sums)(FfCuts *cuts, FfMoment total, double ridge) {
    Reals best = EVERY(Reals, -1.0);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals left = AT(Reals, cuts->left + c), right = total.sum - left;
        Reals score = FF_NAME(score_lanes)(cuts, c, left * left, right * right, total.weight, ridge);
        best = CHOOSE(score > best, score, best);
    }
    return FF_NAME(greatest)(best);
}

FF_TARGET static double FF_NAME(score_squares)(FfCuts *cuts, double weight) {
    Reals best = EVERY(Reals, -1.0);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals score =
            FF_NAME(score_lanes)(cuts, c, AT(Reals, cuts->left + c), AT(Reals, cuts->right + c), weight, 0);
        best = CHOOSE(score > best, score, best);
    }
    return FF_NAME(greatest)(best);
}

/* The lowest key among the cuts that score at least `least_score`, which is not negative. */
FF_TARGET static int32_t FF_NAME(lowest_key)(const FfCuts *cuts, double least_score) {
    Reals best = EVERY(Reals, -(double)INT32_MAX);
    for (int c = 0; c < cuts->n; c += REAL_LANES) {
        Reals negated = -TO_REALS(AT(HalfInts, cuts->key + c));
        negated = CHOOSE(AT(Reals, cuts->score + c) >= least_score, negated, best);
        best = CHOOSE(negated > best, negated, best);
    }
    return (int32_t)-FF_NAME(greatest)(best);
}

#undef Ints
#undef HalfInts
#undef Longs
#undef Reals
#undef INT_IF
#undef REAL_IF
#undef CHOOSE
#undef TO_REALS
#undef INT_LANES
#undef REAL_LANES
#undef AT
#undef EVERY
#undef FF_NAME
#undef FF_TARGET
#undef FF_BYTES
