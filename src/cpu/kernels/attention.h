/* The kernels of attention, which read its operands as they lie. Strides are in elements. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The rows x columns sums of depth products, which replace y or are added to it. */
typedef struct lnx_small_product {
    float *y;
    const float *x, *w;
    size_t y_stride, x_stride, w_stride;
    size_t rows, columns, depth; /* None is 0. */
    bool accumulates;
    const char *prefetch; /* Memory to fetch at an even pace meanwhile. It need not be valid. */
    size_t prefetch_bytes;
} lnx_small_product;

/* One query's row of scores. */
typedef struct lnx_score_row {
    const float *mask; /* What is added to the scores, or NULL. */
    size_t first, end; /* The scores outside this range are hidden. */
} lnx_score_row;

/* Each row has room for length scores, rounded up to a multiple of LNX_MAX_LANES. */
typedef struct lnx_scores {
    float *data;
    const lnx_score_row *rows;
    size_t count, length, stride;
    float scale;
    bool keeps_nan; /* A hidden logit has -inf added to it, and is not simply -inf. */
} lnx_scores;

/* Weights are scaled down by this power of two, so that their products with finite values have a
 * finite sum in a block of LNX_SUM_TERMS. */
enum { LNX_WEIGHT_SHIFT = 10 };

typedef struct lnx_attention_kernels {
    size_t panel; /* The columns that multiply takes at a time. */
    /* w is [depth][columns] for the first, and [columns][depth] for the second. */
    void (*multiply)(const lnx_small_product *product);
    void (*multiply_transposed)(const lnx_small_product *product);
    /* Replaces each score by exp(logit - greatest) / 2^LNX_WEIGHT_SHIFT, where the logit is score *
     * scale + mask. Sets each row's greatest logit, which is at least -FLT_MAX, and its total. */
    void (*exponentiate)(const lnx_scores *scores, float *greatest, float *totals);
} lnx_attention_kernels;
