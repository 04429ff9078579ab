/* What the rules of attention operators share. */
#pragma once

#include "import/rule.h"

/* [B, S, H * D] as [B, S, H, D], and back. */
lnx_value *lnx_split_heads(lnx_builder *b, lnx_value *x, int32_t heads);
lnx_value *lnx_join_heads(lnx_builder *b, lnx_value *x);

/* The attribute "scale" if it is given, and else the default for q's depth. If that is not known
 * before the run, it goes into *q and the result is 1. */
float lnx_find_scale(lnx_builder *b, bool is_given, lnx_node_context *n, lnx_value **q);

/* The operands of the core's attention, with q as [B, S, H, D], and k and v as [B, H, S, D]. */
typedef struct lnx_attending {
    lnx_value *q, *k, *v;
    lnx_value *mask, *first, *end, *sinks; /* Each may be NULL. */
    float scale, cap;
    int32_t flags;
} lnx_attending;

/* Gives [B, S, H, Dv]. */
lnx_value *lnx_attend(lnx_builder *b, const lnx_attending *a);
