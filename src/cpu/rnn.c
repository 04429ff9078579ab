/* rnn, on float32. Each gate's weights are packed as a matrix of their own, so that one task can
 * take some units through all gates and their activations, and a time step needs one dispatch. */
#include "ops/nn/rnn.h"

#include <math.h>
#include <string.h>

#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"

enum { INPUT, OUTPUT, FORGET, LSTM_CANDIDATE };
enum { UPDATE, RESET, GRU_CANDIDATE };

typedef struct recurrence {
    const lnx_job *job;
    lnx_rnn rnn;
    lnx_panels panels;
    const char *matrices;
    size_t time;
    bool only_resets; /* This is a GRU's first pass, whose reset gates the second needs all of. */
    const float *x;   /* The inputs of this time step. */
    float *gates;     /* The gates' values, laid out as x. */
    float *h, *next_h, *reset_h, *c;
    char *workers;
    size_t worker_bytes;
} recurrence;

/* Some units of one sequence. */
typedef struct unit_range {
    const recurrence *r;
    const lnx_kernels *k;
    size_t sequence, unit, count;
} unit_range;

static lnx_panels lay_out(const lnx_kernels *kernels, size_t units)
{
    lnx_panels panels = lnx_lay_out_panels(kernels, kernels->floats, false, units, 1, units);
    panels.bytes = lnx_round_up(panels.bytes, LNX_CACHE_LINE);
    return panels;
}

static void pack_gates(const lnx_panels *panels, const lnx_tensor *r, char *matrices)
{
    size_t units = panels->columns;
    for (size_t gate = 0; gate * units < (size_t)r->dims[0]; gate++)
        lnx_pack_float_matrix(panels, (const char *)r->data + gate * units * units * sizeof(float),
                              units, 1, matrices + gate * panels->bytes);
}

/* gates = h R' + x, but a linear GRU's candidate gets its bias in place of x. */
static void multiply_gate(const recurrence *r, size_t gate, lnx_gemm_args block)
{
    static const float one = 1;
    static const size_t offset = 0;
    const lnx_call *call = &r->job->call;
    const lnx_tensor *bias = call->in[LNX_RNN_R_BIAS];
    size_t units = r->rnn.units;
    bool is_reset = call->attrs->kind == LNX_GRU && gate == GRU_CANDIDATE;
    bool is_linear = call->attrs->kind == LNX_GRU_LINEAR && gate == GRU_CANDIDATE;
    const char *rows[LNX_MAX_BLOCK_ROWS];
    for (size_t i = 0; i < block.row_count; i++)
        rows[i] = (const char *)((is_reset ? r->reset_h : r->h) + (block.first_row + i) * units);
    block.matrix = r->matrices + gate * r->panels.bytes;
    block.rows = rows;
    block.offsets = &offset;
    lnx_epilogue epilogue = {.finish = LNX_FLOAT_TO_FLOAT,
                             .scale = {&one, false},
                             .bias = {is_linear && bias ? bias->data : NULL, is_linear && bias},
                             .low = -INFINITY,
                             .high = INFINITY,
                             .result = r->gates + gate * units,
                             .residual = is_linear ? NULL : r->x + gate * units,
                             .stride = r->rnn.gates * units};
    lnx_multiply_block(&r->panels, &block, &epilogue);
}

static size_t in_gates(const unit_range *s, size_t gate)
{
    return (s->sequence * s->r->rnn.gates + gate) * s->r->rnn.units + s->unit;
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
    else
        for (size_t i = 0; i < s->count; i++)
            y[i] = (float)lnx_activate(f, x[i]);
}

static float *activate_gate(const unit_range *s, const lnx_activation *f, size_t gate)
{
    float *values = s->r->gates + in_gates(s, gate), clip = s->r->job->call.attrs->rnn.clip;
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
    float *candidate = r->gates + in_gates(s, GRU_CANDIDATE);
    if (r->job->call.attrs->kind == LNX_GRU_LINEAR) {
        s->k->mul(candidate, candidate, 1, activate_gate(s, &r->rnn.f, RESET), 1, s->count);
        s->k->add(candidate, candidate, 1, r->x + in_gates(s, GRU_CANDIDATE), 1, s->count);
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
        float *values = r->gates + in_gates(s, gate);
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

static void step_panels(const void *work, size_t first, size_t end, size_t worker)
{
    const recurrence *r = work;
    size_t lanes = r->job->kernels->lanes, unit = lnx_panel_start(&r->panels, first) * lanes;
    size_t count = lnx_min(lnx_panel_start(&r->panels, end) * lanes, r->rnn.units) - unit;
    bool has_two_passes = r->job->call.attrs->kind == LNX_GRU;
    for (size_t row = 0; row < r->rnn.batch; row += LNX_MAX_BLOCK_ROWS) {
        if (row && lnx_is_cancelled(r->job->call.cancel))
            return;
        lnx_gemm_args block = {.row_count = lnx_min(LNX_MAX_BLOCK_ROWS, r->rnn.batch - row),
                               .first_panel = first,
                               .end_panel = end,
                               .first_row = row,
                               .scratch = r->workers + worker * r->worker_bytes};
        for (size_t gate = 0; gate < r->rnn.gates; gate++)
            if (!has_two_passes || r->only_resets == (gate == RESET))
                multiply_gate(r, gate, block);
        for (size_t i = 0; i < block.row_count; i++)
            finish_units(&(unit_range){r, r->job->kernels, row + i, unit, count});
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
    size_t width = r->rnn.batch * r->rnn.gates * r->rnn.units;
    /* A rough cost: loading a weight, which all sequences share, is worth seven products. */
    size_t cost = r->rnn.gates * r->panels.bytes / r->panels.count * (r->rnn.batch + 7) / 64;
    for (size_t step = 0; step < r->rnn.steps && !lnx_is_cancelled(call->cancel); step++) {
        r->time = call->attrs->rnn.backward ? r->rnn.steps - 1 - step : step;
        r->x = (const float *)call->in[LNX_RNN_X]->data + r->time * width;
        r->only_resets = call->attrs->kind == LNX_GRU;
        if (r->only_resets)
            lnx_for_ranges(r->job, r->panels.count, cost, step_panels, r);
        r->only_resets = false;
        lnx_for_ranges(r->job, r->panels.count, cost, step_panels, r);
        float *old = r->h;
        r->h = r->next_h;
        r->next_h = old;
    }
}

static lnx_status run_rnn(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    recurrence r = {.job = job, .worker_bytes = LNX_BLOCK_SCRATCH};
    LNX_TRY(lnx_call_rnn(call, &r.rnn));
    r.panels = lay_out(job->kernels, r.rnn.units);
    size_t state = r.rnn.batch * r.rnn.units, shared = 0;
    lnx_buffer_part(&shared, job->packed ? 0 : r.rnn.gates * r.panels.bytes);
    size_t states_at = lnx_buffer_part(&shared, (3 + r.rnn.gates) * state * sizeof(float));
    LNX_TRY(lnx_reserve_scratch(job, shared, &r.worker_bytes, &r.workers));
    r.matrices = job->packed ? job->packed->data : call->scratch->data;
    if (!job->packed)
        pack_gates(&r.panels, call->in[LNX_RNN_R], call->scratch->data);
    r.h = (float *)(call->scratch->data + states_at);
    r.next_h = r.h + state;
    r.reset_h = r.next_h + state;
    r.gates = r.reset_h + state;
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
    return node->op == &lnx_op_rnn && node->in[LNX_RNN_R]->type.dtype == LNX_FLOAT32;
}

const lnx_executor lnx_rnn_executor = {.name = "batched", .matches = matches_rnn, .run = run_rnn};

static bool matches_packed_rnn(const lnx_node *node, const lnx_kernels *kernels)
{
    return matches_rnn(node, kernels) && lnx_is_constant(node->in[LNX_RNN_R]) &&
           lnx_tensor_count(&node->in[LNX_RNN_R]->type);
}

static size_t packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    lnx_panels panels = lay_out(kernels, (size_t)node->in[LNX_RNN_R]->type.dims[1]);
    return format ? 0 : lnx_gate_count(node->attrs.kind) * panels.bytes;
}

static void pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed)
{
    (void)threads;
    const lnx_tensor *r = &node->in[LNX_RNN_R]->type;
    lnx_panels panels = lay_out(kernels, (size_t)r->dims[1]);
    pack_gates(&panels, r, packed->data);
}

const lnx_executor lnx_packed_rnn_executor = {.name = "gemm",
                                              .matches = matches_packed_rnn,
                                              .run = run_rnn,
                                              .packs = 1U << LNX_RNN_R,
                                              .packed_size = packed_size,
                                              .pack = pack};
