/* The operators that make and take quantized tensors, apart from layers and arithmetic. */
#include <math.h>

#include "base/minifloat.h"
#include "ops/infer.h"

static lnx_status check_blocks(const lnx_call *call, int axis)
{
    const lnx_tensor *x = call->in[0], *scale = call->in[1];
    int64_t block = call->attrs->quant.block;
    bool fits = scale->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++) {
        int64_t dim = x->dims[i];
        fits = dim < 0 || scale->dims[i] == (i == axis ? (dim + block - 1) / block : dim);
    }
    if (!fits)
        return lnx_refuse(call,
                          "the scale is %s, which does not give %s blocks of %d along axis %d",
                          LNX_TYPE(scale), LNX_TYPE(x), (int)block, axis);
    return LNX_OK;
}

static lnx_status check_parameters(const lnx_call *call, lnx_dtype zero_type)
{
    const lnx_tensor *x = call->in[0], *scale = call->in[1], *zero = call->in[2];
    LNX_TRY(lnx_check_family(call, x, LNX_NUMBERS));
    LNX_TRY(lnx_check_family(call, scale, LNX_NUMBERS));
    LNX_TRY(lnx_check_dtype(call, zero, zero_type));
    if (!lnx_shape_known(scale))
        return LNX_OK;
    if (zero && lnx_shape_known(zero) && lnx_tensor_count(zero) != lnx_tensor_count(scale))
        return lnx_refuse(call, "the scale is %s, but the zero point is %s", LNX_TYPE(scale),
                          LNX_TYPE(zero));
    if (lnx_is_single(scale) || x->rank < 0)
        return LNX_OK;
    int axis = 0; /* A vector has only one axis to mean. */
    if (x->rank != 1)
        LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    if (call->attrs->quant.block)
        return check_blocks(call, axis);
    if (scale->rank != 1 || lnx_dims_conflict(scale->dims[0], x->dims[axis]))
        return lnx_refuse(call,
                          "the scale is %s, but needs one entry for each index of axis %d of %s",
                          LNX_TYPE(scale), axis, LNX_TYPE(x));
    return LNX_OK;
}

/* NaN becomes an integer type's lowest value. */
static void quantize_element(const lnx_call *call, size_t index, size_t parameter)
{
    const lnx_tensor *y = call->out[0];
    lnx_dtype precision = call->attrs->quant.precision;
    double x = lnx_round_to(precision, lnx_get_real(call->in[0], index));
    double scale = lnx_round_to(precision, lnx_get_real(call->in[1], parameter));
    double steps = lnx_round_to(precision, call->attrs->quant.multiplies ? x * scale : x / scale);
    double zero = call->in[2] ? lnx_get_real(call->in[2], parameter) : 0;
    if (lnx_dtype_in(y->dtype, LNX_FLOATS)) {
        bool saturate = !call->attrs->quant.no_saturate;
        lnx_set_bits(y, index,
                     lnx_minifloat_encode(y->dtype, zero ? steps + zero : steps, saturate));
    } else {
        double raised = fmax(nearbyint(steps) + zero, (double)lnx_dtype_lowest(y->dtype));
        lnx_set_real(y, index, fmin(raised, (double)lnx_dtype_highest(y->dtype)));
    }
}

/* The same from float32 to bytes, several times as fast. A model from quantization-aware training
 * has float weights, all of which are folded by this. */
static void quantize_float_to_byte(const lnx_call *call, size_t index, size_t parameter)
{
    float x = lnx_get_float32(call->in[0], index), scale = lnx_get_float32(call->in[1], parameter);
    int flip = call->out[0]->dtype == LNX_INT8 ? 128 : 0;
    int zero = (call->in[2] ? ((const uint8_t *)call->in[2]->data)[parameter] : 0) ^ flip;
    float raised = rintf(call->attrs->quant.multiplies ? x * scale : x / scale) + (float)zero;
    int code = raised >= UINT8_MAX ? UINT8_MAX : raised > 0 ? (int)raised : 0;
    ((uint8_t *)call->out[0]->data)[index] = (uint8_t)(code ^ flip);
}

/* The arithmetic is float32, whatever the result's type. */
static void dequantize_element(const lnx_call *call, size_t index, size_t parameter)
{
    bool adds = call->attrs->quant.adds_offset;
    double third = call->in[2] ? lnx_get_real(call->in[2], parameter) : 0;
    float steps = (float)(lnx_get_real(call->in[0], index) - (adds ? 0 : third));
    float y = (float)(steps * lnx_get_real(call->in[1], parameter));
    lnx_set_real(call->out[0], index, adds ? y + (float)third : y);
}

/* Converts each element, given the position of its scale and zero point. */
static lnx_status evaluate_conversion(const lnx_call *call)
{
    void (*convert)(const lnx_call *, size_t, size_t) =
        call->op == &lnx_op_quantize ? quantize_element : dequantize_element;
    const lnx_tensor *x = call->in[0];
    if (lnx_dtype_is_byte(call->out[0]->dtype) && call->attrs->quant.precision == LNX_FLOAT32 &&
        x->dtype == LNX_FLOAT32 && call->in[1]->dtype == LNX_FLOAT32)
        convert = quantize_float_to_byte;
    bool per_tensor = lnx_is_single(call->in[1]);
    int axis = x->rank == 1 ? 0 : lnx_call_axis(call);
    lnx_span span = per_tensor ? lnx_span_of(x, 0, 0) : lnx_span_of(x, axis, axis + 1);
    size_t block = per_tensor ? 0 : (size_t)call->attrs->quant.block, index = 0;
    for (size_t outer = 0; outer < span.outer && lnx_poll(call, 1); outer++) {
        for (size_t along = 0; along < span.length && lnx_poll(call, 1); along++) {
            size_t row = block ? outer * lnx_divide_up(span.length, block) + along / block : 0;
            for (size_t inner = 0; inner < span.inner && lnx_poll(call, 1); inner++)
                convert(call, index++, block ? row * span.inner + inner : along);
        }
    }
    return LNX_OK;
}

static lnx_status infer_quantize(const lnx_call *call)
{
    lnx_dtype to = call->attrs->dtype;
    size_t max_bits = lnx_dtype_in(to, LNX_FLOATS) ? 8 : 32;
    if (!lnx_dtype_in(to, LNX_NUMBERS) || lnx_dtype_bits(to) > max_bits)
        return lnx_refuse(call, "it cannot quantize to %s", lnx_dtype_name(to));
    if (!lnx_dtype_in(call->attrs->quant.precision, LNX_FLOATS))
        return lnx_refuse(call, "it cannot divide in %s",
                          lnx_dtype_name(call->attrs->quant.precision));
    lnx_set_type(call->out[0], to, call->in[0]);
    return check_parameters(call, to);
}

/* (x, scale, [zero]): divides by the scale, or multiplies by it, in the given precision. A scale of
 * one element covers the tensor. A longer one runs along the axis, or, with a block size, has x's
 * shape but for one entry per block along the axis. zero has the scale's size. */
const lnx_op lnx_op_quantize =
    LNX_OP(quantize, LNX_HALF_AS_IS, LNX_LAYOUT_PER_TENSOR, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 2, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_DTYPE_ATTR, LNX_AXIS_ATTR, LNX_INT_ATTR(quant, block, 0, INT32_MAX),
                     LNX_ATTR(DTYPE, quant, precision), LNX_ATTR(FLAG, quant, no_saturate),
                     LNX_ATTR(FLAG, quant, multiplies)),
           .infer = infer_quantize, .evaluate = evaluate_conversion);

static lnx_status infer_dequantize(const lnx_call *call)
{
    if (!lnx_dtype_in(call->attrs->dtype, LNX_FLOATS))
        return lnx_refuse(call, "it cannot dequantize to %s", lnx_dtype_name(call->attrs->dtype));
    lnx_set_type(call->out[0], call->attrs->dtype, call->in[0]);
    return check_parameters(call,
                            call->attrs->quant.adds_offset ? LNX_FLOAT32 : call->in[0]->dtype);
}

/* (x, scale, [zero]), with the shapes that quantize takes. With adds_offset, the third operand is
 * no zero point but a float32 to add last. */
const lnx_op lnx_op_dequantize =
    LNX_OP(dequantize, LNX_HALF_COMPUTES, LNX_LAYOUT_PER_TENSOR, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 2, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_DTYPE_ATTR, LNX_AXIS_ATTR, LNX_INT_ATTR(quant, block, 0, INT32_MAX),
                     LNX_ATTR(FLAG, quant, adds_offset)),
           .infer = infer_dequantize, .evaluate = evaluate_conversion);

static lnx_status infer_choose_qparams(const lnx_call *call)
{
    lnx_set_type(call->out[0], LNX_FLOAT32, &(lnx_tensor){0});
    lnx_set_type(call->out[1], LNX_UINT8, &(lnx_tensor){0});
    return lnx_check_dtype(call, call->in[0], LNX_FLOAT32);
}

void lnx_choose_qparams(float least, float greatest, float *scale, uint8_t *zero)
{
    *scale = greatest == least ? 1 : (greatest - least) / 255;
    *zero = (uint8_t)nearbyintf(fminf(fmaxf(-least / *scale, 0), 255));
}

static lnx_status evaluate_choose_qparams(const lnx_call *call)
{
    float least = 0, greatest = 0;
    for (size_t i = 0, count = lnx_tensor_count(call->in[0]); i < count && lnx_poll(call, 1); i++) {
        least = fminf(least, (float)lnx_get_real(call->in[0], i));
        greatest = fmaxf(greatest, (float)lnx_get_real(call->in[0], i));
    }
    lnx_choose_qparams(least, greatest, call->out[0]->data, call->out[1]->data);
    return LNX_OK;
}

/* (x): the scale and the zero point that fit x and 0 in uint8. */
const lnx_op lnx_op_choose_qparams =
    LNX_OP(choose_qparams, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE,
           LNX_STORABLE, .required = 1, .results = 2, .infer = infer_choose_qparams,
           .evaluate = evaluate_choose_qparams);

static lnx_status infer_lut(const lnx_call *call)
{
    lnx_set_type(call->out[0], LNX_UINT8, call->in[0]);
    if (call->in[1]->dtype != LNX_UINT8 || lnx_tensor_count(call->in[1]) != 256)
        return lnx_refuse(call, "the table is %s", LNX_TYPE(call->in[1]));
    return lnx_check_dtype(call, call->in[0], LNX_UINT8);
}

static lnx_status evaluate_lut(const lnx_call *call)
{
    const uint8_t *x = call->in[0]->data, *table = call->in[1]->data;
    uint8_t *y = call->out[0]->data;
    for (size_t i = 0, count = lnx_tensor_count(call->in[0]); i < count && lnx_poll(call, 1); i++)
        y[i] = table[x[i]];
    return LNX_OK;
}

/* (x, table): table[x], for uint8 and 256 entries. */
const lnx_op lnx_op_lut =
    LNX_OP(lut, LNX_HALF_AS_IS, LNX_LAYOUT_ANY, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1, .infer = infer_lut, .evaluate = evaluate_lut);
