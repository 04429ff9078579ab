/* rnn, on float32. A task takes a band of units of some sequences through all gates and their
 * activations, so a time step needs one dispatch. Every other step reads the weights backwards, and
 * so starts with those that are still in the cache. */
#include <math.h>
#include <string.h>

#include "cpu/parallel.h"
#include "cpu/rnn_weights.h"

enum { INPUT, OUTPUT, FORGET, LSTM_CANDIDATE };
enum { UPDATE, RESET, GRU_CANDIDATE };
enum { BLOCK_SEQUENCES = 24 }; /* A round figure. The gates of so many stay in the first cache. */

typedef struct recurrence {
    const lnx_job *job;
    lnx_rnn rnn;
    lnx_gate_strips strips;
    const char *weights;
    size_t time, blocks;
    bool descends;
    bool only_resets; /* This is a GRU's first pass, whose reset gates the second needs all of. */
    const float *x;   /* The inputs of this time step. */
    float *gates;     /* The gates' values, laid out as the columns of the strips. */
    float *h, *next_h, *reset_h, *c;
    char *byte_states;
    size_t state_bytes;
} recurrence;

/* A band of one sequence. */
typedef struct unit_range {
    const recurrence *r;
    const lnx_kernels *k;
    size_t sequence, unit, count;
    float *gates;
    size_t width;
} unit_range;

static float *gate_values(const unit_range *s, size_t gate)
{
    return s->gates + gate * s->width;
}

static const float *gate_inputs(const unit_range *s, size_t gate)
{
    return s->r->x + (s->sequence * s->r->rnn.gates + gate) * s->r->rnn.units + s->unit;
}

static size_t in_state(const unit_range *s)
{
    return s->sequence * s->r->rnn.units + s->unit;
}

static void activate(const unit_range *s, const lnx_activation *f, float *y, const float *x)
{
    if (f->kind == LNX_ACT_SIGMOID)
        s->k->sigmoid(y, x, s->count);
    else if (f->kind == LNX_ACT_TANH)
        s->k->tanh(y, x, s->count);
    else if (f->kind == LNX_ACT_RELU)
        s->k->clamp(y, x, s->count, 0, INFINITY);
    else if (f->kind == LNX_ACT_HARD_SIGMOID)
        s->k->activate(y, x, s->count,
                       &(lnx_fused_activation){LNX_FUSED_HARD_SIGMOID, f->alpha, f->beta, 1, 1},
                       &f->alpha, 0);
    else
        for (size_t i = 0; i < s->count; i++)
            y[i] = (float)lnx_activate(f, x[i]);
}

static float *activate_gate(const unit_range *s, const lnx_activation *f, size_t gate)
{
    float *values = gate_values(s, gate), clip = s->r->job->call.attrs->rnn.clip;
    s->k->add(values, values, 1, gate_inputs(s, gate), 1, s->count);
    if (clip < INFINITY)
        s->k->clamp(values, values, s->count, -clip, clip);
    activate(s, f, values, values);
    return values;
}

/* y = (1 - weight) * a + weight * b. It overwrites b and weight, and y may be a or b. The shorter
 * a + weight * (b - a) would turn an infinite a into NaN. */
static void blend(const unit_range *s, float *y, const float *a, float *b, float *weight)
{
    s->k->mul(b, b, 1, weight, 1, s->count);
    s->k->sub(weight, &(float){1}, 0, weight, 1, s->count);
    s->k->mul(weight, weight, 1, a, 1, s->count);
    s->k->add(y, weight, 1, b, 1, s->count);
}

static void finish_gru(const unit_range *s, float *next_h)
{
    const recurrence *r = s->r;
    const lnx_tensor *bias = r->job->call.in[LNX_RNN_R_BIAS];
    float *candidate = gate_values(s, GRU_CANDIDATE);
    if (r->job->call.attrs->kind == LNX_GRU_LINEAR) {
        if (bias)
            s->k->add(candidate, candidate, 1, (const float *)bias->data + s->unit, 1, s->count);
        s->k->mul(candidate, candidate, 1, activate_gate(s, &r->rnn.f, RESET), 1, s->count);
    }
    memcpy(next_h, r->h + in_state(s), s->count * sizeof(float));
    blend(s, next_h, activate_gate(s, &r->rnn.g, GRU_CANDIDATE), next_h,
          activate_gate(s, &r->rnn.f, UPDATE));
}

static float *activate_peephole_gate(const unit_range *s, size_t gate, float *spare)
{
    const recurrence *r = s->r;
    const lnx_tensor *peepholes = r->job->call.in[LNX_RNN_PEEPHOLES];
    if (peepholes) {
        const float *weights = (const float *)peepholes->data + gate * r->rnn.units + s->unit;
        float *values = gate_values(s, gate);
        s->k->mul(spare, weights, 1, r->c + in_state(s), 1, s->count);
        s->k->add(values, values, 1, spare, 1, s->count);
    }
    return activate_gate(s, &r->rnn.f, gate);
}

static void finish_lstm(const unit_range *s, float *next_h)
{
    const recurrence *r = s->r;
    float *c = r->c + in_state(s), *candidate = activate_gate(s, &r->rnn.g, LSTM_CANDIDATE);
    float *input_gate = activate_peephole_gate(s, INPUT, next_h);
    if (r->job->call.attrs->kind == LNX_LSTM_COUPLED) {
        blend(s, c, c, candidate, input_gate);
    } else {
        s->k->mul(c, c, 1, activate_peephole_gate(s, FORGET, next_h), 1, s->count);
        s->k->mul(candidate, candidate, 1, input_gate, 1, s->count);
        s->k->add(c, c, 1, candidate, 1, s->count);
    }
    activate(s, &r->rnn.h, candidate, c);
    s->k->mul(next_h, candidate, 1, activate_peephole_gate(s, OUTPUT, next_h), 1, s->count);
}

static void finish_units(const unit_range *s)
{
    const recurrence *r = s->r;
    const lnx_call *call = &r->job->call;
    size_t at = in_state(s), bytes = s->count * sizeof(float);
    float *y = (float *)call->out[0]->data + r->time * r->rnn.batch * r->rnn.units + at;
    if (r->only_resets) {
        s->k->mul(r->reset_h + at, r->h + at, 1, activate_gate(s, &r->rnn.f, RESET), 1, s->count);
        return;
    }
    if (r->time >= lnx_sequence_length(call, s->sequence)) {
        memcpy(r->next_h + at, r->h + at, bytes);
        memset(y, 0, bytes);
        return;
    }
    if (call->attrs->kind >= LNX_LSTM)
        finish_lstm(s, r->next_h + at);
    else if (call->attrs->kind >= LNX_GRU)
        finish_gru(s, r->next_h + at);
    else
        memcpy(r->next_h + at, activate_gate(s, &r->rnn.f, 0), bytes);
    memcpy(y, r->next_h + at, bytes);
}

/* Sets the gates from first up to end of a block of sequences to their products with h. */
static void multiply_gates(const recurrence *r, lnx_unit_band band, size_t sequence, const float *h,
                           size_t first, size_t end)
{
    const lnx_gate_strips *s = &r->strips;
    const size_t column = band.first + first * band.width;
    const int shift = __builtin_ctzll(s->kernels->lanes);
    const lnx_state_product product = {.y = r->gates + sequence * s->columns + column,
                                       .states = (s->is_float ? (const char *)h : r->byte_states) +
                                                 sequence * r->state_bytes,
                                       .strips = r->weights + (column >> shift) * s->strip_bytes,
                                       .y_stride = s->columns,
                                       .state_bytes = r->state_bytes,
                                       .strip_bytes = s->strip_bytes,
                                       .rows = lnx_min(r->rnn.batch - sequence, BLOCK_SEQUENCES),
                                       .count = (end - first) * band.width >> shift,
                                       .iterations = s->iterations,
                                       .descends = r->descends};
    const lnx_recurrent_kernels *k = s->kernels->recurrent;
    (s->is_float ? k->multiply_floats : k->multiply_bytes)(&product);
}

static void step_bands(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const recurrence *r = work;
    for (size_t i = first; i < end; i++) {
        const size_t task = r->descends ? first + end - 1 - i : i;
        const lnx_unit_band band = lnx_find_unit_band(&r->strips, task / r->blocks);
        const size_t start = task % r->blocks * BLOCK_SEQUENCES;
        if (r->job->call.attrs->kind != LNX_GRU)
            multiply_gates(r, band, start, r->h, 0, r->rnn.gates);
        else if (r->only_resets)
            multiply_gates(r, band, start, r->h, UPDATE, GRU_CANDIDATE);
        else
            multiply_gates(r, band, start, r->reset_h, GRU_CANDIDATE, r->rnn.gates);
        for (size_t row = start; row < lnx_min(start + BLOCK_SEQUENCES, r->rnn.batch); row++)
            finish_units(&(unit_range){r, r->job->kernels, row, band.unit, band.count,
                                       r->gates + row * r->strips.columns + band.first,
                                       band.width});
    }
}

static void quantize_states(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const recurrence *r = work;
    for (size_t i = first; i < end; i++) {
        lnx_byte_state *state = (lnx_byte_state *)(r->byte_states + i * r->state_bytes);
        const float *h = r->h + i * r->rnn.units;
        float bounds[2] = {0};
        uint8_t zero;
        r->job->kernels->minmax(bounds, h, r->rnn.units);
        lnx_choose_qparams(bounds[0], bounds[1], &state->scale, &zero);
        state->zero = zero;
        r->job->kernels->recurrent->quantize(state, h, r->rnn.units);
    }
}

static void start_state(const recurrence *r, float *state, const lnx_tensor *initial)
{
    size_t units = r->rnn.units;
    for (size_t i = 0; i < r->rnn.batch; i++, state += units) {
        if (initial && lnx_sequence_length(&r->job->call, i))
            memcpy(state, (const float *)initial->data + i * units, units * sizeof(float));
        else
            memset(state, 0, units * sizeof(float));
    }
}

static void run_steps(recurrence *r)
{
    const lnx_call *call = &r->job->call;
    const size_t width = r->rnn.batch * r->rnn.gates * r->rnn.units;
    const size_t tasks = r->strips.bands * r->blocks;
    /* A rough cost: loading a weight, which a block shares, is worth seven products. */
    const size_t cost =
        r->strips.bytes / r->strips.bands * (lnx_min(r->rnn.batch, BLOCK_SEQUENCES) + 7) / 64;
    for (size_t step = 0; step < r->rnn.steps && !lnx_is_cancelled(call->cancel); step++) {
        r->time = call->attrs->rnn.backward ? r->rnn.steps - 1 - step : step;
        r->x = (const float *)call->in[LNX_RNN_X]->data + r->time * width;
        r->descends = step % 2;
        if (!r->strips.is_float)
            lnx_for_ranges(r->job, r->rnn.batch, r->rnn.units, quantize_states, r);
        r->only_resets = call->attrs->kind == LNX_GRU;
        if (r->only_resets)
            lnx_for_ranges(r->job, tasks, cost, step_bands, r);
        r->only_resets = false;
        lnx_for_ranges(r->job, tasks, cost, step_bands, r);
        float *old = r->h;
        r->h = r->next_h;
        r->next_h = old;
    }
}

static lnx_status run_rnn(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    recurrence r = {.job = job};
    LNX_TRY(lnx_call_rnn(call, &r.rnn));
    r.strips = lnx_lay_out_gates(job->kernels, call->attrs->kind, call->in[LNX_RNN_R]);
    r.blocks = lnx_divide_up(r.rnn.batch, BLOCK_SEQUENCES);
    r.state_bytes =
        r.strips.is_float
            ? r.rnn.units * sizeof(float)
            : sizeof(lnx_byte_state) + lnx_round_up(r.rnn.units, LNX_MAX_LANES) * sizeof(uint16_t);
    size_t state = r.rnn.batch * r.rnn.units, size = 0;
    lnx_buffer_part(&size, job->packed ? 0 : r.strips.bytes);
    size_t gates_at =
        lnx_buffer_part(&size, lnx_times(r.rnn.batch, r.strips.columns * sizeof(float)));
    size_t states_at = lnx_buffer_part(&size, 3 * state * sizeof(float));
    size_t bytes_at = lnx_buffer_part(&size, r.strips.is_float ? 0 : r.rnn.batch * r.state_bytes);
    LNX_TRY(lnx_buffer_reserve(call->scratch, size, call->error));
    r.weights = job->packed ? job->packed->data : call->scratch->data;
    if (!job->packed) {
        lnx_clear_bytes(call, call->scratch->data, r.strips.bytes);
        lnx_pack_gates(&r.strips, call->in[LNX_RNN_R], call->in[LNX_RNN_R_SCALE],
                       call->in[LNX_RNN_R_ZERO], call->scratch->data);
    }
    r.gates = (float *)(call->scratch->data + gates_at);
    r.byte_states = call->scratch->data + bytes_at;
    r.h = (float *)(call->scratch->data + states_at);
    r.next_h = r.h + state;
    r.reset_h = r.next_h + state;
    start_state(&r, r.h, call->in[LNX_RNN_H]);
    if (call->attrs->kind >= LNX_LSTM) {
        r.c = call->out[2]->data;
        start_state(&r, r.c, call->in[LNX_RNN_C]);
    }
    run_steps(&r);
    memcpy(call->out[1]->data, r.h, state * sizeof(float));
    return LNX_OK;
}

static bool matches_rnn(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return node->op == &lnx_op_rnn && node->in[LNX_RNN_X]->type.dtype == LNX_FLOAT32;
}

const lnx_executor lnx_rnn_executor = {.name = "batched", .matches = matches_rnn, .run = run_rnn};

static bool matches_packed_rnn(const lnx_node *node, const lnx_kernels *kernels)
{
    if (!matches_rnn(node, kernels) || !lnx_is_constant(node->in[LNX_RNN_R]))
        return false;
    const lnx_value *scale = node->in[LNX_RNN_R_SCALE];
    return lnx_tensor_count(&node->in[LNX_RNN_R]->type) &&
           (!scale || (lnx_is_constant(scale) && lnx_is_constant(node->in[LNX_RNN_R_ZERO])));
}

static size_t packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    const lnx_tensor *r = &node->in[LNX_RNN_R]->type;
    return format ? 0 : lnx_lay_out_gates(kernels, node->attrs.kind, r).bytes;
}

static void pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed)
{
    (void)threads;
    const lnx_tensor *r = &node->in[LNX_RNN_R]->type;
    const lnx_gate_strips strips = lnx_lay_out_gates(kernels, node->attrs.kind, r);
    lnx_pack_gates(&strips, r, strips.is_float ? NULL : &node->in[LNX_RNN_R_SCALE]->type,
                   strips.is_float ? NULL : &node->in[LNX_RNN_R_ZERO]->type, packed->data);
}

const lnx_executor lnx_packed_rnn_executor = {
    .name = "gemm",
    .matches = matches_packed_rnn,
    .run = run_rnn,
    .packs = LNX_BITS(LNX_RNN_R, LNX_RNN_R_SCALE, LNX_RNN_R_ZERO),
    .packed_size = packed_size,
    .pack = pack};
