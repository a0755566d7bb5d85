/* Part of lanes.h: adding rows to the histograms of several one-byte features in a pass, and subtracting them. */

#ifdef __GNUC__
#define ADD_TO_BIN(bin, row) (*(FfBinLanes *)(bin) += (FfBinLanes){(row).weight, (row).sum, 1, 0})
#else
#define ADD_TO_BIN(bin, row) ((bin)->moment.weight += (row).weight, (bin)->moment.sum += (row).sum, (bin)->rows++)
#endif

/* A constant number of features lets the compiler keep their addresses in registers. */
#define FILL(count)                                                                                \
    case count: {                                                                                  \
        const uint8_t *own_ranks[count];                                                           \
        FfBin *own_bins[count];                                                                    \
        for (int f = 0; f < count; f++) own_ranks[f] = ranks[f], own_bins[f] = bins[f];            \
        for (size_t i = 0; i < n; i++) {                                                           \
            size_t row = rows[i];                                                                  \
            FfMoment gradient = gradients[row];                                                    \
            for (int f = 0; f < count; f++) ADD_TO_BIN(own_bins[f] + own_ranks[f][row], gradient); \
        }                                                                                          \
        break;                                                                                     \
    }

FF_TARGET static void FF_NAME(fill_bins)(const uint8_t **ranks, FfBin **bins, int n_features,
                                         const FfMoment *gradients, const uint32_t *rows, size_t n) {
    switch (n_features) { FILL(1) FILL(2) FILL(3) FILL(4) FILL(5) FILL(6) FILL(7) }
}
#undef FILL
#undef ADD_TO_BIN

/* An emptied bin must not keep a rounding error. */
FF_TARGET static void FF_NAME(subtract_bins)(FfBin *bins, const FfBin *taken, size_t n) {
    for (size_t i = 0; i < n; i++) {
        double is_left = bins[i].rows != taken[i].rows;
#ifdef __GNUC__
        *(FfBinLanes *)&bins[i] = (*(FfBinLanes *)&bins[i] - *(const FfBinLanes *)&taken[i]) * is_left;
#else
        bins[i].moment.weight = (bins[i].moment.weight - taken[i].moment.weight) * is_left;
        bins[i].moment.sum = (bins[i].moment.sum - taken[i].moment.sum) * is_left;
        bins[i].rows -= taken[i].rows;
#endif
    }
}
