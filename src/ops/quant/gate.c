/* The two ends of a quantized gate, such as squeeze-and-excitation: a mean and a product. */
#include "ops/quant/gate.h"

#include <math.h>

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

static lnx_status infer_qmul(const lnx_call *call)
{
    LNX_TRY(lnx_check_dtype(call, call->in[0], LNX_UINT8));
    LNX_TRY(lnx_check_dtype(call, call->in[1], LNX_UINT8));
    return lnx_infer_broadcast(call, LNX_UINT8);
}

static uint8_t multiply_quantized(const lnx_qmul *q, uint8_t a, uint8_t b)
{
    float product = ((float)(a - q->a_zero) * q->a_scale) * ((float)(b - q->b_zero) * q->b_scale);
    float steps = fminf(fmaxf(product / q->scale, (float)-q->zero), (float)(UINT8_MAX - q->zero));
    return (uint8_t)((int32_t)nearbyintf(steps) + q->zero);
}

static lnx_status evaluate_qmul(const lnx_call *call)
{
    const uint8_t *a = call->in[0]->data, *b = call->in[1]->data;
    uint8_t *y = call->out[0]->data;
    lnx_iterator iter;
    for (lnx_start_broadcast(&iter, call); iter.rows_left && lnx_poll(call, 1);
         lnx_iter_next(&iter))
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++)
            y[lnx_iter_at(&iter, 0, i)] = multiply_quantized(
                &call->attrs->qmul, a[lnx_iter_at(&iter, 1, i)], b[lnx_iter_at(&iter, 2, i)]);
    return LNX_OK;
}

/* (a, b): quantize(dequantize(a) * dequantize(b)) for uint8, with each rounding of that form. */
const lnx_op lnx_op_qmul = LNX_OP(
    qmul, LNX_HALF_AS_IS, LNX_LAYOUT_ANY, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE, .required = 2,
    .results = 1, .traits = LNX_ELEMENTWISE,
    LNX_ATTRS(LNX_ATTR(REAL, qmul, a_scale), LNX_ATTR(REAL, qmul, b_scale),
              LNX_ATTR(REAL, qmul, scale), LNX_INT_ATTR(qmul, a_zero, 0, UINT8_MAX),
              LNX_INT_ATTR(qmul, b_zero, 0, UINT8_MAX), LNX_INT_ATTR(qmul, zero, 0, UINT8_MAX)),
    .infer = infer_qmul, .evaluate = evaluate_qmul);
