/* The AVX2 twin of `move_rows` in route.pyx. */
#ifndef SKF_FOREST_ROUTE_H
#define SKF_FOREST_ROUTE_H

#include <stddef.h>

#include "common/simd.h"

#if SKF_X86

/* Move whole eights of the rows, and return how many go left. `listed[bits]` has the places of the
   bits that are set. Up to eight numbers are written past the end of either side, but none past the
   rows that have been read. */
SKF_AVX2 static inline ptrdiff_t skf_move_rows(const int32_t *rows, const uint8_t *sides, int bit,
                                               ptrdiff_t n, const uint8_t (*listed)[8],
                                               int32_t *left, int32_t *right) {
    __m128i shift = _mm_cvtsi32_si128(7 - bit);
    ptrdiff_t n_left = 0;
    for (ptrdiff_t i = 0; i + 8 <= n; i += 8) {
        __m128i side = _mm_sll_epi16(_mm_loadl_epi64((const __m128i *)(sides + i)), shift);
        unsigned bits = (unsigned)_mm_movemask_epi8(side);
        __m256i eight = _mm256_loadu_si256((const __m256i *)(rows + i));
        __m256i to_left = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)listed[bits]));
        __m256i to_right = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)listed[255 - bits]));
        _mm256_storeu_si256((__m256i *)(left + n_left), _mm256_permutevar8x32_epi32(eight, to_left));
        _mm256_storeu_si256((__m256i *)(right + i - n_left), _mm256_permutevar8x32_epi32(eight, to_right));
        n_left += _mm_popcnt_u32(bits);
    }
    return n_left;
}

#else
#define skf_move_rows(...) 0
#endif
#endif
