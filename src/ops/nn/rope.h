/* What the reference evaluator and the executor of rope share. */
#pragma once

#include "ops/infer.h"

/* Pair i is the elements i * step and i * step + distance of a head. */
typedef struct lnx_rope {
    size_t batch, tokens, heads, depth, pairs, step, distance;
} lnx_rope;

/* Describes a call that the shape function accepted. Refuses a position out of range. */
lnx_status lnx_call_rope(const lnx_call *call, lnx_rope *out);

/* Where a token's row of cos and of sin begins. Tokens are counted through the whole batch. */
size_t lnx_rope_angles(const lnx_call *call, const lnx_rope *rope, size_t token);

/* Where one of a token's heads begins in x. */
static inline size_t lnx_rope_head(const lnx_call *call, const lnx_rope *r, size_t token,
                                   size_t head)
{
    if (call->attrs->rope.token_axis == 1)
        return (token * r->heads + head) * r->depth;
    return ((token / r->tokens * r->heads + head) * r->tokens + token % r->tokens) * r->depth;
}
