/* Presorted rows: what search/presorted.pxd shares with lane_presorted.h, and their partition. */
#ifndef FASTFOREST_PRESORTED_H
#define FASTFOREST_PRESORTED_H

#include <stddef.h>

#include "shapes.h"

/* An entry has a key in its high 16 bits, and twice its row's number in the low 16. Doubled, the
 * number reaches a moment by a scale that an address may have. */
typedef struct { int32_t lanes[FF_FEATURE_LANES]; } FfEntries;
#define FF_ENTRY(key, number) ((int32_t)(key) << 16 | 2 * (int32_t)(number))
#define FF_OF_ROW(Type, array, entry) ((const Type *)((const char *)(array) + (uint16_t)(entry) * (sizeof(Type) / 2)))

typedef struct {
    double weight[FF_FEATURE_LANES], sum[FF_FEATURE_LANES], first_cut[FF_FEATURE_LANES], last_cut[FF_FEATURE_LANES];
    double min_weight;
} FfLaneLimits;

typedef struct {
    const FfEntries *entries;
    const FfMoment *moments;
    FfMoment total;
    double tolerance;
    int n_rows, n_lanes;
} FfLaneScan;

/* Four lanes' cursors fit the registers. */
static inline void ff_part_lanes(const FfEntries *entries, int n_rows, int n_left, const uint16_t *sides, int first,
                                 int n_lanes, FfEntries *parted) {
    size_t left[4] = {0}, end = (size_t)n_left * sizeof(FfEntries);
    for (const FfEntries *row = entries; row < entries + n_rows; row++, end += sizeof(FfEntries))
        for (int lane = 0; lane < n_lanes; lane++) {
            int32_t entry = row->lanes[first + lane];
            size_t step = *FF_OF_ROW(uint16_t, sides, entry), to = end - left[lane];
#if defined(__GNUC__) && defined(__x86_64__)
            /* Left to itself, the compiler branches on the side, which cannot be predicted. */
            __asm__("test %1, %1; cmovne %2, %0" : "+r"(to) : "r"(step), "r"(left[lane]) : "cc");
#else
            to ^= (to ^ left[lane]) & (0 - step / sizeof(FfEntries));
#endif
            ((FfEntries *)((char *)parted + to))->lanes[first + lane] = entry;
            left[lane] += step;
        }
}

/* Copy each lane's entries with those that go left first. Each side stays in order. */
static inline void ff_part_entries(const FfEntries *entries, int n_rows, int n_left, const uint16_t *sides, int n_lanes,
                                   FfEntries *parted) {
    for (int first = 0; first < n_lanes; first += 4)
        switch (n_lanes - first) {
        case 1: ff_part_lanes(entries, n_rows, n_left, sides, first, 1, parted); break;
        case 2: ff_part_lanes(entries, n_rows, n_left, sides, first, 2, parted); break;
        case 3: ff_part_lanes(entries, n_rows, n_left, sides, first, 3, parted); break;
        default: ff_part_lanes(entries, n_rows, n_left, sides, first, 4, parted);
        }
}

#endif
