/* require_shape and require_range refuse what a rule's other operators would let pass. */
#include <math.h>

#include "ops/infer.h"

static const char *const subjects[] = {LNX_SUBJECTS(LNX_KIND_NAME)};

static lnx_status infer_shape(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    lnx_list shape;
    LNX_TRY(lnx_read_list(call, 1, "the shape", &shape));
    lnx_set_type(y, x->dtype, x);
    if (shape.count < 0)
        return LNX_OK;
    if (x->rank < 0)
        lnx_set_unknown_shape(y, shape.count);
    LNX_TRY(
        lnx_check_dims(call, x, subjects[call->attrs->require.subject], shape.items, shape.count));
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.items[axis] >= 0)
            y->dims[axis] = shape.items[axis];
    return LNX_OK;
}

/* (x, shape): gives x if it has that shape, where a negative size admits any. */
const lnx_op lnx_op_require_shape =
    LNX_OP(require_shape, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 2, .results = 1, .traits = LNX_VIEW,
           LNX_ATTRS(LNX_CHOICE_ATTR(require, subject, LNX_SUBJECTS(LNX_KIND_NAME))),
           .shape_operands = LNX_BITS(1), .infer = infer_shape, .evaluate = lnx_copy_operand);

static lnx_status infer_range(const lnx_call *call)
{
    lnx_set_type(call->out[0], call->in[0]->dtype, call->in[0]);
    LNX_TRY(lnx_check_family(call, call->in[0], LNX_NUMBERS));
    LNX_TRY(lnx_check_family(call, call->in[1], LNX_NUMBERS));
    return lnx_check_single(call, call->in[1], "the bound");
}

/* Counts the first int64 elements that are surely in the range, without converting them. */
static size_t count_in_range(const lnx_call *call, double least, double end)
{
    enum { BATCH = 1024 }; /* The elements between polls: a round figure. */
    const lnx_tensor *x = call->in[0];
    if (x->dtype != LNX_INT64 || !(fabs(least) < 0x1p52 && ceil(least) < end))
        return 0;
    const uint64_t first = (uint64_t)(int64_t)ceil(least);
    const uint64_t span = (uint64_t)(int64_t)fmin(end, 0x1p52) - first;
    const char *data = x->data;
    size_t i = 0;
    for (const size_t count = lnx_tensor_count(x); i < count && lnx_poll(call, BATCH);) {
        for (const size_t last = lnx_min(i + BATCH, count); i < last; i++) {
            uint64_t value;
            memcpy(&value, data + i * sizeof value, sizeof value);
            if (value - first >= span)
                return i;
        }
    }
    return i;
}

static lnx_status evaluate_range(const lnx_call *call)
{
    double least = call->attrs->require.min,
           end = call->in[1] ? lnx_get_real(call->in[1], 0) : INFINITY;
    const lnx_tensor *x = call->in[0];
    for (size_t i = count_in_range(call, least, end), count = lnx_tensor_count(x);
         i < count && lnx_cancel_poll_at(call->cancel, i); i++) {
        double value = lnx_get_real(x, i);
        if (!(value >= least && value < end))
            return lnx_refuse(call, "%s is %.15g, but must be %s %.15g",
                              subjects[call->attrs->require.subject], value,
                              value >= least ? "below" : "at least", value >= least ? end : least);
    }
    return lnx_copy_operand(call);
}

/* (x, [end]): gives x if min <= x < end. */
const lnx_op lnx_op_require_range =
    LNX_OP(require_range, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 1, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_CHOICE_ATTR(require, subject, LNX_SUBJECTS(LNX_KIND_NAME)),
                     LNX_ATTR(REAL, require, min)),
           .infer = infer_range, .evaluate = evaluate_range);
