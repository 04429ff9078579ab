/* Conversions between real and quantized values. */
#include "import/rule.h"

static lnx_dtype or_else(lnx_dtype dtype, lnx_dtype fallback)
{
    return dtype == LNX_UNDEFINED ? fallback : dtype;
}

static lnx_attrs read_granularity(lnx_node_context *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"),
                       .quant.block = lnx_attr_int32(n, "block_size")};
    if (attrs.quant.block < 0)
        lnx_invalid(n->b, "block_size is negative");
    return attrs;
}

/* The arithmetic is in the scale's type, or in float32 if that is an integer or has only 8 bits. */
static lnx_dtype working_type(const lnx_value *scale)
{
    lnx_dtype dtype = scale->type.dtype;
    return lnx_dtype_in(dtype, LNX_FLOATS) && lnx_dtype_bits(dtype) > 8 ? dtype : LNX_FLOAT32;
}

static void lower_quantize_linear(lnx_builder *b, lnx_node_context *n)
{
    const lnx_value *zero = n->in[2];
    lnx_attrs attrs = read_granularity(n);
    attrs.dtype = or_else(lnx_attr_dtype(n, "output_dtype"), zero ? zero->type.dtype : LNX_UINT8);
    attrs.quant.precision = or_else(lnx_attr_dtype(n, "precision"), working_type(n->in[1]));
    attrs.quant.no_saturate = !lnx_attr_flag(n, "saturate");
    n->out[0] = lnx_emit(b, &lnx_op_quantize, &attrs, n->in, 3);
}

static void lower_dequantize_linear(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = read_granularity(n);
    attrs.dtype = or_else(lnx_attr_dtype(n, "output_dtype"), working_type(n->in[1]));
    n->out[0] = lnx_emit(b, &lnx_op_dequantize, &attrs, n->in, 3);
}

static void lower_dynamic_quantize_linear(lnx_builder *b, lnx_node_context *n)
{
    lnx_emit_all(b, &lnx_op_choose_qparams, NULL, n->in, 1, n->out + 1, 2);
    n->out[0] = lnx_quantize_linear(b, n->in[0], n->out[1], n->out[2]);
}

const lnx_rule lnx_quantize_rules[] = {
    LNX_RULE("DequantizeLinear", 10, LNX_LATEST, {2, 3}, {1, 1},
             "axis:i=1 block_size:i=0 output_dtype:i=0", lower_dequantize_linear),
    LNX_RULE("DynamicQuantizeLinear", 11, LNX_LATEST, {1, 1}, {3, 3}, "",
             lower_dynamic_quantize_linear),
    LNX_RULE("QuantizeLinear", 10, LNX_LATEST, {2, 3}, {1, 1},
             "axis:i=1 block_size:i=0 output_dtype:i=0 precision:i=0 saturate:i=1",
             lower_quantize_linear),
    {0},
};
