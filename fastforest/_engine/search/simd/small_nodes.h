/* A node of a small subtree, as Cython and the kernels share it. small_nodes.pxd says what it means. */
#ifndef FASTFOREST_SMALL_NODES_H
#define FASTFOREST_SMALL_NODES_H

#include "shapes.h"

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

typedef struct {
    int32_t (*part)(const int32_t *keys, int n, int32_t cut, FfSmallRows *own, FfSmallRows *left, uint32_t *upper_row);
    int (*search_gini)(FfSmallNode *node, FfSmallCut *best);
    int (*search_entropy)(FfSmallNode *node, FfSmallCut *best);
} FfSmallKernels;

#endif
