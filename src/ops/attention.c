#include "ops/attention.h"

#include <math.h>
#include <string.h>

enum { BATCH, HEAD, ROW, COLUMN, RANK };

static bool has_heads_first(const lnx_call *call, size_t operand)
{
    return operand == LNX_ATTENTION_MASK ||
           (operand != LNX_ATTENTION_Q && call->attrs->flags & LNX_HEADS_FIRST_KV);
}

/* An operand's sizes in the order of the enum above. A mask's missing axes have size 1. */
static lnx_tensor sizes_of(const lnx_call *call, size_t operand)
{
    const lnx_tensor *x = call->in[operand];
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

/* Stretches the batch, the queries and the keys of all operands to each other. */
static lnx_status find_extent(const lnx_call *call, lnx_tensor *extent)
{
    *extent = (lnx_tensor){.rank = 3, .dims = {1, 1, 1}};
    for (size_t i = 0; i < call->input_count; i++) {
        lnx_tensor sizes = sizes_of(call, i), own = *extent;
        bool is_kv = i == LNX_ATTENTION_K || i == LNX_ATTENTION_V;
        own.dims[0] = sizes.dims[BATCH];
        own.dims[1] = is_kv ? 1 : sizes.dims[ROW];
        own.dims[2] = i == LNX_ATTENTION_Q ? 1 : sizes.dims[is_kv ? ROW : COLUMN];
        bool ends_keys = i == LNX_ATTENTION_MASK && call->attrs->flags & LNX_MASK_ENDS_KEYS;
        if (ends_keys && (extent->dims[2] < 0 || own.dims[2] <= extent->dims[2]))
            extent->dims[2] = own.dims[2];
        if (lnx_broadcast_into(call, extent, &own) != LNX_OK)
            return lnx_refuse(call, "the batch size or sequence length of %s suits no other input",
                              LNX_TYPE(call->in[i]));
    }
    return LNX_OK;
}

static lnx_status infer_attention(const lnx_call *call)
{
    lnx_dtype dtype = call->in[0]->dtype;
    LNX_TRY(lnx_check_family(call, call->in[0], LNX_FLOATS));
    for (size_t i = 0; i < call->input_count && call->in[i]; i++) {
        const lnx_tensor *x = call->in[i];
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
    lnx_tensor y = {.rank = RANK, .dims = {extent.dims[0], extent.dims[1], heads, v.dims[COLUMN]}};
    lnx_set_type(call->out[0], dtype, &y);
    return LNX_OK;
}

static lnx_attention_strides strides_of(const lnx_call *call, size_t operand)
{
    lnx_tensor sizes = sizes_of(call, operand);
    size_t heads = (size_t)sizes.dims[HEAD], rows = (size_t)sizes.dims[ROW];
    size_t columns = (size_t)sizes.dims[COLUMN];
    bool heads_first = has_heads_first(call, operand);
    return (lnx_attention_strides){.batch = sizes.dims[BATCH] == 1 ? 0 : heads * rows * columns,
                                   .head = heads == 1 ? 0 : columns * (heads_first ? rows : 1),
                                   .row = rows == 1 ? 0 : columns * (heads_first ? 1 : heads),
                                   .column = operand != LNX_ATTENTION_MASK || columns != 1};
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
                       .mask = strides_of(call, LNX_ATTENTION_MASK)};
    size_t row = a.heads * a.value_depth;
    a.result = (lnx_attention_strides){a.queries * row, a.value_depth, row, 1};
    return a;
}

/* Scores are rounded to the tensors' type, so that a mask of the lowest number swallows them. */
static void attend(const lnx_call *call, const lnx_attention *a, size_t batch, size_t head,
                   size_t query)
{
    const lnx_tensor *q = call->in[LNX_ATTENTION_Q], *k = call->in[LNX_ATTENTION_K];
    const lnx_tensor *v = call->in[LNX_ATTENTION_V], *mask = call->in[LNX_ATTENTION_MASK];
    size_t kv_head = head / a->heads_per_kv, q_row = lnx_attention_row(&a->q, batch, head, query);
    size_t mask_row = lnx_attention_row(&a->mask, batch, head, query);
    double *weights = (double *)call->scratch->data, greatest = -INFINITY, total = 0;
    for (size_t key = 0; key < a->keys; key++) {
        size_t k_row = lnx_attention_row(&a->k, batch, kv_head, key);
        double dot = 0, bias = mask ? lnx_get_real(mask, mask_row + key * a->mask.column) : 0;
        for (size_t d = 0; d < a->depth; d++)
            dot += lnx_get_real(q, q_row + d) * lnx_get_real(k, k_row + d);
        weights[key] = lnx_round_to(q->dtype, dot * call->attrs->scale + bias);
        greatest = fmax(greatest, weights[key]);
    }
    for (size_t key = 0; key < a->keys; key++)
        total += weights[key] = exp(weights[key] - greatest);
    if (isnan(total) && call->attrs->flags & LNX_ZERO_FOR_NAN) {
        memset(weights, 0, a->keys * sizeof *weights);
        total = 1;
    }
    for (size_t d = 0; d < a->value_depth; d++) {
        double sum = 0;
        for (size_t key = 0; key < a->keys; key++)
            sum += weights[key] / total *
                   lnx_get_real(v, lnx_attention_row(&a->v, batch, kv_head, key) + d);
        lnx_set_real(call->out[0], lnx_attention_row(&a->result, batch, head, query) + d, sum);
    }
}

static lnx_status evaluate_attention(const lnx_call *call)
{
    lnx_attention a = lnx_call_attention(call);
    LNX_TRY(lnx_buffer_reserve(call->scratch, a.keys * sizeof(double), call->error));
    for (size_t i = 0; i < a.batch * a.heads * a.queries; i++) {
        LNX_TRY(lnx_spend(call, lnx_times(a.keys, a.depth + a.value_depth)));
        attend(call, &a, i / a.queries / a.heads, i / a.queries % a.heads, i % a.queries);
    }
    return LNX_OK;
}

const lnx_op lnx_op_attention = {.name = "attention",
                                 .required = 3,
                                 .optional = 1,
                                 .infer = infer_attention,
                                 .evaluate = evaluate_attention};
