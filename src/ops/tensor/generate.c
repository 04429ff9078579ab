/* shape and range, which make lists of numbers. */
#include <math.h>

#include "ops/infer.h"

static lnx_status infer_shape(const lnx_call *call)
{
    lnx_tensor *y = call->out[0];
    y->dtype = LNX_INT64;
    y->rank = 1;
    y->dims[0] = call->in[0]->rank < 0 ? LNX_UNKNOWN : call->in[0]->rank;
    return LNX_OK;
}

static lnx_status evaluate_shape(const lnx_call *call)
{
    for (int axis = 0; axis < call->in[0]->rank; axis++)
        lnx_set_int(call->out[0], (size_t)axis, call->in[0]->dims[axis]);
    return LNX_OK;
}

/* (x): the dimensions of x, as int64. */
const lnx_op lnx_op_shape =
    LNX_OP(shape, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .traits = LNX_READS_SHAPE, .infer = infer_shape,
           .evaluate = evaluate_shape);

/* The length is a double, so that a count beyond any limit does not wrap. A narrower float's
 * quotient could be rounded down to a whole number, and lose the last element. */
static double range_length(const lnx_tensor *const *in)
{
    if (lnx_dtype_in(in[0]->dtype, LNX_FLOATS))
        return ceil((lnx_get_real(in[1], 0) - lnx_get_real(in[0], 0)) / lnx_get_real(in[2], 0));
    int64_t start = lnx_get_int(in[0], 0), limit = lnx_get_int(in[1], 0);
    int64_t delta = lnx_get_int(in[2], 0);
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t distance = (uint64_t)limit - (uint64_t)start;
    return (double)(delta > 0 ? lnx_divide_up(distance, (uint64_t)delta)
                              : lnx_divide_up(-distance, -(uint64_t)delta));
}

static lnx_status infer_range(const lnx_call *call)
{
    lnx_tensor *y = call->out[0];
    y->dtype = call->in[0]->dtype;
    lnx_set_unknown_shape(y, 1);
    bool known = true;
    for (size_t i = 0; i < call->input_count; i++) {
        const lnx_tensor *bound = call->in[i];
        LNX_TRY(lnx_check_family(call, bound, LNX_FLOATS | LNX_SIGNED));
        LNX_TRY(lnx_check_dtype(call, bound, y->dtype));
        LNX_TRY(lnx_check_single(call, bound, "each input"));
        known &= lnx_contents_known(call, bound, 1);
    }
    if (!known)
        return LNX_OK;
    if (lnx_get_real(call->in[2], 0) == 0)
        return lnx_refuse(call, "delta is 0");
    double length = range_length(call->in);
    if (isnan(length))
        return lnx_refuse(call, "the number of elements, (limit - start) / delta, is NaN");
    y->dims[0] = (int64_t)fmin(fmax(length, 0), 2.0 * LNX_MAX_ELEMENTS);
    return LNX_OK;
}

/* Sets the elements from first up to end. The common types have loops of their own. */
static void fill_range(const lnx_call *call, size_t first, size_t end)
{
    const lnx_tensor *y = call->out[0];
    if (lnx_dtype_in(y->dtype, LNX_FLOATS)) {
        const double start = lnx_get_real(call->in[0], 0), step = lnx_get_real(call->in[2], 0);
        if (y->dtype == LNX_FLOAT32)
            for (size_t i = first; i < end; i++)
                ((float *)y->data)[i] = (float)(start + (double)(int64_t)i * step);
        else
            for (size_t i = first; i < end; i++)
                lnx_set_real(y, i, start + (double)i * step);
        return;
    }
    const uint64_t start = lnx_get_bits(call->in[0], 0), step = lnx_get_bits(call->in[2], 0);
    if (y->dtype == LNX_INT64)
        for (size_t i = first; i < end; i++)
            ((uint64_t *)y->data)[i] = start + i * step;
    else if (y->dtype == LNX_INT32)
        for (size_t i = first; i < end; i++)
            ((uint32_t *)y->data)[i] = (uint32_t)(start + i * step);
    else
        for (size_t i = first; i < end; i++)
            lnx_set_bits(y, i, start + i * step);
}

static lnx_status evaluate_range(const lnx_call *call)
{
    for (size_t i = 0, all = lnx_tensor_count(call->out[0]), count; i < all; i += count) {
        count = lnx_min(all - i, LNX_POLL_INTERVAL);
        if (!lnx_poll(call, count))
            break;
        fill_range(call, i, i + count);
    }
    return LNX_OK;
}

/* (start, limit, delta): as ONNX's Range. */
const lnx_op lnx_op_range =
    LNX_OP(range, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .results = 1, .shape_operands = LNX_BITS(0, 1, 2), .infer = infer_range,
           .evaluate = evaluate_range);
