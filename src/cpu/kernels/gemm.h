/* The kernels of convolutions and matrix products.
 *
 * Sums are built from steps. In one step, each 32-bit lane gains the dot product of depth inputs,
 * which fill 32 bits, with depth weights. Inputs are float32, or uint8 that may be widened to 16
 * bits. Weights are float32 or int8, and sums are float32 or wrapping int32. */
#pragma once

#include <stdalign.h>

#include "ir/geometry.h"

enum {
    LNX_MAX_TILE_ROWS = 6,
    LNX_MAX_TILE_VECTORS = 4,
    LNX_MAX_DEPTH = 4,
    LNX_MAX_LANES = 16,
    LNX_MAX_PANEL = LNX_MAX_TILE_VECTORS * LNX_MAX_LANES,
    LNX_SUM_TERMS = 512,  /* A long float sum starts a new block after about so many terms. */
    LNX_SMALL_WEIGHT = 64 /* Two products of a uint8 and such a weight add up within 16 bits. */
};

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
    lnx_per_channel sum_bias, weight_sums, w_zero, scale, bias; /* No scale means 1. */
    int32_t x_zero, zero;
    float low, high;
    bool applies_gelu;
    lnx_qadd add;
    void *result;
    const void *residual; /* Laid out as the result, which it may be. Or NULL. */
    size_t stride;        /* The elements from one row of the result to the next. */
} lnx_epilogue;

/* A zero point twice in 16 bits, and the least and the greatest result four times in 8. */
typedef struct lnx_byte_range {
    uint32_t zero, low, high;
} lnx_byte_range;

/* An epilogue made ready for the channels of one panel. Only start is for callers to read. */
typedef struct lnx_epilogue_params {
    alignas(LNX_CACHE_LINE) int32_t start[LNX_MAX_PANEL]; /* What the sums start from. */
    int32_t w_zero[LNX_MAX_PANEL];
    float scale[LNX_MAX_PANEL], bias[LNX_MAX_PANEL];
    char *result;
    const char *residual;
    size_t row_bytes, channels;
    lnx_finish finish;
    bool has_fast_path; /* It is one of the usual epilogues, which have faster code. */
    bool has_scale, has_bias, has_low, has_high, applies_gelu;
    float low, high, magic_bias_less_zero;
    int32_t zero;
    lnx_qadd add;
    lnx_byte_range range;
} lnx_epilogue_params;

typedef void lnx_prepare_fn(lnx_epilogue_params *params, const lnx_epilogue *epilogue,
                            size_t channel, size_t channels);

/* Some rows times one panel of weights. A row is read in runs, which start at shift plus each
 * offset. A matrix tile gives each step's inputs to every lane. In a depthwise tile a run is one
 * step, in which each of the finisher's channels has inputs of its own. */
typedef struct lnx_tile {
    const char *const *rows;
    const size_t *offsets; /* In bytes. */
    size_t shift, runs, steps;
    const char *weights;  /* [run][step][column][depth] */
    const char *prefetch; /* Fetched into the cache, prefetch_step bytes further each step. */
    size_t prefetch_step;
    const void *start;                 /* Every row's first sums, or NULL to go on from sums. */
    void *sums;                        /* [row][column]. Both are aligned to a cache line. */
    const lnx_epilogue_params *params; /* NULL to leave the sums in sums. */
    size_t row;                        /* The first row's place in the result. */
    const int32_t *row_sums;           /* One at the start of each vector, if there is a w_zero. */
} lnx_tile;

typedef void lnx_tile_fn(const lnx_tile *tile);

typedef struct lnx_gemm_config {
    size_t depth;
    size_t rows, vectors;                                        /* Of the largest tile. */
    lnx_tile_fn *tiles[LNX_MAX_TILE_ROWS][LNX_MAX_TILE_VECTORS]; /* [rows - 1][vectors - 1] */
} lnx_gemm_config;

/* A panel of weights of 4 or 8 bits. Each group of rows has a float32 scale for each column, then
 * perhaps a zero point, and then [row / fields][column] words of signed fields, lowest first. */
typedef struct lnx_lowbit_panel {
    const void *data; /* Aligned to a vector. */
    size_t vectors, bits, groups, group_size;
    bool has_zeros;
    const float *x_sums; /* With zero points: the sum of each group's inputs. */
} lnx_lowbit_panel;

/* The sums at the points of one square of Winograd's method, and where its results go. */
typedef struct lnx_winograd_tile {
    const char *sums;
    size_t sums_stride; /* From one point to the next. */
    char *results;      /* [line][pixel][column] */
    size_t line_bytes, vectors;
    const int32_t *start; /* Added to integer results. */
} lnx_winograd_tile;

typedef struct lnx_winograd {
    size_t side; /* Of a square of outputs, or 0 if the method does not pay. */
    const lnx_gemm_config *config;
    /* From (side + 2)^2 pixels to as many points, which lie stride apart and are written in whole
     * vectors. Bytes come in whole vectors of 16-bit lanes. Returns whether the points may be used:
     * never if a float is NaN or above 2^49 in size, and always if all are within 2^43. */
    bool (*transform)(char *y, size_t stride, const char *const *pixels, size_t channels);
    void (*restore)(const lnx_winograd_tile *tile);
} lnx_winograd;
