/* The FP8 pair of NVIDIA's Model Optimizer. The file declares the codes as uint8, but they are
 * float8e4m3fn. */
#include "rules/expansion.h"

enum { FLOAT8_OPSET = 19 };

static lnx_term *apply_standard(lnx_node_context *n, const char *op, lnx_term *x)
{
    n->applied_opset = FLOAT8_OPSET;
    lnx_term *scale = FLOAT32(n->arguments[1]);
    lnx_term *zero = APPLY("Expand", FLOAT(0), APPLY("Shape", scale));
    zero = lnx_apply_cast(n, zero, LNX_FLOAT8_E4M3FN);
    return APPLY_ALONG(op, lnx_attr_int(n, "axis"), x, scale, zero);
}

static void expand_quantize(lnx_node_context *n)
{
    n->results[0] = apply_standard(n, "QuantizeLinear", FLOAT32(n->arguments[0]));
}

static void expand_dequantize(lnx_node_context *n)
{
    lnx_term *codes = n->arguments[0];
    lnx_tensor type = *lnx_term_type(codes);
    if (type.dtype == LNX_UINT8 && lnx_is_constant(codes->value)) {
        type.dtype = LNX_FLOAT8_E4M3FN;
        codes = lnx_term_view(n, &type, codes);
    }
    if (type.dtype != LNX_FLOAT8_E4M3FN)
        lnx_unsupported(n->b,
                        "its input is %s, but must be float8e4m3fn, or a constant of its bytes",
                        LNX_TYPE(&type));
    lnx_term *y = apply_standard(n, "DequantizeLinear", codes);
    n->results[0] = lnx_apply_precision(n, y, lnx_term_dtype(n->arguments[1]));
}

const lnx_rule lnx_tensorrt_fp8_rules[] = {
    LNX_VENDOR_RULE("TRT_FP8DequantizeLinear", {2, 2}, {1, 1}, "axis:i=1",
                    .expand = expand_dequantize),
    LNX_VENDOR_RULE("TRT_FP8QuantizeLinear", {2, 2}, {1, 1}, "axis:i=1", .expand = expand_quantize),
    {0},
};
