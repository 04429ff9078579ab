/* Attention and its relatives. Here Q is [B, S, H, D], and K and V are [B, H, S, D]. */
#include <float.h>
#include <math.h>

#include "base/element.h"
#include "rules/standard/common.h"
#include "rules/standard/compose.h"

enum { Q, K, V, MASK, PAST_K, PAST_V, LENGTHS };

static lnx_value *swap_heads(lnx_builder *b, lnx_value *x)
{
    return lnx_transpose(b, x, (int32_t[]){0, 2, 1, 3}, 4);
}

/* [B, S, H * D] as [B, S, H, D]. */
static lnx_value *split_heads(lnx_builder *b, lnx_site *n, lnx_value *x, const char *count)
{
    int32_t heads = lnx_attr_count(n, count);
    int64_t width = lnx_dim(&x->type, 2);
    if (lnx_dims_conflict(x->type.rank, 3) || (width > 0 && width % heads))
        lnx_invalid(b, "%s cannot be split into %d heads", LNX_TYPE(&x->type), heads);
    return lnx_reshape(b, LNX_RESHAPE, x, LNX_INTS(b, 0, 0, heads, width > 0 ? width / heads : -1));
}

static lnx_value *join_heads(lnx_builder *b, lnx_value *x)
{
    int64_t width = x->type.rank == 4 ? lnx_dims_product(&x->type, 2, 4) : -1;
    return lnx_reshape(b, LNX_RESHAPE, x, LNX_INTS(b, 0, 0, width > 0 ? width : -1));
}

static bool has_joined_heads(const lnx_site *n, const char *count)
{
    int rank = n->in[0]->type.rank;
    return rank < 0 ? lnx_attr_int(n, count) != 0 : rank == 3;
}

static lnx_value *times(lnx_builder *b, lnx_value *x, double factor)
{
    return factor == 1 ? x : lnx_binary(b, LNX_MUL, x, lnx_scalar_like(b, x, factor));
}

/* The scale of the scores. If that is not known before the run, it goes into *q and is 1. */
static float find_scale(lnx_builder *b, bool is_given, lnx_site *n, lnx_value **q)
{
    int64_t depth = lnx_dim(&(*q)->type, 3);
    if (is_given || depth > 0)
        return is_given ? lnx_attr_float(n, "scale") : (float)(1 / sqrt((double)depth));
    lnx_value *size = lnx_cast(b, lnx_axis_size(b, *q, 3), (*q)->type.dtype);
    *q = lnx_binary(b, LNX_DIV, *q, lnx_unary(b, LNX_SQRT, size));
    return 1;
}

/* x [B, H, S, D] times y [B, Hkv, D, E], with the heads that share one of y's taken as its rows. */
static lnx_value *multiply_grouped(lnx_builder *b, lnx_value *x, lnx_value *y)
{
    lnx_value *groups = lnx_axis_size(b, y, 1);
    lnx_value *rows = lnx_binary(b, LNX_MUL, lnx_binary(b, LNX_DIV, lnx_axis_size(b, x, 1), groups),
                                 lnx_axis_size(b, x, 2));
    lnx_value *grouped = LNX_JOIN(b, lnx_axis_size(b, x, 0), groups, rows, lnx_axis_size(b, x, 3));
    lnx_value *product = LNX_EMIT(b, &lnx_op_matmul, &(lnx_attrs){.dtype = x->type.dtype},
                                  lnx_reshape(b, LNX_RESHAPE_EXACT, x, grouped), y);
    lnx_value *shape = LNX_JOIN(b, lnx_sublist(b, lnx_shape(b, x), 0, 3), lnx_axis_size(b, y, 3));
    return lnx_reshape(b, LNX_RESHAPE_EXACT, product, shape);
}

static lnx_value *score(lnx_builder *b, lnx_value *q, lnx_value *k, float scale)
{
    lnx_value *columns = lnx_transpose(b, k, (int32_t[]){0, 1, 3, 2}, 4);
    return multiply_grouped(b, times(b, swap_heads(b, q), scale), columns);
}

static lnx_value *softmax(lnx_builder *b, lnx_value *scores)
{
    return LNX_EMIT(b, &lnx_op_softmax, &(lnx_attrs){.axis = -1}, scores);
}

/* A query whose keys are all hidden gets weights of 0, rather than NaN. */
static lnx_value *masked_softmax(lnx_builder *b, lnx_value *scores)
{
    lnx_value *best = lnx_reduce(b, LNX_REDUCE_MAX, scores, LNX_INTS(b, -1), LNX_KEEP_DIMS);
    lnx_value *sees = lnx_compare(b, LNX_LESS, lnx_scalar_like(b, best, -INFINITY), best);
    lnx_value *weights = softmax(b, lnx_with_number(b, LNX_MAX, scores, -FLT_MAX));
    return lnx_binary(b, LNX_MUL, weights, lnx_cast(b, sees, scores->type.dtype));
}

static lnx_value *attend(lnx_builder *b, lnx_value *const *qkv, lnx_value *mask, float scale,
                         int flags)
{
    lnx_attrs attrs = {.scale = scale, .flags = mask ? flags | LNX_ZERO_FOR_NAN : 0};
    lnx_value *k = swap_heads(b, qkv[K]), *v = swap_heads(b, qkv[V]);
    if (!lnx_made_by(qkv[K], &lnx_op_transpose) || !lnx_made_by(qkv[V], &lnx_op_transpose)) {
        attrs.flags |= LNX_HEADS_FIRST_KV;
        k = qkv[K];
        v = qkv[V];
    }
    return LNX_EMIT(b, &lnx_op_attention, &attrs, qkv[Q], k, v, mask);
}

/* For when the scores are capped or asked for, which the core's attention does not do. */
static lnx_value *attend_in_steps(lnx_builder *b, lnx_site *n, lnx_value *const *qkv,
                                  lnx_value *mask, float scale)
{
    float cap = lnx_attr_float(n, "softcap");
    lnx_value *stages[4] = {score(b, qkv[Q], qkv[K], scale)};
    stages[1] =
        cap > 0 ? times(b, lnx_unary(b, LNX_TANH, times(b, stages[0], 1.0 / cap)), cap) : stages[0];
    stages[2] = mask ? lnx_binary(b, LNX_ADD, stages[1], mask) : stages[1];
    stages[3] = mask ? masked_softmax(b, stages[2]) : softmax(b, stages[2]);
    int64_t shown = lnx_attr_int(n, "qk_matmul_output_mode");
    if (shown < 0 || shown > 3)
        return lnx_invalid(b, "qk_matmul_output_mode must be from 0 to 3");
    n->out[3] = lnx_cast(b, stages[shown], n->in[Q]->type.dtype);
    return swap_heads(b, multiply_grouped(b, stages[3], qkv[V]));
}

/* The mask, which may be NULL, with minus infinity wherever a key is not allowed. */
static lnx_value *hide(lnx_builder *b, lnx_value *mask, lnx_value *allowed, lnx_dtype dtype)
{
    return lnx_select(b, allowed, mask ? mask : lnx_scalar(b, dtype, 0),
                      lnx_scalar(b, dtype, -INFINITY));
}

static lnx_value *given_mask(lnx_builder *b, lnx_site *n, lnx_dtype dtype)
{
    const lnx_node *stretch = n->opset < 24 ? lnx_made_by(n->in[MASK], &lnx_op_broadcast) : NULL;
    lnx_value *mask = stretch ? stretch->in[0] : n->in[MASK]; /* It is stretched anyway. */
    return mask->type.dtype == LNX_BOOL ? hide(b, NULL, mask, dtype) : lnx_cast(b, mask, dtype);
}

/* From opset 24, a mask may stop short of the last keys, which hides them. */
static bool may_be_short(const lnx_site *n, const lnx_value *mask, const lnx_value *k)
{
    if (n->opset < 24 || !mask || mask->type.rank == 0)
        return false;
    int64_t width = lnx_dim(&mask->type, mask->type.rank - 1);
    return width == LNX_UNKNOWN || width != lnx_dim(&k->type, 2);
}

static lnx_value *cover_keys(lnx_builder *b, lnx_value *mask, lnx_value *k)
{
    lnx_value *missing = lnx_binary(b, LNX_SUB, lnx_axis_size(b, k, 2), lnx_axis_size(b, mask, -1));
    lnx_value *pads = LNX_JOIN(b, LNX_INTS(b, 0), lnx_binary(b, LNX_MAX, missing, LNX_INTS(b, 0)));
    return LNX_EMIT(b, &lnx_op_pad, NULL, mask, pads, lnx_scalar_like(b, mask, -INFINITY),
                    LNX_INTS(b, -1));
}

/* Hides padding and the future. Causal queries follow the past, or else end a padded cache. */
static lnx_value *restrict_mask(lnx_builder *b, lnx_site *n, lnx_value *mask, lnx_value *q,
                                lnx_value *k)
{
    lnx_dtype dtype = q->type.dtype;
    lnx_value *keys = lnx_count_up_to(b, lnx_axis_size(b, k, 2)), *queries = lnx_axis_size(b, q, 1);
    lnx_value *past = n->in[PAST_K] ? lnx_axis_size(b, n->in[PAST_K], 2) : LNX_INTS(b, 0);
    if (n->opset >= 24 && n->in[LENGTHS]) {
        lnx_value *too_long = lnx_with_number(b, LNX_ADD, lnx_axis_size(b, k, 2), 1);
        lnx_value *lengths = lnx_require_range(b, LNX_A_LENGTH, n->in[LENGTHS], 0, too_long);
        lengths = lnx_reshape(b, LNX_UNSQUEEZE, lengths, LNX_INTS(b, 1, 2, 3));
        mask = hide(b, mask, lnx_compare(b, LNX_LESS, keys, lengths), dtype);
        past = n->in[PAST_K] ? past : lnx_binary(b, LNX_SUB, lengths, queries);
    }
    if (!lnx_attr_flag(n, "is_causal"))
        return mask;
    lnx_value *rows = lnx_reshape(b, LNX_UNSQUEEZE, lnx_count_up_to(b, queries), LNX_INTS(b, 1));
    return hide(b, mask, lnx_compare(b, LNX_LESS_EQUAL, keys, lnx_binary(b, LNX_ADD, rows, past)),
                dtype);
}

static void lower_attention(lnx_builder *b, lnx_site *n)
{
    bool joined = has_joined_heads(n, "q_num_heads");
    if (!n->in[PAST_K] != !n->in[PAST_V])
        lnx_invalid(b, "past_key and past_value must be given together");
    lnx_value *qkv[3];
    qkv[Q] = joined ? split_heads(b, n, n->in[Q], "q_num_heads") : swap_heads(b, n->in[Q]);
    qkv[Q] = lnx_at_least_float32(b, qkv[Q]);
    for (int i = K; i <= V; i++) {
        lnx_value *x =
            joined ? swap_heads(b, split_heads(b, n, n->in[i], "kv_num_heads")) : n->in[i];
        lnx_value *past = n->in[PAST_K + i - K];
        n->out[i] = past ? LNX_EMIT(b, &lnx_op_concat, &(lnx_attrs){.axis = 2}, past, x) : x;
        qkv[i] = lnx_cast(b, n->out[i], qkv[Q]->type.dtype);
    }
    float scale = find_scale(b, lnx_attr(n, "scale"), n, &qkv[Q]);
    lnx_value *mask = n->in[MASK] ? given_mask(b, n, qkv[Q]->type.dtype) : NULL;
    bool takes_steps = lnx_wants(n, 3) || lnx_attr_float(n, "softcap") > 0;
    bool is_restricted = lnx_attr_flag(n, "is_causal") || (n->opset >= 24 && n->in[LENGTHS]);
    bool is_short = may_be_short(n, mask, qkv[K]);
    if (is_short && (takes_steps || is_restricted))
        mask = cover_keys(b, mask, qkv[K]);
    if (is_restricted)
        mask = restrict_mask(b, n, mask, qkv[Q], qkv[K]);
    lnx_value *y = takes_steps ? attend_in_steps(b, n, qkv, mask, scale)
                               : attend(b, qkv, mask, scale, is_short ? LNX_MASK_ENDS_KEYS : 0);
    n->out[0] = lnx_cast(b, joined ? join_heads(b, y) : swap_heads(b, y), n->in[Q]->type.dtype);
}

static lnx_value *modify(lnx_builder *b, lnx_site *n, const char *name, lnx_value *x)
{
    lnx_dtype precision = lnx_attr_dtype(n, "softmax_precision"), dtype = x->type.dtype;
    if (!lnx_attr(n, name))
        return x;
    lnx_value *given = precision ? lnx_cast(b, x, precision) : x, *modified = given;
    lnx_inline_subgraph(n, name, &given, 1, &modified, 1);
    return lnx_cast(b, modified, dtype);
}

static void lower_flex_attention(lnx_builder *b, lnx_site *n)
{
    lnx_value *qkv[3], *y;
    for (int i = Q; i <= V; i++)
        qkv[i] = lnx_at_least_float32(b, n->in[i]);
    qkv[Q] = swap_heads(b, qkv[Q]);
    float scale = find_scale(b, lnx_attr(n, "scale"), n, &qkv[Q]);
    if (lnx_attr(n, "score_mod") || lnx_attr(n, "prob_mod")) {
        lnx_value *scores = modify(b, n, "score_mod", score(b, qkv[Q], qkv[K], scale));
        y = multiply_grouped(b, modify(b, n, "prob_mod", softmax(b, scores)), qkv[V]);
    } else {
        y = swap_heads(b, attend(b, qkv, NULL, scale, 0));
    }
    n->out[0] = lnx_cast(b, y, n->in[Q]->type.dtype);
}

static void lower_rotary_embedding(lnx_builder *b, lnx_site *n)
{
    bool joined = has_joined_heads(n, "num_heads");
    lnx_attrs attrs = {.flags = lnx_attr_flag(n, "interleaved") ? LNX_INTERLEAVED : 0,
                       .axis = joined ? 1 : 2,
                       .block = lnx_attr_int32(n, "rotary_embedding_dim")};
    if (attrs.block < 0)
        lnx_invalid(b, "rotary_embedding_dim is negative");
    lnx_value *x = joined ? split_heads(b, n, n->in[0], "num_heads") : n->in[0];
    bool is_swapped = !joined && lnx_made_by(x, &lnx_op_transpose);
    if (is_swapped) { /* The transposes around it then cancel. */
        x = swap_heads(b, x);
        attrs.axis = 1;
    }
    lnx_value *y =
        LNX_EMIT(b, &lnx_op_rope, &attrs, lnx_at_least_float32(b, x),
                 lnx_at_least_float32(b, n->in[1]), lnx_at_least_float32(b, n->in[2]), n->in[3]);
    y = lnx_cast(b, y, n->in[0]->type.dtype);
    n->out[0] = joined ? join_heads(b, y) : is_swapped ? swap_heads(b, y) : y;
}

static void lower_linear_attention(lnx_builder *b, lnx_site *n)
{
    enum { STATE = 3, DECAY, BETA };
    enum { GATED = 1, DELTA = 2 };
    int rule = lnx_attr_choice(n, "update_rule", "linear gated delta gated_delta");
    if (!(rule & GATED) != !n->in[DECAY] || !(rule & DELTA) != !n->in[BETA])
        lnx_invalid(b,
                    "decay must be given for just the gated rules, and beta for the delta rules");
    lnx_value *in[BETA + 1], *results[2];
    for (int i = Q; i <= BETA; i++) {
        in[i] = n->in[i] ? lnx_cast(b, n->in[i], LNX_FLOAT32) : NULL;
        if (in[i] && i != STATE && i != BETA)
            in[i] = split_heads(b, n, in[i], i == Q ? "q_num_heads" : "kv_num_heads");
    }
    if (in[DECAY])
        in[DECAY] = lnx_unary(b, LNX_EXP, in[DECAY]);
    float scale = find_scale(b, lnx_attr_float(n, "scale") != 0, n, &in[Q]);
    lnx_emit_all(b, &lnx_op_linear_attention, NULL, in, BETA + 1, results, 2);
    n->out[0] = lnx_cast(b, join_heads(b, times(b, results[0], scale)), n->in[Q]->type.dtype);
    n->out[1] = lnx_cast(b, results[1], n->in[n->in[STATE] ? STATE : Q]->type.dtype);
}

/* A depthwise convolution along time, which goes on from the inputs that it kept. */
static void lower_causal_conv(lnx_builder *b, lnx_site *n)
{
    lnx_value *x = n->in[0], *w = n->in[1], *bias = n->in[2], *past = n->in[3];
    int64_t channels = lnx_dim(&w->type, 0) < 0 ? lnx_dim(&x->type, 1) : w->type.dims[0];
    if (channels < 1 || channels > INT32_MAX)
        lnx_unsupported(b, "the number of channels must be known before the model runs");
    lnx_value *kept = lnx_binary(b, LNX_SUB, lnx_axis_size(b, w, 2), LNX_INTS(b, 1));
    if (past)
        past = lnx_require_shape(b, LNX_AN_INPUT, past, LNX_JOIN(b, lnx_any_sizes(b, 2), kept));
    else
        past = LNX_EMIT(b, &lnx_op_broadcast, NULL, lnx_scalar_like(b, x, 0),
                        LNX_JOIN(b, lnx_sublist(b, lnx_shape(b, x), 0, 2), kept));
    lnx_value *joined = LNX_EMIT(b, &lnx_op_concat, &(lnx_attrs){.axis = 2}, past, x);
    n->out[1] = LNX_EMIT(b, &lnx_op_slice, NULL, joined, lnx_axis_size(b, x, 2),
                         LNX_INTS(b, INT64_MAX), LNX_INTS(b, 2));
    lnx_value *y = lnx_to_channels_last(b, lnx_at_least_float32(b, joined), 3);
    lnx_attrs attrs = {.group = (int32_t)channels,
                       .dtype = y->type.dtype,
                       .window = {.rank = 1, .stride = {1}, .dilation = {1}}};
    y = LNX_EMIT(b, &lnx_op_conv, &attrs, y, lnx_at_least_float32(b, w));
    if (bias)
        y = lnx_binary_onto(b, LNX_ADD, y, lnx_at_least_float32(b, bias));
    if (lnx_attr_choice(n, "activation", "none silu swish"))
        y = lnx_binary(b, LNX_MUL, y, lnx_unary(b, LNX_SIGMOID, y));
    n->out[0] = lnx_to_channels_first(b, lnx_cast(b, y, x->type.dtype), 3);
}

/* Whether the node only adds zeros at the end of that axis. */
static bool extends_axis(const lnx_node *pad, int32_t axis)
{
    if (!pad || pad->attrs.kind != LNX_FILL_CONSTANT || pad->in[2] || !lnx_is_constant(pad->in[3]))
        return false;
    const lnx_tensor *pads = &pad->in[1]->type, *axes = &pad->in[3]->type;
    return lnx_is_single(axes) && lnx_get_int(axes, 0) == axis && pads->data && pads->rank == 1 &&
           pads->dims[0] == 2 && !lnx_get_int(pads, 0);
}

/* A cache that is padded first grows as it is written, which saves a copy of it. */
static void lower_tensor_scatter(lnx_builder *b, lnx_site *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"),
                       .flags = lnx_attr_choice(n, "mode", "linear circular") ? LNX_CIRCULAR : 0};
    const lnx_node *pad = lnx_made_by(n->in[0], &lnx_op_pad);
    bool grows = extends_axis(pad, attrs.axis);
    n->out[0] = LNX_EMIT(b, &lnx_op_update, &attrs, grows ? pad->in[0] : n->in[0], n->in[1],
                         n->in[2], grows ? lnx_sublist(b, pad->in[1], 1, 2) : NULL);
}

#define ATTENTION_ATTRIBUTES                                                        \
    "is_causal:i=0 kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i=0 scale:f " \
    "softcap:f=0 softmax_precision:i"

const lnx_rule lnx_attention_rules[] = {
    LNX_RULE("Attention", 23, 23, {3, 6}, {1, 4}, ATTENTION_ATTRIBUTES, lower_attention),
    LNX_RULE("Attention", 24, LNX_LATEST, {3, 7}, {1, 4}, ATTENTION_ATTRIBUTES, lower_attention),
    LNX_RULE("CausalConvWithState", 27, LNX_LATEST, {2, 4}, {2, 2}, "activation:s=none",
             lower_causal_conv),
    LNX_RULE("LinearAttention", 27, LNX_LATEST, {3, 6}, {2, 2},
             "chunk_size:i=64 kv_num_heads:i! q_num_heads:i! scale:f=0 update_rule:s=gated_delta",
             lower_linear_attention),
    LNX_RULE("RotaryEmbedding", 23, LNX_LATEST, {3, 4}, {1, 1},
             "interleaved:i=0 num_heads:i rotary_embedding_dim:i=0", lower_rotary_embedding),
    LNX_RULE("TensorScatter", 24, LNX_LATEST, {2, 3}, {1, 1}, "axis:i=-2 mode:s=linear",
             lower_tensor_scatter),
    {0},
};

const lnx_rule lnx_flex_attention_rules[] = {
    LNX_RULE("FlexAttention", 1, 1, {3, 3}, {1, 1},
             "prob_mod:g scale:f score_mod:g softmax_precision:i", lower_flex_attention),
    {0},
};
