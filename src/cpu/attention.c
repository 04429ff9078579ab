/* attention on float32. A task takes one head of keys and values, and some of its queries.
 *
 * For many queries the keys and values are packed, and the scores of a block stay in the cache
 * between the two products. For a few, as in decoding, packing would cost more than the products.
 * Only the shapes decide between the two, so every CPU and thread count gives the same bytes.
 */
#include "ops/nn/attention.h"

#include <math.h>

#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"

enum {
    MIN_PACKED_QUERIES = 5, /* With fewer queries for a head of keys, packing does not pay. */
    SCORE_BYTES = 16 << 10, /* A block's scores take about half of a 32 KB first-level cache. */
    POLL_COST = 1 << 20     /* About a millisecond, between checks for cancellation. */
};

typedef struct attention {
    const lnx_job *job;
    lnx_attention a;
    float early_scale, late_scale; /* The factors before and after the first product. */
    size_t block_rows, blocks;     /* The queries in a block, and a head's blocks. */
    size_t stride;                 /* The floats from one query's scores to the next's. */
    size_t item_cost;
    char *workers;
    size_t worker_bytes, query_at, keys_at, values_at, scores_at;
} attention;

/* Some queries of one head, and the keys that their batch entry reads. */
typedef struct query_block {
    size_t batch, head, query, count;
    lnx_keys read;
} query_block;

static float *row_of(const lnx_tensor *tensor, const lnx_attention_strides *strides, size_t batch,
                     size_t head, size_t row)
{
    return (float *)tensor->data + lnx_attention_row(strides, batch, head, row);
}

/* The first row of K or V that the block reads. */
static const float *first_read(const attention *t, size_t operand, const query_block *b)
{
    return row_of(t->job->call.in[operand], operand == LNX_ATTENTION_K ? &t->a.k : &t->a.v,
                  b->batch, b->head / t->a.heads_per_kv, b->read.first);
}

/* Item i is a block of one head's queries. */
static query_block block_at(const attention *t, size_t i, lnx_keys read)
{
    size_t query = i % t->blocks * t->block_rows, head = i / t->blocks;
    return (query_block){head / t->a.heads, head % t->a.heads, query,
                         lnx_min(t->block_rows, t->a.queries - query), read};
}

/* Counts an item's work, and tells whether the run has been cancelled. */
static bool poll_cancelled(const attention *t, size_t *unpolled)
{
    *unpolled += t->item_cost;
    if (*unpolled < POLL_COST)
        return false;
    *unpolled = 0;
    return lnx_is_cancelled(t->job->call.cancel);
}

/* Zeroes the scores whose byte is 0. The bytes are step apart, which is 0 or 1. */
static void keep_scores(float *restrict scores, const uint8_t *restrict kept, size_t step,
                        size_t count)
{
    enum { GROUP = 16 }; /* The compiler vectorizes a loop of a fixed count. */
    if (!step) {
        memset(scores, 0, *kept ? 0 : count * sizeof *scores);
        return;
    }
    const uint8_t *dropped = memchr(kept, 0, count);
    size_t i = dropped ? (size_t)(dropped - kept) / GROUP * GROUP : count;
    for (; i + GROUP <= count; i += GROUP) {
        uint32_t bits[GROUP];
        memcpy(bits, scores + i, sizeof bits);
        for (size_t j = 0; j < GROUP; j++)
            bits[j] &= kept[i + j] ? UINT32_MAX : 0;
        memcpy(scores + i, bits, sizeof bits);
    }
    for (; i < count; i++)
        scores[i] = kept[i] ? scores[i] : 0;
}

static void mask_out(const attention *t, float *logits, size_t count)
{
    const float lowest = -INFINITY;
    const bool adds = t->job->call.attrs->attention.range_is_added;
    if (count)
        t->job->kernels->add(logits, adds ? logits : &lowest, adds, &lowest, 0, count);
}

/* Turns one query's scores into logits, where that takes more than the softmax kernel does. */
static void make_logits(const attention *t, const query_block *b, float *row, const float *mask,
                        lnx_keys seen)
{
    const lnx_call *call = &t->job->call;
    const lnx_kernels *k = t->job->kernels;
    const size_t keys = b->read.end - b->read.first;
    if (t->late_scale != 1)
        k->mul(row, row, 1, &t->late_scale, 0, keys);
    if (call->attrs->attention.softcap > 0) {
        k->div(row, row, 1, &call->attrs->attention.softcap, 0, keys);
        k->tanh(row, row, keys);
        k->mul(row, row, 1, &call->attrs->attention.softcap, 0, keys);
    }
    if (mask)
        k->add(row, row, 1, mask, t->a.mask.column, keys);
    mask_out(t, row, seen.first);
    mask_out(t, row + seen.end, keys - seen.end);
    if (call->in[LNX_ATTENTION_SINKS])
        row[keys] = ((const float *)call->in[LNX_ATTENTION_SINKS]->data)[b->head];
}

/* Gives weights of 0 to the hidden logits from length on, so that the softmax can leave them out. A
 * NaN among them moves to the front. */
static void zero_masked_tail(const attention *t, float *logits, size_t length, size_t keys)
{
    if (isnan(t->job->kernels->sum(logits + length, keys - length)))
        logits[0] = NAN;
    memset(logits + length, 0, (keys - length) * sizeof *logits);
}

/* Turns a block's scores into logits. Returns how many of each row the softmax has to cover. */
static size_t make_all_logits(const attention *t, const query_block *b, float *scores,
                              const float *mask)
{
    const size_t keys = b->read.end - b->read.first;
    size_t length = 1;
    for (size_t r = 0; r < b->count; r++) {
        lnx_keys seen = lnx_keys_seen(&t->job->call, &t->a, b->read, b->batch, b->query + r);
        make_logits(t, b, scores + r * t->stride, mask ? mask + r * t->a.mask.row : NULL, seen);
        length = lnx_max(length, seen.end);
    }
    if (t->job->call.in[LNX_ATTENTION_SINKS])
        return keys + 1;
    for (size_t r = 0; length < keys && r < b->count; r++)
        zero_masked_tail(t, scores + r * t->stride, length, keys);
    return length;
}

/* Turns a block's scores into weights. */
static void scores_to_weights(const attention *t, const query_block *b, float *scores)
{
    const lnx_call *call = &t->job->call;
    const lnx_attention *a = &t->a;
    const lnx_tensor *const *in = call->in;
    const size_t keys = b->read.end - b->read.first;
    for (size_t r = 0; in[LNX_ATTENTION_KEPT] && r < b->count; r++) {
        size_t at = lnx_attention_row(&a->kept, b->batch, b->head, b->query + r) +
                    b->read.first * a->kept.column;
        keep_scores(scores + r * t->stride, (const uint8_t *)in[LNX_ATTENTION_KEPT]->data + at,
                    a->kept.column, keys);
    }
    const float *mask = NULL;
    if (in[LNX_ATTENTION_MASK])
        mask = row_of(in[LNX_ATTENTION_MASK], &a->mask, b->batch, b->head, b->query) +
               b->read.first * a->mask.column;
    lnx_softmax_rows rows = {scores, scores, keys, t->stride, t->late_scale, mask, a->mask.row};
    if ((mask && !a->mask.column) || call->attrs->attention.softcap > 0 ||
        in[LNX_ATTENTION_FIRST] || in[LNX_ATTENTION_END] || in[LNX_ATTENTION_SINKS]) {
        rows.length = make_all_logits(t, b, scores, mask);
        rows.scale = 1;
        rows.mask = NULL;
    }
    t->job->kernels->softmax(&rows, b->count);
    bool may_zero = call->attrs->attention.zero_for_nan || call->attrs->attention.zero_if_masked;
    for (size_t r = 0; may_zero && r < b->count; r++)
        if (isnan(scores[r * t->stride]) &&
            lnx_zeroes_weights(call, a, b->batch, b->head, b->query + r))
            memset(scores + r * t->stride, 0, keys * sizeof *scores);
}

/* Writes zeros, which are the result of queries that read no keys. */
static void clear_results(const attention *t, const query_block *b)
{
    for (size_t r = 0; r < b->count; r++)
        memset(row_of(t->job->call.out[0], &t->a.result, b->batch, b->head, b->query + r), 0,
               t->a.value_depth * sizeof(float));
}

static void attend_unpacked(const void *work, size_t first, size_t end, size_t worker)
{
    const attention *t = work;
    const lnx_attention *a = &t->a;
    const lnx_call *call = &t->job->call;
    const lnx_kernels *k = t->job->kernels;
    char *scratch = t->workers + worker * t->worker_bytes;
    float *scaled = (float *)(scratch + t->query_at), *scores = (float *)(scratch + t->scores_at);
    query_block b = {0};
    for (size_t i = first, unpolled = 0; i < end && !poll_cancelled(t, &unpolled); i++) {
        b = block_at(t, i, b.read);
        if (i == first || (!b.head && !b.query))
            b.read = lnx_keys_read(call, a, b.batch);
        size_t keys = b.read.end - b.read.first;
        if (!keys) {
            clear_results(t, &b);
            continue;
        }
        const float *q = row_of(call->in[LNX_ATTENTION_Q], &a->q, b.batch, b.head, b.query);
        if (t->early_scale != 1) {
            k->mul(scaled, q, 1, &t->early_scale, 0, a->depth);
            q = scaled;
        }
        k->gemv(scores, q, first_read(t, LNX_ATTENTION_K, &b), a->k.row, keys, a->depth);
        scores_to_weights(t, &b, scores);
        k->gemv_transposed(row_of(call->out[0], &a->result, b.batch, b.head, b.query), scores,
                           first_read(t, LNX_ATTENTION_V, &b), a->v.row, keys, a->value_depth);
    }
}

typedef struct layouts {
    lnx_panels keys, values;
} layouts;

static layouts lay_out(const attention *t, size_t keys)
{
    const lnx_kernels *k = t->job->kernels;
    return (layouts){lnx_lay_out_panels(k, k->floats, false, keys, 1, t->a.depth),
                     lnx_lay_out_panels(k, k->floats, false, t->a.value_depth, 1, keys)};
}

/* Packs the keys and values that the block reads, of which there are some. */
static layouts pack_head(const attention *t, const query_block *b, char *scratch)
{
    layouts l = lay_out(t, b->read.end - b->read.first);
    float *keys = (float *)(scratch + t->keys_at);
    lnx_pack_float_matrix(&l.keys, first_read(t, LNX_ATTENTION_K, b), t->a.k.row, 1, (char *)keys);
    lnx_pack_float_matrix(&l.values, first_read(t, LNX_ATTENTION_V, b), 1, t->a.v.row,
                          scratch + t->values_at);
    if (t->early_scale != 1)
        t->job->kernels->mul(keys, keys, 1, &t->early_scale, 0,
                             l.keys.vectors * l.keys.vector_bytes / sizeof *keys);
    return l;
}

/* Rows of floats that lie stride elements apart. */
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
    lnx_gemm_args part = {
        matrix, rows, &(size_t){0}, count, .end_panel = panels->count, .scratch = scratch};
    lnx_multiply_block(
        panels, &part,
        &(lnx_epilogue){.low = -INFINITY, .high = INFINITY, .result = y.data, .stride = y.stride});
}

static void attend_packed(const void *work, size_t first, size_t end, size_t worker)
{
    const attention *t = work;
    const lnx_attention *a = &t->a;
    const lnx_call *call = &t->job->call;
    char *scratch = t->workers + worker * t->worker_bytes;
    strided scores = {(float *)(scratch + t->scores_at), t->stride};
    query_block b = {0};
    layouts l = {0};
    for (size_t i = first, unpolled = 0; i < end && !poll_cancelled(t, &unpolled); i++) {
        b = block_at(t, i, b.read);
        if (i == first || (!b.head && !b.query))
            b.read = lnx_keys_read(call, a, b.batch);
        if (!b.read.end) {
            clear_results(t, &b);
            continue;
        }
        if (i == first || i % (t->blocks * a->heads_per_kv) == 0)
            l = pack_head(t, &b, scratch);
        strided q = {row_of(call->in[LNX_ATTENTION_Q], &a->q, b.batch, b.head, b.query), a->q.row};
        multiply(&l.keys, scratch + t->keys_at, q, scores, b.count, scratch);
        scores_to_weights(t, &b, scores.data);
        strided y = {row_of(call->out[0], &a->result, b.batch, b.head, b.query), a->result.row};
        multiply(&l.values, scratch + t->values_at, scores, y, b.count, scratch);
    }
}

/* The largest number of keys that a batch entry reads. */
static size_t max_keys_read(const lnx_call *call, const lnx_attention *a)
{
    size_t longest = 0;
    for (size_t batch = 0; batch < (a->first.batch || a->end.batch ? a->batch : 1); batch++) {
        lnx_keys read = lnx_keys_read(call, a, batch);
        longest = lnx_max(longest, read.end - read.first);
    }
    return longest;
}

static lnx_status run_attention(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const bool scales_first = call->attrs->attention.scales_first;
    attention t = {.job = job,
                   .a = lnx_call_attention(call),
                   .early_scale = scales_first ? call->attrs->attention.scale : 1,
                   .late_scale = scales_first ? 1 : call->attrs->attention.scale};
    const lnx_attention *a = &t.a;
    const size_t keys = max_keys_read(call, a);
    if (!keys || !a->depth)
        return lnx_run_reference(job);
    /* Rough costs: a softmax weight is worth 32 multiply-adds, of which 12 take one unit. */
    const size_t query_cost = keys * (a->depth + a->value_depth + 32) / 12;
    const bool packs = a->queries * a->heads_per_kv >= MIN_PACKED_QUERIES && a->queries > 1 &&
                       (keys == 1 || a->k.row);
    t.stride = lnx_round_up(keys + (call->in[LNX_ATTENTION_SINKS] != NULL), LNX_MAX_LANES);
    if (packs) {
        /* Two tiles of an even MR are also whole groups of the four rows that softmax takes. */
        const size_t unit = 2 * job->kernels->floats->mr;
        const size_t fitting = SCORE_BYTES / sizeof(float) / t.stride / unit;
        const layouts largest = lay_out(&t, keys);
        t.block_rows =
            lnx_min(unit * (size_t)lnx_clamp((int64_t)fitting, 2, 5), LNX_MAX_BLOCK_ROWS);
        t.item_cost = t.block_rows * query_cost;
        lnx_buffer_part(&t.worker_bytes, LNX_BLOCK_SCRATCH);
        t.keys_at = lnx_buffer_part(&t.worker_bytes, largest.keys.bytes);
        t.values_at = lnx_buffer_part(&t.worker_bytes, largest.values.bytes);
    } else {
        t.block_rows = 1;
        t.item_cost = 4 * query_cost;
        t.query_at = lnx_buffer_part(&t.worker_bytes, a->depth * sizeof(float));
    }
    t.blocks = lnx_divide_up(a->queries, t.block_rows);
    t.scores_at = lnx_buffer_part(&t.worker_bytes, t.block_rows * t.stride * sizeof(float));
    LNX_TRY(lnx_reserve_scratch(job, 0, &t.worker_bytes, &t.workers));
    lnx_for_ranges(job, a->batch * a->heads * t.blocks, t.item_cost,
                   packs ? attend_packed : attend_unpacked, &t);
    return LNX_OK;
}

const lnx_executor lnx_attention_executor = {
    .name = "vector", .op = &lnx_op_attention, .matches = lnx_takes_float32, .run = run_attention};
