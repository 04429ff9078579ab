/* What linear_attention's evaluator and executor share. Its definition has the contract. */
#pragma once

#include "ops/infer.h"

enum {
    LNX_LINEAR_Q,
    LNX_LINEAR_K,
    LNX_LINEAR_V,
    LNX_LINEAR_STATE,
    LNX_LINEAR_DECAY,
    LNX_LINEAR_BETA,
    LNX_LINEAR_OPERANDS
};

typedef struct lnx_linear_attention {
    size_t batch, tokens, heads, v_heads;
    size_t depth, width;              /* A state's rows and columns. */
    size_t row_stride, column_stride; /* Within a state. */
    size_t slots;                     /* The states of each head in the result. */
} lnx_linear_attention;

/* For a call with known shapes that the shape function accepted. */
lnx_linear_attention lnx_call_linear_attention(const lnx_call *call);

/* The row of Q or K that serves a row of a tensor with that many heads. */
static inline size_t lnx_shared_row(const lnx_tensor *x, size_t row, size_t heads)
{
    return row / (heads / (size_t)x->dims[2]);
}

/* The beta for a row of V, or 1 if there is none. */
float lnx_update_rate(const lnx_call *call, size_t row);
