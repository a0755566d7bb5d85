/* The kernels of the split search, and what they read and write. kernels.pxd says what it all means. */
#ifndef FASTFOREST_KERNELS_H
#define FASTFOREST_KERNELS_H

#include "scalar.h"
#include "shapes.h"

#define FF_SCREEN_BINS (FF_MAX_CUTS + FF_PADDING)
#define FF_SCREENED_TOGETHER 4
#define FF_MAX_POINTS 16

/* Into the L2 cache, which can wait for more lines at once than the L1. */
#ifdef __GNUC__
#define FF_FETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define FF_FETCH(address) ((void)(address))
#endif

/* Half of a cell. */
#ifdef __GNUC__
typedef uint16_t FfCount __attribute__((may_alias));
#else
typedef uint16_t FfCount;
#endif

typedef struct {
    int32_t lefts[FF_SCREEN_BINS], left_squares[FF_SCREEN_BINS], right_squares[FF_SCREEN_BINS];
    float bounds[FF_SCREEN_BINS];
    const void *ranks, *next_ranks;
    int rank_bytes, offset, shift, n_bins;
    float reached, bound;
    int is_constant, has_missing;
} FfScreen;

typedef struct {
    const uint32_t *rows, *label_counts, *class_totals;
    int n_rows, n_classes, weight, ones, safe_weight;
    void *cells;
} FfScreenedNode;

#define FF_MAX_SMALL_ROWS 64
#define FF_MAX_SMALL_WEIGHT 255
#define FF_MAX_KEY_LISTS 16
#define FF_UNITS_PER_BIT (1 << 20) /* n log n then fits 31 bits, up to FF_MAX_SMALL_WEIGHT */

#define FF_ONE_ROW 0x100u
#define FF_WEIGHT_IN(tally) ((tally) & 0xff)
#define FF_ROWS_IN(tally) ((tally) >> 8 & 0xff)
#define FF_HIGH_HALF(tally) ((tally) >> 16)

typedef struct { uint32_t rows[FF_MAX_SMALL_ROWS + FF_PADDING], tallies[FF_MAX_SMALL_ROWS + FF_PADDING]; } FfSmallRows;

typedef struct {
    int32_t keys[FF_MAX_KEY_LISTS][FF_MAX_SMALL_ROWS];
    uint32_t lefts[FF_MAX_KEY_LISTS][FF_MAX_SMALL_ROWS];
    int32_t scores[FF_MAX_KEY_LISTS][FF_MAX_SMALL_ROWS];
    int32_t class_ends[FF_MAX_SMALL_ROWS], class_weights[FF_MAX_SMALL_ROWS];
    FfSmallRows *own;
    const double *n_log_n;
    const int32_t *fixed_n_log_n;
    uint32_t total;
    int n_classes, squares, n_lists, min_rows;
} FfSmallNode;

typedef struct { double score; int list, place, is_perfect; } FfSmallCut;

#define FF_LANE_STRIDE(n_lanes) ((n_lanes) <= FF_FEATURE_LANES / 2 ? FF_FEATURE_LANES / 2 : FF_FEATURE_LANES)
#define FF_CLASS_ONE 67108864.0 /* 2^26 */

typedef struct {
    double share[FF_FEATURE_LANES], low[FF_FEATURE_LANES], high[FF_FEATURE_LANES], threshold[FF_FEATURE_LANES];
    double left[FF_FEATURE_LANES], score[FF_FEATURE_LANES];
    const double *columns[FF_FEATURE_LANES], *tallies;
    uint32_t *rows;
    uint8_t *sides;
    double *values;
    FfTotals total;
    double class_weight, squares;
    int n_rows, n_lanes, n_present;
} FfRandomNode;

#define FF_MAX_PRESORTED_OUTPUTS 32

/* An entry has a key in its high 16 bits, and twice its row's number in the low 16. Doubled, the
 * number reaches a moment by a scale that an address may have. */
typedef struct { int32_t lanes[FF_FEATURE_LANES]; } FfEntries;
#define FF_ENTRY(key, number) ((int32_t)(key) << 16 | 2 * (int32_t)(number))
#define FF_OF_ROW(Type, array, entry) ((const Type *)((const char *)(array) + (uint16_t)(entry) * (sizeof(Type) / 2)))

typedef struct {
    double weight[FF_FEATURE_LANES], first_cut[FF_FEATURE_LANES], last_cut[FF_FEATURE_LANES], min_weight;
    double sums[FF_MAX_PRESORTED_OUTPUTS][FF_FEATURE_LANES];
} FfLaneLimits;

typedef struct {
    const FfEntries *entries;
    const FfMoment *moments;
    const double *sums;
    FfTotals total;
    double tolerance, signs[FF_FEATURE_LANES], centre, least_value, greatest_value, value_tolerance;
    int n_rows, n_lanes, n_outputs, output_step, has_signs;
} FfLaneScan;

/* Four lanes' cursors fit the registers. */
static inline void ff_partition_lanes(const FfEntries *entries, int n_rows, int n_left, const uint16_t *sides, int first,
                                 int n_lanes, FfEntries *partitioned) {
    size_t left[4] = {0}, end = (size_t)n_left * sizeof(FfEntries);
    for (const FfEntries *row = entries; row < entries + n_rows; row++, end += sizeof(FfEntries))
        for (int lane = 0; lane < n_lanes; lane++) {
            int32_t entry = row->lanes[first + lane];
            size_t step = *FF_OF_ROW(uint16_t, sides, entry), to = end - left[lane];
#if defined(__GNUC__) && defined(__x86_64__)
            /* Left to itself, the compiler branches on the side, which cannot be predicted. */
            __asm__("test %1, %1; cmovne %2, %0" : "+r"(to) : "r"(step), "r"(left[lane]) : "cc");
#else
            to ^= (to ^ left[lane]) & (0 - step / sizeof(FfEntries));
#endif
            ((FfEntries *)((char *)partitioned + to))->lanes[first + lane] = entry;
            left[lane] += step;
        }
}

/* Copy each lane's entries with those that go left first. Each side stays in order. */
static inline void ff_partition_entries(const FfEntries *entries, int n_rows, int n_left, const uint16_t *sides, int n_lanes,
                                   FfEntries *partitioned) {
    for (int first = 0; first < n_lanes; first += 4)
        switch (n_lanes - first) {
        case 1: ff_partition_lanes(entries, n_rows, n_left, sides, first, 1, partitioned); break;
        case 2: ff_partition_lanes(entries, n_rows, n_left, sides, first, 2, partitioned); break;
        case 3: ff_partition_lanes(entries, n_rows, n_left, sides, first, 3, partitioned); break;
        default: ff_partition_lanes(entries, n_rows, n_left, sides, first, 4, partitioned);
        }
}

typedef struct { const double *weights; const uint32_t *slots; const double *amounts, *totals; int n_outputs, n; } FfSlots;
typedef struct { const uint32_t *totals; int n; const double *n_log_n; } FfClasses;

typedef struct {
    int n_points, n_rows;
    double branch, share;
    const double *branches, *earlier_states;
    double *states;
    double follow[FF_MAX_POINTS], stray[FF_MAX_POINTS], follow_gain[FF_MAX_POINTS], stray_gain[FF_MAX_POINTS];
} FfEdge;
typedef struct { const double *ratios; double *credits; } FfPair;

typedef struct {
    FfParts (*partition)(const int32_t *keys, int n, int32_t cut, uint32_t *rows, uint32_t *label_counts,
                         uint32_t *spare);
    int (*pick)(const int32_t *keys, int n, const FfBins *bins, uint32_t *picked);
    void (*sum_left_labels)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut, uint32_t *sums);
    int (*pick_side)(int32_t *keys, const uint32_t *label_counts, int n, int32_t cut, int right, uint32_t *picked);
    FfMoment (*sum_left_moments)(int32_t *keys, const FfMoment *moments, int n, int32_t cut);
    void (*find_ranges)(FfFeatureLanes *lanes);
    void (*cut_moments)(FfFeatureLanes *lanes, const FfMoment *moments, FfTotals total);
    void (*cut_classes)(FfFeatureLanes *lanes, const uint32_t *label_counts, const uint32_t *totals, int n_classes,
                        double weight);
    int (*sort_short)(const uint64_t *items, int n, uint64_t *sorted);
    FfSpan (*find_span)(int32_t *keys, int n);
    void (*pair_two_classes)(const int32_t *keys, const uint32_t *label_counts, int n, FfCuts *cuts);
    void (*pair_classes)(const int32_t *keys, const uint32_t *label_counts, int n, const FfClasses *classes,
                         FfCuts *cuts);
    void (*pair_moments)(const int32_t *keys, const FfMoment *moments, int n, FfCuts *cuts);
    void (*pair_slots)(const int32_t *keys, int n, const FfSlots *slots, FfCuts *cuts);
    void (*count_labels)(const int32_t *keys, const uint32_t *label_counts, int n, FfSpan span, const FfClasses *classes,
                         int32_t *cells, FfCuts *cuts);
    void (*bin_labels)(const int32_t *keys, const uint32_t *label_counts, int n, double weight, FfBins *bins, FfCuts *cuts);
    void (*bin_moments)(const int32_t *keys, const FfMoment *moments, int n, FfBins *bins, FfCuts *cuts);
    int (*mark_promising_bins)(FfBins *bins, FfTotals total, const double *lightest, double floor);
    void (*across_moments)(FfFeatureLanes *lanes, const FfMoment *moments, FfTotals total, double tolerance);
    void (*scan_lanes)(const FfLaneScan *scan, const FfLaneLimits *limits, double *scores, double *cuts);
    double (*score_sums)(FfCuts *cuts, FfTotals total);
    double (*score_squares)(FfCuts *cuts, double weight);
    int32_t (*lowest_key)(const FfCuts *cuts, double least_score);
    int (*pick_cuts)(const FfCuts *cuts, double floor, uint32_t *picked);
    void (*screen_two_classes)(const FfScreenedNode *node, FfScreen *screen);
    void (*screen_many_classes)(const FfScreenedNode *node, FfScreen **screens, int n_screens);
    int (*list_screened_bins)(const FfScreen *screen, float least, int32_t *bins);
    int32_t (*partition_small)(const int32_t *keys, int n, int32_t cut, FfSmallRows *own, FfSmallRows *left, uint32_t *upper_row);
    int (*search_small_gini)(FfSmallNode *node, FfSmallCut *best);
    int (*search_small_entropy)(FfSmallNode *node, FfSmallCut *best);
    int (*draw_thresholds)(FfRandomNode *node);
    void (*score_random_two)(FfRandomNode *node);
    void (*score_random_many)(FfRandomNode *node);
    void (*score_random_moments)(FfRandomNode *node);
    int (*partition_random)(FfRandomNode *node, const uint8_t *sides, int lane);
    void (*descend_edge)(const FfEdge *edge, const double *above, double *below);
    void (*credit_edge)(const FfEdge *edge, const double *table, double scale, double *credits, const double *addend,
                        double *sum);
    void (*add_gains)(const FfEdge *edge, const double *over_weights, const double *earlier, double *ratios);
    void (*credit_pairs)(const FfEdge *edge, const double *table, double scale, const FfPair *pairs, int n_pairs,
                         int64_t offset);
} FfKernels;

#endif
