/* linear_attention. The state is float32, as ONNX asks, so its loops need no other executor. */
#include <string.h>

#include "ops/infer.h"

enum { Q, K, V, STATE, DECAY, BETA };

static lnx_status infer_linear_attention(const lnx_call *call)
{
    const lnx_tensor *const *in = call->in;
    for (size_t i = 0; i < call->input_count; i++)
        LNX_TRY(lnx_check_dtype(call, in[i], LNX_FLOAT32));
    int64_t batch = lnx_dim(in[Q], 0), tokens = lnx_dim(in[Q], 1), heads = lnx_dim(in[Q], 2);
    int64_t depth = lnx_dim(in[Q], 3), kv_heads = lnx_dim(in[K], 2), width = lnx_dim(in[V], 3);
    if (heads >= 0 && (kv_heads == 0 || (kv_heads > 0 && heads % kv_heads)))
        return lnx_refuse(call, "the heads of the queries %s do not suit the keys %s",
                          LNX_TYPE(in[Q]), LNX_TYPE(in[K]));
    LNX_TRY(LNX_CHECK_DIMS(call, in[Q], "query", -1, -1, -1, -1));
    LNX_TRY(LNX_CHECK_DIMS(call, in[K], "key", batch, tokens, kv_heads, depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[V], "value", batch, tokens, kv_heads, width));
    LNX_TRY(LNX_CHECK_DIMS(call, in[STATE], "past_state", batch, kv_heads, depth, width));
    LNX_TRY(LNX_CHECK_DIMS(call, in[DECAY], "decay", batch, tokens, kv_heads,
                           in[DECAY] && lnx_dim(in[DECAY], 3) == 1 ? 1 : depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[BETA], "beta", batch, tokens,
                           in[BETA] && lnx_dim(in[BETA], 2) == 1 ? 1 : kv_heads));
    lnx_set_type(call->out[0], LNX_FLOAT32,
                 &(lnx_tensor){.rank = 4, .dims = {batch, tokens, heads, width}});
    lnx_set_type(call->out[1], LNX_FLOAT32,
                 &(lnx_tensor){.rank = 4, .dims = {batch, kv_heads, depth, width}});
    return LNX_OK;
}

static float entry(const lnx_tensor *tensor, size_t index)
{
    float value;
    memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
    return value;
}

static void add_scaled(float *restrict y, const float *x, float factor, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] += factor * x[i];
}

/* y = the product of one row of Q or K with the state. */
static void recall(float *y, const lnx_tensor *rows, size_t row, const float *state, size_t width)
{
    size_t depth = (size_t)rows->dims[3];
    memset(y, 0, width * sizeof *y);
    for (size_t d = 0; d < depth; d++)
        add_scaled(y, state + d * width, entry(rows, row * depth + d), width);
}

/* One token of one head, which is that row of K. */
static void advance(const lnx_call *call, size_t row, float *state)
{
    const lnx_tensor *k = call->in[K], *decay = call->in[DECAY], *beta = call->in[BETA];
    size_t kv_heads = (size_t)k->dims[2], group = (size_t)call->in[Q]->dims[2] / kv_heads;
    size_t depth = (size_t)k->dims[3], width = (size_t)call->in[V]->dims[3];
    for (size_t d = 0; decay && d < depth; d++) {
        float factor = entry(decay, decay->dims[3] == 1 ? row : row * depth + d);
        for (size_t i = 0; i < width; i++)
            state[d * width + i] *= factor;
    }
    float *written = (float *)call->scratch->data;
    if (beta)
        recall(written, k, row, state, width);
    float rate = beta ? entry(beta, beta->dims[2] == 1 ? row / kv_heads : row) : 1;
    for (size_t i = 0; i < width; i++)
        written[i] = rate * (entry(call->in[V], row * width + i) - (beta ? written[i] : 0));
    for (size_t d = 0; d < depth; d++)
        add_scaled(state + d * width, written, entry(k, row * depth + d), width);
    for (size_t query = row * group; query < (row + 1) * group; query++)
        recall((float *)call->out[0]->data + query * width, call->in[Q], query, state, width);
}

static lnx_status evaluate_linear_attention(const lnx_call *call)
{
    const lnx_tensor *states = call->out[1];
    size_t tokens = (size_t)call->in[K]->dims[1], heads = (size_t)states->dims[1];
    lnx_span span = lnx_span_of(states, 2, 4);
    size_t work = lnx_times(span.length + 1, 3 + (size_t)call->in[Q]->dims[2] / heads);
    LNX_TRY(
        lnx_buffer_reserve(call->scratch, (size_t)states->dims[3] * sizeof(float), call->error));
    if (call->in[STATE])
        lnx_copy_elements(states, 0, call->in[STATE], 0, lnx_tensor_count(states));
    else
        memset(states->data, 0, lnx_tensor_bytes(states));
    for (size_t i = 0; i < span.outer; i++) {
        for (size_t token = 0; token < tokens; token++) {
            LNX_TRY(lnx_spend(call, work));
            advance(call, (i / heads * tokens + token) * heads + i % heads,
                    (float *)states->data + i * span.length);
        }
    }
    return LNX_OK;
}

const lnx_op lnx_op_linear_attention = {.name = "linear_attention",
                                        .required = 3,
                                        .optional = 3,
                                        .infer = infer_linear_attention,
                                        .evaluate = evaluate_linear_attention};
