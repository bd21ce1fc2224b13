/* Count the edges below each of many values, sixteen edges at a time.
 *
 * Up to 255 rising edges are padded with infinity to a multiple of 16 that is above their number.
 * Their *index* holds every 16th of them, padded likewise to 16, and they follow it. */
#ifndef SKF_EDGES_H
#define SKF_EDGES_H

#include "common/vectors.h"

#define SKF_MOST_COUNTED 256 /* values in one call */

/* counts[i] (OUT) is for x[i * stride], and is 0 for NaN. */
#define SKF_COUNT_EDGES(type)                                                                     \
    SKF_ROUTINE void V(count_edges_##type)(const type *restrict x, ptrdiff_t stride, ptrdiff_t n, \
                                           const type *restrict index, int n_edges,               \
                                           uint8_t *restrict counts) {                            \
        const type *edges = index + 16;                                                           \
        if (n_edges == 1) {                                                                       \
            for (ptrdiff_t i = 0; i < n; i++) counts[i] = x[i * stride] > edges[0];               \
        } else if (n_edges < 16) {                                                                \
            for (ptrdiff_t i = 0; i < n; i++) counts[i] = V(below_##type)(edges, x[i * stride]);  \
        } else {                                                                                  \
            uint8_t first[SKF_MOST_COUNTED];                                                      \
            for (ptrdiff_t i = 0; i < n; i++)                                                     \
                first[i] = 16 * V(below_##type)(index, x[i * stride]);                            \
            for (ptrdiff_t i = 0; i < n; i++)                                                     \
                counts[i] = first[i] + V(below_##type)(edges + first[i], x[i * stride]);          \
        }                                                                                         \
    }

#define SKF_ROUTINES "data/edges.h"
#include "common/each_path.h"
#define skf_count_edges_float(path, ...) SKF_CALL(count_edges_float, path, __VA_ARGS__)
#define skf_count_edges_double(path, ...) SKF_CALL(count_edges_double, path, __VA_ARGS__)

#elif defined(V)

/* How many of 16 edges lie below x. */
SKF_STEP int V(below_float)(const float *edges, float x) {
    V(vector) below[2];
    for (int i = 0; i < 2; i++) below[i] = V(below_f32)(V(load)(edges + 8 * i), V(all_f32)(x));
    return (int)V(count_lanes)(V(packed_masks)(below[0], below[1]));
}

SKF_STEP int V(below_double)(const double *edges, double x) {
    V(vector) below[4];
    for (int i = 0; i < 4; i++) below[i] = V(below_f64)(V(load)(edges + 4 * i), V(all_f64)(x));
    return (int)V(count_lanes)(V(packed_masks)(V(packed_masks)(below[0], below[1]),
                                               V(packed_masks)(below[2], below[3])));
}

SKF_COUNT_EDGES(float)
SKF_COUNT_EDGES(double)

#endif
