/* CANN's conversions between floats and integers. An offset is added before rounding, and is added
 * again on the way back to floats. */
#include "rules/cann/operands.h"
#include "rules/rounding.h"

enum { X, SCALE, OFFSET };

/* Returns an input shaped to broadcast along that axis of x, or NULL if it is absent. */
static lnx_term *along(lnx_node_context *n, size_t input, int64_t axis)
{
    lnx_term *parameter = input == SCALE ? lnx_term_parameter(n, input) : lnx_cann_floats(n, input);
    return parameter ? lnx_term_along_axis(n, parameter, n->arguments[X], axis) : NULL;
}

static void quantize_along(lnx_node_context *n, const char *op, int64_t axis, lnx_dtype dtype)
{
    lnx_term *y = APPLY(op, FLOAT32(n->arguments[X]), along(n, SCALE, axis));
    n->results[0] = lnx_apply_saturation(n, lnx_apply_offset(n, y, along(n, OFFSET, axis)), dtype);
}

static void expand_quantize(lnx_node_context *n)
{
    lnx_dtype dtype = lnx_cann_type(n, "dtype", "int8 uint8 int32");
    int64_t axis = lnx_attr_int(n, "axis");
    if (lnx_attr_int(n, "div_mode"))
        quantize_along(n, "Div", axis, dtype);
    else
        quantize_along(n, "Mul", axis == -2 ? -2 : -1, dtype);
}

static void expand_ascend_quant(lnx_node_context *n)
{
    quantize_along(n, "Mul", lnx_attr_int(n, "axis"), lnx_cann_type(n, "dst_type", "int8"));
}

static void expand_anti_quant(lnx_node_context *n)
{
    lnx_cann_require_int8(n, X);
    lnx_cann_type(n, "src_dtype", "int8");
    lnx_term *y = lnx_apply_offset(n, FLOAT32(n->arguments[X]), along(n, OFFSET, -1));
    y = APPLY("Mul", y, along(n, SCALE, -1));
    n->results[0] =
        lnx_apply_precision(n, y, lnx_cann_type(n, "dst_dtype", "float16 bfloat16 float32"));
}

/* Returns x times the scale's row for each group of x's rows. Group g ends before row ends[g], and
 * the last one takes all that is left. */
static lnx_term *scale_groups(lnx_node_context *n, lnx_term *x, lnx_term *scale, lnx_term *ends)
{
    lnx_term *outer = lnx_term_sizes(n, x, 0, -1);
    const lnx_onnx_attribute *drops = LNX_WITH(LNX_INT("keepdims", 0));
    lnx_term *rows = lnx_term_iota(n, LNX_APPLY(n, "ReduceProd", drops, outer));
    ends = lnx_term_with_shape(n, LNX_THE_LENGTHS, ends, lnx_term_sizes(n, scale, 0, -1));
    ends = lnx_apply_slice(n, lnx_apply_cast(n, ends, LNX_INT64), 0, 0, -1);
    lnx_term *has_ended = APPLY("LessOrEqual", ends, RESHAPE(rows, outer, INTS(1)));
    lnx_term *groups =
        LNX_APPLY(n, "ReduceSum", drops, lnx_apply_cast(n, has_ended, LNX_INT64), INTS(-1));
    return APPLY("Mul", x, APPLY("Gather", scale, groups));
}

static void expand_group_quant(lnx_node_context *n)
{
    enum { ENDS = SCALE + 1, GROUP_OFFSET };
    lnx_term **in = n->arguments;
    lnx_term *y = scale_groups(n, FLOAT32(in[X]), FLOAT32(in[SCALE]), in[ENDS]);
    y = lnx_apply_offset(n, y, lnx_cann_floats(n, GROUP_OFFSET));
    n->results[0] = lnx_apply_saturation(n, y, lnx_cann_type(n, "dst_type", "int8"));
}

static lnx_term *reduce_rows(lnx_node_context *n, const char *op, lnx_term *x)
{
    return LNX_APPLY(n, op, LNX_WITH(LNX_INT_LIST("axes", &(int64_t){-1}, 1)), x);
}

enum { ASYMMETRIC = 1 };

/* A row whose scale is 0 is divided by 1 and has the offset 0, so a row of zeros gives zeros. */
static void expand_dynamic_quant(lnx_node_context *n)
{
    enum { SMOOTH = X + 1, ENDS };
    lnx_term *x = FLOAT32(n->arguments[X]), *smooth = lnx_cann_floats(n, SMOOTH);
    lnx_term *ends = lnx_cann_optional(n, ENDS), *offset = NULL;
    const bool is_asymmetric = n->rule->variant == ASYMMETRIC;
    if (smooth)
        x = ends ? scale_groups(n, x, smooth, ends) : APPLY("Mul", x, smooth);
    lnx_term *max = reduce_rows(n, "ReduceMax", is_asymmetric ? x : APPLY("Abs", x));
    lnx_term *span = is_asymmetric ? APPLY("Sub", max, reduce_rows(n, "ReduceMin", x)) : max;
    lnx_term *scale = APPLY("Div", span, FLOAT(is_asymmetric ? UINT8_MAX : INT8_MAX));
    lnx_term *is_flat = APPLY("Equal", scale, FLOAT(0));
    lnx_term *divisor = APPLY("Where", is_flat, FLOAT(1), scale);
    if (is_asymmetric) {
        offset = APPLY("Sub", FLOAT(INT8_MAX), APPLY("Div", max, divisor));
        offset = APPLY("Where", is_flat, FLOAT(0), offset);
        n->results[2] = APPLY("Squeeze", offset, INTS(-1));
    }
    x = lnx_apply_offset(n, APPLY("Div", x, divisor), offset);
    n->results[0] = lnx_apply_saturation(n, x, lnx_cann_type(n, "dst_type", "int8"));
    n->results[1] = APPLY("Squeeze", scale, INTS(-1));
}

const lnx_rule lnx_cann_quantize_rules[] = {
    LNX_VENDOR_RULE("NPUAntiQuant", {2, 3}, {1, 1}, "dst_dtype:i=1 src_dtype:i=2",
                    .expand = expand_anti_quant),
    LNX_VENDOR_RULE("NPUAscendQuantV2", {2, 3}, {1, 1}, "axis:i=-1 dst_type:i=2",
                    .expand = expand_ascend_quant),
    LNX_VENDOR_RULE("NPUDynamicQuant", {1, 3}, {1, 2}, "dst_type:i=2",
                    .expand = expand_dynamic_quant),
    LNX_VENDOR_RULE("NPUDynamicQuantV2", {1, 3}, {1, 3}, "dst_type:i=2", .variant = ASYMMETRIC,
                    .expand = expand_dynamic_quant),
    LNX_VENDOR_RULE("NPUGroupQuant", {3, 4}, {1, 1}, "dst_type:i=2", .expand = expand_group_quant),
    LNX_VENDOR_RULE("NPUQuantize", {2, 3}, {1, 1}, "axis:i=1 div_mode:i=1 dtype:i=2",
                    .expand = expand_quantize),
    {0},
};
