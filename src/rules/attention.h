/* Emits the core's attention, for the rules of every domain. B is the batch, S the sequence's
 * length, H the number of heads and D the size of a head. */
#pragma once

#include "import/rule.h"

/* These turn [B, S, H * D] into [B, S, H, D], and back. Neither leaves a size for the reshape to
 * infer, which would fail if there are no tokens. */
lnx_value *lnx_split_heads(lnx_builder *b, lnx_value *x, int32_t heads);
lnx_value *lnx_join_heads(lnx_builder *b, lnx_value *x);

/* Transposes [B, S, H, D] to [B, H, S, D], or back. */
lnx_value *lnx_swap_heads(lnx_builder *b, lnx_value *x);

/* Returns the attribute "scale" if is_given, and else 1 / sqrt(D). If only the run knows D, *q is
 * divided by sqrt(D) instead, and the result is 1. */
float lnx_attention_scale(lnx_builder *b, bool is_given, lnx_node_context *n, lnx_value **q);

typedef struct lnx_attention_args {
    lnx_value *q, *k, *v;                  /* q is [B, S, H, D]; k and v are [B, H, S, D]. */
    lnx_value *mask, *first, *end, *sinks; /* The optional operands of lnx_op_attention. */
    lnx_attention_attrs attrs;
} lnx_attention_args;

/* Returns the attention's result, as [B, S, H, Dv]. */
lnx_value *lnx_attend(lnx_builder *b, const lnx_attention_args *a);
