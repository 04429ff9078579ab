#include "ops/nn/epilogue.h"

#include <math.h>

bool lnx_check_layer(const lnx_node *node)
{
    const lnx_layer_attrs *layer = &node->attrs.layer;
    lnx_dtype dtype = node->attrs.dtype;
    if (layer->transposed_w && node->in[LNX_LAYER_W]->type.rank < 2)
        return false;
    if (lnx_is_integer_layer(node->op) && dtype == LNX_UINT8)
        return lnx_bounds_fit_byte(layer->clamp.low, layer->clamp.high, layer->zero) &&
               !(layer->activation.kind && node->in[LNX_LAYER_TABLE]);
    if (lnx_is_integer_layer(node->op))
        return dtype == LNX_INT32 || dtype == LNX_FLOAT32;
    return dtype == node->in[LNX_LAYER_X]->type.dtype && !node->in[LNX_LAYER_X_ZERO] &&
           (node->op == &lnx_op_lowbit_matmul || !node->in[LNX_LAYER_W_ZERO]);
}

double lnx_layer_multiply_adds(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    int64_t depth =
        lnx_is_convolution(call->op) ? lnx_dims_product(w, 1, w->rank) : x->dims[x->rank - 1];
    return (double)lnx_tensor_count(call->out[0]) * (double)depth;
}

static lnx_status check_per_channel(const lnx_call *call, size_t operand, lnx_dtype dtype)
{
    const lnx_tensor *vector = call->in[operand], *y = call->out[0];
    if (!vector || lnx_is_single(vector))
        return lnx_check_dtype(call, vector, dtype);
    if (lnx_shape_known(vector) && y->rank >= 0 &&
        (y->rank == 0 ||
         lnx_dims_conflict((int64_t)lnx_tensor_count(vector), y->dims[y->rank - 1])))
        return lnx_refuse(call, "%s needs one entry for each output channel", LNX_TYPE(vector));
    return lnx_check_dtype(call, vector, dtype);
}

lnx_status lnx_infer_epilogue(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    const lnx_tensor *residual = call->in[LNX_LAYER_RESIDUAL], *table = call->in[LNX_LAYER_TABLE];
    lnx_tensor *y = call->out[0];
    y->dtype = call->attrs->dtype;
    if (!lnx_is_integer_layer(call->op)) {
        LNX_TRY(lnx_check_family(call, x, LNX_NUMBERS));
        LNX_TRY(call->op == &lnx_op_lowbit_matmul ? lnx_check_family(call, w, LNX_INTEGERS)
                                                  : lnx_check_dtype(call, w, x->dtype));
    } else if (!lnx_dtype_is_byte(x->dtype) || !lnx_dtype_is_byte(w->dtype)) {
        return lnx_refuse(call, "the inputs must be int8 or uint8, but are %s and %s",
                          lnx_dtype_name(x->dtype), lnx_dtype_name(w->dtype));
    }
    LNX_TRY(lnx_check_dtype(call, call->in[LNX_LAYER_X_ZERO], x->dtype));
    LNX_TRY(call->op == &lnx_op_lowbit_matmul
                ? lnx_check_family(call, call->in[LNX_LAYER_W_ZERO], LNX_NUMBERS)
                : lnx_check_dtype(call, call->in[LNX_LAYER_W_ZERO], w->dtype));
    LNX_TRY(lnx_check_fits(call, call->in[LNX_LAYER_X_ZERO], x, "the input's zero point"));
    LNX_TRY(check_per_channel(call, LNX_LAYER_SUM_BIAS, LNX_INT32));
    LNX_TRY(check_per_channel(call, LNX_LAYER_SCALE, LNX_FLOAT32));
    LNX_TRY(check_per_channel(call, LNX_LAYER_BIAS, LNX_FLOAT32));
    LNX_TRY(check_per_channel(call, LNX_LAYER_SLOPES, LNX_FLOAT32));
    LNX_TRY(check_per_channel(call, LNX_LAYER_GAIN, LNX_FLOAT32));
    LNX_TRY(lnx_check_dtype(call, table, LNX_UINT8));
    if (table && (!lnx_shape_known(table) || lnx_tensor_count(table) != 256))
        return lnx_refuse(call, "the table is %s", LNX_TYPE(table));
    if (residual && lnx_shape_known(residual) && lnx_shape_known(y) &&
        !lnx_shapes_equal(residual, y))
        return lnx_refuse(call, "%s cannot be added to %s", LNX_TYPE(residual), LNX_TYPE(y));
    return lnx_check_dtype(call, residual, y->dtype);
}

static void widen(const lnx_call *call, const lnx_tensor *tensor, const lnx_tensor *zero,
                  double *wide)
{
    lnx_iterator iter;
    lnx_iter_init(&iter, tensor);
    lnx_iter_add_broadcast(&iter, zero ? zero : tensor);
    for (lnx_iter_start(&iter); iter.rows_left && lnx_poll(call, 1); lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            size_t at = lnx_iter_at(&iter, 0, i);
            wide[at] = lnx_get_real(tensor, at) -
                       (zero ? lnx_get_real(zero, lnx_iter_at(&iter, 1, i)) : 0);
        }
    }
}

lnx_status lnx_widen_operands(const lnx_call *call, const lnx_tensor *w_zero, const double **x,
                              const double **w)
{
    size_t x_count = lnx_tensor_count(call->in[LNX_LAYER_X]);
    size_t count = x_count + lnx_tensor_count(call->in[LNX_LAYER_W]);
    LNX_TRY(lnx_buffer_reserve(call->scratch, count * sizeof(double), call->error));
    double *wide = (double *)call->scratch->data;
    widen(call, call->in[LNX_LAYER_X], call->in[LNX_LAYER_X_ZERO], wide);
    widen(call, call->in[LNX_LAYER_W], w_zero, wide + x_count);
    *x = wide;
    *w = wide + x_count;
    return LNX_OK;
}

static uint8_t round_to_byte(float value, float low, float high, int32_t zero)
{
    return (uint8_t)((int32_t)nearbyintf(fminf(fmaxf(value, low), high)) + zero);
}

uint8_t lnx_add_quantized(const lnx_qadd *add, uint8_t a, uint8_t b)
{
    float sum = (float)(a - add->a_zero) * add->a_scale + (float)(b - add->b_zero) * add->b_scale;
    return round_to_byte(sum, add->low, add->high, add->zero);
}

/* The entry of a per-channel operand for this element of the result. */
static double channel_value(const lnx_call *call, size_t operand, size_t index, double absent)
{
    const lnx_tensor *vector = call->in[operand];
    return vector ? lnx_get_real(vector, index % lnx_tensor_count(vector)) : absent;
}

static float activate(const lnx_call *call, size_t index, float y)
{
    const lnx_fused_activation *activation = &call->attrs->layer.activation;
    const double slope = channel_value(call, LNX_LAYER_SLOPES, index, activation->alpha);
    return lnx_apply_activation(activation, y, (float)slope);
}

static float finish_float(const lnx_call *call, size_t index, float y)
{
    const lnx_layer_attrs *attrs = &call->attrs->layer;
    const lnx_tensor *residual = call->in[LNX_LAYER_RESIDUAL];
    if (residual && !attrs->residual_last)
        y += lnx_get_float32(residual, index);
    y = activate(call, index, y);
    if (residual && attrs->residual_last)
        y += lnx_get_float32(residual, index);
    if (attrs->clamp.applies) {
        y = y < attrs->clamp.low ? attrs->clamp.low : y;
        y = y > attrs->clamp.high ? attrs->clamp.high : y;
    }
    return y;
}

void lnx_finish_element(const lnx_call *call, size_t index, double sum)
{
    const lnx_layer_attrs *attrs = &call->attrs->layer;
    const lnx_tensor *y = call->out[0], *residual = call->in[LNX_LAYER_RESIDUAL];
    bool is_integer = lnx_is_integer_layer(call->op);
    if (is_integer)
        sum = (int32_t)(uint32_t)(int64_t)(sum + channel_value(call, LNX_LAYER_SUM_BIAS, index, 0));
    if (is_integer ? y->dtype == LNX_INT32 : y->dtype != LNX_FLOAT32) {
        lnx_set_real(y, index, sum);
        return;
    }
    float scaled = (float)sum * (float)channel_value(call, LNX_LAYER_SCALE, index, 1) +
                   (float)channel_value(call, LNX_LAYER_BIAS, index, 0);
    if (y->dtype == LNX_FLOAT32) {
        lnx_set_real(y, index, finish_float(call, index, scaled));
        return;
    }
    if (attrs->activation.kind)
        scaled =
            activate(call, index, scaled) * (float)channel_value(call, LNX_LAYER_GAIN, index, 1);
    uint8_t byte = round_to_byte(scaled, attrs->clamp.low, attrs->clamp.high, attrs->zero);
    const uint8_t term = residual ? (uint8_t)lnx_get_bits(residual, index) : 0;
    if (residual && !attrs->residual_last)
        byte = lnx_add_quantized(&attrs->add, byte, term);
    if (call->in[LNX_LAYER_TABLE])
        byte = (uint8_t)lnx_get_bits(call->in[LNX_LAYER_TABLE], byte);
    if (residual && attrs->residual_last)
        byte = lnx_add_quantized(&attrs->add, byte, term);
    lnx_set_bits(y, index, byte);
}
