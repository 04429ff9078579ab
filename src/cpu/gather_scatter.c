/* gather, take, scatter and topk. */
#include <stdatomic.h>

#include "cpu/parallel.h"
#include "ops/tensor/gather_offsets.h"
#include "ops/tensor/topk.h"

enum { LONG_RUN = 1 << 16 }; /* Elements. A longer one is moved in pieces, to notice a stop. */

typedef struct moving {
    lnx_gather_offsets places;
    atomic_bool *failed; /* Set by whichever thread meets an index out of range. */
} moving;

/* Inlined for each short size, where memcpy becomes one move. */
static inline __attribute__((always_inline)) void move_runs(char *dense, char *spread,
                                                            const size_t *offsets, size_t count,
                                                            size_t size, size_t run_bytes,
                                                            bool scatters)
{
    for (size_t i = 0; i < count; i++) {
        char *place = spread + offsets[i] * size, *run = dense + i * run_bytes;
        memcpy(scatters ? place : run, scatters ? run : place, run_bytes);
    }
}

static void add_floats(float *sums, const float *terms, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += terms[i];
}

static void move_long_run(const lnx_call *call, size_t dense, size_t spread, size_t count)
{
    if (call->op != &lnx_op_scatter)
        lnx_copy_run(call, call->out[0], dense, call->in[0], spread, count);
    else if (!(call->attrs->flags & LNX_COMBINES))
        lnx_copy_run(call, call->out[0], spread, call->in[2], dense, count);
    else
        for (size_t at = 0; at < count && !lnx_is_cancelled(call->cancel); at += LONG_RUN)
            add_floats((float *)call->out[0]->data + spread + at,
                       (const float *)call->in[2]->data + dense + at,
                       lnx_min(count - at, LONG_RUN));
}

static void move_places(const moving *m, size_t first, const size_t *offsets, size_t count)
{
    const lnx_call *call = m->places.call;
    bool scatters = call->op == &lnx_op_scatter;
    size_t size = lnx_dtype_bits(call->out[0]->dtype) / 8, run_bytes = m->places.run * size;
    char *dense = (char *)(scatters ? call->in[2] : call->out[0])->data + first * run_bytes;
    char *spread = (scatters ? call->out[0] : call->in[0])->data;
    if (m->places.run > LONG_RUN) {
        for (size_t i = 0; i < count && !lnx_is_cancelled(call->cancel); i++)
            move_long_run(call, (first + i) * m->places.run, offsets[i], m->places.run);
    } else if (scatters && call->attrs->flags & LNX_COMBINES) {
        for (size_t i = 0; i < count; i++)
            add_floats((float *)spread + offsets[i], (const float *)dense + i * m->places.run,
                       m->places.run);
    } else if (run_bytes == 4) {
        move_runs(dense, spread, offsets, count, size, 4, scatters);
    } else if (run_bytes == 8) {
        move_runs(dense, spread, offsets, count, size, 8, scatters);
    } else {
        move_runs(dense, spread, offsets, count, size, run_bytes, scatters);
    }
}

static void move_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const moving *m = work;
    size_t offsets[256];
    for (size_t count; first < end && !lnx_is_cancelled(m->places.call->cancel); first += count) {
        count = lnx_min(end - first, LNX_COUNT_OF(offsets));
        if (lnx_find_offsets(&m->places, first, count, offsets, NULL) != LNX_OK) {
            *m->failed = true;
            return;
        }
        move_places(m, first, offsets, count);
    }
}

static void copy_operand(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    lnx_copy_elements(job->call.out[0], (size_t)*at, job->call.in[0], (size_t)*at, count);
}

/* Updates may meet in one place, so one thread applies them. */
static lnx_status run_indexed(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    atomic_bool failed = false;
    moving m = {lnx_call_offsets(call), &failed};
    if (call->op == &lnx_op_scatter) {
        if (call->out[0]->data != call->in[0]->data)
            lnx_for_elements(job, 1, copy_operand);
        move_range(&m, 0, m.places.count, 0);
    } else {
        lnx_for_ranges(job, m.places.count, m.places.run + 8, move_range, &m);
    }
    for (size_t i = 0, offset; failed && i < m.places.count && lnx_poll(call, 1); i++)
        LNX_TRY(lnx_find_offsets(&m.places, i, 1, &offset, call->error));
    return LNX_OK;
}

static bool matches_gather(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return (node->op == &lnx_op_gather || node->op == &lnx_op_take) &&
           lnx_has_whole_bytes(node->in[0]);
}

const lnx_executor lnx_gather_executor = {
    .name = "indexed", .matches = matches_gather, .run = run_indexed};

static bool matches_scatter(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    if (node->op != &lnx_op_scatter || !lnx_has_whole_bytes(node->in[0]))
        return false;
    bool adds_floats = node->attrs.group == LNX_ADD && node->in[0]->type.dtype == LNX_FLOAT32;
    return adds_floats || !(node->attrs.flags & LNX_COMBINES);
}

const lnx_executor lnx_scatter_executor = {
    .name = "indexed", .matches = matches_scatter, .run = run_indexed, .overwrites = 1U << 0};

typedef struct ranking {
    const lnx_call *call;
    char *heaps;
    size_t heap_bytes;
} ranking;

static void rank_range(const void *work, size_t first, size_t end, size_t worker)
{
    const ranking *r = work;
    lnx_rank_lines(r->call, first, end, (lnx_ranked *)(r->heaps + worker * r->heap_bytes));
}

static lnx_status run_topk(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    int axis = lnx_call_axis(call);
    size_t k = (size_t)call->out[0]->dims[axis];
    ranking r = {call, NULL, k * sizeof(lnx_ranked)};
    LNX_TRY(lnx_reserve_scratch(job, 0, &r.heap_bytes, &r.heaps));
    lnx_for_ranges(job, lnx_tensor_count(call->out[0]) / k,
                   4 * (size_t)call->in[0]->dims[axis] + 100 * k, rank_range, &r);
    return LNX_OK;
}

static bool matches_topk(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return node->op == &lnx_op_topk && lnx_has_whole_bytes(node->in[0]);
}

const lnx_executor lnx_topk_executor = {.name = "heap", .matches = matches_topk, .run = run_topk};
