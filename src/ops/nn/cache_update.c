#include "ops/nn/cache_update.h"

enum { CACHE, ROWS, STARTS, GROWTH };

static lnx_status infer_cache_update(const lnx_call *call)
{
    const lnx_tensor *cache = call->in[CACHE], *rows = call->in[ROWS];
    lnx_tensor *y = call->out[0];
    lnx_list growth;
    LNX_TRY(lnx_read_list(call, GROWTH, "the growth", &growth));
    LNX_TRY(lnx_check_dtype(call, rows, cache->dtype));
    LNX_TRY(lnx_check_family(call, call->in[STARTS], LNX_INTEGERS));
    LNX_TRY(LNX_CHECK_DIMS(call, call->in[STARTS], "write_indices", lnx_dim(cache, 0)));
    lnx_set_type(y, cache->dtype, cache);
    if (cache->rank < 0)
        return LNX_OK;
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, cache->rank, &axis));
    if (axis == 0)
        return lnx_refuse(call, "axis 0 is the batch's, and cannot be written along");
    y->dims[axis] = LNX_UNKNOWN;
    LNX_TRY(lnx_check_dims(call, rows, "the update", y->dims, y->rank));
    if (!growth.count)
        y->dims[axis] = cache->dims[axis];
    else if (growth.known && cache->dims[axis] >= 0)
        y->dims[axis] = cache->dims[axis] +
                        lnx_clamp(growth.items[0], -cache->dims[axis], LNX_MAX_ELEMENTS + 1);
    if (y->dims[axis] >= 0 && lnx_dim(rows, axis) > y->dims[axis])
        return lnx_refuse(call, "the update %s is longer than the cache %s", LNX_TYPE(rows),
                          LNX_TYPE(y));
    return LNX_OK;
}

lnx_status lnx_check_starts(const lnx_call *call)
{
    int axis = lnx_call_axis(call);
    int64_t length = call->out[0]->dims[axis], count = call->in[ROWS]->dims[axis];
    for (size_t i = 0;
         call->in[STARTS] && i < lnx_tensor_count(call->in[STARTS]) && lnx_poll(call, 1); i++) {
        int64_t start = lnx_get_int(call->in[STARTS], i);
        if (start < 0 || (start > length - count && !call->attrs->cache_update.circular))
            return lnx_refuse(
                call, "%" PRId64 " rows from row %" PRId64 " do not fit a cache of %" PRId64, count,
                start, length);
    }
    return LNX_OK;
}

static void clear(const lnx_call *call, const lnx_tensor *y, size_t first, size_t count)
{
    size_t bits = lnx_dtype_bits(y->dtype);
    if (bits >= 8)
        lnx_clear_bytes(call, (char *)y->data + first * bits / 8, count * bits / 8);
    for (size_t i = first;
         bits < 8 && i < first + count && lnx_cancel_poll_at(call->cancel, i - first); i++)
        lnx_set_bits(y, i, 0);
}

void lnx_update_slabs(const lnx_call *call, size_t first, size_t end)
{
    const lnx_tensor *cache = call->in[CACHE], *rows = call->in[ROWS], *y = call->out[0];
    int axis = lnx_call_axis(call);
    lnx_span span = lnx_span_of(y, axis, axis + 1);
    size_t size = span.length * span.inner, old = (size_t)cache->dims[axis] * span.inner;
    size_t added = (size_t)rows->dims[axis] * span.inner, kept = lnx_min(old, size);
    for (size_t slab = first; slab < end; slab++) {
        size_t batch = slab / (span.outer / (size_t)y->dims[0]);
        size_t row = call->in[STARTS] ? (size_t)lnx_get_int(call->in[STARTS], batch) : 0;
        size_t start = row % span.length * span.inner, ahead = lnx_min(added, size - start);
        lnx_copy_run(call, y, slab * size, cache, slab * old, kept);
        clear(call, y, slab * size + kept, size - kept);
        lnx_copy_run(call, y, slab * size + start, rows, slab * added, ahead);
        lnx_copy_run(call, y, slab * size, rows, slab * added + ahead, added - ahead);
    }
}

static lnx_status evaluate_cache_update(const lnx_call *call)
{
    LNX_TRY(lnx_check_starts(call));
    lnx_span span = lnx_span_of(call->out[0], 0, lnx_call_axis(call));
    for (size_t slab = 0; slab < span.length && lnx_poll(call, span.inner); slab++)
        lnx_update_slabs(call, slab, slab + 1);
    return LNX_OK;
}

/* (cache, rows, [starts], [growth]): the cache, longer along the axis by growth zeros, with the
 * rows written from the start that each index of axis 0 has, or from 0. In a circular cache they
 * wrap around. */
const lnx_op lnx_op_cache_update =
    LNX_OP(cache_update, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 2, .optional = 2, .results = 1,
           LNX_ATTRS(LNX_AXIS_ATTR, LNX_ATTR(FLAG, cache_update, circular)),
           .shape_operands = LNX_BITS(GROWTH), .infer = infer_cache_update,
           .evaluate = evaluate_cache_update);
