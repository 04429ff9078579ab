/* The matrices of a matmul or qmatmul call that the shape function accepted. */
#pragma once

#include "ops/infer.h"

/* A vector operand counts as one row of X, or one column of W. */
typedef struct lnx_product {
    size_t rows, depth, columns;
    lnx_tensor batch, x_batch, w_batch; /* The shapes without the matrices' axes. */
} lnx_product;

lnx_product lnx_call_product(const lnx_call *call);

/* If all matrices of X meet the same weights, makes their rows one matrix. */
static inline void lnx_join_matrices(lnx_product *p)
{
    if (lnx_tensor_count(&p->w_batch) == 1) {
        p->rows *= lnx_tensor_count(&p->batch);
        p->batch.rank = p->x_batch.rank = p->w_batch.rank = 0;
    }
}

/* Which of an operand's matrices goes into this matrix of the result. */
size_t lnx_batch_source(const lnx_tensor *batch, const lnx_tensor *operand_batch, size_t matrix);
