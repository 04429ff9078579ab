/* Linear attention. The state is float32, as ONNX asks, so these loops need no other executor. */
#include "ops/infer.h"

enum { Q, K, V, STATE, DECAY, BETA };

/* Whether that many heads can be shared evenly between the others, as far as is known. */
static bool divides(int64_t few, int64_t many)
{
    return few < 0 || many < 0 || (few > 0 && many > 0 && many % few == 0);
}

static lnx_status infer_linear_attention(const lnx_call *call)
{
    const lnx_tensor *const *in = call->in;
    for (size_t i = 0; i < call->input_count; i++)
        LNX_TRY(lnx_check_dtype(call, in[i], LNX_FLOAT32));
    int64_t batch = lnx_dim(in[Q], 0), tokens = lnx_dim(in[Q], 1), q_heads = lnx_dim(in[Q], 2);
    int64_t depth = lnx_dim(in[Q], 3), k_heads = lnx_dim(in[K], 2), v_heads = lnx_dim(in[V], 2);
    int64_t width = lnx_dim(in[V], 3), heads = q_heads > v_heads ? q_heads : v_heads;
    if (q_heads < 0 || v_heads < 0)
        heads = LNX_UNKNOWN;
    if (!divides(k_heads, v_heads) || !divides(k_heads, q_heads) || !divides(v_heads, heads) ||
        !divides(q_heads, heads))
        return lnx_refuse(call, "the heads of the queries %s do not suit keys %s and values %s",
                          LNX_TYPE(in[Q]), LNX_TYPE(in[K]), LNX_TYPE(in[V]));
    LNX_TRY(LNX_CHECK_DIMS(call, in[Q], "query", -1, -1, -1, -1));
    LNX_TRY(LNX_CHECK_DIMS(call, in[K], "key", batch, tokens, k_heads, depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[V], "value", batch, tokens, v_heads, width));
    LNX_TRY(LNX_CHECK_DIMS(call, in[STATE], "past_state", batch, v_heads, depth, width));
    LNX_TRY(LNX_CHECK_DIMS(call, in[DECAY], "decay", batch, tokens, v_heads,
                           in[DECAY] && lnx_dim(in[DECAY], 3) == 1 ? 1 : depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[BETA], "beta", batch, tokens,
                           in[BETA] && lnx_dim(in[BETA], 2) == 1 ? 1 : v_heads));
    lnx_set_type(call->out[0], LNX_FLOAT32,
                 &(lnx_tensor){.rank = 4, .dims = {batch, tokens, heads, width}});
    const lnx_tensor last = {.rank = 4, .dims = {batch, v_heads, depth, width}};
    const lnx_tensor every = {
        .rank = 5, .dims = {batch, tokens < 0 ? LNX_UNKNOWN : tokens + 1, v_heads, depth, width}};
    lnx_set_type(call->out[1], LNX_FLOAT32,
                 call->attrs->linear_attention.every_state ? &every : &last);
    return LNX_OK;
}

static void add_scaled(float *restrict y, const float *x, float factor, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] += factor * x[i];
}

/* Sets y to the product of one row of Q or K with the state. */
static void multiply_state(float *y, const lnx_tensor *rows, size_t row, const float *state,
                           size_t width)
{
    size_t depth = (size_t)rows->dims[3];
    memset(y, 0, width * sizeof *y);
    for (size_t d = 0; d < depth; d++)
        add_scaled(y, state + d * width, lnx_get_float32(rows, row * depth + d), width);
}

/* The row of Q or K that serves a row of a tensor with that many heads. */
static size_t shared_row(const lnx_tensor *x, size_t row, size_t heads)
{
    return row / (heads / (size_t)x->dims[2]);
}

/* Updates the state for one token of one head, which is that row of V, and writes its results. */
static void step_token(const lnx_call *call, size_t row, float *state)
{
    const lnx_tensor *k = call->in[K], *decay = call->in[DECAY], *beta = call->in[BETA];
    size_t v_heads = (size_t)call->in[V]->dims[2], heads = (size_t)call->out[0]->dims[2];
    size_t depth = (size_t)k->dims[3], width = (size_t)call->in[V]->dims[3];
    size_t key = shared_row(k, row, v_heads), group = heads / v_heads;
    for (size_t d = 0; decay && d < depth; d++) {
        float factor = lnx_get_float32(decay, decay->dims[3] == 1 ? row : row * depth + d);
        for (size_t i = 0; i < width; i++)
            state[d * width + i] *= factor;
    }
    float *written = (float *)call->scratch->data;
    if (beta)
        multiply_state(written, k, key, state, width);
    float rate = beta ? lnx_get_float32(beta, beta->dims[2] == 1 ? row / v_heads : row) : 1;
    for (size_t i = 0; i < width; i++)
        written[i] =
            rate * (lnx_get_float32(call->in[V], row * width + i) - (beta ? written[i] : 0));
    for (size_t d = 0; d < depth; d++)
        add_scaled(state + d * width, written, lnx_get_float32(k, key * depth + d), width);
    for (size_t i = row * group; i < (row + 1) * group; i++)
        multiply_state((float *)call->out[0]->data + i * width, call->in[Q],
                       shared_row(call->in[Q], i, heads), state, width);
}

static lnx_status evaluate_linear_attention(const lnx_call *call)
{
    const lnx_tensor *states = call->out[1], *v = call->in[V];
    const bool keeps_all = call->attrs->linear_attention.every_state;
    size_t tokens = (size_t)v->dims[1], heads = (size_t)v->dims[2], width = (size_t)v->dims[3];
    size_t size = (size_t)call->in[K]->dims[3] * width, slots = keeps_all ? tokens + 1 : 1;
    size_t work = lnx_times(size + 1, 3 + (size_t)call->out[0]->dims[2] / heads);
    LNX_TRY(lnx_buffer_reserve(call->scratch, width * sizeof(float), call->error));
    for (size_t i = 0; i < (size_t)v->dims[0] * heads; i++) {
        size_t batch = i / heads, head = i % heads, at = (batch * slots * heads + head) * size;
        LNX_TRY(lnx_count_work(call, size + 1));
        if (call->in[STATE])
            lnx_copy_run(call, states, at, call->in[STATE], i * size, size);
        else
            lnx_clear_bytes(call, (float *)states->data + at, size * sizeof(float));
        for (size_t token = 0; token < tokens; token++) {
            LNX_TRY(lnx_count_work(call, work));
            if (keeps_all) {
                lnx_copy_elements(states, at + heads * size, states, at, size);
                at += heads * size;
            }
            step_token(call, (batch * tokens + token) * heads + head, (float *)states->data + at);
        }
    }
    return LNX_OK;
}

/* (Q, K, V, [STATE], [DECAY], [BETA]): the result and the last state of ONNX's LinearAttention,
 * with no scale, in float32. Q, K and V are [B, S, heads, depth]. The result has Q's heads or V's
 * Hv, whichever are more, and fewer heads are shared between neighbours. STATE is [B, Hv, D, Dv],
 * DECAY is a factor [B, S, Hv, D or 1], and BETA is [B, S, Hv or 1]. every_state gives the first
 * state and that after each token, as [B, S + 1, Hv, D, Dv]. */
const lnx_op lnx_op_linear_attention =
    LNX_OP(linear_attention, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 3, .optional = 3, .results = 2,
           LNX_ATTRS(LNX_ATTR(FLAG, linear_attention, every_state)),
           .infer = infer_linear_attention, .evaluate = evaluate_linear_attention);
