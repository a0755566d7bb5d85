/* The partition, with its portable twin.
 *
 * It moves the rows and votes whose key is at most `cut` to the front, keeping each side's
 * order, and names a row on each side of the gap. `spare` holds 2 * (n + FF_PADDING) entries. */

/* A row's distance from the cut, above its id. It wraps round to a vast number on the other side. */
#define FF_TAGGED(distance, row) ((uint64_t)(uint32_t)(distance) << 32 | (row))

static inline FfParts finish_partition(int n, int n_left, int32_t cut, uint64_t below, uint64_t above,
                                       uint32_t *rows, uint32_t *votes, const uint32_t *spare) {
    memcpy(rows + n_left, spare, (size_t)(n - n_left) * sizeof *rows);
    memcpy(votes + n_left, spare + n + FF_PADDING, (size_t)(n - n_left) * sizeof *votes);
    FfParts parts = {n_left, cut - (int32_t)(below >> 32), cut + 1 + (int32_t)(above >> 32), (uint32_t)below,
                     (uint32_t)above};
    return parts;
}

static FfParts partition_portable(const int32_t *keys, int n, int32_t cut, uint32_t *rows, uint32_t *votes,
                                  uint32_t *spare) {
    uint32_t *spare_votes = spare + n + FF_PADDING;
    uint64_t below = UINT64_MAX, above = UINT64_MAX;
    int n_left = 0;
    for (int i = 0; i < n; i++) {
        uint32_t row = rows[i], vote = votes[i], distance = (uint32_t)cut - (uint32_t)keys[i];
        below = FF_TAGGED(distance, row) < below ? FF_TAGGED(distance, row) : below;
        above = FF_TAGGED(~distance, row) < above ? FF_TAGGED(~distance, row) : above;
        rows[n_left] = spare[i - n_left] = row;
        votes[n_left] = spare_votes[i - n_left] = vote;
        n_left += keys[i] <= cut;
    }
    return finish_partition(n, n_left, cut, below, above, rows, votes, spare);
}

#ifdef FF_X86

FF_AVX512 static inline __mmask16 first_lanes(int n) {
    return (__mmask16)_bzhi_u32(0xffff, (unsigned)(n < 16 ? n : 16));
}

FF_AVX512 static inline uint64_t nearest_row(__m512i distances, __m512i rows) {
    uint32_t least = _mm512_reduce_min_epu32(distances);
    __mmask16 nearest = _mm512_cmpeq_epi32_mask(distances, _mm512_set1_epi32((int32_t)least));
    __m128i row = _mm512_castsi512_si128(_mm512_maskz_compress_epi32(nearest, rows));
    return FF_TAGGED(least, (uint32_t)_mm_cvtsi128_si32(row));
}

FF_AVX512 static FfParts partition_avx512(const int32_t *keys, int n, int32_t cut, uint32_t *rows,
                                          uint32_t *votes, uint32_t *spare) {
    uint32_t *spare_votes = spare + n + FF_PADDING;
    const __m512i cuts = _mm512_set1_epi32(cut), ones = _mm512_set1_epi32(-1);
    __m512i below = ones, above = ones, lower_rows = ones, upper_rows = ones;
    int n_left = 0;
    for (int i = 0; i < n; i += 16) {
        __m512i key = _mm512_loadu_si512(keys + i), row = _mm512_loadu_si512(rows + i),
                vote = _mm512_loadu_si512(votes + i);
        __mmask16 live = first_lanes(n - i), left = _mm512_mask_cmple_epi32_mask(live, key, cuts);
        __m512i down = _mm512_sub_epi32(cuts, key), up = _mm512_xor_si512(down, ones);
        __mmask16 lower = _mm512_mask_cmplt_epu32_mask(live, down, below);
        __mmask16 upper = _mm512_mask_cmplt_epu32_mask(live, up, above);
        below = _mm512_mask_min_epu32(below, live, below, down);
        above = _mm512_mask_min_epu32(above, live, above, up);
        lower_rows = _mm512_mask_mov_epi32(lower_rows, lower, row);
        upper_rows = _mm512_mask_mov_epi32(upper_rows, upper, row);

        _mm512_storeu_si512(spare + i - n_left, _mm512_maskz_compress_epi32((__mmask16)~left, row));
        _mm512_storeu_si512(spare_votes + i - n_left, _mm512_maskz_compress_epi32((__mmask16)~left, vote));
        _mm512_mask_storeu_epi32(rows + n_left, live, _mm512_maskz_compress_epi32(left, row));
        _mm512_mask_storeu_epi32(votes + n_left, live, _mm512_maskz_compress_epi32(left, vote));
        n_left += _mm_popcnt_u32(left);
    }
    return finish_partition(n, n_left, cut, nearest_row(below, lower_rows), nearest_row(above, upper_rows),
                            rows, votes, spare);
}

#endif
