/* attention on float32, whose keys and values may be float16 or int8.
 *
 * For many rows, a task packs a head of K and V, and multiplies each block by only the keys that it
 * gives weight to. For a few, as in decoding, the time goes to reading K and V. They are streamed
 * once from where they lie, and threads share the segments. Only shapes and values decide the
 * method and the segments, so every CPU and thread count gives the same bytes. */
#include "cpu/attention.h"

#include <math.h>

enum {
    MIN_PACKED_ROWS = 13, /* With fewer rows for a head of K and V, packing does not pay. */
    PACKED_KEYS = 256,    /* A segment, whose scores stay in the first-level cache. */
    STREAMED_KEYS = 128,  /* A segment, which is fetched to the second while another is used. */
    PACKED_VALUES = 64,   /* The rows of V that every tile passes over before the next ones. */
    STREAMED_ROWS = 32,   /* The rows of K or V that are widened at a time, or fetched. */
    EVEN_SHARE = 16,      /* With so many blocks for each, threads need not share one. */
    SCORE_STRIDE = PACKED_KEYS + LNX_MAX_LANES, /* The rows of scores use different cache sets. */
    POLL_COST = 1 << 20 /* About a millisecond, between checks for cancellation. */
};

typedef struct attention {
    lnx_attention_job job;
    size_t rows, block_rows, blocks; /* For each head of K and V. */
    size_t kv_heads, segments, item_cost;
    size_t result_floats; /* The size of one segment's results. */
    float *results;       /* Those of every block's segments, if threads share blocks. */
    char *workers;
    size_t worker_bytes, queries_at, scores_at, keys_at, values_at, rows_at, results_at, factors_at;
} attention;

/* One thread's scratch memory, and the block that it works on. */
typedef struct worker {
    float *queries, *scores, *keys, *values, *rows, *results, *factors;
    lnx_query_block block;
    size_t unpolled;
} worker;

static void start_worker(const attention *t, size_t index, worker *w)
{
    char *scratch = t->workers + index * t->worker_bytes;
    w->queries = (float *)(scratch + t->queries_at);
    w->scores = (float *)(scratch + t->scores_at);
    w->keys = (float *)(scratch + t->keys_at);
    w->values = (float *)(scratch + t->values_at);
    w->rows = (float *)(scratch + t->rows_at);
    w->results = (float *)(scratch + t->results_at);
    w->factors = (float *)(scratch + t->factors_at);
    w->block.batch = SIZE_MAX;
    w->block.read = (lnx_keys){0};
    w->unpolled = 0;
}

/* Counts an item's work, and tells whether the run has been cancelled. */
static bool poll_cancelled(const attention *t, worker *w)
{
    w->unpolled += t->item_cost;
    if (w->unpolled < POLL_COST)
        return false;
    w->unpolled = 0;
    return lnx_is_cancelled(t->job.call->cancel);
}

/* Blocks are taken from both ends in turn, so that equal ranges of causal ones are equal work. */
static void describe_block(const attention *t, size_t index, lnx_query_block *b)
{
    const lnx_call *call = t->job.call;
    const lnx_attention *a = &t->job.a;
    const lnx_tensor *mask = call->in[LNX_ATTENTION_MASK];
    const size_t head = index / t->blocks, turn = index % t->blocks, group = a->heads_per_kv;
    const size_t first = (turn % 2 ? t->blocks - 1 - turn / 2 : turn / 2) * t->block_rows;
    if (b->batch != head / t->kv_heads) {
        b->batch = head / t->kv_heads;
        b->read = lnx_keys_read(call, a, b->batch);
    }
    b->kv_head = head % t->kv_heads;
    b->count = lnx_min(t->block_rows, t->rows - first);
    const bool has_ranges = a->first.row || a->end.row;
    lnx_query_row row = {.query = first / group};
    for (size_t r = 0, member = first % group; r < b->count; r++) {
        row.head = b->kv_head * group + member;
        if (!r || (!member && has_ranges))
            row.seen = lnx_keys_seen(call, a, b->read, b->batch, row.query);
        if (mask)
            row.mask = (const float *)mask->data + b->read.first * a->mask.column +
                       lnx_attention_row(&a->mask, b->batch, row.head, row.query);
        b->rows[r] = row;
        if (++member == group) {
            member = 0;
            row.query++;
        }
    }
}

static void gather_queries(const attention *t, worker *w)
{
    const lnx_attention *a = &t->job.a;
    const lnx_call *call = t->job.call;
    const lnx_query_block *b = &w->block;
    for (size_t r = 0; r < b->count; r++)
        memcpy(w->queries + r * a->depth,
               (const float *)call->in[LNX_ATTENTION_Q]->data +
                   lnx_attention_row(&a->q, b->batch, b->rows[r].head, b->rows[r].query),
               a->depth * sizeof(float));
    if (call->attrs->attention.scales_first)
        t->job.kernels->mul(w->queries, w->queries, 1, &call->attrs->attention.scale, 0,
                            b->count * a->depth);
}

static lnx_segment_results results_at(const attention *t, float *all, size_t segment)
{
    float *own = all + segment * t->result_floats;
    const size_t sums = t->block_rows * t->job.a.value_depth;
    return (lnx_segment_results){own + sums, own + sums + t->block_rows, own, t->result_floats};
}

/* Writes the block's result from that of its segments. With none it read no keys, and gives 0. */
static void finish_block(const attention *t, const worker *w, float *results, size_t segments)
{
    const lnx_query_block *b = &w->block;
    if (segments)
        lnx_merge_segments(&t->job, b, results_at(t, results, 0), segments, w->factors);
    for (size_t r = 0; !segments && r < b->count; r++)
        memset((float *)t->job.call->out[0]->data +
                   lnx_attention_row(&t->job.a.result, b->batch, b->rows[r].head, b->rows[r].query),
               0, t->job.a.value_depth * sizeof(float));
}

/* Rows of K or V. */
typedef struct kv_rows {
    const char *data;
    size_t count, length, stride, size; /* size is an element's bytes. */
} kv_rows;

static kv_rows find_rows(const attention *t, size_t operand, const lnx_query_block *b,
                         lnx_keys keys)
{
    const lnx_attention *a = &t->job.a;
    const lnx_tensor *x = t->job.call->in[operand];
    const bool is_k = operand == LNX_ATTENTION_K;
    const lnx_attention_strides *strides = is_k ? &a->k : &a->v;
    const size_t size = lnx_dtype_bytes(x->dtype, 1);
    const size_t at = lnx_attention_row(strides, b->batch, b->kv_head, b->read.first + keys.first);
    return (kv_rows){(const char *)x->data + at * size, keys.end - keys.first,
                     is_k ? a->depth : a->value_depth, strides->row, size};
}

static kv_rows copy_as_floats(const lnx_kernels *k, kv_rows x, float *to)
{
    if (x.size == sizeof(float))
        k->copy_rows((char *)to, x.length * x.size, x.data, x.stride * x.size, x.count,
                     x.length * x.size);
    const size_t run = x.stride == x.length ? x.count : 1; /* The rows that have no gaps. */
    for (size_t i = 0; x.size < sizeof(float) && i < x.count; i += run) {
        const void *from = x.data + i * x.stride * x.size;
        if (x.size == sizeof(uint16_t))
            k->from_half(to + i * x.length, from, run * x.length);
        else
            k->dequantize(to + i * x.length, from, run * x.length, 1, 128, 128);
    }
    return (kv_rows){(const char *)to, x.count, x.length, x.length, sizeof(float)};
}

static kv_rows as_floats(const lnx_kernels *k, kv_rows x, float *room)
{
    return x.size == sizeof(float) ? x : copy_as_floats(k, x, room);
}

/* Up to count rows from the first, which may be past the end. */
static kv_rows some_rows(kv_rows x, size_t first, size_t count)
{
    first = lnx_min(first, x.count);
    x.data += first * x.stride * x.size;
    x.count = lnx_min(count, x.count - first);
    return x;
}

/* Rows with gaps between them are left to the CPU. */
static void set_prefetch(lnx_small_product *p, kv_rows x)
{
    p->prefetch = x.data;
    p->prefetch_bytes = x.stride == x.length ? x.count * x.length * x.size : 0;
}

/* Multiplies the block's queries by keys. Their depth advances by step in w. */
static void score(const attention *t, const worker *w, void (*multiply)(const lnx_small_product *),
                  lnx_small_product p, size_t step)
{
    const size_t depth = t->job.a.depth;
    p.x_stride = depth;
    p.y_stride = SCORE_STRIDE;
    p.rows = w->block.count;
    for (size_t r = 0; !depth && r < p.rows; r++)
        memset(p.y + r * SCORE_STRIDE, 0, p.columns * sizeof *p.y);
    const float *keys = p.w;
    for (size_t done = 0; done < depth; done += p.depth) {
        p.x = w->queries + done;
        p.w = keys + done * step;
        p.depth = lnx_min(depth - done, LNX_SUM_TERMS);
        p.accumulates = done;
        multiply(&p);
    }
}

/* Multiplies the block's weights by the values, chunk rows at a time, and fetches next meanwhile.
 */
static void sum_values(const attention *t, const worker *w, kv_rows values, size_t chunk,
                       kv_rows next, float *sums)
{
    for (size_t i = 0; i < values.count; i += chunk) {
        const kv_rows part = as_floats(t->job.kernels, some_rows(values, i, chunk), w->rows);
        lnx_small_product p = {sums,         w->scores + i,   (const float *)part.data, part.length,
                               SCORE_STRIDE, part.stride,     w->block.count,           part.length,
                               part.count,   .accumulates = i};
        set_prefetch(&p, some_rows(next, i, chunk));
        t->job.kernels->attention->multiply(&p);
    }
}

/* ---- Few rows ---- */

static lnx_keys streamed_segment(const lnx_query_block *b, size_t segment)
{
    const size_t keys = b->read.end - b->read.first;
    return (lnx_keys){lnx_min(segment * STREAMED_KEYS, keys),
                      lnx_min((segment + 1) * STREAMED_KEYS, keys)};
}

/* The keys that follow a segment's: those of the next segment, or the first of the next head. */
static kv_rows next_keys(const attention *t, const lnx_query_block *b, size_t segment)
{
    kv_rows next = find_rows(t, LNX_ATTENTION_K, b, streamed_segment(b, segment + 1));
    if (!next.count && b->kv_head + 1 < t->kv_heads) {
        next = find_rows(t, LNX_ATTENTION_K, b, streamed_segment(b, 0));
        next.data += t->job.a.k.head * next.size;
    }
    return next;
}

/* Each product fetches the operand of the next, so that memory is never idle. */
static void stream_segment(const attention *t, const worker *w, size_t segment,
                           lnx_segment_results results)
{
    const lnx_kernels *k = t->job.kernels;
    const lnx_query_block *b = &w->block;
    const lnx_keys range = streamed_segment(b, segment);
    const kv_rows keys = find_rows(t, LNX_ATTENTION_K, b, range);
    const kv_rows values = find_rows(t, LNX_ATTENTION_V, b, range);
    for (size_t i = 0; i < keys.count; i += STREAMED_ROWS) {
        const kv_rows part = as_floats(k, some_rows(keys, i, STREAMED_ROWS), w->rows);
        lnx_small_product p = {.y = w->scores + i,
                               .w = (const float *)part.data,
                               .w_stride = part.stride,
                               .columns = part.count};
        set_prefetch(&p, some_rows(values, i, STREAMED_ROWS));
        score(t, w, k->attention->multiply_transposed, p, 1);
    }
    lnx_weigh_segment(&t->job, b, range, w->scores, SCORE_STRIDE, results);
    sum_values(t, w, values, STREAMED_ROWS, next_keys(t, b, segment), results.sums);
}

static size_t count_streamed(const lnx_query_block *b)
{
    return lnx_divide_up(b->read.end - b->read.first, STREAMED_KEYS);
}

/* An item is one block. */
static void stream_blocks(const void *work, size_t first, size_t end, size_t index)
{
    const attention *t = work;
    worker w;
    start_worker(t, index, &w);
    for (size_t i = first; i < end; i++) {
        describe_block(t, i, &w.block);
        gather_queries(t, &w);
        for (size_t segment = 0; segment < count_streamed(&w.block); segment++) {
            if (poll_cancelled(t, &w))
                return;
            stream_segment(t, &w, segment, results_at(t, w.results, segment));
        }
        finish_block(t, &w, w.results, count_streamed(&w.block));
    }
}

/* An item is one segment of one block, whose results merge_shared then merges. */
static void stream_shared(const void *work, size_t first, size_t end, size_t index)
{
    const attention *t = work;
    worker w;
    start_worker(t, index, &w);
    for (size_t i = first; i < end && !poll_cancelled(t, &w); i++) {
        const size_t segment = i % t->segments;
        if (i == first || !segment) {
            describe_block(t, i / t->segments, &w.block);
            gather_queries(t, &w);
        }
        if (segment < count_streamed(&w.block))
            stream_segment(t, &w, segment, results_at(t, t->results, i));
    }
}

static void merge_shared(const void *work, size_t first, size_t end, size_t index)
{
    const attention *t = work;
    worker w;
    start_worker(t, index, &w);
    for (size_t i = first; i < end; i++) {
        describe_block(t, i, &w.block);
        finish_block(t, &w, t->results + i * t->segments * t->result_floats,
                     count_streamed(&w.block));
    }
}

/* ---- Many rows ---- */

/* Packs the keys that the block reads in panels of [depth][key], and copies the values. */
static void pack_head(const attention *t, const worker *w)
{
    const lnx_kernels *k = t->job.kernels;
    const lnx_keys all = {0, w->block.read.end - w->block.read.first};
    const kv_rows keys = find_rows(t, LNX_ATTENTION_K, &w->block, all);
    const size_t panel = k->attention->panel;
    for (size_t i = 0; i < keys.count; i += panel) {
        const kv_rows part = as_floats(k, some_rows(keys, i, panel), w->rows);
        float *to = w->keys + i * keys.length;
        if (part.count < panel)
            memset(to, 0, panel * keys.length * sizeof *to);
        k->transpose((char *)to, panel * sizeof *to, part.data, part.stride * sizeof *to,
                     part.count, part.length);
    }
    copy_as_floats(k, find_rows(t, LNX_ATTENTION_V, &w->block, all), w->values);
}

/* The greatest size of the elements, or infinity if one is NaN or huge. */
static float greatest_size(const lnx_kernels *k, const float *x, size_t count)
{
    float range[2] = {0, 0};
    k->minmax(range, x, count);
    const float size = range[1] > -range[0] ? range[1] : -range[0];
    return size < 0x1p40F && !isnan(k->sum(x, count)) ? size : INFINITY;
}

/* The keys that the block must be multiplied by. A weight of 0 hides neither a NaN nor an infinity,
 * so none is skipped if the head has one. *key_size is negative until the head has been checked. */
static lnx_keys keys_to_multiply(const attention *t, const worker *w, float *key_size)
{
    const lnx_kernels *k = t->job.kernels;
    const lnx_attention *a = &t->job.a;
    const lnx_attention_attrs *attrs = &t->job.call->attrs->attention;
    const lnx_keys all = {0, w->block.read.end - w->block.read.first};
    if (all.end <= LNX_MAX_LANES || !lnx_may_skip_keys(&t->job, &w->block))
        return all;
    if (*key_size < 0)
        *key_size =
            isfinite(greatest_size(k, w->values, all.end * a->value_depth))
                ? greatest_size(k, w->keys, lnx_round_up(all.end, k->attention->panel) * a->depth)
                : INFINITY;
    const float bound = *key_size * greatest_size(k, w->queries, w->block.count * a->depth) *
                        (float)a->depth * (attrs->scales_first ? 1 : fabsf(attrs->scale));
    if (!(bound < 0x1p100F))
        return all;
    const lnx_keys keys = lnx_keys_with_weight(&t->job, &w->block, bound);
    return (lnx_keys){keys.first / LNX_MAX_LANES * LNX_MAX_LANES,
                      lnx_min(lnx_round_up(keys.end, LNX_MAX_LANES), all.end)};
}

static void multiply_segment(const attention *t, const worker *w, lnx_keys range,
                             lnx_segment_results results)
{
    const lnx_attention_kernels *k = t->job.kernels->attention;
    const lnx_attention *a = &t->job.a;
    const size_t end = lnx_round_up(range.end, t->job.kernels->lanes);
    for (size_t key = range.first, count; key < end; key += count) {
        const size_t skipped = key & (k->panel - 1);
        count = lnx_min(k->panel - skipped, end - key);
        score(t, w, k->multiply,
              (lnx_small_product){.y = w->scores + (key - range.first),
                                  .w = w->keys + (key - skipped) * a->depth + skipped,
                                  .w_stride = k->panel,
                                  .columns = count,
                                  .prefetch = (const char *)w->keys},
              k->panel);
    }
    lnx_weigh_segment(&t->job, &w->block, range, w->scores, SCORE_STRIDE, results);
    const kv_rows values = {(const char *)(w->values + range.first * a->value_depth),
                            range.end - range.first, a->value_depth, a->value_depth, sizeof(float)};
    sum_values(t, w, values, PACKED_VALUES, some_rows(values, 0, 0), results.sums);
}

/* An item is one block. */
static void attend_packed(const void *work, size_t first, size_t end, size_t index)
{
    const attention *t = work;
    worker w;
    start_worker(t, index, &w);
    float key_size = -1;
    for (size_t i = first; i < end && !poll_cancelled(t, &w); i++) {
        describe_block(t, i, &w.block);
        if (!w.block.read.end) {
            finish_block(t, &w, w.results, 0);
            continue;
        }
        if (i == first || i % t->blocks == 0) {
            pack_head(t, &w);
            key_size = -1;
        }
        gather_queries(t, &w);
        const lnx_keys keys = keys_to_multiply(t, &w, &key_size);
        size_t count = 0;
        for (size_t key = keys.first; key < keys.end; key += PACKED_KEYS)
            multiply_segment(t, &w, (lnx_keys){key, lnx_min(key + PACKED_KEYS, keys.end)},
                             results_at(t, w.results, count++));
        finish_block(t, &w, w.results, count);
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

static size_t add_floats(attention *t, size_t rows, size_t length)
{
    return lnx_buffer_part(&t->worker_bytes, lnx_times(rows, length * sizeof(float)));
}

/* Sets the size of a block and of a segment's results, and lays out what every worker needs. */
static void divide_work(attention *t, size_t keys, bool packs)
{
    const lnx_attention *a = &t->job.a;
    /* A block has as many rows as keep its scores in the first-level cache. */
    const bool has_long_rows = packs && 2 * keys > PACKED_KEYS;
    t->block_rows = lnx_min(t->rows, LNX_MAX_ATTENTION_ROWS / (has_long_rows ? 2 : 1));
    t->blocks = lnx_divide_up(t->rows, t->block_rows);
    t->segments = lnx_divide_up(keys, packs ? PACKED_KEYS : STREAMED_KEYS);
    t->result_floats = lnx_round_up(t->block_rows * (a->value_depth + 2), LNX_MAX_LANES);
    t->queries_at = add_floats(t, t->block_rows, a->depth);
    t->scores_at = add_floats(t, t->block_rows, SCORE_STRIDE);
    t->factors_at = add_floats(t, 1, t->segments + 1);
    t->results_at = add_floats(t, t->segments, t->result_floats);
    t->rows_at = add_floats(t, lnx_min(keys, LNX_MAX_NR), lnx_max(a->depth, a->value_depth));
    t->keys_at = add_floats(t, packs ? lnx_round_up(keys, LNX_MAX_NR) : 0, a->depth);
    t->values_at = add_floats(t, packs ? keys : 0, a->value_depth);
    /* Rough costs: a softmax weight is worth 32 multiply-adds, of which 12 take one unit. */
    const size_t depths = a->depth + a->value_depth, key_cost = t->block_rows * (depths + 32) / 12;
    t->item_cost = packs ? keys * key_cost : lnx_min(keys, STREAMED_KEYS) * (key_cost + 2 * depths);
}

static lnx_status run_attention(const lnx_job *job)
{
    attention t = {.job = {&job->call, job->kernels, lnx_call_attention(&job->call)}};
    lnx_attention *a = &t.job.a;
    const size_t keys = max_keys_read(&job->call, a), threads = lnx_threads_count(job->threads);
    if (!keys)
        return lnx_run_reference(job);
    for (size_t i = LNX_ATTENTION_K; i <= LNX_ATTENTION_V; i++)
        if (job->storages[i])
            *(i == LNX_ATTENTION_K ? &a->k : &a->v) =
                lnx_strides_within(&job->call, i, job->storages[i]);
    t.kv_heads = a->heads / a->heads_per_kv;
    t.rows = a->queries * a->heads_per_kv;
    const bool packs = t.rows >= MIN_PACKED_ROWS && a->queries > 1;
    divide_work(&t, keys, packs);
    const size_t blocks = a->batch * t.kv_heads * t.blocks;
    const bool shares = !packs && t.segments > 1 && threads > 1 && blocks < EVEN_SHARE * threads;
    const size_t shared = shares ? blocks * t.segments : 0;
    LNX_TRY(lnx_reserve_scratch(job, lnx_times(shared, t.result_floats * sizeof(float)),
                                &t.worker_bytes, &t.workers));
    t.results = (float *)job->call.scratch->data;
    if (packs)
        lnx_for_ranges(job, blocks, t.item_cost, attend_packed, &t);
    else if (!shares)
        lnx_for_ranges(job, blocks, t.segments * t.item_cost, stream_blocks, &t);
    else
        lnx_for_ranges(job, shared, t.item_cost, stream_shared, &t);
    if (shares && !lnx_is_cancelled(job->call.cancel))
        lnx_for_ranges(job, blocks, t.segments * t.result_floats, merge_shared, &t);
    return LNX_OK;
}

const lnx_executor lnx_attention_executor = {.name = "vector",
                                             .op = &lnx_op_attention,
                                             .matches = lnx_takes_float32,
                                             .run = run_attention,
                                             .takes_storage =
                                                 LNX_BITS(LNX_ATTENTION_K, LNX_ATTENTION_V)};
