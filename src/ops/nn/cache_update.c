#include "ops/nn/cache_update.h"

/* The type of the rows, with their axes in the cache's order. */
static lnx_status ordered_rows(const lnx_call *call, lnx_tensor *rows)
{
    const lnx_tensor *given = call->in[LNX_UPDATE_ROWS];
    *rows = *given;
    if (!call->attrs->cache_update.tokens_first)
        return LNX_OK;
    if (call->attrs->axis != 2 || given->rank != 4)
        return lnx_refuse(call, "the update %s has no heads to go behind", LNX_TYPE(given));
    rows->dims[1] = given->dims[2];
    rows->dims[2] = given->dims[1];
    return LNX_OK;
}

static lnx_status infer_cache_update(const lnx_call *call)
{
    const lnx_tensor *cache = call->in[LNX_UPDATE_CACHE], *starts = call->in[LNX_UPDATE_STARTS];
    lnx_tensor *y = call->out[0], rows;
    lnx_list least;
    LNX_TRY(lnx_read_list(call, LNX_UPDATE_LENGTH, "the length", &least));
    LNX_TRY(ordered_rows(call, &rows));
    LNX_TRY(lnx_check_dtype(call, &rows, cache->dtype));
    LNX_TRY(lnx_check_family(call, starts, LNX_INTEGERS));
    LNX_TRY(LNX_CHECK_DIMS(call, starts, "write_indices", lnx_dim(cache, 0)));
    lnx_set_type(y, cache->dtype, cache);
    if (cache->rank < 0)
        return LNX_OK;
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, cache->rank, &axis));
    if (axis == 0)
        return lnx_refuse(call, "axis 0 is the batch's, and cannot be written along");
    y->dims[axis] = LNX_UNKNOWN;
    LNX_TRY(lnx_check_dims(call, &rows, "the update", y->dims, y->rank));
    /* The rows' sizes are those that the rest of the model is typed with. */
    for (int i = 0; i < rows.rank; i++)
        if (i != axis && y->dims[i] < 0)
            y->dims[i] = rows.dims[i];
    const int64_t old = cache->dims[axis], added = lnx_dim(&rows, axis);
    if (call->attrs->cache_update.appends)
        y->dims[axis] = old >= 0 && added >= 0 ? old + added : LNX_UNKNOWN;
    else if (!least.count)
        y->dims[axis] = old;
    else if (least.known && old >= 0)
        y->dims[axis] = lnx_clamp(least.items[0], old, LNX_MAX_ELEMENTS + 1);
    if (y->dims[axis] >= 0 && added > y->dims[axis])
        return lnx_refuse(call, "the update %s is longer than the cache %s", LNX_TYPE(&rows),
                          LNX_TYPE(y));
    return LNX_OK;
}

lnx_status lnx_call_cache_update(const lnx_call *call, lnx_cache_update *out)
{
    const lnx_tensor *y = call->out[0], *starts = call->in[LNX_UPDATE_STARTS];
    const int axis = lnx_call_axis(call);
    const int64_t length = y->dims[axis];
    const int64_t count =
        call->in[LNX_UPDATE_ROWS]->dims[call->attrs->cache_update.tokens_first ? 1 : axis];
    for (size_t i = 0; starts && i < lnx_tensor_count(starts) && lnx_poll(call, 1); i++) {
        int64_t start = lnx_get_int(starts, i);
        if (start < 0 || (start > length - count && !call->attrs->cache_update.circular))
            return lnx_refuse(
                call, "%" PRId64 " rows from row %" PRId64 " do not fit a cache of %" PRId64, count,
                start, length);
    }
    const lnx_span span = lnx_span_of(y, axis, axis + 1);
    *out = (lnx_cache_update){.call = call,
                              .slabs = span.outer,
                              .slabs_per_batch = (size_t)lnx_dims_product(y, 1, axis),
                              .row = span.inner,
                              .old = (size_t)call->in[LNX_UPDATE_CACHE]->dims[axis] * span.inner,
                              .added = (size_t)count * span.inner,
                              .size = span.length * span.inner,
                              .stride = span.length * span.inner};
    return LNX_OK;
}

size_t lnx_update_start(const lnx_cache_update *u, size_t slab)
{
    const lnx_tensor *starts = u->call->in[LNX_UPDATE_STARTS];
    if (u->call->attrs->cache_update.appends)
        return u->old;
    const size_t row = starts ? (size_t)lnx_get_int(starts, slab / u->slabs_per_batch) : 0;
    return row % (u->size / u->row) * u->row;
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

/* Writes count of a slab's new elements, from the first, to the result. Both are whole rows. */
static void write_rows(const lnx_cache_update *u, size_t slab, size_t to, size_t first,
                       size_t count)
{
    const lnx_call *call = u->call;
    const lnx_tensor *rows = call->in[LNX_UPDATE_ROWS];
    to += slab * u->stride;
    if (!call->attrs->cache_update.tokens_first) {
        lnx_copy_run(call, call->out[0], to, rows, slab * u->added + first, count);
        return;
    }
    const size_t heads = u->slabs_per_batch, head = slab % heads;
    const size_t from = (slab - head) * u->added + head * u->row;
    for (size_t i = 0, done = 0; i < count && lnx_cancel_poll_at(call->cancel, done++); i += u->row)
        lnx_copy_run(call, call->out[0], to + i, rows, from + (first + i) * heads, u->row);
}

void lnx_update_slab(const lnx_cache_update *u, size_t slab)
{
    const lnx_call *call = u->call;
    const size_t start = lnx_update_start(u, slab), ahead = lnx_min(u->added, u->size - start);
    const size_t unwritten = start <= u->old ? lnx_max(u->old, start + ahead) : u->old;
    if (!u->is_in_place)
        lnx_copy_run(call, call->out[0], slab * u->stride, call->in[LNX_UPDATE_CACHE],
                     slab * u->old, u->old);
    clear(call, call->out[0], slab * u->stride + unwritten, u->size - unwritten);
    write_rows(u, slab, start, 0, ahead);
    write_rows(u, slab, 0, ahead, u->added - ahead);
}

static lnx_status evaluate_cache_update(const lnx_call *call)
{
    lnx_cache_update update;
    LNX_TRY(lnx_call_cache_update(call, &update));
    for (size_t slab = 0; slab < update.slabs && lnx_poll(call, update.size); slab++)
        lnx_update_slab(&update, slab);
    return LNX_OK;
}

/* (cache, rows, [starts], [length]): the cache, which zeros bring up to that length along the axis,
 * with the rows written from the start that each index of axis 0 has, or from 0.
 *
 *     circular       The rows wrap around.
 *     appends        The rows go behind the cache, as in a concat.
 *     tokens_first   The rows are [B, S, H, D], for a cache [B, H, length, D]. */
const lnx_op lnx_op_cache_update = LNX_OP(
    cache_update, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 2, .optional = 2, .results = 1,
    LNX_ATTRS(LNX_AXIS_ATTR, LNX_ATTR(FLAG, cache_update, circular),
              LNX_ATTR(FLAG, cache_update, appends), LNX_ATTR(FLAG, cache_update, tokens_first)),
    .shape_operands = LNX_BITS(LNX_UPDATE_LENGTH), .infer = infer_cache_update,
    .evaluate = evaluate_cache_update);
