#include "ops/tensor/strided.h"

static int source_axis(const lnx_call *call, int axis)
{
    return call->attrs->transpose.rank ? call->attrs->transpose.perm[axis]
                                       : call->in[0]->rank - 1 - axis;
}

static lnx_status infer_transpose(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    int rank = call->attrs->transpose.rank ? call->attrs->transpose.rank : x->rank;
    if (lnx_dims_conflict(x->rank, rank))
        return lnx_refuse(call, "the input is %s, but needs rank %d", LNX_TYPE(x), rank);
    y->dtype = x->dtype;
    lnx_set_unknown_shape(y, rank);
    for (int axis = 0; axis < x->rank; axis++)
        y->dims[axis] = x->dims[source_axis(call, axis)];
    return LNX_OK;
}

static lnx_status infer_broadcast(const lnx_call *call)
{
    lnx_list shape;
    LNX_TRY(lnx_read_list(call, 1, "the shape", &shape));
    lnx_tensor target = {.dtype = call->in[0]->dtype, .rank = shape.count};
    for (int i = 0; i < shape.count; i++) {
        target.dims[i] = shape.items[i];
        if (target.dims[i] < 0 && !lnx_is_unknown(target.dims[i]))
            return lnx_refuse(call, "the shape has the negative dimension %" PRId64,
                              target.dims[i]);
    }
    lnx_set_type(call->out[0], call->in[0]->dtype, call->in[0]);
    return lnx_broadcast_into(call, call->out[0], &target);
}

typedef struct slice_plan {
    int64_t start[LNX_MAX_RANK], step[LNX_MAX_RANK];
} slice_plan;

/* Clamps *start to the axis, and gives the number of elements taken. */
static int64_t slice_axis(int64_t size, int64_t *start, int64_t end, int64_t step)
{
    if (lnx_is_unknown(*start) || lnx_is_unknown(end) || lnx_is_unknown(step))
        return LNX_UNKNOWN;
    if (size < 0)
        return *start == 0 && end >= LNX_MAX_ELEMENTS && step == 1 ? size : LNX_UNKNOWN;
    if (size == 0)
        return *start = 0;
    int64_t last = step > 0 ? size : size - 1;
    *start = lnx_clamp(*start < 0 ? *start + size : *start, 0, last);
    end = lnx_clamp(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
    int64_t distance = step > 0 ? end - *start : *start - end;
    return distance <= 0 ? 0 : 1 + (distance - 1) / (step > 0 ? step : -step);
}

/* Sets y's shape, and where each axis starts. */
static lnx_status plan_slice(const lnx_call *call, lnx_tensor *y, slice_plan *plan)
{
    const lnx_tensor *x = call->in[0];
    lnx_list starts, ends, axes, steps;
    LNX_TRY(lnx_read_list(call, 1, "starts", &starts));
    LNX_TRY(lnx_read_list(call, 2, "ends", &ends));
    LNX_TRY(lnx_read_list(call, 3, "axes", &axes));
    LNX_TRY(lnx_read_list(call, 4, "steps", &steps));
    for (; !call->in[3] && axes.count < starts.count; axes.count++)
        axes.items[axes.count] = axes.count;
    while (!call->in[4] && steps.count < starts.count)
        steps.items[steps.count++] = 1;
    lnx_set_type(y, x->dtype, x);
    if (x->rank < 0 || starts.count < 0 || ends.count < 0 || steps.count < 0 || !axes.known) {
        lnx_set_unknown_shape(y, x->rank);
        return LNX_OK;
    }
    if (ends.count != starts.count || axes.count != starts.count || steps.count != starts.count)
        return lnx_refuse(call, "starts, ends, axes and steps differ in length");
    uint32_t bits;
    LNX_TRY(lnx_check_axes(call, &axes, x->rank, &bits));
    for (int axis = 0; axis < x->rank; axis++) {
        plan->start[axis] = 0;
        plan->step[axis] = 1;
    }
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i], step = steps.items[i];
        if (step == 0)
            return lnx_refuse(call, "a step is 0");
        plan->start[axis] = starts.items[i];
        y->dims[axis] = slice_axis(x->dims[axis], &plan->start[axis], ends.items[i],
                                   step == INT64_MIN ? -INT64_MAX : step);
        plan->step[axis] = y->dims[axis] > 1 ? step : 1;
    }
    return LNX_OK;
}

static lnx_status infer_slice(const lnx_call *call)
{
    slice_plan plan;
    return plan_slice(call, call->out[0], &plan);
}

void lnx_init_strided(lnx_iterator *iter, const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    int64_t dense[LNX_MAX_RANK], strides[LNX_MAX_RANK], origin = 0;
    lnx_tensor_strides(x, dense);
    lnx_iter_init(iter, call->out[0]);
    if (call->op == &lnx_op_broadcast) {
        lnx_iter_add_broadcast(iter, x);
    } else if (call->op == &lnx_op_transpose) {
        for (int axis = 0; axis < x->rank; axis++)
            strides[axis] = dense[source_axis(call, axis)];
        lnx_iter_add(iter, 0, strides);
    } else {
        slice_plan plan = {0};
        plan_slice(call, &(lnx_tensor){0}, &plan);
        for (int axis = 0; axis < x->rank; axis++) {
            origin += plan.start[axis] * dense[axis];
            strides[axis] = plan.step[axis] * dense[axis];
        }
        lnx_iter_add(iter, origin, strides);
    }
}

static lnx_status evaluate_strided(const lnx_call *call)
{
    lnx_iterator iter;
    lnx_init_strided(&iter, call);
    lnx_iter_start(&iter);
    lnx_iter_copy(&iter, call->out[0], call->in[0], call->cancel);
    return LNX_OK;
}

const lnx_op lnx_op_transpose =
    LNX_OP(transpose, LNX_HALF_MOVES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .traits = LNX_MOVES,
           LNX_ATTRS(LNX_SPEC("perm", transpose, LNX_SPEC_PERMUTATION)), .infer = infer_transpose,
           .evaluate = evaluate_strided);

/* (x, shape): each broadcasts to the other, as in ONNX's Expand. */
const lnx_op lnx_op_broadcast =
    LNX_OP(broadcast, LNX_HALF_MOVES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1, .traits = LNX_MOVES, .shape_operands = LNX_BITS(1),
           .infer = infer_broadcast, .evaluate = evaluate_strided);

/* (x, starts, ends, [axes], [steps]): as ONNX's Slice. */
const lnx_op lnx_op_slice =
    LNX_OP(slice, LNX_HALF_MOVES, LNX_LAYOUT_AXES, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .optional = 2, .results = 1, .traits = LNX_MOVES,
           .shape_operands = LNX_BITS(1, 2, 3, 4), .axes_operand = 3, .infer = infer_slice,
           .evaluate = evaluate_strided);
