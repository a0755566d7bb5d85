/* The loops of TreeSHAP, over a block of rows, for each instruction set. All give the same bits.
 * _engine/explain/shapley.pyx says what they compute. */
#ifndef FASTFOREST_SHAPLEY_H
#define FASTFOREST_SHAPLEY_H

#include <stdint.h>

#define FF_MAX_POINTS 16
#define FF_ROW_GROUP 8

/* One branch of a node. A table has `n_rows` numbers, a multiple of FF_ROW_GROUP, for each point. */
typedef struct {
    int n_points, n_rows;
    double branch, share;
    const double *branches, *earlier_states;
    double *states;
    double follow[FF_MAX_POINTS], stray[FF_MAX_POINTS];
    double follow_gain[FF_MAX_POINTS], stray_gain[FF_MAX_POINTS];
} FfEdge;

/* Another column on the path to an edge: its table of ratios, and the credits of the two columns together. */
typedef struct {
    const double *ratios;
    double *credits;
} FfPair;

typedef struct {
    void (*descend)(const FfEdge *edge, const double *above, double *below);
    void (*credit)(const FfEdge *edge, const double *table, double scale, double *credits,
                   const double *addend, double *sum);
    void (*add_gains)(const FfEdge *edge, const double *over_weights, const double *earlier, double *ratios);
    void (*credit_pairs)(const FfEdge *edge, const double *table, double scale, const FfPair *pairs, int n_pairs,
                         int64_t offset);
} FfShapleyKernels;

#define FF_NAME(name) name##_portable
#define FF_TARGET
#define FF_BYTES 16
#include "shapley_lanes.h"

#if defined(__GNUC__) && defined(__x86_64__)
#define FF_NAME(name) name##_avx2
#define FF_TARGET __attribute__((target("avx2")))
#define FF_BYTES 32
#include "shapley_lanes.h"

#define FF_NAME(name) name##_avx512
#define FF_TARGET __attribute__((target("avx512f,avx512dq")))
#define FF_BYTES 64
#include "shapley_lanes.h"
#endif

/* In the order of the splitter's INSTRUCTION_SETS. */
static const FfShapleyKernels ff_shapley_kernels[] = {
    {descend_portable, credit_portable, add_gains_portable, credit_pairs_portable},
#if defined(__GNUC__) && defined(__x86_64__)
    {descend_avx2, credit_avx2, add_gains_avx2, credit_pairs_avx2},
    {descend_avx512, credit_avx512, add_gains_avx512, credit_pairs_avx512},
#endif
};

#endif
