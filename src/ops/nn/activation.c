#include "ops/nn/activation.h"

#include <math.h>

#include "base/elementary.h"

static float sigmoid(float x)
{
    return (float)(1 / (1 + lnx_exp(-x)));
}

static float clamp(float x, float low, float high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static float ramp(const lnx_fused_activation *a, float x)
{
    return clamp(x * a->alpha + a->beta, 0, a->high) * a->gamma;
}

static float elu(const lnx_fused_activation *a, float x)
{
    float tail = (float)lnx_expm1(clamp(x, -INFINITY, 0) * a->beta);
    return (clamp(x, 0, INFINITY) + tail * a->alpha) * a->gamma;
}

static float mish(float x)
{
    float e = (float)lnx_exp(clamp(x, -INFINITY, LNX_MISH_LIMIT)), p = e * (e + 2);
    return x * (p / (p + 2));
}

float lnx_apply_activation(const lnx_fused_activation *activation, float x, float slope)
{
    switch ((lnx_fused_kind)activation->kind) {
    case LNX_FUSED_IDENTITY:
        break;
    case LNX_FUSED_GELU:
        return (float)(0.5 * x * lnx_erfc(-x * (LNX_SQRT2 / 2)));
    case LNX_FUSED_TANH_GELU:
        return x * sigmoid(x * (x * x * activation->beta + activation->alpha));
    case LNX_FUSED_SIGMOID:
        return sigmoid(x);
    case LNX_FUSED_TANH:
        return (float)lnx_tanh(x);
    case LNX_FUSED_SWISH:
        return x * sigmoid(x * activation->alpha);
    case LNX_FUSED_HARD_SIGMOID:
        return ramp(activation, x);
    case LNX_FUSED_HARD_SWISH:
        return x * ramp(activation, x);
    case LNX_FUSED_PRELU:
        return x < 0 ? x * slope : x;
    case LNX_FUSED_CLAMP:
        return clamp(x, activation->beta, activation->high);
    case LNX_FUSED_ELU:
        return elu(activation, x);
    case LNX_FUSED_MISH:
        return mish(x);
    case LNX_FUSED_SOFTPLUS:
        return (float)(clamp(x, 0, INFINITY) + lnx_log1p(lnx_exp(-fabsf(x))));
    }
    return x;
}

static lnx_status infer_activate(const lnx_call *call)
{
    lnx_set_type(call->out[0], LNX_FLOAT32, call->in[0]);
    LNX_TRY(lnx_check_dtype(call, call->in[0], LNX_FLOAT32));
    LNX_TRY(lnx_check_dtype(call, call->in[1], LNX_FLOAT32));
    return lnx_check_fits(call, call->in[1], call->in[0], "the slope");
}

static lnx_status evaluate_activate(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *slopes = call->in[1];
    const lnx_fused_activation *activation = &call->attrs->activate;
    lnx_iterator iter;
    lnx_iter_init(&iter, x);
    lnx_iter_add_broadcast(&iter, slopes ? slopes : x);
    for (lnx_iter_start(&iter); iter.rows_left && lnx_poll(call, 1); lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            size_t at = lnx_iter_at(&iter, 0, i);
            float slope =
                slopes ? lnx_get_float32(slopes, lnx_iter_at(&iter, 1, i)) : activation->alpha;
            lnx_set_real(call->out[0], at,
                         lnx_apply_activation(activation, lnx_get_float32(x, at), slope));
        }
    }
    return LNX_OK;
}

/* (x, [slopes]): an activation of ir/activation.h, on float32. The slopes broadcast to x. */
const lnx_op lnx_op_activate =
    LNX_OP(activate, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .optional = 1, .results = 1, LNX_ATTRS(LNX_ACTIVATION_ATTRS(activate)),
           .infer = infer_activate, .evaluate = evaluate_activate);
