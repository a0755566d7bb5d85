/* The structs that Cython and the vector kernels share. types.pxd says what they mean. */
#ifndef FASTFOREST_SHAPES_H
#define FASTFOREST_SHAPES_H

#include <stdint.h>

#define FF_PADDING 16
#define FF_MAX_CUTS 256
#define FF_MAX_PAIRED_CLASSES 64
#define FF_FEATURE_LANES 8
#define FF_MAX_LANE_ROWS 64

typedef struct { double weight, sum; } FfMoment;
typedef struct { double weight, sum, ridge, poisson_mean, least_sum; } FfTotals;
typedef struct { int32_t low, high; } FfSpan;
typedef struct { int n_left; int32_t lower_key, upper_key; uint32_t lower_row, upper_row; } FfParts;

typedef struct {
    double weight[FF_MAX_CUTS + FF_PADDING];
    double left[FF_MAX_CUTS + FF_PADDING];
    double right[FF_MAX_CUTS + FF_PADDING];
    double score[FF_MAX_CUTS + FF_PADDING];
    int32_t key[FF_MAX_CUTS + FF_PADDING];
    int32_t rows[FF_MAX_CUTS + FF_PADDING];
    int n;
    int32_t end_key;
} FfCuts;

typedef struct {
    double weight[FF_MAX_CUTS + FF_PADDING];
    double sum[FF_MAX_CUTS + FF_PADDING];
    double up[FF_MAX_CUTS + FF_PADDING];
    uint32_t promising[FF_MAX_CUTS / 32];
    int32_t low;
    int shift, n;
} FfBins;

typedef struct {
    double values[FF_MAX_LANE_ROWS + 1][FF_FEATURE_LANES];
    double low[FF_FEATURE_LANES], high[FF_FEATURE_LANES], threshold[FF_FEATURE_LANES];
    double weight[FF_FEATURE_LANES], score[FF_FEATURE_LANES];
    int n_rows, n_lanes;
} FfFeatureLanes;

#endif
