/* The few loops that vector instructions speed up, and the choice among them at run time.
 *
 * Every instruction set gives the same bits. Arrays of keys, label counts, rows and ranks are padded by
 * FF_PADDING entries, so a kernel may read a whole vector that starts inside one. */
#ifndef FASTFOREST_VECTOR_H
#define FASTFOREST_VECTOR_H

#include <float.h>
#include <math.h>

#include "kernels.h"
#include "packing.h"

static const int32_t lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#include "partitions.h"

#define FF_NAME(name) name##_portable
#define FF_TARGET
#define FF_BYTES 16
#include "lanes.h"

#ifdef FF_X86
#define FF_NAME(name) name##_avx2
#define FF_TARGET FF_AVX2
#define FF_BYTES 32
#include "lanes.h"

#define FF_NAME(name) name##_avx512
#define FF_TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,popcnt,bmi2")))
#define FF_BYTES 64
#include "lanes.h"
#endif

/* These have nothing to gain from AVX-512. */
#define partition_avx512 partition_avx2
#define pick_avx512 pick_avx2
#define partition_small_avx512 partition_small_avx2
#define draw_thresholds_avx512 draw_thresholds_avx2
#define score_random_two_avx512 score_random_two_avx2
#define score_random_many_avx512 score_random_many_avx2
#define score_random_moments_avx512 score_random_moments_avx2
#define partition_random_avx512 partition_random_avx2

#define FF_KERNELS(set) \
    partition_##set, pick_##set, sum_left_labels_##set, pick_side_##set, sum_left_moments_##set, find_ranges_##set, \
    cut_moments_##set, cut_classes_##set, sort_short_##set, find_span_##set, pair_two_classes_##set, \
    pair_classes_##set, pair_moments_##set, pair_slots_##set, count_labels_##set, bin_labels_##set, \
    bin_moments_##set, mark_promising_bins_##set, across_moments_##set, scan_lanes_##set, score_sums_##set, \
    score_squares_##set, lowest_key_##set, pick_cuts_##set, screen_two_classes_##set, screen_many_classes_##set, \
    list_screened_bins_##set, partition_small_##set, search_small_gini_##set, search_small_entropy_##set, \
    draw_thresholds_##set, score_random_two_##set, score_random_many_##set, score_random_moments_##set, \
    partition_random_##set, descend_edge_##set, credit_edge_##set, add_gains_##set, credit_pairs_##set

static const FfKernels ff_kernels_by_set[] = {
    {FF_KERNELS(portable)},
#ifdef FF_X86
    {FF_KERNELS(avx2)}, {FF_KERNELS(avx512)},
#endif
};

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
