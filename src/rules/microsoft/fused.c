/* The operators that onnxruntime's optimizer fuses are taken apart, since the passes fuse anew. */
#include <math.h>

#include "rules/expansion.h"

/* Applies the node's activation. A parameter that is NaN keeps the activation's default. */
static lnx_term *activate(lnx_node_context *n, lnx_term *x, const float *parameters, size_t count)
{
    static const struct {
        const char *op, *parameters[2];
    } activations[] = {{"Clip", {0}},
                       {"Elu", {"alpha"}},
                       {"HardSigmoid", {"alpha", "beta"}},
                       {"HardSwish", {0}},
                       {"LeakyRelu", {"alpha"}},
                       {"Relu", {0}},
                       {"Selu", {"alpha", "gamma"}},
                       {"Sigmoid", {0}},
                       {"Softplus", {0}},
                       {"Softsign", {0}},
                       {"Tanh", {0}},
                       {"ThresholdedRelu", {"alpha"}}};
    if (!lnx_attr_string(n, "activation").size)
        return x;
    int choice = lnx_attr_choice(n, "activation",
                                 "Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid "
                                 "Softplus Softsign Tanh ThresholdedRelu");
    lnx_onnx_attribute attributes[3] = {0};
    lnx_term *in[3] = {x};
    for (size_t i = 0, given = 0; i < lnx_min(count, 2); i++) {
        const char *name = activations[choice].parameters[i];
        if (choice == 0)
            in[i + 1] = lnx_term_scalar(n, lnx_term_dtype(x), parameters[i]);
        else if (name && !isnan(parameters[i]))
            attributes[given++] =
                (lnx_onnx_attribute){name, LNX_ATTRIBUTE_FLOAT, 1, .floats = &parameters[i]};
    }
    return lnx_apply(n, activations[choice].op, attributes, in, 3);
}

static void expand_fused_conv(lnx_node_context *n)
{
    const lnx_onnx_attribute *parameters = lnx_attr(n, "activation_params");
    lnx_term *y = lnx_apply(n, "Conv", lnx_own_attributes(n, "activation activation_params"),
                            n->arguments, 3);
    n->results[0] =
        activate(n, lnx_apply_sum(n, y, n->arguments[3]), parameters ? parameters->floats : NULL,
                 parameters ? parameters->count : 0);
}

static float float_or_nan(const lnx_node_context *n, const char *name)
{
    return lnx_attr(n, name) ? lnx_attr_float(n, name) : NAN;
}

static void expand_fused_gemm(lnx_node_context *n)
{
    const char *others = "activation activation_alpha activation_beta activation_gamma";
    const char *second = lnx_attr(n, "activation_gamma") ? "activation_gamma" : "activation_beta";
    lnx_term *y = lnx_apply(n, "Gemm", lnx_own_attributes(n, others), n->arguments, 3);
    n->results[0] =
        activate(n, y, (float[]){float_or_nan(n, "activation_alpha"), float_or_nan(n, second)}, 2);
}

static lnx_term *transpose_operand(lnx_node_context *n, lnx_term *x, const char *batch_flag,
                                   const char *flag)
{
    if (lnx_attr_int(n, batch_flag))
        x = lnx_move_axis(n, x, 0, -2);
    return lnx_attr_int(n, flag) && lnx_term_type(x)->rank != 1 ? lnx_move_axis(n, x, -1, -2) : x;
}

static void set_result(lnx_node_context *n, lnx_term *y)
{
    n->results[0] = lnx_apply_precision(n, y, lnx_term_dtype(n->arguments[0]));
}

static void expand_fused_matmul(lnx_node_context *n)
{
    lnx_term *left = transpose_operand(n, n->arguments[0], "transBatchA", "transA");
    lnx_term *right = transpose_operand(n, n->arguments[1], "transBatchB", "transB");
    float alpha = lnx_attr_float(n, "alpha");
    if (alpha == 1) {
        n->results[0] = APPLY("MatMul", left, right);
        return;
    }
    left = lnx_apply_widening(n, left);
    lnx_term *y = APPLY("MatMul", left, lnx_apply_widening(n, right));
    set_result(n, lnx_apply_scalar(n, "Mul", y, alpha));
}

enum { APPROXIMATE = 1 };

static void expand_gelu(lnx_node_context *n)
{
    const char *form = n->rule->variant == APPROXIMATE ? "tanh" : "none";
    lnx_term *x = n->arguments[0], *bias = n->input_count > 1 ? n->arguments[1] : NULL;
    x = lnx_apply_wide_sum(n, x, bias);
    set_result(n, LNX_APPLY(n, "Gelu", LNX_WITH(LNX_TEXT("approximate", form)), x));
}

static void expand_quick_gelu(lnx_node_context *n)
{
    lnx_term *x = lnx_apply_widening(n, n->arguments[0]);
    float alpha = lnx_attr_float(n, "alpha");
    lnx_term *gate = APPLY("Sigmoid", alpha == 1 ? x : lnx_apply_scalar(n, "Mul", x, alpha));
    set_result(n, APPLY("Mul", x, gate));
}

#define MATMUL_ATTRIBUTES "alpha:f=1 transA:i=0 transB:i=0 "

const lnx_rule lnx_fused_rules[] = {
    LNX_RULE("BiasGelu", 1, 1, {2, 2}, {1, 1}, "", .expand = expand_gelu),
    LNX_RULE("FastGelu", 1, 1, {1, 2}, {1, 1}, "", .variant = APPROXIMATE, .expand = expand_gelu),
    LNX_RULE("FusedConv", 1, 1, {2, 4}, {1, 1},
             "activation:s activation_params:F auto_pad:s=NOTSET dilations:I group:i=1 "
             "kernel_shape:I pads:I strides:I",
             .expand = expand_fused_conv),
    LNX_RULE("FusedGemm", 1, 1, {2, 3}, {1, 1},
             MATMUL_ATTRIBUTES
             "activation:s activation_alpha:f activation_beta:f activation_gamma:f beta:f=1",
             .expand = expand_fused_gemm),
    LNX_RULE("FusedMatMul", 1, 1, {2, 2}, {1, 1},
             MATMUL_ATTRIBUTES "transBatchA:i=0 transBatchB:i=0", .expand = expand_fused_matmul),
    LNX_RULE("Gelu", 1, 1, {1, 1}, {1, 1}, "", .expand = expand_gelu),
    LNX_RULE("QuickGelu", 1, 1, {1, 1}, {1, 1}, "alpha:f=1.702", .expand = expand_quick_gelu),
    {0},
};
