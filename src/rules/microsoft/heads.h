/* Rearranges heads for the attention operators of com.microsoft, in standard operators. */
#pragma once

#include "rules/expansion.h"

static inline lnx_term *swap_heads(lnx_node_context *n, lnx_term *x)
{
    return lnx_apply_transpose(n, x, (int64_t[]){0, 2, 1, 3}, 4);
}

/* Splits the last axis into `count` groups, or else into groups of `length`. */
static inline lnx_term *in_groups(lnx_node_context *n, lnx_term *x, lnx_term *count,
                                  lnx_term *length)
{
    lnx_term *other = APPLY("Div", lnx_term_sizes(n, x, -1, INT64_MAX), count ? count : length);
    return RESHAPE(x, lnx_term_sizes(n, x, 0, -1), count ? count : other, count ? other : length);
}

/* Reshapes [B, S, H * D] to [B, S, H, D]. */
static inline lnx_term *split_heads(lnx_node_context *n, lnx_term *x, int64_t heads)
{
    int64_t width = lnx_dim(lnx_term_type(x), 2);
    /* A size of -1 could not be inferred if there are no tokens. */
    lnx_term *depth =
        width >= heads ? INTS(width / heads) : APPLY("Div", lnx_term_size(n, x, 2), INTS(heads));
    return APPLY("Reshape", x, APPLY_ALONG("Concat", 0, INTS(0, 0, heads), depth));
}

/* Reshapes [B, S, H, D] to [B, S, H * D]. */
static inline lnx_term *join_heads(lnx_node_context *n, lnx_term *y)
{
    int64_t width = lnx_term_type(y)->rank == 4 ? lnx_dims_product(lnx_term_type(y), 2, 4) : -1;
    /* Taking B and S from input 0 lets shape inference see that they are unchanged. */
    lnx_term *tokens = APPLY("Gather", APPLY("Shape", n->arguments[0]), INTS(0, 1));
    return APPLY("Reshape", y, APPLY_ALONG("Concat", 0, tokens, INTS(width > 0 ? width : -1)));
}

/* Rotates x [B, H, S, D]. By default the caches' width says how much of a head is rotated. */
lnx_term *lnx_rotate_heads(lnx_node_context *n, lnx_term *x, lnx_term *const *caches,
                           lnx_term *positions, const char *interleaved);

/* Returns positions as [B, S]. If only one is given, the tokens of x count up from it. */
lnx_term *lnx_token_positions(lnx_node_context *n, lnx_term *given, lnx_term *x);
