/* The matrices of a matmul or qmatmul call that the shape function accepted. */
#pragma once

#include "ops/infer.h"

/* A vector operand counts as one row of X, or one column of W. */
typedef struct lnx_product {
    size_t rows, depth, columns;
    lnx_tensor batch, x_batch, w_batch; /* The shapes without the matrices' axes. */
} lnx_product;

lnx_product lnx_call_product(const lnx_call *call);

/* Which of an operand's matrices goes into this matrix of the result. */
size_t lnx_batch_source(const lnx_tensor *batch, const lnx_tensor *operand_batch, size_t matrix);
