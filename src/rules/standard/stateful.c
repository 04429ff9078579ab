/* LinearAttention and CausalConvWithState, which carry a state of fixed size, not a KV cache. */
#include "rules/attention.h"
#include "rules/lowering.h"

/* Slices an axis of x from first to its end. first is a vector of one element. */
static lnx_value *tail_of(lnx_builder *b, lnx_value *x, int64_t axis, lnx_value *first)
{
    return LNX_EMIT(b, &lnx_op_slice, NULL, x, first, LNX_INTS(b, INT64_MAX), LNX_INTS(b, axis));
}

static void lower_linear_attention(lnx_builder *b, lnx_node_context *n)
{
    enum { Q, K, V, STATE, DECAY, BETA };
    enum { GATED = 1, DELTA = 2 };
    int rule = lnx_attr_choice(n, "update_rule", "linear gated delta gated_delta");
    if (!(rule & GATED) != !n->in[DECAY] || !(rule & DELTA) != !n->in[BETA])
        lnx_invalid(b,
                    "decay must be given for just the gated rules, and beta for the delta rules");
    int32_t q_heads = lnx_attr_count(n, "q_num_heads"), k_heads = lnx_attr_count(n, "kv_num_heads");
    int32_t v_heads = lnx_attr_int(n, "v_num_heads") ? lnx_attr_count(n, "v_num_heads") : k_heads;
    if (lnx_attr_int(n, "v_num_heads") && q_heads != k_heads)
        lnx_invalid(b, "v_num_heads needs q_num_heads to equal kv_num_heads");
    const int32_t heads[BETA + 1] = {q_heads, k_heads, v_heads, [DECAY] = v_heads};
    lnx_value *in[BETA + 1], *results[2];
    for (int i = Q; i <= BETA; i++) {
        in[i] = n->in[i] ? lnx_cast(b, n->in[i], LNX_FLOAT32) : NULL;
        if (in[i] && heads[i])
            in[i] = lnx_split_heads(b, in[i], heads[i]);
    }
    if (in[DECAY])
        in[DECAY] = lnx_unary(b, LNX_EXP, in[DECAY]);
    float scale = lnx_attention_scale(b, lnx_attr_float(n, "scale") != 0, n, &in[Q]);
    lnx_attrs attrs = {.linear_attention.every_state = lnx_wants(n, 2)};
    lnx_emit_all(b, &lnx_op_linear_attention, &attrs, in, BETA + 1, results, 2);
    lnx_value *y = lnx_join_heads(b, lnx_mul_scalar(b, results[0], scale));
    n->out[0] = lnx_cast(b, y, n->in[Q]->type.dtype);
    lnx_value *states = lnx_cast(b, results[1], n->in[n->in[STATE] ? STATE : Q]->type.dtype);
    n->out[1] = states;
    if (attrs.linear_attention.every_state) {
        n->out[1] = lnx_squeeze(b, tail_of(b, states, 1, LNX_INTS(b, -1)), 1);
        n->out[2] = tail_of(b, states, 1, LNX_INTS(b, 1));
    }
}

/* This is a depthwise convolution along time, whose state is the last inputs of the run before. */
static void lower_causal_conv(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *w = n->in[1], *bias = n->in[2], *past = n->in[3];
    int64_t channels = lnx_dim(&w->type, 0) < 0 ? lnx_dim(&x->type, 1) : w->type.dims[0];
    if (channels < 1 || channels > INT32_MAX)
        lnx_unsupported(b, "the number of channels must be known before the model runs");
    int32_t dilation = lnx_attr(n, "dilation") ? lnx_attr_count(n, "dilation") : 1;
    lnx_value *kept = lnx_sub(b, lnx_axis_size(b, w, 2), LNX_INTS(b, 1));
    kept = lnx_mul(b, kept, LNX_INTS(b, dilation));
    if (past)
        past = lnx_require_shape(b, LNX_AN_INPUT, past, LNX_JOIN(b, lnx_any_sizes(b, 2), kept));
    else
        past =
            lnx_broadcast_to(b, lnx_scalar_like(b, x, 0), LNX_JOIN(b, lnx_sizes(b, x, 0, 2), kept));
    lnx_value *joined = lnx_concat(b, past, x, 2);
    n->out[1] = tail_of(b, joined, 2, lnx_axis_size(b, x, 2));
    lnx_value *y = lnx_to_channels_last(b, lnx_at_least_float32(b, joined), 3);
    /* The core's conv needs at least one output. So if x may be empty, one more column of padding
     * makes a spare output, which is sliced off. */
    bool spares = n->opset >= 29 && lnx_dim(&x->type, 2) <= 0;
    lnx_attrs attrs = {
        .layer.group = (int32_t)channels,
        .dtype = y->type.dtype,
        .window = {.rank = 1, .stride = {1}, .dilation = {dilation}, .pad_before = {spares}}};
    y = LNX_EMIT(b, &lnx_op_conv, &attrs, y, lnx_at_least_float32(b, w));
    if (bias)
        y = lnx_binary_onto(b, LNX_ADD, y, lnx_at_least_float32(b, bias));
    if (lnx_attr_choice(n, "activation", "none silu swish"))
        y = lnx_mul(b, y, lnx_unary(b, LNX_SIGMOID, y));
    if (spares)
        y = tail_of(b, y, 1, LNX_INTS(b, 1));
    n->out[0] = lnx_to_channels_first(b, lnx_cast(b, y, x->type.dtype), 3);
}

#define LINEAR_ATTRIBUTES \
    "chunk_size:i=64 kv_num_heads:i! q_num_heads:i! scale:f=0 update_rule:s=gated_delta"

const lnx_rule lnx_stateful_rules[] = {
    LNX_RULE("CausalConvWithState", 27, 28, {2, 4}, {2, 2}, "activation:s=none", lower_causal_conv),
    LNX_RULE("CausalConvWithState", 29, LNX_LATEST, {2, 4}, {2, 2},
             "activation:s=none dilation:i=1", lower_causal_conv),
    LNX_RULE("LinearAttention", 27, 28, {3, 6}, {2, 2}, LINEAR_ATTRIBUTES, lower_linear_attention),
    LNX_RULE("LinearAttention", 29, LNX_LATEST, {3, 6}, {2, 3},
             LINEAR_ATTRIBUTES " v_num_heads:i=0", lower_linear_attention),
    {0},
};
