/* The vector step of route.pyx. */
#ifndef SKF_FOREST_ROUTE_H
#define SKF_FOREST_ROUTE_H

#include "common/sides.h"

#define SKF_ROUTINES "forest/route.h"
#include "common/each_path.h"
#define skf_move_rows(path, ...) SKF_CALL(move_rows, path, __VA_ARGS__)

#elif defined(V)

/* Move whole eights of the rows, and return how many go left. Up to eight numbers are written past
   the end of either side, but none past the rows that have been read. */
SKF_ROUTINE ptrdiff_t V(move_rows)(const int32_t *rows, const uint8_t *sides, int bit, ptrdiff_t n,
                                   int32_t *left, int32_t *right) {
    ptrdiff_t n_left = 0;
    for (ptrdiff_t i = 0; i + 8 <= n; i += 8) {
        const unsigned bits = skf_bit_of_each(sides + i, bit);
        n_left += V(move_eight)(rows + i, bits, left + n_left, right + i - n_left);
    }
    return n_left;
}

#endif
