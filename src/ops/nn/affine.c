/* affine, which is what remains of a normalization that no layer absorbs. */
#include <math.h>

#include "ops/infer.h"

enum { X, SCALE, BIAS };

static lnx_status infer_affine(const lnx_call *call)
{
    lnx_set_type(call->out[0], call->attrs->affine.quantizes ? LNX_UINT8 : LNX_FLOAT32,
                 call->in[X]);
    for (int i = X; i <= BIAS; i++)
        LNX_TRY(lnx_check_dtype(call, call->in[i], LNX_FLOAT32));
    LNX_TRY(lnx_check_fits(call, call->in[SCALE], call->in[X], "the scale"));
    return lnx_check_fits(call, call->in[BIAS], call->in[X], "the bias");
}

static lnx_status evaluate_affine(const lnx_call *call)
{
    lnx_bounds bounds = call->attrs->affine.clamp;
    lnx_iterator iter;
    lnx_start_broadcast(&iter, call);
    for (; iter.rows_left && lnx_poll(call, 1); lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            float in[BIAS + 1];
            for (int k = X; k <= BIAS; k++)
                in[k] = lnx_get_float32(call->in[k], lnx_iter_at(&iter, k + 1, i));
            float y = in[X] * in[SCALE] + in[BIAS];
            y = bounds.applies && y < bounds.low ? bounds.low : y;
            y = bounds.applies && y > bounds.high ? bounds.high : y;
            if (call->attrs->affine.quantizes)
                y = fminf(fmaxf(nearbyintf(y) + (float)call->attrs->affine.zero, 0), UINT8_MAX);
            lnx_set_real(call->out[0], lnx_iter_at(&iter, 0, i), y);
        }
    }
    return LNX_OK;
}

/* (x, scale, bias): clamp(x * scale + bias), where the product and the sum each round to float32.
 * The scale and the bias broadcast to x. With quantizes, that is rounded to uint8 with a step of 1.
 */
const lnx_op lnx_op_affine =
    LNX_OP(affine, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .results = 1,
           LNX_ATTRS(LNX_ATTR(BOUNDS, affine, clamp), LNX_ATTR(FLAG, affine, quantizes),
                     LNX_INT_ATTR(affine, zero, 0, UINT8_MAX)),
           .infer = infer_affine, .evaluate = evaluate_affine);
