/* A node of a random subtree, as Cython and the kernels share it. random_nodes.pxd says what it means. */
#ifndef FASTFOREST_RANDOM_NODES_H
#define FASTFOREST_RANDOM_NODES_H

#include "shapes.h"

#define FF_LANE_STRIDE(n_lanes) ((n_lanes) <= FF_FEATURE_LANES / 2 ? FF_FEATURE_LANES / 2 : FF_FEATURE_LANES)

typedef struct {
    double low[FF_FEATURE_LANES], high[FF_FEATURE_LANES], threshold[FF_FEATURE_LANES];
    double left_weight[FF_FEATURE_LANES], score[FF_FEATURE_LANES];
    const double *columns[FF_FEATURE_LANES], *weights;
    const uint32_t *rows;
    double *values, *weights_up_to;
    double weight, squares;
    int n_rows, n_lanes, n_classes;
} FfRandomNode;

typedef struct {
    void (*read_values)(FfRandomNode *node);
    void (*score_thresholds)(FfRandomNode *node);
} FfRandomKernels;

#endif
