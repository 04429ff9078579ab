#include "ops/nn/attention.h"

#include <math.h>

#include "base/elementary.h"

enum { BATCH, HEAD, ROW, COLUMN, RANK };

static bool has_heads_first(const lnx_call *call, size_t operand)
{
    return operand >= LNX_ATTENTION_MASK ||
           (operand != LNX_ATTENTION_Q && call->attrs->attention.heads_first_kv);
}

/* An operand's sizes in the order of the enum above. A mask's missing axes have size 1. */
static lnx_tensor ordered_sizes(const lnx_call *call, size_t operand, const lnx_tensor *x)
{
    lnx_tensor sizes = {.rank = RANK, .dims = {1, 1, 1, 1}};
    if (x && x->rank < 0)
        lnx_set_unknown_shape(&sizes, RANK);
    for (int back = 1; x && back <= x->rank; back++)
        sizes.dims[RANK - back] = x->dims[x->rank - back];
    if (x && x->rank == RANK && !has_heads_first(call, operand)) {
        sizes.dims[HEAD] = x->dims[2];
        sizes.dims[ROW] = x->dims[1];
    }
    return sizes;
}

static lnx_tensor sizes_of(const lnx_call *call, size_t operand)
{
    return ordered_sizes(call, operand, call->in[operand]);
}

/* Broadcasts the batch, the queries and the keys of Q, K, V and MASK to each other. */
static lnx_status find_extent(const lnx_call *call, lnx_tensor *extent)
{
    *extent = (lnx_tensor){.rank = 3, .dims = {1, 1, 1}};
    for (size_t i = 0; i <= LNX_ATTENTION_MASK; i++) {
        lnx_tensor sizes = sizes_of(call, i), own = *extent;
        bool is_kv = i == LNX_ATTENTION_K || i == LNX_ATTENTION_V;
        own.dims[0] = sizes.dims[BATCH];
        own.dims[1] = is_kv ? 1 : sizes.dims[ROW];
        own.dims[2] = i == LNX_ATTENTION_Q ? 1 : sizes.dims[is_kv ? ROW : COLUMN];
        bool ends_keys = i == LNX_ATTENTION_MASK && call->attrs->attention.mask_ends_keys;
        if (ends_keys && (extent->dims[2] < 0 || own.dims[2] <= extent->dims[2]))
            extent->dims[2] = own.dims[2];
        if (lnx_broadcast_into(call, extent, &own) != LNX_OK)
            return lnx_refuse(call, "the batch size or sequence length of %s suits no other input",
                              LNX_TYPE(call->in[i]));
    }
    return LNX_OK;
}

/* Checks the operands after MASK, which must broadcast to the extent of the others. */
static lnx_status check_selectors(const lnx_call *call, const lnx_tensor *extent, int64_t heads)
{
    const lnx_tensor *const *in = call->in;
    const int64_t *d = extent->dims;
    const lnx_tensor scores = {.rank = RANK, .dims = {d[0], heads, d[1], d[2]}};
    const lnx_tensor queries = {.rank = RANK, .dims = {d[0], 1, d[1], 1}};
    for (size_t i = LNX_ATTENTION_KEPT; i <= LNX_ATTENTION_END; i++)
        if (in[i] && in[i]->rank > RANK)
            return lnx_refuse(call, "an input is %s, which has too many axes", LNX_TYPE(in[i]));
    LNX_TRY(lnx_check_dtype(call, in[LNX_ATTENTION_KEPT], LNX_BOOL));
    LNX_TRY(lnx_check_fits(call, in[LNX_ATTENTION_KEPT], &scores, "the condition"));
    for (size_t i = LNX_ATTENTION_FIRST; i <= LNX_ATTENTION_END; i++) {
        LNX_TRY(lnx_check_dtype(call, in[i], LNX_INT64));
        LNX_TRY(lnx_check_fits(call, in[i], &queries, "the list of lengths"));
    }
    LNX_TRY(lnx_check_dtype(call, in[LNX_ATTENTION_SINKS], in[0]->dtype));
    return LNX_CHECK_DIMS(call, in[LNX_ATTENTION_SINKS], "the list of sinks", heads);
}

static lnx_status infer_attention(const lnx_call *call)
{
    lnx_dtype dtype = call->in[0]->dtype;
    LNX_TRY(lnx_check_family(call, call->in[0], LNX_FLOATS));
    for (size_t i = 0; i <= LNX_ATTENTION_MASK && call->in[i]; i++) {
        const lnx_tensor *x = call->in[i];
        const bool is_kv = i == LNX_ATTENTION_K || i == LNX_ATTENTION_V;
        if (!is_kv || !lnx_is_narrow_cache(x->dtype) || dtype != LNX_FLOAT32)
            LNX_TRY(lnx_check_dtype(call, x, dtype));
        if (i == LNX_ATTENTION_MASK ? x->rank > RANK : lnx_dims_conflict(x->rank, RANK))
            return lnx_refuse(call, "an input is %s, but needs rank 4", LNX_TYPE(x));
    }
    lnx_tensor q = sizes_of(call, LNX_ATTENTION_Q), k = sizes_of(call, LNX_ATTENTION_K);
    lnx_tensor v = sizes_of(call, LNX_ATTENTION_V), mask = sizes_of(call, LNX_ATTENTION_MASK);
    int64_t heads = q.dims[HEAD], kv_heads = k.dims[HEAD];
    bool divides = heads <= 0 || kv_heads < 0 || (kv_heads > 0 && heads % kv_heads == 0);
    if (!divides || lnx_dims_conflict(kv_heads, v.dims[HEAD]) ||
        lnx_dims_conflict(q.dims[COLUMN], k.dims[COLUMN]))
        return lnx_refuse(call, "the heads of the queries %s do not suit keys %s and values %s",
                          LNX_TYPE(call->in[0]), LNX_TYPE(call->in[1]), LNX_TYPE(call->in[2]));
    if (mask.dims[HEAD] != 1 && lnx_dims_conflict(mask.dims[HEAD], heads))
        return lnx_refuse(call, "the mask %s does not suit %" PRId64 " heads",
                          LNX_TYPE(call->in[LNX_ATTENTION_MASK]), heads);
    lnx_tensor extent;
    LNX_TRY(find_extent(call, &extent));
    LNX_TRY(check_selectors(call, &extent, heads));
    lnx_tensor y = {.rank = RANK, .dims = {extent.dims[0], extent.dims[1], heads, v.dims[COLUMN]}};
    lnx_set_type(call->out[0], dtype, &y);
    return LNX_OK;
}

lnx_attention_strides lnx_strides_within(const lnx_call *call, size_t operand,
                                         const lnx_tensor *storage)
{
    const lnx_tensor sizes = sizes_of(call, operand), room = ordered_sizes(call, operand, storage);
    size_t heads = (size_t)room.dims[HEAD], rows = (size_t)room.dims[ROW];
    size_t columns = (size_t)room.dims[COLUMN];
    bool heads_first = has_heads_first(call, operand);
    return (lnx_attention_strides){
        .batch = sizes.dims[BATCH] == 1 ? 0 : heads * rows * columns,
        .head = sizes.dims[HEAD] == 1 ? 0 : columns * (heads_first ? rows : 1),
        .row = sizes.dims[ROW] == 1 ? 0 : columns * (heads_first ? 1 : heads),
        .column = operand < LNX_ATTENTION_MASK || columns != 1};
}

static lnx_attention_strides strides_of(const lnx_call *call, size_t operand)
{
    return lnx_strides_within(call, operand, call->in[operand]);
}

lnx_attention lnx_call_attention(const lnx_call *call)
{
    const int64_t *y = call->out[0]->dims;
    lnx_tensor extent, k = sizes_of(call, LNX_ATTENTION_K);
    find_extent(call, &extent);
    lnx_attention a = {.batch = (size_t)y[0],
                       .heads = (size_t)y[2],
                       .queries = (size_t)y[1],
                       .keys = (size_t)extent.dims[2],
                       .depth = (size_t)k.dims[COLUMN],
                       .value_depth = (size_t)y[3],
                       .heads_per_kv = y[2] ? (size_t)(y[2] / k.dims[HEAD]) : 1,
                       .q = strides_of(call, LNX_ATTENTION_Q),
                       .k = strides_of(call, LNX_ATTENTION_K),
                       .v = strides_of(call, LNX_ATTENTION_V),
                       .mask = strides_of(call, LNX_ATTENTION_MASK),
                       .kept = strides_of(call, LNX_ATTENTION_KEPT),
                       .first = strides_of(call, LNX_ATTENTION_FIRST),
                       .end = strides_of(call, LNX_ATTENTION_END)};
    size_t row = a.heads * a.value_depth;
    a.result = (lnx_attention_strides){a.queries * row, a.value_depth, row, 1};
    return a;
}

static size_t read_bound(const lnx_tensor *bounds, size_t at, size_t keys)
{
    return (size_t)lnx_clamp(lnx_get_int(bounds, at), 0, (int64_t)keys);
}

static lnx_keys range_of(const lnx_call *call, const lnx_attention *a, size_t batch, size_t query)
{
    const lnx_tensor *first = call->in[LNX_ATTENTION_FIRST], *end = call->in[LNX_ATTENTION_END];
    return (lnx_keys){
        first ? read_bound(first, lnx_attention_row(&a->first, batch, 0, query), a->keys) : 0,
        end ? read_bound(end, lnx_attention_row(&a->end, batch, 0, query), a->keys) : a->keys};
}

lnx_keys lnx_keys_read(const lnx_call *call, const lnx_attention *a, size_t batch)
{
    lnx_keys all = {a->keys, 0};
    for (size_t query = 0; query < (a->first.row || a->end.row ? a->queries : 1); query++) {
        lnx_keys own = range_of(call, a, batch, query);
        if (own.first < own.end)
            all = (lnx_keys){lnx_min(all.first, own.first), lnx_max(all.end, own.end)};
    }
    return all.end ? all : (lnx_keys){0};
}

lnx_keys lnx_keys_seen(const lnx_call *call, const lnx_attention *a, lnx_keys read, size_t batch,
                       size_t query)
{
    lnx_keys own = range_of(call, a, batch, query);
    return own.first < own.end ? (lnx_keys){own.first - read.first, own.end - read.first}
                               : (lnx_keys){0};
}

static double mask_of(const lnx_call *call, const lnx_attention *a, size_t row, size_t key)
{
    const lnx_tensor *mask = call->in[LNX_ATTENTION_MASK];
    return mask ? lnx_get_real(mask, row + key * a->mask.column) : 0;
}

bool lnx_zeroes_weights(const lnx_call *call, const lnx_attention *a, size_t batch, size_t head,
                        size_t query)
{
    if (!call->attrs->attention.zero_if_masked)
        return call->attrs->attention.zero_for_nan;
    lnx_keys own = range_of(call, a, batch, query);
    size_t row = lnx_attention_row(&a->mask, batch, head, query);
    for (size_t key = own.first; key < own.end; key++)
        if (mask_of(call, a, row, key) != -INFINITY)
            return false;
    return true;
}

/* One query of one head, and the keys that its batch entry reads. */
typedef struct query_row {
    size_t batch, head, query;
    lnx_keys read;
} query_row;

/* A logit is rounded to the tensors' type, so that a mask of the lowest number swallows the
 * score. */
static double logit(const lnx_call *call, const lnx_attention *a, const query_row *p, size_t key)
{
    const lnx_tensor *q = call->in[LNX_ATTENTION_Q], *k = call->in[LNX_ATTENTION_K];
    const lnx_tensor *kept = call->in[LNX_ATTENTION_KEPT];
    size_t q_row = lnx_attention_row(&a->q, p->batch, p->head, p->query);
    size_t k_row = lnx_attention_row(&a->k, p->batch, p->head / a->heads_per_kv, key);
    size_t kept_row = lnx_attention_row(&a->kept, p->batch, p->head, p->query);
    double score = 0, cap = call->attrs->attention.softcap;
    for (size_t d = 0; d < a->depth; d++)
        score += lnx_get_real(q, q_row + d) * lnx_get_real(k, k_row + d);
    if (!call->attrs->attention.scales_first)
        score = lnx_round_to(q->dtype, score);
    score = lnx_round_to(q->dtype, score * call->attrs->attention.scale);
    if (kept && !lnx_get_int(kept, kept_row + key * a->kept.column))
        score = 0;
    if (cap > 0)
        score = cap * lnx_tanh(score / cap);
    size_t mask_row = lnx_attention_row(&a->mask, p->batch, p->head, p->query);
    return lnx_round_to(q->dtype, score + mask_of(call, a, mask_row, key));
}

/* Sets a weight for each key that is read. */
static lnx_status softmax_weights(const lnx_call *call, const lnx_attention *a, const query_row *p,
                                  double *weights)
{
    const lnx_tensor *sinks = call->in[LNX_ATTENTION_SINKS];
    lnx_keys seen = lnx_keys_seen(call, a, p->read, p->batch, p->query);
    size_t count = p->read.end - p->read.first;
    double sink = sinks ? lnx_get_real(sinks, p->head) : -INFINITY, greatest = sink;
    for (size_t i = 0; i < count; i++) {
        LNX_TRY(lnx_count_work(call, a->depth + 1));
        weights[i] = logit(call, a, p, p->read.first + i);
        if (i < seen.first || i >= seen.end)
            weights[i] = call->attrs->attention.range_is_added ? weights[i] - INFINITY : -INFINITY;
        greatest = fmax(greatest, weights[i]);
    }
    double total = lnx_exp(sink - greatest);
    for (size_t i = 0; i < count; i++) {
        LNX_TRY(lnx_count_work(call, 1));
        total += weights[i] = lnx_exp(weights[i] - greatest);
    }
    bool is_zero = isnan(total) && lnx_zeroes_weights(call, a, p->batch, p->head, p->query);
    for (size_t i = 0; i < count; i++)
        weights[i] = is_zero ? 0 : weights[i] / total;
    return LNX_OK;
}

static lnx_status attend(const lnx_call *call, const lnx_attention *a, const query_row *p)
{
    double *sums = (double *)call->scratch->data, *weights = sums + a->value_depth;
    LNX_TRY(lnx_count_work(call, a->value_depth));
    LNX_TRY(softmax_weights(call, a, p, weights));
    memset(sums, 0, a->value_depth * sizeof *sums);
    for (size_t key = p->read.first; key < p->read.end; key++) {
        size_t row = lnx_attention_row(&a->v, p->batch, p->head / a->heads_per_kv, key);
        LNX_TRY(lnx_count_work(call, a->value_depth));
        for (size_t d = 0; d < a->value_depth; d++)
            sums[d] +=
                weights[key - p->read.first] * lnx_get_real(call->in[LNX_ATTENTION_V], row + d);
    }
    size_t row = lnx_attention_row(&a->result, p->batch, p->head, p->query);
    for (size_t d = 0; d < a->value_depth; d++)
        lnx_set_real(call->out[0], row + d, sums[d]);
    return LNX_OK;
}

static lnx_status evaluate_attention(const lnx_call *call)
{
    lnx_attention a = lnx_call_attention(call);
    LNX_TRY(
        lnx_buffer_reserve(call->scratch, (a.keys + a.value_depth) * sizeof(double), call->error));
    for (size_t batch = 0; batch < a.batch; batch++) {
        lnx_keys read = lnx_keys_read(call, &a, batch);
        for (size_t i = 0; i < a.heads * a.queries; i++)
            LNX_TRY(attend(call, &a, &(query_row){batch, i / a.queries, i % a.queries, read}));
    }
    return LNX_OK;
}

static double multiply_adds(const lnx_call *call)
{
    lnx_attention a = lnx_call_attention(call);
    return (double)(a.batch * a.heads * a.queries) * (double)a.keys *
           (double)(a.depth + a.value_depth);
}

const lnx_op lnx_op_attention = LNX_OP(
    attention, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 3, .optional = 5, .results = 1,
    LNX_ATTRS(LNX_ATTR(REAL, attention, scale), LNX_ATTR(REAL, attention, softcap),
              LNX_ATTR(FLAG, attention, heads_first_kv), LNX_ATTR(FLAG, attention, scales_first),
              LNX_ATTR(FLAG, attention, range_is_added), LNX_ATTR(FLAG, attention, mask_ends_keys),
              LNX_ATTR(FLAG, attention, zero_for_nan), LNX_ATTR(FLAG, attention, zero_if_masked)),
    .multiply_adds = multiply_adds, .infer = infer_attention, .evaluate = evaluate_attention);
