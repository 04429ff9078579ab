/* Attention, QAttention and MultiHeadAttention, as the standard Attention on [B, H, S, D]. */
#include <math.h>

#include "rules/microsoft/heads.h"

enum { Q, K, V };

typedef struct attention {
    lnx_term *qkv[3], *past[2];
    /* With caches of fixed capacity: those with the new rows written, and the rows used before. */
    lnx_term *caches[2], *used;
    lnx_term *mask; /* What is added to the scores, or NULL. */
    bool is_causal;
    lnx_term *y, *present[2], *scores;
} attention;

static lnx_term *pick(lnx_node_context *n, lnx_term *x, int64_t axis, int index)
{
    return APPLY_ALONG("Gather", axis, x, lnx_term_scalar(n, LNX_INT64, index));
}

/* Returns the number of past keys, or NULL if there are none. */
static lnx_term *past_count(lnx_node_context *n, const attention *a)
{
    return a->used ? a->used : a->past[0] ? lnx_term_size(n, a->past[0], 2) : NULL;
}

/* Returns the number of past and new keys together. */
static lnx_term *key_count(lnx_node_context *n, const attention *a)
{
    return lnx_apply_sum(n, lnx_term_size(n, a->qkv[K], 2), past_count(n, a));
}

/* Repeats a scalar for each batch entry of x. */
static lnx_term *for_each_entry(lnx_node_context *n, lnx_term *scalar, lnx_term *x)
{
    return APPLY("Expand", scalar, APPLY("Gather", APPLY("Shape", x), INTS(0)));
}

/* Applies the standard Attention, and sets y (with its heads joined), present and scores. */
static void attend(lnx_node_context *n, attention *a, bool wants_scores)
{
    float scale = lnx_attr_float(n, "scale");
    lnx_onnx_attribute attributes[] = {LNX_INT("is_causal", a->is_causal),
                                       LNX_INT("qk_matmul_output_mode", wants_scores ? 2 : 0),
                                       LNX_FLOAT(scale ? "scale" : NULL, scale),
                                       {0}};
    lnx_term *in[] = {a->qkv[Q], a->qkv[K], a->qkv[V], a->mask, a->past[0], a->past[1], NULL},
             *out[4] = {0};
    const bool reads_caches = a->used && !a->past[0];
    if (reads_caches) {
        in[K] = a->caches[0];
        in[V] = a->caches[1];
        in[6] = for_each_entry(n, key_count(n, a), in[K]);
        n->applied_opset = 24;
    }
    lnx_apply_all(n, "Attention", attributes, in, reads_caches ? 7 : 6, out,
                  wants_scores ? 4
                  : a->past[0] ? 3
                               : 1);
    n->applied_opset = LNX_EXPANSION_OPSET;
    a->y = join_heads(n, swap_heads(n, out[0]));
    for (int i = 0; i < 2; i++)
        a->present[i] = a->used ? a->caches[i] : a->past[0] ? out[K + i] : a->qkv[K + i];
    a->scores = out[3];
}

static lnx_term *additive_mask(lnx_node_context *n, const attention *a, lnx_term *allowed,
                               double hidden)
{
    lnx_dtype dtype = lnx_term_dtype(a->qkv[Q]);
    return APPLY("Where", allowed, lnx_term_scalar(n, dtype, 0), lnx_term_scalar(n, dtype, hidden));
}

/* Returns which keys are in use, as [B, keys]. The bounds begin with where each sequence's keys
 * end. With 2 * B entries, they go on with where those start. With 3 * B + 2, they go on with
 * offsets, which hide nothing. */
static lnx_term *keys_in_bounds(lnx_node_context *n, const attention *a, lnx_term *bounds)
{
    lnx_term *keys = lnx_term_iota(n, key_count(n, a)), *batch = lnx_term_size(n, a->qkv[Q], 0);
    lnx_term *rows = APPLY("Unsqueeze", lnx_term_iota(n, batch), INTS(1));
    bounds = lnx_apply_cast(n, bounds, LNX_INT64);
    lnx_term *has_starts = lnx_apply_cast(
        n, APPLY("Equal", lnx_term_size(n, bounds, 0), APPLY("Add", batch, batch)), LNX_INT64);
    lnx_term *starts = APPLY("Gather", bounds, APPLY("Add", rows, APPLY("Mul", batch, has_starts)));
    lnx_term *started = APPLY("GreaterOrEqual", keys, APPLY("Mul", starts, has_starts));
    return APPLY("And", started, APPLY("Less", keys, APPLY("Gather", bounds, rows)));
}

/* Makes an additive mask from a vector of bounds, or from a [B, keys] or [B, queries, keys] tensor
 * that is positive for the keys in use. */
static lnx_term *padding_mask(lnx_node_context *n, const attention *a, lnx_term *mask)
{
    if (!mask)
        return NULL;
    int rank = lnx_rank(n->b, mask->value);
    if (rank < 1 || rank > 3)
        lnx_unsupported(n->b, "a mask of rank %d is not supported", rank);
    lnx_term *allowed =
        rank == 1 ? keys_in_bounds(n, a, mask) : lnx_apply_scalar(n, "Greater", mask, 0);
    allowed = APPLY("Unsqueeze", allowed, rank == 3 ? INTS(1) : INTS(1, 2));
    /* onnxruntime, which may run an export, does not broadcast a mask over queries or keys. */
    lnx_term *rows = APPLY("Unsqueeze", lnx_term_size(n, a->qkv[Q], 2), INTS(0));
    return APPLY("Expand", additive_mask(n, a, allowed, lnx_attr_float(n, "mask_filter_value")),
                 APPLY_ALONG("Concat", 0, rows, APPLY("Unsqueeze", key_count(n, a), INTS(0))));
}

/* ---- Attention and QAttention, which make Q, K and V themselves ---- */

static void attend_projection(lnx_node_context *n, lnx_term *packed, lnx_term *mask, lnx_term *past,
                              lnx_term *bias)
{
    lnx_refuse_attribute(n, "do_rotary");
    lnx_refuse_attribute(n, "past_present_share_buffer");
    attention a = {.is_causal = lnx_attr_flag(n, "unidirectional")};
    lnx_apply_split(n, packed, 2, lnx_term_list(n, "qkv_hidden_sizes"), a.qkv, 3);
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

static void expand_attention(lnx_node_context *n)
{
    enum { X, W, BIAS, MASK, PAST, SCORE_BIAS };
    lnx_term **in = n->arguments,
             *packed = lnx_apply_sum(n, APPLY("MatMul", in[X], in[W]), in[BIAS]);
    attend_projection(n, packed, in[MASK], in[PAST], in[SCORE_BIAS]);
}

static void expand_qattention(lnx_node_context *n)
{
    enum { X, W, BIAS, X_SCALE, W_SCALE, MASK, X_ZERO, W_ZERO, PAST };
    lnx_term **in = n->arguments;
    lnx_term *packed = lnx_apply_integer_matmul(
        n, (lnx_quantized) { in[X], in[X_SCALE], in[X_ZERO] },
        (lnx_quantized){in[W], in[W_SCALE], in[W_ZERO]}, in[BIAS]);
    attend_projection(n, packed, in[MASK], in[PAST], NULL);
}

/* ---- MultiHeadAttention ---- */

/* Returns Q, K or V as [B, H, S, D]. Input 0 may hold all three as [B, S, H, 3, D], or input 1 K
 * and V as [B, S, H, 2, D]. Keys and values of rank 4 are in that layout, and have their bias. */
static lnx_term *take_heads(lnx_node_context *n, int which, lnx_term *bias)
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

/* Every query but the last sees the past, and the new keys up to its own index. The last one is the
 * newest token, and sees all. With a new key for each query, that is the standard's causal mask. */
static void mask_causally(lnx_node_context *n, attention *a)
{
    int64_t queries = lnx_dim(lnx_term_type(a->qkv[Q]), 2);
    a->is_causal = queries != LNX_UNKNOWN && queries == lnx_dim(lnx_term_type(a->qkv[K]), 2);
    if (a->is_causal)
        return;
    lnx_term *count = lnx_term_size(n, a->qkv[Q], 2);
    lnx_term *rows = APPLY("Unsqueeze", lnx_term_iota(n, count), INTS(1));
    lnx_term *is_last = APPLY("Equal", rows, lnx_apply_scalar(n, "Sub", count, 1));
    lnx_term *is_earlier = APPLY("LessOrEqual", lnx_term_iota(n, key_count(n, a)),
                                 lnx_apply_sum(n, rows, past_count(n, a)));
    a->mask =
        lnx_apply_sum(n, a->mask, additive_mask(n, a, APPLY("Or", is_last, is_earlier), -INFINITY));
}

/* Takes each past row from the beam that the indirection [B / beams, beams, capacity] names. */
static lnx_term *follow_beams(lnx_node_context *n, lnx_term *past, lnx_term *indirection)
{
    lnx_term *shape = APPLY("Shape", past), *beams = lnx_term_size(n, indirection, 1);
    lnx_term *own = APPLY("Slice", lnx_apply_cast(n, indirection, LNX_INT64), INTS(0),
                          APPLY("Gather", shape, INTS(2)), INTS(2));
    lnx_term *first = APPLY("Mul", lnx_term_iota(n, lnx_term_size(n, indirection, 0)), beams);
    own = APPLY("Add", lnx_term_in_range(n, LNX_AN_INDEX, own, 0, beams),
                APPLY("Unsqueeze", first, INTS(1, 2)));
    own = APPLY("Unsqueeze", APPLY_ALONG("Flatten", 2, own), INTS(1, 3));
    return APPLY_ALONG("GatherElements", 0, past, APPLY("Expand", own, shape));
}

/* The past may be a buffer of fixed capacity, of which `used` rows are filled. Sets the caches to
 * those buffers with the new rows appended. A run reads them as they are if it can, and else the
 * past is trimmed to the filled rows. */
static void append_to_shared_cache(lnx_node_context *n, attention *a, lnx_term *used,
                                   lnx_term *indirection)
{
    used = APPLY("Reshape", lnx_apply_cast(n, used, LNX_INT64), INTS(1));
    used = lnx_term_in_range(n, LNX_A_LENGTH, used, 0, NULL);
    a->used = APPLY("Squeeze", used);
    const bool trims = lnx_is_export(n) || indirection || lnx_wants(n, 3);
    for (int i = 0; i < 2; i++) {
        a->caches[i] = APPLY_ALONG("TensorScatter", 2, a->past[i], a->qkv[K + i],
                                   for_each_entry(n, used, a->past[i]));
        a->past[i] = trims ? APPLY("Slice", a->past[i], INTS(0), used, INTS(2)) : NULL;
        if (indirection)
            a->past[i] = follow_beams(n, a->past[i], indirection);
    }
}

static void expand_multi_head_attention(lnx_node_context *n)
{
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_K, PAST_V, PAST_LENGTH, INDIRECTION };
    lnx_term **in = n->arguments;
    attention a = {.past = {in[PAST_K], in[PAST_V]}};
    for (int i = Q; i <= V; i++)
        a.qkv[i] = take_heads(n, i, in[BIAS]);
    if (in[PAST_LENGTH] && in[PAST_K] && in[PAST_V])
        append_to_shared_cache(n, &a, in[PAST_LENGTH], in[INDIRECTION]);
    else
        lnx_refuse_input(n, INDIRECTION, "cache_indirection without past_sequence_length");
    a.mask = lnx_apply_sum(n, padding_mask(n, &a, in[MASK]), in[SCORE_BIAS]);
    if (lnx_attr_flag(n, "unidirectional"))
        mask_causally(n, &a);
    attend(n, &a, lnx_wants(n, 3));
    n->results[0] = a.y;
    for (int i = 0; i < 2; i++)
        n->results[K + i] = a.present[i];
    n->results[3] = a.scores;
}

#define HEADS "mask_filter_value:f=-10000 num_heads:i! scale:f unidirectional:i=0 "
#define PROJECTION HEADS "do_rotary:i past_present_share_buffer:i "

const lnx_rule lnx_microsoft_attention_rules[] = {
    LNX_RULE("Attention", 1, 1, {2, 7}, {1, 2},
             PROJECTION "qkv_hidden_sizes:I rotary_embedding_dim:i", .expand = expand_attention),
    LNX_RULE("MultiHeadAttention", 1, 1, {1, 10}, {1, 4}, HEADS,
             .expand = expand_multi_head_attention),
    LNX_RULE("QAttention", 1, 1, {5, 9}, {1, 2}, PROJECTION, .expand = expand_qattention),
    {0},
};
