/* The loops that add rows' sums, `width` integers each, to bins. A width is 1 or even. */
#ifndef SKF_HISTOGRAM_H
#define SKF_HISTOGRAM_H

#include "common/vectors.h"

/* Up to four dense features. Row i's bin in feature k is bytes[i * step + places[k]]. */
typedef struct {
    int64_t *histograms[4];
    int64_t places[4];
    int n_features;
    const uint8_t *bytes;
    int64_t step;
} skf_group;

/* Row r's bin in large feature k is bins[r * n_features + k], counted from offsets[k]. */
typedef struct {
    const uint16_t *bins;
    const uint32_t *offsets;
    int64_t n_features;
} skf_large;

/* Row r has the bins entries[starts[r]:starts[r + 1]]. Eight spare entries follow the last. */
typedef struct {
    const int64_t *starts;
    const uint32_t *entries;
    int are_long; /* so that a loop over each row's own costs little */
} skf_lists;

typedef struct {
    int64_t row, done; /* a place among the rows, and among that row's entries */
} skf_cursor;

/* Prefetch for some later ones of `n` rows, taking their lists to be about `length` long. */
SKF_INLINE void skf_fetch_lists(const skf_lists *lists, const int32_t *rows, int64_t n,
                                int64_t length) {
    if (n <= 8) return;
    skf_prefetch(lists->starts + rows[8]);
    for (int64_t at = 0; at <= length; at += 16)
        skf_prefetch(lists->entries + lists->starts[rows[4]] + at);
}

#define SKF_RUN 512

/* Copy about SKF_RUN entries, each with the place of its row; return how many. Eight are copied
 * at a time, since a loop over each row's own few would mostly be mispredicted. */
SKF_INLINE int64_t skf_next_run(const skf_lists *lists, const int32_t *rows, int64_t n,
                                skf_cursor *cursor, uint32_t *entries, uint32_t *owners) {
    const int64_t *starts = lists->starts;
    const uint32_t *all = lists->entries;
    int64_t i = cursor->row, done = cursor->done, length = 0;
    while (i < n && length < SKF_RUN) {
        const int64_t at = starts[rows[i]] + done, left = starts[rows[i] + 1] - at;
        if (i + 64 < n) {
            skf_prefetch(starts + rows[i + 64]);
            skf_prefetch(all + starts[rows[i + 32]] + done);
        }
        memcpy(entries + length, all + at, 32);
        for (int k = 0; k < 8; k++) owners[length + k] = (uint32_t)i;
        if (left > 8) {
            length += 8, done += 8;
        } else {
            length += left, done = 0, i++;
        }
    }
    cursor->row = i, cursor->done = done;
    return length;
}

/* Call a function with `width` first, as a constant if it is a common one. */
#define SKF_BY_WIDTH(function, ...)                                    \
    (width == 1 ? function(1, __VA_ARGS__)                             \
     : width == 2 ? function(2, __VA_ARGS__)                           \
     : width == 4 ? function(4, __VA_ARGS__)                           \
     : width == 8 ? function(8, __VA_ARGS__) : function(width, __VA_ARGS__))

#define SKF_AHEAD 32 /* rows between a prefetch and its use; a list of rows has as many to spare */
/* The features that `skf_count_words` takes at once: as many as a first cache of 32 kB holds. */
#define SKF_MOST_WORDS 14
/* The words of a feature's tally. With just 256, every other feature's bins would share the low
 * bits of their addresses, and loads would wait for unrelated stores. */
#define SKF_TALLY 264

/* Rising rows of one word each. Row r is words[r], and its bins start at bins[r * row_bytes]. */
typedef struct {
    const uint8_t *bins;
    int64_t row_bytes;
    const int64_t *words;
    const int32_t *rows;
    int64_t n_rows;
    /* Bins for a later pass, which are fetched meanwhile: as many rows, or NULL. */
    const uint8_t *later_bins;
    const int32_t *later_rows;
} skf_pass;

SKF_INLINE void skf_add_word(int n_features, int64_t *tally, const uint8_t *bins, int64_t word) {
    for (int k = 0; k + 1 < n_features; k += 2) { /* a load for each bin would be the limit */
        const uint64_t two = skf_two_bytes(bins + k);
        (tally + SKF_TALLY * k)[two & 255] += word;
        (tally + SKF_TALLY * (k + 1))[two >> 8] += word;
    }
    if (n_features & 1) (tally + SKF_TALLY * (n_features - 1))[bins[n_features - 1]] += word;
}

SKF_INLINE void skf_add_words(int n_features, int64_t *tally, const skf_pass pass) {
    if (pass.rows[pass.n_rows - 1] - pass.rows[0] == pass.n_rows - 1) { /* a run, as in a root */
        const uint8_t *bins = pass.bins + pass.rows[0] * pass.row_bytes;
        const int64_t *word = pass.words + pass.rows[0], *end = word + pass.n_rows;
        for (; word < end; word++, bins += pass.row_bytes) {
            skf_prefetch(bins + 2 * SKF_AHEAD * pass.row_bytes);
            skf_add_word(n_features, tally, bins, *word);
        }
        return;
    }
    for (int64_t i = 0; i < pass.n_rows; i++) {
        const int64_t row = pass.rows[i], ahead = pass.rows[i + SKF_AHEAD];
        skf_prefetch(pass.bins + ahead * pass.row_bytes);
        skf_prefetch(pass.words + ahead);
        if (pass.later_rows)
            skf_prefetch_far(pass.later_bins + pass.later_rows[i] * pass.row_bytes);
        skf_add_word(n_features, tally, pass.bins + row * pass.row_bytes, pass.words[row]);
    }
}

/* The loop that large fits spend their time in: add the rows to their bins in some features. */
static inline void skf_count_words(int64_t *tally, int n_features, const skf_pass *pass) {
#define SKF_CASE(n) case n: skf_add_words(n, tally, *pass); break;
    switch (n_features) {
        SKF_CASE(1) SKF_CASE(2) SKF_CASE(3) SKF_CASE(4) SKF_CASE(5) SKF_CASE(6) SKF_CASE(7)
        SKF_CASE(8) SKF_CASE(9) SKF_CASE(10) SKF_CASE(11) SKF_CASE(12) SKF_CASE(13) SKF_CASE(14)
    }
#undef SKF_CASE
}

SKF_INLINE void skf_copy(int64_t width, int clears, int64_t *from, const int32_t *places,
                         int64_t n, int64_t *to) {
    for (int64_t i = 0; i < n; i++) {
        if (!clears && i + 24 < n) skf_prefetch(from + places[i + 24] * width);
        memcpy(to + i * width, from + places[i] * width, (size_t)width * 8);
        if (clears) memset(from + places[i] * width, 0, (size_t)width * 8);
    }
}

/* Copy the sums at `n` places of `from` to the start of `to`. */
static inline void skf_gather(const int64_t *from, const int32_t *places, int64_t n, int64_t width,
                              int64_t *to) {
    SKF_BY_WIDTH(skf_copy, 0, (int64_t *)from, places, n, to);
}

/* The same, leaving zeros behind. */
static inline void skf_take(int64_t *from, const int32_t *places, int64_t n, int64_t width,
                            int64_t *to) {
    SKF_BY_WIDTH(skf_copy, 1, from, places, n, to);
}

SKF_INLINE void skf_sum(int64_t width, const int64_t *restrict sums, int64_t n,
                        int64_t *restrict total) {
    for (int64_t i = 0; i < n; i++)
        for (int64_t lane = 0; lane < width; lane++) total[lane] += sums[i * width + lane];
}

/* Add `n` rows to `total`. */
static inline void skf_count_total(const int64_t *sums, int64_t width, int64_t n, int64_t *total) {
    SKF_BY_WIDTH(skf_sum, sums, n, total);
}

#define SKF_ROUTINES "boosting/histogram.h"
#include "common/each_path.h"
#define skf_count_dense(path, ...) SKF_CALL(count_dense, path, __VA_ARGS__)
#define skf_count_large(path, ...) SKF_CALL(count_large, path, __VA_ARGS__)
#define skf_count_listed(path, ...) SKF_CALL(count_listed, path, __VA_ARGS__)

#elif defined(V)

/* Add one row to `n` bins. Like the steps below, it is inlined with constants for arguments. */
SKF_STEP void V(add_row)(int64_t *const *bins, int n, const int64_t *sums, int64_t width) {
    int64_t lane = 0;
    if (width == 1) {
        const int64_t word = sums[0];
        for (int k = 0; k < n; k++) bins[k][0] += word;
    }
    for (; lane + 4 <= width; lane += 4) {
        const V(vector) quad = V(load)(sums + lane);
        for (int k = 0; k < n; k++)
            V(store)(bins[k] + lane, V(add_u64)(quad, V(load)(bins[k] + lane)));
    }
    if (width & 2) {
        const V(half) pair = V(load_half)(sums + lane);
        for (int k = 0; k < n; k++)
            V(store_half)(bins[k] + lane, V(add_halves_u64)(pair, V(load_half)(bins[k] + lane)));
    }
}

SKF_STEP void V(add_dense)(int64_t width, int n_features, const skf_group *given,
                           const int64_t *sums, int64_t n) {
    const skf_group group = *given;
    const uint8_t *row = group.bytes;
    for (int64_t i = 0; i < n; i++, row += group.step) {
        int64_t *bins[4];
        for (int k = 0; k < n_features; k++)
            bins[k] = group.histograms[k] + row[group.places[k]] * width;
        V(add_row)(bins, n_features, sums + i * width, width);
    }
}

/* Add `n` rows to a group of dense features. */
SKF_ROUTINE void V(count_dense)(const skf_group *group, const int64_t *sums, int64_t width,
                                int64_t n) {
    switch (group->n_features) {
    case 1: SKF_BY_WIDTH(V(add_dense), 1, group, sums, n); break;
    case 2: SKF_BY_WIDTH(V(add_dense), 2, group, sums, n); break;
    case 3: SKF_BY_WIDTH(V(add_dense), 3, group, sums, n); break;
    default: SKF_BY_WIDTH(V(add_dense), 4, group, sums, n);
    }
}

SKF_STEP void V(add_large)(int64_t width, int64_t *histogram, const skf_large large,
                           const int32_t *rows, const int64_t *sums, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        const uint16_t *row = large.bins + rows[i] * large.n_features;
        int64_t *bins[2], k = 0;
        if (i + 32 < n) skf_prefetch(large.bins + rows[i + 32] * large.n_features);
        for (; k + 2 <= large.n_features; k += 2) {
            bins[0] = histogram + (large.offsets[k] + row[k]) * width;
            bins[1] = histogram + (large.offsets[k + 1] + row[k + 1]) * width;
            V(add_row)(bins, 2, sums + i * width, width);
        }
        if (k < large.n_features) {
            bins[0] = histogram + (large.offsets[k] + row[k]) * width;
            V(add_row)(bins, 1, sums + i * width, width);
        }
    }
}

/* Add the i-th sums to the bins of rows[i] in all the large features. */
SKF_ROUTINE void V(count_large)(int64_t *histogram, const skf_large *large, const int32_t *rows,
                                const int64_t *sums, int64_t width, int64_t n) {
    SKF_BY_WIDTH(V(add_large), histogram, *large, rows, sums, n);
}

SKF_STEP void V(add_listed)(int64_t width, int64_t *histogram, const skf_lists *lists,
                            const int32_t *rows, const int64_t *sums, int64_t n) {
    uint32_t entries[SKF_RUN + 8], owners[SKF_RUN + 8];
    skf_cursor cursor = {0, 0};
    for (int64_t i = 0; i < n && lists->are_long; i++) {
        const uint32_t *entry = lists->entries + lists->starts[rows[i]];
        const int64_t length = lists->starts[rows[i] + 1] - lists->starts[rows[i]];
        int64_t *bins[4], at = 0;
        skf_fetch_lists(lists, rows + i, n - i, length);
        for (; at + 4 <= length; at += 4) {
            for (int k = 0; k < 4; k++) bins[k] = histogram + entry[at + k] * width;
            V(add_row)(bins, 4, sums + i * width, width);
        }
        for (; at < length; at++) {
            bins[0] = histogram + entry[at] * width;
            V(add_row)(bins, 1, sums + i * width, width);
        }
    }
    while (cursor.row < n && !lists->are_long) {
        const int64_t length = skf_next_run(lists, rows, n, &cursor, entries, owners);
        for (int64_t i = 0; i < length; i++) {
            int64_t *bin = histogram + entries[i] * width;
            V(add_row)(&bin, 1, sums + owners[i] * width, width);
        }
    }
}

/* Add the i-th sums to the bins that are listed for rows[i]. */
SKF_ROUTINE void V(count_listed)(int64_t *histogram, const skf_lists *lists, const int32_t *rows,
                                 const int64_t *sums, int64_t width, int64_t n) {
    SKF_BY_WIDTH(V(add_listed), histogram, lists, rows, sums, n);
}

#endif
