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

/* What a loop needs to apply indices to one axis. As a local copy, it can stay in registers. */
typedef struct indexed_axis {
    const lnx_tensor *x, *indices;
    const char *data;
    lnx_dtype dtype;
    int axis;
    int64_t size, stride;
} indexed_axis;

static inline indexed_axis indexed_axis_of(const lnx_gather_offsets *gather, int axis)
{
    const lnx_tensor *x = gather->call->in[0], *indices = gather->call->in[1];
    return (indexed_axis){x,    indices,       indices->data,        indices->dtype,
                          axis, x->dims[axis], gather->strides[axis]};
}

static lnx_status refuse_index(const lnx_tensor *x, int axis, int64_t index, lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_MODEL, "index %" PRId64 " is out of range for axis %d of %s",
                    index, axis, LNX_TYPE(x));
}

/* Sets the offset to start, moved along the axis by one of the indices. */
static inline __attribute__((always_inline)) lnx_status apply_index(const indexed_axis *along,
                                                                    size_t position, size_t start,
                                                                    size_t *offset,
                                                                    lnx_error *error)
{
    int64_t index;
    if (along->dtype == LNX_INT64) {
        memcpy(&index, along->data + position * sizeof index, sizeof index);
    } else if (along->dtype == LNX_INT32) {
        int32_t narrow;
        memcpy(&narrow, along->data + position * sizeof narrow, sizeof narrow);
        index = narrow;
    } else {
        index = lnx_get_index(along->indices, position);
    }
    int64_t place = index < 0 ? index + along->size : index;
    if ((uint64_t)place >= (uint64_t)along->size)
        return refuse_index(along->x, along->axis, index, error);
    *offset = start + (size_t)(place * along->stride);
    return LNX_OK;
}

/* Does the same for a row of indices, whose starts are step apart. Most are int64 and not negative,
 * which the first loop takes. */
static lnx_status apply_indices(const indexed_axis *along, size_t position, size_t count,
                                size_t start, size_t step, size_t *offsets, lnx_error *error)
{
    const char *data = along->data;
    const uint64_t size = (uint64_t)along->size, stride = (uint64_t)along->stride;
    size_t i = 0;
    for (const size_t end = along->dtype == LNX_INT64 ? count : 0; i < end; i++, start += step) {
        uint64_t index;
        memcpy(&index, data + (position + i) * sizeof index, sizeof index);
        if (index >= size)
            break;
        offsets[i] = start + (size_t)(index * stride);
    }
    for (const indexed_axis copy = *along; i < count; i++, start += step)
        LNX_TRY(apply_index(&copy, position + i, start, &offsets[i], error));
    return LNX_OK;
}

static lnx_status find_slices(const lnx_gather_offsets *gather, size_t first, size_t count,
                              size_t *offsets, lnx_error *error)
{
    int axis = lnx_call_axis(gather->call);
    const indexed_axis along = indexed_axis_of(gather, axis);
    size_t indices = lnx_tensor_count(gather->call->in[1]);
    size_t block = (size_t)gather->call->in[0]->dims[axis] * gather->run;
    size_t i = 0, start = first / indices * block, position = first % indices;
    for (size_t run; i < lnx_min(count, indices); i += run, position = 0, start += block) {
        run = lnx_min(count - i, indices - position);
        LNX_TRY(apply_indices(&along, position, run, start, 0, offsets + i, error));
    }
    for (; i < count; i++) /* The indices repeat in each block. */
        offsets[i] = offsets[i - indices] + block;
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
        for (int axis = batch_axes; axis < batch_axes + length; axis++) {
            const indexed_axis along = indexed_axis_of(gather, axis);
            LNX_TRY(apply_index(&along, position++, offsets[i], &offsets[i], error));
        }
    }
    return LNX_OK;
}

void lnx_start_elements(lnx_iterator *iter, const lnx_gather_offsets *gather)
{
    int64_t strides[LNX_MAX_RANK];
    memcpy(strides, gather->strides, sizeof strides);
    strides[lnx_call_axis(gather->call)] = 0;
    lnx_iter_init(iter, gather->call->in[1]);
    lnx_iter_add(iter, 0, strides);
    lnx_iter_start(iter);
}

static lnx_status find_elements(const lnx_gather_offsets *gather, size_t first, size_t count,
                                size_t *offsets, lnx_error *error)
{
    const indexed_axis along = indexed_axis_of(gather, lnx_call_axis(gather->call));
    lnx_iterator iter;
    lnx_start_elements(&iter, gather);
    lnx_iter_seek(&iter, (int64_t)first / iter.length, iter.rows_left);
    int64_t column = (int64_t)first % iter.length;
    for (size_t done = 0, run; done < count; done += run, column = 0, lnx_iter_next(&iter)) {
        run = lnx_min(count - done, (size_t)(iter.length - column));
        size_t start = lnx_iter_at(&iter, 1, column), step = (size_t)iter.step[1];
        LNX_TRY(apply_indices(&along, first + done, run, start, step, offsets + done, error));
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
