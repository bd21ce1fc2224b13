/* The AVX2 twin of `move_rows` in route.pyx. */
#ifndef SKF_FOREST_ROUTE_H
#define SKF_FOREST_ROUTE_H

#include <stddef.h>

#include "common/sides.h"

#if SKF_X86

/* Move whole eights of the rows, and return how many go left. Up to eight numbers are written past
   the end of either side, but none past the rows that have been read. */
SKF_AVX2 static inline ptrdiff_t skf_move_rows(const int32_t *rows, const uint8_t *sides, int bit,
                                               ptrdiff_t n, int32_t *left, int32_t *right) {
    __m128i shift = _mm_cvtsi32_si128(7 - bit);
    ptrdiff_t n_left = 0;
    for (ptrdiff_t i = 0; i + 8 <= n; i += 8) {
        __m128i side = _mm_sll_epi16(_mm_loadl_epi64((const __m128i *)(sides + i)), shift);
        unsigned bits = (unsigned)_mm_movemask_epi8(side);
        n_left += skf_move_eight(rows + i, bits, left + n_left, right + i - n_left);
    }
    return n_left;
}

#else
#define skf_move_rows(...) 0
#endif
#endif
