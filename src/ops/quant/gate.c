/* The mean that starts a quantized gate, such as squeeze-and-excitation. */
#include "ops/quant/gate.h"

#include "ops/infer.h"

static lnx_status infer_qmean(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    if (x->rank < 3)
        return lnx_refuse(call, "it takes rank 3 or more, and not %s", LNX_TYPE(x));
    lnx_set_type(y, LNX_FLOAT32, x);
    y->rank = call->attrs->qmean.keep_dims ? x->rank : 2;
    for (int axis = 1; axis < y->rank; axis++)
        y->dims[axis] = axis == y->rank - 1 ? x->dims[x->rank - 1] : 1;
    return lnx_check_dtype(call, x, LNX_UINT8);
}

static lnx_status evaluate_qmean(const lnx_call *call)
{
    const uint8_t *x = call->in[0]->data;
    lnx_span span = lnx_span_of(call->in[0], 1, call->in[0]->rank - 1);
    for (size_t i = 0; i < span.outer * span.inner && lnx_poll(call, 1); i++) {
        size_t first = i / span.inner * span.length * span.inner + i % span.inner;
        uint64_t sum = 0;
        for (size_t row = 0; row < span.length && lnx_poll(call, 1); row++)
            sum += x[first + row * span.inner];
        lnx_set_real(call->out[0], i, lnx_dequantize_mean(call->attrs, sum, span.length));
    }
    return LNX_OK;
}

/* (x): the float32 mean of (x - zero) * scale over all axes but the first and the last, for uint8.
 * The bytes are summed exactly. */
const lnx_op lnx_op_qmean =
    LNX_OP(qmean, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
           .required = 1, .results = 1,
           LNX_ATTRS(LNX_ATTR(REAL, qmean, scale), LNX_INT_ATTR(qmean, zero, 0, UINT8_MAX),
                     LNX_ATTR(FLAG, qmean, keep_dims)),
           .infer = infer_qmean, .evaluate = evaluate_qmean);
