/* Attention, FlexAttention, RotaryEmbedding and TensorScatter. Within a rule, Q is [B, S, H, D],
 * and K and V are [B, H, S, D]. */
#include <math.h>

#include "base/element.h"
#include "rules/attention.h"
#include "rules/lowering.h"

enum { Q, K, V, MASK, PAST_K, PAST_V, LENGTHS };

static bool has_joined_heads(const lnx_node_context *n, const char *count)
{
    int rank = n->in[0]->type.rank;
    return rank < 0 ? lnx_attr_int(n, count) != 0 : rank == 3;
}

/* Multiplies x [B, H, S, D] by y [B, Hkv, D, E]. The heads of x that share a head of y become the
 * rows of one matrix, so y is not repeated. */
static lnx_value *multiply_grouped(lnx_builder *b, lnx_value *x, lnx_value *y)
{
    lnx_value *groups = lnx_axis_size(b, y, 1);
    lnx_value *rows =
        lnx_mul(b, lnx_div(b, lnx_axis_size(b, x, 1), groups), lnx_axis_size(b, x, 2));
    lnx_value *grouped = LNX_JOIN(b, lnx_axis_size(b, x, 0), groups, rows, lnx_axis_size(b, x, 3));
    lnx_value *product = lnx_matmul(b, lnx_reshape_to(b, x, grouped), y);
    lnx_value *shape = LNX_JOIN(b, lnx_sizes(b, x, 0, 3), lnx_axis_size(b, y, 3));
    return lnx_reshape_to(b, product, shape);
}

static lnx_value *raw_scores(lnx_builder *b, lnx_value *q, lnx_value *k, float scale)
{
    lnx_value *columns = lnx_transpose(b, k, (int32_t[]){0, 1, 3, 2}, 4);
    return multiply_grouped(b, lnx_scaled(b, lnx_swap_heads(b, q), scale), columns);
}

/* Returns the additive mask, or zeros if that is NULL, with -inf where a key is not allowed. */
static lnx_value *mask_out(lnx_builder *b, lnx_value *mask, lnx_value *allowed, lnx_dtype dtype)
{
    return lnx_select(b, allowed, mask ? mask : lnx_scalar(b, dtype, 0),
                      lnx_scalar(b, dtype, -INFINITY));
}

static lnx_value *given_mask(lnx_builder *b, lnx_node_context *n, lnx_dtype dtype)
{
    const lnx_node *broadcast = n->opset < 24 ? lnx_made_by(n->in[MASK], &lnx_op_broadcast) : NULL;
    lnx_value *mask = broadcast ? broadcast->in[0] : n->in[MASK]; /* Attention broadcasts it. */
    return mask->type.dtype == LNX_BOOL ? mask_out(b, NULL, mask, dtype) : lnx_cast(b, mask, dtype);
}

/* From opset 24, a mask may stop short of the last keys, which hides them. */
static bool may_be_short(const lnx_node_context *n, const lnx_value *mask, const lnx_value *k)
{
    if (n->opset < 24 || !mask || mask->type.rank == 0)
        return false;
    int64_t width = lnx_dim(&mask->type, mask->type.rank - 1);
    return width == LNX_UNKNOWN || width != lnx_dim(&k->type, 2);
}

/* Pads a short mask with -inf up to the number of keys. */
static lnx_value *pad_mask(lnx_builder *b, lnx_value *mask, lnx_value *k)
{
    lnx_value *missing = lnx_sub(b, lnx_axis_size(b, k, 2), lnx_axis_size(b, mask, -1));
    lnx_value *pads = LNX_JOIN(b, LNX_INTS(b, 0), lnx_binary(b, LNX_MAX, missing, LNX_INTS(b, 0)));
    return LNX_EMIT(b, &lnx_op_pad, NULL, mask, pads, lnx_scalar_like(b, mask, -INFINITY),
                    LNX_INTS(b, -1));
}

/* Returns how many keys a query sees to one side, or -1 for no limit. */
static int64_t window_size(lnx_builder *b, const lnx_node_context *n, const char *name)
{
    int64_t size = n->opset >= 25 ? lnx_attr_int(n, name) : -1;
    if (size < -1)
        lnx_invalid(b, "%s is %" PRId64 ", but must be at least -1", name, size);
    return lnx_clamp(size, -1, LNX_MAX_ELEMENTS);
}

/* Returns nonpad_kv_seqlen as [B, 1, 1, 1], or NULL if the node does not have it. */
static lnx_value *given_lengths(lnx_builder *b, const lnx_node_context *n, lnx_value *k)
{
    if (n->opset < 24 || !n->in[LENGTHS])
        return NULL;
    lnx_value *too_long = lnx_add_scalar(b, lnx_axis_size(b, k, 2), 1);
    lnx_value *lengths = lnx_require_range(b, LNX_A_LENGTH, n->in[LENGTHS], 0, too_long);
    return lnx_reshape(b, LNX_UNSQUEEZE, lnx_cast(b, lengths, LNX_INT64), LNX_INTS(b, 1, 2, 3));
}

/* Sets the range of keys that each query sees. The queries' positions follow the past keys, or else
 * are the last in use of a padded cache. */
static void find_ranges(lnx_builder *b, const lnx_node_context *n, lnx_attention_args *a,
                        lnx_value *lengths)
{
    int64_t left = window_size(b, n, "left_window_size");
    int64_t right = window_size(b, n, "right_window_size");
    if (lnx_attr_flag(n, "is_causal"))
        right = 0;
    a->end = lengths;
    if (left < 0 && right < 0)
        return;
    lnx_value *queries = lnx_axis_size(b, a->q, 1);
    lnx_value *past = n->in[PAST_K] ? lnx_axis_size(b, n->in[PAST_K], 2)
                      : lengths     ? lnx_sub(b, lengths, queries)
                                    : LNX_INTS(b, 0);
    lnx_value *positions = lnx_add(b, lnx_unsqueeze(b, lnx_iota(b, queries), 1), past);
    if (left >= 0)
        a->first = lnx_sub_scalar(b, positions, (double)left);
    if (right >= 0) {
        a->end = lnx_add_scalar(b, positions, (double)right + 1);
        a->end = lengths ? lnx_binary(b, LNX_MIN, a->end, lengths) : a->end;
    }
}

/* Computes qk_matmul_output from separate operators, since the core's attention keeps no scores. */
static lnx_value *scores_output(lnx_builder *b, const lnx_node_context *n,
                                const lnx_attention_args *a, lnx_value *lengths)
{
    lnx_dtype dtype = a->q->type.dtype;
    lnx_value *keys = lnx_iota(b, lnx_axis_size(b, a->k, 2));
    lnx_value *mask = a->attrs.mask_ends_keys ? pad_mask(b, a->mask, a->k) : a->mask;
    if (a->first)
        mask = mask_out(b, mask, lnx_compare(b, LNX_LESS_EQUAL, a->first, keys), dtype);
    if (a->end)
        mask = mask_out(b, mask, lnx_less(b, keys, a->end), dtype);
    lnx_value *stages[4] = {raw_scores(b, a->q, a->k, a->attrs.scale)};
    stages[1] = stages[0];
    if (a->attrs.softcap > 0)
        stages[1] =
            lnx_scaled(b, lnx_unary(b, LNX_TANH, lnx_scaled(b, stages[0], 1.0 / a->attrs.softcap)),
                       a->attrs.softcap);
    stages[2] = mask ? lnx_add(b, stages[1], mask) : stages[1];
    if (lengths)
        stages[2] = mask_out(b, stages[2], lnx_less(b, keys, lengths), dtype);
    stages[3] = lnx_softmax(b, stages[2], -1);
    if (mask) {
        lnx_value *lowest = lnx_scalar(b, dtype, -INFINITY), *zero = lnx_scalar(b, dtype, 0);
        lnx_value *is_hidden = lnx_equal(b, mask, lowest);
        lnx_value *allowed = lnx_select(b, is_hidden, zero, lnx_scalar(b, dtype, 1));
        if (mask->type.rank != 0)
            allowed = lnx_reduce(b, LNX_REDUCE_MAX, allowed, LNX_INTS(b, -1), LNX_KEEP_DIMS);
        stages[3] = lnx_select(b, lnx_less(b, zero, allowed), stages[3], zero);
    }
    int64_t shown = lnx_attr_int(n, "qk_matmul_output_mode");
    if (shown < 0 || shown > 3)
        return lnx_invalid(b, "qk_matmul_output_mode must be from 0 to 3");
    return stages[shown];
}

static void lower_attention(lnx_builder *b, lnx_node_context *n)
{
    bool joined = has_joined_heads(n, "q_num_heads");
    if (!n->in[PAST_K] != !n->in[PAST_V])
        lnx_invalid(b, "past_key and past_value must be given together");
    for (int i = K; i <= V; i++) {
        lnx_value *x =
            joined
                ? lnx_swap_heads(b, lnx_split_heads(b, n->in[i], lnx_attr_count(n, "kv_num_heads")))
                : n->in[i];
        lnx_value *past = n->in[PAST_K + i - K];
        n->out[i] = past ? lnx_concat(b, past, x, 2) : x;
    }
    lnx_value *q = joined ? lnx_split_heads(b, n->in[Q], lnx_attr_count(n, "q_num_heads"))
                          : lnx_swap_heads(b, n->in[Q]);
    lnx_attention_args a = {lnx_at_least_float32(b, q),
                            .attrs.softcap = lnx_attr_float(n, "softcap"),
                            .attrs.range_is_added = true, .attrs.zero_if_masked = true};
    lnx_dtype dtype = a.q->type.dtype;
    a.k = lnx_cast(b, n->out[K], dtype);
    a.v = lnx_cast(b, n->out[V], dtype);
    a.attrs.scale = lnx_attention_scale(b, lnx_attr(n, "scale"), n, &a.q);
    a.mask = n->in[MASK] ? given_mask(b, n, dtype) : NULL;
    a.attrs.mask_ends_keys = may_be_short(n, a.mask, a.k);
    lnx_value *lengths = given_lengths(b, n, a.k);
    find_ranges(b, n, &a, lengths);
    lnx_value *y = lnx_attend(b, &a);
    lnx_cast_output(n, joined ? lnx_join_heads(b, y) : lnx_swap_heads(b, y));
    if (lnx_wants(n, 3))
        n->out[3] = lnx_cast(b, scores_output(b, n, &a, lengths), n->in[Q]->type.dtype);
}

static lnx_value *apply_modifier(lnx_builder *b, lnx_node_context *n, const char *name,
                                 lnx_value *x)
{
    lnx_dtype precision = lnx_attr_dtype(n, "softmax_precision"), dtype = x->type.dtype;
    if (!lnx_attr(n, name))
        return x;
    lnx_value *given = precision ? lnx_cast(b, x, precision) : x, *modified = given;
    lnx_inline_subgraph(n, name, &given, 1, &modified, 1);
    return lnx_cast(b, modified, dtype);
}

static void lower_flex_attention(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *qkv[3], *y;
    for (int i = Q; i <= V; i++)
        qkv[i] = lnx_at_least_float32(b, n->in[i]);
    qkv[Q] = lnx_swap_heads(b, qkv[Q]);
    float scale = lnx_attention_scale(b, lnx_attr(n, "scale"), n, &qkv[Q]);
    if (lnx_attr(n, "score_mod") || lnx_attr(n, "prob_mod")) {
        lnx_value *scores = apply_modifier(b, n, "score_mod", raw_scores(b, qkv[Q], qkv[K], scale));
        y = multiply_grouped(b, apply_modifier(b, n, "prob_mod", lnx_softmax(b, scores, -1)),
                             qkv[V]);
    } else {
        y = lnx_swap_heads(
            b, lnx_attend(b, &(lnx_attention_args){qkv[Q], qkv[K], qkv[V], .attrs.scale = scale}));
    }
    n->out[0] = lnx_cast(b, y, n->in[Q]->type.dtype);
}

static void lower_rotary_embedding(lnx_builder *b, lnx_node_context *n)
{
    bool joined = has_joined_heads(n, "num_heads");
    lnx_attrs attrs = {.rope.interleaved = lnx_attr_flag(n, "interleaved"),
                       .rope.token_axis = joined ? 1 : 2,
                       .rope.rotated = lnx_attr_int32(n, "rotary_embedding_dim")};
    if (attrs.rope.rotated < 0)
        lnx_invalid(b, "rotary_embedding_dim is negative");
    lnx_value *x = joined ? lnx_split_heads(b, n->in[0], lnx_attr_count(n, "num_heads")) : n->in[0];
    bool is_swapped = !joined && lnx_made_by(x, &lnx_op_transpose);
    if (is_swapped) { /* Swapping lets the transposes around it cancel. */
        x = lnx_swap_heads(b, x);
        attrs.rope.token_axis = 1;
    }
    lnx_value *y =
        LNX_EMIT(b, &lnx_op_rope, &attrs, lnx_at_least_float32(b, x),
                 lnx_at_least_float32(b, n->in[1]), lnx_at_least_float32(b, n->in[2]), n->in[3]);
    y = lnx_cast(b, y, n->in[0]->type.dtype);
    n->out[0] = joined ? lnx_join_heads(b, y) : is_swapped ? lnx_swap_heads(b, y) : y;
}

static void lower_tensor_scatter(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"),
                       .cache_update.circular = lnx_attr_choice(n, "mode", "linear circular")};
    n->out[0] = LNX_EMIT(b, &lnx_op_cache_update, &attrs, n->in[0], n->in[1], n->in[2]);
}

#define ATTENTION_ATTRIBUTES                                                        \
    "is_causal:i=0 kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i=0 scale:f " \
    "softcap:f=0 softmax_precision:i"

const lnx_rule lnx_attention_rules[] = {
    LNX_RULE("Attention", 23, 23, {3, 6}, {1, 4}, ATTENTION_ATTRIBUTES, lower_attention),
    LNX_RULE("Attention", 24, 24, {3, 7}, {1, 4}, ATTENTION_ATTRIBUTES, lower_attention),
    LNX_RULE("Attention", 25, LNX_LATEST, {3, 7}, {1, 4},
             ATTENTION_ATTRIBUTES " left_window_size:i=-1 right_window_size:i=-1", lower_attention),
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
