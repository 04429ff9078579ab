/* The operators that onnxruntime's quantizer writes in its QOperator format. */
#include "rules/microsoft/terms.h"

/* From a tensor, its scale and its zero point, which stand in that order. */
static lnx_term *dequantize(lnx_node_context *n, size_t first)
{
    return lnx_apply(n, "DequantizeLinear", NULL, n->arguments + first, 3);
}

/* To the type of input 0, by the scale at that position and the zero point after it. */
static lnx_term *quantize(lnx_node_context *n, lnx_term *y, size_t scale)
{
    lnx_term *zero = n->arguments[scale + 1];
    return LNX_APPLY(n, "QuantizeLinear", NULL, y, n->arguments[scale],
                     zero ? zero : lnx_term_scalar(n, n->in[0]->type.dtype, 0));
}

/* The operator that the rule's own is a quantized form of. */
static const char *plain_name(const lnx_node_context *n)
{
    return n->rule->op + strlen("QLinear");
}

static void expand_qlinear_unary(lnx_node_context *n)
{
    n->results[0] =
        quantize(n, LNX_APPLY(n, plain_name(n), lnx_own_attributes(n, ""), dequantize(n, 0)), 3);
}

static void expand_qlinear_binary(lnx_node_context *n)
{
    lnx_term *a = dequantize(n, 0), *b = dequantize(n, 3);
    n->results[0] = quantize(n, LNX_APPLY(n, plain_name(n), NULL, a, b), 6);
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

/* Moves the channels of a channels_last operator's image to axis 1, or back. */
static lnx_term *move_channels(lnx_node_context *n, lnx_term *x, bool to_last)
{
    if (!lnx_attr_flag(n, "channels_last"))
        return x;
    return to_last ? lnx_move_axis(n, x, 1, -1) : lnx_move_axis(n, x, -1, 1);
}

static void expand_qlinear_average_pool(lnx_node_context *n)
{
    lnx_term *x = move_channels(n, dequantize(n, 0), false);
    lnx_term *y = LNX_APPLY(n, "AveragePool", lnx_own_attributes(n, "channels_last"), x);
    n->results[0] = quantize(n, move_channels(n, y, true), 3);
}

static void expand_qlinear_conv(lnx_node_context *n)
{
    lnx_term *in[9];
    memcpy(in, n->arguments, sizeof in);
    in[0] = move_channels(n, in[0], false);
    lnx_term *y = lnx_apply(n, "QLinearConv", lnx_own_attributes(n, "channels_last"), in, 9);
    n->results[0] = move_channels(n, y, true);
}

/* These had 4-bit and 16-bit types before the standard ones did. */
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
        mean = LNX_APPLY(n, "GlobalAveragePool", NULL, x);
    }
    n->results[0] = quantize(n, mean, 3);
}

static lnx_term *transposed_if(lnx_node_context *n, const char *flag, lnx_term *matrix)
{
    return lnx_attr_int(n, flag) ? LNX_APPLY(n, "Transpose", NULL, matrix) : matrix;
}

/* C is in the units of the sums. Without a scale for it, the result is float32. */
static void expand_qgemm(lnx_node_context *n)
{
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
    lnx_term **in = n->arguments;
    lnx_term *a = transposed_if(n, "transA", in[A]), *b = transposed_if(n, "transB", in[B]);
    lnx_term *sums = LNX_APPLY(n, "MatMulInteger", NULL, a, b, in[A_ZERO], in[B_ZERO]);
    if (in[C])
        sums = LNX_APPLY(n, "Add", NULL, sums, in[C]);
    lnx_term *alpha = lnx_term_scalar(n, LNX_FLOAT32, lnx_attr_float(n, "alpha"));
    lnx_term *scale = LNX_APPLY(n, "Mul", NULL, alpha, in[A_SCALE]);
    scale = LNX_APPLY(n, "Mul", NULL, scale, in[B_SCALE]);
    if (in[Y_SCALE])
        scale = LNX_APPLY(n, "Div", NULL, scale, in[Y_SCALE]);
    lnx_term *y = LNX_APPLY(n, "Mul", NULL, lnx_apply_cast(n, sums, LNX_FLOAT32), scale);
    if (in[Y_SCALE])
        y = LNX_APPLY(n, "QuantizeLinear", NULL, y, lnx_term_scalar(n, LNX_FLOAT32, 1), in[Y_ZERO]);
    n->results[0] = y;
}

#define WINDOW "auto_pad:s=NOTSET channels_last:i=0 pads:I strides:I "
#define UNARY(op, attributes, function) \
    LNX_RULE(op, 1, 1, {4, 5}, {1, 1}, attributes, .expand = (function), .omissible = 1 << 2)
#define BINARY(op)                                                          \
    LNX_RULE(op, 1, 1, {7, 8}, {1, 1}, "", .expand = expand_qlinear_binary, \
             .omissible = 1 << 2 | 1 << 5)

const lnx_rule lnx_qoperator_rules[] = {
    LNX_RULE("DequantizeLinear", 1, 1, {2, 3}, {1, 1}, "axis:i", .expand = expand_conversion),
    LNX_RULE("QGemm", 1, 1, {6, 9}, {1, 1}, "alpha:f=1 transA:i=0 transB:i=0",
             .expand = expand_qgemm),
    BINARY("QLinearAdd"),
    UNARY("QLinearAveragePool", WINDOW "ceil_mode:i=0 count_include_pad:i=0 kernel_shape:I!",
          expand_qlinear_average_pool),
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
