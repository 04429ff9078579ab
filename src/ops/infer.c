#include "ops/infer.h"

int64_t lnx_read_item(const lnx_call *call, size_t operand, size_t position)
{
    if (!call->in[operand]->data)
        return LNX_UNKNOWN;
    int64_t item = lnx_get_index(call->in[operand], position);
    bool is_number = call->scratch || !call->node || lnx_is_constant(call->node->in[operand]);
    return is_number && lnx_is_unknown(item) ? LNX_UNKNOWN + 1 : item;
}

lnx_status lnx_read_list(const lnx_call *call, size_t operand, const char *what, lnx_list *out)
{
    const lnx_tensor *tensor = call->in[operand];
    *out = (lnx_list){.known = true};
    if (!tensor)
        return LNX_OK;
    if (!lnx_dtype_in(tensor->dtype, LNX_INTEGERS) || tensor->rank > 1)
        return lnx_refuse(call, "%s must be a list of integers, but is %s", what, LNX_TYPE(tensor));
    if (!lnx_shape_known(tensor)) {
        *out = (lnx_list){.count = -1};
        return LNX_OK;
    }
    if (lnx_tensor_count(tensor) > LNX_MAX_RANK)
        return lnx_fail(call->error, LNX_UNSUPPORTED,
                        "%s has %zu entries, above the rank limit of %d", what,
                        lnx_tensor_count(tensor), LNX_MAX_RANK);
    out->count = (int)lnx_tensor_count(tensor);
    for (int i = 0; i < out->count; i++) {
        out->items[i] = lnx_read_item(call, operand, (size_t)i);
        out->known &= !lnx_is_unknown(out->items[i]);
    }
    return LNX_OK;
}

lnx_status lnx_read_number(const lnx_call *call, size_t operand, const char *what, int64_t *out)
{
    const lnx_tensor *tensor = call->in[operand];
    LNX_TRY(lnx_check_family(call, tensor, LNX_INTEGERS));
    LNX_TRY(lnx_check_single(call, tensor, what));
    *out = lnx_read_item(call, operand, 0);
    *out = lnx_is_unknown(*out) ? LNX_UNKNOWN : *out;
    return LNX_OK;
}

bool lnx_contents_known(const lnx_call *call, const lnx_tensor *operand, size_t most)
{
    if (call->scratch) /* Only a run has scratch memory. */
        return true;
    if (!operand->data || !lnx_shape_known(operand) || lnx_tensor_count(operand) > most)
        return false;
    size_t count = lnx_tensor_count(operand);
    for (size_t i = 0; operand->dtype == LNX_INT64 && i < lnx_min(count, LNX_MAX_RANK); i++)
        if (lnx_is_unknown(lnx_get_int(operand, i)))
            return false;
    return true;
}

lnx_status lnx_check_axis(const lnx_call *call, int64_t axis, int rank, int *out)
{
    if (axis < -rank || axis >= rank)
        return lnx_refuse(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return LNX_OK;
}

lnx_status lnx_check_axes(const lnx_call *call, lnx_list *axes, int rank, uint32_t *bits)
{
    *bits = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        LNX_TRY(lnx_check_axis(call, axes->items[i], rank, &axis));
        if (*bits & 1U << axis)
            return lnx_refuse(call, "axis %d is named twice", axis);
        *bits |= 1U << axis;
        axes->items[i] = axis;
    }
    return LNX_OK;
}

lnx_status lnx_check_family(const lnx_call *call, const lnx_tensor *operand, unsigned families)
{
    if (operand && !lnx_dtype_in(operand->dtype, families))
        return lnx_refuse(call, "it cannot take an input of type %s",
                          lnx_dtype_name(operand->dtype));
    return LNX_OK;
}

lnx_status lnx_check_dtype(const lnx_call *call, const lnx_tensor *operand, lnx_dtype dtype)
{
    if (operand && operand->dtype != dtype)
        return lnx_refuse(call, "an input is %s, where the type must be %s", LNX_TYPE(operand),
                          lnx_dtype_name(dtype));
    return LNX_OK;
}

lnx_status lnx_check_single(const lnx_call *call, const lnx_tensor *operand, const char *what)
{
    if (operand && lnx_shape_known(operand) && !lnx_is_single(operand))
        return lnx_refuse(call, "%s must have one element, but is %s", what, LNX_TYPE(operand));
    return LNX_OK;
}

lnx_status lnx_check_fits(const lnx_call *call, const lnx_tensor *operand, const lnx_tensor *target,
                          const char *what)
{
    if (!operand || target->rank < 0)
        return LNX_OK;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t dim = operand->dims[operand->rank - back];
        int64_t wanted = back <= target->rank ? target->dims[target->rank - back] : 1;
        if (dim != 1 && lnx_dims_conflict(dim, wanted))
            return lnx_refuse(call, "%s is %s, which does not broadcast to %s", what,
                              LNX_TYPE(operand), LNX_TYPE(target));
    }
    return LNX_OK;
}

lnx_status lnx_check_dims(const lnx_call *call, const lnx_tensor *operand, const char *what,
                          const int64_t *dims, int rank)
{
    if (!operand)
        return LNX_OK;
    lnx_tensor wanted = {.dtype = operand->dtype, .rank = rank};
    bool differs = lnx_dims_conflict(operand->rank, rank);
    for (int axis = 0; axis < rank; axis++) {
        wanted.dims[axis] = dims[axis] < 0 ? LNX_UNKNOWN : dims[axis];
        differs |= lnx_dims_conflict(lnx_dim(operand, axis), dims[axis]);
    }
    if (differs)
        return lnx_refuse(call, "%s is %s, but must be %s", what, LNX_TYPE(operand),
                          LNX_TYPE(&wanted));
    return LNX_OK;
}

void lnx_set_type(lnx_tensor *result, lnx_dtype dtype, const lnx_tensor *source)
{
    void *data = result->data;
    *result = *source;
    result->dtype = dtype;
    result->data = data;
}

lnx_status lnx_broadcast_into(const lnx_call *call, lnx_tensor *result, const lnx_tensor *operand)
{
    if (result->rank < 0 || operand->rank < 0) {
        result->rank = LNX_ANY_RANK;
        return LNX_OK;
    }
    const lnx_tensor before = *result;
    result->rank = before.rank > operand->rank ? before.rank : operand->rank;
    for (int back = 1; back <= result->rank; back++) {
        int64_t a = back <= before.rank ? before.dims[before.rank - back] : 1;
        int64_t b = back <= operand->rank ? operand->dims[operand->rank - back] : 1;
        int64_t *dim = &result->dims[result->rank - back];
        if (a == 1 || b == 1 || a == b)
            *dim = a == 1 ? b : a;
        else if (lnx_dims_conflict(a, b))
            return lnx_refuse(call, "the shapes of %s and %s do not broadcast", LNX_TYPE(&before),
                              LNX_TYPE(operand));
        else
            *dim = a >= 0 ? a : b >= 0 ? b : LNX_UNKNOWN;
    }
    return LNX_OK;
}

lnx_status lnx_infer_broadcast(const lnx_call *call, lnx_dtype dtype)
{
    lnx_set_type(call->out[0], call->in[0]->dtype, call->in[0]);
    for (size_t i = 1; i < call->input_count; i++)
        LNX_TRY(lnx_broadcast_into(call, call->out[0], call->in[i]));
    call->out[0]->dtype = dtype;
    return LNX_OK;
}

void lnx_start_broadcast(lnx_iterator *iter, const lnx_call *call)
{
    lnx_iter_init(iter, call->out[0]);
    for (size_t i = 0; i < call->input_count; i++)
        lnx_iter_add_broadcast(iter, call->in[i]);
    lnx_iter_start(iter);
}

void lnx_clear_bytes(const lnx_call *call, void *bytes, size_t count)
{
    for (size_t done = 0; done < count && (!done || !lnx_is_cancelled(call->cancel));
         done += LNX_COPIED_AT_ONCE)
        memset((char *)bytes + done, 0, lnx_min(count - done, LNX_COPIED_AT_ONCE));
}

lnx_status lnx_copy_operand(const lnx_call *call)
{
    lnx_copy_run(call, call->out[0], 0, call->in[0], 0, lnx_tensor_count(call->in[0]));
    return LNX_OK;
}

lnx_span lnx_span_of(const lnx_tensor *tensor, int first, int end)
{
    return (lnx_span){.outer = (size_t)lnx_dims_product(tensor, 0, first),
                      .length = (size_t)lnx_dims_product(tensor, first, end),
                      .inner = (size_t)lnx_dims_product(tensor, end, tensor->rank)};
}
