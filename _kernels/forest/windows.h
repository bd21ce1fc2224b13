/* The search of windows.pyx: its types and its scalar steps. The rest is in windows_body.h. */
#ifndef SKF_FOREST_WINDOWS_H
#define SKF_FOREST_WINDOWS_H

#include <math.h>

#include "common/vectors.h"
#include "forest/search.h"

/* Eight candidates, on the places of a packed row from `first` on. */
typedef struct {
    float threshold[8];
    uint32_t levels[8];       /* that go left, where the column is categorical */
    uint32_t missing_left[8]; /* a mask */
    float gain[8];
    float weight[8]; /* of the rows on the left */
    int32_t first;
    uint32_t live; /* the lanes that part the rows, as bits */
} skf_window;

/* A leaf's sample and the rules of its search. A *line* is one statistic of the rows. */
typedef struct {
    const float **cells; /* [row]: where its packed cells start */
    float **amount;      /* [line][row]: the weight, then, for outputs, each one times the weight */
    float *total;        /* [line]; for classes, the weight and then the running sum by class */
    float *left;         /* [line][16]: likewise, on the left of two windows */
    const float *ones;
    int32_t *line;     /* [row]: that of its class; rows of one class are neighbours */
    int32_t *line_end; /* [line]: one past the last row of the class */
    const float *key;  /* [row]: the output by which rows are unlike */
    skf_window *windows;
    const uint32_t *is_level; /* [place]: a mask of the categorical columns */
    uint64_t state;
    uint32_t n_rows, n_lines;
    uint32_t n_places, n_usable; /* a leaf keeps to `n_usable` neighbouring places */
    int32_t wanted, most, most_windows;
    float least; /* rows on each side */
    int classifying, entropy;
    int is_plain; /* no cell is missing, and none is a level */
} skf_search;

#define SKF_GROUPING_ROWS 16 /* whose targets shape a set of levels */

/* The generator of `stepped` in rng.pxd. */
SKF_INLINE uint32_t skf_draw(uint64_t *state) {
    *state = *state * 0xD1342543DE82EF95ULL + 1;
    return (uint32_t)(*state >> 32);
}

SKF_INLINE uint32_t skf_below(uint64_t *state, uint32_t n) {
    return (uint32_t)((uint64_t)skf_draw(state) * n >> 32);
}

/* Two random rows (OUT) with unlike targets. */
SKF_INLINE void skf_pair(const skf_search *s, uint64_t *state, uint32_t *pair) {
    uint32_t n = s->n_rows, i = skf_below(state, n), j;
    if (s->classifying) {
        uint32_t start = s->line_end[s->line[i] - 1], size = s->line_end[s->line[i]] - start;
        j = skf_below(state, n - size);
        j += j >= start ? size : 0;
    } else {
        float own = s->key[i];
        j = i + 1 + skf_below(state, n - 1);
        j -= j >= n ? n : 0;
        if (n >= SKF_FAR_ROWS) {
            uint32_t at = j < n - SKF_FAR_LOOKS ? j : n - SKF_FAR_LOOKS;
            float most = -1;
            for (int look = 0; look < SKF_FAR_LOOKS; look++, at++) {
                float distance = fabsf(s->key[at] - own);
                j += (at - j) & (0u - (distance > most));
                most = distance > most ? distance : most;
            }
        }
        for (int look = 0; look < SKF_LOOKS && s->key[j] == own; look++) j = j + 1 < n ? j + 1 : 0;
    }
    pair[0] = i, pair[1] = j;
}

/* Whether a row's target is nearer to that of the pair's first row than to that of its second. */
SKF_INLINE int skf_is_near(const skf_search *s, uint32_t row, const uint32_t *pair) {
    if (s->classifying) return s->line[row] == s->line[pair[0]];
    return fabsf(s->key[row] - s->key[pair[0]]) < fabsf(s->key[row] - s->key[pair[1]]);
}

/* The fall in weighted entropy for the lanes whose running sums start at `left`. */
static void skf_entropy_gains(const skf_search *s, const float *left, skf_window *window) {
    for (unsigned live = window->live; live; live &= live - 1) {
        int lane = skf_trailing_zeros(live);
        double gain = skf_parted(s->total[0], left[lane]), total = 0, sum = 0;
        for (uint32_t k = 1; k < s->n_lines; k++) {
            gain -= skf_parted(s->total[k] - total, left[16 * k + lane] - sum);
            total = s->total[k], sum = left[16 * k + lane];
        }
        window->gain[lane] = (float)gain;
    }
}

#define SKF_ROUTINES "forest/windows_body.h"
#include "common/each_path.h"
#define skf_search_windows(path, ...) SKF_CALL(search, path, __VA_ARGS__)
#define skf_place_missing(path, ...) SKF_CALL(place_missing, path, __VA_ARGS__)

#endif
