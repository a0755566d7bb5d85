/* The few loops that vector instructions speed up, and the choice among them at run time.
 *
 * Every instruction set gives the same bits. Arrays of keys, label counts, rows and ranks are padded by
 * FF_PADDING entries, so a kernel may read a whole vector that starts inside one. */
#ifndef FASTFOREST_VECTOR_H
#define FASTFOREST_VECTOR_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "packing.h"
#include "presorted.h"
#include "random_lanes.h"
#include "random_nodes.h"
#include "screens.h"
#include "shapes.h"
#include "small_nodes.h"

#ifdef __GNUC__
#define FF_UNROLL _Pragma("GCC unroll 4")
#define FF_INLINE inline __attribute__((always_inline))
#else
#define FF_UNROLL
#define FF_INLINE inline
#endif

typedef struct { const uint32_t *totals; int n; const double *n_log_n; } FfClasses;

typedef struct {
    FfParts (*partition)(const int32_t *keys, int n, int32_t cut, uint32_t *rows, uint32_t *label_counts,
                         uint32_t *spare);
    int (*pick)(const int32_t *keys, int n, const FfBins *bins, uint32_t *picked);
    void (*sum_left_labels)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut, uint32_t *sums);
    int (*pick_side)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut, int right, uint32_t *picked);
    FfMoment (*sum_left_moments)(int32_t *keys, const FfMoment *moments, int n, int32_t cut);
    void (*find_ranges)(FfRandomLanes *lanes);
    void (*cut_moments)(FfRandomLanes *lanes, const FfMoment *moments, const uint32_t *label_counts, FfMoment total,
                        double ridge);
    void (*cut_classes)(FfRandomLanes *lanes, const uint32_t *label_counts, const uint32_t *totals, int n_classes,
                        double weight);
    FfSpan (*find_span)(int32_t *keys, int n);
    void (*pair_two_classes)(const int32_t *keys, const uint32_t *label_counts, int n, FfCuts *cuts);
    void (*pair_classes)(const int32_t *keys, const uint32_t *label_counts, int n, const FfClasses *classes,
                         FfCuts *cuts);
    void (*pair_moments)(const int32_t *keys, const FfMoment *moments, int n, FfCuts *cuts);
    void (*count_labels)(const int32_t *keys, const uint32_t *label_counts, int n, FfSpan span, const FfClasses *classes,
                         int32_t *cells, FfCuts *cuts);
    void (*bin_labels)(const int32_t *keys, const uint32_t *label_counts, int n, double weight, FfBins *bins, FfCuts *cuts);
    void (*bin_moments)(const int32_t *keys, const FfMoment *moments, int n, FfBins *bins, FfCuts *cuts);
    int (*mark_promising_bins)(FfBins *bins, FfMoment total, double ridge, const double *lightest, double floor);
    void (*across_moments)(FfFeatureLanes *lanes, const FfMoment *moments, FfMoment total, double ridge,
                           const double *n_log_n);
    void (*across_classes)(FfFeatureLanes *lanes, const uint32_t *label_counts, const FfClasses *classes, double weight);
    void (*scan_lanes)(const FfLaneScan *scan, const FfLaneLimits *limits, double *scores, double *cuts);
    double (*score_sums)(FfCuts *cuts, FfMoment total, double ridge);
    double (*score_squares)(FfCuts *cuts, double weight);
    int32_t (*lowest_key)(const FfCuts *cuts, double least_score);
    FfScreenKernels screen;
    int (*pick_cuts)(const FfCuts *cuts, double floor, uint32_t *picked);
    FfSmallKernels small_nodes;
} FfKernels;

static const int32_t lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#define FF_NAME(name) name##_portable
#define FF_TARGET
#define FF_BYTES 16
#include "lanes.h"

#ifdef FF_X86
#define FF_NAME(name) name##_avx2
#define FF_TARGET FF_AVX2
#define FF_BYTES 32
#include "lanes.h"

#define FF_AVX512 __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,popcnt,bmi2")))
#define FF_NAME(name) name##_avx512
#define FF_TARGET FF_AVX512
#define FF_BYTES 64
#include "lanes.h"
#endif

#include "pick.h"
#include "rows.h"
#include "small_rows.h"

#define FF_LANE_KERNELS(set)                                                                                     \
    sum_left_labels_##set, pick_side_##set, sum_left_moments_##set, find_ranges_##set, cut_moments_##set,        \
        cut_classes_##set, find_span_##set, pair_two_classes_##set, pair_classes_##set, pair_moments_##set,      \
        count_labels_##set, bin_labels_##set, bin_moments_##set, mark_promising_bins_##set, across_moments_##set, \
        across_classes_##set, scan_lanes_##set, score_sums_##set, score_squares_##set, lowest_key_##set,         \
        {screen_two_classes_##set, screen_many_classes_##set, list_screened_bins_##set}, pick_cuts_##set
#define FF_SMALL_KERNELS(part, set) {part, search_small_gini_##set, search_small_entropy_##set}

static const FfKernels ff_instruction_sets[] = {
    {partition_portable, pick_portable, FF_LANE_KERNELS(portable), FF_SMALL_KERNELS(part_small_portable, portable)},
#ifdef FF_X86
    {partition_avx2, pick_avx2, FF_LANE_KERNELS(avx2), FF_SMALL_KERNELS(part_small_avx2, avx2)},
    {partition_avx512, pick_avx2, FF_LANE_KERNELS(avx512), FF_SMALL_KERNELS(part_small_avx2, avx512)},
#endif
};

#define FF_RANDOM_KERNELS(set) {draw_thresholds_##set, score_random_two_##set, score_random_many_##set, part_random_##set}
static const FfRandomKernels ff_random_kernels[] = {
    FF_RANDOM_KERNELS(portable),
#ifdef FF_X86
    FF_RANDOM_KERNELS(avx2), FF_RANDOM_KERNELS(avx2),
#endif
};

static FfKernels ff_kernels;

static int ff_count_instruction_sets(void) {
#ifdef FF_X86
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2")) return 1;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                   __builtin_cpu_supports("bmi2")
               ? 3
               : 2;
#else
    return 1;
#endif
}

#endif
