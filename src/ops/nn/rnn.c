#include "ops/nn/rnn.h"
#include "base/elementary.h"

#include <math.h>

static lnx_status infer_rnn(const lnx_call *call)
{
    const lnx_tensor *const *in = call->in, *x = in[LNX_RNN_X], *r = in[LNX_RNN_R];
    LNX_TRY(lnx_check_family(call, x, LNX_FLOATS));
    LNX_TRY(lnx_check_family(call, in[LNX_RNN_LENGTHS], LNX_INTEGERS));
    const bool has_bytes = in[LNX_RNN_R_SCALE] || in[LNX_RNN_R_ZERO];
    if (has_bytes && !(in[LNX_RNN_R_SCALE] && in[LNX_RNN_R_ZERO] && lnx_dtype_is_byte(r->dtype) &&
                       x->dtype == LNX_FLOAT32 && call->attrs->kind >= LNX_LSTM))
        return lnx_refuse(call,
                          "a quantized R needs a float32 LSTM, bytes, scales and zero points");
    for (size_t i = 0; i < call->input_count; i++) {
        bool is_byte = has_bytes && (i == LNX_RNN_R || i == LNX_RNN_R_ZERO);
        lnx_dtype dtype = i == LNX_RNN_ACTIVATIONS ? LNX_FLOAT32 : is_byte ? r->dtype : x->dtype;
        if (i != LNX_RNN_LENGTHS)
            LNX_TRY(lnx_check_dtype(call, in[i], dtype));
    }
    int64_t steps = lnx_dim(x, 0), batch = lnx_dim(x, 1), units = lnx_dim(r, 1);
    int64_t width = units < 0 ? units : units * (int64_t)lnx_gate_count(call->attrs->kind);
    LNX_TRY(LNX_CHECK_DIMS(call, r, "R", width, units));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_R_SCALE], "a direction's R_scale", width));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_R_ZERO], "a direction's R_zero_point", width));
    LNX_TRY(LNX_CHECK_DIMS(call, x, "the product of X and W", steps, batch, width));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_ACTIVATIONS], "the activations", 3, 3));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_R_BIAS], "a gate's bias", units));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_LENGTHS], "sequence_lens", batch));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_H], "a direction's initial_h", batch, units));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_C], "a direction's initial_c", batch, units));
    LNX_TRY(LNX_CHECK_DIMS(call, in[LNX_RNN_PEEPHOLES], "a direction's P", 3, units));
    lnx_set_type(call->out[0], x->dtype, &(lnx_tensor){.rank = 3, .dims = {steps, batch, units}});
    for (size_t i = 1; i < call->output_count; i++)
        lnx_set_type(call->out[i], x->dtype, &(lnx_tensor){.rank = 2, .dims = {batch, units}});
    return LNX_OK;
}

double lnx_activate(const lnx_activation *activation, double x)
{
    double alpha = activation->alpha, beta = activation->beta;
    switch ((int)activation->kind) {
    case LNX_ACT_SIGMOID:
        return 1 / (1 + lnx_exp(-x));
    case LNX_ACT_TANH:
        return lnx_tanh(x);
    case LNX_ACT_RELU:
        return x < 0 ? 0 : x;
    case LNX_ACT_SOFTSIGN:
        return x / (1 + fabs(x));
    case LNX_ACT_SOFTPLUS:
        return fmax(x, 0) + lnx_log1p(lnx_exp(-fabs(x)));
    case LNX_ACT_AFFINE:
        return alpha * x + beta;
    case LNX_ACT_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case LNX_ACT_THRESHOLDED_RELU:
        return x > alpha ? x : 0;
    case LNX_ACT_SCALED_TANH:
        return alpha * lnx_tanh(beta * x);
    case LNX_ACT_HARD_SIGMOID:
        x = alpha * x + beta;
        return x < 0 ? 0 : x > 1 ? 1 : x;
    default:
        return x < 0 ? alpha * lnx_expm1(x) : x;
    }
}

lnx_status lnx_call_rnn(const lnx_call *call, lnx_rnn *out)
{
    const int64_t *y = call->out[0]->dims;
    lnx_activation listed[3];
    memcpy(listed, call->in[LNX_RNN_ACTIVATIONS]->data, sizeof listed);
    for (size_t i = 0; i < LNX_COUNT_OF(listed); i++)
        if (!(listed[i].kind >= 0 && listed[i].kind <= LNX_ACT_ELU))
            return lnx_refuse(call, "an activation is unknown");
    *out = (lnx_rnn){(size_t)y[0], (size_t)y[1], (size_t)y[2], lnx_gate_count(call->attrs->kind),
                     listed[0],    listed[1],    listed[2]};
    for (size_t i = 0; i < out->batch; i++)
        if (lnx_sequence_length(call, i) > out->steps)
            return lnx_refuse(call, "sequence_lens has the entry %" PRId64 ", but X has %zu steps",
                              (int64_t)lnx_sequence_length(call, i), out->steps);
    return LNX_OK;
}

/* One step of one sequence. Each array has an entry for each unit. */
typedef struct cell {
    const lnx_call *call;
    lnx_rnn rnn;
    size_t x_row;
    double *h, *c, *reset_h, *next_h;
} cell;

static double entry(const cell *s, int operand, size_t index)
{
    return s->call->in[operand] ? lnx_get_real(s->call->in[operand], index) : 0;
}

static double product(const cell *s, size_t gate, size_t unit, const double *h)
{
    const size_t row = gate * s->rnn.units + unit;
    double sum = 0, zero = entry(s, LNX_RNN_R_ZERO, row);
    for (size_t k = 0; k < s->rnn.units; k++)
        sum += h[k] * (entry(s, LNX_RNN_R, row * s->rnn.units + k) - zero);
    return s->call->in[LNX_RNN_R_SCALE] ? sum * entry(s, LNX_RNN_R_SCALE, row) : sum;
}

/* An LSTM reads h only for its products, so the rounded one may take its place. */
static void round_state(const cell *s)
{
    float least = 0, greatest = 0, scale;
    uint8_t zero;
    for (size_t k = 0; k < s->rnn.units; k++) {
        least = fminf(least, (float)s->h[k]);
        greatest = fmaxf(greatest, (float)s->h[k]);
    }
    lnx_choose_qparams(least, greatest, &scale, &zero);
    for (size_t k = 0; k < s->rnn.units; k++) {
        float steps = nearbyintf((float)s->h[k] / scale);
        s->h[k] = (double)fminf(fmaxf(steps, (float)-zero), (float)(255 - zero)) * scale;
    }
}

static double activate_gate(const cell *s, const lnx_activation *f, size_t gate, size_t unit,
                            double recurrent)
{
    double x = entry(s, LNX_RNN_X, s->x_row + gate * s->rnn.units + unit) + recurrent;
    double clip = s->call->attrs->rnn.clip;
    return lnx_activate(f, x < -clip ? -clip : x > clip ? clip : x);
}

static double plain_gate(const cell *s, size_t gate, size_t unit)
{
    return activate_gate(s, &s->rnn.f, gate, unit, product(s, gate, unit, s->h));
}

static double gru_unit(const cell *s, size_t unit)
{
    enum { UPDATE, RESET, CANDIDATE };
    double recurrent = s->call->attrs->kind == LNX_GRU
                           ? product(s, CANDIDATE, unit, s->reset_h)
                           : plain_gate(s, RESET, unit) * (product(s, CANDIDATE, unit, s->h) +
                                                           entry(s, LNX_RNN_R_BIAS, unit));
    double kept = plain_gate(s, UPDATE, unit);
    return (1 - kept) * activate_gate(s, &s->rnn.g, CANDIDATE, unit, recurrent) + kept * s->h[unit];
}

static double peephole_gate(const cell *s, size_t gate, size_t unit)
{
    const lnx_tensor *weights = s->call->in[LNX_RNN_PEEPHOLES];
    double peep = weights ? lnx_get_real(weights, gate * s->rnn.units + unit) * s->c[unit] : 0;
    return activate_gate(s, &s->rnn.f, gate, unit, product(s, gate, unit, s->h) + peep);
}

static double lstm_unit(const cell *s, size_t unit)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    double input_gate = peephole_gate(s, INPUT, unit);
    double kept =
        s->call->attrs->kind == LNX_LSTM ? peephole_gate(s, FORGET, unit) : 1 - input_gate;
    double candidate =
        activate_gate(s, &s->rnn.g, CANDIDATE, unit, product(s, CANDIDATE, unit, s->h));
    s->c[unit] = kept * s->c[unit] + input_gate * candidate;
    return peephole_gate(s, OUTPUT, unit) * lnx_activate(&s->rnn.h, s->c[unit]);
}

static void advance(const cell *s)
{
    int kind = s->call->attrs->kind;
    if (s->call->in[LNX_RNN_R_SCALE])
        round_state(s);
    for (size_t unit = 0;
         kind == LNX_GRU && unit < s->rnn.units && lnx_poll(s->call, s->rnn.gates * s->rnn.units);
         unit++)
        s->reset_h[unit] = plain_gate(s, 1, unit) * s->h[unit];
    for (size_t unit = 0; unit < s->rnn.units && lnx_poll(s->call, s->rnn.gates * s->rnn.units);
         unit++)
        s->next_h[unit] = kind >= LNX_LSTM  ? lstm_unit(s, unit)
                          : kind >= LNX_GRU ? gru_unit(s, unit)
                                            : plain_gate(s, 0, unit);
    memcpy(s->h, s->next_h, s->rnn.units * sizeof(double));
}

static lnx_status run_sequence(cell *s, size_t sequence)
{
    const lnx_call *call = s->call;
    size_t units = s->rnn.units, length = lnx_sequence_length(call, sequence);
    for (size_t unit = 0; unit < units; unit++) {
        s->h[unit] = length ? entry(s, LNX_RNN_H, sequence * units + unit) : 0;
        s->c[unit] = length ? entry(s, LNX_RNN_C, sequence * units + unit) : 0;
    }
    for (size_t step = 0; step < s->rnn.steps; step++) {
        size_t time = call->attrs->rnn.backward ? s->rnn.steps - 1 - step : step;
        size_t row = (time * s->rnn.batch + sequence) * units;
        s->x_row = row * s->rnn.gates;
        LNX_TRY(lnx_count_work(call, s->rnn.gates * units * units));
        if (time < length)
            advance(s);
        for (size_t unit = 0; unit < units; unit++)
            lnx_set_real(call->out[0], row + unit, time < length ? s->h[unit] : 0);
    }
    for (size_t i = 1; i < call->output_count; i++)
        for (size_t unit = 0; unit < units; unit++)
            lnx_set_real(call->out[i], sequence * units + unit, (i == 1 ? s->h : s->c)[unit]);
    return LNX_OK;
}

static lnx_status evaluate_rnn(const lnx_call *call)
{
    lnx_rnn rnn;
    LNX_TRY(lnx_call_rnn(call, &rnn));
    LNX_TRY(lnx_buffer_reserve(call->scratch, 4 * rnn.units * sizeof(double), call->error));
    double *h = (double *)call->scratch->data;
    cell s = {call, rnn, 0, h, h + rnn.units, h + 2 * rnn.units, h + 3 * rnn.units};
    for (size_t sequence = 0; sequence < rnn.batch; sequence++)
        LNX_TRY(run_sequence(&s, sequence));
    return LNX_OK;
}

static bool has_all_states(const lnx_node *node)
{
    return node->output_count == (node->attrs.kind >= LNX_LSTM ? 3 : 2);
}

static double multiply_adds(const lnx_call *call)
{
    return (double)lnx_dims_product(call->in[LNX_RNN_X], 0, 2) *
           (double)lnx_tensor_count(call->in[LNX_RNN_R]);
}

const lnx_op lnx_op_rnn = LNX_OP(
    rnn, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 3, .optional = 7, .results = LNX_ANY_RESULTS, .traits = LNX_PACKS,
    LNX_KINDS(LNX_RNN_KINDS), LNX_ATTRS(LNX_ATTR(REAL, rnn, clip), LNX_ATTR(FLAG, rnn, backward)),
    .check = has_all_states, .multiply_adds = multiply_adds, .infer = infer_rnn,
    .evaluate = evaluate_rnn);
