/* Part rows by their bins in one dense feature, without a branch. */
#ifndef SKF_PARTITION_H
#define SKF_PARTITION_H

#include "common/sides.h"

#define SKF_ROUTINES "boosting/partition.h"
#include "common/each_path.h"
#define skf_part(path, ...) SKF_CALL(part_rows, path, __VA_ARGS__)

#elif defined(V)

/* A row goes left if `mask` is 1 at its bin. Those rows stay in `rows`, in their order, and the
 * others go to `right`. Returns how many went left. */
SKF_ROUTINE int64_t V(part_rows)(const uint8_t *bins, const uint8_t *mask, int32_t *rows, int64_t n,
                                 int32_t *right) {
    int64_t i = 0, n_left = 0;
    unsigned lefts[32];
    while (i + 8 <= n) {
        /* All the sides of a stretch come first, or reading rows would wait for writing them. */
        const int64_t n_eights = (n - i) / 8 < 32 ? (n - i) / 8 : 32;
        for (int64_t j = 0; j < n_eights; j++) {
            const int32_t *eight = rows + i + 8 * j;
            unsigned bits = 0;
            skf_prefetch(bins + eight[0] + 2048); /* the rows rise */
            for (int k = 7; k >= 0; k--) bits = 2 * bits + mask[bins[eight[k]]];
            lefts[j] = bits;
        }
        for (int64_t j = 0; j < n_eights; j++, i += 8)
            n_left += V(move_eight)(rows + i, lefts[j], rows + n_left, right + i - n_left);
    }
    for (; i < n; i++) {
        const int32_t row = rows[i];
        rows[n_left] = right[i - n_left] = row;
        n_left += mask[bins[row]];
    }
    return n_left;
}

#endif
