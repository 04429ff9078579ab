/* onnxruntime's attention operators, as the standard Attention on [B, H, S, D]. */
#include <math.h>

#include "rules/microsoft/terms.h"

enum { Q, K, V };

typedef struct attention {
    lnx_term *qkv[3], *past[2];
    lnx_term *mask; /* Added to the scores. */
    bool is_causal;
    int shown; /* The qk_matmul_output_mode, if scores are wanted. */
    lnx_term *y, *present[2], *scores;
} attention;

static void refuse_input(lnx_site *n, size_t input, const char *name)
{
    if (n->arguments[input])
        lnx_unsupported(n->b, "the input %s is not supported", name);
}

static void refuse_attribute(lnx_site *n, const char *name)
{
    if (lnx_attr_int(n, name))
        lnx_unsupported(n->b, "%s is not supported", name);
}

static lnx_term *swap_heads(lnx_site *n, lnx_term *x)
{
    static const int64_t perm[] = {0, 2, 1, 3};
    return LNX_APPLY(n, "Transpose", LNX_WITH(LNX_INT_LIST("perm", perm, 4)), x);
}

/* [B, S, H * D] as [B, S, H, D]. */
static lnx_term *split_heads(lnx_site *n, lnx_term *x, int64_t heads)
{
    int64_t width = lnx_dim(lnx_term_type(x), 2);
    return APPLY("Reshape", x,
                 INTS(0, 0, heads, width >= heads && width % heads == 0 ? width / heads : -1));
}

static void split(lnx_site *n, lnx_term *x, int64_t axis, lnx_term *sizes, lnx_term **parts,
                  size_t count)
{
    lnx_apply_all(n, "Split", LNX_WITH(LNX_INT("axis", axis)), (lnx_term *[]){x, sizes}, 2, parts,
                  count);
}

static lnx_term *pick(lnx_site *n, lnx_term *x, int64_t axis, int index)
{
    return APPLY_ALONG("Gather", axis, x, lnx_term_scalar(n, LNX_INT64, index));
}

/* Sets the results. y gets its heads joined. */
static void attend(lnx_site *n, attention *a, bool wants_scores)
{
    float scale = lnx_attr_float(n, "scale");
    lnx_onnx_attribute attributes[] = {LNX_INT("is_causal", a->is_causal),
                                       LNX_INT("qk_matmul_output_mode", a->shown),
                                       LNX_FLOAT("softcap", lnx_attr_float(n, "softcap")),
                                       LNX_FLOAT(scale ? "scale" : NULL, scale),
                                       {0}};
    lnx_term *in[] = {a->qkv[Q], a->qkv[K], a->qkv[V], a->mask, a->past[0], a->past[1]},
             *out[4] = {0};
    lnx_apply_all(n, "Attention", attributes, in, 6, out, wants_scores ? 4 : a->past[0] ? 3 : 1);
    lnx_term *y = swap_heads(n, out[0]);
    int64_t width = lnx_term_type(y)->rank == 4 ? lnx_dims_product(lnx_term_type(y), 2, 4) : -1;
    /* Taking the sizes from input 0 tells the next layer that they are the same. */
    lnx_term *tokens = APPLY("Gather", APPLY("Shape", n->arguments[0]), INTS(0, 1));
    a->y = APPLY("Reshape", y, APPLY_ALONG("Concat", 0, tokens, INTS(width > 0 ? width : -1)));
    for (int i = 0; i < 2; i++)
        a->present[i] = a->past[0] ? out[K + i] : a->qkv[K + i];
    a->scores = out[3];
}

static lnx_term *additive_mask(lnx_site *n, const attention *a, lnx_term *allowed, double hidden)
{
    lnx_dtype dtype = lnx_term_dtype(a->qkv[Q]);
    return APPLY("Where", allowed, lnx_term_scalar(n, dtype, 0), lnx_term_scalar(n, dtype, hidden));
}

/* A vector holds where each sequence's keys end, and may go on with where they start. */
static lnx_term *keys_between(lnx_site *n, const attention *a, lnx_term *bounds)
{
    lnx_term *count = lnx_apply_sum(n, lnx_term_size(n, a->qkv[K], 2),
                                    a->past[0] ? lnx_term_size(n, a->past[0], 2) : NULL);
    lnx_term *keys = lnx_term_indices(n, count), *batch = lnx_term_size(n, a->qkv[Q], 0);
    lnx_term *rows = APPLY("Unsqueeze", lnx_term_indices(n, batch), INTS(1));
    bounds = lnx_apply_cast(n, bounds, LNX_INT64);
    bounds = APPLY_ALONG("Concat", 0, bounds, lnx_apply_number(n, "Mul", bounds, 0));
    lnx_term *started =
        APPLY("GreaterOrEqual", keys, APPLY("Gather", bounds, APPLY("Add", rows, batch)));
    return APPLY("And", started, APPLY("Less", keys, APPLY("Gather", bounds, rows)));
}

/* The mask is such a vector, or is positive for the keys in use: [B, keys] or [B, queries, keys].
 */
static lnx_term *padding_mask(lnx_site *n, const attention *a, lnx_term *mask)
{
    if (!mask)
        return NULL;
    int rank = lnx_rank(n->b, mask->value);
    if (rank < 1 || rank > 3)
        lnx_unsupported(n->b, "a mask of rank %d is not supported", rank);
    lnx_term *allowed =
        rank == 1 ? keys_between(n, a, mask) : lnx_apply_number(n, "Greater", mask, 0);
    allowed = APPLY("Unsqueeze", allowed, rank == 3 ? INTS(1) : INTS(1, 2));
    /* onnxruntime, which may run an export, wants a row for each query. */
    lnx_term *rows = APPLY("Unsqueeze", lnx_term_size(n, a->qkv[Q], 2), INTS(0));
    return APPLY("Expand", additive_mask(n, a, allowed, lnx_attr_float(n, "mask_filter_value")),
                 APPLY_ALONG("Concat", 0, rows, INTS(1)));
}

/* ---- Attention and QAttention, which make Q, K and V themselves ---- */

static void attend_projection(lnx_site *n, lnx_term *packed, lnx_term *mask, lnx_term *past,
                              lnx_term *bias)
{
    refuse_attribute(n, "do_rotary");
    refuse_attribute(n, "past_present_share_buffer");
    const lnx_onnx_attribute *sizes = lnx_attr(n, "qkv_hidden_sizes");
    attention a = {.is_causal = lnx_attr_flag(n, "unidirectional")};
    split(n, packed, 2, sizes && sizes->count ? lnx_term_ints(n, sizes->ints, sizes->count) : NULL,
          a.qkv, 3);
    for (int i = Q; i <= V; i++)
        a.qkv[i] = swap_heads(n, split_heads(n, a.qkv[i], lnx_attr_count(n, "num_heads")));
    for (int i = 0; past && i < 2; i++)
        a.past[i] = pick(n, past, 0, i);
    a.mask = lnx_apply_sum(n, padding_mask(n, &a, mask), bias);
    attend(n, &a, false);
    n->results[0] = a.y;
    if (lnx_wants(n, 1)) {
        lnx_term *keys = APPLY("Unsqueeze", a.present[0], INTS(0));
        n->results[1] = APPLY_ALONG("Concat", 0, keys, APPLY("Unsqueeze", a.present[1], INTS(0)));
    }
}

static void expand_attention(lnx_site *n)
{
    enum { X, W, BIAS, MASK, PAST, SCORE_BIAS };
    lnx_term **in = n->arguments,
             *packed = lnx_apply_sum(n, APPLY("MatMul", in[X], in[W]), in[BIAS]);
    attend_projection(n, packed, in[MASK], in[PAST], in[SCORE_BIAS]);
}

static void expand_qattention(lnx_site *n)
{
    enum { X, W, BIAS, X_SCALE, W_SCALE, MASK, X_ZERO, W_ZERO, PAST };
    lnx_term **in = n->arguments;
    lnx_term *packed = lnx_apply_integer_matmul(
        n, (lnx_quantized) { in[X], in[X_SCALE], in[X_ZERO] },
        (lnx_quantized){in[W], in[W_SCALE], in[W_ZERO]}, in[BIAS]);
    attend_projection(n, packed, in[MASK], in[PAST], NULL);
}

/* ---- MultiHeadAttention ---- */

/* Input 0 may hold Q, K and V as [B, S, H, 3, D], or input 1 K and V as [B, S, H, 2, D]. Keys and
 * values of rank 4 have their heads first, and their bias, already. */
static lnx_term *take_heads(lnx_site *n, int which, lnx_term *bias)
{
    lnx_term **in = n->arguments;
    int holder = which == Q || in[which] ? which : in[K] ? K : Q;
    int heads = lnx_attr_count(n, "num_heads");
    int rank = lnx_term_type(in[holder])->rank;
    if (holder != which && rank != 5)
        lnx_invalid(n->b, "key or value is left out, but is not packed into another input");
    if (rank == 4 && which != Q)
        return in[holder];
    lnx_term *x =
        rank == 5 ? pick(n, in[holder], 3, which - holder) : split_heads(n, in[holder], heads);
    if (bias) {
        lnx_term *width = APPLY("Mul", lnx_term_size(n, x, 3), INTS(heads));
        lnx_term *first = which == V ? APPLY("Neg", width) : APPLY("Mul", width, INTS(which));
        lnx_term *part =
            APPLY("Slice", bias, first, which == V ? INTS(INT64_MAX) : APPLY("Add", first, width));
        x = rank == 5 ? APPLY("Add", x, APPLY("Reshape", part, INTS(heads, -1)))
                      : split_heads(n, APPLY("Add", in[holder], part), heads);
    }
    return swap_heads(n, x);
}

static void expand_multi_head_attention(lnx_site *n)
{
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_K, PAST_V, PAST_LENGTH, INDIRECTION };
    lnx_term **in = n->arguments;
    refuse_input(n, PAST_LENGTH, "past_sequence_length");
    refuse_input(n, INDIRECTION, "cache_indirection");
    attention a = {.past = {in[PAST_K], in[PAST_V]},
                   .is_causal = lnx_attr_flag(n, "unidirectional"),
                   .shown = 2};
    for (int i = Q; i <= V; i++)
        a.qkv[i] = take_heads(n, i, in[BIAS]);
    a.mask = lnx_apply_sum(n, padding_mask(n, &a, in[MASK]), in[SCORE_BIAS]);
    attend(n, &a, lnx_wants(n, 3));
    memcpy(n->results, (lnx_term *[]){a.y, a.present[0], a.present[1], a.scores},
           4 * sizeof(lnx_term *));
}

/* ---- Rotary embeddings ---- */

/* x is [B, H, S, D]. The caches' width says how much of a head turns. */
static lnx_term *rotate(lnx_site *n, lnx_term *x, lnx_term *const *caches, lnx_term *positions,
                        const char *interleaved)
{
    int64_t pairs = lnx_dim(lnx_term_type(caches[0]), 1),
            rotated = lnx_attr_int(n, "rotary_embedding_dim");
    return LNX_APPLY(
        n, "RotaryEmbedding",
        LNX_WITH(LNX_INT("interleaved", lnx_attr_flag(n, interleaved)),
                 LNX_INT("rotary_embedding_dim", rotated || pairs < 0 ? rotated : 2 * pairs)),
        x, caches[0], caches[1], positions);
}

/* A single position is that of the first token. */
static lnx_term *token_positions(lnx_site *n, lnx_term *given, lnx_term *x)
{
    if (lnx_rank(n->b, given->value) == 2)
        return given;
    lnx_term *first = APPLY("Reshape", given, INTS(1, 1));
    return APPLY("Expand", APPLY("Add", first, lnx_term_indices(n, lnx_term_size(n, x, 2))),
                 APPLY("Gather", APPLY("Shape", x), INTS(0, 2)));
}

static void expand_rotary_embedding(lnx_site *n)
{
    enum { X, POSITIONS, COS };
    refuse_attribute(n, "is_packed_batching");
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
    x = rotate(n, x, in + COS, token_positions(n, in[POSITIONS], x), "interleaved");
    n->results[0] = joined ? APPLY("Reshape", swap_heads(n, x), APPLY("Shape", in[X])) : x;
}

/* ---- GroupQueryAttention ----
 *
 * Each sequence has its own length, and its new keys go right after its old ones. The cache grows
 * to total_sequence_length, unless it has room to spare. The mask stops at that length in any
 * case, so that all layers can share it. */

enum {
    PAST_K = 3,
    PAST_V,
    LAST,
    TOTAL,
    COS,
    SIN,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    K_SCALE,
    V_SCALE,
    Q_NORM,
    K_NORM
};

static void take_grouped_heads(lnx_site *n, attention *a)
{
    lnx_term **in = n->arguments;
    int64_t heads = lnx_attr_count(n, "num_heads"), kv_heads = lnx_attr_count(n, "kv_num_heads");
    if (!in[K] != !in[V] || !in[PAST_K] != !in[PAST_V])
        lnx_invalid(n->b, "keys and values must be given together");
    if (in[K] && in[V]) {
        for (int i = Q; i <= V; i++)
            a->qkv[i] = split_heads(n, in[i], i == Q ? heads : kv_heads);
    } else {
        lnx_term *all = split_heads(n, in[Q], heads + 2 * kv_heads);
        split(n, all, 2, INTS(heads, kv_heads, kv_heads), a->qkv, 3);
    }
    for (int i = Q; i <= V; i++)
        a->qkv[i] = swap_heads(n, a->qkv[i]);
}

/* Adds zeros before and after an axis. after is a vector of one element. */
static lnx_term *extend(lnx_site *n, lnx_term *x, int64_t axis, int64_t before, lnx_term *after)
{
    lnx_term *pads = APPLY_ALONG("Concat", 0, INTS(before), after);
    return APPLY("Pad", x, pads, NULL, INTS(axis));
}

static void update_caches(lnx_site *n, attention *a, lnx_term *starts, lnx_term *total)
{
    lnx_term **past = n->arguments + PAST_K;
    lnx_term *room = APPLY("Gather", APPLY("Shape", past[0]), INTS(2));
    lnx_term *growth = APPLY("Sub", APPLY("Max", total, room), room);
    for (int i = K; i <= V; i++)
        a->qkv[i] = APPLY_ALONG("TensorScatter", 2, extend(n, past[i - K], 2, 0, growth), a->qkv[i],
                                starts);
}

/* positions is [B, S], and last is [B, 1]. */
static lnx_term *window_mask(lnx_site *n, const attention *a, lnx_term *positions, lnx_term *last,
                             lnx_term *length)
{
    int64_t window = lnx_attr_int(n, "local_window_size");
    lnx_term *newest = lnx_attr_flag(n, "causal") ? APPLY("Min", positions, last) : last;
    lnx_term *age =
        APPLY("Sub", APPLY("Unsqueeze", newest, INTS(1, 3)), lnx_term_indices(n, length));
    lnx_term *allowed = lnx_apply_number(n, "GreaterOrEqual", age, 0);
    if (window > 0 && !lnx_attr_flag(n, "causal"))
        lnx_unsupported(n->b, "a local window is supported only for causal attention");
    if (window > 0)
        allowed = APPLY("And", allowed,
                        lnx_apply_number(n, "Less", age, (double)lnx_clamp(window, 0, INT32_MAX)));
    return lnx_apply_sum(n, additive_mask(n, a, allowed, -INFINITY), n->arguments[SCORE_BIAS]);
}

/* A sink is one more score for each head: that of a key and a value of zeros, plus its mask. */
static void add_sinks(lnx_site *n, attention *a, lnx_term *length)
{
    for (int i = K; i <= V; i++)
        a->qkv[i] = extend(n, a->qkv[i], 2, 1, INTS(0));
    a->mask = extend(n, a->mask, 3, 1, INTS(0));
    if (!n->arguments[SINKS])
        return;
    lnx_term *keys = lnx_term_indices(n, lnx_apply_number(n, "Add", length, 1));
    a->mask = APPLY("Where", lnx_apply_number(n, "Greater", keys, 0), a->mask,
                    APPLY("Unsqueeze", n->arguments[SINKS], INTS(1, 2)));
}

static void expand_group_query_attention(lnx_site *n)
{
    lnx_term **in = n->arguments;
    refuse_input(n, K_SCALE, "k_scale");
    refuse_input(n, V_SCALE, "v_scale");
    refuse_input(n, Q_NORM, "q_norm_weight");
    refuse_input(n, K_NORM, "k_norm_weight");
    refuse_attribute(n, "sliding_window_cache");
    refuse_attribute(n, "qk_output");
    attention a = {0};
    take_grouped_heads(n, &a);
    lnx_term *tokens = lnx_term_size(n, in[Q], 1);
    lnx_term *length =
        APPLY("Squeeze", APPLY("Reshape", lnx_apply_cast(n, in[TOTAL], LNX_INT64), INTS(1)));
    lnx_term *last = APPLY("Reshape", lnx_apply_cast(n, in[LAST], LNX_INT64), INTS(-1, 1));
    last = lnx_term_in_range(n, LNX_LAST_TOKEN, last, -1, length);
    lnx_term *starts = APPLY("Sub", last, lnx_apply_number(n, "Sub", tokens, 1));
    starts = lnx_apply_number(n, "Max", starts, 0); /* A prompt may be padded at its end. */
    lnx_term *positions = APPLY("Add", starts, lnx_term_indices(n, tokens));
    bool rotates = lnx_attr_flag(n, "do_rotary");
    if (rotates && (!in[COS] || !in[SIN]))
        lnx_invalid(n->b, "do_rotary needs cos_cache and sin_cache");
    for (int i = Q; rotates && in[COS] && i <= K; i++)
        a.qkv[i] = rotate(n, a.qkv[i], in + COS, in[POSITIONS] ? in[POSITIONS] : positions,
                          "rotary_interleaved");
    n->applied_opset = 24;
    if (in[PAST_K] && in[PAST_V])
        update_caches(n, &a, APPLY("Reshape", starts, INTS(-1)), length);
    n->results[K] = a.qkv[K];
    n->results[V] = a.qkv[V];
    a.mask = window_mask(n, &a, positions, last, length);
    if (in[SINKS] || lnx_attr_int(n, "smooth_softmax") == 1)
        add_sinks(n, &a, length);
    attend(n, &a, false);
    n->results[0] = a.y;
}

#define HEADS "mask_filter_value:f=-10000 num_heads:i! scale:f unidirectional:i=0 "
#define PROJECTION HEADS "do_rotary:i past_present_share_buffer:i "

const lnx_rule lnx_microsoft_attention_rules[] = {
    LNX_RULE("Attention", 1, 1, {2, 7}, {1, 2},
             PROJECTION "qkv_hidden_sizes:I rotary_embedding_dim:i", .expand = expand_attention),
    LNX_RULE("GroupQueryAttention", 1, 1, {7, 16}, {1, 4},
             "causal:i=1 do_rotary:i k_quant_type:s kv_cache_bit_width:i kv_num_heads:i! "
             "local_window_size:i=-1 num_heads:i! qk_norm_epsilon:f qk_output:i=0 "
             "rotary_interleaved:i scale:f sliding_window_cache:i=0 smooth_softmax:i=-1 softcap:f "
             "v_quant_type:s",
             .expand = expand_group_query_attention, .omissible = 0x1E),
    LNX_RULE("MultiHeadAttention", 1, 1, {1, 10}, {1, 4}, HEADS,
             .expand = expand_multi_head_attention),
    LNX_RULE("QAttention", 1, 1, {5, 9}, {1, 2}, PROJECTION, .expand = expand_qattention),
    LNX_RULE("RotaryEmbedding", 1, 1, {4, 4}, {1, 1},
             "interleaved:i is_packed_batching:i num_heads:i rotary_embedding_dim:i scale:f",
             .expand = expand_rotary_embedding),
    {0},
};
