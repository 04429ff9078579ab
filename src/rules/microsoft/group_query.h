/* What the two halves of GroupQueryAttention's rule share: its attention, and its caches. */
#pragma once

#include "rules/microsoft/heads.h"

enum { Q, K, V, PAST_K, PAST_V, LAST, TOTAL }; /* LAST is seqlens_k: each length less 1. */
enum {
    COS = TOTAL + 1,
    SIN,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    K_SCALE,
    V_SCALE,
    Q_NORM,
    K_NORM,
    COUNTS
};

typedef struct lnx_group_query {
    lnx_term *qkv[3]; /* [B, H, S, D] */
    /* In the rows of K and V, as [B, 1]: where the new tokens start, and where they end. */
    lnx_term *starts, *lengths;
    lnx_term *total;        /* The rows that the longest sequence may have, as a scalar. */
    lnx_term *first, *end;  /* The range of keys that each query sees: [B, 1, S or 1, 1]. */
    lnx_term *bias, *sinks; /* Each may be NULL, and so may first. */
    lnx_term *v_scale;      /* What a head's result is multiplied by, as [H, 1, D], or NULL. */
} lnx_group_query;

/* Adds zeros before and after an axis. after is a vector of one element. */
static inline lnx_term *pad_axis(lnx_node_context *n, lnx_term *x, int64_t axis, int64_t before,
                                 lnx_term *after)
{
    lnx_term *pads = APPLY_ALONG("Concat", 0, INTS(before), after);
    return APPLY("Pad", x, pads, NULL, INTS(axis));
}

/* Sets the node's present caches, and makes K and V all the keys and values to attend to. The other
 * fields are changed to suit: a sliding cache counts from its own first row, and the scales of a
 * quantized one go to Q and to v_scale. */
void lnx_update_grouped_caches(lnx_node_context *n, lnx_group_query *a);
