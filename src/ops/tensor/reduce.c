/* Reductions over any set of axes, in double or in wrapping 64-bit integers. */
#include <math.h>

#include "ops/infer.h"

/* Gives a bit for each reduced axis. The rank and the axes must be known. An axis may repeat. */
static lnx_status find_axes(const lnx_call *call, const lnx_list *axes, uint32_t *bits)
{
    int rank = call->in[0]->rank;
    *bits = axes->count || call->attrs->reduce.no_axes_no_op ? 0 : (1U << rank) - 1;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        LNX_TRY(lnx_check_axis(call, axes->items[i], rank, &axis));
        *bits |= 1U << axis;
    }
    return LNX_OK;
}

uint32_t lnx_reduced_axes(const lnx_call *call)
{
    lnx_list axes;
    uint32_t bits = 0;
    if (lnx_read_list(call, 1, "axes", &axes) == LNX_OK)
        find_axes(call, &axes, &bits);
    return bits;
}

static lnx_status infer_reduce(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    bool keeps = call->attrs->reduce.keep_dims;
    lnx_list axes;
    LNX_TRY(lnx_check_family(call, x, LNX_SCALARS));
    LNX_TRY(lnx_read_list(call, 1, "axes", &axes));
    y->dtype = x->dtype;
    if (x->rank < 0 || !axes.known) {
        lnx_set_unknown_shape(y, keeps ? x->rank : LNX_ANY_RANK);
        return LNX_OK;
    }
    uint32_t reduced;
    LNX_TRY(find_axes(call, &axes, &reduced));
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (keeps || !(reduced & 1U << axis))
            y->dims[y->rank++] = reduced & 1U << axis ? 1 : x->dims[axis];
    return LNX_OK;
}

typedef union total {
    double real;
    uint64_t bits;
} total;

static total initial_total(int kind, lnx_dtype dtype)
{
    if (lnx_dtype_in(dtype, LNX_FLOATS)) {
        double extreme = kind == LNX_REDUCE_MAX ? -INFINITY : INFINITY;
        bool is_extreme = kind == LNX_REDUCE_MAX || kind == LNX_REDUCE_MIN;
        return (total){.real = is_extreme ? extreme : kind == LNX_REDUCE_PRODUCT};
    }
    if (kind == LNX_REDUCE_MAX)
        return (total){.bits = (uint64_t)lnx_dtype_lowest(dtype)};
    if (kind == LNX_REDUCE_MIN)
        return (total){.bits =
                           dtype == LNX_UINT64 ? UINT64_MAX : (uint64_t)lnx_dtype_highest(dtype)};
    return (total){.bits = kind == LNX_REDUCE_PRODUCT};
}

static void add_real(int kind, double *sum, double x)
{
    if (kind == LNX_REDUCE_PRODUCT)
        *sum *= x;
    else if (kind == LNX_REDUCE_SUM || kind == LNX_REDUCE_MEAN)
        *sum += x;
    else if (isnan(x) || (kind == LNX_REDUCE_MAX ? x > *sum : x < *sum))
        *sum = x;
}

static void add_int(int kind, uint64_t *sum, int64_t x, bool is_unsigned)
{
    bool is_less = is_unsigned ? (uint64_t)x < *sum : x < (int64_t)*sum;
    if (kind == LNX_REDUCE_PRODUCT)
        *sum *= (uint64_t)x;
    else if (kind == LNX_REDUCE_SUM || kind == LNX_REDUCE_MEAN)
        *sum += (uint64_t)x;
    else if (is_less == (kind == LNX_REDUCE_MIN))
        *sum = (uint64_t)x;
}

static void store_total(const lnx_tensor *y, size_t index, total sum, size_t divisor)
{
    if (lnx_dtype_in(y->dtype, LNX_FLOATS))
        lnx_set_real(y, index, sum.real / (double)divisor);
    else if (y->dtype == LNX_UINT64)
        lnx_set_bits(y, index, sum.bits / lnx_max(divisor, 1));
    else
        lnx_set_int(y, index, (int64_t)sum.bits / (int64_t)lnx_max(divisor, 1));
}

static lnx_status evaluate_reduce(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    int kind = call->attrs->kind;
    size_t count = lnx_tensor_count(y);
    LNX_TRY(lnx_buffer_reserve(call->scratch, count * sizeof(total), call->error));
    total *sums = (total *)call->scratch->data;
    for (size_t i = 0; i < count && lnx_poll(call, 1); i++)
        sums[i] = initial_total(kind, x->dtype);

    lnx_tensor kept = *x;
    uint32_t reduced = lnx_reduced_axes(call);
    for (int axis = 0; axis < x->rank; axis++)
        kept.dims[axis] = reduced & 1U << axis ? 1 : x->dims[axis];
    lnx_iterator iter;
    lnx_iter_init(&iter, x);
    lnx_iter_add_broadcast(&iter, &kept);
    for (lnx_iter_start(&iter); iter.rows_left && lnx_poll(call, 1); lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            total *sum = &sums[lnx_iter_at(&iter, 1, i)];
            size_t from = lnx_iter_at(&iter, 0, i);
            if (lnx_dtype_in(x->dtype, LNX_FLOATS))
                add_real(kind, &sum->real, lnx_get_real(x, from));
            else
                add_int(kind, &sum->bits, lnx_get_int(x, from), x->dtype == LNX_UINT64);
        }
    }
    for (size_t i = 0; i < count && lnx_poll(call, 1); i++)
        store_total(y, i, sums[i], kind == LNX_REDUCE_MEAN ? lnx_tensor_count(x) / count : 1);
    return LNX_OK;
}

/* (x, [axes]): no axes means all, or with no_axes_no_op none. */
const lnx_op lnx_op_reduce = LNX_OP(
    reduce, LNX_HALF_COMPUTES, LNX_LAYOUT_AXES, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 1, .optional = 1, .results = 1, LNX_KINDS(LNX_REDUCE_KINDS),
    LNX_ATTRS(LNX_ATTR(FLAG, reduce, keep_dims), LNX_ATTR(FLAG, reduce, no_axes_no_op)),
    .shape_operands = LNX_BITS(1), .selecting_kinds = LNX_BITS(LNX_REDUCE_MIN, LNX_REDUCE_MAX),
    .axes_operand = 1, .infer = infer_reduce, .evaluate = evaluate_reduce);
