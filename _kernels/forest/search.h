/* What the search in a slot (candidates.pyx, choose.pyx) and that in windows (windows.h) share. */
#ifndef SKF_FOREST_SEARCH_H
#define SKF_FOREST_SEARCH_H

#include <math.h>

#define SKF_LOOKS 8 /* rows looked at to find one with another target */
/* A regressor pairs a row with the farthest of a few. In smaller leaves that would chase noise. */
#define SKF_FAR_LOOKS 4
#define SKF_FAR_ROWS 32

static inline double skf_x_log_x(double x) { return x > 0 ? x * log2(x) : 0; }

/* The entropy of the two sides that a weight is parted into, times that weight. */
static inline double skf_parted(double total, double left) {
    return skf_x_log_x(total) - skf_x_log_x(left) - skf_x_log_x(total - left);
}

#endif
