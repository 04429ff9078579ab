/* The weights of lowbit_matmul and lowbit_gather. */
#pragma once

#include "ops/ops.h"

/* A matrix of codes, with a scale and perhaps a zero point for each block of a column's rows. */
typedef struct lnx_lowbit_weights {
    const lnx_tensor *codes, *scales, *zeros;
    const float *codebook; /* NULL, or the 16 numbers that the codes stand for. */
    size_t columns;
    size_t depth;         /* The rows that meet an input, which leaves out the padding. */
    size_t block, blocks; /* The rows of a block, and the blocks of a column. */
    size_t input_block;   /* The inputs that are quantized together, or 0 if they stay floats. */
    size_t code_column, code_row, scale_column, scale_block; /* Strides. */
    size_t zero_step; /* A zero point's index is its scale's times this, which is 0 or 1. */
} lnx_lowbit_weights;

/* The kind and layer.block, transposed_w and padding_rows are as in lowbit_matmul. */
lnx_lowbit_weights lnx_find_lowbit_weights(const lnx_attrs *attrs, const lnx_tensor *codes,
                                           const lnx_tensor *scales, const lnx_tensor *zeros);

/* The codebook of a kind, or NULL. */
const float *lnx_codebook(int kind);

/* Which operands hold one matrix. */
typedef struct lnx_lowbit_operands {
    size_t codes, scales, zeros;
} lnx_lowbit_operands;

/* The parts of an operator's check and of its shape function that concern one matrix. */
bool lnx_has_lowbit_matrix(const struct lnx_node *node, lnx_lowbit_operands at);
lnx_status lnx_check_lowbit_matrix(const lnx_call *call, lnx_lowbit_operands at);

/* For evaluators: these read a row of operand 0 as the product sees it, and multiply it. */
void lnx_read_lowbit_row(const lnx_call *call, const lnx_lowbit_weights *w, size_t row, double *x);
double lnx_sum_lowbit_column(const lnx_call *call, const lnx_lowbit_weights *w, size_t column,
                             const double *x);

/* Whether lowbit_gather can take these weights of a lowbit_matmul. */
bool lnx_can_gather_lowbit(const lnx_lowbit_weights *w, const lnx_attrs *attrs);

/* Reads one index of a lowbit_gather, and refuses it if it is out of range. */
lnx_status lnx_gathered_column(const lnx_call *call, size_t position, size_t *column);
