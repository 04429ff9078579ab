/* Rounds a matrix of weights to 4 or 8 bits, with a scale and an integer zero point for each block
 * of a column. */
#pragma once

#include "base/tensor.h"
#include "quantize/gram.h"

/* Weights as they stand in a tensor, at any alignment. Equal matrices have equal bytes. */
typedef struct lnx_float_matrix {
    const char *data;
    size_t depth, columns;
    size_t is_transposed;   /* Whether the data is [columns][depth]. */
    lnx_dtype stored, used; /* The data's type, and the one that the model casts it to. */
} lnx_float_matrix;

/* Adds each channel's share of a column's sum of squares, on average, to shares. *is_finite says
 * whether all those sums are. */
lnx_status lnx_add_channel_shares(const lnx_float_matrix *m, const lnx_workers *w, float *shares,
                                  bool *is_finite, lnx_error *error);

/* The operands of MatMulNBits and GatherBlockQuantized, which have a row for each column. */
enum { LNX_CODES, LNX_SCALES, LNX_ZEROS, LNX_BLOCK_OPERANDS };

typedef struct lnx_blocks {
    int bits;
    lnx_tensor operands[LNX_BLOCK_OPERANDS];
    lnx_buffer memory;
    double signal, noise; /* The powers of the results and of their errors, as the factor tells. */
} lnx_blocks;

/* The codes are [columns, blocks, bytes], or with is_table [columns, depth] of 8 bits. */
lnx_status lnx_blocks_create(const lnx_float_matrix *m, int bits, bool is_table, lnx_blocks *out,
                             lnx_error *error);

/* Rounds the columns from first up to end, for inputs that are multiplied by gains. */
lnx_status lnx_round_columns(const lnx_float_matrix *m, size_t first, size_t end,
                             const float *gains, const lnx_factor *factor, const lnx_workers *w,
                             lnx_blocks *out, lnx_error *error);
