/* A feature's rough scores, as Cython and the kernels share them. screens.pxd says what they mean. */
#ifndef FASTFOREST_SCREENS_H
#define FASTFOREST_SCREENS_H

#include "shapes.h"

#define FF_SCREEN_BINS (FF_MAX_CUTS + FF_PADDING)
#define FF_SCREENED_TOGETHER 4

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
    int n_rows, n_classes, weight, ones;
    void *cells;
} FfScreenedNode;

typedef struct {
    void (*two_classes)(const FfScreenedNode *node, FfScreen *screen);
    void (*many_classes)(const FfScreenedNode *node, FfScreen **screens, int n_screens);
    int (*list_bins)(const FfScreen *screen, float least, int32_t *bins);
} FfScreenKernels;

#endif
