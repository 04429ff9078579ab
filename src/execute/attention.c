/* attention on float32. A task takes one head of keys and values, and some of its queries.
 *
 * For many queries the keys and values are packed, and the scores of a block stay in the cache
 * between the two products. For a few, as in decoding, packing would cost more than the products.
 */
#include "ops/attention.h"

#include <math.h>

#include "execute/choose.h"
#include "execute/panels.h"
#include "execute/parallel.h"

enum {
    PACKED_FROM = 5,       /* Queries for each head of keys. */
    SCORE_BYTES = 16 << 10 /* A block's scores, unless that leaves it too few rows. */
};

typedef struct attention {
    const lnx_job *job;
    lnx_attention a;
    lnx_panels keys, values;
    size_t block_rows, blocks; /* Of one head's queries. */
    size_t stride;             /* Of the scores. */
    char *workers;
    size_t each, keys_at, values_at, scores_at;
} attention;

static float *row_of(const lnx_tensor *tensor, const lnx_attention_strides *strides, size_t batch,
                     size_t head, size_t row)
{
    return (float *)tensor->data + lnx_attention_row(strides, batch, head, row);
}

/* Turns the scores of some queries into weights. */
static void weigh(const attention *t, float *scores, size_t batch, size_t head, size_t query,
                  size_t count)
{
    const lnx_call *call = &t->job->call;
    const lnx_kernels *k = t->job->kernels;
    const lnx_tensor *masks = call->in[LNX_ATTENTION_MASK];
    const float *mask = masks ? row_of(masks, &t->a.mask, batch, head, query) : NULL;
    lnx_softmax_rows rows = {scores, scores,       t->a.keys, t->stride, call->attrs->scale,
                             mask,   t->a.mask.row};
    for (size_t r = 0; mask && !t->a.mask.column && r < count; r++) {
        float *row = scores + r * t->stride;
        k->mul(row, row, 1, &call->attrs->scale, 0, t->a.keys);
        k->add(row, row, 1, mask + r * t->a.mask.row, 0, t->a.keys);
        rows.scale = 1;
        rows.mask = NULL;
    }
    k->softmax(&rows, count);
    for (size_t r = 0; call->attrs->flags & LNX_ZERO_FOR_NAN && r < count; r++)
        if (isnan(scores[r * t->stride]))
            memset(scores + r * t->stride, 0, t->a.keys * sizeof *scores);
}

static void attend_singly(const void *work, size_t first, size_t end, size_t worker)
{
    const attention *t = work;
    const lnx_attention *a = &t->a;
    const lnx_call *call = &t->job->call;
    float *scores = (float *)(t->workers + worker * t->each);
    for (size_t i = first; i < end; i++) {
        size_t query = i % a->queries, head = i / a->queries % a->heads,
               batch = i / a->queries / a->heads;
        size_t kv_head = head / a->heads_per_kv;
        t->job->kernels->dot_rows(scores,
                                  row_of(call->in[LNX_ATTENTION_Q], &a->q, batch, head, query),
                                  row_of(call->in[LNX_ATTENTION_K], &a->k, batch, kv_head, 0),
                                  a->k.row, a->keys, a->depth);
        weigh(t, scores, batch, head, query, 1);
        t->job->kernels->mix_rows(row_of(call->out[0], &a->result, batch, head, query), scores,
                                  row_of(call->in[LNX_ATTENTION_V], &a->v, batch, kv_head, 0),
                                  a->v.row, a->keys, a->value_depth);
    }
}

static void pack(const lnx_panels *panels, const float *data, size_t column_stride,
                 size_t channel_stride, char *to)
{
    lnx_weights w = {.data = (const char *)data,
                     .dtype = LNX_FLOAT32,
                     .channels = panels->run_length,
                     .column_stride = column_stride,
                     .channel_stride = channel_stride};
    for (size_t panel = 0; panel < panels->count; panel++)
        lnx_pack_panel(panels, &w, panel, to);
}

/* The rows lie stride apart, and so do the results. */
typedef struct strided {
    float *data;
    size_t stride;
} strided;

static void multiply(const lnx_panels *panels, const char *matrix, strided x, strided y,
                     size_t count, void *scratch)
{
    const char *rows[LNX_MAX_BLOCK_ROWS];
    for (size_t r = 0; r < count; r++)
        rows[r] = (const char *)(x.data + r * x.stride);
    lnx_block block = {matrix, rows, &(size_t){0}, count, 0, panels->count, 0, scratch, NULL, NULL};
    lnx_multiply_block(
        panels, &block,
        &(lnx_epilogue){.low = -INFINITY, .high = INFINITY, .result = y.data, .stride = y.stride});
}

static void attend_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    const attention *t = work;
    const lnx_attention *a = &t->a;
    const lnx_call *call = &t->job->call;
    char *scratch = t->workers + worker * t->each;
    strided scores = {(float *)(scratch + t->scores_at), t->stride};
    for (size_t i = first; i < end; i++) {
        size_t query = i % t->blocks * t->block_rows,
               count = lnx_min(t->block_rows, a->queries - query);
        size_t head = i / t->blocks % a->heads, batch = i / t->blocks / a->heads,
               kv_head = head / a->heads_per_kv;
        if (i == first || i % (t->blocks * a->heads_per_kv) == 0) {
            pack(&t->keys, row_of(call->in[LNX_ATTENTION_K], &a->k, batch, kv_head, 0), a->k.row, 1,
                 scratch + t->keys_at);
            pack(&t->values, row_of(call->in[LNX_ATTENTION_V], &a->v, batch, kv_head, 0), 1,
                 a->v.row, scratch + t->values_at);
        }
        strided q = {row_of(call->in[LNX_ATTENTION_Q], &a->q, batch, head, query), a->q.row};
        multiply(&t->keys, scratch + t->keys_at, q, scores, count, scratch);
        weigh(t, scores.data, batch, head, query, count);
        strided y = {row_of(call->out[0], &a->result, batch, head, query), a->result.row};
        multiply(&t->values, scratch + t->values_at, scores, y, count, scratch);
    }
}

static lnx_status run_attention(const lnx_job *job)
{
    attention t = {.job = job, .a = lnx_call_attention(&job->call)};
    const lnx_attention *a = &t.a;
    if (!a->keys || !a->depth)
        return lnx_fall_back(job);
    size_t query_cost = a->keys * (a->depth + a->value_depth + 32) / 12;
    t.stride = lnx_round_up(a->keys, LNX_MAX_LANES);
    if (a->queries * a->heads_per_kv < PACKED_FROM || a->queries == 1 ||
        (a->keys > 1 && !a->k.row)) {
        t.each = t.stride * sizeof(float);
        LNX_TRY(lnx_reserve_scratch(job, 0, &t.each, &t.workers));
        lnx_for_ranges(job, a->batch * a->heads * a->queries, 4 * query_cost, attend_singly, &t);
        return LNX_OK;
    }
    const lnx_weight_traits floats = {.is_float = true};
    t.keys = lnx_lay_out_panels(job->kernels, floats, a->keys, 1, a->depth);
    t.values = lnx_lay_out_panels(job->kernels, floats, a->value_depth, 1, a->keys);
    const size_t tile = 12; /* Whole tiles, and whole groups of rows for softmax. */
    t.block_rows =
        tile * (size_t)lnx_clamp((int64_t)(SCORE_BYTES / sizeof(float) / t.stride / tile), 2, 5);
    t.blocks = lnx_divide_up(a->queries, t.block_rows);
    lnx_buffer_part(&t.each, LNX_BLOCK_SCRATCH);
    t.keys_at = lnx_buffer_part(&t.each, t.keys.bytes);
    t.values_at = lnx_buffer_part(&t.each, t.values.bytes);
    t.scores_at = lnx_buffer_part(&t.each, t.block_rows * t.stride * sizeof(float));
    LNX_TRY(lnx_reserve_scratch(job, 0, &t.each, &t.workers));
    lnx_for_ranges(job, a->batch * a->heads * t.blocks, t.block_rows * query_cost, attend_blocks,
                   &t);
    return LNX_OK;
}

static const lnx_executor executor = {.name = "vector", .run = run_attention};

const lnx_executor *lnx_match_attention(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    bool suits = node->op == &lnx_op_attention && node->out[0]->type.dtype == LNX_FLOAT32;
    return suits ? &executor : NULL;
}
