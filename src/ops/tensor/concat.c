/* concat, split and gather, which copy blocks of elements along one axis. */
#include "ops/infer.h"

/* Copies the part's blocks to or from the whole, where they start at offset in each outer row.
 * Returns the offset of the next part. */
static size_t copy_part(const lnx_call *call, const lnx_tensor *whole, const lnx_tensor *part,
                        int axis, size_t offset, bool to_whole)
{
    lnx_span span = lnx_span_of(whole, axis, whole->rank);
    size_t block = (size_t)lnx_dims_product(part, axis, part->rank);
    for (size_t row = 0; block && row < span.outer && lnx_poll(call, block); row++) {
        if (to_whole)
            lnx_copy_run(call, whole, row * span.length + offset, part, row * block, block);
        else
            lnx_copy_run(call, part, row * block, whole, row * span.length + offset, block);
    }
    return offset + block;
}

/* A part of no length may have 0 for any other size, as a loop's stack of no rows does. So a part
 * decides the result's size on an axis only if that size or its length is known to be above 0. */
static bool decides_size(const lnx_tensor *x, int axis, int joined)
{
    return x->rank >= 0 && (x->dims[axis] > 0 || x->dims[joined] > 0);
}

static lnx_status refuse_part(const lnx_call *call, const lnx_tensor *x, int joined)
{
    return lnx_refuse(call, "%s cannot be joined to %s along axis %d", LNX_TYPE(x),
                      LNX_TYPE(call->in[0]), joined);
}

/* Sets the result's size on another axis than the joined one. */
static lnx_status match_sizes(const lnx_call *call, int axis, int joined)
{
    int64_t decided = LNX_UNKNOWN, common = LNX_UNKNOWN;
    bool is_decided = false;
    for (size_t i = 0; i < call->input_count; i++) {
        const lnx_tensor *x = call->in[i];
        int64_t size = x->rank < 0 ? LNX_UNKNOWN : x->dims[axis];
        common = i == 0 || size == common ? size : LNX_UNKNOWN;
        if (!decides_size(x, axis, joined))
            continue;
        if (lnx_dims_conflict(decided, size))
            return refuse_part(call, x, joined);
        if (size >= 0 || decided == LNX_UNKNOWN)
            decided = size;
        is_decided = true;
    }
    call->out[0]->dims[axis] = is_decided ? decided : common;
    return LNX_OK;
}

static lnx_status infer_concat(const lnx_call *call)
{
    lnx_tensor *y = call->out[0];
    y->dtype = call->in[0]->dtype;
    y->rank = LNX_ANY_RANK;
    for (size_t i = 0; i < call->input_count; i++) {
        LNX_TRY(lnx_check_dtype(call, call->in[i], y->dtype));
        if (y->rank < 0)
            lnx_set_unknown_shape(y, call->in[i]->rank);
    }
    if (y->rank < 0)
        return LNX_OK;
    int joined;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, y->rank, &joined));
    for (size_t i = 0; i < call->input_count; i++)
        if (lnx_dims_conflict(call->in[i]->rank, y->rank))
            return refuse_part(call, call->in[i], joined);
    for (int axis = 0; axis < y->rank; axis++)
        if (axis != joined)
            LNX_TRY(match_sizes(call, axis, joined));
    y->dims[joined] = 0;
    for (size_t i = 0; i < call->input_count && y->dims[joined] >= 0; i++) {
        int64_t length = call->in[i]->rank < 0 ? LNX_UNKNOWN : call->in[i]->dims[joined];
        y->dims[joined] = length < 0 ? LNX_UNKNOWN : y->dims[joined] + length;
        LNX_TRY(lnx_tensor_check_size(y, call->error));
    }
    return LNX_OK;
}

static lnx_status evaluate_concat(const lnx_call *call)
{
    for (size_t i = 0, offset = 0; i < call->input_count && lnx_poll(call, 1); i++)
        offset = copy_part(call, call->out[0], call->in[i], lnx_call_axis(call), offset, true);
    return LNX_OK;
}

/* (x...) */
const lnx_op lnx_op_concat =
    LNX_OP(concat, LNX_HALF_MOVES, LNX_LAYOUT_AXIS, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
           .required = 1, .results = 1, .traits = LNX_VARIADIC | LNX_MOVES,
           LNX_ATTRS(LNX_AXIS_ATTR), .infer = infer_concat, .evaluate = evaluate_concat);

static int64_t part_size(const lnx_call *call, int64_t whole, size_t part)
{
    if (call->in[1])
        return lnx_read_item(call, 1, part);
    if (whole < 0)
        return LNX_UNKNOWN;
    int64_t each = (int64_t)lnx_divide_up((size_t)whole, call->output_count);
    return lnx_clamp(whole - each * (int64_t)part, 0, each);
}

static lnx_status infer_split(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *sizes = call->in[1];
    LNX_TRY(lnx_check_family(call, sizes, LNX_INTEGERS));
    if (sizes && lnx_shape_known(sizes) && lnx_tensor_count(sizes) != call->output_count)
        return lnx_refuse(call, "it has %zu outputs, but %zu sizes", call->output_count,
                          lnx_tensor_count(sizes));
    for (size_t i = 0; i < call->output_count; i++)
        lnx_set_type(call->out[i], x->dtype, x);
    if (x->rank < 0)
        return LNX_OK;
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    int64_t left = x->dims[axis];
    bool fits = true;
    for (size_t i = 0; i < call->output_count; i++) {
        int64_t size = call->out[i]->dims[axis] = part_size(call, x->dims[axis], i);
        fits &= lnx_is_unknown(size) || (size >= 0 && (left < 0 || size <= left));
        left = size < 0 || left < 0 ? LNX_UNKNOWN : left - size;
    }
    if (!fits || left > 0)
        return lnx_refuse(call, "the sizes do not add up to axis %d of %s", axis, LNX_TYPE(x));
    return LNX_OK;
}

static lnx_status evaluate_split(const lnx_call *call)
{
    for (size_t i = 0, offset = 0; i < call->output_count && lnx_poll(call, 1); i++)
        offset = copy_part(call, call->in[0], call->out[i], lnx_call_axis(call), offset, false);
    return LNX_OK;
}

/* (x, [sizes]): without sizes the parts are equal, but for the last. */
const lnx_op lnx_op_split =
    LNX_OP(split, LNX_HALF_MOVES, LNX_LAYOUT_AXIS, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .optional = 1, .results = LNX_ANY_RESULTS, LNX_ATTRS(LNX_AXIS_ATTR),
           .shape_operands = LNX_BITS(1), .infer = infer_split, .evaluate = evaluate_split);

static lnx_status infer_gather(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *indices = call->in[1];
    lnx_tensor *y = call->out[0];
    LNX_TRY(lnx_check_family(call, indices, LNX_INTEGERS));
    y->dtype = x->dtype;
    y->rank = LNX_ANY_RANK;
    if (x->rank < 0 || indices->rank < 0)
        return LNX_OK;
    int gathered;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &gathered));
    if (x->rank - 1 + indices->rank > LNX_MAX_RANK)
        return lnx_fail(call->error, LNX_UNSUPPORTED, "rank %d is above the limit of %d",
                        x->rank - 1 + indices->rank, LNX_MAX_RANK);
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis != gathered)
            y->dims[y->rank++] = x->dims[axis];
        for (int i = 0; axis == gathered && i < indices->rank; i++)
            y->dims[y->rank++] = indices->dims[i];
    }
    return LNX_OK;
}

static lnx_status evaluate_gather(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *indices = call->in[1];
    int axis = lnx_call_axis(call);
    lnx_span span = lnx_span_of(x, axis, axis + 1);
    int64_t size = x->dims[axis];
    size_t count = lnx_tensor_count(indices);
    for (size_t outer = 0; outer < span.outer && lnx_poll(call, 1); outer++) {
        for (size_t i = 0; i < count && lnx_poll(call, 1 + span.inner); i++) {
            int64_t index = lnx_get_index(indices, i);
            if (index < -size || index >= size)
                return lnx_refuse(call, "index %" PRId64 " is out of range for axis %d of %s",
                                  index, axis, LNX_TYPE(x));
            size_t row = outer * span.length + (size_t)(index < 0 ? index + size : index);
            lnx_copy_run(call, call->out[0], (outer * count + i) * span.inner, x, row * span.inner,
                         span.inner);
        }
    }
    return LNX_OK;
}

/* (x, indices): as ONNX's Gather. */
const lnx_op lnx_op_gather =
    LNX_OP(gather, LNX_HALF_MOVES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
           .required = 2, .results = 1, .traits = LNX_MOVES, LNX_ATTRS(LNX_AXIS_ATTR),
           .infer = infer_gather, .evaluate = evaluate_gather);
