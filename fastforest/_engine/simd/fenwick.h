/* A Fenwick tree of moments, laid out as a heap: each node sums the ranks in its left half.
 * Every visit takes the same number of steps, so none of them is a branch that cannot be predicted. */
#include <stddef.h>

#include "shapes.h"

/* Add a moment at a rank below 2^depth, and return the sum of those at lower ranks. */
static inline FfMoment ff_add_and_sum_below(FfMoment *tree, int depth, size_t rank, FfMoment added) {
    size_t path = rank | (size_t)1 << depth;
#ifdef __GNUC__
    typedef double FfPair __attribute__((vector_size(16), aligned(8), may_alias));
    typedef int64_t FfPairMask __attribute__((vector_size(16)));
    static const FfPairMask masks[2] = {{0, 0}, {-1, -1}};
    FfPair below = {0, 0}, own = {added.weight, added.sum};
    for (; depth; depth--, path >>= 1) {
        FfPair *node = (FfPair *)(tree + (path >> 1));
        FfPairMask is_right = masks[path & 1];
        below += (FfPair)((FfPairMask)*node & is_right);
        *node += (FfPair)((FfPairMask)own & ~is_right);
    }
    FfMoment total = {below[0], below[1]};
#else
    FfMoment total = {0, 0};
    for (; depth; depth--, path >>= 1) {
        FfMoment *node = tree + (path >> 1);
        if (path & 1) total.weight += node->weight, total.sum += node->sum;
        else node->weight += added.weight, node->sum += added.sum;
    }
#endif
    return total;
}
