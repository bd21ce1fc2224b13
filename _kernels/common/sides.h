/* Move eight rows to their sides at once: the step that both families' partitions share. */
#ifndef SKF_SIDES_H
#define SKF_SIDES_H

#include "common/vectors.h"

/* A kernel calls `skf_list_set_bits` as it loads, to fill these in. */
static uint8_t skf_set_bits[256][8];    /* for each byte, the places of its set bits */
static uint8_t skf_chosen_bytes[16][16]; /* for four bits, those of the bytes of the chosen rows */

static inline void skf_list_set_bits(void) {
    for (int byte = 0; byte < 256; byte++)
        for (int bit = 0, n = 0; bit < 8; bit++)
            if (byte >> bit & 1) skf_set_bits[byte][n++] = (uint8_t)bit;
    for (int bits = 0; bits < 16; bits++)
        for (int j = 0; j < 16; j++)
            skf_chosen_bytes[bits][j] = (uint8_t)(4 * skf_set_bits[bits][j / 4] + j % 4);
}

#define SKF_ROUTINES "common/sides.h"
#include "common/each_path.h"

#elif defined(V)

/* Write the rows whose bits are set, and then anything, up to eight numbers in all. */
SKF_STEP void V(store_chosen)(int32_t *to, V(vector) rows, unsigned bits) {
#if SKF_PATH == SKF_AVX2
    __m256i places = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)skf_set_bits[bits]));
    _mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32(rows.parts[0], places));
#elif SKF_PATH == SKF_V128
    V(half) first = V(load_half)(skf_chosen_bytes[bits & 15]);
    rows = V(looked_up_u8)(rows, V(joined)(first, V(load_half)(skf_chosen_bytes[bits >> 4])));
    V(store_half)(to, V(half_of)(rows, 0));
    V(store_half)(to + V(count_bits)(bits & 15), V(half_of)(rows, 1));
#else
    for (int j = 0; j < 8; j++) to[j] = rows.s32[skf_set_bits[bits][j]];
#endif
}

/* Row j goes left if bit j is set; returns how many do. Each side needs room for eight, and `left`
 * may overlap the rows. */
SKF_STEP int V(move_eight)(const int32_t *rows, unsigned bits, int32_t *left, int32_t *right) {
    const V(vector) eight = V(load)(rows);
    V(store_chosen)(left, eight, bits);
    V(store_chosen)(right, eight, bits ^ 255);
    return V(count_bits)(bits);
}

#endif
