/* linear_attention. A task takes a few columns of one head's state through all the tokens, so they
 * stay in the first cache. The first token reads the past state, and the last writes the result. */
#include "ops/nn/linear_attention.h"

#include "cpu/kernels/linear_attention.h"
#include "cpu/parallel.h"

enum { POLL_ROWS = 1 << 20 }; /* The rows that a task updates between checks for cancellation. */

typedef struct recurrence {
    const lnx_job *job;
    lnx_linear_attention shape;
    size_t block, blocks; /* The columns of a task, and the tasks of a head. */
    char *workers;
    size_t worker_bytes;
} recurrence;

/* A thread's scratch. */
typedef struct workspace {
    float predicted[LNX_STATE_VECTORS * LNX_MAX_LANES], zeros[LNX_STATE_VECTORS * LNX_MAX_LANES];
    float state[]; /* [depth][block], and then a probe of depth elements. */
} workspace;

static const float *floats_of(const lnx_job *job, size_t operand)
{
    return job->call.in[operand]->data;
}

/* The decay for a row of V, which is one factor if the step is 0. */
static const float *decay_of(const recurrence *r, size_t row, size_t *step)
{
    static const float one = 1;
    const lnx_tensor *decay = r->job->call.in[LNX_LINEAR_DECAY];
    *step = decay && decay->dims[3] != 1;
    return decay ? (const float *)decay->data + row * (size_t)decay->dims[3] : &one;
}

static const float *key_of(const recurrence *r, size_t row)
{
    const lnx_tensor *k = r->job->call.in[LNX_LINEAR_K];
    return (const float *)k->data + lnx_shared_row(k, row, r->shape.v_heads) * r->shape.depth;
}

/* Sets the vector whose product with the state before a token is what that token's key predicts. */
static void find_probe(const recurrence *r, size_t row, float *probe)
{
    size_t step;
    const float *decay = decay_of(r, row, &step);
    if (r->shape.depth)
        r->job->kernels->mul(probe, key_of(r, row), 1, decay, step, r->shape.depth);
}

/* The index of a task's first element in a state that is number `matrix` of its tensor. */
static size_t state_index(const recurrence *r, size_t matrix, size_t column)
{
    return matrix * r->shape.depth * r->shape.width + column * r->shape.column_stride;
}

static void load_state(const recurrence *r, size_t matrix, size_t column, lnx_state_update *u,
                       float *scratch)
{
    const lnx_tensor *past = r->job->call.in[LNX_LINEAR_STATE];
    const float *source = past ? (const float *)past->data + state_index(r, matrix, column) : NULL;
    const bool is_direct = past && !r->job->call.attrs->linear_attention.transposed_state;
    u->from = is_direct ? source : scratch;
    u->from_stride = is_direct ? r->shape.width : r->block;
    if (!past)
        lnx_clear_bytes(&r->job->call, scratch, u->depth * r->block * sizeof(float));
    else if (!is_direct)
        lnx_transpose_floats(r->job, (char *)scratch, r->block * sizeof(float),
                             (const char *)source, u->depth * sizeof(float), u->width, u->depth);
}

static void save_state(const recurrence *r, float *to, const lnx_state_update *u)
{
    const size_t size = sizeof(float);
    if (r->job->call.attrs->linear_attention.transposed_state)
        lnx_transpose_floats(r->job, (char *)to, u->depth * size, (const char *)u->from,
                             u->from_stride * size, u->depth, u->width);
    else
        r->job->kernels->copy_rows((char *)to, r->shape.width * size, (const char *)u->from,
                                   u->from_stride * size, u->depth, u->width * size);
}

/* Updates the state for the token of that row of V, and writes the results of all its queries. */
static void step_token(const recurrence *r, size_t row, size_t column, lnx_state_update *u)
{
    const lnx_job *job = r->job;
    const lnx_linear_attention *s = &r->shape;
    const size_t group = s->heads / s->v_heads;
    u->decay = decay_of(r, row, &u->decay_step);
    u->key = key_of(r, row);
    u->value = floats_of(job, LNX_LINEAR_V) + row * s->width + column;
    u->rate = lnx_update_rate(&job->call, row);
    for (size_t i = row * group; i < (row + 1) * group; i++) {
        u->query = floats_of(job, LNX_LINEAR_Q) +
                   lnx_shared_row(job->call.in[LNX_LINEAR_Q], i, s->heads) * s->depth;
        u->result = (float *)job->call.out[0]->data + i * s->width + column;
        if (i == row * group)
            job->kernels->update_state(u);
        else
            job->kernels->gemv_transposed(u->result, u->query, u->to, u->to_stride, u->depth,
                                          u->width);
    }
    u->from = u->to;
    u->from_stride = u->to_stride;
}

static void run_columns(const recurrence *r, size_t matrix, size_t column, workspace *w)
{
    const lnx_call *call = &r->job->call;
    const lnx_linear_attention *s = &r->shape;
    const bool keeps_all = call->attrs->linear_attention.every_state;
    const bool saves = keeps_all || call->attrs->linear_attention.transposed_state || !s->tokens;
    const bool predicts = call->in[LNX_LINEAR_BETA];
    const size_t batch = matrix / s->v_heads, head = matrix % s->v_heads;
    float *probe = w->state + s->depth * r->block, *kept = call->out[1]->data;
    kept += state_index(r, batch * s->slots * s->v_heads + head, column);
    lnx_state_update u = {.to = w->state,
                          .next_predicted = w->predicted,
                          .predicted = predicts ? w->predicted : w->zeros,
                          .to_stride = r->block,
                          .depth = s->depth,
                          .width = lnx_min(s->width - column, r->block)};
    load_state(r, matrix, column, &u, w->state);
    size_t row = batch * s->tokens * s->v_heads + head;
    if (predicts && s->tokens) {
        find_probe(r, row, probe);
        r->job->kernels->gemv_transposed(w->predicted, probe, u.from, u.from_stride, u.depth,
                                         u.width);
    }
    for (size_t left = s->tokens, work = 0; left; left--, row += s->v_heads) {
        if (keeps_all) {
            save_state(r, kept, &u);
            kept += s->v_heads * s->depth * s->width;
        }
        if (left == 1 && !saves) {
            u.to = kept;
            u.to_stride = s->width;
        }
        if (predicts && left > 1)
            find_probe(r, row + s->v_heads, probe);
        u.probe = predicts ? probe : key_of(r, row);
        step_token(r, row, column, &u);
        work = work % POLL_ROWS + (s->depth + 1) * (s->heads / s->v_heads);
        if (work >= POLL_ROWS && lnx_is_cancelled(call->cancel))
            return;
    }
    if (saves)
        save_state(r, kept, &u);
}

static void run_tasks(const void *work, size_t first, size_t end, size_t worker)
{
    const recurrence *r = work;
    workspace *w = (workspace *)(r->workers + worker * r->worker_bytes);
    memset(w->zeros, 0, sizeof w->zeros);
    for (size_t i = first; i < end; i++)
        run_columns(r, i / r->blocks, i % r->blocks * r->block, w);
}

static lnx_status run_linear_attention(const lnx_job *job)
{
    recurrence r = {job, .shape = lnx_call_linear_attention(&job->call)};
    const lnx_linear_attention *s = &r.shape;
    r.block = lnx_min(s->width, LNX_STATE_VECTORS * job->kernels->lanes);
    r.blocks = lnx_divide_up(s->width, r.block);
    r.worker_bytes = sizeof(workspace) + s->depth * (r.block + 1) * sizeof(float);
    LNX_TRY(lnx_reserve_scratch(job, 0, &r.worker_bytes, &r.workers));
    lnx_for_ranges(job, s->batch * s->v_heads * r.blocks,
                   lnx_times(s->tokens + 1, (s->depth + 4) * 4 * LNX_STATE_VECTORS), run_tasks, &r);
    return LNX_OK;
}

const lnx_executor lnx_linear_attention_executor = {
    .name = "vector", .op = &lnx_op_linear_attention, .run = run_linear_attention};
