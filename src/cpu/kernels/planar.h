/* The kernels whose vectors run along the width of an image, so that one channel fills the lanes.
 * All elements are float32, and strides and offsets count elements. */
#pragma once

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

typedef struct lnx_planar_kernels {
    void (*correlate)(const lnx_correlation *c);
    void (*copy_strided)(const lnx_strided_rows *rows);
    /* These two take a step of 1. Rows are done in order, so those of y may overlap. */
    void (*add_rows)(const lnx_strided_rows *rows);
    void (*finish_rows)(const lnx_strided_rows *rows, const lnx_row_epilogue *epilogue);
    void (*fill)(float *y, float value, size_t count);
    /* max skips NaN. argmax gives the first greatest tap's k, or -1 if none is above -infinity. */
    lnx_pool_taps_fn *sum, *max, *argmax;
} lnx_planar_kernels;
