/* The operators that onnxruntime's quantizer writes in its QOperator format. */
#include "rules/expansion.h"

/* Dequantizes the input at first, whose scale and zero point follow it. */
static lnx_term *dequantize(lnx_node_context *n, size_t first)
{
    return lnx_apply(n, "DequantizeLinear", NULL, n->arguments + first, 3);
}

/* Quantizes to the type of input 0, by the input at scale and the zero point after it. */
static lnx_term *quantize(lnx_node_context *n, lnx_term *y, size_t scale)
{
    lnx_term *zero = n->arguments[scale + 1];
    return APPLY("QuantizeLinear", y, n->arguments[scale],
                 zero ? zero : lnx_term_scalar(n, n->in[0]->type.dtype, 0));
}

/* Returns the standard operator that the node is a quantized form of. */
static const char *plain_name(const lnx_node_context *n)
{
    return n->rule->op + strlen("QLinear");
}

/* Moves the channels of a channels_last operator's image to axis 1, or back. */
static lnx_term *move_channels(lnx_node_context *n, lnx_term *x, bool to_last)
{
    if (!lnx_attr_flag(n, "channels_last"))
        return x;
    return to_last ? lnx_move_axis(n, x, 1, -1) : lnx_move_axis(n, x, -1, 1);
}

static void expand_qlinear_unary(lnx_node_context *n)
{
    lnx_term *x = move_channels(n, dequantize(n, 0), false);
    lnx_term *y = LNX_APPLY(n, plain_name(n), lnx_own_attributes(n, "channels_last"), x);
    n->results[0] = quantize(n, move_channels(n, y, true), 3);
}

static void expand_qlinear_binary(lnx_node_context *n)
{
    lnx_term *a = dequantize(n, 0), *b = dequantize(n, 3);
    n->results[0] = quantize(n, APPLY(plain_name(n), a, b), 6);
}

static void expand_qlinear_where(lnx_node_context *n)
{
    lnx_term *x = dequantize(n, 1), *y = dequantize(n, 4);
    n->results[0] = APPLY("QuantizeLinear", APPLY("Where", n->arguments[0], x, y), n->arguments[7],
                          n->arguments[8]);
}

static void expand_qlinear_concat(lnx_node_context *n)
{
    size_t count = (n->input_count - 2) / 3;
    if (n->input_count % 3 != 2)
        lnx_invalid(n->b, "each tensor needs a scale and a zero point");
    lnx_term **parts = lnx_rule_alloc(n, count, sizeof(lnx_term *));
    if (!parts)
        return;
    for (size_t i = 0; i < count; i++)
        parts[i] = dequantize(n, 2 + 3 * i);
    lnx_term *y = lnx_apply(n, "Concat", lnx_own_attributes(n, ""), parts, count);
    n->results[0] = APPLY("QuantizeLinear", y, n->arguments[0], n->arguments[1]);
}

/* Before opset 13, Softmax covered all axes from the given one on. */
static void expand_qlinear_softmax(lnx_node_context *n)
{
    const lnx_onnx_attribute *axis = LNX_WITH(LNX_INT("axis", lnx_attr_int(n, "axis")));
    lnx_term *x = dequantize(n, 0), *y;
    if (lnx_attr_int(n, "opset") < 13)
        y = APPLY("Reshape", APPLY("Softmax", LNX_APPLY(n, "Flatten", axis, x)), APPLY("Shape", x));
    else
        y = LNX_APPLY(n, "Softmax", axis, x);
    n->results[0] = quantize(n, y, 3);
}

static void expand_qlinear_conv(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    in[0] = move_channels(n, in[0], false);
    lnx_term *y = lnx_apply(n, "QLinearConv", lnx_own_attributes(n, "channels_last"), in, 9);
    n->results[0] = move_channels(n, y, true);
}

/* com.microsoft's Q and DQ take 4-bit and 16-bit types, which the standard has from opset 21. */
static void expand_conversion(lnx_node_context *n)
{
    n->applied_opset = 21;
    n->results[0] = lnx_apply(n, n->rule->op, lnx_own_attributes(n, ""), n->arguments, 3);
}

static void expand_qlinear_global_average_pool(lnx_node_context *n)
{
    lnx_term *x = dequantize(n, 0), *mean;
    if (lnx_attr_flag(n, "channels_last")) {
        int64_t axes[LNX_MAX_RANK];
        int count = 0;
        for (int axis = 1; axis < lnx_rank(n->b, x->value) - 1; axis++)
            axes[count++] = axis;
        if (count == 0)
            lnx_invalid(n->b, "X needs rank 3 or more");
        mean = LNX_APPLY(n, "ReduceMean", LNX_WITH(LNX_INT_LIST("axes", axes, count)), x);
    } else {
        mean = APPLY("GlobalAveragePool", x);
    }
    n->results[0] = quantize(n, mean, 3);
}

/* C is in the units of the int32 sums. Without y_scale, the result is float32. */
static void expand_qgemm(lnx_node_context *n)
{
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
    lnx_term **in = n->arguments;
    lnx_term *a = lnx_transposed_if(n, "transA", in[A]), *b = lnx_transposed_if(n, "transB", in[B]);
    lnx_term *sums = APPLY("MatMulInteger", a, b, in[A_ZERO], in[B_ZERO]);
    sums = lnx_apply_sum(n, sums, in[C]);
    lnx_term *scale = APPLY("Mul", FLOAT(lnx_attr_float(n, "alpha")), in[A_SCALE]);
    scale = APPLY("Mul", scale, in[B_SCALE]);
    if (in[Y_SCALE])
        scale = APPLY("Div", scale, in[Y_SCALE]);
    lnx_term *y = APPLY("Mul", lnx_apply_cast(n, sums, LNX_FLOAT32), scale);
    if (in[Y_SCALE])
        y = APPLY("QuantizeLinear", y, FLOAT(1), in[Y_ZERO]);
    n->results[0] = y;
}

enum { FIRST_ZERO = 2, SECOND_ZERO = 5 }; /* The inputs that hold the operands' zero points. */

#define WINDOW "auto_pad:s=NOTSET channels_last:i=0 pads:I strides:I "
#define UNARY(op, attributes, function)                                  \
    LNX_RULE(op, 1, 1, {4, 5}, {1, 1}, attributes, .expand = (function), \
             .omissible = LNX_INPUT_BIT(FIRST_ZERO))
#define BINARY(op)                                                          \
    LNX_RULE(op, 1, 1, {7, 8}, {1, 1}, "", .expand = expand_qlinear_binary, \
             .omissible = LNX_INPUT_BIT(FIRST_ZERO) | LNX_INPUT_BIT(SECOND_ZERO))

const lnx_rule lnx_qoperator_rules[] = {
    LNX_RULE("DequantizeLinear", 1, 1, {2, 3}, {1, 1}, "axis:i", .expand = expand_conversion),
    LNX_RULE("QGemm", 1, 1, {6, 9}, {1, 1}, "alpha:f=1 transA:i=0 transB:i=0",
             .expand = expand_qgemm),
    BINARY("QLinearAdd"),
    UNARY("QLinearAveragePool", WINDOW "ceil_mode:i=0 count_include_pad:i=0 kernel_shape:I!",
          expand_qlinear_unary),
    LNX_RULE("QLinearConcat", 1, 1, {5, LNX_UNBOUNDED}, {1, 1}, "axis:i!",
             .expand = expand_qlinear_concat),
    LNX_RULE("QLinearConv", 1, 1, {8, 9}, {1, 1}, WINDOW "dilations:I group:i=1 kernel_shape:I",
             .expand = expand_qlinear_conv),
    UNARY("QLinearGlobalAveragePool", "channels_last:i=0", expand_qlinear_global_average_pool),
    UNARY("QLinearLeakyRelu", "alpha:f=0.01", expand_qlinear_unary),
    BINARY("QLinearMul"),
    UNARY("QLinearReduceMean", "axes:I! keepdims:i!", expand_qlinear_unary),
    UNARY("QLinearSigmoid", "", expand_qlinear_unary),
    UNARY("QLinearSoftmax", "axis:i=-1 opset:i!", expand_qlinear_softmax),
    LNX_RULE("QLinearWhere", 1, 1, {9, 9}, {1, 1}, "", .expand = expand_qlinear_where),
    LNX_RULE("QuantizeLinear", 1, 1, {2, 3}, {1, 1}, "axis:i", .expand = expand_conversion),
    {0},
};
