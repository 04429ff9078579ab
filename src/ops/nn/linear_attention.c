/* Linear attention. The state is float32, as ONNX asks. */
#include "ops/nn/linear_attention.h"

enum { Q, K, V, STATE, DECAY, BETA }; /* Short names for those of the header. */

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
    if (!divides(k_heads, v_heads) || !divides(v_heads, heads) || !divides(q_heads, heads))
        return lnx_refuse(call, "the heads of the queries %s do not suit keys %s and values %s",
                          LNX_TYPE(in[Q]), LNX_TYPE(in[K]), LNX_TYPE(in[V]));
    LNX_TRY(LNX_CHECK_DIMS(call, in[Q], "query", -1, -1, -1, -1));
    LNX_TRY(LNX_CHECK_DIMS(call, in[K], "key", batch, tokens, k_heads, depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[V], "value", batch, tokens, v_heads, width));
    const bool is_transposed = call->attrs->linear_attention.transposed_state;
    const int64_t rows = is_transposed ? width : depth, columns = is_transposed ? depth : width;
    LNX_TRY(LNX_CHECK_DIMS(call, in[STATE], "past_state", batch, v_heads, rows, columns));
    LNX_TRY(LNX_CHECK_DIMS(call, in[DECAY], "decay", batch, tokens, v_heads,
                           in[DECAY] && lnx_dim(in[DECAY], 3) == 1 ? 1 : depth));
    LNX_TRY(LNX_CHECK_DIMS(call, in[BETA], "beta", batch, tokens,
                           in[BETA] && lnx_dim(in[BETA], 2) == 1 ? 1 : v_heads));
    lnx_set_type(call->out[0], LNX_FLOAT32,
                 &(lnx_tensor){.rank = 4, .dims = {batch, tokens, heads, width}});
    const lnx_tensor last = {.rank = 4, .dims = {batch, v_heads, rows, columns}};
    const lnx_tensor every = {
        .rank = 5, .dims = {batch, tokens < 0 ? LNX_UNKNOWN : tokens + 1, v_heads, rows, columns}};
    lnx_set_type(call->out[1], LNX_FLOAT32,
                 call->attrs->linear_attention.every_state ? &every : &last);
    return LNX_OK;
}

lnx_linear_attention lnx_call_linear_attention(const lnx_call *call)
{
    const int64_t *v = call->in[V]->dims;
    const size_t depth = (size_t)call->in[K]->dims[3], width = (size_t)v[3];
    const bool is_transposed = call->attrs->linear_attention.transposed_state;
    return (lnx_linear_attention){
        .batch = (size_t)v[0],
        .tokens = (size_t)v[1],
        .heads = (size_t)call->out[0]->dims[2],
        .v_heads = (size_t)v[2],
        .depth = depth,
        .width = width,
        .row_stride = is_transposed ? 1 : width,
        .column_stride = is_transposed ? depth : 1,
        .slots = call->attrs->linear_attention.every_state ? (size_t)v[1] + 1 : 1};
}

float lnx_update_rate(const lnx_call *call, size_t row)
{
    const lnx_tensor *beta = call->in[BETA];
    return beta ? lnx_get_float32(beta, lnx_shared_row(beta, row, (size_t)call->in[V]->dims[2]))
                : 1;
}

/* The product of one row of Q or K with a column of the state. */
static float multiply_column(const lnx_linear_attention *s, const lnx_tensor *rows, size_t row,
                             const float *column)
{
    double sum = 0;
    for (size_t d = 0; d < s->depth; d++)
        sum += (double)lnx_get_float32(rows, row * s->depth + d) * column[d * s->row_stride];
    return (float)sum;
}

/* Updates column i of the state for one token of one head, which is that row of V, and writes its
 * results. */
static void step_column(const lnx_call *call, const lnx_linear_attention *s, size_t row, size_t i,
                        float *column)
{
    const lnx_tensor *q = call->in[Q], *k = call->in[K], *decay = call->in[DECAY];
    const size_t key = lnx_shared_row(k, row, s->v_heads), group = s->heads / s->v_heads;
    for (size_t d = 0; decay && d < s->depth; d++)
        column[d * s->row_stride] *=
            lnx_get_float32(decay, decay->dims[3] == 1 ? row : row * s->depth + d);
    const float predicted = call->in[BETA] ? multiply_column(s, k, key, column) : 0;
    const float written =
        lnx_update_rate(call, row) * (lnx_get_float32(call->in[V], row * s->width + i) - predicted);
    for (size_t d = 0; d < s->depth; d++)
        column[d * s->row_stride] += lnx_get_float32(k, key * s->depth + d) * written;
    for (size_t head = row * group; head < (row + 1) * group; head++)
        lnx_set_real(call->out[0], head * s->width + i,
                     multiply_column(s, q, lnx_shared_row(q, head, s->heads), column));
}

static lnx_status evaluate_linear_attention(const lnx_call *call)
{
    const lnx_linear_attention s = lnx_call_linear_attention(call);
    const lnx_tensor *states = call->out[1];
    const size_t size = s.depth * s.width, work = lnx_times(s.depth + 1, 3 + s.heads / s.v_heads);
    for (size_t i = 0; i < s.batch * s.v_heads; i++) {
        const size_t batch = i / s.v_heads, head = i % s.v_heads;
        size_t at = (batch * s.slots * s.v_heads + head) * size;
        LNX_TRY(lnx_count_work(call, size + 1));
        if (call->in[STATE])
            lnx_copy_run(call, states, at, call->in[STATE], i * size, size);
        else
            lnx_clear_bytes(call, (float *)states->data + at, size * sizeof(float));
        for (size_t token = 0; token < s.tokens; token++) {
            if (s.slots > 1) {
                lnx_copy_run(call, states, at + s.v_heads * size, states, at, size);
                at += s.v_heads * size;
            }
            for (size_t column = 0; column < s.width; column++) {
                LNX_TRY(lnx_count_work(call, work));
                step_column(call, &s, (batch * s.tokens + token) * s.v_heads + head, column,
                            (float *)states->data + at + column * s.column_stride);
            }
        }
    }
    return LNX_OK;
}

/* (Q, K, V, [STATE], [DECAY], [BETA]): the result and the last state of ONNX's LinearAttention,
 * with no scale, in float32. Q, K and V are [B, S, heads, depth]. The result has Q's heads or V's
 * Hv, whichever are more, and fewer heads are shared between neighbours. STATE is [B, Hv, D, Dv],
 * DECAY is a factor [B, S, Hv, D or 1], and BETA is [B, S, Hv or 1]. every_state gives the first
 * state and that after each token, as [B, S + 1, Hv, D, Dv]. With transposed_state, every state
 * ends in [Dv, D]. */
const lnx_op lnx_op_linear_attention =
    LNX_OP(linear_attention, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 3, .optional = 3, .results = 2,
           LNX_ATTRS(LNX_ATTR(FLAG, linear_attention, every_state),
                     LNX_ATTR(FLAG, linear_attention, transposed_state)),
           .infer = infer_linear_attention, .evaluate = evaluate_linear_attention);
