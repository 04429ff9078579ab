/* qadd and qmul, which combine two tensors of quantized bytes. */
#include <math.h>

#include "ops/infer.h"
#include "ops/nn/epilogue.h"

static lnx_status infer_pair(const lnx_call *call)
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

static uint8_t combine(const lnx_call *call, uint8_t a, uint8_t b)
{
    return call->op == &lnx_op_qadd ? lnx_add_quantized(&call->attrs->qadd, a, b)
                                    : multiply_quantized(&call->attrs->qmul, a, b);
}

static lnx_status evaluate_pair(const lnx_call *call)
{
    const uint8_t *a = call->in[0]->data, *b = call->in[1]->data;
    uint8_t *y = call->out[0]->data;
    lnx_iterator iter;
    for (lnx_start_broadcast(&iter, call); iter.rows_left && lnx_poll(call, 1);
         lnx_iter_next(&iter))
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++)
            y[lnx_iter_at(&iter, 0, i)] =
                combine(call, a[lnx_iter_at(&iter, 1, i)], b[lnx_iter_at(&iter, 2, i)]);
    return LNX_OK;
}

/* (a, b): the quantized sum that lnx_qadd defines. */
const lnx_op lnx_op_qadd = LNX_OP(
    qadd, LNX_HALF_AS_IS, LNX_LAYOUT_ANY, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE, .required = 2,
    .results = 1, .traits = LNX_ELEMENTWISE, LNX_ATTRS(LNX_SPEC("add", qadd, LNX_SPEC_QADD)),
    .infer = infer_pair, .evaluate = evaluate_pair);

/* (a, b): quantize(dequantize(a) * dequantize(b)) for uint8, with each rounding of that form. */
const lnx_op lnx_op_qmul = LNX_OP(
    qmul, LNX_HALF_AS_IS, LNX_LAYOUT_ANY, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE, .required = 2,
    .results = 1, .traits = LNX_ELEMENTWISE,
    LNX_ATTRS(LNX_ATTR(REAL, qmul, a_scale), LNX_ATTR(REAL, qmul, b_scale),
              LNX_ATTR(REAL, qmul, scale), LNX_INT_ATTR(qmul, a_zero, 0, UINT8_MAX),
              LNX_INT_ATTR(qmul, b_zero, 0, UINT8_MAX), LNX_INT_ATTR(qmul, zero, 0, UINT8_MAX)),
    .infer = infer_pair, .evaluate = evaluate_pair);
