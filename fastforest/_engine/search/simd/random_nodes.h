/* A node of a random subtree, as Cython and the kernels share it. random_nodes.pxd says what it means. */
#ifndef FASTFOREST_RANDOM_NODES_H
#define FASTFOREST_RANDOM_NODES_H

#include "shapes.h"

#define FF_LANE_STRIDE(n_lanes) ((n_lanes) <= FF_FEATURE_LANES / 2 ? FF_FEATURE_LANES / 2 : FF_FEATURE_LANES)
#define FF_CLASS_ONE 67108864.0 /* 2^26 */

#ifdef __GNUC__
#define FF_LOWEST_BIT(bits) __builtin_ctz(bits)
#else
#include <intrin.h>
static inline int FF_LOWEST_BIT(uint32_t bits) { unsigned long place; _BitScanForward(&place, bits); return (int)place; }
#endif

typedef struct {
    double share[FF_FEATURE_LANES], low[FF_FEATURE_LANES], high[FF_FEATURE_LANES], threshold[FF_FEATURE_LANES];
    double left[FF_FEATURE_LANES], score[FF_FEATURE_LANES];
    const double *columns[FF_FEATURE_LANES], *tallies;
    uint32_t *rows;
    uint8_t *sides;
    double *values;
    double weight, class_weight, squares;
    int n_rows, n_lanes, n_classes;
} FfRandomNode;

typedef struct {
    int (*draw_thresholds)(FfRandomNode *node);
    void (*score_two_classes)(FfRandomNode *node);
    void (*score_many_classes)(FfRandomNode *node);
    int (*part)(FfRandomNode *node, const uint8_t *sides, int lane);
} FfRandomKernels;

#endif
