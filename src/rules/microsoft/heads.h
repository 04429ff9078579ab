/* What the attention operators of com.microsoft share. */
#pragma once

#include "rules/microsoft/terms.h"

static inline void refuse_input(lnx_node_context *n, size_t input, const char *name)
{
    if (n->arguments[input])
        lnx_unsupported(n->b, "the input %s is not supported", name);
}

static inline void refuse_attribute(lnx_node_context *n, const char *name)
{
    if (lnx_attr_int(n, name))
        lnx_unsupported(n->b, "%s is not supported", name);
}

static inline lnx_term *swap_heads(lnx_node_context *n, lnx_term *x)
{
    static const int64_t perm[] = {0, 2, 1, 3};
    return LNX_APPLY(n, "Transpose", LNX_WITH(LNX_INT_LIST("perm", perm, 4)), x);
}

/* [B, S, H * D] as [B, S, H, D]. */
static inline lnx_term *split_heads(lnx_node_context *n, lnx_term *x, int64_t heads)
{
    int64_t width = lnx_dim(lnx_term_type(x), 2);
    return APPLY("Reshape", x,
                 INTS(0, 0, heads, width >= heads && width % heads == 0 ? width / heads : -1));
}

static inline void split(lnx_node_context *n, lnx_term *x, int64_t axis, lnx_term *sizes,
                         lnx_term **parts, size_t count)
{
    lnx_apply_all(n, "Split", LNX_WITH(LNX_INT("axis", axis)), (lnx_term *[]){x, sizes}, 2, parts,
                  count);
}

/* [B, S, H, D] as [B, S, H * D]. */
static inline lnx_term *join_heads(lnx_node_context *n, lnx_term *y)
{
    int64_t width = lnx_term_type(y)->rank == 4 ? lnx_dims_product(lnx_term_type(y), 2, 4) : -1;
    /* Taking the sizes from input 0 tells the next layer that they are the same. */
    lnx_term *tokens = APPLY("Gather", APPLY("Shape", n->arguments[0]), INTS(0, 1));
    return APPLY("Reshape", y, APPLY_ALONG("Concat", 0, tokens, INTS(width > 0 ? width : -1)));
}
