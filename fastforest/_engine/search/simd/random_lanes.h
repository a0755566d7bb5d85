/* The struct of a small node's random cuts. vector.pxd says what it means. */
#ifndef FASTFOREST_RANDOM_LANES_H
#define FASTFOREST_RANDOM_LANES_H

#include "shapes.h"

#define FF_MAX_RANDOM_ROWS 64

typedef struct {
    double values[FF_MAX_RANDOM_ROWS][FF_FEATURE_LANES];
    double low[FF_FEATURE_LANES], high[FF_FEATURE_LANES], threshold[FF_FEATURE_LANES];
    double weight[FF_FEATURE_LANES], score[FF_FEATURE_LANES];
    int n_rows, n_lanes;
} FfRandomLanes;

#endif
