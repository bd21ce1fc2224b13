/* Move eight rows to their sides at once: the step that both families' partitions share. */
#ifndef SKF_SIDES_H
#define SKF_SIDES_H

#include "common/simd.h"

/* For each byte, the places of its set bits. A kernel calls `skf_list_set_bits` as it loads. */
static uint8_t skf_set_bits[256][8];

static inline void skf_list_set_bits(void) {
    for (int byte = 0; byte < 256; byte++)
        for (int bit = 0, n = 0; bit < 8; bit++)
            if (byte >> bit & 1) skf_set_bits[byte][n++] = (uint8_t)bit;
}

#if SKF_X86
SKF_AVX2 SKF_INLINE __m256i skf_chosen(__m256i eight, unsigned bits) {
    __m128i places = _mm_loadl_epi64((const __m128i *)skf_set_bits[bits]);
    return _mm256_permutevar8x32_epi32(eight, _mm256_cvtepu8_epi32(places));
}

/* Row j goes left if bit j is set; returns how many do. Each side needs room for eight, and `left`
 * may overlap the rows. */
SKF_AVX2 SKF_INLINE int skf_move_eight(const int32_t *rows, unsigned bits, int32_t *left,
                                       int32_t *right) {
    const __m256i eight = _mm256_loadu_si256((const __m256i *)rows);
    _mm256_storeu_si256((__m256i *)left, skf_chosen(eight, bits));
    _mm256_storeu_si256((__m256i *)right, skf_chosen(eight, bits ^ 255));
    return _mm_popcnt_u32(bits);
}
#endif

#endif
