/* GroupQueryAttention, and the rotary embeddings that it shares with RotaryEmbedding. */
#include <math.h>

#include "import/importer.h"
#include "rules/attention.h"
#include "rules/lowering.h"
#include "rules/microsoft/heads.h"

/* ---- Rotary embeddings ---- */

/* Rotates x [B, H, S, D]. By default the caches' width says how much of a head is rotated. */
static lnx_term *rotate(lnx_node_context *n, lnx_term *x, lnx_term *const *caches,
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

/* Returns positions as [B, S]. If only one is given, the tokens count up from it. */
static lnx_term *token_positions(lnx_node_context *n, lnx_term *given, lnx_term *x)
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
    lnx_refuse_attribute(n, "is_packed_batching");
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
 * to total_sequence_length, unless it has room to spare. */

enum { Q, K, V, PAST_K, PAST_V, LAST, TOTAL }; /* LAST is seqlens_k: each length less 1. */
enum { COS = TOTAL + 1, SIN, POSITIONS, SCORE_BIAS, SINKS, K_SCALE, V_SCALE, Q_NORM, K_NORM };

typedef struct attention {
    lnx_term *qkv[3];       /* [B, H, S, D] */
    lnx_term *lengths;      /* [B, 1] */
    lnx_term *first, *end;  /* The range of keys that each query sees: [B, 1, S or 1, 1]. */
    lnx_term *bias, *sinks; /* Each may be NULL, and so may first. */
} attention;

static void take_grouped_heads(lnx_node_context *n, attention *a)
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

/* Adds zeros before and after an axis. after is a vector of one element. */
static lnx_term *pad_axis(lnx_node_context *n, lnx_term *x, int64_t axis, int64_t before,
                          lnx_term *after)
{
    lnx_term *pads = APPLY_ALONG("Concat", 0, INTS(before), after);
    return APPLY("Pad", x, pads, NULL, INTS(axis));
}

static void update_caches(lnx_node_context *n, attention *a, lnx_term *starts, lnx_term *total)
{
    lnx_term **past = n->arguments + PAST_K;
    lnx_term *capacity = APPLY("Gather", APPLY("Shape", past[0]), INTS(2));
    lnx_term *growth = APPLY("Sub", APPLY("Max", total, capacity), capacity);
    for (int i = K; i <= V; i++)
        a->qkv[i] = APPLY_ALONG("TensorScatter", 2, pad_axis(n, past[i - K], 2, 0, growth),
                                a->qkv[i], starts);
}

/* Sets the range of keys that each query sees, from the queries' positions as [B, S]. */
static void find_ranges(lnx_node_context *n, attention *a, lnx_term *positions)
{
    int64_t window = lnx_clamp(lnx_attr_int(n, "local_window_size"), -1, INT32_MAX);
    lnx_term *next = lnx_apply_scalar(n, "Add", positions, 1);
    bool is_causal = lnx_attr_flag(n, "causal");
    a->end =
        APPLY("Unsqueeze", is_causal ? APPLY("Min", next, a->lengths) : a->lengths, INTS(1, 3));
    if (window >= 0 && !is_causal)
        lnx_unsupported(n->b, "a local window is supported only for causal attention");
    if (window >= 0)
        a->first = APPLY("Unsqueeze", lnx_apply_scalar(n, "Sub", next, (double)window), INTS(1, 3));
}

/* A run uses the core's attention, which takes ranges and sinks and reads only the keys in use. The
 * standard operator has no inputs for them. Returns [B, S, H, D]. */
static lnx_term *attend_in_core(lnx_node_context *n, const attention *a)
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
    return lnx_new_term(n->importer, lnx_cast(b, lnx_attend(b, &core), lnx_term_dtype(a->qkv[Q])));
}

/* Merges the ranges and the bias into one mask. onnxruntime, which may run the export, wants a row
 * for each query and a column for each row of the cache. */
static lnx_term *dense_mask(lnx_node_context *n, const attention *a, lnx_term *keys)
{
    lnx_dtype dtype = lnx_term_dtype(a->qkv[Q]);
    lnx_term *allowed = APPLY("Less", keys, a->end), *bias = NULL;
    if (a->first)
        allowed = APPLY("And", allowed, APPLY("GreaterOrEqual", keys, a->first));
    if (a->bias) {
        lnx_term *spare = APPLY("Sub", APPLY("Shape", keys), lnx_term_size(n, a->bias, 3));
        bias = pad_axis(n, a->bias, 3, 0, spare);
    } else {
        lnx_term *rows = APPLY("Gather", APPLY("Shape", a->qkv[Q]), INTS(2));
        bias =
            APPLY("Expand", lnx_term_scalar(n, dtype, 0), APPLY_ALONG("Concat", 0, rows, INTS(1)));
    }
    return APPLY("Where", allowed, bias, lnx_term_scalar(n, dtype, -INFINITY));
}

/* An export uses the standard Attention. Unused rows of the cache become zeros, since a mask does
 * not hide a NaN. A sink is the mask of one more key and value, both of zeros. */
static lnx_term *attend_in_standard(lnx_node_context *n, const attention *a)
{
    lnx_term *keys = lnx_term_iota(n, lnx_term_size(n, a->qkv[K], 2));
    lnx_term *is_used = APPLY("Unsqueeze", APPLY("Less", keys, a->lengths), INTS(1, 3));
    lnx_term *mask = dense_mask(n, a, keys), *kv[2];
    for (int i = 0; i < 2; i++) {
        lnx_term *x = a->qkv[K + i];
        x = APPLY("Where", is_used, x, lnx_term_scalar(n, lnx_term_dtype(x), 0));
        kv[i] = a->sinks ? pad_axis(n, x, 2, 1, INTS(0)) : x;
    }
    if (a->sinks) {
        lnx_term *columns = lnx_term_iota(n, lnx_term_size(n, kv[0], 2));
        mask = APPLY("Where", lnx_apply_scalar(n, "Greater", columns, 0),
                     pad_axis(n, mask, 3, 1, INTS(0)), APPLY("Unsqueeze", a->sinks, INTS(1, 2)));
    }
    float scale = lnx_attr_float(n, "scale");
    return swap_heads(n, LNX_APPLY(n, "Attention",
                                   LNX_WITH(LNX_FLOAT("softcap", lnx_attr_float(n, "softcap")),
                                            LNX_FLOAT(scale ? "scale" : NULL, scale)),
                                   a->qkv[Q], kv[0], kv[1], mask));
}

/* A first prompt, which is as long as the total length, counts up from the first given position. */
static lnx_term *given_positions(lnx_node_context *n, lnx_term *q, lnx_term *total)
{
    lnx_term *given = n->arguments[POSITIONS];
    lnx_term *first = APPLY("Gather", APPLY("Reshape", given, INTS(-1)), INTS(0));
    return APPLY("Where", APPLY("Equal", lnx_term_size(n, q, 2), total),
                 token_positions(n, first, q), given);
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
    if (!bias || n->importer->recording)
        return bias;
    lnx_term *shape = APPLY_ALONG("Concat", 0, INTS(-1, -1, -1), APPLY("Reshape", total, INTS(1)));
    return lnx_term_with_shape(n, LNX_THE_BIAS, bias, shape);
}

static void expand_group_query_attention(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    lnx_refuse_input(n, K_SCALE, "k_scale");
    lnx_refuse_input(n, V_SCALE, "v_scale");
    lnx_refuse_input(n, Q_NORM, "q_norm_weight");
    lnx_refuse_input(n, K_NORM, "k_norm_weight");
    lnx_refuse_attribute(n, "sliding_window_cache");
    lnx_refuse_attribute(n, "qk_output");
    attention a = {.sinks = given_sinks(n)};
    take_grouped_heads(n, &a);
    lnx_term *tokens = lnx_term_size(n, in[Q], 1);
    lnx_term *length =
        APPLY("Squeeze", APPLY("Reshape", lnx_apply_cast(n, in[TOTAL], LNX_INT64), INTS(1)));
    lnx_term *last = APPLY("Reshape", lnx_apply_cast(n, in[LAST], LNX_INT64), INTS(-1, 1));
    last = lnx_term_in_range(n, LNX_LAST_TOKEN, last, -1, length);
    if (!in[PAST_K])
        last = lnx_term_in_range(n, LNX_LAST_TOKEN, last, -1, lnx_term_size(n, a.qkv[K], 2));
    a.lengths = lnx_apply_scalar(n, "Add", last, 1);
    a.bias = given_bias(n, length);
    lnx_term *starts = APPLY("Sub", a.lengths, tokens);
    starts = lnx_apply_scalar(n, "Max", starts, 0); /* A prompt may be padded at its end. */
    lnx_term *positions = APPLY("Add", starts, lnx_term_iota(n, tokens));
    find_ranges(n, &a, positions);
    bool rotates = lnx_attr_flag(n, "do_rotary");
    if (rotates && (!in[COS] || !in[SIN]))
        lnx_invalid(n->b, "do_rotary needs cos_cache and sin_cache");
    if (rotates && in[POSITIONS])
        positions = given_positions(n, a.qkv[Q], length);
    for (int i = Q; rotates && in[COS] && i <= K; i++)
        a.qkv[i] = rotate(n, a.qkv[i], in + COS, positions, "rotary_interleaved");
    n->applied_opset = 24;
    if (in[PAST_K] && in[PAST_V])
        update_caches(n, &a, APPLY("Reshape", starts, INTS(-1)), length);
    n->results[K] = a.qkv[K];
    n->results[V] = a.qkv[V];
    n->results[0] =
        join_heads(n, n->importer->recording ? attend_in_standard(n, &a) : attend_in_core(n, &a));
}

const lnx_rule lnx_group_query_rules[] = {
    LNX_RULE("GroupQueryAttention", 1, 1, {7, 16}, {1, 4},
             "causal:i=1 do_rotary:i k_quant_type:s kv_cache_bit_width:i kv_num_heads:i! "
             "local_window_size:i=-1 num_heads:i! qk_norm_epsilon:f qk_output:i=0 "
             "rotary_interleaved:i scale:f sliding_window_cache:i=0 smooth_softmax:i=-1 softcap:f "
             "v_quant_type:s",
             .expand = expand_group_query_attention,
             .omissible = LNX_INPUT_BIT(K) | LNX_INPUT_BIT(V) | LNX_INPUT_BIT(PAST_K) |
                          LNX_INPUT_BIT(PAST_V)),
    LNX_RULE("RotaryEmbedding", 1, 1, {4, 4}, {1, 1},
             "interleaved:i is_packed_batching:i num_heads:i rotary_embedding_dim:i scale:f",
             .expand = expand_rotary_embedding),
    {0},
};
