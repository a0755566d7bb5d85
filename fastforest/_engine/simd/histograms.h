/* The loops of histogram boosting. The compiler vectorises them, once for each instruction set, and since no
 * sum of floats is reordered, all give the same bits. */
#ifndef FASTFOREST_HISTOGRAMS_H
#define FASTFOREST_HISTOGRAMS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "packing.h"
#include "scalar.h"

/* Sums over some rows. `rest` has their count in its high bits, and their Hessians below it. */
typedef struct { int64_t gradient, rest; } FfBin;

/* How a node's cuts are scored, in the units of its bins. */
typedef struct {
    FfBin total;
    int64_t hessian_mask;
    double ridge, l1, least_value, greatest_value;
    int direction; /* of a monotonic constraint */
    int is_plain;  /* there is no L1, and no limit on values */
} FfCutRule;

#ifdef __GNUC__
#define FF_LOOP static inline __attribute__((always_inline))
typedef int64_t FfBinLanes __attribute__((vector_size(16), aligned(8), may_alias));
#define ff_add_bin(bin, other) (*(FfBinLanes *)(bin) += *(const FfBinLanes *)(other))
#else
#define FF_LOOP static inline
#define ff_add_bin(bin, other) ((bin)->gradient += (other)->gradient, (bin)->rest += (other)->rest)
#endif

/* Compile a function once for each instruction set. `ff_name` lists the copies, by the number of their set. */
#ifdef FF_X86
#define FF_KERNEL(result, name, parameters, ...)                                                   \
    static result name##_portable parameters __VA_ARGS__                                           \
    __attribute__((target("avx2"))) static result name##_avx2 parameters __VA_ARGS__               \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl")))                                  \
    static result name##_avx512 parameters __VA_ARGS__                                             \
    static result(*const ff_##name[]) parameters = {name##_portable, name##_avx2, name##_avx512};
#else
#define FF_KERNEL(result, name, parameters, ...)                                                   \
    static result name##_portable parameters __VA_ARGS__                                           \
    static result(*const ff_##name[]) parameters = {name##_portable};
#endif

/* Added to this, a number under 2^51 is rounded and is the float's low bits. AVX2 has no such conversion. */
#define FF_ROUNDER 6755399441055744.0
FF_LOOP int64_t bits_of(double value) { int64_t bits; memcpy(&bits, &value, 8); return bits; }
FF_LOOP int32_t high_of(double value) { return (int32_t)((uint64_t)bits_of(value) >> 32); }
FF_LOOP double of_bits(int64_t bits) { double value; memcpy(&value, &bits, 8); return value; }
FF_LOOP double to_real(int64_t whole) { return of_bits(whole + bits_of(FF_ROUNDER)) - FF_ROUNDER; }
FF_LOOP int64_t to_whole(double real) { return bits_of(real + FF_ROUNDER) - bits_of(FF_ROUNDER); }
/* A comparison of floats might trap, which keeps a compiler from turning `?:` into vector code. */
FF_LOOP double choose(int test, double a, double b) {
    return of_bits(bits_of(b) ^ ((bits_of(a) ^ bits_of(b)) & -(int64_t)test));
}
FF_LOOP double at_least(double value, double least) { return choose(value > least, value, least); }
FF_LOOP double at_most(double value, double most) { return choose(value < most, value, most); }

/* Newton's step, less the L1 penalty and within the node's limits. */
FF_LOOP double ff_step(double gradient, double hessian, const FfCutRule *rule) {
    double step = copysign(at_least(fabs(gradient) - rule->l1, 0), gradient) / (hessian + rule->ridge);
    return at_most(at_least(step, rule->least_value), rule->greatest_value);
}

/* The fall in the loss along a step, to first order. For Newton's own, that is G² / (H + ridge). The second
 * order would credit a clipped step with more, and under constraints that predicts worse. */
FF_LOOP double ff_fall(double gradient, double step, const FfCutRule *rule) {
    return step * gradient - rule->l1 * fabs(step);
}

/* Write the gain over `floor` of the cut after each of some running sums, with `start` on the left too, and
 * return the best, or 0. Gains are compared as integers, which a compiler will do in vectors. */
FF_LOOP double score_cuts(const FfBin *restrict sums, int n, FfBin start, const FfCutRule *given,
                          double floor, double *restrict gains, int is_plain) {
    const FfCutRule rule = *given;
    double total_g = to_real(rule.total.gradient), total_h = to_real(rule.total.rest & rule.hessian_mask);
    double sign = rule.direction;
    for (int b = 0; b < n; b++) {
        double left_g = to_real(sums[b].gradient + start.gradient), right_g = total_g - left_g;
        double left_h = to_real((sums[b].rest + start.rest) & rule.hessian_mask), right_h = total_h - left_h;
        if (is_plain) {
            left_h += rule.ridge, right_h += rule.ridge;
            gains[b] = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h) - floor;
        } else {
            double left = ff_step(left_g, left_h, &rule), right = ff_step(right_g, right_h, &rule);
            double score = ff_fall(left_g, left, &rule) + ff_fall(right_g, right, &rule);
            gains[b] = choose((right - left) * sign < 0, 0, score - floor);
        }
    }
    /* The high halves settle nearly every comparison, and AVX2 has a maximum only for those. */
    int32_t high = 0;
    uint32_t low = 0;
    for (int b = 0; b < n; b++) high = high_of(gains[b]) > high ? high_of(gains[b]) : high;
    for (int b = 0; b < n; b++) {
        uint32_t own = (uint32_t)bits_of(gains[b]) & -(uint32_t)(high_of(gains[b]) == high);
        low = own > low ? own : low;
    }
    return of_bits((int64_t)high << 32 | low);
}

/* Constant arguments give each case a loop of its own, with no test inside. */
FF_KERNEL(double, score_cuts,
          (const FfBin *sums, int n, FfBin start, const FfCutRule *rule, double floor, double *gains), {
    if (rule->is_plain) return score_cuts(sums, n, start, rule, floor, gains, 1);
    return score_cuts(sums, n, start, rule, floor, gains, 0);
})

FF_KERNEL(void, subtract_bins, (FfBin *restrict bins, const FfBin *restrict taken, size_t n), {
    for (size_t b = 0; b < n; b++) bins[b].gradient -= taken[b].gradient, bins[b].rest -= taken[b].rest;
})

/* A row's Hessian is raised to this, so that a certain prediction still has some weight. */
#define FF_LEAST_HESSIAN 1e-16
/* Until it is rounded, a row's entry holds two floats: its residual and its Hessian. */
#define FF_ROW_SUMS(i)                                                                             \
    double weight = weights ? weights[i] : 1, gradient = weight * of_bits(entries[i].gradient);    \
    double hessian = is_curved ? weight * at_least(of_bits(entries[i].rest), FF_LEAST_HESSIAN) : weight

/* Add up the sizes of the gradients, and the Hessians, in eight lanes. */
FF_LOOP void add_sizes(int is_curved, const double *weights, const FfBin *entries, size_t n, double *sizes) {
    double lanes[2][8] = {{0}};
    size_t i = 0;
    for (; i + 8 <= n; i += 8)
        for (size_t lane = 0; lane < 8; lane++) {
            FF_ROW_SUMS(i + lane);
            lanes[0][lane] += fabs(gradient), lanes[1][lane] += hessian;
        }
    for (; i < n; i++) {
        FF_ROW_SUMS(i);
        lanes[0][0] += fabs(gradient), lanes[1][0] += hessian;
    }
    for (size_t lane = 0; lane < 8; lane++) sizes[0] += lanes[0][lane], sizes[1] += lanes[1][lane];
}

/* Round each row's entry to a bin of its own, and return their sum. No Hessian is rounded to nothing. */
FF_LOOP FfBin quantize(int is_curved, const double *restrict weights, FfBin *restrict entries, size_t n,
                       const double *scales, int64_t one_row) {
    int64_t gradients = 0, rests = 0;
    double gradient_scale = scales[0], hessian_scale = scales[1];
    for (size_t i = 0; i < n; i++) {
        FF_ROW_SUMS(i);
        gradients += entries[i].gradient = to_whole(gradient * gradient_scale);
        rests += entries[i].rest = to_whole(at_least(hessian * hessian_scale, 1)) + one_row;
    }
    return (FfBin){gradients, rests};
}

/* Give the curved and the weighted cases loops of their own, with no test inside. */
#define FF_WITH_ABSENT(loop, ...)                                                                  \
    (is_curved ? (weights ? loop(1, weights, __VA_ARGS__) : loop(1, NULL, __VA_ARGS__))            \
               : (weights ? loop(0, weights, __VA_ARGS__) : loop(0, NULL, __VA_ARGS__)))
FF_KERNEL(void, add_sizes,
          (int is_curved, const double *weights, const FfBin *entries, size_t n, double *sizes), {
    FF_WITH_ABSENT(add_sizes, entries, n, sizes);
})
FF_KERNEL(FfBin, quantize, (int is_curved, const double *weights, FfBin *entries, size_t n,
                            const double *scales, int64_t one_row), {
    return FF_WITH_ABSENT(quantize, entries, n, scales, one_row);
})

/* The exponential of a number that is at most 0, to two units in the last place. */
FF_LOOP double exponential(double x) {
    x = at_least(x, -708);
    double shifted = x * 1.4426950408889634 + FF_ROUNDER, doublings = shifted - FF_ROUNDER;
    double r = x - doublings * 0.693147180369123816490 - doublings * 1.90821492927058770002e-10;
    /* Taylor's series in Estrin's order, whose terms need not wait for each other. */
    double r2 = r * r, r4 = r2 * r2;
    double low = 1 / 2. + r * (1 / 6.) + r2 * (1 / 24. + r * (1 / 120.));
    double middle = 1 / 720. + r * (1 / 5040.) + r2 * (1 / 40320. + r * (1 / 362880.));
    double high = 1 / 3628800. + r * (1 / 39916800.) + r2 * (1 / 479001600.);
    double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * of_bits((int64_t)((uint64_t)(bits_of(shifted) + 1023) << 52));
}

FF_KERNEL(void, exponentiate, (double *values, size_t n), {
    for (size_t i = 0; i < n; i++) values[i] = exponential(values[i]);
})

/* The log loss of two classes is log(1 + tail), plus a wrong score's size. */
FF_KERNEL(void, logistic, (const double *scores, const double *labels, size_t n, double *restrict pairs,
                           double *restrict tails, double *restrict wrongs), {
    for (size_t i = 0; i < n; i++) {
        double sign = 2 * labels[i] - 1, margin = sign * scores[i], tail = exponential(-fabs(margin));
        double likelier = 1 / (1 + tail);
        pairs[2 * i] = sign * likelier * choose(margin < 0, 1, tail);
        pairs[2 * i + 1] = tail * likelier * likelier;
        tails[i] = tail, wrongs[i] = at_least(-margin, 0);
    }
})

/* Add rows to the bins of `width` features. A key is twice its bin's place, which addressing scales by 8. */
enum { FF_MAX_FILLED = 16, FF_ROWS_AHEAD = 64 };
FF_LOOP void fill_width(FfBin *restrict bins, const uint16_t *restrict keys, size_t pitch,
                        const FfBin *restrict entries, const uint32_t *restrict rows, size_t n, int width) {
    for (size_t i = 0; i < n; i++) {
        size_t ahead = rows[i + FF_ROWS_AHEAD];
        ff_prefetch(entries + ahead);
        ff_prefetch(keys + ahead * pitch), ff_prefetch(keys + ahead * pitch + width - 1);
        const uint16_t *own = keys + rows[i] * pitch;
        const FfBin entry = entries[rows[i]];
        for (int f = 0; f < width; f++) ff_add_bin((FfBin *)((int64_t *)bins + own[f]), &entry);
    }
}

#define FF_FILL(width) case width: fill_width(bins, keys, pitch, entries, rows, n, width); break;
FF_KERNEL(void, fill_bins, (FfBin *bins, const uint16_t *keys, size_t pitch, const FfBin *entries,
                            const uint32_t *rows, size_t n, int width), {
    switch (width) {
        FF_FILL(1) FF_FILL(2) FF_FILL(3) FF_FILL(4) FF_FILL(5) FF_FILL(6) FF_FILL(7) FF_FILL(8)
        FF_FILL(9) FF_FILL(10) FF_FILL(11) FF_FILL(12) FF_FILL(13) FF_FILL(14) FF_FILL(15) FF_FILL(16)
    }
})

/* Keep in place the rows whose keys' sides are 0, list the others in `spare`, and return their number. */
FF_LOOP size_t partition_from(size_t i, size_t n_right, uint32_t *rows, uint32_t *spare, size_t n,
                         const uint8_t *keys, const uint8_t *sides) {
    for (; i < n; i++) {
        uint32_t row = rows[i];
        rows[i - n_right] = spare[n_right] = row;
        n_right += sides[keys[row]];
    }
    return n_right;
}

static size_t partition_rows_portable(uint32_t *rows, uint32_t *spare, size_t n, const uint8_t *keys,
                                 const uint8_t *sides) {
    return partition_from(0, 0, rows, spare, n, keys, sides);
}

#ifdef FF_X86
FF_AVX2 static size_t partition_rows_avx2(uint32_t *rows, uint32_t *spare, size_t n, const uint8_t *keys,
                                     const uint8_t *sides) {
    size_t i = 0, n_right = 0;
    for (; i + 8 <= n; i += 8) {
        unsigned right = 0;
        for (int lane = 7; lane >= 0; lane--) right = 2 * right + sides[keys[rows[i + lane]]];
        __m256i own = _mm256_loadu_si256((const __m256i *)(rows + i));
        store_lanes(rows + i - n_right, own, right ^ 255);
        store_lanes(spare + n_right, own, right);
        n_right += __builtin_popcount(right);
    }
    return partition_from(i, n_right, rows, spare, n, keys, sides);
}
#endif

static size_t (*const ff_partition_rows[])(uint32_t *, uint32_t *, size_t, const uint8_t *, const uint8_t *) = {
    partition_rows_portable,
#ifdef FF_X86
    partition_rows_avx2, partition_rows_avx2,
#endif
};

#endif
