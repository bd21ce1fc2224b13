/* The vector steps of sweep.pyx. A plane is one signed byte for each of SKF_SWEPT rows. */
#ifndef SKF_SWEEP_H
#define SKF_SWEEP_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/simd.h"

#define SKF_SWEPT 256

typedef struct {
    int32_t plane[2];    /* [are values missing]: rows whose byte exceeds `bin` pass the split */
    uint32_t bin;        /* four copies of a byte, as `rank` is, to broadcast cheaply */
    uint32_t rank;       /* of the first leaf to the right, within a run of 255 splits */
    int32_t right_turns; /* on the way from the root */
} skf_split;

typedef struct {
    int32_t codes;    /* a plane of places in `left`, followed by a plane of bits */
    int32_t plane;    /* OUT: 0 for the rows in the set, and above 0 for the others */
    int32_t earlier;  /* 1 if an earlier part of the same set has written `plane` */
    uint8_t left[16]; /* a bit for each of 64 levels, then a byte for missing values */
} skf_set_part;

#if SKF_X86
#define SKF_VECTORS (SKF_SWEPT / 32)
#define SKF_PLANE(planes, i) ((__m256i *)((planes) + (size_t)(i) * SKF_SWEPT))

/* How many of 16 edges lie below x; none if it is NaN. */
SKF_AVX2 static inline int skf_below_float(const float *edges, float x) {
    __m256 wide = _mm256_set1_ps(x);
#define SKF_BELOW(i) \
    _mm256_castps_si256(_mm256_cmp_ps(wide, _mm256_loadu_ps(edges + 8 * i), _CMP_GT_OQ))
    return _mm_popcnt_u32(_mm256_movemask_epi8(_mm256_packs_epi32(SKF_BELOW(0), SKF_BELOW(1)))) / 2u;
#undef SKF_BELOW
}

SKF_AVX2 static inline int skf_below_double(const double *edges, double x) {
    __m256d wide = _mm256_set1_pd(x);
#define SKF_BELOW(i) \
    _mm256_castpd_si256(_mm256_cmp_pd(wide, _mm256_loadu_pd(edges + 4 * i), _CMP_GT_OQ))
    __m256i low = _mm256_packs_epi32(SKF_BELOW(0), SKF_BELOW(1));
    __m256i high = _mm256_packs_epi32(SKF_BELOW(2), SKF_BELOW(3));
    return _mm_popcnt_u32(_mm256_movemask_epi8(_mm256_packs_epi16(low, high))) / 2u;
#undef SKF_BELOW
}

/* plane[row] (OUT) = the number of edges below the row's value, less 128. The edges rise, and are
 * padded with infinity to 256. `index` holds every 16th of them, and they follow it. */
#define SKF_BIN(type)                                                                             \
    SKF_AVX2 static inline void skf_bin_##type(const type *restrict x, ptrdiff_t stride,          \
                                               ptrdiff_t n, const type *restrict index,           \
                                               int n_edges, int8_t *restrict plane) {             \
        const type *edges = index + 16;                                                           \
        if (n_edges == 1) {                                                                       \
            for (ptrdiff_t i = 0; i < n; i++) plane[i] = (x[i * stride] > edges[0]) - 128;        \
        } else if (n_edges < 16) {                                                                \
            for (ptrdiff_t i = 0; i < n; i++)                                                     \
                plane[i] = skf_below_##type(edges, x[i * stride]) - 128;                          \
        } else {                                                                                  \
            uint8_t first[SKF_SWEPT];                                                             \
            for (ptrdiff_t i = 0; i < n; i++)                                                     \
                first[i] = 16 * skf_below_##type(index, x[i * stride]);                           \
            for (ptrdiff_t i = 0; i < n; i++)                                                     \
                plane[i] = first[i] + skf_below_##type(edges + first[i], x[i * stride]) - 128;    \
        }                                                                                         \
    }
SKF_BIN(float)
SKF_BIN(double)

SKF_AVX2 static inline void skf_test_sets(const skf_set_part *parts, ptrdiff_t n, int8_t *planes) {
    for (const skf_set_part *part = parts; part < parts + n; part++) {
        __m256i left = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)part->left));
        __m256i fresh = _mm256_set1_epi8(part->earlier ? 0 : -1), one = _mm256_set1_epi8(1);
        const __m256i *places = SKF_PLANE(planes, part->codes), *bits = places + SKF_VECTORS;
        __m256i *out = SKF_PLANE(planes, part->plane);
        for (int v = 0; v < SKF_VECTORS; v++) {
            __m256i hit = _mm256_and_si256(_mm256_shuffle_epi8(left, places[v]), bits[v]);
            __m256i outside = _mm256_and_si256(_mm256_cmpeq_epi8(hit, _mm256_setzero_si256()), one);
            out[v] = _mm256_and_si256(outside, _mm256_or_si256(out[v], fresh));
        }
    }
}

/* ranks[row] (OUT) = the place from the left of the row's leaf. Splits come from left to right.
 * That leaf follows the last split that the row passes along with every right turn above it.
 * `passed` holds a plane for each count of right turns, and the first is all ones. */
SKF_AVX2 static inline void skf_rank_leaves(const skf_split *splits, ptrdiff_t n,
                                            int missing, const int8_t *planes, int8_t *passed,
                                            int32_t *restrict ranks) {
    ptrdiff_t first = 0;
    do {
        __m256i last[SKF_VECTORS] = {0};
        const skf_split *end = splits + (n < first + 255 ? n : first + 255);
        for (const skf_split *split = splits + first; split < end; split++) {
            __m256i bin = _mm256_set1_epi32(split->bin), rank = _mm256_set1_epi32(split->rank);
            const __m256i *x = SKF_PLANE(planes, split->plane[missing]);
            __m256i *above = SKF_PLANE(passed, split->right_turns), *here = above + SKF_VECTORS;
            for (int v = 0; v < SKF_VECTORS; v++) {
                __m256i passes = _mm256_and_si256(_mm256_cmpgt_epi8(x[v], bin), above[v]);
                here[v] = passes;
                last[v] = _mm256_max_epu8(last[v], _mm256_and_si256(passes, rank));
            }
        }
        uint8_t found[SKF_SWEPT];
        for (int v = 0; v < SKF_VECTORS; v++) _mm256_storeu_si256((__m256i *)found + v, last[v]);
        if (first == 0)
            for (int i = 0; i < SKF_SWEPT; i++) ranks[i] = found[i];
        else
            for (int i = 0; i < SKF_SWEPT; i++) ranks[i] = found[i] ? first + found[i] : ranks[i];
        first += 255;
    } while (first < n);
}

/* sums[row] (IN, OUT) += values[ranks[row]]. Single loads beat the gather instruction. */
SKF_AVX2 static inline void skf_add_ranked(const double *values, const int32_t *ranks,
                                           double *sums) {
    for (int i = 0; i < SKF_SWEPT; i += 4) {
        uint64_t a, b;
        memcpy(&a, ranks + i, 8);
        memcpy(&b, ranks + i + 2, 8);
        __m256d found = _mm256_setr_pd(values[(uint32_t)a], values[a >> 32], values[(uint32_t)b],
                                       values[b >> 32]);
        _mm256_store_pd(sums + i, _mm256_add_pd(_mm256_load_pd(sums + i), found));
    }
}
#else /* never called: `cpu.vectorised()` is false */
#define skf_bin_float(...) abort()
#define skf_bin_double(...) abort()
#define skf_test_sets(...) abort()
#define skf_rank_leaves(...) abort()
#define skf_add_ranked(...) abort()
#endif

#endif
