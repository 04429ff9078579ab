/* The vector kernels: one table for each instruction set, all made from the same templates.
 *
 * A kernel touches only the elements that its contract names, and never allocates or fails.
 * Integer results are the same bytes on every instruction set. */
#pragma once

#include "base/layer.h"

/* ---- Products ----
 *
 * Sums are built from steps. In one step, each 32-bit lane gains the dot product of depth inputs,
 * which fill 32 bits, with depth weights. Inputs are float32, or uint8 that may be widened to 16
 * bits. Weights are float32 or int8, and sums are float32 or wrapping int32. */

enum { LNX_MAX_TILE_ROWS = 6, LNX_MAX_TILE_VECTORS = 4, LNX_MAX_DEPTH = 4, LNX_MAX_LANES = 16 };

/* Two products of a uint8 and a weight of up to this size add up within 16 bits. */
enum { LNX_SMALL_WEIGHT = 64 };

/* Some rows times one panel of weights. A row is read in runs, which start at its offsets. */
typedef struct lnx_tile {
    const char *const *rows;
    const size_t *offsets; /* In bytes. */
    size_t runs, steps;    /* The steps of each run, at least 1. */
    const char *weights;   /* [run][step][column][depth] */
    void *sums;            /* [row][column], aligned to a cache line. */
    bool accumulates;      /* Adds to the sums, rather than setting them. */
    const char *prefetch;  /* Fetched into the cache, prefetch_step bytes further each step. */
    size_t prefetch_step;
} lnx_tile;

typedef void lnx_tile_fn(const lnx_tile *tile);

/* A 32-bit number for each output channel, or the same for all, or 0 for all if data is NULL. */
typedef struct lnx_per_channel {
    const void *data;
    bool varies;
} lnx_per_channel;

typedef enum lnx_finish {
    LNX_FLOAT_TO_FLOAT,
    LNX_INT_TO_INT,
    LNX_INT_TO_FLOAT,
    LNX_INT_TO_BYTE
} lnx_finish;

/* Turns sums into results. An integer sum is first corrected for the zero points:
 *     sum + sum_bias - x_zero * weight_sums[channel] - w_zero[channel] * row_sums[row]
 * The rest is as ops/ops.h describes for layers, with low and high infinite for no clamp. */
typedef struct lnx_epilogue {
    lnx_finish finish;
    lnx_per_channel sum_bias, weight_sums, w_zero, scale, bias; /* The scale is never NULL. */
    int32_t x_zero, zero;
    float low, high;
    bool applies_gelu;
    lnx_qadd add;
    void *result;
    const void *residual; /* Laid out as the result, which it may be. Or NULL. */
    size_t stride;        /* The elements from one row of the result to the next. */
} lnx_epilogue;

/* A rectangle of the result. */
typedef struct lnx_patch {
    size_t row, rows, channel, channels;
} lnx_patch;

/* sums has a row every sums_stride lanes, and so has row_sums, which may be NULL, every vector. */
typedef void lnx_finish_fn(const lnx_epilogue *epilogue, lnx_patch patch, const void *sums,
                           size_t sums_stride, const int32_t *row_sums);

/* The rows that it takes at once, which hides the latency of a step and divides the usual sizes. */
enum { LNX_DEPTHWISE_PIXELS = 7 };

/* For each row of the patch, which starts at channel 0, and each channel: one step for each tap,
 * on the lane at taps[tap] + row * row_step + 4 * channel. Then the epilogue, with no row sums.
 * weights is [vector of channels][tap][lane][depth]. */
typedef void lnx_depthwise_fn(const lnx_epilogue *epilogue, lnx_patch patch,
                              const char *const *taps, size_t tap_count, size_t row_step,
                              const char *weights);

typedef struct lnx_products {
    size_t depth;
    size_t rows, vectors;                                        /* Of the largest tile. */
    lnx_tile_fn *tiles[LNX_MAX_TILE_ROWS][LNX_MAX_TILE_VECTORS]; /* [rows - 1][vectors - 1] */
} lnx_products;

/* ---- Rows of elements. A result may be one of the operands. ---- */

typedef void lnx_unary_fn(float *y, const float *x, size_t count);

/* A step is 1, or 0 to repeat one element. */
typedef void lnx_binary_fn(float *y, const float *a, size_t a_step, const float *b, size_t b_step,
                           size_t count);

/* Combines the same element of several rows. */
typedef void lnx_combine_fn(void *y, const char *const *rows, size_t row_count, size_t count);

typedef struct lnx_kernels {
    const char *name;
    size_t lanes; /* The 32-bit lanes of a vector. */

    const lnx_products *floats, *bytes;
    const lnx_products *small_bytes; /* For weights within LNX_SMALL_WEIGHT. */
    lnx_finish_fn *finish;
    lnx_depthwise_fn *depthwise;
    /* Widens uint8 to 16 bits, for products of depth 2. */
    void (*widen)(void *y, const uint8_t *x, size_t count);
    /* Makes lanes for an integer depthwise from up to depth rows. The rest of a lane is 0. */
    void (*interleave)(void *y, const uint8_t *const *rows, size_t row_count, size_t count);

    lnx_unary_fn *abs, *neg, *sqrt, *exp, *erf, *tanh, *sigmoid, *gelu;
    lnx_binary_fn *add, *sub, *mul, *div, *min, *max;
    void (*clamp)(float *y, const float *x, size_t count, float low, float high);

    /* flip is 128 where the bytes are int8, and else 0. zero is in the range of uint8. */
    void (*quantize)(uint8_t *y, const float *x, size_t count, float scale, int zero, int flip);
    void (*dequantize)(float *y, const uint8_t *x, size_t count, float scale, int zero, int flip);
    void (*flip_sign)(uint8_t *y, const uint8_t *x, size_t count);
    void (*qadd)(uint8_t *y, const uint8_t *a, const uint8_t *b, size_t count, const lnx_qadd *add);

    /* Stretches the least and the greatest in bounds over the elements, NaN aside. */
    void (*stretch)(float bounds[2], const float *x, size_t count);
    float (*sum)(const float *x, size_t count);
    /* The softmax of x * scale + mask. mask may be NULL. */
    void (*softmax)(float *y, const float *x, size_t count, float scale, const float *mask);
    /* scale and bias may be NULL. */
    void (*norm)(float *y, const float *x, size_t count, float epsilon, const float *scale,
                 const float *bias);

    /* max_floats skips NaN. */
    lnx_combine_fn *max_bytes, *max_floats, *sum_floats;

    /* y[column][row] = x[row][column], for 32-bit elements at any alignment. Strides are in bytes.
     */
    void (*transpose)(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                      size_t columns);
} lnx_kernels;

/* The kernels that this CPU can run, from the plainest up, and then NULL. */
const lnx_kernels *lnx_usable_kernels(size_t index);

/* The best usable kernels that are no better than the named ones. The name may be NULL or empty. */
lnx_status lnx_choose_kernels(const char *cap, const lnx_kernels **out, lnx_error *error);
