/* Listing the rows of the promising bins, with the portable twin. Both return their number. */

static int pick_portable(const int32_t *keys, int n, const FfBins *bins, uint32_t *picked) {
    uint8_t promising[FF_MAX_CUTS];
    int32_t low = bins->low, shift = bins->shift;
    size_t n_picked = 0;
    for (int c = 0; c < bins->n; c++) promising[c] = bins->promising[c / 32] >> c % 32 & 1;
    FF_UNROLL for (int i = 0; i < n; i++) {
        picked[n_picked] = (uint32_t)i;
        n_picked += promising[(uint32_t)(keys[i] - low) >> shift];
    }
    return (int)n_picked;
}

#ifdef FF_X86
FF_AVX2 static int pick_avx2(const int32_t *keys, int n, const FfBins *bins, uint32_t *picked) {
    const __m256i words = _mm256_loadu_si256((const __m256i *)bins->promising), low = _mm256_set1_epi32(bins->low);
    const __m256i shift = _mm256_set1_epi32(bins->shift), last_bit = _mm256_set1_epi32(31);
    __m256i places = _mm256_loadu_si256((const __m256i *)lane_numbers);
    unsigned mask = 0, overshoot = -(unsigned)n % 8;
    size_t n_picked = 0;
    for (int i = 0; i < n; i += 8) {
        __m256i bin = _mm256_srlv_epi32(_mm256_sub_epi32(_mm256_loadu_si256((const __m256i *)(keys + i)), low), shift);
        __m256i word = _mm256_permutevar8x32_epi32(words, _mm256_srli_epi32(bin, 5));
        __m256i on_top = _mm256_sllv_epi32(word, _mm256_andnot_si256(bin, last_bit));
        mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(on_top));
        store_lanes(picked + n_picked, places, mask);
        n_picked += (size_t)_mm_popcnt_u32(mask);
        places = _mm256_add_epi32(places, _mm256_set1_epi32(8));
    }
    return (int)n_picked - _mm_popcnt_u32(mask >> (8 - overshoot));
}
#endif
