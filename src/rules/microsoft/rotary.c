/* RotaryEmbedding, and the rotation that GroupQueryAttention shares with it. */
#include "rules/microsoft/heads.h"

lnx_term *lnx_rotate_heads(lnx_node_context *n, lnx_term *x, lnx_term *const *caches,
                           lnx_term *positions, const char *interleaved)
{
    int64_t pairs = lnx_dim(lnx_term_type(caches[0]), 1),
            rotated = lnx_attr_int(n, "rotary_embedding_dim");
    return LNX_APPLY(
        n, "RotaryEmbedding",
        LNX_WITH(LNX_INT("interleaved", lnx_attr_flag(n, interleaved)),
                 LNX_INT("rotary_embedding_dim", rotated || pairs < 0 ? rotated : 2 * pairs)),
        x, caches[0], caches[1], positions);
}

lnx_term *lnx_token_positions(lnx_node_context *n, lnx_term *given, lnx_term *x)
{
    if (lnx_rank(n->b, given->value) == 2)
        return given;
    lnx_term *first = APPLY("Reshape", given, INTS(1, 1));
    return APPLY("Expand", APPLY("Add", first, lnx_term_iota(n, lnx_term_size(n, x, 2))),
                 APPLY("Gather", APPLY("Shape", x), INTS(0, 2)));
}

static void expand_rotary_embedding(lnx_node_context *n)
{
    enum { X, POSITIONS, COS };
    lnx_term **in = n->arguments, *x = in[X];
    bool joined = lnx_term_type(x)->rank != 4;
    if (joined && lnx_attr_int(n, "num_heads")) {
        x = swap_heads(n, split_heads(n, x, lnx_attr_count(n, "num_heads")));
    } else if (joined) {
        lnx_term *depth = APPLY("Mul", lnx_term_size(n, in[COS], 1), INTS(2));
        lnx_term *heads = APPLY("Div", lnx_term_size(n, x, 2), depth);
        lnx_term *shape = APPLY_ALONG("Concat", 0, INTS(0, 0), heads, depth);
        x = swap_heads(n, APPLY("Reshape", x, shape));
    }
    x = lnx_rotate_heads(n, x, in + COS, lnx_token_positions(n, in[POSITIONS], x), "interleaved");
    n->results[0] = joined ? APPLY("Reshape", swap_heads(n, x), APPLY("Shape", in[X])) : x;
}

const lnx_rule lnx_rotary_rules[] = {
    LNX_RULE("RotaryEmbedding", 1, 1, {4, 4}, {1, 1},
             "interleaved:i is_packed_batching:i num_heads:i rotary_embedding_dim:i scale:f",
             .expand = expand_rotary_embedding),
    {0},
};
