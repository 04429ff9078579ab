/* The kernels whose vectors run along the width of an image, so that one channel fills the lanes.
 * All elements are float32, and strides and offsets count elements. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* y[r][i] is the sum over k, in order, of weights[r][k] * x[offsets[k] + i], for each i below
 * count. The rows of weights are dense, and may have any alignment. terms is at least 1. */
typedef struct lnx_correlation {
    float *y;
    const float *x;
    const size_t *offsets;
    const char *weights;
    size_t y_stride, rows, terms, count;
} lnx_correlation;

/* The window of one filter, whose lines lie a pitch apart in x, as those of the results do. Its
 * height is at least 2. */
typedef struct lnx_stacked_window {
    size_t height, width, pitch, lines;
} lnx_stacked_window;

enum { LNX_STACKED_LINES = 8 };

/* Copies rows of count elements, which lie step apart in x and side by side in y. */
typedef struct lnx_strided_rows {
    float *y;
    const float *x;
    size_t y_stride, x_stride, step, rows, count;
} lnx_strided_rows;

/* Turns an element x into clamp(x * scale + bias + residual). The residual is NULL, or has rows of
 * its own, which may be those of the result. */
typedef struct lnx_row_epilogue {
    float scale, bias, low, high;
    const float *residual;
    size_t residual_stride;
} lnx_row_epilogue;

/* y[i] combines x[offsets[k] + i] over the taps k, in order. count is rounded up to whole vectors,
 * for which x and y must have room. */
typedef void lnx_pool_taps_fn(float *y, const float *x, const size_t *offsets, size_t taps,
                              size_t count);

/* The taps of an element lie at offsets from it. There may be none. */
typedef struct lnx_row_taps {
    const size_t *offsets;
    size_t count;
    bool takes_max;
    /* Unless these are NULL, a sum is divided by the product of its column's and its row's. */
    const float *column_divisors, *row_divisors;
} lnx_row_taps;

typedef struct lnx_planar_kernels {
    void (*correlate)(const lnx_correlation *c);
    /* Correlates one row of weights with so many lines of count results, which share their loads.
     * It sums each column of a window in turn, and rounds lines up to a multiple of
     * LNX_STACKED_LINES and count to whole vectors. */
    void (*correlate_lines)(const lnx_correlation *c, const lnx_stacked_window *window);
    void (*copy_strided)(const lnx_strided_rows *rows);
    /* These two take a step of 1. Rows are done in order, so those of y may overlap. */
    void (*add_rows)(const lnx_strided_rows *rows);
    void (*finish_rows)(const lnx_strided_rows *rows, const lnx_row_epilogue *epilogue);
    void (*fill)(float *y, float value, size_t count);
    /* max skips NaN. argmax gives the first greatest tap's k, or -1 if none is above -infinity. */
    lnx_pool_taps_fn *sum, *max, *argmax;
    /* Takes the maximum or the sum of the taps at each element of the rows. Returns whether some
     * maximum is -0. With a step above 1, it may read a vector of steps past the end of a row. */
    bool (*pool_rows)(const lnx_strided_rows *rows, const lnx_row_taps *taps);
} lnx_planar_kernels;
