#include "ops/tensor/gather_offsets.h"

static int tuple_length(const lnx_call *call)
{
    return (int)call->in[1]->dims[call->in[1]->rank - 1];
}

lnx_gather_offsets lnx_call_offsets(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *indices = call->in[1];
    lnx_gather_offsets gather = {call, lnx_tensor_count(indices), 1, {0}};
    lnx_tensor_strides(x, gather.strides);
    if (call->op == &lnx_op_gather) {
        lnx_span span = lnx_span_of(x, lnx_call_axis(call), lnx_call_axis(call) + 1);
        gather.count *= span.outer;
        gather.run = span.inner;
    } else if (call->attrs->kind == LNX_BY_TUPLE) {
        gather.count = (size_t)lnx_dims_product(indices, 0, indices->rank - 1);
        gather.run = (size_t)lnx_dims_product(x, call->attrs->index.batch_dims + tuple_length(call),
                                              x->rank);
    }
    return gather;
}

/* Moves the offset along the axis by one of the indices. */
static inline lnx_status apply_index(const lnx_gather_offsets *gather, size_t position, int axis,
                                     size_t *offset, lnx_error *error)
{
    const lnx_tensor *x = gather->call->in[0], *indices = gather->call->in[1];
    int64_t index, size = x->dims[axis];
    if (indices->dtype == LNX_INT64)
        memcpy(&index, (const char *)indices->data + position * sizeof index, sizeof index);
    else
        index = lnx_get_index(indices, position);
    if (index < -size || index >= size)
        return lnx_fail(error, LNX_INVALID_MODEL,
                        "index %" PRId64 " is out of range for axis %d of %s", index, axis,
                        LNX_TYPE(x));
    *offset += (size_t)((index < 0 ? index + size : index) * gather->strides[axis]);
    return LNX_OK;
}

static lnx_status find_slices(const lnx_gather_offsets *gather, size_t first, size_t count,
                              size_t *offsets, lnx_error *error)
{
    int axis = lnx_call_axis(gather->call);
    size_t indices = lnx_tensor_count(gather->call->in[1]);
    size_t block = (size_t)gather->call->in[0]->dims[axis] * gather->run;
    for (size_t i = 0, start = first / indices * block, position = first % indices; i < count;
         i++) {
        offsets[i] = start;
        LNX_TRY(apply_index(gather, position, axis, &offsets[i], error));
        if (++position == indices) {
            position = 0;
            start += block;
        }
    }
    return LNX_OK;
}

static lnx_status find_tuples(const lnx_gather_offsets *gather, size_t first, size_t count,
                              size_t *offsets, lnx_error *error)
{
    const lnx_tensor *x = gather->call->in[0], *indices = gather->call->in[1];
    int batch_axes = gather->call->attrs->index.batch_dims, length = tuple_length(gather->call);
    size_t per_batch = (size_t)lnx_dims_product(indices, batch_axes, indices->rank - 1);
    size_t block = (size_t)lnx_dims_product(x, batch_axes, x->rank);
    for (size_t i = 0, position = first * (size_t)length; i < count; i++) {
        offsets[i] = batch_axes ? (first + i) / per_batch * block : 0;
        for (int axis = batch_axes; axis < batch_axes + length; axis++)
            LNX_TRY(apply_index(gather, position++, axis, &offsets[i], error));
    }
    return LNX_OK;
}

static lnx_status find_elements(const lnx_gather_offsets *gather, size_t first, size_t count,
                                size_t *offsets, lnx_error *error)
{
    int axis = lnx_call_axis(gather->call);
    int64_t strides[LNX_MAX_RANK];
    memcpy(strides, gather->strides, sizeof strides);
    strides[axis] = 0;
    lnx_iterator iter;
    lnx_iter_init(&iter, gather->call->in[1]);
    lnx_iter_add(&iter, 0, strides);
    lnx_iter_start(&iter);
    lnx_iter_seek(&iter, (int64_t)first / iter.length, iter.rows_left);
    int64_t column = (int64_t)first % iter.length;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = lnx_iter_at(&iter, 1, column);
        LNX_TRY(apply_index(gather, first + i, axis, &offsets[i], error));
        if (++column == iter.length) {
            column = 0;
            lnx_iter_next(&iter);
        }
    }
    return LNX_OK;
}

lnx_status lnx_find_offsets(const lnx_gather_offsets *gather, size_t first, size_t count,
                            size_t *offsets, lnx_error *error)
{
    if (gather->call->op == &lnx_op_gather)
        return find_slices(gather, first, count, offsets, error);
    if (gather->call->attrs->kind == LNX_BY_TUPLE)
        return find_tuples(gather, first, count, offsets, error);
    return find_elements(gather, first, count, offsets, error);
}
