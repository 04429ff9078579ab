/* The kernels that resample an image. They work on lines of doubles in scratch memory, and may
 * read and write up to LNX_LINE_SLACK doubles beyond the end of a line. */
#pragma once

#include "base/dtype.h"

enum { LNX_LINE_SLACK = 16, LNX_FILTER_GROUP = 4 };

/* The filter along one axis. Pixel i of the result is a weighted sum of the pixels from firsts[i]
 * on, in which a weight of 0 hides even a NaN. Both arrays hold whole groups of pixels. */
typedef struct lnx_filter {
    size_t taps; /* An even number. */
    uint32_t *firsts;
    double *weights; /* [group][tap][pixel of the group] */
} lnx_filter;

/* The index of a pixel's first weight. The others follow, LNX_FILTER_GROUP apart. */
static inline size_t lnx_first_weight(size_t pixel, size_t taps)
{
    return (pixel - pixel % LNX_FILTER_GROUP) * taps + pixel % LNX_FILTER_GROUP;
}

typedef struct lnx_resampling {
    /* The type is float32, float64, uint8 or int8. */
    void (*to_doubles)(double *y, const void *x, lnx_dtype dtype, size_t count);
    /* Computes count pixels. x starts at the pixel origin, and has room for every tap. */
    void (*filter_line)(double *y, const double *x, size_t origin, lnx_filter filter, size_t count,
                        size_t channels);
    /* Sets exactly count elements of y, of one of those types, to the sum of each line times its
     * weight. A byte is rounded, ties to even, and saturated. */
    void (*weigh_lines)(void *y, lnx_dtype dtype, const double *const *lines, const double *weights,
                        size_t taps, size_t count);
    /* The same for pixels of float32, which need no slack. */
    void (*weigh_pixels)(float *y, const float *const *pixels, const double *weights, size_t taps,
                         size_t channels);
} lnx_resampling;
