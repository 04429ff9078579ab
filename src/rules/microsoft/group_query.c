/* GroupQueryAttention. group_query_cache.c has its caches. */
#include "rules/microsoft/group_query.h"

#include <math.h>

#include "rules/attention.h"
#include "rules/lowering.h"

static void take_grouped_heads(lnx_node_context *n, lnx_group_query *a)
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
        lnx_apply_split(n, all, 2, INTS(heads, kv_heads, kv_heads), a->qkv, 3);
    }
    for (int i = Q; i <= V; i++)
        a->qkv[i] = swap_heads(n, a->qkv[i]);
}

/* Returns the rows of the new tokens, as [B, S]. */
static lnx_term *token_rows(lnx_node_context *n, const lnx_group_query *a)
{
    return APPLY("Add", a->starts, lnx_term_iota(n, lnx_term_size(n, n->arguments[Q], 1)));
}

static void find_ranges(lnx_node_context *n, lnx_group_query *a)
{
    int64_t window = lnx_clamp(lnx_attr_int(n, "local_window_size"), -1, INT32_MAX);
    lnx_term *next = lnx_apply_scalar(n, "Add", token_rows(n, a), 1);
    bool is_causal = lnx_attr_flag(n, "causal");
    a->end =
        APPLY("Unsqueeze", is_causal ? APPLY("Min", next, a->lengths) : a->lengths, INTS(1, 3));
    if (window >= 0 && !is_causal)
        lnx_unsupported(n->b, "a local window is supported only for causal attention");
    if (window >= 0)
        a->first = APPLY("Unsqueeze", lnx_apply_scalar(n, "Sub", next, (double)window), INTS(1, 3));
}

/* A run uses the core's attention, which takes ranges and sinks and reads only the keys in use. The
 * standard operator has no inputs for them. Returns [B, H, S, D]. */
static lnx_term *attend_in_core(lnx_node_context *n, const lnx_group_query *a)
{
    lnx_builder *b = n->b;
    lnx_attention_args core = {lnx_at_least_float32(b, swap_heads(n, a->qkv[Q])->value),
                               .first = a->first ? a->first->value : NULL,
                               .end = a->end->value,
                               .attrs.softcap = lnx_attr_float(n, "softcap"),
                               .attrs.zero_if_masked = true,
                               .attrs.mask_ends_keys = a->bias != NULL};
    lnx_dtype dtype = core.q->type.dtype;
    core.k = lnx_cast(b, a->qkv[K]->value, dtype);
    core.v = lnx_cast(b, a->qkv[V]->value, dtype);
    core.mask = a->bias ? lnx_cast(b, a->bias->value, dtype) : NULL;
    core.sinks = a->sinks ? lnx_cast(b, a->sinks->value, dtype) : NULL;
    core.attrs.scale = lnx_attention_scale(b, lnx_attr_float(n, "scale") != 0, n, &core.q);
    return lnx_term_of(n, lnx_swap_heads(b, lnx_attend(b, &core)));
}

/* Merges the ranges and the bias into one mask. onnxruntime, which may run the export, wants a row
 * for each query and a column for each row of the cache. */
static lnx_term *dense_mask(lnx_node_context *n, const lnx_group_query *a, lnx_term *keys,
                            lnx_term *allowed)
{
    lnx_dtype dtype = lnx_term_dtype(a->qkv[Q]);
    lnx_term *bias = NULL;
    if (a->bias) {
        lnx_term *spare = APPLY("Sub", APPLY("Shape", keys), lnx_term_size(n, a->bias, 3));
        bias = pad_axis(n, lnx_apply_cast(n, a->bias, dtype), 3, 0, spare);
    } else {
        lnx_term *rows = APPLY("Gather", APPLY("Shape", a->qkv[Q]), INTS(2));
        bias =
            APPLY("Expand", lnx_term_scalar(n, dtype, 0), APPLY_ALONG("Concat", 0, rows, INTS(1)));
    }
    return APPLY("Where", allowed, bias, lnx_term_scalar(n, dtype, -INFINITY));
}

/* Sets output_qk from the standard Attention's scores. It has zeros for the hidden keys. */
static void output_scores(lnx_node_context *n, const lnx_group_query *a, lnx_term *scores,
                          lnx_term *allowed)
{
    if (lnx_attr_flag(n, "sliding_window_cache"))
        lnx_unsupported(n->b, "qk_output is not supported with sliding_window_cache");
    if (a->sinks)
        scores = APPLY("Slice", scores, INTS(1), INTS(INT64_MAX), INTS(3));
    scores = APPLY("Where", allowed, scores, lnx_term_scalar(n, lnx_term_dtype(scores), 0));
    scores = APPLY("Slice", scores, INTS(0), APPLY("Reshape", a->total, INTS(1)), INTS(3));
    n->results[3] = lnx_apply_cast(n, scores, lnx_term_dtype(n->arguments[Q]));
}

/* An export uses the standard Attention, and so does a node that outputs its scores. Unused rows of
 * the cache become zeros, since a mask does not hide a NaN. A sink is the mask of one more key and
 * value, both of zeros. */
static lnx_term *attend_in_standard(lnx_node_context *n, const lnx_group_query *a)
{
    lnx_term *keys = lnx_term_iota(n, lnx_term_size(n, a->qkv[K], 2));
    lnx_term *is_used = APPLY("Unsqueeze", APPLY("Less", keys, a->lengths), INTS(1, 3));
    lnx_term *allowed = APPLY("Less", keys, a->end);
    if (a->first)
        allowed = APPLY("And", allowed, APPLY("GreaterOrEqual", keys, a->first));
    lnx_term *mask = dense_mask(n, a, keys, allowed), *kv[2], *out[4] = {0};
    for (int i = 0; i < 2; i++) {
        lnx_term *x = a->qkv[K + i];
        x = APPLY("Where", is_used, x, lnx_term_scalar(n, lnx_term_dtype(x), 0));
        kv[i] = a->sinks ? pad_axis(n, x, 2, 1, INTS(0)) : x;
    }
    if (a->sinks) {
        lnx_term *columns = lnx_term_iota(n, lnx_term_size(n, kv[0], 2));
        mask = APPLY(
            "Where", lnx_apply_scalar(n, "Greater", columns, 0), pad_axis(n, mask, 3, 1, INTS(0)),
            APPLY("Unsqueeze", lnx_apply_cast(n, a->sinks, lnx_term_dtype(mask)), INTS(1, 2)));
    }
    const float scale = lnx_attr_float(n, "scale");
    const int64_t stage = lnx_wants(n, 3) ? lnx_attr_int(n, "qk_output") : 0;
    if (lnx_wants(n, 3) && stage != 1 && stage != 2)
        lnx_invalid(n->b, "qk_output must be 1 or 2 for a node that outputs its scores");
    lnx_apply_all(n, "Attention",
                  LNX_WITH(LNX_FLOAT("softcap", lnx_attr_float(n, "softcap")),
                           LNX_INT("qk_matmul_output_mode", stage ? stage + 1 : 0),
                           LNX_FLOAT(scale ? "scale" : NULL, scale)),
                  (lnx_term *[]){a->qkv[Q], kv[0], kv[1], mask}, 4, out, stage ? 4 : 1);
    if (stage)
        output_scores(n, a, out[3], allowed);
    return out[0];
}

/* smooth_softmax is a sink of 0 for each head. */
static lnx_term *given_sinks(lnx_node_context *n)
{
    if (n->arguments[SINKS] || lnx_attr_int(n, "smooth_softmax") != 1)
        return n->arguments[SINKS];
    return APPLY("Expand", lnx_term_scalar(n, lnx_term_dtype(n->arguments[Q]), 0),
                 INTS(lnx_attr_count(n, "num_heads")));
}

/* Returns the bias or NULL. A run checks that it has a column for each key up to the total. */
static lnx_term *given_bias(lnx_node_context *n, lnx_term *total)
{
    lnx_term *bias = n->arguments[SCORE_BIAS];
    if (!bias || lnx_is_export(n))
        return bias;
    lnx_term *shape = APPLY_ALONG("Concat", 0, INTS(-1, -1, -1), APPLY("Reshape", total, INTS(1)));
    return lnx_term_with_shape(n, LNX_THE_BIAS, bias, shape);
}

/* Without query_seqlens, only a first prompt may be padded at its end. */
static void find_lengths(lnx_node_context *n, lnx_group_query *a)
{
    lnx_term **in = n->arguments, *counts = lnx_term_size(n, in[Q], 1);
    a->total = APPLY("Squeeze", APPLY("Reshape", lnx_apply_cast(n, in[TOTAL], LNX_INT64), INTS(1)));
    lnx_term *last = APPLY("Reshape", lnx_apply_cast(n, in[LAST], LNX_INT64), INTS(-1, 1));
    last = lnx_term_in_range(n, LNX_LAST_TOKEN, last, -1, a->total);
    if (!in[PAST_K])
        last = lnx_term_in_range(n, LNX_LAST_TOKEN, last, -1, lnx_term_size(n, a->qkv[K], 2));
    a->lengths = lnx_apply_scalar(n, "Add", last, 1);
    if (in[COUNTS])
        counts = lnx_term_in_range(
            n, LNX_A_LENGTH,
            APPLY("Reshape", lnx_apply_cast(n, in[COUNTS], LNX_INT64), INTS(-1, 1)), 0,
            lnx_apply_scalar(n, "Add", counts, 1));
    a->starts = lnx_apply_scalar(n, "Max", APPLY("Sub", a->lengths, counts), 0);
}

static void normalize_heads(lnx_node_context *n, lnx_group_query *a)
{
    if (!n->arguments[Q_NORM] != !n->arguments[K_NORM])
        lnx_invalid(n->b, "q_norm_weight and k_norm_weight must be given together");
    for (int i = Q; i <= K && n->arguments[Q_NORM + i]; i++) {
        const char *own = i == Q ? "q_norm_epsilon" : "k_norm_epsilon";
        const float epsilon = lnx_attr_float(n, lnx_attr(n, own) ? own : "qk_norm_epsilon");
        a->qkv[i] =
            swap_heads(n, LNX_APPLY(n, "RMSNormalization", LNX_WITH(LNX_FLOAT("epsilon", epsilon)),
                                    swap_heads(n, a->qkv[i]), n->arguments[Q_NORM + i]));
    }
}

/* Returns the positions to rotate by, as [B, S]. Without query_seqlens, a first prompt, which is as
 * long as the total length, counts up from the first given position. With them, padding takes 0. */
static lnx_term *rotary_positions(lnx_node_context *n, const lnx_group_query *a)
{
    lnx_term *given = n->arguments[POSITIONS], *rows = token_rows(n, a);
    if (n->arguments[COUNTS])
        return APPLY("Where", APPLY("Less", rows, a->lengths), given ? given : rows,
                     lnx_term_scalar(n, LNX_INT64, 0));
    if (!given)
        return rows;
    lnx_term *first = APPLY("Gather", APPLY("Reshape", given, INTS(-1)), INTS(0));
    return APPLY("Where", APPLY("Equal", lnx_term_size(n, a->qkv[Q], 2), a->total),
                 lnx_token_positions(n, first, a->qkv[Q]), given);
}

/* A layer that shares another's cache has queries, but no new keys. */
static void rotate(lnx_node_context *n, lnx_group_query *a)
{
    lnx_term **in = n->arguments;
    if (!in[COS] || !in[SIN]) {
        lnx_invalid(n->b, "do_rotary needs cos_cache and sin_cache");
        return;
    }
    lnx_term *positions = rotary_positions(n, a);
    a->qkv[Q] = lnx_rotate_heads(n, a->qkv[Q], in + COS, positions, "rotary_interleaved");
    const int64_t keys = lnx_dim(lnx_term_type(a->qkv[K]), 2);
    if (keys == LNX_UNKNOWN || keys != lnx_dim(lnx_term_type(a->qkv[Q]), 2))
        positions = APPLY("Slice", positions, INTS(0),
                          APPLY("Reshape", lnx_term_size(n, a->qkv[K], 2), INTS(1)), INTS(1));
    a->qkv[K] = lnx_rotate_heads(n, a->qkv[K], in + COS, positions, "rotary_interleaved");
}

static void expand_group_query_attention(lnx_node_context *n)
{
    lnx_group_query a = {.sinks = given_sinks(n)};
    take_grouped_heads(n, &a);
    find_lengths(n, &a);
    a.bias = given_bias(n, a.total);
    normalize_heads(n, &a);
    if (lnx_attr_flag(n, "do_rotary"))
        rotate(n, &a);
    n->applied_opset = 24;
    lnx_update_grouped_caches(n, &a);
    find_ranges(n, &a);
    lnx_term *y =
        lnx_is_export(n) || lnx_wants(n, 3) ? attend_in_standard(n, &a) : attend_in_core(n, &a);
    y = swap_heads(n, a.v_scale ? APPLY("Mul", y, a.v_scale) : y);
    n->results[0] = join_heads(n, lnx_apply_cast(n, y, lnx_term_dtype(n->arguments[Q])));
}

const lnx_rule lnx_group_query_rules[] = {
    LNX_RULE("GroupQueryAttention", 1, 1, {7, 17}, {1, 4},
             "causal:i=1 do_rotary:i k_norm_epsilon:f k_quant_type:s kv_cache_bit_width:i "
             "kv_num_heads:i! local_window_size:i=-1 num_heads:i! q_norm_epsilon:f "
             "qk_norm_epsilon:f=1e-6 qk_output:i=0 rotary_interleaved:i scale:f "
             "sliding_window_cache:i=0 smooth_softmax:i=-1 softcap:f v_quant_type:s",
             .expand = expand_group_query_attention,
             .omissible = LNX_INPUT_BIT(K) | LNX_INPUT_BIT(V) | LNX_INPUT_BIT(PAST_K) |
                          LNX_INPUT_BIT(PAST_V)),
    {0},
};
