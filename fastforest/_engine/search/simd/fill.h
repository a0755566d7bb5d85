/* Adding rows to the histograms of several one-byte features in a pass, and subtracting histograms. */
#include <stddef.h>

#include "shapes.h"

#define FF_MAX_FILLED 7

#ifdef __GNUC__
typedef double FfPair __attribute__((vector_size(16), aligned(8), may_alias));
typedef int64_t FfPairMask __attribute__((vector_size(16)));
#endif

static inline void add_to_bin(FfBin *bin, const FfMoment *row) {
#ifdef __GNUC__
    *(FfPair *)&bin->moment += *(const FfPair *)row;
#else
    bin->moment.weight += row->weight;
    bin->moment.sum += row->sum;
#endif
    bin->rows++;
}

/* A constant number of features lets the compiler keep their addresses in registers. */
#define FF_FILL(count)                                                                             \
    case count: {                                                                                  \
        const uint8_t *own_ranks[count];                                                           \
        FfBin *own_bins[count];                                                                    \
        for (int f = 0; f < count; f++) own_ranks[f] = ranks[f], own_bins[f] = bins[f];            \
        for (size_t i = 0; i < n; i++) {                                                           \
            size_t row = rows[i];                                                                  \
            FfMoment gradient = gradients[row];                                                    \
            for (int f = 0; f < count; f++) add_to_bin(own_bins[f] + own_ranks[f][row], &gradient); \
        }                                                                                          \
        break;                                                                                     \
    }

static inline void ff_fill(const uint8_t **ranks, FfBin **bins, int n_features, const FfMoment *gradients,
                           const uint32_t *rows, size_t n) {
    switch (n_features) { FF_FILL(1) FF_FILL(2) FF_FILL(3) FF_FILL(4) FF_FILL(5) FF_FILL(6) FF_FILL(7) }
}

static inline void ff_subtract_bins(FfBin *bins, const FfBin *taken, size_t n) {
    for (size_t i = 0; i < n; i++) {
        FfBin bin = bins[i];
        bin.rows -= taken[i].rows;
        /* An emptied bin must not keep a rounding error. */
#ifdef __GNUC__
        FfPair rest = *(const FfPair *)&bins[i].moment - *(const FfPair *)&taken[i].moment;
        *(FfPair *)&bins[i].moment = (FfPair)((FfPairMask)rest & -(int64_t)(bin.rows != 0));
#else
        bins[i].moment.weight = bin.rows ? bin.moment.weight - taken[i].moment.weight : 0;
        bins[i].moment.sum = bin.rows ? bin.moment.sum - taken[i].moment.sum : 0;
#endif
        bins[i].rows = bin.rows;
    }
}
